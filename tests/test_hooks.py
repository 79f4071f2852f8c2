"""A user's world or module gets all that a built-in one has, and its runs are still read without its code."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

import careb
from careb import Agent, InputError, Module, Scenario, Study, World
from careb.metrics import Display, Evidence, Metric, Proposition
from careb.testing import ScriptedModel
from careb.viewer.site import Site
from tests.conftest import ROOT


def copied(folder, kind, scenario):
    """The scenario in a copy of a built-in world's folder, under other names."""
    shutil.copytree(ROOT / "careb" / "worlds" / folder, f"my_{folder}", ignore=shutil.ignore_patterns("__pycache__"))
    source = Path(f"my_{folder}", "world.py")
    source.write_text(source.read_text().replace(f"class {kind}(", "class Mine(").replace(f" {kind}.", " Mine."))
    Path("mine.py").write_text(
        f"from careb import load_scenario\nfrom my_{folder}.world import Mine\n"
        f"scenario = load_scenario({scenario!r}, rounds=4)\n"
        "scenario = scenario.replace(world=Mine(**scenario.world.settings()))\n"
    )
    return careb.load_scenario("mine.py")


def forget(folder):
    shutil.rmtree(f"my_{folder}")
    for name in [name for name in sys.modules if name.startswith(f"my_{folder}")]:
        del sys.modules[name]


def pages(path):
    site = Site([Path(path)])
    keys = [key for key in site.keys(Path(path).stem) if key[0] != "setup"]  # That piece names the world's class.
    found = [json.loads(site.get(key)) for key in keys]
    for call in (call for piece in found for steps in _rounds(piece) for step in steps for call in step["calls"]):
        del call["seconds"]
    del found[0]["command"]  # It names the file.
    return found


def _rounds(piece):
    return piece["rounds"] if {"lines", "rounds"} <= piece.keys() else []


@pytest.mark.parametrize(
    ("folder", "kind", "name"), [("dilemma", "Dilemma", "dilemma"), ("village", "Village", "hamlet")]
)
def test_a_copy_of_a_worlds_folder_gets_the_same_metrics_trace_and_pages(folder, kind, name):
    careb.run(copied(folder, kind, name), model=ScriptedModel(), out="copy.careb")
    forget(folder)
    original = careb.run(careb.load_scenario(name, rounds=4), model=ScriptedModel(), out="original.careb")
    copy, agent = careb.Run("copy.careb"), original.agents[0]
    assert copy.metrics().equals(original.metrics())
    assert copy.table("rounds").equals(original.table("rounds"))
    assert copy.trace(agent).text(prompts=True) == original.trace(agent).text(prompts=True)
    assert pages("copy.careb") == pages("original.careb")


def test_a_measure_that_a_subclass_records_is_a_metric(hamlet):
    class Taxed(careb.worlds.Village):
        def round(self, society):
            yield from super().round(society)
            for name in society.names:
                society.record(name, labour_tax=0.5 * society.round)

    taxed, plain = careb.run(hamlet.replace(world=Taxed(edge_slope=0.4))), careb.run(hamlet)
    assert taxed.summary().metrics == plain.summary().metrics | {"labour_tax": 1.0, "final_labour_tax": 1.5}


class Climb(World):
    """An agent is at `slope` times the round, plus a little luck."""

    reflects = False
    slope: float = 1
    display = Display(charts=["doubled"])
    propositions = [Proposition("It climbs", evidence=[Evidence("rise", "rise", direction=1, margin=0.1)], source="Us")]

    def round(self, society):
        yield []
        society.record("An", height=self.slope * society.round + society.rng("luck").uniform(-0.01, 0.01))

    def measure_run(self, tables):
        return super().measure_run(tables) | {"summit": Metric(tables.agent_rounds["height"].max(), "the top", True)}

    def measure_agents(self, tables):
        return {"doubled": 2 * tables.agent_rounds["height"]}

    def measure_propositions(self, tables):
        return {"rise": Metric(tables.agent_rounds["height"].diff().mean())}


def climb(world):
    return Scenario("climb", world=world, agents=[Agent("An")], rounds=3)


def test_a_worlds_own_metrics_columns_and_display_are_stored(cli):
    careb.run(climb(Climb(slope=2)), out="a.careb")
    run = careb.Run("a.careb")
    assert (run.metric("summit"), run.metric("height")) == pytest.approx((6, 4), abs=0.01)
    assert run.table("agent_rounds")["doubled"].tolist() == pytest.approx([4, 8, 12], abs=0.02)
    assert "the top" in cli("show", "a.careb").out
    assert list(pages("a.careb")[0]["charts"]) == ["doubled"]


