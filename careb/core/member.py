"""The engine's side of a mind: one agent's attention, ties and leanings, and what all the minds of a run share."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from careb.core.agent import Agent
from careb.core.event import Event, Memory
from careb.core.people import PeopleOrder, named_in
from careb.core.seeds import seed_for, stream
from careb.core.templates import Templates

NEUTRAL = 3


@dataclass
class Shared:
    """The engine writes it. `Mind` and `Society` read it, and are all that users' code is given."""

    seed: int
    names: set[str]
    """Of all who are there, or were at some time in this round."""
    templates: Templates
    max_events: int
    lifelong: bool = False
    """Whether agents keep all their memories."""
    recall: Callable[[Any, str, Sequence[Memory]], Sequence[Memory]] = lambda mind, question, memories: memories
    chronicled: int = 0
    """How many events an agent's `chronicle` needs to hold. It is 0 but in a replay for an interview."""
    round: int = 0
    batch: int = 0
    asked: Set[str] = frozenset()
    """Who answered in the latest batch."""
    together: dict[str, int] = field(default_factory=dict)
    """By kind, the first of the events that have told of those answers since anything else happened."""
    events_so_far: int = 0
    hidden: set[int] = field(default_factory=set)
    """The places among this round's events of those that a fork hides."""
    departed: set[str] = field(default_factory=set)
    """The names of those who left in earlier rounds."""
    broadcasts: list[Memory] = field(default_factory=list)
    """This round's events for everyone. They are held here once, and not in each mind."""
    events: list[tuple[int, Event]] = field(default_factory=list)
    """All of this round's events, each with its batch."""
    measures: dict[str | None, dict[str, Any]] = field(default_factory=dict)
    undelivered: list[tuple[Event, Sequence["Attention"]]] = field(default_factory=list)
    """The anonymous events since the world last yielded, each with all whom it is to reach."""
    seeds_after: dict[int, int] = field(default_factory=dict)
    """The new seeds of a fork that begin after one of this round's events, by its place."""
    streams: WeakKeyDictionary[random.Random, tuple[object, ...]] = field(default_factory=WeakKeyDictionary)
    """Those that the world still holds, each with its address."""

    def reseed(self, seed: int) -> None:
        """A stream that the world made earlier starts anew too, or every future would get the parent's draws."""
        if seed != self.seed:
            self.seed = seed
            for rng, address in self.streams.items():
                rng.seed(seed_for(seed, *address, "held"))

    def dated(self, event: Event) -> Memory:
        """The event as the latest of the run."""
        self.events_so_far += 1
        order, person = self.events_so_far, None
        if len(self.asked) > 1:
            person = event.actor or event.target or named_in(event.text, self.asked)
        if person not in self.asked:
            self.together.clear()
            return Memory(self.round, event, order)
        return Memory(self.round, event, order, person, self.together.setdefault(event.kind, order))

    def deliver_anonymous(self) -> None:
        """They come after the other events, and sorted by what they say, since their order could tell who acted."""
        if not self.undelivered:
            return
        waiting, self.undelivered = self.undelivered, []
        stream(self.seed, self.round, self.batch, "anonymous").shuffle(waiting)
        waiting.sort(key=lambda one: (one[0].kind, one[0].target or "", one[0].text, one[0].quote))
        for event, reached in waiting:
            memory = self.dated(replace(event, actor=None))
            for attention in reached:
                known = replace(memory, event=self.as_known(event, attention.name))
                attention.private.append(known)
                if attention.name in (event.actor, event.target):
                    attention.own.append(known)

    def as_known(self, event: Event, witness: str) -> Event:
        """The event as one witness knows it. Who else saw an anonymous act, or gained by it, could tell who did it."""
        if not event.anonymous or event.actor in (None, witness):
            return event
        fill = self.templates.fill
        text = fill("frame.history.event", actor=fill("frame.history.someone"), text=event.text)
        stop = "" if event.quote else fill("frame.history.full_stop")
        benefit = event.benefit
        if isinstance(benefit, Mapping):
            benefit = {witness: benefit.get(witness, 0.0)}
        return replace(event, actor=None, text=text + stop, witnesses=[witness], benefit=benefit)

    def begin_batch(self, batch: int, asked: Set[str]) -> None:
        self.batch, self.asked, self.together = batch, asked, {}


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
        self.chronicle: list[Memory] = []
        """Every memory that it ever had, until they are more than `chronicled`."""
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
        if self.shared.chronicled and len(self.chronicle) <= self.shared.chronicled:
            self.chronicle += self.memories[older if self.chronicle else 0 :]  # At first, its starting memories too.
        if not self.shared.lifelong:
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


