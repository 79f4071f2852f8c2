"""What a paper must report of a study or an audit, as Markdown. It is taken from the folder alone."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from careb.formatting.documents import TextTable, paragraph
from careb.formatting.text import count
from careb.metrics.tables import Tables
from careb.runs.asking.polls import MeasuredFile
from careb.runs.codes import coding_methods
from careb.runs.methods import NOT_CHECKED, has_own_code, methods_section
from careb.runs.summary import reflects_in_one_call
from careb.scenario.hooks import stored_world
from careb.store.reader import RunFile
from careb.studies.arms import arm_differences
from careb.studies.findings import Findings, complete_runs
from careb.studies.folder import Start
from careb.studies.summary import DIMENSIONS, StudySummary
from careb.studies.tables import replies_line, tables

_CONTROLS = {
    "random": "Would any behaviour give this?",
    "no-kin": "Does it come from the starting ties?",
    "deaf": "Does it need communication?",
    "hermits": "Does it need a society?",
    "same": "How large is the model's own noise?",
    "placebo": "Is it the module, or just more tokens?",
}


def study_methods(findings: Findings) -> str:
    manifest, complete, summary = findings.manifest, complete_runs(findings), findings.summary()
    example = min(complete, key=lambda key: list(manifest.arms).index(key.arm))
    begun = [key for key, outcome in findings.outcomes.items() if key in complete or outcome.calls]
    return methods_section(
        findings.caption,
        manifest.careb,
        Tables(RunFile(findings.path / example.file)),
        [*_design(findings, summary), *tables(summary), *coding_methods(findings.path, findings.digest)],
        findings.path,
        own_code=has_own_code(manifest.arms) and not manifest.suite,
        preface=f"The description, its counts and the prompts are those of one run ({example}).",
        study_files=[MeasuredFile(findings.path / key.file) for key in begun],
        minimal_control=_framing(findings),
        realism=_realism(summary),
    )


def _design(findings: Findings, summary: StudySummary) -> Iterator[str | TextTable]:
    manifest = findings.manifest
    (baseline, base), *others = manifest.arms.items()
    blocks = "; ".join(f"{name}: {', '.join(levels)}" for name, levels in manifest.blocks.items())
    joint = [name for name, arm in manifest.arms.items() if reflects_in_one_call(arm)]
    runs = sum(arm.runs for arm in findings.arms.values())
    shared = sum(arm.shared_calls for arm in findings.arms.values())
    yield paragraph(
        f"It crosses {count(len(manifest.arms), 'arm')} with the seeds {', '.join(map(str, manifest.seeds))}.",
        f"The blocks are {blocks}." if blocks else "",
        f"{runs:,} of {count(len(findings.outcomes), 'run')} are complete.",
        _history(manifest.history) if manifest.history else "",
        f"Runs of one seed got the same reply to the same request, which saved {shared:,} calls." if shared else "",
        f"One-call reflection, in which modules answer together, is used in {', '.join(joint)}." if joint else "",
        "The run is the unit, and arms are paired by seed.",
        f"Each level of {' and '.join(manifest.own_draws)} has draws of its own." if manifest.own_draws else "",
        "The levels of any other block are averaged within a seed." if blocks else "",
        "Intervals are Student's t below 30 pairs, and a percentile bootstrap from there.",
        "A verdict also needs a wider interval, which allows for skew and for missing pairs, to exclude zero.",
        f"No verdict is given where over {manifest.max_failure_rate:.0%} of any step's answers, of an arm's runs or of "
        "the pairs fail, or where fewer could account for it. Nor is one given where other models answered the arms "
        "under one name, or where the change altered nothing.",
        replies_line(summary),
    )
    registered = (
        f"The primary metrics, {', '.join(manifest.metrics)}, were registered in the folder before the first run."
    )
    changed = f"Since then the authors {'; '.join(manifest.changes)}. The verdicts allow for that; the p-values do not."
    yield paragraph(
        f"{registered} {changed if manifest.changes else 'The design has not changed since.'} Its hash is now "
        f"{manifest.hash}. That shows only that the folder was not edited, and is no public registration."
    )
    if (people := manifest.reference) and people.matches:
        games = count(sum(map(len, people.games.values())), "game")
        yield paragraph(
            f"Arms were set beside human play ({people.name}: {games} in {count(len(people.games), 'design')}), each "
            "where it has all the settings that a design states. Intervals of the differences are Welch's over games "
            "and runs, or Banerjee's where a variance rests on fewer than five. Verdicts are corrected for the number "
            "of arms after Bonferroni. Arms that call no model were also scored on any recorded moves, as careb "
            "validate scores them."
        )
    if manifest.questions:
        asked = [[name, one["text"], poll_meaning(one)] for name, one in manifest.questions.items()]
        note = "Nobody remembers being asked. The calls are among those counted above, and no fallback stands in."
        note += " Missing answers are left out, and agents who have a survey_weight are weighted by it."
        yield TextTable("Metrics that are answers", ["metric", "question", "value"], asked, note=note)
    rows = [[name, "; ".join(arm_differences(arm, base)[:10]) or "in its code"] for name, arm in others]
    if rows:
        yield TextTable(f"How each arm differs from {baseline}", ["arm", "difference"], rows)
    rows = []
    for control, question in _CONTROLS.items():
        arms = [name for name, arm in others if findings.arms[name].runs and _is_control(control, arm, base)]
        rows.append([control, question, f"run, as {', '.join(arms)}" if arms else "not run"])
    yield TextTable("Controls", ["control", "question", "status"], rows)
    yield "## Audits"
    left = findings.card.not_audited if findings.card else list(DIMENSIONS.values())
    audited = [dimension for dimension in DIMENSIONS.values() if dimension not in left]
    yield f"Audited here: {', '.join(audited) or 'nothing'}. Not audited here: {', '.join(left) or 'nothing'}."


def _history(start: Start) -> str:
    return (
        f"Every run is a fork of one stored run, with the seed {start.seed} and, where they part, the digest "
        f"{start.digest}. The study's seeds draw its futures from round {start.at}, and begin at one moment in both "
        "arms of a contrast. So a verdict holds for that one history, and says "
        "nothing of others. A metric over all rounds includes the shared ones."
    )


def poll_meaning(asked: Mapping[str, Any]) -> str:
    what = "the mean answer" if asked["choice"] is None else f"the share who answer {asked['choice']}"
    if asked["scale"]:
        what += f", on a scale from {asked['scale'][0]} to {asked['scale'][1]}"
    if asked.get("labels"):
        what += f" ({', '.join(f'{point} = {label}' for point, label in asked['labels'].items())})"
    if asked["choices"]:
        what += f", of the choices {' | '.join(map(str, asked['choices']))}"
    if "before" in asked:
        what += f", less the same agents' after round {asked['before']}"
    if asked.get("dont_know"):
        what += f'; "{asked["dont_know"]}" is a missing answer'
    who = ", ".join(asked["agents"] or ["all agents"])
    when = "the last round" if asked["after"] is None else f"round {asked['after']}"
    memory = "the whole run" if asked.get("memory") == "whole" else "as much as in the run"
    return (
        f"{what}; asked of {who} after {when}, remembering {memory}"
        + "; a rule answers for those with no model" * bool(asked["rule"])
    )


def _is_control(control: str, arm: Mapping[str, Any], base: Mapping[str, Any]) -> bool:
    """By what the arm is, since anyone may call an arm anything."""
    if control == "same":
        return bool(arm.get("resample") != base.get("resample") and isinstance(arm["model"], dict))
    return _has(control, arm) and not _has(control, base)


def _has(control: str, arm: Mapping[str, Any]) -> bool:
    if control == "random":
        return bool(arm["model"] == "random")
    if control == "no-kin":
        return not arm["kinship"]
    if control == "placebo":
        return any(module.get("$type") == "Placebo" for module in arm["modules"])
    settings = stored_world(arm["world"]).control_settings.get(control, {})
    return bool(settings) and settings.items() <= arm["world"].items()


def _realism(summary: StudySummary) -> str:
    if not (summary.reference and summary.reference.play):
        return NOT_CHECKED
    name, rows = summary.reference.name, summary.reference.play
    verdicts = ", ".join(f"{verdict} in {times:,}" for verdict, times in Counter(row.verdict for row in rows).items())
    margins = [f"{margin:g} for {metric}" for metric, margin in summary.margins.items()]
    claim = f"The margins were {' and '.join(margins)}." if margins else "No margin was set, so no likeness is claimed."
    return f"Of {count(len(rows), 'comparison')} of an arm with people ({name}), the verdict is {verdicts}. {claim}"


def _framing(findings: Findings) -> str:
    card = findings.card
    if card is None or DIMENSIONS["framing"] in card.not_audited:
        return NOT_CHECKED
    found = [f"{row.name}: {row.status}" for row in card.conditions if row.dimension == "framing"]
    return f"The claim under other wordings: {'; '.join(found)}. Whether all of them steer alike is not checked."
