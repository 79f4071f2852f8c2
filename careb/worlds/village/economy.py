"""Production, redistribution and consumption. No model is involved."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum, log1p

Amounts = dict[str, float]


@dataclass
class Household:
    """One agent's economic state, by resource."""

    preferences: Amounts
    skills: Amounts
    holdings: Amounts
    utility: float | None = None
    output: Amounts = field(default_factory=dict)
    received: Amounts = field(default_factory=dict)
    total_utility: float = 0.0
    outcome: Mapping[str, object] = field(default_factory=dict)
    """What its community made and received, from the sharing until the next round begins."""


def shares(weights: Mapping[str, float]) -> Amounts:
    """Scale weights to sum to one; all zero is an even split."""
    total = fsum(weights.values())
    return {resource: weight / total if total else 1 / len(weights) for resource, weight in weights.items()}


def departure(plan: Amounts, others: Sequence[Amounts]) -> float:
    """The share of labour by which a plan lies outside the range of these others, resource by resource."""
    ranges = {r: [other[r] for other in others] for r in plan}
    return fsum([max(0.0, min(ranges[r]) - share, share - max(ranges[r])) for r, share in plan.items()]) / 2


def service(plan: Amounts, preferences: Amounts) -> float:
    """How well a plan serves someone's preferences: 0 for an even split, capped at 1, and -1 if it is useless."""
    return min(1.0, len(plan) * fsum([share * preferences[resource] for resource, share in plan.items()]) - 1)


def yields(skills: Amounts, productivity: Amounts) -> Amounts:
    """What a whole round's work would make of each resource."""
    return {r: rate * log1p(skills[r]) for r, rate in productivity.items()}


def shortest_of(home: Household) -> list[str]:
    """The resources whose stock limits its utility. There are none if all do so alike."""
    supports = {r: round(home.holdings[r] / wanted, 9) for r, wanted in home.preferences.items() if wanted > 0}
    least = [r for r, utility in supports.items() if utility == min(supports.values())]
    return least if len(least) < len(home.preferences) else []


def work_and_share(
    households: Sequence[Household], labour: Iterable[Amounts], productivity: Amounts, share_unwanted: bool
) -> None:
    """Work, pool and share, in one community."""
    for home, plan in zip(households, labour, strict=True):
        home.output = {r: rate * plan[r] * log1p(home.skills[r]) for r, rate in productivity.items()}
        home.skills = {r: skill + plan[r] for r, skill in home.skills.items()}
        home.received = {}
    for r in productivity:
        pool = fsum([home.output[r] for home in households])
        demand = fsum([home.preferences[r] for home in households])
        for home in households:
            unwanted = pool / len(households) if share_unwanted else home.output[r]
            home.received[r] = pool * (home.preferences[r] / demand) if demand else unwanted


def consume(home: Household) -> None:
    stock = {r: held + home.received[r] for r, held in home.holdings.items()}
    home.utility = min(stock[r] / wanted for r, wanted in home.preferences.items() if wanted > 0)
    home.total_utility += home.utility
    home.holdings = {r: max(0.0, held - home.utility * home.preferences[r]) for r, held in stock.items()}
