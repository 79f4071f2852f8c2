"""The four priors and the graph metrics of one log or run, without tests: cheap enough for every run of a study."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from careb.formatting.text import printable
from careb.logs.log import Log
from careb.metrics.mass.binned import PARTS, Binned, Stays
from careb.metrics.mass.graphs import METRICS, varies
from careb.metrics.metric import Array, Metric, mean, ratio
from careb.metrics.tables import Tables, numeric

PRIORS = {
    "p1": ("Strategic heterogeneity", "mean_gap"),
    "p2": ("Network-constrained dependence", "variance_gap"),
    "p3": ("Co-evolution", "slope"),
    "p4": ("Distributional instability", "w1"),
}
"""Each prior's name, and the column of the table by bin that measures it."""
MAX_PAIRS_BY_BIN = 150_000
"""Louvain in every bin takes longer than all the rest together, so past this it runs on the whole graph alone."""


class Moments:
    """The mean and sample variance of any sets of agents in every bin, at the cost of three products."""

    def __init__(self, states: Array) -> None:
        self.known = (~np.isnan(states)).astype(float)
        self.centre = np.nan_to_num(ratio(np.nansum(states, axis=1), self.known.sum(axis=1)))[:, None]
        self.values = np.nan_to_num(states - self.centre)
        self.squares = self.values**2

    def of(self, parts: Array) -> tuple[Array, Array]:
        members = np.eye(len(PARTS))[parts]
        count = self.known @ members
        means = ratio(self.values @ members, count)
        return means + self.centre, ratio(self.squares @ members - count * means**2, (count - 1).clip(0)).clip(0)


class Priors:
    def __init__(self, binned: Binned) -> None:
        self.binned = binned
        self.moments = Moments(binned.states[1:])
        spread = np.array([varies(row[~np.isnan(row)]) for row in binned.states[1:]], dtype=bool)
        self.usable: Array = binned.recorded & spread
        """The bins in which parts can be compared."""
        self.changes = bool((np.abs(np.diff(binned.states, axis=0)) > 0).any())

    def gaps(self, parts: Array) -> tuple[Array, Array]:
        """Hubs less periphery: in mean, and in variance."""
        means, variances = (np.where(self.usable, m[:, 0] - m[:, 2], np.nan) for m in self.moments.of(parts))
        return means, variances

    @cached_property
    def levels(self) -> Array:
        """Each agent's mean distance from the mean of all, over the bins in which parts can be compared."""
        moments = self.moments
        levels: Array = ratio(moments.values[self.usable].sum(axis=0), moments.known[self.usable].sum(axis=0))
        return levels

    def exposures(self) -> Iterator[tuple[int, Array, Array, Array, Array]]:
        """For each bin that allows a regression: its agents, their change, partners' earlier mean, and partners."""
        states = self.binned.states
        for t, graph in enumerate(self.binned.graphs):
            known = ~np.isnan(states[t])
            partners = graph.neighbour_sum(known)
            who = np.flatnonzero(known & (partners > 0))
            around = graph.neighbour_sum(np.nan_to_num(states[t]))[who] / partners[who]
            change = states[t + 1, who] - states[t, who]
            if len(who) >= 3 and varies(np.r_[0, change]) and varies(around):
                yield t, who, change, around, partners[who]

    @cached_property
    def table(self) -> pd.DataFrame:
        binned = self.binned
        slope, drift = np.full((2, binned.count), np.nan)
        for t, _, change, around, _ in self.exposures():
            centred = around - around.mean()
            slope[t] = centred @ change / (centred @ centred)
        for t in np.flatnonzero(binned.recorded & self.changes).tolist():
            drift[t] = wasserstein(binned.states[t], binned.states[t + 1])
        columns = {
            f"{name}_{part}": np.where(binned.recorded, values[:, i], np.nan)
            for name, values in zip(("mean", "variance"), self.moments.of(binned.parts), strict=True)
            for i, part in enumerate(PARTS)
        }
        mean_gap, variance_gap = self.gaps(binned.parts)
        return pd.DataFrame(columns | {"mean_gap": mean_gap, "variance_gap": variance_gap, "slope": slope, "w1": drift})

    def why_missing(self, column: str, t: int | None = None) -> str:
        """In bin `t`, or in every bin."""
        binned = self.binned
        if not binned.log.timed:
            return "the graph has no times"
        if binned.log.states.empty:
            return "no numeric state was recorded"
        if t is not None and not binned.recorded[t]:
            return "no state was recorded in the bin"
        if column.endswith("_gap"):
            if (binned.parts == 1).all():
                return "every agent has the same degree" if len(binned.whole) else "no interactions"
            if not (self.usable.any() if t is None else self.usable[t]):
                return "every agent has the same state"
            return "too few hubs or peripheral agents have a state"
        if np.isnan(binned.states[-2 if t is None and binned.count else t or 0]).all():
            return "no earlier state"
        if not self.changes:
            return "no agent's state ever changes"
        if not len(binned.whole if t is None else binned.graphs[t]):
            return "no interactions"
        return "no slope: it needs three agents, some change, and partners whose earlier states differ"


