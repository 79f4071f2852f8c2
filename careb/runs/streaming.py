"""`stream`: a run, step by step as it happens."""

import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import Queue
from typing import Any, Unpack

from careb.core.errors import CarebError, Paused
from careb.engine.job import Job
from careb.engine.session import Session
from careb.engine.steps import Step, as_step
from careb.llm.budget import LimitArguments
from careb.runs.jobs import ScenarioSource, new_job
from careb.runs.model_options import ModelOverride
from careb.runs.progress import warn
from careb.runs.run import Run, catalogue_of, run_job, session_with
from careb.runs.trace import steps_in
from careb.store.format import CallRow, StepRow


def stream(
    scenario: ScenarioSource,
    *,
    seed: int = 1,
    out: str | Path | None = None,
    model: Any = None,
    base_url: str | None = None,
    progress: bool = False,
    **limits: Unpack[LimitArguments],
) -> Generator[Step, None, Run]:
    """Run a scenario as `run` does, and yield each step when it is finished.

    The run stays at most one batch of questions ahead of you, and pauses if you leave the loop. A run that is continued
    yields its earlier steps first. With a model, the steps of one batch come in the order in which they finish.

    Args:
        scenario: A `Scenario`, a built-in name, or a Python file.
        seed: Fixes every random draw.
        out: The run file. Without one, the run stays in memory.
        model: PROVIDER:NAME, a `Model`, or a langchain-core chat model.
        base_url: The address of a local or compatible server.
        progress: Whether to show progress on standard error as well.
        **limits: Such as `max_calls`, as for `run`.

    Yields:
        Each step, with its `round`, `agent`, `step`, `mode`, `input`, `output` and `calls`. The generator's return
        value is the `Run`.

    Example:
        >>> for step in careb.stream("dilemma"):
        ...     if step.round == 2:
        ...         break
        ...     print(step.agent, step.step)
        Robin move
        Sasha move
    """
    # Not itself a generator, so that a mistake in the arguments is raised here and not at the first step.
    return _generate(new_job(scenario, seed, ModelOverride(model, base_url)), out, session_with(limits), progress)


class _StepQueue:
    """Hands steps from the run's threads to the reader's."""

    def __init__(self, session: Session) -> None:
        self.queue: Queue[Step | None] = Queue()
        self._stop = session.stop
        self._reading = False

    def step(self, row: StepRow, calls: Sequence[CallRow]) -> None:
        self.queue.put(as_step(row, calls))

    def batch(self) -> None:
        self.queue.join()
        if self._stop.is_set():
            raise Paused("The stream was left before the end.")

    def next(self) -> Step | None:
        """The next step, or None at the end. Asking for it shows that the reader is done with the last."""
        if self._reading:
            self._reading = False
            self.queue.task_done()
        step = self.queue.get()
        self._reading = True
        return step


def _generate(job: Job, out: str | Path | None, session: Session, progress: bool) -> Generator[Step, None, Run]:
    session.watcher = steps = _StepQueue(session)
    result: Future[Run] = Future()

    def work() -> None:
        try:
            result.set_result(run_job(job, out, session, progress))
        except BaseException as error:
            result.set_exception(error)
        finally:
            steps.queue.put(None)

    # A daemon, since a stream that is never finished must not keep the program from ending.
    threading.Thread(target=work, daemon=True).start()
    any_step = False
    try:
        while (step := steps.next()) is not None:
            any_step = True
            yield step
    except (GeneratorExit, KeyboardInterrupt):
        _stop(session, steps, result, out)
        raise
    run = result.result()
    if not any_step:  # The file was finished already.
        for number in range(1, run.rounds + 1):
            yield from steps_in(catalogue_of(run).tables, number)
    return run


def _stop(session: Session, steps: _StepQueue, result: "Future[Run]", out: object) -> None:
    """Wait for the calls in flight, so that none is lost."""
    session.stop.set()
    if sys.is_finalizing():  # The run's thread has been stopped already.
        return
    while steps.next() is not None:
        pass
    error = result.exception()
    if out is None and isinstance(error, CarebError) and error.partial and error.partial.path:
        warn(str(error))  # It says where the replies were saved.
