"""What a villager answers, and how it does so without a model. docs/village.md gives the outline."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import fsum, inf
from typing import Annotated

from pydantic import BaseModel, Field

from careb.core.answer_types import Prose
from careb.core.mind import Mind
from careb.core.sampling import apportion

from .economy import Amounts, Household, shares

MAX_PROPOSALS = 3
Percentages = dict[str, Annotated[int, Field(ge=0, le=100)]]
Plan = Annotated[Percentages, Field(json_schema_extra={"total": 100})]
PlanOrNone = Annotated[Percentages, Field(json_schema_extra={"total": 100, "may_be_empty": True})]
# Keeps a want alive at zero skill, where only practice can start production, and lets a share of zero grow again.
LITTLE = 0.01


class Speech(BaseModel):
    to: str | None
    sentences: list[Prose] = Field(max_length=3)


class Suggestion(BaseModel):
    to: str
    plan: PlanOrNone


class Proposal(BaseModel):
    reason: Prose
    plan: PlanOrNone
    suggestions: list[Suggestion] = Field(max_length=MAX_PROPOSALS)


class Labour(BaseModel):
    reason: Prose
    plan: Plan


class Score(BaseModel):
    score: int = Field(ge=0, le=10)


@dataclass(slots=True)
class Situation:
    """What one villager is shown when it is asked. It learns of plans only from the events that it witnessed."""

    home: Household
    others: list[str]
    yields: Mapping[str, Amounts]
    """Of each member of its community, itself included."""


@dataclass(slots=True)
class Heard:
    """The plans that a villager has heard this round."""

    first: dict[str, Amounts]
    """Each member's first plan for itself."""
    latest: dict[str, Amounts]
    """Each member's latest plan for itself."""
    proposed: dict[str, Amounts]
    """Each member's latest plan for this villager."""


def speak(situation: Situation, mind: Mind) -> Speech:
    if mind.rng.random() >= 0.25 + mind.desire("influence") / 2:
        return Speech(to=None, sentences=[])
    wanted = wants(situation.home)
    lack = max(wanted, key=wanted.__getitem__)
    sentences = [f"I want {lack:.30} most, and hold {situation.home.holdings[lack]:.2f} of it."]
    whom = max(situation.others, key=lambda other: (mind.regard(other), mind.rng.random()))
    if mind.regard(whom) <= 0:
        return Speech(to=None, sentences=sentences)
    return Speech(to=whom, sentences=[*sentences, f"{whom}, I count on you (regard {mind.regard(whom):+.2f})."])


def propose(situation: Situation, mind: Mind) -> Proposal:
    """Ask others to make what I will lack, the more readily and the more gently the better I think of them."""
    heard = _heard(mind)
    cover = _cover(situation, heard, mind.name) if heard.latest.keys() - {mind.name} else None
    plan, reason = _decide(situation, heard, cover, mind)
    suggestions = []
    for other in sorted(situation.others, key=lambda other: (-mind.regard(other), mind.rng.random()))[:MAX_PROPOSALS]:
        warmth = (1 + mind.regard(other)) / 2
        if mind.rng.random() < mind.desire("influence") * warmth:
            useful = _useful(situation, heard, cover, other)
            deference = mind.desire("care") * warmth
            mixed = blend([(1 - deference, useful), (deference, heard.latest.get(other, useful))])
            suggestions.append(Suggestion(to=other, plan=apportion(mixed, 100)))
    return Proposal(reason=reason, plan=apportion(plan, 100), suggestions=suggestions)


def work(situation: Situation, mind: Mind) -> Labour:
    heard = _heard(mind)
    plan, reason = _decide(situation, heard, _cover(situation, heard, mind.name), mind)
    return Labour(reason=reason, plan=apportion(plan, 100))


def wants(home: Household) -> Amounts:
    """A preference, discounted by the rounds' worth of it already in store."""
    return {r: p * p / (p + home.holdings[r]) if p else 0.0 for r, p in home.preferences.items()}


