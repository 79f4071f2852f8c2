"""Plays a scenario without calls, to find what would go wrong before any call is paid for."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from pydantic import BaseModel

from careb.core.errors import GraphError, TemplateError, TurnoverError
from careb.core.model import Model
from careb.core.schema import AnswerError, check_type
from careb.engine.job import Job
from careb.engine.journal import ModelQuestion
from careb.engine.orchestrator import Orchestrator
from careb.engine.thinker import drawn
from careb.scenario.answerers import map_agents, on_rules, thinks_with
from careb.scenario.definition import Scenario, Stages, modules_off
from careb.scenario.description import BUILT_IN
from careb.store.format import RoundRows

_AGENT_ROUNDS = 2_000


StandIn = Callable[[ModelQuestion], BaseModel]


def by_rule_or_chance(question: ModelQuestion) -> BaseModel:
    try:
        return question.rule()
    except Exception:  # A world that is only ever run with a model may have no working rules.
        return drawn(question.answer, question.request.schema, random.Random(question.request.seed))


def play(
    stages: Stages, seed: int, stand_in: StandIn = by_rule_or_chance, last: int | None = None
) -> Iterator[RoundRows]:
    """The rounds up to `last`, with `stand_in` answering in place of every model. Nothing is stored."""
    rounds = Orchestrator(stages, seed, _Offline(stand_in), None).rounds()
    return islice(rounds, None if last is None else last + 1)


@dataclass
class _Offline:
    stand_in: StandIn

    def begin_round(self, number: int) -> None:
        pass

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        return self.stand_in(question), "rules"


def rehearse(job: Job) -> None:
    """Refuse a miswired graph, a missing template or an impossible answer, which the user's code shows as it runs."""
    if not job.has_own_code:
        return
    for scenario in job.stages.values():
        _check_modules(scenario)
    stages = {start: _without_policies(scenario) for start, scenario in job.stages.items()}
    # A fork's own graph begins with the fork.
    last = max((start for start, scenario in stages.items() if scenario.wiring is not None), default=1)
    try:
        deque(play(stages, job.seed, last=last), 0)
        world = stages[1].world
        if type(world) not in BUILT_IN.values() and not world.fixed_cast:
            # A name that is taken, or a question to the dead, shows only in the round in which it happens.
            bare = {start: on_rules(one).without(*(m.name for m in one.modules)) for start, one in stages.items()}
            deque(play(bare, job.seed, last=_AGENT_ROUNDS // len(stages[1].agents)), 0)
    except (AnswerError, GraphError, TemplateError, TurnoverError):
        raise
    except Exception:  # The real run meets it too, unless it came of a stand-in's answer.
        return


def _without_policies(scenario: Scenario) -> Scenario:
    """A policy may ask a person, or step through a list."""
    return map_agents(scenario, lambda agent: agent.replace(policy=_leave_to_the_rule) if agent.policy else agent)


def _check_modules(scenario: Scenario) -> None:
    """A module may have nothing to think about in round 1."""
    for module in scenario.modules:
        users = (agent for agent in scenario.agents if module.name not in modules_off(scenario, agent))
        if any(isinstance(thinks_with(scenario, agent, module), Model) for agent in users):
            check_type(module.output)


def _leave_to_the_rule(*_: object) -> None:
    return None
