"""Which of a scenario's settings may be fitted, and the values that a file of settings gives them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from careb.core.errors import InputError, unknown
from careb.core.fitted import Declared, declared, read_settings
from careb.core.module import Module
from careb.worlds.base import World


def fitted_settings(world: World, modules: Iterable[Module]) -> dict[str, Declared]:
    """By their names in a file: a world's setting has its own, and a module's is MODULE.SETTING."""
    found = dict(declared(type(world)))
    for module in modules:
        found |= {f"{module.name}.{name}": one for name, one in declared(type(module)).items()}
    return found


def key_of(name: str) -> str:
    """Its key for `Scenario.set`, where a bare name such as "temperature" would mean the scenario's own."""
    return name if "." in name else f"world.{name}"


def is_for(source: dict[str, Any], world: World) -> bool:
    """Whether these settings were made for this world, or for one that it extends."""
    return source.get("world") in ("", *(kind.__name__ for kind in type(world).__mro__))


def checked_source(source: dict[str, Any]) -> dict[str, Any]:
    """What a scenario says of its fit goes into every header, so it must be what `load_settings` gave."""
    if not ({"world", "data", "fitted_to"} <= source.keys() and isinstance(source.get("settings"), dict)):
        raise InputError("fitted only records what a file of settings said. Load one with --settings FILE.")
    return source


def load_settings(given: Any, world: World, modules: Iterable[Module]) -> dict[str, Any]:
    """Read one of the world's populations by name, or a file, and refuse what does not suit the scenario."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"settings is a {type(given).__name__}. Give the path of a file that `fit` wrote.")
    path = Path(world.populations.get(str(given), given))
    if world.populations and not (path.suffix or os.path.lexists(path)):
        raise InputError(f"{unknown('population', str(given), world.populations)} Or give a file.")
    source, kind = read_settings(path), type(world).__name__
    if not is_for(source, world):
        raise InputError(f"{path} is for the world {source['world']:.60}, and this one is {kind}. Fit this scenario.")
    known = fitted_settings(world, modules)
    for name, value in source["settings"].items():
        if name not in known:
            raise InputError(f"{path} does not suit this scenario. {unknown('fitted setting', name, known)}")
        _, low, high, _ = known[name]
        if not low <= value <= high:
            raise InputError(f"In {path}, {name} is {value}. Give a number from {low} to {high}.")
    return source
