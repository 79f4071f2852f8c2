"""What moved a decision, against models and rules whose reasons are known."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import careb
from careb import Agent, Ask, InputError, Module, Paused, Scenario, World
from careb.core.sampling import sample
from careb.core.schema import schema_of
from careb.runs.asking.causes import p_of_difference
from careb.runs.asking.decision import AgentFilter
from careb.runs.asking.distance import distance
from careb.testing import ScriptedModel
from careb.worlds import Village
from careb.worlds.village.rules import Proposal
from tests.asking.council import ROADS, SPEAKERS, Augury, Omen, Road, council, named, obeying, swayed
from tests.words import words

ONE = {"concurrency": 1, "progress": False}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("repeats_advice", [False, True])
def test_it_names_the_one_speaker_of_five_whom_a_noisy_model_obeys(seed, repeats_advice):
    result = careb.run(council(repeats_advice=repeats_advice), model=obeying("take the road east", seed=seed))
    found = result.why("Zed", 2, **ONE)
    assert named(found) == [("agent", "Cleo")] and found.causes[0].cause == "Cleo"
    assert found.causes[0].low <= found.causes[0].shift <= found.causes[0].high
    assert found.noise < found.causes[0].shift and found.calls.total <= 100
    assert "Without what Cleo said and did" in str(found)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("raven", ("module", "augury")),
        ("the sea", ("identity", "persona and family")),
        (re.escape(words("frame.history.round", round=1)), ("memory", "earlier rounds")),
    ],
)
def test_it_names_a_cause_planted_in_a_module_the_persona_or_memory(pattern, cause):
    assert named(careb.run(council([Augury()]), model=obeying(pattern)).why("Zed", 2, **ONE)) == [cause]


def test_it_names_nothing_for_a_model_that_ignores_its_prompt():
    """tests/benchmarks/why.py has the rate over many more trials."""
    for seed in range(4):
        assert named(careb.run(council(), model=obeying("never", seed=seed)).why("Zed", 2, **ONE)) == []


def test_it_names_a_speaker_without_whom_the_act_never_happens():
    found = careb.run(council(), model=swayed()).why("Zed", 2, samples=40, **ONE)
    assert named(found) == [("agent", "Cleo")] and found.causes[0].cause == "Cleo"
    assert found.causes[0].shift < found.noise


def test_such_a_speaker_is_followed_up_by_default():
    found = careb.run(council(), model=swayed(0.5)).why("Zed", 2, **ONE)
    assert [cause.samples for cause in found.causes if cause.cause == "Cleo"] == [24]


class Views(BaseModel):
    views: dict[str, bool]


class Envy(Module):
    """Likes each whom it hears. If `spiteful`, it likes nobody once it has heard Cleo."""

    name, output, prompt = "envy", Views, "Whom do you like?"
    spiteful: bool = False

    def options(self, mind):
        return {"views": mind.others()}

    def rule(self, mind):
        return {"views": dict.fromkeys(mind.others(), not (self.spiteful and "Cleo" in mind.others()))}


@pytest.mark.parametrize("spiteful", [False, True])
@pytest.mark.parametrize("on_rules", [False, True])
def test_an_agent_is_a_cause_of_a_module_only_beyond_its_own_entry(spiteful, on_rules):
    def script(prompt, answer):
        if "views" in answer:
            heard = [name for name, road in zip(SPEAKERS, ROADS, strict=True) if f"road {road}" in prompt]
            return {"views": {name: name in heard and not (spiteful and "Cleo" in heard) for name in answer["views"]}}
        return None

    result = careb.run(council([Envy(spiteful=spiteful)], 1), model="rules" if on_rules else ScriptedModel(script))
    found = result.why("Zed", 1, "envy", samples=6, **ONE)
    assert named(found) == [("agent", "Cleo")] * spiteful and "rest of the answer" in str(found)


@pytest.mark.parametrize("garbles", ["without Cleo", "with Cleo"])
def test_samples_that_were_asked_for_again_are_counted_and_withhold_the_finding(garbles):
    def script(prompt, answer):
        heard = "road east" in prompt
        if heard == (garbles == "with Cleo") and "Hm." not in prompt:
            return "Hm."
        return {"road": "east" if heard else "home"}

    result = careb.run(council(rounds=1), model=ScriptedModel(script))
    found = result.why("Zed", 1, samples=6, **ONE)
    [cleo] = [cause for cause in found.causes if cause.cause == "Cleo"]
    assert (found.plain.asked_again, cleo.asked_again) == ((12, 0) if garbles == "with Cleo" else (0, 6))
    assert cleo.p < 0.002 and not cleo.matters and not cleo.decided and "asked for again" in cleo.withheld
    assert "is withheld" in str(found) and "No one ingredient" not in str(found)
    assert (result.table("explanations")["withheld"] != "").sum() == (6 if garbles == "with Cleo" else 1)


@pytest.mark.parametrize(
    ("change", "flaw"),
    [("served = 'small'", "other_model"), ("problem = 'the prompt may have been cut'", "cut_prompts")],
)
@pytest.mark.parametrize("flawed", [1, 2])
def test_so_do_cut_prompts_and_another_model_beyond_one_in_ten(change, flaw, flawed):
    result = careb.run(council(rounds=1), model=obeying("road east", noise=0), out="r.careb")
    result.why("Zed", 1, samples=10, **ONE)
    with closing(sqlite3.connect("r.careb")) as file, file:
        file.execute("UPDATE calls SET served = 'large'")
        some = "SELECT rowid FROM inquiry_calls WHERE prompt NOT LIKE '%road east%' LIMIT ?"
        file.execute(f"UPDATE inquiry_calls SET {change} WHERE rowid IN ({some})", [flawed])
    found = result.why("Zed", 1, samples=10, **ONE)
    assert found.causes[0][flaw] == flawed and f"{flawed} of 10 without what Cleo" in str(found)
    assert named(found) == [("agent", "Cleo")] * (flawed == 1)


def test_the_permutation_test_matches_a_count_by_hand_and_keeps_its_level():
    apart = np.not_equal.outer(*[[0, 0, 0, 0, 1, 1]] * 2).astype(float)
    assert p_of_difference(apart, 4, 20_000, np.random.default_rng(0)) == pytest.approx(1 / 15, abs=0.01)
    rng = np.random.default_rng(1)
    nulls = [np.abs(np.subtract.outer(*[rng.exponential(size=20)] * 2)) for _ in range(400)]
    assert 0.02 < np.mean([p_of_difference(one, 12, 199, rng) <= 0.05 for one in nulls]) < 0.08


def test_a_village_decision_takes_at_most_100_calls_and_finds_the_proposer_who_is_obeyed():
    def script(prompt, answer):
        if "suggestions" in answer and words("frame.name", name="Bo") in prompt:
            return answer | {"suggestions": [{"to": "An", "plan": {"A": 97, "B": 2, "C": 1}}]}
        if set(answer) == {"reason", "plan"} and "A 97%, B 2%, C 1%" in prompt:
            return {"reason": "My own idea.", "plan": {"A": 100, "B": 0, "C": 0}}
        return None

    village, model = careb.load_scenario("village", rounds=1, sub_rounds=1), ScriptedModel(script)
    together = type("Together", (Village,), {"gather": lambda self, society: [society.names]})
    result = careb.run(village.replace(world=together(sub_rounds=1), modules=[]), model=model)
    before = len(model.prompts)
    found = result.why("An", 1, **ONE)
    assert len(found.causes) > 15 and found.calls.total == len(model.prompts) - before <= 100
    assert named(found) == [("agent", "Bo")]


def test_on_the_rules_village_it_agrees_with_a_case_worked_by_hand():
    """An announces nothing, so its best plan is its own offer, and it weighs Bo's against that."""

    def bo(ask, mind):
        suggestion = {"reason": "", "plan": {"A": 0, "B": 0}, "suggestions": [{"to": "An", "plan": {"A": 0, "B": 100}}]}
        return suggestion if ask.phase == "proposal" else None

    agents = [Agent("An", group="Li", traits={"preferences": [1, 0]}), Agent("Bo", group="Li", policy=bo)]
    world = Village(resources=("A", "B"), edge_slope=1, sub_rounds=1)
    found = careb.run(Scenario("pair", world=world, agents=agents, rounds=1)).why("An", 1)
    # An wants only A. Its own weight is 0.5 + provide = 1. Kin at closeness 5 have regard 1, so Bo's weight is
    # (0.5 + care) x (0.25 + 1) = 1.25, and B gets 1.25 / 2.25 = 56%. With no ties the regard is 0, and B gets 20%.
    assert found.answer["plan"] == {"A": 44, "B": 56} and found.noise == 0
    shifts = {cause.cause: cause.shift for cause in found.causes if cause.matters}
    assert shifts == {"Bo": pytest.approx(0.56), "identity": pytest.approx(0.36)}
    assert found.causes[0].instead["plan"] == {"A": 100, "B": 0} and found.calls.total == 0


