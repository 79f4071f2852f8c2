"""Plays a fork without calls, to see whether its world lets an event be hidden."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.mind import Mind
from careb.core.module import Module
from careb.core.sampling import sample
from careb.core.schema import schema_of
from careb.core.seeds import stream
from careb.engine.estimate import Inheriting
from careb.engine.job import Job
from careb.engine.orchestrator import Orchestrator
from careb.engine.rehearsal import Offline, by_rule_or_chance
from careb.engine.thinker import within_options
from careb.engine.turn import Asked, Turn
from careb.scenario.answerers import map_agents
from careb.scenario.changes import Force, Hide
from careb.scenario.definition import Scenario
from careb.store.format import Address, RoundRows, dump, step_name

_SHORTEST = 10
"""Fewer characters, such as "said", turn up in other words by chance."""
_DRAWS = 20
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def refuse_failed_hiding(job: Job, hide: Hide, event_words: str) -> None:
    """Refuse if the world still tells others of the event, or if hiding it could change nothing.

    The parent's replies answer wherever they can, and the rules elsewhere.
    """
    shown, hidden = _Trial(job, hide, event_words), _Trial(job, hide, event_words)
    try:
        shown.play(hiding=False)
        hidden.play(hiding=True)
    except Exception as error:
        if isinstance(error, InputError) and hidden.is_at_event():  # The world itself refuses.
            raise
        return  # The real run meets it too, unless it came of a stand-in's answer.
    what = f"The {hide.kind} of round {hide.round} cannot be hidden"
    if (leak := hidden.leak()) is not None:
        raise InputError(
            f"{what}, since the world still shows its words directly, in {leak}. "
            "Make the world tell of an event only when society.emit returns true."
        )
    if (leak := hidden.retelling()) is not None:
        raise InputError(
            f"{what}, since the world still tells what {hide.actor} did in other words, in {leak}. "
            "Make the world tell of an event only when society.emit returns true."
        )
    if not shown.noticed and hidden.course == shown.course:
        raise InputError(
            f"{what} to any effect: no later step of another agent has it in mind, and the world does the same "
            "without it. Choose another event, or make the world tell of it only when society.emit returns true."
        )


class _Sighting(NamedTuple):
    """A step to which the world itself showed the words, and how many times."""

    address: Address
    times: int


class _Told(NamedTuple):
    """What the world itself told someone but the actor, after the event."""

    when: tuple[int, int]
    """The round, and the first batch that it can affect."""
    where: str
    lines: list[str]


class _Trial:
    """One playing of the fork, which looks into every step."""

    def __init__(self, job: Job, hide: Hide, words: str, *forced: Force) -> None:
        self._job, self._hide, self._words, self._forced = job, hide, words, forced
        self._escaped = dump(words)[1:-1] if len(words) > _SHORTEST else dump(words)
        self.course: list[int] = []
        """A hash of what each step was shown, and of each round's answers and measures."""
        self.noticed = False
        """Whether any step but its actor's had the event in mind."""
        self._sightings: list[_Sighting] = []
        self._alike: list[tuple[tuple[int, int], Event]] = []
        """Every event with those words, by its round and batch."""
        self._event: Event | None = None
        self._asked: Address | None = None
        self._source: Asked | None = None
        """The last question that the event's actor answered before it."""
        self._siblings: list[Event] = []
        """The actor's other events that came of the same batch."""
        self._told: list[_Told] = []
        self._answers: dict[Address, str] = {}
        self._ties: list[object] = []
        """How they changed in the event's round."""

    def play(self, hiding: bool, tells_world: bool = True, last: int | None = None) -> "_Trial":
        """Without `tells_world`, the event reaches no mind, but `Society.emit` returns what it would have."""
        assert self._job.parent is not None
        stages = {start: self._stage(scenario, hiding) for start, scenario in self._job.stages.items()}
        answers = Inheriting(self._job.parent, Offline(by_rule_or_chance))
        self._run = run = Orchestrator(stages, self._job.seed, answers, None, observer=self)
        emit = run.society.emit

        def noting(event: Event) -> bool:
            heard, events = emit(event), run.shared.events
            batch, recorded = events[-1]
            if (run.shared.round, len(events) - 1) == (self._hide.round, self._hide.place):
                self._event = recorded
            elif recorded.actor != self._hide.actor:
                if not recorded.unheard:
                    self._note_told((run.shared.round, batch + 1), f"an event of the kind {event.kind!r}", event.text)
            elif self._source and self._source.address[:2] == (run.shared.round, batch):
                self._siblings.append(recorded)
            if recorded is self._event or self._repeats(recorded):
                self._alike.append(((run.shared.round, batch), recorded))
            return heard if tells_world else not event.unheard

        vars(run.society)["emit"] = noting
        for rows in islice(run.rounds(), None if last is None else last + 1):
            self.course.append(_outcome(rows))
            if rows.number - self._hide.round in (0, 1):
                acts = (step for step in rows.steps if step_name(step.step) not in run.thinker.modules)
                self._answers |= {Address(*step[:4]): step.output for step in acts}
                self._ties += rows.ties if rows.number == self._hide.round else ()
        return self

    def is_at_event(self) -> bool:
        """Whether the play stopped as the event was emitted."""
        return self._event is not None and any(event is self._event for _, event in self._run.shared.events[-1:])

    def leak(self) -> str | None:
        """Where the hidden words are still shown, if anywhere."""
        if self._event is None or not self._words:
            return None
        moment = next(when for when, event in self._alike if event is self._event)
        others = [(when, event) for when, event in self._alike if event is not self._event]
        for when, event in others:
            retold = when == moment and event.actor in (None, self._hide.actor) and event.kind != self._hide.kind
            if retold and self._event.quote and not event.unheard and (event.witnesses != [] or event.target):
                return f"an event of the kind {event.kind!r}"
        if (address := next(self._unusual_sightings(), None)) is None:
            return None
        rivals = {event.kind for when, event in others if when < (address.round, address.batch)}
        # Where others said the same, the words may be theirs, unless the world ignores what is hidden.
        if not rivals or (rivals == {self._hide.kind} and self._is_ignored()):
            return f"{address.agent}'s {address.step}"
        return None

    def retelling(self) -> str | None:
        """Where a world that pays no heed to the hiding tells of the act in other words, if anywhere.

        The actor is made to answer otherwise, a field at a time. What others are told may then differ only in numbers
        that the act brought about, such as the fish that are left or the points that it won.
        """
        if self._event is None or self._source is None or not self._is_ignored():
            return None
        address = self._source.address
        given = json.loads(self._answers.get(address, "{}"))
        for answer in _other_answers(self._source.ask, given):
            other = _Trial(self._job, self._hide, self._words, Force(**address._asdict(), answer=answer))
            try:
                other.play(hiding=True, last=self._hide.round + 1)
            except Exception:  # With that answer there is no such event.
                continue
            if other._event != self._event and other._siblings == self._siblings:
                numbers = _changed_numbers(dump(given), dump(answer))
                for ours, theirs in zip(self._told_before_parting(other), other._told, strict=False):
                    if ours.where == theirs.where and _gives_away(ours.lines, theirs.lines, address.agent, numbers):
                        return ours.where
        return None

    def _told_before_parting(self, other: "_Trial") -> list[_Told]:
        """Once another answer or a tie differs, the world has more to tell than the hidden act."""
        assert self._source is not None
        differing = [at for at, output in self._answers.items() if other._answers.get(at) != output]
        ends = [at[:2] for at in differing if at != self._source.address]
        ends.append((self._hide.round + 1 + (self._ties == other._ties), 0))
        return [told for told in self._told if told.when <= min(ends)]

    def _note_told(self, when: tuple[int, int], where: str, shown: Any) -> None:
        if self._event is not None and self._hide.actor and when[0] <= self._hide.round + 1:
            self._told.append(_Told(when, where, sorted(_lines(shown, self._hide.actor), key=_masked)))

    def asked(self, turn: Turn, asked: Asked) -> None:
        self._asked = address = asked.address
        ask, mind = asked.ask, turn.mind
        shown = dump([turn.thinker.instructions, ask.question, ask.sees, mind.facts])
        self.course.append(hash((address, shown, repr(ask.options))))
        if address.agent != self._hide.actor:
            if not ask.judged:
                self._note_told(address[:2], f"{address.agent}'s {address.step}", json.loads(shown))
        elif self._event is None and ask is turn.ask and address.round == self._hide.round:
            self._source, self._siblings = asked, []
        if not ask.judged and (times := shown.count(self._escaped)):
            self._sightings.append(_Sighting(address, times))
        if self._event is not None and not self.noticed and not ask.judged and address.agent != self._hide.actor:
            in_mind = [*mind.events, *(memory.event for memory in turn.member.attention.memories)]
            # A witness holds a copy of an anonymous event, which shares only its data with the original.
            self.noticed = any(event.data is self._event.data for event in in_mind)

    def apply(self, turn: Turn, module: Module, output: BaseModel) -> None:
        module.apply(turn.mind, output)

    def _repeats(self, event: Event) -> bool:
        if len(self._words) > _SHORTEST:
            return self._words in event.quote or self._words in event.text
        return self._words in (event.quote, event.text)

    def _unusual_sightings(self) -> Iterator[Address]:
        """Words that the first to use them had been shown before, as in a list of choices, are the world's own."""
        when, first = self._alike[0]
        before = [one for one in self._sightings if one.address[:2] <= when]
        usual = max((one.times for one in before if one.address.agent == first.actor), default=0)
        for address, times in self._sightings:
            if times > usual and address.round >= self._hide.round and address.agent != self._hide.actor:
                yield address

    def _is_ignored(self) -> bool:
        return _Trial(self._job, self._hide, self._words).play(True, tells_world=False).course == self.course

    def _stage(self, scenario: Scenario, hiding: bool) -> Scenario:
        scenario = map_agents(scenario, lambda agent: agent.replace(policy=self._as_before) if agent.policy else agent)
        done = [one for one in scenario.interventions if hiding or one != self._hide]
        return scenario.replace(interventions=[*done, *self._forced])

    def _as_before(self, ask: Ask, mind: Mind) -> Any:
        """A policy may ask a person, or step through a list, so its recorded answer or the rule stands in."""
        assert self._job.parent is not None and self._asked is not None
        sql = "SELECT output FROM steps WHERE round = ? AND batch = ? AND agent = ? AND step = ?"
        for (output,) in self._job.parent.query(sql, list(self._asked)):
            with suppress(InputError):  # The options may have changed.
                return within_options(json.loads(output), ask, "")
        return None


