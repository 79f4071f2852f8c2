"""Re-executes a stored run with no model, and names the first difference."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel

from careb.core.errors import CarebError, InputError, reported
from careb.core.version import __version__, not_reproduced
from careb.engine.job import Job
from careb.engine.journal import Diverged, Journal, ModelQuestion
from careb.engine.orchestrator import Orchestrator
from careb.engine.session import Session, Stopped
from careb.llm.budget import Limits
from careb.store.format import ONE_CALL, Address, RoundRows, StepRow, dump, rounded, step_name
from careb.store.reader import RunFile

OnRound = Callable[[int], None]


class _Edited(Diverged):
    """The file itself is not as it was written, whichever release reads it."""


def confirm_release(job: Job, file: RunFile) -> None:
    """An earlier release's run is executed again only if this release gives every request and round of it."""
    if file.release() != __version__ and not job.release_confirmed:
        replay_earlier_release(job, file, lambda number: None)


def replay_earlier_release(job: Job, file: RunFile, on_round: OnRound) -> None:
    """As `replay`, but a difference is put down to the release, and the error says how to get that one."""
    job = job.shortened_to(file.meta())
    try:
        replay(job, file, on_round)
        if file.meta().status != "complete":
            confirm_continuable(job, file)
    except _Edited:
        raise
    except CarebError as error:
        own = " If it uses code of yours that has changed since, restore that." if job.has_own_code else ""
        raise not_reproduced(file.path, file.release(), f"{error}{own}") from None


def replay(job: Job, file: RunFile, on_round: OnRound) -> None:
    """Re-execute the stored rounds with no model, and raise `Diverged` at the first difference."""
    stored, digest = file.digests(), ""
    rounds = Orchestrator(job.stages, job.seed, answers := _Recorded(file), None).rounds()
    try:
        for number in stored:
            recorded = file.round(number)
            if not _has_digest(recorded, digest, stored[number]):
                raise _Edited(f"The tables of round {number} were changed after the run.")
            answers.outputs = {Address(*step[:4]): step.output for step in recorded.steps}
            if (rows := next(rounds, None)) is None:
                raise Diverged(f"The run holds round {number}, which its scenario lacks.")
            digest = rows.digest(digest)
            confirm(rows, recorded, digest == stored[number])
            on_round(number)
    except Exception as error:
        if isinstance(error, CarebError):
            raise
        raise reported(error) from error


def confirm_extensible(job: Job, file: RunFile, session: Session) -> None:
    """Refuse unless the stored rounds are those with which this longer run begins."""
    try:
        confirm_continuable(job, file, same_facts=True)
    except Diverged as error:
        cause = "its length was in a prompt or a rule"
        if job.has_own_code and not job.has_code_of(file.meta()):
            cause += ", or your code has changed"
        raise InputError(
            f"{file.path or 'The run'} cannot be extended to {job.stages[1].rounds} rounds, since {cause}. "
            f"{error} It is left as it is; make a new run of that length."
        ) from None
    for ending in file.select("turnover", "kind = 'end'"):
        session.note(f"The world ended this run in round {ending.round}, so there is no round to add.")


def confirm_continuable(job: Job, file: RunFile, same_facts: bool = False) -> None:
    """Raise `Diverged` unless this code gives the stored rounds, and asks for every reply that lies beyond them.

    It writes nothing, so the code that made the run can still go on after a refusal. Otherwise edited code could add
    its own replies to a half-finished batch before it met one of the old code's, and then neither could.
    """
    journal, stored, digest = _Unfinished(file), file.digests(), ""
    last = max([*stored, *(address.round for address in journal.unasked)], default=0)
    try:
        # With a pool, a turn that lacks a reply stops alone, and the others of its batch are still taken.
        with ThreadPoolExecutor(1) as pool:
            for rows in Orchestrator(job.stages, job.seed, journal, pool).rounds():
                digest = rows.digest(digest)
                if stored.pop(rows.number, digest) != digest:
                    confirm(rows, file.round(rows.number), False)
                if same_facts:
                    _confirm_facts(rows, file)
                if rows.number == last:
                    break
    except Stopped as lacking:
        if stored:
            raise Diverged(str(lacking)) from None
    except Diverged:
        raise
    except Exception as error:
        if stored or journal.unasked:  # Past the record, the run itself meets the failure and reports it.
            raise Diverged(f"{reported(error)}") from error
    if journal.unasked:
        raise Diverged(f"It does not ask for {min(journal.unasked)}, which is recorded.")


class _Unfinished(Journal):
    """Answers what it can, and notes which replies beyond the finished rounds nobody asks for."""

    missing = Stopped

    def __init__(self, file: RunFile) -> None:
        super().__init__(file, None, Session(Limits()))
        finished = max(file.digests(), default=0)
        replies = file.select("calls", "round > ? AND status NOT IN ('error', 'rejected')", [finished])
        self.unasked = {Address(*call[:4]) for call in replies}

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        self.unasked.discard(question.address)
        return super().answer(question)


class _Recorded:
    """The journal's answers, checked as they are given, so that an edited reply is named and not what follows it."""

    def __init__(self, file: RunFile) -> None:
        self._journal = Journal(file, None, Session(Limits()))
        self.outputs: dict[Address, str] = {}

    def begin_round(self, number: int) -> None:
        self._journal.begin_round(number)

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        answer, mode = self._journal.answer(question)
        is_joint = step_name(question.address.step) == ONE_CALL  # Its parts are confirmed as the modules' steps.
        if not is_joint and not _same_output(dump(answer), self.outputs.get(question.address, "")):
            raise Diverged(f"The reply for {question.address} does not give the answer recorded.")
        return answer, mode


def confirm(rows: RoundRows, recorded: RoundRows, same_digest: bool) -> None:
    """Raise `Diverged` at the first difference between a round just executed and its record."""
    for step, old in zip(rows.steps, recorded.steps, strict=False):
        if not _same_step(step, old):
            raise Diverged(f"{Address(*step[:4])} is not the one recorded.")
    if not same_digest:
        raise Diverged(f"The events or measures of round {rows.number} are not those recorded.")
    if len(rows.steps) != len(recorded.steps):
        raise Diverged(f"Round {rows.number} has {len(rows.steps)} steps, and {len(recorded.steps)} are recorded.")


def _confirm_facts(rows: RoundRows, file: RunFile) -> None:
    """A rule may have been shown something else and answered alike, which the digest does not tell."""
    for step, old in zip(rows.steps, file.select("steps", "round = ?", [rows.number]), strict=False):
        if step.input != old.input:
            now, then = rounded(step.input), rounded(old.input)
            if any(now.get(key) != then.get(key) for key in ("facts", "sees")):
                raise Diverged(f"What is shown for {Address(*step[:4])} is not what was recorded.")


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
