"""What a fork may change besides settings: one agent, one answer, one event, and the seed of what follows."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from careb.core.agent import Agent
from careb.core.errors import InputError, unknown
from careb.metrics.tables import Tables
from careb.runs.jobs import checked_seed
from careb.runs.lookup import steps_named
from careb.runs.progress import warn
from careb.scenario.changes import Alter, Force, Hide, Intervention, Reseed, altered
from careb.scenario.definition import Scenario
from careb.store.format import EventRow, dump


def with_agent(scenario: Scenario, at: int, change: Agent) -> Scenario:
    """The scenario in which the agent of that name has the model, the policy and the `without` of `change`."""
    if not any(agent.name == change.name for agent in scenario.agents):
        return intervened(scenario, [Alter(round=at, agent=change)])
    return scenario.replace(
        agents=[altered(one, change) if one.name == change.name else one for one in scenario.agents]
    )


def interventions(
    tables: Tables, at: int, agent: str | None, force: Mapping[str, Any] | None, hide: int | None, seed: int | None
) -> list[Intervention]:
    """A new seed begins only after the forced answer or the hidden event, so that all futures share those."""
    if force is not None and (agent is None or not isinstance(force, Mapping) or not force):
        raise InputError('To force an answer, name the agent and the step, as in agent="An", force={"vote": {...}}.')
    found: list[Intervention] = []
    batches = [-1]
    for step, answer in (force or {}).items():
        forced = _force(tables, at, str(agent), step, answer)
        found.append(forced)
        batches.append(forced.batch)
    if hide is not None:
        place, event = _event(tables, at, hide)
        found.append(Hide(round=at, place=place, actor=event.actor, kind=event.kind))
        batches.append(event.batch)
    return found if seed is None else [*found, Reseed(round=at, batch=max(batches) + 1, seed=checked_seed(seed))]


def intervened(scenario: Scenario, done: Sequence[Intervention]) -> Scenario:
    """A new seed holds to the end, so it takes the place of any that an earlier fork began later."""
    kept = list(scenario.interventions)
    for new in (one for one in done if isinstance(one, Reseed)):
        kept = [old for old in kept if not isinstance(old, Reseed) or (old.round, old.batch) < (new.round, new.batch)]
    return scenario.replace(interventions=[*kept, *done]) if done else scenario


def warn_of_leaks(parent: Tables, fork: Tables, at: int, hide: int) -> None:
    """Say so where a world goes round its events, and tells agents directly what a fork has hidden."""
    _, event = _event(parent, at, hide)
    steps = fork.rows("steps", "round IN (?, ?) AND agent IS NOT ?", (at, at + 1, event.actor))
    later = [step for step in steps if (step.round, step.batch) > (event.round, event.batch)]
    words = dump(event.quote)[1:-1]
    if told := [step for step in later if len(event.quote) > 10 and words in step.input]:
        warn(f"The world still shows the hidden words directly, as for {told[0].agent}'s {told[0].step}.")
    elif fork.rows("measures") == parent.rows("measures"):
        warn("Hiding the event changed no measure. Either it did not matter, or the world tells of it directly.")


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
