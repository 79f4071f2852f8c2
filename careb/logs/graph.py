"""A graph as a file holds it."""

from typing import NamedTuple

from careb.logs.records import Record


class Graph(NamedTuple):
    nodes: list[Record]
    """Each has an id, and its attributes as text."""
    edges: list[Record]
    """Each has a source, a target and `table.UNDIRECTED`, and its attributes as text."""
    state: str = ""
    """What the nodes' attribute `state` is, in words."""
