"""Jobs that continue a stored run: forks, with their interventions, and extensions to more rounds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from careb.core.agent import Agent
from careb.core.errors import InputError, unknown
from careb.engine.hiding import refuse_failed_hiding
from careb.engine.job import Job
from careb.engine.rehearsal import refuse_idle_model, refuse_model_settings, refuse_unread_settings
from careb.engine.replay import confirm_extensible
from careb.engine.session import Session
from careb.metrics.tables import Tables
from careb.runs.asking.inquiry import refuse_read_only
from careb.runs.jobs import Code, ScenarioSource, checked_seed, reconnected_job, recorded_job, source_scenario
from careb.runs.lookup import agent_named, steps_named
from careb.runs.model_options import NO_OVERRIDE, ModelOverride, check_forked_models
from careb.runs.progress import warn
from careb.scenario.changes import Alter, Change, Force, Hide, Intervention, Moment, Played, Reseed, altered
from careb.scenario.comparison import edits, origin
from careb.scenario.definition import FIXED_AT_START, Scenario, Stages, place_of, refuse_shadowed
from careb.scenario.description import describe
from careb.scenario.schedule import set_from
from careb.store.format import EventRow, dump


def forked_job(
    tables: Tables,
    at: int,
    override: ModelOverride = NO_OVERRIDE,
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
    model_to_come: bool = False,
) -> Job:
    """The job of a fork: its parent's history before round `at`, and from then on a changed scenario.

    `given` is the scenario that the user named, with its edits; `known` only supplies the code that made the run.
    With `agent`, the modules switched off, the model and the policy are that agent's alone. A study may yet
    give a fork on rules a model, and says so with `model_to_come`.
    """
    last = tables.rounds if tables.ending is not None else min(tables.rounds + 1, tables.scenario["rounds"])
    if not hasattr(at, "__index__") or not 1 <= at <= last or not tables.digest:
        raise InputError(f"Cannot fork at round {at}. Choose a round from 1 to {last}.")
    at, without, changes = int(at), list(without), changes or {}
    changes_agent = _changes_agent(agent, bool(without) or override.model is not None, policy, force)
    agent = None if agent is None else agent_named(tables, agent)
    if agent in tables.turnover.left and (left := tables.turnover.left[agent].round) < at:
        raise InputError(f"{agent} left in round {left}, so nothing of it can change at round {at}. Fork earlier.")
    done = _interventions(tables, at, agent, force, hide, seed)
    scenario = None if given is None else source_scenario(tables, given)
    parent = _parent_job(tables, scenario, known)
    edited, noted = {}, tables.meta.get("origin")
    if scenario is not None:
        from_file = not isinstance(given, Scenario)
        if type(scenario.world).__name__ != type(parent.stages[1].world).__name__:
            raise InputError("A fork cannot change world, which is fixed when a run starts. Make a new run.")
        named = [*changes, *["off"] * bool(without), *["model"] * (override.model is not None)]
        edited = _edited(tables, scenario, at, from_file, named)
        if noted and noted["file"] == from_file:  # A fork of this fork takes up only the edits made after now.
            noted = origin(scenario, from_file)
    stages = {**parent.stages, at: parent.stages[max(start for start in parent.stages if start <= at)]}
    for start, before in stages.items():
        if start >= at:
            after = set_from(before.set(edited), changes, at)
            refuse_fixed(before, after)
            if agent is not None and changes_agent:
                own = None if override.model is None else override.apply(after).model
                off = after.replace(off=()).without(*without).off  # By their full names
                its_own = Agent(agent, without=off, model=own, policy=policy)
                after = _with_agent(after if own else override.apply(after, recorded=True), at, its_own)
            else:
                after = override.apply(after.without(*without), recorded=True)
            stages[start] = intervened(_taken_over(after, at), done)
            check_forked_models(before, stages[start], override.dry_run)
    refuse_shadowed(stages[at], edited, at)
    if "scenario.schedule" in edited:
        _refuse_past_changes(parent.stages.values(), edited["scenario.schedule"], at)
    if agent is None and override.model is not None:
        refuse_idle_model(stages[at])
    job = Job(dict(sorted(stages.items())), parent.seed, tables.file, at, noted)
    unchanged = parent.stages[max(start for start in parent.stages if start <= at)]
    if not (model_to_come or job.calls_models):
        refuse_model_settings(stages[at], unchanged)
    refuse_unread_settings(job, at, unchanged)
    for hidden in (one for one in done if isinstance(one, Hide)):
        event = tables.rows("events", "round = ?", (at,))[hidden.place]
        refuse_failed_hiding(job, hidden, event.quote or event.text)
    return job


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


def _edited(tables: Tables, given: Scenario, at: int, from_file: bool, named: Iterable[str]) -> dict[str, Any]:
    """What was edited in the scenario since the run. `named` are the settings that the fork gives a value anyway."""
    stored = [stage["scenario"] for stage in tables.meta.stages if stage["from"] <= at][-1]
    changes, doubts = edits(stored, tables.meta.get("origin"), given, from_file)
    settled = {place_of(given, key) for key in named}
    if unsettled := [line for key, line in doubts.items() if place_of(given, key) not in settled]:
        raise InputError(
            f"The run differs from the scenario given: {'; '.join(unsettled[:5])}. careb cannot tell which you mean. "
            "Give the value that the fork should have with --set, --without or --model, or give the run's own scenario."
        )
    return changes


def _refuse_past_changes(known: Iterable[Scenario], schedule: Iterable[Change], at: int) -> None:
    old = [change for scenario in known for change in scenario.schedule]
    for change in schedule:
        lasts = (change.values or change.without) and change.holds_in(at)
        if change.start < at and not lasts and not any(_same_before(change, other, at) for other in old):
            raise InputError(
                f"The change at round {change.start} would be over before the fork begins. Fork at that round."
            )


def _same_before(change: Change, other: Change, at: int) -> bool:
    """An edit may end a change that is under way."""
    return change.replace(until=None) == other.replace(until=None) and (
        change.until == other.until or (change.until == at - 1 and other.holds_in(at))
    )


def refuse_fixed(before: Scenario, after: Scenario) -> None:
    old, new = describe(before), describe(after)
    fixed = [key for key in FIXED_AT_START if old[key] != new[key]]
    frozen = [key for key, field in type(before.world).model_fields.items() if field.frozen]
    fixed += [key for key in ("$type", "$code", *frozen) if old["world"].get(key) != new["world"].get(key)]
    if fixed:
        setting = "world" if fixed[0].startswith("$") else fixed[0]
        raise InputError(f"A fork cannot change {setting}, which is fixed when a run starts. Make a new run.")


def _with_agent(scenario: Scenario, at: int, change: Agent) -> Scenario:
    """The scenario in which the agent of that name has the model, the policy and the `without` of `change`."""
    found = [agent for agent in scenario.agents if agent.name == change.name]
    if found and (change.model or change.policy) and scenario.world.plays_for(found[0], scenario.agents):
        raise InputError(f"The world makes {change.name}'s moves, so no model or policy of its own is asked.")
    if not found:
        return intervened(scenario, [Alter(round=at, agent=change)])
    return scenario.replace(
        agents=[altered(one, change) if one.name == change.name else one for one in scenario.agents]
    )


def _interventions(
    tables: Tables, at: int, agent: str | None, force: Mapping[str, Any] | None, hide: int | None, seed: int | None
) -> list[Intervention]:
    """A new seed begins only after the forced answer or the hidden event, so that all futures share those."""
    if force is not None and (agent is None or not isinstance(force, Mapping) or not force):
        raise InputError('To force an answer, name the agent and the step, as in agent="An", force={"vote": {...}}.')
    found: list[Intervention] = []
    moments = [Moment()]
    for step, answer in (force or {}).items():
        forced = _force(tables, at, str(agent), step, answer)
        found.append(forced)
        moments.append(Moment(forced.batch + 0.5))
    if hide is not None:
        place, event = _event(tables, at, hide)
        found.append(Hide(round=at, place=place, actor=event.actor, kind=event.kind))
        moments.append(Moment(event.batch + 1, place))
    last = max(moments, key=Moment.order)
    return found if seed is None else [*found, Reseed(round=at, seed=checked_seed(seed), **last._asdict())]


def intervened(scenario: Scenario, done: Sequence[Intervention]) -> Scenario:
    """A new seed holds to the end, so it takes the place of any that an earlier fork began later."""
    kept = list(scenario.interventions)
    for new in (one for one in done if isinstance(one, Reseed)):
        begins = new.round, new.moment.order()
        kept = [old for old in kept if not isinstance(old, Reseed) or (old.round, old.moment.order()) < begins]
    return scenario.replace(interventions=[*kept, *done]) if done else scenario


def _taken_over(scenario: Scenario, at: int) -> Scenario:
    """In a fork of a real game, the agents play on from where the people were."""
    kept: list[Intervention] = []
    for one in scenario.interventions:
        if not isinstance(one, Played):
            kept.append(one)
        elif answers := [row for row in one.answers if row[0] < at]:
            kept.append(one.replace(answers=answers))
    return scenario.replace(interventions=kept) if scenario.interventions else scenario


def _force(tables: Tables, at: int, agent: str, step: str, answer: Any) -> Force:
    """Fields that are not given keep the values that the agent gave."""
    _, row = steps_named(tables, agent, at, step)[0]
    recorded = tables.file.parse(row.output)
    given = tables.file.parse(dump(answer)) if isinstance(answer, BaseModel | Mapping) else answer
    if not isinstance(given, dict):
        raise InputError(f"The forced {step} is {answer!r:.60}. Give its fields by name, of: {', '.join(recorded)}.")
    if stray := [field for field in given if field not in recorded]:
        raise unknown(f"field of {step}:", stray[0], recorded)
    return Force(round=at, batch=row.batch, agent=agent, step=row.step, answer=recorded | given)


def _event(tables: Tables, at: int, number: int) -> tuple[int, EventRow]:
    """`number` counts the rows of the run's `events` table from 0. This gives the event's place in its round."""
    [(before,)] = tables.file.query("SELECT COUNT(*) FROM events WHERE round < ?", [at])
    events = tables.rows("events", "round = ?", (at,))
    if not events:
        raise InputError(f"Round {at} has no event to hide. Choose another round.")
    if isinstance(number, bool) or number not in range(before, before + len(events)):
        raise InputError(
            f"The events of round {at} are rows {before} to {before + len(events) - 1} of the events table, "
            f"and {number!r:.40} is not among them. Fork at the round of the event to hide."
        )
    return int(number) - before, events[int(number) - before]


def extended_job(
    tables: Tables, code: Code | None, override: ModelOverride, rounds: int, out: str | Path | None, session: Session
) -> Job:
    """The job that gives a run more rounds. With another `out`, it is a new run that reuses this one's replies."""
    planned, parent = tables.scenario["rounds"], tables.meta.get("parent")
    if not hasattr(rounds, "__index__"):
        raise InputError(f"rounds is {rounds!r:.40}. Give the new length as a whole number, such as {planned + 10}.")
    if rounds < planned:
        raise InputError(f"The run has {planned} rounds already. Give its new length in all, such as {planned + 10}.")
    if parent and tables.rounds < parent["at"] - 1:
        raise InputError("The fork has not yet copied its parent's rounds. Finish it with the command that began it.")
    recorded, other = reconnected_job(tables, code, override)
    if other is not None:
        raise InputError("That model did not make this run. Extend it with its own, or fork it to change the model.")
    stages = {start: scenario.replace(rounds=int(rounds)) for start, scenario in recorded.stages.items()}
    job = Job(stages, recorded.seed, origin=tables.meta.get("origin"), lineage=parent)
    own = tables.file.path
    if own is not None and out is not None and Path(out).exists() and own.samefile(out):
        refuse_read_only(tables.file, "grow")
        return job
    session.note = warn
    confirm_extensible(job, tables.file, session)
    return replace(job, lender=tables.file, lent_rounds=planned)
