"""Turns what the user asked for into a job, and carries it out."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from careb.core.errors import CarebError, InputError
from careb.core.model import Model, Unreachable, as_model
from careb.core.shipped import shipped
from careb.engine.execution import Job, execute, mismatch
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.metrics.tables import Tables
from careb.runs.progress import Progress
from careb.scenario.definition import Scenario, map_models, models_of
from careb.scenario.description import describe, rebuild
from careb.scenario.files import load_scenario
from careb.store.reader import RunFile
from careb.store.writer import write_whole

ScenarioSource = Scenario | str | Path
_FIXED_AT_START = ("name", "agents", "rounds", "kinship", "kin_start", "kin_floor", "default_tie", "max_ties")


def as_scenario(source: ScenarioSource) -> Scenario:
    if not isinstance(source, Scenario | str | Path):
        raise InputError(f"Give a Scenario, a built-in name or a Python file, not a {type(source).__name__}.")
    return source if isinstance(source, Scenario) else load_scenario(source)


def using(scenario: Scenario, model: Any = None, **connection: Any) -> Scenario:
    """The scenario with another default model, and with `base_url`, `price` or `output` where models lack them."""
    given = {key: value for key, value in connection.items() if value is not None}
    if model is not None:
        scenario = scenario.replace(model=as_model(model))
    if not given:
        return scenario
    if not models_of(scenario):
        raise InputError("A base URL, a price or an output mode needs a model. Add --model PROVIDER:NAME.")
    # With a default model, these describe that one; the others may live elsewhere and cost otherwise.
    default = scenario.model.name if isinstance(scenario.model, Model) else None

    def connected(model: Model) -> Model:
        if default not in (None, model.name) or (default is None and model.base_url and "base_url" in given):
            return model
        reachable = isinstance(model.chat, Unreachable) and "base_url" in given and not model.options
        if "base_url" in given and model.chat is not None and not reachable:
            raise InputError(f"A base URL cannot be applied to {model.name}. Set it on the chat model itself.")
        return model.replace(**given, chat=None if reachable else model.chat)

    return map_models(scenario, connected)


def checked_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or abs(seed) >= 2**63:
        raise InputError(f"The seed is {seed!r}. Give a whole number below 2**63.")
    return int(seed)


def recorded_job(tables: Tables, source: ScenarioSource | None) -> Job:
    """The job that made a run. `source` brings the user's own code, if it used any."""
    stages = {stage["from"]: stage["scenario"] for stage in tables.meta["stages"]}

    arguments = tables.scenario.get("arguments", {})

    def job(origin: Scenario | None) -> Job:
        try:
            return Job({start: rebuild(stage, origin) for start, stage in stages.items()}, tables.meta["seed"])
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise tables.file.damaged("its scenario is incomplete") from None

    if source is not None:
        return job(load_scenario(source, **arguments) if isinstance(source, str | Path) else as_scenario(source))
    try:
        return job(None)
    except InputError as error:
        if tables.scenario["name"] not in shipped("scenario"):
            raise
        try:  # A built-in scenario may bring its own world or module.
            return job(load_scenario(tables.scenario["name"], **arguments))
        except InputError:
            raise error from None


def forked_job(
    tables: Tables,
    source: ScenarioSource | None,
    at: int,
    without: Iterable[str],
    changes: Mapping[str, Any],
    **model: Any,
) -> Job:
    last = min(tables.rounds + 1, tables.scenario["rounds"])
    if not hasattr(at, "__index__") or not 1 <= at <= last or not tables.digest:
        raise InputError(f"Cannot fork at round {at}. Choose a round from 1 to {last}.")
    parent, at = recorded_job(tables, source), int(at)
    stages = {**parent.stages, at: parent.stages[max(start for start in parent.stages if start <= at)]}
    for start, before in stages.items():
        if start >= at:
            stages[start] = after = using(before.set(changes).without(*without), **model)
            old, new = describe(before), describe(after)
            fixed = [key for key in _FIXED_AT_START if old[key] != new[key]]
            frozen = [key for key, field in type(before.world).model_fields.items() if field.frozen]
            fixed += [key for key in ("$type", "$code", *frozen) if old["world"].get(key) != new["world"].get(key)]
            if fixed:
                setting = "world" if fixed[0].startswith("$") else fixed[0]
                raise InputError(f"A fork cannot change {setting}, which is fixed when a run starts. Make a new run.")
    return Job(dict(sorted(stages.items())), parent.seed, tables.file, at)


def free_path(job: Job, continuing: bool) -> Path:
    """runs/NAME.careb, or the first numbered name that is free or, if `continuing`, holds this same run."""
    name, meta = re.sub(r"[^\w-]+", "-", job.stages[1].name).strip("-")[:50] or "run", job.meta()
    name = os.fsdecode(name.encode())  # The same bytes on disk in every locale.
    for number in count(1):
        path = Path("runs", f"{name}.careb" if number == 1 else f"{name}-{number}.careb")
        try:
            if not path.exists() or (continuing and _holds(RunFile(path).meta(), meta, job)):
                break
        except InputError:
            continue
    return path


def _holds(stored: dict[str, Any], wanted: dict[str, Any], job: Job) -> bool:
    """After an edit, a run on rules just starts anew. One that was paid for is continued, if it still can be."""
    paid = any(map(models_of, job.stages.values()))
    return not mismatch(stored, wanted) and (paid or stored.get("code") == wanted["code"])


def carry_out(job: Job, out: str | Path | None, limits: Limits, progress: bool) -> RunFile:
    if isinstance(out, str) and out.endswith(("/", os.sep)):
        raise InputError(f"A run is one file, and {out} names a folder. Write, say, {out}run.careb.")
    first = job.stages[1]
    with Progress(first.name, first.rounds, "round", progress) as bar:
        try:
            return execute(job, None if out is None else Path(out), Session(limits, bar.note), bar.update)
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
