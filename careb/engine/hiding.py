"""Plays a fork without calls, to see whether its world lets an event be hidden."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.mind import Mind
from careb.core.module import Module
from careb.engine.estimate import Inheriting
from careb.engine.job import Job
from careb.engine.orchestrator import Orchestrator
from careb.engine.rehearsal import Offline, by_rule_or_chance
from careb.engine.thinker import within_options
from careb.engine.turn import Asked, Turn
from careb.scenario.answerers import map_agents
from careb.scenario.changes import Hide
from careb.scenario.definition import Scenario
from careb.store.format import Address, RoundRows, dump

_SHORTEST = 10
"""Fewer characters, such as "said", turn up in other words by chance."""


def refuse_failed_hiding(job: Job, hide: Hide, event_words: str) -> None:
    """Refuse if the world still shows the words of the event to others, or if hiding it could change nothing.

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
    if not shown.noticed and hidden.course == shown.course:
        raise InputError(
            f"{what} to any effect: no later step of another agent has it in mind, and the world does the same "
            "without it. Choose another event, or make the world tell of it only when society.emit returns true."
        )


class _Sighting(NamedTuple):
    """A step to which the world itself showed the words, and how many times."""

    address: Address
    times: int


class _Trial:
    """One playing of the fork, which looks into every step."""

    def __init__(self, job: Job, hide: Hide, words: str) -> None:
        self._job, self._hide, self._words = job, hide, words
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

    def play(self, hiding: bool, tells_world: bool = True) -> "_Trial":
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
            if recorded is self._event or self._repeats(recorded):
                self._alike.append(((run.shared.round, batch), recorded))
            return heard if tells_world else not event.unheard

        vars(run.society)["emit"] = noting
        self.course += map(_outcome, run.rounds())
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

    def asked(self, turn: Turn, asked: Asked) -> None:
        self._asked = address = asked.address
        ask, mind = asked.ask, turn.mind
        shown = dump([turn.thinker.instructions, ask.question, ask.sees, mind.facts])
        self.course.append(hash((address, shown, repr(ask.options))))
        if not ask.judged and (times := shown.count(self._escaped)):
            self._sightings.append(_Sighting(address, times))
        if self._event is not None and not self.noticed and not ask.judged and address.agent != self._hide.actor:
            in_mind = [*mind.events, *(memory.event for memory in turn.member.attention.memories)]
            self.noticed = any(event is self._event for event in in_mind)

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
        return scenario.replace(interventions=[one for one in scenario.interventions if hiding or one != self._hide])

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
