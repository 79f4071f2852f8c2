"""The peer-voted feed: what ranking, and a few planted posts, do to stances and wording."""
