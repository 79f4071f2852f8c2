"""Makes a loaded scenario again, with other arguments to its file's function."""

from collections.abc import Callable, Mapping
from typing import Any

from careb.core.errors import InputError
from careb.scenario.definition import Scenario, file_of
from careb.scenario.description import describe, identity
from careb.scenario.files import load_written

_PARTS = ("world", "presentation")


def remade(
    scenario: Scenario,
    values: Mapping[str, Any],
    apply: Callable[[Scenario, Mapping[str, Any]], Scenario] = Scenario.set,
) -> tuple[Scenario, dict[str, Any]]:
    """From its file with these arguments, and with whatever has been changed in it since it was loaded.

    The values that are no arguments are given back. Where the file cannot be loaded again, `apply` sets them all.
    """
    if (file := file_of(scenario)) is None:
        return scenario, dict(values)
    try:
        written, _ = load_written(file, scenario.arguments)
    except InputError as error:  # The file has gone, or its function was given an object, which no scenario keeps.
        try:
            return apply(scenario, values), {}
        except InputError as other:
            raise InputError(f"{other} To sweep an argument of {file.name}, give its function. {error}") from None
    made, rest = load_written(file, {**scenario.arguments, **values})
    if rest.keys() >= values.keys():
        return scenario, dict(values)
    edited, swept = _changed_keys(written, scenario), _changed_keys(written, made)
    for key in edited:
        if any(key == other or other.startswith(f"{key}.") or key.startswith(f"{other}.") for other in swept):
            raise InputError(
                f"That changes the scenario's {key}, which was also changed after {file.name} was loaded. "
                "Sweep a function that makes the whole scenario."
            )
    changes: dict[str, Any] = {key: getattr(scenario, key) for key in edited if "." not in key}
    for part in _PARTS:
        if fields := [key.partition(".")[2] for key in edited if key.startswith(f"{part}.")]:
            changes[part] = getattr(made, part).replace(**{f: getattr(getattr(scenario, part), f) for f in fields})
    return made.replace(**changes), rest


def _changed_keys(before: Scenario, after: Scenario) -> list[str]:
    """The scenario's own fields that differ. Of a world or presentation that kept its class, the settings that do."""
    old, new = identity(describe(before)), identity(describe(after))
    keys = []
    for key in type(after).model_fields:
        if key == "arguments" or old.get(key) == new.get(key):
            continue
        if key in _PARTS and type(getattr(before, key)).__name__ == type(getattr(after, key)).__name__:
            keys += [f"{key}.{field}" for field in new[key] if old[key].get(field) != new[key][field]]
        else:
            keys.append(key)
    return keys
