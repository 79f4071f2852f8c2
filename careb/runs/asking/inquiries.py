"""What a run has been asked: how its models are reached again, and the stored answers and explanations."""

from dataclasses import replace
from typing import Any

import pandas as pd

from careb.core.errors import InputError
from careb.core.model import Model, as_model
from careb.engine.job import Job
from careb.metrics.tables import Tables
from careb.runs.asking.explanation import CallTotal, Cause, Explanation
from careb.runs.jobs import Code, recorded_job, using
from careb.scenario.answerers import map_models, models_of


def reconnected(
    tables: Tables, source: Code | None, model: Any = None, **connection: Any
) -> tuple[Job, Model | str | None]:
    """The job that made a run, with its models where the user now says that they are; and any other `model` given."""
    job = recorded_job(tables, source)
    own = {one.name for scenario in job.stages.values() for one in models_of(scenario)}
    given = None if model is None else as_model(model)
    last = job.stages[max(job.stages)]
    is_own = given.name in own if isinstance(given, Model) else given is None or (given == last.model and not own)
    if not is_own:
        return job, using(last, given, **connection).model
    stages = dict(job.stages)
    for start, scenario in stages.items():
        if isinstance(given, Model):
            scenario = map_models(scenario, lambda one: given if one.name == given.name else one)
        stages[start] = using(scenario, recorded=True, **connection) if models_of(scenario) or not own else scenario
    return replace(job, stages=stages), None


def job_for_why(tables: Tables, source: Code | None, **model: Any) -> Job:
    job, other = reconnected(tables, source, **model)
    if other is not None:
        name = other.name if isinstance(other, Model) else other
        raise InputError(f"{name} did not make this run, so it cannot tell what moved it. Leave out --model.")
    return job


def stored_explanations(tables: Tables, agent: str | None = None) -> list[Explanation]:
    found = []
    for stored in _stored(tables, "why", agent):
        try:
            parts: dict[str, Any] = {
                "causes": [Cause(**one) for one in stored["causes"]],
                "calls": CallTotal(**stored["calls"]),
            }
        except (KeyError, TypeError):
            raise tables.file.damaged("a stored explanation is incomplete") from None
        found.append(Explanation(**stored | parts))
    return found


def stored_answers(tables: Tables, agent: str | None = None) -> list[dict[str, Any]]:
    """Of interviews: each with its round, agent, question, text, answer, and who it is by."""
    return _stored(tables, "interview", agent)


def explanations_table(tables: Tables) -> pd.DataFrame:
    """A row for each cause of each stored explanation."""
    keys = ("round", "agent", "step", "by", "noise")
    return pd.DataFrame(
        [{key: one[key] for key in keys} | cause for one in stored_explanations(tables) for cause in one.causes]
    )


def _stored(tables: Tables, kind: str, agent: str | None) -> list[dict[str, Any]]:
    rows = tables.rows("inquiries", "kind = ? AND agent = COALESCE(?, agent)", (kind, agent))
    values = tables.parsed(row.value for row in rows)
    if not all(isinstance(value, dict) for value in values):
        raise tables.file.damaged("a stored answer is incomplete")
    return [{"round": row.round, "agent": row.agent} | value for row, value in zip(rows, values, strict=True)]
