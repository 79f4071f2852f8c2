"""The measures of one log or run, without tests: cheap enough for every run of a study."""

from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from careb.formatting.text import printable
from careb.logs.log import Log
from careb.metrics.mass import structure
from careb.metrics.mass.binned import PARTS, Binned, Stays
from careb.metrics.mass.priors import Priors
from careb.metrics.metric import Metric, mean
from careb.metrics.tables import Tables, numeric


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
        return structure.whole(self.binned)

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
            why = f" (missing: {structure.why_missing(name, self.binned.whole)})" if np.isnan(value) else ""
            found[f"graph_{name}"] = Metric(value, structure.METRICS[name][0] + why)
        return found

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each bin. `missing` gives the reasons for its empty cells."""
        graphs, priors = structure.by_bin(self.binned), self.priors.table
        notes = [[note] if note else [] for note in graphs.pop("missing")]
        for column in ("mean_gap", "variance_gap", "slope", "w1"):
            for t in np.flatnonzero(priors[column].isna()).tolist():
                notes[t].append(self.priors.why_missing(column, t))
        table = graphs.join(priors)
        table.insert(0, self.clock, self.binned.starts)
        return table.assign(missing=["; ".join(dict.fromkeys("; ".join(note).split("; "))) for note in notes])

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
