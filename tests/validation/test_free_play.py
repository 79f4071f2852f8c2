"""Free play, its intervals, and the folder of results."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import careb
from careb.metrics import Reference
from careb.stats.groups import contrast, means
from tests.validation.conftest import LOTTERY, write

LOW, HIGH = [1.0, 2.5, 2.0, 3.0, 1.5], [3.9, 4.0, 3.8, 4.0, 3.8]


@pytest.fixture
def totals():
    """Games with no moves."""
    rows = [
        f"{name}{n},{name},{stake}" for name, some in (("low", LOW), ("high", HIGH)) for n, stake in enumerate(some)
    ]
    tables = {"designs": "design,least\nhigh,4\nlow,0\n", "games": "\n".join(["game,design,stake", *rows])}
    return write(tables | {"rounds": "game,round,stake\nlow0,1,0.5\nlow0,2,1.5\nlow1,1,2.5\nlow1,2,2.5\n"})


def test_differences_errors_and_effects_worked_by_hand(totals):
    found = careb.validate(LOTTERY, totals, seeds=6, progress=False)
    high, low = found.play
    assert (found.moves, high.agents, high.games, high.runs) == ({}, 4, 5, 6)
    assert (high.people, low.people) == pytest.approx((3.9, 2))
    # The agents never vary there, and so are allowed the spread that they show over all designs.
    assert high.low < 0.1 - 2.776 * 0.1 / 5**0.5
    [error], [effect], [course] = found.errors, found.effects, found.course
    assert error.rmse == pytest.approx(((0.1**2 + (low.agents - 2) ** 2) / 2) ** 0.5)
    assert (error.people_sampling, error.one_mean) == pytest.approx((((0.625 + 0.01) / 5 / 2) ** 0.5, 1.9))
    assert (effect.setting, effect.pairs) == ("least", [["low", "high"]])
    assert (effect.people, effect.agents) == pytest.approx((1.9, 4 - low.agents))
    assert (course.design, course.people) == ("low", [1.5, 2.0])


def test_an_effect_reads_an_empty_cell_as_the_scenarios_value_and_uses_every_control():
    designs = "design,rounds,least\nusual,,0\nshort,1,\nbrief,1,0\n"  # The scenario has 2 rounds, and a least of 0.
    people = write({"designs": designs, "games": "game,design,stake\n1,usual,4\n2,short,1\n3,brief,2\n"})
    [effect] = careb.validate(LOTTERY, people, seeds=1, progress=False).effects
    assert (effect.setting, effect.pairs, effect.people) == ("rounds", [["short", "usual"], ["brief", "usual"]], 2.5)


def test_agents_are_equivalent_only_within_a_margin(totals):
    def verdict(**more):
        return careb.validate(LOTTERY, totals, seeds=8, designs=["high"], progress=False, **more).play[0].verdict

    assert [verdict(), verdict(margins={"stake": 0.1}), verdict(margins={"stake": 0.5})] == [
        "unclear",
        "unclear",
        "equivalent",
    ]
    write({"designs": "design,least\nhigh,0\nlow,0\n"})
    assert verdict(margins={"stake": 0.5}) == "lower"


def test_the_interval_is_welchs():
    cells = means({"low": LOW, "high": HIGH})
    welch = stats.ttest_ind(HIGH, LOW, equal_var=False).confidence_interval()
    assert contrast([(1, cells["high"]), (-1, cells["low"])]) == pytest.approx((1.9, *welch))
    assert contrast([(1, means({"alone": [1]})["alone"]), (-1, cells["low"])]) == (-1, None, None)


@pytest.mark.parametrize(("games", "others"), [(2, 0), (5, 0), (20, 0), (1, 8)])
def test_intervals_of_differences_cover_at_their_stated_rate(games, others):
    """People vary three times as much as agents. A design with one game borrows the spread of others with two."""
    rng, covered = np.random.default_rng(games), 0
    for _ in range(600):
        people = means({"this": rng.normal(0, 3, games)} | {n: rng.normal(n, 3, 2) for n in range(others)})
        found = contrast([(1, means({"this": rng.normal(1, 1, 10)})["this"]), (-1, people["this"])])
        covered += found.low < 1 < found.high
    assert 0.925 <= covered / 600 <= 0.995


def test_a_world_may_declare_its_reference():
    class Known(type(careb.load_scenario(LOTTERY).world)):
        reference = Reference(
            name="two towns",
            credit="Made up for a test.",
            measure="stake",
            designs={"high": {"least": 4}},
            games={"high": {"East": [3, 4], "West": [2, 3]}},
        )

    found = careb.validate(careb.Scenario("known", world=Known(), agents=[careb.Agent("A")], rounds=2), seeds=2)
    assert (found.play[0].people, found.play[0].agents, found.course[0].people) == (3, 4, [2.5, 3.5])
    assert "Made up for a test." in found.methods()
    with pytest.raises(careb.InputError, match=r"Lottery has no reference.*--people"):
        careb.validate(LOTTERY)


def test_the_command_its_keys_and_its_folder(small, cli, rough_figures):
    command = ("validate", LOTTERY, "--people", small, "--out", "out", "--seeds", 2)
    printed = cli(*command, "--json").json
    assert printed["moves"]["bet"].keys() >= {"n", "score", "low", "high", "baselines"}
    assert printed["play"][0].keys() >= {"design", "metric", "people", "agents", "low", "high"}
    assert json.loads(Path("out/validation.json").read_text()) == printed == cli("show", "out", "--json").json
    assert "## Methods" in Path("out/summary.md").read_text()
    assert cli("methods", "out").out.startswith("Agents of the scenario lottery")
    assert "out is a validation" in cli("export", "out", "--out", "tables").err
    assert {"course.png", "designs.png", "moves.png", "play.csv"} <= {path.name for path in Path("out").iterdir()}
    assert cli("replay", "out", "--scenario", LOTTERY).code == 0
    assert "--scenario FILE" in cli("replay", "out").err
    assert "holds something else" in cli(*command, "--set", "style=echo").err
    write({"games": "game,design,stake\n1,plain,3\n2,tipped,1.5\n"})
    assert cli("replay", "out", "--scenario", LOTTERY).code == 1


@pytest.mark.slow
def test_processes_give_the_same_results_and_a_smaller_job_leaves_no_old_file(small):
    found = careb.validate(LOTTERY, small, seeds=3, workers=2, out="out", progress=False)
    assert found == careb.validate(LOTTERY, small, seeds=3, workers=1, progress=False)
    careb.validate(LOTTERY, small, only="moves", out="out", progress=False)
    assert not {"play.csv", "course.png"} & {path.name for path in Path("out").iterdir()}
    write({"bet": Path(small, "bet.csv").read_text().replace("1,2,2,4", "1,2,2,5")})
    with pytest.raises(careb.InputError, match="row 5"):
        careb.validate(LOTTERY, small, workers=2, progress=False)
