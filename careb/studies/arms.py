"""What the arms of a study are made of and named by."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from careb.core.errors import InputError
from careb.core.model import Model
from careb.formatting.text import inline
from careb.runs.summary import change_in_words, intervention_in_words
from careb.scenario.comparison import differences
from careb.scenario.definition import Scenario
from careb.scenario.description import Description


class Cell(NamedTuple):
    """An arm of a factorial design, with its level of each factor."""

    scenario: Scenario
    levels: dict[str, str]


class Point(NamedTuple):
    """An arm of a sweep. Its first value lies along the curve, and a second says on which curve."""

    scenario: Scenario
    values: dict[str, Any]


def with_levels(scenario: Scenario, levels: Mapping[str, Any]) -> Scenario:
    """A copy with these settings, and with modules switched on or off by their names."""
    modules = {module.name for module in scenario.modules}
    switches = {name: on for name, on in levels.items() if name in modules}
    for name, on in switches.items():
        if on not in (True, False):
            raise InputError(
                f"{name} is a module, so it is True or False. Write one of its settings as {name}.SETTING."
            )
    arm = scenario.set({name: value for name, value in levels.items() if name not in switches})
    off = [name for name in arm.off if name not in switches] + [name for name, on in switches.items() if not on]
    return arm.replace(off=()).without(*off)


def told_apart(arm: Description, other: Description) -> list[str]:
    """How an arm differs from another, with their scheduled changes in words."""
    own, others = arm.get("schedule", []), other.get("schedule", [])
    lines = [_told(change) for change in own if change not in others]
    lines += [f"without this change: {_told(change)}" for change in others if change not in own]
    if own != others and not lines:  # Such as two announcements of one round, in another order.
        lines = ["its changes come in another order"]
    done, others_done = arm.get("interventions", []), other.get("interventions", [])
    lines += [_clause(intervention_in_words(one)) for one in done if one not in others_done]
    lines += [f"without this: {_clause(intervention_in_words(one))}" for one in others_done if one not in done]
    told = {"schedule": None, "interventions": None}
    return lines + differences(arm | told, other | told)


def _told(change: Description) -> str:
    return _clause(change_in_words(change))


def _clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")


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
