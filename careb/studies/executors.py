"""Where a study's runs execute: in threads, in local processes, or on a Dask cluster."""

import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle

from careb.core.errors import CarebError, InputError, Paused, explain, missing_extra
from careb.engine.execution import execute
from careb.engine.job import Job, pack, stored_run
from careb.engine.journal import Unusable
from careb.engine.replay import OnRound
from careb.engine.session import Session
from careb.llm.budget import Budget, Limits
from careb.llm.dialect import Dialect
from careb.runs.asking.inquiry import TABLE
from careb.runs.asking.polls import MeasuredFile, Polls, take_polls
from careb.runs.run import Run
from careb.runs.usage import call_counts
from careb.store.connections import has_log
from careb.store.format import CallRow
from careb.store.reader import RunFile
from careb.store.writer import OnCall, RunWriter, exclusive, remove, write_whole
from careb.studies.folder import Outcome
from careb.studies.metrics import outcome_of
from careb.studies.tally import tallied

CONNECT_SECONDS = 15
MAX_RUNS_AT_ONCE = 1024
_POLL_SECONDS = 0.1
_UNCOLLECTED_CALLS = 256
"""A worker stops when this many of its calls have lain uncollected for a minute, as when the command was killed."""


class Task(NamedTuple):
    """A run, and what its agents are to be asked once it is complete."""

    job: Job
    polls: Polls


Report = tuple[Outcome, CarebError | None, dict[str, Dialect]]
"""A run's outcome; the error, if it should stop the whole study; and what is known of each server."""
Submit = Callable[[Task, Path], "Future[Report]"]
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
        answers = take_polls(task.polls, task.job, file, session, on_call=on_answer)
        outcome = outcome_of(Run(file))
        outcome.metrics |= answers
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
    with ThreadPoolExecutor(workers) as pool:
        try:
            yield (lambda task, path: pool.submit(perform, task, path, session)), lambda: workers
        except KeyboardInterrupt:
            session.note("Stopping once the calls in flight are saved. Press Ctrl-C again to abandon them.")
            raise
        finally:
            session.stop.set()


@contextmanager
def processes(workers: int) -> Iterator[tuple[Submit, Callable[[], int]]]:
    """loky, unlike multiprocessing, needs no `if __name__ == "__main__"` guard, and works in notebooks."""
    import loky

    def pool() -> Any:
        """The running pool, or a new one if a worker has died."""
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        start = {"initializer": _start_worker, "initargs": (os.getpid(),)}
        return loky.get_reusable_executor(workers, reuse=True, timeout=60, env=one_thread, **start)

    def submit(task: Task, path: Path) -> "Future[Report]":
        running, packed = pool(), pack(task)
        try:
            with _ctrl_c_deferred():
                started: Future[Report] = running.submit(_in_process, packed, path.resolve())
        except BrokenExecutor as death:  # Another run's worker died just now.
            started = Future()
            started.set_exception(death)
        return started

    try:
        yield submit, lambda: workers
    finally:
        pool().shutdown(kill_workers=True)


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Workers started meanwhile inherit this, and so stay quiet if Ctrl-C comes while they are still importing."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it: a study that was killed must not go on writing."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # On Windows a launcher may stand between the two, and an orphan keeps its parent's id.
        threading.Thread(target=watch, daemon=True).start()


def _in_process(task: bytes, path: Path) -> Report:
    sys.stdout = sys.stderr  # What a scenario prints must not end up in the command's JSON.
    try:
        return perform(cloudpickle.loads(task), path, Session(Limits()))
    except (Exception, SystemExit) as error:
        raise Paused(f"A worker failed: {explain(error)}") from None


