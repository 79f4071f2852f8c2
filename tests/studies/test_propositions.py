"""Societies with no effect, and societies scripted to have one, through the whole path to a verdict.

Each takes ten village runs, so the first tier has one society of each kind.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import careb
from careb import Study
from careb.stats.paired import paired
from careb.studies.inference import judge_propositions
from careb.worlds import Village
from careb.worlds.village.regression import coefficient
from tests.studies.conftest import go
from tests.studies.villages import ASOCIAL, MOSTLY_SILENT, PLANTED, measured, mixed_ties, society, supported, verdicts


@cache
def judged(name):
    return verdicts(measured((PLANTED | ASOCIAL).get(name, MOSTLY_SILENT), range(1, 21 if name == "P1" else 11)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ASOCIAL)
def test_asocial_agents_earn_nothing(name):
    rows = judged(name)
    assert supported(rows) == set(), rows.to_string()
    assert not rows.set_index("metric").loc["p4_pull", "low"] > 0.005


@pytest.mark.slow
def test_raw_pull_and_specialisation_are_traps():
    hedgers = measured(ASOCIAL["hedging towards an even split"], range(1, 5))
    assert hedgers["pull"].mean() > 0.05 and hedgers["pull_excess"].abs().max() < 1e-9
    loners = measured(ASOCIAL["silent, working their own needs"], range(1, 5))
    assert (loners["p1_specialisation"] > loners["p1_specialisation_null"]).all()


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "P3")) for name in PLANTED])
def test_a_planted_effect_is_supported(name):
    assert name in supported(judged(name)), judged(name).to_string()


@pytest.mark.slow
def test_the_papers_interaction_is_large_where_it_was_planted_and_nowhere_else():
    assert judged("P5").set_index("metric").loc["p5_paper_interaction", "low"] > 0.3
    by_chance = society(lambda others, mind: others if mind.rng.random() < 0.3 else [], fields=mixed_ties)
    slopes = paired([careb.run(by_chance, seed=seed).metric("p5_paper_interaction") for seed in range(1, 9)])
    assert slopes.low < 0 < slopes.high


@pytest.mark.slow
def test_a_high_raw_authority_coefficient_earns_random_agents_nothing():
    rows = judged("mostly silent")
    intensity = rows.set_index("test").loc["proposal intensity"]
    assert intensity["observed"] > 0.82 and intensity["null"] == approx(intensity["observed"], abs=0.02)
    assert supported(rows) == set()


@pytest.mark.usefixtures("no_figures")
def test_random_agents_earn_nothing_and_the_table_fits_a_terminal(cli):
    chance = careb.load_scenario("village", rounds=5, model="random", sub_rounds=1).replace(modules=[])
    rows = go(Study(chance, propositions=True, seeds=8)).propositions()
    assert rows["proposition"].nunique() == 6 and supported(rows) == set()
    printed = cli("show", "s").out
    assert max(map(len, printed.splitlines())) <= 100 and "0.820 / 0.777" in printed
    assert "not evidence about language models" in printed


@pytest.mark.parametrize(
    ("excess", "withheld", "verdict"),
    [
        (np.linspace(-0.3, -0.1, 10), False, "supported"),
        (np.linspace(-0.3, -0.1, 10), True, "inconclusive"),
        (np.linspace(-0.3, -0.1, 7), False, "inconclusive"),  # 6 x 2 / 2**7 is over 0.05.
        (np.linspace(-0.3, 0.3, 10), False, "inconclusive"),
        (np.linspace(0.1, 0.3, 10), False, "not supported"),
        (np.linspace(-0.02, -0.01, 10), False, "not supported"),  # Certain, but short of the margin.
        (np.full(10, np.nan), False, "inconclusive"),
    ],
)
def test_the_verdict_rule(excess, withheld, verdict):
    assert (
        judge_propositions(
            Village.propositions, "baseline", pd.DataFrame({"atlas": excess + 0.5, "atlas_null": 0.5}), withheld
        )[-1]["verdict"]
        == verdict
    )


def test_coefficient_equals_ols_with_round_dummies():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": rng.integers(1, 7, 200), "x": rng.normal(size=200), "f": rng.integers(0, 2, 200) * 1.0})
    data["x"] += data["t"] / 3
    data["y"] = data["x"] * (1 + data["f"]) + data["t"] ** 2 / 5 + rng.normal(size=200)
    data.loc[::9, "x"] = np.nan
    y, x, f, t = (data[name].to_numpy() for name in "yxft")
    known = data.dropna()
    scores = ((known - known.mean()) / known.std(ddof=0)).assign(t=known["t"])
    assert coefficient(y, [x, f, np.ones(200)], t) == approx(smf.ols("y ~ x + f + C(t)", scores).fit().params["x"])
    assert coefficient(y, [x, f], t, product=True) == approx(smf.ols("y ~ x * f + C(t)", scores).fit().params["x:f"])
    assert np.isnan([coefficient(y, [x, 2 * x], t), coefficient(y, [t], t), coefficient(y, [np.ones(200)], t)]).all()
