"""A study's arms: their kinds and names, the contrasts between them, and what the command line may change in them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

from careb.core.errors import InputError
from careb.core.model import Model
from careb.formatting.text import inline
from careb.runs.summary import change_in_words, intervention_in_words
from careb.scenario.comparison import differences
from careb.scenario.definition import Scenario, refuse_shadowed, value_of
from careb.scenario.description import Description, Walk
from careb.scenario.fitted import key_of, load_settings

Weights = dict[str, float]
Grid = Mapping[str, Mapping[str, str]]
"""By arm, its level of each factor."""


class Cell(NamedTuple):
    """An arm of a factorial design, with its level of each factor."""

    scenario: Scenario
    levels: dict[str, str]


class Point(NamedTuple):
    """An arm of a sweep. Its first value lies along the curve, and a second says on which curve."""

    scenario: Scenario
    values: dict[str, Any]


def arm_differences(arm: Description, other: Description) -> list[str]:
    """How an arm differs from another, with their scheduled changes and interventions in words."""
    lines = []
    for key, in_words, lacking in (
        ("schedule", change_in_words, "without this change"),
        ("interventions", intervention_in_words, "without this"),
    ):
        own, others = arm.get(key, []), other.get(key, [])
        lines += [_clause(in_words(one)) for one in own if one not in others]
        lines += [f"{lacking}: {_clause(in_words(one))}" for one in others if one not in own]
        if key == "schedule" and own != others and not lines:  # Such as two announcements of one round.
            lines = ["its changes come in another order"]
    told = {"schedule": None, "interventions": None}
    return lines + differences(arm | told, other | told)


def level_label(value: Any) -> str:
    """A swept value, for a legend or a table."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return value if isinstance(value, str) else label(value)


def label(value: Any) -> str:
    """A setting's value, for the name of an arm. `inline` rounds to two decimals, which would make 0.001 a 0."""
    if isinstance(value, Model):
        return value.name
    return f"{value:g}" if isinstance(value, float) else inline(value)


def contrast_weights(arms: Sequence[str], pairs: Sequence[tuple[str, str]], grid: Grid) -> dict[str, Weights]:
    """The (treatment, control) pairs, or else every arm against the first; and the effects of a factorial design."""
    baseline, *others = arms
    contrasts = {}
    for pair in pairs or [(arm, baseline) for arm in others]:
        # A grid's cell that equals the baseline runs under the baseline's name.
        treatment, control = (arm if arm in arms else baseline for arm in pair)
        if treatment == control:
            raise InputError(f"A contrast compares {treatment!r} with itself. Name two different arms.")
        name = treatment if control == baseline else f"{treatment} vs {control}"
        contrasts[name] = {treatment: 1.0, control: -1.0}
    return contrasts | dict(_effects(grid))


def for_arm(name: str, arm: Scenario, baseline: Scenario, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of the settings that a command or a block gives every arm, those that this one has. It must not vary them."""
    # An arm may have another world, or lack the module.
    applied = {k: v for k, v in settings.items() if _value(arm, k) is not KeyError or _value(baseline, k) is KeyError}
    loaded = load_settings(applied["settings"], arm.world, arm.modules)["settings"] if "settings" in applied else {}
    for key in [*applied, *map(key_of, loaded)]:
        if _differs(arm, baseline, key):
            raise InputError(
                f"The arm {name!r} varies {key}, so --set, --rounds or a block cannot fix it in every arm. "
                "Change it in the baseline and the arms instead."
            )
    return applied


def refuse_overwritten(arms: Iterable[Any], blocks: Collection[str], settings: Collection[str]) -> None:
    """A block would overwrite a setting, and overwriting a sweep's or a grid's level would mislabel its runs."""
    levels = [arm.values if isinstance(arm, Point) else arm.levels for arm in arms if isinstance(arm, Point | Cell)]
    varied = {_short(key) for keys in levels for key in keys}
    for key in settings:
        flag = f"--{key}" if key in ("rounds", "model") else "--set"
        if _short(key) in map(_short, blocks) and key != "model":  # There --model names the block's models.
            raise InputError(f"The study varies {key} as a block, so {flag} cannot fix it. Edit the study's blocks.")
        if _short(key) in varied:
            raise InputError(f"The study's sweep or grid varies {key}, so {flag} cannot fix it. Edit its values.")
    for key in blocks:
        if _short(key) in varied:
            raise InputError(f"The study's sweep or grid varies {key}, so it cannot also be a block. Remove one.")


def refuse_overscheduled(arm: Scenario, baseline: Scenario, first: int) -> None:
    """`Scenario.set` refuses most such arms, but a function may schedule its change afterwards."""
    scheduled = {key for change in arm.schedule for key in change.values}
    refuse_shadowed(arm, [key for key in sorted(scheduled) if _differs(arm, baseline, key)], first)


def refuse_dormant(arm: Scenario, baseline: Scenario, awake: Collection[str]) -> None:
    """Refuse an arm that changes a setting of a module which no arm has on. `awake` are those that some arm has."""
    for module in arm.modules:
        for key in () if module.name in awake else (f"{module.name}.{field}" for field in module.settings()):
            if _differs(arm, baseline, key):
                raise InputError(f"{key} could have no effect, since that module is off in every arm. Switch it on.")


def _clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")


def _effects(grid: Grid) -> Iterator[tuple[str, Weights]]:
    """The main effects of a full grid, each level against the first, and the interactions of two-level factors."""
    factors = _factors(grid)
    if len(factors) < 2 or prod(map(len, factors.values())) != len(grid):
        return
    for factor, (first, *rest) in factors.items():
        for level in rest:
            yield f"{factor}: {level} vs {first}", _weights(grid, {factor: (first, level)})
    two_level = [factor for factor, levels in factors.items() if len(levels) == 2]
    for a, b in combinations(two_level, 2):
        yield f"{a} × {b}", _weights(grid, {a: factors[a], b: factors[b]})


def _factors(grid: Grid) -> dict[str, list[str]]:
    """The levels of each factor of the first cell. There are none unless every cell has them all."""
    factors = {}
    for factor in next(iter(grid.values()), {}):
        if any(factor not in cell for cell in grid.values()):
            return {}
        factors[factor] = list(dict.fromkeys(cell[factor] for cell in grid.values()))
    return factors


def _weights(grid: Grid, compared: Mapping[str, Sequence[str]]) -> Weights:
    """`compared` holds two levels of each factor in the effect: the one to subtract, and then the other."""
    signs = {}
    for arm, cell in grid.items():
        signs[arm] = prod((cell[factor] == high) - (cell[factor] == low) for factor, (low, high) in compared.items())
    averaged_over = sum(map(abs, signs.values())) / 2 ** len(compared)
    return {arm: sign / averaged_over for arm, sign in signs.items() if sign}


def _differs(arm: Scenario, baseline: Scenario, key: str) -> bool:
    """Each loading of a file makes its classes anew, so values that seem to differ are compared as described."""
    ours, theirs = _value(arm, key), _value(baseline, key)
    if ours == theirs or KeyError in (ours, theirs):
        return False
    walk = Walk(arm)
    return callable(ours) or bool(walk.plain(ours, "") != walk.plain(theirs, ""))


def _value(scenario: Scenario, key: str) -> Any:
    try:
        return value_of(scenario, key)
    except KeyError:
        return KeyError


def _short(key: str) -> str:
    return key.removeprefix("world.").removeprefix("presentation.").removeprefix("scenario.")
