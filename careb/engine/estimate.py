"""A dry run: the rules stand in for every model, and the calls that would be made are counted, priced and timed."""

import heapq
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, Field
from pydantic_core import to_json

from careb.core.errors import CarebError, explain
from careb.core.model import Model, ModelChoice
from careb.core.records import Record
from careb.core.schema import Schema
from careb.core.settings import Settings
from careb.engine.job import Job
from careb.engine.journal import Answers, Diverged, Journal, ModelQuestion
from careb.engine.orchestrator import Orchestrator
from careb.engine.session import Session
from careb.llm import schemas
from careb.llm.budget import Limits, Price, Tokens, likely_tokens, price_of
from careb.llm.caching import default_modes
from careb.llm.providers import own_limit, provider_of
from careb.llm.simulated_cache import SimulatedCache
from careb.store.reader import RunFile

_TOKENS_PER_MESSAGE = 4


class Assumptions(Settings):
    """What a dry run cannot know. docs/cost.md explains each."""

    latency: float = Field(default=1, ge=0, le=86_400)
    tokens_per_second: float = Field(default=60, ge=0.001)
    reasoning_tokens: int = Field(default=0, ge=0, le=1_000_000)
    characters_per_token: float | None = Field(default=None, ge=0.1, le=100)
    module_model: ModelChoice | None = None


class Tally(Record):
    """Calls, tokens and US dollars. The `max_` figures hold if every reply runs to its limit."""

    calls: int
    input_tokens: int
    cached_tokens: int
    """Those of the input that the provider reads from its cache."""
    output_tokens: int
    max_output_tokens: int
    cost: float | None
    max_cost: float | None


class Alternative(Record):
    """What all of it would take with one `change`, which `flag` makes. On flex, nobody knows the hours."""

    change: str
    flag: str
    calls: int
    cost: float | None
    hours: float | None


class Estimate(Tally):
    """What a run would take, in all and for each step. A cost is None where a price is unknown."""

    steps: dict[str, Tally]
    priced_by: dict[str, str]
    """By model name, where its price came from."""
    ended_early: bool
    """Whether the rules ended a run before its last round. A model may go on, and make more calls."""
    hours: float
    assumptions: dict[str, Any]
    alternatives: list[Alternative]


@dataclass
class Load:
    """What one run takes. It stands for `times` runs."""

    job: Job | None
    times: int
    calls: float = 0
    cost: float = 0
    chain: float = 0
    """The seconds from its first call to the end of its last."""
    busy: float = 0
    """The seconds of all its calls."""


def _nothing() -> Tally:
    return Tally(calls=0, input_tokens=0, cached_tokens=0, output_tokens=0, max_output_tokens=0, cost=0.0, max_cost=0.0)


def _add(tally: Tally, call: Tally, times: int) -> None:
    for key, value in call.items():
        tally[key] = None if value is None or tally[key] is None else tally[key] + times * value


class _Clock:
    """A batch begins when the last has ended. In it each agent's calls follow one another, in one of the threads."""

    def __init__(self, threads: int) -> None:
        self.now, self._threads = 0.0, threads
        """When all calls so far have ended."""
        self._batch: object = None
        self._turn: object = None
        self._free: list[float] = []
        """When each thread is free, apart from the one that takes the present turn."""
        self._at = 0.0

    def call(self, batch: object, turn: object, seconds: float) -> float:
        """When the call begins."""
        if batch != self._batch:
            self._free, self._at = [self.now] * (self._threads - 1), self.now
        elif turn != self._turn:
            self._at = heapq.heappushpop(self._free, self._at)
        self._batch, self._turn, start = batch, turn, self._at
        self._at += seconds
        self.now = max(self.now, self._at)
        return start


