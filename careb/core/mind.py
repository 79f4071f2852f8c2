"""Everything that one agent knows and feels: all that a rule or a prompt may draw on."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from math import fsum, isfinite
from typing import TYPE_CHECKING, Any

from careb.core.errors import InputError, unknown
from careb.core.event import SOMEONE, Event, Memory, as_number
from careb.core.member import NEUTRAL, Member, Moment
from careb.core.seeds import stream

if TYPE_CHECKING:
    from careb.core.ask import Ask


class Mind:
    """All that one agent knows and feels. careb makes it, and gives it to rules, policies, modules and nodes.

    Worlds fill it with events and facts. Modules turn those into ties, regard and desires, which rules act on.

    Attributes:
        agent: The agent, as the scenario defines it.
        name: Its name.
        has_persona: Whether it came into the run with a persona. If so, careb deals it no personality of its own.
        round: The present round, counted from 1.
        facts: What the world's `observe` last told it.
        payoffs: Its latest two rewards, oldest first.
        outputs: What earlier nodes have added in this pass through its graph, by name.
        notes: The latest output of each module that is on, whenever it was made.
        state: A dict for each module, by the module's name, that no prompt shows. Write to it in `apply`.
        desires: Strengths from 0 to 1, which modules set.
    """

    def __init__(self, member: Member) -> None:
        self.agent = member.agent
        self.name = member.agent.name
        self.has_persona = bool(member.agent.persona)
        self.round = 0
        self.facts: Mapping[str, Any] = {}
        self.payoffs = member.payoffs
        self.outputs: Mapping[str, Any] = {}
        self.notes: dict[str, Any] = {}
        self.state = member.state
        self.desires: dict[str, float] = {}
        self._member = member
        self._seed = member.shared.seed
        self._drawn: dict[str, Any] = {}
        self._actions: dict[str, list[Event]] = {}
        self._anonymous: dict[str, list[Event]] = {}
        self._actions_of: Sequence[Event] | None = None

    @property
    def events(self) -> Sequence[Event]:
        """What the agent witnessed this round, in order, its own acts included.

        Beyond the scenario's `max_events`, it holds what it did, what was aimed at it, and a sample of the rest.
        """
        return self._member.attention.events()

    @property
    def past(self) -> Sequence[Memory]:
        """What it recalls of earlier rounds for the present question, oldest first. Each has `round` and `event`."""
        member, moment = self._member, self._member.moment
        if moment.recalled is None:
            recall, memories = member.shared.recall, member.attention.memories
            recalled = recall(self, moment.question(), memories)
            if recalled is not memories:
                if not isinstance(recalled, Sequence) or not all(isinstance(one, Memory) for one in recalled):
                    raise InputError(f"{recall.__qualname__} should return a list of the memories given.")
                recalled = sorted(recalled, key=lambda memory: memory.order)
            moment.recalled = recalled
        return moment.recalled

    @property
    def rng(self) -> random.Random:
        """The only source of chance for the step being answered."""
        moment = self._member.moment
        if moment.rng is None:
            moment.rng = stream(self._member.shared.seed, self.round, self.name, moment.name, moment.occurrence)
        return moment.rng

    def ask(self, ask: "Ask") -> Any:
        """From a node of the agent's graph, put a further question to its model, or to the question's rule.

        The step is journaled, budgeted and traced like any other, under the name of its `phase`.

        Args:
            ask: The question. Its agent is this one.

        Returns:
            An instance of the question's answer type.
        """
        if self._member.asker is None:
            raise InputError("mind.ask works only within the agent's graph. A world yields its questions instead.")
        return self._member.asker(ask)

    def phrase(self, key: str, /, **values: Any) -> str:
        """A template, filled in.

        Args:
            key: Its whole key, such as "guilt.reminder" for a module's or "graph.critique" for a node's.
            **values: A value for each placeholder.
        """
        return self._member.shared.templates.fill(key, **values)

    def remark(self, other: str, text: str) -> None:
        """Say how a rule came to its answer about another agent. The viewer shows it, and no agent sees it.

        Args:
            other: The other agent's name.
            text: A sentence, with the numbers that the rule used.
        """
        moment = self._member.moment
        if moment.remarks is None:
            moment.remarks = {}
        moment.remarks[other] = str(text)

    def trait(self, name: str, draw: Callable[[random.Random], Any]) -> Any:
        """The agent's trait or, where the scenario gives none, one drawn for life.

        Args:
            name: The key in `Agent.traits`.
            draw: Makes a value from a `random.Random`.
        """
        if name not in self._drawn:
            traits = self.agent.traits
            self._drawn[name] = traits[name] if name in traits else draw(stream(self._seed, 0, self.name, name))
        return self._drawn[name]

    def actions(self) -> dict[str, list[Event]]:
        """What others did this round. An action is all of one actor's events of one kind, as in "Bo: speech".

        What nobody did, such as a drought, is in `events` but is no action.
        """
        self._find_actions()
        return self._actions

    def anonymous_actions(self) -> dict[str, list[Event]]:
        """What unknown hands did this round, by kind, as in "someone: theft". These events have no actor."""
        self._find_actions()
        return self._anonymous

    def _find_actions(self) -> None:
        events = self.events
        if self._actions_of is events:
            return
        self._actions, self._anonymous, self._actions_of = {}, {}, events
        for event in events:
            if event.actor is None:
                if event.anonymous:
                    self._anonymous.setdefault(f"{SOMEONE}: {event.kind}", []).append(event)
            elif event.actor != self.name:
                self._actions.setdefault(f"{event.actor}: {event.kind}", []).append(event)

    def others(self) -> list[str]:
        """Those whom the agent saw act this round."""
        return list(dict.fromkeys(actor_of(events) for events in self.actions().values()))

    def benefit(self, event: Event) -> float:
        """The good an event did this agent. Good done to another counts from 0 for an enemy to 1/2 for a partner."""
        if not isinstance(event.benefit, float | int):
            return event.benefit.get(self.name, 0.0)
        if event.target is None or event.target == self.name:
            return event.benefit
        return event.benefit * (self.closeness(event.target) - 1) / 8

    def closeness(self, other: str) -> int:
        """Its tie to another, from 1 (enemy) to 5 (core partner). It is 3 for everyone if no module keeps ties."""
        return self._member.ties.level(other) if self._member.knows_ties else NEUTRAL

    def set_closeness(self, other: str, level: int) -> None:
        """Change a tie, as a module does in `apply`.

        Args:
            other: The other agent's name. Nobody keeps a tie to one who has left in an earlier round.
            level: A whole number. It is held between 1, or the floor for kin, and 5.
        """
        shared = self._member.shared
        if other in shared.departed:
            return
        if type(level) is not int and as_number(level, f"{self.name}'s closeness to {other}") % 1:
            raise InputError(f"{self.name}'s closeness to {other} is set to {level}. Round it to a level from 1 to 5.")
        if other not in shared.names:
            raise unknown(f"agent in the ties of {self.name}:", other, sorted(shared.names))
        self._member.ties.set(other, int(level))

    def lean(self, other: str | None, value: float) -> None:
        """Add a module's voice to the regard for another. It lasts until the agent reflects or the module reruns.

        Args:
            other: The other agent's name, or None for those who act anonymously.
            value: From -1 (against) to 1 (for).
        """
        if type(value) is not float or not isfinite(value):
            value = as_number(value, f"{self.name}'s leaning towards {other}")
        self._member.leanings.add(other or SOMEONE, value)

    def regard(self, other: str | None) -> float:
        """How well it thinks of another, from -1 to 1: the mean of the modules' voices and of any tie that it knows.

        Args:
            other: The other agent's name, or None for those who act anonymously, to whom nobody has a tie.
        """
        member, other = self._member, other or SOMEONE
        voices = member.leanings.towards.get(other, [])
        if member.knows_ties and (other != SOMEONE or other in member.shared.names):
            return (fsum(voices) + (member.ties.level(other) - NEUTRAL) / 2) / (len(voices) + 1)
        return fsum(voices) / len(voices) if voices else 0.0

    def desire(self, name: str) -> float:
        """The strength of a desire, from 0 to 1. It is one half unless a module has set it."""
        return self.desires.get(name, 0.5)


class ScratchMind(Mind):
    """A copy of a mind, with the same random stream. What is done to it leaves the agent as it was."""

    def __init__(self, member: Member, mind: Mind) -> None:
        self.member = replace(
            member,
            ties=deepcopy(member.ties),
            leanings=deepcopy(member.leanings),
            state=deepcopy(member.state),
            taken=Counter(member.taken),
            moment=Moment(member.moment.name, member.moment.occurrence, question=member.moment.question),
            asker=None,
        )
        super().__init__(self.member)
        self._seed = mind._seed  # Traits are drawn for life, whatever seed a fork has taken since.
        self.has_persona = mind.has_persona
        self.round, self.facts, self.desires = mind.round, mind.facts, dict(mind.desires)
        self.outputs, self.notes = dict(mind.outputs), dict(mind.notes)


def actor_of(action: Sequence[Event]) -> str:
    """Who took one of `Mind.actions`."""
    assert action[0].actor is not None
    return action[0].actor
