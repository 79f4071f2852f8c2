"""Finds a miswired graph, a missing template or an impossible type of answer before any call is paid for."""

import inspect
import random

from pydantic import BaseModel

from careb.core.errors import GraphError, TemplateError, TurnoverError
from careb.core.model import Model
from careb.core.schema import AnswerError, check_type
from careb.engine.answering import drawn
from careb.engine.job import Job
from careb.engine.journal import ModelQuestion
from careb.engine.orchestrator import Orchestrator
from careb.scenario.answerers import map_agents, on_rules, thinks_with
from careb.scenario.definition import Scenario, Stages, modules_off
from careb.worlds.base import World

_AGENT_ROUNDS = 2_000


def rehearse(job: Job) -> None:
    """Play the first round without calls, since the user's code shows what it asks only as it runs."""
    if not job.has_own_code:
        return
    for scenario in job.stages.values():
        _check_modules(scenario)
    stages = {start: _without_policies(scenario) for start, scenario in job.stages.items()}
    last = max((start for start, scenario in stages.items() if scenario.wiring is not None), default=1)
    try:
        for rows in Orchestrator(stages, job.seed, _StandIn(), None).rounds():
            if rows.number == last:  # A fork's own graph begins with the fork.
                break
        if _may_turn_over(stages[1].world):
            _play_on_rules(stages, job.seed)
    except (AnswerError, GraphError, TemplateError, TurnoverError):
        raise
    except Exception:  # The real run meets it too, unless it came of a stand-in's answer.
        return


def _may_turn_over(world: World) -> bool:
    """Whether its code names `join` or `leave`. A wrong yes costs only a little time."""
    own = [kind for kind in type(world).__mro__ if issubclass(kind, World)]
    methods = [method for kind in own for method in vars(kind).values() if inspect.isfunction(method)]
    return any({"join", "leave"} & set(method.__code__.co_names) for method in methods)


def _play_on_rules(stages: Stages, seed: int) -> None:
    """A name that is taken, or a question to the dead, shows only in the round in which it happens."""
    last = _AGENT_ROUNDS // len(stages[1].agents)
    for rows in Orchestrator({start: on_rules(one) for start, one in stages.items()}, seed, _StandIn(), None).rounds():
        if rows.number >= last:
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


class _StandIn:
    def begin_round(self, number: int) -> None:
        pass

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        try:
            return question.rule(), "rules"
        except Exception:  # A world that is only ever run with a model may have no working rules.
            rng = random.Random(question.request.seed)
            return drawn(question.answer, question.request.schema, rng), "random"
