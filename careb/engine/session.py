"""What the runs of one command share: limits, a budget, connections, and someone to tell of progress."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from careb.core.errors import Paused
from careb.core.model import Model, Unreachable
from careb.llm.budget import Budget, Limits
from careb.llm.client import Client
from careb.llm.dialect import Dialect
from careb.store.format import CallRow, StepRow


class Stopped(Paused):
    """This call gave way to a pause that has its cause elsewhere."""


class Watcher(Protocol):
    """Follows a run step by step."""

    def step(self, row: StepRow, calls: Sequence[CallRow]) -> None:
        """A step is finished. This is called from many threads, and must not wait."""

    def batch(self) -> None:
        """A batch is finished. The run goes on when this returns."""


class Draw(NamedTuple):
    """One reply that a run needs. `question` and `request` are the hashes of the first request and of this one."""

    agent: str
    step: str
    model: str
    question: str
    number: int
    """How many unusable replies came before it. The same request, sent again after one, is a new draw."""
    request: str


class SharedReplies(Protocol):
    """The replies that other runs have got, or are waiting for."""

    def claim(self, draw: Draw, wait: Callable[[float], None]) -> CallRow | None:
        """Another run's reply. With None, this run is to pay, and the others wait until it calls `release`.

        `wait` sleeps for some seconds, and raises if the reply is no longer wanted.
        """

    def release(self, draw: Draw, call: CallRow | None) -> None:
        """End a claim, with the reply if one came."""


class Session:
    def __init__(self, limits: Limits, note: Callable[[str], None] = lambda text: None) -> None:
        self.limits, self.note = limits, note
        self.budget = Budget(limits)
        self.dialects: dict[str, Dialect] = {}
        """By model name, the output mode and the other adaptations that have worked."""
        self.stop = threading.Event()
        """Set to wind everything down: calls in flight finish, and no others start."""
        self.watcher: Watcher | None = None
        self.shared: SharedReplies | None = None
        """A study gives each run a copy of its session, with the replies of that run's seed."""
        self._clients: list[Client] = []
        self._expected: list[Model] = []
        self._told: set[str] = set()
        self._lock = threading.RLock()

    def expect(self, models: Iterable[Model]) -> None:
        """These will be needed, so no call is paid for until each has its key, its package and any price it needs."""
        with self._lock:
            self._expected.extend(model for model in models if not isinstance(model.chat, Unreachable))

    def client(self, model: Model) -> Client:
        """Made on first need, so that work which the journal covers takes no key and no extra."""
        with self._lock:
            while self._expected:
                self._client(self._expected[-1])
                self._expected.pop()
            return self._client(model)

    def _client(self, model: Model) -> Client:
        for client in self._clients:
            if client.model is model or client.model == model:
                return client
        # `note` is looked up at each use, since a later run of the session may replace it.
        client = Client(model, self.budget, self.dialects, lambda text: self.note(text), self.note_once)
        self._clients.append(client)
        return client

    def note_once(self, text: str, topic: str = "") -> None:
        """Say nothing if this text, or another on this topic, has been said."""
        with self._lock:
            if (topic or text) in self._told:
                return
            self._told.add(topic or text)
        self.note(text)

    def adopt(self, learned: dict[str, Dialect]) -> None:
        """Take over what a run in another process has learned, and tell the user, whom that process could not."""
        if learned is self.dialects:
            return
        for name, dialect in learned.items():
            for text in dialect.changes_since(self.dialects.get(name), name):
                self.note_once(text)
            self.dialects[name] = dialect
