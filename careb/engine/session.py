"""What the runs of one command share: limits, a budget, connections, and someone to tell of progress."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from careb.core.errors import InputError, Paused
from careb.core.model import Model
from careb.llm.budget import DEFAULT_TIMEOUT, Budget, Limits, price_of
from careb.llm.client import Client
from careb.llm.dialect import Dialect
from careb.llm.exchange import Line
from careb.llm.providers import address_of, is_local
from careb.store.format import CallRow, StepRow


class Stopped(Paused):
    """This call gave way to a pause that has its cause elsewhere."""


class Watcher(Protocol):
    """Follows a run step by step."""

    def step(self, row: StepRow, calls: Sequence[CallRow]) -> None:
        """A step is finished. This is called from many threads, and must not wait."""

    def batch(self) -> None:
        """A batch is finished. The run goes on when this returns."""


class Session:
    def __init__(self, limits: Limits, note: Callable[[str], None] = lambda text: None) -> None:
        self.limits, self.note = limits, note
        self.budget = Budget(limits)
        self.dialects: dict[str, Dialect] = {}
        """By model name, the output mode and the other adaptations that have worked."""
        self.stop = threading.Event()
        """Set to wind everything down: calls in flight finish, and no others start."""
        self.watcher: Watcher | None = None
        self.told_of_sums = False
        self._clients: list[Client] = []
        self._told: set[str] = set()
        self._queues: dict[str | None, Line] = {}
        self._lock = threading.Lock()

    def client(self, model: Model) -> Client:
        """Made on first need, so that work which the journal covers takes no key and no extra."""
        with self._lock:
            for client in self._clients:
                if client.model is model or client.model == model:
                    return client
            if self.limits.max_cost is not None and price_of(model) is None:
                raise InputError(f"--max-cost needs the price of {model.name}. Give --price IN,OUT per million tokens.")
            line, known = self._line(model), self.dialects.get(model.name)
            patience = self.limits.timeout * (self.limits.concurrency + 1 if line and line.queues else 1)
            # `note` is looked up at each use, since a later run of the session may replace it.
            self._clients.append(Client(model, line, patience, known, lambda text: self.note(text)))
            return self._clients[-1]

    def adopt(self, learned: dict[str, Dialect]) -> None:
        """Take over what a run in another process has learned, and tell the user, whom that process could not."""
        if learned is self.dialects:
            return
        for name, dialect in learned.items():
            known = self.dialects.get(name, Dialect(mode=dialect.mode))
            news = [f"Note: {name} {text}." for text in dialect.adaptations() if text not in known.adaptations()]
            for text in filter(None, [*news, dialect.change_from(known, name)]):
                if text not in self._told:
                    self._told.add(text)
                    self.note(text)
            self.dialects[name] = dialect

    def _line(self, model: Model) -> Line | None:
        """Models on one local server share its queue. A user's chat model keeps its own time-out unless given one."""
        timeout = self.limits.timeout
        if model.chat is not None:
            return None if timeout == DEFAULT_TIMEOUT else Line(timeout, queues=False)
        if is_local(model):
            return self._queues.setdefault(address_of(model), Line(timeout, queues=True))
        return Line(timeout, queues=False)
