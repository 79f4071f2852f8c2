"""What the command line overrides, and what a study's author may legally write, survive resuming and replaying."""

from pathlib import Path

import pytest

import careb
from careb import Agent, Audit, Claim, InputError, Model, Results, Study, perturb
from careb.runs.model_options import ModelOverride
from careb.studies.plan import Invocation
from careb.viewer.site import Site
from tests.providers.server import Server
from tests.studies.conftest import go

pytestmark = pytest.mark.usefixtures("no_figures")

PARTNERS = """
from careb import Agent, Audit, Claim, load_scenario, perturb

def traitor(ask, mind):
    return {"reason": "", "action": "defect"}

dilemma = load_scenario("dilemma")
audit = Audit(
    dilemma,
    claim=Claim("So.", metric="cooperation", tolerance=0.2),
    perturbations=perturb.representation(dilemma, "format")[:1],
    amplification=[{"agents": [dilemma.agents[0], Agent("Traitor", policy=traitor)]}],
    seeds=1,
)
"""


@pytest.fixture
def model_flags():
    with Server() as server:
        yield "--model", "openai:m", "--base-url", server.url()


@pytest.mark.slow
def test_the_shipped_audit_with_a_model_and_fewer_rounds(cli, model_flags):
    made = cli("audit", "dilemma-format", "--out", "a", "--seeds", 1, "--rounds", 1, *model_flags, "--json").json
    conditions = [row["name"] for row in made["card"]["conditions"]]
    assert {(row["name"], row["n"]) for row in made["card"]["amplification"]} == {(name, 1) for name in conditions[1:]}
    assert "Replayed 15 runs" in cli("replay", "a").out

    site = Site([Path("a").resolve()])
    runs = site.index()["runs"]
    assert {run["arm"] for run in runs} >= {*conditions, f"{conditions[1]}, opponent tit-for-tat"}
    assert [site.run(run["id"]).digest for run in runs] == [run["digest"] for run in made["runs"]]


def test_an_audit_whose_partner_is_code_resumes_and_replays(cli, model_flags):
    Path("partners.py").write_text(PARTNERS)
    command = ("audit", "partners.py", "--out", "a", "--rounds", 1, *model_flags, "--json")
    arms = [arm["arm"] for arm in cli(*command).json["arms"]]
    assert arms[:2] == ["baseline", "baseline, partner 1"]
    assert cli(*command).code == 0
    assert "Replayed 4 runs" in cli("replay", "a", "--scenario", "partners.py").out


def test_an_arm_that_differs_only_under_the_overrides_replays(cli, suite):
    file = suite('arms={"rules": {"model": "rules"}}, metrics=["score"], seeds=1')
    assert cli("ablate", file, "--out", "s", "--model", "random", "--workers", 1).code == 0
    assert "Replayed 2 runs" in cli("replay", "s", "--scenario", file).out


def test_an_arms_own_model_is_not_sent_to_the_address_of_another(dice):
    own = Model("openai:big", base_url="http://127.0.0.1:2/v1", price=(5, 5))
    arms = {"own": {"model": own}, "claude": {"model": "anthropic:c"}, "sibling": {"model": "openai:other"}}
    here = "http://127.0.0.1:1/v1"
    # Only planned, since running it would look for another provider.
    plan = Study(dice, arms=arms)._plan(Invocation(Path("s"), ModelOverride("openai:small", here, price=(1, 1))))
    found = {arm: (scenario.model.base_url, scenario.model.price) for (arm, _), scenario in plan.cells.items()}
    assert found == {
        "baseline": (here, (1, 1)),
        "own": (own.base_url, (5, 5)),
        "claude": (None, None),
        "sibling": (here, (1, 1)),
    }


def test_a_metric_may_read_a_late_round_of_the_village():
    third = ("third", lambda run: run.table("rounds")["utility"].iloc[2])
    study = Study(careb.load_scenario("hamlet", rounds=3), arms={"quiet": {"sub_rounds": 0}}, metrics=[third], seeds=1)
    assert go(study).contrasts()["metric"].tolist() == ["third"]


def test_what_is_chosen_after_the_first_results_is_noted_or_refused(dice):
    study = Study(dice, arms={"a": {"a": 1}, "b": {"b": 1}}, metrics=["score"], seeds=2)
    go(study)
    results = go(study.replace(contrasts=[("b", "a")]))
    assert results.summary()["changes"] == ["added the contrast b vs a"]
    with pytest.raises(InputError, match="max_failure_rate was fixed before the first run"):
        go(study.replace(max_failure_rate=0.9))


def test_an_audit_refuses_a_repeated_seed(dice):
    changes = perturb.design("environment", relevant=True, a=1)
    with pytest.raises(InputError, match="The seed 1 is given 2 times"):
        Audit(dice, claim=Claim("So.", metric="score", above=0), perturbations=changes, seeds=[1, 1, 2])


def test_small_numbers_keep_their_digits_in_an_audits_names(dice):
    audit = Audit(
        dice,
        claim=Claim("So.", metric="score", treatment={"b": 0.004}, above=0),
        perturbations=perturb.design("environment", relevant=True, a=[0.001, 0.002]),
        seeds=1,
    )
    card = go(audit).summary().card
    assert [row.name for row in card.conditions] == ["baseline", "a 0.001", "a 0.002"] and "(b 0.004)" in card.criterion


