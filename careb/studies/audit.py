"""An audit: a study with a claim, after Ye et al.'s TRAILS (arXiv 2610.28981)."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from careb.core.agent import Name
from careb.core.errors import CarebError, InputError, explain, unknown
from careb.core.settings import Settings
from careb.engine.journal import ModelQuestion, request_hash
from careb.engine.orchestrator import Orchestrator
from careb.engine.rehearsal import refuse_idle_model
from careb.runs.model_options import ModelOverride
from careb.scenario.answerers import models_of
from careb.scenario.comparison import disagreements
from careb.scenario.definition import Scenario
from careb.scenario.description import describe
from careb.studies.arms import arm_differences, label
from careb.studies.metrics import named_metrics
from careb.studies.plan import BaseAudit, Invocation, StudyPlan, StudySettings, first_seeds
from careb.studies.study import Design
from careb.studies.summary import BASELINE, DIMENSIONS, REPRESENTATION

Change = Mapping[str, Any] | Callable[[Scenario], Scenario]


class Perturbation(Settings):
    """One change to the scenario, under which an audit tests its claim. `careb.perturb` has ready-made ones.

    Attributes:
        name: What the Audit Card calls it.
        dimension: What kind of choice it changes. Those of representation are "format", "hierarchy", "framing",
            "context" and "sequencing". Those of design are "model", "agents", "cognition", "memory", "protocol",
            "intervention", "environment" and "population".
        change: A dict of settings, or a function that takes the scenario and returns a changed copy.
        relevant: Whether it changes the claim's context. If it does not, it should change nothing.

    Example:
        >>> Perturbation("no memory", "memory", {"memory": 0}, relevant=True).dimension
        'memory'
    """

    name: Name = Field(kw_only=False)
    dimension: str = Field(kw_only=False)
    change: Change = Field(kw_only=False)
    relevant: bool

    @field_validator("dimension")
    @classmethod
    def _known(cls, dimension: str) -> str:
        spellings = {full: short for short, full in DIMENSIONS.items()} | {short: short for short in DIMENSIONS}
        if dimension.lower() not in spellings:
            raise unknown("dimension", dimension, DIMENSIONS)
        return spellings[dimension.lower()]


class Claim(Settings):
    """What is said to hold, and how to tell.

    It is about the metric's level or, with `treatment`, about the treatment minus the untreated scenario. It needs at
    least one criterion: `above`, `below` or `tolerance`. The whole cautious interval must meet it.

    Attributes:
        text: The claim, in words.
        metric: The name of a metric, or a function that takes a `Run` and gives a number.
        treatment: The change whose effect is claimed: a dict of settings, or a function that returns a changed
            scenario. With None, the claim is about the metric's level.
        above: The value that the estimate is claimed to exceed.
        below: The value that the estimate is claimed to stay under.
        tolerance: How far a perturbation may move the estimate from the baseline's.
        role: What the claim is used for, such as exploring, explaining or guiding policy. The Audit Card shows it.
        scope: Where the claim is meant to hold, in words. The Audit Card shows it.

    Example:
        >>> Claim("Most moves are cooperative", metric="cooperation", above=0.5).above
        0.5
    """

    text: str = Field(kw_only=False, min_length=1)
    metric: Any
    treatment: Change | None = None
    above: float | None = None
    below: float | None = None
    tolerance: float | None = Field(default=None, gt=0)
    role: str = ""
    scope: str = ""

    @model_validator(mode="after")
    def _has_a_criterion(self) -> Self:
        named_metrics([self.metric])
        if self.above is None and self.below is None and self.tolerance is None:
            raise InputError(
                "The claim has no criterion, so nothing could break it. Give above= or below= for presence or "
                "direction, or tolerance= for size."
            )
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise InputError(f"Nothing is above {self.above} and below {self.below}. Swap or correct them.")
        return self


class Audit(Design, BaseAudit):
    """A test of whether a claim survives each perturbation, after Ye et al.'s TRAILS (arXiv 2610.28981).

    All of it is registered before the first run. Its `Results` have a `verdict`, and the Audit Card in their summary.

    A perturbation that changes nothing is not run. To find that out, both scenarios are rehearsed on every seed, with
    rules standing in. Where a model answers, a change of design need only alter a setting, so its runs are checked
    again afterwards. The claim's treatment and any fixed partner are applied on top of each perturbation.

    Attributes:
        claim: What is said to hold, and how to tell.
        perturbations: The changes under which the claim is tested, each on its own.
        amplification: Dicts of settings that each give the agents a fixed partner, to see how much interaction enlarges
            a perturbation's effect. `tables/amplification.csv` also gives that by round.

    Example:
        >>> claim = Claim("Players earn points", metric="payoff", above=-100)
        >>> hostile = Perturbation("hostile", "environment", {"opponent": "always-defect"}, relevant=True)
        >>> audit = Audit(load_scenario("dilemma", rounds=3), claim=claim, perturbations=[hostile], seeds=3)
        >>> audit.run("payoff-audit", workers=1, progress=False).verdict
        'robust'
    """

    scenario: Scenario = Field(kw_only=False)
    claim: Claim
    perturbations: Sequence[Perturbation] = Field(min_length=1)
    amplification: Sequence[Mapping[str, Any]] = ()

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        for name, times in Counter([BASELINE, *(perturbation.name for perturbation in self.perturbations)]).items():
            if times > 1:
                raise InputError(f"{times} conditions are named {name!r}. Give each perturbation a name of its own.")
        if self.amplification and self.claim.treatment is not None:
            raise InputError("Amplification is defined for a metric's level. Remove it, or the claim's treatment.")
        for change in (*(p.change for p in self.perturbations), *self.amplification, self.claim.treatment or {}):
            _changed(self.scenario, change)
        return self

    def _plan(self, invocation: Invocation) -> StudyPlan:
        """The overrides go into the baseline first, so that every perturbation is a change from what really runs."""
        claim, rounds = self.claim, invocation.rounds
        base = self.scenario.set(invocation.settings) if invocation.settings else self.scenario
        base = ModelOverride(invocation.model.model).apply(base if rounds is None else base.replace(rounds=rounds))
        if base.model != self.scenario.model:
            refuse_idle_model(base)
        audited, conditions = {BASELINE: base}, dict[str, dict[str, Any]]({BASELINE: {}})
        seeds = first_seeds(list(self.seeds), invocation.seeds)
        for perturbation in self.perturbations:
            name, variant = perturbation.name, _changed(base, perturbation.change)
            conditions[name] = {"dimension": perturbation.dimension, "relevant": perturbation.relevant}
            if perturbation.dimension == "framing":
                conditions[name]["headings_only"] = _rewords_only_headings(base, variant)
            # A replay does not know the model that made a condition worth running.
            if invocation.replaying or _changes_anything(claim, perturbation, base, variant, seeds):
                audited[name] = variant
        partners = {
            _spelt_out(fixed) or f"partner {number}": fixed
            for number, fixed in enumerate(self.amplification if len(audited) > 1 else (), 1)
        }
        on_top = {"The treatment": claim.treatment} | {
            f"The fixed partner ({name})": one for name, one in partners.items()
        }
        for words, change in on_top.items():
            if change is not None and not invocation.replaying:
                _refuse_undone(words, change, base, audited)
        arms, contrasts = {}, []
        for name, scenario in audited.items():
            arms[name], weights = scenario, {name: 1.0}
            if claim.treatment is not None:
                treated = f"{name}, treated"
                arms[treated], weights = _changed(scenario, claim.treatment), {treated: 1.0, name: -1.0}
                contrasts.append((treated, name))
            elif name != BASELINE:
                contrasts.append((name, BASELINE))
            fixed = {f"{name}, {partner}": scenario.set(change) for partner, change in partners.items()}
            arms |= fixed
            conditions[name] |= {"weights": weights, "fixed": list(fixed)}
        stated = {key: value for key, value in claim.settings().items() if key not in ("metric", "treatment")}
        study = StudySettings(
            baseline=BASELINE,
            scenario=arms.pop(BASELINE),
            arms=arms,
            seeds=self.seeds,
            metrics=[claim.metric],
            contrasts=contrasts,
            max_failure_rate=self.max_failure_rate,
            claim=stated | {"treatment": _in_words(base, claim.treatment), "conditions": conditions},
        )
        return StudyPlan(study, replace(invocation, model=invocation.model.without_model(), rounds=None, settings={}))

    def __repr__(self) -> str:
        return f"<Audit of {self.claim.text!r}: {len(self.perturbations)} perturbations, {len(self.seeds)} seeds>"

    __str__ = __repr__


def _changed(scenario: Scenario, change: Change) -> Scenario:
    """Apply a change, and report a failure in the user's function as an `InputError`."""
    if isinstance(change, Mapping):
        return scenario.set(change)
    try:
        result = change(scenario)
    except Exception as error:
        raise InputError(f"A change to the scenario failed: {explain(error)}") from error
    if not isinstance(result, Scenario):
        raise InputError(f"A change gave a {type(result).__name__}. Return the changed scenario.")
    return result


