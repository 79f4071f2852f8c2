"""How communities form, and one round's talk and work in each: the questions put, and the events that follow."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import combinations
from math import fsum
from typing import Any, NamedTuple

import community as louvain
import networkx as nx
from pydantic import BaseModel

from careb.core.ask import THINKING, Ask
from careb.core.event import Event, Memory
from careb.core.mind import Mind
from careb.core.sampling import apportion
from careb.core.society import Society
from careb.formatting.text import Share

from . import rules
from .economy import Amounts, Household, departure, service, shares, yields
from .rules import MAX_PROPOSALS, Labour, Proposal, Score, Speech
from .wording import GUIDED


class _Phase(NamedTuple):
    """What is asked, and what the paper's Tables 15 to 17 let the agent see."""

    answer: type[BaseModel]
    rule: Callable[[rules.Situation, Mind], Any]
    reads: Collection[str]
    withholds: Collection[str]


_FORTUNES = ("holdings", "latest utility", "total utility")
# The paper's chain: thinking reaches the work through what was said and proposed.
_PHASES = {
    "speech": _Phase(Speech, rules.speak, ("desires",), (*_FORTUNES, "skills")),
    "proposal": _Phase(Proposal, rules.propose, THINKING, _FORTUNES),
    "labour": _Phase(Labour, rules.work, ("profile",), (*_FORTUNES, "skills")),
}
_PROPOSED = "plans proposed to you"


class Terms(NamedTuple):
    """Those of the village's settings that bear on a meeting."""

    productivity: Amounts
    sub_rounds: int
    audible: bool


