import numpy as np
import pytest
from scipy import stats

from careb.analysis.summary import plain
from careb.metrics.mass import significance
from careb.metrics.mass.network import wasserstein
from tests.networks.societies import NOISE, network, p_values, society

# Degrees 4, 3, 2, 2, 1, 1, 1: agents 0 and 1 are hubs, and 4, 5 and 6 the periphery.
PAIRS = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 5), (1, 6), (2, 3)]


def found(society, draws=0):
    return plain(significance.findings(society, significance.tests_by_bin(society.priors), draws, 0.1))


def test_a_case_worked_by_hand():
    before, after = np.array([4, 0, 1, 2, 0, 3, 6]), np.array([10, 6, 4, 5, 1, 2, 3])
    small = network([(1, a, b) for a, b in PAIRS], [before, after])
    row, tests = small.table.iloc[0], significance.tests_by_bin(small.priors).iloc[0]
    assert small.agents()["part"].tolist() == ["hub"] * 2 + ["mid"] * 2 + ["periphery"] * 3
    assert row[["mean_hub", "mean_mid", "mean_periphery", "mean_gap"]].tolist() == pytest.approx([8, 4.5, 2, 6])
    assert row[["variance_hub", "variance_mid", "variance_gap"]].tolist() == pytest.approx([8, 0.5, 7])
    assert row["slope"] == pytest.approx(stats.linregress([3 / 4, 13 / 3, 3, 2.5, 4, 0, 0], after - before).slope)
    assert row["w1"] == pytest.approx(15 / 7)
    assert (tests["mann_whitney"], tests["rank_biserial"]) == (6, 1)
    assert tests["kruskal_wallis"] == pytest.approx(12 / 56 * (13**2 / 2 + 9**2 / 2 + 6**2 / 3) - 24)


def test_isolates_are_left_out_of_the_slope():
    states = [[0, 1, 2, 50], [1, 2, 3, -50], [2, 2, 5, 9]]
    slope = network([(2, 0, 1), (2, 1, 2), (2, 0, 2)], states).table["slope"][1]
    assert slope == pytest.approx(stats.linregress([2.5, 2, 1.5], [1, 0, 2]).slope)


@pytest.mark.parametrize("seed", range(5))
def test_wasserstein_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(5, size=9).astype(float), rng.normal(size=14)
    assert wasserstein(np.r_[first, np.nan], second) == pytest.approx(stats.wasserstein_distance(first, second))


@pytest.mark.parametrize(
    ("kind", "prior"),
    [("p1", 0), ("p2", 1), ("p3", 2), ("p4", 3), ("cumulative growing", 3)],
)
def test_each_null_fires_on_planted_structure(kind, prior):
    assert sum(p_values(society(kind, seed), seed)[prior] <= 0.05 for seed in range(4)) >= 3


def test_popularity_is_found_among_the_equally_active_in_a_good_share_of_societies():
    """Few agents are alike in both activity and community, so the power is under a half."""
    assert sum(p_values(society("cumulative popular", seed), seed, priors=2)[0] <= 0.05 for seed in range(12)) >= 4


def test_the_papers_tests_fire_on_planted_structure():
    for kind in ("p1", "p2"):
        assert all(test["significant"] > 6 for test in found(society(kind, 1))[kind]["tests"].values())
    assert found(society("p3", 1))["p3"]["tests"]["t_signed"]["p"] < 0.05
    assert found(society("p4", 1))["p4"]["tests"]["ks_first_last"]["p"] < 1e-6


@pytest.mark.slow
def test_nulls_stay_quiet_on_noise():
    fired = np.array([[p_values(society(kind, seed), seed, 39) <= 0.05 for seed in range(15)] for kind in NOISE])
    fired[NOISE.index("alike neighbours"), :, 3] = False  # Its clusters dissolve, which is a true drift.
    assert fired.mean(axis=(0, 1)).max() < 0.13  # Each prior, over 90 societies.
    assert fired.mean(axis=1).max() < 0.3  # Each prior on each kind of noise.


def test_unequal_variances_are_no_gap_in_means():
    assert sum(p_values(society("p2", seed), seed, 39, priors=2)[0] <= 0.05 for seed in range(40)) <= 4


def test_with_few_bins_coevolution_has_no_p_and_says_why():
    null = found(society("shared shocks, six bins", 1), 19)["p3"]["null"]
    assert (null["p"], "under 8 usable bins" in null["reason"], null["observed"] is None) == (None, True, False)


def test_noise_passes_the_papers_tests_against_zero():
    noise = found(society("white", 1))
    assert noise["p3"]["tests"]["wilcoxon_absolute"]["p"] < 0.001
    assert noise["p4"]["tests"]["wilcoxon"]["p"] < 0.001


def test_the_traps_are_real():
    """What the nulls above must see through: regression to the mean, and totals that grow with activity."""
    assert np.mean([society("alike neighbours", seed).priors.table["slope"][0] for seed in range(5)]) < -0.15
    priors = society("cumulative interactions", 1).priors
    assert significance.degree_gaps(priors, 79, np.random.default_rng(1), matched=False)[0]["p"] < 0.05


def test_constant_states_are_missing_with_a_reason():
    mass = found(network([(t, a, b) for t in (1, 2) for a, b in PAIRS], np.full((3, 7), 0.1)), 19)
    assert [mass[key]["value"] for key in ("p1", "p2", "p3", "p4")] == [None] * 4
    assert mass["p1"]["reason"] == "every agent has the same state"
    assert mass["p4"]["reason"] == "no agent's state ever changes"
    assert "all equal" in mass["graph"]["state_assortativity"]["reason"]


def test_an_empty_bin_is_missing_with_a_reason():
    states = np.random.default_rng(1).random((4, 7))
    states[2] = np.nan
    table = network([(t, a, b) for t in (1, 3) for a, b in PAIRS], states).table
    assert table.loc[1, ["density", "mean_hub", "mean_gap", "slope", "w1"]].isna().all()
    assert table["missing"][1] == "no interactions; no state was recorded in the bin"
    assert table["w1"][2] == pytest.approx(stats.wasserstein_distance(states[1], states[3]))


def test_equal_degrees_make_no_hubs_and_a_star_has_one():
    states = np.arange(10).reshape(2, 5)
    ring = found(network([(1, a, (a + 1) % 5) for a in range(5)], states))
    assert ring["p1"]["reason"] == "every agent has the same degree"
    star = found(network([(1, 0, b) for b in range(1, 5)], states))
    assert star["partition"] == {"hub": 1, "mid": 0, "periphery": 4}
