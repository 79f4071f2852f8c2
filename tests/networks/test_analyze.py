from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import careb

EDGES = """source,target,time
=a,b,2026-02-01T01:00:00Z
b,=a,2026-02-01T05:59:59Z
b,<c>,2026-02-01T06:00:00Z
d,b,2026-02-01T19:00:00Z
d,d,2026-02-01T19:00:00Z
"""


@pytest.fixture
def edges():
    Path("edges.csv").write_text(EDGES)
    return "edges.csv"


class Ring(careb.World):
    """Everyone greets the next. `silent` records no number."""

    silent: bool = False

    def setup(self, society):
        for name in society.names:
            society.record(name, mood="calm" if self.silent else 0.0)

    def round(self, society):
        yield []
        names = society.names
        for i, name in enumerate(names):
            society.emit(careb.Event(name, "greet", "waved", target=names[(i + 1) % len(names)]))
            society.emit(careb.Event(name, "muse", "mused", target=name))
            society.record(name, mood="calm" if self.silent else float(society.round))


def ring(**settings):
    agents = [careb.Agent(name) for name in "abcd"]
    return careb.run(careb.Scenario("ring", world=Ring(**settings), agents=agents, rounds=3), progress=False)


def test_any_world_has_network_metrics_from_its_starting_states():
    run = ring()
    assert run.metric("graph_density") == pytest.approx(4 / 6)
    assert (run.metric("graph_reciprocity"), run.metric("graph_turnover")) == (0, 0)
    assert run.table("network")[["round", "interactions", "w1"]].to_numpy().tolist() == [[t, 4, 1] for t in (1, 2, 3)]
    assert careb.analyze(run, bin=2, nulls=0).table("bins")["w1"].tolist() == [2, 1]
    run.export("out")
    assert nx.read_graphml("out/interactions.graphml")["a"]["b"]["weight"] == 3


def test_a_trend_of_four_values_is_never_significant():
    """Two of the 24 orders of four values rise or fall throughout."""
    run = careb.run(careb.load_scenario("influence", rounds=4))
    trend = careb.analyze(run, nulls=0).summary()["mass"]["p4"]["tests"]["spearman_trend"]
    assert (trend["statistic"], trend["p"]) == pytest.approx((-1, 2 / 24))


def test_a_world_without_a_state_says_so():
    run = ring(silent=True)
    assert run.metric("mass_drift") is None
    assert "no numeric state" in run.metrics()["meaning"]["mass_drift"]
    analysis = careb.analyze(run, nulls=9)
    assert analysis.summary()["mass"]["p3"]["reason"] == "no numeric state was recorded"
    assert len(analysis.plot().axes) >= 5


def test_a_run_file_gives_the_runs_own_metrics(cli, hamlet):
    run = careb.run(hamlet, out="run.db", progress=False)
    found = cli("analyze", "run.db", "--nulls", 9, "--json").json
    assert found == careb.analyze(run, nulls=9).summary()
    assert (found["state"], "summary" in found) == ("utility", False)
    assert found["mass"]["p4"]["value"] == run.metric("mass_drift") > 0
    assert "graph_modularity" in cli("show", "run.db").out
    headlines = cli("run", "hamlet", "--set", "rounds=3").out
    assert "utility_gini" in headlines
    assert not any(name in headlines for name in ("graph_", "mass_", "ties_", "final_closeness", "rounds_played"))


def test_a_log_is_binned_reported_and_exported(cli, edges):
    result = cli("analyze", edges, "--bin", "6h", "--nulls", 9, "--drift-threshold", 0.5, "--out", "out")
    assert "4 bins of 6h, 1 without interactions" in result.out
    assert "Rows left out" in result.out
    bins = pd.read_csv("out/bins.csv")
    assert bins["interactions"].tolist() == [2, 1, 0, 1]
    assert bins["over_threshold"].dropna().tolist() == (bins["w1"].dropna() > 0.5).tolist()
    assert "'=a" in pd.read_csv("out/agents.csv")["agent"].tolist()
    assert set(nx.read_graphml("out/interactions.graphml").edges) == {
        ("=a", "b"),
        ("b", "=a"),
        ("b", "<c>"),
        ("d", "b"),
    }
    assert Path("out/mass.png").read_bytes().startswith(b"\x89PNG")


def test_interactions_go_to_networkx_and_back(edges):
    first = careb.analyze(edges, bin="6h", nulls=9, groups={"b": "x", "d": "y"})
    graph = first.graph(timed=True)
    graph.name = "<script>"
    second = careb.analyze(graph, bin="6h", nulls=9)
    assert second.summary()["mass"] == first.summary()["mass"]
    assert first.summary()["mass"]["graph"]["group_assortativity"]["value"] == -1
    assert "<script>" not in second._repr_html_()


