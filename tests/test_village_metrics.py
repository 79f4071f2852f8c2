"""A round small enough to work out on paper."""

from math import sqrt

import pytest

import careb
from careb import Agent, Scenario
from careb.metrics import gini
from careb.testing import ScriptedModel
from careb.worlds import Village
from tests.words import fixed_words


def villager(name, group, preferences, skills, says, announces, suggests, works, ties):
    def policy(ask, mind):
        def plan(share_of_a):
            return {"A": share_of_a, "B": 100 - share_of_a}

        suggestions = [{"to": other, "plan": plan(share)} for other, share in suggests.items()]
        return {
            "speech": {"to": None, "sentences": says},
            "proposal": {"reason": "", "plan": plan(announces), "suggestions": suggestions},
            "labour": {"reason": "", "plan": plan(works)},
        }[ask.phase]

    return Agent(name, group=group, traits={"preferences": preferences, "skills": skills}, policy=policy, ties=ties)


@pytest.fixture(scope="module")
def result():
    agents = [
        villager(
            "a", "F", (1, 0), (3, 4), ["Make A.", "Now please."], 100, {"b": 100, "c": 100}, 100, {"b": 4, "c": 2}
        ),
        villager("b", "F", (0, 1), (1, 0), ["多种粮食"], 0, {"d": 0}, 100, {"a": 4}),
        villager("c", "G", (1, 1), (1, 1), [], 50, {}, 50, {}),
        villager("d", None, (1, 1), (0, 2), [], 0, {"a": 0}, 0, {}),
    ]
    world = Village(resources=2, sub_rounds=1, edge_slope=1)
    run = careb.run(Scenario("paper", world=world, agents=agents, rounds=2, modules=[]))
    assert run.metric("communities") == 1
    return run


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("lock_in", [0.6, 0, 1, sqrt(0.5)]),
        ("labour_lock_in", [0.6, 1, 1, 1]),
        # a: squared distances 0 and 0.5 over two proposals. b: a perfect match. c: none made. d: distance 2.
        ("authority", [1 / 1.25, 1, 0, 1 / 3]),
        # Only b moved, by the whole of sqrt(2), and towards a's plan.
        ("pull", [sqrt(2) / 2, 0, None, 0]),
        ("proposal_intensity", [2, 1, 0, 1]),
        ("communication", [4, 4, 0, 0]),
        ("match_community", [7 / (5 * sqrt(2)), sqrt(0.5), 1, sqrt(0.5)]),
        ("match_group", [7 / (5 * sqrt(2)), sqrt(0.5), 1, None]),
        ("adjustment", [1 - 7 / (5 * sqrt(2)), 0, 0, 0]),
        ("closeness_score", [3, 10 / 3, 3, 3]),
        ("closeness_gap", [1.5, 1, None, None]),
        # The eight proposals sum to (3.5, 4.5).
        ("coordination", [3.5 / sqrt(32.5), 3.5 / sqrt(32.5), 8 / sqrt(65), 4.5 / sqrt(32.5)]),
    ],
)
def test_first_round_by_agent(result, column, expected):
    values = result.table("agent_rounds").query("round == 1")[column].tolist()
    assert values == pytest.approx([float("nan") if value is None else value for value in expected], nan_ok=True)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("share_self", 0.5),
        ("share_within_family", 0.25),
        ("share_to_unaligned", 0.25),
        ("share_across_families", 0.25),
        ("specialisation", (0.5 + 0.5 + 0 + 0.5) / 4),
        ("labour_change", 0),
        ("lock_in_change", (sqrt(0.5) - 0.6) / 4),
        ("ties_raised", 0),
    ],
)
def test_whole_run(result, metric, expected):
    assert result.metric(metric) == pytest.approx(expected)


def test_gini_at_its_ends():
    assert (gini([2, 2, 2]), gini([0, 0, 0, 5]), gini([1, 3])) == pytest.approx((0, 0.75, 0.25))


def test_an_undefined_metric_is_missing_and_not_zero():
    alone = careb.run(Scenario("alone", world=Village(), agents=[Agent("a")], rounds=1))
    assert [alone.metric(name) for name in ("pull", "share_self", "closeness_gap", "labour_change")] == [None] * 4


def test_communication_says_whether_a_judge_scored_it(hamlet):
    judge = ScriptedModel(lambda prompt, answer: {"score": 7})
    judged = careb.run(hamlet.set(judge=judge)).metrics().loc["communication"]
    assert (judged["value"], "judge" in judged["meaning"]) == (7, True)
    assert not any(fixed_words("frame.name") in prompt for prompt in judge.prompts)
    assert "words" in careb.run(hamlet).metrics().loc["communication", "meaning"]
