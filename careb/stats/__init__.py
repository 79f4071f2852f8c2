"""Inference on plain numbers. Imports nothing else of careb."""