def test_an_undirected_graph_with_numbered_times():
    analysis = careb.analyze(nx.MultiGraph([(1, 2, {"time": 0}), (2, 3, {"time": 2}), (1, 2, {"time": 2})]), nulls=0)
    assert analysis.table("bins")["pairs"].tolist() == [1, 0, 2]
    assert analysis.table("agents")["state"].tolist() == [2, 3, 1]


def test_a_graph_with_no_times_gets_the_whole_graphs_metrics(cli, rough_figures):
    """Zachary's club has 78 ties among 34 members, and 45 triangles in 528 paths of two steps."""
    club = nx.karate_club_graph()
    nx.write_graphml(club, "club.graphml")
    nx.write_gexf(club, "club.gexf")
    nx.write_edgelist(club, "club.txt", data=False)
    for source in (club, "club.graphml", "club.gexf", "club.txt"):
        found = careb.analyze(source, nulls=0).summary()
        graph = {name: metric["value"] for name, metric in found["mass"]["graph"].items()}
        assert (found["agents"], found["pairs"], found["bin"]) == (34, 78, None)
        assert (graph["density"], graph["clustering"]) == pytest.approx((78 / 561, 3 * 45 / 528))
        assert {found["mass"][key]["reason"] for key in ("p1", "p2", "p3", "p4")} == {"the graph has no times"}
    printed = cli("analyze", "club.txt", "--nulls", 2, "--out", "out").out
    assert "only the whole graph" in printed and "Structural priors" not in printed
    assert careb.analyze("out", nulls=0).summary()["interactions"] == 78
    assert "no times to cut" in cli("analyze", "club.txt", "--bin", "1d").err


def test_our_own_export_reads_back_with_its_isolates_groups_and_states(rough_figures):
    graph = nx.MultiDiGraph([("a", "b", {"time": 1}), ("b", "a", {"time": 2}), ("b", "c", {"time": 2, "weight": -4})])
    graph.add_node("alone")
    for value, name in enumerate(graph):
        graph.add_node(name, group=name[0], states={0: value**2})
    first = careb.analyze(graph, nulls=0)
    first.export("out")
    for source in ("out/interactions.graphml", first.graph()):
        second = careb.analyze(source, nulls=0)
        before, after = (one.summary()["mass"]["graph"] for one in (first, second))
        assert after | {"turnover": None} == before | {"turnover": None}
        assert second.table("agents").equals(first.table("agents"))
        assert second.graph()["b"]["c"]["weight"] == -4


def test_years_are_binned_by_the_calendar():
    Path("papers.txt").write_text("1 2 1970\n2 3 1971\n3 1 1971\n1 3 1976\n")
    bins = careb.analyze("papers.txt", nulls=0).table("bins")
    assert bins["time"].tolist() == [pd.Timestamp(year, 1, 1, tz="UTC") for year in range(1970, 1977)]
    assert bins["interactions"].tolist() == [1, 2, 0, 0, 0, 0, 1]
    assert careb.analyze("papers.txt", bin="5y", nulls=0).table("bins")["interactions"].tolist() == [3, 1]


def test_where_most_rows_are_left_out_that_is_the_first_line(cli, edges):
    Path("holes.csv").write_text("source,target,time\na,b,1\na,,2\nb,,3\nb,b,4\n")
    headline = "holes.csv: Most rows were left out: 3 of 4, chiefly rows with no source or no target."
    assert cli("analyze", "holes.csv", "--nulls", 0).out.splitlines()[0] == headline
    assert cli("analyze", edges, "--beside", "holes.csv", "--nulls", 0).out.splitlines()[0] == headline
    assert careb.analyze(edges, nulls=0).summary()["warning"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bin", "6"], "length of time"),
        (["--bin", "1M"], "length of time"),
        (["--bin", "1s"], "wider --bin"),
        (["--nulls", "-1"], "whole number"),
        (["--drift-threshold", "nan"], "drift threshold"),
        (["--column", "source"], "source=from"),
    ],
)
def test_bad_options_are_named(cli, edges, arguments, message):
    result = cli("analyze", edges, *arguments)
    assert (result.code, message in result.err) == (2, True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (nx.Graph([(1, 2, {"time": 1}), (2, 3)]), "has no time"),
        (nx.Graph(), "no interactions"),
        (nx.Graph([(1, 2, {"time": "soon"})]), "times must be"),
        (nx.Graph([(1, 2, {"time": 1, "weight": "heavy"})]), "weight"),
        ([1, 2], "Cannot analyse a list"),
    ],
)
def test_bad_sources_are_named(source, message):
    with pytest.raises(careb.InputError, match=message):
        careb.analyze(source)
