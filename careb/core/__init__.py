"""The concepts that everything else is written in. Imports nothing else of careb."""
