"""Turns what the user asked for into a job, and carries it out."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from careb.core.errors import CarebError, InputError
from careb.core.model import Model, Unreachable, as_model
from careb.core.version import __version__, not_reproduced
from careb.engine.execution import execute
from careb.engine.job import Job
from careb.engine.replay import confirm_release
from careb.engine.session import Session
from careb.llm.secrets import HIDDEN
from careb.metrics.tables import Tables
from careb.runs.model_options import refuse_overriding_options, with_options
from careb.runs.progress import Progress, warn
from careb.scenario.answerers import map_models, models_of
from careb.scenario.comparison import origin
from careb.scenario.definition import Scenario, Stages
from careb.scenario.description import MissingCode, rebuild
from careb.scenario.files import load_scenario, load_written, shipped
from careb.store.format import Meta
from careb.store.reader import RunFile
from careb.store.writer import write_whole

ScenarioSource = Scenario | str | Path
Code = ScenarioSource | Stages
"""Where a stored run's code comes from. A fork may have replaced some, so each of its stages may have its own."""
_FLAGS = {"base_url": "--base-url", "price": "--price", "output": "--output-mode"}


def as_scenario(source: ScenarioSource) -> Scenario:
    if not isinstance(source, Scenario | str | Path):
        raise InputError(f"Give a Scenario, a built-in name or a Python file, not a {type(source).__name__}.")
    return source if isinstance(source, Scenario) else load_scenario(source)


def using(scenario: Scenario, model: Any = None, *, recorded: bool = False, **connection: Any) -> Scenario:
    """The scenario with another default model or `base_url`, more `options`, and a `price` or `output` if it has none.

    Those of a `recorded` scenario are only what an earlier command used, so they give way.
    """
    given = {key: value for key, value in connection.items() if value is not None}
    if model is not None:
        scenario = scenario.replace(model=as_model(model))
    if not given:
        return scenario
    if not models_of(scenario):
        raise InputError("A base URL, price, output mode or model option needs a model. Add --model PROVIDER:NAME.")
    options = given.pop("options", {})
    # With a default model, these describe that one; the others may live elsewhere and cost otherwise.
    default = scenario.model.name if isinstance(scenario.model, Model) else None

    def connected(model: Model) -> Model:
        if default not in (None, model.name):
            return model
        own = {key for key in given if getattr(model, key) is not None and not (recorded and default)}
        if default:  # A server moves, and --base-url says where the default model is now.
            own.discard("base_url")
        changes = {key: value for key, value in given.items() if key not in own}
        if default is None and "base_url" in own:  # It is on another server than the one described.
            changes = {}
        reachable = isinstance(model.chat, Unreachable) and "base_url" in changes and not model.options
        if ("base_url" in changes or options) and model.chat is not None and not reachable:
            raise InputError(f"A base URL or option cannot be applied to {model.name}. Set it on the chat model.")
        return with_options(model.replace(**changes, chat=None if reachable else model.chat), options)

    scenario = map_models(scenario, connected)
    refuse_overriding_options(scenario, options, recorded)
    return scenario


def warn_of_unused(scenarios: Iterable[Scenario], connection: Mapping[str, Any]) -> None:
    """Say which flags no model took, each having its own."""
    if not (given := [key for key in _FLAGS if connection.get(key) is not None]):
        return
    models = [model for scenario in scenarios for model in models_of(scenario)]
    for key in given:
        if all(getattr(model, key) != connection[key] for model in models):
            warn(f"{_FLAGS[key]} is not used, since the model has its own. Change that where the model is defined.")


def checked_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or abs(seed) >= 2**63:
        raise InputError(f"The seed is {seed!r}. Give a whole number below 2**63.")
    return int(seed)


def new_job(
    source: ScenarioSource, seed: Any, settings: Mapping[str, Any] | None = None, off: Iterable[str] = (), **model: Any
) -> Job:
    """The job of a run. `settings`, `off` and `model` are what the command changes in the scenario as written."""
    written, rest = (
        load_written(source, settings or {}) if isinstance(source, str | Path) else (as_scenario(source), {})
    )
    scenario = written.set(rest) if rest else written
    scenario = using(scenario.without(*off) if off else scenario, **model)
    warn_of_unused([scenario], model)
    return Job({1: scenario}, checked_seed(seed), origin=origin(written, not isinstance(source, Scenario)))


def source_scenario(tables: Tables, source: ScenarioSource) -> Scenario:
    """The user's scenario, or that of their file with the arguments that a stored run gave it."""
    if not isinstance(source, str | Path):
        return as_scenario(source)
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
    tables.file.refuse_newer("replay or fork")
    job = _rebuilt_job(tables, source)
    confirm_release(job, tables.file)
    return job


def _rebuilt_job(tables: Tables, source: Code | None) -> Job:
    stages = {stage["from"]: stage["scenario"] for stage in tables.meta["stages"]}

    def job(code: Scenario | Stages | None) -> Job:
        codes = code if isinstance(code, Mapping) else {1: code}
        try:
            rebuilt = {start: rebuild(stage, codes.get(start, codes[max(codes)])) for start, stage in stages.items()}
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
    """After an edit, a run on rules just starts anew. One that was paid for is continued, if it still can be."""
    if job.calls_models:
        return not job.mismatch(stored)
    return not job.mismatch(stored) and stored.get("code") == job.code()


def carry_out(job: Job, out: str | Path | None, session: Session, progress: bool) -> RunFile:
    if isinstance(out, str) and out.endswith(("/", os.sep)):
        raise InputError(f"A run is one file, and {out} names a folder. Write, say, {out}run.careb.")
    first = job.stages[1]
    with Progress(first.name, first.rounds, "round", progress) as bar:
        session.note = bar.note
        try:
            return execute(job, None if out is None else Path(out), session, bar.update)
        except CarebError as error:
            if out is None and error.partial and error.partial.query("SELECT 1 FROM calls WHERE reply != '' LIMIT 1"):
                _rescue(job, error)
            raise


def _rescue(job: Job, error: CarebError) -> None:
    """Replies were paid for, so a run in memory that stops early goes to disk."""
    path = free_path(job, continuing=False)
    try:
        path.parent.mkdir(exist_ok=True)
        write_whole(path, error.partial.serialize())
    except OSError:
        error.args = (f"{error} Keep the run so far with this error's .partial.save(PATH).",)
    else:
        error.args = (f"{error} The run so far is saved; continue it with out={str(path)!r}.",)
        error.partial = RunFile(path)
