"""The runs of one seed look up one another's replies by request, and so pay for each request once.

A request holds a sampling seed, made from the run's seed, the round, the agent and the step. So the same words at
another place, in another seed or under another `resample` are another request. Each run thus gets draws that are as
independent as they would be without sharing, and only the runs of one seed, which a study pairs, have any in common.
"""

import json
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from careb.core.errors import InputError, Paused
from careb.core.model import Model
from careb.core.seeds import seed_for
from careb.engine.journal import ModelQuestion, request_hash
from careb.engine.session import Draw
from careb.llm.parsing import Unreadable, parse_reply
from careb.scenario.answerers import agents_named
from careb.scenario.definition import Scenario
from careb.scenario.sampling import chosen_defaults, goes_without_defaults
from careb.store.format import ANSWERED, JOURNALS, CallRow, step_name
from careb.store.reader import RunFile
from careb.studies.folder import Key
from careb.studies.plan import StudyPlan

_POLL_SECONDS = 0.1


class Connections:
    """Tells apart what a request's hash does not, such as two servers or two chat objects that go by one name."""

    def __init__(self, plan: StudyPlan) -> None:
        self._distinct: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._numbers: dict[int, int] = {}
        # All at once, since a chat object that counts its calls is no longer equal to its twin after the first.
        self._cells = {cell: self._of(scenario) for cell, scenario in plan.cells.items()}

    def name(self, key: Key, draw: Draw) -> str:
        """The same for runs in which this request would be sent to the same place, in the same way."""
        return self._cells[key.arm, key.block](draw)

    def _of(self, scenario: Scenario) -> Callable[[Draw], str]:
        agents = {agent.name: self._numbered(agent.model) for agent in agents_named(scenario) if agent.model}
        modules = {module.name: self._numbered(module.model or scenario.model) for module in scenario.modules}
        any_step = self._numbered(scenario.model, *(module.model for module in scenario.modules))
        any_agent = self._numbered(scenario.judge, *vars(scenario.world).values())  # A world may give a newcomer one.
        sent = scenario.wording()["frame.tool"], chosen_defaults(scenario) if goes_without_defaults(scenario) else []

        def name(draw: Draw) -> str:
            candidates = agents.get(draw.agent, modules.get(step_name(draw.step), any_step)) + any_agent
            numbers = [number for model, number in candidates if model == draw.model]
            return str(seed_for(numbers if len(set(numbers)) > 1 else numbers[:1], sent))

        return name

    def _numbered(self, *choices: object) -> list[tuple[str, int]]:
        """The models among them, each as its name and its number among the different ones of that name."""
        models = [choice for choice in choices if isinstance(choice, Model)]
        for model in models:
            if id(model) not in self._numbers:
                known, fields = self._distinct[model.name], vars(model) | {"price": None, "tier": None}
                if fields not in known:
                    known.append(fields)
                self._numbers[id(model)] = known.index(fields)
        return [(model.name, self._numbers[id(model)]) for model in models]


