"""The agent as a LangGraph state machine, which is the same in every mode."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Protocol

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from careb.cognition.wiring import ACT, Builder, check_paths, reachable, targets
from careb.core.errors import CarebError, GraphError, explain
from careb.core.module import AgentState, Module

MAX_NODES = 100
"""How many nodes one pass may visit, beyond one for each module."""

Update = dict[str, Any]
Graph = CompiledStateGraph[AgentState, Any, AgentState, AgentState]


class Thinking(Protocol):
    """Whoever answers and records the steps of a pass. It is the graph's runtime context."""

    def act(self, state: AgentState) -> Update: ...

    def think(self, state: AgentState, module: Module) -> Update: ...

    def passed(self, nodes: list[str]) -> None:
        """The pass went through these nodes, of which some are the user's."""


def build(modules: Sequence[Module], wiring: Callable[[Builder], Any] | None) -> tuple[Builder, bool]:
    """The graph's builder, and whether a question's way through it is the node `act` alone.

    The wiring gets the nodes with no edge. Any of careb's nodes that it gives no way out then takes its usual one.
    """
    builder = Builder(AgentState)
    StateGraph.add_node(builder, ACT, _act)  # careb's own nodes and edges need no checks.
    for module in modules:
        StateGraph.add_node(builder, module.name, _node_of(module))
    if wiring is not None:
        _rewire(builder, wiring)
    wired = targets(builder)

    # A module that leads to `act` runs before an action, and so has no place in the chain at the end of the round.
    chain = [module.name for module in modules if ACT not in reachable(wired, module.name, guessing=False)] + [END]
    for name, following in pairwise(chain):
        if name not in wired:
            builder.add_edge(name, following)
    if ACT not in wired:
        builder.add_edge(ACT, END)
    if START not in wired:
        StateGraph.add_conditional_edges(builder, START, _entry, {"question": ACT, "end of round": chain[0]})
    if wiring is not None:
        check_paths(builder)
    return builder, START not in wired and ACT not in wired


class AgentGraph:
    """Agents differ in their state alone, so one compiled graph serves a whole society."""

    def __init__(self, modules: Sequence[Module], wiring: Callable[[Builder], Any] | None) -> None:
        builder, self.acts_at_once = build(modules, wiring)
        self.compiled: Graph = builder.compile(checkpointer=False, name="agent")  # The journal is the only saved state.
        self._rewired = wiring is not None
        self._built_in = {ACT, *(module.name for module in modules)}
        self._most_steps = MAX_NODES + len(modules)

    def take_pass(self, state: AgentState, thinking: Thinking) -> AgentState | None:
        """Take one agent through the graph. Returns its final state, if any node of the user's may have changed it."""
        # Branches take turns, since they share one mind and its steps must keep one order.
        config: Any = {"recursion_limit": self._most_steps, "max_concurrency": 1}
        wanted: Any = ["values", "updates"] if self._rewired else []  # Handing these out is a tenth of a pass's cost.
        try:
            with _on_its_own():
                parts: list[Any] = list(self.compiled.stream(state, config, context=thinking, stream_mode=wanted))
        except GraphRecursionError:
            name = state["mind"].name
            raise GraphError(f"{name}'s graph did not end within {self._most_steps} steps. Bound its loop.") from None
        except InvalidUpdateError as error:
            raise GraphError(f"LangGraph refuses what a node returned: {str(error).splitlines()[0]}") from None
        if not self._rewired:
            return None
        nodes = [node for mode, part in parts if mode == "updates" for node in part]
        if "__interrupt__" in nodes:
            raise GraphError("A node called interrupt(), which nobody can answer within a run. Use mind.ask instead.")
        if not self._built_in.issuperset(nodes):
            thinking.passed(nodes)
        final: AgentState = next(part for mode, part in reversed(parts) if mode == "values")
        return final


@contextmanager
def _on_its_own() -> Iterator[None]:
    """Cut off from any graph of the user's that the run is a node of, and from LangSmith, which would send it away."""
    outer = var_child_runnable_config.set(None)
    try:
        with tracing_context(enabled=False, parent=False):
            yield
    finally:
        var_child_runnable_config.reset(outer)


def _rewire(builder: Builder, wiring: Callable[[Builder], Any]) -> None:
    try:
        returned = wiring(builder)
    except CarebError:
        raise
    except Exception as error:
        raise GraphError(f"The wiring raised {explain(error)}") from error
    if returned is not None and returned is not builder:
        raise GraphError("The wiring returned another graph. Add to the builder that it is given, and return nothing.")


def _entry(state: AgentState) -> str:
    return "end of round" if state["ask"] is None else "question"


def _act(state: AgentState, runtime: Runtime[Any]) -> Update:
    return _thinking(runtime).act(state)


def _node_of(module: Module) -> Any:
    def think(state: AgentState, runtime: Runtime[Any]) -> Update:
        return _thinking(runtime).think(state, module)

    return think


def _thinking(runtime: Runtime[Any]) -> Thinking:
    if runtime.context is None:
        raise GraphError("An agent's graph runs only within a society. Use careb.run or careb.stream.")
    thinking: Thinking = runtime.context
    return thinking
