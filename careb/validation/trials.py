"""The pieces of work in a validation: a real game to go through, or a design for agents to play by themselves."""

import hashlib
import json
import os
import re
from collections import Counter as Tally
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.errors import CarebError, InputError, reported, unknown
from careb.core.model import Model
from careb.core.seeds import seed_for
from careb.engine.derived import derive
from careb.engine.estimate import Counter, count_run
from careb.engine.execution import execute, first_unpaid_round
from careb.engine.job import Job, stored_run
from careb.engine.journal import ModelQuestion
from careb.engine.rehearsal import by_rule_or_chance, play
from careb.engine.session import Session
from careb.metrics.tables import Tables, numeric
from careb.runs.asking.inquiry import Inquiry, Replies
from careb.runs.catalogue import Catalogue
from careb.runs.jobs import ScenarioSource, checked_seed
from careb.scenario.answerers import models_of, on_rules
from careb.scenario.changes import Played
from careb.scenario.definition import Scenario
from careb.scenario.description import describe, identity
from careb.store.format import CallRow, RoundRows, dump
from careb.store.writer import RunWriter
from careb.tables.cells import folded
from careb.validation.free_play import Outcome
from careb.validation.games import Decision, Playthrough, seed_of
from careb.validation.moves import Move, MoveLog, Scores, scores_of
from careb.validation.play import Game, Place, read_play


class Wanted(NamedTuple):
    """What is kept of each game: metrics of the whole, and measures by round."""

    metrics: Sequence[str] = ()
    measures: Sequence[str] = ()


class Seen(NamedTuple):
    """What going through a real game gave."""

    moves: list[Move]
    outcome: Outcome
    scores: Scores
    unscored: set[str]


def recorded(job: Job, rounds: Iterable[RoundRows]) -> Catalogue:
    """The metrics of these rounds, as a run of them would give them."""
    writer = RunWriter(None, job.meta())
    try:
        for rows in rounds:
            writer.add_round(rows, "")
    except CarebError:
        raise
    except Exception as error:
        raise reported(error) from error
    writer.set_derived(derive(job, writer.file))
    return Catalogue(Tables(writer.file))


def on_trial(scenario: Scenario, seed: int) -> Catalogue:
    """A run in memory, in which rules stand in for any model."""
    job = Job({1: scenario}, seed)
    return recorded(job, play(job.stages, seed))


def outcome_of(catalogue: Catalogue, wanted: Wanted) -> Outcome:
    metrics: dict[str, float | None] = {}
    for _, family in catalogue.families() if wanted.metrics else ():
        metrics = {name: family[name].value for name in wanted.metrics if name in family} | metrics
        if len(metrics) == len(wanted.metrics):  # The later families are slow.
            break
    course = {}
    if wanted.measures:
        table = numeric(catalogue.timeline().set_index("round").filter(wanted.measures))
        course = {str(name): dict(column.dropna().items()) for name, column in table.items()}
    return Outcome({name: value for name, value in metrics.items() if value is not None}, course)


def mindless(scenario: Scenario) -> Scenario:
    """For a pass in which people give every answer, and nobody is asked what it thinks."""
    plain = on_rules(scenario).replace(wiring=None)
    if plain.schedule or plain.templates or any(agent.without for agent in plain.agents):  # They may name a module.
        return plain.without(*(module.name for module in plain.modules))
    return plain.replace(modules=[], off=())  # Far faster, since a module that is off still has its node.


def stand_in(scenario: Scenario) -> Scenario:
    """For a trial that only shows which metrics there are. Chance answers where a world has no working rules."""
    return mindless(scenario).replace(model=Model("openai:stand-in")) if models_of(scenario) else mindless(scenario)


def look_at(game: Game, scenario: Scenario | None, wanted: Wanted, samples: int, seed: int) -> Seen:
    """Check a game's moves and measure it. With a `scenario`, which is on rules, score every decision on the way."""
    log, scores = MoveLog(), Scores()

    def note(decision: Decision) -> None:
        log.add(decision)
        if scenario is not None and decision.fields:
            scores.update(scores_of(decision, samples))

    through = Playthrough(game, note, scenario or mindless(game.design.scenario), seed)
    job = Job(through.society.stages, seed_of(game, seed))
    return Seen(log.moves, outcome_of(recorded(job, through.rounds()), wanted), scores, log.unscored)


def human_job(game: Game, scenario: Scenario, seed: int) -> Job:
    """The game as a run. Its scenario holds the people's answers, so that it replays without their folder."""
    through = Playthrough(game, scenario=mindless(scenario), seed=seed)
    for _ in through.rounds():
        pass
    answers = tuple((*place, json.loads(dump(answer))) for *place, answer in through.played)
    played = Played(source=game.source, game=game.name, answers=answers)  # type: ignore[arg-type]
    return Job({1: scenario.replace(interventions=[*scenario.interventions, played])}, seed_of(game, seed))


