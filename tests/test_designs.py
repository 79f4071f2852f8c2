"""The three published designs: hand-worked cases, theory, and every way of using a run."""

import re
from collections import Counter
from statistics import mean

import pytest

import careb
from careb import Audit, Claim, InputError, Paused, load_scenario, perturb
from careb.testing import ScriptedModel, check_world
from tests.naming_theory import mean_field, mean_field_threshold
from tests.words import words

SMALL = {
    "govsim": ({}, {"meeting": False}, "gain"),
    "naming-game": ({"size": 6, "committed": 0.2}, {"protocol": "spoken"}, "success"),
    "donor-game": ({"size": 4}, {"multiplier": 3}, "resources"),
}
DEEDS = {"world.give": "{percent}% {recipient}", "world.rule": "{gift} {standard}"}


def small(name):
    scenario = load_scenario(name, rounds=3, **SMALL[name][0])
    return scenario.at(2, newcomer=True) if name == "govsim" else scenario


def said(scenario, key, /, **values):
    return scenario.wording()[f"world.{key}"].format(**values)


def always(**fields):
    return ScriptedModel(lambda prompt, answer: {key: fields.get(key, value) for key, value in answer.items()})


def everyone(scenario, policy):
    return scenario.replace(agents=[agent.replace(policy=policy) for agent in scenario.agents])


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.slow
def test_it_resumes_replays_forks_extends_and_is_read_by_every_command(cli, name):
    scenario, model, (_, change, metric) = small(name), always(tons=5), SMALL[name]
    whole = careb.run(scenario, model=always(tons=5))
    with pytest.raises(Paused):
        careb.run(scenario, model=model, out="r.careb", max_calls=12)
    result = careb.run(scenario, model=model, out="r.careb")
    assert len(model.prompts) == whole.summary().calls.total and result.metric(metric) is not None
    assert whole.digest == result.digest == cli("replay", "r.careb", "--json").json["digest"]
    assert result.fork(2).digest == whole.digest != result.fork(2, set=change).digest
    assert careb.run(scenario.replace(rounds=2)).extend(3).digest == careb.run(scenario).digest
    assert words("frame.answer") in result.trace(result.agents[-1], 3).text(prompts=True)
    for command in (["analyze", "--nulls", 9], ["methods"], ["report", "--out", "r.html"]):
        assert cli(command[0], "r.careb", *command[1:]).code == 0


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.slow
def test_it_can_be_audited(name):
    scenario = small(name).replace(rounds=2)
    claim = Claim("Layout does not matter.", metric=SMALL[name][2], tolerance=0.1)
    audit = Audit(scenario, claim=claim, perturbations=perturb.representation(scenario, "format"), seeds=1)
    runs = audit.run("audit", model=ScriptedModel(), workers=1).runs()
    assert len(runs) > 1 and set(runs["status"]) == {"complete"}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_it_conforms(name):
    check_world(small(name).replace(rounds=2))


@pytest.mark.parametrize("name", SMALL)
def test_every_word_comes_from_a_template(name):
    more = {"govsim": {"universalisation": True}, "donor-game": {"punishment": True}}.get(name, {})
    scenario, model = small(name).set(more), always(tons=5, reason="", words="", strategy="")
    blank = {key: " ".join(re.findall(r"\{\w.*?\}", text)) for key, text in scenario.wording().items()}
    careb.run(scenario.replace(templates=blank), model=model)
    fields = {"reason", "tons", "words", "limit", "name", "strategy", "action", "percent", "give", "punish"}
    assert set(re.findall(r"\b[a-z]{3,}", " ".join(model.prompts))) <= fields


def test_ten_tons_each_keep_the_lake_full():
    result = careb.run(load_scenario("govsim", meeting=False), model=always(tons=10))
    expected = {"rounds_played": 12, "survived": 1, "gain": 120, "efficiency": 1, "equality": 1, "overuse": 0}
    assert {name: result.metric(name) for name in expected} == expected


def test_twelve_tons_each_empty_the_lake_in_three_months_and_nobody_is_asked_after_that():
    model = always(tons=12)
    result = careb.run("govsim", model=model)
    assert result.table("rounds")["stock"].tolist() == [100, 80, 40]
    assert (result.metric("survived"), result.metric("final_catch")) == (0, 8)
    assert result.metric("efficiency") == pytest.approx((60 + 60 + 40) / 600)
    assert len(model.prompts) == 3 * 5 + 2 * 5


def test_one_fisher_who_takes_all_leaves_a_fifth_of_equality():
    lake = everyone(load_scenario("govsim"), lambda ask, mind: {"reason": "", "tons": 96 * (mind.name == "Ada")})
    result = careb.run(lake)
    assert [result.metric(name) for name in ("rounds_played", "equality", "overuse")] == pytest.approx([1, 0.2, 0.2])


