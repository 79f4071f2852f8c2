"""Runs on a Dask cluster."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle

from careb.core.errors import CarebError, InputError, Paused, explain, missing_extra
from careb.engine.job import Job, continued, pack
from careb.engine.session import Session
from careb.llm.budget import Budget, Limits
from careb.llm.dialect import Dialect
from careb.runs.asking.inquiry import TABLE
from careb.store.connections import has_log
from careb.store.format import CallRow
from careb.store.reader import RunFile
from careb.store.writer import RunWriter, exclusive, remove, write_whole
from careb.studies.executors.task import Report, Submit, Task, WorkerDied, perform

CONNECT_SECONDS = 15
MAX_RUNS_AT_ONCE = 1024
_POLL_SECONDS = 0.1
_UNCOLLECTED_CALLS = 256
"""A worker stops when this many of its calls have lain uncollected for a minute, as when the command was killed."""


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
    attendants = ThreadPoolExecutor(MAX_RUNS_AT_ONCE)

    def submit(task: Task, path: Path) -> "Future[Report]":
        return attendants.submit(_attend, client, session, name, task.job, pack(task), path)

    def capacity() -> int:
        if not (slots := sum(client.nthreads().values())):
            session.note("Waiting for the Dask cluster to have a worker.")
        return min(max(1, slots), MAX_RUNS_AT_ONCE)

    try:
        yield submit, capacity
    except KeyboardInterrupt:
        session.note("Stopping once the workers have finished their rounds. Press Ctrl-C again to abandon them.")
        distributed.Event(name, client=client).set()
        attendants.shutdown()
        raise
    finally:
        if client.status == "running":
            ledger.delete()
        client.close()
        attendants.shutdown(wait=False)


def _attend(client: Any, session: Session, study: str, job: Job, packed: bytes, path: Path) -> Report:
    """Have a worker do one run. Its replies go into the file here as they arrive, so that its death loses none."""
    import distributed

    name = f"{study}-{uuid4().hex}"
    with exclusive(path):
        job, stored = continued(job, path)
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
            raise WorkerDied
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
    modes: dict[str, Dialect],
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
    session.dialects |= modes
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
