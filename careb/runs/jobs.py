"""Builds the engine's job from a scenario or a stored run, and from the model options of a command."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from careb.core.errors import InputError
from careb.core.model import Model, Unreachable, as_model
from careb.core.version import __version__, not_reproduced
from careb.engine.job import Job
from careb.engine.replay import confirm_release
from careb.llm.secrets import HIDDEN
from careb.metrics.tables import Tables
from careb.runs.model_options import refuse_overriding_options, with_options
from careb.runs.progress import warn
from careb.scenario.answerers import map_models, models_of
from careb.scenario.comparison import origin
from careb.scenario.definition import Scenario, Stages
from careb.scenario.description import MissingCode, rebuild
from careb.scenario.files import load_scenario, load_written, shipped
from careb.store.format import Meta
from careb.store.reader import RunFile

ScenarioSource = Scenario | str | Path
Code = ScenarioSource | Stages
"""Where a stored run's code comes from. A fork may have replaced some, so each of its stages may have its own."""
_NO_MODEL = "A base URL, price, output mode or model option needs a model. Add --model PROVIDER:NAME."
_FLAGS = {"base_url": "--base-url", "price": "--price", "output": "--output-mode"}


@dataclass(frozen=True)
class ModelOverride:
    """The model options of one command or call. They are applied to the scenario, which then carries them.

    `model` replaces the scenario's default model, and `base_url` that model's address. `options` are added to a
    model's own, and `price` and `output` apply where it has none.
    """

    model: Any = None
    base_url: str | None = None
    price: tuple[float, float] | None = None
    output: str | None = None
    options: Mapping[str, Any] | None = None

    def apply(self, scenario: Scenario, recorded: bool = False) -> Scenario:
        """A `recorded` scenario's price and output mode are only what an earlier command gave, so they give way."""
        if self.model is not None:
            scenario = scenario.replace(model=self.model)
        if not self._connection() and self.options is None:
            return scenario
        if not models_of(scenario):
            raise InputError(_NO_MODEL)
        # With a default model, the options describe that one; the others may live elsewhere and cost otherwise.
        default = scenario.model.name if isinstance(scenario.model, Model) else None
        scenario = map_models(scenario, partial(self._apply_to_model, default=default, recorded=recorded))
        refuse_overriding_options(scenario, self.options or {}, recorded)
        return scenario

    def standalone(self) -> Model | str | None:
        """The model that the options describe, for a command that has no scenario."""
        if self.model in (None, "rules", "random"):
            if self.model is None and (self._connection() or self.options):
                raise InputError(_NO_MODEL)
            choice: str | None = self.model
            return choice
        return Model(self.model, options=dict(self.options or {}), **self._connection())

    def without_model(self) -> Self:
        return replace(self, model=None)

    def warn_if_unused(self, scenarios: Iterable[Scenario]) -> None:
        """Warn of each flag that no model took, because each has a value of its own."""
        if given := self._connection():
            models = [model for scenario in scenarios for model in models_of(scenario)]
            for flag in (_FLAGS[key] for key in given if all(getattr(model, key) != given[key] for model in models)):
                warn(f"{flag} is not used, since the model has its own. Change that where the model is defined.")

    def _connection(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _FLAGS if getattr(self, key) is not None}

    def _apply_to_model(self, model: Model, default: str | None, recorded: bool) -> Model:
        if default not in (None, model.name):
            return model
        given = self._connection()
        own = {key for key in given if getattr(model, key) is not None and not (recorded and default)}
        if default:  # A server moves, and --base-url says where the default model is now.
            own.discard("base_url")
        changes = {key: value for key, value in given.items() if key not in own}
        if default is None and "base_url" in own:  # It is on another server than the one described.
            changes = {}
        reachable = isinstance(model.chat, Unreachable) and "base_url" in changes and not model.options
        if ("base_url" in changes or self.options) and model.chat is not None and not reachable:
            raise InputError(f"A base URL or option cannot be applied to {model.name}. Set it on the chat model.")
        return with_options(model.replace(**changes, chat=None if reachable else model.chat), self.options or {})


NO_OVERRIDE = ModelOverride()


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
    override.warn_if_unused([scenario])
    return Job({1: scenario}, checked_seed(seed), origin=origin(written, not isinstance(source, Scenario)))


def _checked_scenario(source: object) -> Scenario:
    if not isinstance(source, Scenario):
        raise InputError(f"Give a Scenario, a built-in name or a Python file, not a {type(source).__name__}.")
    return source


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
    tables.file.refuse_newer("replay or fork")
    job = _rebuilt_job(tables, source)
    confirm_release(job, tables.file)
    return job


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
