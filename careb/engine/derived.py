"""What the user's own hooks say of a run, worked out while their code is at hand, for the file's `derived` table."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from careb.core.errors import InputError, explain, unknown
from careb.core.module import Module
from careb.engine.job import Job
from careb.metrics import Metric, Tables
from careb.metrics.general import readings
from careb.scenario.definition import Scenario
from careb.scenario.hooks import heading_of, is_own, rule_in_words
from careb.store.format import dump, step_name
from careb.store.reader import RunFile
from careb.worlds.base import World

Hooks = Iterable[tuple[str, Callable[[], Any]]]


def derive(job: Job, file: RunFile) -> dict[str, str]:
    """By name, JSON that holds either a `value` or the `error` that its hook raised. A run never fails for one."""
    tables = Tables(file)
    return _results(job, _hooks(job, tables), tables.rounds) if tables.rounds else {}


def declare(job: Job) -> dict[str, str]:
    """The part of `derive` that needs no finished round, so that a run in progress is shown as its world asks."""
    return _results(job, _declarations(job), None)


def _results(job: Job, hooks: Hooks, rounds: int | None) -> dict[str, str]:
    derived = {}
    for name, compute in hooks:
        try:
            derived[name] = dump({"rounds": rounds, "value": compute()})
        except Exception as error:
            derived[name] = dump({"rounds": rounds, "error": job.secrets().hide(explain(error))})
    return derived


def _declarations(job: Job, tables: Tables | None = None) -> Hooks:
    world = job.stages[max(job.stages)].world
    if is_own(world, "display"):
        yield "display", partial(_display, world, tables)
    if is_own(world, "measure_meanings"):
        yield "measure_meanings", lambda: {str(name): str(text) for name, text in world.measure_meanings().items()}
    if wired := {start: scenario for start, scenario in job.stages.items() if scenario.wiring is not None}:
        yield "wiring", partial(_edges, wired)
    keepers = [module for scenario in job.stages.values() for module in scenario.modules if module.keeps_ties]
    if rules := {module.name: rule_in_words(module) for module in keepers if is_own(module, "rule")}:
        yield "rule", rules.copy


def _hooks(job: Job, tables: Tables) -> Hooks:
    world = job.stages[max(job.stages)].world.model_copy(deep=True)
    for hook in ("measure_run", "measure_propositions"):
        if is_own(world, hook):
            yield hook, partial(_metrics, getattr(world, hook), tables)
    if is_own(world, "measure_agents"):
        yield "measure_agents", partial(_columns, world, tables)
    yield from _declarations(job, tables)
    measuring = {
        start: {module.name: module for module in scenario.modules if is_own(module, "measure_pairs")}
        for start, scenario in job.stages.items()
    }
    if any(measuring.values()):
        yield "measure_pairs", partial(_pairs, measuring, tables)
    told = {
        start: {module.name: module for module in scenario.modules if _is_told_by_the_user(module)}
        for start, scenario in job.stages.items()
    }
    for number in range(1, tables.rounds + 1) if any(told.values()) else ():
        modules = told[max(start for start in told if start <= number)]
        yield f"trace_lines {number}", partial(_told, modules, tables, number)


def _is_told_by_the_user(module: Module) -> bool:
    return is_own(module, "trace_lines") or is_own(module, "heading")


def _metrics(hook: Callable[[Tables], Any], tables: Tables) -> dict[str, Any]:
    found = hook(tables)
    if not isinstance(found, Mapping):
        raise InputError(f"it gave {found!r:.60}, and should give a dict of Metrics by name")
    # A bare number is a metric too.
    metrics = {name: it if isinstance(it, Metric) else Metric(it, headline=True) for name, it in found.items()}
    return {name: [metric.value, str(metric.meaning), bool(metric.headline)] for name, metric in metrics.items()}


def _columns(world: World, tables: Tables) -> dict[str, list[Any]]:
    found, recorded = dict(world.measure_agents(tables)), tables.agent_rounds
    for name, column in found.items():
        if name in recorded:
            raise InputError(f"it gave the column {name!r}, which the table has already; give it another name")
        if isinstance(column, pd.Series) and not column.index.isin(recorded.index).all():
            raise InputError(f"its column {name!r} should have a value for each row of tables.agent_rounds")
    table = pd.DataFrame(index=recorded.index).assign(**found)
    return {name: column.tolist() for name, column in table.items()}


def _pairs(stages: Mapping[int, Mapping[str, Module]], tables: Tables) -> dict[str, Any]:
    """With the modules' names, so that a reader leaves out the built-in hooks that these replace."""
    return {
        "modules": [[start, list(modules)] for start, modules in stages.items()],
        "readings": readings(tables, stages),
    }


def _edges(stages: Mapping[int, Scenario]) -> dict[str, list[Any]]:
    """By each stage's first round: the start, the end and any label of each edge of the agent's graph."""
    return {
        str(start): [
            [edge.source, edge.target, str(edge.data or "")]
            for edge in sorted(scenario.graph().get_graph().edges, key=str)
        ]
        for start, scenario in stages.items()
    }


def _display(world: World, tables: Tables | None) -> dict[str, Any]:
    display = world.display
    if display.charts and tables and tables.rounds == tables.planned_rounds:  # Otherwise a measure may be yet to come.
        measures = [*tables.agent_rounds, *tables.society_rounds, *world.model_copy(deep=True).measure_agents(tables)]
        for chart in display.charts:
            if chart.removesuffix("_mean") not in measures and chart not in measures:
                raise unknown("chart", chart, measures)
    return display.model_dump()


def _told(modules: Mapping[str, Module], tables: Tables, number: int) -> dict[str, dict[str, Any]]:
    """By agent, and then by "BATCH STEP"."""
    told: dict[str, dict[str, Any]] = {}
    for step in tables.rows("steps", "round = ?", (number,)):
        if module := modules.get(step_name(step.step)):
            lines = [] if step.output == "null" else module.trace_lines(module.output.model_validate_json(step.output))
            entry = [
                heading_of(module),
                module.keeps_ties,
                [lines] if isinstance(lines, str) else list(map(str, lines)),
            ]
            told.setdefault(step.agent, {})[f"{step.batch} {step.step}"] = entry
    return told
