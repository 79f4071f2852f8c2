import re
from collections import Counter

import pytest

import careb
from careb import Agent, Event, Scenario, World
from careb.testing import ScriptedModel
from tests.words import fixed_words, words

MODULES = ["empathy", "ethics", "identity", "bdi"]


class Deeds(World):
    """Each round, `actor` does one thing to `target`, seen by `witness` but not by `absent`."""

    benefit: float = 0
    respect: float = 0
    assertion: float = 0

    def round(self, society):
        signals = {"benefit": self.benefit, "respect": self.respect, "assertion": self.assertion}
        society.emit(Event("actor", "deed", "did the deed", target="target", witnesses=["witness"], **signals))
        yield []


def deeds(rounds=1, target=None, **signals):
    agents = [Agent(name, traits={"bias": 0}) for name in ("actor", "target", "witness", "absent")]
    agents[1] = agents[1].replace(**target or {})
    return Scenario("deeds", world=Deeds(**signals), agents=agents, rounds=rounds)


def outputs(result, agent):
    return {step["step"]: step["output"] for step in result.trace(agent, 1)}


def test_ratings_follow_the_signals_and_a_bystander_feels_less():
    result = careb.run(deeds(benefit=-1, respect=-0.5, assertion=1))
    rating = {"evaluation": 1, "potency": 5, "activity": 2, "status": 2, "power": 5}
    assert outputs(result, "target")["empathy"] == {"ratings": {"actor: deed": rating}}
    assert outputs(result, "witness")["empathy"]["ratings"]["actor: deed"]["evaluation"] == 3
    assert outputs(result, "absent")["empathy"] is None


def test_the_same_act_feels_better_from_a_partner_than_from_an_enemy():
    felt = [outputs(careb.run(deeds(benefit=0.1, target={"ties": {"actor": tie}})), "target") for tie in (1, 5)]
    assert [steps["empathy"]["ratings"]["actor: deed"]["evaluation"] for steps in felt] == [3, 4]


@pytest.mark.parametrize(
    ("benefit", "bias", "verdict"),
    [
        (0.3, 0, "approbatory"),
        (0.3, 0.4, "restorative"),
        (0, 0, "restorative"),
        (0, 0.4, "repressive"),
        (-0.5, -0.5, "repressive"),
    ],
)
def test_judgment_sets_conduct_against_strictness(benefit, bias, verdict):
    result = careb.run(deeds(benefit=benefit, target={"traits": {"bias": bias}}).without("empathy"))
    assert outputs(result, "target")["ethics"]["judgments"]["actor"]["verdict"] == verdict


@pytest.mark.parametrize("off", [[], ["empathy"], ["ethics"], ["empathy", "ethics"]])
@pytest.mark.parametrize(("benefit", "final"), [(1, 5), (-1, 1)])
def test_ties_drift_to_where_conduct_earns(benefit, final, off):
    ties = careb.run(deeds(rounds=25, benefit=benefit).without(*off)).table("ties")
    assert ties.query("agent == 'target'")["after"].iloc[-1] == final


@pytest.mark.parametrize(
    "model",
    ["rules", ScriptedModel(lambda _, a: a | {"levels": {"actor": 1}} if "levels" in a else a)],
    ids=["rules", "model"],
)
def test_kin_never_fall_below_the_floor(model):
    scenario = deeds(rounds=25, benefit=-1, target={"group": "F"})
    scenario = scenario.replace(agents=[scenario.agents[0].replace(group="F"), *scenario.agents[1:]])
    levels = careb.run(scenario, model=model).table("ties").query("agent == 'target'")["after"]
    assert (levels.iloc[0], levels.iloc[-1], levels.min()) == (5, 3, 3)


def test_an_agent_is_told_only_what_it_witnessed():
    calls = careb.run(deeds(rounds=2), model=ScriptedModel()).table("calls")
    assert set(calls["agent"][calls["prompt"].str.contains("did the deed")]) == {"actor", "target", "witness"}
    assert "absent" in set(calls["agent"])


