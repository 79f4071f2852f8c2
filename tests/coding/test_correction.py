"""The intervals, against known truths and coders that are built to fool them."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.metrics import cohen_kappa_score, f1_score

from careb.stats.corrected import Corrected, Sample, agreement, is_typical
from tests.benchmarks import coder
from tests.coding.planted import ERRORS, null_contrasts


def drawn(texts, size, rng):
    labelled = pd.unique(rng.permutation(texts))[:size]
    return Sample(texts, np.isin(np.arange(texts.max() + 1), labelled))


def even(size):
    return np.full(size, 1 / size)


def test_kappa_and_f1_are_those_of_scikit_learn():
    guesses, labels = (np.random.default_rng(0).random((2, 200)) < [[0.4], [0.2]]) * 1
    assert agreement(guesses, labels) == pytest.approx((cohen_kappa_score(guesses, labels), f1_score(labels, guesses)))
    assert agreement(np.zeros(9), np.zeros(9)) == (None, None)


def test_a_hand_worked_share():
    """The coder finds 40 of 100. The labels bear out 6 of 10 of those, and find 1 in 10 of the rest."""
    place = np.arange(100)
    sample, labels = Sample(place, (place < 10) | (place >= 90)), (place < 6) | (place == 99)
    assert Corrected(sample, (place < 40) * 1.0, labels * 1.0).total(even(100)).value == pytest.approx(0.24 + 0.06)


@pytest.mark.parametrize("found", [0, 1, 4, 40, 200])
def test_with_a_useless_coder_the_interval_is_the_binomial_mid_p(found):
    place = np.arange(200_000)
    total = Corrected(Sample(place, place < 400), np.zeros(len(place)), (place < found) * 1.0).total(even(len(place)))

    def limit(level):
        return optimize.brentq(lambda p: stats.binom.cdf([found - 1, found], 400, p).mean() - level, 1e-9, 1 - 1e-9)

    assert total.interval() == pytest.approx((limit(0.975) if found else 0, limit(0.025)), abs=7e-4)


@pytest.mark.parametrize(
    ("share", "missed", "invented"), [(0.005, 0.5, 0), (0.02, 0.2, 0), (0.3, 0.01, 0), (0.1, 0.3, 0.2), (0.99, 0, 0.5)]
)
@pytest.mark.parametrize("repeated", [False, True])
def test_shares_are_covered_for_rare_codes_rare_errors_and_repeated_texts(share, missed, invented, repeated):
    rng = np.random.default_rng(1)
    texts = pd.factorize(rng.zipf(1.2, 3000))[0] if repeated else np.arange(3000)
    labels = rng.random(texts.max() + 1) < share
    scores = rng.random(len(labels)) < np.where(labels, 1 - missed, invented)
    found = [Corrected(drawn(texts, 200, rng), scores * 1.0, labels * 1.0).total(even(3000)) for _ in range(100)]
    assert np.mean([low <= labels[texts].mean() <= high for low, high in (one.interval() for one in found)]) >= 0.92


def test_a_code_that_no_text_has_may_still_be_in_others():
    place = np.arange(100)
    corrected = Corrected(Sample(place, place >= 0), np.zeros(100), np.zeros(100))
    assert corrected.total(even(100)).interval() == (0, 0)
    assert corrected.total(even(100), place).interval() == pytest.approx((0, 3 / 100), abs=2e-3)


@pytest.mark.parametrize("kind", ["narrow", "rare", "even"])
def test_random_samples_pass_as_random(kind):
    rng, place = np.random.default_rng(3), np.arange(3000)
    trait = {"narrow": rng.normal(0.05, 0.01, 3000), "rare": (place % 80 == 0) * 1.0, "even": place / 3000}[kind]
    assert all(is_typical(drawn(place, 400, rng), trait, None, 1e-4) for _ in range(100))


@pytest.mark.parametrize("groups", [5, 60])
def test_intervals_cover_the_share_of_conversations_that_differ(groups):
    rng, covered, group = np.random.default_rng(2), [], np.arange(1200) % groups
    for _ in range(150):
        labels = (rng.random(1200) < rng.beta(2, 2, groups)[group]) * 1.0
        low, high = Corrected(drawn(np.arange(1200), 400, rng), labels, labels).total(even(1200), group).interval()
        covered.append(low <= 0.5 <= high)
    assert np.mean(covered) >= 0.92


@pytest.mark.slow
def test_the_negotiations_shares_are_covered_with_a_biased_coder(public_data):
    data = pd.read_csv(public_data / "negotiations.csv", keep_default_na=False)
    found = coder.trials(data, 40, coder.biased(data))
    assert found["covered"].mean() >= 0.92 and (found["width"] < 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("errors", ERRORS)
def test_a_coder_that_errs_more_in_one_arm_gives_no_false_contrast(study, errors):
    found = list(null_contrasts(study, 40, **ERRORS[errors]))
    assert np.mean([row.raw_mean for rows in found for row in rows]) > 0.005
    assert np.mean([any(row.verdict != "unclear" for row in rows) for rows in found]) <= 0.05
    assert np.mean([row.low <= 0 <= row.high for rows in found for row in rows]) >= 0.92
