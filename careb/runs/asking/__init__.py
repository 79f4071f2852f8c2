"""Interviews and `why`: questions that are put to a finished run."""
