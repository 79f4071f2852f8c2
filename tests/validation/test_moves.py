"""The next move, against hand-worked scores and planted truths."""

from itertools import product

import numpy as np
import pytest

import careb
from careb.stats.groups import ratio_of_sums
from careb.validation.answers import Scale
from careb.validation.moves import Move, gains, scored_moves, step_scores
from careb.validation.play import Place
from careb.validation.scores import brier_score, ranked_probability_score
from tests.validation.conftest import LOTTERY, made_up, write


def moves(people, style="even", **more):
    return careb.validate(LOTTERY, people, only="moves", set={"style": style}, progress=False, **more).moves


def test_scores_worked_by_hand():
    # The cumulative chances 0.2 and 0.7 stand against 0 and 1, over steps of 1 and 3.
    assert ranked_probability_score([0.2, 0.5, 0.3], 1, [0, 1, 4]) == pytest.approx((0.04 + 3 * 0.09) / 4)
    assert ranked_probability_score([[1, 0], [1, 0]], [1, 0], [5, 10], span=20).tolist() == [0.25, 0]
    assert brier_score([0.7, 0.3], 0) == pytest.approx(0.09)
    assert brier_score([0.5, 0.25, 0.25], 2) == pytest.approx((0.25 + 0.0625 + 0.5625) / 2)


@pytest.mark.parametrize("size", [2, 3])
def test_the_mean_score_of_all_samples_is_that_of_their_distribution(size):
    chances, values = np.array([0.2, 0.5, 0.3]), [0, 1, 4]
    draws = [(np.eye(3)[list(draw)], chances[list(draw)].prod()) for draw in product(range(3), repeat=size)]
    ranked = sum(chance * ranked_probability_score(draw, 1, values, sampled=True) for draw, chance in draws)
    brier = sum(chance * brier_score(draw, 1, sampled=True) for draw, chance in draws)
    assert (ranked, brier) == pytest.approx((0.0775, 0.19))


def test_a_small_folder_worked_by_hand(small):
    found = moves(small)
    bet, tip = found["bet"], found["tip"]
    # An even stake scores 0.3 against 0 or 4, and 0.1 against 2. People staked 2 three times in eight.
    assert (bet.n, bet.fields) == (8, pytest.approx({"stake": 0.225, "side": 0.25}))
    assert bet.score == pytest.approx(0.2375)
    # Game 1 is predicted by stakes of 0, 2, 2, 2 and tails; game 2 by 0, 0, 4, 4 and heads three times in four.
    stakes = 2 * 0.28125 + 2 * 0.53125 + 4 * 0.25
    assert bet.baselines["shares"] == pytest.approx((stakes + 3 + 4 * 0.5625) / 16)
    # In round 1 the shares stand in. In round 2 one side changed, and one stake moved by half of the range.
    first = 0.28125 + 0.53125 + 2 + 2 * 0.25 + 2 * 0.5625
    assert bet.baselines["last_move"] == pytest.approx((first + 1 + 0.5) / 16)
    assert bet.skill["shares"].skill == pytest.approx(1 - bet.score / bet.baselines["shares"])
    assert (tip.n, tip.games, tip.score, tip.low) == (4, 1, 0.25, None)


def test_in_a_single_game_everyones_shares_are_the_other_peoples():
    """A blind guess in their place would make any mind look skilled."""
    bets = "game,round,player,stake,side\n1,1,A,0,heads\n1,1,B,0,heads\n1,2,A,0,heads\n1,2,B,4,heads\n"
    people = write({"designs": "design\nonly\n", "games": "game,design\n1,only\n", "bet": bets})
    # A's two stakes score 0.25 each by B's shares, and B's score 0 and 1 by A's. Every side is foreseen.
    assert moves(people)["bet"].baselines["shares"] == pytest.approx(1.5 / 8)


def test_a_rule_that_only_draws_scores_as_its_distribution_does():
    people = made_up(6, 20)
    exact, sampled = moves(people)["bet"], moves(people, "tosses", samples=3)["bet"]
    assert sampled.score == pytest.approx(exact.score, abs=0.025)  # The plain score of 3 samples is 0.075 too high.


