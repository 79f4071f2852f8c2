"""The Empathy Core: how each witnessed action felt. The later modules build on its scales and on `conduct`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import fsum
from typing import Any, ClassVar

from pydantic import BaseModel, Field
from rich.cells import cell_len

from careb.cognition.wordings import EMPATHY
from careb.core.agent import Level
from careb.core.ask import Options
from careb.core.event import Event
from careb.core.mind import Mind, actor_of
from careb.core.module import Module


class Rating(BaseModel):
    """How one action felt, on five scales."""

    evaluation: Level = Field(description="1 harmed you, 5 benefited you")
    potency: Level = Field(description="1 weak, 5 strong")
    activity: Level = Field(description="1 passive, 5 lively")
    status: Level = Field(description="1 showed contempt, 5 showed respect")
    power: Level = Field(description="1 yielded, 5 imposed")


class Feelings(BaseModel):
    """The output of the Empathy Core, by "actor: kind"."""

    ratings: dict[str, Rating]


class Empathy(Module):
    """Affect Control Theory (Heise, *Expressive Order*): an act is felt through what we expect of its actor.

    Attributes:
        expectation: How far closeness to the actor colours evaluation and status, on rules.
    """

    name: ClassVar[str] = "empathy"
    title: ClassVar[str] = "Feelings"
    inputs: ClassVar[tuple[str, ...]] = ()
    reads: ClassVar[Collection[str]] = ("ties",)
    acts_through: ClassVar[str] = "bdi"
    heading: ClassVar[str] = "Felt"
    output: ClassVar[type[BaseModel]] = Feelings
    prompt: ClassVar[str] = (
        "Rate how each kind of thing that each person did this round struck you, given your situation. 3 is neutral."
    )
    wordings: ClassVar[Mapping[str, Mapping[str, str]]] = EMPATHY
    templates: ClassVar[Mapping[str, str]] = {
        "scale": "evaluation, potency, activity, status, power; 1 harmful or low, 5 beneficial or high",
    }

    expectation: float = Field(default=0.25, ge=0, le=1)

    def options(self, mind: Mind) -> Options | None:
        """One rating for each action that the agent witnessed, whether or not it knows whose it was."""
        actions = _felt(mind)
        return {"ratings": list(actions)} if actions else None

    def rule(self, mind: Mind) -> Feelings:
        """Rate each action from its signals, and from the agent's closeness to its actor."""
        ratings = {}
        for action, events in _felt(mind).items():
            benefit, respect, assertion = _signals(mind, events)
            actor = events[0].actor
            expected = 0.0 if actor is None else self.expectation * from_scale(mind.closeness(actor))
            ratings[action] = Rating(
                evaluation=to_scale(benefit + expected),
                potency=to_scale(abs(benefit) + abs(assertion) - 0.5),
                activity=min(5, 1 + len(events)),
                status=to_scale(respect + expected),
                power=to_scale(assertion),
            )
        return Feelings(ratings=ratings)

    def apply(self, mind: Mind, output: Feelings) -> None:
        """Lean towards each actor by the mean evaluation of its actions."""
        for other, ratings in _by_actor(mind, output).items():
            mind.lean(other, mean([from_scale(rating.evaluation) for rating in ratings]))

    def prompt_note(self, mind: Mind, output: Feelings, reads: Collection[str]) -> Mapping[str, Any]:
        """A row of numbers for each action, in the order that the template "scale" gives."""
        note = output.model_dump(mode="json")
        if any(rating.keys() != Rating.model_fields.keys() for rating in note["ratings"].values()):
            return note  # A subclass has scales of its own.
        return {action: list(rating.values()) for action, rating in note.pop("ratings").items()} | note

    def trace_lines(self, output: Feelings) -> Iterator[str]:
        """A table with a row for each action and a column for each scale."""
        width, scales = max(map(cell_len, output.ratings), default=0), list(Rating.model_fields)
        yield " " * width + "".join(f"  {scale}" for scale in scales)
        for action, rating in output.ratings.items():
            cells = "".join(f"  {getattr(rating, scale):^{len(scale)}}" for scale in scales)
            yield f"{action}{' ' * (width - cell_len(action))}{cells}".rstrip()

    def measure_pairs(self, output: Feelings) -> dict[str, dict[str, float]]:
        """The mean `evaluation` of each actor's actions."""
        evaluations: dict[str, list[float]] = {}
        for action, rating in output.ratings.items():
            evaluations.setdefault(action.rpartition(": ")[0], []).append(rating.evaluation)
        return {actor: {"evaluation": mean(values)} for actor, values in evaluations.items()}


def to_scale(value: float) -> int:
    """Modules answer on scales of 1 to 5, and rules compute between -1 and 1."""
    return 5 if value >= 1 else 1 if value <= -1 else 3 + round(2 * value)


def from_scale(level: int) -> float:
    """A level of 1 to 5 as a value from -1 to 1."""
    return (level - 3) / 2


def mean(values: Sequence[float]) -> float:
    """It is 0 for no values. Unlike sum, fsum gives the same bits on every Python version."""
    return fsum(values) / len(values) if values else 0.0


def _signals(mind: Mind, events: list[Event]) -> tuple[float, float, float]:
    """An action's mean benefit to this agent, respect and assertion."""
    benefit = respect = assertion = 0.0
    for event in events:
        benefit += mind.benefit(event)
        respect += event.respect
        assertion += event.assertion
    return benefit / len(events), respect / len(events), assertion / len(events)


def _felt(mind: Mind) -> dict[str, list[Event]]:
    return mind.actions() | mind.anonymous_actions()


def _by_actor(mind: Mind, feelings: Feelings) -> dict[str | None, list[Rating]]:
    """The ratings of each other agent's actions, and under None those of anonymous ones."""
    ratings: dict[str | None, list[Rating]] = {}
    for action, events in _felt(mind).items():
        if action in feelings.ratings:
            ratings.setdefault(events[0].actor, []).append(feelings.ratings[action])
    return ratings


def conduct(mind: Mind) -> dict[str, float]:
    """How each other agent behaved, from -1 to 1: benefit plus respect, less half of any force beyond that respect.

    It reads the ratings where empathy has run earlier in this pass, and otherwise the bare signals.
    """
    feelings = mind.outputs.get(Empathy.name)
    scores: dict[str, list[float]] = {}
    for action, events in mind.actions().items():
        if isinstance(feelings, Feelings) and action in feelings.ratings:
            felt = feelings.ratings[action]
            benefit, respect, force = from_scale(felt.evaluation), from_scale(felt.status), from_scale(felt.power)
        else:
            benefit, respect, force = _signals(mind, events)
        overreach = max(0.0, force - max(0.0, respect))
        scores.setdefault(actor_of(events), []).append(benefit + respect - overreach / 2)
    return {other: max(-1.0, min(1.0, mean(values))) for other, values in scores.items()}
