"""Puts the same questions to every complete run of a study, within one budget."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from careb.core.errors import CarebError, InputError, Paused, unknown
from careb.core.model import Model, Unreachable, as_model
from careb.core.version import NotReproduced
from careb.engine.estimate import Counter, Estimate
from careb.engine.job import Job
from careb.engine.session import Session
from careb.formatting.text import count
from careb.metrics.tables import Tables
from careb.runs.asking.inquiry import Inquiry, Replies, as_stored, reporting_errors, rewind
from careb.runs.asking.interviews import (
    InterviewItem,
    Unanswerable,
    answer_table,
    collect_answers,
    declined_note,
    items_for_present,
    model_questions,
    present,
    stored_interview,
)
from careb.runs.asking.question import Question, agent_names, with_memory
from careb.runs.asking.remembering import default_memory, keep_chronicles
from careb.runs.catalogue import all_answerers
from careb.runs.jobs import reconnected_job
from careb.runs.lookup import normalized
from careb.runs.model_options import NO_OVERRIDE, ModelOverride
from careb.runs.progress import Progress
from careb.runs.run import catalogue_of
from careb.store.reader import RunFile
from careb.studies.findings import Findings, complete_runs, joined, labelled, measured_run
from careb.studies.folder import Key
from careb.studies.plan import StudyPlan


@dataclass
class StudyAnswers:
    table: pd.DataFrame
    calls: int
    """The calls behind the answers, whenever they were made. One that runs share counts once."""
    left_out: list[str]
    estimate: Estimate
    """Of a dry run."""


class StudyInterview:
    """`plan` supplies the user's code."""

    def __init__(
        self,
        findings: Findings,
        plan: StudyPlan | None,
        override: ModelOverride,
        questions: list[Question],
        after: int | None,
        agents: str | Iterable[str] | None,
    ) -> None:
        self._findings, self._plan, self._after = findings, plan, after
        self._given = self._questions = questions
        self._agents = None if agents is None else agent_names(agents)
        self._override = override if override.model is None else replace(override, model=as_model(override.model))
        self._complete = complete_runs(findings)
        self._left_out: dict[str, set[Key]] = collections.defaultdict(set)
        """By what is left out, the runs concerned."""
        self._unanswerable: Unanswerable | None = None
        self._digests: dict[Key, str] = {}
        """For each run that reached the round, its digest then."""
        self._own_models: set[str] = set()
        self._main: dict[str, Any] | None = None
        self._check_runs()

    def ask(self, session: Session, dry_run: bool, progress: bool, counter: Counter | None = None) -> StudyAnswers:
        counter, parts, calls = counter or Counter(), [], 0
        try:
            with Progress("Interviewing", len(self._digests), "run", progress) as bar:
                session.note = bar.note
                ready = self._first_of_each_cell(session, dry_run)
                for done, (key, caches) in enumerate(self._runs_with_caches(), 1):
                    items = ready.pop(key) if key in ready else self._items(key)
                    with Inquiry(self._file(key), session, dry_run, caches[_models(items)], counter) as inquiry:
                        parts.append(labelled(self._findings, key, collect_answers(items, inquiry)))
                    calls += inquiry.own_calls
                    bar.update(done)
        except KeyboardInterrupt as interrupt:
            raise Paused("Interrupted.") from interrupt
        except NotReproduced:
            if stored := self._stored():
                return stored
            raise
        if not any(map(len, parts)):
            when = "the last round" if self._after is None else f"round {self._after}"
            raise self._unanswerable or InputError(f"No run has any of them there after {when}. Choose another round.")
        table = joined(parts)
        return StudyAnswers(table, calls, [*self._notes(), *filter(None, [declined_note(table)])], counter.estimate())

    def _stored(self) -> StudyAnswers | None:
        """If every run holds the answers to just this interview."""
        parts, releases = [], set()
        for key in self._digests:
            tables = self._tables(key)
            after = tables.rounds if self._after is None else self._after
            if not (rows := stored_interview(tables, self._given, after, self._agents, self._override_for(tables))):
                return None
            parts.append(labelled(self._findings, key, answer_table(rows)))
            releases.add(rows[0]["careb"])
        return StudyAnswers(joined(parts), 0, [*map(as_stored, sorted(releases)), *self._notes()], Counter().estimate())

    def _check_runs(self) -> None:
        """Look at every file, so that a wrong round or name, or a missing run, is refused before any call."""
        after, longest, names = self._after, 0, dict[str, None]()
        for key in self._complete:
            tables = self._tables(key)
            longest, names = max(longest, tables.rounds), names | dict.fromkeys(tables.names)
            self._own_models.update(all_answerers(tables))
            if self._main is None and isinstance(tables.scenario["model"], dict):
                self._main = tables.scenario["model"]
            if after is None or after in range(tables.rounds + 1):
                self._digests[key] = tables.file.digests()[tables.rounds if after is None else after]
            else:
                self._left_out[f"runs that ended before round {after}"].add(key)
        if isinstance(after, bool) or not self._digests:
            raise InputError(f"No run of this study has a round {after}. Choose a round from 0 to {longest}.")
        for name in self._agents or ():
            if normalized(name) not in map(normalized, names):
                raise unknown("agent", name, names)

    def _first_of_each_cell(self, session: Session, dry_run: bool) -> dict[Key, list[InterviewItem]]:
        """These show whether each arm's code is at hand and its model within reach, before any arm is paid for."""
        firsts = {(key.arm, key.block): key for key in reversed(self._digests)}
        memory = default_memory(stage for key in firsts.values() for stage in self._job(key)[0].stages.values())
        self._questions = [with_memory(question, memory) for question in self._given]
        ready = {key: self._items(key) for key in reversed(firsts.values())}
        if self._unanswerable and not any(ready.values()):
            raise self._unanswerable
        for key, items in ready.items():
            Inquiry(self._file(key), session, dry_run).check(model_questions(items))
        return ready

    def _runs_with_caches(self) -> Iterator[tuple[Key, dict[object, Replies]]]:
        """Each run, with the reply caches that it shares with runs of the same history, kept while one needs them."""
        waiting = collections.Counter(self._digests.values())
        shared: dict[str, dict[object, Replies]] = {}
        for key, digest in self._digests.items():
            yield key, shared.setdefault(digest, collections.defaultdict(dict))
            waiting[digest] -= 1
            if not waiting[digest]:
                del shared[digest]

    def _job(self, key: Key) -> tuple[Job, Model | str | None]:
        tables = self._tables(key)
        with naming(key):
            return reconnected_job(tables, self._plan.code(key) if self._plan else None, self._override_for(tables))

    def _items(self, key: Key) -> list[InterviewItem]:
        tables, (job, other) = self._tables(key), self._job(key)
        try:
            after = tables.rounds if self._after is None else int(self._after)
            with naming(key):
                society = rewind(job, tables.file, after, prepare=keep_chronicles)
            for name in self._agents or ():
                if not present(society, [name]):
                    self._left_out[f"{name} in runs where that agent was not there"].add(key)
            if not society.members:
                self._left_out["runs in which nobody was left"].add(key)
            with naming(key), reporting_errors(tables.file):
                return items_for_present(society, self._agents, self._questions, other)
        except Unanswerable as error:
            self._unanswerable = error
            self._left_out["runs with no model to answer"].add(key)
            return []

    def _override_for(self, tables: Tables) -> ModelOverride:
        """One of the study's own models answers only where it did. Another answers everywhere.

        With no model named, the options describe the main one, and must not send another's prompts to its address.
        """
        model, own = self._override.model, tables.scenario["model"]
        if model is not None:
            name = model.name if isinstance(model, Model) else model
            here = all_answerers(tables)
            applies = name in here or name not in self._own_models or not isinstance(model, Model)
            return self._override if applies else NO_OVERRIDE
        is_main = self._main is None or (isinstance(own, dict) and _server(own) == _server(self._main))
        return self._override if is_main else NO_OVERRIDE

    def _notes(self) -> Iterator[str]:
        if unfinished := len(self._findings.outcomes) - len(self._complete):
            yield f"The interview leaves out {count(unfinished, 'unfinished or failed run')}."
        for reason, keys in self._left_out.items():
            arms = collections.Counter(key.arm for key in sorted(keys))
            where = ", ".join(f"{count(runs, 'run')} of {arm}" for arm, runs in arms.items())
            yield f"The interview leaves out {reason} ({where})."

    def _tables(self, key: Key) -> Tables:
        return catalogue_of(measured_run(self._findings.path / key.file, self._complete[key].digest)).tables

    def _file(self, key: Key) -> RunFile:
        return RunFile(self._findings.path / key.file)


@contextmanager
def naming(key: Key) -> Iterator[None]:
    """Say in which run an error arose."""
    try:
        yield
    except CarebError as error:
        raise type(error)(f"In the run ({key}): {error}") from error.__cause__


def _server(model: Mapping[str, Any]) -> tuple[str, str | None]:
    return model["$model"].partition(":")[0], model["$connection"].get("base_url")


def _models(items: list[InterviewItem]) -> object:
    """A request names its model, but two servers or two chat objects may go by one name."""
    models = [question.model for question in model_questions(items)]
    return frozenset((one.name, one.base_url, isinstance(one.chat, Unreachable) or id(one.chat)) for one in models)
