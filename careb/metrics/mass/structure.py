"""The graph-level metrics of a whole log and of each bin, with the reason for each that is missing."""

import numpy as np
import pandas as pd

from careb.metrics.mass.binned import Binned
from careb.metrics.mass.graphs import Graph, varies
from careb.metrics.metric import Array, gini, mean, ratio

NO_INTERACTIONS = "no interactions"
MAX_PAIRS_BY_BIN = 150_000
"""Louvain in every bin takes longer than all the rest together, so past this it runs on the whole graph alone."""
METRICS = {
    "density": ("share of pairs that interacted", "fewer than two agents"),
    "reciprocity": ("share of connected pairs in which both addressed the other", NO_INTERACTIONS),
    "clustering": ("share of two-step paths that close into a triangle", "nobody has two partners"),
    "modularity": ("of the Louvain communities, weighted", "every weight is zero"),
    "group_assortativity": ("1 if partners always share a group, 0 at chance", "partners span fewer than two groups"),
    "state_assortativity": ("correlation of partners' states", "partners' states are unknown or all equal"),
    "centralisation": ("of degree: 0 if all are equal, 1 for a star", "fewer than three agents"),
    "core_periphery": ("correlation with a full core and an empty periphery", "no core and periphery of two each"),
    "state_gini": ("inequality of the state", "states are unknown, negative or all zero"),
    "turnover": ("share of two consecutive bins' pairs that are in only one", "no two consecutive bins with pairs"),
}
"""Each metric's meaning, and why it can be missing from a graph that has edges."""


def describe(graph: Graph, agents: int, states: Array, groups: Array, louvain: bool = True) -> dict[str, float]:
    known = states[~np.isnan(states)]
    found = dict.fromkeys(METRICS, np.nan) | {"state_gini": gini(known)}
    if not varies(known) and not np.isnan(found["state_gini"]):
        found["state_gini"] = 0.0
    if not len(graph):
        return found
    return found | {
        "density": float(ratio(2 * len(graph), agents * (agents - 1))),
        "reciprocity": graph.reciprocity(),
        "clustering": graph.clustering(),
        "modularity": graph.communities[1] if louvain else np.nan,
        "group_assortativity": graph.group_assortativity(groups),
        "state_assortativity": graph.state_assortativity(states),
        "centralisation": graph.centralisation(agents),
        "core_periphery": graph.core(agents)[1],
    }


def why_missing(name: str, graph: Graph) -> str:
    return METRICS[name][1] if len(graph) or name == "state_gini" else NO_INTERACTIONS


def whole(binned: Binned) -> dict[str, float]:
    """All interactions as one graph, with the last states."""
    found = describe(binned.whole, binned.size, binned.states[-1], binned.groups)
    if len(binned.whole):
        found["density"] = float(ratio(len(binned.whole), binned.pairs))
    return found | {"turnover": mean(binned.turnover)}


def by_bin(binned: Binned) -> pd.DataFrame:
    rows, louvain = [], sum(map(len, binned.graphs)) <= MAX_PAIRS_BY_BIN
    for graph, agents, states, turnover in zip(
        binned.graphs, binned.present.tolist(), binned.states[1:], binned.turnover, strict=False
    ):
        found = describe(graph, agents, states, binned.groups, louvain) | {"turnover": turnover}
        reasons = {name: why_missing(name, graph) for name, value in found.items() if np.isnan(value)}
        if len(graph) and not louvain:
            reasons["modularity"] = f"no modularity by bin when the bins hold over {MAX_PAIRS_BY_BIN:,} pairs"
        counts = {"agents": agents, "interactions": len(graph.source), "pairs": len(graph)}
        rows.append(counts | found | {"missing": "; ".join(dict.fromkeys(reasons.values()))})
    return pd.DataFrame(rows, columns=["agents", "interactions", "pairs", *METRICS, "missing"])


def rewired(binned: Binned, copies: int, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each copy of the whole graph, with the metrics that degrees and states alone do not fix."""
    fixed, rows = ("density", "centralisation", "state_gini", "turnover"), []
    for _ in range(copies if len(binned.whole) else 0):
        found = describe(binned.whole.rewired(rng), binned.size, binned.states[-1], binned.groups)
        rows.append(found | {"reciprocity": binned.whole.rewired(rng, directed=True).reciprocity()})
    return pd.DataFrame(rows, columns=[name for name in METRICS if name not in fixed], dtype=float)
