"""The built-in f (what an agent says), g (how it updates), h (how links change) and G (the graph)."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any

import networkx as nx

from careb.core.errors import InputError, unknown

_CANDIDATES = 5
SHAPES = ("erdos-renyi", "small-world", "scale-free", "complete")


@dataclass
class Person:
    """What f, g and h may read of an agent."""

    name: str
    opinion: float
    initial: float
    archetype: str
    susceptibility: float
    confidence: float


Heard = Sequence[tuple[float, float]]
"""(message, weight) from each neighbour."""
Emit = Callable[[Person], float]
Update = Callable[[Person, Heard], float]
Rewire = Callable[[nx.Graph, Mapping[str, Person], random.Random], None]


def by_archetype(person: Person) -> float:
    return clip(1.5 * person.opinion) if person.archetype == "amplifier" else person.opinion


def coordinated(said: Mapping[str, float], people: Mapping[str, Person], strength: float) -> dict[str, float]:
    """The messages once the coordinators, linked or not, have moved theirs that far towards their common mean."""
    bloc = [name for name, person in people.items() if person.archetype == "coordinator"]
    if not (bloc and strength):
        return dict(said)
    line = fsum([said[name] for name in bloc]) / len(bloc)
    return {**said, **{name: (1 - strength) * said[name] + strength * line for name in bloc}}


def degroot(person: Person, heard: Heard) -> float:
    """DeGroot, *Reaching a Consensus*: move towards the weighted mean of what was heard."""
    return _pulled(person.opinion, person, heard)


def friedkin_johnsen(person: Person, heard: Heard) -> float:
    """Friedkin and Johnsen, *Social Influence and Opinions*: the same, anchored to the first opinion."""
    return _pulled(person.initial, person, heard)


def bounded_confidence(person: Person, heard: Heard) -> float:
    """Hegselmann and Krause, *Opinion Dynamics and Bounded Confidence*: heed only views near one's own."""
    return degroot(person, [pair for pair in heard if abs(pair[0] - person.opinion) <= person.confidence])


UPDATES: dict[str, Update] = {
    "degroot": degroot,
    "friedkin-johnsen": friedkin_johnsen,
    "bounded-confidence": bounded_confidence,
}


def rewire(graph: nx.Graph, people: Mapping[str, Person], rng: random.Random, how: str, rate: float) -> None:
    """Each agent, with chance `rate`, swaps one of its sources for another. The number of links stays."""
    names = list(people)
    ends = [end for edge in graph.edges for end in edge]  # Drawing from these is drawing by degree.
    for name, person in people.items():
        known = sources(graph, name)
        if rng.random() >= rate or not known:
            continue
        drawn = rng.choices(names if how == "homophily" else ends, k=_CANDIDATES)
        strangers = [other for other in drawn if other != name and other not in known]
        if not strangers:
            continue
        if how == "homophily":
            distance = {other: abs(people[other].opinion - person.opinion) for other in (*known, *strangers)}
            old, new = max(known, key=distance.__getitem__), min(strangers, key=distance.__getitem__)
            if distance[new] >= distance[old]:
                continue
        else:
            old, new = rng.choice(list(known)), strangers[0]
        graph.add_edge(new, name, **known[old])
        graph.remove_edge(old, name)


def sources(graph: nx.Graph, name: str) -> Mapping[str, dict[str, float]]:
    """Those whom an agent hears. In a directed graph, messages follow the arrows."""
    found: Mapping[str, dict[str, float]] = (graph.pred if graph.is_directed() else graph.adj)[name]
    return found


def clip(opinion: float) -> float:
    return max(-1.0, min(1.0, opinion))


def _pulled(anchor: float, person: Person, heard: Heard) -> float:
    total = fsum([weight for _, weight in heard])
    if not total:
        return person.opinion
    mean = fsum([message * weight for message, weight in heard]) / total
    return (1 - person.susceptibility) * anchor + person.susceptibility * mean


def graph_as_data(graph: Any) -> Any:
    """A networkx graph as plain lists, so that the run file holds it and a replay needs no code."""
    if isinstance(graph, str) and graph not in SHAPES:
        raise unknown("graph", graph, SHAPES)
    if isinstance(graph, str) or (isinstance(graph, dict) and graph.keys() == {"nodes", "edges", "directed"}):
        return graph
    if not isinstance(graph, nx.Graph):
        raise InputError(
            f"The graph is a {type(graph).__name__}. Give a networkx graph, or one of: {', '.join(SHAPES)}."
        )
    place = {node: i for i, node in enumerate(graph)}
    edges = [[place[u], place[v], weight] for u, v, weight in graph.edges(data="weight", default=1) if u != v]
    if not all(hasattr(weight, "__float__") and 0 <= weight < 1e100 for _, _, weight in edges):
        raise InputError("Some weights of the graph are negative or are not numbers. Correct or remove them.")
    return {"nodes": [str(node) for node in graph], "edges": edges, "directed": graph.is_directed()}


def build_graph(shape: str | dict[str, Any], names: Sequence[str], degree: int, rng: random.Random) -> nx.Graph:
    """Nodes named like the agents are matched by name, and any others by their order."""
    given: dict[str, Any] = (
        graph_as_data(_draw_graph(shape, len(names), degree, rng)) if isinstance(shape, str) else shape
    )
    nodes = given["nodes"] if shape is given and set(given["nodes"]) == set(names) else names
    graph = nx.DiGraph() if given["directed"] else nx.Graph()
    graph.add_nodes_from(names)
    for u, v, weight in given["edges"]:
        earlier = graph.get_edge_data(nodes[u], nodes[v], {"weight": 0})["weight"]  # Parallel edges add up.
        graph.add_edge(nodes[u], nodes[v], weight=earlier + float(weight))
    return graph


def _draw_graph(shape: str, size: int, degree: int, rng: random.Random) -> nx.Graph:
    """Each shape gets exactly size x degree / 2 links, so that they differ in shape alone."""
    if shape == "complete" or degree >= size - 1:
        return nx.complete_graph(size)
    links = size * degree // 2
    if shape == "erdos-renyi":
        return nx.gnm_random_graph(size, links, seed=rng)
    if shape == "small-world":
        graph = nx.watts_strogatz_graph(size, degree, 0.1, seed=rng)
    else:
        graph = nx.barabasi_albert_graph(size, degree // 2, seed=rng)
    while graph.number_of_edges() < links:
        graph.add_edge(*rng.sample(range(size), 2))
    return graph
