"""A verdict is withheld, with its reason, where replies were selected, models differed, or a change altered nothing."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel, Field

from careb import Agent, Ask, Audit, Claim, Module, Paused, Perturbation, Question, Results, Scenario, Study, World
from careb.metrics import Evidence, Proposition
from careb.studies.folder import Key, StepTally
from careb.studies.inference import Inference
from careb.testing import ScriptedModel
from tests.benchmarks.selection import KINDS, rate
from tests.studies import samples
from tests.studies.conftest import go

pytestmark = pytest.mark.usefixtures("no_figures")


class Gift(BaseModel):
    coins: int = Field(ge=0, le=10)


class Giving(World):
    """An agent chats so many times, and then gives."""

    hint: str = "plain"
    cap: int = 99
    chats: int = 0
    reflects = False
    propositions = (Proposition("generous", evidence=[Evidence("coins", "coins", direction=1, margin=0.5)]),)

    def instructions(self, society):
        return f"Condition: {self.hint}."

    def round(self, society):
        for phase in ["chat"] * self.chats + ["give"]:
            [gift] = yield [
                Ask(
                    "An",
                    phase,
                    f"Round {society.round}. Now {phase}.",
                    Gift,
                    lambda mind: Gift(coins=mind.rng.randint(1, 9)),
                )
            ]
        society.record(coins=min(gift.coins, self.cap))


class Mood(Module):
    name, output, prompt = "mood", Gift, "How rich do you feel?"

    def rule(self, mind):
        return Gift(coins=1)


class Dormant(Mood):
    def options(self, mind):
        return None


class Reporting(ScriptedModel):
    """Its server names the model that answered as `served(prompt)`, and counts at most `context` tokens."""

    served: object = None
    context: int = 10**6

    def _generate(self, messages, **request):
        result = super()._generate(messages, **request)
        message = result.generations[0].message
        message.response_metadata["model_name"] = self.served(self.prompts[-1]) if self.served else ""
        message.usage_metadata["input_tokens"] = min(message.usage_metadata["input_tokens"], self.context)
        return result


def giving(rounds=1, **settings):
    return Scenario("giving", world=Giving(**settings), agents=[Agent("An")], rounds=rounds)


def study(scenario=None, seeds=6, **more):
    return Study(scenario or giving(), **{"arms": {"told": {"hint": "told"}}, "metrics": ["coins"]} | more, seeds=seeds)


def generous_if_told(prompt, answer):
    return {"coins": 9 if "Condition: told" in prompt else 2} if "coins" in answer else None


def overdoing(prompt, answer):
    """When told, its first gift is always too large."""
    return (
        {"coins": 99}
        if "told" in prompt and "Now give" in prompt and "99" not in prompt
        else generous_if_told(prompt, answer)
    )


def judged(results):
    return results.contrasts()[["verdict", "reason"]].values.tolist()


def test_a_step_that_always_fails_cannot_hide_among_the_others_and_says_so_everywhere(cli):
    results = go(study(giving(chats=10), propositions=True), model=ScriptedModel(overdoing))
    reason = "In told, 6 of 6 answers for give failed (6 asked again), which is over the limit of 10%."
    assert judged(results) == [["withheld", reason]]
    assert results.replies()[["arm", "step", "questions", "asked_again", "rate"]].values.tolist() == [
        ["baseline", "chat", 60, 0, 0],
        ["baseline", "give", 6, 0, 0],
        ["told", "chat", 60, 0, 0],
        ["told", "give", 6, 6, 1],
    ]
    assert results.propositions()[["verdict", "reason"]].values.tolist() == [
        ["supported", ""],
        ["inconclusive", reason],
    ]
    for name in ("contrasts.csv", "propositions.csv", "arms.csv", "tables.md", "tables.tex"):
        assert reason[:-3] in Path("s/tables", name).read_text()
    assert reason in results.methods() and reason in results.plot().get_supxlabel().replace("\n", " ")
    shown = " ".join(cli("show", "s").out.split())
    assert reason in shown and "Of 132 questions, 6 asked again" in shown


def test_nor_can_a_round_that_always_fails():
    last = ScriptedModel(lambda prompt, answer: overdoing(prompt, answer) if "Round 12." in prompt else {"coins": 2})
    [[verdict, reason]] = judged(go(study(giving(rounds=12), seeds=2), model=last))
    assert (verdict, reason) == ("withheld", "In told, 100% of the answers for give in round 12 failed.")


@pytest.mark.parametrize(("rounds", "verdict"), [({7}, "withheld"), (set(range(1, 9)), "higher")])
def test_failures_that_gather_in_one_round_count_in_full_since_the_metric_may_be_of_that_round(rounds, verdict):
    """Eight of 600 answers failed. In one round of 20 runs they could move a share by 0.4, and else by 0.013."""
    manifest, outcomes = samples.study({"arm": np.linspace(0.25, 0.35, 20)})
    for seed in range(20):
        place = f"in round {sorted(rounds)[seed % len(rounds)]}"
        failed = {"asked_again": 1, "affected": 1, "places": {place: 1}, "asked": {place: 1}} if seed < 8 else {}
        outcomes[Key("arm", (), seed)].steps = [StepTally(step="give", questions=30, **failed)]
    [row] = Inference(manifest, outcomes).primary_contrasts()
    assert row.verdict == verdict and ("8 of 20 answers for give in round 7" in row.reason) == (verdict == "withheld")


def test_an_older_folder_is_counted_from_its_runs_or_else_from_its_totals():
    expected = judged(go(study(seeds=2), model=ScriptedModel(overdoing)))
    measures = json.loads(Path("s/measures.json").read_text())
    for run in measures["runs"].values():
        del run["steps"], run["modules"], run["stuck"]
    Path("s/measures.json").write_text(json.dumps(measures))
    assert judged(Results("s")) == expected and "2 of 2 answers for give" in expected[0][1]
    shutil.rmtree("s/runs")
    assert "2 of 4 answers for all steps" in judged(Results("s"))[0][1]


def test_a_question_that_fails_withholds_its_own_metric_alone():
    def script(prompt, answer):
        fails = "told" in prompt and "How glad" in prompt and "no idea" not in prompt
        return "no idea" if fails else generous_if_told(prompt, answer)

    asked = {name: Question(f"How {name} are you?", scale=(1, 5)) for name in ("glad", "calm")}
    results = go(study(metrics=["coins", *asked.items()], seeds=2), model=ScriptedModel(script))
    coins, glad, calm = judged(results)
    assert (coins, calm[1]) == (["unclear", ""], "") and "2 of 2 answers for interview glad" in glad[1]


def test_cut_prompts_are_failures():
    model = Reporting(generous_if_told)
    model.context = 200
    results = go(study(arms={"told": {"hint": "told " * 600}}, seeds=2), model=model)
    assert results.replies()["cut"].tolist() == [0, 2] and "2 with a cut prompt" in judged(results)[0][1]


def test_arms_must_be_answered_by_the_same_model():
    model = Reporting(generous_if_told)
    model.served = lambda prompt: "new" if "moved" in prompt else "old"
    told, moved = judged(go(study(arms={name: {"hint": name} for name in ("told", "moved")}, seeds=1), model=model))
    assert told == ["unclear", ""] and moved[0] == "withheld"
    assert all(part in moved[1] for part in ("by old in baseline", "by new in moved"))


def test_runs_that_are_stuck_count_as_failed_and_those_that_a_budget_stopped_do_not():
    refusals = iter(["No."])
    once = ScriptedModel(
        lambda prompt, answer: next(refusals, None) if "told" in prompt and "Round 9." in prompt else None
    )
    with pytest.raises(Paused) as stuck:
        go(study(giving(rounds=9), seeds=2), model=once, attempts=1)
    assert stuck.value.partial.arms()["stuck_runs"].tolist() == [0, 1]
    assert "1 of 2 runs failed or are stuck" in judged(stuck.value.partial)[0][1]
    with pytest.raises(Paused) as spent:
        go(study(seeds=2), "t", model=ScriptedModel(), max_calls=3)
    assert not spent.value.partial.arms()[["stuck_runs", "withheld"]].to_numpy().any()


def test_a_study_does_not_pause_for_an_arm_to_which_no_further_attempt_could_give_a_verdict():
    refusing = ScriptedModel(lambda prompt, answer: "No." if "told" in prompt else None)
    results = go(study(seeds=2), model=refusing, attempts=1)
    [[verdict, reason]] = judged(results)
    assert (results.status, verdict) == ("failed", "withheld") and "2 of 2 runs failed or are stuck" in reason
    with pytest.raises(Paused, match="no usable answer"):
        go(study(seeds=2), "t", model=ScriptedModel(lambda prompt, answer: "No."), attempts=1)


@pytest.mark.parametrize("model", ["rules", ScriptedModel(lambda prompt, answer: {"coins": 2})])
def test_identical_runs_give_no_verdict_but_the_same_answers_to_other_prompts_do(model):
    arms = {"unused": {"cap": 50}, "told": {"hint": "told"}}
    unused, told = judged(go(study(arms=arms, margins={"coins": 9}, seeds=2), model=model))
    assert unused[0] == "withheld" and "altered nothing" in unused[1]
    assert told == (unused if model == "rules" else ["equivalent", ""])


@pytest.mark.parametrize(
    ("module", "rounds", "reason"),
    [(Dormant, 2, "since mood never ran"), (Mood, 1, "no agent acted after mood"), (Mood, 2, "")],
)
def test_a_module_must_have_run_before_an_action_however_noisy_the_model(module, rounds, reason):
    gifts = iter([1, 2, 2, 1] * 3)
    noisy = ScriptedModel(lambda prompt, answer: {"coins": next(gifts)} if "coins" in answer else None)
    base = giving(rounds).replace(modules=[module()])
    [[verdict, given]] = judged(go(study(base, 2, arms={"off": base.without("mood")}), model=noisy))
    assert reason in given and (verdict == "withheld") == bool(reason)


def test_a_perturbation_that_altered_nothing_is_no_sign_of_robustness():
    unused = Perturbation("unused", "environment", {"cap": 50}, relevant=False)
    told = Perturbation("told", "environment", {"hint": "told"}, relevant=False)

    def card(out, perturbations, **claim):
        audit = Audit(
            giving(), claim=Claim("Few", metric="coins", below=9, **claim), perturbations=perturbations, seeds=2
        )
        return go(audit, out, model=ScriptedModel(lambda prompt, answer: {"coins": 2})).summary().card

    alone = card("a", [unused])
    assert (alone.verdict, alone.conditions[1].status) == ("inconclusive", "not audited")
    assert card("b", [told]).verdict == "robust"
    assert "altered nothing" in card("c", [told], treatment={"cap": 50}).reason


def failing(manifest, outcomes, chosen, questions, asked_again):
    for key, outcome in outcomes.items():
        again = asked_again * chosen(key)
        outcome.steps = [StepTally(step="x", questions=questions, asked_again=again, affected=again)]
    return Inference(manifest, outcomes)


@pytest.mark.parametrize(("effect", "verdict"), [(0.04, "withheld"), (0.06, "higher")])
def test_a_twentieth_of_the_replies_can_move_a_share_by_a_twentieth(effect, verdict):
    found = failing(*samples.study({"arm": [effect] * 20}), lambda key: key.arm == "arm", 20, 1)
    assert found.primary_contrasts()[0].verdict == verdict


@pytest.mark.parametrize(("tolerance", "verdict"), [(0.18, "inconclusive"), (0.3, "robust")])
def test_failures_within_the_limit_count_against_an_audit(tolerance, verdict):
    conditions = {
        name: {"weights": {name: 1}, "dimension": "format", "relevant": False} for name in ("baseline", "arm")
    }
    claim = dict.fromkeys(("text", "role", "scope", "treatment", "above", "below"))
    claim |= {"tolerance": tolerance, "conditions": conditions}
    manifest, outcomes = samples.study({"arm": [0] * 20}, claim=claim)
    assert Inference(manifest, outcomes).card.verdict == "robust"
    assert failing(manifest, outcomes, lambda key: key.arm == "arm", 10, 1).card.verdict == verdict


def test_one_unsound_level_withholds_its_stratum_and_the_consistency():
    manifest, outcomes = samples.study({"arm": [[1] * 4] * 20}, consistency={"level": 1})
    found = failing(manifest, outcomes, lambda key: key == Key("arm", ("w",), key.seed), 10, 2)
    [overall] = found.primary_contrasts()
    assert (overall.verdict, found.consistency([overall])[0].verdict) == ("higher", "withheld")
    assert [bool(row.reason) for row in found.contrasts(["x"], "level")] == [True, False, False, False]


@pytest.mark.parametrize("kind", KINDS)
def test_replies_that_fail_for_their_value_give_no_false_verdict(kind):
    design = {"wanted": ("higher", "lower"), "kind": kind, "studies": 10, "effect": 0, "replies": 0.1}
    assert rate(**design) <= 0.1 and rate(**design, counted=False) >= 0.8
