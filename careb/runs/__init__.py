"""Runs as users hold them: making, reading, tracing, exporting, replaying and forking."""
