"""A study whose arms are set beside real people."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import careb
from careb import CarebError, InputError, Results, Study
from careb.stats.groups import distance_added, means
from careb.testing import ScriptedModel
from tests.validation.conftest import LOTTERY, made_up

QUIET = {"workers": 1, "progress": False}
pytestmark = pytest.mark.usefixtures("rough_figures")


def study(arms=(), **more):
    """People stake from 0 to 4 at random, as the baseline does."""
    settings = {"metrics": ["stake"], "seeds": 2, "reference": "people"} | more
    return Study(careb.load_scenario(LOTTERY, rounds=3), arms=dict(arms), **settings)


def test_each_arm_that_plays_a_design_is_set_beside_its_people_and_the_folder_is_then_not_needed(cli):
    made_up(10, 3)
    game = careb.load_scenario(LOTTERY, rounds=3)
    arms = {"bold": {"least": 4}, "longer": {"rounds": 4}, "named": game.at(2, announce="Go on.")}
    study(arms, seeds=6, margins={"stake": 1.5}).run("out", **QUIET)
    stakes = pd.read_csv("people/bet.csv").groupby("game")["stake"].mean()
    scored = careb.validate(LOTTERY, "people", only="moves", set={"least": 4}, progress=False).moves["bet"]
    shutil.rmtree("people")

    results = Results("out")
    play, distances, moves = (results.people(name).set_index("arm") for name in ("play", "distances", "moves"))
    assert play["verdict"].to_dict() == {"baseline": "equivalent", "bold": "higher", "named": "equivalent"}
    welch = ttest_ind(results.runs().query("arm == 'baseline'")["stake"], stakes, equal_var=False)
    assert play.loc["baseline", ["low", "high"]].tolist() == pytest.approx(welch.confidence_interval())
    assert distances["verdict"].to_dict() == {"bold": "further", "named": "the same"}
    assert moves["verdict"].to_dict() == {"baseline": "", "bold": "worse", "named": "the same"}
    assert moves.loc["bold", ["score", "shares"]].tolist() == pytest.approx([scored.score, scored.baselines["shares"]])
    assert "the verdict is equivalent in 2, higher in 1. The margins were 1.5 for stake." in results.methods()
    assert "People did not play the settings of 1 arm: longer." in Path("out/tables/tables.md").read_text()
    assert cli("show", "out", "--json").json["reference"]["name"] == "people"


def test_no_likeness_is_claimed_without_a_margin_and_the_people_cannot_be_changed(capsys):
    made_up(4, 3)
    results = study().run("out", **QUIET)
    assert "the verdict is unclear in 1. No margin was set, so no likeness is claimed." in results.methods()
    assert results.replay(progress=False) == 2
    assert "the people's games" not in capsys.readouterr().err
    made_up(4, 3, seed=1)
    with pytest.raises(InputError, match="registered the games of people as its reference"):
        study().run("out", **QUIET)

    made = f"careb.load_scenario({str(LOTTERY)!r}, rounds=3), arms={{}}, metrics=['stake'], seeds=2, reference='people'"
    Path("suite.py").write_text(f"import careb\nstudy = careb.Study({made})")
    with pytest.raises(CarebError, match="The games in 'people' are not those that the study holds"):
        Results("out").replay("suite.py", progress=False)
    shutil.rmtree("people")
    assert Results("out").replay("suite.py", progress=False) == 2
    assert "the people's games, which could not be read" in capsys.readouterr().err


@pytest.mark.slow
def test_a_block_can_hold_the_designs_and_a_scheduled_change_leaves_them():
    Path("people").mkdir()
    Path("people/designs.csv").write_text("design,least,size\nlow,0,2\nhigh,4,2\ncrowd,4,3\n")
    Path("people/games.csv").write_text("game,design,stake\n1,low,1\n2,low,2\n3,high,4\n4,crowd,4\n")
    play = study(blocks={"least": [0, 2, 4]}).run("blocks", **QUIET).people()
    assert play[["block", "design", "people"]].values.tolist() == [["0", "low", 1.5], ["4", "high", 4]]
    late = {"late": careb.load_scenario(LOTTERY, rounds=3).at(2, least=4)}
    assert study(late).run("late", **QUIET).people()["arm"].tolist() == ["baseline"]


def test_a_models_arm_costs_only_its_runs_and_gets_no_verdict_if_its_answers_failed():
    made_up(4, 3)
    model = ScriptedModel(lambda prompt, answer: "No idea.")
    results = study().run("out", model=model, fallback="rules", **QUIET)
    assert results.people()["verdict"].tolist() == ["withheld"] and results.people("moves").empty
    assert len(model.prompts) == results.arms()["calls"].sum()


@pytest.mark.parametrize(
    ("rounds", "settings", "said"),
    [
        (2, {}, "No arm has the settings of a design in people.*'only' differs from the baseline: rounds"),
        (3, {"metrics": {"size": lambda run: 1}}, "gives none of the primary metrics"),
        (3, {"reference": True}, "no reference of its own"),
        (3, {"reference": "peopel"}, "peopel is no folder"),
    ],
)
def test_a_reference_that_could_show_nothing_is_refused(rounds, settings, said):
    made_up(2, rounds)
    with pytest.raises(InputError, match=said):
        study(**settings).run("out", **QUIET)
    assert not Path("out").exists()


@pytest.mark.parametrize(("own", "control"), [(1, -1), (0.3, 0), (2, 1), (0, 0)])
def test_the_interval_of_a_distance_covers_also_where_arms_lie_on_either_side_of_people(own, control):
    rng, truth, covered = np.random.default_rng(0), abs(own) - abs(control), 0
    for _ in range(200):
        people, shared = means({0: rng.normal(size=8)})[0], rng.normal(size=10)
        found = distance_added(own + shared + rng.normal(size=10), control + shared, people)
        covered += found.low <= truth <= found.high
    assert covered >= 188
