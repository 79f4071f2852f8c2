"""Sweeps, on a world whose response is known: the score is a + 10 b + 100 a b, plus the seed's luck."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from careb import InputError, Results, Study, arms, load_scenario
from careb.viewer.site import Site
from tests.studies.conftest import DICE, go, stamps

TABLE = """
def scenario(height: float = 1, size: int = 1, unused=0):
    agents = [Agent("An"), *(Agent(f"P{n}") for n in range(1, size))]
    return Scenario("table", world=Dice(a=round(2 * height)), agents=agents, rounds=2)
"""


@pytest.fixture
def table():
    Path("table.py").write_text(DICE + TABLE)
    return "table.py"


def test_one_command_draws_the_known_curves(cli, suite):
    suite('arms=arms.sweep(scenario, a=[2, 0, 0.5], b=[0, 1]), metrics="score", seeds=4')
    printed = cli("ablate", "suite.py", "--out", "s", "--workers", 1)
    assert printed.code == 0 and "Response to a" in printed.out
    assert Path("s/tables/curves.png").read_bytes()[1:4] == b"PNG"
    Path("dice.py").unlink()
    results = Results("s")
    runs, points = results.runs(), pd.read_csv("s/tables/curves.csv")
    assert len(runs) == 6 * 4 and runs["a"].dtype == float and runs["b"].dtype == int  # The baseline is a point.
    luck = runs[runs["arm"] == "baseline"]["score"]
    half = stats.t.ppf(0.975, 3) * luck.std() / 2
    assert points[["x", "series", "n"]].values.tolist() == [[a, b, 4] for b in (0, 1) for a in (0, 0.5, 2)]
    assert points["mean"].tolist() == approx(luck.mean() + np.array([0, 0.5, 2, 10, 60.5, 212]))
    assert (points["high"] - points["mean"]).tolist() == approx([half] * 6) and half > 0.01

    [panel] = results.plot().axes
    assert [line.get_xdata().tolist() for line in panel.lines] == [[0, 0.5, 2]] * 2
    assert [y for line in panel.lines for y in line.get_ydata()] == approx(points["mean"].tolist())
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["0", "1"]
    shown = json.loads(Site([Path("s")]).get(("index",)))["study"]["curves"]
    assert [point["low"] for point in shown] == approx(points["low"].tolist())


def test_a_yes_or_no_has_wilsons_interval(dice, no_figures):
    study = Study(dice, arms=arms.sweep(dice, a=[0, 1]), metrics={"won": lambda run: run.metric("score") >= 1}, seeds=4)
    never, always = study.run("s", workers=1).summary().curves
    reach = 1.96**2 / (4 + 1.96**2)
    assert [never.low, never.high, always.low, always.high] == approx([0, reach, 1 - reach, 1], abs=1e-4)


@pytest.mark.parametrize("kind", ["file", "loaded", "function"])
def test_an_argument_is_swept_whatever_names_the_function(table, kind, no_figures, cli):
    function = {}
    exec(Path(table).read_text(), function)
    source = {"file": table, "loaded": load_scenario(table), "function": function["scenario"]}[kind]
    made = arms.sweep(source, height=np.array([1, 1.1, 3]), b=[0, 1])
    assert [(point.scenario.world.a, point.scenario.world.b) for point in made.values()] == [
        (a, b) for b in (0, 1) for a in (2, 2, 6)
    ]
    if kind != "function":
        results = go(Study(load_scenario(table), arms=made, metrics="score", seeds=1))
        assert results.runs()["height"].tolist() == [1, 1.1, 3] * 2  # 1 is the baseline, and 1.1 its twin.
        assert cli("replay", results.run("height 3, b 1", 1).path, "--scenario", table).code == 0


def test_what_was_changed_after_loading_stays(table):
    town = load_scenario("town", size=6, rounds=3).without("ethics").set(sub_rounds=1)
    for size, point in zip((4, 9), arms.sweep(town, size=[4, 9]).values(), strict=True):
        arm = point.scenario
        assert (len(arm.agents), arm.rounds, arm.off, arm.world.sub_rounds) == (size, 3, ("ethics",), 1)
    tall = arms.sweep(load_scenario(table, size=3, b=5), height=[2, 3])["height 3"].scenario
    assert (tall.world.a, tall.world.b, len(tall.agents)) == (6, 5, 3)
    with pytest.raises(InputError, match=r"world\.a, which was also changed after table\.py was loaded"):
        arms.sweep(load_scenario(table, a=9), height=[2, 3])
    Path(table).unlink()
    assert arms.sweep(tall, b=[1, 2])["b 2"].scenario.world.b == 2
    with pytest.raises(InputError, match="give its function"):
        arms.sweep(tall, height=[1, 2])


def test_a_curve_may_be_for_text_or_a_module(hamlet):
    assert [p.scenario.off for p in arms.sweep(hamlet, memory=["1", "2"], ethics=[True, False]).values()] == [
        *[()] * 2,
        *[("ethics",)] * 2,
    ]
    assert list(arms.sweep("dilemma", rounds=range(2, 4), opponent="always-defect")) == [
        "rounds 2, opponent always-defect",
        "rounds 3, opponent always-defect",
    ]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"a": [1, 1.0]}, "a 1 more than once"),
        ({"a": [1, float("nan")]}, "finite"),
        ({"a": [1, None]}, "along numbers"),
        ({"a": ["low", "high"]}, "second keyword"),
        ({"breaks": [True, False]}, "along numbers"),
        ({"a": [1]}, "two or more"),
        ({"a": 1}, "two or more"),
        ({"a": [1, 2], "b": []}, "list of values of b"),
        ({"hieght": [1, 2]}, "Unknown setting 'hieght'"),
        ({"rounds": [0, 1]}, "at rounds 0"),
        ({"size": [1, 1.5]}, "at size 1.5"),
        ({"seed": [1, 2]}, "column 'seed'"),
        ({"a": range(1001)}, "over 1,000"),
        ({}, "one keyword"),
        ({"a": [1, 2], "b": [1, 2], "size": [1, 2]}, "given 3"),
    ],
)
def test_bad_values_are_refused_with_the_cause(table, values, cause):
    with pytest.raises(InputError, match=cause):
        arms.sweep(load_scenario(table), **values)


@pytest.mark.parametrize(
    ("sweep", "more", "flags", "cause"),
    [
        ("a=[1, 2]", "", ["--set", "world.a=3"], "varies world.a, so --set"),
        ("height=[1, 2]", "", ["--set", "height=3"], "varies height, so --set"),
        ("height=[1, 2]", "", ["--set", "a=3"], "varies a, so --set"),
        ("rounds=[1, 3]", "", ["--rounds", 2], "--rounds cannot"),
        ("a=[1, 2]", ", blocks={'a': [3, 4]}", [], "cannot also be a block"),
        ("unused=[1, 2]", "", [], "Every value of unused gives the same"),
    ],
)
def test_nothing_may_flatten_a_curve(cli, suite, table, sweep, more, flags, cause):
    suite(f"arms=arms.sweep(scenario, {sweep}){more}", "import careb\nscenario = careb.load_scenario('table.py')")
    refused = cli("ablate", "suite.py", "--out", "s", *flags)
    assert refused.code == 2 and cause in " ".join(refused.err.split()) and not Path("s").exists()


def test_a_sweep_gains_points_and_marks_those_that_failed(dice, no_figures):
    def study(values):
        made = arms.sweep(lambda a: dice.set(a=a, breaks=a == 3), a=values)
        return Study(dice, arms=made | {"other": {"b": 1}}, metrics="score", seeds=2)

    assert go(study([1, 2])).runs()["a"].isna().tolist() == [True, False, False, True] * 2
    before = stamps()
    points = go(study([0, 1, 2, 3])).summary().curves
    assert [(p.x, p.arm, p.n, p.withheld) for p in points] == [
        (0, "baseline", 2, False),
        (1, "a 1", 2, False),
        (2, "a 2", 2, False),
        (3, "a 3", 0, True),
    ]
    assert before.items() < stamps().items()
    assert len(Results("s").plot().axes[0].lines) == 2


def test_pooled_tables_are_the_runs_own_rows(dice, no_figures, cli):
    named = arms.sweep(lambda eyes: dice.set(a=eyes), eyes=[1, 2])  # The world also records "eyes".
    grid = arms.factorial(dice, memory=[3, 4], max_ties=[1, 2])
    blocks = {"b": [0, 1]}
    results = go(Study(dice, arms=named | grid | {"broken": {"breaks": True}}, blocks=blocks, metrics="score", seeds=1))
    with pytest.warns(UserWarning, match="leave out 2 unfinished or failed runs"):
        pooled = results.table("agent_rounds")
    assert list(pooled) == [
        "arm",
        "seed",
        "memory",
        "max_ties",
        "eyes",
        "b",
        "round",
        "agent",
        "group",
        "score",
        "run_eyes",
    ]
    assert len(pooled) == 7 * 2 * 2 and {"eyes", "run_eyes"} < set(results.runs())
    rows = pooled[(pooled["eyes"] == 2) & (pooled["b"] == "1")]
    own = results.run("eyes 2", 1, b=1).table("agent_rounds")
    assert rows[["score", "run_eyes"]].values.tolist() == own[["score", "eyes"]].values.tolist()
    assert set(pooled[pooled["memory"] == "4"]["arm"]) == {"memory 4, max_ties 1", "memory 4, max_ties 2"}

    assert "leave out 2" in cli("export", "s", "--out", "r").err and not Path("r/steps.csv.gz").exists()
    assert pd.read_csv("r/agent_rounds.csv")["score"].tolist() == approx(pooled["score"].tolist())
    assert cli("export", "s", "--out", "r", "--table", "steps").code == 0
    steps = pd.read_csv("r/steps.csv.gz")
    assert [json.loads(output)["eyes"] for output in steps["output"]] == pooled["run_eyes"].tolist()
    assert "Did you mean" in cli("export", "s", "--out", "r", "--table", "step").err
    assert cli("export", results.run("baseline", 1).path, "--out", "one", "--table", "steps").code == 2


def test_a_missing_or_swapped_file_is_never_pooled(dice, no_figures, cli):
    results = go(Study(dice, arms={"more": {"a": 1}}, metrics="score", seeds=1))
    assert list(results.table("calls"))[:3] == ["arm", "seed", "round"] and results.table("calls").empty
    shutil.copy("s/runs/baseline.1.careb", "s/runs/more.1.careb")
    with pytest.raises(InputError, match="is not the run that the study made"):
        results.table("rounds")
    Path("s/runs/more.1.careb").unlink()
    assert "pooled tables are left out" in cli("export", "s", "--out", "r").err and Path("r/runs.csv").exists()