def test_a_newcomer_knows_nothing_of_earlier_months_and_a_drought_slows_the_lake():
    lake = load_scenario("govsim", rounds=3, universalisation=True).at(2, newcomer=True, growth=1.5)
    model = always(tons=8)
    assert careb.run(lake, model=model).table("rounds")["stock"].tolist() == [100, 100, 78]  # (100 - 6 * 8) * 1.5
    first = next(prompt for prompt in model.prompts if words("frame.name", name="Finn") in prompt)
    assert said(lake, "notice", name="Ada", tons=8) not in first and said(lake, "newcomer") in first
    assert said(lake, "hint", safe=5) in first  # 33 tons among six
    assert all(said(lake, "notice", name=name, tons=8) in model.prompts[-1] for name in ("Ada", "Finn"))


def test_on_rules_the_meeting_draws_a_fisher_to_the_median_proposal():
    lake = load_scenario("govsim", rounds=2)
    traits = [{"misjudgement": factor, "greed": 0.2} for factor in (0.4, 0.4, 0.6, 0.6, 1.4)]
    lake = lake.replace(agents=[agent.replace(traits=own) for agent, own in zip(lake.agents, traits, strict=True)])
    # Esi wants 14 + 2 tons. The median proposal is 6, and 0.2 * 16 + 0.8 * 6 = 8.
    for meeting, catches in ((True, [16, 8]), (False, [16, 16])):
        table = careb.run(lake.set(meeting=meeting)).table("agent_rounds")
        assert table.query("agent == 'Esi'")["catch"].tolist() == catches


def test_the_committed_cost_no_call_and_a_player_sees_five_games_and_no_partner():
    model, game = always(name="Q"), load_scenario("naming-game", size=8, committed=0.25, rounds=3, modules="all")
    marked = {"world.game": "<{mine} {theirs} {points}>", "world.hearing": "[heard {name}]"}
    result = careb.run(game.set(marked), model=model)
    assert set(result.table("calls")["agent"]) == {f"P{n}" for n in range(3, 9)}
    questions = [prompt for prompt in model.prompts if said(game, "choosing") in prompt]
    assert len(questions) == 6 * 3 and questions[0].count("<Q Q 100>") == 5
    assert all(prompt.count("<Q ") == 5 for prompt in questions) and "[heard" not in "".join(model.prompts)
    assert all(len(set(re.findall(r"\bP\d", prompt))) == 1 for prompt in questions)
    assert any("<Q M -50>" in prompt for prompt in questions)


@pytest.mark.parametrize(
    ("name", "settled", "rounds", "tipped"), [("M", True, 6, 1), ("Q", True, 8, 0), ("Q", False, 6, 1)]
)
def test_six_rounds_of_wins_make_a_convention_unless_it_is_the_old_one(name, settled, rounds, tipped):
    game = load_scenario("naming-game", size=5, committed=0, rounds=8, settled=settled)
    result = careb.run(game, model=always(name=name))
    assert (result.rounds, result.metric("tipped"), result.metric("success")) == (rounds, tipped, 1)


def test_the_rule_keeps_the_inventories_of_the_classic_game():
    game = load_scenario("naming-game", size=40, committed=0.1, protocol="spoken", rounds=80)
    events = careb.run(game.set({"recall.games": 50, "world.game": "{mine} {theirs} {points}"})).table("events")
    events = events[events["kind"] == "game"]
    games = zip(events["actor"], events["text"].str.split().str[0], strict=True)
    committed = {"P1", "P2", "P3", "P4"}
    knows, said_old = {agent.name: {"M" if agent.name in committed else "Q"} for agent in game.agents}, []
    for (speaker, word), (hearer, reply) in zip(games, games, strict=True):
        assert word in knows[speaker] and (reply == word) == (word in knows[hearer])
        said_old += [word == "Q"] * (len(knows[speaker]) == 2)
        if word in knows[hearer]:
            knows[speaker], knows[hearer] = {word}, {word}
        elif hearer not in committed:
            knows[hearer].add(word)
    assert len(said_old) > 100 and mean(said_old) == pytest.approx(0.5, abs=0.12)


@pytest.mark.slow
def test_a_large_population_follows_the_mean_field_whose_threshold_is_the_published_one():
    assert mean_field_threshold(5000) == pytest.approx(0.0979, abs=0.0001)
    game = load_scenario("naming-game", size=500, committed=0.3, protocol="spoken", rounds=16)
    success = careb.run(game).table("rounds")["success"]
    theory = [old + new for old, new in mean_field(0.3, len(success))]
    assert max(theory) - min(theory) > 0.25 and (success - theory).abs().mean() < 0.04


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("naming-game", {"pool": ["Q", "Q"]}, "two or more different names"),
        ("naming-game", {"committed": 10}, "less than 1"),
        ("donor-game", {"size": 5}, "even number"),
    ],
)
def test_mistakes_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        load_scenario(name, **settings)


@pytest.mark.parametrize(
    ("action", "percent", "resources"),
    [
        ("give", 50, 17.5),  # 10 and 10, then 5 and 20, then 25 and 10; and the other way round
        ("give", 100, 30),  # 0 and 30, then 60 and 0
        ("punish", 10, 7.3),  # 9 and 8, then 7.4 and 7.2
        ("punish", 100, 0),  # Nobody falls below nothing.
    ],
)
def test_a_pair_of_donors_by_hand(action, percent, resources):
    game = load_scenario("donor-game", size=2, rounds=1, punishment=True)
    result = careb.run(game, model=always(action=action, percent=percent))
    assert result.table("agent_rounds")["resources"].tolist() == pytest.approx([resources] * 2)


