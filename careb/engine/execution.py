"""Executes a run into its file, whether new, resumed or forked; and replays one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from careb.core.errors import CarebError, InputError, Paused, explain
from careb.core.version import __version__
from careb.engine.journal import Diverged, Journal
from careb.engine.orchestrator import Orchestrator, Stages
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.scenario.definition import models_of
from careb.scenario.description import describe, differences, fingerprint
from careb.store.format import RoundRows
from careb.store.reader import RunFile
from careb.store.writer import RunWriter, exclusive, remove

OnRound = Callable[[int], None]


@dataclass(frozen=True)
class Job:
    stages: Stages
    seed: int
    parent: RunFile | None = None
    forked_at: int = 0

    def meta(self) -> dict[str, Any]:
        last = self.stages[max(self.stages)]
        digests = self.parent.digests() if self.parent else {}
        return {
            "careb": __version__,
            "seed": self.seed,
            "stages": [{"from": start, "scenario": describe(scenario)} for start, scenario in self.stages.items()],
            "parent": {"at": self.forked_at, "digest": digests[self.forked_at - 1]} if self.parent else None,
            "code": fingerprint(last),
            "modules": {m.name: m.title or m.name for scenario in self.stages.values() for m in scenario.modules},
            "state": last.world.state,
            "status": "paused",
            "message": "It is still running, or was cut off.",
        }


def mismatch(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """How the run in a file differs from the one asked for."""
    if [stage["from"] for stage in stored["stages"]] != [stage["from"] for stage in wanted["stages"]]:
        return ["it was not forked at the same round"]
    found = differences(
        {key: stored.get(key) for key in ("seed", "parent")}, {key: wanted[key] for key in ("seed", "parent")}
    )
    for before, after in zip(stored["stages"], wanted["stages"], strict=True):
        found += differences(before["scenario"], after["scenario"])
    return found


def is_finished(stored: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Complete, and made by this very code; else it is re-executed against its record to make sure."""
    return stored["status"] == "complete" and wanted["code"] is not None and stored.get("code") == wanted["code"]


def execute(job: Job, path: Path | None, session: Session, on_round: OnRound) -> RunFile:
    """Run to the end, or raise with the file so far as the error's `partial`."""
    meta = job.meta()
    with exclusive(path) if path else nullcontext():
        stored = _continuable(path, meta) if path and path.exists() else None
        if path and stored and is_finished(stored, meta):
            return RunFile(path)
        writer = RunWriter(path, None if stored else meta)
        try:
            _record(job, writer, session, on_round)
            writer.set(status="complete", message="", code=meta["code"])
        except Diverged as error:
            raise InputError(
                f"{path} was made by code that behaves differently. {error} Restore that code, or choose another --out."
            ) from None
        except (Exception, KeyboardInterrupt) as error:
            reported = _reported(error)
            if not stored or stored["status"] != "complete":
                with suppress(Paused):  # A full disk; the file already says that it was cut off.
                    writer.set(status="paused" if isinstance(reported, Paused) else "failed", message=str(reported))
            if path and isinstance(reported, InputError) and _is_empty(writer.file):
                writer.close()
                remove(path)
            else:
                reported.partial = writer.file
            if reported is error:
                raise
            raise reported from error
        finally:
            writer.close()
        return writer.file


def rounds_done(job: Job, path: Path) -> int:
    """How many rounds of this job the file already holds."""
    return max(RunFile(path).digests(), default=0) if path.exists() and _continuable(path, job.meta()) else 0


def replay(job: Job, file: RunFile, on_round: OnRound) -> None:
    """Re-execute the stored rounds with no model, and raise `Diverged` at the first difference."""
    stored, digest = file.digests(), ""
    rounds = Orchestrator(job.stages, job.seed, Journal(file, None, Session(Limits())), None).rounds()
    try:
        for _, rows in zip(stored, rounds, strict=False):
            recorded = file.round(rows.number)
            if recorded.digest(digest) != stored.get(rows.number):
                raise Diverged(f"The tables of round {rows.number} were changed after the run.")
            digest = rows.digest(digest)
            _confirm(rows, recorded, digest == stored[rows.number])
            on_round(rows.number)
    except Exception as error:
        if isinstance(error, CarebError):
            raise
        raise _reported(error) from error
    if file.meta()["status"] == "complete" and len(stored) != job.stages[1].rounds + 1:
        raise Diverged("The run calls itself complete, but rounds are missing from it.")


def _continuable(path: Path, wanted: dict[str, Any]) -> dict[str, Any] | None:
    """The meta of the same run, to be continued; None if the file holds nothing to lose."""
    try:
        file = RunFile(path)
    except InputError as error:
        raise InputError(f"{str(error).split('. ')[0]}, and is left as it is. Choose another --out.") from None
    stored = file.meta()
    if not (found := mismatch(stored, wanted)):
        return stored
    if _is_empty(file):  # As after a mistyped model name.
        return None
    raise InputError(f"{path} holds a different run: {'; '.join(found[:3])}. Choose another --out.")


def _is_empty(file: RunFile) -> bool:
    replies = file.query("SELECT 1 FROM calls WHERE status NOT IN ('error', 'rejected') LIMIT 1")
    return not replies and max(file.digests(), default=0) == 0


def _record(job: Job, writer: RunWriter, session: Session, on_round: OnRound) -> None:
    stored, digest = writer.file.digests(), ""
    shared = {n: d for n, d in job.parent.digests().items() if n < job.forked_at} if job.parent else {}
    journal = Journal(writer.file, writer, session, job.parent, shared_rounds=job.forked_at - 1)
    with _threads(job, journal, session) as pool:
        for rows in Orchestrator(job.stages, job.seed, journal, pool).rounds():
            digest = rows.digest(digest)
            if rows.number in stored:
                if digest != stored[rows.number]:
                    _confirm(rows, writer.file.round(rows.number), False)
            elif job.parent and shared.get(rows.number, digest) != digest:
                raise InputError(f"Round {rows.number} of the parent does not replay. See `careb replay`.")
            else:
                writer.add_round(rows, digest)
            on_round(rows.number)
            if session.stop.is_set() and rows.number < job.stages[1].rounds:
                raise Paused("Interrupted.")


@contextmanager
def _threads(job: Job, journal: Journal, session: Session) -> Iterator[ThreadPoolExecutor | None]:
    """Threads rather than asyncio, so that a run works unchanged inside a notebook's event loop."""
    if not any(map(models_of, job.stages.values())):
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


def _confirm(rows: RoundRows, recorded: RoundRows, same_digest: bool) -> None:
    for step, old in zip(rows.steps, recorded.steps, strict=False):
        if (step.mode == "model" and (step.agent, step.output) != (old.agent, old.output)) or (
            not same_digest and step.output != old.output
        ):
            raise Diverged(f"{step.agent}'s {step.step} in round {step.round} is not the one recorded.")
    if not same_digest:
        raise Diverged(f"The events or measures of round {rows.number} are not those recorded.")


def _reported(error: BaseException) -> CarebError:
    if isinstance(error, KeyboardInterrupt):
        return Paused("Interrupted.")
    return error if isinstance(error, CarebError) else CarebError(f"The scenario raised {explain(error)}")
