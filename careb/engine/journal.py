"""The journal: every reply is written down before it is read, and is never asked for twice.

Resume, replay and fork all re-execute the scenario; they differ only in where replies may come from.
"""

import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from careb.core.errors import CarebError, InputError, Paused
from careb.core.model import Model
from careb.core.seeds import seed_for
from careb.core.templates import Templates
from careb.engine.calling import Caller
from careb.engine.session import Session
from careb.formatting.text import count
from careb.llm.budget import Spent
from careb.llm.dialect import recorded_dialects
from careb.llm.parsing import CUT_OFF, Unreadable, parse_reply
from careb.llm.prompt import retry_messages
from careb.llm.request import Request
from careb.store.format import Address, CallRow
from careb.store.reader import RunFile
from careb.store.writer import RunWriter

_NO_REPLY = ("error", "rejected")


@dataclass(frozen=True)
class ModelQuestion:
    address: Address
    model: Model
    request: Request
    answer: type[BaseModel]
    rule: Callable[[], BaseModel]
    default: BaseModel | None
    options: Any
    """Those of the model's options that are part of the run."""
    templates: Templates
    exact_totals: bool
    calls: list[CallRow] = field(default_factory=list)
    """The attempts so far, which the journal adds as it reads them."""


class Answers(Protocol):
    def begin_round(self, number: int) -> None: ...

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        """The answer, and the mode to record for it."""


class Diverged(CarebError):
    """Re-execution does not match the record."""


class Unusable(Paused):
    """One question got no usable answer. Other runs of a study may fare better."""


