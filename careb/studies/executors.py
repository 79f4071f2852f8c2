"""Where a study's runs execute: in threads, or in local processes."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

from careb.core.errors import CarebError, InputError, Paused
from careb.engine.execution import execute
from careb.engine.job import Job
from careb.engine.journal import Unusable
from careb.engine.processes import process_pool
from careb.engine.replay import OnRound
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.llm.dialect import Dialect
from careb.runs.asking.polls import MeasuredFile, Polls, take_polls
from careb.runs.run import Run
from careb.runs.usage import call_counts
from careb.store.reader import RunFile
from careb.store.writer import OnCall
from careb.studies.folder import Outcome
from careb.studies.metrics import outcome_of
from careb.studies.sharing import RunReplies
from careb.studies.tally import tallied


class Task(NamedTuple):
    """A run, and what its agents are to be asked once it is complete."""

    job: Job
    polls: Polls


Report = tuple[Outcome, CarebError | None, dict[str, Dialect]]
"""A run's outcome; the error, if it should stop the whole study; and what is known of each server."""
Submit = Callable[[Task, Path, RunReplies | None], "Future[Report]"]
"""Its future raises `BrokenExecutor` if the process that held the run died."""
Executor = AbstractContextManager[tuple[Submit, Callable[[], int]]]
"""Gives a function that starts a run, and one that says how many can go at once."""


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
        polled = take_polls(task.polls, task.job, file, session, on_call=on_answer)
        outcome = outcome_of(Run(file))
        outcome.metrics |= polled.values
        outcome.missing = polled.missing
        return outcome, None, session.dialects
    except CarebError as error:
        status: Any = "paused" if isinstance(error, Paused) else "failed"
        calls = dict(call_counts(MeasuredFile(path))) if file or error.partial else {}
        outcome = Outcome(status=status, message=str(error), calls=calls, stuck=isinstance(error, Unusable))
        stop = type(error)(str(error)) if _stops_every_run(error) else None
        return tallied(outcome, RunFile(path)) if calls else outcome, stop, session.dialects


def _stops_every_run(error: CarebError) -> bool:
    """A spent budget, an outage or a missing key would stop every other run too. One run's own trouble would not."""
    if isinstance(error, Paused):
        return not isinstance(error, Unusable)
    return isinstance(error, InputError) and error.partial is None


@contextmanager
def threads(workers: int, session: Session) -> Iterator[tuple[Submit, Callable[[], int]]]:
    """For runs that wait on models: they share one budget and one set of connections, and keys stay in the process."""

    def submit(task: Task, path: Path, shared: RunReplies | None) -> "Future[Report]":
        own = copy(session)
        own.shared = shared
        return pool.submit(perform, task, path, own)

    with ThreadPoolExecutor(workers) as pool:
        try:
            yield submit, lambda: workers
        except KeyboardInterrupt:
            session.note("Stopping once the calls in flight are saved. Press Ctrl-C again to abandon them.")
            raise
        finally:
            session.stop.set()


@contextmanager
def processes(workers: int) -> Iterator[tuple[Submit, Callable[[], int]]]:
    """For runs on rules, which have no replies to share."""
    with process_pool(workers) as submit:
        yield (lambda task, path, shared: submit(_perform_alone, task, path.resolve())), lambda: workers


def _perform_alone(task: Task, path: Path) -> Report:
    return perform(task, path, Session(Limits()))
