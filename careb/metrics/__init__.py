"""Metrics: pure functions of a stored run, so that new ones work on old runs."""
