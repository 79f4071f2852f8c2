"""One request to one model, and its raw reply."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context

from careb.core.model import Model
from careb.llm.adapting import Adapter, Plan
from careb.llm.budget import Tokens, price_of
from careb.llm.dialect import Dialect
from careb.llm.error_bodies import error_in
from careb.llm.errors import Fault, classify, lasting_refusal, overflow
from careb.llm.exchange import Line
from careb.llm.providers import connect, protocol_of, provider_of
from careb.llm.replies import Reply, reply_in
from careb.llm.secrets import Secrets
from careb.llm.wire import invocation


class Client:
    """`line` bounds each request; a user's own chat model may have none. `patience` bounds one silence."""

    def __init__(
        self, model: Model, line: Line | None, patience: float, known: Dialect | None, note: Callable[[str], None]
    ) -> None:
        self.model, self.price, self._line = model, price_of(model), line
        self._context = Context().run(_untraced)
        self._chat = connect(model, patience, line.hooks if line else {})
        self._protocol = protocol_of(self._chat) or provider_of(model).protocol
        self._secrets = Secrets(model)
        self.adapter = Adapter(model, self._chat, self._protocol, known, note)
        self._settled = self._protocol == "plain"
        self._first_call = threading.Lock()
        # Two retry layers would multiply, so a user's own client that retries is left to do it alone.
        can_retry = model.chat is not None and self._protocol in ("openai", "anthropic")
        self.retries_itself = can_retry and getattr(self._chat, "max_retries", 0) != 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Until one call has gone through, calls go singly, so that a bad key or a refusal is met once."""
        with self._first_call:
            if not self._settled:
                yield
                return
        yield

    def send(self, plan: Plan) -> tuple[Reply | None, Fault | None]:
        """What came back, and the fault if it is no answer to the question. A reply with a fault is still billed."""
        reply, fault = self._exchange(plan)
        if fault is not None:
            if fault.kind in ("content_filter", "failed_generation"):
                return (reply or Reply("", tokens=Tokens(0, 0)))._replace(text="", finish=fault.kind), None
            if fault.kind == "refused" and not self.adapter.learn(plan, fault):
                return reply, lasting_refusal(fault, plan.mode, plan.settings)
            return reply, fault
        assert reply is not None
        if reply.is_outage:
            return reply, Fault("passing", f"the server broke off its reply ({reply.finish})")
        if reply.overflowed:
            return reply, overflow(reply.finish)
        if reply.ran_out_thinking and self.adapter.make_room(plan):
            return reply, Fault("refused", f"thinking used up the limit of {plan.limit:,} tokens")
        self._settled = True
        self.adapter.answered(plan, reply.served, reply.fingerprint)
        return reply, None

    def _exchange(self, plan: Plan) -> tuple[Reply | None, Fault | None]:
        """A reply, a fault, or both."""
        try:
            invoke = invocation(self._protocol, self._chat, plan)
        except Fault as fault:
            return None, fault

        def send() -> object:
            return self._context.copy().run(invoke)

        body = None
        try:
            if self._line is None:
                message = send()
            else:
                exchange = self._line.exchange(send)
                message, body = exchange.message, exchange.body
                if exchange.error is not None:
                    raise exchange.error
        except Exception as error:
            return None, self._fault(error_in(body) or error)
        reported = error_in(body)
        return reply_in(message, body, self._protocol, self._storable), self._fault(reported) if reported else None

    def _fault(self, error: Exception) -> Fault:
        return classify(error, self._secrets.hide_in_error, self._protocol != "plain")

    def _storable(self, text: str) -> str:
        return self._secrets.hide(text).encode(errors="replace").decode()


def _untraced() -> Context:
    """A context for calls: outside the agent's graph, and with LangSmith off whatever the environment says."""
    from langsmith import tracing_context  # Here, so that reading a run does not load it.

    with tracing_context(enabled=False):
        return copy_context()
