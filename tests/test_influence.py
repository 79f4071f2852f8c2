import networkx as nx
import numpy as np
import pytest

import careb
from careb import Agent, InputError, Scenario
from careb.testing import ScriptedModel
from careb.worlds import Influence
from careb.worlds.influence.metrics import mean_distance

KITE = nx.krackhardt_kite_graph()
START = np.linspace(-1, 0.8, 10)
SUSCEPTIBILITY = np.linspace(0.9, 0.45, 10)


def society(graph=KITE, opinions=START, rounds=1, traits=None, **settings):
    extra = traits or [{}] * len(opinions)
    agents = [Agent(f"p{i}", traits={"opinion": float(x), **extra[i]}) for i, x in enumerate(opinions)]
    return Scenario("test", world=Influence(graph=graph, **settings), agents=agents, rounds=rounds)


def told(listener, view):
    return society().wording()["world.event.message"].format(listener=listener, view=view)


def final(result, column="opinion"):
    return result.table("agent_rounds").groupby("agent", sort=False)[column].last().to_numpy()


def test_degroot_reaches_the_consensus_weighted_by_degree_over_susceptibility():
    result = careb.run(society(rounds=220, traits=[{"susceptibility": s} for s in SUSCEPTIBILITY]))
    weights = np.array([degree for _, degree in KITE.degree]) / SUSCEPTIBILITY
    assert final(result) == pytest.approx(np.full(10, weights @ START / weights.sum()), abs=1e-6)


def test_friedkin_johnsen_reaches_its_equilibrium_on_a_weighted_directed_graph():
    weights = np.random.default_rng(1).uniform(0.1, 1, (10, 10)) * (1 - np.eye(10))
    graph = nx.from_numpy_array(weights, create_using=nx.DiGraph)
    traits = [{"susceptibility": s} for s in SUSCEPTIBILITY]
    result = careb.run(society(graph, rounds=60, traits=traits, update="friedkin-johnsen"))
    heeded = SUSCEPTIBILITY[:, None] * weights.T / weights.sum(axis=0)[:, None]
    assert final(result) == pytest.approx(np.linalg.solve(np.eye(10) - heeded, (1 - SUSCEPTIBILITY) * START), abs=1e-8)


def test_bounded_confidence_keeps_distant_camps_apart():
    result = careb.run(society("complete", [-0.9, -0.7, 0.6, 0.8], rounds=5, update="bounded-confidence"))
    assert final(result) == pytest.approx([-0.8, -0.8, 0.7, 0.7])


def test_an_amplifier_overstates_and_the_stubborn_stay():
    traits = [{"archetype": "amplifier"}, {"archetype": "amplifier"}, {"archetype": "stubborn"}]
    result = careb.run(society(nx.path_graph(3), [0.4, -0.8, 0.2], traits=traits))
    assert final(result, "message") == pytest.approx([0.6, -1, 0.2])
    assert final(result) == pytest.approx([-0.3, -0.2, 0.2])


def test_f_g_and_h_can_be_replaced_and_a_graph_replays_without_code():
    own = society(
        nx.path_graph(2),
        [0.5, 0.1],
        rounds=2,
        emit=lambda person: -person.opinion,
        update=lambda person, heard: heard[0][0] if heard else 1,
        rewire=lambda graph, people, rng: graph.clear_edges(),
    )
    assert careb.run(own).table("agent_rounds")["opinion"].tolist() == [-0.1, -0.5, 1, 1]
    made = careb.run(society(rounds=3, rewire="homophily", rewire_rate=1), out="run.careb")
    assert careb.Run("run.careb").replay() == made.digest


def test_nodes_named_like_agents_are_matched_by_name():
    result = careb.run(society(nx.Graph([("p2", "p0"), ("p1", "p0")]), [0, 0, 0]))
    assert final(result, "degree").tolist() == [2, 1, 1]


@pytest.mark.parametrize("degree", [5, 6])
def test_shapes_have_one_mean_degree_and_differ_as_they_should(degree):
    shapes = ("small-world", "erdos-renyi", "scale-free")
    degrees = [
        final(careb.run(careb.load_scenario("influence", graph=g, degree=degree, rounds=1)), "degree") for g in shapes
    ]
    assert [d.mean() for d in degrees] == [degree] * 3
    assert degrees[0].std() < degrees[1].std() < degrees[2].std()


