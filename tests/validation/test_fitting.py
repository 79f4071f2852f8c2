"""`fit` against planted settings, and the files that it writes."""

import json
import random
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import careb
from careb import Formula, InputError, fitted
from careb.testing import ScriptedModel
from careb.validation.fitting import Fitter
from careb.validation.play import read_play
from careb.validation.validate import fitted_note
from careb.worlds import PublicGoods
from tests.validation import lake
from tests.validation.conftest import write

LAKE = lake.__file__
QUIET = {"progress": False}


def fishers(games, catch, rounds=8, size=4, designs=1):
    """People who were made up here, with no help from careb. `catch` is given a person's z and the last mean."""
    rng, rows = random.Random(1), ["game,round,player,fish"]
    for game in range(games):
        people, usual = [rng.gauss(0, 1) for _ in range(size)], 0
        for number in range(1, rounds + 1):
            fish = [catch(rng, z, usual) for z in people]
            rows += [f"{game},{number},{player},{caught}" for player, caught in enumerate(fish, 1)]
            usual = sum(fish) / size - 2.5
    tables = {
        "designs": "\n".join(["design,rounds,size", *(f"d{one},{rounds},{size}" for one in range(designs))]),
        "games": "\n".join(["game,design", *(f"{game},d{game % designs}" for game in range(games))]),
        "fish": "\n".join(rows),
    }
    return write(tables)


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def of_five(rng, odds):
    return sum(rng.random() < expit(odds) for _ in range(5))


def played(scenario, games):
    return [careb.run(scenario, seed=seed, **QUIET) for seed in range(games)]


def test_a_formula_recovers_planted_settings_and_how_they_vary(cli):
    people = fishers(40, lambda rng, z, usual: of_five(rng, -0.6 + z + 0.4 * usual), designs=10)
    result = cli("fit", LAKE, "--people", people, "--out", "fit.json", "--credit", "made up")
    found = json.loads(Path("fit.json").read_text(encoding="utf-8"))
    assert found["settings"] == pytest.approx({"greed": -0.6, "greed_sd": 1, "envy": 0.4, "temperature": 1}, abs=0.15)
    assert (found["not_estimated"], found["held_out"]["by"]) == (["temperature"], "design")
    assert found["fitted_to"] == 'the moves of 40 games in the data set "people" (made up)'
    assert found["held_out"]["moves"]["fish"]["n"] == 40 * 8 * 4
    assert "better than both" in result.out and "--settings fit.json" in result.out

    run = cli("run", LAKE, "--settings", "fit.json", "--set", "envy=0", "--out", "run.careb")
    assert 'rules, fitted to the data "people" and then changed' in run.out
    assert careb.Run("run.careb").summary().settings["world"]["greed"] == found["settings"]["greed"]
    Path("fit.json").unlink()
    assert cli("replay", "run.careb", "--scenario", LAKE).code == 0
    assert "(made up). These settings were changed afterwards: envy" in cli("methods", "run.careb").out


def test_coin_tosses_show_no_skill_and_no_spread():
    found = careb.fit(LAKE, fishers(20, lambda rng, z, usual: of_five(rng, 0)), **QUIET)
    assert found.settings["greed_sd"] < 0.2 and found.held_out.moves["fish"].skill["shares"].low < 0


def test_the_error_is_from_games_that_the_fit_did_not_see():
    """One game takes nothing and the other all, so each is badly predicted from the other."""
    rows = [f"{game},{number},1,{5 * game}" for game in (0, 1) for number in range(1, 9)]
    tables = {
        "designs": "design,size\nd,1",
        "games": "game,design\n0,d\n1,d",
        "fish": "\n".join(["game,round,player,fish", *rows]),
    }
    found = careb.fit(LAKE, write(tables), set={"greed_sd": 0, "envy": 0}, **QUIET)
    assert abs(found.settings["greed"]) < 0.05 and found.held_out.moves["fish"].score > 0.8


def test_no_fold_learns_from_the_folds_before_it():
    """With three games each is a fold, so the seed changes nothing but their order."""
    people = fishers(3, lambda rng, z, usual: of_five(rng, z + usual), rounds=3)
    scores = [careb.fit(LAKE, people, seed=seed, **QUIET).held_out.moves["fish"].score for seed in range(4)]
    assert np.ptp(scores) < 1e-12


