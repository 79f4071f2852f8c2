"""A world's handle on the run: who is there, chance, and the record."""

import random
from collections.abc import Collection, ItemsView, Iterator, KeysView, Mapping, ValuesView
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Protocol

from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.core.event import SOMEONE, Event, as_number, check_event
from careb.core.member import Attention, Member, Shared
from careb.core.seeds import stream


class _Roster(Protocol):
    """The engine's record of who is there."""

    shared: Shared
    members: dict[str, Member]
    leavers: dict[str, Member]
    newcomers: set[str]

    def member(self, name: str) -> Member: ...

    def join(self, agent: Agent) -> None: ...

    def leave(self, name: str) -> None: ...

    def end(self, reason: str) -> None: ...


class Society:
    """A world's handle on its run: who is there, the source of chance, and the record. careb makes it.

    Attributes:
        agents: Each `Agent` who is there now, by name.
        names: Their names, in the scenario's order and then in the order of joining.
        seed: The run's seed, for designs that balance something over seeds. Draw chance from `rng`.
        round: The present round. It counts from 1, and is 0 during `World.setup`.
        rounds: How many rounds the run has, unless the world ends it earlier.
        kinship: Whether agents know of groups. A world that shows groups must hide them when this is false.
        wording: The name of the wording in force.
        has_judge: Whether the scenario has a model to answer questions marked `judged`.
    """

    def __init__(self, population: _Roster, rounds: int) -> None:
        shared = population.shared
        self.agents = {name: member.agent for name, member in population.members.items()}
        self.names = list(population.members)
        self.seed = shared.seed
        self.round = 0
        self.rounds = rounds
        self.kinship = True
        self.wording = "plain"
        self.has_judge = False
        self._population = population
        self._shared = shared

    def rng(self, purpose: str, agent: str | None = None) -> random.Random:
        """A fresh random stream that depends on the seed, the round and the arguments, and on nothing else.

        Args:
            purpose: What the draws are for. Use another word for each use, so that adding one disturbs no other.
            agent: Whom they are for, if each agent should have a stream of its own.
        """
        address = self.round, agent, "world", purpose
        rng = stream(self._shared.seed, *address)
        self._shared.streams[rng] = address
        return rng

    def phrase(self, key: str, /, **values: Any) -> str:
        """One of the world's `templates`, or the scenario's replacement of it, filled in.

        Args:
            key: Its key among the world's templates.
            **values: A value for each placeholder.
        """
        return self._shared.templates.fill(f"world.{key}", **values)

    def closeness(self, agent: str, other: str) -> int:
        """How close `agent` feels to `other`, from 1 (enemy) to 5 (core partner)."""
        member = self._member(agent)
        return _levels(member).get(other, member.ties.default)

    def ties(self, agent: str) -> Mapping[str, int]:
        """The agent's closeness to everyone here who is not a stranger to it."""
        levels, population = _levels(self._member(agent)), self._population
        if population.leavers:
            levels = {other: level for other, level in levels.items() if other not in population.leavers}
        return dict(levels)

    def set_closeness(self, agent: str, other: str, level: int) -> None:
        """Set how close one agent feels to another, as a marriage or a feud might. The other's feeling stays as it is.

        The tie is always recorded, but the agent knows of it only while a module that keeps ties is on.

        Args:
            agent: Whose tie it is.
            other: To whom.
            level: A whole number from 1 (enemy) to 5 (core partner). Kin never fall below their floor.
        """
        member, _ = self._member(agent), self._member(other)
        if agent == other:
            raise InputError(f"{agent} cannot have a tie to itself. Name another agent.")
        if level not in range(1, 6):
            raise InputError(f"{agent}'s closeness to {other} is set to {level!r:.60}. Give a level from 1 to 5.")
        member.ties.set(other, int(level))

    def join(self, agent: Agent) -> None:
        """Add an agent, who has seen nothing of what came before. It is kin to those of its group.

        Args:
            agent: The newcomer, with a name that nobody in this run has had.
        """
        self._population.join(agent)
        agent = self._population.members[agent.name].agent
        # New objects, so that a loop over the old ones may add or remove agents as it goes.
        self.agents, self.names = {**self.agents, agent.name: agent}, [*self.names, agent.name]

    def leave(self, agent: str) -> None:
        """Take an agent out for good. It is asked nothing, reflects no more, and counts in no later metric.

        The others keep their memories of it. For the rest of this round, you may still record what it did.

        Args:
            agent: Its name.
        """
        self._population.leave(agent)
        self.agents = {name: one for name, one in self.agents.items() if name != agent}
        self.names = [name for name in self.names if name != agent]

    def end(self, reason: str) -> None:
        """Make this round the last. It is played to its end, and the run is then complete.

        Args:
            reason: Why, in a few words, such as "the lake is empty". No agent is told.
        """
        self._population.end(reason)

    def emit(self, event: Event) -> bool:
        """Record an event as it is now, and show it to its actor, its target and its witnesses.

        Returns:
            Whether anyone else could notice it. That is false for an `unheard` event, and for one that a fork hides,
            so a world that also tells agents of it in another way should then not do so.
        """
        event = self._checked(event)
        if len(self._shared.events) in self._shared.hidden:
            event = replace(event, unheard=True)
        involved = [] if event.actor is None else [self._member(event.actor)]
        if event.unheard:
            event.witnesses = []
        elif event.target is not None and event.target != event.actor and event.target not in self._shared.departed:
            involved.append(self._member(event.target))
        audience = event.witnesses
        if audience is None and len(self.names) != len(self._population.members):  # The world has struck some off.
            audience, event.witnesses = self.names, list(self.names)
        if event.anonymous:
            reached = self._reached(self.names if audience is None else audience, involved)
            self._shared.undelivered.append((event, reached))
        else:
            memory = self._shared.dated(event)
            for member in involved:
                member.attention.own.append(memory)
            if audience is None:
                self._shared.broadcasts.append(memory)
            else:
                for attention in self._reached(audience, involved):
                    attention.private.append(memory)
        if (seed := self._shared.seeds_after.get(len(self._shared.events))) is not None:
            self._shared.reseed(seed)
        self._shared.events.append((self._shared.batch, event))
        return not event.unheard

    def remember(self, agent: str, event: Event | str) -> None:
        """Give an agent a memory from before its first round: in `setup`, or in the round in which it joins.

        Nobody else sees it, and no metric counts it.

        Args:
            agent: Who remembers.
            event: What happened, or words to follow the agent's name, such as "lost a boat in the great storm".
        """
        member = self._member(agent)
        if self.round and agent not in self._population.newcomers:
            raise InputError(
                "society.remember gives starting memories, so call it in setup, or as an agent joins. "
                "Later, emit an event."
            )
        event = self._checked(Event(agent, "memory", event) if isinstance(event, str) else event)
        event = self._shared.as_known(event, agent)
        member.attention.memories.append(replace(self._shared.dated(event), round=max(0, self.round - 1), person=None))

    def record(self, agent: str | None = None, /, **measures: float | str | None) -> None:
        """Store this round's measures, from which metrics are computed.

        Args:
            agent: Whose measures they are. Without one, they are the society's.
            **measures: Numbers or text, by name. None marks a missing value.
        """
        if agent is not None:
            self._member(agent)
        if taken := sorted({"round", "agent", "group"} & measures.keys()):
            raise InputError(f"A measure cannot be called {taken[0]!r}: every table has that column. Rename it.")
        self._shared.measures.setdefault(agent, {}).update(_copied(measures))

    def reward(self, agent: str, payoff: float) -> None:
        """Tell `agent` how well it did. The `payoff` is in the world's own units."""
        self._member(agent).payoffs.append(as_number(payoff, "A reward"))

    def _checked(self, event: Event) -> Event:
        if not isinstance(event, Event):
            raise InputError(f"{event!r:.60} is not an Event. Write Event(actor, kind, text).")
        event = copy(event)  # The world may go on to change the objects that it was made of.
        if event.witnesses is not None and not isinstance(event.witnesses, str | set | frozenset):
            event.witnesses = list(event.witnesses)
        if isinstance(event.data, dict | Mapping):
            event.data = _copied(event.data)
        check_event(event)
        if event.anonymous and SOMEONE in self._shared.names:
            raise InputError(f"An agent is named {SOMEONE!r}, which stands for whoever acts anonymously. Rename it.")
        return event

    def _reached(self, audience: Collection[str], involved: list[Member]) -> list[Attention]:
        names = dict.fromkeys([*audience, *(member.agent.name for member in involved)])
        return [self._member(name).attention for name in names if name not in self._shared.departed]

    def _member(self, name: str) -> Member:
        return self._population.member(name)


def _levels(member: Member) -> dict[str, int]:
    return member.ties.levels if member.ties_at_batch is None else member.ties_at_batch


def _copied(value: Any) -> Any:
    """Most values are numbers or small dicts of them, for which `deepcopy` alone is several times slower."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict | Mapping):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, Iterator | KeysView | ValuesView | ItemsView):
        return [_copied(item) for item in value]
    return deepcopy(value)
