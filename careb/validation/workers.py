"""Does a validation's pieces of work side by side, under one progress bar."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from careb.core.errors import CarebError, InputError, Paused
from careb.engine.journal import Unusable
from careb.engine.processes import process_pool
from careb.engine.session import Session, Stopped
from careb.runs.progress import Progress
from careb.scenario.definition import Scenario

T = TypeVar("T")
_PARCELS_PER_WORKER = 25
_AGENT_ROUNDS_FOR_PROCESSES = 20_000
"""Below this, starting them takes longer than they save."""


def agent_rounds(scenarios: Iterable[Scenario]) -> int:
    """How much work it is to play each of them once."""
    return sum(len(scenario.agents) * scenario.rounds for scenario in scenarios)


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}. Give 1 or more.")


def workers_for(scenarios: Iterable[Scenario]) -> int:
    """The processes to use where the user names no number."""
    import loky

    return loky.cpu_count() if agent_rounds(scenarios) >= _AGENT_ROUNDS_FOR_PROCESSES else 1


def in_processes(tasks: Sequence[Callable[[], T]], workers: int, bar: Progress) -> list[T]:
    """For work on rules. With one worker it is done here."""
    results: list[T] = []
    if workers == 1 or len(tasks) < 2:
        for task in tasks:
            results.append(task())
            bar.update(len(results))
        return results
    size = -(-len(tasks) // (workers * _PARCELS_PER_WORKER))  # Each parcel has to be packed with the user's code.
    with process_pool(workers) as submit:
        for parcel in [submit(_each, tasks[start : start + size]) for start in range(0, len(tasks), size)]:
            try:
                results += parcel.result()
            except BrokenExecutor:
                raise CarebError("A worker process died, perhaps for want of memory. Try --workers 1.") from None
            bar.update(len(results))
    return results


def _each(tasks: Sequence[Callable[[], T]]) -> list[T]:
    return [task() for task in tasks]


def in_threads(tasks: Sequence[Callable[[], T]], session: Session, bar: Progress) -> list[T]:
    """For work that waits on models. One question's unusable replies stop its own task alone, until the end."""
    with ThreadPoolExecutor(session.limits.concurrency) as pool:
        futures = [pool.submit(task) for task in tasks]
        pending: set[Future[Any]] = set(futures)
        try:
            while pending:
                done, pending = wait(pending, 0.2, FIRST_COMPLETED)  # A wait without end can miss Ctrl-C.
                bar.update(len(futures) - len(pending))
                for error in (future.exception() for future in done):
                    if error and not isinstance(error, Unusable | Stopped):
                        raise error
        except BaseException as error:
            session.stop.set()
            if isinstance(error, KeyboardInterrupt):
                session.note("Stopping once the calls in flight are saved. Press Ctrl-C again to abandon them.")
            pool.shutdown(cancel_futures=True)
            if isinstance(error, Paused):
                error.partial = None  # One of many runs, which says nothing of the whole.
            raise
    return [future.result() for future in futures]