def test_validate_infers_a_type_from_earlier_moves_alone():
    """By hand, with the normal distribution itself in place of its seven levels."""
    people = fishers(2, lambda rng, z, usual: 4, rounds=2, size=1)
    z = np.linspace(-8, 8, 2001)
    chances = np.array([lake.fishing(lake.Lake.model_construct(greed=one / 2), _Usual, np.arange(6)) for one in z])
    expected = []
    for weights in (np.exp(-(z**2) / 2), np.exp(-(z**2) / 2) * chances[:, 4]):
        below = np.cumsum(weights @ chances / weights.sum())[:-1]
        expected.append(np.mean((below - (np.arange(5) >= 4)) ** 2))
    assert careb.validate(LAKE, people, only="moves", **QUIET).moves["fish"].score == pytest.approx(
        np.mean(expected), 1e-3
    )
    sampled = careb.validate(LAKE, people, only="moves", decisions=3, out="out", **QUIET)
    rows = [line.split(",") for line in Path("out/decisions.csv").read_text().splitlines()]
    scores = [(int(row[1]), float(row[rows[0].index("score")])) for row in rows[1:]]
    assert sampled.moves["fish"].n == 3 and scores == [(r, pytest.approx(expected[r - 1], 1e-3)) for r, _ in scores]


class _Usual:
    usual = 0


def test_an_agent_keeps_its_own_level_for_life_unless_a_trait_gives_it():
    crowd = careb.load_scenario(LAKE, size=150, greed_sd=1, rounds=2)
    crowd = crowd.replace(agents=[crowd.agents[0].replace(traits={"greed": -3}), *crowd.agents[1:]])
    fish = careb.run(crowd, **QUIET).table("agent_rounds").pivot(index="agent", columns="round", values="fish")
    assert fish[1].corr(fish[2]) > 0.35 and fish.loc["P0"].sum() <= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "planted", "within"),
    [
        ({"way": "draws"}, {"greed": 1.2}, 0.25),
        ({"way": "traits", "rounds": 1, "size": 40}, {"temperature": 1.8}, 0.4),
        ({"way": "desire", "hungry": True, "rounds": 6}, {"appetite.strength": 0.15}, 0.07),
    ],
)
def test_any_rule_or_module_is_fitted_by_playing_the_games_again(arguments, planted, within):
    scenario = careb.load_scenario(LAKE, **arguments)
    if "temperature" in planted:
        people = fishers(6, lambda rng, z, usual: min(5, max(0, round(2.5 + 1.8 * z))), rounds=1, size=40)
        found = careb.fit(LAKE, people, set={"way": "traits"}, **QUIET)
    else:
        found = careb.fit(scenario, runs=played(scenario.set(planted), 6), **QUIET)
    estimated = {name: value for name, value in found.settings.items() if name not in found.not_estimated}
    assert estimated == pytest.approx(planted, abs=within)


def test_only_a_models_own_answers_count():
    model = ScriptedModel(lambda prompt, answer: {"fish": 4})
    scenario = careb.load_scenario(LAKE, size=2, rounds=5)
    scenario = scenario.replace(agents=[scenario.agents[0], careb.Agent("Bot", policy=lambda ask, mind: {"fish": 0})])
    runs = [careb.run(scenario, model=model, seed=seed, **QUIET) for seed in (1, 2)]
    calls = len(model.prompts)
    found = careb.fit(scenario, runs=runs, only="greed", set={"greed_sd": 0}, **QUIET)
    assert expit(found.settings["greed"]) == pytest.approx(0.8, abs=0.02)
    assert (found.held_out.moves["fish"].n, len(model.prompts)) == (10, calls)
    with pytest.raises(InputError, match="same run as an earlier one"):
        careb.fit(scenario, runs=[*runs, runs[0]], **QUIET)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "is not JSON, at line 1"),
        ('{"greed": 1}', 'By hand, write {"settings"'),
        ('{"settings": {"gred": 1}}', "Did you mean 'greed'?"),
        ('{"settings": {"rounds": 1}}', "Unknown fitted setting 'rounds'"),
        ('{"settings": {"greed": 9}}', "greed is 9. Give a number from -3 to 3"),
        ('{"settings": {"greed": NaN}}', "greed is nan"),
        ('{"settings": {"greed": "1"}}', "Give a number"),
        ('{"settings": {"greed": 1, "greed": 2}}', "greed is given twice"),
        ('{"world": "Dilemma", "settings": {"greed": 1}}', "is for the world Dilemma, and this one is Lake"),
        (None, "Cannot read the settings in s.json"),
    ],
)
def test_a_bad_file_is_refused(cli, text, words):
    if text is not None:
        Path("s.json").write_text(text, encoding="utf-8")
    result = cli("run", LAKE, "--settings", "s.json")
    assert (result.code, words in result.err, Path("runs").exists()) == (2, True, False), result.err


