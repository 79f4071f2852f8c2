"""The settings that hold in each round of a scenario with scheduled changes."""

from collections.abc import Iterable, Iterator

from careb.scenario.changes import Change
from careb.scenario.definition import Scenario, place_of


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
