"""GraphML and GEXF, as a table of edges and a table of nodes.

networkx's readers would not do: they pass over nested graphs and GEXF 1.3's timestamps, and refuse mixed directions.
"""

import io
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, ParseError

import pandas as pd
from defusedxml import DefusedXmlException, ElementTree

from careb.core.errors import InputError
from careb.logs.layouts import GRAPH_LAYOUTS
from careb.logs.table import Table

MAX_BYTES, MAX_DEPTH, MAX_ATTRIBUTES = 300_000_000, 100, 2_000


def graph_tables(name: str, stream: IO[bytes]) -> Iterator[Table]:
    root = _parsed(name, stream)
    if len(root.findall("graph")) != 1:
        raise InputError(f"{name} holds {len(root.findall('graph'))} graphs. Give a file with one.")
    graph = GRAPH_LAYOUTS[root.tag](name, root)
    if not graph.edges:
        raise InputError(f"{name} is a graph with no edges, so there is nothing to measure.")
    if len({key for row in (*graph.edges, *graph.nodes) for key in row}) > MAX_ATTRIBUTES:
        raise InputError(f"{name} has over {MAX_ATTRIBUTES:,} different attributes. Keep only those of the log.")
    edges, nodes = pd.DataFrame(graph.edges, dtype=object), pd.DataFrame(graph.nodes, dtype=object)
    nodes = nodes.reindex(columns=["id", "name", "label", "group", "state"])
    # Gephi and igraph number the nodes, and keep the names beside the numbers.
    naming = next((key for key in ("name", "label") if nodes[key].nunique() == len(nodes) > 0), "id")
    names = dict(zip(nodes["id"], nodes[naming], strict=True))
    for end in ("source", "target"):
        edges[end] = [names.get(node, node) for node in edges[end]]
    yield Table.of(name, edges, role="edges", note=f"{name} is a graph, whose nodes are named by their {naming}.")
    states = pd.to_numeric(nodes["state"], errors="coerce")
    about = {"agent": nodes[naming], "group": nodes["group"], "state": states, "state_name": graph.state}
    yield Table.of(name, pd.DataFrame(about), role="nodes")


def _parsed(name: str, stream: IO[bytes]) -> Element:
    """Without namespaces, which differ from version to version."""
    if stream.seek(0, io.SEEK_END) > MAX_BYTES:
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
            if path[0].tag not in GRAPH_LAYOUTS:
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
