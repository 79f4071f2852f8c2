"""What later releases must keep: the public names and arguments, and the files that this one wrote."""

import shutil

import pytest

import careb
from tests.conftest import ROOT

PACKAGES = ("careb", "careb.worlds", "careb.cognition", "careb.metrics", "careb.arms", "careb.perturb", "careb.testing")
DATA = ROOT / "tests" / "data"


@pytest.fixture
def stored():
    """Written by careb 0.1.0, in format 1. Never write them again; a new format gets a folder of its own."""
    return shutil.copytree(DATA / "format-1", "stored")


def test_a_run_of_format_1_opens_whole(stored, cli):
    result = careb.Run(f"{stored}/hamlet.careb")
    assert (result.status, result.rounds, result.digest[:16]) == ("complete", 2, "cae54245e1637d0a")
    assert result.metric("utility") == pytest.approx(0.644769537)
    assert result.summary()["calls"]["total"] == 30
    assert "You are An." in result.trace("An", 2).text(prompts=True)
    for command in (["replay"], ["export", "--out", "tables"], ["report", "--out", "report.html"], ["analyze"]):
        assert cli(command[0], result.path, *command[1:]).code == 0


def test_a_study_of_format_1_opens_whole(stored, cli):
    shown = cli("replay", f"{stored}/audit", "--json").json
    assert (shown["status"], shown["verdict"], len(shown["runs"])) == ("complete", "inconclusive", 4)
    assert shown["contrasts"][0]["mean"] == pytest.approx(0.25)
    assert cli("report", f"{stored}/audit", "--out", "report.html").code == 0
