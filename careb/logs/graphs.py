"""Graphs: GraphML and GEXF files and Gephi's tables as parts of a log, and a log to and from networkx.

networkx's readers would not do for the files: they pass over nested graphs and GEXF 1.3's timestamps, and refuse mixed
directions.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from numbers import Real
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, ParseError
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from defusedxml import DefusedXmlException, ElementTree

from careb.core.errors import InputError
from careb.logs.columns import UNDIRECTED, Columns, Part
from careb.logs.log import INTERACTIONS, Log
from careb.tables.cells import filled, folded, labels, texts
from careb.tables.files import File
from careb.tables.reading import Table

if TYPE_CHECKING:
    import networkx as nx

MAX_BYTES, MAX_DEPTH, MAX_ATTRIBUTES = 300_000_000, 100, 2_000
_XML = re.compile(r"\s*<(?:[?!]|(?:\w+:)?(?:graphml|gexf|html)\b)", re.IGNORECASE)
_NODE_COLUMNS = ["id", "name", "label", "group", "state"]
_DIRECTIONS = {"directed": False, "undirected": True, "mutual": True, "": False}
"""Whether each of Gephi's types of edge runs both ways."""
_TIMESETS = ("timeset", "intervals", "interval", "time_interval", "timestamps")
Row = dict[str, Any]
Elements = tuple[list[Row], list[Row], str]
"""The nodes and the edges, with their attributes as text, and what the nodes' `state` is, in words."""


def is_xml(file: File) -> bool:
    return bool(_XML.match(file.head))


@dataclass
class Graph:
    """A graph file, or a table of nodes, whose edges are then in another table."""

    name: str
    nodes: pd.DataFrame
    """id, name, label, group, state"""
    edges: pd.DataFrame | None = None
    state: str = ""
    is_slice: bool = False


def read_graph(file: File) -> Graph:
    """A GraphML or GEXF file."""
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
    nodes = pd.DataFrame(node_rows, dtype=object).reindex(columns=_NODE_COLUMNS)
    is_slice = root.find("graph[@mode='slice']") is not None
    return Graph(name, nodes, pd.DataFrame(edge_rows, dtype=object), state, is_slice)


def node_table(table: Table, columns: Columns) -> Graph | None:
    """The table that Gephi and igraph keep beside a table of edges."""
    called = re.search("node|vertic|vertex", PurePosixPath(table.name.casefold()).name)
    if not (called or table.has("timeset")) or columns.role(table.name, table.names):
        return None
    if not table.has("id") and not table.has("name"):
        return None
    nodes = pd.DataFrame({key: labels(table.column(key)) for key in _NODE_COLUMNS if table.has(key)})
    nodes = nodes.assign(id=nodes["id" if table.has("id") else "name"]).drop_duplicates()
    nodes = nodes[filled(nodes["id"])]
    return Graph(table.name, nodes.mask(nodes == "").reindex(columns=_NODE_COLUMNS))


def graph_parts(graphs: list[Graph]) -> tuple[list[Part], dict[str, str]]:
    """Their edges and nodes, all named in one way; and the names that the tables of nodes give to ids."""
    parts, listed, naming = [], dict[str, str](), _naming(graphs)
    for graph in graphs:
        nodes, note = graph.nodes, f"The nodes of {graph.name} are named by their {naming}."
        names = dict(zip(nodes["id"], nodes[naming], strict=True))
        if graph.edges is not None:
            ends = {end: [names.get(node, node) for node in graph.edges[end]] for end in ("source", "target")}
            parts.append(Part(Table.of(graph.name, graph.edges.assign(**ends)), "edges"))
        else:
            for id_, name in zip(nodes["id"], nodes[naming], strict=True):
                if listed.setdefault(id_, name) != name:
                    raise InputError(
                        f"Node {id_} is {listed[id_]!r}, but also {name!r} in {graph.name}. Keep one name."
                    )
        about = {"agent": nodes[naming], "group": nodes["group"], "state_name": graph.state}
        about["state"] = pd.to_numeric(nodes["state"], errors="coerce")
        parts.append(Part(Table.of(graph.name, pd.DataFrame(about)), "nodes", note=note))
    return parts, listed


