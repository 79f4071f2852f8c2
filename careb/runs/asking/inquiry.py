"""What interviews and `why` share: rewinding a run, and calling its models with a journal of their own."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from careb.core.errors import CarebError, InputError, Paused, reported
from careb.core.model import Model, as_model
from careb.engine.estimate import Counter, Estimate
from careb.engine.job import Job
from careb.engine.journal import Diverged, Journal, ModelQuestion, Unusable, request_hash
from careb.engine.orchestrator import Orchestrator
from careb.engine.replay import OnRound
from careb.engine.session import Session, Stopped, Watcher
from careb.engine.turn import Observer
from careb.llm.budget import Limits
from careb.metrics.tables import Tables
from careb.runs.model_options import ModelOverride
from careb.scenario.shipped import is_recording
from careb.store.format import Address, CallRow, InquiryRow
from careb.store.reader import RunFile
from careb.store.writer import OnCall, RunWriter, exclusive

TABLE = "inquiry_calls"
UNSIGNED = "0.2.0"
"""The release of a stored result that names none."""
Replies = dict[Address, list[CallRow]]
_REFUSAL = ContextVar("refusal", default="")
DECLINED = "declined"


class Declined(BaseModel):
    """No usable answer came. A question that has this as its default may go unanswered, and is not asked again."""


@contextmanager
def refusing_calls(reason: str) -> Iterator[None]:
    """Within it, an inquiry gives stored answers and makes no call. It is for code that no budget covers."""
    token = _REFUSAL.set(reason)
    try:
        yield
    finally:
        _REFUSAL.reset(token)


class Inquiry:
    """The model calls of one interview or explanation, journaled in the run's `inquiry_calls` table.

    It writes only when it has something new, so asking again needs no write access. In a dry run it counts the
    questions that the journal lacks, and their rules stand in for the answers. `cache` holds the replies that other
    runs got. It takes any that answer the same request, and adds its own.
    """

    def __init__(
        self,
        file: RunFile,
        session: Session,
        dry_run: bool = False,
        cache: Replies | None = None,
        counter: Counter | None = None,
        on_call: OnCall | None = None,
    ) -> None:
        refuse_fallback(session.limits)
        self.file, self.session, self.dry_run = file, session, dry_run
        self._counter = counter or Counter()
        self._cache = {} if cache is None else cache
        self._on_call = on_call
        self._calls: Replies = {}
        self._answered = False
        self._writer: RunWriter | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._stack, suppress(Paused):
            if self._writer:
                self._writer.add_inquiries([])  # It saves how each reply was read.

    @property
    def calls(self) -> int:
        """The number of calls behind the answers so far, whether they were made now or earlier."""
        return sum(map(len, self._calls.values()))

    @property
    def own_calls(self) -> int:
        """The number of those calls that no other run paid for."""
        return sum(not call.inherited for calls in self._calls.values() for call in calls)

    def calls_for(self, question: ModelQuestion) -> list[CallRow]:
        """Every attempt behind an answer that it has given."""
        return self._calls.get(with_request_hash(question).address, [])

    def estimate(self) -> Estimate:
        return self._counter.estimate()

    def answers(self, questions: Sequence[ModelQuestion]) -> list[BaseModel]:
        """The answers to questions of one round, in their order."""
        wanted = [with_request_hash(question) for question in questions]
        found, lacking = self._recorded(wanted)
        if self.dry_run:
            found |= {question.address: self._count(question) for question in lacking}
        elif lacking:
            found |= self._call(lacking)
        return [found[question.address] for question in wanted]

    def check(self, questions: Sequence[ModelQuestion]) -> None:
        """Raise now if these questions need a model that cannot be reached, or a file that cannot be written."""
        if not self.dry_run and (lacking := self._recorded([with_request_hash(question) for question in questions])[1]):
            self._connect(lacking)
            refuse_read_only(self.file, "store new answers")

    def store(self, rows: Sequence[InquiryRow]) -> None:
        """Store the results, for the run's tables and the viewer."""
        stored = {row.key: row for row in self.file.select("inquiries")}
        new = [row for row in rows if row.key not in stored]
        # Another machine may round a stored result otherwise, which is no reason to refuse a read-only run.
        revised = [row for row in rows if stored.get(row.key, row) != row and not _is_read_only(self.file)]
        if (new or revised) and not self.dry_run:
            self._open_writer().add_inquiries(rows)

    def copy_from(self, shorter: RunFile) -> None:
        """Copy what was asked of a run with the same history, so that none of it is lost or paid for again."""
        known = {call[:5] for call in self.file.select(TABLE)}
        for call in shorter.select(TABLE):
            if call[:5] not in known:
                self._open_writer().add_call(call)
        self.store(shorter.select("inquiries"))

    def _recorded(self, questions: Sequence[ModelQuestion]) -> tuple[dict[Address, BaseModel], list[ModelQuestion]]:
        """The answers that the journal has, and the questions that it lacks."""
        distinct = {question.address: question for question in questions}
        found: dict[Address, BaseModel] = {}
        if distinct:
            recorded = _InquiryJournal(self.file, None, self.session, questions[0].address.round, {})
            declined = {row.key for row in self.file.select("inquiries", "kind = ?", [DECLINED])}
            for address, question in distinct.items():
                try:
                    found[address] = self._answer(recorded, question)
                except Stopped:
                    if _declined_row(address).key in declined:
                        found[address] = Declined()
        return found, [question for address, question in distinct.items() if address not in found]

    def _count(self, question: ModelQuestion) -> BaseModel:
        if question.address in self._cache:
            return question.rule()
        self._cache[question.address] = []
        return self._counter.count(replace(question, address=_without_hash(question.address)))

    def _answer(self, journal: Journal, question: ModelQuestion) -> BaseModel:
        question = replace(question, calls=[])
        try:
            answer, _ = journal.answer(question)
        finally:  # Replies that gave no answer were paid for too.
            if question.calls:
                self._calls[question.address] = question.calls
        self._cache[question.address] = question.calls
        self._answered = True
        return answer

    def _connect(self, questions: Sequence[ModelQuestion]) -> None:
        if reason := _REFUSAL.get():
            raise InputError(reason)
        for question in questions:
            self.session.client(question.model)

    def _call(self, questions: Sequence[ModelQuestion]) -> dict[Address, BaseModel]:
        self._connect(questions)  # A model that cannot be reached is refused before the file is touched.
        journal = _InquiryJournal(self.file, self._open_writer(), self.session, questions[0].address.round, self._cache)
        pool = ThreadPoolExecutor(self.session.limits.concurrency)
        try:
            futures = {question.address: pool.submit(self._answer, journal, question) for question in questions}
            wait(futures.values())
        except KeyboardInterrupt:
            raise Paused("Interrupted.") from None
        finally:
            journal.halted.set()
            pool.shutdown(cancel_futures=True)
        errors = {address: error for address, future in futures.items() if (error := future.exception())}
        # Where several are asked and none can answer anything, the trouble is the model's, and a pause says so.
        tolerated = self._answered or len({address.agent for address in futures}) == 1
        declined = {address for address, error in errors.items() if tolerated and isinstance(error, _NoAnswer)}
        self.store([_declined_row(address) for address in futures if address in declined])
        if others := [error for address, error in errors.items() if address not in declined]:
            first = min(others, key=lambda error: (isinstance(error, _NoAnswer), isinstance(error, Stopped)))
            raise Unusable(str(first)) if isinstance(first, _NoAnswer) else first
        return {address: Declined() if address in declined else future.result() for address, future in futures.items()}

    def _open_writer(self) -> RunWriter:
        if self._writer is None:
            path = self.file.path
            if path is not None:
                refuse_read_only(self.file, "store new answers")
                self._stack.enter_context(exclusive(path, "Wait for it"))
            self._writer = RunWriter(path, None, self._on_call, journal=TABLE, memory=self.file.memory)
            self._stack.callback(self._writer.close)
        return self._writer


