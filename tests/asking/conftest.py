import sys
from pathlib import Path

import pytest

from tests.studies.conftest import no_figures  # noqa: F401

WELL = '''
import re
from pydantic import BaseModel, Field
from careb import Agent, Ask, Event, Question, Scenario, Study, World
from careb.testing import ScriptedModel

class Draw(BaseModel):
    buckets: int = Field(ge=0, le=5)

class Well(World):
    """An draws, and then Bo. `total` is all that has been drawn so far, times `size`."""

    reflects = False
    size: int = 1
    dry_after: int = 99
    bo_leaves: int = 99
    _total: int = 0

    def instructions(self, society):
        return f"A bucket holds {self.size} litres."

    def round(self, society):
        for name in society.names:
            [draw] = yield [Ask(name, "draw", "How many?", Draw, lambda mind: Draw(buckets=mind.rng.randint(0, 5)))]
            society.emit(Event(name, "draw", f"drew {draw.buckets}"))
            self._total += draw.buckets * self.size
        society.record(total=self._total)
        if society.round == self.bo_leaves:
            society.leave("Bo")
        if society.round == self.dry_after:
            society.end("the well is dry")

def script(prompt, answer):
    """Asked for the size, An tells it and Bo adds 2."""
    with open("calls", "a") as calls:
        calls.write(".")
    if "How large" in prompt:
        return {"answer": int(re.search(r"holds (\\d)", prompt)[1]) + 2 * (IS_BO in prompt)}

ruled = Scenario("well", world=Well(), agents=[Agent("An"), Agent("Bo")], rounds=3)
IS_BO = ruled.wording()["frame.name"].format(name="Bo")
scenario = ruled.replace(model=ScriptedModel(script))
size = Question("How large is a bucket?", scale=(1, 9))
'''


@pytest.fixture
def well():
    """The module well.py, which a suite's file can import too."""
    Path("well.py").write_text(WELL)
    Path("calls").touch()
    sys.path.insert(0, str(Path.cwd()))
    yield __import__("well")
    sys.path.pop(0)
    del sys.modules["well"]


def write_suite(study):
    Path("suite.py").write_text(f"from well import *\nstudy = {study}\n")
    return "suite.py"


def new_calls():
    """The calls that the model has had since this was last asked."""
    made = len(Path("calls").read_text())
    Path("calls").write_text("")
    return made