class _Rates:
    """A price as rates for each kind of token, since the table takes longer over a call than the rest of a dry run."""

    def __init__(self, price: Price) -> None:
        self._price, self._now = price, time.time()
        self._by_size: dict[int, list[float]] = {}
        """By the thousands of tokens in a prompt, since long ones may cost more."""

    def cost(self, tokens: Tokens) -> float:
        size = (tokens.input + 999) // 1000 * 1000
        if size not in self._by_size:
            kinds = [
                Tokens(size, 0),
                Tokens(size, 0, cached=size),
                Tokens(size, 0, cache_written=size),
                Tokens(size, size),
            ]
            self._by_size[size] = [self._price.cost(kind, self._now) / size for kind in kinds]
        fresh, read, written, with_output = self._by_size[size]
        cache = (read - fresh) * (tokens.cached or 0) + (written - fresh) * tokens.cache_written
        return fresh * tokens.input + cache + (with_output - fresh) * tokens.output


class _Server(NamedTuple):
    """What a dry run keeps of one model."""

    model: Model
    price: _Rates | None
    flex_price: _Rates | None
    cache: SimulatedCache


class Counter:
    """Answers by rule, and counts what a model would have been sent."""

    def __init__(self, limits: Limits | None = None, assume: Mapping[str, Any] | None = None) -> None:
        self.limits, self.assumed = limits or Limits(), Assumptions(**assume or {})
        self.workers = 1
        """How many runs go on at once."""
        self.total = _nothing()
        self.steps: dict[str, Tally] = {}
        self.priced_by: dict[str, str] = {}
        self.first_round = self.times = 1
        self.unpaid: Callable[[ModelQuestion], BaseModel | None] = lambda question: None
        """The answer to a question that needs no call, since another run has paid or will."""
        self.ended_early = False
        self.loads: list[Load] = []
        self._flex_saves = 0.0
        self._rates: dict[tuple[object, ...], _Rates | None] = {}
        self._tokens_in = lru_cache(4096)(self._count_tokens)  # Most of a prompt was in an earlier one.
        self.begin_run(None)

    def begin_run(self, job: Job | None) -> None:
        """Each has caches of its own. Rules answer two arms alike far longer than a model would."""
        self.loads.append(Load(job, self.times))
        self._clock = _Clock(self.limits.concurrency)
        self._servers: list[_Server] = []

    def begin_round(self, number: int) -> None:
        pass

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        address = question.address
        if address.round >= self.first_round:
            return self.count(question, address.agent), "rules"
        return question.rule() if (answer := self.unpaid(question)) is None else answer, "rules"

    def count(self, question: ModelQuestion, turn: str | None = None) -> BaseModel:
        """Whatever its round. The questions of one `turn` follow one another, and any other is asked side by side."""
        if (answer := self.unpaid(question)) is not None:
            return answer
        answer = question.rule()
        if self.loads[-1].times != self.times:
            self.begin_run(None)
        call = self._call(question, answer, turn)
        for tally in (self.total, self.steps.setdefault(question.address.step, _nothing())):
            _add(tally, call, self.times)
        return answer

    def hours(self, loads: Sequence[Load]) -> float:
        """The longest that any one limit makes these runs take."""
        seconds = [
            max(load.chain for load in loads),
            sum(load.times * load.chain for load in loads) / self.workers,
            sum(load.times * load.busy for load in loads) / self.limits.concurrency,
            sum(load.times * load.calls for load in loads) * 60 / self.limits.rpm if self.limits.rpm else 0,
        ]
        return max(seconds) / 3600

    def estimate(self) -> Estimate:
        total, alternatives = self.total, []
        if total.cost and self._flex_saves > 0:
            cost = total.cost - self._flex_saves
            flex = Alternative(change="the flex tier", flag="--tier flex", calls=total.calls, cost=cost, hours=None)
            alternatives.append(flex)
        assumed = self.assumed.model_dump(exclude={"module_model"}) | {"workers": self.workers}
        return Estimate(
            **total,
            steps=self.steps,
            priced_by=self.priced_by,
            ended_early=self.ended_early,
            hours=self.hours(self.loads),
            assumptions=assumed | {"concurrency": self.limits.concurrency, "rpm": self.limits.rpm},
            alternatives=alternatives,
        )

    def _call(self, question: ModelQuestion, answer: BaseModel, turn: str | None) -> Tally:
        request, load, assumed = question.request, self.loads[-1], self.assumed
        model, price, flex_price, cache = self._server(question.model)
        schema = _billed_schema(question)
        texts = [block.text for block in request.blocks] or [text for _, text in request.messages]
        sent = round(sum(map(self._tokens_in, [schema, *texts]))) + _TOKENS_PER_MESSAGE * len(request.messages)
        reply = to_json(_as_written(answer.model_dump(mode="json", by_alias=True), request.schema)).decode()
        answered = round(self._count_tokens(reply)) + assumed.reasoning_tokens
        most = own_limit(model) or request.max_tokens + assumed.reasoning_tokens

        seconds = assumed.latency + answered / assumed.tokens_per_second
        start = self._clock.call((*question.address[:2], turn is None), turn or object(), seconds)
        read, written = cache.use(request, schema, start, start + seconds)
        tokens = Tokens(sent, answered, cached=read, cache_written=written)
        cost = price.cost(tokens) if price else None
        if cost and flex_price:
            self._flex_saves += self.times * (cost - flex_price.cost(tokens))
        load.calls, load.cost = load.calls + 1, load.cost + (cost or 0)
        load.chain, load.busy = self._clock.now, load.busy + seconds
        return Tally(
            calls=1,
            input_tokens=sent,
            cached_tokens=read,
            output_tokens=answered,
            max_output_tokens=most,
            cost=cost,
            max_cost=price.cost(tokens._replace(output=most)) if price else None,
        )

    def _count_tokens(self, text: str) -> float:
        size = self.assumed.characters_per_token
        return len(text) / size if size else likely_tokens(text)

    def _server(self, model: Model) -> _Server:
        for server in self._servers:
            if server.model is model or server.model == model:
                return server
        cache = SimulatedCache(model, self._tokens_in)
        self._servers.append(_Server(model, self._rates_of(model, None), self._rates_of(model, "flex"), cache))
        return self._servers[-1]

    def _rates_of(self, model: Model, tier: str | None) -> _Rates | None:
        key = model.name, model.base_url, model.price, model.tier, model.chat is None, tier
        if key not in self._rates:
            price = price_of(model, tier)
            self._rates[key] = _Rates(price) if price else None
            if price and tier is None:
                self.priced_by[model.name] = price.source
        return self._rates[key]