def offer(wanted: Amounts, yields: Amounts) -> Amounts:
    """Work on what is wanted, and the more so the better one is at it."""
    return shares({r: want * (yields[r] + LITTLE) for r, want in wanted.items()})


def blend(plans: list[tuple[float, Amounts]]) -> Amounts:
    """The mean of (weight, plan) pairs."""
    if len(plans) == 1:
        return plans[0][1]
    return shares({r: fsum([weight * plan[r] for weight, plan in plans]) for r in plans[0][1]})


def _weigh(best: Amounts, proposed: Mapping[str, Amounts], mind: Mind) -> tuple[Amounts, str]:
    """Weigh my own best plan against each proposal, by my regard for its proposer. Also say how that went."""
    own = 0.5 + mind.desire("provide")
    heed = {other: (0.5 + mind.desire("care")) * max(0.0, 0.25 + mind.regard(other)) for other in proposed}
    said = ""
    if any(heed.values()):
        given = fsum(heed.values())
        most = max(heed, key=heed.__getitem__)
        said = f"; proposals get {given / (own + given):.0%} of the say, {most:.30}'s above all"
    elif heed:
        said = "; I think too little of those who proposed otherwise"
    return blend([(own, best), *((weight, proposed[other]) for other, weight in heed.items())]), said


def _decide(situation: Situation, heard: Heard, cover: Amounts | None, mind: Mind) -> tuple[Amounts, str]:
    best = _useful(situation, heard, cover, mind.name)
    if cover is None:
        reason = f"My needs and skills point to {max(best, key=best.__getitem__):.30}"
    else:
        scarce = min(cover, key=cover.__getitem__)
        reason = f"As plans stand, {scarce:.30} will limit my utility to {cover[scarce]:.2f}"
    plan, said = _weigh(best, heard.proposed, mind)
    return plan, f"{reason}{said}."


def _useful(situation: Situation, heard: Heard, cover: Amounts | None, worker: str) -> Amounts:
    """The plan of a member's that would serve me: the one that it has, with more of what will be scarce.

    Dividing by the cover brings the pool into balance in one step if all do it, so a crowd does not overshoot.
    """
    plan = heard.latest.get(worker) or offer(wants(situation.home), situation.yields[worker])
    if cover is None:
        return plan
    return shares({r: max(share, LITTLE) / cover[r] for r, share in plan.items()})


def _cover(situation: Situation, heard: Heard, me: str) -> Amounts:
    """For each resource, the utility that I could get from it if all kept to the plans that I have heard.

    Whoever has announced nothing is taken to provide for itself.
    """
    home = situation.home
    mine = heard.latest.get(me) or offer(wants(home), situation.yields[me])
    pool = {r: max(share, LITTLE) * (situation.yields[me][r] + LITTLE) for r, share in mine.items()}
    demand = dict(home.preferences)
    for other, plan in heard.latest.items():
        if other == me:
            continue
        yields = situation.yields[other]
        # I cannot see its preferences. Its first offer hints at them, and I trust that hint by half.
        hinted = shares({r: share / (yields[r] + LITTLE) for r, share in heard.first[other].items()})
        for r, share in plan.items():
            pool[r] += share * yields[r]
            demand[r] += (hinted[r] + 1 / len(plan)) / 2
    return {r: home.holdings[r] / p + pool[r] / demand[r] if p else inf for r, p in home.preferences.items()}


def _heard(mind: Mind) -> Heard:
    heard = Heard({}, {}, {})
    for event in mind.events:
        if event.kind != "proposal" or event.actor is None:
            continue
        if event.target == event.actor:
            heard.latest[event.actor] = event.data["plan"]
            heard.first.setdefault(event.actor, event.data["plan"])
        elif event.target == mind.name:
            heard.proposed[event.actor] = event.data["plan"]
    return heard
