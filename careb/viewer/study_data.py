"""A study's data for the pages: its results, its progress, and why a condition was not audited."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from careb.runs.catalogue import answerers
from careb.runs.run import Run, catalogue_of
from careb.runs.summary import NO_MODEL
from careb.stats.verdicts import claim_note
from careb.store.writer import is_being_written
from careb.studies.arms import level_label
from careb.studies.findings import NOT_BEGUN, Findings
from careb.studies.folder import Key, Manifest
from careb.studies.methods import poll_meaning
from careb.studies.plan import too_few_pairs
from careb.studies.summary import DIMENSIONS, REPRESENTATION, AuditCard
from careb.studies.tables import contrast_notes, contrasts_claim, people_note, propositions_claim, replies_line, tables
from careb.viewer.setup_data import settings

_NOT_RUN = "It was not run, since it changed nothing in a rehearsal."


def study_piece(findings: Findings) -> dict[str, Any]:
    summary, manifest = findings.summary(), findings.manifest
    return {
        "caption": findings.caption,
        "status": summary.status,
        "progress": _progress(findings),
        "warning": too_few_pairs(manifest),
        "noModel": set(summary.models) <= NO_MODEL,
        "maxFailureRate": manifest.max_failure_rate,
        "weights": manifest.contrasts,
        "couples": _couples(manifest, manifest.contrasts),
        "effects": _effects(findings),
        "sharedBlocks": [name for name, levels in manifest.blocks.items() if _is_shared(manifest, name) and levels[1:]],
        "metrics": manifest.metrics,
        "tables": [
            asdict(table) | {"right": list(table.right)} for table in (*tables(summary), *findings.code_tables())
        ],
        "card": summary.card,
        "notAudited": summary.card and _not_audited(manifest, summary.card),
        "dimensions": DIMENSIONS,
        "baseline": summary.baseline,
        "changes": summary.changes,
        "arms": summary.arms,
        "repliesLine": replies_line(summary),
        "contrasts": summary.contrasts,
        "contrastNotes": list(contrast_notes(summary)),
        "claims": {
            "contrasts": contrasts_claim(summary.contrasts),
            "propositions": propositions_claim(summary.propositions),
            "card": summary.card and claim_note([summary.card.set_aside]),
        },
        "reference": summary.reference,
        "referenceNote": summary.reference and people_note(summary.reference),
        "strata": summary.strata,
        "curves": [point | {"label": level_label(point.series)} for point in summary.curves],
        "propositions": summary.propositions,
    }


def study_runs(findings: Findings) -> list[dict[str, Any]]:
    manifest = findings.manifest
    evidence = {one.metric for proposition in manifest.tested_propositions() for one in proposition.evidence}
    shown = [*manifest.metrics, *(name for name in findings.values if name.removesuffix("_null") in evidence)]
    values = json.loads(findings.values[list(dict.fromkeys(shown))].to_json(orient="records", double_precision=15))
    units = {unit: place for place, unit in enumerate(dict.fromkeys(_unit(manifest, key) for key in findings.outcomes))}
    return [
        {
            "id": Path(key.file).stem,
            "file": key.file,
            "label": f"{key.arm}, {_pair(manifest, key)}",
            "arm": key.arm,
            "pair": _pair(manifest, key),
            "unit": units[_unit(manifest, key)],
            "status": outcome.status,
            "begun": outcome != NOT_BEGUN,
            "message": "" if outcome == NOT_BEGUN else outcome.message,
            "calls": outcome.calls,
            "values": measured,
        }
        for (key, outcome), measured in zip(findings.outcomes.items(), values, strict=True)
    ]


def _pair(manifest: Manifest, key: Key) -> str:
    levels = (f"{name} {level}" for name, level in zip(manifest.blocks, key.block, strict=True))
    return ", ".join([*levels, f"seed {key.seed}"])


def _is_shared(manifest: Manifest, block: str) -> bool:
    """Whether its levels share a seed's draws, so that a test counts their mean once."""
    return block not in manifest.own_draws


