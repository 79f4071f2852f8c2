import networkx as nx
import numpy as np
import pytest

import careb
from careb import Agent, InputError, Scenario
from careb.testing import ScriptedModel
from careb.worlds import Influence

KITE = nx.krackhardt_kite_graph()
START = np.linspace(-1, 0.8, 10)
SUSCEPTIBILITY = np.linspace(0.9, 0.45, 10)


def society(graph=KITE, opinions=START, rounds=1, traits=None, **settings):
    extra = traits or [{}] * len(opinions)
    agents = [Agent(f"p{i}", traits={"opinion": float(x), **extra[i]}) for i, x in enumerate(opinions)]
    return Scenario("test", world=Influence(graph=graph, **settings), agents=agents, rounds=rounds)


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
    frozen = careb.load_scenario("influence", size=40, susceptibility=0, rewire_rate=0.5, rounds=12)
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


def test_a_model_can_be_g():
    model = ScriptedModel(lambda prompt, answer: {"reason": "", "view": 37})
    assert final(careb.run(society(nx.path_graph(2), [0.5, -0.25]), model=model)).tolist() == [0.37, 0.37]
    assert any("p1 told p0 the view -25" in prompt and "your view: 50" in prompt for prompt in model.prompts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph": "smallworld"}, "Did you mean 'small-world'"),
        ({"graph": nx.path_graph(3)}, "3 nodes for 10 agents"),
        ({"graph": nx.Graph([(0, 1, {"weight": -1})])}, "negative"),
        ({"biased": 2}, "shock_round"),
        ({"opinions": [2] * 10}, "from -1 to 1"),
        ({"update": "voter"}, "degroot"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        society(**settings)
