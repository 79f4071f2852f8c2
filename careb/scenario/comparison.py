"""Whether two scenarios are the same: in their settings, as written, and in their code."""

import dataclasses
import functools
import hashlib
import inspect
import json
import sys
import sysconfig
import types
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.version import __version__
from careb.scenario.definition import FIXED_AT_START, Scenario
from careb.scenario.description import Description, Walk, bound_values, describe, identity, retired
from careb.scenario.respondents import lacks_survey

_PARTS = ("world", "presentation")
_LIBRARIES = (
    f"{Path(__file__).parents[1]}/",
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    "<frozen",
    "<string",
)


def scenario_differences(stored: Description, scenario: Scenario) -> list[str]:
    """How a stored scenario differs from this one, for error messages."""
    return differences(stored, describe(scenario, like=stored))


def differences(before: Any, after: Any, path: str = "") -> list[str]:
    """Where two descriptions disagree, for error messages."""
    return [f"{at[1:]} is {_short(one)}, not {_short(other)}" for at, one, other in disagreements(before, after, path)]


def disagreements(before: Any, after: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The path of each value in which two descriptions differ, and both values."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        ignored = {"$connection"} | (retired(before).keys() ^ retired(after).keys())
        for key in {**before, **after}:
            if key not in ignored:
                yield from disagreements(before.get(key), after.get(key), f"{path}.{key}")
    elif identity(before) != identity(after):
        yield path, before, after


def _short(value: Any) -> str:
    if isinstance(value, dict) and "$model" in value:
        return str(value["$model"])
    text = json.dumps(value, ensure_ascii=False)
    return f"a list of {len(value)}" if isinstance(value, list) and len(text) > 60 else text[:60]


def settings_hash(scenario: Scenario, ignored: Collection[str]) -> str:
    """The same for scenarios whose descriptions differ in the ignored settings at most."""
    return _hash({key: value for key, value in describe(scenario).items() if key not in ignored}, 32)


class Edits(NamedTuple):
    changes: dict[str, Any]
    """As `Scenario.set` takes them."""
    doubts: dict[str, str]
    """By the same keys, the differences that may be either edits or overrides, in words."""


def origin(written: Scenario, from_file: bool) -> dict[str, Any]:
    """For a run's meta: a hash of each setting as it was written, before the command overrode any.

    A scenario may differ from its run because the command overrode a setting, or because the user has edited it since.
    With this, a fork can take up the edits alone.
    """
    return {"file": from_file, "written": {key: _hash(value) for key, value in _flat(describe(written)).items()}}


def edits(stored: Description, noted: Mapping[str, Any] | None, given: Scenario, from_file: bool) -> Edits:
    """How `given` departs from the scenario of a run, whose `origin` is `noted` unless it is old."""
    before, after = _flat(stored), _flat(describe(given, like=stored))
    found = Edits({}, {})
    for key, value in after.items():
        as_written = noted is not None and noted["written"].get(key) == _hash(value)
        if as_written or key in ("name", "arguments", "interventions") or identity(value) == identity(before.get(key)):
            continue
        if key == "agents" and lacks_survey(given.agents):
            continue
        part, _, setting = key.rpartition(".")
        owner = getattr(given, part) if part else given
        # A file is known to be edited only if the run was made from one. An object shows what its author chose.
        edited = noted is not None and (noted["file"] if from_file else setting in owner.model_fields_set)
        full = key if part else f"scenario.{key}"
        if edited:
            found.changes[full] = getattr(owner, setting)
        elif key not in FIXED_AT_START and (lines := differences(before.get(key), value, f".{key}")):
            found.doubts[full] = lines[0]
    return found


def _flat(description: Description) -> dict[str, Any]:
    """By the names that `Scenario.set` takes."""
    flat = {key: value for key, value in description.items() if key not in _PARTS}
    for part in _PARTS:
        flat |= {f"{part}.{key}": value for key, value in description[part].items() if not key.startswith("$")}
    return flat


def _hash(value: Any, digits: int = 12) -> str:
    return hashlib.sha256(json.dumps(identity(value), sort_keys=True).encode()).hexdigest()[:digits]


def fingerprint(scenario: Scenario) -> str | None:
    """Changes with the scenario's code: its files, the user's files that they import, and the data it can reach.

    None where that cannot be told, as in a notebook.
    """
    files: set[str] = set()
    data: list[str] = []
    seen: dict[int, Any] = {}
    pending = list(Walk(scenario).code)
    while pending:
        item = pending.pop()
        if item is None or isinstance(item, str | bytes | int | float):
            data.append(repr(item))
        elif id(item) not in seen:
            seen[id(item)] = item
            if (reached := _reached(item, files)) is None:
                return None
            pending += reached
    try:
        contents = sorted(Path(file).read_bytes() for file in files)
    except OSError:
        return None
    return hashlib.sha256(b"\0".join([__version__.encode(), *contents, ascii(data).encode()])).hexdigest()


def words_in_code(scenario: Scenario, leaving_out: Collection[str] = ()) -> set[str]:
    """The names, keywords and strings in the user's code that a scenario can reach, but for some functions."""
    words: set[str] = set()
    seen: dict[int, Any] = {}
    pending = list(Walk(scenario).code)
    while pending:
        if id(item := pending.pop()) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, str):
            words.add(item)
        elif inspect.iscode(item):
            pending += [*item.co_names, *item.co_consts]
        elif not (isinstance(item, types.FunctionType) and item.__name__ in leaving_out):
            pending += _reached(item, set()) or ()
            if isinstance(item, types.FunctionType) and not item.__code__.co_filename.startswith(_LIBRARIES):
                pending.append(item.__code__)
            elif isinstance(item, type):  # Its properties
                members = [member for base in item.__mro__ for member in vars(base).values()]
                pending += [one.fget for one in members if isinstance(one, property)]
                pending += [one.func for one in members if isinstance(one, functools.cached_property)]
    return words