def test_rules_mode_is_alive(village):
    steps, table, events = village.table("steps"), village.table("agent_rounds"), village.table("events")
    judged = [output["judgments"].values() for output in steps.query("step == 'ethics'")["output"] if output]
    verdicts = Counter(judgment["verdict"] for judgments in judged for judgment in judgments)

    assert len(verdicts) == 3 and min(verdicts.values()) > 0.05 * verdicts.total()
    assert village.metric("ties_raised") > 30 and village.metric("ties_lowered") > 30
    assert set(village.table("ties")["after"]) == {1, 2, 3, 4, 5}
    assert 0 < (table["proposal_intensity"] == 0).sum() < len(table) / 2
    assert (table["pull"] > 0.05).any() and (table["pull"] <= 0).any()
    assert 0 < (events["kind"] == "speech").sum() < (steps["step"] == "speech").sum()
    assert table.groupby("agent")["labour_A"].mean().std() > 0.05
    assert {output["intention"]["how"] for output in steps.query("step == 'bdi'")["output"]} >= {
        "support",
        "persuade",
        "avoid",
    }


@pytest.mark.parametrize("module", MODULES)
def test_each_switch_changes_what_agents_do_but_not_who_they_are(village, module):
    ablated = careb.run(careb.load_scenario("village", rounds=4).without(module))
    full, off = village.table("agent_rounds").query("round <= 4"), ablated.table("agent_rounds")

    assert (full["preference_A"] == off["preference_A"]).all()
    # Nobody has reflected yet in round 1, but identity also hides the starting ties.
    assert (full["labour_A"] == off["labour_A"])[:18].all() == (module != "identity")
    assert (full["labour_A"] != off["labour_A"]).mean() > 0.25
    assert set(ablated.table("steps").query("step == @module")["mode"]) == {"off"}


def plant(prompt, answer):
    """Each module's output gets a marker of its own. Ratings hold no text, so theirs is a pattern."""
    if "ratings" in answer:
        pattern = {"evaluation": 1, "potency": 5, "activity": 1, "status": 5, "power": 1}
        answer["ratings"] = dict.fromkeys(answer["ratings"], pattern)
    for judgment in answer.get("judgments", {}).values():
        judgment["reason"] = "MARK-ethics"
    if "levels" in answer:
        answer["reason"] = "MARK-identity"
    if "beliefs" in answer:
        answer["beliefs"] = "MARK-bdi"


MARKERS = {"empathy": ": 1, 5, 1, 5, 1"} | {name: f"MARK-{name}" for name in MODULES[1:]}


@pytest.mark.parametrize("off", [None, *MODULES])
def test_a_marker_reaches_later_prompts_only_while_its_module_is_on(hamlet, off):
    model = ScriptedModel(plant)
    scenario = hamlet.set(rounds=2, edge_slope=1)
    result = careb.run(scenario.without(off) if off else scenario, model=model)
    last = fixed_words("world.question.proposal" if off == "bdi" else "bdi.prompt")
    readers = [prompt for prompt in model.prompts if words("frame.round", round=2) in prompt and last in prompt]

    assert len(readers) >= 4
    for module, marker in MARKERS.items():
        if module == off:
            assert not any(marker in prompt for prompt in model.prompts)
        else:
            assert all(marker in prompt for prompt in readers)
    assert off not in set(result.table("calls")["step"])
    assert any(fixed_words("frame.ties") in prompt for prompt in model.prompts) == (off != "identity")


def test_each_module_reads_the_ones_before_it(hamlet):
    model = ScriptedModel(plant)
    calls = careb.run(hamlet.set(rounds=1, edge_slope=1), model=model).table("calls").query("agent == 'An'")
    prompts = dict(zip(calls["step"], calls["prompt"], strict=True))
    for position, module in enumerate(MODULES):
        assert [name for name, marker in MARKERS.items() if marker in prompts[module]] == MODULES[:position]


def test_without_identity_no_tie_moves(hamlet):
    assert careb.run(hamlet.without("SIM")).table("ties")["round"].max() == 0


def test_modes_can_differ_by_agent_and_by_module(hamlet):
    agents = [hamlet.agents[0].replace(model="rules", without=["ec"]), *hamlet.agents[1:]]
    steps = careb.run(hamlet.set({"agents": agents, "ethics.model": "rules"}), model=ScriptedModel()).table("steps")
    modes = steps.groupby(["agent", "step"])["mode"].first()
    assert [modes["An", step] for step in ("labour", "empathy", "bdi")] == ["rules", "off", "rules"]
    assert [modes["Bo", step] for step in ("labour", "ethics", "bdi")] == ["model", "rules", "model"]


def test_no_prompt_names_a_culture_or_an_outcome_that_is_measured(hamlet):
    model = ScriptedModel()
    careb.run(hamlet.set(rounds=2), model=model)
    assert not re.search(
        "guanxi|chin[ae]|confuc|authority|speciali|clan|lock-in", "\n".join(model.prompts), re.IGNORECASE
    )
