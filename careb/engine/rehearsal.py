"""Plays a scenario without calls, to find what would go wrong before any call is paid for."""

import inspect
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pydantic import BaseModel

from careb.cognition import Placebo
from careb.core.errors import CarebError, GraphError, InputError, TemplateError, TurnoverError
from careb.core.model import Model
from careb.core.schema import AnswerError, check_type
from careb.core.settings import Settings
from careb.engine.job import Job
from careb.engine.journal import ModelQuestion, request_hash
from careb.engine.orchestrator import Orchestrator
from careb.engine.thinker import drawn
from careb.engine.turn import NoJudge
from careb.scenario.answerers import acts_with, map_agents, models_of, on_rules, thinkers, thinks_with
from careb.scenario.comparison import is_users, words_in_code
from careb.scenario.definition import Scenario, Stages, modules_off, place_of
from careb.scenario.description import BUILT_IN
from careb.scenario.sampling import SAMPLING
from careb.scenario.schedule import set_from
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
    rounds = Orchestrator(stages, seed, Offline(stand_in), None).rounds()
    return islice(rounds, None if last is None else last + 1)


@dataclass
class Offline:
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
    refuse_missing_judge(job)
    stages = {start: without_policies(scenario) for start, scenario in job.stages.items()}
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


def refuse_missing_judge(job: Job) -> None:
    """A world may first ask for a judge in its last round, so one whose code speaks of it is played to the end."""
    lacking = [one for one in job.stages.values() if one.judge is None and models_of(one)]
    if not any("judged" in words_in_code(scenario) for scenario in lacking):
        return
    try:
        deque(play({start: without_policies(scenario) for start, scenario in job.stages.items()}, job.seed), 0)
    except NoJudge:
        raise
    except Exception:  # The real run meets it too, unless it came of a stand-in's answer.
        return


def refuse_idle_model(scenario: Scenario) -> None:
    """Refuse a scenario whose model the user has just chosen, if it would answer nothing."""
    marked = scenario.replace(model=Model("openai:marker"))
    answerers = (who for agent in marked.agents for who in (acts_with(marked, agent), *thinkers(marked, agent)))
    if any(who is marked.model or who == scenario.model for who in answerers):
        return
    if not scenario.world.fixed_cast:  # It may be meant for newcomers.
        with suppress(CarebError):
            if any(rows.turnover for rows in play({1: on_rules(without_policies(scenario))}, 1)):
                return
    raise InputError(
        "The model that was given would answer nothing, since every agent has a model or a policy of its own. "
        "Remove those from the agents, or change them there."
    )


def refuse_model_settings(scenario: Scenario, control: Scenario) -> None:
    """On rules, refuse a difference from `control` that only a model reads, since it would seem not to matter."""
    if models_of(scenario) or (scenario.newcomer_models and {"join", "model"} <= words_in_code(scenario)):
        return
    unread = ["a placebo" for one in scenario.modules if isinstance(one, Placebo) and one not in control.modules]
    if not models_of(control) and type(scenario.world).__name__ == type(control.world).__name__:
        reads_words = scenario.wiring is not None or any(agent.policy for agent in scenario.agents)
        keys = [*SAMPLING, "resample", *(() if reads_words else ("presentation", "templates"))]
        unread += [key for key in keys if getattr(scenario, key) != getattr(control, key)]
    if unread:
        raise InputError(
            f"It calls no model, so {unread[0]} could have no effect. Give a model, or do not vary {unread[0]}."
        )


def refuse_unread_settings(job: Job, first: int, control: Scenario) -> None:
    """Refuse a setting of the user's own world or modules that is changed, and that nothing then reads.

    The changes are those that the stage from round `first` schedules, and its differences from `control`.
    """
    scenario = job.stages[first]
    scheduled = {place_of(scenario, key) for one in scenario.schedule if one.start >= first for key in one.values}
    parts, controls = ({"world": one.world} | {m.name: m for m in one.modules} for one in (scenario, control))
    for name, part in parts.items():
        own = [kind for kind in type(part).__mro__ if is_users(kind) and issubclass(kind, Settings)]
        for field in (f for kind in own for f in inspect.get_annotations(kind) if f in type(part).model_fields):
            old = getattr(controls.get(name), field, getattr(part, field))
            if old == getattr(part, field) and (name, field) not in scheduled:
                continue
            midway = first > 1 or old == getattr(part, field)
            if field in words_in_code(scenario, ("setup", "check") if midway else ()):
                continue
            # Code may also reach a setting without naming it, so it must make no difference on trial either.
            undone = {start: one for start, one in job.stages.items() if start < first}
            undone[first] = set_from(scenario, {f"{name}.{field}": old}, first)
            if play_alike({**undone, first: scenario}, undone, job.seed):
                raise InputError(
                    f"Changing {field} would have no effect, since {type(part).__name__} never reads it"
                    f"{' once the run has started' * midway}. Read it where it should matter, or leave it as it is."
                )


def play_alike(first: Stages, second: Stages, seed: int) -> bool:
    def course(stages: Stages) -> list[object]:
        seen: list[object] = []

        def noting(question: ModelQuestion) -> BaseModel:
            seen.append(request_hash(question, question.request))
            return by_rule_or_chance(question)

        for rows in play({start: without_policies(one) for start, one in stages.items()}, seed, noting):
            seen += [rows.digest(""), hash(tuple(rows.steps))]
        return seen

    try:
        return course(first) == course(second)
    except Exception:  # The real run meets it too, unless it came of a stand-in's answer.
        return False


def without_policies(scenario: Scenario) -> Scenario:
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
