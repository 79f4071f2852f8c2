"""What `--set` does to a study: it changes every arm, except where the setting is what makes that arm differ."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from careb.core.errors import InputError
from careb.runs.model_options import SHARED_SETTINGS, main_models, refuse_overridden
from careb.scenario.definition import Scenario, value_of
from careb.studies.arms import Point


def for_arm(arm: Scenario, baseline: Scenario, settings: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The settings that apply to an arm, and the keys of those for which it keeps a value of its own."""
    applied, kept = {}, []
    for key, value in settings.items():
        if _value(arm, key) == _value(baseline, key):
            applied[key] = value
        elif _value(arm, key) is not KeyError:  # An arm may have another world, or lack the module.
            kept.append(key)
    return applied, kept


def refuse_blocks(settings: Collection[str], blocks: Collection[str]) -> None:
    """A block would overwrite the setting in every run."""
    for key in settings:
        if _short(key) in map(_short, blocks):
            raise InputError(f"The study varies {key} as a block, so --set cannot fix it. Edit the study's blocks.")


def refuse_swept(
    points: Collection[Point], settings: Collection[str], rounds: int | None, blocks: Collection[str]
) -> None:
    """Overwriting what a sweep varies would put runs at places on the curve where they do not belong."""
    swept = {_short(key) for point in points for key in point.values}

    def varies(key: str) -> bool:
        """Also under another name, or by way of an argument of the scenario's function."""
        first: dict[tuple[str, ...], Any] = {}
        found = [(tuple(point.values), _value(point.scenario, key)) for point in points]
        return _short(key) in swept or any(first.setdefault(sweep, value) != value for sweep, value in found)

    if rounds is not None and "rounds" in swept:
        raise InputError("The study sweeps rounds, so --rounds cannot fix it. Edit the sweep's values.")
    for key in settings:
        if varies(key):
            raise InputError(f"The study's sweep varies {key}, so --set cannot fix it. Edit the sweep's values.")
    for key in blocks:
        if varies(key):
            raise InputError(f"The study's sweep varies {key}, so it cannot also be a block. Remove one.")


def refuse_levelled(cells: Iterable[Scenario], new: Iterable[Scenario]) -> None:
    """A model's own sampling would make cells alike that differ in theirs. Those already stored must go on."""

    def models(cell: Scenario) -> str:
        return repr([(model.name, model.options) for model in main_models(cell)])

    values: dict[tuple[str, str], set[Any]] = {}
    for cell in cells:
        for name in SHARED_SETTINGS:
            values.setdefault((models(cell), name), set()).add(getattr(cell, name))
    for cell in new:
        refuse_overridden(cell, [name for name in SHARED_SETTINGS if len(values[models(cell), name]) > 1])


def _value(scenario: Scenario, key: str) -> Any:
    try:
        return value_of(scenario, key)
    except KeyError:
        return KeyError


def _short(key: str) -> str:
    return key.removeprefix("world.").removeprefix("presentation.").removeprefix("scenario.")
