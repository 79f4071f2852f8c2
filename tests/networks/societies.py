"""Small societies with a known truth: noise of the kinds that fool a careless null, and planted effects."""

import networkx as nx
import numpy as np
import pandas as pd

from careb.logs.log import INTERACTIONS, SCORE, Log
from careb.metrics.mass import significance
from careb.metrics.mass.binned import Binned
from careb.metrics.mass.network import Network

SIZE, BINS = 60, 12
NOISE = (
    "white",
    "persistent",
    "random walk",
    "alike neighbours",
    "shared trait",
    "cumulative score",
    "cumulative interactions",
)


def network(edges, states, state="x"):
    """`edges` are (round, source, target); `states` has a row for each round from 0."""
    talk = pd.DataFrame(edges, columns=["time", "source", "target"]).assign(kind="", weight=1.0, text="")
    values = pd.DataFrame(states).rename_axis("time").reset_index().melt("time", var_name="agent").dropna()
    log = Log(talk, values.sort_values("time", kind="stable"), state)
    return Network(Binned(log, rounds=len(states) - 1))


def society(kind, seed):
    rng = np.random.default_rng(seed)
    if kind.startswith("cumulative"):
        return _cumulative(kind, rng)
    graph = nx.barabasi_albert_graph(SIZE, 2, seed)
    if kind in ("alike neighbours", "shared shocks", "shared shocks, six bins", "shared trait"):
        graph = nx.random_partition_graph([10] * 6, 0.6, 0.01, seed)
    links = nx.to_numpy_array(graph, range(SIZE))
    degree = links.sum(axis=1)
    hub, averaging = degree >= np.quantile(degree, 0.75), links / degree.clip(1)[:, None]
    x = rng.normal(size=(BINS + 1, SIZE))
    if kind == "persistent":
        x = 0.3 * x + rng.normal(size=SIZE)
    elif kind == "random walk":
        x = (x * np.r_[10, np.ones(BINS)][:, None]).cumsum(axis=0)
    elif kind == "alike neighbours":  # Neighbours start alike, and each then falls back to the mean by itself.
        x[0] = np.repeat(rng.normal(size=6), 10) + 0.3 * x[0]
        for t in range(BINS):
            x[t + 1] = 0.7 * x[t] + 0.7 * x[t + 1]
    elif kind == "shared trait":
        x += np.repeat(rng.normal(size=6), 10)
    elif kind.startswith("shared shocks"):
        x += np.repeat(rng.normal(size=(BINS + 1, 6)), 10, axis=1)
    elif kind == "homophily":
        x += averaging @ averaging @ rng.normal(0, 4, SIZE)
    elif kind == "p1":
        x += 1.5 * hub
    elif kind == "p2":
        x *= 1 + 2 * hub
    elif kind == "p3":
        for t in range(BINS):
            x[t + 1] = 0.4 * x[t] + 0.5 * averaging @ x[t] + 0.3 * x[t + 1]
    elif kind == "p4":
        x += 0.8 * np.arange(BINS + 1)[:, None]
    bins = 6 if kind.endswith("six bins") else BINS
    return network([(t, a, b) for t in range(1, bins + 1) for a, b in graph.edges], x[: bins + 1])


def _cumulative(kind, rng):
    """Some agents are far busier than others. Partners and scores are drawn blindly, unless an effect is planted."""
    busy, popular, rows = rng.lognormal(0, 1, SIZE), rng.lognormal(0, 1, SIZE), 700
    time = np.sort(np.ceil(BINS * rng.random(rows) ** (0.4 if kind.endswith("growing") else 1)).astype(int))
    source, target = (rng.choice(SIZE, rows, p=p / p.sum()) for p in (busy, popular))
    talk = pd.DataFrame({"time": time, "source": source, "target": target, "kind": "", "weight": 1.0, "text": ""})
    talk = talk[source != target]
    if kind == "cumulative interactions":
        states = talk.melt("time", ["source", "target"], value_name="agent").sort_values("time", kind="stable")
        states = states.assign(value=states.groupby("agent").cumcount() + 1.0)
        return Network(Binned(Log(talk, states, INTERACTIONS), rounds=BINS))
    scores = rng.poisson(3 * popular[talk["source"]] if kind.endswith("popular") else 3, len(talk))
    totals = pd.Series(scores, talk.index).groupby(talk["source"]).cumsum()
    states = pd.DataFrame({"time": talk["time"], "agent": talk["source"], "value": np.log1p(totals)})
    return Network(Binned(Log(talk, states, SCORE), rounds=BINS))


def p_values(found, seed, draws=79, priors=4):
    """Of the first so many priors. The later ones cost the most."""
    rng = np.random.default_rng(seed)
    results = significance.degree_gaps(found.priors, draws, rng)
    results += [
        test(found.priors, draws, rng) for test in (significance.coevolution, significance.instability)[: priors - 2]
    ]
    return np.array([result["p"] for result in results], dtype=float)
