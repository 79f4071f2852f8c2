"""One run as a task, which is the same whatever executes it."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from careb.core.errors import CarebError, InputError, Paused
from careb.engine.execution import execute
from careb.engine.job import Job
from careb.engine.journal import Unusable
from careb.engine.replay import OnRound
from careb.engine.session import Session
from careb.llm.dialect import Dialect
from careb.runs.asking.polls import MeasuredFile, Polls, take_polls
from careb.runs.run import Run, catalogue_of
from careb.runs.usage import call_counts
from careb.store.writer import OnCall
from careb.studies.folder import Outcome


class Task(NamedTuple):
    """A run, and what its agents are to be asked once it is complete."""

    job: Job
    polls: Polls


Report = tuple[Outcome, CarebError | None, dict[str, Dialect]]
"""A run's outcome; the error, if it should stop the whole study; and the output modes known."""
Submit = Callable[[Task, Path], "Future[Report]"]
Executor = AbstractContextManager[tuple[Submit, Callable[[], int]]]
"""Gives a function that starts a run, and one that says how many can go at once."""


class WorkerDied(Exception):
    """The process that held a run ended without reporting."""


def perform(
    task: Task,
    path: Path,
    session: Session,
    on_round: OnRound = lambda number: None,
    on_call: OnCall | None = None,
    on_answer: OnCall | None = None,
) -> Report:
    """`on_call` is shown the calls of the run, and `on_answer` those of its polls."""
    file = None
    try:
        file = execute(task.job, path, session, on_round, on_call)
        answers = take_polls(task.polls, task.job, file, session, on_call=on_answer)
        outcome = outcome_of(Run(file))
        outcome.metrics |= answers
        return outcome, None, session.dialects
    except CarebError as error:
        status: Any = "paused" if isinstance(error, Paused) else "failed"
        calls = dict(call_counts(MeasuredFile(path))) if file or error.partial else {}
        outcome = Outcome(status=status, message=str(error), calls=calls)
        stop = type(error)(str(error)) if _stops_every_run(error) else None
        return outcome, stop, session.dialects


def _stops_every_run(error: CarebError) -> bool:
    """A spent budget, an outage or a missing key would stop every other run too. One run's own trouble would not."""
    if isinstance(error, Paused):
        return not isinstance(error, Unusable)
    return isinstance(error, InputError) and error.partial is None


def outcome_of(result: Run) -> Outcome:
    assert result.path is not None
    return Outcome(
        status="complete",
        digest=result.digest,
        calls=call_counts(MeasuredFile(result.path)),
        metrics={name: found.value for name, found in catalogue_of(result).measures(everything=True).items()},
    )
