"""What changes in the course of a run: what a scenario schedules, and what a fork does from outside."""

from math import inf
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.core.settings import Settings


class Change(Settings):
    """What `Scenario.at` was given."""

    start: int = Field(ge=1)
    until: int | None = None
    announce: str = ""
    without: tuple[str, ...] = ()
    values: dict[str, Any] = {}

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.until is not None and self.until < self.start:
            raise InputError(f"A change from round {self.start} cannot last until round {self.until}. Swap them.")
        if not (self.values or self.without or self.announce.strip()):
            raise InputError(f"The change at round {self.start} changes nothing. Give a setting, or announce=TEXT.")
        return self

    def holds_in(self, number: int) -> bool:
        return self.start <= number and (self.until is None or number <= self.until)


class Force(Settings):
    """One step gets this answer, and nobody is asked."""

    round: int
    batch: int
    agent: str
    step: str
    answer: dict[str, Any]


class Played(Settings):
    """Real people's answers take the place of the agents'. Each follows its round, batch, agent and step."""

    round: int = 1
    source: str
    game: str
    answers: tuple[tuple[int, int, str, str, dict[str, Any]], ...]


class Hide(Settings):
    """The event at this place in its round, counted from 0, reaches nobody but its actor."""

    round: int
    place: int
    actor: str | None
    kind: str


class Moment(NamedTuple):
    """A point in a round, as `Reseed` gives it."""

    batch: float = 0
    event: int | None = None

    def order(self) -> tuple[float, float]:
        return self.batch, inf if self.event is None else self.event


class Reseed(Settings):
    """Chance comes from this seed, from that batch of questions on. Batch 0 is the start of the round.

    Batch 2.5 is the moment at which batch 2 is answered, so that what the world then draws is new too. For the same
    reason it begins before its batch if `event` is given, as soon as the event at that place has been emitted.
    """

    round: int
    batch: int | float
    seed: int
    event: int | None = None

    @property
    def moment(self) -> Moment:
        return Moment(self.batch, self.event)


class Alter(Settings):
    """From this round on, a newcomer has the model, the policy and the modules switched off that `agent` has.

    A fork changes one of the first agents in the scenario itself, where a newcomer has no place.
    """

    round: int
    agent: Agent


def altered(agent: Agent, change: Agent) -> Agent:
    """A model given to an agent with a policy takes that policy's place."""
    changes: dict[str, Any] = {"without": tuple(dict.fromkeys([*agent.without, *change.without]))}
    if change.model is not None:
        changes |= {"model": change.model, "policy": None}
    if change.policy is not None:
        changes["policy"] = change.policy
    return agent.replace(**changes)


Intervention = Force | Hide | Reseed | Alter | Played
