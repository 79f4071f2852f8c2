"""Runs a study on a Dask cluster, whose workers need no disk in common with the command.

Each run has a supervisor here and a task there. They talk through two queues, in messages of a kind and its content.
Files go in pieces, so that neither side, nor the scheduler, holds one whole.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import cloudpickle

from careb.core.errors import CarebError, InputError, Paused, explain, missing_extra
from careb.engine.job import pack, stored_run
from careb.engine.session import Draw, Session
from careb.llm.budget import Budget, Limits
from careb.llm.dialect import Dialect
from careb.runs.asking.inquiry import TABLE
from careb.store.connections import has_log
from careb.store.format import JOURNALS, CallRow
from careb.store.reader import RunFile
from careb.store.writer import RunWriter, exclusive, remove, replacing
from careb.studies.executors import Report, Submit, Task, perform
from careb.studies.sharing import RunReplies

CONNECT_SECONDS = 15
MAX_RUNS_AT_ONCE = 1024
PIECE_BYTES = 2**18
_PIECES_AT_ONCE = 64
_POLL_SECONDS = 0.1
_UNCOLLECTED = 256
"""The most messages that a queue holds."""
_SILENT_SECONDS = 60
"""A worker stops when it has been ignored for this long, as when the command was killed."""
_SECONDS_BETWEEN_CHECKS = 2
_RUN, _PARENT = "run.careb", "parent.careb"


@contextmanager
def cluster(address: str, session: Session) -> Iterator[tuple[Submit, Callable[[], int]]]:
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

    def submit(task: Task, path: Path, shared: RunReplies | None) -> "Future[Report]":
        return supervisors.submit(_Supervisor(client, name, task, path, shared).run, session)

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


def _queues(client: Any, name: str, stack: ExitStack) -> list[Any]:
    """To the worker, and from it."""
    import distributed

    queues = [distributed.Queue(f"{name}-{way}", client=client, maxsize=_UNCOLLECTED) for way in ("to", "from")]
    for queue in queues:
        stack.callback(queue.close)
    return queues


def _pieces(name: str, file: RunFile) -> Iterator[list[Any]]:
    """The messages that carry a file. They are read from a copy, which holds what is still in its log."""
    with TemporaryDirectory() as folder:
        file.copy_to(copy := Path(folder, name))
        with copy.open("rb") as stream:
            while piece := stream.read(PIECE_BYTES):
                yield [name, piece]


def _append(path: Path, piece: bytes) -> None:
    with path.open("ab") as file:
        file.write(piece)


class _Supervisor:
    """Has a worker do one run. Its replies go into the file here as they arrive, so that its death loses none."""

    def __init__(self, client: Any, study: str, task: Task, path: Path, shared: RunReplies | None) -> None:
        self._client, self._study, self._job, self._path, self._shared = client, study, task.job, path, shared
        self._packed = pack(task._replace(job=replace(task.job, parent=None)))
        self._stack = ExitStack()
        self._is_stored = False
        self._writer: RunWriter | None = None
        self._wanted: list[Draw] = []
        """What the worker has claimed, and another run is still paying for."""
        self._worker, self._checked = "", time.monotonic()

    def run(self, session: Session) -> Report:
        import distributed

        path, name = self._path, f"{self._study}-{uuid4().hex}"
        with exclusive(path), self._stack:
            self._is_stored = stored_run(self._job, path) is not None
            self._stack.callback(self._release_all)
            settings = session.limits.settings(), dict(session.dialects), self._shared is not None
            try:
                to_worker, from_worker = _queues(self._client, name, self._stack)
                task = self._client.submit(_on_worker, self._packed, *settings, self._study, name, pure=False)
                report = self._follow(task, to_worker, from_worker)
            except distributed.KilledWorker:
                raise BrokenExecutor from None
            except (CarebError, BrokenExecutor):
                raise
            except Exception as error:
                raise Paused(f"A worker failed: {explain(error)}") from error
        return report

    def _follow(self, task: Any, to_worker: Any, from_worker: Any) -> Report:
        files, done = self._files(), False
        with ExitStack() as arrival:
            whole = None
            while not done:
                time.sleep(_POLL_SECONDS)
                done = task.done()  # Before the last collection, which must come after the last message.
                for kind, content in from_worker.get(batch=True):
                    if kind == "more":
                        for message in islice(files, _PIECES_AT_ONCE):
                            to_worker.put(message)
                    elif kind == _RUN:
                        whole = whole or arrival.enter_context(replacing(self._path))
                        _append(whole, content)
                    else:
                        self._receive(kind, content)
                self._answer_claims(to_worker)
            report: Report | None = task.result()
            if report is None:
                raise BrokenExecutor
            self._close_writer()
            if whole and has_log(self._path):
                remove(self._path)
        return report

    def _files(self) -> Iterator[list[Any]]:
        if self._job.parent:
            yield from _pieces(_PARENT, self._job.parent)
        if self._is_stored:
            yield from _pieces(_RUN, RunFile(self._path))
        yield ["end", b""]

    def _receive(self, kind: str, content: Any) -> None:
        if kind in JOURNALS:
            if self._writer is None:
                self._writer = RunWriter(self._path, None if self._is_stored else self._job.meta())
                self._stack.callback(self._close_writer)
            self._writer.add_call(CallRow(*content), kind)
        elif kind == "worker":
            self._worker = content
        elif kind == "claim":
            self._wanted.append(Draw(*content))
        elif self._shared:
            draw, call = Draw(*content[0]), content[1]
            self._wanted = [other for other in self._wanted if other != draw]
            self._shared.release(draw, CallRow(*call) if call else None)

    def _answer_claims(self, to_worker: Any) -> None:
        if self._shared is None:
            return
        # Dask reports a death only once another worker is free, and all of them may be waiting for this one's calls.
        if self._worker and time.monotonic() - self._checked > _SECONDS_BETWEEN_CHECKS:
            self._checked = time.monotonic()
            if self._worker not in self._client.nthreads():
                self._release_all()
        if self._wanted and not to_worker.qsize():  # Even an empty answer shows that somebody is here.
            found = {draw: self._shared.of_seed.try_claim(self._shared.key, draw) for draw in self._wanted}
            settled = {draw: call for draw, call in found.items() if not isinstance(call, threading.Event)}
            self._wanted = [draw for draw in found if draw not in settled]
            to_worker.put([[list(draw), call and list(call)] for draw, call in settled.items()])

    def _release_all(self) -> None:
        self._wanted = []
        if self._shared:
            self._shared.of_seed.release_all(self._shared.key)

    def _close_writer(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None


class _Channel:
    """The worker's end of a run's queues. It is also the run's `SharedReplies`."""

    def __init__(self, to_worker: Any, from_worker: Any) -> None:
        self._inbox, self._outbox = to_worker, from_worker
        self._lock = threading.Lock()
        self._answers: dict[Draw, CallRow | None] = {}
        self._polled = self._heard = time.monotonic()

    def send(self, kind: str, content: Any) -> None:
        try:
            self._outbox.put([kind, content], timeout=_SILENT_SECONDS)
        except TimeoutError:
            raise Paused("Nobody is collecting this worker's replies.") from None

    def receive_files(self, folder: Path) -> None:
        while True:
            self.send("more", None)
            for _ in range(_PIECES_AT_ONCE):
                name, piece = self._inbox.get(timeout=10 * _SILENT_SECONDS)  # A large file is first copied.
                if name == "end":
                    return
                _append(folder / name, piece)

    def claim(self, draw: Draw, wait: Callable[[float], None]) -> CallRow | None:
        self.send("claim", list(draw))
        asked = time.monotonic()
        try:
            while draw not in self._answers:
                wait(_POLL_SECONDS / 2)
                self._collect()
                if time.monotonic() - max(asked, self._heard) > _SILENT_SECONDS:
                    raise Paused("Nobody is answering this worker.")
        except Paused:
            self.release(draw, None)  # Or else another run might wait for a call that this one never makes.
            raise
        return self._answers.pop(draw)

    def release(self, draw: Draw, call: CallRow | None) -> None:
        self.send("release", [list(draw), call and list(call)])

    def _collect(self) -> None:
        """One waiting thread does so for all."""
        with self._lock:
            if time.monotonic() - self._polled >= _POLL_SECONDS / 2:
                for answers in self._inbox.get(batch=True):
                    self._answers |= {Draw(*draw): CallRow(*call) if call else None for draw, call in answers}
                    self._heard = time.monotonic()
                self._polled = time.monotonic()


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
    packed: bytes, limits: dict[str, Any], dialects: dict[str, Dialect], shares: bool, study: str, name: str
) -> Report | None:
    """Returns None if Dask is trying this task again, since it must then start from what the dead worker paid for."""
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

    def on_round(number: int) -> None:
        if interrupted.is_set():
            session.stop.set()

    def send_call(journal: str, call: CallRow) -> None:
        channel.send(journal, list(call))

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        channel = _Channel(*_queues(client, name, stack))
        session.shared = channel if shares else None
        channel.send("worker", distributed.get_worker().address)
        channel.receive_files(folder)
        task: Task = cloudpickle.loads(packed)
        if (folder / _PARENT).exists():
            task = task._replace(job=replace(task.job, parent=RunFile(folder / _PARENT)))
        report = perform(task, folder / _RUN, session, on_round, partial(send_call, "calls"), partial(send_call, TABLE))
        for message in _pieces(_RUN, RunFile(folder / _RUN)) if (folder / _RUN).exists() else ():
            channel.send(*message)
        return report
