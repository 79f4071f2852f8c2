"""GEXF 1.1 to 1.3, as Gephi and networkx write it. An edge is an interaction each time that it appears."""

import re
from xml.etree.ElementTree import Element

from careb.logs.graph import Graph
from careb.logs.records import Record
from careb.logs.sheets import folded
from careb.logs.table import UNDIRECTED


def graph(name: str, root: Element) -> Graph:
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
    return Graph(nodes, edges)


class _Attributes:
    def __init__(self, whole: Element, kind: str) -> None:
        declared = whole.findall(f"attributes[@class='{kind}']/attribute")
        self.names = {one.get("id"): folded(one.get("title") or one.get("id", "")) for one in declared}
        self.defaults = {self.names[one.get("id")]: text for one in declared if (text := one.findtext("default"))}
        self.element: Element | None = None
        self.values: dict[str | None, Record] = {}

    def at(self, element: Element, time: str | None = None) -> Record:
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
