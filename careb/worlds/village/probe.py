"""A test of whether a model can follow the village's guided wording. No other shows holdings when labour is asked."""

from collections.abc import Mapping
from typing import NamedTuple

from careb.core.agent import Agent

_RESOURCES = ("A", "B", "C")
CHANCE = 1 / len(_RESOURCES)


class Case(NamedTuple):
    """A lone agent who has plenty of all but one resource, and so gains only by making that one."""

    agent: Agent
    lacks: str

    def is_solved_by(self, plan: Mapping[str, int]) -> bool:
        return all(plan[self.lacks] > share for resource, share in plan.items() if resource != self.lacks)


def cases() -> list[Case]:
    """Each resource is lacking thrice: with nothing to distract, with another preferred, and with skill at another."""
    found: list[Case] = []
    for place, lacks in enumerate(_RESOURCES):
        decoy = _RESOURCES[(place + 1) % len(_RESOURCES)]
        for preferred, skill in ((1, 2), (2, 2), (1, 6)):
            traits = {
                "holdings": {resource: 0 if resource == lacks else 5 for resource in _RESOURCES},
                "preferences": {resource: preferred if resource == decoy else 1 for resource in _RESOURCES},
                "skills": {resource: skill if resource == decoy else 2 for resource in _RESOURCES},
            }
            found.append(Case(Agent(f"Ash{len(found) + 1}", traits=traits), lacks))
    return found