def test_on_rules_a_module_goes_with_what_it_set():
    class Zeal(Module):
        name, output, prompt = "zeal", Omen, "?"

        def rule(self, mind):
            return Omen(sign="dawn")

        def apply(self, mind, output):
            mind.desires["travel"] = 1.0

    class Step(BaseModel):
        far: bool

    class Trip(World):
        def round(self, society):
            yield [Ask("An", "go", "?", Step, lambda mind: Step(far=mind.desire("travel") > 0.9))]

    found = careb.run(Scenario("t", world=Trip(), agents=[Agent("An")], rounds=2, modules=[Augury(), Zeal()])).why(
        "An", 2
    )
    assert named(found) == [("module", "zeal")] and "never looked at the events" in found.notes[0]


def test_the_run_is_unchanged_and_asking_again_makes_no_call_and_needs_no_model():
    model = obeying("take the road east")
    result = careb.run(council(), model=model, out="r.careb")
    summary, first = result.summary(), result.why("Zed", 2)
    made, content = len(model.prompts), Path("r.careb").read_bytes()
    assert careb.Run("r.careb").why("Zed", 2, scenario=council()) == first and len(model.prompts) == made
    assert Path("r.careb").read_bytes() == content
    assert careb.Run("r.careb").summary() == summary and result.replay() == result.digest
    assert result.table("explanations").query("matters")["cause"].tolist() == ["Cleo"]
    assert set(result.table("inquiry_calls")["status"]) == {"ok"}
    with pytest.raises(InputError, match="cannot say how to reach"):
        careb.Run("r.careb").why("Zed", 1, scenario=council())