def is_users(kind: type) -> bool:
    """Whether a class is written in the user's own files, and not in an installed library."""
    return not getattr(sys.modules.get(kind.__module__), "__file__", "").startswith(_LIBRARIES)


def _reached(item: Any, files: set[str]) -> list[Any] | None:
    """What the item's behaviour may depend on, or None if it is opaque. Adds the user's files to `files`."""
    if isinstance(item, types.FunctionType):
        if item.__code__.co_filename.startswith(_LIBRARIES):
            return bound_values(item)
        files.add(item.__code__.co_filename)
        return [*bound_values(item), *(item.__globals__.get(name) for name in _names(item.__code__))]
    if isinstance(item, types.ModuleType):
        file = getattr(item, "__file__", None)
        if not file or file.startswith(_LIBRARIES):
            return []
        files.add(file)
        return [value for name, value in vars(item).items() if not name.startswith("__")]
    if isinstance(item, type):
        homes = {base: getattr(sys.modules.get(base.__module__), "__file__", "") for base in item.__mro__}
        own = [base for base in homes if base.__module__.partition(".")[0] not in sys.stdlib_module_names]
        own = [base for base in own if not homes[base].startswith(_LIBRARIES)]
        files.update(homes[base] for base in own)
        members = [getattr(member, "__func__", member) for base in own for member in list(vars(base).values())]
        return [m for m in members if isinstance(m, types.FunctionType | type | str | int | float | tuple | list)]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, Mapping):
        return [*item.keys(), *item.values()]
    if isinstance(item, list | tuple | range | set | frozenset):
        return sorted(item, key=repr) if isinstance(item, set | frozenset) else list(item)
    if isinstance(item, BaseModel) or dataclasses.is_dataclass(item):
        return [type(item), *(getattr(item, "__dict__", None) or {"": repr(item)}).values()]
    return [] if inspect.isbuiltin(item) or type(item).__module__ in ("typing", "types") else None


def _names(code: types.CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if inspect.iscode(constant) for name in _names(constant)]
    return [*code.co_names, *inner]
