"""Executes a run into its file, whether new, resumed or forked."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from careb.core.errors import InputError, Paused, reported
from careb.core.version import __version__
from careb.engine.derived import declare, derive
from careb.engine.job import Job, is_empty, stored_run
from careb.engine.journal import Diverged, Journal
from careb.engine.orchestrator import Orchestrator
from careb.engine.rehearsal import rehearse
from careb.engine.replay import OnRound, confirm, confirm_continuable, confirm_extensible, confirm_release, replay
from careb.engine.session import Session
from careb.scenario.answerers import models_of
from careb.store.connections import has_log
from careb.store.format import INSTRUCTIONS
from careb.store.reader import RunFile
from careb.store.writer import OnCall, RunWriter, exclusive, remove


def execute(job: Job, path: Path | None, session: Session, on_round: OnRound, on_call: OnCall | None = None) -> RunFile:
    """Run to the end, or raise with the file so far as the error's `partial`."""
    try:
        if path and _is_finished(job, path, on_round):  # Before any lock is made beside it.
            return RunFile(path)
        with exclusive(path) if path else nullcontext():
            return _write(job, path, session, on_round, on_call)
    except Diverged as error:
        raise InputError(
            f"{path} was made by code that behaves differently. {error} "
            "Restore that code and the data that it reads, or choose another --out."
        ) from None
    except KeyboardInterrupt as interrupt:  # While the record was being confirmed.
        raise reported(interrupt) from interrupt


def first_unpaid_round(job: Job, path: Path) -> int:
    """The first round that the job may have to pay for, given what its file holds."""
    done = 0
    if stored_run(job, path):
        confirm_release(job, file := RunFile(path))
        done = max(file.digests(), default=0)
    return max(job.forked_at, job.lent_rounds + 1, done + 1)


def _is_finished(job: Job, path: Path, on_round: OnRound) -> bool:
    """Whether the file is complete and needs no writing. The user's own code is executed again to make sure."""
    stored = stored_run(job, path)
    if stored is None:
        return False
    file = RunFile(path)
    confirm_release(job, file)
    if stored.status != "complete" or has_log(path) or job.extends(stored):
        return False
    if file.release() != __version__:  # It is left as that release wrote it.
        return True
    if not job.has_code_of(stored):
        return False
    if job.has_own_code:
        replay(job, file, on_round)
        return derive(job, file) == file.all_derived()
    return True


def _write(job: Job, path: Path | None, session: Session, on_round: OnRound, on_call: OnCall | None) -> RunFile:
    stored = stored_run(job, path)
    code = job.code()  # Taken first, since running may change the data that it covers.
    extends = stored is not None and job.extends(stored)
    if path and extends:
        confirm_extensible(job, RunFile(path), session)
    elif path and stored and (job.has_own_code or not job.has_code_of(stored)):
        confirm_continuable(job, RunFile(path))
    writer = RunWriter(path, None if stored else job.meta(), on_call)
    try:
        if stored and (extends or stored.careb != __version__):
            now = job.meta()
            writer.set(careb=now.careb, stages=now.stages, status=now.status, message=now.message)
        if (not stored or extends or stored.status != "complete") and (declared := declare(job)):
            writer.set_derived(writer.file.all_derived() | declared)
        if job.calls_models and not stored:
            rehearse(job)
        session.expect(models_of(job.stages[max(job.stages)]))
        _record(job, writer, session, on_round)
        writer.set_derived(derive(job, writer.file))
        writer.set(status="complete", message="", code=code)
    except Diverged:
        raise
    except (Exception, KeyboardInterrupt) as error:
        failure = reported(error)
        failure.args = (job.secrets().hide(str(failure)),)
        was_complete = stored is not None and stored.status == "complete" and not extends  # It is not what just failed.
        if not was_complete:
            with suppress(Paused):  # A full disk; the file already says that it was cut off.
                writer.set(status="paused" if isinstance(failure, Paused) else "failed", message=str(failure))
                writer.set_derived(derive(job, writer.file))
        if path and isinstance(failure, InputError) and is_empty(writer.file):
            writer.close()
            remove(path)
        elif not was_complete:
            failure.partial = writer.file
        if failure is error:
            raise
        raise failure from error
    finally:
        writer.close()
    return writer.file


def _record(job: Job, writer: RunWriter, session: Session, on_round: OnRound) -> None:
    stored, digest, told = writer.file.digests(), "", ""
    shared = {n: d for n, d in job.parent.digests().items() if n < job.forked_at} if job.parent else {}
    lent_rounds = job.stages[1].rounds if job.parent else job.lent_rounds
    journal = Journal(writer.file, writer, session, job.parent or job.lender, lent_rounds, job.forked_at - 1)
    with _threads(job, journal, session) as pool:
        orchestrator = Orchestrator(job.stages, job.seed, journal, pool, session.watcher)
        for rows in orchestrator.rounds():
            digest, instructions = rows.digest(digest), str(orchestrator.thinker.instructions or "")
            if rows.number in stored:
                if digest != stored[rows.number]:
                    confirm(rows, writer.file.round(rows.number), False)
            elif job.parent and shared.get(rows.number, digest) != digest:
                if job.forked_at == 1:
                    raise InputError("The fork does not start as its parent did. Make a new run, or fork later.")
                raise InputError(f"Round {rows.number} of the parent does not replay. See `careb replay`.")
            else:
                if instructions != told:
                    writer.set(**{f"{INSTRUCTIONS}{rows.number}": instructions})
                writer.add_round(rows, digest)
            told = instructions
            on_round(rows.number)
            if session.stop.is_set() and rows.number < job.stages[1].rounds:
                raise Paused("Interrupted.")
            del rows  # In a crowd they are hundreds of megabytes, which the next round needs.


@contextmanager
def _threads(job: Job, journal: Journal, session: Session) -> Iterator[ThreadPoolExecutor | None]:
    """Threads rather than asyncio, so that a run works unchanged inside a notebook's event loop."""
    if not job.calls_models:
        yield None
        return
    pool = ThreadPoolExecutor(session.limits.concurrency)
    try:
        yield pool
    except KeyboardInterrupt:
        session.note("Stopping once the calls in flight are saved. Press Ctrl-C again to abandon them.")
        raise
    finally:
        journal.halted.set()
        pool.shutdown(cancel_futures=True)
