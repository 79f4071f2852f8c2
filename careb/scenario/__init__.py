"""Scenarios: how one is defined, recorded, and found in a file."""
