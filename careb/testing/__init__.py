"""For testing your own worlds, modules and studies without a key."""

from careb.llm.scripted import ScriptedModel
from careb.testing.checks import check_module, check_world

__all__ = ["ScriptedModel", "check_module", "check_world"]
