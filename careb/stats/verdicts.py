"""Every rule that turns a study's numbers into a verdict. Values are given by pair, and a missing one is NaN.

`max_missing` is the share of values that may be missing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from careb.stats.paired import ALPHA, RESERVE, Bounds, Paired, bounds, unseen_share

CLEAR = ("higher", "lower")
DECIDED = (*CLEAR, "equivalent")
MAX_MISSING = 0.1


def too_many_missing(values: Any, max_missing: float) -> bool:
    """The values that are missing may be the ones that differ."""
    missing = ~np.isfinite(np.asarray(values, dtype=float))
    return bool(missing.sum() > max_missing * len(missing) + 1e-9)


def set_aside(pairs: int, dropped: int = 0, tests: int = 1, alpha: float = ALPHA) -> float:
    """The share of all possible seeds that a verdict says nothing of, and that are those which go most against it.

    A rarer outcome may go unseen, or hide among the dropped pairs, and be as large as it likes. So no test of a
    plain mean holds its error rate for every distribution (Bahadur and Savage, 1956).
    """
    return unseen_share(pairs, alpha * (1 - RESERVE) / tests, dropped)


def claim_note(shares: Iterable[float]) -> str:
    """What verdicts that set these shares aside claim, in words that go beside them; or "" if there are none."""
    if (share := max(shares, default=None)) is None:
        return ""
    return (
        f"Since so few runs could miss a rare outcome, a verdict makes no claim about the {share:.1%} of all possible "
        "seeds that would go most against it."
    )


class Sample(NamedTuple):
    """Paired differences, with what a table shows of them. `censored` ones are of times that were cut off."""

    values: Any
    shown: Paired
    margin: float | None = None
    scale: float = 1.0
    censored: bool = False
    withheld: bool = False


def contrast_verdicts(samples: Sequence[Sample], max_missing: float = MAX_MISSING, alpha: float = ALPHA) -> list[str]:
    """For each of a family of contrasts: "higher", "lower", "equivalent", "unclear" or "withheld"."""
    sound = [not (one.withheld or too_many_missing(one.values, max_missing)) for one in samples]
    level = _holm_level(len(samples), lambda place, at: sound[place] and _side(samples[place], at) != 0, alpha)
    with_margins = sum(bool(one.margin) for one in samples)

    def verdict(one: Sample) -> str:
        if one.margin and _within(_bounds(one, alpha / with_margins), -one.margin, one.margin):
            return "equivalent"
        if side := _side(one, level):
            return "higher" if side > 0 else "lower"
        values = np.asarray(one.values, dtype=float)
        but_for_the_missing = _side(one._replace(values=values[np.isfinite(values)]), level)
        return "withheld" if but_for_the_missing else "unclear"

    return [verdict(one) if ok else "withheld" for one, ok in zip(samples, sound, strict=True)]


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


def proposition_verdicts(propositions: Sequence[Sequence[Sample]], alpha: float = ALPHA) -> list[str]:
    """For each of a family, from the excesses over their nulls of the tests that decide it, with the expected sign."""

    def denied(tests: Sequence[Sample]) -> bool:
        """Any one test can deny it, so they share the error rate."""
        return any(not one.withheld and _within(_bounds(one, alpha / len(tests)), None, one.margin) for one in tests)

    def supported(place: int, level: float) -> bool:
        tests = propositions[place]
        return bool(tests) and all(not one.withheld and _side(one, level) > 0 for one in tests)

    level = _holm_level(len(propositions), supported, alpha)
    return [
        "not supported" if denied(tests) else "supported" if supported(place, level) else "inconclusive"
        for place, tests in enumerate(propositions)
    ]


class Criterion(NamedTuple):
    """What an audit's claim asks of its metric's level, and of its change from the baseline."""

    above: float | None = None
    below: float | None = None
    tolerance: float | None = None

    @property
    def tests(self) -> int:
        """How many a perturbation has to pass."""
        return (self.above is not None or self.below is not None) + (self.tolerance is not None)


def condition_status(
    criterion: Criterion, estimate: Sample, change: Sample | None, *, conditions: int, max_missing: float
) -> str:
    """One of "preserved", "broken", "undecided", "incomplete" and "censored", for one of an audit's `conditions`.

    The baseline has no `change`.
    """
    tests = [(estimate, criterion.above, criterion.below)]
    if criterion.tolerance is not None and change is not None:
        tests.append((change, -criterion.tolerance, criterion.tolerance))
    if any(too_many_missing(one.values, max_missing) for one, _, _ in tests):
        return "incomplete"
    # One broken test of one condition decides the verdict, so each is held to its share of the error rate.
    strict = ALPHA / (conditions * max(1, sum(limits != [None, None] for _, *limits in tests)))
    if any(_outside(_bounds(one, strict), least, most) for one, least, most in tests):
        return "broken"
    unmet = [one for one, least, most in tests if not _within(_bounds(one, ALPHA), least, most)]
    if not unmet:
        return "preserved"
    return "censored" if any(one.censored for one in unmet) else "undecided"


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
    if names := named("censored"):
        return "inconclusive", f"The event of {metric} did not always come for: {names}. Watch for more rounds."
    if names := named("undecided"):
        return "inconclusive", f"The interval is too wide to decide for: {names}. Register more seeds."
    return "robust", "It is preserved under every perturbation audited, which says nothing of any other."


def _side(one: Sample, level: float) -> int:
    """1 above zero, -1 below it, and 0 unless the sign-flip test, the interval shown and the cautious one all agree.

    The sign-flip test alone is exact where the arms are interchangeable, but not where only their means are equal.
    """
    shown = one.shown
    if shown.p is None or shown.low is None or shown.high is None or shown.p >= level:
        return 0
    # A few equal values cannot pass the sign-flip test, so no scale is needed to guard against them.
    found = bounds(one.values, alpha=level) or Bounds(-inf, inf)
    return int(min(found.low, shown.low) > 0) - int(max(found.high, shown.high) < 0)


def _holm_level(tests: int, passes: Callable[[int, float], bool], alpha: float) -> float:
    """The level at which Holm's procedure ends. The tests that it accepts are just those that pass there."""
    left = list(range(tests))
    while len(left) > 1:
        failing = [place for place in left if not passes(place, alpha / len(left))]
        if len(failing) == len(left):
            return alpha / len(left)
        left = failing
    return alpha


def _bounds(one: Sample, alpha: float) -> Bounds | None:
    """Times that were cut off can show how far from zero their mean lies at least, and never how near."""
    found = bounds(one.values, one.scale, alpha)
    if found is None or not one.censored:
        return found
    return Bounds(found.low if found.low > 0 else -inf, found.high if found.high < 0 else inf)


def _within(found: Bounds | None, least: float | None, most: float | None) -> bool:
    """The whole interval decides, never significance."""
    return found is not None and (least is None or least < found.low) and (most is None or found.high < most)


def _outside(found: Bounds | None, least: float | None, most: float | None) -> bool:
    if found is None:
        return False
    return (least is not None and found.high <= least) or (most is not None and found.low >= most)