def _as_written(value: Any, schema: Schema) -> Any:
    """An answer as a model is asked to give it, with rows of scales as lists."""
    if isinstance(value, list):
        return [_as_written(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    return list(value.values()) if "row" in schema else {k: _as_written(v, fields.get(k, {})) for k, v in value.items()}


def _billed_schema(question: ModelQuestion) -> str:
    model = question.model
    _, schema = schemas.to_send(model, question.request, model.output or default_modes(model)[0], None)
    # Ollama turns the schema into a grammar, and never reads it as text.
    return json.dumps(schema, ensure_ascii=False) if schema and provider_of(model).protocol != "ollama" else ""


class Inheriting:
    """A fork takes what replies it can from its parent. On rules it might never come to the answer that it forces."""

    def __init__(self, parent: RunFile, otherwise: Answers) -> None:
        self._journal, self._otherwise = Journal(parent, None, Session(Limits())), otherwise

    def begin_round(self, number: int) -> None:
        self._journal.begin_round(number)

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        with suppress(Diverged):
            return self._journal.answer(question)
        return self._otherwise.answer(question)


def estimate(jobs: Iterable[tuple[Job, int, int]], counter: Counter | None = None) -> Estimate:
    """Calls, tokens and cost of (job, first round, times it is run). A cost is None where a price is unknown."""
    counter = counter or Counter()
    for job, first_round, times in jobs:
        counter.first_round, counter.times = first_round, times
        count_run(job, counter)
    return counter.estimate()


def count_run(
    job: Job, counter: Counter, on_round: Callable[[Orchestrator], None] = lambda society: None, last: int | None = None
) -> None:
    """`on_round` is shown the society after each round, and before the first."""
    counter.begin_run(job)
    try:
        society = Orchestrator(job.stages, job.seed, Inheriting(job.parent, counter) if job.parent else counter, None)
        for rows in society.rounds():
            on_round(society)
            if rows.number == last:
                return
        counter.ended_early |= society.shared.round < job.stages[1].rounds
    except CarebError:
        raise
    except Exception as error:
        raise CarebError(f"The scenario raised {explain(error)}") from error
