"""Executes a stored run again up to some moment, with no model, so that its minds are as they then were."""

from collections.abc import Iterator
from contextlib import contextmanager

from careb.core.errors import CarebError, InputError, reported
from careb.engine.job import Job
from careb.engine.journal import Diverged, Journal
from careb.engine.orchestrator import Orchestrator
from careb.engine.replay import OnRound
from careb.engine.session import Session, Watcher
from careb.engine.turn import Observer
from careb.llm.budget import Limits
from careb.store.reader import RunFile


def rewind(
    job: Job,
    file: RunFile,
    last: int,
    on_round: OnRound,
    watcher: Watcher | None = None,
    observer: Observer | None = None,
) -> Orchestrator:
    """The society after round `last`. Each round is held to its stored digest."""
    stored, digest = file.digests(), ""
    orchestrator = Orchestrator(job.stages, job.seed, Journal(file, None, Session(Limits())), None, watcher, observer)
    with executing(file):
        for rows in orchestrator.rounds():
            digest = rows.digest(digest)
            if digest != stored[rows.number]:
                raise Diverged(f"Round {rows.number} is not the one recorded.")
            on_round(rows.number)
            if rows.number == last:
                return orchestrator
        raise Diverged(f"It ends before round {last}.")


@contextmanager
def executing(file: RunFile) -> Iterator[None]:
    """Turns whatever the user's code raises into one line."""
    try:
        yield
    except Diverged as error:
        raise InputError(
            f"{file.path or 'The run'} does not replay, so its minds cannot be rebuilt. {error} "
            "Give the code that made it with --scenario FILE."
        ) from None
    except CarebError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        raise reported(error) from error