class Meeting:
    def __init__(self, society: Society, number: int, homes: Mapping[str, Household], terms: Terms) -> None:
        self.society, self.number, self.homes, self.terms = society, number, homes, terms
        self.members, self.guided = list(homes), society.wording == GUIDED
        self.resources = list(terms.productivity)
        self.announced: dict[str, Amounts] = {}
        self.proposed: dict[str, dict[str, Amounts]] = {name: {} for name in homes}
        self.said: dict[str, list[str]] = {name: [] for name in homes}
        rates = {name: yields(home.skills, terms.productivity) for name, home in homes.items()}
        self.situations = {name: rules.Situation(homes[name], [o for o in homes if o != name], rates) for name in homes}
        self._cards = {name: self._card(name) for name in homes}

    def ask_judge(self, name: str) -> Ask:
        question = self.society.phrase("question.judge")
        sees = {"what the member said": self.said[name]}
        score = min(10, len(self.said[name]))
        return Ask(name, "judge", question, Score, lambda mind: Score(score=score), sees=sees, judged=True)

    def ask(self, name: str, phase: str) -> Ask:
        situation, (answer, rule, reads, withholds) = self.situations[name], _PHASES[phase]
        options = {"to": list(situation.others), "plan": self.resources}
        question = self.society.phrase(f"question.{phase}", most=min(MAX_PROPOSALS, len(situation.others)))
        sees, by_rule = self._sees(name, phase), partial(rule, situation)
        ask = Ask(name, phase, question, answer, by_rule, sees=sees, options=options, reads=reads, reports=[_PROPOSED])
        if not self.guided:
            ask.withholds, ask.shows = withholds, partial(_is_shown, name, phase, self.society.round)
        return ask

    def hear(self, name: str, speech: Speech, sub_round: int) -> None:
        sentences = [sentence.strip() for sentence in speech.sentences if sentence.strip()]
        if not sentences:
            return
        self.said[name] += sentences
        self._emit(
            name,
            "speech",
            self.society.phrase("event.speech_to" if speech.to else "event.speech", other=speech.to),
            {"sub_round": sub_round},
            target=speech.to,
            quote=" ".join(sentences),
            respect=0.5 if speech.to else 0.0,
            assertion=len(sentences) / 6,
        )

    def note(self, name: str, proposal: Proposal, sub_round: int) -> None:
        if any(proposal.plan.values()):  # All zeros is how a model says that it has no plan.
            plan = self._plan(proposal.plan)
            data = {"sub_round": sub_round, "plan": plan}
            text = self.society.phrase("event.plan", plan=self._in_words(plan))
            if self._emit(name, "proposal", text, data, target=name, benefit=self._serves(plan)):
                self.announced[name] = plan
        # Of two for one member, both are heard, and the later stands.
        for other, plan in [(one.to, self._plan(one.plan)) for one in proposal.suggestions if any(one.plan.values())]:
            heard = self._emit(
                name,
                "proposal",
                self.society.phrase("event.suggestion", plan=self._in_words(plan), other=other),
                {"sub_round": sub_round, "plan": plan},
                target=other,
                benefit=self._serves(plan),
                respect=service(plan, self.homes[other].preferences),
                assertion=0.5,
            )
            if heard:
                self.proposed[other][name] = plan

    def watch(self, name: str, labour: Labour) -> Amounts:
        plan, announced = self._plan(labour.plan), self.announced.get(name)
        kept = 0.0
        if announced:
            # Keeping one's word is worth 1/2, and moving an eighth of the work cancels that, unless one was asked to.
            kept = max(-1.0, 0.5 - 4 * departure(plan, [announced, *self.proposed[name].values()]))
        text = self.society.phrase("event.labour", plan=self._in_words(plan))
        self._emit(name, "labour", text, {"plan": plan}, benefit=self._serves(plan), respect=kept)
        return plan

    def outcome(self) -> dict[str, Any]:
        """What all members see once the work is shared out."""
        made = {r: fsum([home.output[r] for home in self.homes.values()]) for r in self.resources}
        received = {name: rounded(home.received) for name, home in self.homes.items()}
        return {"your community made": rounded(made), "each member received": received}

    def _sees(self, name: str, phase: str) -> dict[str, Any]:
        """The answer's form names the members already. Guidance adds more, and a policy gets all."""
        others, by_policy = self.situations[name].others, self.society.agents[name].policy is not None
        sees: dict[str, Any] = {}
        if by_policy or (self.guided and phase == "proposal"):
            sees["your community"] = {other: self._cards[other] for other in others}
        elif self.guided:
            sees["your community"] = others
        if (by_policy or (self.guided and phase == "labour")) and self.proposed[name]:
            sees[_PROPOSED] = {
                other: {resource: Share(percent / 100) for resource, percent in apportion(plan, 100).items()}
                for other, plan in self.proposed[name].items()
            }
        return sees

    def _in_words(self, plan: Amounts) -> str:
        parts = apportion(plan, 100).items()
        return ", ".join([self.society.phrase("share", percent=percent, resource=r) for r, percent in parts])

    def _card(self, name: str) -> dict[str, Any]:
        card: dict[str, Any] = {"skills": rounded(self.homes[name].skills)}
        return {"family": self.society.agents[name].group, **card} if self.society.kinship else card

    def _plan(self, weights: Mapping[str, int]) -> Amounts:
        return shares({resource: weights[resource] for resource in self.resources})

    def _serves(self, plan: Amounts) -> dict[str, float]:
        return {name: round(service(plan, home.preferences), 3) for name, home in self.homes.items()}

    def _emit(self, name: str, kind: str, text: str, data: dict[str, Any], **details: Any) -> bool:
        data["community"] = self.number
        if kind != "labour":
            stands = data["sub_round"] == self.terms.sub_rounds  # Only what was said last is remembered.
            details |= {"fleeting": True, "unheard": not self.terms.audible, "promise": stands}
        return self.society.emit(Event(name, kind, text, witnesses=self.members, data=data, **details))


def _is_shown(name: str, phase: str, round: int, memory: Memory) -> bool:
    """Of the village's own events, only this round's talk. The paper has no other kinds, so those are all shown."""
    event = memory.event
    if event.kind not in _PHASES or "community" not in event.data:
        return True
    if memory.round != round:
        return False
    return event.kind == "speech" or phase == "proposal" or (phase == "labour" and event.target == name)


def rounded(amounts: Amounts) -> Amounts:
    return {resource: round(amount, 2) for resource, amount in amounts.items()}


def form_communities(society: Society, *, slope: float, noise: float, strangers: int, largest: int) -> list[list[str]]:
    """The members of each community, in the scenario's order."""
    names = society.names
    graph = nx.Graph()
    graph.add_nodes_from(range(len(names)))  # Integers, since Louvain's result must not hang on how strings hash.
    rng = society.rng("edges")
    for i, j in _encounters(society, strangers):
        closeness = (society.closeness(names[i], names[j]) + society.closeness(names[j], names[i])) / 2
        chance = slope * (closeness - 1) + rng.uniform(0, noise)
        if rng.random() < chance:
            graph.add_edge(i, j, weight=closeness)
    parts = sorted(_split(graph, largest, society.rng("louvain").getrandbits(32)))
    return [[names[i] for i in part] for part in parts]


def _encounters(society: Society, strangers: int) -> list[tuple[int, int]]:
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
