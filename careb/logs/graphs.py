"""Graphs: GraphML and GEXF files as parts of a log, and a log to and from networkx.

networkx's readers would not do for the files: they pass over nested graphs and GEXF 1.3's timestamps, and refuse mixed
directions.
"""

import re
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pandas as pd
from defusedxml import DefusedXmlException, ElementTree

from careb.core.errors import InputError
from careb.logs.columns import UNDIRECTED, Part
from careb.logs.log import INTERACTIONS, Log
from careb.tables.cells import folded
from careb.tables.files import File
from careb.tables.reading import Table

if TYPE_CHECKING:
    import networkx as nx

MAX_BYTES, MAX_DEPTH, MAX_ATTRIBUTES = 300_000_000, 100, 2_000
_XML = re.compile(r"\s*<(?:[?!]|(?:\w+:)?(?:graphml|gexf|html)\b)", re.IGNORECASE)
Row = dict[str, Any]
Elements = tuple[list[Row], list[Row], str]
"""The nodes and the edges, with their attributes as text, and what the nodes' `state` is, in words."""


def is_xml(file: File) -> bool:
    return bool(_XML.match(file.head))


def graph_parts(file: File) -> list[Part]:
    """The edges and the nodes of a GraphML or GEXF file."""
    name, root = file.name, _parsed(file)
    if len(root.findall("graph")) != 1:
        raise InputError(f"{name} holds {len(root.findall('graph'))} graphs. Give a file with one.")
    if root.find(".//hyperedge") is not None:
        raise InputError(f"{name} has hyperedges, which join more than two nodes. Replace them with edges.")
    node_rows, edge_rows, state = _graphml(root) if root.tag == "graphml" else _gexf(root)
    if not edge_rows:
        raise InputError(f"{name} is a graph with no edges, so there is nothing to measure.")
    if len({key for row in (*edge_rows, *node_rows) for key in row}) > MAX_ATTRIBUTES:
        raise InputError(f"{name} has over {MAX_ATTRIBUTES:,} different attributes. Keep only those of the log.")
    edges = pd.DataFrame(edge_rows, dtype=object)
    nodes = pd.DataFrame(node_rows, dtype=object).reindex(columns=["id", "name", "label", "group", "state"])
    # Gephi and igraph number the nodes, and keep the names beside the numbers.
    naming = next((key for key in ("name", "label") if nodes[key].nunique() == len(nodes) > 0), "id")
    names = dict(zip(nodes["id"], nodes[naming], strict=True))
    for end in ("source", "target"):
        edges[end] = [names.get(node, node) for node in edges[end]]
    states = pd.to_numeric(nodes["state"], errors="coerce")
    about = pd.DataFrame({"agent": nodes[naming], "group": nodes["group"], "state": states, "state_name": state})
    note = f"{name} is a graph, whose nodes are named by their {naming}."
    return [Part(Table.of(name, edges), "edges", note=note), Part(Table.of(name, about), "nodes")]