def wasserstein(first: Array, second: Array) -> float:
    """The area between two distribution functions. SciPy has it too, but takes longer to import than a run lasts."""
    first, second = (np.sort(values[~np.isnan(values)]) for values in (first, second))
    if not len(first) or not len(second):
        return np.nan
    points = np.sort(np.r_[first, second])
    below = [np.searchsorted(values, points[:-1], side="right") / len(values) for values in (first, second)]
    return float(np.abs(below[0] - below[1]) @ np.diff(points))


class Network:
    def __init__(self, binned: Binned) -> None:
        self.binned = binned
        self.priors = Priors(binned)
        self.clock = "round" if isinstance(binned.starts, pd.RangeIndex) else "time"

    @classmethod
    def of_run(cls, tables: Tables) -> "Network":
        agents = stays(tables)
        return cls(Binned(run_log(tables), None, tables.rounds, list(agents), agents))

    @cached_property
    def whole(self) -> dict[str, float]:
        """All interactions as one graph, with the last states."""
        binned = self.binned
        found = binned.whole.metrics(binned.size, binned.states[-1], binned.groups)
        if len(binned.whole):
            found["density"] = float(ratio(len(binned.whole), binned.pairs))
        return found | {"turnover": mean(binned.turnover)}

    def measures(self) -> dict[str, Metric]:
        table, state = self.priors.table, self.binned.log.state
        state = "state" if self.binned.log.states.empty else state
        found = {}
        for name, column, meaning in (
            ("hub_gap", "mean_gap", f"P1: hubs' mean {state} less the periphery's"),
            ("variance_gap", "variance_gap", f"P2: hubs' variance of {state} less the periphery's"),
            ("slope", "slope", f"P3: slope of change in {state} on partners' earlier mean"),
            ("drift", "w1", f"P4: Wasserstein-1 distance of {state} from round to round"),
        ):
            value = mean(table[column])
            why = f" (missing: {self.priors.why_missing(column)})" if np.isnan(value) else ""
            found[f"mass_{name}"] = Metric(value, meaning + why)
        for name, value in self.whole.items():
            why = f" (missing: {self.binned.whole.why_missing(name)})" if np.isnan(value) else ""
            found[f"graph_{name}"] = Metric(value, METRICS[name][0] + why)
        return found

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each bin. `missing` gives the reasons for its empty cells."""
        binned, priors, rows, missing = self.binned, self.priors.table, [], []
        communities = sum(map(len, binned.graphs)) <= MAX_PAIRS_BY_BIN
        for t, (graph, agents) in enumerate(zip(binned.graphs, binned.present.tolist(), strict=True)):
            found = graph.metrics(agents, binned.states[t + 1], binned.groups, communities)
            found["turnover"] = binned.turnover[t]
            rows.append({"agents": agents, "interactions": len(graph.source), "pairs": len(graph)} | found)
            reasons = {name: graph.why_missing(name) for name, value in found.items() if np.isnan(value)}
            if len(graph) and not communities:
                reasons["modularity"] = f"no modularity by bin when the bins hold over {MAX_PAIRS_BY_BIN:,} pairs"
            for _, column in PRIORS.values():
                if np.isnan(priors.at[t, column]):
                    reasons[column] = self.priors.why_missing(column, t)
            missing.append("; ".join(dict.fromkeys(reasons.values())))
        table = pd.DataFrame(rows, columns=["agents", "interactions", "pairs", *METRICS]).join(priors)
        table.insert(0, self.clock, binned.starts)
        return table.assign(missing=missing)

    def agents(self) -> pd.DataFrame:
        binned, graph = self.binned, self.binned.whole
        communities = pd.Series(graph.communities[0], dtype="Int64")
        return pd.DataFrame(
            {
                "agent": binned.names,
                "group": [binned.log.groups.get(name) for name in binned.names],
                "degree": graph.degree,
                "part": np.array(PARTS)[binned.parts],
                "community": communities.where(communities >= 0),
                "core": graph.core(binned.size)[0] & (graph.degree > 0),
                "state": binned.states[-1],
            }
        )

    def graph(self, xml_safe: bool = False) -> nx.DiGraph:
        """An edge for each ordered pair that interacted. XML cannot hold control characters, even escaped."""

        def text(value: Any) -> Any:
            return printable(value) if xml_safe and isinstance(value, str) else value

        graph = nx.DiGraph(state=text(self.binned.log.state))
        for row in self.agents().to_dict("records"):
            graph.add_node(text(row.pop("agent")), **{k: text(v) for k, v in row.items() if not pd.isna(v)})
        names, whole = [text(name) for name in self.binned.names], self.binned.whole
        weights = pd.Series(self.binned.log.interactions["weight"].to_numpy(float))
        totals = weights.groupby([whole.source, whole.target]).sum()
        graph.add_weighted_edges_from((names[a], names[b], weight) for (a, b), weight in totals.items())
        return graph


def stays(tables: Tables) -> Stays:
    """Of those who were there in any round."""
    first, last = tables.turnover.first_round, tables.turnover.last_round
    found = {name: (first.get(name, 1), last.get(name, tables.rounds)) for name in tables.names}
    return {name: stay for name, stay in found.items() if stay[0] <= stay[1] or not tables.rounds}


def run_log(tables: Tables) -> Log:
    events = tables.events
    events = events[events["actor"].notna() & events["target"].notna() & (events["target"] != events["actor"])]
    counts = tables.turnover.counts
    if tables.turnover.rows:
        ends = zip(events["round"].clip(lower=1), events["actor"], events["target"], strict=True)
        events = events.loc[[counts(actor, number) and counts(target, number) for number, actor, target in ends]]
    renamed = events[["round", "actor", "target", "kind", "quote"]].set_axis(
        ["time", "source", "target", "kind", "text"], axis=1
    )
    renamed.insert(4, "weight", 1.0)
    measures, named = tables.agent_rounds, tables.meta.get("state")
    chosen = numeric(measures[[named]]) if named in measures else pd.DataFrame()
    name = next(iter(chosen), None) or next(iter(numeric(measures).dropna(axis=1, how="all")), None)
    states = pd.DataFrame({"time": [], "agent": [], "value": []})
    if name is not None:
        parts = [part for part in (tables.agents.assign(round=0), measures) if name in part]
        states = pd.concat([part[["round", "agent", name]].set_axis(states.columns, axis=1) for part in parts])
        states["value"] = pd.to_numeric(states["value"], errors="coerce").astype(float)
        states = states[np.isfinite(states["value"]) & states["agent"].isin(list(stays(tables)))].reset_index(drop=True)
    groups = {agent: group for agent, group in tables.groups.items() if group}
    return Log(renamed.reset_index(drop=True), states, name or "none", groups)
