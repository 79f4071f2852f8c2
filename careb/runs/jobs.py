"""Builds the engine's job from a scenario or a stored run."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.core.model import Model, as_model
from careb.core.version import __version__, not_reproduced
from careb.engine.job import Job
from careb.engine.rehearsal import refuse_idle_model, refuse_model_settings, refuse_unread_settings
from careb.engine.replay import confirm_release
from careb.engine.table_checks import refuse_conditions_as_kin, refuse_unread_columns
from careb.llm.secrets import HIDDEN
from careb.metrics.tables import Tables
from careb.runs.model_options import ModelOverride, check_models
from careb.scenario.answerers import map_models, models_of
from careb.scenario.comparison import origin
from careb.scenario.definition import Scenario, Stages
from careb.scenario.description import MissingCode, rebuild
from careb.scenario.files import load_scenario, load_written
from careb.scenario.sampling import SAMPLING, with_chosen
from careb.scenario.shipped import shipped
from careb.scenario.surveys import only_for_code
from careb.store.format import Meta
from careb.store.reader import RunFile

ScenarioSource = Scenario | str | Path
Code = ScenarioSource | Stages
"""Where a stored run's code comes from. A fork may have replaced some, so each of its stages may have its own."""


def checked_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or abs(seed) >= 2**63:
        raise InputError(f"The seed is {seed!r}. Give a whole number below 2**63.")
    return int(seed)


def new_job(
    source: ScenarioSource,
    seed: Any,
    override: ModelOverride,
    settings: Mapping[str, Any] | None = None,
    off: Iterable[str] = (),
) -> Job:
    """The job of a new run. `override`, `settings` and `off` are what the command changes in the scenario."""
    if isinstance(source, str | Path):
        written, rest = load_written(source, settings or {})
    else:
        written, rest = _checked_scenario(source), {}
    scenario = written.set(rest) if rest else written
    scenario = override.apply(scenario.without(*off) if off else scenario)
    override.refuse_unused([scenario])
    check_models([scenario], override.dry_run)
    if override.model is not None or "model" in (settings or {}):
        refuse_idle_model(scenario)
    # A file's own sampling is for whichever model may play it, and other words show in a trace on rules too.
    refuse_model_settings(scenario, scenario.model_copy(update=written.model_dump(include={*SAMPLING, "resample"})))
    job = Job({1: scenario}, checked_seed(seed), origin=origin(written, not isinstance(source, Scenario)))
    refuse_unread_settings(job, 1, scenario)
    refuse_conditions_as_kin(scenario)
    refuse_unread_columns([scenario])
    return job


def _checked_scenario(source: object) -> Scenario:
    if not isinstance(source, Scenario):
        raise InputError(f"Give a Scenario, a built-in name or a Python file, not a {type(source).__name__}.")
    return source


@only_for_code()
def source_scenario(tables: Tables, source: ScenarioSource) -> Scenario:
    """The user's scenario, or that of their file with the arguments that a stored run gave it."""
    if not isinstance(source, str | Path):
        return _checked_scenario(source)
    stored = tables.scenario.get("arguments", {})
    known = {name: value for name, value in stored.items() if HIDDEN not in str(value)}
    try:
        return load_scenario(source, **known)
    except InputError:
        if known == stored:
            raise
        return load_scenario(source, **stored)  # The file insists on a key, which a replay does not need.


def recorded_job(tables: Tables, source: Code | None) -> Job:
    """The job that made a run. `source` brings the user's own code, if it used any."""
    job = job_to_replay(tables, source)
    confirm_release(job, tables.file)
    return job


def job_to_replay(tables: Tables, source: Code | None) -> Job:
    """As `recorded_job`, leaving it to the replay to find whether this release reproduces the run."""
    tables.file.refuse_newer("replay or fork")
    return _rebuilt_job(tables, source)


def reconnected_job(tables: Tables, source: Code | None, override: ModelOverride) -> tuple[Job, Model | str | None]:
    """The job that made a run, with its models reached as `override` says; and its model, if the run did not use it."""
    job = recorded_job(tables, source)
    own = {one.name for scenario in job.stages.values() for one in models_of(scenario)}
    given = None if override.model is None else as_model(override.model)
    last = job.stages[max(job.stages)]
    is_own = given.name in own if isinstance(given, Model) else given is None or (given == last.model and not own)
    if not is_own:
        return job, override.apply(last).model
    stages = dict(job.stages)
    for start, scenario in stages.items():
        if isinstance(given, Model):
            scenario = map_models(scenario, lambda one: given if one.name == given.name else one)
        if models_of(scenario) or not own:
            scenario = override.without_model().apply(scenario, recorded=True)
        stages[start] = scenario
    return replace(job, stages=stages), None


def _rebuilt_job(tables: Tables, source: Code | None) -> Job:
    stages = {stage["from"]: stage["scenario"] for stage in tables.meta["stages"]}

    def job(code: Scenario | Stages | None) -> Job:
        codes = code if isinstance(code, Mapping) else {1: code}
        try:
            rebuilt = {start: rebuild(stage, codes.get(start, codes[max(codes)])) for start, stage in stages.items()}
            for stage in tables.meta["stages"]:  # A rebuilt scenario has been given every setting.
                rebuilt[stage["from"]] = with_chosen(rebuilt[stage["from"]], stage.get("chosen", ()))
                rebuilt[stage["from"]].model_fields_set.difference_update(stage.get("defaults", ()))
            return Job(rebuilt, tables.meta["seed"])
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise tables.file.damaged("its scenario is incomplete") from None
        except InputError as error:
            if isinstance(error, MissingCode) or tables.file.release() == __version__:
                raise
            raise not_reproduced(tables.file.path, tables.file.release(), error) from None

    if source is not None:
        return job(source if isinstance(source, Mapping) else source_scenario(tables, source))
    try:
        return job(None)
    except InputError as error:
        if tables.scenario["name"] not in shipped("scenario"):
            raise
        try:  # A built-in scenario may bring its own world or module.
            return job(source_scenario(tables, tables.scenario["name"]))
        except InputError:
            raise error from None


def free_path(job: Job, continuing: bool) -> Path:
    """runs/NAME.careb, or the first numbered name that is free or, if `continuing`, holds this same run."""
    name = re.sub(r"[^\w-]+", "-", job.stages[1].name).strip("-")[:50] or "run"
    name = os.fsdecode(name.encode())  # The same bytes on disk in every locale.
    for number in count(1):
        path = Path("runs", f"{name}.careb" if number == 1 else f"{name}-{number}.careb")
        try:
            if not path.exists() or (continuing and _holds(RunFile(path).meta(), job)):
                break
        except InputError:
            continue
    return path


def _holds(stored: Meta, job: Job) -> bool:
    """Whether a file holds this run. After an edit, a run on rules starts anew, but a paid one goes on if it can."""
    if job.calls_models:
        return not job.mismatch(stored)
    return not job.mismatch(stored) and stored.get("code") == job.code()
