import json
import random
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import careb
from careb import Agent, InputError, Scenario
from careb.metrics.general import agreement
from careb.testing import ScriptedModel
from careb.worlds import EchoChamber
from careb.worlds.echo_chamber import network

BANDS = {"low": (0.02, 0.10), "medium": (0.12, 0.20), "high": (0.22, 0.30)}


def small(**settings):
    return careb.load_scenario("echo-chamber", **{"size": 30, "degree": 6, "rounds": 5} | settings)


def correlation(links, stances):
    ends = np.array([(stances[u], stances[v]) for u, v in links])
    return np.corrcoef(ends.ravel(), ends[:, ::-1].ravel())[0, 1]


def graph_of(result):
    agents = result.table("agents")
    return nx.Graph(dict(zip(agents["agent"], map(json.loads, agents["neighbours"]), strict=True)))


@given(st.integers(5, 40), st.integers(2, 8), st.sampled_from(list(BANDS)), st.integers(0, 999))
def test_rewiring_keeps_the_degrees_and_reaches_its_band_or_says_that_it_cannot(size, degree, band, seed):
    rng, stances = random.Random(seed), {f"u{i}": i % 5 - 2 for i in range(size)}
    degrees = network.zipf_degrees(size, min(degree, size - 1), rng)
    links = network.wired(list(stances), degrees, rng)
    low, high = BANDS[band]
    try:
        reached = network.rewire(links, stances, band, rng)
    except InputError as error:
        assert "cannot reach" in str(error) and not low + 1e-9 < correlation(links, stances) < high - 1e-9
    else:
        assert low <= reached <= high and reached == pytest.approx(correlation(links, stances))
    graph = nx.Graph(links)
    assert [graph.degree[name] for name in stances] == degrees and not nx.number_of_selfloops(graph)
    assert len(links) == size * min(degree, size - 1) // 2


@pytest.mark.parametrize(
    ("hubs", "band", "sides"), [("pro", "high", {1: 10}), ("anti", "low", {-1: 10}), ("mixed", "medium", {1: 5, -1: 5})]
)
def test_the_full_network_has_its_band_and_its_hubs(hubs, band, sides):
    result = careb.run(careb.load_scenario("echo-chamber", hubs=hubs, homophily=band, rounds=1))
    agents, graph = result.table("agents").set_index("agent"), graph_of(result)
    assert BANDS[band][0] <= correlation(graph.edges, agents["stance"]) <= BANDS[band][1]
    assert graph.number_of_edges() == 400 and agents["degree"].max() > 24
    tenth = agents["degree"].nlargest(10).min()
    above, tied = (Counter(np.sign(agents["stance"][agents["degree"] >= least])) for least in (tenth + 1, tenth))
    assert above <= Counter(sides) <= tied


def test_activation_depends_on_the_seed_alone():
    def active(scenario, seed=1):
        return careb.run(scenario, seed=seed).table("agent_rounds")["active"]

    base = active(small())
    assert base.equals(active(small(homophily="low", hubs="pro", feed_size=1, model="random")))
    assert not base.equals(active(small(), seed=2)) and 0.2 < base.mean() < 0.4
    assert active(small(activation=0.5))[base].all()


@pytest.mark.parametrize(("size", "rounds"), [(1, 4), (3, 2)])
def test_a_feed_is_drawn_from_the_neighbours_newest_posts(size, rounds):
    result = careb.run(small(activation=0.8, feed_size=size, feed_rounds=rounds))
    graph, events, turns = graph_of(result), result.table("events"), result.table("agent_rounds")
    posts = {e.data["id"]: e for e in events.itertuples() if e.kind == "post"}
    feeds = {(turn.round, turn.agent): [] for turn in turns.itertuples() if turn.active}
    for e in events[events["kind"] == "exposure"].itertuples():
        feeds[e.round, e.data["viewer"]].append(e.data["parent"])
    for (now, viewer), feed in feeds.items():
        due = [key for key, p in posts.items() if p.actor in graph[viewer] and now - rounds <= p.round < now]
        newest, dates = sorted(posts[key].round for key in due)[-2 * size :], [posts[key].round for key in feed]
        assert set(feed) <= set(due) and len(set(feed)) == min(size, len(due))
        assert dates == sorted(dates, reverse=True) and Counter(dates) <= Counter(newest)
    aimed = events[events["target"].notna()]
    assert set(aimed["kind"]) == {"reply", "repost"}
    for e in aimed.itertuples():
        assert e.data["parent"] in feeds[e.round, e.actor] and e.target == posts[e.data["parent"]].actor


