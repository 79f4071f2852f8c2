"""What a dry run's runs would take with cheaper minds: one-call reflection, or another model for the modules.

To play everything again for each would be slow. So the first rounds are played with and without the change, and the
whole is scaled by what they show.
"""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

from careb.core.errors import CarebError
from careb.core.model import EXAMPLES, Model
from careb.engine.estimate import Alternative, Counter, Estimate, Load, count_run
from careb.engine.job import Job
from careb.engine.rehearsal import without_policies
from careb.llm.budget import Tokens, price_of
from careb.llm.providers import provider_name
from careb.scenario.answerers import agents_models, joins_modules
from careb.scenario.definition import Scenario, modules_off

_ROUNDS = 4
_SCALED = ("calls", "cost", "chain", "busy")

Change = Callable[[Scenario], Scenario]
"""It gives back the very scenario where it could make no difference."""


def estimate_run(job: Job, counter: Counter, first_round: int = 1) -> Estimate:
    counter.first_round = first_round
    count_run(job, counter)
    return with_alternatives(counter)


def with_alternatives(counter: Counter) -> Estimate:
    """The estimate of the runs that it has counted, and what they would take with each change."""
    found, samples = counter.estimate(), _Samples(counter)
    for name, flag, change in _changes(counter):
        with suppress(CarebError):  # The scenario cannot be played so.
            loads = [samples.scaled(load, change) for load in counter.loads]
            if loads != counter.loads:
                calls, cost = (sum(load.times * getattr(load, key) for load in loads) for key in ("calls", "cost"))
                known = None if found.cost is None or change in samples.unpriced else cost
                hours = counter.hours(loads)
                found.alternatives.append(
                    Alternative(change=name, flag=flag, calls=round(calls), cost=known, hours=hours)
                )
    return found


def _changes(counter: Counter) -> Iterator[tuple[str, str, Change]]:
    scenarios = [_last_stage(load.job) for load in counter.loads if load.job and load.calls]
    yield "one-call reflection", "--set reflection=one-call", _in_one_call
    if model := counter.assumed.module_model or next(filter(None, map(_cheaper_model, scenarios)), None):
        name = model.name if isinstance(model, Model) else model

        def change(scenario: Scenario) -> Scenario:
            modules = [module.replace(model=model) for module in scenario.modules]
            return scenario.replace(modules=modules) if modules else scenario

        yield f"{name} for the modules", f"--set MODULE.model={name}", change


def _in_one_call(scenario: Scenario) -> Scenario:
    joint = scenario.replace(reflection="one-call")
    return joint if scenario.reflection != "one-call" and joins_modules(joint) else scenario


def _cheaper_model(scenario: Scenario) -> Model | None:
    """The provider's small model, if it costs less than the scenario's own."""
    own = scenario.model
    if not isinstance(own, Model) or own.chat is not None or provider_name(own) not in EXAMPLES:
        return None
    small = Model(EXAMPLES[provider_name(own)], base_url=own.base_url)
    prices = [price_of(model, "standard") for model in (own, small)]
    ours, theirs = (price.cost(Tokens(1000, 100), time.time()) if price else None for price in prices)
    return small.replace(tier=own.tier) if ours and theirs and theirs < ours else None


def _last_stage(job: Job) -> Scenario:
    return job.stages[max(job.stages)]


class _Samples:
    """The first rounds of runs. Those with the same agents, modules and models, as in a sweep, share one."""

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._examples: dict[Hashable, Job] = {}
        self._played: dict[tuple[Hashable, Change | None], Load | None] = {}
        self.unpriced: set[Change | None] = set()

    def scaled(self, load: Load, change: Change) -> Load:
        if load.job is None or not load.calls:
            return load
        kind = _kind(_last_stage(load.job))
        self._examples.setdefault(kind, load.job)
        if not (changed := self._sample(kind, change)) or not (plain := self._sample(kind, None)):
            return load
        shares = {key: getattr(changed, key) / getattr(plain, key) for key in _SCALED if getattr(plain, key)}
        return replace(load, **{key: getattr(load, key) * share for key, share in shares.items()})

    def _sample(self, kind: Hashable, change: Change | None) -> Load | None:
        if (kind, change) not in self._played:
            job, counter = self._examples[kind], Counter(self._counter.limits, self._counter.assumed.settings())
            # What a fork forces may never happen on rules.
            plain = without_policies(_last_stage(job).replace(interventions=()))
            scenario = change(plain) if change else plain
            if change is None or scenario is not plain:
                count_run(Job({1: scenario}, job.seed), counter, last=_ROUNDS)
            self._played[kind, change] = counter.loads[-1] if counter.loads[-1].job else None
            self.unpriced |= {change} if counter.total.cost is None else set()
        return self._played[kind, change]


def _kind(scenario: Scenario) -> Hashable:
    modules = tuple((module.name, type(module).__name__) for module in scenario.modules)
    off = tuple(modules_off(scenario, agent) for agent in scenario.agents)
    models = tuple(dict.fromkeys(model.name for model in agents_models(scenario)))
    return type(scenario.world).__name__, modules, off, models, scenario.reflection, scenario.wiring
