"""The agent as a LangGraph state machine. Every step of every agent passes through it, in every mode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langsmith import tracing_context

from careb.core.module import Module
from careb.engine.thinking import Thinker, Turn

SideBySide = Callable[[Callable[[Turn], None], list[Turn]], None]


class State(TypedDict):
    turns: list[Turn]
    """One agent's reflection, or one batch of the world's questions."""


def compile_agent(modules: Sequence[Module], thinker: Thinker, each: SideBySide) -> Callable[[list[Turn]], None]:
    """The entry leads to `act` for questions from the world, and otherwise through the modules in order.

    Agents differ in their minds, which are the state, so one compiled graph serves a whole society. Entering it costs
    several times what a rule does, so the questions of a batch share one pass.
    """
    chain = [module.name for module in modules] + [END]

    def entry(state: State) -> str:
        return chain[0] if state["turns"][0].ask is None else "act"

    def act(state: State) -> None:
        each(thinker.act, state["turns"])

    def reflect(state: State, module: Module) -> None:
        thinker.reflect(state["turns"][0], module)

    builder = StateGraph(State)
    builder.add_node("act", act)
    builder.add_edge("act", END)
    for module, following in zip(modules, chain[1:], strict=True):
        builder.add_node(module.name, partial(reflect, module=module))
        builder.add_edge(module.name, following)
    builder.add_conditional_edges(START, entry, ["act", chain[0]])
    graph = builder.compile()

    def invoke(turns: list[Turn]) -> None:
        with tracing_context(enabled=False):  # LANGSMITH_TRACING in the environment would send every mind away.
            graph.invoke({"turns": turns}, {"recursion_limit": len(chain) + 1})

    return invoke