def game_job(
    source: ScenarioSource, people: str | Path, name: str, settings: Mapping[str, Any] | None, seed: int
) -> Job:
    """The run of the game that has this name in a folder of play."""
    games = {game.name: game for game in read_play(people, source, settings).games}
    if name not in games:
        raise unknown("game", name, games)
    if not games[name].moves:
        others = "".join([f", such as {other}" for other in games if games[other].moves][:1])
        raise InputError(f"Game {name} has no moves in {people}. Choose one that has{others}.")
    return human_job(games[name], on_rules(games[name].design.scenario), checked_seed(seed))


def _play_seed(design: str, draw: tuple[int, int]) -> int:
    """Designs share no seed, so that their errors are independent, as those of people's games are."""
    return seed_for("play", design, *draw) % 2**31


def play_on_rules(design: str, scenario: Scenario, draw: tuple[int, int], wanted: Wanted) -> Outcome:
    """`draw` is the validation's seed, and the number of this run."""
    return outcome_of(on_trial(scenario, _play_seed(design, draw)), wanted)


class _Sample:
    """Scores some decisions of a game, and answers for its models. A mind's thinking is paid for while it is needed."""

    def __init__(self, scenario: Scenario, places: Collection[Place], samples: int, inquiry: Inquiry | None) -> None:
        self.scenario, self.places, self.samples, self.inquiry = scenario, places, samples, inquiry
        self.scores = Scores()
        self.calls: list[CallRow] = []
        self._waiting: Tally[str] = Tally()
        """By agent, how many of its decisions are still to be scored."""

    def go_through(self, game: Game, seed: int) -> None:
        through = Playthrough(game, self._score, self.scenario, seed, self)
        self._waiting = Tally(through.answers.names.get(place.player, place.player) for place in self.places)
        for _ in through.rounds():
            if not self._waiting.total():
                break

    def _score(self, decision: Decision) -> None:
        if decision.place in self.places:
            self.scores |= scores_of(decision, self.samples)
            self._waiting[decision.mind.name] -= 1
        elif self._waiting[decision.mind.name] and decision.formulas():
            decision.forecasts(1)  # What the person does here tells of their type at the decisions that are scored.

    def begin_round(self, number: int) -> None:
        pass

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        judges = question.model is self.scenario.judge and self._waiting.total()
        if self.inquiry is None or not (self._waiting[question.address.agent] or judges):
            return by_rule_or_chance(question), "rules"
        [answer] = self.inquiry.answers([question])
        self.calls += self.inquiry.calls_for(question)
        return answer, "model"


def score_on_rules(game: Game, scenario: Scenario, places: Collection[Place], samples: int, seed: int) -> Scores:
    sample = _Sample(scenario, places, samples, None)
    sample.go_through(game, seed)
    return sample.scores


@dataclass
class Journals:
    """The same work on models. Every reply is kept in a run file in `folder`, and is never paid for twice.

    A real game is a run of people, and what the model thought and would have done in it is among its inquiries.
    With a `counter` this is a dry run.
    """

    folder: Path
    session: Session
    counter: Counter | None

    def __post_init__(self) -> None:
        self.calls: dict[tuple[Any, ...], CallRow] = {}
        """All those behind the results so far, without their prompts. One that two minds share is there once."""
        self._counted: dict[Path, Replies] = {}

    def score(self, game: Game, scenario: Scenario, places: Collection[Place], samples: int, seed: int) -> Scores:
        job = human_job(game, mindless(game.design.scenario), seed)
        path = self._path("games", game.name, job)
        file = execute(job, None if self.counter and not path.exists() else path, self.session, lambda number: None)
        counted = self._counted.setdefault(path, {}) if self.counter else None
        with Inquiry(file, self.session, self.counter is not None, counted, self.counter) as inquiry:
            sample = _Sample(scenario, places, samples, inquiry)
            sample.go_through(game, seed)
        self._note(path, sample.calls)
        return sample.scores

    def play(self, design: str, scenario: Scenario, draw: tuple[int, int], wanted: Wanted) -> Outcome:
        job = Job({1: scenario}, _play_seed(design, draw))
        path = self._path("play", design, job)
        if self.counter:
            if (stored := stored_run(job, path)) is None or stored.status != "complete":
                self.counter.first_round = first_unpaid_round(job, path)
                count_run(job, self.counter)
            return Outcome({}, {})
        file = execute(job, path, self.session, lambda number: None)
        self._note(path, file.select("calls"))
        return outcome_of(Catalogue(Tables(file)), wanted)

    def _note(self, path: Path, calls: Iterable[CallRow]) -> None:
        self.calls.update({(path, *call[:5]): call._replace(prompt="", reply="", reasoning="") for call in calls})

    def _path(self, kind: str, name: str, job: Job) -> Path:
        """It is named by what it is, so that other sizes and settings can share the folder."""
        content: Any = [job.seed, identity(describe(job.stages[1]))]
        mark = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]
        stem = re.sub(r"[^\w-]+", "-", folded(name)).strip("-")[:40]
        return self.folder / kind / os.fsdecode(f"{stem}-{mark}.careb".encode())