def _naming(graphs: list[Graph]) -> str:
    """Gephi and igraph number the nodes, and keep the names beside the numbers."""
    tables = [graph.nodes for graph in graphs if len(graph.nodes)]
    for key in ("name", "label") if tables else ():
        pairs = pd.concat(tables)[["id", key]].dropna().drop_duplicates()
        renamed, renumbered = pairs["id"].duplicated().any(), pairs[key].duplicated().any()
        # Slices share their ids, so a new label there is the same node under another name.
        relabelled = renamed and not renumbered and all(graph.is_slice for graph in graphs)
        if all(nodes[key].nunique() == len(nodes) for nodes in tables) and not relabelled:
            return key
        if renamed and renumbered:
            raise InputError(
                f"Neither id nor {key} tells the nodes of {graphs[0].name} and the other graphs apart. "
                f"Give each node one id in all of them, or a {key} of its own."
            )
    return "id"


def gephi_edges(table: Table, columns: Columns) -> list[Part] | None:
    """A table of edges that says which are undirected, or that gives their times as Gephi's sets."""
    if columns.role(table.name, table.names) != "edges":
        return None
    rows, meaning = table.rows, {}
    for name in filter(table.has, ("type", "edge_type", "direction", "kind", "directed")):
        ways = {"true": False, "1": False, "false": True, "0": True} if name == "directed" else _DIRECTIONS
        cells = labels(table.column(name)).str.lower()
        known = cells.isin([*ways, ""])
        if not known.all() and cells.str.contains("undirected").any():
            raise InputError(
                f"{table.name}, column {name}: {cells[~known].iloc[0]!r:.60} is no direction. "
                "Write Directed or Undirected."
            )
        if known.all() and filled(cells).any():
            rows = rows.assign(**{UNDIRECTED: cells.isin([way for way, both in ways.items() if both])})
    time = columns.match("edges", table.names).get("time") or next(filter(table.has, _TIMESETS), None)
    if time and texts(table.column(time).head(1000)).str.startswith("<").any():
        rows, meaning = rows.assign(**{time: _set_times(table, time)}).explode(time), {"time": time}
    return None if rows is table.rows else [Part(table.with_rows(rows), "edges", meaning)]


def _set_times(table: Table, name: str) -> pd.Series:
    """Gephi writes an interval just as it writes two moments, so the heading or the other rows must tell."""
    sets = texts(table.column(name))
    moments = sets.map(_moments)
    if "interval" in name or sets.str.contains(r";|Infinity|[()]").any():
        return sets.map(_interval_starts)
    if "stamp" not in name and set(moments.map(len)) - {0} == {2}:
        raise InputError(
            f"{table.name}, column {name}: {sets.max()[:60]!r} could be an interval or two moments. "
            "Head the column intervals or timestamps."
        )
    return moments


def _moments(text: str) -> list[str | None]:
    """Those of <[1, 2]>."""
    return [time.strip() for time in re.findall(r"[^<>\[\],\s][^<>\[\],]*", text) if time != "empty"]


def _interval_starts(text: str) -> list[str | None]:
    """Those of <[1, 2]; [4, 5]>."""
    return re.findall(r"[\[(]\s*([^,\[\]]+)", text)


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
    dated = whole.get("timeformat", "").casefold().startswith("date")
    zone = _zone(whole.attrib["timezone"]) if dated and whole.get("timezone") else None
    for edge in whole.iter("edge"):
        row = {key: edge.get(key) for key in ("weight", "kind") if key in edge.attrib}
        direction = edge.get("type", whole.get("defaultedgetype", "undirected"))
        ends = {"source": edge.get("source"), "target": edge.get("target"), UNDIRECTED: direction != "directed"}
        for time in _times(edge) or [whole.get("timestamp")]:
            edges.append(row | ({"time": _in_zone(time, zone)} if time else {}) | of_edges.at(edge, time) | ends)
    return nodes, edges, ""


def _zone(name: str) -> tzinfo | None:
    try:
        if offset := re.fullmatch(r"(?:GMT|UTC?)?([+-])(\d\d?)(?::?(\d\d))?", name):
            return datetime.strptime(f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}", "%z").tzinfo
        return ZoneInfo("UTC" if name == "Z" else name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"The graph's timezone {name!r:.60} is unknown. Write it like Asia/Tokyo or +09:00.") from None


def _in_zone(time: str, zone: tzinfo | None) -> str:
    """A time's own offset comes before the graph's zone."""
    if zone is None:
        return time
    try:
        moment = datetime.fromisoformat(time)
    except ValueError:
        raise InputError(
            f"The graph's time {time!r:.60} is not written like 2026-01-31T14:05:00. Correct it."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or zone).isoformat()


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
    if "timestamps" in edge.attrib:
        return _moments(edge.attrib["timestamps"])
    if "intervals" in edge.attrib:
        return _interval_starts(edge.attrib["intervals"])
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
    directed = graph.is_directed()
    return Log(talk, states, name, groups, dropped=dropped, used=used, timed=timed, agents=isolates, directed=directed)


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
