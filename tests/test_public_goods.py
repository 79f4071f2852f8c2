"""The public-goods world: its arithmetic, by hand and against people's games, and what players may know."""

import re

import pandas as pd
import pytest

import careb
from careb import Agent, InputError, Study, load_scenario
from careb.testing import ScriptedModel, check_world
from tests.words import words

EVERYTHING = {"chat": True, "reward_impact": 2, "outcomes_shown": True, "sanctioners_known": True}
GIVEN = {"P1": 20, "P2": 10, "P3": 10, "P4": 0}


def game(**settings):
    return load_scenario("public-goods", **{"rounds": 2} | settings)


def said(key, /, **values):
    return game().wording()[f"world.{key}"].format(**values)


def moves(given=GIVEN, **sanctions):
    """A policy. `sanctions` has, for "punish" and "reward", the units by (buyer, target)."""

    def policy(ask, mind):
        if ask.phase == "sanction":
            return {
                kind: {other: sanctions.get(kind, {}).get((mind.name, other), 0) for other in others}
                for kind, others in ask.options.items()
            }
        return {"contribution": given[mind.name]} if ask.phase == "contribute" else {"message": f"I am {mind.name}"}

    return policy


def played(scenario, policy):
    return careb.run(scenario.replace(agents=[agent.replace(policy=policy) for agent in scenario.agents]))


def view_of_first(scenario, policy):
    """All that reaches P1, whose actions are a model's: its prompts with the modules' options, and what rules read."""

    def script(prompt, answer):
        if "punish" in answer:
            return {kind: dict.fromkeys(others, 0) for kind, others in answer.items()}
        return {"contribution": 20} if "contribution" in answer else None

    model = ScriptedModel(script)
    first, *others = (agent.replace(policy=policy) for agent in scenario.agents)
    careb.run(scenario.replace(agents=[first.replace(policy=None, model=model), *others]))
    read = []

    def spy(ask, mind):
        read.append(repr((mind.facts, ask.sees, mind.events, [one.event for one in mind.past], mind.notes)))
        return policy(ask, mind)

    careb.run(scenario.replace(agents=[first.replace(policy=spy), *others]))
    return "\n".join(model.prompts), "\n".join(read)


def test_a_round_by_hand():
    policy = moves(punish={("P1", "P4"): 3, ("P2", "P3"): 1, ("P4", "P1"): 2}, reward={("P3", "P1"): 4})
    result = played(game(rounds=1, punish_cost=2, reward_impact=1.5), policy)
    # The fund of 40 gives each 16. P1: 16 - 6 - 6 + 6. P2: 26 - 2. P3: 26 - 4 - 3. P4: 36 - 4 - 9.
    assert result.table("agent_rounds")["earnings"].tolist() == [10, 24, 19, 23]
    expected = {
        "contribution": 0.5,
        "efficiency": 76 / 128,
        "punishment": 6 / 4,
        "antisocial_punishment": 3 / 4,  # P2 punished an equal, and P4 one who gave more.
        "antisocial_share": 0.5,
        "reward": 1,
        "free_riding": 0.25,
        "full_contribution": 0.25,
    }
    assert {name: result.metric(name) for name in expected} == pytest.approx(expected)


