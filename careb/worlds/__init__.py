"""The built-in worlds. They use only what users' worlds can."""

from careb.worlds.influence.world import Influence
from careb.worlds.village.world import Village

__all__ = ["Influence", "Village"]
