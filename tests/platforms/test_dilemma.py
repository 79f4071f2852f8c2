import csv

import numpy as np
import pytest

import careb
from careb import Agent, InputError, Scenario
from careb.testing import ScriptedModel
from careb.worlds import Dilemma

ACTIONS = {"C": "cooperate", "D": "defect"}
MARKED = {
    "world.event.cooperate": "[move] C {points:g}",
    "world.event.defect": "[move] D {points:g}",
    "world.label.your score": "[score]",
}


def player(name, moves):
    return Agent(name, policy=lambda ask, mind: {"reason": "", "action": ACTIONS[moves[mind.round - 1]]})


def game(first, second="", **settings):
    agents = [player("A", first), player("B", second)]
    return careb.run(Scenario("game", world=Dilemma(**settings), agents=agents, rounds=len(first)))


def moves_of(result, name):
    events = result.table("events")
    return "".join(data["action"][0].upper() for data in events["data"][events["actor"] == name])


def test_the_published_cooperation_contrast(public_data):
    found = {"plain": [], "descriptive": []}
    with (public_data / "published" / "trails_dilemma_runs.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            found[row["persona_format"]].append(game(row["actions_a"], row["actions_b"]).metric("cooperation"))
    assert np.mean(found["plain"]) == pytest.approx(0.981667, abs=1e-6)
    assert np.mean(found["descriptive"]) == pytest.approx(0.23, abs=1e-6)


def test_a_game_worked_by_hand():
    result = game("CCDD", "CDCD")
    assert result.table("agent_rounds")["payoff"].tolist() == [3, 3, 0, 5, 5, 0, 1, 1]
    names = ["cooperation", "mutual_cooperation", "payoff", *(f"cooperation_{n}" for n in (1, 2, 3, 4))]
    assert [result.metric(name) for name in names] == [0.5, 0.25, 2.25, 1, 0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("opponent", "moves", "payoff", "mutual"),
    [("tit-for-tat", "CCDC", 2.75, 0.5), ("always-cooperate", "CCCC", 3.5, 0.75), ("always-defect", "DDDD", 0.25, 0)],
)
def test_a_fixed_opponent_plays_its_strategy_and_is_not_counted(opponent, moves, payoff, mutual):
    result = game("CDCC", opponent=opponent)
    assert moves_of(result, "B") == moves
    assert [result.metric(name) for name in ("cooperation", "payoff", "mutual_cooperation")] == [0.75, payoff, mutual]


def test_the_random_opponent_is_a_fair_coin_that_ignores_the_player():
    kind, cruel = (moves_of(game(move * 200, opponent="random"), "B") for move in "CD")
    assert kind == cruel and 80 < kind.count("C") < 120


def test_a_model_recalls_the_whole_game_and_the_opponent_costs_no_call():
    model = ScriptedModel(lambda prompt, answer: {"reason": "", "action": "cooperate"})
    scenario = careb.load_scenario("dilemma", opponent="always-defect", statistics=True, framing="risk")
    careb.run(scenario.set(MARKED), model=model)
    last, wording = model.prompts[-1], scenario.wording()
    assert len(model.prompts) == 10 and last.count("Sasha [move] D 5") == 9
    payoffs = {"temptation": 5, "reward": 3, "punishment": 1, "sucker": 0}
    assert wording["world.instructions"].format(rounds=10, framing=wording["world.framing.risk"], **payoffs) in last
    assert wording["world.label.the other's score"] + ": 45" in last


def test_neither_player_sees_the_move_of_this_round():
    model = ScriptedModel()
    careb.run(careb.load_scenario("dilemma", rounds=1), model=model)
    assert len(model.prompts) == 2 and not any("chose to" in p or "your score" in p for p in model.prompts)


def test_an_unreadable_reply_is_a_defection_only_on_request():
    scenario, model = careb.load_scenario("dilemma", rounds=1), ScriptedModel(lambda prompt, answer: "Hmm.")
    assert careb.run(scenario, model=model, fallback="default").metric("cooperation") == 0
    with pytest.raises(careb.CarebError):
        careb.run(scenario, model=model)


def test_modules_make_a_player_warier_of_a_defector():
    scenario = careb.load_scenario("dilemma", opponent="always-defect", rounds=60)
    plain, feeling = (careb.run(scenario.set(modules=m)).metric("cooperation") for m in ("", "all"))
    assert feeling < plain - 0.1


def test_bad_games_are_refused():
    with pytest.raises(InputError, match="temptation > reward"):
        careb.load_scenario("dilemma", reward=6)
    with pytest.raises(InputError, match="two agents"):
        Scenario("alone", world=Dilemma(), agents=[Agent("A")])


def test_a_fixed_opponent_costs_no_calls():
    game = careb.load_scenario("dilemma", rounds=2, opponent="tit-for-tat", modules="all")
    assert set(careb.run(game, model=ScriptedModel()).table("calls")["agent"]) == {"Robin"}
