"""Replay confirms what a reviewer reads, and says what it could not."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import careb
from careb import CarebError, Question
from careb.cli import main
from careb.testing import ScriptedModel
from tests.studies.conftest import DICE

SUITE = f"""{DICE}
import pandas as pd
from careb import Question, Study
from careb.testing import ScriptedModel

class Counted(Dice):
    def measure_run(self, tables):
        return {{**super().measure_run(tables), "throws": len(tables.events)}}

    def measure_study(self, arms):
        return {{"sizes": pd.DataFrame({{"size": [len(runs) + 0.5 for runs in arms.values()]}})}}

metrics = ["score", ("half", lambda run: 0.5), ("luck", Question("How lucky are you?", scale=(1, 5)))]
counted = scenario.replace(world=Counted(), model=ScriptedModel(), rounds=1)
study = Study(counted, arms={{"more": {{"a": 0.125}}}}, metrics=metrics, seeds=2)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replayed")
    (folder / "suite.py").write_text(SUITE)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match=r"^0$"):
        patch.setattr(Figure, "savefig", lambda *_, **__: None)
        main(["ablate", str(folder / "suite.py"), "--out", str(folder / "s"), "--workers", "1"])
    return folder


@pytest.fixture
def replay(original, cli):
    shutil.copytree(original, ".", dirs_exist_ok=True)
    return lambda *flags: cli("replay", "s", "--scenario", "suite.py", *flags)


def edit(path, pattern, replacement):
    text, changes = re.subn(pattern, replacement, Path(path).read_text(), count=1)
    assert changes
    Path(path).write_text(text)


def execute(path, sql):
    with closing(sqlite3.connect(path)) as file, file:
        assert file.execute(sql).rowcount


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "named"),
    [
        ("tables/contrasts.csv", "unclear", "higher", "contrasts.csv"),
        pytest.param("tables/contrasts.csv", r"0\.12[45]", "0.126", "contrasts.csv", marks=pytest.mark.slow),
        pytest.param("tables/runs.csv", r"more,2.*\n", "", "runs.csv", marks=pytest.mark.slow),
        ("tables/tables.md", "unclear", "higher", "tables.md"),
        pytest.param("tables/tables.tex", "2 seeds", "20 seeds", "tables.tex", marks=pytest.mark.slow),
        ("analyses.json", r"2\.5", "3.5", "analyses.json"),
        pytest.param("measures.json", r'"eyes": .*\n', "", "eyes is now", marks=pytest.mark.slow),
        pytest.param(
            "measures.json", r'"invalid": 0,', "", "not the run that the study measured", marks=pytest.mark.slow
        ),
        pytest.param(
            "measures.json", '"complete"', '"failed"', "is not what the study's runs give", marks=pytest.mark.slow
        ),
    ],
)
def test_an_edited_file_is_named(replay, file, pattern, replacement, named):
    edit(f"s/{file}", pattern, replacement)
    caught = replay()
    assert caught.code == 1 and named in " ".join(caught.err.split())


def test_figures_rounding_and_line_ends_are_no_alarm(replay):
    Path("s/tables/forest.png").write_bytes(b"drawn elsewhere")
    edit("s/tables/runs.csv", r"(\.\d{12})\d+", r"\g<1>7")
    for path in map(Path, ("s/tables/arms.csv", "s/tables/tables.md")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    figures, inputs = replay("--json").json["not_checked"]
    assert "forest.png" in figures and "stored input" in inputs


@pytest.mark.slow
def test_an_earlier_releases_tables_are_left_unchecked_where_they_differ(replay):
    edit("s/tables/contrasts.csv", "unclear", "higher")
    edit("s/measures.json", re.escape(careb.__version__), "0.2.0")
    assert replay().code == 1  # The manifest shows that this release made the study.
    edit("s/manifest.json", re.escape(careb.__version__), "0.2.0")
    done = replay()
    assert done.code == 0 and re.search(r"Not checked: tables that careb 0.2.0 wrote.*contrasts.csv", done.out, re.S)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("derived SET value = json_set(value, '$.value.throws[1]', 'Wins')", "your measure_run"),
        ("inquiries SET value = json_set(value, '$.answer', 6) WHERE kind = 'interview'", "An's stored answer"),
    ],
)
def test_an_edited_result_in_one_of_its_runs_is_named(replay, change, named):
    execute("s/runs/more.2.careb", f"UPDATE {change}")
    caught = replay()
    assert caught.code == 1 and named in caught.err and "(more, seed 2)" in caught.err


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE inquiries SET value = json_set(value, '$.causes[0].matters', json('true')) WHERE kind = 'why'",
        "UPDATE inquiries SET value = json_set(value, '$.text', 'Do you lie?') WHERE kind = 'interview'",
        "UPDATE inquiries SET value = json_set(value, '$.answer', 'I lied.') WHERE kind = 'interview'",
        "DELETE FROM inquiry_calls WHERE step LIKE 'why%'",
    ],
)
def test_what_was_asked_of_a_run_is_confirmed(change, capsys):
    result = careb.run(careb.load_scenario("dilemma", rounds=1), model=ScriptedModel(), out="r.careb")
    result.why("Robin", 1, samples=1)
    result.interview(['Is "all" wéll?\nSay.', Question("Again?", choices=[1, 2])])
    result.interview(Question("Sure?", scale=(1, 5)), model="random")
    assert careb.Run("r.careb").replay() and "did not check 2 answers that no model gave" in capsys.readouterr().err
    execute("r.careb", change)
    with pytest.raises(CarebError, match="is not what"):
        careb.Run("r.careb").replay()
