"""Community formation: a random graph weighted by closeness, partitioned with Louvain."""

from collections.abc import Iterator
from itertools import combinations

import community as louvain
import networkx as nx

from careb.core.society import Society


def form_communities(society: Society, *, slope: float, noise: float, strangers: int, largest: int) -> list[list[str]]:
    """The members of each community, in the scenario's order."""
    names = society.names
    graph = nx.Graph()
    graph.add_nodes_from(range(len(names)))  # Integers, since Louvain's result must not hang on how strings hash.
    rng = society.rng("edges")
    for i, j in _meetings(society, strangers):
        closeness = (society.closeness(names[i], names[j]) + society.closeness(names[j], names[i])) / 2
        chance = slope * (closeness - 1) + rng.uniform(0, noise)
        if rng.random() < chance:
            graph.add_edge(i, j, weight=closeness)
    parts = sorted(_split(graph, largest, society.rng("louvain").getrandbits(32)))
    return [[names[i] for i in part] for part in parts]


def _meetings(society: Society, strangers: int) -> list[tuple[int, int]]:
    """Every pair in a small society. In a large one, each agent's ties, and strangers at random."""
    size = len(society.names)
    if size - 1 <= strangers:
        return list(combinations(range(size), 2))
    index = {name: i for i, name in enumerate(society.names)}
    pairs = set()
    for name, i in index.items():
        # Each seeks out half of its strangers, and is sought out by about as many.
        met = society.rng("strangers", name).sample(range(size), (strangers + 1) // 2)
        pairs |= {(min(i, j), max(i, j)) for j in [*met, *(index[other] for other in society.ties(name))] if j != i}
    return sorted(pairs)


def _split(graph: nx.Graph, largest: int, seed: int) -> Iterator[list[int]]:
    parts: dict[int, list[int]] = {}
    for node, label in louvain.best_partition(graph, random_state=seed).items():
        parts.setdefault(label, []).append(node)
    for part in map(sorted, parts.values()):
        if len(part) <= largest:
            yield part
        elif len(parts) > 1:
            inner = nx.Graph()
            inner.add_nodes_from(part)
            inner.add_edges_from(edge for edge in graph.edges(part, data=True) if edge[1] in inner)
            yield from _split(inner, largest, seed)
        else:  # Too tightly knit for Louvain to divide, so any even cut is as good as another.
            pieces = -(-len(part) // largest)
            yield from (part[start::pieces] for start in range(pieces))
