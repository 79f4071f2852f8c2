"""How a run was set up, for the pages: its instructions, and its settings beside their defaults or another run's."""

import json
from collections.abc import Iterator
from typing import Any

from careb.metrics.tables import Tables
from careb.runs.summary import changes_in_words
from careb.scenario.description import BUILT_IN, Description, default_settings, identity
from careb.store.format import INSTRUCTIONS

_LISTED_SEPARATELY = ("$type", "schedule", "interventions", "off", "world")
_TOLD_ELSEWHERE = (
    "world",
    "schedule",
    "interventions",
    "rounds",
    "model",
    "modules",
    "presentation",
    "arguments",
    "fitted",
)


def instructions(tables: Tables) -> list[tuple[int, str]]:
    """What the world told its agents, with the round from which it did. Earlier releases did not store it."""
    told = {key.removeprefix(INSTRUCTIONS): text for key, text in tables.meta.items() if key.startswith(INSTRUCTIONS)}
    return sorted((int(number), str(text)) for number, text in told.items())


def setup_piece(tables: Tables) -> dict[str, Any]:
    """What made a run, in a form by which two can be compared.

    A fork has a stage of settings for each round from which they hold.
    """
    made_by = {"seed": str(tables.meta.seed), "careb": tables.meta.careb}
    stages = [{"from": one["from"], "settings": made_by | settings(one["scenario"])} for one in tables.meta.stages]
    return {"stages": stages, "changes": changes_in_words(tables.scenario)}


def settings(scenario: Description) -> dict[str, str]:
    """Each setting's value as text, by a dotted name. The world's go by their bare names, as in `--set`."""
    scenario = identity(scenario)
    flat = dict(_flat({key: value for key, value in scenario.items() if key not in _LISTED_SEPARATELY}, ""))
    for name, value in _flat(scenario["world"], "world"):
        bare = name.removeprefix("world.")
        flat[name if bare in flat else bare] = value
    return flat | {f"module {name}": "off" for name in scenario["off"]}


def settings_beside_defaults(tables: Tables) -> list[dict[str, Any]]:
    """For each stage: the world's settings, and what was set otherwise, each with its default if that is known."""
    found = []
    for stage in tables.meta.stages:
        scenario = identity(stage["scenario"])
        world = {key: value for key, value in scenario["world"].items() if key[:1] != "$"}
        own = {key: value for key, value in scenario.items() if key not in _TOLD_ELSEWHERE}
        parts = [
            ("", world, _defaults(scenario["world"]) | tables.meta.get("defaults", {})),
            ("", own, _defaults(scenario)),
            ("", scenario["presentation"], _defaults(scenario["presentation"])),
            *((f"{_kind(module).lower()}.", module, _defaults(module)) for module in scenario["modules"]),
        ]
        changed = [
            [prefix + key, _brief(value), _brief(defaults[key])]
            for prefix, values, defaults in parts
            for key, value in values.items()
            if identity(defaults.get(key, value)) != value
        ]
        given = scenario.get("arguments", {}).items()
        changed += [[key, _brief(value), None] for key, value in given if key not in (*world, *scenario)]
        listed = {key: _brief(value) for key, value in world.items()}
        known = "$type" in scenario["world"] or "defaults" in tables.meta
        found.append({"from": stage["from"], "all": listed, "changed": changed, "defaultsKnown": known})
    return found


def _kind(described: Description) -> str:
    return str(described.get("$type") or described.get("$code"))


def _defaults(described: Description) -> Description:
    """Those of a built-in class. A user's subclass may have others, so none are given for it."""
    kind = BUILT_IN.get(str(described.get("$type")))
    return default_settings(kind) if kind else {}


def _brief(value: Any) -> str:
    """A graph or a pool of personas would fill the page."""
    if isinstance(value, dict) and (name := value.get("$model") or value.get("$type") or value.get("$code")):
        return str(name)
    if value is None or value == []:
        return "none"
    text = ", ".join(map(_text, value)) if isinstance(value, list) else _text(value)
    return text if len(text) <= 300 else f"{text[:299]}…"


def _flat(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = [str(item.get("name") or item.get("$type")) for item in value]
        value = dict(zip(names, value, strict=True) if len(set(names)) == len(names) else enumerate(value, 1))
        if path:
            yield path, ", ".join(names) if len(names) <= 12 else f"{len(names):,} of them"
    if not isinstance(value, dict):
        yield path, _text(value)
        return
    for key, item in value.items():
        is_kind = key in ("$type", "$model")
        yield from _flat(item, path if is_kind else f"{path}.{key}".removeprefix("."))


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