def refuse_fallback(limits: Limits) -> None:
    if limits.fallback:
        raise InputError("A stand-in would say nothing of the agent. Leave out --fallback, or raise --attempts.")


def refuse_read_only(file: RunFile, purpose: str) -> None:
    if _is_read_only(file):
        fix = "Copy it to a folder of yours, and use the copy. `careb why` and `interview` do that with --copy FILE."
        raise InputError(f"{file.path} is read-only, so it cannot {purpose}. {fix}")


def is_copy(path: Path, original: RunFile) -> bool:
    """Whether the file holds that same run, whatever either has been asked since."""
    with suppress(InputError):
        files = (RunFile(path), original)
        theirs, own = ((file.meta().seed, file.meta().stages, file.digests()) for file in files)
        return theirs == own
    return False


def _is_read_only(file: RunFile) -> bool:
    """The permission bits count too, since an administrator could write in spite of them."""
    if file.path is None:
        return False
    places = (file.path.resolve(), file.path.resolve().parent)
    return is_recording(file.path) or not all(os.access(one, os.W_OK) and one.stat().st_mode & 0o222 for one in places)


def _declined_row(address: Address) -> InquiryRow:
    return InquiryRow(json.dumps([DECLINED, *address]), DECLINED, address.round, "", "{}")


