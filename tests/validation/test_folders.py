"""Folders of human play: what is refused, and real games as runs."""

from pathlib import Path

import pandas as pd
import pytest
from pydantic import BaseModel

import careb
from tests.validation.conftest import LOTTERY, SMALL, write


def validate(**tables):
    return careb.validate(LOTTERY, write(SMALL | tables), only="moves", progress=False)


def edited(name, old, new):
    assert old in SMALL[name]
    return {name: SMALL[name].replace(old, new, 1)}


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ({"bet": None, "bets": SMALL["bet"]}, "Add bet.csv.* or rename one of these: .*bets.csv"),
        ({"vote": "game,round,player,for\n1,1,1,2\n"}, "vote.csv, row 2: Unknown step.*'vote'.*Rename or remove"),
        (edited("bet", "stake", "steak"), "bet.csv, row 2: Unknown field.*Did you mean 'stake'"),
        (edited("designs", "tips", "tipps"), "designs.csv, row 2: Unknown setting 'tipps'. Did you mean 'tips'"),
        (edited("designs", "tipped", "plain"), "designs.csv, row 3: The design 'plain' is also in row 2"),
        (edited("games", "2,tipped", "2,tiped"), "games.csv, row 3: Unknown design 'tiped'. Did you mean 'tipped'"),
        (edited("games", "stake", "stakes"), "games.csv, the header: Unknown metric 'stakes'. Did you mean 'stake'"),
        (edited("games", "1.5", "high"), "games.csv, row 3: stake is 'high'"),
        (edited("bet", "2,2,2,0", "3,2,2,0"), "bet.csv, row 9: Unknown game '3'"),
        (edited("bet", "1,2,2,4", "1,2,7,4"), "bet.csv, row 5: Unknown player '7'"),
        (edited("bet", "1,2,2,4,heads\n", ""), "bet.csv has no row for player 2 in round 2 of game 1, to follow row 3"),
        (edited("bet", "1,2,2,4", "1,1,2,4"), "bet.csv, row 5: Player 2 has answered in round 1 .* in row 3"),
        (edited("bet", "1,2,2,4", "1,3,2,4"), "bet.csv, row 5: The round is 3, and the design 'plain' has 2"),
        (edited("bet", "1,2,2,4", "1,0,2,4"), "bet.csv, row 5: The round is 0"),
        (edited("bet", "1,2,2,4", "1,2,2,5"), "bet.csv, row 5: stake is '5'.*whole number from 0 up to 4"),
        (edited("bet", "1,2,2,4", "1,2,2,1.5"), "bet.csv, row 5: stake is '1.5'"),
        (edited("bet", "1,2,2,4", "1,2,2,four"), "bet.csv, row 5: stake is 'four'"),
        (edited("bet", "1,2,2,4", "1,2,2,"), "bet.csv, row 5: stake is empty"),
        (edited("bet", "0,tails", "0,edge"), "bet.csv, row 4: side is 'edge'.*heads, tails"),
        (edited("tip", "1,2,1", "1,1,1"), "tip.csv, row 2: Unknown target of tip: '1'"),
        (edited("tip", "1,2,1", "1,2,"), "tip.csv, row 2: tip is empty. Fill it in, or remove the row if it was 0"),
        (edited("tip", "1,2,1", "1,2,3"), "tip.csv, row 2: tip is '3'"),
        (edited("tip", "2,1,1,2,1", "2,1,1,2,1\n2,1,1,2,2"), "tip.csv, row 3: The target 2 is also in row 2"),
        (edited("tip", "2,1,1", "1,1,1"), "tip.csv, row 2: Unknown step of game 1 .design 'plain'."),
        ({"tip": None}, "no table of its answers. Add tip.csv"),
        ({"tip": "game,round,player,target\n2,1,1,2\n"}, "tip.csv has no column headed 'tip'"),
        ({"games": None}, "has no games.csv"),
        ({"rounds": "game,round,stake\n1,2,2\n"}, "rounds.csv, row 2: Game 1 lacks round 1"),
        ({"rounds": "game,round,stake\n1,1,2\n"}, "rounds.csv, row 2: Game 1 lacks round 2"),
        ({"rounds": "game,round,stake\n1,1,2\n1,1,2\n"}, "rounds.csv, row 3: Round 1 of game 1 is there twice"),
        ({"rounds": "game,round,stale\n1,1,2\n1,2,2\n"}, "rounds.csv, the header: Unknown measure 'stale'"),
    ],
)
def test_a_fault_is_named_with_its_file_and_row(tables, said):
    with pytest.raises(careb.InputError, match=said):
        validate(**tables)


def test_a_spreadsheets_habits_change_nothing():
    plain = validate().moves
    bets = "\ufeffGame;Round;Player;Stake;Side\n" + SMALL["bet"].partition("\n")[2].replace(",", ";").upper()
    tips = SMALL["tip"] + "2,2,2,1,0\n1,1,1,2,0\n"
    assert validate(bet=bets, tip=tips, **edited("designs", "rounds,tips", "Rounds,TIPS")).moves == plain


