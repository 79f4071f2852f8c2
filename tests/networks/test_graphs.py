import networkx as nx
import numpy as np
import pytest

from careb.metrics.mass import graphs
from careb.metrics.mass.graphs import Graph


def ours(graph):
    source, target, weight = np.array(list(graph.edges(data="weight", default=1))).T
    return Graph(source, target, weight.astype(float), len(graph))


@pytest.mark.parametrize("seed", range(8))
def test_metrics_agree_with_networkx(seed):
    rng = np.random.default_rng(seed)
    directed = nx.gnp_random_graph(30, 0.04 + 0.03 * seed, seed, directed=True)
    plain, states, groups = directed.to_undirected(), rng.random(30), rng.integers(3, size=30)
    nx.set_node_attributes(plain, {i: {"state": states[i], "group": groups[i]} for i in plain})
    found = ours(directed).metrics(30, states, groups)
    assert found["density"] == pytest.approx(nx.density(plain))
    assert found["reciprocity"] == pytest.approx(directed.to_undirected(reciprocal=True).size() / plain.size())
    assert found["clustering"] == pytest.approx(nx.transitivity(plain))
    assert found["group_assortativity"] == pytest.approx(nx.attribute_assortativity_coefficient(plain, "group"))
    assert found["state_assortativity"] == pytest.approx(nx.numeric_assortativity_coefficient(plain, "state"))


@pytest.mark.parametrize("hubs", [0, 128, 4096])
def test_clustering_is_the_same_however_many_agents_count_as_hubs(hubs, monkeypatch):
    monkeypatch.setattr(graphs, "_HUBS", hubs)
    monkeypatch.setattr(graphs, "_BLOCK", 50)
    for graph in (nx.powerlaw_cluster_graph(300, 5, 0.5, 1), nx.ring_of_cliques(3, 70)):
        assert ours(graph).clustering() == pytest.approx(nx.transitivity(graph), rel=1e-12)


@pytest.mark.parametrize(
    "graph",
    [
        nx.karate_club_graph(),
        nx.ring_of_cliques(8, 5),
        nx.barabasi_albert_graph(300, 3, 1),
        nx.watts_strogatz_graph(200, 6, 0.1, 1),
        nx.planted_partition_graph(5, 30, 0.3, 0.03, 1),
        nx.path_graph(2),
    ],
)
def test_louvain_is_as_good_as_networkx(graph):
    labels, quality = ours(graph).communities
    communities = [np.flatnonzero(labels == label).tolist() for label in set(labels)]
    assert quality == pytest.approx(nx.community.modularity(graph, communities))
    assert quality > nx.community.modularity(graph, nx.community.louvain_communities(graph, seed=1)) - 0.015


def test_graphs_worked_by_hand():
    star, ring = ours(nx.star_graph(5)), ours(nx.cycle_graph(6))
    assert (star.centralisation(6), ring.centralisation(6)) == (1, 0)
    assert ring.turnover(star) == pytest.approx(1 - 2 / 9)
    graph = nx.complete_graph(4)
    graph.add_edges_from((i, i + 4) for i in range(4))
    core, fit = ours(graph).core(8)
    assert (np.flatnonzero(core).tolist(), fit) == ([0, 1, 2, 3], 1)
    graph.add_edge(4, 5)
    assert ours(graph).core(8)[1] == pytest.approx(np.corrcoef([1] * 6 + [0] * 6, [1] * 7 + [0] * 5)[0, 1])


@pytest.mark.parametrize("directed", [False, True])
def test_rewiring_keeps_degrees_and_loses_structure(directed):
    lattice = nx.watts_strogatz_graph(200, 6, 0.05, 1)
    graph = ours(lattice.to_directed() if directed else lattice)
    copy = graph.rewired(np.random.default_rng(1), directed)
    assert (copy.source != copy.target).all()
    if directed:
        assert len(set(zip(copy.source, copy.target, strict=True))) == len(graph.source)
        assert (sorted(copy.source), sorted(copy.target)) == (sorted(graph.source), sorted(graph.target))
        assert copy.reciprocity() < 0.05 < graph.reciprocity()
    else:
        assert (copy.degree == graph.degree).all()
        assert copy.clustering() < 0.05 < 0.4 < graph.clustering()
