"""The path of one request: adapt it, book it, send it in time, learn from a refusal, and try again after a fault."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import Context, copy_context
from dataclasses import replace
from functools import cache, partial
from typing import Any

from careb.core.errors import InputError, Paused
from careb.core.model import Model
from careb.llm import caching, providers, schemas
from careb.llm.budget import STATED_CHARGE, Budget, Tokens, estimate_tokens, most_input, price_of
from careb.llm.dialect import CACHE_MARKS, CHAT_API, HIGHER_LIMIT, TOP_P_BESIDE, Dialect
from careb.llm.errors import UNNAMED, Fault, classify, error_in, lasting_refusal, overflow
from careb.llm.providers import SAMPLING
from careb.llm.request import Call, Reply, Request, invocation, reply_in, reply_without_message
from careb.llm.secrets import Secrets
from careb.llm.settings import check_settings, unused_settings
from careb.llm.timeouts import TimedRequest, read_response, watch_connection

Note = Callable[[str], None]
FIRST_WAIT, LONGEST_WAIT, LONGEST_RETRY_AFTER = 1.0, 60.0, 600.0
TIMEOUT, RETRIES = 120.0, 6
FLEX_TIMEOUT, FLEX_RETRIES = 900.0, 80  # OpenAI and Google advise 15 minutes. The retries last about an hour.
_MOST_DEARER_REPLIES = 10  # In a row. A router may move a request off flex now and then.
_UNCOUNTED = Tokens(0, 0)  # Of a reply that came as an error.
_OLLAMA_CONTEXTS = (8192, 16_384, 32_768)  # Its own default is smaller than a village prompt.


class Client:
    """One for each model, shared by every thread and every run of a command.

    `dialects` are those that have worked, by model name. It starts from its own model's, and keeps that up to date.
    """

    def __init__(self, model: Model, budget: Budget, dialects: dict[str, Dialect], note: Note, note_once: Note) -> None:
        self.model, self._budget, self._dialects = model, budget, dialects
        self._note, self._note_once = note, note_once
        limits, by_name = budget.limits, model.chat is None
        self._service, self._tier = providers.service_of(model), providers.tier_of(model)
        self._price, self._price_on = price_of(model), cache(partial(price_of, model))
        self._markup = 1.0
        """The most by which a call has cost more than its price, as on a dearer tier or host."""
        if limits.max_cost is not None and self._price is None:
            raise InputError(f"--max-cost needs the price of {model.name}. Give --price IN,OUT per million tokens.")

        timeout = limits.timeout or (FLEX_TIMEOUT if self._tier == "flex" else TIMEOUT)
        self._timeout = timeout if by_name else limits.timeout  # A user's own chat model keeps its own.
        self._queue = (providers.address_of(model) or "ollama") if by_name and providers.is_local(model) else None
        hooks = {"request": [watch_connection] if self._queue else [], "response": [read_response]}
        self._chat = providers.connect(model, timeout * (limits.concurrency + 1 if self._queue else 1), hooks)
        self._protocol = providers.protocol_of(self._chat) or providers.provider_of(model).protocol
        # Two retry layers would multiply, so a user's own client that retries is left to do it alone.
        retries_itself = not by_name and self._protocol in ("openai", "anthropic") and self._chat.max_retries != 0
        self._retries = {
            kind: 0 if retries_itself else default if limits.retries is None else limits.retries
            for kind, default in (("passing", RETRIES), ("no_capacity", FLEX_RETRIES))
        }
        self._context, self._secrets = Context().run(_untraced), Secrets(model)

        self._own = providers.own_settings(model)
        self._sampling = providers.sorted_options(model).sampling if by_name else {}
        self._names = providers.setting_names(model, self._protocol, self._chat)
        self._limit_names = [name for name in self._names if name not in SAMPLING]
        self._is_scripted = providers.is_scripted(self._chat)
        self._checked: set[tuple[Any, ...]] = set()
        self._num_ctx = 0
        self._copies: dict[tuple[Any, ...], Any] = {}

        self._modes = providers.MODES[self._protocol]
        if model.output and model.output not in self._modes:
            raise InputError(f"{model.name} has no {model.output} output mode. Choose from: {', '.join(self._modes)}.")
        if not model.output:
            self._modes = tuple(mode for mode in caching.default_modes(model) if mode in self._modes)
        self._marker = caching.marker_for(model)
        known = dialects.get(model.name)
        known = known if known and known.mode in self._modes else None
        start = known or Dialect(mode=self._modes[0])
        # The server may since have been given a higher cap on replies, and to ask costs nothing.
        refused = tuple(part for part in start.refused if part != HIGHER_LIMIT)
        self._dialect = start.replace(mode=model.output or start.mode, refused=refused, unused=self._unused())
        self._announced = known.replace(mode=self._dialect.mode) if known else Dialect(mode=self._dialect.mode)
        self._mode_holds = bool(model.output or known)
        self._has_answered = self._protocol == "plain"
        self._dearer_replies = 0
        self._first_call, self._learning = threading.Lock(), threading.Lock()

    def ask(self, request: Request, record: Callable[[Call], None], wait: Callable[[float], None]) -> None:
        """Send a request until a reply comes, or raise `Paused`.

        `record` is given every call, whatever came of it, before another may take its place. The last has the reply.
        `wait` sleeps for some seconds, and raises if no further call is wanted.
        """
        self._check(request)
        marks = self._marker.marks(request.step, request.blocks, time.monotonic()) if self._marker else None
        faults = dict.fromkeys(self._retries, 0)
        while True:
            with self._budget.slots, nullcontext() if self._has_answered else self._turn():
                wait(0)
                if self._dearer_replies >= _MOST_DEARER_REPLIES:
                    fix = "Try again later, or go on with --tier standard"
                    raise Paused(f"{self.model.name} is asked for the flex tier, and keeps to a dearer one. {fix}.")
                call = self._prepare(request, marks)
                self._send_within_budget(call, wait)
                record(call)
            if call.fault is None:
                return
            if call.fault.kind == "lasting":
                raise Paused(f"{self.model.name}: {call.fault.message}")
            if call.fault.kind in faults:
                faults[call.fault.kind] += 1
                wait(self._backoff(call.fault, faults[call.fault.kind]))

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

    def _unused(self) -> tuple[str, ...]:
        """Which of careb's defaults the model is declared not to take. A user's own chat model is sent none."""
        if self.model.chat is not None:
            return ()
        unused = unused_settings(self.model, self._chat)
        found = tuple(name for name in SAMPLING if name in unused and name in self._names)
        # Were Claude sent the default top_p once it had no temperature, that would be two changes.
        return (*found, TOP_P_BESIDE) if self._protocol == "anthropic" and "top_p" not in found else found

    def _prepare(self, request: Request, marks: caching.Marks | None) -> Call:
        dialect, messages = self._dialect, request.messages
        mode, schema = schemas.to_send(self.model, request, dialect.mode, dialect.most_properties)
        if "system" in dialect.refused and messages[0][0] == "system":
            (_, system), (role, text), *rest = messages
            messages = [(role, f"{system}\n\n{text}"), *rest]
        if CACHE_MARKS in dialect.refused or messages is not request.messages:
            marks = None
        limit = self._own.get("max_tokens", request.max_tokens)
        if self._may_raise_limit(request):
            limit += dialect.thinking_tokens
        settings = self._settings(request, dialect, limit) if self.model.chat is None else self._chosen(request)
        return Call(request, dialect, mode, schema, messages, settings, limit, marks)

    def _settings(self, request: Request, dialect: Dialect, limit: int) -> dict[str, Any]:
        settings: dict[str, Any] = {"service_tier": self._tier} if self._tier else {}
        omitted = ["top_p" if part == TOP_P_BESIDE else part for part in (*dialect.refused, *dialect.unused)]
        for name in SAMPLING:
            value = self._sampling.get(name, getattr(request, name))
            if value is not None and name in self._names and (name not in omitted or self._is_chosen(name, request)):
                settings[name] = value
        if providers.uses_responses(self._chat) or CHAT_API in omitted:
            settings["max_output_tokens"] = limit
        elif names := [name for name in self._limit_names if name not in omitted]:
            settings[names[0]] = limit
        if self._protocol == "ollama":
            settings["num_ctx"] = self._chat.num_ctx or self._context_for(request, limit)
        return settings

    def _context_for(self, request: Request, limit: int) -> int:
        """Ollama loads the model anew at each change of its context, so that grows in steps and never shrinks."""
        needed = max(self._num_ctx, limit + sum(estimate_tokens(text) for _, text in request.messages))
        self._num_ctx = next((size for size in _OLLAMA_CONTEXTS if size >= needed), _OLLAMA_CONTEXTS[-1])
        return self._num_ctx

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
            reserved *= self._markup
        delay = self._budget.reserve(reserved)
        try:
            wait(delay)
            started = time.perf_counter()
            self._send(call)
            call.seconds = time.perf_counter() - started
            call.fault = self._judge(call)
            if call.reply or (call.fault and call.fault.may_be_billed):
                spent = reserved  # What nobody counted may have cost the most.
            if reply := call.reply:
                call.cost, call.priced_by = self._cost(reply, when)
                if call.cost is not None and reply.tokens != _UNCOUNTED:
                    spent = call.cost
                if reserved and price and reply.tokens and (expected := price.cost(reply.tokens, when)):
                    self._markup = max(self._markup, (call.cost or 0) / expected)
        finally:
            self._budget.settle(reserved, spent)

    def _cost(self, reply: Reply, when: float) -> tuple[float | None, str]:
        """What a reply cost on the tier that served it, and who says so."""
        if self._service.states_cost and reply.charge is not None:
            return reply.charge, STATED_CHARGE
        price = self._price_on(reply.tier) if self._price and reply.tier else self._price
        return (price.cost(reply.tokens, when), price.source) if price and reply.tokens else (None, "")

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
        elif reply := reply_without_message(body):
            call.reply, error = reply, None
        if error := error_in(body) or error:
            call.fault = classify(error, self._secrets.hide_in_error, self._protocol != "plain")

    def _storable(self, text: str) -> str:
        return text and self._secrets.hide(text).encode(errors="replace").decode()

    def _judge(self, call: Call) -> Fault | None:
        """The fault, if what came back is no answer to the question. The dialect learns from it either way."""
        reply, fault = call.reply, call.fault
        if fault and fault.kind in ("content_filter", "failed_generation", "length"):
            reply = call.reply = (reply or Reply("", tokens=_UNCOUNTED))._replace(text="", finish=fault.kind)
            fault = None
        if fault and fault.kind == "refused" and not self._learn(call, fault):
            chosen = [name for name in call.settings if self._is_chosen(name, call.request)]
            return lasting_refusal(fault, call.mode, chosen)
        if fault and fault.is_busy and self._tier == "flex":
            return replace(fault, kind="no_capacity")
        if fault or reply is None:
            return fault
        if reply.is_outage:
            return Fault("passing", f"the server broke off its reply ({reply.finish})")
        if reply.overflowed:
            return overflow(reply.finish)
        # Ollama ends a reply where the context does. Before 0.12.6 it cut the prompt instead, whatever it was told.
        context = call.settings.get("num_ctx") or getattr(self._chat, "num_ctx", None)
        if context and reply.tokens and reply.tokens.input + reply.tokens.output >= context:
            return overflow(f"num_ctx is {context:,}")
        if reply.ran_out_thinking and self._may_raise_limit(call.request) and self._raise_limit(call):
            return Fault("refused", f"thinking used up the limit of {call.limit:,} tokens")
        if reply.tokens == _UNCOUNTED:  # The model never got to answer, which shows nothing of what it accepts.
            self._dialects[self.model.name] = self._dialect
        else:
            self._accept(call, reply)
        return None

    def _learn(self, call: Call, fault: Fault) -> bool:
        """Give up the first refused part that can go, and say whether the request is now worth sending again."""
        with self._learning:
            if self._dialect.replace(served="", fingerprint="") != call.dialect.replace(served="", fingerprint=""):
                return True  # Another call in flight met it first.
            if UNNAMED in fault.parts:
                return not self._has_answered and self._guess(call)
            adapted = next(filter(None, (self._without(part, call) for part in fault.parts)), None)
            self._change_to(adapted or self._dialect)
            return adapted is not None

    def _guess(self, call: Call) -> bool:
        """Try each set of defaults in each mode, which costs nothing. Only the guess that works is announced."""
        given = ("seed", "top_p", "temperature") if self.model.chat is None else ()
        parts = [name for name in given if name not in self._dialect.unused and not self._is_chosen(name, call.request)]
        parts += [CACHE_MARKS] if self._marker else []
        guess = self._dialect.next_guess(parts)
        if guess is None and (looser := self._without("mode", call)):
            guess = looser.with_parts(parts)
        self._dialect = guess or self._dialect.with_parts(parts).replace(mode=self._announced.mode)
        return guess is not None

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
        elif part == CACHE_MARKS:
            can_go = call.marks is not None
        elif part == CHAT_API:
            can_go = self._protocol == "openai" and part not in dialect.refused
            can_go = can_go and "use_responses_api" not in self.model.options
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
        is_dearer = self._tier == "flex" and reply.tier not in ("", "flex")
        self._dearer_replies = self._dearer_replies + 1 if is_dearer else 0
        if is_dearer:
            self._note_once(f"Warning: {self.model.name} was asked for the flex tier, and answered on {reply.tier!r}.")
        self._has_answered = True
        self._mode_holds = self._mode_holds or call.mode == call.dialect.mode
        with self._learning:
            known = self._dialect
            served, fingerprint = reply.served or known.served, reply.fingerprint or known.fingerprint
            if (served, fingerprint) != (known.served, known.fingerprint) or known is not self._announced:
                self._change_to(known.replace(served=served, fingerprint=fingerprint))
            self._dialects[self.model.name] = self._dialect
        sent = sum(estimate_tokens(text) for _, text in call.messages)
        if reply.tokens and sent >= 400 and (counted := reply.tokens.input) <= 0.45 * sent:
            cut = "the prompt may have been cut"
            call.warning = f"{cut}: about {sent} tokens were sent, and the server counted {counted}"
            why = "as the server counted under half its tokens. Give the server a larger context"
            self._note_once(f"Warning: with {self.model.name}, {cut}, {why}.")

    def _change_to(self, dialect: Dialect) -> None:
        name, earlier = self.model.name, self._announced
        if dialect.mode != earlier.mode:
            self._note_once(f"Note: {name} refuses {earlier.mode} output, so it is asked in {dialect.mode} mode.")
        for text in dialect.changes_since(earlier, name):
            self._note_once(text)
        self._dialect = self._announced = dialect

    def _backoff(self, fault: Fault, faults: int) -> float:
        """The seconds after which the request may be sent again."""
        name, retries = self.model.name, self._retries[fault.kind]
        if faults > retries and fault.kind == "no_capacity":
            fix = "Try again later, or go on at the full price with --tier standard"
            raise Paused(f"{name} has no capacity on the flex tier ({fault.message}). {fix}.")
        if faults > retries:
            raise Paused(f"{name} kept failing ({fault.message}). Try again later.")
        if fault.retry_after is None:
            seconds = min(LONGEST_WAIT, FIRST_WAIT * 2.0 ** (faults - 1)) * random.uniform(0.5, 1)
        elif fault.retry_after > LONGEST_RETRY_AFTER:
            raise Paused(f"{name} asks for a wait of {fault.retry_after:.0f} s ({fault.message}).")
        else:
            seconds = fault.retry_after * random.uniform(1, 1.1)
            self._budget.hold(fault.retry_after)
        self._note(f"Waiting {seconds:.1f} s for {name} (retry {faults} of {retries}): {fault.message}")
        return seconds


def _untraced() -> Context:
    """A context for calls: outside the agent's graph, and with LangSmith off whatever the environment says."""
    from langsmith import tracing_context  # Here, so that reading a run does not load it.

    with tracing_context(enabled=False):
        return copy_context()
