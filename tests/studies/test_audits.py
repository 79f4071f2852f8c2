import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import careb
from careb import Agent, Audit, Claim, InputError, Perturbation, Presentation, perturb
from careb.stats.paired import amplification
from careb.testing import ScriptedModel
from tests.studies import samples
from tests.studies.conftest import go

pytestmark = pytest.mark.usefixtures("no_figures")

WORDS = careb.load_scenario("dilemma").wording()
MOSTLY = Claim("They mostly cooperate.", metric="cooperation", above=0.5)
FORMAT = Perturbation("table", "format", {"persona": "table"}, relevant=False)
LONGER = Perturbation("long game", "memory and temporality", {"rounds": 3}, relevant=True)


def playing(defects):
    """A model that defects exactly when `defects(prompt, chance move)` says so."""

    def script(prompt, answer):
        key = next(key for key, value in answer.items() if value in ("cooperate", "defect"))
        return answer | {key: "defect" if defects(prompt, answer[key]) else "cooperate"}

    return ScriptedModel(script)


def audit(model, claim=MOSTLY, perturbations=(FORMAT, LONGER), seeds=5, out="audit", more=None, **limits):
    made = Audit(
        careb.load_scenario("dilemma", rounds=2), claim=claim, perturbations=perturbations, seeds=seeds, **more or {}
    )
    return made.run(out, model=model, progress=False, workers=1, **limits)


def statuses(results):
    return [row["status"] for row in results.summary()["card"]["conditions"]]


def in_table(prompt):
    return "| --- |" in prompt


def in_round(number, prompt):
    return WORDS["frame.round"].format(round=number) in prompt


def long_game(prompt):
    """Whether the game has three rounds."""
    return any(
        in_round(n, prompt) and f"{WORDS['world.label.rounds left after this']}: {3 - n}" in prompt for n in (1, 2, 3)
    )


@pytest.mark.parametrize(
    ("baseline", "table", "longer", "verdict", "expected"),
    [
        (1, [1], [1], "robust", ["preserved", "preserved", "preserved"]),
        (0, [0], [0], "not-supported", ["broken", "broken", "broken"]),
        (1, [0], [1], "implementation-sensitive", ["preserved", "broken", "preserved"]),
        (1, [1], [0], "scope-limited", ["preserved", "preserved", "broken"]),
        (1, [0], [0], "implementation-sensitive", ["preserved", "broken", "broken"]),
        (1, [0, 1], [1], "inconclusive", ["preserved", "undecided", "preserved"]),
    ],
)
def test_planted_values_give_each_verdict(baseline, table, longer, verdict, expected):
    arms = {"table": np.resize(table, 8), "longer": np.resize(longer, 8)}
    card = samples.card(arms, baseline, relevant=["longer"], above=0.5)
    assert (card.verdict, [row.status for row in card.conditions]) == (verdict, expected)


def test_planted_behaviour_limits_a_claims_scope():
    results = audit(playing(lambda prompt, move: long_game(prompt)), seeds=7)
    assert (results.verdict, statuses(results)) == ("scope-limited", ["preserved", "preserved", "broken"])


def test_too_many_failed_calls_withhold_even_a_clear_result():
    results = audit(
        ScriptedModel(lambda prompt, answer: "No."), perturbations=[FORMAT], seeds=7, fallback="default", attempts=1
    )
    assert (results.verdict, statuses(results)[0]) == ("inconclusive", "withheld")
    assert "failed" in results.summary()["card"]["reason"]


def test_a_format_audit_on_rules_says_that_nothing_was_audited(cli):
    result = cli("audit", "dilemma-format", "--out", "audit", "--seeds", 2, "--workers", 1)
    assert result.code == 0 and "Nothing was audited" in result.out
    shown = cli("show", "audit", "--json").json
    assert (shown["verdict"], len(shown["runs"]), len(shown["card"]["not_audited"])) == ("inconclusive", 2, 13)
    assert "| verdict | inconclusive |" in Path("audit/tables/audit-card.md").read_text(encoding="utf-8")
    assert cli("replay", "audit").code == 0


