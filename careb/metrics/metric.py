"""What a world declares of its metrics, propositions and display, and the arithmetic that metrics share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from careb.core.settings import Settings

Array = NDArray[Any]


@dataclass
class Metric:
    """One number about a whole run.

    Attributes:
        value: The number. None, NaN and infinity all become None, which means undefined; never give zero for that.
        meaning: A few words that are printed beside it.
        headline: Whether `careb run` prints it, and a study tests it unless it names other metrics.
    """

    value: Any
    meaning: str = ""
    headline: bool = False

    def __post_init__(self) -> None:
        self.value = float(self.value) if self.value is not None and isfinite(self.value) else None


class Display(Settings):
    """How the viewer shows a world. Each setting names something that the world records, or that its events hold.

    Attributes:
        charts: The columns of the `rounds` table that the first page plots. If empty, the first eight.
        timeline: An agent's measure, or else a key in the data of its events, to show for everyone over all rounds.
            Numbers make a line for each agent, and words a row of coloured cells.
        network: An agent's measure that lists the names of its neighbours. A list holds until it is recorded anew.
        role: An agent's measure as it was first recorded, or else its trait. It marks those for whom it is true, or
            for whom it is another word than most agents have.
        community: The agent's measure that says with whom it sat. It is a label, so it is never averaged. Events with
            this key in their data are shown by community.
        stage: A key in the data of events, whose values divide a round under headings.
        plan: A key in the data of events that holds shares from 0 to 1 by name, which are drawn as a bar. Such an event
            is a proposal if it has a target, and otherwise what its actor did.
        thread: Two keys in the data of events. The first holds a post's id, and the second the id of the post that an
            event answers. Posts are then shown with their answers. Those with no `quote` are counted by their text, and
            the sign of their `benefit` tells likes from dislikes.
        folded: The kinds of event that are too many to read, and are listed only on request.
        shock: A measure, of the society or of agents. The rounds in which it is true of any are marked on the charts.
            `World.measure_meanings` says what it is.

    Example:
        >>> Display(timeline="stance", thread=("id", "parent"), folded=["view"]).timeline
        'stance'
    """

    charts: Sequence[str] = ()
    timeline: str | None = None
    network: str | None = None
    role: str | None = None
    community: str = "community"
    stage: str | None = None
    plan: str | None = None
    thread: tuple[str, str] | None = None
    folded: Sequence[str] = ()
    shock: str | None = None


class Reference(Settings):
    """Published human results, beside which `validate` sets a world's agents when it is given no folder of play.

    Attributes:
        name: What the results call these people.
        credit: A sentence that says where the figures are from.
        measure: What was measured. The world has a metric of this name, which is its mean over the rounds.
        designs: By name, the settings under which people played.
        games: By design, and then by the name of each independent group or site, the measure in each round.
    """

    name: str
    credit: str
    measure: str
    designs: dict[str, dict[str, Any]] = Field(min_length=1)
    games: dict[str, dict[str, Annotated[Sequence[float], Field(min_length=1)]]]

    @model_validator(mode="after")
    def _has_its_designs(self) -> Self:
        if self.games.keys() != self.designs.keys() or not all(self.games.values()):
            raise ValueError("games should have some for each of the designs, and for no other")
        return self


class Evidence(Settings):
    """One statistic that bears on a proposition. A study compares it with the metric NAME_null, or else with zero.

    Attributes:
        metric: The metric's name.
        label: What the table of propositions calls it.
        direction: On which side of its null the proposition puts it: 1 above, -1 below. With 0 it is only shown.
        margin: The smallest excess over the null that is worth calling an effect.
        published: A published figure to show beside it.
    """

    metric: str = Field(kw_only=False)
    label: str = Field(kw_only=False)
    direction: Literal[-1, 0, 1] = 0
    margin: float = Field(default=0, ge=0)
    published: str = ""


class Proposition(Settings):
    """A claim about a world, which `Study(propositions=True)` tests across the runs of each arm.

    Attributes:
        name: The claim, in a few words.
        evidence: Its statistics. It is supported only if all of those with a direction are.
        source: Where the published figures come from.

    Example:
        >>> Proposition("Gifts return", evidence=[Evidence("returned", "share returned", direction=1)]).name
        'Gifts return'
    """

    name: str = Field(kw_only=False)
    evidence: Sequence[Evidence]
    source: str = ""

    @field_validator("evidence")
    @classmethod
    def _decides(cls, evidence: Sequence[Evidence]) -> Sequence[Evidence]:
        if not any(one.direction for one in evidence):
            raise ValueError("nothing in it could decide the proposition; give one piece a direction")
        return tuple(evidence)


def mean(values: Any) -> float:
    """Give the mean of the values that are not missing, or NaN if all are.

    Args:
        values: Numbers, among which None and NaN count as missing.

    Example:
        >>> from careb.metrics import mean
        >>> mean([1, None, 3])
        2.0
    """
    known = np.asarray(values, dtype=float)
    known = known[~np.isnan(known)]
    return float(known.mean()) if known.size else np.nan


def ratio(part: Any, whole: Any) -> Any:
    """Divide, giving NaN where the whole is zero.

    Args:
        part: The numerator, as a number or an array.
        whole: The denominator, as a number or an array.

    Example:
        >>> from careb.metrics import ratio
        >>> ratio([1, 1], [4, 0]).tolist()
        [0.25, nan]
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(whole, 0), np.nan, np.divide(part, whole))


def cosine(a: Array, b: Array) -> Any:
    """Give the cosine of the angle between two vectors, or NaN if either is zero.

    Args:
        a: A numpy vector, or an array of vectors along its last axis.
        b: The vector or vectors to compare it with.
    """
    return ratio((a * b).sum(axis=-1), np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))


def gini(values: Any) -> float:
    """Give the Gini coefficient: 0 when all are equal, and (n - 1) / n when one has everything.

    It is NaN if any value is negative, or if all are zero.

    Args:
        values: What each one has.

    Example:
        >>> from careb.metrics import gini
        >>> gini([0, 0, 0, 8])
        0.75
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    n = len(ordered)
    if not n or ordered[0] < 0:
        return np.nan
    return float(ratio((2 * np.arange(1, n + 1) - n - 1) @ ordered, n * ordered.sum()))


def shuffles(values: Array, draws: int, rng: np.random.Generator, *strata: Array) -> Iterator[Array]:
    """Yield `draws` permutations of the values, each among the rows that are alike in all the strata."""
    groups = np.zeros(len(values), dtype=np.int64)
    for stratum in strata:
        groups = groups * len(values) + np.unique(stratum, return_inverse=True)[1]
    groups = np.unique(groups, return_inverse=True)[1]
    places = np.argsort(np.argsort(groups, kind="stable"))
    for _ in range(draws):
        yield values[np.argsort(groups + rng.random(len(values)))[places]]
