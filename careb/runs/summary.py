"""What made a run and what came of it, as data and as sentences."""

import json
from collections.abc import Mapping
from typing import Any

from careb.core.fitted import fitted_in_brief
from careb.core.records import Record
from careb.core.version import __version__
from careb.formatting.text import count, inline, quoted
from careb.metrics.tables import Tables
from careb.runs.catalogue import PEOPLE, Catalogue, all_answerers, answerers, played_in
from careb.runs.usage import CallCounts, Served, Usage, adaptations, call_counts, served, usage
from careb.store.format import ONE_CALL
from careb.store.reader import RunFile

NO_MODEL = {"rules", "random", "scripted", PEOPLE}
"""The answerers that are no language model."""


class Summary(Record):
    """What made a run, how it ended, its calls and its metrics. It is what `--json` prints."""

    status: str
    message: str
    path: str | None
    scenario: str
    seed: int
    careb: str
    models: list[str]
    settings: dict[str, Any]
    forked_at: int | None
    rounds: int
    ended: str | None
    agents: list[str]
    digest: str
    calls: CallCounts
    usage: list[Usage]
    served: list[Served]
    adaptations: list[str]
    metrics: dict[str, float | None]


def summarise(catalogue: Catalogue) -> Summary:
    tables = catalogue.tables
    scenario, meta = tables.scenario, tables.meta
    return Summary(
        status=meta.status,
        message=meta.message,
        path=str(tables.file.path) if tables.file.path else None,
        scenario=scenario["name"],
        seed=meta.seed,
        careb=meta.careb,
        models=all_answerers(tables),
        settings={key: value for key, value in scenario.items() if key not in ("$type", "name", "agents")},
        forked_at=(meta.get("parent") or {}).get("at"),
        rounds=tables.rounds,
        ended=tables.ending,
        agents=tables.names,
        digest=tables.digest,
        calls=call_counts(tables.file),
        usage=usage(tables.file),
        served=served(tables.file),
        adaptations=adaptations(tables.file),
        metrics={name: found.value for name, found in catalogue.measures().items()},
    )


def origin_line(tables: Tables) -> str:
    scenario, parent = tables.scenario, tables.meta.get("parent")
    parts = [scenario["name"], f"seed {tables.meta['seed']}", " + ".join(all_answerers(tables))]
    if played := played_in(scenario):
        parts[1:1] = [f"game {played['game']} of {played['source']}"]
    if tables.meta.careb != __version__:
        parts.append(f"careb {tables.meta.careb:.20}")
    parts += variants_named(scenario)
    if scenario["off"]:
        parts.append(f"without {', '.join(scenario['off'])}")
    if starts := sorted({change["start"] for change in scenario.get("schedule", ())}):
        parts.append(f"changed at round {starts[0]}" if len(starts) == 1 else f"changed in {len(starts)} rounds")
    if parent:
        parts.append(f"forked at round {parent['at']}")
    return ", ".join(parts)


def variants_named(scenario: Mapping[str, Any]) -> list[str]:
    """For a header: a stored scenario's wording and way of reflecting, unless they are the default, and its fit."""
    name = scenario["presentation"].get("wording", "plain")
    named = [f"wording {name}"] * (name != "plain") + [ONE_CALL] * reflects_in_one_call(scenario)
    if (fit := fitted_in_brief(scenario)) and "rules" in (who := answerers(dict(scenario))):
        named.insert(0, fit if who == ["rules"] else f"rules {fit}")
    return named


def reflects_in_one_call(scenario: Mapping[str, Any]) -> bool:
    return scenario.get("reflection") == "one-call" and not NO_MODEL.issuperset(answerers(dict(scenario)))


def rounds_in_words(start: int, until: int | None) -> str:
    """The beginning of a sentence."""
    if until == start:
        return f"In round {start}"
    return f"From round {start} to {until}" if until else f"From round {start} on"


def change_in_words(change: dict[str, Any]) -> str:
    """One of a stored scenario's scheduled changes, as a sentence."""
    start = change["start"]
    parts = [f"{key} is {json.dumps(value, ensure_ascii=False)}" for key, value in change["values"].items()]
    parts += [f"{module} is off" for module in change["without"]]
    if change["announce"]:
        parts.append(f"everyone is told {quoted(change['announce'])} as round {start} begins")
    return f"{rounds_in_words(start, change['until'])}, {', and '.join(parts)}."


def intervention_in_words(done: dict[str, Any]) -> str:
    """One of a stored fork's interventions, as a sentence."""
    if done["$type"] == "Force":
        return f"In round {done['round']}, {done['agent']}'s {done['step']} is forced to be: {inline(done['answer'])}."
    if done["$type"] == "Played":
        return (
            f"{rounds_in_words(1, done['answers'][-1][0])}, real people gave the answers, in game {done['game']} of "
            f"{done['source']}. What any module makes of them is the scenario's, and not theirs."
        )
    if done["$type"] == "Hide":
        return f"In round {done['round']}, one {done['kind']} of {done['actor'] or 'the world'} is hidden."
    if done["$type"] == "Alter":
        agent, model = done["agent"], done["agent"]["model"]
        parts = [f"has {module} off" for module in agent["without"]]
        parts += [f"is played by {model['$model'] if isinstance(model, dict) else model}"] if model else []
        parts += [f"follows the policy {agent['policy']['$code']}"] if agent["policy"] else []
        return f"From round {done['round']} on, {agent['name']} {' and '.join(parts)}."
    return f"From {'within ' * bool(done['batch'])}round {done['round']} on, the seed is {done['seed']}."


def changes_in_words(scenario: Mapping[str, Any]) -> list[str]:
    """All that a stored scenario changes while it runs."""
    scheduled = map(change_in_words, scenario.get("schedule", ()))
    return [*scheduled, *map(intervention_in_words, scenario.get("interventions", ()))]


def served_lines(file: RunFile) -> list[str]:
    """For each model, who really answered; then how requests were adapted."""
    rows, lines = served(file), []
    for model in dict.fromkeys(row.model for row in rows):
        names = list(dict.fromkeys(row.served for row in rows if row.model == model and row.served))
        marks = list(dict.fromkeys(row.fingerprint for row in rows if row.model == model and row.fingerprint))
        line = f"{model} was answered by {' and '.join(names) or 'an unnamed model'}"
        if marks:
            line += f" ({marks[0] if len(marks) == 1 else count(len(marks), 'fingerprint')})"
        lines.append(line + (", so the model changed during the run." if len(names) > 1 else "."))
    return lines + adaptations(file)


def failures_line(file: RunFile) -> str:
    calls = call_counts(file)
    if not calls.total:
        return ""
    parts = [count(calls.total, "call"), f"{calls.repaired:,} repaired", f"{calls.failed:,} failed"]
    if calls.fallback:
        parts.append(f"{count(calls.fallback, 'answer')} by fallback")
    if calls.cut_prompts:
        parts.append(f"{count(calls.cut_prompts, 'prompt')} perhaps cut by the server")
    if calls.inherited:
        parts.append(f"{calls.inherited:,} taken from {'the parent' if file.meta().get('parent') else 'another run'}")
    return ", ".join(parts)