class Ties:
    """Directed levels from 1 to 5. Only those that differ from `default` are held, and at most `limit` of them."""

    def __init__(self, start: Mapping[str, int], kin: Collection[str], *, default: int, floor: int, limit: int) -> None:
        self.kin = dict.fromkeys(kin)
        self.default, self.floor, self.limit = default, floor, limit
        self.levels: dict[str, int] = {}
        self._before: dict[str, int] = {}
        self._start = dict(start)
        self.restart()

    def level(self, other: str) -> int:
        return self.levels.get(other, self.default)

    def set(self, other: str, level: int) -> None:
        self._put(other, min(5, max(level, self.floor if other in self.kin else 1)))
        if len(self.levels) > self.limit:
            # Forget the faintest tie, the least recently confirmed among equals, and kin last.
            faintest = min(self.levels, key=lambda name: (name in self.kin, abs(self.levels[name] - self.default)))
            self._put(faintest, self.default)

    def add_kin(self, other: str, level: int) -> None:
        self.kin[other], self._start[other] = None, level
        self.set(other, level)

    def forget(self, other: str) -> None:
        """Drop every trace of one who has left. That is no change of heart, so none is noted."""
        self.kin.pop(other, None)
        for levels in (self.levels, self._start, self._before):
            levels.pop(other, None)

    def restart(self) -> None:
        """Go back to the starting ties."""
        for other in list(self.levels):
            self._put(other, self.default)
        for other, level in self._start.items():
            self.set(other, level)

    def take_changes(self) -> list[tuple[str, int, int]]:
        """(other, before, after) for each tie that moved since the last call."""
        before, self._before = self._before, {}
        return [(other, old, self.level(other)) for other, old in before.items() if old != self.level(other)]

    def _put(self, other: str, level: int) -> None:
        self._before.setdefault(other, self.levels.pop(other, self.default))
        if level != self.default:
            self.levels[other] = level


class Leanings:
    """The modules' voices for and against each other agent."""

    def __init__(self) -> None:
        self.towards: dict[str, list[float]] = {}
        self._by_module: dict[str, list[tuple[str, float]]] = {}
        self._speaking: list[tuple[str, float]] | None = None

    def add(self, other: str, value: float) -> None:
        self.towards.setdefault(other, []).append(value)
        if self._speaking is not None:
            self._speaking.append((other, value))

    def begin(self, module: str) -> None:
        """A module that runs again, as before each action, takes back what it last said."""
        for other, value in self._by_module.get(module, ()):
            self.towards[other].remove(value)
        self._speaking = self._by_module[module] = []

    def end(self) -> None:
        self._speaking = None


@dataclass(slots=True)
class Moment:
    """The step that an agent is taking."""

    name: str = ""
    occurrence: int = 0
    """How often it has taken this step earlier in the round. With the name, it picks the random stream."""
    rng: random.Random | None = None
    question: Callable[[], str] = str
    recalled: Sequence[Memory] | None = None
    remarks: dict[str, str] | None = None


@dataclass
class Member:
    """The engine writes it, and a `Mind` shows it to users' code."""

    agent: Agent
    shared: Shared
    ties: Ties
    attention: Attention
    off: frozenset[str] = frozenset()
    """The modules that are off for it."""
    thinks_by_model: bool = False
    knows_ties: bool = False
    leanings: Leanings = field(default_factory=Leanings)
    payoffs: deque[float] = field(default_factory=lambda: deque(maxlen=2))
    state: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    ties_at_batch: dict[str, int] | None = None
    """What the world sees of its ties while a batch may be changing them, so that timing decides nothing."""
    moment: Moment = field(default_factory=Moment)
    taken: Counter[str] = field(default_factory=Counter)
    """How often it has taken each step in this round."""
    noted_in: dict[str, int] = field(default_factory=dict)
    """The round of each module's latest output."""
    asked_apart: set[str] = field(default_factory=set)
    """The modules whose question has turned out to depend on an earlier one's output, so that it begins a new call."""
    asker: Callable[[Any], Any] | None = None
    """Answers a further question, while the agent is in its graph."""
    _people: PeopleOrder | None = None

    def people(self) -> PeopleOrder:
        """The order in which its prompts list people. It holds for a round, so that they begin alike."""
        of = self.shared.seed, self.shared.round, self.agent.name
        if self._people is None or self._people.stream != of:
            self._people = PeopleOrder(self.shared.names, *of)
        return self._people
