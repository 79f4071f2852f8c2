"""A user's own world and module: what they get for nothing, and the checks that catch their mistakes."""

import random
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel, Field

import careb
from careb import Ask, Audit, Claim, Event, Module, Study, World, arms, perturb
from careb.testing import ScriptedModel, check_module, check_world
from tests.conftest import ROOT


@pytest.fixture
def commons():
    shutil.copy(ROOT / "scenarios" / "commons.py", "lake.py")
    return careb.load_scenario("lake.py", rounds=6)


@pytest.mark.slow
def test_the_commons_passes_both_checks(commons):
    short = commons.set(rounds=2)
    assert check_world(short) is None
    assert check_module(short.modules[-1], short) is None


@pytest.mark.slow
def test_the_commons_gets_traces_metrics_ablation_audits_and_a_report(commons, cli):
    made = cli("run", "lake.py", "--set", "guilt.sensitivity=6", "--rounds", 6, "--out", "run.careb", "--json").json
    assert {"catch", "final_stock", "ties_lowered", "mass_drift"} <= set(made["metrics"])
    assert "Guilt (guilt, rules)" in cli("trace", "run.careb", "--agent", "Ada", "--round", 2).out
    assert cli("report", "run.careb", "--out", "run.html").code == 0
    assert cli("replay", "run.careb", "--scenario", "lake.py").code == 0

    study = Study(commons, arms=arms.leave_one_out(commons, "guilt"), metrics=["stock"], seeds=6)
    assert study.run("study", workers=1, progress=False).contrasts()["verdict"].tolist() == ["lower"]

    column = f"| {commons.wording()['frame.persona.value_column']} |"
    greedy_in_tables = ScriptedModel(
        lambda prompt, a: a | {"fish": 20 if column in prompt else 2} if "fish" in a else a
    )
    claim = Claim("The lake lasts.", metric="final_stock", above=60)
    audit = Audit(commons.set(rounds=2), claim=claim, perturbations=perturb.representation(commons, "format"), seeds=9)
    assert audit.run("audit", model=greedy_in_tables, progress=False).verdict == "implementation-sensitive"
    assert Path("audit/tables/audit-card.md").exists()


class Pick(BaseModel):
    friend: str
    amount: int = Field(ge=0, le=3)


class Picking(World):
    flaw: str = ""

    def observe(self, society, agent):
        return {"side": society.agents[agent].group} if self.flaw == "group" else {}

    def round(self, society):
        def rule(mind):
            return Pick(friend="Nobody" if self.flaw == "option" else society.names[0], amount=1)

        picks = yield [
            Ask(name, "pick", "Who?", Pick, rule, options={"friend": society.names}) for name in society.names
        ]
        flaws = {
            "chance": random.random,
            "set": lambda: " ".join(set(society.names)),
            "zero": lambda: 1 / min(pick.amount for pick in picks),
        }
        society.record(value=flaws.get(self.flaw, int)())


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("chance", "Two runs with one seed differ"),
        ("set", "Sort any set"),
        ("zero", "Any answer that fits.*ZeroDivisionError.*test_extending.py"),
        ("option", "among the question's options"),
        ("group", "with kinship off"),
    ],
)
def test_check_world_rejects(flaw, message):
    with pytest.raises(AssertionError, match=message):
        check_world(Picking(flaw=flaw))


class Mood(BaseModel):
    level: int = Field(ge=1, le=5)


class Leaky(Module):
    name, output, prompt = "mood", Mood, "How do you feel?"
    flaw: str

    def rule(self, mind):
        if self.flaw == "rule":
            mind.desires["provide"] = 1.0
        return Mood(level=3)

    def apply(self, mind, output):
        if self.flaw == "trait":
            mind.agent.traits["bias"] = 0.5
        if self.flaw == "thread" and mind.others():  # Stands for any state that the journal does not hold.
            mind.set_closeness(mind.others()[0], 5 if threading.current_thread() is threading.main_thread() else 1)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [("trait", "something of it leaks"), ("thread", "should replay"), ("rule", "Move that into `apply`")],
)
def test_check_module_rejects(flaw, message):
    with pytest.raises(AssertionError, match=message):
        check_module(Leaky(flaw=flaw))


class Prize(World):
    prize: float = 5
    label: str = "first"

    def round(self, society):
        society.record(prize=self.prize)
        yield []


def test_a_whole_number_as_the_default_of_a_float_still_replays():
    scenario = careb.Scenario("prize", world=Prize(), agents=[careb.Agent("An")], rounds=2)
    made = careb.run(scenario, out="run.careb")
    assert careb.Run("run.careb").replay(scenario.set(label="other")) == made.digest


def playing(play, **members):
    def one_round(self, society):
        yield play(society) or []

    return careb.Scenario(
        "x",
        world=type("Mine", (World,), {"round": one_round, "__module__": __name__, **members})(),
        agents=[careb.Agent("An"), careb.Agent("Bo")],
        rounds=2,
    )


def asking(**details):
    return lambda society: [Ask("An", "pick", "Who?", details.pop("answer", Pick), lambda mind: None, **details)]


@pytest.mark.parametrize(
    ("play", "members", "message"),
    [
        (lambda s: s.emit(Event("An", "x", "did", benefit=float("nan"))), {}, "benefit is nan"),
        (lambda s: s.emit(Event("An", "x", "did", benefit={"Bo": 5})), {}, "between -1 and 1"),
        (lambda s: s.emit(Event("An", "x", "did", witnesses="Bo")), {}, r"witnesses=\['Bo'\]"),
        (lambda s: s.emit(Event("An", "x", "did", target=["Bo"])), {}, "target is.*Give text"),
        (lambda s: s.reward("An", "much"), {}, "Give a finite number"),
        (lambda s: [[]], {}, "one flat list"),
        (asking(options={"freind": ["Bo"]}), {}, "Did you mean 'friend'"),
        (asking(sees="hello"), {}, "Give a dict"),
        (asking(answer=int), {}, "pydantic model class"),
        (lambda s: None, {"observe": lambda self, society, agent: "rich"}, "observe should return a dict"),
        (lambda s: None, {"__init__": lambda self: None}, "needs no __init__"),
    ],
)
def test_a_slip_in_a_world_is_named_where_it_happens(play, members, message):
    with pytest.raises(careb.InputError, match=message):
        careb.run(playing(play, **members))


def test_numpy_numbers_work_and_no_measure_goes_missing_unannounced():
    def play(society):
        society.emit(Event("An", "x", "did", target="Bo", benefit=np.sign(-3), respect=np.float32(0.5)))
        society.record("An", size=np.int64(1), mood=1 if society.round == 1 else "n/a")
        society.record(size=100)

    result = careb.run(playing(play))
    assert result.trace("Bo", 1)[0]["output"]["ratings"]["An: x"]["evaluation"] == 1
    assert (result.metric("size"), result.metric("society_size")) == (1, 100)
    assert "mixes numbers" in result.metrics().loc["mood", "meaning"]


def test_editing_a_world_and_running_again_makes_a_new_run(commons, cli):
    def path():
        return cli("run", "lake.py", "--rounds", 2, "--json").json["path"]

    assert [path(), path()] == ["runs/commons.careb"] * 2
    Path("lake.py").write_text(Path("lake.py").read_text().replace("uniform(0, 0.6)", "uniform(0, 2)"))
    assert path() == "runs/commons-2.careb"