def _parsed(file: File) -> Element:
    """Without namespaces, which differ from version to version."""
    name, stream = file.name, file.stream
    if file.size > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES // 10**6} MB, the limit for XML. Save its edges as CSV.")
    stream.seek(0)
    path: list[Element] = []
    try:
        for event, element in ElementTree.iterparse(stream, ("start", "end"), forbid_dtd=True):
            if event == "end":
                root = path.pop()
                continue
            element.tag = element.tag.rpartition("}")[2]
            path.append(element)
            if path[0].tag not in ("graphml", "gexf"):
                raise InputError(f"{name} is XML or HTML, but not GraphML or GEXF. Save the data as CSV.")
            if len(path) > MAX_DEPTH:
                raise InputError(f"{name} nests over {MAX_DEPTH} levels deep, the limit for XML. Save it as CSV.")
    except DefusedXmlException:
        raise InputError(
            f"{name} is XML or HTML with a DOCTYPE, which can expand without limit. If it is a graph, remove that line."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not valid XML: {error}. Correct it, or export it again.") from None
    return root


def _graphml(root: Element) -> Elements:
    keys = root.findall("key")
    names = {key.get("id"): folded(key.get("attr.name") or key.get("id", "")) for key in keys}
    defaults: dict[str, Row] = {"graph": {}, "node": {}, "edge": {}}
    for key in keys:
        for tag, values in defaults.items():
            if key.get("for", "all") in (tag, "all") and key.find("default") is not None:
                values[names[key.get("id")]] = key.findtext("default")

    def data(element: Element) -> Row:
        own = {names.get(cell.get("key"), cell.get("key", "")): cell.text for cell in element.findall("data")}
        return defaults[element.tag] | own

    edges = []
    for part in root.iter("graph"):  # A node may hold a graph of its own.
        usual = "false" if part.get("edgedefault") == "undirected" else "true"
        for edge in part.findall("edge"):
            ends = {"source": edge.get("source"), "target": edge.get("target")}
            edges.append(data(edge) | ends | {UNDIRECTED: edge.get("directed", usual) in ("false", "0")})
    nodes = [data(node) | {"id": node.get("id")} for node in root.iter("node")]
    return nodes, edges, data(root.findall("graph")[0]).get("state") or ""


def _gexf(root: Element) -> Elements:
    """GEXF 1.1 to 1.3. An edge is an interaction each time that it appears."""
    whole = root.findall("graph")[0]
    of_nodes, of_edges = _Attributes(whole, "node"), _Attributes(whole, "edge")
    nodes = [{"label": node.get("label")} | of_nodes.at(node) | {"id": node.get("id")} for node in whole.iter("node")]
    edges = []
    for edge in whole.iter("edge"):
        row = {key: edge.get(key) for key in ("weight", "kind") if key in edge.attrib}
        direction = edge.get("type", whole.get("defaultedgetype", "undirected"))
        ends = {"source": edge.get("source"), "target": edge.get("target"), UNDIRECTED: direction != "directed"}
        for time in _times(edge) or [whole.get("timestamp")]:
            edges.append(row | ({"time": time} if time else {}) | of_edges.at(edge, time) | ends)
    return nodes, edges, ""


class _Attributes:
    def __init__(self, whole: Element, kind: str) -> None:
        declared = whole.findall(f"attributes[@class='{kind}']/attribute")
        self.names = {one.get("id"): folded(one.get("title") or one.get("id", "")) for one in declared}
        self.defaults = {self.names[one.get("id")]: text for one in declared if (text := one.findtext("default"))}
        self.element: Element | None = None
        self.values: dict[str | None, Row] = {}

    def at(self, element: Element, time: str | None = None) -> Row:
        """An attribute that changes has the value that starts at `time`, or else its first."""
        if element is not self.element:
            self.element, self.values = element, {None: {}}
            for cell in element.findall("attvalues/attvalue"):
                key = cell.get("for", cell.get("id", ""))
                name = self.names.get(key, key)
                self.values[None].setdefault(name, cell.get("value"))
                self.values.setdefault(_start(cell), {}).setdefault(name, cell.get("value"))
        return self.defaults | self.values[None] | self.values.get(time, {})


def _times(edge: Element) -> list[str | None]:
    if spells := edge.findall("spells/spell") + edge.findall("slices/slice"):
        return [_start(spell) for spell in spells]
    if "timestamps" in edge.attrib:  # <[1, 2]>
        return re.findall(r"[^<>\[\],\s]+", edge.attrib["timestamps"])
    if "intervals" in edge.attrib:  # <[1, 2]; [4, 5]>
        return re.findall(r"\[\s*([^,\[\]\s]+)", edge.attrib["intervals"])
    if start := _start(edge):
        return [start]
    # Gephi gives an edge that recurs a weight for each time.
    return list(dict.fromkeys(filter(None, map(_start, edge.findall("attvalues/attvalue")))))


def _start(element: Element) -> str | None:
    return element.get("timestamp") or element.get("start") or element.get("startopen")


def to_networkx(log: Log, agents: list[str]) -> "nx.MultiDiGraph":
    """A graph with an edge for each interaction."""
    import networkx as nx  # Slow to import, and not needed for reading.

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


def from_networkx(graph: "nx.Graph") -> Log:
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
    times = _graph_times([*talk["time"], *states["time"]])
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
    loops, isolates = sum(a == b for a, b in graph.edges()), [str(node) for node, links in graph.degree if not links]
    dropped, used = {"self-loop": loops} if loops else {}, graph.number_of_edges() - loops
    return Log(talk, states, name, groups, dropped=dropped, used=used, timed=timed, agents=isolates)


def _graph_times(times: list[Any]) -> Any:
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
