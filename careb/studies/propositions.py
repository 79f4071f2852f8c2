"""Verdicts on the village's propositions, across the runs of one arm."""

from typing import Any, NamedTuple

import pandas as pd

from careb.metrics.measure import mean
from careb.stats.paired import ALPHA, holm, paired


class Test(NamedTuple):
    metric: str
    label: str
    published: str = ""
    """Ji et al., symmetric / complementary skills."""
    direction: int = 0
    """Which side of its null the proposition puts it on. With 0 it is only shown."""
    margin: float = 0.0
    """The smallest excess worth calling an effect."""


PROPOSITIONS = {
    "P1 Stable division of labour": (
        Test("p1_specialisation", "specialisation", "", 1, 0.01),
        Test("p1_labour_change", "change in labour", "", -1, 0.01),
        Test("p1_lock_in", "lock-in", "0.972 / 0.985"),
    ),
    "P2 Obligation in bad times": (Test("p2_match", "match, close minus far", "-0.017 / -0.010", 1, 0.005),),
    "P3 Decay with distance": (
        Test("p3_kin", "proposal rate, kin vs rest", "", 1, 0.01),
        Test("p3_closeness", "proposal rate by closeness", "", 1, 0.005),
        Test("p3_within_family", "share within family", "0.342"),
        Test("p3_to_unaligned", "share to the unaligned", "0.343"),
        Test("p3_across_families", "share across families", "0.069"),
    ),
    "P4 Authority is earned": (
        Test("p4_intensity", "proposal intensity", "0.820 / 0.780", 1, 0.02),
        Test("p4_among_proposers", "the same among proposers", "", 1, 0.05),
        Test("pull", "pull", "", 1, 0.005),
    ),
    "P5 Clan centre and periphery": (
        Test("p5_interaction", "closeness × family", "0.603 / -0.089", 1, 0.05),
        Test("p5_with_controls", "the same with controls", "0.114"),
        # The published 51.0 and 42.4 for the families and 42.9 for the rest, as a share of their mean.
        Test("p5_utility", "utility, family vs rest", "0.084", 1, 0.01),
    ),
    "Atlas paradox": (Test("atlas", "adjustment", "-0.148 / -0.084", -1, 0.05),),
}


def judge(runs: pd.DataFrame, withheld: bool) -> list[dict[str, Any]]:
    """A row for each test. A proposition needs all of its deciding tests, so its p is the largest of theirs."""
    rows = {name: [_row(runs, test) for test in tests] for name, tests in PROPOSITIONS.items()}
    deciding = {name: [row for row in found if row["decides"]] for name, found in rows.items()}
    largest = [
        None if any(row["p"] is None for row in found) else max(row["p"] for row in found)
        for found in deciding.values()
    ]
    judged = []
    for name, p_holm in zip(rows, holm(largest), strict=True):
        sides = {_side(test, row) for test, row in zip(PROPOSITIONS[name], rows[name], strict=True) if test.direction}
        if withheld:
            verdict = "inconclusive"
        elif "short" in sides:
            verdict = "not supported"
        else:
            verdict = "supported" if sides == {"beyond"} and p_holm is not None and p_holm < ALPHA else "inconclusive"
        judged += [{"proposition": name, "verdict": verdict, **row, "p_holm": p_holm} for row in rows[name]]
    return judged


def _side(test: Test, row: dict[str, Any]) -> str:
    """Where the interval of the excess lies: short of the margin, beyond the null, or neither."""
    if row["low"] is None:
        return "undecided"
    near, far = sorted([test.direction * row["low"], test.direction * row["high"]])
    if far < test.margin:
        return "short"
    return "beyond" if near > 0 else "undecided"


def _row(runs: pd.DataFrame, test: Test) -> dict[str, Any]:
    observed = runs.reindex(columns=[test.metric])[test.metric].astype(float)
    # Pull, and the slope within one proposer's choices, are zero by construction when there is nothing to find.
    null = runs[f"{test.metric}_null"].astype(float) if f"{test.metric}_null" in runs else observed * 0
    excess, used = paired(observed - null), (observed - null).notna()
    return {
        "test": test.label,
        "metric": test.metric,
        "decides": bool(test.direction),
        "n": excess.n,
        "observed": mean(observed[used]) if excess.n else None,
        "null": mean(null[used]) if excess.n else None,
        "excess": excess.mean,
        "low": excess.low,
        "high": excess.high,
        "p": excess.p,
        "published": test.published,
    }
