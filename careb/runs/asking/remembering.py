"""What an interviewed agent remembers: by default the whole run, though its own prompts showed only the last rounds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from careb.core.errors import InputError
from careb.core.event import Memory
from careb.core.mind import Mind
from careb.engine.orchestrator import Orchestrator
from careb.runs.asking.decision import CopiedMind
from careb.scenario.definition import Scenario
from careb.scenario.sampling import REMEMBERING, chosen_memory

Remembering = Literal["whole", "own"]
MOST_EVENTS = 1_000
"""Of earlier rounds in one prompt, unless the scenario's `max_events` allows more."""


class TooLong(InputError):
    """The whole run does not fit an interview's prompt."""


def default_memory(scenarios: Iterable[Scenario]) -> Remembering:
    """A choice of `memory` or `recall` holds in an interview too, and then in all that is compared with it.

    Otherwise an arm that was given a longer memory than its baseline would be interviewed with the shorter one.
    """
    for scenario in scenarios:
        scheduled = {key.removeprefix("scenario.").split(".")[0] for one in scenario.schedule for key in one.values}
        if chosen_memory(scenario) or scheduled.intersection(REMEMBERING):
            return "own"
    return "whole"


def keep_chronicles(society: Orchestrator) -> None:
    """To be called before the first round."""
    society.shared.chronicled = max(MOST_EVENTS, society.stages[1].max_events)


def recall_whole(mind: CopiedMind) -> None:
    mind.member.shared = replace(mind.member.shared, recall=_everything)


def _everything(mind: Mind, question: str, memories: Sequence[Memory]) -> Sequence[Memory]:
    assert isinstance(mind, CopiedMind)
    chronicle, most = mind.member.attention.chronicle, mind.member.shared.chronicled
    if len(chronicle) > most:
        raise TooLong(
            f"By round {chronicle[most].round}, {mind.name} had witnessed over {most:,} events, which is more than an "
            f"interview shows. Ask after round {chronicle[most].round} or earlier. Or accept that the agents remember "
            'only what they did in the run, with --memory own or Question(..., memory="own").'
        )
    return chronicle or memories
