"""The runs of a seed pay once for each request. The dice make one call a round, and a mock counts them."""

import itertools
import random
import shutil
import threading
import time
from collections import Counter

import pytest
from pydantic import field_validator

from careb import Agent, Ask, Model, Paused, Results, Run, Study, arms
from careb.testing import ScriptedModel
from tests.studies.conftest import dry_run, go

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def mock():
    """Like a real model, it does not give one request the same answer twice."""
    throws = itertools.count()

    def script(prompt, answer):
        time.sleep(0.002)  # So that runs overlap.
        return {"eyes": 1 + next(throws) % 5}

    return ScriptedModel(script)


@pytest.fixture
def game(dice, mock):
    return dice.replace(rounds=6, memory=6, model=Model("scripted:test", chat=mock, price=(1e6, 0)))


def tree(game):
    """With the baseline's 6 calls, these add 4, 2, 1 and 0."""
    early = game.at(3, announce="A drought.", a=1)
    late, both = game.at(5, announce="Rain."), early.at(6, announce="Rain.")
    return {"early": early, "late": late, "both": both, "short": game.replace(rounds=4)}


def throws(results, arm, seed=1):
    return results.run(arm, seed).table("agent_rounds")["eyes"].tolist()


@pytest.mark.parametrize(("workers", "order"), [(1, 1), (8, -1)])
def test_each_shared_round_is_paid_for_once(game, mock, workers, order):
    study = Study(game, arms=dict(list(tree(game).items())[::order]), metrics="eyes", seeds=2)
    assert dry_run(study) == 26
    results = go(study, workers=workers, max_calls=26)
    assert (len(mock.prompts), results.arms()["calls"].sum(), results.arms()["shared_calls"].sum()) == (26, 26, 30)
    assert throws(results, "late")[:4] == throws(results, "baseline")[:4] == throws(results, "short")
    assert throws(results, "both", 2)[:5] == throws(results, "early", 2)[:5]

    calls = results.table("calls")
    cost = calls[calls["inherited"] == 0]["cost"].sum()
    assert results.table("usage")["cost"].sum() == pytest.approx(cost) and 0 < cost < calls["cost"].sum()
    text = results.methods()
    assert "There were 26 calls" in text and f"${cost:,.4f}" in text and "saved 30" in text
    assert '| early | from round 3 on, a is 1, and everyone is told "A drought." as round 3 begins |' in text
    shutil.move("s/runs/both.1.careb", "alone.careb")
    shutil.rmtree("s")
    assert Run("alone.careb").replay(game, progress=False) and len(mock.prompts) == 26


def test_pauses_and_additions_repeat_nothing_though_no_arm_is_plain(game, mock):
    made = tree(game)
    first = Study(made["late"], arms={"both": made["both"]}, metrics="eyes", seeds=1)
    for paid in (1, 5, 9):
        with pytest.raises(Paused):
            go(first, workers=3, max_calls=paid - len(mock.prompts))
        assert (len(mock.prompts), dry_run(first)) == (paid, 10 - paid)
    grown = first.replace(arms={"early": made["early"], "both": made["both"]}, seeds=2)
    assert dry_run(grown) == 22 - 9
    assert go(grown, workers=3).arms()["calls"].sum() == len(mock.prompts) == 22
    assert dry_run(grown) == 0


def test_a_change_shares_however_it_is_written(game, mock):
    class Storm(type(game.world)):
        begins: int = 4

        def instructions(self, society):
            return "You play dice in a storm." if society.round >= self.begins else "You play dice."

    made = {
        "unseen": {"a": 1},
        "subclass": game.replace(world=Storm()),
        "same storm": game.replace(world=Storm(b=1)),
        "cheaper": game.replace(model=game.model.replace(price=(1, 1))).at(6, announce="Rain."),
    }
    made |= arms.sweep(lambda begins: game.replace(world=Storm(begins=begins)), begins=[5, 6])
    study = Study(game, arms=made, blocks={"max_events": [50, 60]}, metrics="score", seeds=1)
    assert dry_run(study) == 6 + 0 + 3 + 0 + 1 + 2 + 1
    go(study, workers=4)
    # Storms that began in different rounds are one request again, should the throws since then happen to agree.
    assert len(mock.prompts) == len(set(mock.prompts)) and 6 + 3 + 1 <= len(mock.prompts) <= 13


