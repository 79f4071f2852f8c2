"""Societies of cognitive agents, with results that survive review."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `careb --help` loads no heavy library.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted(set(_names) - {"__version__", "arms", "cognition", "metrics", "perturb", "testing", "worlds"})