def test_full_contribution_is_fully_efficient_and_nothing_is_asked_of_what_is_off():
    result = played(game(punish_impact=0), moves(dict.fromkeys(GIVEN, 20)))
    assert [result.metric(name) for name in ("efficiency", "punishment", "antisocial_share")] == [1, 0, None]
    assert {"talk", "sanction"}.isdisjoint(result.table("steps")["step"])
    assert not re.search("punish|reward|sanction", "".join(view_of_first(game(punish_impact=0), moves())))
    assert "reward" not in view_of_first(game(), moves())[0]


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "count"), [("laboratory", 102), ("online", 202)])
def test_real_answers_are_in_range_and_give_the_real_result(public_data, folder, count):
    names = ("designs", "games", "contribute", "sanction")
    designs, games, given, units = (pd.read_csv(public_data / "people" / folder / f"{name}.csv") for name in names)
    given = given.set_index(["game", "round", "player"])["contribution"].to_dict()
    units = units.set_index(["game", "round", "player", "target"]).to_dict()
    designs, base = designs.set_index("design").to_dict("index"), game(modules=[])
    games = games[games["game"].isin({key[0] for key in given})]
    assert len(games) == count
    # A sample, with the games of the largest sanctions. All of them take over a minute.
    boldest = [key[0] for key in sorted(units["punish"], key=units["punish"].get)[-10:]]
    for real in games[games["game"].isin([*games["game"][::12], *boldest])].itertuples():

        def person(ask, mind, number=real.game):
            key = (number, mind.round, int(mind.name[1:]))
            if ask.phase == "sanction":
                options = ask.options.items()
                return {kind: {one: units[kind].get((*key, int(one[1:])), 0) for one in some} for kind, some in options}
            return {"contribution": given[key]} if ask.phase == "contribute" else None

        design = designs[real.design]
        result = played(base.set(design | ({"max_units": 10} if folder == "laboratory" else {})), person)
        # Online, each share of the fund was rounded to a whole coin.
        rounding = 0.5 / (20 * design["multiplier"]) if folder == "online" else 0
        assert result.metric("contribution") == pytest.approx(real.contribution, abs=0.0003)
        assert result.metric("efficiency") == pytest.approx(real.efficiency, abs=1.2 * rounding + 0.0001)


def test_the_limit_on_units_follows_savings_unless_it_is_set():
    def limits(**settings):
        found = []

        def policy(ask, mind):
            if ask.phase == "sanction" and mind.name == "P4":
                found.append(ask.answer.model_json_schema()["properties"]["punish"]["additionalProperties"]["maximum"])
            return moves()(ask, mind)

        played(game(rounds=3, **settings), policy)
        return found

    # P4 can spend 20, 56 and then 92 coins.
    assert (limits(), limits(punish_cost=4), limits(max_units=5)) == ([20, 80, 160], [10, 20, 40], [5, 5, 5])
    with pytest.raises(InputError, match="less than or equal to 5"):
        played(game(max_units=5), moves(punish={("P1", "P4"): 6}))


@pytest.mark.parametrize("outcomes_shown", [False, True])
def test_a_target_cannot_tell_who_sanctioned_it_nor_how_many_did(outcomes_shown):
    alone = moves(punish={("P4", "P1"): 4}, reward={("P2", "P1"): 2})
    shared = moves(punish={("P2", "P1"): 1, ("P3", "P1"): 3}, reward={("P3", "P1"): 1, ("P4", "P1"): 1})
    scenario = game(reward_impact=1, outcomes_shown=outcomes_shown)
    first = view_of_first(scenario, alone)
    assert first == view_of_first(scenario, shared)
    assert all(said("event.punished", target="P1", coins=12) in part and "someone: punish" in part for part in first)
    known = view_of_first(scenario.set(sanctioners_known=True), alone)
    assert f"P4 {said('event.punish', target='P1', coins=12)}" in known[0] and "someone" not in "".join(known)


@pytest.mark.parametrize("known", [False, True])
def test_what_befell_others_is_seen_only_where_outcomes_are_shown_and_never_who_did_it(known):
    quiet, by_second, by_third = moves(), moves(punish={("P2", "P4"): 2}), moves(punish={("P3", "P4"): 2})
    scenario = game(sanctioners_known=known)
    assert view_of_first(scenario, quiet) == view_of_first(scenario, by_second)
    shown = view_of_first(scenario.set(outcomes_shown=True), by_second)
    assert shown == view_of_first(scenario.set(outcomes_shown=True), by_third)
    outcome = said("event.outcome_with_sanctions", name="P4", coins=36, received=said("event.lost", coins=6))
    assert all(outcome in part for part in shown)


def test_an_unknown_horizon_leaves_no_sign_of_the_end():
    def views(**settings):
        return [view_of_first(game(rounds=rounds, **settings), moves()) for rounds in (2, 3)]

    assert all(long.startswith(short) for short, long in zip(*views(horizon_known=False), strict=True))
    assert not any(long.startswith(short) for short, long in zip(*views(), strict=True))
    short, long = (careb.run(game(rounds=rounds, horizon_known=False)).table("agent_rounds") for rounds in (3, 6))
    assert short.equals(long.head(len(short)))