@contextmanager
def cluster(address: str, session: Session) -> Iterator[tuple[Submit, Callable[[], int]]]:
    """Scenarios travel to the workers and replies and run files travel back, so no disk is shared."""
    try:
        import distributed
    except ImportError:
        raise missing_extra("dask", "--scheduler") from None
    try:
        client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Give one like tcp://HOST:8786.") from None
    name = f"careb-{uuid4().hex}"
    ledger = distributed.Variable(name, client=client)
    ledger.set(Budget(session.limits).totals)
    supervisors = ThreadPoolExecutor(MAX_RUNS_AT_ONCE)

    def submit(task: Task, path: Path) -> "Future[Report]":
        return supervisors.submit(_supervise, client, session, name, task.job, pack(task), path)

    def capacity() -> int:
        if not (slots := sum(client.nthreads().values())):
            session.note("Waiting for the Dask cluster to have a worker.")
        return min(max(1, slots), MAX_RUNS_AT_ONCE)

    try:
        yield submit, capacity
    except KeyboardInterrupt:
        session.note("Stopping once the workers have finished their rounds. Press Ctrl-C again to abandon them.")
        distributed.Event(name, client=client).set()
        supervisors.shutdown()
        raise
    finally:
        if client.status == "running":
            ledger.delete()
        client.close()
        supervisors.shutdown(wait=False)


def _supervise(client: Any, session: Session, study: str, job: Job, packed: bytes, path: Path) -> Report:
    """Have a worker do one run. Its replies go into the file here as they arrive, so that its death loses none."""
    import distributed

    name = f"{study}-{uuid4().hex}"
    with exclusive(path):
        stored = stored_run(job, path)
        so_far = RunFile(path).serialize() if stored else None
        calls = distributed.Queue(name, client=client, maxsize=_UNCOLLECTED_CALLS)
        arguments = (packed, so_far, session.limits.settings(), dict(session.dialects), study, name)
        task = client.submit(_on_worker, *arguments, pure=False)
        try:
            with ExitStack() as stack:
                writer, done = None, False
                while not done:
                    time.sleep(_POLL_SECONDS)
                    done = task.done()  # Before the last collection, which must come after the last call.
                    for journal, call in calls.get(batch=True):
                        writer = writer or stack.enter_context(closing(RunWriter(path, None if stored else job.meta())))
                        writer.add_call(CallRow(*call), journal)
            calls.close()
            result = task.result()
        except distributed.KilledWorker:
            result = None
        except CarebError:
            raise
        except Exception as error:
            raise Paused(f"A worker failed: {explain(error)}") from error
        if result is None:
            raise BrokenExecutor
        report: Report = result[0]
        whole = result[1]
        if whole is not None:
            if has_log(path):
                remove(path)
            write_whole(path, whole)
    return report


class _ClusterBudget(Budget):
    """Keeps the totals on the scheduler, so that the limits hold across all workers."""

    def __init__(self, limits: Limits, name: str) -> None:
        import distributed

        super().__init__(limits)
        self._variable: Any = distributed.Variable(name, client=distributed.get_client())
        self._cluster_lock: Any = distributed.Lock(name)

    @contextmanager
    def ledger(self) -> Iterator[dict[str, float]]:
        with super().ledger(), self._cluster_lock:
            totals = dict(self._variable.get(timeout=60))
            yield totals
            self._variable.set(totals)


def _on_worker(
    packed: bytes,
    so_far: bytes | None,
    limits: dict[str, Any],
    dialects: dict[str, Dialect],
    study: str,
    name: str,
) -> tuple[Report, bytes | None] | None:
    """Returns None if Dask is trying this task again, since `so_far` would lack what the dead worker paid for."""
    import distributed

    client = distributed.get_client()
    begun: Any = distributed.Event(name, client=client)
    if begun.is_set():
        return None
    begun.set()
    session = Session(Limits(**limits))
    session.dialects |= dialects
    if any(limits[limit] is not None for limit in ("max_calls", "max_cost", "rpm")):
        session.budget = _ClusterBudget(session.limits, study)
    interrupted: Any = distributed.Event(study, client=client)
    calls: Any = distributed.Queue(name, client=client, maxsize=_UNCOLLECTED_CALLS)

    def on_round(number: int) -> None:
        if interrupted.is_set():
            session.stop.set()

    def send(journal: str, call: CallRow) -> None:
        try:
            calls.put([journal, list(call)], timeout=60)
        except TimeoutError:
            raise Paused("Nobody is collecting this worker's replies.") from None

    with tempfile.TemporaryDirectory() as folder, closing(calls):
        path = Path(folder, "run.careb")
        if so_far:
            path.write_bytes(so_far)
        task = cloudpickle.loads(packed)
        report = perform(task, path, session, on_round, partial(send, "calls"), partial(send, TABLE))
        return report, RunFile(path).serialize() if path.exists() else None