def _outcome(rows: RoundRows) -> int:
    return hash((*(step.output for step in rows.steps), *rows.measures))


def _other_answers(ask: Ask, given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """With one field changed, to either end of what chance gives for it."""
    draws = [sample(schema_of(ask.answer, ask.options), stream(number)) for number in range(_DRAWS)]
    for field, own in given.items():
        others = [draw[field] for draw in draws if draw.get(field, own) != own]
        others.sort(key=lambda value: (value if isinstance(value, int | float) else 0, dump(value)))
        yield from (given | {field: value} for value in others[:1] + others[1:][-1:])


def _lines(shown: Any, actor: str, label: str = "") -> Iterator[str]:
    """Each sentence or value, after the keys that lead to it."""
    if isinstance(shown, dict):
        label += f" {actor}" * (actor in shown.values())  # As in {"name": "Bo", "took": 3}.
        for key, value in shown.items():
            yield from _lines(value, actor, f"{label} {key}")
    elif isinstance(shown, list):
        for value in shown:
            yield from _lines(value, actor, label)
    else:
        yield from (f"{label} {sentence}" for sentence in re.split(r"(?<=[.!?])\s+", str(shown)))


def _gives_away(ours: list[str], theirs: list[str], actor: str, answers: set[tuple[float, float]]) -> bool:
    """Whether they differ in words, or beside the actor's name in just the way in which its two `answers` do."""
    if list(map(_masked, ours)) != list(map(_masked, theirs)):
        return True
    named = (pair for pair in zip(ours, theirs, strict=True) if re.search(rf"\b{re.escape(actor)}\b", pair[0]))
    return any(answers & _changed_numbers(*pair) for pair in named)


def _masked(line: str) -> str:
    return _NUMBER.sub("#", line)


def _changed_numbers(before: str, after: str) -> set[tuple[float, float]]:
    pairs = zip(_NUMBER.findall(before), _NUMBER.findall(after), strict=False)
    return {(float(old), float(new)) for old, new in pairs if old != new}
