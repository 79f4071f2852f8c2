"""What made a run, in a form that two runs can be compared by."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from careb.core.errors import InputError
from careb.metrics.tables import Tables
from careb.runs.summary import changes_in_words
from careb.scenario.description import Description, identity
from careb.store.connections import open_to_read
from careb.store.reader import RunFile

_TOLD_APART = ("$type", "schedule", "interventions", "off", "world")


def setup_piece(tables: Tables) -> dict[str, Any]:
    """A fork has a stage of settings for each round from which they hold."""
    stages = [
        {"from": stage["from"], "settings": {"seed": str(tables.meta.seed), **settings(stage["scenario"])}}
        for stage in tables.meta.stages
    ]
    return {"stages": stages, "changes": changes_in_words(tables.scenario)}


def settings(scenario: Description) -> dict[str, str]:
    """Each setting's value as text, by a dotted name. The world's go by their bare names, as in `--set`."""
    scenario = identity(scenario)
    flat = dict(_flat({key: value for key, value in scenario.items() if key not in _TOLD_APART}, ""))
    for name, value in _flat(scenario["world"], "world"):
        bare = name.removeprefix("world.")
        flat[name if bare in flat else bare] = value
    return flat | {f"module {name}": "off" for name in scenario["off"]}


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


class _Lineage(NamedTuple):
    parent: dict[str, Any] | None
    digests: dict[int, str]
    stages: list[Any]
    """Without their length, since a run may be extended after it is forked."""


def parents(files: Mapping[str, Path]) -> dict[str, str]:
    """By fork, the name of its parent, where that is among the files."""
    known = {name: lineage for name, path in files.items() if (lineage := _lineage(path))}
    found = {}
    for name, fork in known.items():
        if not fork.parent:
            continue
        at = fork.parent["at"]
        # Other forks of the parent share its first rounds too. The parent is the one with the least added to them.
        kin = [
            (_up_to(other.stages, at) != _up_to(fork.stages, at), len(other.stages), bool(other.parent), other_name)
            for other_name, other in known.items()
            if other.digests.get(at - 1) == fork.parent["digest"] and other.parent != fork.parent
        ]
        if kin:
            found[name] = min(kin)[-1]
    return found


def _up_to(stages: list[Any], round: int) -> list[Any]:
    return [stage for stage in stages if stage[0] < max(round, 2)]


def _lineage(path: Path) -> _Lineage | None:
    """It skips the check of the whole file, which a folder of many runs cannot wait for. Damage shows on opening."""
    try:
        with closing(open_to_read(path)) as connection:
            file = RunFile(connection)
            meta = file.meta()
            parent = meta.get("parent") and {"at": int(meta["parent"]["at"]), "digest": meta["parent"]["digest"]}
            stages = [(int(one["from"]), meta.seed, identity(one["scenario"]) | {"rounds": 0}) for one in meta.stages]
            return _Lineage(parent, file.digests(), stages)
    except (sqlite3.Error, InputError, KeyError, TypeError, ValueError, AttributeError):
        return None
