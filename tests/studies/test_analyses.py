"""A user's world makes tables and figures of a study, through the hook that the built-in worlds use."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

import careb
from careb import InputError, Results, Study
from careb.testing import ScriptedModel
from tests.studies.conftest import go

BLOCKS = {"b": [0, 1]}
SUITE = """
import pandas as pd
from matplotlib.figure import Figure
from careb import Study
from dice import Dice, scenario

class Charted(Dice):
    def measure_study(self, arms):
        rows = [(arm, run.metric("score")) for arm, runs in arms.items() for run in runs]
        scores = pd.DataFrame(rows, columns=["arm", "score"]).groupby("arm", sort=False).min() // 1
        scores["gap"] = float("nan")
        scores.attrs["note"] = "Rounded down."
        figure = Figure(figsize=(3, 2))
        figure.subplots().bar(range(len(scores)), scores["score"])
        return RESULT

arms = {"=more $x^$": {"a": 1}}
study = Study(scenario.replace(world=Charted()), arms=arms, blocks=BLOCKS, metrics=["score"], seeds=1)
"""


@pytest.fixture
def ablate(dice, cli):
    def run(result='{"scores": scores, "bars": figure}', blocks=BLOCKS):
        Path("suite.py").write_text(SUITE.replace("RESULT", result).replace("BLOCKS", repr(blocks)))
        done = cli("ablate", "suite.py", "--out", "s", "--workers", 1)
        assert done.code == 0, done.err
        Path("suite.py").unlink()
        sys.modules.pop("suite", None)

    return run


def test_they_are_read_and_exported_without_the_code(ablate, cli):
    ablate()
    found = Results("s").analyses()
    expected = {"baseline, 0": 0, "baseline, 1": 10, "=more $x^$, 0": 1, "=more $x^$, 1": 111}
    assert dict(zip(found["scores"]["arm"], found["scores"]["score"], strict=True)) == expected
    assert found["scores"]["gap"].isna().all()
    assert found["bars"].axes[0].images[0].get_array().std() > 0

    assert [cli("export", "s", "--out", "paper").code for _ in range(2)] == [0, 0]
    assert pd.read_csv("paper/table-scores.csv")["arm"].tolist()[-1] == "'=more $x^$, 1"
    assert Path("paper/figure-bars.png").read_bytes().startswith(b"\x89PNG")
    assert Path("paper/figure-bars.pdf").read_bytes().startswith(b"%PDF")
    assert "| 10.000 | n/a |\n\nRounded down." in Path("paper/analyses.md").read_text()
    assert r"Scores: =more \$x\textasciicircum{}\$, 1" in Path("paper/analyses.tex").read_text()


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (suite.py, line 15)"),
        ("scores", "should give a dict"),
        ('{"My scores": scores}', "small letters"),
        ('{"bars": figure.axes[0]}', "is a Axes, and should be a DataFrame or a Matplotlib figure"),
    ],
)
@pytest.mark.usefixtures("no_figures")
def test_a_slip_loses_nothing_and_is_named(ablate, cli, result, cause):
    ablate(result, blocks={})
    exported = cli("export", "s", "--out", "paper")
    assert (exported.code, cause in exported.err, Path("paper/contrasts.csv").exists()) == (0, True, True)
    with pytest.raises(InputError, match="Your measure_study failed"):
        Results("s").analyses()
    ablate('{"scores": scores}', blocks={})
    assert list(Results("s").analyses()) == ["scores"]


@pytest.mark.usefixtures("no_figures")
def test_stored_ones_that_are_stale_or_damaged_are_refused(ablate):
    ablate('{"scores": scores}')
    path = Path("s/analyses.json")
    stored = json.loads(path.read_text())
    for change, cause in [
        ({"digests": stored["digests"][:2]}, "older than the study's runs"),
        ({"tables": {"a/b": stored["tables"]["scores"]}}, "damaged"),
        ({"figures": {"bars": ["AAAA", "AAAA"]}}, "damaged"),
    ]:
        path.write_text(json.dumps(stored | change))
        with pytest.raises(InputError, match=cause):
            Results("s").analyses()


@pytest.mark.usefixtures("no_figures")
def test_a_world_without_the_hook_has_none(dice):
    results = go(Study(dice, arms={"more": {"a": 1}}, seeds=1))
    assert results.analyses() == {} and not Path("s/analyses.json").exists()


@pytest.mark.usefixtures("no_figures")
def test_an_arm_that_failed_or_is_another_world_is_left_out_and_a_lost_run_is_named(hamlet):
    garbled = hamlet.set(model=ScriptedModel(lambda prompt, answer: "no"), rounds=1)
    arms = {"garbled": garbled, "game": careb.load_scenario("dilemma", rounds=1)}
    results = go(Study(hamlet, arms=arms, metrics=["utility"], seeds=1), fallback="rules", attempts=1)
    found = results.analyses()
    assert set(found["agents"]["arm"]) == {"baseline"}
    assert "from 1 of 3 runs; left out for failures: garbled" in found["utility-by-group"].texts[-1].get_text()

    Path("s/runs/baseline.1.careb").unlink()
    with pytest.warns(UserWarning, match="baseline.1.careb is missing"):
        assert Path("paper/runs.csv") in results.export("paper")