def test_opting_out_changes_the_words_and_not_the_arithmetic():
    prompts, _ = view_of_first(game(opt_out=True), moves())
    assert f"P4 {said('event.opt_out', coins=20)}" in prompts and said("question.opt_out", endowment=20) in prompts
    assert not re.search(r"\bput\b", prompts)
    assert played(game(opt_out=True), moves()).metric("efficiency") == pytest.approx((40 + 64) / 128)


def test_all_or_nothing_leaves_no_other_answer():
    for model in ("rules", "random", ScriptedModel()):
        given = careb.run(game(all_or_nothing=True, rounds=4, modules=[]), model=model).table("agent_rounds")
        assert set(given["contribution"]) <= {0, 1}
    with pytest.raises(InputError, match="contribution"):
        played(game(all_or_nothing=True), moves())


def test_a_group_hears_its_own_chat_and_nothing_of_another_group():
    given = GIVEN | dict.fromkeys(("P5", "P6", "P7", "P8"), 7)
    view = view_of_first(game(groups=2, **EVERYTHING), moves(given, punish={("P5", "P6"): 1}))
    assert all("I am P2" in part and not re.search("P[5-8]", part) for part in view)
    assert "I am P2" not in "".join(view_of_first(game(), moves()))


def test_strangers_are_drawn_anew_and_share_only_their_own_fund():
    table = careb.run(game(groups=3, strangers=True, rounds=4, punish_impact=0)).table("agent_rounds")
    groups = table.groupby(["round", "community"])
    assert set(groups.size()) == {4} and len(set(groups["agent"].agg(tuple))) > 6
    expected = 20 * (1 - table["contribution"] + 1.6 * groups["contribution"].transform("mean"))
    assert table["earnings"].tolist() == pytest.approx(expected.tolist())


def test_punishment_switched_on_part_way_is_announced_and_not_foretold():
    model = ScriptedModel()
    result = careb.run(game(rounds=3, modules=[]).at(1, until=2, punish_impact=0), model=model)
    assert result.table("steps").query("step == 'sanction'")["round"].tolist() == [3] * 4
    for prompt in model.prompts:
        is_on = words("frame.round", round=3) in prompt
        assert ("punish" in prompt) == (said("event.change") in prompt) == is_on


def test_a_contribution_is_felt_against_ones_own():
    result = played(game(rounds=1, punish_impact=0), moves())
    felt = {name: result.trace(name)[1].output["ratings"]["P2: contribution"] for name in ("P1", "P3", "P4")}
    assert [rating["evaluation"] for rating in felt.values()] == [2, 3, 4]


def test_group_size_makes_the_players_wherever_it_is_set(cli):
    cli("run", "public-goods", "--set", "group_size=7", "--set", "groups=2", "--rounds", 1, "--out", "r.careb")
    assert len(careb.Run("r.careb").agents) == 14
    study = Study(game(rounds=1), arms={"seven": {"group_size": 7}}, metrics=["contribution"], seeds=1)
    assert len(study.run("study", workers=1).run("seven", 1).agents) == 7
    assert [agent.name for agent in game().set(group_size=2).agents] == ["P1", "P2"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: game(strangers=True), "Set groups to 2 or more"),
        (lambda: game(group_size=1), "greater than or equal to 2"),
        (lambda: game(punish_cost=0), "greater than 0"),
        (lambda: game().at(2, group_size=5), "fixed when a run starts"),
        (lambda: game(agents=[Agent(name) for name in "ABCD"]).set(group_size=5), "needs 5 players, and it has 4"),
    ],
)
def test_mistakes_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        change()


def test_every_word_comes_from_a_template():
    for settings in ({}, EVERYTHING | {"groups": 2, "strangers": True, "opt_out": True, "all_or_nothing": True}):
        scenario = game(modules=[], **settings)
        model = ScriptedModel(lambda prompt, answer: {"message": "-"} if "message" in answer else None)
        blank = {key: " ".join(re.findall(r"\{\w.*?\}", text)) for key, text in scenario.wording().items()}
        careb.run(scenario.replace(templates=blank), model=model)
        assert set(re.findall(r"\b[a-z]{3,}", " ".join(model.prompts))) <= {
            "message",
            "contribution",
            "punish",
            "reward",
        }


@pytest.mark.slow
def test_it_conforms():
    check_world(game(groups=2, group_size=3, strangers=True, chat=True, reward_impact=1, outcomes_shown=True))