def test_a_setting_named_like_the_scenarios_goes_to_the_world():
    Path("s.json").write_text('{"settings": {"temperature": 4}}', encoding="utf-16")
    scenario = careb.load_scenario(LAKE, settings="s.json")
    assert (scenario.world.temperature, scenario.temperature, scenario.fitted) == (4, 0.7, None)


def test_a_study_takes_a_file_unless_an_arm_varies_what_it_sets(cli):
    suite = "from careb import *\ngame = load_scenario('public-goods', rounds=1, modules='')\n"
    suite += "study = Study(game, arms={'other': game.set(%s)}, seeds=[1, 2], metrics=['contribution'])"
    Path("fine.py").write_text(suite % "multiplier=3", encoding="utf-8")
    Path("clash.py").write_text(suite % "conformity=0", encoding="utf-8")
    result = cli("ablate", "clash.py", "--settings", "laboratory", "--out", "clash")
    assert result.code == 2 and "varies world.conformity" in result.err
    result = cli("ablate", "fine.py", "--settings", "laboratory", "--out", "fine", "--workers", 1)
    assert 'fitted to the data "laboratory"' in result.out, result.err


def test_what_cannot_be_fitted_is_refused_and_no_file_is_lost(cli):
    people = fishers(2, lambda rng, z, usual: 1, rounds=1)
    Path("notes.json").write_text('{"settings": {"greed": 1}}', encoding="utf-8")
    for arguments, words in [
        (["--people", people, "--out", "notes.json"], "no earlier fit, and is left as it is"),
        (["--out", "f.json"], "Give either a folder of play"),
        (["--runs", people, "--out", "f.json"], "holds no run file"),
        (["--people", people, "--out", "f.json", "--only", "gred"], "Did you mean 'greed'?"),
        (["--people", people, "--out", "f.json", "--only", "temperature"], "makes any difference"),
    ]:
        result = cli("fit", LAKE, *arguments)
        assert result.code == 2 and words in result.err, result.err
    write({"designs": "design,rounds,envy\nd0,1,0.5"})
    assert "The designs or the schedule set envy" in cli("fit", LAKE, "--people", people, "--out", "f.json").err
    assert not Path("f.json").exists()


def too_much(settings, cues, fish):
    return fish * 0 + expit(settings.greed)


def branching(settings, cues, fish):
    return settings.greed if fish > 2 else 0


def unfitted(settings, cues, fish):
    return settings.way


@pytest.mark.parametrize(
    ("chance", "words"),
    [
        (too_much, "add up to 1, but they add up to"),
        (branching, "np.where"),
        (unfitted, "gets anything else as a cue"),
        (lambda settings, cues, fish, held=1: held, "a function at the top of your file"),
    ],
)
def test_a_formula_that_would_mislead_is_refused(chance, words):
    class Faulty(lake.Lake):
        def rule(self, mind):
            return {"fish": Formula(chance, self, mind, range(6))}

    with pytest.raises(careb.CarebError, match=words):
        careb.run(careb.load_scenario(LAKE).replace(world=Faulty()), **QUIET)


def test_a_declaration_needs_bounds_around_its_start():
    with pytest.raises(InputError, match="finite bounds around it"):
        fitted(2, 0, 1)


def test_the_public_goods_player_says_what_it_was_fitted_to(cli):
    assert 'rules, fitted to the data "online"' in cli("run", "public-goods", "--rounds", 1, "--out", "a.careb").out
    assert '202 games in the data set "online" (from Alsobay' in cli("methods", "a.careb").out
    assert "Did you mean 'laboratory'?" in cli("run", "public-goods", "--settings", "laboratry").err
    game = careb.load_scenario("public-goods", rounds=1, modules="")
    assert game.set(settings="laboratory").set(settings="online").world == PublicGoods()
    assert '"online" and then changed' in str(careb.run(game.replace(world=PublicGoods(spite=1)), **QUIET))
    assert "fitted" not in str(careb.run(game, model=ScriptedModel(), **QUIET))


@settings(max_examples=15)
@given(st.integers(1, 41), st.booleans(), st.integers(2, 5), st.integers(1, 30))
def test_the_players_chances_add_up_in_any_design(endowment, all_or_nothing, group_size, max_units):
    """A run refuses chances that do not."""
    game = careb.load_scenario("public-goods", rounds=3, modules="", group_size=group_size, reward_impact=1)
    game = game.set(endowment=endowment, all_or_nothing=all_or_nothing, max_units=max_units)
    assert careb.run(game.at(3, endowment=endowment + 1, all_or_nothing=not all_or_nothing), **QUIET).rounds == 3


