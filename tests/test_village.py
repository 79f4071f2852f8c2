from math import fsum, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import careb
from careb import Agent, InputError, Scenario
from careb.testing import ScriptedModel
from careb.worlds import Village
from careb.worlds.village.economy import Household, consume, shares, work_and_share
from tests.words import fixed_words, words


def working(plan):
    return lambda ask, mind: (
        {"reason": "", "plan": dict(zip("ABC", plan, strict=True))} if ask.phase == "labour" else None
    )


def test_the_worked_example():
    agents = [
        Agent("a", traits={"preferences": (0.5, 0.3, 0.2), "skills": (4, 1, 1)}, policy=working((80, 20, 0))),
        Agent("b", traits={"preferences": (0.2, 0.2, 0.6), "skills": (1, 1, 4)}, policy=working((0, 25, 75))),
    ]
    table = careb.run(Scenario("pair", world=Village(edge_slope=1), agents=agents, rounds=2)).table("agent_rounds")
    first, second = table[table["round"] == 1], table[table["round"] == 2]

    assert first.filter(like="output_").sum().tolist() == pytest.approx([1.287550, 0.311916, 1.207078], abs=1e-6)
    assert first["utility"].tolist() == pytest.approx([0.623832, 0.623832], abs=1e-6)
    leftovers = np.array([[0.607763, 0, 0.177003], [0.243105, 0, 0.531009]])
    assert first.filter(like="holding_").to_numpy() == pytest.approx(leftovers, abs=1e-6)
    assert first.filter(like="skill_").to_numpy().tolist() == [[4, 1, 1], [1, 1, 4]]
    assert second.filter(like="skill_").to_numpy() == pytest.approx(np.array([[4.8, 1.2, 1], [1, 1.25, 4.75]]))


@st.composite
def communities(draw):
    resources = "ABCDE"[: draw(st.integers(1, 5))]
    amounts = st.fixed_dictionaries({r: st.integers(0, 50).map(lambda n: n / 5) for r in resources})
    size = draw(st.integers(1, 6))
    homes = [Household(shares(draw(amounts)), draw(amounts), draw(amounts)) for _ in range(size)]
    return homes, [shares(draw(amounts)) for _ in homes], draw(amounts)


@given(communities(), st.booleans())
def test_every_resource_is_conserved(community, share_unwanted):
    homes, plans, productivity = community
    made = {
        r: fsum(b * p[r] * log(1 + h.skills[r]) for h, p in zip(homes, plans, strict=True))
        for r, b in productivity.items()
    }
    held = {r: fsum(home.holdings[r] for home in homes) for r in productivity}

    work_and_share(homes, plans, productivity, share_unwanted)
    for home in homes:
        consume(home)

    for r in productivity:
        assert fsum(h.holdings[r] + h.utility * h.preferences[r] for h in homes) == pytest.approx(held[r] + made[r])
    for home in homes:  # It consumes until something that it wants runs out.
        assert min(home.holdings[r] for r, p in home.preferences.items() if p) == pytest.approx(0, abs=1e-9)


def test_a_whole_run_conserves_resources_within_each_community(village):
    table = village.table("agent_rounds")
    for r in "ABC":
        pooled = table.groupby(["round", "community"])[[f"output_{r}", f"received_{r}"]].sum()
        assert pooled[f"output_{r}"].to_numpy() == pytest.approx(pooled[f"received_{r}"].to_numpy())
        consumed = (table["utility"] * table[f"preference_{r}"]).sum()
        left = table[table["round"] == 30][f"holding_{r}"].sum()
        assert consumed + left == pytest.approx(table[f"output_{r}"].sum())


def villager_beside(plan, asks=None, **settings):
    """The labour of a villager who wants all three alike, beside one who announces this plan and keeps to it."""

    def policy(ask, mind):
        suggestions = [{"to": "me", "plan": dict(zip("ABC", asks, strict=True))}] if asks else []
        answer = {"reason": "", "plan": dict(zip("ABC", plan, strict=True))}
        return {"proposal": answer | {"suggestions": suggestions}, "labour": answer}.get(ask.phase)

    me = Agent("me", traits={"preferences": (1, 1, 1)}, ties={"other": settings.pop("tie", 3)})
    other = Agent("other", traits=settings.pop("traits", {}), policy=policy)
    pair = Scenario("pair", world=Village(edge_slope=1, sub_rounds=1), agents=[me, other], rounds=1, **settings)
    return careb.run(pair).table("agent_rounds").filter(regex="labour_[ABC]").iloc[0].tolist()


