"""What one agent witnesses, holds in mind, and keeps for later rounds."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from careb.core.event import Event
from careb.core.memory import Memory
from careb.core.seeds import stream
from careb.core.shared import Shared


@dataclass(slots=True)
class Seen:
    """The events of one round that reached one agent, each list in order."""

    broadcasts: Sequence[Memory]
    private: Sequence[Memory]
    """Those with a list of witnesses."""
    own: Sequence[Memory]
    """Those of either kind that it did, or that were aimed at it."""


def in_order(memories: Sequence[Memory]) -> list[Memory]:
    return sorted(memories, key=attrgetter("order"))


def attend(seen: Seen, room: int, rng: random.Random) -> list[Memory]:
    """The agent's own events, and an even sample of the rest. The cost grows with `room`, not with the crowd."""
    if len(seen.own) >= room:
        return in_order(rng.sample(seen.own, room))
    kept = {memory.order: memory for memory in seen.own}
    broadcasts = len(seen.broadcasts)
    # Of `room` draws at most the agent's own are repeats, so they are enough to fill it.
    for place in rng.sample(range(broadcasts + len(seen.private)), room):
        memory = seen.broadcasts[place] if place < broadcasts else seen.private[place - broadcasts]
        kept[memory.order] = memory
        if len(kept) == room:
            break
    return in_order(list(kept.values()))


class Attention:
    def __init__(self, name: str, shared: Shared) -> None:
        self.name, self.shared = name, shared
        self.private: list[Memory] = []
        self.own: list[Memory] = []
        self.memories: list[Memory] = []
        """What it keeps of earlier rounds, oldest first."""
        self._held: list[Memory] = []
        self._events: list[Event] = []
        self._held_of = 0
        self._missed = len(shared.broadcasts)
        """How many of this round's events for everyone came before it joined."""

    @property
    def witnessed(self) -> int:
        return len(self.shared.broadcasts) - self._missed + len(self.private)

    def events(self) -> list[Event]:
        """What it holds in mind of this round. It is the same list until something more happens."""
        if self._held_of != self.witnessed:
            broadcasts, self._held_of = self.shared.broadcasts, self.witnessed
            if self._missed:
                broadcasts = broadcasts[self._missed :]
            if self._held_of > self.shared.max_events:
                self._held = self._attend(Seen(broadcasts, self.private, self.own), self.shared.max_events, "attention")
            else:
                self._held = in_order([*broadcasts, *self.private]) if broadcasts else self.private
            self._events = [memory.event for memory in self._held]
        return self._events

    def held(self) -> list[Memory]:
        """The same events, as memories."""
        self.events()
        return self._held

    def end_round(self, rounds_kept: int, room: int) -> None:
        """Turn the round into memories. `room` is the next round's `max_events`."""
        older = len(self.memories)
        self.memories += [memory for memory in self.fitted(self.held(), room) if self._lasts(memory.event)]
        if not self.shared.recall.lifelong:
            kept = [memory for memory in self.memories[:older] if not (memory.event.fleeting and memory.event.promise)]
            kept += self.memories[older:]
            recent = [memory for memory in kept if memory.round > self.shared.round - rounds_kept]
            self.memories = self.fitted(recent, room)
        self.private, self.own, self._held, self._events, self._held_of = [], [], [], [], 0
        self._missed = 0

    def fitted(self, memories: list[Memory], room: int) -> list[Memory]:
        """The latest rounds that fit whole, and of the round before them what it attends to."""
        if len(memories) <= room:
            return memories
        divided = memories[-room - 1].round
        whole = [memory for memory in memories if memory.round > divided]
        if len(whole) == room:
            return whole
        part = [memory for memory in memories if memory.round == divided]
        own = [memory for memory in part if self.name in (memory.event.actor, memory.event.target)]
        return self._attend(Seen((), part, own), room - len(whole), "memory") + whole

    def _lasts(self, event: Event) -> bool:
        return not event.fleeting or (event.promise and self.name in (event.actor, event.target))

    def _attend(self, seen: Seen, room: int, purpose: str) -> list[Memory]:
        rng = stream(self.shared.seed, self.shared.round, self.name, "mind", purpose)
        return attend(seen, room, rng)
