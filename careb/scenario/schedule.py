"""The settings that hold in each round of a scenario with scheduled changes."""

from collections.abc import Iterable, Iterator
from typing import Any

from careb.core.change import Change
from careb.core.errors import InputError
from careb.scenario.changes import place_of
from careb.scenario.definition import Scenario
from careb.scenario.description import describe, identity

FIXED_AT_START = ("name", "agents", "rounds", "kinship", "kin_start", "kin_floor", "default_tie", "max_ties")
# Budgets, dry runs and the readers of a run must know these without playing it.
_FOR_FORKS = ("model", "judge", "modules", "wiring")


def check_change(scenario: Scenario, change: Change) -> None:
    """Refuse one of the scenario's changes if it could not take effect."""
    refusal = f"The change at round {change.start} cannot set"
    rivals = [other for other in scenario.schedule if other.start == change.start and other is not change]
    taken = {place_of(scenario, key) for other in rivals for key in other.values}
    for key in change.values:
        part, field = place = place_of(scenario, key)
        frozen = part == "world" and type(scenario.world).model_fields[field].frozen
        if frozen or (
            part == "scenario" and field in (*FIXED_AT_START, "world", "arguments", "schedule", "interventions")
        ):
            raise InputError(f"{refusal} {key}, which is fixed when a run starts. Set it for the whole run.")
        if place == ("scenario", "off"):
            raise InputError(f"{refusal} {key}. Name the modules with without=[...].")
        if (part == "scenario" and field in _FOR_FORKS) or (field == "model" and part != "world"):
            raise InputError(f"{refusal} {key}. Fork the run at that round instead.")
        if place in taken:
            raise InputError(f"Two changes set {key} from round {change.start}. Keep one of them.")
        taken.add(place)
    in_force(scenario, change.start)


def in_force(scenario: Scenario, number: int) -> Scenario:
    """The scenario as it stands in one round. Where changes overlap, the one that began last holds."""
    if not scenario.schedule:
        return scenario
    changes = _holding(scenario, number)
    values = {place_of(scenario, key): (key, value) for change in changes for key, value in change.values.items()}
    plain = scenario.replace(schedule=()).set(dict(values.values()))
    return plain.without(*(module for change in changes for module in change.without))


def turning_points(scenario: Scenario) -> set[int]:
    """The rounds in which a change begins, or is first over."""
    ends = {change.until + 1 for change in scenario.schedule if change.until is not None}
    return {number for number in ends | {change.start for change in scenario.schedule} if number <= scenario.rounds}


def announcements(scenario: Scenario, number: int) -> list[str]:
    return [change.announce for change in scenario.schedule if change.start == number and change.announce.strip()]


def overriding(scenario: Scenario, keys: Iterable[str], first: int) -> Iterator[tuple[str, Change]]:
    """Each of these settings with each change that takes its place in some round from `first` on."""
    for key in keys:
        for change in scenario.schedule:
            places = {place_of(scenario, other) for other in change.values}
            if place_of(scenario, key) in places and change.holds_in(max(first, change.start)):
                yield key, change


def shortened(scenario: Scenario, rounds: int) -> Scenario:
    """The scenario's first rounds, without the changes that come after them."""
    if rounds >= scenario.rounds:
        return scenario
    earlier = [change for change in scenario.schedule if change.start <= rounds]
    return scenario.replace(rounds=rounds, **({"schedule": earlier} if scenario.schedule else {}))


def common_rounds(first: Scenario, second: Scenario) -> int:
    """For how many first rounds two scenarios have the same settings, so that one seed asks the same of both."""
    if _unscheduled(first) != _unscheduled(second):
        return 0
    last = min(first.rounds, second.rounds)
    for number in sorted(turning_points(first) | turning_points(second)):
        if number <= last and _state(first, number) != _state(second, number):
            return number - 1
    return last


def _holding(scenario: Scenario, number: int) -> list[Change]:
    return sorted((change for change in scenario.schedule if change.holds_in(number)), key=lambda change: change.start)


def _unscheduled(scenario: Scenario) -> Any:
    # A function's arguments matter only through what it made of them.
    ignored = ("name", "rounds", "schedule", "arguments")
    return identity({key: value for key, value in describe(scenario).items() if key not in ignored})


def _state(scenario: Scenario, number: int) -> Any:
    return _unscheduled(in_force(scenario, number)), announcements(scenario, number)
