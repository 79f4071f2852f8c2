"""Prediction-powered inference: a coder's guesses at every text, corrected by the labels of a random sample.

It follows Angelopoulos et al. (arXiv 2301.09633), with the power tuning of PPI++ (arXiv 2311.01453). Utterances are
sampled, but a label is of a text, and so holds for every utterance of that text.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.special import ndtri, stdtr, stdtrit

from careb.stats.paired import ALPHA, Array


class Estimate(NamedTuple):
    """A value, and the first three cumulants of the truth's distance from it."""

    value: float
    shift: float
    variance: float
    third: float
    freedom: float

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        """From a gamma distribution with those cumulants, stretched as Student's t is for few groups."""
        if self.variance <= 0:
            return self.value, self.value
        error, tail = sqrt(self.variance), 1 - alpha / 2
        stretch = stdtrit(self.freedom, tail) / ndtri(tail)
        low, high = self.shift + stretch * error * stats.pearson3.ppf([1 - tail, tail], self.third / error**3)
        return self.value + min(0.0, float(low)), self.value + max(0.0, float(high))

    def excludes(self, value: float, alpha: float) -> bool:
        """A gamma distribution's short tail ends too soon for a strict level, so it must also hold with no skew."""
        intervals = self.interval(alpha), self._replace(third=0.0).interval(alpha)
        return not any(low - 1e-9 <= value <= high + 1e-9 for low, high in intervals)

    @property
    def p(self) -> float:
        """Against a true value of 0."""
        if self.variance <= 0:
            return float(self.value == 0)
        return float(2 * stdtr(self.freedom, -abs(self.value) / sqrt(self.variance)))


class Sample:
    """Which texts have labels. `texts` numbers each utterance's text from 0, and `labelled` is by text."""

    def __init__(self, texts: Array, labelled: Array) -> None:
        self.texts, self.labelled = texts, labelled
        self.copies = np.bincount(texts)
        self.chance = _chances(self.copies, int(labelled.sum()))


class Corrected:
    """One code. By text, `scores` are the coder's, with NaN where it failed, and `labels` are from 0 to 1.

    Where copies of a text were labelled differently, `noise` is the variance of the mean of its labels.
    """

    def __init__(self, sample: Sample, scores: Array, labels: Array, noise: Array | float = 0.0) -> None:
        self.sample, self.noise = sample, noise
        self.predicted = _tuned(sample, scores, labels)
        self.errors = np.where(sample.labelled, labels - self.predicted, 0) / sample.chance
        self.values: Array = (self.predicted + self.errors)[sample.texts]
        """By utterance. Over the draws of the sample, the mean of each is its true label, whatever the coder's bias."""

    def total(self, weights: Array, groups: Array | None = None) -> Estimate:
        """The weighted sum of the utterances' true labels, such as a share or a difference of shares.

        With `groups`, which numbers each utterance's run or conversation, it allows for others having been seen.
        """
        sample, value = self.sample, float(weights @ self.values)
        by_text = np.bincount(sample.texts, weights)
        errors, unseen = by_text * self.errors, 1 - sample.chance
        variance = float(unseen @ errors**2 + (by_text**2 * self.noise).sum())
        between, number = self._between(weights, groups, value)
        if between and groups is not None:
            variance = max(variance, between + self._shared(weights, groups, errors))
        shift, third = 0.0, float(2 * unseen**2 @ errors**3)
        for sign in (1, -1):
            more = self._unseen_error(np.maximum(sign * weights, 0), goes_beyond=groups is not None)
            shift, variance, third = shift + sign * more[0], variance + more[1], third + sign * more[2]
        freedom = (number - 1) * (variance / between) ** 2 if between else np.inf  # Satterthwaite's.
        return Estimate(value, shift, variance, third, min(freedom, 1e6))

    def _between(self, weights: Array, groups: Array | None, value: float) -> tuple[float, float]:
        """The variance that the groups show, and how many they count as where their sizes differ (Kish)."""
        if groups is None or np.count_nonzero(sizes := np.bincount(groups, np.abs(weights))) < 2:
            return 0.0, 0.0
        sizes = sizes / sizes.sum()
        parts = np.bincount(groups, weights * self.values) - value * sizes
        # Dividing by each group's leverage keeps a large group from hiding its own distance from the mean.
        between = float((parts**2 / (1 - sizes)).sum())
        return between * (between > 1e-24), max(2.0, 1 / float(sizes @ sizes))

    def _shared(self, weights: Array, groups: Array, errors: Array) -> float:
        """One label corrects a text in every group that has it, and groups cannot show an error that they share."""
        sample = self.sample
        kept = sample.labelled[sample.texts]
        cells, cell = np.unique(np.column_stack([sample.texts, groups])[kept], axis=0, return_inverse=True)
        texts = cells[:, 0]
        apart = (1 - sample.chance[texts]) @ (np.bincount(cell.ravel(), weights[kept]) * self.errors[texts]) ** 2
        return max(0.0, float((1 - sample.chance) @ errors**2 - apart))

    def _unseen_error(self, weights: Array, goes_beyond: bool) -> tuple[float, float, float]:
        """The cumulants of one more label, at which the coder is as wrong as it can be, either way with even odds.

        A sample may hold none of a coder's rare errors. With no coder, this gives nearly the mid-p binomial interval.
        An estimate that `goes_beyond` these texts may have missed one even if all of them are labelled.
        """
        sample = self.sample
        by_text = np.bincount(sample.texts, weights)
        rest = by_text * ~sample.labelled
        stands_for = np.average(by_text * (1 / sample.chance - 1), weights=rest) if rest.any() else 0.0
        if goes_beyond and weights.any():
            stands_for = max(stands_for, weights[weights > 0].mean())
        if not stands_for:
            return 0.0, 0.0, 0.0
        predicted = self.predicted[(rest if rest.any() else by_text) > 0]
        ends = stands_for * np.array([1 - predicted.min(), -predicted.max()])
        # Its weight is exponential, as in the Bayesian bootstrap.
        mean, square, cube = ends.mean(), 2 * (ends**2).mean(), 6 * (ends**3).mean()
        return float(mean), float(square - mean**2), float(cube - 3 * mean * square + 2 * mean**3)


