"""Intervals where the independent unit is a whole group, such as a game, and there may be few of them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import product
from math import fsum, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from careb.stats.paired import ALPHA, Array

OWN_VARIANCE_FROM = 5
"""With fewer values than this, a cell takes the variance that all such cells show together."""


class Interval(NamedTuple):
    """An estimate with its 95% interval. What cannot be estimated is None."""

    value: float | None
    low: float | None = None
    high: float | None = None


def ratio_of_sums(above: Any, below: Any, sizes: Any, more_variance: float = 0.0, alpha: float = ALPHA) -> Interval:
    """sum(above) / sum(below), each given by group, with the interval of the jackknife over groups.

    Unlike the percentile bootstrap it holds with few groups. Where their `sizes` differ they count as fewer (Kish).
    The side on which a few groups lie far out is lengthened, as in `paired.bounds`.
    """
    above, below, sizes = (np.asarray(one, dtype=float) for one in (above, below, sizes))
    if not below.sum():
        return Interval(None)
    value, rest = float(above.sum() / below.sum()), below.sum() - below
    if len(above) < 2 or (rest <= 1e-12 * below.sum()).any():
        return Interval(value)
    left_out, groups = (above.sum() - above) / rest, max(2.0, sizes.sum() ** 2 / (sizes**2).sum())
    if np.ptp(left_out) <= 1e-12 and 2 * 0.5 ** len(above) > alpha:  # So few groups may all agree by chance.
        return Interval(value)
    error, t = sqrt((len(above) - 1) * left_out.var() + more_variance), float(stdtrit(groups - 1, 1 - alpha / 2))
    skew = float(((left_out.mean() - left_out) ** 3).mean() / left_out.std() ** 3) if np.ptp(left_out) > 1e-12 else 0.0
    tail = 2 * skew * (2 * t**2 + 1) / (6 * sqrt(groups))
    return Interval(value, value - (t + max(0, -tail)) * error, value + (t + max(0, tail)) * error)


class Mean(NamedTuple):
    """The mean of one cell, and what is known of its sampling variance."""

    value: float
    n: int
    variance: float | None
    freedom: int
    source: Hashable
    """Cells that share one estimate of their variance have the same source."""


def means(cells: Mapping[Any, Sequence[float] | Array]) -> dict[Any, Mean]:
    """Of each cell that has values. One whose values are all the same has not shown that it cannot vary."""
    filled = {key: np.asarray(values, dtype=float) for key, values in cells.items() if len(values)}
    squares = {key: float(values.var() * len(values)) if np.ptp(values) else 0.0 for key, values in filled.items()}

    def pooled(keys: Sequence[Any]) -> tuple[float, int, Hashable]:
        return fsum(squares[key] for key in keys), sum(len(filled[key]) - 1 for key in keys), object()

    shared = pooled([key for key in filled if len(filled[key]) < OWN_VARIANCE_FROM])
    shared = shared if shared[0] else pooled(list(filled))
    found = {}
    for key, values in filled.items():
        total, freedom, source = pooled([key]) if len(values) >= OWN_VARIANCE_FROM and squares[key] else shared
        variance = total / freedom / len(values) if freedom else None
        found[key] = Mean(float(values.mean()), len(values), variance, freedom, source)
    return found


def contrast(terms: Iterable[tuple[float, Mean]], alpha: float = ALPHA) -> Interval:
    """A weighted sum of independent means, with Welch's interval.

    That is too narrow where a variance rests on very few values, so there it is Banerjee's, which never is.
    """
    terms = list(terms)
    value = fsum(weight * mean.value for weight, mean in terms)
    parts: dict[tuple[Hashable, int], float] = defaultdict(float)
    for weight, mean in terms:
        if mean.variance is None:
            return Interval(value)
        parts[mean.source, mean.freedom] += weight**2 * mean.variance
    if not (variance := fsum(parts.values())):
        return Interval(value)
    if min(freedom for _, freedom in parts) < OWN_VARIANCE_FROM - 1:
        half = sqrt(fsum(stdtrit(freedom, 1 - alpha / 2) ** 2 * part for (_, freedom), part in parts.items()))
    else:
        welch = variance**2 / fsum(part**2 / freedom for (_, freedom), part in parts.items())
        half = float(stdtrit(welch, 1 - alpha / 2)) * sqrt(variance)
    return Interval(value, value - half, value + half)


def distance_added(own: Array, control: Array, target: Mean, alpha: float = ALPHA) -> Interval:
    """How much further from the target the mean of `own` lies than that of `control`, with which it is paired.

    That follows from their difference and their sum, and is monotone in each. So the corners of those two intervals
    bound it, also where the two lie on either side of the target.
    """
    if not len(own):
        return Interval(None)
    apart = contrast([(1, means({0: own - control})[0])], alpha / 2)
    together = contrast([(1, means({0: own + control})[0]), (-2, target)], alpha / 2)
    value = float(abs(own.mean() - target.value) - abs(control.mean() - target.value))
    ends = product(apart[1:], together[1:])
    corners = [(abs(s + d) - abs(s - d)) / 2 for d, s in ends if d is not None and s is not None]
    return Interval(value, min(corners), max(corners)) if corners else Interval(value)