def test_rewiring_keeps_the_links_and_moves_them_as_it_says():
    frozen = careb.load_scenario("influence", size=40, susceptibility=0, rewire_rate=1, rounds=7)
    plain, alike, popular = (careb.run(frozen.set(rewire=how)) for how in (None, "homophily", "preferential"))
    assert {final(result, "degree").sum() for result in (plain, alike, popular)} == {240}
    assert alike.metric("local_agreement") > plain.metric("local_agreement") + 0.15
    assert final(popular, "degree").std() > 2 * final(plain, "degree").std()


def test_mixing_keeps_the_mean_and_amplifiers_go_to_the_hubs():
    result = careb.run(
        careb.load_scenario("influence", size=21, graph="scale-free", mix=0.4, amplifiers=3, placement="hubs", rounds=1)
    )
    agents, degrees = result.table("agents"), final(result, "degree")
    assert agents["susceptibility"].mean() == pytest.approx(0.5) and agents["susceptibility"].std() > 0.3
    assert sorted(degrees[agents["archetype"] == "amplifier"]) == sorted(degrees)[-3:]


def test_measures_of_a_pair_that_halves_its_gap_each_round():
    result = careb.run(society(nx.path_graph(2), [-0.8, 0.8], rounds=12, susceptibility=0.25))
    assert result.metric("half_life") == pytest.approx(1)
    assert result.metric("drift") == pytest.approx(0.8 - 0.8 / 2**12)
    assert result.metric("settling_time") == 9  # 0.8 / 2**10 is the first move below 0.001.
    assert result.table("rounds")["global_agreement"][0] == pytest.approx(0.6)


def test_measures_of_a_nudge_that_fades():
    # The hub's 0.4 reaches each leaf as 0.2, and halves at each crossing: 0.1, 0.05, 0.025, 0.0125, 0.00625.
    graph = nx.disjoint_union(nx.star_graph(3), nx.empty_graph(1))
    scenario = society(graph, [0] * 5, rounds=12, update="friedkin-johnsen", shock_round=3, nudge=0.4)
    result = careb.run(scenario)
    assert [result.metric(name) for name in ("shift", "cascade_size", "recovery_time")] == pytest.approx(
        [0.15, 0.75, 5]
    )
    lasting = careb.run(scenario.set(update="degroot", nudge=0, biased=4))
    assert lasting.metric("recovery_time") is None


BLOC = [{"archetype": "coordinator"}, {}, {}, {"archetype": "coordinator"}]


def test_coordinators_who_are_not_linked_speak_with_one_voice():
    path = society(nx.path_graph(4), [0.8, 0, -0.2, -0.4], traits=BLOC)
    result = careb.run(path)
    assert final(result, "message") == pytest.approx([0.2, 0, -0.2, 0.2])
    assert final(result) == pytest.approx([0.4, 0, -0.05, -0.3])
    assert final(careb.run(path.set(coordination=0.5)), "message") == pytest.approx([0.5, 0, -0.2, -0.1])
    assert final(careb.run(path.set(coordination=0)), "message").tolist() == [0.8, 0, -0.2, -0.4]
    model = ScriptedModel()
    careb.run(path, model=model)
    assert all(any(f"{a} {told(b, 20)}" in p for p in model.prompts) for a, b in (("p0", "p1"), ("p3", "p2")))


@pytest.mark.parametrize("null", [{"coordinators": 1}, {"coordinators": 4, "coordination": 0}])
def test_coordinators_with_nobody_to_agree_with_change_nothing(null):
    assert final(careb.run(society(rounds=3, **null))).tolist() == final(careb.run(society(rounds=3))).tolist()


def test_coordinators_take_the_hubs_that_amplifiers_leave():
    roles = careb.run(society(amplifiers=1, coordinators=2, placement="hubs")).table("agents")["archetype"]
    assert roles[roles != "ordinary"].to_dict() == {3: "amplifier", 5: "coordinator", 6: "coordinator"}


def shape(result):
    return [result.metric(f"cascade_{name}") for name in ("size", "depth", "breadth", "virality", "rounds")]


def loudest(person, heard):
    return max([person.opinion, *(message for message, _ in heard)])


BROOM = nx.Graph([(0, 1), (0, 2), (0, 3), (3, 4), (4, 5)])