def test_a_spent_budget_pauses_and_the_same_call_continues():
    model = obeying("take the road east")
    result = careb.run(council(), model=model, out="r.careb")
    with pytest.raises(Paused, match="budget of 30 calls"):
        result.why("Zed", 2, max_calls=30)
    assert len(model.prompts) == 2 + 30 and careb.Run("r.careb").status == "complete"
    assert result.why("Zed", 2).calls.total == len(model.prompts) - 2


def test_too_few_samples_decide_nothing_and_say_so():
    found = careb.run(council(), model=obeying("take the road east", noise=0)).why("Zed", 2, samples=2)
    assert named(found) == [] and found.calls.total == 4 + 2 * 7 and "too few samples" in found.notes[-1]


def test_free_text_is_shown_and_not_scored():
    found = careb.run(council([Augury()]), model=obeying("never")).why("Zed", 2, "augury")
    assert found.noise is None and {cause.shift for cause in found.causes} == {None} and "not scored" in str(found)


def test_it_explains_any_step_of_a_rewired_graph():
    result = careb.run(careb.load_scenario("second-thoughts", rounds=2))
    steps = result.table("steps").query("round == 2 and agent == 'Ada'")["step"]
    assert [result.why("Ada", 2, step.partition("#")[0]).noise in (0, None) for step in steps] == [True] * len(steps)


@pytest.mark.parametrize(
    "name", ["dilemma", "influence", "echo-chamber", "peer-feed", "govsim", "naming-game", "donor-game"]
)
def test_it_works_in_every_world(name):
    result = careb.run(careb.load_scenario(name, rounds=2))
    steps = result.table("steps").query("round == 2 and batch == 1")
    found = result.why(steps["agent"].iloc[0], 2)
    assert found.noise == 0 and {"memory", "identity"} <= {cause.kind for cause in found.causes}


