"""The path of one request: adapt it, book it, send it in time, learn from a refusal, and try again after a fault."""

import random
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import Context, copy_context
from dataclasses import replace
from typing import Any, cast

from careb.core.errors import InputError, Paused
from careb.core.model import Model
from careb.llm import providers, schemas
from careb.llm.budget import DEFAULT_TIMEOUT, Budget, Tokens, estimate_tokens, most_input, price_of
from careb.llm.dialect import HIGHER_LIMIT, Dialect
from careb.llm.errors import Fault, classify, error_in, lasting_refusal, overflow
from careb.llm.providers import SAMPLING
from careb.llm.request import Call, Reply, Request, invocation, reply_in
from careb.llm.secrets import Secrets
from careb.llm.settings import check_settings

Note = Callable[[str], None]
FIRST_WAIT, LONGEST_WAIT, LONGEST_RETRY_AFTER = 1.0, 60.0, 600.0
_SAME_MOMENT = 1.0  # Seconds within which two requests may reach a server in either order.


class Client:
    """One for each model, shared by every thread and every run of a command.

    `dialects` are those that have worked, by model name. It starts from its own model's, and keeps that up to date.
    """

    def __init__(self, model: Model, budget: Budget, dialects: dict[str, Dialect], note: Note, note_once: Note) -> None:
        self.model, self._budget, self._dialects = model, budget, dialects
        self._note, self._note_once = note, note_once
        limits, by_name = budget.limits, model.chat is None
        self._price = price_of(model)
        if limits.max_cost is not None and self._price is None:
            raise InputError(f"--max-cost needs the price of {model.name}. Give --price IN,OUT per million tokens.")

        # A user's own chat model keeps its own timeout unless given one.
        self._timeout = limits.timeout if by_name or limits.timeout != DEFAULT_TIMEOUT else None
        self._queue = (providers.address_of(model) or "ollama") if by_name and providers.is_local(model) else None
        hooks = {"request": [_watch_connection] if self._queue else [], "response": [_read_response]}
        self._chat = providers.connect(model, limits.timeout * (limits.concurrency + 1 if self._queue else 1), hooks)
        self._protocol = providers.protocol_of(self._chat) or providers.provider_of(model).protocol
        # Two retry layers would multiply, so a user's own client that retries is left to do it alone.
        retries_itself = not by_name and self._protocol in ("openai", "anthropic") and self._chat.max_retries != 0
        self._retries = 0 if retries_itself else limits.retries
        self._context, self._secrets = Context().run(_untraced), Secrets(model)

        self._own = providers.own_settings(model)
        self._sampling = providers.sorted_options(model).sampling if by_name else {}
        self._names = providers.setting_names(model, self._protocol, self._chat)
        self._limit_names = [name for name in self._names if name not in SAMPLING]
        self._is_scripted = providers.is_scripted(self._chat)
        self._checked: set[tuple[Any, ...]] = set()
        self._copies: dict[tuple[Any, ...], Any] = {}

        self._modes = providers.MODES[self._protocol]
        if model.output and model.output not in self._modes:
            raise InputError(f"{model.name} has no {model.output} output mode. Choose from: {', '.join(self._modes)}.")
        known = dialects.get(model.name)
        known = known if known and known.mode in self._modes else None
        start = known or self._declared()
        # The server may since have been given a higher cap on replies, and to ask costs nothing.
        refused = tuple(part for part in start.refused if part != HIGHER_LIMIT)
        self._dialect = start.replace(mode=model.output or start.mode, refused=refused)
        for text in self._dialect.changes_since(known, model.name):
            note_once(text)
        # Claude may so far have had only questions that go without a schema.
        self._mode_holds = bool(model.output or (known and not providers.compiles_schemas(model)))
        self._has_answered = self._protocol == "plain"
        self._first_call, self._learning = threading.Lock(), threading.Lock()

    def ask(self, request: Request, record: Callable[[Call], None], wait: Callable[[float], None]) -> None:
        """Send a request until a reply comes, or raise `Paused`.

        `record` is given every call, whatever came of it, before another may take its place. The last has the reply.
        `wait` sleeps for some seconds, and raises if no further call is wanted.
        """
        self._check(request)
        faults = 0
        while True:
            with self._budget.slots, nullcontext() if self._has_answered else self._turn():
                wait(0)
                call = self._prepare(request)
                self._send_within_budget(call, wait)
                record(call)
            if call.fault is None:
                return
            if call.fault.kind == "lasting":
                raise Paused(f"{self.model.name}: {call.fault.message}")
            if call.fault.kind == "passing":
                faults += 1
                wait(self._backoff(call.fault, faults))

    def _check(self, request: Request) -> None:
        """Runs and studies are checked before they start. A newcomer's or an interview's model is first met here."""
        key = (request.chosen, request.temperature, request.top_p)
        if key in self._checked:
            return
        chosen = {name: getattr(request, name) for name in request.chosen}
        check_settings(self.model, self._chat, chosen, request.temperature)
        is_sent_limit = bool(self._limit_names) and (self.model.chat is None or "max_tokens" in chosen)
        is_limited = is_sent_limit or "max_tokens" in self._own
        if self._budget.limits.max_cost is not None and not (is_limited or self._is_scripted):
            raise InputError(
                f"--max-cost cannot be kept to, since {self.model.name} has no token limit. "
                "Give it one, or use --max-calls."
            )
        self._checked.add(key)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Until one call has gone through, calls go singly, so that a bad key or a refusal is met once."""
        with self._first_call:
            if not self._has_answered:
                yield
                return
        yield

    def _declared(self) -> Dialect:
        """From the providers' table and LangChain's profile of the model.

        A profile's `structured_output` is not used: it is false for some models that have it, and nothing would tell.
        """
        fixed = providers.fixed_settings(self._chat) if self.model.chat is None else ()
        refused = tuple(name for name in fixed if name in self._names)
        most = providers.provider_of(self.model).most_properties
        return Dialect(mode=self._modes[0], refused=refused, most_properties=most)

    def _prepare(self, request: Request) -> Call:
        dialect, messages = self._dialect, request.messages
        mode, schema = schemas.to_send(self.model, request, dialect.mode, dialect.most_properties)
        if "system" in dialect.refused and messages[0][0] == "system":
            (_, system), (role, text), *rest = messages
            messages = [(role, f"{system}\n\n{text}"), *rest]
        limit = self._own.get("max_tokens", request.max_tokens)
        if self._may_raise_limit(request):
            limit += dialect.thinking_tokens
        settings = self._settings(request, dialect, limit) if self.model.chat is None else self._chosen(request)
        return Call(request, dialect, mode, schema, messages, settings, limit)

    def _settings(self, request: Request, dialect: Dialect, limit: int) -> dict[str, float]:
        settings: dict[str, float] = {}
        for name in SAMPLING:
            value, chosen = self._sampling.get(name, getattr(request, name)), self._is_chosen(name, request)
            if value is None or (name in dialect.refused and not chosen):
                continue
            # Claude refuses top_p beside temperature. Were the default sent in its absence, that would be two changes.
            if name in self._names and (chosen or (self._protocol, name) != ("anthropic", "top_p")):
                settings[name] = value
        if names := [name for name in self._limit_names if name not in dialect.refused]:
            settings[names[0]] = limit
        return settings

    def _chosen(self, request: Request) -> dict[str, float]:
        """For a user's own chat model, which is sent none of careb's defaults."""
        return {
            self._limit_names[0] if name == "max_tokens" else name: value
            for name in request.chosen
            if not self._is_scripted and name not in self._own and (value := getattr(request, name)) is not None
        }

    def _is_chosen(self, name: str, request: Request) -> bool:
        return self._sampling.get(name) is not None or name in request.chosen

    def _may_raise_limit(self, request: Request) -> bool:
        return self.model.chat is None and "max_tokens" not in self._own and "max_tokens" not in request.chosen

    def _send_within_budget(self, call: Call, wait: Callable[[float], None]) -> None:
        price, when, reserved, spent = self._price, time.time(), 0.0, 0.0
        if price and self._budget.limits.max_cost is not None:
            most = most_input(call.messages, call.schema)
            reserved = max(price.cost(Tokens(most, call.limit, cache_written=n), when) for n in (0, most))
        delay = self._budget.reserve(reserved)
        try:
            wait(delay)
            started = time.perf_counter()
            self._send(call)
            call.seconds = time.perf_counter() - started
            call.fault = self._judge(call)
            if call.reply or (call.fault and call.fault.may_be_billed):
                spent = reserved  # What nobody counted may have cost the most.
            if price and call.reply and (tokens := call.reply.tokens):
                call.cost, call.priced_by = price.cost(tokens, when), price.source
                spent = call.cost if tokens.input else spent
        finally:
            self._budget.settle(reserved, spent)

    def _send(self, call: Call) -> None:
        """Give the call a reply, a fault, or both."""
        chat, bare = self._chat, call
        if call.settings and self.model.chat is not None:  # Classes differ in what a call takes, but read their fields.
            if (key := tuple(call.settings.items())) not in self._copies:
                self._copies[key] = chat.model_copy(update=call.settings)
            chat, bare = self._copies[key], replace(call, settings={})
        try:
            invoke = invocation(self._protocol, chat, bare)
        except Fault as fault:
            call.fault = fault
            return

        def send() -> Any:
            return self._context.copy().run(invoke)

        request = TimedRequest(send, self._timeout, self._queue) if self._timeout else None
        message = error = None
        try:
            message = request.result() if request else send()
        except Exception as raised:
            error = raised
        body = request.body if request else None
        if error is None:
            call.reply = reply_in(message, body, self._protocol, self._storable)
        if error := error_in(body) or error:
            call.fault = classify(error, self._secrets.hide_in_error, self._protocol != "plain")

    def _storable(self, text: str) -> str:
        return text and self._secrets.hide(text).encode(errors="replace").decode()

    def _judge(self, call: Call) -> Fault | None:
        """The fault, if what came back is no answer to the question. The dialect learns from it either way."""
        reply, fault = call.reply, call.fault
        if fault and fault.kind in ("content_filter", "failed_generation"):
            call.reply = (reply or Reply("", tokens=Tokens(0, 0)))._replace(text="", finish=fault.kind)
            self._dialects[self.model.name] = self._dialect
            return None
        if fault and fault.kind == "refused" and not self._learn(call, fault):
            return lasting_refusal(fault, call.mode, call.settings)
        if fault or reply is None:
            return fault
        if reply.is_outage:
            return Fault("passing", f"the server broke off its reply ({reply.finish})")
        if reply.overflowed:
            return overflow(reply.finish)
        if reply.ran_out_thinking and self._may_raise_limit(call.request) and self._raise_limit(call):
            return Fault("refused", f"thinking used up the limit of {call.limit:,} tokens")
        self._accept(call, reply)
        return None

    def _learn(self, call: Call, fault: Fault) -> bool:
        """Give up the first refused part that can go, and say whether the request is now worth sending again."""
        with self._learning:
            if self._dialect.replace(served="", fingerprint="") != call.dialect.replace(served="", fingerprint=""):
                return True  # Another call in flight met it first.
            adapted = next(filter(None, (self._without(part, call) for part in fault.parts)), None)
            if adapted and adapted.mode != self._dialect.mode:
                self._say(f"refuses {self._dialect.mode} output, so it is asked in {adapted.mode} mode")
            self._change_to(adapted or self._dialect)
            return adapted is not None

    def _without(self, part: str, call: Call) -> Dialect | None:
        """The dialect in which a refused part is not sent. None if it was not sent, or must be."""
        dialect = self._dialect
        if part == "mode":
            looser = self._modes[self._modes.index(dialect.mode) + 1 :]
            can_go = bool(looser) and call.mode == dialect.mode and not self._mode_holds
            return dialect.replace(mode=looser[0]) if can_go else None
        if part == "size":
            if call.schema is None or self.model.output:
                return None
            # Well below the size refused, so that the limit is not met again at each size in between.
            return dialect.replace(most_properties=schemas.size(call.schema) * 3 // 4)
        if part == HIGHER_LIMIT:
            can_go = dialect.thinking_tokens > 0 and part not in dialect.refused
        elif part == "system":
            can_go = call.messages[0][0] == "system"
        elif part in SAMPLING:
            can_go = part in call.settings and not self._is_chosen(part, call.request)
        else:  # One name of the token limit, which may yield to another.
            can_go = part in call.settings and len(set(self._limit_names) - set(dialect.refused)) > 1
        return dialect.without(part) if can_go else None

    def _raise_limit(self, call: Call) -> bool:
        """After thinking used up the token limit. Says whether it is now higher."""
        with self._learning:
            if self._dialect.thinking_tokens == call.dialect.thinking_tokens:
                self._change_to(self._dialect.with_more_thinking())
            if self._dialect.thinking_tokens <= call.dialect.thinking_tokens:
                return False
            # What a reply paid to find out is recorded with it, in case the run pauses before the next.
            call.dialect = self._dialects[self.model.name] = self._dialect
            return True

    def _accept(self, call: Call, reply: Reply) -> None:
        """Keep to what has worked, and warn if another model now answers or the prompt seems cut."""
        self._has_answered = True
        self._mode_holds = self._mode_holds or call.mode == call.dialect.mode
        with self._learning:
            known = self._dialect
            served, fingerprint = reply.served or known.served, reply.fingerprint or known.fingerprint
            if (served, fingerprint) != (known.served, known.fingerprint):
                self._change_to(known.replace(served=served, fingerprint=fingerprint))
            self._dialects[self.model.name] = self._dialect
        sent = sum(estimate_tokens(text) for _, text in call.messages)
        if reply.tokens and sent >= 400 and (counted := reply.tokens.input) <= 0.45 * sent:
            cut = "the prompt may have been cut"
            call.warning = f"{cut}: about {sent} tokens were sent, and the server counted {counted}"
            why = "as the server counted under half its tokens. Give the server a larger context"
            self._note_once(f"Warning: with {self.model.name}, {cut}, {why}.")

    def _change_to(self, dialect: Dialect) -> None:
        for text in dialect.changes_since(self._dialect, self.model.name):
            self._note_once(text)
        self._dialect = dialect

    def _backoff(self, fault: Fault, faults: int) -> float:
        """The seconds after which the request may be sent again."""
        name = self.model.name
        if faults > self._retries:
            raise Paused(f"{name} kept failing ({fault.message}). Try again later.")
        if fault.retry_after is None:
            seconds = min(LONGEST_WAIT, FIRST_WAIT * 2.0 ** (faults - 1)) * random.uniform(0.5, 1)
        elif fault.retry_after > LONGEST_RETRY_AFTER:
            raise Paused(f"{name} asks for a wait of {fault.retry_after:.0f} s ({fault.message}).")
        else:
            seconds = fault.retry_after * random.uniform(1, 1.1)
            self._budget.hold(fault.retry_after)
        self._note(f"Waiting {seconds:.1f} s for {name} (retry {faults} of {self._retries}): {fault.message}")
        return seconds

    def _say(self, adaptation: str) -> None:
        self._note_once(f"Note: {self.model.name} {adaptation}.")


class TimedRequest(threading.Thread):
    """A request in a thread that can be left behind, since an HTTP client's own timeout bounds only each silence.

    `queue` names a server that may take one request at a time. Waiting there behind others does not count.
    """

    def __init__(self, send: Callable[[], Any], timeout: float, queue: str | None) -> None:
        super().__init__(daemon=True)
        self._send, self._timeout, self._queue = send, timeout, queue
        self._sent_at = self._timed_from = time.monotonic()
        self._message: Any = None
        self._error: BaseException | None = None
        self.body: Any = None
        """The JSON of a response with status 200, where the HTTP client takes hooks."""
        self.stream: Any = None

    def result(self) -> Any:
        self.start()
        while self.is_alive() and (left := self._timed_from + self._timeout - time.monotonic()) > 0:
            self.join(left)
        if self.is_alive():
            with suppress(AttributeError, OSError):  # Hang up, so that the server stops working on the reply.
                self.stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
            raise TimeoutError(f"no whole reply within {self._timeout:g} s; --timeout allows more")
        if self._error:
            raise self._error
        return self._message

    def run(self) -> None:
        try:
            self._message = self._send()
        except BaseException as error:
            self._error = error
            return
        in_flight = [thread for thread in threading.enumerate() if isinstance(thread, TimedRequest)]
        for other in in_flight:
            if self._queue and other._queue == self._queue and other._sent_at >= self._sent_at - _SAME_MOMENT:
                other._timed_from = time.monotonic()


def _watch_connection(request: Any) -> None:
    """Only a new connection shows its socket before the response begins, and on a local network one is cheap."""
    timed = cast(TimedRequest, threading.current_thread())

    def trace(event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            timed.stream = details["return_value"]

    request.headers["Connection"] = "close"
    request.extensions["trace"] = trace


def _read_response(response: Any) -> None:
    """Servers send reasoning and errors in fields that LangChain leaves out."""
    timed = cast(TimedRequest, threading.current_thread())
    timed.stream = response.extensions.get("network_stream")
    response.read()
    timed.stream = None  # The connection is free for another request.
    with suppress(ValueError, RecursionError):
        timed.body = response.json() if response.status_code == 200 else None


def _untraced() -> Context:
    """A context for calls: outside the agent's graph, and with LangSmith off whatever the environment says."""
    from langsmith import tracing_context  # Here, so that reading a run does not load it.

    with tracing_context(enabled=False):
        return copy_context()
