"""The settings that hold in each round of a scenario with scheduled changes."""

from collections.abc import Mapping
from typing import Any

from careb.scenario.definition import Scenario, place_of


def turning_points(scenario: Scenario) -> set[int]:
    """The rounds in which a change begins, or is first over."""
    ends = {change.until + 1 for change in scenario.schedule if change.until is not None}
    return {number for number in ends | {change.start for change in scenario.schedule} if number <= scenario.rounds}


def announcements(scenario: Scenario, number: int) -> list[str]:
    return [change.announce for change in scenario.schedule if change.start == number and change.announce.strip()]


def set_from(scenario: Scenario, settings: Mapping[str, Any], first: int) -> Scenario:
    """The scenario in which these settings hold from round `first` on, whatever it had scheduled for them."""
    places, schedule = {place_of(scenario, key) for key in settings}, []
    for change in scenario.schedule:
        ended = {key: value for key, value in change.values.items() if place_of(scenario, key) in places}
        off = change.without if ("scenario", "off") in places else ()
        if not (ended or off) or not change.holds_in(max(first, change.start)):
            schedule.append(change)
            continue
        if change.start < first:  # The record still says what held until then.
            schedule.append(change.replace(until=first - 1, values=ended, without=off, announce=""))
        rest = {key: value for key, value in change.values.items() if key not in ended}
        still_off = () if off else change.without
        if rest or still_off or change.announce.strip():
            schedule.append(change.replace(values=rest, without=still_off))
    return (scenario.replace(schedule=schedule) if scenario.schedule else scenario).set(settings)


def shortened(scenario: Scenario, rounds: int) -> Scenario:
    """The scenario's first rounds, without the changes that come after them."""
    if rounds >= scenario.rounds:
        return scenario
    earlier = [change for change in scenario.schedule if change.start <= rounds]
    return scenario.replace(rounds=rounds, **({"schedule": earlier} if scenario.schedule else {}))
