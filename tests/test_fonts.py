"""Figures draw Chinese names with a font of the system's, or say once that there is none."""

import io
import os
import subprocess
import sys

import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font

import careb
from careb import Agent, Study
from careb.worlds import Village
from tests.studies.conftest import no_figures  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error")


def has_chinese(path):
    try:
        return FT2Font(path).get_char_index(ord("李"))
    except RuntimeError:
        return False


@pytest.fixture(scope="module", autouse=True)
def chinese_font():
    if not any(map(has_chinese, findSystemFonts())):
        message = "no Chinese font: install one, such as fonts-wqy-microhei"
        (pytest.fail if os.environ.get("CAREB_TEST_REQUIRE_ALL") else pytest.skip)(message)


def hamlet(name):
    agents = [Agent(f"{name}明", group=name), Agent("Bo", group=name), Agent("Dana")]
    return careb.load_scenario("hamlet", rounds=1).replace(agents=agents)


def saved(figure, kind):
    figure.savefig(file := io.BytesIO(), format=kind, dpi=50)
    return file.getvalue()


def assert_drawn(figure, caplog):
    """Matplotlib warns of a glyph that it lacks, logs a weight that it lacks, and names in a PDF each font it used."""
    settings = dict(matplotlib.rcParams.copy())
    assert saved(figure, "png").startswith(b"\x89PNG")
    assert b"LastResort" not in saved(figure, "pdf")
    assert caplog.text == "" and dict(matplotlib.rcParams.copy()) == settings


class Harvest(Village):
    def round(self, society):
        yield from super().round(society)
        society.record("Bo", 收成=1.5)  # A number, whose name stands on a colour bar.


@pytest.mark.parametrize("own_axes", [False, True], ids=["careb's figure", "the user's axes"])
def test_a_runs_figures(own_axes, caplog):
    run, families = careb.run(hamlet("李").replace(world=Harvest())), list(matplotlib.rcParams["font.family"])
    for draw in (
        lambda ax: run.plot("utility", by="group", ax=ax),
        lambda ax: run.plot_network(ax=ax),
        lambda ax: run.plot_network(by="收成", ax=ax),
    ):
        assert_drawn(draw(Figure().subplots() if own_axes else None), caplog)
    assert matplotlib.rcParams["font.family"] == families


def test_two_names_look_different():
    """Boxes would be alike, and the rest of the picture is."""
    pictures = []
    for name in ("李", "李", "王"):
        alone = careb.load_scenario("hamlet", rounds=1).replace(agents=[Agent(name)])
        pictures.append(saved(careb.run(alone).plot_network(), "png"))
    assert pictures[0] == pictures[1] != pictures[2]


class Charted(Village):
    def measure_study(self, arms):
        figure = Figure(figsize=(2, 2))
        figure.subplots().bar(list(arms), 1)
        return {"bars": figure}


@pytest.mark.slow
def test_a_studys_figures_and_its_worlds(caplog):
    metrics = {"效用": lambda run: run.rounds}  # A title, which is bold.
    study = Study(hamlet("李"), arms={"旱灾": {"productivity": 0.3}}, metrics=metrics, seeds=1)
    results = study.run("study", workers=1)
    assert_drawn(results.plot(), caplog)
    assert_drawn(results.plot("utility", ax=Figure().subplots()), caplog)
    assert_drawn(results.analyses()["utility-by-group"], caplog)

    own = study.replace(scenario=hamlet("李").replace(world=Charted())).run("own", workers=1)
    assert list(own.analyses()) == ["bars"], "a warning as it was stored would have failed the hook"


SCRIPT = """
import careb
from matplotlib.figure import Figure

run = careb.run(careb.load_scenario("hamlet", rounds=1).replace(agents=[careb.Agent("李明")]), progress=False)
run.plot("utility", by="agent").savefig("own.png", dpi=30)
run.plot_network(ax=Figure().subplots()).savefig("given.pdf")
"""


@pytest.mark.slow
def test_one_sentence_asks_for_a_font_and_installing_it_is_enough(tmp_path):
    def complaints(**more):
        environment = os.environ | {"MPLCONFIGDIR": str(tmp_path), **more}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr.splitlines()

    [sentence] = complaints(MPL_IGNORE_SYSTEM_FONTS="1")
    assert "install one that does, such as Noto Sans CJK" in sentence
    assert b"LastResort" in (tmp_path / "given.pdf").read_bytes()

    [stale] = tmp_path.glob("fontlist*.json")
    assert complaints() == [] and b"LastResort" not in (tmp_path / "given.pdf").read_bytes()
    assert not any(path in stale.read_text() for path in findSystemFonts())
