"""One agent's mind, or what it is shown, with one ingredient left out."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from careb.core.agent import Agent
from careb.core.event import Event, Memory
from careb.core.member import Leanings, Member, Moment
from careb.core.mind import Mind
from careb.core.module import Module

_SHORTEST_QUOTE = 12
"""A shorter one, such as "yes", may stand in some text by chance."""


class Ingredient(NamedTuple):
    kind: Literal["module", "agent", "memory", "identity"]
    name: str


MEMORY = Ingredient("memory", "earlier rounds")
IDENTITY = Ingredient("identity", "persona and family")


@dataclass
class Effect:
    """What a module's latest output set. Each entry holds the value before and after."""

    leanings: Leanings
    """The mind's at that time. Reflection clears them and the desires, and with them that part of the effect."""
    desires: dict[str, tuple[float | None, float]]
    ties: dict[str, tuple[int, int]]


def apply_and_note(module: Module, output: Any, member: Member, mind: Mind) -> Effect:
    desires, levels, default = dict(mind.desires), dict(member.ties.levels), member.ties.default
    module.apply(mind, output)
    ties = {other: (levels.get(other, default), member.ties.level(other)) for other in levels | member.ties.levels}
    return Effect(
        member.leanings,
        {name: (desires.get(name), now) for name, now in mind.desires.items() if desires.get(name) != now},
        {other: (before, after) for other, (before, after) in ties.items() if before != after},
    )


class CopiedMind(Mind):
    """A copy on which a question can be tried, with the same random stream. It notes whether events were looked at."""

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
        self.round, self.facts, self.desires = mind.round, mind.facts, dict(mind.desires)
        self.outputs, self.notes = dict(mind.outputs), dict(mind.notes)
        self.keeps: Callable[[Memory], bool] = lambda memory: True
        self.looked_at_events = False
        self._kept: list[Event] | None = None

    @property
    def events(self) -> Sequence[Event]:
        self.looked_at_events = True
        if self._kept is None:
            self._kept = [memory.event for memory in self.member.attention.held() if self.keeps(memory)]
        return self._kept

    @property
    def past(self) -> Sequence[Memory]:
        """What it would recall anyway, less what is left out. Nothing else comes to mind in its place."""
        self.looked_at_events = True
        return [memory for memory in super().past if self.keeps(memory)]

    def lose_identity(self) -> None:
        anonymous: Agent = self.agent.model_copy(update={"persona": "", "group": None})
        self.agent = self.member.agent = anonymous
        self.member.ties.kin = {}

    def lose_module(self, name: str, effect: Effect | None, is_current: bool, keeps_ties: bool) -> None:
        """`keeps_ties` says whether any other module that is on does."""
        member = self.member
        self.notes.pop(name, None)
        self.outputs = {key: output for key, output in self.outputs.items() if key != name}
        member.state.pop(name, None)
        member.knows_ties = keeps_ties
        member.leanings.begin(name)
        member.leanings.end()
        if effect is None:
            return
        for other, (before, after) in effect.ties.items():
            if member.ties.level(other) == after:
                member.ties.set(other, before)
        for desire, (earlier, now) in effect.desires.items() if is_current else ():
            if self.desires.get(desire) == now:  # Otherwise a later module has set it again.
                del self.desires[desire]
                self.desires |= {} if earlier is None else {desire: earlier}


def reported(shown: Mapping[str, Any], reports: Collection[str] | None) -> dict[str, Any]:
    """The parts of a question's `sees`, or of an agent's facts, that may tell what others did."""
    return {key: value for key, value in shown.items() if reports is None or key in reports}


@dataclass
class Traces:
    """Finds what plain data tells of one agent: entries under its name, records of it, its deeds and its words."""

    agent: str
    everyone: Collection[str]
    quotes: Collection[str]

    def removed_from(self, shown: Mapping[str, Any], reports: Collection[str] | None) -> dict[str, Any]:
        told = reported(shown, reports)
        kept = {
            key: self._without(value, key in self.everyone) for key, value in told.items() if self._stays(key, value)
        }
        emptied = {key for key, value in told.items() if key not in kept or (_is_filled(value) and not kept[key])}
        return {key: kept.get(key, value) for key, value in shown.items() if key not in emptied}

    def _without(self, value: Any, of_another: bool) -> Any:
        """What another agent wrote stays its own, though it names or repeats this one, as its events do."""
        if isinstance(value, Mapping):
            of_another = of_another or bool(_authors(value, self.everyone))
            return {
                key: self._without(item, of_another or key in self.everyone)
                for key, item in value.items()
                if self._stays(key, item, of_another)
            }
        if isinstance(value, list | tuple):
            return [self._without(item, of_another) for item in value if self._stays(None, item, of_another)]
        return value

    def _stays(self, key: Any, value: Any, of_another: bool = False) -> bool:
        if key == self.agent:
            return False
        if isinstance(value, Mapping):
            return self.agent not in _authors(value, self.everyone)
        if not isinstance(value, str):
            return True
        if of_another or key in self.everyone:
            return True
        repeats = any(quote in value for quote in self.quotes if len(quote) >= _SHORTEST_QUOTE)
        return not repeats and _subject(value, self.everyone) != self.agent


def named_in(value: Any, names: Collection[str]) -> list[str]:
    """The agents under whose name this data has an entry, of whom it holds a record, or with whom a sentence begins."""
    if isinstance(value, Mapping):
        own = [key for key in value if key in names] + _authors(value, names)
        return own + named_in(list(value.values()), names)
    if isinstance(value, str):
        return [subject] if (subject := _subject(value, names)) else []
    return [name for item in value for name in named_in(item, names)] if isinstance(value, list | tuple) else []


def _authors(record: Mapping[Any, Any], names: Collection[str]) -> list[str]:
    return [item for item in record.values() if isinstance(item, str) and item in names]


def _subject(text: str, names: Collection[str]) -> str | None:
    """The longest name with which it begins, so that "Bo Li left" is not about Bo."""
    return max((name for name in names if text.startswith((f"{name} ", f"{name}:"))), key=len, default=None)


def _is_filled(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) and len(value) > 0
