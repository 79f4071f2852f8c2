"""A log to and from a networkx graph, with an edge for each interaction."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.logs.log import Log
from careb.logs.states import INTERACTIONS


def to_networkx(log: Log, agents: list[str]) -> nx.MultiDiGraph:
    graph = nx.MultiDiGraph(state=log.state)
    graph.add_nodes_from((name, {"group": log.groups[name]} if name in log.groups else {}) for name in agents)
    for time, agent, value in log.states[["time", "agent", "value"]].itertuples(index=False):
        if log.timed:
            graph.nodes[agent].setdefault("states", {})[time] = value
        else:
            graph.nodes[agent]["state"] = value
    rows = (log.interactions if log.timed else log.interactions.drop(columns="time")).to_dict("records")
    graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in rows)
    return graph


def from_networkx(graph: nx.Graph) -> Log:
    """An undirected edge counts in both directions, as it does in networkx."""
    if len({str(node) for node in graph}) < len(graph):
        raise InputError("Two nodes of the graph have the same name as text, such as 1 and '1'. Relabel one.")
    timed = not graph.number_of_edges() or any(time is not None for _, _, time in graph.edges(data="time"))
    rows = []
    for a, b, edge in (graph if graph.is_directed() else graph.to_directed(as_view=True)).edges(data=True):
        if timed and edge.get("time") is None:
            raise InputError(f"The edge from {a!r} to {b!r} has no time, though others have. Give each one, or none.")
        if a != b:
            details = (edge.get("kind", ""), edge.get("weight", 1), edge.get("text", ""))
            rows.append((edge["time"] if timed else 0, str(a), str(b), *details))
    talk = pd.DataFrame(rows, columns=["time", "source", "target", "kind", "weight", "text"])
    histories = {str(node): history for node, history in graph.nodes(data="states") if history is not None}
    if not timed:
        if histories:
            raise InputError("The nodes have `states` over time, but the edges have no `time`. Give each edge one.")
        histories = {str(node): {0: state} for node, state in graph.nodes(data="state") if isinstance(state, Real)}
    if not all(isinstance(history, Mapping) for history in histories.values()):
        raise InputError("A node's `states` must be a dict from time to value, such as {0: 0.2, 1: 0.3}.")
    values = [(time, agent, value) for agent, history in histories.items() for time, value in history.items()]
    states = pd.DataFrame(values, columns=["time", "agent", "value"]).dropna()
    times = _times([*talk["time"], *states["time"]])
    talk = talk.assign(time=times[: len(talk)], weight=_numbers(talk["weight"], "edge's weight"))
    states = states.assign(time=times[len(talk) :], value=_numbers(states["value"], "state"))
    talk, states = (table.sort_values("time", kind="stable", ignore_index=True) for table in (talk, states))
    name = str(graph.graph.get("state", "the nodes' states"))
    if states.empty:
        ends = [talk[["time", end]].set_axis(["time", "agent"], axis=1) for end in ("source", "target")]
        states = pd.concat(ends[: 1 + graph.is_directed()]).sort_values("time", kind="stable", ignore_index=True)
        states["value"], name = states.groupby("agent").cumcount() + 1.0, INTERACTIONS
    groups = {str(node): str(group) for node, group in graph.nodes(data="group") if group is not None}
    if not timed:
        talk, states = talk.assign(time=np.nan), states.drop_duplicates("agent", keep="last").assign(time=np.nan)
    loops, isolates = nx.number_of_selfloops(graph), [str(node) for node in nx.isolates(graph)]
    dropped, used = {"self-loop": loops} if loops else {}, graph.number_of_edges() - loops
    return Log(talk, states, name, groups, dropped=dropped, used=used, timed=timed, agents=isolates)


def _times(times: list[Any]) -> Any:
    numbers = [isinstance(time, Real) for time in times]
    if all(numbers):
        return _numbers(pd.Series(times), "time").to_numpy()
    dates = pd.to_datetime(pd.Index(times, dtype=object), utc=True, format="ISO8601", errors="coerce")
    if any(numbers) or dates.hasnans:
        raise InputError("The graph's times must be all numbers, or all datetimes or ISO 8601 text.")
    return dates


def _numbers(values: pd.Series, what: str) -> pd.Series:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if len(bad := values[~np.isfinite(numbers)]):
        raise InputError(f"Every {what} must be a finite number, and one is {bad.tolist()[0]!r}.")
    return numbers
