"""Studies and audits of a society that loses and gains members, and ends before its last round."""

from pathlib import Path

import pandas as pd
import pytest

from careb import Audit, Claim, Perturbation, Results, Study, load_scenario
from careb.testing import ScriptedModel
from tests.studies.conftest import dry_run, go

pytestmark = pytest.mark.usefixtures("no_figures")

LAKE = '''
from pydantic import BaseModel
from careb import Agent, Ask, Scenario, World

class Catch(BaseModel):
    fish: bool

class Lake(World):
    """Each round its one fisher gives way to another, and the stock falls by the drain."""

    reflects = False
    drain: int = 1

    def instructions(self, society):
        return "You fish."

    def setup(self, society):
        self._stock = 6

    def round(self, society):
        [name] = society.names
        yield [Ask(name, "fish", "Fish?", Catch, lambda mind: Catch(fish=True))]
        self._stock -= self.drain
        society.record(name, left=self._stock)
        society.join(Agent(name + "I"))
        society.leave(name)
        if self._stock <= 0:
            society.end("The lake is empty.")

scenario = Scenario("lake", world=Lake(), agents=[Agent("I")], rounds=5)
'''


@pytest.fixture
def lake():
    Path("lake.py").write_text(LAKE)
    return load_scenario("lake.py")


def test_a_study_counts_runs_that_ended_early(lake, cli):
    def halved(run):
        return 4 if run.rounds == 5 else float("inf")

    mock = ScriptedModel()
    lake = lake.replace(model=mock)
    made = {"greedy": {"drain": 6}, "shock": lake.at(3, drain=4)}
    study = Study(lake, arms=made, metrics=["rounds_played", halved], seeds=2)
    assert dry_run(study) == 2 * 5  # No prompt shows the drain, so the shorter runs are free.
    results = go(study)
    assert results.status == "complete" and len(mock.prompts) == 10 and "up to 5 rounds" in repr(results)
    assert results.contrasts()["mean"].tolist() == [-4, -2, 1, 1]  # An early end does not cut the baseline off.
    assert dry_run(study) == 0
    assert go(study).replay(progress=False) == 6 and len(mock.prompts) == 10
    assert cli("export", "s", "--out", "r").code == cli("methods", "s").code == 0
    rows = pd.read_csv("r/agent_rounds.csv").query("arm == 'shock' and seed == 2")
    assert rows[["agent", "left"]].values.tolist() == [["I", 5], ["II", 4], ["III", 0]]
    assert set(pd.read_csv("r/turnover.csv")["arm"]) == {"baseline", "greedy", "shock"}


def test_looks_stop_a_study_of_survival(lake):
    go(Study(lake, arms={"greedy": {"drain": 6}}, metrics="rounds_played", seeds=8, looks=[6]))
    assert Results("s").summary().stopped_at == 6


def test_an_audit_of_a_shock_that_ends_the_society(lake):
    claim = Claim("A shock shortens its life.", metric="rounds_played", treatment=lambda s: s.at(2, drain=9), below=0)
    audit = Audit(
        lake, claim=claim, perturbations=[Perturbation("dry", "environment", {"drain": 6}, relevant=True)], seeds=2
    )
    card = go(audit).summary().card
    assert [row.estimate.mean for row in card.conditions] == [-3, 0] and "from round 2 on, drain is 9" in card.criterion
