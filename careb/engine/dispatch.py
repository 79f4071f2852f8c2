"""Takes the turns of one batch side by side."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait
from contextlib import suppress

from careb.engine.session import Stopped
from careb.engine.turn import Turn

_WAITING = 0.001
"""A turn that spends this many seconds off the processor has waited for something."""
_STUCK = 0.02


class Dispatcher:
    """Turns that may call a model go to threads, and the others are taken meanwhile.

    Many threads only hinder one another where nothing waits, as when replies come from the journal or from a model in
    this process. So one thread takes them all, until it gets stuck or every turn of a batch has had to wait.
    """

    def __init__(self, pool: Executor | None) -> None:
        self._pool = pool
        self._turns_wait = False

    def take(self, take: Callable[[Turn], None], turns: Sequence[Turn]) -> None:
        pending: deque[tuple[int, Turn]] = deque()
        instant = []
        for place, turn in enumerate(turns):
            if self._pool and turn.calls_a_model():
                pending.append((place, turn))
            else:
                instant.append(turn)
        waits: list[float] = []
        errors: dict[int, BaseException] = {}

        def work() -> None:
            with suppress(IndexError):  # The queue is empty.
                while True:
                    place, turn = pending.popleft()
                    began, used = time.perf_counter(), time.thread_time()
                    try:
                        take(turn)
                    except BaseException as error:  # The others go on, so that their replies are not lost.
                        errors[place] = error
                    waits.append(time.perf_counter() - began - (time.thread_time() - used))

        threads = len(pending) if self._turns_wait else min(1, len(pending))
        futures = [self._pool.submit(work) for _ in range(threads)] if self._pool else []
        for turn in instant:
            take(turn)
        finished = 0
        while self._pool and len(futures) == 1 and pending and wait(futures, _STUCK).not_done:
            if len(waits) == finished:
                futures += [self._pool.submit(work) for _ in range(len(pending))]
            finished = len(waits)
        while wait(futures, 0.2).not_done:  # A wait without end can miss Ctrl-C.
            pass
        if waits:
            self._turns_wait = min(waits) > _WAITING
        if errors:
            in_order = [errors[place] for place in sorted(errors)]
            causes = [error for error in in_order if not isinstance(error, Stopped)]
            raise (causes or in_order)[0]