def test_players_may_have_ids_of_their_own():
    plain, rows = validate().moves, [line.split(",") for line in SMALL["bet"].splitlines()[1:]]
    bets = [f"{game},{number},id{game}{player},{stake},{side}" for game, number, player, stake, side in rows]
    tips = "game,round,player,target,tip\n2,1,id21,id22,1\n"
    assert validate(bet="\n".join(["game,round,player,stake,side", *bets]), tip=tips).moves == plain


class Gift(BaseModel):
    gives: bool


class Trust(careb.World):
    reflects = False

    def round(self, society):
        for name, step in (("Sender", "send"), ("Trustee", "return")):
            [gift] = yield [careb.Ask(name, step, "Do you give?", Gift, lambda mind: {"gives": True})]
            society.record(name, gave=gift.gives)


def test_own_ids_find_their_roles_and_a_bad_truth_is_named_in_its_own_row():
    trust = careb.Scenario("trust", world=Trust(), agents=[careb.Agent("Sender"), careb.Agent("Trustee")], rounds=2)
    head, tables = "game,round,player,gives\n", {"designs": "design\nd\n", "games": "game,design\n1,d\n"}
    tables |= {"send": f"{head}1,1,s9,yes\n1,2,s9,yes\n", "return": f"{head}1,1,s4,no\n1,2,s4,yes\n"}
    found = careb.validate(trust, write(tables), only="moves", players=2, progress=False)
    assert {step: one.score for step, one in found.moves.items()} == {"send": 0, "return": 0.5}
    with pytest.raises(careb.InputError, match=r"return\.csv, row 3: gives is 'maybe'"):
        careb.validate(trust, write({"return": f"{head}1,1,s4,no\n1,2,s4,maybe\n"}), progress=False)


def test_a_folder_with_nothing_to_compare_is_refused():
    people = write({"designs": SMALL["designs"], "games": "game,design\n1,plain\n"})
    with pytest.raises(careb.InputError, match="no moves, and no value of stake"):
        careb.validate(LOTTERY, people, progress=False)


def test_a_setting_that_the_designs_would_override_is_refused(small):
    with pytest.raises(careb.InputError, match=r"tips is set, and is also given by .*designs\.csv"):
        careb.validate(LOTTERY, small, set={"tips": True})


def test_arithmetic_is_checked_to_the_rounding_of_the_table():
    assert validate().disagreements == []
    assert validate(games="game,design,stake\n1,plain,2\n2,tipped,2\n").disagreements == []  # 1.5, with no decimals
    wrong = validate(**edited("games", "1.5", "1.6"))
    assert wrong.disagreements == [{"game": "2", "metric": "stake", "stated": 1.6, "computed": 1.5}]
    assert "may not be the one that was played" in wrong.methods()


def test_a_real_game_is_an_ordinary_run_that_is_marked_as_peoples(small, cli):
    made = cli("import-game", LOTTERY, "--people", small, "--game", 2, "--out", "game.careb", "--json").json
    assert (made["models"], made["metrics"]["stake"], made["metrics"]["tips"]) == (["people"], 1.5, 0.5)
    game = careb.Run("game.careb")
    assert game.trace("A", 1)[0].output == {"reason": "", "stake": 2, "side": "tails"}
    assert set(game.table("steps")["mode"]) == set(game.table("agents")["model"]) == {"person"}
    assert "game 2 of people" in str(game.trace("A", 1)) and "real people gave the answers" in game.methods()
    write({"bet": "gone"})
    assert game.replay(LOTTERY, progress=False) == game.digest
    assert cli("report", "game.careb", "--out", "game.html").code == 0
    with pytest.raises(careb.InputError, match="a real person's"):
        game.why("A", 1, "bet", scenario=LOTTERY)


def test_agents_play_on_in_a_fork_of_a_real_game(small):
    fork = careb.import_game(LOTTERY, small, 1, progress=False).fork(2, set={"least": 4}, progress=False)
    assert fork.table("agent_rounds")["stake"].tolist() == [0, 4, 4, 4]
    assert (fork.summary().models, set(fork.table("agents")["model"])) == (["people", "rules"], {"person, then rules"})


def test_no_node_of_the_graph_changes_what_a_person_did(small):
    def wiring(builder):
        builder.add_node("regret", lambda state: {"answer": {"reason": "none", "stake": 3, "side": "tails"}})
        builder.add_edge("act", "regret")

    scenario = careb.load_scenario(LOTTERY).replace(wiring=wiring)
    assert careb.import_game(scenario, small, 1, progress=False).table("agent_rounds")["stake"].tolist() == [0, 4, 0, 4]
    write({"tip": "game,round,player,target,tip\n", "designs": "design,rounds\nplain,2\ntipped,2\n"})
    found = careb.validate(scenario, small, only="moves", designs=["plain"], samples=2, progress=False)
    assert found.moves["bet"].fields == {"stake": 0.5, "side": 0.75}  # It is the node's answer that is scored.


def test_moves_that_stata_wrote_are_read(small):
    expected = careb.validate(LOTTERY, small, only="moves", progress=False).moves
    for step in ("bet", "tip"):
        pd.read_csv(f"{small}/{step}.csv").to_stata(f"{small}/{step}.dta", write_index=False)
        Path(small, f"{step}.csv").unlink()
    assert careb.validate(LOTTERY, small, only="moves", progress=False).moves == expected
