"""The chances that a rule gives each value of an answer, in place of one draw."""

import random
from collections.abc import Callable, Mapping
from math import fsum, isfinite
from typing import Any

from careb.core.errors import InputError
from careb.core.formula import Formula


class Distribution:
    """Stands for one value in the dict that a rule returns. A run draws from it, and `validate` scores it exactly.

    Args:
        weights: A weight of 0 or more for each value. They need not add up to 1.

    Attributes:
        chances: The probability of each value that can be drawn.

    Example:
        >>> from careb import Distribution
        >>> Distribution({"cooperate": 3, "defect": 1}).chances
        {'cooperate': 0.75, 'defect': 0.25}
    """

    __slots__ = ("chances",)

    def __init__(self, weights: Mapping[Any, float]) -> None:
        try:
            total = fsum(weights.values())
            usable = isfinite(total) and total > 0 and min(weights.values()) >= 0
        except (AttributeError, TypeError, ValueError):
            usable = False
        if not usable:
            raise InputError(f"A Distribution is given {weights!r:.60}. Give a dict of weights from 0 up, not all 0.")
        self.chances: dict[Any, float] = {value: weight / total for value, weight in weights.items() if weight}

    def draw(self, rng: random.Random) -> Any:
        """One value.

        Args:
            rng: The source of chance.
        """
        return rng.choices(list(self.chances), list(self.chances.values()))[0]

    def __repr__(self) -> str:
        return f"Distribution({self.chances})"


def resolved(answer: Any, choose: Callable[[Distribution | Formula], Any]) -> Any:
    """What a rule returned, with a value chosen for each distribution or formula in it."""
    if type(answer) is dict:
        return {key: resolved(value, choose) for key, value in answer.items()}
    return choose(answer) if type(answer) in (Distribution, Formula) else answer
