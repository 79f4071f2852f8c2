import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from careb import load_scenario
from careb.engine.estimate import Counter
from careb.studies.plan import Invocation
from careb.studies.runner import estimate_study

DICE = '''
import os
from pydantic import BaseModel, Field
from careb import Agent, Ask, Event, Scenario, World

class Throw(BaseModel):
    eyes: int = Field(ge=1, le=6)

class Dice(World):
    """One call a round. The score is a + 10 b + 100 a b, plus luck that depends on the seed alone."""

    reflects = False
    a: float = 0
    b: float = 0
    breaks: bool = False
    dies: str = ""

    def instructions(self, society):
        return "You play dice."

    def round(self, society):
        luck = society.rng("luck").random()
        if self.breaks:
            raise ValueError("the die rolled away")
        if self.dies and not os.path.exists(self.dies):
            open(self.dies, "w").close()
            os._exit(1)
        [throw] = yield [Ask("An", "throw", "Throw.", Throw, lambda mind: Throw(eyes=mind.rng.randint(1, 6)))]
        society.emit(Event("An", "throw", f"threw {throw.eyes}"))
        society.record("An", score=self.a + 10 * self.b + 100 * self.a * self.b + luck, eyes=throw.eyes)

scenario = Scenario("dice", world=Dice(), agents=[Agent("An")], rounds=2)
'''


@pytest.fixture
def dice():
    Path("dice.py").write_text(DICE)
    yield load_scenario("dice.py")
    sys.modules.pop("dice", None)


@pytest.fixture
def suite(dice):
    """Writes suite.py, which imports the dice from the file beside it."""

    def write(arguments='arms={"more": {"a": 1}}, metrics=["score"], seeds=2', above=""):
        imports = "from careb import Study, arms\nfrom dice import scenario\n"
        Path("suite.py").write_text(f"{imports}{above}\nstudy = Study(scenario, {arguments})\n")
        return "suite.py"

    return write


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than these studies do. test_output.py draws."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def go(study, out="s", **options):
    return study.run(out, **{"workers": 1, "progress": False} | options)


def dry_run(study, out="s"):
    """How many calls are missing, as `--dry-run` counts them. Only the command offers that, and only for a file."""
    return estimate_study(study._plan(Invocation(Path(out))), Counter(), None)[0].calls


def digests(results):
    return {(run["arm"], run["seed"]): run["digest"] for run in results.summary()["runs"]}


def stamps(folder="s"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder, "runs").glob("*.careb")}