def engaging(wanted):
    """All post in round 1, then reply to the first author whose stance is `wanted(own stance)`."""
    stances = {f"u{i}": i % 5 - 2 for i in range(30)}

    def policy(ask, mind):
        found = [post["id"] for post in mind.facts["your feed"] if stances[post["by"]] == wanted(stances[mind.name])]
        return {"reason": "", "action": f"reply {found[0]}" if found else "post", "text": "Well."}

    agents = [Agent(name, traits={"stance": stance}, policy=policy) for name, stance in stances.items()]
    return careb.run(Scenario("planted", world=EchoChamber(activation=1, degree=6), agents=agents, rounds=3))


def test_planted_chambers_and_planted_quarrels():
    names = ("assortativity", "within_share", "cross_targeting")
    alike, opposed = engaging(lambda own: own), engaging(lambda own: -own or None)
    assert [alike.metric(name) for name in names] == pytest.approx([1, 1, 0])
    assert [opposed.metric(name) for name in names] == pytest.approx([-1, 0, 1])
    neutral = engaging(lambda own: 0)
    assert neutral.metric("assortativity") is None and 0 < neutral.metric("within_share") < 0.5


def test_assortativity_is_that_of_networkx():
    result = careb.run(small(activation=0.8))
    graph = nx.MultiDiGraph(result.table("events")[["actor", "target"]].dropna().to_numpy().tolist())
    nx.set_node_attributes(graph, result.table("agents").set_index("agent")["stance"].to_dict(), "stance")
    assert result.metric("assortativity") == pytest.approx(nx.numeric_assortativity_coefficient(graph, "stance"))


def test_with_no_edges_the_measures_are_undefined():
    result = careb.run(small(activation=0, rounds=2))
    assert [result.metric(name) for name in ("assortativity", "within_share", "cross_targeting")] == [None] * 3


def test_agreement_worked_by_hand():
    def table(*turns):
        return pd.DataFrame(
            [(1, i, *turn) for i, turn in enumerate(turns)], columns=["round", "agent", "action", "target"]
        )

    first = table(("post", None), ("reply", "a"), ("reply", "a"), ("repost", "a"), ("post", None), (None, None))
    second = table(("post", None), ("reply", "b"), ("repost", "a"), ("repost", "a"), ("reply", "a"), ("post", None))
    assert [agreement(first, second, name) for name in ("action", "target")] == pytest.approx([3 / 5, 2 / 3])
    assert [agreement(first[:1], second, name) for name in ("action", "target")] == [1, None]
    with pytest.raises(InputError, match="Unknown measure 'action'"):
        agreement(first, second.drop(columns="action"), "action")


def test_a_run_agrees_wholly_with_itself_and_less_with_chance():
    chamber = careb.load_scenario("echo-chamber", size=40, rounds=4)
    ruled = careb.run(chamber)
    assert ruled.agreement(ruled, "action") == ruled.agreement(ruled, "target") == 1
    assert ruled.agreement(careb.run(chamber, model="random"), "action") < 0.8


def test_a_model_that_posts_nothing_is_asked_again():
    complaint = small().wording()["world.label.a post or a reply needs its text"]

    def script(prompt, answer):
        return {"reason": "", "action": "post", "text": "Hello." if complaint in prompt else " "}

    result = careb.run(small(rounds=1), model=ScriptedModel(script))
    assert set(result.table("events")["quote"]) == {"Hello."}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: small(size=6), "Lower degree"),
        (lambda: small(size=7), "cannot reach medium homophily"),
        (lambda: small().replace(agents=[Agent("a", traits={"stance": "left"})]), "from -2 to 2"),
        (lambda: small().replace(agents=[Agent(n, traits={"stance": 1}) for n in "abcdefgh"]), "one stance"),
        (lambda: small(hubs="anti").replace(agents=[Agent(n, traits={"stance": 1}) for n in "abcdefgh"]), "has none"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(InputError, match=message):
        careb.run(make())