def test_a_change_that_reaches_no_prompt_is_not_run_and_never_counts_as_preserved():
    idle = Perturbation("same", "format", {"persona": "prose"}, relevant=False)
    results = audit(playing(lambda prompt, move: False), perturbations=[idle], seeds=5)
    assert (results.verdict, statuses(results), len(results.runs())) == (
        "inconclusive",
        ["preserved", "not audited"],
        5,
    )


def test_a_change_that_shows_in_a_late_seed_alone_is_audited():
    game = careb.load_scenario("public-goods", rounds=3, max_units=10)
    digests = {seed: {careb.run(game.set(max_units=n), seed=seed).digest for n in (5, 10)} for seed in (1, 2, 4)}
    assert [len(found) for found in digests.values()] == [1, 1, 2]
    capped = Perturbation("capped", "environment", {"max_units": 5}, relevant=False)
    made = Audit(
        game, claim=Claim("They give.", metric="contribution", above=0), perturbations=[capped], seeds=[1, 2, 4]
    )
    assert set(made.run("audit", progress=False, workers=1).runs()["arm"]) == {"baseline", "capped"}


def test_a_claim_about_direction():
    longer = Claim("A longer game helps.", metric="cooperation", treatment={"rounds": 3}, above=0.54)
    helped = playing(lambda prompt, move: in_table(prompt) or not long_game(prompt))
    card = audit(helped, longer, [FORMAT], seeds=6).summary()["card"]
    assert [(row["estimate"]["mean"], row["status"]) for row in card["conditions"]] == [(1, "preserved"), (0, "broken")]
    assert card["verdict"] == "implementation-sensitive"


def test_a_claim_about_size():
    """One move in two is a change of a half, which the wider tolerance allows."""
    verdicts = [samples.audit({"table": [0.5] * 8}, baseline=1, tolerance=tolerance) for tolerance in (0.9, 0.05)]
    assert verdicts == ["robust", "implementation-sensitive"]


def test_a_nudge_that_no_partner_echoes_is_not_amplified():
    def defects(prompt, move):
        return in_table(prompt) and in_round(1, prompt)

    fixed = [{"opponent": "always-cooperate"}, {"opponent": "always-defect"}]
    results = audit(playing(defects), perturbations=[FORMAT], seeds=1, more={"amplification": fixed})
    rows = [
        (row["round"], row["s_llm"], row["s_fixed"], row["a"]) for row in results.summary()["card"]["amplification"]
    ]
    assert rows == [(None, 0.5, 0.5, 0), (1, 1, 1, 0), (2, 0, 0, 0)]


def test_amplification_takes_sizes_after_averaging_and_resamples_seeds_once():
    assert amplification([-0.8, -0.6], [[0.3, -0.1], [-0.1, -0.3]])[:4] == pytest.approx((2, 0.7, 0.15, 0.55))
    noise = np.random.default_rng(0).uniform(0, 0.5, 30)
    shared = amplification(noise + 0.3, np.column_stack([noise, noise]))
    assert 0.2 < shared.low < 0.3 < shared.high < 0.4  # The noise that they share cancels.


def test_all_twelve_published_values_of_s_fixed(public_data):
    table = pd.read_csv(public_data / "published" / "trails_amplification.csv")
    found = [amplification([row["s_llm"]], [row.filter(like="delta_").tolist()]) for _, row in table.iterrows()]
    assert len(found) == 12
    assert [row.s_fixed for row in found] == pytest.approx(table["s_fixed"].tolist(), abs=1e-6)
    assert [row.a for row in found] == pytest.approx(table["a"].tolist(), abs=2e-6)