class _NoAnswer(Exception):
    """Unlike `Unusable`, it does not halt the other questions."""


class _InquiryJournal(Journal):
    missing = Stopped
    remedy = ""

    def __init__(self, file: RunFile, writer: RunWriter | None, session: Session, number: int, cache: Replies) -> None:
        super().__init__(file, writer, session, shared_rounds=-1)  # Not even round 0 has to be borrowed.
        self._own, self._cached, self._live = file.calls(number, TABLE), cache, writer is not None

    def _answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        try:
            return super()._answer(question)
        except Unusable as error:
            if isinstance(question.default, Declined):
                raise _NoAnswer(str(error)) from None
            raise

    def _named(self, address: Address) -> str:
        return str(_without_hash(address))


def with_request_hash(question: ModelQuestion) -> ModelQuestion:
    """The question with its request's hash in its address, so that it always finds the same reply."""
    step = f"{question.address.step} {request_hash(question, question.request)[:16]}"
    return replace(question, address=question.address._replace(step=step))


def _without_hash(address: Address) -> Address:
    return address._replace(step=address.step.rpartition(" ")[0])


def stored_results(tables: Tables, kind: str, agent: str | None) -> list[dict[str, Any]]:
    """The stored interview answers or explanations, each with its round and agent."""
    rows = tables.rows("inquiries", "kind = ? AND agent = COALESCE(?, agent)", (kind, agent))
    values = tables.parsed(row.value for row in rows)
    if not all(isinstance(value, dict) for value in values):
        raise tables.file.damaged("a stored answer is incomplete")
    return [
        {"round": row.round, "agent": row.agent} | value | {"careb": str(value.get("careb", UNSIGNED))}
        for row, value in zip(rows, values, strict=True)
    ]


def stored_keys(tables: Tables, kind: str) -> list[list[Any]]:
    """What was asked for, in the order of `stored_results`."""
    keys = tables.parsed(row.key for row in tables.rows("inquiries", "kind = ?", (kind,)))
    if not all(isinstance(key, list) and len(key) >= (6 if kind == "why" else 8) for key in keys):
        raise tables.file.damaged("a stored answer is incomplete")
    return list(keys)


def model_named(override: ModelOverride) -> str | None:
    """Who is to answer, as a stored result names it."""
    model = None if override.model is None else as_model(override.model)
    return model.name if isinstance(model, Model) else model


def as_stored(release: str) -> str:
    """What is said of a result that is only shown."""
    return (
        f"careb {release:.20} made this result. It is shown as stored, since this release does not reproduce the run."
    )


def rewind(
    job: Job,
    file: RunFile,
    last: int,
    on_round: OnRound = lambda number: None,
    watcher: Watcher | None = None,
    observer: Observer | None = None,
    prepare: Callable[[Orchestrator], None] = lambda society: None,
) -> Orchestrator:
    """Replay a run to the end of round `last`, checking each digest, so that its minds are as they then were."""
    stored, digest = file.digests(), ""
    orchestrator = Orchestrator(job.stages, job.seed, Journal(file, None, Session(Limits())), None, watcher, observer)
    prepare(orchestrator)
    with reporting_errors(file):
        for rows in orchestrator.rounds():
            digest = rows.digest(digest)
            if digest != stored[rows.number]:
                raise Diverged(f"Round {rows.number} is not the one recorded.")
            on_round(rows.number)
            if rows.number == last:
                return orchestrator
        raise Diverged(f"It ends before round {last}.")


@contextmanager
def reporting_errors(file: RunFile) -> Iterator[None]:
    """Turn whatever the user's code raises into a one-line error."""
    try:
        yield
    except Diverged as error:
        raise InputError(
            f"{file.path or 'The run'} does not replay, so its minds cannot be rebuilt. {error} "
            "Give --scenario FILE the code as it was when it made the run."
        ) from None
    except CarebError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        raise reported(error) from error
