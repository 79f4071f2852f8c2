"""An agent's data for the pages: its steps, its graph, and its stored interviews and explanations."""

import json
import os
import shlex
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from careb.core.errors import InputError
from careb.core.module import Module
from careb.core.version import __version__
from careb.engine.steps import Step
from careb.metrics import Tables
from careb.runs.asking.inquiry import is_copy
from careb.runs.asking.interviews import stored_answers
from careb.runs.asking.why import sentences, stored_explanations
from careb.runs.catalogue import stored
from careb.runs.lookup import step_labels
from careb.runs.run import Run, catalogue_of
from careb.runs.summary import change_in_words
from careb.runs.trace import ModuleFormatter, is_reflection, steps_in
from careb.scenario.hooks import rule_in_words, stored_modules
from careb.scenario.shipped import is_recording, shipped
from careb.store.format import step_name
from careb.store.reader import RunFile

_START, _END = "__start__", "__end__"


def agent_piece(run: Run, position: int) -> dict[str, Any]:
    """An agent's prompts repeat one another, so each distinct line is sent once and prompts list line numbers."""
    tables, name = catalogue_of(run).tables, run.agents[position]
    lines: dict[str, int] = {}
    joined, left = tables.turnover.joined.get(name), tables.turnover.left.get(name)
    there = range(joined.round if joined else 1, (left.round if left else tables.rounds) + 1)
    # Where members are replaced, nearly every round can be skipped.
    rounds = [_steps(tables, name, number, lines) if number in there else [] for number in range(1, tables.rounds + 1)]
    _add_own_levels(tables, name, rounds)
    return {
        "rounds": rounds,
        "lines": list(lines),
        "quoted": shlex.quote(name),
        "explanations": [found | {"sentences": sentences(found)} for found in stored_explanations(tables, name)],
        "answers": stored_answers(tables, name),
    }


def stages(tables: Tables) -> list[dict[str, Any]]:
    """For the run and for each of its forks: the first round, the agent's graph, how ties are kept, and changes."""
    wired, own_rules = {}, stored(tables, "rule", dict) or {}
    with suppress(InputError):  # The paths that agents took can be drawn without it.
        wired = stored(tables, "wiring", dict) or {}
    found = []
    for stage in tables.meta.stages:
        scenario = stage["scenario"]
        built_in = stored_modules([one for one in scenario["modules"] if "$type" in one])  # A subclass may differ.
        rules = own_rules | {name: rule_in_words(module) for name, module in built_in.items() if module.keeps_ties}
        edges = wired.get(str(stage["from"]), []) if scenario.get("wiring") else _usual_edges(tables, stage["from"])
        floor = scenario["kin_floor"] if scenario.get("kinship", True) else None
        changes = [
            {"round": change["start"], "until": change["until"], "kind": "change", "text": change_in_words(change)}
            for change in scenario.get("schedule", ())
            if change["values"] or change["without"]
        ]
        found.append({"from": stage["from"], "edges": edges, "rules": rules, "kinFloor": floor, "changes": changes})
    return found


def command_words(tables: Tables, given: Path) -> dict[str, Any]:
    """How a command names the run that was opened as `given`, and what else it needs. Words are quoted for a shell."""
    release, copy = tables.file.release(), copy_of(given)
    path = given.relative_to(Path.cwd()) if given.is_relative_to(Path.cwd()) else given
    words = [given.stem, "--copy", str(copy)] if copy else [f"./{path}" if str(path).startswith("-") else str(path)]
    has_code = '"$code":' in json.dumps(tables.meta.stages)
    model = tables.scenario["model"]
    return {
        "run": shlex.join(words),
        "copy": copy and str(copy),
        "ownCode": has_code and tables.scenario["name"] not in shipped("scenario"),
        "server": isinstance(model, dict) and [model["$model"], model.get("$connection", {}).get("base_url")],
        "release": release if release != __version__ else None,
    }


