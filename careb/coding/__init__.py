"""Applies a codebook to what was said, and corrects the result by the labels of a random sample."""
