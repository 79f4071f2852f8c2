"""The coder that needs no language model: ridge regression from the texts' embeddings to the labels."""

import numpy as np

from careb.stats.paired import Array

FOLDS = 10
_PENALTIES = np.logspace(-2, 2, 9)
"""For unit vectors. Each code takes the one that predicts best when a text is left out."""


def classify(vectors: Array, labels: Array) -> tuple[Array, Array]:
    """For each text and code, a score from 0 to 1 and a guess of 0 or 1. `labels` has NaN for a text without any.

    It is cross-fitted: a labelled text is scored by the one fit that did not see it, and any other by all the fits.
    """
    from sklearn.linear_model import RidgeCV

    labelled = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(labels[:, 0])))
    folds = np.array_split(labelled, min(FOLDS, len(labelled)))
    scores, held_out = np.zeros(labels.shape), np.zeros(labels.shape)
    for fold in folds:
        seen = np.setdiff1d(labelled, fold)
        fit = RidgeCV(_PENALTIES, alpha_per_target=True).fit(vectors[seen].astype(float), labels[seen])
        own = (vectors @ fit.coef_.T.astype(vectors.dtype) + fit.intercept_).reshape(labels.shape)
        scores += own / len(folds)
        held_out[fold] = own[fold]
    scores[labelled] = held_out[labelled]
    guesses = scores > _thresholds(scores[labelled], labels[labelled])
    for fold in folds:
        seen = np.setdiff1d(labelled, fold)
        guesses[fold] = scores[fold] > _thresholds(scores[seen], labels[seen])
    return scores.clip(0, 1), guesses.astype(float)


def _thresholds(scores: Array, labels: Array) -> Array:
    """For each code, the one that gives the highest kappa. A threshold of a half would never guess a rare code."""
    order = np.argsort(-scores, axis=0, kind="stable")
    falling, both = np.take_along_axis(scores, order, 0), np.take_along_axis(labels, order, 0).cumsum(0) / len(labels)
    guessed, share = np.arange(1, len(labels))[:, None] / len(labels), labels.mean(axis=0)
    kappas = (both[:-1] - guessed * share) / (guessed + share - 2 * guessed * share)
    between = (falling[:-1] + falling[1:]) / 2
    best = np.take_along_axis(between, kappas.argmax(axis=0)[None], 0)[0]
    return np.where(kappas.max(axis=0) > 1e-9, best, 0.5)
