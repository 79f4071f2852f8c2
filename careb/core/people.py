"""The order in which one agent's prompts list people. A scenario's own order would give away who belongs together."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

from careb.core.event import Memory
from careb.core.seeds import seed_for

_WORD = re.compile(r"[\w-]+")
_SINGLE = frozenset((str, int, float, bool, type(None)))


def named_in(text: object, names: Set[str]) -> str | None:
    """The one agent whom a text is about, as in "Bo", "Bo: speech" or "punish Bo"."""
    if not isinstance(text, str):
        return None
    if text in names:
        return text
    words = [word.span() for word in _WORD.finditer(text)]
    # Longer runs of words come first, so that "Bo Li" is not taken for Bo.
    for length in (4, 3, 2, 1):
        runs = zip(words, words[length - 1 :], strict=False)
        if found := names & {text[start:end] for (start, _), (_, end) in runs}:
            return next(iter(found)) if len(found) == 1 else None
    return None


class PeopleOrder(dict[str | None, float]):
    """Each person's place, from 0 to 1. It is drawn when first needed, so the cost does not grow with the crowd."""

    def __init__(self, names: Set[str], *stream: object) -> None:
        self.names, self.stream = names, stream
        self._seed = seed_for(*stream, "people")

    def __missing__(self, name: str | None) -> float:
        place = self[name] = seed_for(self._seed, name) % 2**24 / 2**24
        return place

    def are_among(self, choices: Sequence[Any]) -> bool:
        return any(self._person(choice) for choice in choices)

    def choices(self, choices: Sequence[Any]) -> list[Any]:
        """Those that are about a person change places with one another, and the rest stay where they are."""
        if self.names >= set(choices):
            return sorted(choices, key=self.__getitem__)
        people = [self._person(choice) for choice in choices]
        ranked = sorted((self[person], place) for place, person in enumerate(people) if person)
        moved = (choices[place] for _, place in ranked)
        return [next(moved) if person else choice for choice, person in zip(choices, people, strict=True)]

    def history(self, memories: Sequence[Memory]) -> list[Memory]:
        """What people did at the same time has no order of its own."""
        return sorted(memories, key=lambda one: one.together + self[one.person] if one.person else one.order)

    def table(self, data: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """Plain data, with its lists and tables of people in this order, at any depth."""
        if not self.names.isdisjoint(data) or ": " in str(next(iter(data), "")):
            return {key: self._shown(data[key]) for key in self.choices(list(data))}
        for value in data.values():
            if not isinstance(value, float) and type(value) not in _SINGLE:
                return {key: self._shown(item) for key, item in data.items()}
        return data

    def _shown(self, value: Any) -> Any:
        if type(value) in _SINGLE:
            return value
        if type(value) is dict or isinstance(value, Mapping):
            return self.table(value)
        if isinstance(value, tuple):  # A world gives a ranking or a queue so.
            return tuple(map(self._shown, value))
        if isinstance(value, set | frozenset) and value <= self.names:
            value = sorted(value)
        if not isinstance(value, list):
            return value
        items = [self._shown(item) for item in value]
        people: list[Any] = [item.get("name") if isinstance(item, dict) else item for item in items]
        # Where someone comes twice, the list tells what happened in turn.
        if all(isinstance(one, str) and one in self.names for one in people) and len(set(people)) == len(people):
            return [items[place] for place in sorted(range(len(items)), key=lambda place: self[people[place]])]
        return items

    def _person(self, choice: Any) -> str | None:
        if isinstance(choice, str) and (name := choice.partition(": ")[0]) in self.names:
            return name
        return named_in(choice, self.names) if isinstance(choice, str) and not choice.isalnum() else None
