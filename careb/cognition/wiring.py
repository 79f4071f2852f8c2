"""Checks a graph that a scenario has rewired, so that it is refused with the cause and not by LangGraph mid-run."""

from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any, Self

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from careb.core.errors import GraphError, unknown
from careb.core.mind import Mind
from careb.core.module import AgentState

ACT = "act"
ANYWHERE = "*"
"""The target of a conditional edge that does not list its targets."""

Targets = Mapping[str, Collection[str]]


class Builder(StateGraph[AgentState, Any, AgentState, AgentState]):
    """LangGraph's builder. The nodes and edges that a wiring adds refuse what LangGraph would drop without a word."""

    def add_node(self, node: Any, action: Any = None, **options: Any) -> Self:
        name, action = (_name_of(node), node) if action is None and not isinstance(node, str) else (node, action)

        def check(returned: Any) -> Any:
            return _checked(name, list(self.channels), [*self.nodes, END], returned)

        return super().add_node(name, _followed_by(action, check), **options)

    def add_conditional_edges(self, source: str, path: Any, path_map: Any = None) -> Self:
        def check(chosen: Any) -> Any:
            return _routed(source, list(added.ends or [*self.nodes, END]), chosen)

        super().add_conditional_edges(source, _followed_by(path, check), path_map)
        *_, added = self.branches[source].values()
        return self


def _name_of(action: Any) -> str:
    return action.get_name() if isinstance(action, Runnable) else getattr(action, "__name__", type(action).__name__)


def _followed_by(action: Any, check: Callable[[Any], Any]) -> Any:
    if isinstance(action, Runnable):
        return (action | RunnableLambda(check)).with_config(run_name=action.get_name())
    if not callable(action):
        return action  # LangGraph says what is wrong with it.

    @wraps(action)  # LangGraph reads the signature for what to pass, and the return type for where it may lead.
    def checked(*values: Any, **named: Any) -> Any:
        return check(action(*values, **named))

    checked.__name__ = _name_of(action)
    return checked


def targets(builder: Builder) -> dict[str, set[str]]:
    """For each node that has a way out, the nodes that it may lead to."""
    found: dict[str, set[str]] = {}
    for start, end in builder.edges:
        found.setdefault(start, set()).add(end)
    for starts, end in builder.waiting_edges:
        for start in starts:
            found.setdefault(start, set()).add(end)
    for start, branches in builder.branches.items():
        for branch in branches.values():
            found.setdefault(start, set()).update([ANYWHERE] if branch.ends is None else branch.ends.values())
    for name, node in builder.nodes.items():
        if node.ends:
            found.setdefault(name, set()).update(node.ends)
    return found


def reachable(ways: Targets, start: str, guessing: bool = True) -> set[str]:
    """Where a node may lead in the end. One with no way out ends the pass."""
    found: set[str] = set()
    pending = [start]
    while pending:
        for target in ways.get(pending.pop(), [END]):
            if target not in found:
                found.add(target)
                pending.append(target)
    return found | {*ways, END} if guessing and ANYWHERE in found else found


def check_paths(builder: Builder) -> None:
    """Refuse a graph with an unknown node, one that never acts or cannot end, and one with a node that never runs."""
    ways = targets(builder)
    for name in sorted({*ways, *(target for found in ways.values() for target in found)}):
        if name not in (*builder.nodes, START, END, ANYWHERE):
            raise GraphError(str(unknown("node in the wiring:", name, builder.nodes)))
    ways = {name: {END} for name in builder.nodes} | ways
    reached = reachable(ways, START)
    if ACT not in reached:
        raise GraphError('The graph never acts: no path leads from START to "act". Add an edge to "act".')
    for name in builder.nodes:
        if name not in reached:
            raise GraphError(f"The node {name!r} never runs: no path leads to it. Add an edge to it, or remove it.")
    if trapped := [name for name in builder.nodes if END not in reachable(ways, name)]:
        looping = [name for name in trapped if name in reachable(ways, name)]
        raise GraphError(f"The graph cannot end: it loops through {', '.join(looping)}. Add a conditional way out.")


def _routed(start: str, known: list[Any], chosen: Any) -> Any:
    for way in chosen if isinstance(chosen, list | tuple) else [chosen]:
        if not isinstance(way, Send) and way not in known:
            raise GraphError(str(unknown(f"way out of {start}:", way, map(str, known))))
    return chosen


def _checked(node: str, keys: list[str], nodes: list[str], returned: Any) -> Any:
    if isinstance(returned, Command):
        _routed(node, nodes, returned.goto)
    update = returned.update if isinstance(returned, Command) else returned
    if update is None:
        return returned
    if not isinstance(update, dict):
        raise GraphError(
            f"The node {node!r} returned a {type(update).__name__}. Return a dict of what it changes, "
            'such as {"outputs": {"draft": ...}}.'
        )
    for key in update:
        if key not in keys:
            raise GraphError(
                f"The node {node!r} returned {key!r}, which is not in the state ({', '.join(keys)}). "
                f'Return {{"outputs": {{{key!r}: ...}}}} to keep it.'
            )
    if "mind" in update and not isinstance(update["mind"], Mind):
        raise GraphError(f"The node {node!r} returned something else as the mind. Leave that key out.")
    if not isinstance(update.get("outputs", {}), dict):
        raise GraphError(f"The node {node!r} returned outputs that are no dict. Give each output under a name.")
    return returned
