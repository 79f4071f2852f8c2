from itertools import product
from math import sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from careb.stats import paired as module
from careb.stats.paired import bounds, fewest_pairs, holm, interval, paired, pairs_needed, sign_flip


def test_five_pairs_by_hand():
    found = paired([1, 2, 3, 4, 5, None, np.nan])
    half = 2.776445 * sqrt(2.5 / 5)
    assert (found.n, found.dropped, found.mean, found.p, found.p_sign) == (5, 2, 3, 0.0625, 0.0625)
    assert (found.low, found.high) == approx((3 - half, 3 + half))


def test_too_little_gives_none_and_ties_give_one():
    assert (paired([]).mean, paired([2]).low, paired([2]).p) == (None, None, 1)
    assert (paired([0, 0, 0]).p, paired([0, 0, 0]).p_sign) == (1, 1)
    assert paired([1, 1, 1, 0.1 + 0.2 - 0.3]).p_sign == 0.25


@pytest.mark.parametrize("pairs", [5, 10, 30])
def test_intervals_cover_about_95_percent_with_no_effect(pairs, monkeypatch):
    monkeypatch.setattr(module, "BOOTSTRAP_DRAWS", 500)
    samples = np.random.default_rng(pairs).normal(size=(1500, pairs))
    covered = np.mean([low <= 0 <= high for low, high in map(interval, samples)])
    assert 0.92 < covered < 0.97


def test_a_planted_effect_is_found_and_a_planted_null_is_not():
    noise = np.random.default_rng(1).normal(size=(1000, 20))
    assert np.mean([sign_flip(row + 1) < 0.05 for row in noise]) > 0.97
    assert 0.03 < np.mean([sign_flip(row) < 0.05 for row in noise]) < 0.07


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=10))
def test_the_exact_sign_flip_equals_brute_force(tenths):
    sums = [abs(np.dot(signs, tenths)) for signs in product((1, -1), repeat=len(tenths))]
    assert paired(np.array(tenths) / 10).p == approx(np.mean(np.array(sums) >= abs(sum(tenths))))


def test_the_sampled_sign_flip_matches_the_binomial_and_is_never_zero():
    assert paired([1] * 21 + [-1] * 9).p == approx(stats.binomtest(21, 30).pvalue, abs=0.003)
    assert paired([1] * 40).p == 1 / 100_001


def test_the_order_of_pairs_does_not_matter():
    values = np.random.default_rng(2).normal(size=35)
    assert paired(values) == paired(values[::-1])


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.02, None]) == [0.04, None]


@pytest.mark.parametrize(("effect", "tests"), [(0.8, 1), (-1.5, 1), (2, 24)])
def test_the_pairs_needed_give_a_verdict_four_times_in_five(effect, tests):
    samples = np.random.default_rng(0).normal(effect, 1, (500, pairs_needed(2, 2 * effect, tests)))
    found = [bounds(values, alpha=0.05 / tests) for values in samples]
    assert 0.76 < np.mean([low > 0 or high < 0 for low, high in found]) < 0.9


def test_no_fewer_pairs_are_planned_than_the_sign_flip_test_needs():
    assert (pairs_needed(0, 1), pairs_needed(1, 5), fewest_pairs(), fewest_pairs(24)) == (6, 6, 6, 10)
