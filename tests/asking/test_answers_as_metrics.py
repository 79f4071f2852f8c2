"""A typed answer as a study's metric. In the well, An says how large a bucket is, and Bo says 2 more."""

from pathlib import Path

import pytest

from careb import CarebError, InputError, Paused, Question, Results, Study, load_scenario
from careb.testing import ScriptedModel
from tests.asking.conftest import new_calls, write_suite
from tests.studies.conftest import go

pytestmark = pytest.mark.usefixtures("no_figures")
LARGE = {"large": {"size": 3}}


def test_means_and_shares_worked_by_hand(well):
    size, later = well.size, well.scenario.at(3, size=3)
    metrics = {"all": size, "bo": size.mean(agents="Bo"), "early": size.mean(after=2), "fives": size.share(5)}
    others = {"later": later, "dry": {"dry_after": 1}, "alone": {"bo_leaves": 1}}
    results = go(Study(well.scenario, arms=others, metrics=metrics, seeds=1))
    values = results.runs()[list(metrics)].fillna(-1).values.tolist()
    assert values == [[2, 3, 2, 0], [4, 5, 2, 0.5], [2, 3, -1, 0], [1, -1, 1, 0]]
    # Each arm's draws, and then its answers. What an earlier arm was asked in the same words is free.
    assert results.arms()["calls"].tolist() == [6 + 4, 2 + 2, 0 + 2, 1 + 2] and new_calls() == 19
    assert results.interview(size, agents="An")["answer"].tolist() == [1, 3, 1, 1] and new_calls() == 0


def test_its_calls_count_everywhere_and_replay_needs_none(well, cli):
    metrics = '{"size": size, "early": size.mean(after=1)}'
    suite = write_suite(f'Study(scenario, arms={{"later": scenario.at(3, size=3)}}, metrics={metrics}, seeds=2)')
    command, total = ("ablate", suite, "--out", "s", "--workers", 1), 2 * (6 + 4 + 2 + 2)
    dry = cli(*command, "--dry-run", "--json").json
    assert (dry["calls"], dry["steps"]["interview"]["calls"]) == (total, 12)
    assert (cli(*command, "--max-calls", 7).code, new_calls(), Results("s").arms()["calls"].sum()) == (3, 7, 7)
    assert cli(*command, "--dry-run", "--json").json["calls"] == total - 7
    assert (cli(*command).code, new_calls()) == (0, total - 7)
    cli("interview", "s", "--ask", "What happened?", "--scenario", suite)  # No part of the study.
    Path("s/measures.json").unlink()
    new_calls()
    assert cli(*command).code == cli("replay", "s", "--scenario", suite).code == new_calls() == 0
    results = Results("s")
    assert results.arms()["calls"].sum() == results.table("usage")["calls"].sum() == total
    assert f"There were {total} calls" in results.methods() and "How large is a bucket?" in results.methods()


def test_it_is_registered(well):
    study = Study(well.scenario, arms=LARGE, metrics={"size": well.size}, seeds=1)
    go(study)
    new_calls()
    reworded = well.size.replace(text="How large is it?")
    for metrics, cause in [
        ({"size": reworded}, "text is"),
        ({"size": well.size.mean(after=1)}, "after is"),
        ("total", "removed"),
    ]:
        with pytest.raises(InputError, match=cause):
            go(study.replace(metrics=metrics))
    results = go(study.replace(metrics={"size": well.size, "late": reworded}))
    assert results.summary().changes == ["added the question late"] and new_calls() == 4
    assert results.contrasts(exploratory=True).set_index("metric")["mean"]["late"] == 2


def test_a_replay_confirms_the_value_with_no_file_and_no_model():
    mood = Question("How do you feel?", choices=["good", "bad"]).share("good")
    game = load_scenario("dilemma", rounds=1).replace(model=ScriptedModel())
    go(Study(game, arms={"short": {"memory": 1}}, metrics={"mood": mood}, seeds=1))
    assert Results("s").replay() == 2
    measures = Path("s/measures.json")
    measures.write_text(measures.read_text().replace('"mood": ', '"mood": -1, "was": ', 1))
    with pytest.raises(CarebError, match="mood is now"):
        Results("s").replay()


def test_rules_answer_and_a_changed_rule_is_noticed(well):
    def study(extra):
        seen = Question("How many draws did you see?", scale=(0, 9), rule=lambda mind: len(mind.events) + extra)
        return Study(well.ruled, arms={"alone": {"bo_leaves": 1}}, metrics={"seen": seen}, seeds=1)

    assert go(study(0)).runs()["seen"].tolist() == [2, 1]
    with pytest.raises(InputError, match="now gives 3"):
        go(study(1))


def test_no_fallback_stands_in_for_an_answer(well):
    mute = ScriptedModel(lambda prompt, answer: "No comment." if "How large" in prompt else None)
    study = Study(well.ruled.replace(model=mute), arms=LARGE, metrics={"size": well.size}, seeds=1)
    with pytest.raises(Paused, match="no usable answer") as paused:
        go(study, fallback="rules", attempts=1)
    assert paused.value.partial.arms()["failed_calls"].min() >= 1


def test_mistakes_are_refused_before_any_run(well):
    size, words = well.size, Question("Is it?", choices=["yes", "no"])
    for metrics, cause in [
        (lambda: {"m": Question("Why?")}, "is free"),
        (lambda: {"m": words}, r"share\('yes'\)"),
        (lambda: {"m": words.share("Yes")}, "Did you mean 'yes'"),
        (lambda: {"m": size.share(10)}, "on its scale"),
        (lambda: [size], "needs a name"),
        (lambda: {"total": size}, "already a metric"),
        (lambda: {"m": size.mean(after=4)}, "has 3 rounds"),
        (lambda: {"m": size.mean(agents="Bob")}, "Did you mean 'Bo'"),
        (lambda: {"m": size.replace(rule=lambda mind: 10)}, "rule"),
    ]:
        with pytest.raises(InputError, match=cause):
            go(Study(well.scenario, arms=LARGE, metrics=metrics(), seeds=1))
    with pytest.raises(InputError, match="'rules', An has no model"):
        go(Study(well.scenario, arms={"rules": {"model": "rules"}}, metrics={"m": size}, seeds=1))
    assert new_calls() == 0 and not Path("s").exists()


def test_a_function_cannot_ask_a_model_behind_the_budget(well):
    def said(run):
        return run.interview(well.size)["answer"].mean()

    study = Study(well.scenario, arms=LARGE, metrics=[said], seeds=1)
    with pytest.raises(InputError, match="budget would not cover"):
        go(study)
    assert new_calls() == 6
    assert go(study.replace(metrics={"said": well.size})).runs()["said"].tolist() == [2, 4] and new_calls() == 6 + 4
