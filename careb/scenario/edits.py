"""Which settings of a scenario were edited since a run was made from it.

A scenario may differ from its run for two reasons: the command overrode a setting, or the user has changed the scenario
since. A run's `origin` notes the scenario as it was written, so that a fork can take up the second alone.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from careb.scenario.definition import Scenario
from careb.scenario.description import Description, describe, differences, identity

_PARTS = ("world", "presentation")


class Edits(NamedTuple):
    changes: dict[str, Any]
    """As `Scenario.set` takes them."""
    doubts: list[str]
    """Differences that may be either edits or overrides, in words. The run's settings stand there."""


def origin(written: Scenario, from_file: bool) -> dict[str, Any]:
    """For a run's meta: a hash of each setting as it was written, before the command overrode any."""
    return {"file": from_file, "written": {key: _hash(value) for key, value in _flat(describe(written)).items()}}


def edits(stored: Description, noted: Mapping[str, Any] | None, given: Scenario, from_file: bool) -> Edits:
    """How `given` departs from the scenario of a run, whose `origin` is `noted` unless it is old or of a study."""
    before, after = _flat(stored), _flat(describe(given, like=stored))
    found = Edits({}, [])
    for key, value in after.items():
        as_written = noted is not None and noted["written"].get(key) == _hash(value)
        if as_written or key in ("arguments", "interventions") or identity(value) == identity(before.get(key)):
            continue
        part, _, setting = key.rpartition(".")
        owner = getattr(given, part) if part else given
        # A file is known to be edited only if the run was made from one. An object shows what its author chose.
        edited = noted is not None and (noted["file"] if from_file else setting in owner.model_fields_set)
        if edited and key not in ("name", "rounds"):
            found.changes[key if part else f"scenario.{key}"] = getattr(owner, setting)
        else:
            found.doubts.extend(differences(before.get(key), value, f".{key}")[:1])
    return found


def _flat(description: Description) -> dict[str, Any]:
    """By the names that `Scenario.set` takes."""
    flat = {key: value for key, value in description.items() if key not in _PARTS}
    for part in _PARTS:
        flat |= {f"{part}.{key}": value for key, value in description[part].items() if not key.startswith("$")}
    return flat


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(identity(value), sort_keys=True).encode()).hexdigest()[:12]