class Journal:
    """With no writer it replays. A `lender`, such as a fork's parent, answers any request that is the same in both.

    It does so up to round `lent_rounds`, and up to round `shared_rounds` it must.
    """

    missing: type[CarebError] = Diverged
    """What a question raises if it has no reply and may not be sent."""
    remedy = ", or accept a marked stand-in with --fallback rules"

    def __init__(
        self,
        file: RunFile,
        writer: RunWriter | None,
        session: Session,
        lender: RunFile | None = None,
        lent_rounds: int = 0,
        shared_rounds: int = 0,
    ) -> None:
        self.file, self.writer, self.session, self.lender = file, writer, session, lender
        self.halted = threading.Event()
        self._done = max(file.digests(), default=0)
        self._lent_rounds, self._shared_rounds = lent_rounds, shared_rounds
        self._own: dict[Address, list[CallRow]] = {}
        self._lent: dict[Address, list[CallRow]] = {}
        self._live = False
        self._caller = Caller(session, self.halted, self._write)
        for source in filter(None, (file, lender)):
            for model, dialect in recorded_dialects(source).items():
                session.dialects.setdefault(model, dialect)

    def begin_round(self, number: int) -> None:
        self._own = self.file.calls(number)
        self._lent = self.lender.calls(number) if self.lender and number <= self._lent_rounds else {}
        self._live = self.writer is not None and number > self._done

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        try:
            return self._answer(question)
        except (Paused, Diverged) as pause:
            if not isinstance(pause, Spent):
                self.halted.set()
            raise

    def _answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        own, lent = self._own.get(question.address, []), self._lent.get(question.address, [])
        request, problem, attempt, replies, faults = question.request, "", 0, 0, 0
        limits, unusable, cut_off = self.session.limits, 0, False
        while True:
            attempt += 1
            blank = CallRow(*question.address, attempt, request_hash(question, request), question.model.name, "")
            if attempt <= len(own):
                call = own[attempt - 1]
                if call.request != blank.request and call.status not in _NO_REPLY:
                    raise Diverged(f"The request for {question.address} (attempt {attempt}) is not the one recorded.")
            elif not self._live:
                raise self.missing(f"The journal holds no usable reply for {question.address} (attempt {attempt}).")
            elif attempt <= len(lent) and lent[attempt - 1].request == blank.request:
                call = self._write(lent[attempt - 1]._replace(inherited=1))
            elif question.address.round <= self._shared_rounds:
                raise InputError(f"The parent does not replay at {question.address}. See `careb replay`.")
            elif replies >= limits.attempts:
                call = self._give_up(question, blank, replies, problem, cut_off)
            else:
                # Server faults leave the seed alone, so that an outage does not change the answer.
                seed = seed_for(request.seed, unusable + 1) % 2**31
                call, fault = self._caller.call(question.model, replace(request, seed=seed), blank)
                replies += fault is None
                if fault is not None:
                    faults += fault.kind == "passing"
                    self._caller.back_off(question.model, fault, faults)

            question.calls.append(call)
            if call.status == "fallback":
                stand_in = question.default if call.reply == "default" and question.default else question.rule()
                return stand_in, "fallback"
            if call.status not in _NO_REPLY:
                answer, problem = self._read(call, question)
                if answer is not None:
                    return answer, "model"
                unusable += 1
                cut_off = call.finish.lower() in CUT_OFF
                messages = retry_messages(question.request.messages, call.reply, problem, question.templates)
                # A small model copies the numbers that it is shown, so every other attempt starts afresh.
                afresh = question.exact_totals and unusable % 2 == 0
                request = question.request if afresh else replace(question.request, messages=messages)

    def _read(self, call: CallRow, question: ModelQuestion) -> tuple[BaseModel | None, str]:
        # A verdict once recorded stands, so that a later, more tolerant reader still replays this run.
        if call.status == "invalid":
            return None, call.problem
        answer, problem = None, call.problem
        try:
            schema, exact = question.request.schema, question.exact_totals
            answer, repaired, clipped, totals = parse_reply(call.reply, call.finish, question.answer, schema, exact)
            status = "repaired" if repaired else "ok"
            if totals and not exact and call.status == "received" and not self.session.told_of_sums:
                self.session.told_of_sums = True
                self.session.note(f"In a reply, {totals[0]}. To use no such numbers, set exact_totals.")
            problem = "; ".join(filter(None, [problem, *clipped, *totals]))
        except Unreadable as error:
            status, problem = "invalid", question.templates.fill_phrase(error.phrase)
        except ValidationError as error:
            status, problem = "invalid", _rejection(error, question.templates)
        if call.status == "received" and self.writer:
            self.writer.set_status(call, status, problem)
            question.calls[-1] = call._replace(status=status, problem=problem)
        return answer, problem

    def _give_up(self, question: ModelQuestion, blank: CallRow, replies: int, problem: str, cut_off: bool) -> CallRow:
        if fallback := self.session.limits.fallback:
            used = fallback if question.default else "rules"
            return self._write(blank._replace(status="fallback", reply=used, problem=problem))
        fix = "Fork or start anew with --set max_tokens=N" if cut_off else "Raise --attempts"
        if question.calls[-1].finish == "content_filter":
            fix = "The provider's content filter stopped it. Have that filter relaxed"
        raise Unusable(
            f"{question.model.name} gave no usable answer for {self._named(question.address)} "
            f"in {count(replies, 'attempt')}: {problem}. {fix}{self.remedy}."
        )

    def _named(self, address: Address) -> str:
        return str(address)

    def _write(self, call: CallRow) -> CallRow:
        assert self.writer is not None
        self.writer.add_call(call)
        return call


def request_hash(question: ModelQuestion, request: Request) -> str:
    """The prompt spells out the answer's form, so the schema and the output mode add nothing to it."""
    content = [
        question.model.name,
        question.options,
        request.messages,
        request.temperature,
        request.top_p,
        request.max_tokens,
        request.seed,
    ]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _rejection(error: ValidationError, templates: Templates) -> str:
    """What the answer's own validator said. A world words that as it does a label."""
    first = error.errors()[0]
    if first["type"] != "value_error":
        return first["msg"]
    reason = first["msg"].removeprefix("Value error, ")
    return templates.fill("frame.problem.rejected", reason=templates.section("world.label.").get(reason, reason))