def _refuse_undone(words: str, change: Change, base: Scenario, conditions: Mapping[str, Scenario]) -> None:
    """Refuse a change that is made on top of each condition, and overwrites what sets one apart from the baseline."""

    def paths(first: Scenario, second: Scenario) -> list[str]:
        ignored = {"name": None, "arguments": None}
        return [f"{path}." for path, _, _ in disagreements(describe(first) | ignored, describe(second) | ignored)]

    for name, variant in conditions.items():
        left = paths(_changed(base, change), _changed(variant, change))
        for path in paths(base, variant):
            if not any(path.startswith(other) or other.startswith(path) for other in left):
                raise InputError(
                    f"{words} overwrites {path.strip('.')}, which the perturbation {name!r} changes, so the "
                    "perturbation would not reach those runs. Perturb something else, or make a treatment that is a "
                    "function of the scenario's own value."
                )


def _rewords_only_headings(base: Scenario, other: Scenario) -> bool:
    before, after = base.wording(), other.wording()
    if any(text != before.get(key) for key, text in after.items() if not key.startswith("frame.")):
        return False
    return _parameters(base) | {"templates": None} == _parameters(other) | {"templates": None}


def _in_words(base: Scenario, treatment: Change | None) -> str | None:
    if treatment is None:
        return None
    return _spelt_out(treatment) or "; ".join(arm_differences(describe(_changed(base, treatment)), describe(base))[:3])


def _spelt_out(change: Change) -> str | None:
    """None unless it is plain settings: the text of an agent or a function is long, and differs between processes."""
    if not isinstance(change, Mapping) or not all(isinstance(value, str | int | float) for value in change.values()):
        return None
    return ", ".join(f"{setting} {label(value)}" for setting, value in change.items())


def _changes_anything(
    claim: Claim, perturbation: Perturbation, base: Scenario, other: Scenario, seeds: list[int]
) -> bool:
    """Decided before any run, with rules standing in: a model's own noise would make any two runs differ."""
    design = perturbation.dimension not in REPRESENTATION
    if not models_of(base) and not models_of(other) and not design:
        return False
    if design and models_of(other) and _parameters(base) != _parameters(other):
        return True  # A model may reach a limit that the rules never do.
    pairs = [(base, other)]
    if claim.treatment is not None:
        pairs.append((_changed(base, claim.treatment), _changed(other, claim.treatment)))
    try:
        for seed in seeds:  # All of them, since a limit may bind in few.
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
