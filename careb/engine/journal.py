"""The journal: every reply is written down before it is read, and is never asked for twice.

Resume, replay and fork all re-execute the scenario; they differ only in where replies may come from.
"""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from careb.core.errors import CarebError, InputError, Paused
from careb.core.model import Model
from careb.core.seeds import seed_for
from careb.core.templates import Templates
from careb.engine.session import Draw, Session, Stopped
from careb.formatting.text import count
from careb.llm.budget import Spent
from careb.llm.dialect import Dialect, as_column
from careb.llm.errors import REJECTIONS
from careb.llm.parsing import CUT_OFF, Unreadable, parse_reply
from careb.llm.prompt import retry_messages
from careb.llm.request import Call, Reply, Request
from careb.store.format import ANSWERED, Address, CallRow, dump
from careb.store.reader import RunFile
from careb.store.writer import RunWriter

_NO_REPLY = ("error", "rejected")
_to_sorted_json = json.JSONEncoder(sort_keys=True).encode


@dataclass(slots=True)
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
    """With no writer it replays. A `cache`, such as a fork's parent, answers any request that is the same in both.

    It does so up to round `cached_rounds`, and up to round `shared_rounds` it must. In a study, the session's `shared`
    replies are looked at next.
    """

    missing: type[CarebError] = Diverged
    """What a question raises if it has no reply and may not be sent."""
    remedy = ", or accept a marked stand-in with --fallback rules"

    def __init__(
        self,
        file: RunFile,
        writer: RunWriter | None,
        session: Session,
        cache: RunFile | None = None,
        cached_rounds: int = 0,
        shared_rounds: int = 0,
    ) -> None:
        self.file, self.writer, self.session = file, writer, session
        self.halted = threading.Event()
        """Set once the run is to make no further call."""
        self._done = max(file.digests(), default=0)
        self._cache, self._cached_rounds, self._shared_rounds = cache, cached_rounds, shared_rounds
        self._own: dict[Address, list[CallRow]] = {}
        self._cached: dict[Address, list[CallRow]] = {}
        self._live = False
        for source in filter(None, (file, cache)):
            for model, dialect in recorded_dialects(source).items():
                session.dialects.setdefault(model, dialect)

    def begin_round(self, number: int) -> None:
        self._own = self.file.calls(number)
        self._cached = self._cache.calls(number) if self._cache and number <= self._cached_rounds else {}
        self._live = self.writer is not None and number > self._done

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        try:
            return self._answer(question)
        except (Paused, Diverged) as pause:
            if not isinstance(pause, Spent):
                self.halted.set()
            raise

    def _answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        address, calls = question.address, question.calls
        own, cached = self._own.get(address, []), self._cached.get(address, [])
        request, problem, replies, unusable, cut_off = question.request, "", 0, 0, False
        first = ""
        calls.clear()
        while True:
            done, digest = len(calls), request_hash(question, request)
            first = first or digest
            if done < len(own):
                if own[done].request != digest and own[done].status not in _NO_REPLY:
                    raise Diverged(f"The request for {address} (attempt {done + 1}) is not the one recorded.")
                calls.append(own[done])
            elif not self._live:
                raise self.missing(f"The journal holds no usable reply for {address} (attempt {done + 1}).")
            elif done < len(cached) and cached[done].request == digest:
                self._write(question, cached[done]._replace(inherited=1))
            elif address.round <= self._shared_rounds:
                raise InputError(f"The parent does not replay at {address}. See `careb replay`.")
            else:
                draw = Draw(address.agent, address.step, question.model.name, first, unusable, digest)
                with self._claim(question, draw) as taken:
                    if taken:
                        self._write(question, _as_inherited(taken, address, done + 1))
                    elif replies >= self.session.limits.attempts:
                        self._give_up(question, digest, replies, problem, cut_off)
                    else:
                        self._ask(question, request, draw)
                replies += 1  # Also one that was taken, so that no arm has more attempts for coming later.

            call = calls[-1]
            if call.status == "fallback":
                stand_in = question.default if call.reply == "default" and question.default else question.rule()
                return stand_in, "fallback"
            if call.status not in _NO_REPLY:
                earlier = problem
                answer, problem = self._read(call, question)
                if answer is not None:
                    return answer, "model"
                unusable += 1
                cut_off = call.finish.lower() in CUT_OFF
                messages = retry_messages(question.request.messages, call.reply, problem, question.templates)
                # A small model copies the numbers that it is shown, so after the same wrong one it starts afresh.
                afresh = problem == earlier and request is not question.request and any(map(str.isdigit, problem))
                request = question.request if afresh else replace(question.request, messages=messages)

    @contextmanager
    def _claim(self, question: ModelQuestion, draw: Draw) -> Iterator[CallRow | None]:
        """Another run's reply, or else None. The others then wait for the reply that is written meanwhile."""
        shared, before = self.session.shared, len(question.calls)
        taken = shared.claim(draw, self._wait) if shared else None
        try:
            yield taken
        finally:
            if shared and not taken:
                shared.release(draw, next((c for c in question.calls[before:] if c.status == "received"), None))

    def _ask(self, question: ModelQuestion, request: Request, draw: Draw) -> None:
        # Server faults leave the seed alone, so that an outage does not change the answer.
        seeded = replace(request, seed=seed_for(request.seed, draw.number + 1) % 2**31)
        self.session.client(question.model).ask(seeded, partial(self._record, question, draw.request), self._wait)

    def _read(self, call: CallRow, question: ModelQuestion) -> tuple[BaseModel | None, str]:
        # A verdict once recorded stands, so that a later, more tolerant reader still replays this run.
        if call.status == "invalid":
            return None, call.problem
        answer, problem = None, call.problem
        try:
            answer, repaired = parse_reply(call.reply, call.finish, question.answer, question.request.schema)
            status = "repaired" if repaired else "ok"
        except Unreadable as error:
            status, problem = "invalid", question.templates.fill_phrase(error.phrase)
        except ValidationError as error:
            status, problem = "invalid", _rejection(error, question.templates)
        if call.status == "received" and self.writer:
            self.writer.set_status(call, status, problem)
            question.calls[-1] = call._replace(status=status, problem=problem)
        return answer, problem

    def _give_up(self, question: ModelQuestion, digest: str, replies: int, problem: str, cut_off: bool) -> None:
        if fallback := self.session.limits.fallback:
            used = fallback if question.default else "rules"
            place = (*question.address, len(question.calls) + 1)
            self._write(question, CallRow(*place, digest, question.model.name, "fallback", reply=used, problem=problem))
            return
        fix = "Fork or start anew with --set max_tokens=N" if cut_off else "Raise --attempts"
        if question.calls[-1].finish == "content_filter":
            fix = "The provider's content filter stopped it. Have that filter relaxed"
        raise Unusable(
            f"{question.model.name} gave no usable answer for {self._named(question.address)} "
            f"in {count(replies, 'attempt')}: {problem}. {fix}{self.remedy}."
        )

    def _named(self, address: Address) -> str:
        return str(address)

    def _record(self, question: ModelQuestion, digest: str, call: Call) -> None:
        reply, fault = call.reply or Reply(""), call.fault
        if fault and fault.kind == "lasting":
            self.halted.set()  # Before the next thread has its turn.
        tokens = reply.tokens
        row = CallRow(
            *question.address,
            attempt=len(question.calls) + 1,
            request=digest,
            model=question.model.name,
            status="received" if fault is None else "rejected" if fault.kind in REJECTIONS else "error",
            output_mode=call.mode,
            prompt=dump(call.messages),
            reply=reply.text,
            reasoning=reply.reasoning,
            finish=reply.finish,
            problem=fault.message if fault else call.warning,
            input_tokens=tokens.input if tokens else None,
            output_tokens=tokens.output if tokens else None,
            reasoning_tokens=tokens.reasoning if tokens else None,
            cost=call.cost,
            seconds=call.seconds,
            cached_tokens=tokens.cached if tokens else None,
            priced_by=call.priced_by,
            sent=json.dumps(call.settings) if call.settings else "{}",
            dialect=as_column(call.dialect),
            served=reply.served,
            fingerprint=reply.fingerprint,
        )
        self._write(question, row)

    def _write(self, question: ModelQuestion, row: CallRow) -> None:
        assert self.writer is not None
        self.writer.add_call(row)
        question.calls.append(row)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (self.halted.is_set() or self.session.stop.is_set()):
            if (left := deadline - time.monotonic()) <= 0:
                return
            self.halted.wait(min(left, 0.1))
        raise Stopped("Interrupted.")


