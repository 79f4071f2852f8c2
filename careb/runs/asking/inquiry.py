"""Puts questions to the models of a finished run. Their replies have a journal of their own in the run's file."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel

from careb.core.errors import InputError, Paused
from careb.engine.estimate import Counter, Estimate
from careb.engine.journal import Journal, ModelQuestion, request_hash
from careb.engine.session import Session, Stopped
from careb.metrics.tables import Tables
from careb.scenario.files import is_recording
from careb.store.format import Address, CallRow, InquiryRow
from careb.store.reader import RunFile
from careb.store.writer import OnCall, RunWriter, exclusive

TABLE = "inquiry_calls"
Replies = dict[Address, list[CallRow]]
_REFUSAL = ContextVar("refusal", default="")


@contextmanager
def refusing_calls(reason: str) -> Iterator[None]:
    """Meanwhile only stored answers are given, as to code that no budget covers."""
    token = _REFUSAL.set(reason)
    try:
        yield
    finally:
        _REFUSAL.reset(token)


class Inquiry:
    """One interview or explanation. It writes only when it has something new, so asking again needs no write access.

    In a dry run it counts the questions that the journal lacks, and their rules stand in for the answers.
    `shared` holds the replies that other runs got. It takes any that answer the same request, and adds its own.
    """

    def __init__(
        self,
        file: RunFile,
        session: Session,
        dry_run: bool = False,
        shared: Replies | None = None,
        counter: Counter | None = None,
        on_call: OnCall | None = None,
    ) -> None:
        if session.limits.fallback:
            raise InputError("A stand-in would say nothing of the agent. Leave out --fallback, or raise --attempts.")
        self.file, self.session, self.dry_run = file, session, dry_run
        self._counter = counter or Counter()
        self._shared = {} if shared is None else shared
        self._on_call = on_call
        self._calls: Replies = {}
        self._writer: RunWriter | None = None
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._open, suppress(Paused):
            if self._writer:
                self._writer.add_inquiries([])  # It saves how each reply was read.

    @property
    def calls(self) -> int:
        """Those behind the answers so far, whenever they were made."""
        return sum(map(len, self._calls.values()))

    @property
    def own_calls(self) -> int:
        """Those of them that no other run paid for."""
        return sum(not call.inherited for calls in self._calls.values() for call in calls)

    def estimate(self) -> Estimate:
        return self._counter.estimate()

    def answers(self, questions: Sequence[ModelQuestion]) -> list[BaseModel]:
        """To questions of one round, in their order."""
        wanted = [addressed(question) for question in questions]
        found, lacking = self._recorded(wanted)
        if self.dry_run:
            found |= {question.address: self._count(question) for question in lacking}
        elif lacking:
            found |= self._call(lacking)
        return [found[question.address] for question in wanted]

    def check(self, questions: Sequence[ModelQuestion]) -> None:
        """Refuse now what would keep these from being answered."""
        if not self.dry_run and (lacking := self._recorded([addressed(question) for question in questions])[1]):
            self._connect(lacking)
            refuse_read_only(self.file, "store new answers")

    def keep(self, rows: Sequence[InquiryRow]) -> None:
        """Store the results, for the run's tables and the viewer."""
        stored = {row.key: row for row in self.file.select("inquiries")}
        new = [row for row in rows if row.key not in stored]
        # Another machine may round a stored result otherwise, which is no reason to refuse a read-only run.
        revised = [row for row in rows if stored.get(row.key, row) != row and not _is_read_only(self.file)]
        if (new or revised) and not self.dry_run:
            self._writing().add_inquiries(rows)

    def take_over(self, shorter: RunFile) -> None:
        """Copy what was asked of a run with the same history, so that none of it is lost or paid for again."""
        known = {call[:5] for call in self.file.select(TABLE)}
        for call in shorter.select(TABLE):
            if call[:5] not in known:
                self._writing().add_call(call)
        self.keep(shorter.select("inquiries"))

    def _recorded(self, questions: Sequence[ModelQuestion]) -> tuple[dict[Address, BaseModel], list[ModelQuestion]]:
        """The answers that the journal has, and the questions that it lacks."""
        distinct = {question.address: question for question in questions}
        found: dict[Address, BaseModel] = {}
        if distinct:
            recorded = _Journal(self.file, None, self.session, questions[0].address.round, {})
            for address, question in distinct.items():
                with suppress(Stopped):
                    found[address] = self._answer(recorded, question)
        return found, [question for address, question in distinct.items() if address not in found]

    def _count(self, question: ModelQuestion) -> BaseModel:
        if question.address in self._shared:
            return question.rule()
        self._shared[question.address] = []
        plain = question.address._replace(step=question.address.step.rpartition(" ")[0])
        return self._counter.count(replace(question, address=plain))

    def _answer(self, journal: Journal, question: ModelQuestion) -> BaseModel:
        question = replace(question, calls=[])
        answer, _ = journal.answer(question)
        self._calls[question.address] = self._shared[question.address] = question.calls
        return answer

    def _connect(self, questions: Sequence[ModelQuestion]) -> None:
        if reason := _REFUSAL.get():
            raise InputError(reason)
        for question in questions:
            self.session.client(question.model)

    def _call(self, questions: Sequence[ModelQuestion]) -> dict[Address, BaseModel]:
        self._connect(questions)  # A model that cannot be reached is refused before the file is touched.
        journal = _Journal(self.file, self._writing(), self.session, questions[0].address.round, self._shared)
        pool = ThreadPoolExecutor(self.session.limits.concurrency)
        try:
            futures = {question.address: pool.submit(self._answer, journal, question) for question in questions}
            wait(futures.values())
        except KeyboardInterrupt:
            raise Paused("Interrupted.") from None
        finally:
            journal.halted.set()
            pool.shutdown(cancel_futures=True)
        errors = [error for future in futures.values() if (error := future.exception())]
        if errors:
            raise next((error for error in errors if not isinstance(error, Stopped)), errors[0])
        return {address: future.result() for address, future in futures.items()}

    def _writing(self) -> RunWriter:
        if self._writer is None:
            path = self.file.path
            if path is not None:
                refuse_read_only(self.file, "store new answers")
                self._open.enter_context(exclusive(path, "Wait for it"))
            self._writer = RunWriter(path, None, self._on_call, journal=TABLE, memory=self.file.memory)
            self._open.callback(self._writer.close)
        return self._writer


