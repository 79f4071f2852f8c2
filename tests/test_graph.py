"""The agent's graph: what it is, how a scenario rewires it, and what is refused."""

import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Literal, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import careb
from careb import Ask, InputError, Module, Study
from careb.testing import ScriptedModel
from tests.conftest import ROOT
from tests.words import words


class Count(BaseModel):
    n: int


class Tally(Module):
    name, output, prompt = "counter", Count, "How many?"

    def rule(self, mind):
        return Count(n=mind.state[self.name].get("runs", 0) + 1)

    def apply(self, mind, output):
        mind.state[self.name]["runs"] = mind.state[self.name].get("runs", 0) + 1
        mind.lean("Sasha", 0.5)


def entry(state):
    return "question" if state["ask"] else "end of round"


@pytest.fixture
def game():
    return careb.load_scenario("dilemma", rounds=3)


def steps(run, agent, number):
    return [step.step for step in run.trace(agent, number)]


def test_the_graph_is_drawn_as_it_runs(cli):
    drawn = cli("graph", "village", "--json").json
    chain = ["__start__", "empathy", "ethics", "identity", "bdi", "__end__"]
    expected = {*pairwise(chain), ("__start__", "act"), ("act", "__end__")}
    assert {(edge["source"], edge["target"]) for edge in drawn["edges"]} == expected
    assert cli("graph", "village").out == drawn["mermaid"]
    assert drawn["mermaid"] in (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert "revise --> criticise" in cli("graph", "second-thoughts").out
    with pytest.raises(InputError, match="only within a society"):
        careb.load_scenario("hamlet").graph().invoke({"ask": None})


def test_later_nodes_read_a_modules_output_from_the_state(hamlet):
    """A plain loop over the modules would neither run this node nor let ethics see what it returns."""

    def sour(state):
        if feelings := state["outputs"].get("empathy"):
            worst = {"evaluation": 1, "status": 1}
            ratings = {action: rating.model_copy(update=worst) for action, rating in feelings.ratings.items()}
            return {"outputs": {"empathy": {"ratings": ratings}}}
        return None

    def wiring(graph):
        graph.add_node(sour).add_edge("empathy", "sour").add_edge("sour", "ethics")

    def verdicts(run):
        judged = run.table("steps").query("step == 'ethics'")["output"].dropna()
        return {judgment["verdict"] for output in judged for judgment in output["judgments"].values()}

    soured = careb.run(hamlet.replace(wiring=wiring))
    assert verdicts(soured) == {"repressive"} != verdicts(careb.run(hamlet))
    assert [step.mode for step in soured.trace("An", 1) if step.step == "empathy#2"] == ["scripted"]


@pytest.mark.parametrize("model", [None, ScriptedModel()], ids=["rules", "model"])
def test_sharing_a_pass_changes_nothing(hamlet, model):
    def one_pass_each(graph):
        graph.add_conditional_edges(START, entry, {"question": "act", "end of round": "empathy"})

    shared, alone = (careb.run(hamlet.replace(wiring=wiring), model=model) for wiring in (None, one_pass_each))
    assert shared.digest == alone.digest
    assert shared.table("steps").equals(alone.table("steps"))


def test_a_module_can_run_before_each_action_and_keeps_its_state(game):
    def wiring(graph):
        graph.add_conditional_edges(START, entry, {"question": "counter", "end of round": "empathy"})
        graph.add_edge("counter", "act")

    scenario = game.replace(modules=["empathy", Tally()], wiring=wiring)
    run, model = careb.run(scenario), ScriptedModel()
    assert steps(run, "Robin", 2) == ["counter", "move", "empathy"]
    assert [step.output["n"] for step in run.trace("Robin") if step.step == "counter"] == [1, 2, 3]
    assert run.trace("Robin", 1)[1].input["regard"] == {"Sasha": 0.5}
    assert "counter, before its move" in str(run.trace("Robin", 1))
    careb.run(scenario.set(rounds=1), model=model)
    note, question = words("frame.note", title="counter", round=1), game.wording()["world.question"]
    assert sum(note in prompt and question in prompt for prompt in model.prompts) == 2
    assert careb.run(scenario.without("counter")).digest == careb.run(game.set(modules="empathy")).digest


def test_a_module_that_runs_again_speaks_once_and_a_fork_does_not_count_it_twice(game):
    class Doubt(Module):
        name, output, prompt = "doubt", Count, "?"

        def rule(self, mind):
            return Count(n=0)

        def apply(self, mind, output):
            mind.lean("Sasha", -1)

    def wiring(graph):
        graph.add_conditional_edges("counter", lambda s: "counter" if s["outputs"]["counter"].n % 2 else END)

    run = careb.run(game.replace(modules=[Doubt(), Tally()], wiring=wiring))
    assert steps(run, "Robin", 1) == ["move", "doubt", "counter", "counter#2"]
    assert run.trace("Robin", 2)[0].input["regard"] == {"Sasha": -0.25}
    assert run.fork(2, without="doubt").trace("Robin", 3)[-1].output == {"n": 6}


def test_a_module_that_skips_a_round_keeps_its_note_and_shows_it_only_to_itself(game):
    class Fitful(Module):
        name, output, prompt = "fitful", Count, "Count on."

        def options(self, mind):
            return None if mind.round == 2 else {}

        def rule(self, mind):
            return Count(n=mind.notes["fitful"].n + 1 if "fitful" in mind.notes else 1)

    scenario, model = game.replace(modules=[Fitful()]), ScriptedModel()
    assert careb.run(scenario).trace("Robin", 3)[-1].output == {"n": 2}
    careb.run(scenario, model=model)
    late = [prompt for prompt in model.prompts if words("frame.round", round=3) in prompt]
    assert Counter(("Count on." in p, "fitful" in p) for p in late) == {(True, True): 2, (False, False): 2}


@pytest.mark.parametrize("order", ["ethics,empathy,identity,bdi", "empathy,identity,ethics,bdi", "bdi,identity,ethics"])
def test_modules_run_in_any_order(order):
    run = careb.run(careb.load_scenario("village", rounds=3, modules=order))
    assert steps(run, "An", 3)[-len(order.split(",")) :] == order.split(",")


def test_a_module_placed_before_empathy_reads_nothing_of_it():
    def judgments(modules):
        village = careb.load_scenario("commons", rounds=2, modules=modules)
        return [step.output for step in careb.run(village).trace("Ada", 1) if step.step == "ethics"]

    assert judgments("ethics,empathy") == judgments("ethics") != judgments("empathy,ethics")


def test_branches_commands_and_questions_during_reflection_replay(game):
    def asking(phase):
        def node(state):
            mind = state["mind"]
            return {"outputs": {phase: mind.ask(Ask(mind.name, phase, "A number?", Count, lambda m: Count(n=1)))}}

        return node

    def spread(state) -> Command[Literal["left", "right"]]:
        return Command(goto=["left", "right"])

    def wiring(graph):
        graph.add_node(spread).add_node("left", asking("left")).add_node("right", asking("right"))
        graph.add_conditional_edges(START, entry, {"question": "act", "end of round": "spread"})

    run = careb.run(game.replace(wiring=wiring), model=ScriptedModel())
    assert [steps(run, "Robin", number) for number in (1, 2, 3)] == [["move", "left", "right"]] * 3
    assert "right (right, model)" in str(run.trace("Robin", 1))
    assert (run.replay(), run.summary().calls.total) == (run.digest, 18)


@pytest.mark.parametrize("in_place", [False, True])
def test_an_answer_that_a_node_changes_is_recorded(game, in_place):
    def overrule(state):
        if in_place:
            state["answer"].action = "defect"
            return None
        return {"answer": {"reason": "Overruled.", "action": "defect"}}

    dove = ScriptedModel(lambda prompt, answer: answer | {"action": "cooperate"})
    run = careb.run(game.replace(wiring=lambda g: g.add_node(overrule).add_edge("act", "overrule")), model=dove)
    assert run.metric("cooperation") == 0
    told = [(step.step, step.mode, step.output["action"]) for step in run.trace("Robin", 1)]
    assert told == [("move", "model", "cooperate"), ("move#2", "scripted", "defect")]


def after_act(node):
    return lambda graph: graph.add_node("mine", node).add_edge("act", "mine")


def before_act(node):
    def wiring(graph):
        graph.add_node("mine", node).add_edge("mine", "act")
        graph.add_conditional_edges(START, entry, {"question": "mine", "end of round": "empathy"})

    return wiring


@pytest.mark.parametrize(
    ("wiring", "cause"),
    [
        (lambda g: g.add_edge("ethics", "empathy"), "cannot end: it loops through empathy, ethics"),
        (lambda g: g.add_edge(START, "empathy"), "never acts"),
        (lambda g: g.add_edge("empathy", "ethic"), "Did you mean 'ethics'"),
        (lambda g: g.add_edge("empathy", END), "'ethics' never runs"),
        (lambda g: g.add_node("idle", lambda state: None), "'idle' never runs"),
        (lambda g: g.add_node("act", lambda state: None), "already present"),
        (lambda g: StateGraph(careb.AgentState), "returned another graph"),
        (lambda g: g.add_conditional_edges("act", lambda s: "act", ["act", END]), "did not end within 102 steps"),
        (lambda g: g.add_conditional_edges(START, lambda s: "empathy", ["act", "empathy"]), "without acting on"),
        (lambda g: g.add_conditional_edges(START, lambda s: "act", ["act", "empathy"]), "when nothing is asked"),
        (lambda g: g.add_conditional_edges("empathy", lambda s: "ethic", ["ethics", END]), "'ethic'"),
        (lambda g: g.add_conditional_edges("empathy", lambda s: "ethic"), "Did you mean 'ethics'"),
        (after_act(lambda state: {"answer": Count(n=1)}), "not a valid Move"),
        (after_act(lambda state: {"draft": 1}), "'draft', which is not in the state"),
        (after_act(lambda state: "done"), "returned a str"),
        (after_act(lambda state: {"outputs": [1]}), "outputs that are no dict"),
        (after_act(lambda state: {"outputs": {"empathy": 5}}), "not a valid Feelings"),
        (after_act(lambda state: interrupt("Well?")), "interrupt"),
        (before_act(lambda state: {"ask": "Why?"}), "Give an Ask for Robin"),
        (before_act(lambda s: s["mind"].ask(replace(s["ask"], phase="ethics"))), "named like the module"),
    ],
)
def test_a_graph_that_cannot_work_is_refused_before_any_call(game, wiring, cause, tmp_path):
    model = ScriptedModel()
    with pytest.raises(InputError, match=cause):
        careb.run(game.replace(modules="empathy,ethics", wiring=wiring), model=model, out="a.careb")
    assert (model.prompts, list(tmp_path.iterdir())) == ([], [])


def test_a_run_inside_a_checkpointed_graph_leaves_nothing_in_it(hamlet):
    class Outer(TypedDict):
        digest: str

    builder = StateGraph(Outer).add_node("simulate", lambda state: {"digest": careb.run(hamlet).digest})
    graph = builder.add_edge(START, "simulate").compile(checkpointer=InMemorySaver())
    updates = list(graph.stream({"digest": ""}, {"configurable": {"thread_id": "1"}}, subgraphs=True))
    assert updates == [((), {"simulate": {"digest": careb.run(hamlet).digest}})]


def test_ethics_runs_only_after_a_strong_feeling():
    scenario = careb.load_scenario("strong-feelings", rounds=3)
    table = careb.run(scenario).table("steps")
    felt = table.query("step == 'empathy'").dropna(subset="output")
    strong = felt["output"].map(lambda out: any(r["evaluation"] in (1, 5) for r in out["ratings"].values()))
    judged = table.query("step == 'ethics'")
    assert 0 < len(judged) < len(felt)
    assert judged[["round", "agent"]].to_numpy().tolist() == felt[strong][["round", "agent"]].to_numpy().tolist()


def test_second_thoughts_revises_at_most_twice_and_acts_on_the_last_plan():
    run = careb.run(careb.load_scenario("second-thoughts", rounds=2))
    trace = [step for step in run.trace("Ada", 2) if step.step.startswith(("draft", "revision", "fishing"))]
    assert [(step.step, step.output["fish"]) for step in trace] == [
        ("draft", 10), ("revision", 9), ("revision#2", 8), ("fishing", 8),
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["strong-feelings", "second-thoughts"])
def test_the_examples_resume_replay_fork_ablate_and_report(name, cli):
    scenario = careb.load_scenario(name, rounds=2)
    scenario = scenario.replace(agents=scenario.agents[:5])
    steady, stopped = ScriptedModel(), ScriptedModel()
    expected = careb.run(scenario, model=steady)
    for budget in (7, 11):
        with pytest.raises(careb.Paused):
            careb.run(scenario, model=stopped, out="a.careb", max_calls=budget)
    run = careb.run(scenario, model=stopped, out="a.careb")
    assert (run.digest, Counter(stopped.prompts)) == (expected.digest, Counter(steady.prompts))
    assert run.summary().calls.total == len(steady.prompts)
    assert cli("replay", "a.careb", "--json").json["digest"] == run.fork(2).digest == run.digest
    assert cli("report", "a.careb", "--out", "a.html").code == 0
    study = Study(scenario, arms={"plain": {"wiring": None}, "unfeeling": scenario.without("empathy")}, seeds=2)
    runs = study.run("study", workers=1).runs()
    assert runs.groupby("seed")["digest"].nunique().min() > 1


def test_a_stream_yields_the_runs_steps_and_returns_the_run(game):
    def key(step):
        return step.round, step.agent, step.step

    def drained():
        result = yield from careb.stream(game.set(modules="bdi"), model=ScriptedModel(), out="a.careb")
        yield result

    *live, run = drained()
    *again, _ = drained()
    stored = [step for name in run.agents for step in run.trace(name)]
    assert sorted(live, key=key) == sorted(again, key=key) == sorted(stored, key=key)
    assert [call.status for step in live for call in step.calls] == ["ok"] * 12


def test_leaving_a_stream_pauses_its_run_and_loses_nothing(game):
    model = ScriptedModel()
    for step in careb.stream(game, model=model, out="a.careb"):
        if step.round == 2:
            break
    assert (careb.Run("a.careb").status, len(model.prompts) <= 4) == ("paused", True)
    assert careb.run(game, model=model, out="a.careb").digest == careb.run(game, model=ScriptedModel()).digest
    assert len(model.prompts) == 6


def test_a_streams_errors_reach_the_reader_and_a_forgotten_one_lets_the_program_end(game):
    with pytest.raises(InputError, match="belongs to the scenario"):
        careb.stream(game, rounds=2)
    with pytest.raises(careb.Paused, match="budget"):
        list(careb.stream(game, model=ScriptedModel(), max_calls=3, out="a.careb"))
    program = (
        "import careb, careb.testing as t; s = careb.stream('dilemma', model=t.ScriptedModel()); print(next(s).round)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=100).stdout == b"1\n"


def test_a_node_that_catches_a_spent_budget_does_not_make_it_behaviour(game):
    def careless(state):
        with suppress(Exception):
            state["mind"].ask(replace(state["ask"], phase="afterthought"))

    with pytest.raises(careb.Paused, match="budget"):
        careb.run(game.replace(wiring=after_act(careless)), model=ScriptedModel(), max_calls=11, out="a.careb")


def test_a_nodes_chance_is_the_same_in_every_arm(game):
    def draws(scenario, **options):
        drawn = {}

        def node(state):
            drawn[state["mind"].round, state["mind"].name] = state["mind"].rng.random()

        careb.run(scenario.replace(wiring=after_act(node)), **options)
        return drawn

    reflective = game.set(modules="all")
    assert draws(reflective) == draws(reflective.without("bdi")) == draws(game, model=ScriptedModel())
    assert len(set(draws(game).values())) == 6


class Warming(Module):
    name, output, prompt, keeps_ties = "warming", Count, "?", True

    def rule(self, mind):
        return Count(n=1)

    def apply(self, mind, output):
        other = "Sasha" if mind.name == "Robin" else "Robin"
        mind.set_closeness(other, mind.closeness(other) + 1)


def test_the_world_sees_ties_as_they_were_when_the_batch_began(game):
    class Mirror(careb.World):
        def round(self, society):
            rules = {
                "Robin": lambda mind: Count(n=0),
                "Sasha": lambda mind: Count(n=society.closeness("Robin", "Sasha")),
            }
            _, seen = yield [Ask(name, "look", "?", Count, rule) for name, rule in rules.items()]
            society.record(during=seen.n, after=society.closeness("Robin", "Sasha"))

    def wiring(graph):
        graph.add_conditional_edges(START, entry, {"question": "warming", "end of round": END})
        graph.add_edge("warming", "act")

    run = careb.run(game.replace(world=Mirror(), modules=[Warming()], wiring=wiring, rounds=1))
    assert (run.metric("during"), run.metric("after")) == (3, 4)


def test_dropping_one_module_in_a_fork_does_not_let_another_move_a_tie_twice(game):
    run = careb.run(game.replace(modules=[Warming(), Tally()], default_tie=1))
    assert run.fork(2, without="counter").table("ties").equals(run.table("ties"))


def test_a_node_cannot_widen_the_worlds_options_or_use_a_template_that_is_missing(hamlet):
    def widen(state):
        return {"ask": replace(state["ask"], options={**state["ask"].options, "to": ["Nobody"]})}

    rude = ScriptedModel(lambda prompt, answer: answer | {"to": "Nobody"} if "to" in answer else answer)
    with pytest.raises(InputError, match=r"Nobody.*not a valid Speech"):
        careb.run(hamlet.replace(wiring=before_act(widen)), model=rude)
    model = ScriptedModel()
    with pytest.raises(InputError, match=r"Did you mean 'graph\.critque'"):
        careb.run(careb.load_scenario("second-thoughts").replace(templates={"graph.critque": "?"}), model=model)
    assert model.prompts == []
