"""Readers of real logs."""