class SeedReplies:
    """The replies of one seed's runs, at first those in the folder. It is safe to share between threads.

    They are kept in a temporary database, since they may not fit in memory. The run files remain the only record.
    """

    def __init__(self, plan: StudyPlan, connections: Connections, seed: int) -> None:
        self.connections = connections
        self._lock = threading.Lock()
        self._claims: dict[tuple[Any, ...], tuple[Key, threading.Event]] = {}
        """By draw, the run that is paying for it, and what tells others that it has finished."""
        self._db = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self._execute("PRAGMA journal_mode = OFF")
        self._execute("CREATE TABLE replies (question, connection, number, request, call)")
        self._execute("CREATE UNIQUE INDEX draws ON replies (question, connection, number, request)")
        for arm, block in plan.cells:
            key = Key(arm, block, seed)
            with suppress(InputError):  # It has not begun, or is damaged, which its own turn reports.
                for draw, call in _recorded(RunFile(plan.folder / key.file)):
                    self._add(self._id(key, draw), call)

    def try_claim(self, key: Key, draw: Draw) -> CallRow | threading.Event | None:
        """The reply; or what to wait for, if another run is paying for it; or None, and then this run must."""
        wanted = self._id(key, draw)
        with self._lock:
            if wanted in self._claims:
                return self._claims[wanted][1]
            where = "question = ? AND connection = ? AND number = ? AND request = ?"
            if found := self._execute(f"SELECT call FROM replies WHERE {where}", wanted):
                return CallRow(*json.loads(found[0][0]))
            self._claims[wanted] = key, threading.Event()
            return None

    def release(self, key: Key, draw: Draw, call: CallRow | None) -> None:
        wanted = self._id(key, draw)
        with self._lock:
            if wanted in self._claims and self._claims[wanted][0] == key:  # A worker also releases what it gave up on.
                self._claims.pop(wanted)[1].set()
            if call:
                self._add(wanted, call)

    def release_all(self, key: Key) -> None:
        """For a run whose worker has died."""
        with self._lock:
            for wanted in [wanted for wanted, (payer, _) in self._claims.items() if payer == key]:
                self._claims.pop(wanted)[1].set()

    def replies_to(self, key: Key, draw: Draw) -> list[CallRow]:
        """All the replies to the draw's question, in order."""
        sql = "SELECT call FROM replies WHERE question = ? AND connection = ? ORDER BY number"
        with self._lock:
            return [CallRow(*json.loads(call)) for (call,) in self._execute(sql, self._id(key, draw)[:2])]

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _id(self, key: Key, draw: Draw) -> tuple[Any, ...]:
        return draw.question, self.connections.name(key, draw), draw.number, draw.request

    def _add(self, wanted: tuple[Any, ...], call: CallRow) -> None:
        self._execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?)", (*wanted, json.dumps(call)))

    def _execute(self, sql: str, parameters: tuple[Any, ...] = ()) -> list[Any]:
        try:
            return self._db.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise Paused(f"Cannot keep the replies that arms share ({error}). Free some space in TMPDIR.") from None


class RunReplies:
    """A seed's replies, as the journal of one run in this process uses them."""

    def __init__(self, replies: SeedReplies, key: Key) -> None:
        self.of_seed, self.key = replies, key

    def claim(self, draw: Draw, wait: Callable[[float], None]) -> CallRow | None:
        while isinstance(found := self.of_seed.try_claim(self.key, draw), threading.Event):
            found.wait(_POLL_SECONDS)
            wait(0)
        return found

    def release(self, draw: Draw, call: CallRow | None) -> None:
        self.of_seed.release(self.key, draw, call)


class DryRunReplies:
    """For a dry run of one run: the answers that it would not pay for. `asked` is common to the runs of its seed.

    Rules stand in for a model, and may answer two different requests alike where a model would not. So a request counts
    as shared only if the stand-ins that came before it, and may have shaped it, answered the same requests too.
    """

    def __init__(self, replies: SeedReplies, key: Key, asked: set[int]) -> None:
        self._replies, self._key, self._asked = replies, key, asked
        self._batch, self._earlier = (0, 0), 0
        self._by_agent: dict[str, int] = {}
        """A hash of the requests that stand-ins answered in this batch. `_earlier` is one of those before it."""

    def __call__(self, question: ModelQuestion) -> BaseModel | None:
        address, digest = question.address, request_hash(question, question.request)
        draw = Draw(address.agent, address.step, question.model.name, digest, 0, digest)
        for call in self._replies.replies_to(self._key, draw):
            with suppress(Unreadable, ValidationError):
                return parse_reply(call.reply, call.finish, question.answer, question.request.schema)[0]
        if address[:2] != self._batch:
            self._earlier += sum(self._by_agent.values())
            self._batch, self._by_agent = address[:2], {}
        connection = self._replies.connections.name(self._key, draw)
        request = seed_for(digest, connection, self._earlier, self._by_agent.get(address.agent))
        self._by_agent[address.agent] = request
        if request in self._asked:
            return question.rule()
        self._asked.add(request)
        return None


def _recorded(file: RunFile) -> Iterator[tuple[Draw, CallRow]]:
    """Round by round, so that a large file is never in memory whole."""
    for table in filter(file.has_table, JOURNALS):
        for (number,) in file.query(f"SELECT DISTINCT round FROM {table}"):
            questions: dict[tuple[Any, ...], list[CallRow]] = defaultdict(list)
            for call in file.select(table, f"round = ? AND {ANSWERED}", [number]):
                earlier = questions[call[:4]]
                first = earlier[0] if earlier else call
                yield Draw(call.agent, call.step, call.model, first.request, len(earlier), call.request), call
                earlier.append(call)
