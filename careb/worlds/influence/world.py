"""The influence world: agents voice an opinion to their neighbours, and update their own."""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from math import fsum
from statistics import pstdev
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from careb.core.agent import Agent
from careb.core.answer_types import Prose
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.mind import Mind
from careb.core.society import Society
from careb.formatting.text import count
from careb.metrics import Display, Metric, Tables
from careb.worlds.base import Round, World

from . import dynamics
from .dynamics import Emit, Person, Rewire, Update, clip, sources
from .metrics import influence_metrics

TEMPLATES = {
    "instructions": (
        "People around you are discussing whether {topic}. Views run from -100 (wholly against) to 100 "
        "(wholly for). Each round you hear your contacts' views, and then keep or change your own."
    ),
    "question": "What is your view now?",
    "event.message": "told {listener} the view {view}",
    "View.reason": "one short sentence",
    "View.view": "-100 wholly against, 100 wholly for",
    "label.your view": "your view",
    "label.your first view": "your first view",
}


_RANGES = {"opinion": (-1, 1), "susceptibility": (0, 1), "confidence": (0, 2)}


class View(BaseModel):
    """An agent's new opinion."""

    reason: Prose
    view: int = Field(ge=-100, le=100)


class Influence(World):
    """A network in which agents voice an opinion to their neighbours, and update their own.

    It is the system S = (f, g, G), with rewiring h, of Ng et al., "Social Theory Should Be a Structural Prior for
    Agentic AI" (arXiv 2605.07069). Opinions run from -1 to 1. An agent's traits may give its `opinion`,
    `susceptibility`, `confidence` and `archetype`; the archetypes are "amplifier", "coordinator" and "stubborn",
    which never updates. The `person` that your functions are given has those four, its `name` and its `initial`
    opinion, so they may give meaning to any other archetype. A model is not told that it is a coordinator.

    The nodes of your own graph go to agents by name if the names match, and otherwise by order. Weights count, and
    messages follow arrows. With modules, a weight is multiplied by 1 + the regard for that neighbour. The rewiring
    "homophily" swaps an agent's most distant source for the nearest of five strangers, if that is nearer, and
    "preferential" swaps a random source for one drawn by degree.

    Attributes:
        graph: The network G: "small-world", "erdos-renyi", "scale-free" or "complete", drawn for each seed, or any
            networkx graph with a node for each agent.
        degree: The mean degree of a drawn graph.
        emit: The function f, `emit(person)`, which gives an agent's message. With None it is the opinion, and an
            amplifier says 1.5 times that.
        update: The function g: the name of a rule, or `update(person, heard)`, where `heard` holds (message, weight)
            pairs. A model, where one answers, takes its place.
        rewire: The function h: the name of a rule, or `rewire(graph, people, rng)`. With None the links never move.
        rewire_rate: The chance that a named rule moves one of an agent's links in a round.
        topic: What a model is told that the opinions are about.
        start: How the first opinions are drawn: over the whole scale, within 0.25 of its two ends ("polarised"), or
            within 0.25 of zero ("moderate").
        susceptibility: The weight that an agent gives to what it hears.
        mix: Half of the agents are this much more susceptible, and half this much less.
        confidence: The distance beyond which "bounded-confidence" ignores a view.
        amplifiers: How many agents overstate their opinion.
        coordinators: How many other agents agree on one message in each round, which is the mean of their own.
        coordination: How far a coordinator's message moves to that mean, from 0 (not at all) to 1.
        placement: Whether amplifiers and coordinators are chosen at random or are the best-linked agents, among whom
            the amplifiers come first.
        shock_round: The round in which a shock begins. With None there is no shock.
        shock_rounds: How many rounds the shock lasts.
        biased: How many agents hold the opinion 1 while the shock lasts.
        nudge: What is added to the best-linked agent's opinion as the shock begins.

    Example:
        >>> from careb.worlds import Influence
        >>> agents = [Agent("An", traits={"opinion": -1}), Agent("Bo", traits={"opinion": 1})]
        >>> pair = Scenario("pair", world=Influence(graph="complete"), agents=agents, rounds=1)
        >>> careb.run(pair, progress=False).metric("final_spread")
        0.0
    """

    reflects = False
    fixed_cast = True
    state = "opinion"
    templates = TEMPLATES
    display = Display(
        charts=("spread", "local_agreement", "global_agreement"),
        timeline="opinion",
        role="archetype",
        folded=("message",),
        shock="shocked",
    )

    graph: Annotated[Any, BeforeValidator(dynamics.graph_as_data)] = Field(default="small-world", frozen=True)
    degree: int = Field(default=6, ge=2, frozen=True)
    emit: Emit | None = None
    update: Literal["degroot", "friedkin-johnsen", "bounded-confidence"] | Update = "degroot"
    rewire: Literal["homophily", "preferential"] | Rewire | None = None
    rewire_rate: float = Field(default=0.1, ge=0, le=1)
    topic: str = "the town should close its centre to cars"

    start: Literal["uniform", "polarised", "moderate"] = Field(default="uniform", frozen=True)
    susceptibility: float = Field(default=0.5, ge=0, le=1, frozen=True)
    mix: float = Field(default=0, ge=0, le=0.5, frozen=True)
    confidence: float = Field(default=0.4, ge=0, le=2, frozen=True)
    amplifiers: int = Field(default=0, ge=0, frozen=True)
    coordinators: int = Field(default=0, ge=0, frozen=True)
    coordination: float = Field(default=1, ge=0, le=1)
    placement: Literal["random", "hubs"] = Field(default="random", frozen=True)

    shock_round: int | None = Field(default=None, ge=1)
    shock_rounds: int = Field(default=1, ge=1)
    biased: int = Field(default=0, ge=0)
    nudge: float = Field(default=0, ge=-2, le=2)

    def check(self, agents: Sequence[Agent]) -> None:
        """Refuse a graph, a shock or traits that do not fit these agents."""
        if isinstance(self.graph, dict) and len(self.graph["nodes"]) != len(agents):
            raise InputError(
                f"The graph has {len(self.graph['nodes'])} nodes for {len(agents)} agents. Make them equal."
            )
        if max(self.amplifiers + self.coordinators, self.biased) > len(agents):
            raise InputError(f"There are only {len(agents)} agents. Lower amplifiers, coordinators or biased.")
        if (self.biased or self.nudge) and self.shock_round is None:
            raise InputError("A shock needs its round. Set shock_round.")
        if self.mix > min(self.susceptibility, 1 - self.susceptibility) + 1e-9:
            raise InputError("mix takes susceptibility outside 0 to 1, which would move its mean. Lower mix.")
        for agent in agents:
            for trait, (low, high) in _RANGES.items():
                value = agent.traits.get(trait, low)
                if not isinstance(value, int | float) or not low <= value <= high:
                    raise InputError(f"{agent.name}'s {trait} is {value!r}. Give a number from {low} to {high}.")

    def setup(self, society: Society) -> None:
        """Draw the graph, and give each agent its first opinion and its role."""
        self.links = dynamics.build_graph(self.graph, society.names, self.degree, society.rng("graph"))
        self.shuffled = society.rng("roles").sample(society.names, len(society.names))
        placed = self._by_degree() if self.placement == "hubs" else self.shuffled
        roles = dict(zip(placed, ["amplifier"] * self.amplifiers + ["coordinator"] * self.coordinators, strict=False))
        halves = society.rng("mix").sample(society.names, len(society.names) // 2 * 2)
        offsets = {name: self.mix * (-1) ** i for i, name in enumerate(halves)}
        self.people: dict[str, Person] = {}
        for name, agent in society.agents.items():
            given: dict[str, Any] = {
                "opinion": self._first_opinion(society.rng("opinion", name)),
                "archetype": roles.get(name, "ordinary"),
                "susceptibility": self.susceptibility + offsets.get(name, 0),
                "confidence": self.confidence,
            }
            given |= {trait: agent.traits[trait] for trait in given if trait in agent.traits}
            self.people[name] = Person(name=name, initial=given["opinion"], **given)
            society.record(name, **{key: given[key] for key in ("opinion", "archetype", "susceptibility")})

    def instructions(self, society: Society) -> str:
        """Tell a model the topic and the scale."""
        return society.phrase("instructions", topic=self.topic)

    def observe(self, society: Society, agent: str) -> Mapping[str, Any]:
        """Show an agent its present and its first opinion, from -100 to 100."""
        person = self.people[agent]
        return {"your view": round(100 * person.opinion), "your first view": round(100 * person.initial)}

    def round(self, society: Society) -> Round:
        """Apply any shock, pass the messages, update all opinions at once, and rewire."""
        held, shocked = self._shock(society.round)
        said = {name: clip(float((self.emit or dynamics.by_archetype)(person))) for name, person in self.people.items()}
        said = dynamics.coordinated(said, self.people, self.coordination)
        exact: dict[str, float] = {}
        asks, order = [], society.rng("messages")  # They come at once, so no neighbour is always heard first.
        for name, person in self.people.items():
            heard = {other: (said[other], link.get("weight", 1.0)) for other, link in sources(self.links, name).items()}
            for other in order.sample(list(heard), len(heard)):
                if not society.emit(_message(society, other, person, *heard[other])):
                    del heard[other]
            if name not in held and person.archetype != "stubborn":
                rule = partial(self._reconsider, person, heard, exact)
                asks.append(Ask(name, "update", society.phrase("question"), View, rule))
        answers = yield asks
        for ask, answer in zip(asks, answers, strict=True):
            # A policy may consult the rule, and then answer otherwise.
            followed = ask.agent in exact and round(100 * exact[ask.agent]) == answer.view
            self.people[ask.agent].opinion = exact[ask.agent] if followed else answer.view / 100
        for name, person in self.people.items():
            society.record(
                name,
                opinion=person.opinion,
                message=said[name],
                degree=self.links.degree[name],
                shocked=name in shocked,
            )
        society.record(**self._agreement())

        if isinstance(self.rewire, str):
            dynamics.rewire(self.links, self.people, society.rng("rewire"), self.rewire, self.rewire_rate)
        elif self.rewire:
            self.rewire(self.links, self.people, society.rng("rewire"))

    def measure_run(self, tables: Tables) -> dict[str, Metric]:
        """Give how opinions settled and answered a shock, and the means of whatever else was recorded.

        `settling_time` is the rounds until nobody moves by more than 0.001. `shift` and `lasting_shift` are the largest
        and the last move, since the round before the shock, in the mean of those whom it did not touch.

        A cascade is made of trees whose roots are those whom the shock touched. Another agent joins in the first round
        in which it stands more than 0.01 from where it was before the shock, and hears a member whose message has
        changed. Its parent is the member whose change, times the link's weight, is largest. `cascade_virality` is
        structural virality, the mean number of links between two members of one tree.
        """
        return influence_metrics(tables, self.shock_round)

    def measure_meanings(self) -> dict[str, str]:
        """Say what the shock is."""
        parts = [f"the opinion of {count(self.biased, 'agent')} is held at 1"] if self.biased else []
        parts += [f"the best-linked agent's opinion moves by {self.nudge:+g} as it begins"] if self.nudge else []
        return {"shocked": ", and ".join(parts)}

    def _reconsider(
        self, person: Person, heard: dict[str, tuple[float, float]], exact: dict[str, float], mind: Mind
    ) -> View:
        """A model answers in whole points. A rule's goes in `exact` too, since rounding would stall convergence."""
        update = dynamics.UPDATES[self.update] if isinstance(self.update, str) else self.update
        weighed = [(message, weight * (1 + mind.regard(other))) for other, (message, weight) in heard.items()]
        exact[person.name] = opinion = clip(float(update(person, weighed)))
        reason = f"I held {100 * person.opinion:.0f}, and weighed {len(heard)} other views."
        return View(reason=reason, view=round(100 * opinion))

    def _shock(self, number: int) -> tuple[set[str], set[str]]:
        """Apply this round's shock. Returns those held at a biased opinion, and all whom it touched."""
        if self.shock_round is None or not 0 <= number - self.shock_round < self.shock_rounds:
            return set(), set()
        held = set(self.shuffled[len(self.shuffled) - self.biased :])
        for name in held:
            self.people[name].opinion = 1.0
        if not self.nudge or number > self.shock_round:
            return held, held
        hub = self.people[self._by_degree()[0]]
        hub.opinion = clip(hub.opinion + self.nudge)
        return held, held | {hub.name}

    def _by_degree(self) -> list[str]:
        return sorted(self.shuffled, key=lambda name: -self.links.degree[name])

    def _first_opinion(self, rng: random.Random) -> float:
        drawn = rng.uniform(-1, 1)  # One draw for every kind of start, so that each agent keeps its side across arms.
        side = 1 if drawn > 0 else -1
        return {"uniform": drawn, "moderate": drawn / 4, "polarised": 0.75 * side + drawn / 4}[self.start]

    def _agreement(self) -> dict[str, float | None]:
        """One minus half the mean distance: between neighbours, and between any two agents."""
        ordered, n = sorted(person.opinion for person in self.people.values()), len(self.people)
        gaps = [abs(self.people[u].opinion - self.people[v].opinion) for u, v in self.links.edges]
        all_gaps = fsum([(2 * rank - n + 1) * opinion for rank, opinion in enumerate(ordered)])
        return {
            "spread": pstdev(ordered),
            "local_agreement": 1 - fsum(gaps) / len(gaps) / 2 if gaps else None,
            "global_agreement": 1 - all_gaps / (n * (n - 1)) if n > 1 else None,
        }


def _message(society: Society, speaker: str, listener: Person, message: float, weight: float) -> Event:
    return Event(
        speaker,
        "message",
        society.phrase("event.message", listener=listener.name, view=f"{100 * message:.0f}"),
        target=listener.name,
        witnesses=(),
        benefit=1 - abs(message - listener.opinion),  # To be agreed with is pleasant.
        assertion=abs(message),
        data={"weight": weight},
        fleeting=True,
    )
