"""Least squares with round effects, and the paper's models of authority and of ties."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from careb.metrics.metric import Array

_STATUS = ("cumulative_utility", "closeness_score", "family")
# The first four are the steps of the paper's Table 24, where `coordination` stands in for its undefined conformity.
# The last two are its Table 25, which adds the product of closeness and family.
AUTHORITY_MODELS = {
    "base": _STATUS,
    "+ conformity": (*_STATUS, "coordination"),
    "+ proposals": (*_STATUS, "coordination", "proposal_intensity"),
    "full": (*_STATUS, "coordination", "proposal_intensity", "communication"),
    "interaction": _STATUS,
    "interaction + behaviour": (*_STATUS, "proposal_intensity", "communication"),
}


class Fit(NamedTuple):
    """Whatever the data cannot determine is NaN."""

    slopes: dict[str, float]
    r_squared: float
    observations: int


def authority_model(name: str, agent_rounds: Mapping[str, Array]) -> Fit:
    """Besides the table's own columns, it needs `family`: whether the agent has one."""
    terms = {term: agent_rounds[term] for term in AUTHORITY_MODELS[name]}
    product = ("closeness_score", "family") if name.startswith("interaction") else None
    return regress(agent_rounds["authority"], terms, agent_rounds["round"], dummies=["family"], product=product)


def tie_model(pairs: pd.DataFrame, measure: str, given_before: bool) -> Fit:
    """The new tie on one measure of the pair, as in the paper's Table 20. It needs the column `same_family`."""
    names = [measure, "same_family", *(["closeness_before"] if given_before else [])]
    table = pairs.reindex(columns=["round", "level", "closeness_after", *names]).astype(float)
    # Where no level was given, nothing could have moved the tie.
    outcome = table["closeness_after"].where(table["level"].notna()).to_numpy()
    terms = {name: table[name].to_numpy() for name in names}
    rounds = table["round"].to_numpy(int)
    return regress(outcome, terms, rounds, dummies=["same_family"], product=(measure, "same_family"))


def regress(
    outcome: Array,
    terms: Mapping[str, Array],
    rounds: Array,
    dummies: Collection[str] = (),
    product: tuple[str, str] | None = None,
) -> Fit:
    """OLS on the complete rows, with all but the `dummies` z-scored. The `product` of two terms is named "a × b".

    Subtracting each round's mean gives the same coefficients as a dummy for each round, and is quick enough to shuffle.
    """
    names = [*terms, *([" × ".join(product)] if product else [])]
    slopes = dict.fromkeys(names, np.nan)
    data = np.array([outcome, *terms.values()], dtype=float)
    known = ~np.isnan(data).any(axis=0)
    data, rounds = data[:, known], rounds[known]
    if len(rounds) < 3 or data[0].std() < 1e-12:
        return Fit(slopes, np.nan, len(rounds))

    columns = {name: row if name in dummies else _z_scores(row) for name, row in zip(terms, data[1:], strict=True)}
    if product:
        columns[names[-1]] = columns[product[0]] * columns[product[1]]
    y = _within(_z_scores(data[0]), rounds)
    columns = {name: _within(column, rounds) for name, column in columns.items()}
    columns = {name: column for name, column in columns.items() if column.std() >= 1e-9}
    x = np.array(list(columns.values())).reshape(len(columns), len(y)).T

    solution, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-9)
    for place, name in enumerate(columns):
        spanned_by_others = rank < len(columns) and np.linalg.matrix_rank(np.delete(x, place, axis=1), 1e-9) == rank
        if not spanned_by_others:
            slopes[name] = float(solution[place])
    # The outcome's variance is 1, and the round effects count towards the fit, as they do in the paper.
    return Fit(slopes, float(1 - ((y - x @ solution) ** 2).mean()), len(y))


def _z_scores(values: Array) -> Array:
    spread = values.std()
    return (values - values.mean()) / spread if spread >= 1e-12 else np.zeros_like(values)


def _within(values: Array, rounds: Array) -> Array:
    centred: Array = values - np.bincount(rounds, values)[rounds] / np.bincount(rounds)[rounds]
    return centred


def coefficient(outcome: Array, predictors: list[Array], rounds: Array, product: bool = False) -> float:
    """With every variable z-scored, dummies too: the first predictor's slope, or that of the first two's `product`."""
    terms = {str(number): values for number, values in enumerate(predictors)}
    slopes = regress(outcome, terms, rounds, product=("0", "1") if product else None).slopes
    return slopes["0 × 1" if product else "0"]
