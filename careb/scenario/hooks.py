"""Finds what a world or a module declares, and which built-in class a stored one is or extends."""

from collections.abc import Mapping, Sequence
from typing import Any

from careb.core.module import Module
from careb.core.society import Society
from careb.scenario.description import BUILT_IN, Description
from careb.worlds.base import Round, World


class _AnyWorld(World):
    """Stands for a world of the user's, whose code is not at hand when its run is read."""

    def round(self, society: Society) -> Round:
        yield []


def stored_world(described: Description) -> World:
    """A world whose hooks can read the stored one's runs. It is careb's own code, and is never played."""
    world: World = _built_in(described, World) or _AnyWorld()
    return world


def stored_modules(described: Sequence[Description]) -> dict[str, Module]:
    """By name, the built-in modules that the stored ones are or extend."""
    modules = [_built_in(one, Module) for one in described]
    return {module.name: module for module in modules if module}


def is_own(part: World | Module, member: str) -> bool:
    """Whether the user's code, and not careb's, gives a world or a module this member."""
    for base in type(part).__mro__:
        if member in vars(base):
            return BUILT_IN.get(base.__name__) is not base and base not in (World, Module)
    return False


def heading_of(module: Module) -> str:
    """What heads its output in a trace."""
    return module.heading or module.title or module.name


def rule_in_words(module: Module) -> str:
    """The docstring of its rule, on one line."""
    return " ".join((module.rule.__doc__ or "").split())


def _built_in(described: Mapping[str, Any], kind: Any) -> Any:
    base = BUILT_IN.get(str(described.get("$type") or described.get("$base")))
    if base is None or not issubclass(base, kind):
        return None
    # Unchecked, since a setting may name code of the user's, or come from a later release.
    return base.model_construct(**{key: value for key, value in described.items() if key in base.model_fields})