def test_the_command_prints_the_keys_and_refuses_mistakes(cli, hamlet):
    careb.run(hamlet.without("ethics"), out="r.careb")
    found = cli("why", "r.careb", "--agent", "An", "--round", 3, "--json").json
    assert {"answer", "noise", "causes", "calls"} <= found.keys()
    assert [cause["shift"] for cause in found["causes"]] == sorted((c["shift"] for c in found["causes"]), reverse=True)
    assert "matters" in cli("why", "r.careb", "--agent", "An", "--round", 3).out
    for flags, message in [
        (["--agent", "Ann", "--round", 1], "Did you mean 'An'"),
        (["--agent", "An", "--round", 4], "from 1 to 3"),
        (["--agent", "An", "--round", 1, "--step", "labor"], "Did you mean 'labour'"),
        (["--agent", "An", "--round", 1, "--step", "ethics"], "was switched off"),
        (["--agent", "An", "--round", 1, "--samples", 0], "from 1 to 200"),
        (["--agent", "An", "--round", 1, "--fallback", "rules"], "A stand-in"),
        (["--agent", "An", "--round", 1, "--model", "openai:x"], "did not make this run"),
    ]:
        refused = cli("why", "r.careb", *flags)
        assert refused.code == 2 and message in refused.err
    with closing(sqlite3.connect("r.careb")) as file, file:  # As if another machine had rounded it otherwise.
        file.execute("UPDATE inquiries SET value = value || ' '")
    Path("r.careb").chmod(0o444)
    assert cli("why", "r.careb", "--agent", "An", "--round", 3).code == 0  # It is stored already.
    assert "is read-only" in cli("why", "r.careb", "--agent", "An", "--round", 2).err


def test_a_policy_with_a_memory_of_its_own_is_refused():
    roads = iter(["north", "south", "east"] * 50)
    fickle = [
        one.replace(policy=lambda ask, mind: Road(road=next(roads))) if one.name == "Zed" else one
        for one in council().agents
    ]
    with pytest.raises(InputError, match=r"another answer|does not replay"):
        careb.run(council(rounds=1).replace(agents=fickle)).why("Zed", 1)


PROPOSAL = schema_of(Proposal, {"to": ["Bo", "Chen"], "plan": list("ABC")})


def test_distances_worked_by_hand():
    first = {
        "reason": "x",
        "plan": {"A": 50, "B": 50, "C": 0},
        "suggestions": [{"to": "Bo", "plan": {"A": 100, "B": 0, "C": 0}}],
    }
    second = {"reason": "y", "plan": {"A": 20, "B": 50, "C": 30}, "suggestions": []}
    assert distance(first, second, PROPOSAL) == pytest.approx((0.3 + 1) / 2)
    assert distance(2, 4, {"type": "integer", "minimum": 1, "maximum": 5}) == 0.5
    assert distance("a", "b", {"type": "string"}) is None and distance(0, 0, {}) == 0


@given(st.randoms())
def test_distance_is_symmetric_from_0_to_1_and_0_for_the_same_answer(rng):
    first, second = sample(PROPOSAL, rng), sample(PROPOSAL, rng)
    assert distance(first, first, PROPOSAL) == 0 <= distance(first, second, PROPOSAL) <= 1
    assert distance(first, second, PROPOSAL) == pytest.approx(distance(second, first, PROPOSAL))


def test_a_feed_among_the_facts_loses_the_posts_of_the_author_who_is_left_out():
    model = ScriptedModel()
    result = careb.run(careb.load_scenario("peer-feed", rounds=2), model=model, **ONE)
    feed = result.table("steps").query("round == 2 and agent == 'Amara' and step == 'post'")["input"].iloc[0]
    posts = {post["by"]: post["text"] for post in feed["facts"]["your feed"]}
    model.prompts.clear()
    found = result.why("Amara", 2, "post", samples=1, **ONE)
    assert {cause.cause for cause in found.causes if cause.kind == "agent"} == posts.keys()
    lacking = [[by for by, text in posts.items() if text not in prompt] for prompt in model.prompts]
    assert sorted(filter(None, lacking)) == sorted([by] for by in posts)


def test_what_others_wrote_stays_when_it_names_the_agent_who_is_left_out():
    words = "We must go north at once."
    shown = {
        "posts": [{"by": "Bo", "text": words}, {"by": "Cy", "text": "Bo is wrong."}],
        "said": {"Bo": words, "Cy": f"Bo says: {words}"},
        "minutes": ["Bo left.", "Bo Li came.", words],
        "partner": "Bo",
    }
    assert AgentFilter("Bo", {"Bo", "Bo Li", "Cy"}, [words]).apply(shown, None) == {
        "posts": [{"by": "Cy", "text": "Bo is wrong."}],
        "said": {"Cy": f"Bo says: {words}"},
        "minutes": ["Bo Li came."],
        "partner": "Bo",
    }


def test_a_round_given_as_text_is_called_so():
    with pytest.raises(InputError, match="the text '2'"):
        careb.run(council()).why("Zed", "2")