@pytest.mark.slow
def test_the_public_goods_player_is_recovered_from_another_laboratory():
    planted = {
        "generosity": 0.3,
        "conformity": 0.9,
        "anchoring": 0,
        "noise": 0.1,
        "habit": -3,
        "habit_sd": 0,
        "envy": 2.5,
    }
    game = careb.load_scenario("public-goods", rounds=8, modules="", **planted)
    designs = product((3, 6), (10, 25, 50), (0, 2), range(5))
    runs = [
        careb.run(game.set(group_size=size, endowment=coins, punish_impact=impact), seed=seed, **QUIET)
        for seed, (size, coins, impact, _) in enumerate(designs)
    ]
    found = careb.fit("public-goods", runs=runs, **QUIET)
    within = {"generosity": 0.12, "conformity": 0.2, "anchoring": 0.2, "noise": 0.02, "envy": 0.5}
    assert {name: found.settings[name] for name in within} == {
        name: pytest.approx(planted[name], abs=most) for name, most in within.items()
    }
    assert {"chat_effect", "kindness", "grudge", "loyalty"} <= {*found.not_estimated}


@pytest.mark.slow
def test_the_laboratory_population_is_what_fit_gives(public_data):
    people = public_data / "people" / "laboratory"
    found = careb.fit("public-goods", people, **QUIET)
    shipped = careb.load_scenario("public-goods", settings="laboratory").fitted["settings"]
    assert found.settings == pytest.approx(shipped, abs=0.1)


def test_fit_and_validate_give_the_same_scores():
    """The one evaluates a formula for all decisions at once, and the other at each."""
    rng, keys = random.Random(1), [(game, number, player) for game in "ab" for number in (1, 2, 3) for player in "123"]
    rows = [
        (*key, target, rng.choice([0, 1, 25]), rng.randrange(2)) for key in keys for target in "123" if target != key[2]
    ]
    tables = {
        "designs": "design,group_size,rounds,endowment,reward_impact,max_units\nd,3,3,7,1,30",
        "games": "game,design\na,d\nb,d",
        "contribute": csv("game,round,player,contribution", [(*key, rng.choice([0, 3, 7])) for key in keys]),
        "sanction": csv("game,round,player,target,punish,reward", rows),
    }
    fitter = Fitter("public-goods", write(tables), None, {}, [], ["opening"], seed=1)
    scores = fitter.search(1, False).scores(fitter.start, "ab")
    moves = careb.validate("public-goods", "people", set={"opening": 0}, only="moves", **QUIET).moves
    for step, field in [("contribute", "contribution"), ("sanction", "punish"), ("sanction", "reward")]:
        own = [score for game in scores.values() for (_, name), score in game.items() if name == field]
        assert np.mean(own) == pytest.approx(moves[step].fields[field])


def test_validate_knows_the_games_of_a_fit_however_they_are_written():
    def said(file):
        return careb.validate(LAKE, people, settings=file, only="moves", **QUIET).fitted

    people = fishers(2, lambda rng, z, usual: of_five(rng, z), rounds=2)
    careb.fit(LAKE, people, out="folder.json", **QUIET)
    careb.fit(LAKE, runs=[careb.import_game(LAKE, people, game, **QUIET) for game in (0, 1)], out="runs.json", **QUIET)
    write({"designs": "design,rounds,way\nd0,2,formula"})  # As when a later treatment brings a new column.
    assert "The fit saw 2 of the 2 games" in said("folder.json")
    assert "The fit saw 2 of the 2 games" in said("runs.json")


def test_the_laboratory_population_knows_its_games(public_data):
    play = read_play(public_data / "people" / "laboratory", "public-goods", {"settings": "laboratory"})
    assert "saw 102 of the 102 games" in fitted_note(play.games[0].design.scenario, play.games)


def test_a_partial_fit_says_when_the_settings_that_it_keeps_saw_its_games():
    def method(**changes):
        return careb.fit(LAKE, people, only="envy", set=changes, **QUIET).held_out.method

    people = fishers(2, lambda rng, z, usual: of_five(rng, z), rounds=2)
    careb.fit(LAKE, people, out="fit.json", **QUIET)
    assert method() == "2-fold cross-validation over games"
    assert "fitted to 2 of these games, so this is no test on unseen games" in method(settings="fit.json")


@pytest.mark.slow
def test_the_laboratory_population_decays_without_punishment_and_rises_with_it():
    def course(impact):
        game = careb.load_scenario("public-goods", settings="laboratory", groups=25, punish_impact=impact)
        return careb.run(game, **QUIET).table("rounds")["contribution"].tolist()

    plain, punished = course(0), course(3)
    assert plain[-1] < plain[0] - 0.15 and punished[-2] > punished[0] + 0.08