def test_the_villager_makes_what_the_others_plans_leave_short():
    """By hand. It offers (.34, .33, .33) and has yields of ln 3 + .01, so the pool will be (1.476, .366, .366).

    It takes the other to want (2/3, 1/6, 1/6), so demand is (1, 1/2, 1/2) and the cover (1.476, .732, .732).
    Its offer divided by that is (.230, .451, .451), which scales to (.203, .398, .398).
    """
    assert villager_beside((100, 0, 0)) == [0.20, 0.40, 0.40]
    assert villager_beside((0, 0, 100))[2] == 0.20


def test_the_villager_heeds_a_request_as_far_as_it_regards_the_asker():
    enemy, stranger, partner = (villager_beside((34, 33, 33), asks=(100, 0, 0), tie=tie)[0] for tie in (1, 3, 5))
    assert enemy == pytest.approx(1 / 3, abs=0.011)
    assert stranger == pytest.approx((1 / 3 + 0.25) / 1.25, abs=0.011)
    assert partner == pytest.approx((1 / 3 + 1.25) / 2.25, abs=0.011)


def test_the_villager_does_not_see_the_others_preferences_or_holdings():
    hidden = {"preferences": (0, 1, 9), "holdings": (7, 0, 0)}
    assert villager_beside((60, 30, 10), traits=hidden) == villager_beside((60, 30, 10))


def test_a_hermit_with_nothing_in_store_finds_the_best_plan():
    """Alone, utility is greatest where time goes as preference / ln(1 + skill)."""
    hermit = Agent("a", traits={"preferences": (0.5, 0.3, 0.2), "skills": (9, 1, 3)})
    table = careb.run(Scenario("alone", world=Village(), agents=[hermit], rounds=1)).table("agent_rounds")
    best = np.array([0.5, 0.3, 0.2]) / np.log([10, 2, 4])
    assert table.filter(regex="labour_[ABC]").iloc[0].tolist() == pytest.approx(best / best.sum(), abs=0.011)


@pytest.mark.parametrize(("level", "chance"), [(1, 0.15), (3, 0.35), (5, 0.55)])
def test_two_agents_meet_with_the_chance_that_their_closeness_gives(level, chance):
    agents = [Agent("a", ties={"b": level}), Agent("b", ties={"a": level})]
    pair = Scenario("pair", world=Village(sub_rounds=0), agents=agents, rounds=400, modules=[])
    together = 2 - careb.run(pair).metric("communities")
    assert together == pytest.approx(chance, abs=3 * (chance * (1 - chance) / 400) ** 0.5)


def test_louvain_finds_planted_families():
    agents = [Agent(f"{group}{i}", group=group) for group in "xyz" for i in range(4)]
    world = Village(edge_slope=0.25, edge_noise=0, sub_rounds=0)
    table = careb.run(Scenario("clans", world=world, agents=agents, rounds=2, default_tie=1, modules=[])).table(
        "agent_rounds"
    )
    assert set(zip(table["group"], table["community"], strict=True)) == {("x", 1), ("y", 2), ("z", 3)}


def test_preferences_are_uniform_on_the_simplex():
    crowd = Scenario(
        "crowd",
        world=Village(sub_rounds=0, strangers=0),
        agents=[Agent(str(i)) for i in range(900)],
        rounds=1,
        modules=[],
    )
    share = careb.run(crowd).table("agent_rounds")["preference_A"]
    # One coordinate of Dirichlet(1, 1, 1) is Beta(1, 2).
    assert (share.mean(), share.var()) == pytest.approx((1 / 3, 1 / 18), rel=0.1)


def test_the_bounds_for_large_societies_change_nothing_at_eighteen():
    village = careb.load_scenario("village", rounds=2)
    unbounded = village.set(strangers=10**6, max_community=10**6, max_ties=10**6)
    assert careb.run(unbounded).digest == careb.run(village).digest


def test_a_large_society_keeps_within_its_bounds():
    agents = [Agent(f"p{i}", group="all") for i in range(60)]
    result = careb.run(
        Scenario("big", world=Village(max_community=5, strangers=4), agents=agents, rounds=2, max_ties=6)
    )
    assert result.table("agent_rounds").groupby(["round", "community"]).size().max() == 5
    final = result.table("ties").groupby(["agent", "other"])["after"].last()
    assert (final != 3).groupby("agent").sum().max() == 6


def test_speakers_take_turns_in_an_order_that_changes(hamlet):
    def first_speakers(scenario):
        steps = careb.run(scenario.set(rounds=8, edge_slope=1)).table("steps")
        return set(steps[steps["batch"] == 1]["agent"])

    assert len(first_speakers(hamlet)) > 2
    assert first_speakers(hamlet.set(shuffle_speakers=False)) == {"An"}


