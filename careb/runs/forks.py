"""The job of a fork: its parent's history, and from some round on a changed scenario."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.engine.job import Job
from careb.metrics.tables import Tables
from careb.runs.interventions import intervened, interventions, with_agent
from careb.runs.jobs import ScenarioSource, recorded_job, source_scenario, using
from careb.runs.lookup import agent_named
from careb.runs.model_options import SHARED_SETTINGS, refuse_overridden
from careb.runs.progress import warn
from careb.scenario.comparison import edits, origin
from careb.scenario.definition import FIXED_AT_START, Scenario, Stages
from careb.scenario.description import describe
from careb.scenario.schedule import overriding


def forked_job(
    tables: Tables,
    at: int,
    *,
    given: ScenarioSource | None = None,
    known: Stages | None = None,
    without: Iterable[str] = (),
    changes: Mapping[str, Any] | None = None,
    agent: str | None = None,
    policy: Callable[..., Any] | None = None,
    force: Mapping[str, Any] | None = None,
    hide: int | None = None,
    seed: int | None = None,
    **model: Any,
) -> Job:
    """`given` is the scenario that the user named, with its edits; `known` only supplies the code that made the run.

    With `agent`, the modules switched off, the model and the policy are that agent's alone.
    """
    last = tables.rounds if tables.ending is not None else min(tables.rounds + 1, tables.scenario["rounds"])
    if not hasattr(at, "__index__") or not 1 <= at <= last or not tables.digest:
        raise InputError(f"Cannot fork at round {at}. Choose a round from 1 to {last}.")
    at, without = int(at), list(without)
    changes_agent = _changes_agent(agent, bool(without) or model.get("model") is not None, policy, force)
    agent = None if agent is None else agent_named(tables, agent)
    if agent in tables.turnover.left and (left := tables.turnover.left[agent].round) < at:
        raise InputError(f"{agent} left in round {left}, so nothing of it can change at round {at}. Fork earlier.")
    done = interventions(tables, at, agent, force, hide, seed)
    scenario = None if given is None else source_scenario(tables, given)
    parent = _parent_job(tables, scenario, known)
    edited, noted = {}, tables.meta.get("origin")
    if scenario is not None:
        from_file = not isinstance(given, Scenario)
        if type(scenario.world).__name__ != type(parent.stages[1].world).__name__:
            raise InputError("A fork cannot change world, which is fixed when a run starts. Make a new run.")
        edited = _edited(tables, scenario, at, from_file)
        if noted and noted["file"] == from_file:  # A fork of this fork takes up only the edits made after now.
            noted = origin(scenario, from_file)
    stages = {**parent.stages, at: parent.stages[max(start for start in parent.stages if start <= at)]}
    for start, before in stages.items():
        if start >= at:
            after = before.set(edited).set(changes)
            refuse_fixed(before, after)
            if agent is not None and changes_agent:
                own = None if model.get("model") is None else using(after, **model).model
                off = after.replace(off=()).without(*without).off  # By their full names
                its_own = Agent(agent, without=off, model=own, policy=policy)
                after = with_agent(after if own else using(after, recorded=True, **model), at, its_own)
            else:
                after = using(after.without(*without), recorded=True, **model)
            stages[start] = intervened(after, done)
            altered = [name for name in SHARED_SETTINGS if getattr(before, name) != getattr(stages[start], name)]
            refuse_overridden(stages[start], altered)
    for key, change in overriding(stages[at], changes or {}, at):
        warn(f"The change that the scenario schedules at round {change.start} still sets {key}, while it lasts.")
    return Job(dict(sorted(stages.items())), parent.seed, tables.file, at, noted)


def _changes_agent(agent: str | None, its_mind: bool, policy: object, force: object) -> bool:
    if agent is None and policy is not None:
        raise InputError('A policy is one agent\'s. Name it, as in agent="An".')
    if agent is not None and not its_mind and policy is None and force is None:
        raise InputError(f"Nothing is changed of {agent}. Switch a module off, or give a model, a policy or an answer.")
    return agent is not None and (its_mind or policy is not None)


def _parent_job(tables: Tables, given: Scenario | None, known: Stages | None) -> Job:
    """The shared rounds need the code that made them, which an edited scenario may no longer have."""
    if given is None or known is None:
        return recorded_job(tables, given or known)
    try:
        return recorded_job(tables, given.replace(model=known[max(known)].model))
    except InputError:
        return recorded_job(tables, known)


def _edited(tables: Tables, given: Scenario, at: int, from_file: bool) -> dict[str, Any]:
    stored = [stage["scenario"] for stage in tables.meta.stages if stage["from"] <= at][-1]
    changes, doubts = edits(stored, tables.meta.get("origin"), given, from_file)
    if doubts:
        warn(
            f"Where the scenario given differs from the run, the fork keeps the run's: {'; '.join(doubts[:5])}. "
            "To change a setting, use --set or --without."
        )
    return changes


def refuse_fixed(before: Scenario, after: Scenario) -> None:
    old, new = describe(before), describe(after)
    fixed = [key for key in FIXED_AT_START if old[key] != new[key]]
    frozen = [key for key, field in type(before.world).model_fields.items() if field.frozen]
    fixed += [key for key in ("$type", "$code", *frozen) if old["world"].get(key) != new["world"].get(key)]
    if fixed:
        setting = "world" if fixed[0].startswith("$") else fixed[0]
        raise InputError(f"A fork cannot change {setting}, which is fixed when a run starts. Make a new run.")
