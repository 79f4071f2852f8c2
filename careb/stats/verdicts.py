"""Every rule that turns a study's numbers into a verdict. Values are given by pair, and a missing one is NaN.

`scale` is the size of the metric, which `bounds` needs. `max_missing` is the share of values that may be missing.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from careb.stats.paired import ALPHA, Bounds, bounds

CLEAR = ("higher", "lower")
DECIDED = (*CLEAR, "equivalent")


def too_many_missing(values: Any, max_missing: float) -> bool:
    """The values that are missing may be the ones that differ."""
    missing = ~np.isfinite(np.asarray(values, dtype=float))
    return bool(missing.sum() > max_missing * len(missing) + 1e-9)


def contrast_verdict(
    differences: Any,
    p_holm: float | None,
    *,
    max_missing: float,
    withheld: bool = False,
    alpha: float = ALPHA,
    margin: float | None = None,
    with_margins: int = 1,
    scale: float = 1.0,
) -> str:
    """One of "higher", "lower", "equivalent", "unclear" and "withheld". `with_margins` counts the tests with one."""
    values = np.asarray(differences, dtype=float)
    if withheld or too_many_missing(values, max_missing):
        return "withheld"
    # Two one-sided tests, with Bonferroni's correction.
    if margin and _within(bounds(values, scale, alpha * min(1, 2 / with_margins)), -margin, margin):
        return "equivalent"
    if p_holm is None or p_holm >= alpha:
        return "unclear"
    if np.isnan(values).any() and (worst := bounds(values, alpha=alpha)) and worst.low <= 0 <= worst.high:
        return "withheld"  # The missing pairs could undo it.
    return "higher" if np.nanmean(values) > 0 else "lower"


def consistency_verdict(overall: str, agreement: Mapping[str, tuple[int, int]], required: Mapping[str, float]) -> str:
    """Whether a contrast with the verdict `overall` holds across each block, after PV-SST's criterion.

    By block, `agreement` says in how many of how many levels it has its overall sign, and `required` what share must.
    """
    if overall == "withheld":
        return "withheld"
    if any(agree < required[block] * levels - 1e-9 for block, (agree, levels) in agreement.items()):
        return "not consistent"
    if overall not in CLEAR:  # Signs agree by chance far more often than one time in 20.
        return "no clear effect"
    if single := [block for block, (_, levels) in agreement.items() if levels == 1]:
        return f"untested across {' and '.join(single)}s"
    return f"consistently {overall}"


def evidence_side(excess: Any, margin: float, scale: float) -> str:
    """Where a statistic's excess over its null lies: "short" of the margin, "beyond" the null, or "undecided"."""
    # Support also takes the sign-flip test, which a few equal values cannot pass. Denial has no such guard.
    for_support, for_denial = bounds(excess), bounds(excess, scale)
    if for_support is None or for_denial is None:
        return "undecided"
    if for_denial.high < margin:
        return "short"
    return "beyond" if for_support.low > 0 else "undecided"


def proposition_verdict(sides: set[str], p_holm: float | None, withheld: bool = False) -> str:
    """From the `evidence_side` of each test that decides it."""
    if withheld:
        return "inconclusive"
    if "short" in sides:
        return "not supported"
    return "supported" if sides == {"beyond"} and p_holm is not None and p_holm < ALPHA else "inconclusive"


class Criterion(NamedTuple):
    """What an audit's claim asks of its metric's level, and of its change from the baseline."""

    above: float | None = None
    below: float | None = None
    tolerance: float | None = None


def condition_status(
    criterion: Criterion,
    values: Any,
    change: Any | None,
    *,
    conditions: int,
    max_missing: float,
    scale: float = 1.0,
    horizon: float | None = None,
) -> str:
    """One of "preserved", "broken", "undecided" and "incomplete", for one of an audit's `conditions`.

    The baseline has no `change`. Where the values are times to an event, `horizon` is when the runs were cut off.
    """
    tests = [(values, criterion.above, criterion.below)]
    if criterion.tolerance is not None and change is not None:
        tests.append((change, -criterion.tolerance, criterion.tolerance))
    if any(too_many_missing(some, max_missing) for some, _, _ in tests):
        return "incomplete"
    # One broken condition decides the verdict, so each is held to its share of the error rate. That is halved, since
    # the allowance for skew falls short so far into the tail.
    strict = ALPHA / (2 * conditions)
    if any(_outside(bounds(some, scale, strict), least, most) for some, least, most in tests):
        return "broken"
    if horizon is not None and horizon <= (criterion.below or -inf):
        return "undecided"  # No run was watched long enough to exceed the limit.
    return "preserved" if all(_within(bounds(some, scale), least, most) for some, least, most in tests) else "undecided"


def audit_verdict(
    baseline: str, perturbations: Sequence[tuple[str, str, bool]], metric: str, max_missing: float
) -> tuple[str, str]:
    """The verdict and its reason, from the baseline's status and each perturbation's name, status and relevance."""

    def named(wanted: str, relevant: bool | None = None) -> str:
        rows = [("baseline", baseline, False), *perturbations]
        return "; ".join(name for name, status, its in rows if status == wanted and relevant in (None, its))

    if baseline == "broken":
        return "not-supported", "The claim fails at the baseline."
    if names := named("broken", relevant=False):
        return "implementation-sensitive", f"It is broken by what should not matter: {names}."
    if names := named("broken", relevant=True):
        return "scope-limited", f"It does not extend to: {names}."
    if not perturbations:
        reason = "Nothing was audited: no perturbation changed a prompt or a result. Rules read no prompts."
        return "inconclusive", reason
    if names := named("incomplete"):
        return "inconclusive", f"{metric} is missing in over {max_missing:.0%} of the seeds for: {names}."
    if names := named("undecided"):
        return "inconclusive", f"The interval is too wide to decide for: {names}. Register more seeds."
    return "robust", "It is preserved under every perturbation audited, which says nothing of any other."


def _within(found: Bounds | None, least: float | None, most: float | None) -> bool:
    """The whole interval decides, never significance."""
    return found is not None and (least is None or least < found.low) and (most is None or found.high < most)


def _outside(found: Bounds | None, least: float | None, most: float | None) -> bool:
    if found is None:
        return False
    return (least is not None and found.high <= least) or (most is not None and found.low >= most)