def _as_inherited(call: CallRow, address: Address, attempt: int) -> CallRow:
    """Another run's reply, as yet unread: this run may hold the answer to other demands."""
    warning = "" if call.status == "invalid" else call.problem
    placed = call._replace(batch=address.batch, step=address.step, attempt=attempt)
    return placed._replace(status="received", problem=warning, inherited=1)


def recorded_dialects(file: RunFile) -> dict[str, Dialect]:
    """By model name, the dialect of the latest reply in a run, also of one that thinking used up."""
    replied = f"{ANSWERED} OR (status = 'rejected' AND finish != '')"
    # With MAX, SQLite takes the other columns from that same row.
    latest = "model, output_mode, dialect, served, fingerprint, MAX(rowid)"
    found = {}
    for model, mode, text, served, fingerprint, _ in file.query(
        f"SELECT {latest} FROM {file.calls_table()} WHERE {replied} GROUP BY model"
    ):
        with suppress(ValueError, TypeError):  # What cannot be read is learned again.
            fields = json.loads(text) if text else {"mode": mode}
            found[model] = Dialect(**fields, served=served, fingerprint=fingerprint)
    return found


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
    return hashlib.sha256(_to_sorted_json(content).encode()).hexdigest()


def _rejection(error: ValidationError, templates: Templates) -> str:
    """What the answer's own validator said. A world words that as it does a label."""
    first = error.errors()[0]
    if first["type"] != "value_error":
        return first["msg"]
    reason = first["msg"].removeprefix("Value error, ")
    return templates.fill("frame.problem.rejected", reason=templates.section("world.label.").get(reason, reason))
