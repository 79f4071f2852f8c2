"""Inference on paired differences: intervals, tests, their corrections, and the number of pairs needed."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import e, log, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import betaincinv, stdtrit

ALPHA = 0.05
RESERVE = 0.2
"""The share of every level that `bounds` leaves unspent, for looks that nobody planned."""
POWER = 0.8
BOOTSTRAP_FROM, BOOTSTRAP_DRAWS = 30, 20_000
EXACT_UP_TO, FLIP_DRAWS = 20, 100_000
AMPLIFICATION_DRAWS = 10_000
_CELLS_AT_ONCE = 2_000_000

Array = NDArray[Any]


@dataclass(frozen=True)
class Paired:
    """What cannot be estimated from so few pairs is None."""

    n: int
    dropped: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_sign: float | None = None
    sd: float | None = None


def paired(differences: Any) -> Paired:
    """The mean with its 95% interval, and two-sided tests. Missing differences are dropped and counted."""
    given = np.asarray(differences, dtype=float)
    # Sorted, so that the seeded draws give one result whatever the order of the rows.
    values = np.sort(given[np.isfinite(given)])
    n, dropped = len(values), len(given) - len(values)
    if not n:
        return Paired(0, dropped)
    moved = values[np.abs(values) > 1e-12 * np.abs(values).max()]  # 0.1 + 0.2 - 0.3 is a tie.
    p_sign = float(stats.binomtest(int((moved > 0).sum()), len(moved)).pvalue) if len(moved) else 1.0
    low, high = interval(values) if n > 1 else (None, None)
    sd = float(values.std(ddof=1)) if n > 1 else None
    return Paired(n, dropped, float(values.mean()), low, high, sign_flip(moved), p_sign, sd)


def interval(values: Array) -> tuple[float, float]:
    """Student's t below 30 pairs, where the percentile bootstrap is too narrow; the bootstrap from there."""
    n = len(values)
    if n < BOOTSTRAP_FROM:
        half = stats.t.ppf(1 - ALPHA / 2, n - 1) * values.std(ddof=1) / sqrt(n)
        return float(values.mean() - half), float(values.mean() + half)
    rng = np.random.default_rng(0)
    means = [values[rng.integers(0, n, (rows, n))].mean(axis=1) for rows in _chunks(BOOTSTRAP_DRAWS, n)]
    low, high = np.quantile(np.concatenate(means), [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)


def mean_interval(values: Array, among: Any) -> tuple[float, float]:
    """For a metric's own mean. If `among`, which are all its values, lie from 0 to 1, it is a share and stays there.

    Zeros and ones then have Wilson's interval, which has a width even where they all agree.
    """
    every = np.asarray(among, dtype=float)
    if ((every < 0) | (every > 1)).any():
        return interval(values)
    if np.isin(values, (0, 1)).all():
        low, high = stats.binomtest(int(values.sum()), len(values)).proportion_ci(1 - ALPHA, "wilson")
    else:
        low, high = interval(values)
    return max(0.0, float(low)), min(1.0, float(high))


def sign_flip(values: Array) -> float:
    """How often flipping the signs of non-zero differences gives a sum at least this far from zero."""
    n = len(values)
    observed = abs(values.sum()) - 1e-9 * np.abs(values).sum()
    if observed <= 0:
        return 1.0
    if n <= EXACT_UP_TO:  # Every sum is one from each half, which takes 2 x 1,024 sums rather than a million.
        left, right = _signed_sums(values[: n // 2]), np.sort(_signed_sums(values[n // 2 :]))
        return float(2 * (len(right) - np.searchsorted(right, observed - left)).sum() / 2**n)
    rng, hits = np.random.default_rng(0), 0
    for rows in _chunks(FLIP_DRAWS, n):
        kept = rng.integers(0, 2, (rows, n), dtype=bool)
        hits += int((np.abs(2 * (kept @ values) - values.sum()) >= observed).sum())
    return (hits + 1) / (FLIP_DRAWS + 1)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """A test that could not be made stays missing, and still counts towards the size of the family."""
    known = np.array([1.0 if p is None else p for p in p_values])
    order, adjusted = np.argsort(known), np.empty(len(known))
    adjusted[order] = np.maximum.accumulate(known[order] * np.arange(len(known), 0, -1)).clip(max=1)
    return [None if p is None else float(value) for p, value in zip(p_values, adjusted, strict=True)]


def fewest_pairs(tests: int = 1, alpha: float = ALPHA) -> int:
    """Below this, no sign-flip p can pass Holm's correction, since n pairs give at least 2 / 2**n."""
    return next(n for n in range(2, 64) if tests * 2 / 2**n < alpha)


def pairs_needed(sd: float, effect: float, tests: int = 1) -> int:
    """For an 80% chance that a mean difference of `effect` gets a verdict at Holm's strictest level.

    The differences are taken to be normal, and so is the margin by which their mean clears the cautious interval.
    """

    def is_enough(n: int) -> bool:
        t, unseen, per_skew = _allowance(n, ALPHA / tests)
        reach = min(3 * t, t + unseen * per_skew)
        noise = sqrt(1 + reach**2 / (2 * (n - 1)) + (2 * per_skew) ** 2 * 6 / (n + 3))
        return bool(abs(effect) * sqrt(n) >= sd * (reach + stats.norm.ppf(POWER) * noise))

    return bisect_left(range(10**9), True, lo=fewest_pairs(tests), key=is_enough)


def alpha_spending(looks: Sequence[int]) -> list[float]:
    """The level of each look, by the Pocock-like spending function of Lan and DeMets (Biometrika 70, 659).

    They sum to 0.05. That is a little cautious, and holds for an exact test without any normal approximation.
    """
    spent = [ALPHA * log(1 + (e - 1) * seeds / looks[-1]) for seeds in (0, *looks)]
    return [after - before for before, after in pairwise(spent)]


def added_level(additions: int) -> float:
    """The level of the look after a study's first, second or later addition. All of them together spend the reserve."""
    return ALPHA * RESERVE / (additions * (additions + 1))


class Bounds(NamedTuple):
    low: float
    high: float


def bounds(differences: Any, scale: float = 0.0, alpha: float = ALPHA) -> Bounds | None:
    """The interval that decides a verdict: Student's, widened for skew and for equal or missing values.

    Where the skew is, one end takes nearly all of the errors, so a claim on one end alone is held to `alpha` too.
    It is None below two values. `scale` is how far a value of a kind that was not seen might lie from the rest.
    """
    given = np.asarray(differences, dtype=float)
    values = given[np.isfinite(given)]
    if (n := len(values)) < 2:
        return None
    mean = float(values.mean())
    t, unseen_skew, per_skew = _allowance(n, alpha)
    below, above = _reach(values - mean, t, unseen_skew, per_skew)
    if scale and _mostly_equal(values):
        unseen = unseen_share(n, alpha) * scale
        below, above = max(below, unseen), max(above, unseen)
    # A value may be missing because it was extreme, so each might lie several times as far out as any that was seen.
    missing = 2 * t * (1 - n / len(given))
    below, above = below + missing * (mean - values.min()), above + missing * (values.max() - mean)
    return Bounds(float(mean - below), float(mean + above))


def safe_sd(differences: Any, scale: float) -> float | None:
    """The upper 90% confidence limit of a pilot's standard deviation, since a small pilot often understates it."""
    given = np.asarray(differences, dtype=float)
    values = given[np.isfinite(given)]
    if (n := len(values)) < 2:
        return None
    limit = float(values.std(ddof=1) * sqrt((n - 1) / stats.chi2.ppf(0.1, n - 1)))
    rare = min(0.5, unseen_share(n, 0.1))
    return max(limit, scale * sqrt(rare * (1 - rare))) if _mostly_equal(values) else limit


class Amplification(NamedTuple):
    n: int
    s_llm: float | None = None
    s_fixed: float | None = None
    a: float | None = None
    low: float | None = None
    high: float | None = None


def amplification(interactive: Any, fixed: Any) -> Amplification:
    """How much interaction enlarges a perturbation's effect (Ye et al., arXiv 2610.28981).

    It takes each seed's change when agents play each other, and a column of the same for each fixed partner.
    The bootstrap resamples seeds once for all columns, since one seed's runs share their draws.
    """
    given = np.column_stack([interactive, fixed]).astype(float)
    changes = given[np.isfinite(given).all(axis=1)]
    n = len(changes)
    if not n:
        return Amplification(0)
    sizes = np.abs(changes.mean(axis=0))
    s_llm, s_fixed = float(sizes[0]), float(sizes[1:].mean())
    if n == 1:
        return Amplification(n, s_llm, s_fixed, s_llm - s_fixed)
    drawn = np.abs(np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), AMPLIFICATION_DRAWS) @ changes / n)
    low, high = np.quantile(drawn[:, 0] - drawn[:, 1:].mean(axis=1), [0.025, 0.975])
    # Noise alone has a size above zero in every resample, so a size counts only as far as its own interval shows it.
    least = [_least_size(column) for column in given.T]
    signed = given * np.sign(changes.mean(axis=0))
    by_seed = bounds(signed[:, 0] - signed[:, 1:].mean(axis=1)) or Bounds(low, high)
    low, high = min(low, by_seed.low, least[0] - s_fixed), max(high, by_seed.high, s_llm - np.mean(least[1:]))
    return Amplification(n, s_llm, s_fixed, s_llm - s_fixed, float(low), float(high))


def _reach(centred: Array, t: float, unseen: float, per_skew: float) -> tuple[float, float]:
    """How far below and above these values' mean the true one may lie.

    The first term of the Cornish-Fisher expansion lengthens the side that has a tail (Johnson, JASA 73, 536). The
    samples that mislead are those that missed their tail, and they look less skewed than they are. So each side allows
    for twice the skew that was seen, and for some that was not. The constants make it hold on log-normal values.
    """
    n = len(centred)
    sd = sqrt(centred @ centred / (n - 1))
    seen = float(((centred / sd) ** 3).sum()) * n / ((n - 1) * (n - 2)) if n > 2 and sd else 0.0
    # Beyond three times Student's reach the expansion overshoots.
    below, above = (min(3 * t, t + max(0.0, 2 * side * seen + unseen) * per_skew) for side in (-1, 1))
    return below * sd / sqrt(n), above * sd / sqrt(n)


def _allowance(n: int, alpha: float) -> tuple[float, float, float]:
    """Student's t, the skew that n values may hide, and how much each unit of skew adds to t."""
    t = float(stdtrit(n - 1, 1 - alpha * (1 - RESERVE) / 2))
    return t, 1.5 * t / n**0.25, (2 * t**2 + 1) / (6 * sqrt(n))


def _mostly_equal(values: Array) -> bool:
    """Whether over half of them are one value, or nearly, so that their spread says little of what else may come."""
    distances = np.abs(values - np.median(values))
    return bool((distances <= 1e-3 * distances.max() + 1e-12 * np.abs(values).max()).mean() > 0.5)


def unseen_share(n: int, alpha: float = ALPHA, missing: int = 0) -> float:
    """How common an outcome may be that came up in none of n runs, though perhaps in some `missing` others.

    This is Clopper and Pearson's upper limit, which is about 3 / n where none is missing.
    """
    return float(betaincinv(missing + 1, n, 1 - alpha)) if n else 1.0


def _least_size(changes: Any) -> float:
    found = bounds(changes, scale=float(np.nanmax(np.abs(changes))))
    return max(0.0, found.low, -found.high) if found else 0.0


def _signed_sums(values: Array) -> Array:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return sums


def _chunks(draws: int, width: int) -> Iterator[int]:
    rows = max(1, _CELLS_AT_ONCE // width)
    return (min(rows, draws - start) for start in range(0, draws, rows))