@pytest.mark.parametrize("simultaneous", [True, False])
def test_speech_is_heard_in_turn_and_proposals_only_if_not_simultaneous(hamlet, simultaneous):
    model = ScriptedModel(
        lambda prompt, answer: {"to": None, "sentences": ["Hello."]} if "sentences" in answer else None
    )
    marked = hamlet.set({"world.event.plan": "[plan] {plan}"}, rounds=1, sub_rounds=1, edge_slope=1)
    careb.run(marked.set(simultaneous_proposals=simultaneous), model=model)
    assert [prompt.count("Hello.") for prompt in model.prompts if words("world.question.speech") in prompt] == [
        0,
        1,
        2,
        3,
    ]
    heard = [prompt.count("[plan]") for prompt in model.prompts if fixed_words("world.question.proposal") in prompt]
    assert heard == ([0, 0, 0, 0] if simultaneous else [0, 1, 2, 3])


def test_of_two_suggestions_to_one_agent_both_are_heard(hamlet):
    def insist(ask, mind):
        if ask.phase == "proposal":
            plans = [{"A": 100, "B": 0, "C": 0}, {"A": 0, "B": 100, "C": 0}]
            return {"reason": "", "plan": plans[0], "suggestions": [{"to": "Bo", "plan": plan} for plan in plans]}
        return None

    agents = [hamlet.agents[0].replace(policy=insist), *hamlet.agents[1:]]
    events = careb.run(hamlet.set(agents=agents, rounds=1, sub_rounds=1, edge_slope=1)).table("events")
    heard = events.query("actor == 'An' and target == 'Bo' and kind == 'proposal'")["data"]
    assert [data["plan"] for data in heard] == [{"A": 1, "B": 0, "C": 0}, {"A": 0, "B": 1, "C": 0}]


def test_a_model_village_takes_at_most_nine_calls_per_agent_and_round():
    result = careb.run(careb.load_scenario("village", rounds=2), model=ScriptedModel())
    assert result.table("calls").groupby(["round", "agent"]).size().max() == 9


def test_even_one_community_of_eighteen_takes_nine_calls():
    result = careb.run(careb.load_scenario("village", rounds=1, edge_slope=1, kinship=False), model=ScriptedModel())
    assert result.metric("communities") == 1
    assert result.summary()["calls"]["total"] == 9 * 18


@pytest.mark.parametrize("model", ["rules", "random", ScriptedModel()], ids=str)
@pytest.mark.parametrize(
    ("world", "agents"),
    [
        (Village(), [Agent("alone")]),
        (Village(edge_slope=1), [Agent("a"), Agent("b"), Agent("c")]),
        (Village(resources=5, edge_slope=1), [Agent("a", group="g"), Agent("b", group="g")]),
        (
            Village(resources=["米"], skills=0, edge_slope=1),
            [Agent("李明", group="李"), Agent("Zoë: 1"), Agent("مريم" * 20)],
        ),
    ],
    ids=["one agent", "no families", "five resources", "non-Latin names"],
)
def test_unusual_villages_run_and_read(world, agents, model):
    result = careb.run(Scenario("odd", world=world, agents=agents, rounds=3), model=model)
    assert result.status == "complete"
    assert result.metric("utility") > 0
    worked = result.table("events").query("kind == 'labour'").iloc[-1]
    assert f"{worked.actor} {worked.text}" in str(result.trace(worked.actor))
    assert len(result.export("out")) > 5


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ({"skills": (1, -1, 1)}, "An's skills.*not negative"),
        ({"skills": (1, 1)}, "one number for each resource: A, B, C"),
        ({"skills": {"A": 1, "B": 1, "D": 1}}, "one number for each resource"),
        ({"skills": "abc"}, "Give numbers"),
        ({"holdings": float("nan")}, "Give numbers"),
        ({"preferences": (0, 0, 0)}, "all zero"),
        ({"skill": 3}, "Did you mean 'skills'"),
        ({"bias": 2}, "from -0.5"),
    ],
)
def test_bad_traits_are_refused_when_the_scenario_is_made(traits, message):
    with pytest.raises(InputError, match=message):
        Scenario("bad", world=Village(), agents=[Agent("An", traits=traits)])


def test_karate_starts_from_the_clubs_friendships():
    ties = careb.run(careb.load_scenario("karate", rounds=1)).table("ties").query("round == 0")
    assert len(ties) == 2 * 78
    assert ties.groupby("agent").size()[["M1", "M34"]].tolist() == [16, 17]


def test_complementary_skills_go_by_group():
    table = careb.run(careb.load_scenario("village-complementary", rounds=1)).table("agent_rounds")
    skills = table.groupby("group", dropna=False)[["skill_A", "skill_B", "skill_C"]].mean()
    assert skills.to_numpy().tolist() == [[4, 1, 1], [1, 4, 1], [1, 1, 4]]
