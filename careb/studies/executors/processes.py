"""Runs in local worker processes."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from careb.core.errors import CarebError, Paused, explain
from careb.engine.job import pack
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.studies.executors.task import Report, Submit, Task, WorkerDied, perform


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
                started = running.submit(_in_process, packed, path.resolve())
        except loky.BrokenProcessPool as death:  # Another run's worker died just now.
            started = Future()
            started.set_exception(death)
        return _relayed(started)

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
    return perform(cloudpickle.loads(task), path, Session(Limits()))


def _relayed(started: "Future[Report]") -> "Future[Report]":
    """A future for a worker's, with the worker's death as `WorkerDied`."""
    import loky

    future: Future[Report] = Future()

    def done(_: Any) -> None:
        try:
            future.set_result(started.result())
        except loky.BrokenProcessPool:
            future.set_exception(WorkerDied())
        except CarebError as error:
            future.set_exception(error)
        except BaseException as error:
            future.set_exception(Paused(f"A worker failed: {explain(error)}"))

    started.add_done_callback(done)
    return future