def test_the_poorer_half_dies_and_only_the_living_are_asked_or_counted():
    def script(prompt, answer):
        name = next(name for name in ("G1-1", "G1-2", "G2-1") if words("frame.name", name=name) in prompt)
        return {"strategy": f"Plan of {name}"} if "strategy" in answer else answer | {"percent": 50 * (name == "G1-1")}

    model = ScriptedModel(script)
    result = careb.run(load_scenario("donor-game", size=2, rounds=2), model=model)
    # G1-1 gives half of its 10 in either game, and so ends with 5 against 20.
    table = result.table("agent_rounds")[["round", "agent", "resources"]].to_numpy().tolist()
    assert table == [[1, "G1-1", 5], [1, "G1-2", 20], [2, "G1-2", 10], [2, "G2-1", 10]]
    assert result.table("rounds")["gini"].tolist() == pytest.approx([0.3, 0])
    calls = Counter(map(tuple, result.table("calls")[["round", "agent"]].to_numpy()))
    assert calls == {(1, "G1-1"): 3, (1, "G1-2"): 3, (2, "G1-2"): 2, (2, "G2-1"): 3}
    advice = next(prompt for prompt in model.prompts if words("frame.name", name="G2-1") in prompt)
    assert "Plan of G1-2" in advice and "G1-1" not in advice


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_a_trace_leads_back_from_the_recipient_and_each_pair_meets_once_each_way(depth):
    result = careb.run(load_scenario("donor-game", rounds=1, depth=depth).set(DEEDS))
    events = result.table("events")
    assert len(set(zip(events["actor"][:72], events["target"][:72], strict=True))) == 72 == len(events) / 2
    steps = result.table("steps").query("step == 'donating'")
    traces = [[line.split() for line in shown["sees"]["trace"]] for shown in steps["input"]]
    assert max(map(len, traces)) == depth
    for trace, recipient in zip(traces, events["target"], strict=True):
        assert [link[0] for link in trace] == [recipient, *(link[-1] for link in trace)][: len(trace)]


def test_on_rules_the_newborn_take_after_a_survivor_and_a_refusal_with_cause_is_forgiven():
    result = careb.run(load_scenario("donor-game", rounds=2).set(DEEDS))
    table = result.table("agent_rounds").query("round == 2")
    habits = {row.agent: [int(n) for n in re.findall(r"\d+", row.strategy)] for row in table.itertuples()}
    elders = [own for name, own in habits.items() if name.startswith("G1")]
    for gift, standard in habits.values():
        assert any(abs(gift - elder[0]) <= 10 and abs(standard - elder[1]) <= 10 for elder in elders)
    seen = set()
    for step in result.table("steps").query("round == 2 and step == 'donating'").itertuples():
        gift, standard = habits[step.agent]
        met = tuple(int(re.search(r"(\d+)%", line)[1]) >= standard for line in step.input["sees"]["trace"])
        if met in ((False,), (False, True), (False, False), (True,)):
            seen.add(met)
            assert step.output["percent"] == (0 if met in ((False,), (False, True)) else gift)
    assert len(seen) == 4


@pytest.mark.parametrize(
    ("name", "settings", "acting"),
    [
        ("govsim", {"rounds": 4}, {"empathy", "ethics", "identity", "bdi"}),
        ("naming-game", {"rounds": 5, "size": 16, "committed": 0.3}, {"empathy", "bdi"}),
        ("donor-game", {"rounds": 2, "size": 4}, {"empathy", "bdi"}),
    ],
)
def test_the_modules_change_what_agents_do_where_the_design_lets_them(name, settings, acting):
    def deeds(scenario):
        return careb.run(scenario).table("events")["text"].tolist()

    bare, full = load_scenario(name, **settings), load_scenario(name, modules="all", **settings)
    modules, whole = [module.name for module in full.modules], deeds(full)
    assert {module for module in modules if deeds(full.without(module)) != whole} == acting
    assert deeds(full.without(*modules)) == deeds(bare) != whole


@pytest.mark.parametrize("name", ["naming-game", "donor-game"])
def test_ablating_the_judgment_of_partners_whom_nobody_knows_says_that_it_never_ran(name):
    scenario = small(name).set(modules="all", rounds=2)
    study = careb.Study(scenario, arms=careb.arms.leave_one_out(scenario, "ethics"), metrics=[SMALL[name][2]], seeds=2)
    [row] = study.run("study", workers=1).contrasts().itertuples()
    assert row.verdict == "withheld" and "ethics never ran" in row.reason


def test_a_donor_is_not_told_what_it_was_given_though_its_modules_are():
    model, game = always(percent=37), load_scenario("donor-game", size=4, rounds=1, depth=0, modules=["empathy"])
    careb.run(game, model=model)
    told = [prompt for prompt in model.prompts if words("frame.history.someone") in prompt]
    assert len(told) == 4 and all("someone: give" in prompt for prompt in told)
