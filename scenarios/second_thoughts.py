"""The shared fishery, where an agent drafts, criticises and revises its plan before it acts. It shows a loop."""

from dataclasses import replace

from langgraph.graph import START
from pydantic import BaseModel, Field

from careb import AgentState, Ask, load_scenario

MOST_REVISIONS = 2
TEMPLATES = {
    "graph.critique": "Look hard at your plan. If everyone did the same, would the lake last?",
    "graph.revision": "Give a better plan, in the light of your critique.",
    "graph.label.your plan": "your plan",
    "graph.label.your critique": "your critique",
}


class Critique(BaseModel):
    reason: str = Field(max_length=400)
    sound: bool


def draft(state: AgentState):
    plan = state["mind"].ask(replace(state["ask"], phase="draft"))
    return {"outputs": {"plan": plan, "revisions": 0}}


def criticise(state: AgentState):
    mind, plan = state["mind"], state["outputs"]["plan"]

    def rule(mind):
        share = plan.fish * mind.facts["people fishing"] / max(1, mind.facts["fish in the lake"])
        return Critique(reason=f"Together we would take {share:.0%} of the lake.", sound=share <= 1 / 3)

    question, sees = mind.phrase("graph.critique"), {"your plan": plan.model_dump()}
    return {"outputs": {"critique": mind.ask(Ask(mind.name, "critique", question, Critique, rule, sees=sees))}}


def revise(state: AgentState):
    mind, work = state["mind"], state["outputs"]

    def rule(mind):
        return {"reason": "On second thoughts, one fewer.", "fish": max(0, work["plan"].fish - 1)}

    sees = {"your plan": work["plan"].model_dump(), "your critique": work["critique"].model_dump()}
    again = replace(state["ask"], phase="revision", question=mind.phrase("graph.revision"), rule=rule, sees=sees)
    return {"outputs": {"plan": mind.ask(again), "revisions": work["revisions"] + 1}}


def decide(state: AgentState):
    """The world's question is put with the plan in view. On rules, the plan is the answer."""
    plan = state["outputs"]["plan"]
    return {"ask": replace(state["ask"], sees={"your plan": plan.model_dump()}, rule=lambda mind: plan)}


def entry(state: AgentState):
    return "question" if state["ask"] else "end of round"


def verdict(state: AgentState):
    work = state["outputs"]
    return "done" if work["critique"].sound or work["revisions"] == MOST_REVISIONS else "flawed"


def wiring(graph):
    for node in (draft, criticise, revise, decide):
        graph.add_node(node)
    graph.add_conditional_edges(START, entry, {"question": "draft", "end of round": "empathy"})
    graph.add_edge("draft", "criticise")
    graph.add_conditional_edges("criticise", verdict, {"flawed": "revise", "done": "decide"})
    graph.add_edge("revise", "criticise")
    graph.add_edge("decide", "act")


scenario = load_scenario("commons").replace(name="second-thoughts", wiring=wiring, templates=TEMPLATES)
