"""For testing your own worlds, modules and studies without a key."""

from careb.llm.scripted import ScriptedModel

__all__ = ["ScriptedModel"]
