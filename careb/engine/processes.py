"""Local worker processes, for work that calls no model."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from typing import Any

import cloudpickle

from careb.core.errors import CarebError, Paused, explain
from careb.engine.job import pack


@contextmanager
def process_pool(workers: int) -> Iterator[Callable[..., "Future[Any]"]]:
    """Gives `submit(function, *arguments)`, whose future raises `BrokenExecutor` if its process died.

    loky, unlike multiprocessing, needs no `if __name__ == "__main__"` guard, and works in notebooks.
    """
    import loky

    def pool() -> Any:
        """The running pool, or a new one if a worker has died."""
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        start = {"initializer": _start_worker, "initargs": (os.getpid(),)}
        return loky.get_reusable_executor(workers, reuse=True, timeout=60, env=one_thread, **start)

    def submit(function: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        running, packed = pool(), pack((function, arguments))
        try:
            with _ctrl_c_deferred():
                started: Future[Any] = running.submit(_in_process, packed)
        except BrokenExecutor as death:  # Another task's worker died just now.
            started = Future()
            started.set_exception(death)
        return started

    try:
        yield submit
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
    """Leave Ctrl-C to the parent, and end with it: work that was killed must not go on writing."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # On Windows a launcher may stand between the two, and an orphan keeps its parent's id.
        threading.Thread(target=watch, daemon=True).start()


def _in_process(packed: bytes) -> Any:
    sys.stdout = sys.stderr  # What a scenario prints must not end up in the command's JSON.
    try:
        function, arguments = cloudpickle.loads(packed)
        return function(*arguments)
    except CarebError as error:
        raise type(error)(str(error)) from None
    except (Exception, SystemExit) as error:
        raise Paused(f"A worker failed: {explain(error)}") from None
