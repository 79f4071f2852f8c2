"""Proper scores on plain arrays. Each is 0 for a forecast that is sure and right, and 1 for one that is most wrong.

The last axis of `probabilities` runs over the possible values, and `outcomes` holds the place of the true one among
them. With `sampled`, the first axis runs over two or more independent samples of a forecaster, and the score is an
unbiased estimate of what their whole population would get (Ferro 2014, Fair scores for ensemble forecasts).
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def ranked_probability_score(
    probabilities: ArrayLike, outcomes: ArrayLike, values: ArrayLike, span: float | None = None, sampled: bool = False
) -> Floats:
    """For numbers. `values` rise, and `span` is their range, if that is wider than from the first to the last."""
    rising = np.asarray(values, dtype=float)
    widths = np.diff(rising) / (span or rising[-1] - rising[0] or 1)
    return _squared(np.cumsum(_errors(probabilities, outcomes), axis=-1)[..., :-1], widths, sampled)


def brier_score(probabilities: ArrayLike, outcomes: ArrayLike, sampled: bool = False) -> Floats:
    """For choices. It is half the sum over the options, so that for two it is the usual (p - o) squared."""
    return _squared(_errors(probabilities, outcomes), 0.5, sampled)


def _errors(probabilities: ArrayLike, outcomes: ArrayLike) -> Floats:
    chances = np.asarray(probabilities, dtype=float)
    errors: Floats = chances - (np.arange(chances.shape[-1]) == np.asarray(outcomes)[..., None])
    return errors


def _squared(errors: Floats, weights: Floats | float, sampled: bool) -> Floats:
    squares = errors**2
    if sampled:  # The mean product of two different samples' errors. A sample's own square holds its noise.
        size = len(errors)
        squares = (errors.sum(axis=0) ** 2 - squares.sum(axis=0)) / (size * (size - 1))
    total: Floats = (squares * weights).sum(axis=-1)
    return total
