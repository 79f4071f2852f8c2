"""Whether the runs behind a verdict are sound. Each check gives its reason for withholding one, or "" for none."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from careb.studies.folder import Key, Manifest, Outcome, Sweep
from careb.studies.summary import ArmRow, AuditCard, PrimaryContrast

Weights = Mapping[str, float]


class Soundness:
    """For some of a study's runs, or all."""

    def __init__(self, manifest: Manifest, outcomes: Mapping[Key, Outcome]) -> None:
        self.manifest, self.outcomes = manifest, outcomes

    @cached_property
    def arms(self) -> dict[str, ArmRow]:
        arms = {}
        for arm in self.manifest.arms:
            outcomes = [outcome for key, outcome in self.outcomes.items() if key.arm == arm]
            runs, calls = Counter(outcome.status for outcome in outcomes), Counter[str]()
            for outcome in outcomes:
                calls.update(outcome.calls)
            # A fault that a retry cured selects nothing. An unusable reply or a failed run may.
            replies = calls["total"] - calls["failed"] + calls["invalid"]
            rate = max(calls["invalid"] / max(1, replies), runs["failed"] / len(outcomes))
            arms[arm] = ArmRow(
                arm=arm,
                runs=runs["complete"],
                failed_runs=runs["failed"],
                unfinished_runs=runs["paused"],
                calls=calls["total"] - calls["inherited"],
                shared_calls=calls["inherited"],
                failed_calls=calls["failed"],
                fallbacks=calls["fallback"],
                failure_rate=rate,
                withheld=rate > self.manifest.max_failure_rate,
            )
        return arms

    def reason(self, weights: Weights, metric: str, level: Mapping[str, Any] | None = None) -> str:
        """Why this sum of arms can have no verdict in this metric: overall, or at one level of a block."""
        failing = [arm for arm in weights if self.arms[arm].withheld]
        limit = self.manifest.max_failure_rate
        return f"Over {limit:.0%} of replies or runs failed in: {'; '.join(failing)}." if failing else ""

    def checked(self, row: PrimaryContrast, scale: float) -> PrimaryContrast:
        """With the verdict that its tests gave, or else "withheld" and the reason."""
        if row.reason:
            row.verdict = "withheld"
        elif row.verdict == "withheld":
            row.reason = "The missing pairs could change the result."
        return row

    def across_levels(self, row: PrimaryContrast) -> str:
        """Why nothing can be said of a contrast's consistency."""
        return row.reason

    def of_point(self, arm: str, sweep: Sweep, metric: str, incomplete: bool) -> str:
        """Why a point of a curve cannot be relied on."""
        return self.reason({arm: 1}, metric) or ("Too many values are missing." if incomplete else "")

    def audited(self) -> list[str]:
        """Those of an audit's conditions that tested its claim."""
        conditions = (self.manifest.claim or {})["conditions"]
        return [name for name, one in conditions.items() if "weights" in one]

    def checked_card(self, card: AuditCard, scale: float) -> AuditCard:
        """With the verdict that its conditions gave, or else "inconclusive" and the reason."""
        if reason := self.reason(dict.fromkeys(self.arms, 1), self.manifest.metrics[0]):
            card.verdict, card.reason = "inconclusive", reason
        elif any(arm.unfinished_runs for arm in self.arms.values()):
            card.verdict, card.reason = "inconclusive", "Some runs are not finished."
        return card
