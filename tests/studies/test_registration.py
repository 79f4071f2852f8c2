"""What is registered cannot be changed by the back door, and a refused command registers nothing."""

from pathlib import Path

import pytest

import careb
from careb import Audit, Claim, InputError, Study, perturb

pytestmark = pytest.mark.usefixtures("no_figures")


def test_redefining_a_primary_metric_is_refused(dice):
    def audit(scale):
        claim = Claim("Rich.", metric=("wealth", lambda run: scale * run.metric("score")), above=100)
        changes = perturb.design("environment", relevant=False, a=1)
        return Audit(dice, claim=claim, perturbations=changes, seeds=2).run("audit", workers=1, progress=False)

    assert audit(1).verdict == "not-supported"
    with pytest.raises(InputError, match="The primary metric wealth gave"):
        audit(1000)
    assert careb.Results("audit").verdict == audit(1).verdict == "not-supported"


def test_seeds_added_by_a_refused_command_are_not_registered(cli):
    suite = (
        "from careb import *\n"
        "class Mine(World):\n"
        "    rate: int = 1\n"
        "    def round(self, society):\n"
        "        society.record(size=self.rate * 10)\n"
        "        yield []\n"
        "scenario = Scenario('x', world=Mine(), agents=[Agent('An')], rounds=1)\n"
        "study = Study(scenario, arms={'more': {'rate': 2}}, seeds=2)\n"
    )
    Path("suite.py").write_text(suite)
    assert cli("ablate", "suite.py", "--out", "study", "--workers", 1).code == 0
    Path("suite.py").write_text(suite.replace("* 10", "* 1000"))
    assert cli("ablate", "suite.py", "--out", "study", "--workers", 1, "--seeds", 3).code == 2
    shown = cli("show", "study", "--json").json
    assert (shown["status"], shown["seeds"], shown["changes"]) == ("complete", [1, 2], [])


def test_a_missing_key_leaves_no_folder(hamlet):
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        Study(hamlet, arms={"short": {"sub_rounds": 1}}, seeds=2).run("study", model="openai:any", progress=False)
    assert not list(Path().iterdir())
