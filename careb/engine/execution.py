"""Executes a run into its file, whether new, resumed or forked; and replays one."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from careb.core.errors import CarebError, InputError, Paused, explain
from careb.core.version import __version__
from careb.engine.journal import Diverged, Journal, Question
from careb.engine.orchestrator import Orchestrator, Stages
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.scenario.definition import models_of
from careb.scenario.description import describe, differences, fingerprint
from careb.store.format import Address, RoundRows, StepRow, dump, rounded
from careb.store.reader import RunFile
from careb.store.writer import RunWriter, exclusive, has_log, remove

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
    if path and _finished(path, _continuable(job, path, meta), meta):  # Before any lock is made beside it.
        return RunFile(path)
    with exclusive(path) if path else nullcontext():
        stored = _continuable(job, path, meta) if path else None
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
            earlier = stored is not None and stored["status"] == "complete"  # It is not what just failed.
            if not earlier:
                with suppress(Paused):  # A full disk; the file already says that it was cut off.
                    writer.set(status="paused" if isinstance(reported, Paused) else "failed", message=str(reported))
            if path and isinstance(reported, InputError) and _is_empty(writer.file):
                writer.close()
                remove(path)
            elif not earlier:
                reported.partial = writer.file
            if reported is error:
                raise
            raise reported from error
        finally:
            writer.close()
        return writer.file


def rounds_done(job: Job, path: Path) -> int:
    """How many rounds of this job the file already holds."""
    return max(RunFile(path).digests(), default=0) if _continuable(job, path, job.meta()) else 0


def replay(job: Job, file: RunFile, on_round: OnRound) -> None:
    """Re-execute the stored rounds with no model, and raise `Diverged` at the first difference."""
    status, stored, digest = file.meta()["status"], file.digests(), ""
    rounds = Orchestrator(job.stages, job.seed, answers := _Recorded(file), None).rounds()
    try:
        for number in stored:
            recorded = file.round(number)
            if not _has_digest(recorded, digest, stored[number]):
                raise Diverged(f"The tables of round {number} were changed after the run.")
            answers.outputs = {Address(*step[:4]): step.output for step in recorded.steps}
            if (rows := next(rounds, None)) is None:
                raise Diverged(f"The run holds round {number}, which its scenario lacks.")
            digest = rows.digest(digest)
            _confirm(rows, recorded, digest == stored[number])
            on_round(number)
    except Exception as error:
        if isinstance(error, CarebError):
            raise
        raise _reported(error) from error
    if status == "complete" and len(stored) != job.stages[1].rounds + 1:
        raise Diverged("The run calls itself complete, but rounds are missing from it.")


class _Recorded:
    """The journal's answers, checked as they are given, so that an edited reply is named and not what follows it."""

    def __init__(self, file: RunFile) -> None:
        self._journal = Journal(file, None, Session(Limits()))
        self.outputs: dict[Address, str] = {}

    def begin_round(self, number: int) -> None:
        self._journal.begin_round(number)

    def answer(self, question: Question) -> tuple[BaseModel, str]:
        answer, mode = self._journal.answer(question)
        if not _same_output(dump(answer), self.outputs.get(question.address, "")):
            raise Diverged(f"The reply for {question.address} does not give the answer recorded.")
        return answer, mode


def _finished(path: Path, stored: dict[str, Any] | None, wanted: dict[str, Any]) -> bool:
    return stored is not None and is_finished(stored, wanted) and not has_log(path)


def _continuable(job: Job, path: Path, wanted: dict[str, Any]) -> dict[str, Any] | None:
    """The meta of the same run, to be continued; None if there is no file, or it holds nothing to lose."""
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long.)
        return None
    if job.parent and job.parent.path and path.samefile(job.parent.path):
        raise InputError(f"{path} is the run being forked, and is left as it is. Choose another --out.")
    try:
        file = RunFile(path)
    except InputError as error:
        raise InputError(f"{str(error).rpartition('. ')[0]}. It is left as it is; choose another --out.") from None
    stored = file.meta()
    if not (found := mismatch(stored, wanted)):
        return stored
    if _is_empty(file):  # As after a mistyped model name.
        return None
    raise InputError(f"{path} holds a different run: {'; '.join(found[:3])}. Choose another --out.")


def _is_empty(file: RunFile) -> bool:
    """It holds no reply and no round of its own. What a fork shares is still in its parent."""
    own = "SELECT 1 FROM calls WHERE status NOT IN ('error', 'rejected') AND NOT inherited LIMIT 1"
    first_own_round = (file.meta().get("parent") or {}).get("at", 1)
    return not file.query(own) and max(file.digests(), default=0) < first_own_round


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
                if job.forked_at == 1:
                    raise InputError("The fork does not start as its parent did. Make a new run, or fork later.")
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
        if not _same_step(step, old):
            raise Diverged(f"{Address(*step[:4])} is not the one recorded.")
    if not same_digest:
        raise Diverged(f"The events or measures of round {rows.number} are not those recorded.")
    if len(rows.steps) != len(recorded.steps):
        raise Diverged(f"Round {rows.number} has {len(rows.steps)} steps, and {len(recorded.steps)} are recorded.")


def _same_step(step: StepRow, old: StepRow) -> bool:
    return step[:5] == old[:5] and _same_output(step.output, old.output)


def _same_output(output: str, recorded: str) -> bool:
    try:
        return output == recorded or bool(rounded(output) == rounded(recorded))
    except (ValueError, RecursionError):
        return False


def _has_digest(rows: RoundRows, previous: str, digest: str) -> bool:
    try:
        return rows.digest(previous) == digest
    except (ValueError, RecursionError):
        return False


def _reported(error: BaseException) -> CarebError:
    if isinstance(error, KeyboardInterrupt):
        return Paused("Interrupted.")
    return error if isinstance(error, CarebError) else CarebError(f"The scenario raised {explain(error)}")
