"""The agent as a LangGraph state machine. Every step of every agent passes through it, in every mode."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langsmith import tracing_context

from careb.core.module import Module
from careb.engine.thinking import Thinker, Turn


class State(TypedDict):
    turns: list[Turn]


def compile_agent(modules: Sequence[Module], thinker: Thinker) -> Callable[[list[Turn]], None]:
    """The entry leads to `act` for a question from the world, and otherwise through the modules in order.

    Agents differ in their minds, which are the state, so one compiled graph serves a whole society.
    """

    def node(module: Module | None) -> Any:
        def step(state: State) -> None:
            for turn in state["turns"]:
                if module is None:
                    thinker.act(turn)
                else:
                    thinker.reflect(turn, module)

        return step

    chain = [module.name for module in modules] + [END]

    def entry(state: State) -> str:
        return chain[0] if state["turns"][0].ask is None else "act"

    builder = StateGraph(State)
    builder.add_node("act", node(None))
    builder.add_edge("act", END)
    for module, following in zip(modules, chain[1:], strict=True):
        builder.add_node(module.name, node(module))
        builder.add_edge(module.name, following)
    builder.add_conditional_edges(START, entry, ["act", chain[0]])
    graph = builder.compile()

    def invoke(turns: list[Turn]) -> None:
        with tracing_context(enabled=False):  # LANGSMITH_TRACING in the environment would send every mind away.
            graph.invoke({"turns": turns}, {"recursion_limit": len(chain) + 1})

    return invoke
