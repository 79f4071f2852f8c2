"""A metric's value with its meaning, and the arithmetic that several metrics share."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Metric:
    """One number about a whole run.

    Attributes:
        value: The number. None, NaN and infinity all become None, which means undefined; never give zero for that.
        meaning: A few words that are printed beside it.
        headline: Whether `careb run` prints it, and a study tests it unless it names other metrics.
    """

    value: Any
    meaning: str = ""
    headline: bool = False

    def __post_init__(self) -> None:
        self.value = float(self.value) if self.value is not None and isfinite(self.value) else None


def mean(values: Any) -> float:
    """Give the mean of the values that are not missing, or NaN if all are.

    Args:
        values: Numbers, among which None and NaN count as missing.

    Example:
        >>> from careb.metrics import mean
        >>> mean([1, None, 3])
        2.0
    """
    known = np.asarray(values, dtype=float)
    known = known[~np.isnan(known)]
    return float(known.mean()) if known.size else np.nan


def ratio(part: Any, whole: Any) -> Any:
    """Divide, giving NaN where the whole is zero.

    Args:
        part: The numerator, as a number or an array.
        whole: The denominator, as a number or an array.

    Example:
        >>> from careb.metrics import ratio
        >>> ratio([1, 1], [4, 0]).tolist()
        [0.25, nan]
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(whole, 0), np.nan, np.divide(part, whole))


def cosine(a: Array, b: Array) -> Any:
    """Give the cosine of the angle between two vectors, or NaN if either is zero.

    Args:
        a: A numpy vector, or an array of vectors along its last axis.
        b: The vector or vectors to compare it with.
    """
    return ratio((a * b).sum(axis=-1), np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))


def gini(values: Any) -> float:
    """Give the Gini coefficient: 0 when all are equal, and (n - 1) / n when one has everything.

    It is NaN if any value is negative, or if all are zero.

    Args:
        values: What each one has.

    Example:
        >>> from careb.metrics import gini
        >>> gini([0, 0, 0, 8])
        0.75
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    n = len(ordered)
    if not n or ordered[0] < 0:
        return np.nan
    return float(ratio((2 * np.arange(1, n + 1) - n - 1) @ ordered, n * ordered.sum()))


def shuffles(values: Array, draws: int, rng: np.random.Generator, *strata: Array) -> Iterator[Array]:
    """Yield `draws` permutations of the values, each among the rows that are alike in all the strata."""
    groups = np.zeros(len(values), dtype=np.int64)
    for stratum in strata:
        groups = groups * len(values) + np.unique(stratum, return_inverse=True)[1]
    groups = np.unique(groups, return_inverse=True)[1]
    places = np.argsort(np.argsort(groups, kind="stable"))
    for _ in range(draws):
        yield values[np.argsort(groups + rng.random(len(values)))[places]]
