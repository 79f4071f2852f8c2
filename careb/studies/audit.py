"""An audit: a study with a claim, after Ye et al.'s TRAILS (arXiv 2610.28981)."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, field_validator, model_validator

from careb.core.agent import Name
from careb.core.errors import InputError, explain, unknown
from careb.core.settings import Settings
from careb.scenario.definition import Scenario
from careb.studies.study import Design, named_metrics

if TYPE_CHECKING:
    from careb.studies.plan import Plan

REPRESENTATION = {
    "format": "format",
    "hierarchy": "instruction hierarchy",
    "framing": "linguistic framing",
    "context": "context representation",
    "sequencing": "interaction sequencing",
}
DESIGN = {
    "model": "model substrate",
    "agents": "agent specification",
    "cognition": "internal state and cognition",
    "memory": "memory and temporality",
    "protocol": "interaction protocol",
    "intervention": "intervention design",
    "environment": "environment structure",
    "population": "population and scale",
}
DIMENSIONS = REPRESENTATION | DESIGN
BASELINE = "baseline"
Change = Mapping[str, Any] | Callable[[Scenario], Scenario]


class Claim(Settings):
    """What is said to hold, and how to tell.

    It is about the metric's level or, with `treatment`, about the treatment minus the untreated scenario.
    """

    text: str = Field(kw_only=False, min_length=1)
    metric: Any
    treatment: Change | None = None
    above: float | None = None
    below: float | None = None
    tolerance: float | None = Field(default=None, gt=0)
    """How far a perturbation may move the estimate from the baseline's."""
    role: str = ""
    """What the claim is used for, such as exploring, explaining or guiding policy."""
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


class Perturbation(Settings):
    """One change to the scenario: settings, or a function that returns a changed copy."""

    name: Name = Field(kw_only=False)
    dimension: str = Field(kw_only=False)
    change: Change = Field(kw_only=False)
    relevant: bool
    """Whether it changes the claim's context. If it does not, it should change nothing."""

    @field_validator("dimension")
    @classmethod
    def _known(cls, dimension: str) -> str:
        spellings = {full: short for short, full in DIMENSIONS.items()} | {short: short for short in DIMENSIONS}
        if dimension.lower() not in spellings:
            raise unknown("dimension", dimension, DIMENSIONS)
        return spellings[dimension.lower()]


class Audit(Design):
    """Tests whether a claim survives each perturbation. All of it is registered before the first run."""

    claim: Claim
    perturbations: Sequence[Perturbation] = Field(min_length=1)
    amplification: Sequence[Mapping[str, Any]] = ()
    """Settings that each give the agents a fixed partner, to see how much interaction enlarges an effect."""

    @model_validator(mode="after")
    def _applicable(self) -> Self:
        for name, times in Counter([BASELINE, *(perturbation.name for perturbation in self.perturbations)]).items():
            if times > 1:
                raise InputError(f"{times} conditions are named {name!r}. Give each perturbation a name of its own.")
        if self.amplification and self.claim.treatment is not None:
            raise InputError("Amplification is defined for a metric's level. Remove it, or the claim's treatment.")
        for change in (*(p.change for p in self.perturbations), *self.amplification, self.claim.treatment or {}):
            changed(self.scenario, change)
        return self

    def _plan(self, **overrides: Any) -> "Plan":
        from careb.studies.registration import plan_audit

        return plan_audit(self, **overrides)

    def __repr__(self) -> str:
        return f"<Audit of {self.claim.text!r}: {len(self.perturbations)} perturbations, {len(self.seeds)} seeds>"

    __str__ = __repr__


def changed(scenario: Scenario, change: Change) -> Scenario:
    if isinstance(change, Mapping):
        return scenario.set(change)
    try:
        result = change(scenario)
    except Exception as error:
        raise InputError(f"A change to the scenario failed: {explain(error)}") from error
    if not isinstance(result, Scenario):
        raise InputError(f"A change gave a {type(result).__name__}. Return the changed scenario.")
    return result