def test_a_registration_cannot_change_once_runs_began():
    model = playing(lambda prompt, move: False)
    audit(model, perturbations=[FORMAT])
    calls = len(model.prompts)
    assert audit(model, perturbations=[FORMAT]).verdict == "robust" and len(model.prompts) == calls
    changes = [
        {"claim": MOSTLY.replace(above=0.1)},
        {"seeds": 3},
        {"perturbations": [FORMAT.replace(relevant=True)]},
    ]
    for change in changes:
        with pytest.raises(InputError, match="A changed registration is a new audit"):
            audit(model, **{"perturbations": [FORMAT]} | change)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Claim("So.", metric="cooperation"), "no criterion"),
        (lambda: audit(None, MOSTLY.replace(metric="coperation")), "Did you mean 'cooperation'"),
        (lambda: Perturbation("x", "formt", {}, relevant=False), "Did you mean 'format'"),
        (lambda: Perturbation("x", "format", {}), "needs relevant="),
        (lambda: audit(None, perturbations=[FORMAT, FORMAT]), "2 conditions are named"),
        (lambda: audit(None, perturbations=perturb.design("memory", relevant=True, memry=1)), "Did you mean 'memory'"),
    ],
)
def test_a_bad_audit_is_refused_before_anything_is_written(make, message):
    with pytest.raises(InputError, match=message):
        make()
    assert not Path("audit").exists()


@pytest.mark.parametrize("name", ["hamlet", "dilemma"])
def test_every_ready_made_perturbation_reaches_the_prompts(name):
    scenario = careb.load_scenario(name, rounds=2)
    every = perturb.representation(scenario)
    claim = Claim("So.", metric="utility" if name == "hamlet" else "payoff", above=0)
    with pytest.raises(careb.Paused) as paused:
        go(Audit(scenario, claim=claim, perturbations=every, seeds=2), model=ScriptedModel(), max_calls=0)
    assert len({perturbation.dimension for perturbation in every}) == 5
    assert list(paused.value.partial.arms()["arm"]) == ["baseline", *(perturbation.name for perturbation in every)]


TOKENS = st.lists(st.integers(0, 999).map("fact{}x".format), min_size=1, max_size=4, unique=True)
FORMS = st.fixed_dictionaries(
    {
        name: st.sampled_from(getattr(field.annotation, "__args__", ("plain", "formal")))
        for name, field in Presentation.model_fields.items()
    }
)


@settings(max_examples=20)
@given(TOKENS, st.booleans(), TOKENS, FORMS)
def test_a_presentation_keeps_every_fact(persona, as_dict, speech, form):
    def steady(prompt, answer):
        if "sentences" in answer:
            return {"to": None, "sentences": [" | ".join(speech)]}
        return {"reason": "", "plan": {"A": 11, "B": 22, "C": 67}, "suggestions": []}

    described = {f"{fact}key": fact for fact in persona} if as_dict else " ".join(f"I like {fact}." for fact in persona)
    agents = [Agent("An", group="Li", persona=described), Agent("Bo", group="Li", model="rules")]
    scenario = careb.load_scenario("hamlet", rounds=1, sub_rounds=1, edge_slope=1, modules=[], agents=agents)

    def facts(presentation):
        model = ScriptedModel(steady)
        careb.run(scenario.replace(presentation=presentation), model=model)
        return [
            Counter(re.findall(r"fact\w+|\bAn\b|\bBo\b|\bLi\b|\b[ABC]\b|\d+\.\d+|\d+%|ln\(", text))
            for text in model.prompts
        ]

    expected = facts(Presentation())
    assert facts(Presentation(**form)) == expected
    assert all(expected[-1][fact] for fact in (*persona, *speech, "ln(", "67%"))


def test_a_treatment_or_a_fixed_partner_cannot_overwrite_a_perturbation(dice):
    """With `a` at 1 already, the treatment would do nothing, and the claim would seem to be broken."""
    both = Perturbation("both", "environment", {"a": 1, "b": 1}, relevant=False)
    for design in (
        {"claim": Claim("More.", metric="score", treatment={"a": 1}, above=0)},
        {"claim": Claim("More.", metric="score", treatment=lambda scenario: scenario.set(a=2), above=0)},
        {"claim": Claim("Some.", metric="score", above=0), "amplification": [{"a": 2}]},
    ):
        with pytest.raises(InputError, match=r"overwrites world\.a, which the perturbation 'both' changes"):
            go(Audit(dice, perturbations=[both], seeds=2, **design))
    adding = Claim("More.", metric="score", treatment=lambda scenario: scenario.set(a=scenario.world.a + 1), above=0)
    card = go(Audit(dice, claim=adding, perturbations=[both], seeds=2)).summary().card
    assert [row.estimate.mean for row in card.conditions] == pytest.approx([1, 101])
