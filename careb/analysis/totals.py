"""Rows of totals and means in a user's table, told from data whose label only looks like one."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from math import isfinite
from typing import Any

import numpy as np

from careb.logs import sheets

_STATISTICS: dict[str, Callable[[Any], list[float]]] = {
    "total|sum|summe|gesamt": lambda values: [values.sum()],
    "mean|average|avg|mittelwert": lambda values: [values.mean()],
    "median": lambda values: [np.median(values)],
    r"sd|std|st(?:d\.? ?)?dev|standard deviation": lambda values: [values.std(ddof=1), values.std()],
    "se|sem|standard error": lambda values: [values.std(ddof=1) / len(values) ** 0.5],
    "min|minimum": lambda values: [values.min()],
    "max|maximum": lambda values: [values.max()],
    "n|count": lambda values: [len(values)],
}


@dataclass(frozen=True)
class Row:
    line: int
    label: str
    """Its first cell that is not empty."""
    cells: list[str]
    """Those that are compared."""

    @property
    def statistic(self) -> str | None:
        """The one that its label names."""
        label = self.label.casefold()
        return next((key for key in _STATISTICS if re.fullmatch(f"(?:grand |sub-?)?(?:{key})s?[.:]?", label)), None)


def summary_lines(rows: list[Row], mark: str) -> set[int]:
    """The labelled rows whose numbers are that statistic of the rows above: of them all, or of the last block."""
    values = np.array([[_value(cell, mark) for cell in row.cells] for row in rows]).reshape(len(rows), 2)
    # A sheet sums its exact values, and shows them rounded.
    rounding = np.array([[_rounding(cell, mark, whole=False) for cell in row.cells] for row in rows]).reshape(-1, 2)
    labelled = np.array([row.statistic is not None for row in rows], dtype=bool)
    last_plain = int(max(np.flatnonzero(~labelled), default=-1))
    data, block_start = np.ones(len(rows), dtype=bool), 0
    summaries: list[int] = []
    levels: set[str] = set()
    for at in np.flatnonzero(labelled).tolist():
        row = rows[at]
        if row.label in levels:
            continue
        if summaries and data[at - 1]:
            block_start = summaries[-1] + 1
        above = np.flatnonzero(data[:at])
        blocks = [above, above[above >= block_start]] if len(above) else [np.flatnonzero(~labelled)]
        if any(_summarises(row, values[block], rounding[block], at > last_plain) for block in blocks):
            summaries.append(at)
            data[at] = False
        else:
            # The label marks data, as in low, average and high, so any earlier match was chance.
            levels.add(row.label)
            data[[other for other in summaries if rows[other].label == row.label]] = True
            summaries = [other for other in summaries if not data[other]]
    return {rows[at].line for at in summaries}


def _summarises(row: Row, values: Any, rounding: Any, at_end: bool) -> bool:
    """A cell with no number, such as a formula or 1.5 ± 0.2, could not be part of a pair anyway."""
    statistic = row.statistic or ""
    for cell, column, slack in zip(row.cells, values.T, rounding.T, strict=True):
        readings = {mark: _value(cell, mark) for mark in ".," if isfinite(_value(cell, mark))}
        known = column[np.isfinite(column)]
        if not readings:
            continue
        if len(known) < 2:
            return False
        # Rounding errors partly cancel.
        inherited = 2 * np.sqrt((slack**2).sum()) / (1 if statistic.startswith("total") else len(known))
        if not any(
            abs(shown - right) <= _rounding(cell, mark, at_end) + inherited + 1e-9 * abs(right)
            for mark, shown in readings.items()
            for right in _STATISTICS[statistic](known)
        ):
            return False
    return True


def _value(cell: str, mark: str) -> float:
    with suppress(ValueError):
        if (value := sheets.to_number(cell, mark)) is not None and abs(value) < 1e150:
            return value
    return float("nan")


def _rounding(cell: str, mark: str, whole: bool) -> float:
    """Half a unit of the last digit shown. Among the data, a whole number is taken as exact."""
    if not isfinite(_value(cell, mark)):
        return 0.0
    digits = re.sub(rf"[^\deE+{mark}-]", "", cell).replace(mark, ".")
    with suppress(ArithmeticError):
        if (exponent := int(Decimal(digits).as_tuple().exponent)) or whole or "%" in cell:
            return 10.0**exponent / (200 if "%" in cell else 2)
    return 0.0
