"""Turns an audit into the arms of a study, and into what its manifest registers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel

from careb.core.errors import CarebError, InputError, explain
from careb.engine.journal import ModelQuestion, request_hash
from careb.engine.orchestrator import Orchestrator
from careb.runs.jobs import ModelOverride
from careb.scenario.answerers import models_of
from careb.scenario.definition import Scenario
from careb.scenario.description import describe
from careb.studies.arms import label, told_apart
from careb.studies.claim import Claim
from careb.studies.perturbation import BASELINE, REPRESENTATION, Change, Perturbation, changed
from careb.studies.plan import Plan, StudySettings

_PROBE_SEEDS = 2


@dataclass(kw_only=True)
class AuditSettings:
    """What an audit's plan is made from. `Audit` describes each of these."""

    scenario: Scenario
    seeds: Sequence[int]
    max_failure_rate: float
    claim: Claim
    perturbations: Sequence[Perturbation]
    amplification: Sequence[Mapping[str, Any]]


def plan_audit(
    audit: AuditSettings,
    model: Any = None,
    rounds: int | None = None,
    replaying: bool = False,
    settings: Mapping[str, Any] | None = None,
    **overrides: Any,
) -> Plan:
    """When `replaying`, every condition gets its arms: the model that made it worth running is not known here."""
    claim = audit.claim
    base = audit.scenario.set(settings) if settings else audit.scenario
    base = ModelOverride(model).apply(base if rounds is None else base.replace(rounds=rounds))
    perturbations = audit.perturbations
    variants = {p.name: changed(base, p.change) for p in perturbations}
    audited = [p.name for p in perturbations if replaying or _changes_anything(audit, p, base, variants[p.name])]
    partners = {
        _spelt_out(fixed) or f"partner {number}": fixed
        for number, fixed in enumerate(audit.amplification if audited else (), 1)
    }
    arms: dict[str, Scenario] = {}

    def register(name: str, scenario: Scenario) -> dict[str, Any]:
        treated = {} if claim.treatment is None else {f"{name}, treated": changed(scenario, claim.treatment)}
        fixed = {f"{name}, {partner}": scenario.set(change) for partner, change in partners.items()}
        arms.update({name: scenario, **treated, **fixed})
        return {"weights": dict.fromkeys(treated, 1.0) | {name: -1.0 if treated else 1.0}, "fixed": list(fixed)}

    conditions = {BASELINE: register(BASELINE, base)}
    for perturbation in perturbations:
        about = {"dimension": perturbation.dimension, "relevant": perturbation.relevant}
        name = perturbation.name
        if perturbation.dimension == "framing":
            about["headings_only"] = _rewords_only_headings(base, variants[name])
        conditions[name] = about | (register(name, variants[name]) if name in audited else {})

    if claim.treatment is None:
        contrasts = [(name, BASELINE) for name in audited]
    else:
        contrasts = [(f"{name}, treated", name) for name in (BASELINE, *audited)]
    study = StudySettings(
        baseline=BASELINE,
        scenario=arms.pop(BASELINE),
        arms=arms,
        seeds=audit.seeds,
        metrics=[claim.metric],
        contrasts=contrasts,
        max_failure_rate=audit.max_failure_rate,
    )
    stated = {key: value for key, value in claim.settings().items() if key not in ("metric", "treatment")}
    stated |= {"treatment": _in_words(base, claim.treatment), "conditions": conditions}
    return Plan(study, claim=stated, **overrides)


def _rewords_only_headings(base: Scenario, other: Scenario) -> bool:
    before, after = base.wording(), other.wording()
    if any(text != before.get(key) for key, text in after.items() if not key.startswith("frame.")):
        return False
    return _parameters(base) | {"templates": None} == _parameters(other) | {"templates": None}


def _in_words(base: Scenario, treatment: Change | None) -> str | None:
    if treatment is None:
        return None
    return _spelt_out(treatment) or "; ".join(told_apart(describe(changed(base, treatment)), describe(base))[:3])


def _spelt_out(change: Change) -> str | None:
    """None unless it is plain settings: the text of an agent or a function is long, and differs between processes."""
    if not isinstance(change, Mapping) or not all(isinstance(value, str | int | float) for value in change.values()):
        return None
    return ", ".join(f"{setting} {label(value)}" for setting, value in change.items())


def _changes_anything(audit: AuditSettings, perturbation: Perturbation, base: Scenario, other: Scenario) -> bool:
    """Decided before any run, with rules standing in: a model's own noise would make any two runs differ."""
    design = perturbation.dimension not in REPRESENTATION
    if not models_of(base) and not models_of(other) and not design:
        return False
    if design and models_of(other) and _parameters(base) != _parameters(other):
        return True  # A model may reach a limit that the rules never do.
    pairs = [(base, other)]
    if audit.claim.treatment is not None:
        pairs.append((changed(base, audit.claim.treatment), changed(other, audit.claim.treatment)))
    try:
        for seed in audit.seeds[:_PROBE_SEEDS]:
            for first, second in pairs:
                if _rehearsals_differ(first, second, seed, outcomes=design):
                    return True
    except CarebError:
        raise
    except Exception as error:
        raise InputError(f"With {perturbation.name!r}, the scenario raised {explain(error)}") from error
    return False


def _rehearsals_differ(first: Scenario, second: Scenario, seed: int, outcomes: bool) -> bool:
    """In the requests that they would send or, with `outcomes`, also in what happens."""
    for before, after in zip_longest(_rehearsal(first, seed), _rehearsal(second, seed)):
        if before is None or after is None:
            return True
        (requests, digest), (other_requests, other_digest) = before, after
        if requests != other_requests or (outcomes and digest != other_digest):
            return True
    return False


def _parameters(scenario: Scenario) -> dict[str, Any]:
    described = describe(scenario)
    return {**described, "name": None, "presentation": None, "arguments": None}


class _Requests:
    def __init__(self) -> None:
        self.sent: list[str] = []

    def begin_round(self, number: int) -> None:
        self.sent = []

    def answer(self, question: ModelQuestion) -> tuple[BaseModel, str]:
        self.sent.append(request_hash(question, question.request))
        return question.rule(), "rules"


def _rehearsal(scenario: Scenario, seed: int) -> Iterator[tuple[list[str], str]]:
    """Round by round: the requests that would be sent, and a digest of what happened."""
    requests = _Requests()
    for rows in Orchestrator({1: scenario}, seed, requests, None).rounds():
        yield requests.sent, rows.digest("")
