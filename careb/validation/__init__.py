"""Sets agents beside people: folders of human play, scores of the next move, and free play."""
