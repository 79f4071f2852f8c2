"""A run's text, laid out for searching. A report holds all of it, and the server sends only what matches."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from careb.engine.steps import Step
from careb.metrics.tables import Tables
from careb.runs.asking.interviews import stored_answers
from careb.runs.asking.why import sentences, stored_explanations
from careb.runs.trace import ModuleFormatter, steps_in
from careb.store.format import step_name
from careb.viewer.agent_data import labelled_steps

MOST_PLACES = 1000
"""The most matches of each rank that are sent. It is well above what the page lists."""
_QUOTED = re.compile(r'([^"]*?: )(".*")', re.DOTALL)


class Place(NamedTuple):
    """Where some lines are shown. What an agent was `given` ranks below what it said, did and thought."""

    agent: str | None
    round: int
    batch: int
    kind: str
    """One of "step", "event", "outcome", "persona", "interview", "explanation" and "given"."""
    name: str
    """The step's label, or the kind of event."""
    at: str | None
    """Its address on its page, unless it is a step's."""
    lines: list[int]


class SearchIndex:
    """Runs repeat themselves, so each distinct line is kept once, and places list line numbers."""

    def __init__(self, tables: Tables) -> None:
        self._numbers: dict[str, int] = {}
        self._given: dict[str, set[str]] = {}
        self.places: list[Place] = []
        for name, agent in tables.turnover.agents.items():
            self._add(name, 0, 0, "persona", "", "situation", _strings(agent["persona"]))
        for number in range(1, tables.rounds + 1):
            self._add_round(tables, number)
        asked = Counter[tuple[str, str]]()

        def next_of(kind: str, agent: str) -> str:
            asked[kind, agent] += 1
            return f"{kind}-{asked[kind, agent]}"

        for one in stored_answers(tables):
            said = _strings([one.get("question"), one.get("text"), one.get("answer")])
            self._add(one["agent"], one["round"], 0, "interview", "", next_of("answer", one["agent"]), said)
        for why in stored_explanations(tables):
            causes = [[cause.cause, cause.instead] for cause in why.causes]
            said = _strings([sentences(why), why.notes, causes])
            self._add(why.agent, why.round, 0, "explanation", why.step, next_of("why", why.agent), said)
        self.places.sort(key=lambda place: place.round)
        self.lines = list(self._numbers)

    def whole(self) -> dict[str, Any]:
        return {"lines": self.lines, "places": self.places, "more": False}

    def matching(self, query: str, agent: str) -> dict[str, Any]:
        """As `whole`, but with only the first matching line of each place. An empty `agent` means everyone."""
        pattern = re.compile(r":?\s+".join(map(re.escape, query.split())), re.IGNORECASE)
        found = {number for number, line in enumerate(self.lines) if pattern.search(line)}
        places = [place for place in self.places if agent in ("", place.agent) and not found.isdisjoint(place.lines)]
        own, given = ([place for place in places if (place.kind == "given") == rank] for rank in (False, True))
        kept = [*own[:MOST_PLACES], *given[:MOST_PLACES]]
        return {
            "lines": [self.lines[next(number for number in place.lines if number in found)] for place in kept],
            "places": [place._replace(lines=[number]) for number, place in enumerate(kept)],
            "more": len(kept) < len(places),
        }

    def _add_round(self, tables: Tables, number: int) -> None:
        formatter = ModuleFormatter(tables, number)
        steps, by_agent = steps_in(tables, number), dict[str, list[Step]]()
        for step in steps:
            by_agent.setdefault(step.agent, []).append(step)
        for own in by_agent.values():
            labelled_steps(own)
        for step in (step for step in steps if step.output is not None):
            where = (step.agent, number, step.batch)
            lines = _module_lines(formatter, step) if step_name(step.step) in tables.meta.modules else []
            self._add(*where, "step", step["label"], None, _thoughts(step, lines))
            # Prompts retell the last rounds, so a line counts where its agent was first given it.
            seen = self._given.setdefault(step.agent, set())
            fresh = [line for line in _inputs(step) if line not in seen]
            seen.update(fresh)
            self._add(*where, "given", step["label"], None, fresh)
        for place, event in enumerate(tables.rows("events", "round = ?", (number,))):
            deed = f"{event.actor} {event.text}" if event.actor else event.text
            self._add(event.actor, number, event.batch, "event", event.kind, f"event-{place}", [event.quote, deed])
        for row in tables.rows("measures", "round = ?", (number,)):
            words = [value for value in tables.file.parse(row.measures).values() if not isinstance(value, int | float)]
            self._add(row.agent, number, 0, "outcome", "", "outcome", _strings(words))

    def _add(
        self, agent: str | None, round: int, batch: int, kind: str, name: str, at: str | None, lines: Iterable[str]
    ) -> None:
        numbers = [self._numbers.setdefault(line, len(self._numbers)) for line in dict.fromkeys(lines) if line.strip()]
        if numbers:
            self.places.append(Place(agent, round, batch, kind, name, at, numbers))


def _module_lines(formatter: ModuleFormatter, step: Step) -> list[str]:
    """A module's own words for its step. Lines laid out with spaces, unless a user's, are a table of numbers."""
    lines = formatter.format(step).lines
    if not formatter.custom(step) and any(line.startswith(" ") for line in lines):
        return []
    return [_unquoted(line) for line in lines]


def _unquoted(line: str) -> str:
    """The pages drop the quotes that set words off in a terminal."""
    with suppress(ValueError):
        if parts := _QUOTED.fullmatch(line):
            return f"{parts[1]}{json.loads(parts[2])}"
    return line


def _thoughts(step: Step, lines: list[str]) -> Iterator[str]:
    yield from lines
    joined = "\n".join(lines)
    yield from (text for text in _strings(step.output) if text not in joined)
    for call in step.calls:
        yield from (call.reasoning, call.problem)
        if call.status != "ok":  # A usable reply says what the output does.
            yield call.reply


def _inputs(step: Step) -> Iterator[str]:
    yield from _strings(step.input)
    yield from _fields([step.input, step.output])
    for call in step.calls:
        for _, text in call.prompt:
            yield from text.split("\n")


def _strings(value: Any) -> Iterator[str]:
    """The text in any JSON value, joined as the pages join it."""
    match value:
        case str():
            yield value
        case list() if all(isinstance(item, str) for item in value):
            yield " ".join(value)
        case list():
            for item in value:
                yield from _strings(item)
        case dict():
            for item in value.values():
                yield from _strings(item)


def _fields(value: Any) -> Iterator[str]:
    """The names of the fields in any JSON value."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        if isinstance(item, dict | list):
            yield from _fields(item)
