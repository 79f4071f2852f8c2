"""A survey's respondents as agents, and the seats that each seed fills with a draw of them.

A run's job holds only those who were drawn, so its file needs no survey and gives away nobody else.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import Field

from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.core.seeds import stream

WEIGHT, FACTS, RESPONDENT = "survey_weight", "facts", "respondent"
"""The traits that hold an agent's weight in a mean, its facts by column, and its id or row in the survey."""
Columns = Mapping[str, Sequence[Any]]


class Survey:
    """The chosen columns, with None for a gap. `persona` holds what is told, and `facts` the same for analysis."""

    def __init__(
        self, ids: Sequence[Any], persona: Columns, facts: Columns, traits: Columns, weights: Sequence[float] | None
    ) -> None:
        self.ids, self.persona, self.facts, self.traits, self.weights = ids, persona, facts, traits, weights
        digest = hashlib.sha256(ascii([[*persona], [*facts], [*traits]]).encode())
        for column in (ids, *persona.values(), *facts.values(), *traits.values(), weights):
            digest.update(ascii(column).encode())
        self.digest = digest.hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Survey) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"{len(self.ids):,} respondents{', by weight' * (self.weights is not None)} (hash {self.digest})"

    def fields(self, row: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """One respondent's persona and traits."""

        def filled(columns: Columns) -> dict[str, Any]:
            return {name: cells[row] for name, cells in columns.items() if cells[row] is not None}

        return filled(self.persona), {RESPONDENT: self.ids[row], FACTS: filled(self.facts), **filled(self.traits)}


class Seat(Agent):
    """An agent whose persona and traits come from the respondent whom the run's seed draws.

    Attributes:
        survey: Those to draw from. None where a file is loaded only for its code, and the survey is not at hand.
        draw: The name and the size of the draw. Arms that share these share their respondents.
        place: Which of those who are drawn takes this seat.
    """

    survey: Survey | None
    draw: tuple[str, int]
    place: int = Field(ge=0)


def lacks_survey(agents: Sequence[Agent]) -> bool:
    return any(isinstance(agent, Seat) and agent.survey is None for agent in agents)


def seated(agents: Sequence[Agent], seed: int) -> list[Agent]:
    """The agents, with a respondent in each seat."""
    return [_respondent_in(agent, seed) if isinstance(agent, Seat) else agent for agent in agents]


def _respondent_in(seat: Seat, seed: int) -> Agent:
    if seat.survey is None:
        raise InputError("A new run needs the survey's file, which is not there. Put it back.")
    if isinstance(seat.persona, str) and seat.persona:
        raise InputError(f"{seat.name} is drawn from a survey, whose facts are its persona. Give more facts as a dict.")
    persona, traits = seat.survey.fields(_drawn(seat.survey, *seat.draw, seed)[seat.place])
    own = {name: getattr(seat, name) for name in Agent.model_fields}
    # No weight goes with it. The draw has used that, and a mean must not count it twice.
    traits |= {"drawn_from": repr(seat.survey), **seat.traits}
    own.update(persona=persona | dict(seat.persona or {}), traits=traits)
    return Agent(**own)


@lru_cache(maxsize=16)
def _drawn(survey: Survey, name: str, size: int, seed: int) -> list[int]:
    """Rows, by systematic sampling in a random order (Madow 1949).

    Each comes `size` times its share of the weight on average, and never more often than that number rounded up.
    Drawing one by one without replacement would favour light respondents, and with it would repeat people needlessly.
    """
    rng = stream(seed, 0, name, "survey")
    order = np.array(rng.sample(range(len(survey.ids)), len(survey.ids)))
    weights = np.ones(len(order)) if survey.weights is None else np.array(survey.weights, dtype=float)[order]
    ends = np.cumsum(weights / weights.max())
    points = (rng.random() + np.arange(size)) * ends[-1] / size
    return rng.sample(order[np.searchsorted(ends[:-1], points, side="right")].tolist(), size)