@pytest.mark.slow
def test_modules_templates_and_one_agents_model_share_what_they_leave_alone(hamlet):
    def script(prompt, answer):
        time.sleep(0.001)

    model, other = ScriptedModel(script), ScriptedModel(name="other")
    base = hamlet.replace(model=model, rounds=1)
    odd = base.replace(agents=[base.agents[0].replace(model=other), *base.agents[1:]])
    reworded = base.replace(templates={"bdi.prompt": "Make up your mind."})
    made = {"no ethics": base.without("ethics"), "reworded": reworded, "odd": odd}
    study = Study(base, arms=made, metrics="utility", seeds=1)
    estimated, results = dry_run(study), go(study, workers=4)
    calls = results.table("calls")
    assert len(model.prompts) + len(other.prompts) == calls["request"].nunique() == (calls["inherited"] == 0).sum()
    asked = {arm: rows.groupby("request")["step"].first() for arm, rows in calls.groupby("arm")}
    new = {arm: set(steps.drop(asked["baseline"].index, errors="ignore")) for arm, steps in asked.items()}
    assert new["reworded"] == {"bdi"} and {"bdi"} <= new["no ethics"] <= {"identity", "bdi"}
    assert 0 < len(asked["odd"].index.intersection(asked["baseline"].index)) < len(asked["odd"])
    assert estimated > len(asked["baseline"]) + 2 * len(base.agents)


def test_requests_that_coincide_again_are_shared_but_a_dry_run_does_not_count_on_it(game, mock):
    forgetful = game.replace(memory=0)
    study = Study(forgetful, arms={"rain": forgetful.at(2, announce="Rain.")}, metrics="eyes", seeds=1)
    assert dry_run(study) == 6 + 5
    results = go(study)
    assert len(mock.prompts) == 6 + 1 and throws(results, "rain")[2:] == throws(results, "baseline")[2:]


def test_the_same_words_at_another_step_or_agent_or_seed_are_another_draw(game, mock):
    class Blind(type(game.world)):
        def round(self, society):
            [ask] = next(super().round(society))
            for _ in range(2):
                yield [Ask(name, "throw", "Throw.", ask.answer, ask.rule, judged=True) for name in society.agents]
            society.record("An", score=self.a)

    blind = game.replace(world=Blind(), judge=game.model, agents=[Agent("An"), Agent("Bo")], rounds=2)
    go(Study(blind, arms={"more": {"a": 1}}, metrics="score", seeds=2), workers=4)
    assert Counter(mock.prompts).most_common() == [(mock.prompts[0], 2 * 2 * 2 * 2)]


def test_replicates_other_models_and_other_sampling_share_nothing(game, mock):
    other = ScriptedModel()
    made = arms.controls(game, "same") | {
        "namesake": game.replace(model=game.model.replace(chat=other)),
        "own namesake": game.replace(agents=[Agent("An", model=game.model.replace(chat=ScriptedModel(str.upper)))]),
        "options": game.replace(model=game.model.replace(options={"stop": ["x"]})),
        "cold": {"temperature": 0.1},
        "brief": {"max_tokens": 99},
    }
    made["own namesake"].agents[0].model.chat.script = lambda prompt, answer: None
    study = Study(game, arms=made, metrics="eyes", seeds=1)
    assert dry_run(study) == 7 * 6
    with pytest.raises(Paused):  # The folder's files name only the model.
        go(study, max_calls=6)
    results = go(study)
    assert (len(mock.prompts), len(other.prompts), results.arms()["shared_calls"].sum()) == (5 * 6, 6, 0)


def test_unusable_replies_are_paid_for_once_and_count_in_every_arm(game, mock):
    mock.script = lambda prompt, answer: "no" if len(mock.prompts) in (2, 3) else None
    results = go(Study(game, arms={"more": {"a": 1}}, metrics="score", seeds=1), workers=2)
    assert len(mock.prompts) == results.arms()["calls"].sum() == 6 + 2
    assert results.replies()["asked_again"].tolist() == [1, 1] and results.arms()["withheld"].all()