def copy_of(path: Path) -> Path | None:
    """Where a recording's new answers go, since it is never written to. Any other run keeps its own."""
    if not is_recording(path):
        return None
    copies = (Path("runs", f"{path.stem}{f'-{number}' * (number > 1)}.careb") for number in count(1))
    return next(copy for copy in copies if not os.path.lexists(copy) or is_copy(copy, RunFile(path)))


def labelled_steps(steps: list[Step]) -> list[Step]:
    """One agent's steps of one round, each with the `label` by which commands, links and search hits all name it.

    One that was not taken has none, unless it is the only step of its name.
    """
    names = [step_name(step.step) for step in steps]
    labels = iter(step_labels([step.step for step in steps if step.output is not None]))
    for step, name in zip(steps, names, strict=True):
        step["label"] = next(labels) if step.output is not None else name if names.count(name) == 1 else None
    return steps


def _steps(tables: Tables, name: str, number: int, lines: dict[str, int]) -> list[Step]:
    steps, formatter = labelled_steps(steps_in(tables, number, name)), ModuleFormatter(tables, number)
    for step in steps:
        step["quoted"] = shlex.quote(step["label"] or "")
        step |= {"name": step_name(step.step), "reflects": is_reflection(tables, step)}
        if step["name"] in tables.meta.modules:
            step |= _module_fields(formatter, step)
        del step["round"], step["agent"]
        for call in step.calls:
            del call["request"]
            call["prompt"] = [
                [role, [lines.setdefault(line, len(lines)) for line in text.split("\n")]] for role, text in call.prompt
            ]
    return steps


def _add_own_levels(tables: Tables, name: str, rounds: list[list[Step]]) -> None:
    """Which of the user's modules keep ties, and the levels that they gave, come from the file."""
    keepers = stored(tables, "rule", dict) or {}
    if not keepers:
        return
    levels: dict[int, dict[str, Any]] = {}
    for number, agent, other, measure, value in stored(tables, "measure_pairs", lambda entry: entry["readings"]) or ():
        if agent == name and measure == "level":
            levels.setdefault(number, {})[other] = {"level": value}
    for number, steps in enumerate(rounds, 1):
        for step in (step for step in steps if step["name"] in keepers):
            step |= {"keepsTies": True} | ({"about": levels[number]} if number in levels else {})


def _module_fields(formatter: ModuleFormatter, step: Step) -> dict[str, Any]:
    """A module with no words of its own gets no lines, since the pages lay out plain data better than an outline."""
    text, module = formatter.format(step), formatter.modules.get(step["name"])
    fields: dict[str, Any] = {"heading": text.heading, "keepsTies": text.keeps_ties}
    if step.output is None:
        return fields
    if formatter.custom(step):
        fields["told"] = text.lines
    elif _rates_actions(step.output):
        fields["rated"] = True
    elif module:
        fields["told"] = text.lines
    return fields | ({"about": _about(module, step.output)} if module else {})


def _about(module: Module, output: Any) -> Any:
    try:
        return module.measure_pairs(module.output.model_validate(output))
    except ValidationError:  # A subclass may have an output of its own.
        return {}


def _rates_actions(output: dict[str, Any]) -> bool:
    """Whether it holds nothing but the same scales from 1 to 5 for each "actor: kind", as `Mind.actions` names them."""
    match list(output.values()):
        case [dict() as ratings] if all(": " in key and isinstance(one, dict) for key, one in ratings.items()):
            on_scale = all(value in range(1, 6) for rating in ratings.values() for value in rating.values())
            return on_scale and len({tuple(rating) for rating in ratings.values()}) == 1
    return False


def _usual_edges(tables: Tables, start: int) -> list[list[str]]:
    """A description does not name a user's module, but every agent's reflection passes all modules in their order."""
    steps = "SELECT step FROM steps WHERE round = (SELECT MIN(round) FROM steps WHERE round >= ?) ORDER BY rowid"
    names = dict.fromkeys(step for (step,) in tables.file.query(steps, [start]) if step in tables.meta.modules)
    chain = [*names, _END]
    first = [[_START, "act", "question"], ["act", _END, ""], *([[_START, chain[0], "end of round"]] if names else [])]
    return first + [[source, target, ""] for source, target in pairwise(chain)]
