"""The built-in worlds. They use only what users' worlds can."""

from careb.worlds.village.world import Village

__all__ = ["Village"]
