"""The echo chamber: fixed stances on a fixed network, and who engages with whom."""
