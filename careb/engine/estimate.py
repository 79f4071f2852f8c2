"""A dry run: the rules stand in for every model, and the prompts that would be sent are counted."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from pydantic import BaseModel

from careb.core.errors import CarebError, explain
from careb.core.model import Model
from careb.core.records import Record
from careb.engine.job import Job
from careb.engine.journal import Answers, Diverged, Journal, ModelQuestion
from careb.engine.orchestrator import Orchestrator
from careb.engine.session import Session
from careb.llm import schemas
from careb.llm.budget import Limits, Price, Tokens, estimate_tokens, likely_input, price_of
from careb.llm.providers import MODES, own_limit, provider_of
from careb.store.reader import RunFile


class Tally(Record):
    """Calls, tokens and US dollars. The `max_` figures hold if every reply runs to its limit."""

    calls: int
    input_tokens: int
    output_tokens: int
    max_output_tokens: int
    cost: float | None
    max_cost: float | None


class Estimate(Tally):
    """What a run would take, in all and for each step. A cost is None where a price is unknown."""

    steps: dict[str, Tally]
    priced_by: dict[str, str]
    """By model name, where its price came from."""
    ended_early: bool
    """Whether the rules ended a run before its last round. A model may go on, and make more calls."""


def _nothing() -> Tally:
    return Tally(calls=0, input_tokens=0, output_tokens=0, max_output_tokens=0, cost=0.0, max_cost=0.0)


def _add(tally: Tally, call: Tally, times: int) -> None:
    for key, value in call.items():
        tally[key] = None if value is None or tally[key] is None else tally[key] + times * value


class Counter:
    """Answers by rule, and counts what a model would have been sent."""

    def __init__(self) -> None:
        self.total = _nothing()
        self.steps: dict[str, Tally] = {}
        self.priced_by: dict[str, str] = {}
        self.first_round = self.times = 1
        self.ended_early = False
        self._prices: dict[tuple[object, ...], Price | None] = {}
        self._now = time.time()

    def begin_round(self, number: int) -> None:
        pass

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        return self.count(question) if question.address.round >= self.first_round else question.rule(), "rules"

    def count(self, question: ModelQuestion) -> BaseModel:
        """Whatever its round."""
        answer = question.rule()
        call = self._call(question, answer)
        for tally in (self.total, self.steps.setdefault(question.address.step, _nothing())):
            _add(tally, call, self.times)
        return answer

    def estimate(self) -> Estimate:
        return Estimate(**self.total, steps=self.steps, priced_by=self.priced_by, ended_early=self.ended_early)

    def _call(self, question: ModelQuestion, answer: BaseModel) -> Tally:
        model, request, provider = question.model, question.request, provider_of(question.model)
        mode = model.output or MODES[provider.protocol][0]
        _, schema = schemas.to_send(model, request, mode, provider.most_properties)
        # Ollama turns the schema into a grammar, and never reads it as text.
        sent = likely_input(request.messages, None if provider.protocol == "ollama" else schema)
        answered, most = estimate_tokens(answer.model_dump_json()), own_limit(model) or request.max_tokens
        price = self._price(model)
        return Tally(
            calls=1,
            input_tokens=sent,
            output_tokens=answered,
            max_output_tokens=most,
            cost=price.cost(Tokens(sent, answered), self._now) if price else None,
            max_cost=price.cost(Tokens(sent, most), self._now) if price else None,
        )

    def _price(self, model: Model) -> Price | None:
        key = model.name, model.base_url, model.price, model.chat is None
        if key not in self._prices:
            price = self._prices[key] = price_of(model)
            if price:
                self.priced_by[model.name] = price.source
        return self._prices[key]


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


def estimate(jobs: Iterable[tuple[Job, int, int]]) -> Estimate:
    """Calls, tokens and cost of (job, first round, times it is run). A cost is None where a price is unknown."""
    counter = Counter()
    for job, first_round, times in jobs:
        counter.first_round, counter.times = first_round, times
        count_run(job, counter)
    return counter.estimate()


def count_run(
    job: Job, counter: Counter, on_round: Callable[[Orchestrator], None] = lambda society: None, last: int | None = None
) -> None:
    """`on_round` is shown the society after each round, and before the first."""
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