@pytest.mark.parametrize("fallback", [None, "rules"])
def test_an_arm_has_no_more_attempts_for_coming_later(game, mock, fallback):
    mock.script = lambda prompt, answer: "no" if len(mock.prompts) in (2, 3) else None
    study = Study(game, arms={"more": {"a": 1}}, metrics="score", seeds=1)
    if fallback:
        assert go(study, attempts=2, fallback=fallback).arms()["fallbacks"].tolist() == [1, 1]
    else:
        with pytest.raises(Paused):
            go(study, attempts=2)
        assert Results("s").arms()["stuck_runs"].tolist() == [1, 1] and len(mock.prompts) == 3
    results = go(study)
    assert len(mock.prompts) == (7 if fallback else 8) and throws(results, "more") == throws(results, "baseline")


def test_each_arm_holds_a_shared_reply_to_its_own_demands(game, mock):
    class Even(type(game.world)):
        def round(self, society):
            [ask] = next(super().round(society))

            class Throw(ask.answer):
                @field_validator("eyes")
                @classmethod
                def even(cls, eyes):
                    if eyes % 2:
                        raise ValueError("Throw an even number.")
                    return eyes

            [throw] = yield [Ask("An", "throw", "Throw.", Throw, lambda mind: Throw(eyes=2))]
            society.record("An", eyes=throw.eyes)

    plain, even = game.replace(rounds=1), game.replace(rounds=1, world=Even())
    with pytest.raises(Paused):
        go(Study(even, arms={"plain": plain}, metrics="eyes", seeds=1), max_calls=1)
    results = go(Study(even, arms={"plain": plain}, metrics="eyes", seeds=1))
    assert (throws(results, "baseline"), throws(results, "plain"), len(mock.prompts)) == ([2], [1], 2)
    assert results.table("calls")["status"].tolist() == ["invalid", "ok", "ok"]


def test_arms_that_have_parted_call_side_by_side(game, mock):
    together = threading.Barrier(3, timeout=20)

    def script(prompt, answer):
        if len(mock.prompts) > 1:
            together.wait()

    mock.script, short = script, game.replace(rounds=2)
    made = {word: short.at(2, announce=word) for word in ("Rain.", "Snow.")}
    assert go(Study(short, arms=made, metrics="eyes", seeds=1), workers=3).arms()["calls"].sum() == 1 + 3


def test_an_arm_that_changes_no_request_gets_no_verdict_whatever_the_models_noise(game, mock):
    short = game.replace(rounds=2)
    results = go(Study(short, arms={"idle": {"memory": 7}}, metrics="eyes", margins={"eyes": 1}, seeds=6))
    [row] = results.summary().contrasts
    assert (len(mock.prompts), row.verdict) == (12, "withheld") and "altered nothing" in row.reason


@pytest.mark.slow
def test_verdicts_keep_their_error_rate_where_arms_share_some_draws(game, mock):
    """A skewed model ignores a word that one arm adds to half its questions. Only for the first agent it does not."""
    names = [f"a{number}" for number in range(121)]

    class Crowd(type(game.world)):
        def round(self, society):
            [ask] = next(super().round(society))
            differs = [self.a and (society.rng(name).random() < 0.5 or name == "a0") for name in names]
            words = [f"Throw{', please' * bool(one)}, {name}." for name, one in zip(names, differs, strict=True)]
            answers = yield [
                Ask(name, "throw", text, ask.answer, ask.rule) for name, text in zip(names, words, strict=True)
            ]
            society.record(None, **{name: answer.eyes for name, answer in zip(names, answers, strict=True)})

    rng = random.Random(1)
    mock.script = lambda prompt, answer: {"eyes": 6 if "please, a0." in prompt else rng.choice([1, 1, 1, 2, 3, 6])}
    crowd = game.replace(world=Crowd(), agents=list(map(Agent, names)), rounds=1)
    results = go(Study(crowd, arms={"polite": {"a": 1}}, metrics=names, seeds=24), concurrency=1)
    assert 0.45 < results.arms()["shared_calls"].sum() / (24 * 121) < 0.55
    planted, *nulls = results.summary().contrasts
    assert planted.verdict == "higher" and {row.verdict for row in nulls} == {"unclear"}
    # Of 120 true nulls, 13 or more would be a chance of under 1 in 100.
    assert sum(row.p <= 0.05 for row in nulls) < 13 and sum(row.low > 0 or row.high < 0 for row in nulls) < 13