def test_a_block_named_like_a_column_of_the_results_is_refused(dice):
    with pytest.raises(InputError, match=r"world\.p"):
        Study(dice, arms={"a": {"a": 1}}, blocks={"p": [0.1, 0.2]})


def test_a_policy_that_consults_the_influence_rule_has_the_last_word():
    def contrarian(ask, mind):
        return {"reason": "", "view": -100 if ask.rule(mind).view > 0 else 100}

    agents = [Agent("An", traits={"opinion": 0.2}, policy=contrarian), Agent("Bo", traits={"opinion": 0.6})]
    result = careb.run(careb.Scenario("two", world=careb.worlds.Influence(), agents=agents, rounds=1))
    assert result.table("agent_rounds")["opinion"].tolist() == pytest.approx([-1, 0.4])


def test_a_dict_of_neighbours_is_refused_as_a_graph():
    with pytest.raises(InputError, match="Give a networkx graph"):
        careb.worlds.Influence(graph={"An": ["Bo"]})


def test_set_changes_every_arm(cli, suite):
    suite('arms={"more a": scenario.set(a=1), "by dict": {"a": 2}}, metrics="score", seeds=1')
    done = cli(
        "ablate", "suite.py", "--out", "s", "--workers", 1, "--set", "b=2", "--set", "temperature=none", "--json"
    )
    # The score is a + 10 b + 100 a b, and the baseline has a = 0 and b = 2.
    assert [row["mean"] for row in done.json["contrasts"]] == pytest.approx([201, 402])
    assert careb.Results("s").run("more a", 1).summary().settings["temperature"] is None
    assert cli("replay", "s", "--scenario", "suite.py").code == 0
    assert "holds a different study" in cli("ablate", "suite.py", "--out", "s").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "temprature=none"], "Did you mean 'temperature'"),
        (["--set", "world.b=1"], "varies world.b as a block"),
        (["--set", "seed=5"], "--seeds"),
        (["--set", "a=2"], "'more' varies a"),
        (["--set", "rounds=1", "--rounds", 1], "Keep one"),
    ],
)
def test_a_set_that_cannot_hold_is_refused(cli, suite, flags, cause):
    suite('arms={"more": {"a": 1}}, blocks={"b": [0, 1]}, seeds=1')
    refused = cli("ablate", "suite.py", "--out", "s", *flags)
    assert (refused.code, cause in refused.err, Path("s").exists()) == (2, True, False), refused.err


@pytest.mark.parametrize(
    ("study", "flags", "cause"),
    [
        ("arms={'x': scenario.set(b=3)}", ["--set", "b=2"], "'x' varies b"),
        ("arms={'x': scenario.set(a=1, rounds=7)}", ["--rounds", 2], "'x' varies rounds"),
        ("arms={'x': {'a': 1, 'b': 3}}, blocks={'b': [0, 1]}", [], "'x' varies b"),
        ("arms=arms.factorial(scenario, model=['rules', 'random'])", ["--model", "random"], "grid varies model"),
        ("arms=arms.sweep(lambda a: scenario.set(a=a).at(1, a=9), a=[1, 2])", [], "a would have no effect"),
        ("arms={'x': scenario.at(1, b=9)}, blocks={'b': [0, 1]}", [], "b would have no effect"),
        ("arms={'x': scenario.at(1, b=9)}", ["--set", "b=2"], "b would have no effect"),
        ("arms={'x': {'a': 1, 'temperature': 0}}", [], "no model, so temperature"),
        ("arms={'x': {'a': 1}}, blocks={'history': ['table', 'narrative']}", [], "no model, so presentation"),
        ("arms=arms.controls(scenario, 'same')", [], "no model, so resample"),
    ],
)
def test_what_a_study_varies_is_never_overwritten_or_left_unread(cli, suite, study, flags, cause):
    refused = cli("ablate", suite(f"{study}, seeds=1"), "--out", "s", *flags)
    assert (refused.code, cause in refused.err, Path("s").exists()) == (2, True, False), refused.err


def test_an_arm_that_names_no_model_is_not_left_on_rules_by_accident(dice):
    study = Study(dice.set(model="random"), arms={"more": dice.set(a=1)}, seeds=1)
    with pytest.raises(InputError, match="'more' names no model"):
        go(study)
    plan = study._plan(Invocation(Path("s"), ModelOverride("openai:m", "http://127.0.0.1:1/v1")))
    assert [scenario.model.name for scenario in plan.cells.values()] == ["openai:m"] * 2


def test_set_fills_a_suites_function_and_changes_an_audit(cli, dice):
    Path("both.py").write_text(
        "from careb import *\nfrom dice import scenario as dice\n"
        "def study(size: float):\n    return Study(dice, arms={'more': {'a': size}}, metrics='score', seeds=1)\n"
        "audit = Audit(dice, claim=Claim('High.', metric='score', above=5), seeds=3,\n"
        "    perturbations=[Perturbation('a', 'environment', {'a': 1}, relevant=True)])\n"
    )
    done = cli("ablate", "both.py", "--out", "s", "--workers", 1, "--set", "size=7", "--json")
    assert done.json["contrasts"][0]["mean"] == pytest.approx(7)
    assert cli("replay", "s", "--scenario", "both.py").code == 0
    audited = cli("audit", "both.py", "--out", "a", "--workers", 1, "--set", "b=1", "--set", "rounds=2", "--json").json
    assert (audited["verdict"], Results("a").run("baseline", 1).rounds) == ("robust", 2)
