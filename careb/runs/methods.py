"""What a paper must report of a run, as Markdown. It is taken from the run file alone."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from careb.core.fitted import fitted_in_words
from careb.formatting.documents import TextTable, fenced, markdown_document, paragraph
from careb.formatting.text import count, inline
from careb.metrics.tables import Tables
from careb.runs.catalogue import answerers_by_stage
from careb.runs.codes import coding_methods
from careb.runs.summary import changes_in_words, origin_line, rounds_in_words, served_lines
from careb.runs.usage import call_counts, usage
from careb.store.format import ANSWERED, ONE_CALL, step_name
from careb.store.reader import RunFile

NOT_CHECKED = "not checked"
_MOST_AGENTS = 50
_MOST_CHARACTERS = 300
_TOLD_IN_WORDS = ("name", "agents", "model", "judge", "schedule", "interventions", "fitted")
_PARTS = ("world", "modules", "presentation", "recall", "templates")


def run_methods(tables: Tables) -> str:
    meta, parent = tables.meta, tables.meta.get("parent")
    design = paragraph(
        f"This is a single run, with the seed {meta.seed}.",
        f"Its status is {meta.status}, and its digest {tables.digest}.",
        f"It was forked from another run at round {parent['at']}." if parent else "",
        "Nothing was registered, and no control or audit was run. One run supports no inference.",
    )
    parts = [design, *coding_methods(tables.file.path, tables.digest)]
    path = tables.file.path or Path("RUN")
    return methods_section(origin_line(tables), meta.careb, tables, parts, path, has_own_code(meta.stages))


def methods_section(
    subject: str,
    version: str,
    shown: Tables,
    design: Iterable[str | TextTable],
    path: Path,
    own_code: bool,
    *,
    preface: str = "",
    study_files: Sequence[RunFile] = (),
    minimal_control: str = NOT_CHECKED,
    realism: str = NOT_CHECKED,
) -> str:
    """The whole document, for a run or a study. `shown` is the run that is described, and `path` what is replayed.

    A study's calls are those of all its files, where one that two runs share counts once.
    """
    parts: list[str | TextTable] = [
        "# Methods",
        paragraph(f"{subject}. It was made with careb {version}. All that follows is from its record."),
        paragraph(preface),
        *_description(shown),
        *_models(study_files or [shown.file], own=bool(study_files)),
        "## Design",
        *design,
        "## Replaying",
        "This command needs no key and no network. It executes everything again, and confirms each digest.",
        paragraph(f"Run it with careb {version}, since another release may not reproduce the record."),
        fenced(f"careb replay {shlex.quote(path.resolve().name)}" + " --scenario FILE" * own_code, "sh"),
        "FILE is the Python file that defines it. The record only names that code, so publish the file too." * own_code,
        _pimmur(shown, minimal_control, realism),
    ]
    return markdown_document(parts)


def has_own_code(described: Any) -> bool:
    return '"$code"' in json.dumps(described)


def _description(tables: Tables) -> Iterator[str | TextTable]:
    """The model after the ODD protocol, its graph, and one prompt for each step."""
    scenario = tables.scenario
    yield "## Overview"
    yield "This follows the ODD protocol of Grimm et al. (2020)."
    yield "**Purpose and patterns.** The record does not hold these, so the authors must state them."
    yield "**Entities and state variables.** " + paragraph(_entities(tables))
    yield "**Process and scheduling.** " + paragraph(_schedule(tables))
    yield "## Design concepts"
    yield "**Adaptation.** " + paragraph(_adaptation(tables))
    yield "**Sensing and memory.** " + paragraph(_memory(scenario))
    yield "**Interaction.** " + paragraph(_interaction(tables))
    yield (
        "**Stochasticity.** Each random stream follows from the seed, the round, the agent and its purpose. A model's "
        "replies are journaled, so a replay repeats them, while a new run need not."
    )
    yield "**Observation.** Every step, event, tie, measure and call is stored, and metrics are computed from those."
    yield _agents(scenario["agents"])
    yield _settings(tables)
    yield "## The agent's graph"
    yield "These are the ways that agents took through their graph, from step to step."
    yield fenced(_graph(tables), "mermaid")
    yield from _prompts(tables)


def _models(files: Sequence[RunFile], own: bool) -> Iterator[str | TextTable]:
    """Who answered, what they were sent, and what the calls came to, over all these runs; see `call_counts`."""
    counts: Counter[str] = Counter()
    for file in files:
        counts.update(dict(call_counts(file, own)))
    yield "## Models"
    if not counts["total"]:
        yield "No language model was called, so this is not evidence about language models."
        return
    yield paragraph(*dict.fromkeys(line for file in files for line in served_lines(file)))
    yield (
        f"There were {count(counts['total'], 'call')}. Of these, {counts['repaired']:,} needed repair and "
        f"{counts['failed']:,} failed, {counts['invalid']:,} of them with an unusable reply. A fallback stood in for "
        f"{count(counts['fallback'], 'answer')}, and the server may have cut {count(counts['cut_prompts'], 'prompt')}."
    )
    sent, used = _sent(files), [row for file in files for row in usage(file, own)]
    rows = []
    for model in dict.fromkeys(row.model for row in used):
        its = [row for row in used if row.model == model]
        totals = [_total([row[key] for row in its], "{:,}") for key in ("calls", "input_tokens", "output_tokens")]
        modes = ", ".join(dict.fromkeys(row.output_mode for row in its if row.output_mode))
        rows.append(
            [model, sent.get(model, "not recorded"), modes, *totals, _total([row.cost for row in its], "${:,.4f}")]
        )
    header = ["model", "settings sent", "output mode", "calls", "tokens in", "tokens out", "cost"]
    yield TextTable("Calls and cost", header, rows, range(3, 7))


def _pimmur(tables: Tables, minimal_control: str, realism: str) -> TextTable:
    agents = tables.scenario["agents"]
    profiles = {json.dumps([agent[key] for key in ("persona", "traits", "group")], sort_keys=True) for agent in agents}
    first = tables.agent_rounds[tables.agent_rounds["round"] == 1].drop(columns=["round", "agent", "group"])
    varied = [str(name) for name in first if first[name].dropna().astype(str).nunique() > 1]
    profile = f"The {count(len(agents), 'agent')} have {count(len(profiles), 'profile')} of persona, traits and group."
    profile += f" In round 1 they differ in: {_listed(varied)}." if varied else ""
    rows = [
        ["Profile", "Do the agents differ?", profile],
        ["Interaction", "Do they affect one another, unscripted?", _interaction(tables)],
        ["Memory", "Do they remember?", _memory(tables.scenario)],
        ["Minimal control", "Do the prompts leave the outcome open?", minimal_control],
        ["Unawareness", "Are they unable to guess what is tested?", NOT_CHECKED],
        ["Realism", "Is it validated against real data?", realism],
    ]
    note = "The checks are those of Zhou et al., The PIMMUR Principles (arXiv 2509.18052). Evidence is no verdict."
    return TextTable("PIMMUR checks", ["check", "question", "evidence"], rows, note=note)


def _entities(tables: Tables) -> str:
    scenario = tables.scenario
    groups = Counter(group or "no group" for group in tables.groups.values())
    measures = [str(name) for name in tables.agent_rounds if name not in ("round", "agent", "group")]
    sizes = f": {_listed([f'{size} in {group}' for group, size in groups.items()])}" * any(tables.groups.values())
    return (
        f"The world is {_kind(scenario['world'])}. It has {count(len(tables.names), 'agent')}{sizes}. "
        f"Each has a directed tie to every other, from 1 to 5. The world records of each agent: {_listed(measures)}."
    )


def _schedule(tables: Tables) -> str:
    steps = tables.rows("steps", "round = 1 AND mode != 'off'", ())
    batches = [
        list(dict.fromkeys(step_name(row.step) for row in rows)) for _, rows in groupby(steps, lambda row: row.batch)
    ]
    phases = []
    for names, repeats in groupby(batches):
        turns = len(list(repeats))
        phases.append(", ".join(names) + (f" in {turns} turns" if turns > 1 else ""))
    sentences = [
        f"The run played {tables.rounds:,} of {count(tables.scenario['rounds'], 'round')}. Within one turn, agents "
        f"answer at the same time. The first round went: {_listed(phases, '; then ')}.",
        *changes_in_words(tables.scenario),
    ]
    joined, left = tables.turnover.joined, tables.turnover.left
    if joined or left:
        sentences.append(f"During the run, {count(len(joined), 'agent')} joined and {len(left):,} left.")
    if tables.ending is not None:
        sentences.append(f"The world ended it, for this reason: {tables.ending}")
    return " ".join(sentences)


def _adaptation(tables: Tables) -> str:
    scenario, stages = tables.scenario, answerers_by_stage(tables)
    who = " and ".join(stages[1])
    for before, start in pairwise(stages):
        if stages[start] != stages[before]:
            who += f", and from round {start} by {' and '.join(stages[start])}"
    fit = fitted_in_words(scenario) if any("rules" in names for names in stages.values()) else ""
    return (
        f"Steps are answered by {who}. {fit}{' ' * bool(fit)}The modules of an agent's mind are: "
        f"{_listed([_kind(module) for module in scenario['modules']])}. Switched off: {_listed(scenario['off'])}."
    ) + _reflection(tables)


def _reflection(tables: Tables) -> str:
    joint = "SELECT MIN(round), MAX(round) FROM calls WHERE step = ?"
    [(first, last)] = tables.file.query(joint, [ONE_CALL])
    if first is None:
        return ""
    return (
        f" {rounds_in_words(first, last)}, agents used {ONE_CALL}: modules that follow one another and have the same "
        "model were answered in their order in a single reply, to a prompt that showed what any of them is shown. "
        "That departs from the architecture in which each module is a call of its own."
    )


def _memory(scenario: dict[str, Any]) -> str:
    recall = _kind(scenario.get("recall") or {"$type": "LastRounds"})
    past = f"the last {count(scenario['memory'], 'round')}" if recall == "LastRounds" else f"what {recall} picks out"
    return (
        f"An agent sees only what it witnessed. It holds up to {scenario['max_events']:,} events, and recalls {past}."
    )


def _interaction(tables: Tables) -> str:
    events = tables.events
    aimed = (events["target"].notna() & (events["target"] != events["actor"])).sum()
    spoken = (events["quote"] != "").sum()
    modes = tables.file.query("SELECT mode, COUNT(*) FROM steps WHERE output != 'null' GROUP BY 1 ORDER BY 2 DESC")
    return (
        f"Of {count(len(events), 'event')}, {aimed:,} were aimed at another agent, and {spoken:,} held an agent's own "
        f"words. Steps by who answered: {_listed([f'{mode} {steps:,}' for mode, steps in modes])}."
    )


def _agents(agents: list[dict[str, Any]]) -> TextTable:
    keys = ["name", "group", "persona", "traits", "ties", "model", "policy", "without"]
    keys = [key for key in keys if any(agent.get(key) for agent in agents)]
    rows = [[_value(agent[key]) if agent.get(key) else "" for key in keys] for agent in agents[:_MOST_AGENTS]]
    note = "The world draws whatever is not given here from the seed."
    note += f" These are the first {_MOST_AGENTS}; the run file has all." * (len(agents) > _MOST_AGENTS)
    return TextTable("Initialisation", keys, rows, note=note)


def _settings(tables: Tables) -> TextTable:
    rows: list[list[str]] = []
    known: dict[tuple[str, str], Any] = {}
    for stage in tables.meta.stages:
        scenario = stage["scenario"]
        parts = {"scenario": {key: value for key, value in scenario.items() if key not in _TOLD_IN_WORDS + _PARTS}}
        parts |= {_kind(part): part for part in (scenario["world"], *scenario["modules"], scenario["presentation"])}
        parts |= {"recall": scenario.get("recall") or {}, "template": scenario.get("templates") or {}}
        for part, settings in parts.items():
            for key, value in settings.items():
                if not key.startswith("$") and known.get((part, key), ...) != value:
                    known[part, key] = value
                    rows.append([part, key, _value(value) + f" from round {stage['from']}" * (stage["from"] > 1)])
    note = "The record names your own code and input data, and does not hold them." * has_own_code(tables.meta.stages)
    return TextTable("Submodels and settings", ["part", "setting", "value"], rows, note=note)


def _graph(tables: Tables) -> str:
    edges: dict[tuple[str | None, str | None], None] = {}
    steps = tables.file.query("SELECT round, batch, agent, step FROM steps WHERE mode != 'off' ORDER BY rowid")
    for _, way in groupby(steps, lambda row: row[:3]):
        edges |= dict.fromkeys(pairwise([None, *(step_name(row[3]) for row in way), None]))
    nodes = {name: f"n{place}" for place, name in enumerate(dict.fromkeys(name for _, name in edges if name))}
    labels = {node: re.sub(r"[^\w -]", " ", name) for name, node in nodes.items()}
    lines = [f'{node}["{label}"]' for node, label in labels.items()]
    lines += [f"{nodes.get(start or '', 'enter')} --> {nodes.get(end or '', 'leave')}" for start, end in edges]
    return "\n".join(["graph TD", *(f"    {line}" for line in lines)])


def _prompts(tables: Tables) -> Iterator[str]:
    """Of each step, the first prompt of the last round in which a model answered it."""
    latest: dict[str, tuple[int, str, str]] = {}
    places = tables.file.query(
        "SELECT step, MAX(round) FROM calls WHERE attempt = 1 AND round <= ? "
        "GROUP BY step ORDER BY MIN(batch), MIN(rowid)",
        [tables.rounds],
    )
    for step, number in places:
        call = tables.rows("calls", "round = ? AND step = ? AND attempt = 1", (number, step))[0]
        latest.setdefault(step_name(step), (number, call.agent, call.prompt))
    if latest:
        yield "## Prompts"
    for step, (number, agent, prompt) in latest.items():
        yield "### " + paragraph(f"{step}: {agent}, round {number}")
        yield fenced("\n\n".join(f"[{role}]\n{text}" for role, text in tables.file.parse(prompt)))


def _sent(files: Sequence[RunFile]) -> dict[str, str]:
    """By model, each setting with the values that were really sent. Seeds differ from call to call."""
    values: dict[str, dict[str, set[Any]]] = {}
    for file in files:
        for model, sent in file.query(f"SELECT model, sent FROM {file.calls_table()} WHERE {ANSWERED}"):
            for key, value in file.parse(sent).items():
                values.setdefault(model, {}).setdefault(key, set()).add("of its own" if key == "seed" else value)
    return {
        model: ", ".join(f"{key} {' to '.join(map(str, sorted({min(some), max(some)})))}" for key, some in sent.items())
        for model, sent in values.items()
    }


def _total(values: list[Any], form: str) -> str:
    return "unknown" if None in values else form.format(sum(values))


def _kind(part: dict[str, Any]) -> str:
    return str(part.get("$type") or part.get("$code"))


def _value(value: Any) -> str:
    if isinstance(value, dict) and (named := value.get("$model") or value.get("$code")):
        return str(named)
    text = " ".join(value.split()) if isinstance(value, str) else repr(value) if type(value) is float else None
    text = text or (
        json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) and value else inline(value)
    )
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}… (the run file has the rest)"


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - _MOST_AGENTS:,} more"] * (len(items) > _MOST_AGENTS)
    return separator.join([*items[:_MOST_AGENTS], *more]) or "none"
