"""Makes the calls that a journal lacks, within the budget, and waits out a server's faults."""

import json
import random
import threading
import time
from collections.abc import Callable

from careb.core.errors import Paused
from careb.core.model import Model
from careb.engine.session import Session, Stopped
from careb.llm.adapting import Plan
from careb.llm.budget import Tokens, estimate_tokens, most_input
from careb.llm.client import Client
from careb.llm.errors import Fault
from careb.llm.replies import Reply
from careb.llm.request import Request
from careb.store.format import CallRow

FIRST_WAIT, LONGEST_WAIT, LONGEST_RETRY_AFTER = 1.0, 60.0, 600.0


class Caller:
    """For one run. `write` journals a row, and `halted` is set once the run is to make no further call."""

    def __init__(self, session: Session, halted: threading.Event, write: Callable[[CallRow], CallRow]) -> None:
        self.session, self.halted, self._write = session, halted, write
        self._warned = False

    def call(self, model: Model, request: Request, blank: CallRow) -> tuple[CallRow, Fault | None]:
        """One request, journaled whatever comes of it."""
        client, budget = self.session.client(model), self.session.budget
        with budget.slots, client.turn():
            self._wait(0)
            plan, when = client.adapter.plan(request), time.time()
            reserved, spent = self._highest_cost(client, plan, when), 0.0
            delay = budget.reserve(reserved)
            try:
                self._wait(delay)
                started = time.perf_counter()
                reply, fault = client.send(plan)
                call = self._row(blank, client, plan, reply, fault, when, time.perf_counter() - started)
                if call.input_tokens and call.cost is not None:
                    spent = call.cost
                elif reply is not None or (fault and fault.may_be_billed):
                    spent = reserved  # What nobody counted may have cost the most.
            finally:
                budget.settle(reserved, spent)
            if fault is None or _gave_room(reply, fault):
                self.session.dialects[model.name] = client.adapter.dialect
            elif fault.kind == "lasting":
                self.halted.set()  # Before the next thread has its turn.
            return self._write(call), fault

    def back_off(self, model: Model, fault: Fault, faults: int) -> None:
        """Return when the request may be sent again, or pause the run."""
        if fault.kind == "lasting":
            raise Paused(f"{model.name}: {fault.message}")
        if fault.kind != "passing":
            return
        retries = 0 if self.session.client(model).retries_itself else self.session.limits.retries
        if faults > retries:
            raise Paused(f"{model.name} kept failing ({fault.message}). Try again later.")
        if (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
            raise Paused(f"{model.name} asks for a wait of {fault.retry_after:.0f} s ({fault.message}).")
        if fault.retry_after is None:
            seconds = min(LONGEST_WAIT, FIRST_WAIT * 2 ** (faults - 1)) * random.uniform(0.5, 1)
        else:
            seconds = fault.retry_after * random.uniform(1, 1.1)
            self.session.budget.hold(fault.retry_after)
        self.session.note(f"Waiting {seconds:.1f} s for {model.name} (retry {faults} of {retries}): {fault.message}")
        self._wait(seconds)

    def _highest_cost(self, client: Client, plan: Plan, when: float) -> float:
        if client.price is None or self.session.limits.max_cost is None:
            return 0.0
        most = most_input(plan.messages, plan.schema)
        return max(client.price.cost(Tokens(most, plan.limit, cache_written=n), when) for n in (0, most))

    def _row(
        self,
        blank: CallRow,
        client: Client,
        plan: Plan,
        reply: Reply | None,
        fault: Fault | None,
        when: float,
        seconds: float,
    ) -> CallRow:
        # The room that a reply paid for is recorded with it, in case the run pauses before the next.
        dialect = client.adapter.dialect if _gave_room(reply, fault) else plan.dialect
        reply, price = reply or Reply(""), client.price
        counted = reply.tokens
        return CallRow(
            *blank[:7],
            status="received" if fault is None else "rejected" if fault.kind == "refused" else "error",
            output_mode=plan.mode,
            prompt=json.dumps(plan.messages, ensure_ascii=False),
            reply=reply.text,
            reasoning=reply.reasoning,
            finish=reply.finish,
            problem=fault.message if fault else self._shortfall(client, plan, counted),
            input_tokens=counted.input if counted else None,
            output_tokens=counted.output if counted else None,
            reasoning_tokens=counted.reasoning if counted else None,
            cost=price.cost(counted, when) if price and counted else None,
            seconds=seconds,
            cached_tokens=counted.cached if counted else None,
            priced_by=price.source if price and counted else "",
            sent=json.dumps(plan.settings) if plan.settings else "{}",
            dialect=dialect.stored,
            served=reply.served,
            fingerprint=reply.fingerprint,
        )

    def _shortfall(self, client: Client, plan: Plan, counted: Tokens | None) -> str:
        sent = sum(estimate_tokens(text) for _, text in plan.messages)
        if not (counted and counted.input) or sent < 400 or counted.input > 0.45 * sent:
            return ""
        problem = f"the prompt may have been cut: about {sent} tokens were sent, and the server counted {counted.input}"
        if not self._warned:
            self._warned = True
            self.session.note(f"Warning: with {client.model.name}, {problem}. Give the server a larger context.")
        return problem

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (self.halted.is_set() or self.session.stop.is_set()):
            if (left := deadline - time.monotonic()) <= 0:
                return
            self.halted.wait(min(left, 0.1))
        raise Stopped("Interrupted.")


def _gave_room(reply: Reply | None, fault: Fault | None) -> bool:
    return reply is not None and reply.ran_out_thinking and fault is not None and fault.kind == "refused"