def test_a_mind_sees_neither_the_answer_nor_a_simultaneous_one():
    """Both people always bet alike, so a glimpse of either's bet would score 0."""
    peeker = moves(made_up(6, 10), "peeks")["bet"]
    assert peeker.fields["stake"] > 0.3 and peeker.fields["side"] > 0.4
    assert peeker.skill["shares"].high < 0
    steady = moves(made_up(6, 10, lambda rng, game, number: game % 5), "peeks")["bet"]
    assert steady.fields["stake"] < 0.03  # It does see earlier rounds.


def test_there_is_no_skill_where_moves_are_coin_tosses():
    found = moves(made_up(8, 10))["bet"]
    assert found.skill["shares"].low < 0 < found.skill["shares"].high
    assert found.verdict == "not shown to beat both"


def tossed(rng, games, size):
    """A mind that knows that the coin is fair, beside people who toss it."""
    coin, people, scores = Scale(False, choices=(0, 1)), {}, {}
    for game in map(str, range(games)):
        places = [Place(number, "A", "toss", 1) for number in range(size)]
        people[game] = [Move(place, "side", coin, (int(rng.integers(2)),), ((),)) for place in places]
        scores[game] = {(place, "side"): 0.25 for place in places}
    return step_scores(scored_moves(people, scores))["toss"]


@pytest.mark.slow
@pytest.mark.parametrize("games", [3, 30])
def test_knowing_the_true_shares_is_not_taken_for_skill(games):
    rng = np.random.default_rng(0)
    assert sum((tossed(rng, games, 8).skill["shares"].low or 0) > 0 for _ in range(150)) <= 6


def test_an_interval_of_skill_ends_at_a_perfect_score():
    rng = np.random.default_rng(0)
    assert max(tossed(rng, 2, 8).skill["shares"].high or 0 for _ in range(10)) == 1


def test_a_few_games_that_agree_give_no_certainty():
    assert ratio_of_sums([1] * 5, [2] * 5, [4] * 5) == (0.5, None, None)
    assert ratio_of_sums([1] * 6, [2] * 6, [4] * 6) == (0.5, 0.5, 0.5)  # A sign test's p is then 1 in 32.


def test_an_interval_holds_only_scores_that_are_possible():
    def table(scale, *scores):
        place = Place(1, "A", "bid", 1)
        people = {game: [Move(place, "bid", scale, (bid,), ((),))] for bid, game in enumerate("ab")}
        return scored_moves(people, {game: {(place, "bid"): one} for game, one in zip("ab", scores, strict=True)})

    bounded = Scale(True, 0, 1)
    found = step_scores(table(bounded, 0.1, 0.9))["bid"]
    assert (found.low, found.score, found.high) == (0, 0.5, 1)
    assert gains(table(bounded, 0.1, 0.9), table(bounded, 0.9, 0.1))["bid"] == (0, -1, 1)
    # Where a number has no bounds, a mind can miss by more than people's whole range.
    assert step_scores(table(Scale(True), 4, 6))["bid"].high == pytest.approx(5 + 12.706, abs=0.001)


@pytest.mark.parametrize("games", [2, 4, 12, 50])
def test_intervals_cover_at_their_stated_rate(games):
    """Games differ in their level and, threefold, in their size."""
    rng, covered = np.random.default_rng(games), 0
    for _ in range(1000):
        sizes = rng.integers(20, 60, games)
        found = ratio_of_sums(sizes * rng.beta(3, 12, games), sizes, sizes)
        covered += found.low < 0.2 < found.high
    assert 925 <= covered <= 975


def test_intervals_allow_for_a_few_games_far_out():
    """As with sanctions, which a few groups use far more than the rest. Student's interval covers 87% here."""
    rng, ones = np.random.default_rng(0), np.ones(20)
    found = [ratio_of_sums(rng.lognormal(-0.5, 1, 20), ones, ones) for _ in range(1000)]
    assert sum(one.low < 1 < one.high for one in found) >= 910


