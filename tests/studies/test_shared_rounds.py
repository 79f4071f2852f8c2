"""Arms with the same first rounds pay for them once. The dice make one call a round, and a mock counts them."""

import itertools
import shutil
import time

import pytest

from careb import Model, Paused, Results, Run, Study, arms
from careb.testing import ScriptedModel
from tests.studies.conftest import dry_run, go

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def mock():
    """Like a real model, it does not give one request the same answer twice."""
    throws = itertools.count()

    def script(prompt, answer):
        time.sleep(0.002)  # So that runs overlap.
        return {"eyes": 1 + next(throws) % 5}

    return ScriptedModel(script)


@pytest.fixture
def game(dice, mock):
    return dice.replace(rounds=6, model=Model("scripted:test", chat=mock, price=(1e6, 0)))


def tree(game):
    """With the baseline's 6 calls, these add 4, 2, 1 and 0."""
    early = game.at(3, announce="A drought.", a=1)
    return {"early": early, "late": game.at(5, b=1), "both": early.at(6, b=1), "short": game.replace(rounds=4)}


def throws(results, arm, seed=1):
    return results.run(arm, seed).table("agent_rounds")["eyes"].tolist()


@pytest.mark.parametrize(("workers", "order"), [(1, 1), (8, -1)])
def test_each_shared_round_is_paid_for_once(game, mock, workers, order):
    study = Study(game, arms=dict(list(tree(game).items())[::order]), metrics="eyes", seeds=2)
    assert dry_run(study) == 26
    results = go(study, workers=workers, max_calls=26)
    assert (len(mock.prompts), results.arms()["calls"].sum(), results.arms()["shared_calls"].sum()) == (26, 26, 30)
    assert throws(results, "late")[:4] == throws(results, "baseline")[:4] == throws(results, "short")
    assert throws(results, "both", 2)[:5] == throws(results, "early", 2)[:5]

    calls = results.table("calls")
    cost = calls[calls["inherited"] == 0]["cost"].sum()
    assert results.table("usage")["cost"].sum() == pytest.approx(cost) and 0 < cost < calls["cost"].sum()
    text = results.methods()
    assert "There were 26 calls" in text and f"${cost:,.4f}" in text and "saved 30" in text
    assert '| early | from round 3 on, a is 1, and everyone is told "A drought." as round 3 begins |' in text
    shutil.move("s/runs/both.1.careb", "alone.careb")
    shutil.rmtree("s")
    assert Run("alone.careb").replay(game, progress=False) and len(mock.prompts) == 26


def test_pauses_and_additions_repeat_nothing_though_no_arm_is_plain(game, mock):
    made = tree(game)
    first = Study(made["late"], arms={"both": made["both"]}, metrics="eyes", seeds=1)
    for paid in (1, 5, 9):
        with pytest.raises(Paused):
            go(first, workers=3, max_calls=paid - len(mock.prompts))
        assert (len(mock.prompts), dry_run(first)) == (paid, 10 - paid)
    grown = first.replace(arms={"early": made["early"], "both": made["both"]}, seeds=2)
    assert dry_run(grown) == 22 - 9
    assert go(grown, workers=3).arms()["calls"].sum() == len(mock.prompts) == 22
    assert dry_run(grown) == 0


def test_a_run_that_was_stuck_takes_the_reply_that_another_got(game, mock):
    mock.script = lambda prompt, answer: "no" if len(mock.prompts) == 2 else None
    study = Study(game, arms={"late": game.at(5, b=1)}, metrics="eyes", seeds=1)
    with pytest.raises(Paused):
        go(study, attempts=1)
    assert Results("s").runs()["status"].tolist() == ["paused", "complete"]
    results = go(study)
    assert len(mock.prompts) == 1 + 6 + 2 and throws(results, "late")[:4] == throws(results, "baseline")[:4]


def test_replicates_and_other_models_borrow_nothing(game, mock):
    other = ScriptedModel()
    made = arms.controls(game, "same") | {
        "resampled": game.replace(resample=2).at(5, b=1),
        "namesake": game.replace(model=game.model.replace(chat=other)).at(5, b=1),
    }
    results = go(Study(game, arms=made, blocks={"memory": [1, 2]}, metrics="eyes", seeds=1))
    assert (len(mock.prompts), len(other.prompts), results.arms()["shared_calls"].sum()) == (36, 12, 0)


def test_a_sweep_of_shocks_shares_its_start(game, mock):
    go(Study(game, arms=arms.sweep(lambda size: game.at(5, a=size), size=[1, 2]), seeds=1))
    assert len(mock.prompts) == 6 + 2 + 2
