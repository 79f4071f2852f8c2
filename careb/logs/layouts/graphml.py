"""GraphML, as careb, networkx, igraph and Gephi write it."""

from xml.etree.ElementTree import Element

from careb.core.errors import InputError
from careb.logs.graph import Graph
from careb.logs.records import Record
from careb.logs.sheets import folded
from careb.logs.table import UNDIRECTED


def graph(name: str, root: Element) -> Graph:
    if root.find(".//hyperedge") is not None:
        raise InputError(f"{name} has hyperedges, which join more than two nodes. Replace them with edges.")
    keys = root.findall("key")
    names = {key.get("id"): folded(key.get("attr.name") or key.get("id", "")) for key in keys}
    defaults: dict[str, Record] = {"graph": {}, "node": {}, "edge": {}}
    for key in keys:
        for tag, values in defaults.items():
            if key.get("for", "all") in (tag, "all") and key.find("default") is not None:
                values[names[key.get("id")]] = key.findtext("default")

    def data(element: Element) -> Record:
        own = {names.get(cell.get("key"), cell.get("key", "")): cell.text for cell in element.findall("data")}
        return defaults[element.tag] | own

    edges = []
    for part in root.iter("graph"):  # A node may hold a graph of its own.
        usual = "false" if part.get("edgedefault") == "undirected" else "true"
        for edge in part.findall("edge"):
            ends = {"source": edge.get("source"), "target": edge.get("target")}
            edges.append(data(edge) | ends | {UNDIRECTED: edge.get("directed", usual) in ("false", "0")})
    nodes = [data(node) | {"id": node.get("id")} for node in root.iter("node")]
    return Graph(nodes, edges, data(root.findall("graph")[0]).get("state") or "")