def test_a_sample_has_its_size_and_the_same_baselines():
    people = made_up(5, 4)
    assert [(one.n, one.games) for one in moves(people, games=2).values()] == [(16, 2)]
    assert (moves(people, players=1)["bet"].n, moves(people, decisions=7)["bet"].n) == (4, 7)
    assert moves(people, "tosses", decisions=40) == moves(people, "tosses")
    with pytest.raises(careb.InputError, match="seeds would have no effect"):
        moves(people, seeds=3)


def test_without_says_what_modules_add():
    """People answer the other's last stake in kind, as a mind does only if it has come to regard the other."""
    stakes = {0: [4, 4, 4], 1: [0, 0, 0]}
    people = made_up(6, 3, lambda rng, game, number: stakes[game % 2][number - 1])
    scenario = careb.load_scenario(LOTTERY, style="feels", modules="empathy")
    found = careb.validate(scenario, people, without="empathy", only="moves", progress=False)
    [added] = found.added
    assert added.without == found.moves["bet"].score
    assert added.gain == pytest.approx(0.5 * 2 / 3 / 2) and added.low > 0  # Half the range, after round 1, in 1 field.
    idle = careb.validate(scenario.set(style="even"), people, without="empathy", only="moves", progress=False)
    assert "adds nothing" in str(idle)


@pytest.mark.slow
def test_the_dilemma_beside_real_pairs(public_data):
    folder = public_data / "people" / "pairs"
    found = careb.validate("dilemma", folder, seeds=3, samples=2, progress=False)
    rows = np.genfromtxt(folder / "move.csv", str, delimiter=",", skip_header=1)
    kind = (rows[:, 3] == "cooperate").reshape(46, 100, 2)
    changed = (kind[:, 1:] != kind[:, :-1]).mean()
    assert found.moves["move"].baselines["last_move"] == pytest.approx(changed, abs=0.002)
    assert (found.moves["move"].n, found.disagreements) == (9200, [])
    assert found.play[0].people == pytest.approx(kind.mean()) and found.moves["move"].skill["shares"].low > 0


def test_a_distribution_is_drawn_from_in_a_run():
    stakes = careb.run(careb.load_scenario(LOTTERY, least=3, rounds=40), progress=False).table("agent_rounds")["stake"]
    assert set(stakes) == {3, 4} and 3.3 < stakes.mean() < 3.7
    with pytest.raises(careb.InputError, match="weights from 0 up"):
        careb.Distribution({"a": 0})


def test_a_step_that_comes_again_in_a_round_is_told_by_its_turn():
    class Twice(type(careb.load_scenario(LOTTERY).world)):
        def round(self, society):
            for _ in range(2):
                yield from super().round(society)

    scenario = careb.Scenario("twice", world=Twice(style="echo"), agents=[careb.Agent("A")], rounds=1)
    bets = "game,round,player,turn,stake,side\n1,1,A,2,3,heads\n1,1,A,1,4,heads\n"
    people = write({"designs": "design\nonly\n", "games": "game,design\n1,only\n", "bet": bets})
    assert careb.validate(scenario, people, only="moves").moves["bet"].fields["stake"] == pytest.approx(0.275)


@pytest.mark.slow
def test_results_say_whether_the_fit_saw_these_games():
    def folder(name, games):
        """Each game has its own run of cooperation."""
        rows = [
            f"{g},{n},{p},{'cooperate' if n <= g else 'defect'}" for g in games for n in range(1, 7) for p in (1, 2)
        ]
        tables = {"designs": "design,rounds\nsix,6\n", "games": "game,design\n" + "\n".join(f"{g},six" for g in games)}
        return write(tables | {"move": "\n".join(["game,round,player,action", *rows])}, name)

    def said(people):
        return careb.validate("dilemma", people, settings="fit.json", only="moves", progress=False).fitted

    careb.fit("dilemma", folder("first", [1, 2, 3]), out="fit.json", progress=False)
    assert "The fit saw 2 of the 3 games" in said(folder("renamed", [2, 3, 4]))
    assert "None of the games" in said(folder("first", [4, 5]))
