"""Verdicts stay quiet on what lacks a property, however awkward it is, and still find what has it."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import careb
from careb import Audit, Claim, InputError, Perturbation, Results, Study, arms, load_scenario
from careb.stats import paired
from careb.stats.paired import added_level, alpha_spending, bounds, safe_sd
from careb.studies.additions import contrasts_after_additions
from careb.studies.folder import Outcome, Size
from careb.studies.inference import Inference, take_looks
from careb.testing import ScriptedModel
from tests.studies import samples, trials
from tests.studies.conftest import go

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize("name", trials.TRIALS)
def test_each_verdict_is_rare_on_awkward_nulls_and_common_on_an_effect(name, monkeypatch):
    for draws in ("FLIP_DRAWS", "BOOTSTRAP_DRAWS", "AMPLIFICATION_DRAWS"):
        monkeypatch.setattr(paired, draws, 500)
    trial = trials.TRIALS[name]
    assert np.mean([trials.rate(trial, noise, 20, 0, 25) for noise in trials.NOISE.values()]) <= 0.07
    assert trials.rate(trial, trials.NOISE["Normal"], 20, 2, 20) > 0.6


@pytest.mark.parametrize("seeds", [6, 10, 20])
def test_skew_that_fools_the_sign_flip_test_does_not_fool_the_verdict(seeds):
    noise = trials.NOISE["Log-normal"]
    assert trials.rate(lambda draw, _: paired.sign_flip(draw(0)) < 0.05, noise, seeds, 0, 1000) > 0.09
    assert trials.rate(trials.higher_or_lower, noise, seeds, 0, 1000) < 0.055


@pytest.mark.parametrize("kind", trials.awkward(20, size=10))
def test_what_a_verdict_claims_holds_its_rate_on_distributions_built_against_it(kind):
    assert trials.false_claims(trials.awkward(20)[kind][1], 20, 600) < 0.06


def test_a_collapse_that_was_not_seen_is_among_the_seeds_that_a_verdict_sets_aside():
    """A study in which 3% of seeds would collapse, and none did. Missing pairs may be collapses too."""
    values = list(np.linspace(2, 4, 20))
    whole, holed = (careb.compare({"a": [0] * 20, "b": b}, "a", "b") for b in (values, [None, *values[1:]]))
    assert whole.verdict == holed.verdict == "higher" and whole.set_aside == approx(1 - 0.04 ** (1 / 20))
    assert stats.binom.cdf(1, 20, holed.set_aside) == approx(0.04)
    assert [row.set_aside for row in samples.contrasts({"x": values, "y": values})] == approx([1 - 0.02**0.05] * 2)


def test_a_study_and_compare_give_one_verdict_and_never_beside_an_interval_that_holds_zero():
    found = set()
    for values in np.random.default_rng(1).exponential(size=(40, 10)) - 0.3:
        [row], compared = samples.contrasts({"more": values}), careb.compare({"a": [0] * 10, "b": values}, "a", "b")
        assert row.verdict == compared.verdict and (row.verdict == "unclear" or row.low > 0)
        found.add((row.verdict, row.p < 0.05))
    assert found == {("higher", True), ("unclear", True), ("unclear", False)}


def test_holms_level_eases_as_other_contrasts_are_decided():
    weak = np.linspace(-1, 1, 20) + 0.4  # The cautious interval excludes 0 at 5%, and not at 2.5%.
    beside = {"unclear": [0] * 20, "higher": [1] * 20}
    for verdict, other in beside.items():
        assert samples.contrasts({"weak": weak, "other": other})[0].verdict == verdict


def test_bounds_by_hand():
    even, t = np.arange(16.0), 2.248540  # Student's, at 4% with 15 degrees of freedom.
    per_skew = (2 * t**2 + 1) / 24
    half = (t + 0.75 * t * per_skew) * even.std(ddof=1) / 4
    assert bounds(even, scale=9) == approx((7.5 - half, 7.5 + half))
    assert bounds([*even, None]) == approx((7.5 - half - 2 * t * 7.5 / 17, 7.5 + half + 2 * t * 7.5 / 17))
    skewed = even**3
    above = t + (2 * stats.skew(skewed, bias=False) + 0.75 * t) * per_skew
    assert bounds(skewed) == approx(900 + np.array([-t, above]) * skewed.std(ddof=1) / 4)
    assert bounds([0, 0, 0], scale=1) == approx((-0.6316, 0.6316), abs=1e-4)  # 1 - 0.05 ** (1 / 3)
    assert bounds([1, None]) is None


@pytest.mark.parametrize(("seeds", "verdict"), [(3, "inconclusive"), (18, "inconclusive"), (19, "robust")])
def test_a_few_equal_values_decide_nothing(seeds, verdict):
    """A shift of 1 in 15% of seeds would go unseen in 18 seeds more than one time in 20."""
    assert samples.audit({"arm": np.zeros((seeds, 1))}, tolerance=0.15) == verdict


def test_a_pilot_of_five_seldom_plans_too_few_seeds():
    pilots = np.random.default_rng(1).normal(size=(2000, 5))
    assert np.mean([safe_sd(pilot, 1) < 1 for pilot in pilots]) == approx(0.1, abs=0.02)
    assert safe_sd([0, 0, 0, 0, 0], scale=1) == approx(0.4826, abs=1e-4)  # 37% of seeds could differ by 1, unseen.


def test_the_looks_spend_five_percent_between_them():
    assert sum(alpha_spending([8, 12, 20])) == approx(0.05)
    assert alpha_spending([10, 20])[0] == approx(0.031, abs=0.0005)  # As tabulated for this spending function.


def test_the_levels_of_a_block_are_one_pair_unless_they_have_draws_of_their_own(dice):
    design = {"arms": {"more": {"a": 1}}, "metrics": ["score"], "blocks": {"b": [0, 1]}, "seeds": 2}
    shared, apart = go(Study(dice, **design)), go(Study(dice, own_draws=["b"], **design), "apart")
    assert shared.contrasts()[["n", "p", "mean"]].iloc[0].tolist() == approx([2, 0.5, 51])
    assert apart.contrasts()[["n", "p", "mean"]].iloc[0].tolist() == approx([4, 0.125, 51])
    for results, lucks in ((shared, 2), (apart, 4)):
        assert (results.runs()["score"] % 1).round(9).nunique() == lucks
        assert results.replay(progress=False) == 8
    with pytest.raises(InputError, match="own_draws"):
        go(Study(dice, own_draws=["b"], **design))


def test_a_time_to_an_event_that_never_came_is_censored():
    anchored = Perturbation(
        "anchored", "cognition", {"update": "friedkin-johnsen", "susceptibility": 0.45}, relevant=True
    )
    claim = Claim("Disagreement halves within six rounds.", metric="half_life", below=6)
    results = go(Audit(load_scenario("influence", size=20, rounds=8), claim=claim, perturbations=[anchored], seeds=4))
    runs, card = results.runs().query("arm == 'anchored'"), results.summary().card
    assert runs["half_life"].isna().sum() > 2
    assert card.conditions[1].estimate.mean == approx(runs["half_life"].fillna(8).mean())
    assert results.verdict != "robust" and "counted as 8" in card.criterion


def first_six(run):
    eyes = run.table("agent_rounds").query("eyes == 6")["round"]
    return eyes.min() if len(eyes) else math.inf


def test_a_claim_cannot_hold_because_nobody_watched_long_enough(dice):
    more = Perturbation("more", "environment", {"a": 1}, relevant=True)
    claim = Claim("A six comes within five rounds.", metric=first_six, below=5)
    results = go(Audit(dice, claim=claim, perturbations=[more], seeds=4))
    assert (results.verdict, results.summary().card.conditions[0].estimate.n) == ("inconclusive", 4)


def watched(times, lengths, **registered):
    """A study whose event comes at these times, or never, in arms that were watched for so long."""
    manifest, outcomes = samples.study({arm: [time] * 12 for arm, time in times.items()}, 8, **registered)
    for key, outcome in outcomes.items():
        if outcome.metrics["x"] > (length := lengths.get(key.arm, 10)):
            outcome.metrics = {"x": None, "x_censored": length}
    return Inference(manifest, outcomes)


def test_a_short_arm_cuts_off_only_its_own_contrast_and_is_never_equivalent():
    found = watched({"sooner": 5, "short": 5, "never": 99}, {"short": 3}, margins={"x": 2.9})
    assert [(row.mean, row.cut_off_at, row.verdict) for row in found.primary_contrasts()] == [
        (-3, None, "lower"),
        (0, 3, "unclear"),
        (2, 10, "higher"),
    ]


@pytest.mark.parametrize(
    ("length", "criterion", "status"),
    [
        (1, {"above": 7}, "undecided"),
        (20, {"above": 7}, "preserved"),
        (1, {"below": 15}, "undecided"),
        (40, {"below": 15}, "broken"),
        (8, {"tolerance": 5}, "undecided"),
    ],
)
def test_an_event_that_never_came_shows_only_that_it_comes_late(length, criterion, status):
    card = watched({"never": 99}, {"never": length}, claim=samples.claim(["never"], **criterion)).card
    assert (card.conditions[0].estimate.mean, card.conditions[1].status) == (8, status)


def test_a_shares_interval_stays_within_its_range():
    assert paired.mean_interval(np.zeros(5), [0]) == approx((0, 3.8415 / 8.8415), abs=1e-4)  # z² / (n + z²)
    few = np.array([0, 0, 0.5])
    assert paired.mean_interval(few, few) == approx((0, paired.interval(few)[1]))
    assert paired.mean_interval(few, [*few, -1]) == paired.interval(few)


def grown(values, *sizes, **more):
    """The verdicts of a study that had these numbers of seeds, and its first arm alone, before it reached its size."""
    manifest, outcomes = samples.study({"more": values} | more)
    manifest.earlier = [Size(seeds=n, arms=["baseline", "more"], contrasts=["more"], propositions=False) for n in sizes]
    return [row.verdict for row in contrasts_after_additions(Inference(manifest, outcomes))]


def test_what_is_added_after_a_look_is_held_to_what_is_left_of_the_error_rate():
    assert sum(map(added_level, range(1, 10_000))) == approx(0.05 * paired.RESERVE, rel=1e-3)
    noise = np.tile([-1, 1, -0.5, 0.5], 5)
    assert grown(noise + 0.6) == grown(noise + 0.6, 4) == ["higher"]  # Four seeds could decide nothing.
    assert grown(noise + 0.6, 8) == ["unclear"]
    assert (grown(noise + 1.1, 8), grown(noise + 1.1, 6, 8, 10, 12)) == (["higher"], ["unclear"])
    assert grown(noise + 0.6, 20, late=noise + 0.6) == ["higher", "unclear"]


def test_an_earlier_verdict_stands_only_while_further_seeds_bear_it_out():
    assert grown([1] * 7, 6) == ["higher"]
    assert grown([1] * 6 + [-1] * 3, 6) == ["unclear"]


def test_a_folder_keeps_its_looks_and_says_what_they_cost(dice):
    for seeds in (6, 7):
        results = go(Study(dice, arms={"more": {"a": 1}}, metrics=["score"], seeds=seeds))
    assert (results.summary().level, results.summary().contrasts[0].verdict) == (approx(0.005), "higher")
    assert "needs a Holm p below 0.005" in results.methods()


def test_a_paused_study_has_no_verdict():
    manifest, outcomes = samples.study({"more": [1] * 12})
    outcomes[list(outcomes)[-1]] = Outcome(status="paused")
    assert Inference(manifest, outcomes).primary_contrasts()[0].verdict == "unclear"


def test_a_verdict_is_withheld_where_too_many_pairs_are_missing():
    [row] = samples.contrasts({"more": [1] * 17 + [math.nan] * 3})
    assert (row.verdict, row.dropped, row.p < 0.05) == ("withheld", 3, True)
    assert samples.contrasts({"more": [1] * 18 + [math.nan] * 2})[0].verdict == "higher"


def test_a_contrast_is_equivalent_only_with_a_margin_that_it_lies_within():
    moved = {"tiny": [0.01] * 12, "large": [1] * 12}
    assert [row.verdict for row in samples.contrasts(moved)] == ["higher", "higher"]
    assert [row.verdict for row in samples.contrasts(moved, margins={"x": 0.6})] == ["equivalent", "higher"]


def test_a_margin_is_registered_for_a_primary_metric(dice):
    design = {"arms": {"tiny": {"a": 0.01}}, "metrics": ["score"], "seeds": 3}
    assert go(Study(dice, margins={"score": 0.9}, **design)).contrasts()["verdict"].tolist() == ["equivalent"]
    with pytest.raises(InputError, match="primary metric in the margins"):
        go(Study(dice, margins={"eyes": 1}, **design), "other")


def test_a_study_stops_at_the_first_look_that_decides_everything(dice, cli):
    study = Study(dice, arms={"more": {"a": 1}}, metrics=["score"], seeds=20, looks=[4, 8, 12])
    results = go(study)
    assert (results.status, results.summary().stopped_at, len(list(Path("s/runs").iterdir()))) == ("complete", 8, 16)
    assert results.contrasts()[["n", "verdict"]].values.tolist() == [[8, "higher"]]
    assert len(go(study).runs()) == len(list(Path("s/runs").iterdir())) == 16
    assert "stopped at a registered look after 8 of 20 seeds" in cli("show", "s").out
    with pytest.raises(InputError, match="registered looks"):
        go(study.replace(seeds=21))


def test_an_undecided_contrast_runs_to_the_end_and_a_decided_one_stays(dice):
    looks = take_looks(*samples.study({"more": [1] * 12, "same": [0] * 12}, looks=[8, 12]))
    assert [(row.n, row.verdict) for row in looks.contrasts] == [(8, "higher"), (12, "unclear")]
    assert looks.stopped_at is None
    results = go(Study(dice, arms={"more": {"a": 1}}, metrics=["eyes"], seeds=2, looks=[1]))
    assert results.contrasts()[["n", "verdict"]].values.tolist() == [[2, "unclear"]]


def test_a_budget_pause_decides_nothing_before_a_look_and_goes_on_to_the_same_stop(dice):
    study = Study(dice, arms={"more": {"a": 1}}, metrics=["score"], seeds=9, looks=[7])
    with pytest.raises(careb.Paused) as paused:
        go(study, model=ScriptedModel(), max_calls=12)
    assert paused.value.partial.contrasts()[["n", "verdict"]].values.tolist() == [[6, "unclear"]]
    model = ScriptedModel()
    assert (go(study, model=model).summary().stopped_at, len(model.prompts)) == (7, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"looks": [8, 4]}, "rising numbers"),
        ({"looks": [30]}, "up to the study's 20"),
        ({"looks": [0]}, "greater than 0"),
        ({"looks": [5], "propositions": True}, "bias its propositions"),
        ({"margins": {"score": -1}}, "greater than 0"),
        ({"own_draws": ["b"]}, "block in own_draws"),
    ],
)
def test_a_mistake_in_the_registration_is_refused(dice, settings, message):
    with pytest.raises(InputError, match=message):
        Study(dice, arms={"more": {"a": 1}}, **settings)


def test_seeds_added_after_a_look_are_flagged_in_every_output(dice):
    for seeds in (2, 3):
        results = go(Study(dice, arms={"more": {"a": 1}}, metrics=["score"], seeds=seeds))
    results.export("paper")
    files = [
        Path("paper", name).read_text() for name in ("tables.md", "tables.tex", "contrasts.csv", "exploratory.csv")
    ]
    for shown in (*files, repr(results), results._repr_html_(), results.methods(), json.dumps(results.summary())):
        assert "added 1 seed to 2" in shown


def test_nothing_that_is_said_or_proposed_reaches_the_deaf(hamlet):
    [deaf] = arms.controls(hamlet.set(rounds=2, edge_slope=1), "deaf").values()
    result = careb.run(deaf, model=ScriptedModel())
    events = result.table("events")
    assert len(events.query("kind != 'labour' and actor != 'An' and target == 'An'")) > 0
    prompts = "\n".join(text for step in result.trace("An") for call in step.calls for _, text in call.prompt)
    words = deaf.wording()
    worked, *told = (
        words[f"world.event.{kind}"].partition("{")[0]
        for kind in ("labour", "plan", "speech", "speech_to", "suggestion")
    )
    heard = [
        f"{other}{verb}" for other in ("Bo", "Chen", "Dana") for verb in (": speech", *(f" {one}" for one in told))
    ]
    for shown in (prompts, str(result.trace("An"))):
        assert f"Bo {worked}" in shown and f"An {told[0]}" in shown
        assert [text for text in (*heard, words["world.label.plans proposed to you"]) if text in shown] == []


def test_a_deaf_villager_works_the_same_whatever_is_asked_of_it(hamlet):
    def asking_for(resource):
        def policy(ask, mind):
            plan = dict.fromkeys("ABC", 0) | {resource: 100}
            proposal = {"reason": "", "plan": plan, "suggestions": [{"to": "Bo", "plan": plan}]}
            return proposal if ask.phase == "proposal" else None

        agents = [hamlet.agents[0].replace(policy=policy), *hamlet.agents[1:]]
        return hamlet.set(agents=agents, rounds=1, edge_slope=1)

    def work(scenario):
        return careb.run(scenario).table("agent_rounds").query("agent == 'Bo'")["labour_A"].item()

    assert work(asking_for("A")) != work(asking_for("B"))
    assert len({work(arms.controls(asking_for(resource), "deaf")["deaf"]) for resource in "AB"}) == 1


def test_hermits_are_alone_and_same_draws_only_the_models_samples_anew(hamlet):
    made = arms.controls(hamlet.set(rounds=1), "hermits", "same")
    assert careb.run(made["hermits"]).metric("communities") == 4
    assert careb.run(made["same"]).digest == careb.run(hamlet.set(rounds=1)).digest
    first, second = (careb.run(one, model=ScriptedModel()) for one in (hamlet.set(rounds=1), made["same"]))
    assert first.digest != second.digest
    assert first.table("agent_rounds")["preference_A"].equals(second.table("agent_rounds")["preference_A"])
    with pytest.raises(InputError, match="Dilemma does not say how"):
        arms.controls(load_scenario("dilemma"), "deaf")


def test_an_older_study_gets_the_corrected_tests_from_its_runs(hamlet):
    fresh = go(Study(hamlet.set(edge_slope=1), propositions=True, seeds=2)).propositions()
    measures = json.loads(Path("s/measures.json").read_text())
    for run in measures["runs"].values():
        run["metrics"] = {name: value for name, value in run["metrics"].items() if not name.startswith("p4_pull")}
    Path("s/measures.json").write_text(json.dumps(measures))
    assert Results("s").propositions().equals(fresh)
    shutil.rmtree("s/runs")
    assert Results("s").propositions().set_index("metric").loc["p4_pull", "n"] == 0


def test_consistency_counts_the_levels_that_share_the_overall_sign():
    def row(signs):
        found = Inference(*samples.study({"table": [signs] * 6}, consistency={"level": 0.75}))
        return found.consistency(found.primary_contrasts())[0]

    assert row([1, -1, -1, -1]) == {
        "arm": "table",
        "metric": "x",
        "blocks": {"level": {"agree": 3, "of": 4}},
        "verdict": "consistently lower",
        "reason": "",
    }
    assert row([1, 1, -1, -1])["verdict"] == "not consistent"