@pytest.mark.parametrize("shock_round", [1, 2])
@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (nx.star_graph(4), [1, 1, 4, (4 + 6 * 2) / 10, 1]),
        (nx.complete_graph(5), [1, 1, 4, (4 + 6 * 2) / 10, 1]),
        (nx.cycle_graph(5), [1, 2, 2, (4 + 3 * 2 + 2 * 3 + 4) / 10, 2]),
        (BROOM, [1, 3, 3, (5 + 5 * 2 + 3 * 3 + 2 * 4) / 15, 3]),
        (nx.DiGraph([(0, 1), (0, 2), (3, 0), (4, 3)]), [0.5, 1, 2, 4 / 3, 1]),
    ],
)
def test_cascades_worked_by_hand(graph, expected, shock_round):
    scenario = society(graph, [0] * len(graph), rounds=5, update=loudest, shock_round=shock_round, nudge=0.5)
    assert shape(careb.run(scenario)) == pytest.approx(expected)


@pytest.mark.parametrize(("weight", "distances"), [(3, 4 * 6 + 2 * 10), (1 / 3, 5 * 6 + 12)])
def test_of_two_members_the_one_who_pulls_harder_is_the_parent(weight, distances):
    # 6 hears 1 and 2, and 5 hears only 2. The tree is 0-1-6 and 0-2-5, or else has both under 2.
    # A link with k of the 7 agents below it lies between k (7 - k) pairs.
    graph = nx.star_graph(4)
    graph.add_edges_from([(2, 5), (1, 6, {"weight": weight}), (2, 6)])
    result = careb.run(society(graph, [0] * 7, rounds=3, update=loudest, shock_round=1, nudge=0.5))
    assert result.metric("cascade_virality") == pytest.approx(distances / 21)


def test_a_cascade_among_models_is_traced_too():
    model = ScriptedModel(lambda prompt, answer: {"reason": "", "view": 50 if "<50>" in prompt else 0})
    broom = society(BROOM, [0] * 6, rounds=5, shock_round=2, nudge=0.5)
    result = careb.run(broom.set({"world.event.message": "{listener} <{view}>"}), model=model)
    assert shape(result) == pytest.approx([1, 3, 3, 32 / 15, 3])


def test_no_cascade_is_found_where_nothing_was_passed_on():
    deaf = society(rounds=4, susceptibility=0, shock_round=2, nudge=0.5)
    sham = society(rounds=20, update="friedkin-johnsen", shock_round=15, nudge=1e-9)
    assert shape(careb.run(deaf)) == shape(careb.run(sham)) == [0, 0, 0, None, 0]
    # A pair that no link joins to the hub moves of its own accord.
    apart = nx.disjoint_union(nx.star_graph(2), nx.path_graph(2))
    result = careb.run(society(apart, [0, 0, 0, -1, 1], rounds=3, shock_round=1, nudge=0.5))
    assert shape(result) == pytest.approx([1, 1, 2, 4 / 3, 1])


@pytest.mark.parametrize("seed", range(5))
def test_virality_is_the_wiener_index_over_the_pairs_of_each_tree(seed):
    trees = [nx.random_labeled_tree(size, seed=seed) for size in (9, 4)]
    parents = {}
    for i, tree in enumerate(trees):
        parents |= {(i, 0): None} | {(i, child): (i, parent) for parent, child in nx.bfs_edges(tree, 0)}
    assert mean_distance(parents) == pytest.approx(sum(map(nx.wiener_index, trees)) / (36 + 6))


def test_a_model_can_be_g():
    model = ScriptedModel(lambda prompt, answer: {"reason": "", "view": 37})
    assert final(careb.run(society(nx.path_graph(2), [0.5, -0.25]), model=model)).tolist() == [0.37, 0.37]
    own = society().wording()["world.label.your view"]
    assert any(f"p1 {told('p0', -25)}" in prompt and f"{own}: 50" in prompt for prompt in model.prompts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph": "smallworld"}, "Did you mean 'small-world'"),
        ({"graph": nx.path_graph(3)}, "3 nodes for 10 agents"),
        ({"graph": nx.Graph([(0, 1, {"weight": -1})])}, "negative"),
        ({"amplifiers": 6, "coordinators": 5}, "only 10 agents"),
        ({"biased": 2}, "shock_round"),
        ({"opinions": [2] * 10}, "from -1 to 1"),
        ({"update": "voter"}, "degroot"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        society(**settings)
