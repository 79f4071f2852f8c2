"""Whether one sample of answers lies further from another than chance would put it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Distances = NDArray[np.float64]
"""Between every two answers. The first `plain` of them are those with nothing left out."""
_RESAMPLES = 2_000


class Shift(NamedTuple):
    mean: float
    low: float
    high: float


def mean_within(distances: Distances) -> float:
    """The mean distance between two answers of one sample."""
    size = len(distances)
    return float(distances.sum() / (size * (size - 1))) if size > 1 else 0.0


def mean_between(distances: Distances, plain: int, rng: np.random.Generator) -> Shift:
    """The mean distance from one sample to the other, with a 95% interval from resampling both."""
    across = distances[:plain, plain:]
    rows, columns = (rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES) / size for size in across.shape)
    low, high = np.quantile(((rows @ across) * columns).sum(axis=1), [0.025, 0.975])
    mean = float(across.mean())
    return Shift(mean, min(mean, float(low)), max(mean, float(high)))


def p_of_difference(distances: Distances, plain: int, shuffles: int, rng: np.random.Generator) -> float:
    """A permutation test on the energy distance (Székely and Rizzo), which is exact for any kind of answer."""
    others = len(distances) - plain
    weights = np.r_[np.full(plain, 1 / plain), np.full(others, -1 / others)]

    def energy(signed: NDArray[Any]) -> Any:
        return -((signed @ distances) * signed).sum(axis=-1)

    shuffled = energy(rng.permuted(np.tile(weights, (shuffles, 1)), axis=1))
    return float((1 + (shuffled >= energy(weights) - 1e-12).sum()) / (1 + shuffles))  # A tie counts against it.