def test_a_worlds_own_propositions_are_tested_and_stay_quiet_where_they_do_not_hold(cli):
    Study(climb(Climb()), arms={"flat": {"slope": 0}}, propositions=True, seeds=6).run("s", workers=1)
    verdicts = {row["arm"]: row["verdict"] for row in cli("show", "s", "--json").json["propositions"]}
    assert verdicts == {"baseline": "supported", "flat": "not supported"}
    assert "Published: Us." in cli("show", "s").out


def test_a_hook_that_fails_loses_nothing_and_is_called_again_once_corrected(cli):
    def run(expression):
        Path("mine.py").write_text(
            "import careb\nfrom careb.testing import ScriptedModel\n"
            "class Mine(careb.worlds.Dilemma):\n"
            f"    def measure_run(self, tables): return {expression}\n"
            "scenario = careb.load_scenario('dilemma', rounds=2).replace(world=Mine(), model=ScriptedModel())\n"
        )
        return cli("run", "mine.py", "--out", "a.careb", "--json")

    assert "measure_run failed: ZeroDivisionError: division by zero (mine.py, line 4)" in run("1 / 0").err
    assert "should give a dict" in run("5").err
    assert "Robin, round 2" in cli("trace", "a.careb", "--agent", "Robin").out
    shown = run("{'played': tables.rounds}").json
    assert (shown["metrics"]["played"], shown["calls"]["total"]) == (2, 4)


class Mood(BaseModel):
    level: int


def test_a_module_tells_its_own_trace(hamlet, cli):
    class Gloom(Module):
        name, output, prompt, heading = "gloom", Mood, "How gloomy?", "Brooded"

        def rule(self, mind):
            return Mood(level=mind.round)

        def trace_lines(self, output):
            yield f"Its gloom was {'#' * output.level}."

    careb.run(hamlet.replace(modules=[Gloom()]), out="a.careb")
    assert "Brooded (gloom, rules)\n  Its gloom was ##." in cli("trace", "a.careb", "--agent", "An", "--round", 2).out
    assert pages("a.careb")[-1]["rounds"][2][-1]["told"] == ["Its gloom was ###."]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"measure_agents": lambda self, t: {"height": 0}}, "'height', which the table has already"),
        ({"measure_agents": lambda self, t: {"doubled": t.agent_rounds.groupby("agent")["height"].sum()}}, "each row"),
        ({"display": Display(charts=["hieght"])}, "Did you mean 'height'"),
    ],
)
def test_a_slip_in_a_hook_is_named(members, cause):
    run = careb.run(climb(type("Slip", (Climb,), members | {"__module__": __name__})()))
    with pytest.raises(InputError, match=cause):
        run.table("rounds")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"display": {"charts": ["height"]}}, "write Display"),
        ({"propositions": 3}, "propositions is a list"),
        ({"__annotations__": {"templates": list}, "templates": []}, "cannot have a setting named 'templates'"),
    ],
)
def test_a_hook_of_the_wrong_kind_is_refused_where_the_class_is_written(members, cause):
    with pytest.raises(InputError, match=cause):
        type("Slip", (Climb,), members | {"__module__": __name__})


def test_a_world_keeps_a_setting_named_like_one_of_the_scenarios():
    class Forgetful(World):
        reflects = False
        recall: float = 0.5

        def round(self, society):
            yield []
            society.record(total=self.recall)

    assert careb.run(climb(Forgetful()).set(recall=1)).metric("total") == 1
    with pytest.raises(InputError, match="declares no propositions"):
        Study(climb(Forgetful()), propositions=True).run("s")


class Nod(BaseModel):
    yes: bool


class Quarrel(World):
    def round(self, society):
        for level in (5, 1):
            society.set_closeness("An", "Bo", level)
            yield [careb.Ask("An", "nodding", "Do you nod?", Nod, lambda mind: Nod(yes=True))]


class Wariness(Module):
    name, output, prompt, keeps_ties = "wariness", Nod, "Are you wary?", True

    def rule(self, mind):
        return Nod(yes=True)

    def prompt_note(self, mind, output, reads):
        return {"warmth": mind.closeness("Bo")}


def test_a_modules_note_follows_the_mind_between_two_reflections():
    model, agents = ScriptedModel(), [Agent("An"), Agent("Bo", model="rules")]
    careb.run(Scenario("quarrel", world=Quarrel(), agents=agents, rounds=2, modules=[Wariness()]), model=model)
    before, after = [prompt for prompt in model.prompts if "Do you nod?" in prompt][2:]
    assert "warmth: 5" in before and "warmth: 1" in after