def is_typical(sample: Sample, trait: Array, groups: Array | None, alpha: float) -> bool:
    """Whether the labelled texts give the mean of a trait that is known, from 0 to 1, for every text."""
    weights = np.full(len(sample.texts), 1 / len(sample.texts))
    found = Corrected(sample, np.zeros(len(trait)), trait).total(weights, groups)
    return not found.excludes(trait[sample.texts].mean(), alpha)


def agreement(guesses: Array, labels: Array) -> tuple[float | None, float | None]:
    """Cohen's kappa and F1. Each is None where nothing was seen that could tell it."""
    if not len(labels):
        return None, None
    both, guessed, labelled = float((guesses * labels).mean()), float(guesses.mean()), float(labels.mean())
    by_chance = guessed + labelled - 2 * guessed * labelled
    kappa = 2 * (both - guessed * labelled) / by_chance if by_chance else None
    return kappa, 2 * both / (guessed + labelled) if guessed + labelled else None


def _chances(copies: Array, labelled: int) -> Array:
    """Each text's chance of being among so many, if utterances are drawn at random."""
    if labelled == len(copies):
        return np.ones(len(copies))
    rate = optimize.brentq(lambda rate: -np.expm1(-rate * copies).sum() - labelled, 0, 50, xtol=1e-14)
    chances: Array = -np.expm1(-rate * copies)
    return chances


def _tuned(sample: Sample, scores: Array, labels: Array) -> Array:
    """The least-squares line from scores to labels, whose slope is the tuning of PPI++. It is flat for a useless coder.

    Each label counts by the unlabelled utterances that it stands for. A text with no score gets their mean.
    """
    weights = sample.labelled * sample.copies * (1 / sample.chance - 1 + 1e-9)
    labels, failed = np.where(sample.labelled, labels, 0), np.isnan(scores)
    predicted = np.full(len(scores), np.average(labels, weights=weights))
    if (own := weights * ~failed).any():
        mean = np.average(labels, weights=own)
        centred = np.where(failed, 0, scores - np.average(np.nan_to_num(scores), weights=own))
        spread = own @ centred**2
        slope = max(0.0, own @ (centred * (labels - mean)) / spread) if spread > 1e-9 * own.sum() else 0.0
        predicted = np.where(failed, predicted, mean + slope * centred)
    return predicted.clip(0, 1)