def _unit(manifest: Manifest, key: Key) -> tuple[Any, ...]:
    """The same for all the runs that a test counts as one pair."""
    levels = zip(manifest.blocks, key.block, strict=True)
    return key.seed, *(level for name, level in levels if not _is_shared(manifest, name))


def _effects(findings: Findings) -> dict[str, Any] | None:
    """For a claim about a treatment, the arms that give its effect in each condition."""
    manifest = findings.manifest
    if not manifest.claim or not manifest.claim["treatment"]:
        return None
    weights = {name: one["weights"] for name, one in manifest.claim["conditions"].items() if one.get("weights")}
    couples = _couples(manifest, weights)
    return {
        name: {"weights": arms, "couples": couples[name], "cutOff": findings.horizon(arms, manifest.metrics[0])}
        for name, arms in weights.items()
    }


def meanings(run: Run, names: list[str]) -> dict[str, str]:
    """What a run says that these metrics mean. Those that it does not know are functions of the study's own."""
    found: dict[str, str] = {}
    for _, family in catalogue_of(run).families(everything=True):
        found = {name: family[name].meaning for name in names if name in family} | found
        if len(found) == len(names):
            break
    found = dict.fromkeys(names, "a function in the study's own file") | found
    return {name: meaning for name, meaning in found.items() if meaning and not meaning.startswith("missing")}


def question_meanings(manifest: Manifest) -> dict[str, str]:
    return {name: f'"{asked["text"]}": {poll_meaning(asked)}' for name, asked in manifest.questions.items()}


def _progress(findings: Findings) -> dict[str, Any]:
    outcomes = findings.outcomes.values()
    counts = Counter(outcome.status for outcome in outcomes)

    def cause(status: str) -> str:
        """The commonest one."""
        messages = Counter(one.message for one in outcomes if one.status == status and one != NOT_BEGUN)
        return next((message for message, _ in messages.most_common(1)), "")

    return {
        "running": is_being_written(findings.path),
        "total": len(outcomes),
        "complete": counts["complete"],
        "failed": counts["failed"],
        "unfinished": counts["paused"],
        "pausedBy": cause("paused"),
        "failedBy": cause("failed"),
        "command": "careb audit" if findings.manifest.claim else "careb ablate",
    }


def _couples(manifest: Manifest, contrasts: dict[str, dict[str, float]]) -> dict[str, list[list[str]]]:
    """By contrast, the (control, treatment) arms to set side by side, and what the two have in common.

    A factorial's effect rests on many arms. Each treatment goes with the control that is most like it.
    """
    flat = {arm: set(settings(scenario).items()) for arm, scenario in manifest.arms.items()}

    def couples(weights: dict[str, float]) -> Iterator[list[str]]:
        controls = [arm for arm, weight in weights.items() if weight < 0]
        for treatment in (arm for arm, weight in weights.items() if weight > 0):
            levels = manifest.factors.get(treatment, {}).items()
            distances = {
                arm: (len(levels ^ manifest.factors.get(arm, {}).items()), len(flat[arm] ^ flat[treatment]))
                for arm in controls
            }
            control = min(controls, key=distances.__getitem__)
            others = manifest.factors.get(control, {})
            shared = [f"{name} {level}" for name, level in levels if others.get(name) == level]
            yield [control, treatment, ", ".join(shared) or treatment]

    return {name: list(couples(weights)) for name, weights in contrasts.items()}


def _not_audited(manifest: Manifest, card: AuditCard) -> dict[str, dict[str, str]]:
    """Why not: for each such condition, and for each such dimension."""
    no_model = set(answerers(next(iter(manifest.arms.values())))) <= NO_MODEL
    conditions = {}
    for row in card.conditions:
        if row.status == "not audited":
            unread = no_model and row.dimension in REPRESENTATION
            conditions[row.name] = "Rules read no prompts." if unread else row.reason or _NOT_RUN
    dimensions = {}
    for short, full in DIMENSIONS.items():
        if full in card.not_audited:
            own = [row.name for row in card.conditions if row.dimension == short]
            reasons = dict.fromkeys(conditions.get(name, "Only the headings were reworded.") for name in own)
            dimensions[full] = " ".join(reasons) or "No perturbation was registered."
    return {"conditions": conditions, "dimensions": dimensions}
