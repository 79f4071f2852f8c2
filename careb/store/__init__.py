"""The run file: one SQLite database, which opens without executing anything from it."""
