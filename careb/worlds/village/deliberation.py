"""One round's talk and work in one community: the questions put, and the events that the answers become."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from math import fsum
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.ask import THINKING, Ask
from careb.core.event import Event
from careb.core.mind import Mind
from careb.core.sampling import apportion
from careb.core.society import Society
from careb.formatting.text import Share

from . import rules
from .answers import MAX_PROPOSALS, Labour, Proposal, Score, Speech
from .economy import Amounts, Household, difference, service, shares, yields

# The paper's chain: thinking reaches the work through what was said and proposed.
_READS = {"speech": ("desires",), "proposal": THINKING, "labour": ("profile",)}
_PROPOSED = "plans proposed to you"


class Terms(NamedTuple):
    """Those of the village's settings that bear on a meeting."""

    productivity: Amounts
    sub_rounds: int
    audible: bool


class Meeting:
    def __init__(self, society: Society, number: int, homes: Mapping[str, Household], terms: Terms) -> None:
        self.society, self.number, self.homes, self.terms = society, number, homes, terms
        self.members = list(homes)
        self.resources = list(terms.productivity)
        self.announced: dict[str, Amounts] = {}
        self.proposed: dict[str, dict[str, Amounts]] = {name: {} for name in homes}
        self.said: dict[str, list[str]] = {name: [] for name in homes}
        rates = {name: yields(home.skills, terms.productivity) for name, home in homes.items()}
        self.views = {name: rules.View(homes[name], [o for o in homes if o != name], rates) for name in homes}
        self._cards = {name: self._card(name) for name in homes}

    def ask_speech(self, name: str) -> Ask:
        return self.ask(name, "speech", Speech, rules.speak)

    def ask_proposal(self, name: str) -> Ask:
        return self.ask(name, "proposal", Proposal, rules.propose)

    def ask_labour(self, name: str) -> Ask:
        return self.ask(name, "labour", Labour, rules.work)

    def ask_judge(self, name: str) -> Ask:
        question = self.society.phrase("question.judge")
        sees = {"what the member said": self.said[name]}
        score = min(10, len(self.said[name]))
        return Ask(name, "judge", question, Score, lambda mind: Score(score=score), sees=sees, judged=True)

    def ask(self, name: str, phase: str, answer: type[BaseModel], rule: Callable[[rules.View, Mind], Any]) -> Ask:
        view = self.views[name]
        options = {"to": list(view.others), "plan": self.resources, "most": self.resources}
        question = self.society.phrase(f"question.{phase}", most=self.most_suggestions())
        sees, reads = self.sees(name, phase), self.reads(phase)
        by_rule = partial(rule, view)
        return Ask(name, phase, question, answer, by_rule, sees=sees, options=options, reads=reads, reports=[_PROPOSED])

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
            promise=self.is_remembered(sub_round),
        )

    def note(self, name: str, proposal: Proposal, sub_round: int) -> None:
        if self.is_plan(proposal.plan):
            plan = self._plan(proposal.plan)
            data = {"sub_round": sub_round, "plan": plan}
            text = self.society.phrase("event.plan", plan=self.told(plan))
            promise = self.is_remembered(sub_round)
            if self._emit(name, "proposal", text, data, target=name, benefit=self._serves(plan), promise=promise):
                self.announced[name] = plan
        suggested: dict[str, Amounts] = {}
        for suggestion in proposal.suggestions:
            if self.is_plan(suggestion.plan):
                suggested.setdefault(suggestion.to, self._plan(suggestion.plan))
        for other, plan in suggested.items():
            heard = self._emit(
                name,
                "proposal",
                self.society.phrase("event.suggestion", plan=self.told(plan), other=other),
                {"sub_round": sub_round, "plan": plan},
                target=other,
                benefit=self._serves(plan),
                respect=service(plan, self.homes[other].preferences),
                assertion=0.5,
                promise=self.is_remembered(sub_round),
            )
            if heard:
                self.proposed[other][name] = plan

    def watch(self, name: str, labour: Labour) -> Amounts:
        plan, announced = self._plan(labour.plan), self.announced.get(name)
        # Keeping to the announced plan is worth 1/2; moving an eighth of the work cancels that.
        kept = max(-1.0, 0.5 - 4 * difference(plan, announced)) if announced else 0.0
        text = self.told_labour(plan, announced)
        self._emit(name, "labour", text, {"plan": plan}, benefit=self._serves(plan), respect=kept)
        return plan

    def sees(self, name: str, phase: str) -> dict[str, Any]:
        """Proposals need the members' skills, and labour the proposals. A policy reads no prompt, so it gets all."""
        if self.society.agents[name].policy is not None:
            return self.cards(name) | self.proposals(name)
        if phase == "labour":
            return {"your community": self.views[name].others} | self.proposals(name)
        return self.cards(name) if phase == "proposal" else {}

    def cards(self, name: str) -> dict[str, Any]:
        return {"your community": {other: self._cards[other] for other in self.views[name].others}}

    def proposals(self, name: str) -> dict[str, Any]:
        plans = {other: self.shown(plan) for other, plan in self.proposed[name].items()}
        return {_PROPOSED: plans} if plans else {}

    def most_suggestions(self) -> int:
        return min(MAX_PROPOSALS, len(self.members) - 1)

    def reads(self, phase: str) -> Collection[str]:
        return _READS[phase]

    def is_plan(self, percentages: Mapping[str, int]) -> bool:
        """All zeros is how a model says that it has none."""
        return any(percentages.values())

    def is_remembered(self, sub_round: int) -> bool:
        """What was said last is what stands."""
        return sub_round == self.terms.sub_rounds

    def shown(self, plan: Amounts) -> Amounts:
        return {resource: Share(percent / 100) for resource, percent in apportion(plan, 100).items()}

    def told(self, plan: Amounts) -> str:
        parts = apportion(plan, 100).items()
        return ", ".join([self.society.phrase("share", percent=percent, resource=r) for r, percent in parts])

    def told_labour(self, plan: Amounts, announced: Amounts | None) -> str:
        """Whether a word was kept is remembered as long as the deed."""
        if announced is None:
            return self.society.phrase("event.labour", plan=self.told(plan))
        kept = difference(plan, announced) < 0.015  # Rounding alone moves less.
        return self.society.phrase("event.labour_kept" if kept else "event.labour_changed", plan=self.told(plan))

    def outcome(self) -> dict[str, Any]:
        """What all members see once the work is shared out."""
        made = {r: fsum([home.output[r] for home in self.homes.values()]) for r in self.resources}
        received = {name: rounded(home.received) for name, home in self.homes.items()}
        return {"your community made": rounded(made), "each member received": received}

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
            details |= {"fleeting": True, "unheard": not self.terms.audible}
        return self.society.emit(Event(name, kind, text, witnesses=self.members, data=data, **details))


def rounded(amounts: Amounts) -> Amounts:
    return {resource: round(amount, 2) for resource, amount in amounts.items()}