def refuse_read_only(file: RunFile, purpose: str) -> None:
    if _is_read_only(file):
        fix = "Copy it to a folder of yours, and use the copy."
        raise InputError(f"{file.path} is read-only, so it cannot {purpose}. {fix}")


def _is_read_only(file: RunFile) -> bool:
    """The permission bits count too, since an administrator could write in spite of them."""
    if file.path is None:
        return False
    places = (file.path.resolve(), file.path.resolve().parent)
    return is_recording(file.path) or not all(os.access(one, os.W_OK) and one.stat().st_mode & 0o222 for one in places)


class _Journal(Journal):
    missing = Stopped
    remedy = ""

    def __init__(self, file: RunFile, writer: RunWriter | None, session: Session, number: int, lent: Replies) -> None:
        super().__init__(file, writer, session, shared_rounds=-1)  # Not even round 0 has to be borrowed.
        self._own, self._cached, self._live = file.calls(number, TABLE), lent, writer is not None

    def _named(self, address: Address) -> str:
        return str(address._replace(step=address.step.rpartition(" ")[0]))


def addressed(question: ModelQuestion) -> ModelQuestion:
    """Its address holds its request's hash, so that the same question always finds the same reply."""
    step = f"{question.address.step} {request_hash(question, question.request)[:16]}"
    return replace(question, address=question.address._replace(step=step))


def stored_results(tables: Tables, kind: str, agent: str | None) -> list[dict[str, Any]]:
    """The stored interview answers or explanations, each with its round and agent."""
    rows = tables.rows("inquiries", "kind = ? AND agent = COALESCE(?, agent)", (kind, agent))
    values = tables.parsed(row.value for row in rows)
    if not all(isinstance(value, dict) for value in values):
        raise tables.file.damaged("a stored answer is incomplete")
    return [{"round": row.round, "agent": row.agent} | value for row, value in zip(rows, values, strict=True)]
