"""Paired inference on a table of the user's own."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from careb.core.errors import InputError, unknown
from careb.core.records import Record
from careb.stats.paired import paired
from careb.stats.verdicts import Sample, contrast_verdicts, set_aside
from careb.tables.cells import MISSING, decimal_mark, folded, texts, to_number
from careb.tables.reading import Table, read_table

MAX_BYTES, MAX_PAIRS = 50_000_000, 10_000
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


class Comparison(Record):
    """The treatment minus the baseline, over the pairs of a table.

    Attributes:
        n: How many pairs were used.
        dropped: How many pairs were incomplete.
        mean: The mean difference.
        low: The lower end of its 95% interval.
        high: The upper end.
        p: The two-sided p of the sign-flip test.
        p_sign: The two-sided p of the sign test.
        sd: The standard deviation of the differences.
        verdict: What a study with this one contrast would say: "higher", "lower" or "unclear"; or "withheld", if over
            a tenth of the pairs are incomplete, or if those that are could undo it.
        set_aside: The verdict is about the mean without this share of all possible pairs, those that go most against
            it, since so few pairs could miss them.
        summary_rows: How many rows were left out as totals, means or the like.
        labelled_rows: How many rows were labelled like those, but kept.
    """

    n: int
    dropped: int
    mean: float
    low: float
    high: float
    p: float
    p_sign: float
    sd: float
    verdict: str
    set_aside: float
    summary_rows: int
    labelled_rows: int


def compare(table: Any, baseline: str, treatment: str, *, decimal: str | None = None) -> Comparison:
    """Test the difference between two columns of your own table, in which each row is one pair.

    In a file, a row labelled Total, Average, SD or the like is left out if its numbers really are that summary of the
    rows above it. Otherwise it is a pair like any other.

    Args:
        table: The path of a CSV file or an xlsx workbook, or a DataFrame. Of a workbook's sheets, the one that has
            both columns is read. It may have up to 10,000 pairs and 50 MB.
        baseline: The name of the column to subtract.
        treatment: The name of the column to subtract it from.
        decimal: The file's decimal mark, "." or ",". Needed only where a number such as 1.200 could be either kind.

    Returns:
        A dict, whose keys are also attributes: the difference, its interval, tests and verdict, and the rows left out.

    Raises:
        InputError: The table cannot be read, lacks a column, or has fewer than two pairs.

    Example:
        >>> compare({"before": [1, 2, 3], "after": [2, 4, 6]}, "before", "after").mean
        2.0
    """
    if folded(baseline) == folded(treatment):
        raise InputError(f"The baseline and the treatment are both {baseline!r}. Name two different columns.")
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is {decimal!r}. Give a point or a comma.")
    if isinstance(table, str | Path):
        pairs, skipped, kept = _read(Path(table), baseline, treatment, decimal)
    else:
        pairs, skipped, kept = _columns(table, baseline, treatment), 0, 0
    if len(pairs) > MAX_PAIRS:
        raise _too_long()
    before, after = np.array(pairs, dtype=float).reshape(-1, 2).T
    differences = np.where(np.isclose(after, before, rtol=1e-12, atol=0), 0.0, after - before)
    result = paired(differences)
    if result.n < 2:
        raise InputError(f"Only {result.n} of the rows have a number in both columns. A comparison needs two or more.")
    [verdict] = contrast_verdicts([Sample(differences, result)])
    aside = set_aside(result.n, result.dropped)
    return Comparison(**asdict(result), verdict=verdict, set_aside=aside, summary_rows=skipped, labelled_rows=kept)


def _columns(frame: Any, *names: str) -> Any:
    for name in names:
        if name not in frame:
            raise unknown("column", name, map(str, frame))
    try:
        return np.column_stack([np.asarray(frame[name], dtype=float) for name in names])
    except (TypeError, ValueError) as error:
        raise InputError(f"Both columns should hold numbers ({error}).") from None


@dataclass(frozen=True)
class _Row:
    number: int
    label: str
    """Its first cell that is not empty."""
    cells: list[str]
    """Those that are compared."""

    @property
    def statistic(self) -> str | None:
        """The one that its label names."""
        label = self.label.casefold()
        return next((key for key in _STATISTICS if re.fullmatch(f"(?:grand |sub-?)?(?:{key})s?[.:]?", label)), None)


def _read(path: Path, baseline: str, treatment: str, decimal: str | None) -> tuple[list[list[float]], int, int]:
    """The pairs; and of the rows labelled as totals or means, how many were left out and how many kept."""
    table = read_table(path, [baseline, treatment], strict=False, max_bytes=MAX_BYTES)
    rows = _rows(table, baseline, treatment)
    plain = [row for row in rows if not row.statistic]
    summaries = _summaries(rows, decimal or _mark(table, plain)) if len(plain) < len(rows) else set()
    rows = [row for row in rows if row.number not in summaries]
    mark = decimal or _mark(table, rows)
    pairs = [[_value(cell, mark) for cell in row.cells] for row in rows]
    for row, pair in zip(rows, pairs, strict=True):
        for cell, value in zip(row.cells, pair, strict=True):
            if not isfinite(value) and cell.strip().casefold() not in MISSING:
                raise table.error(row.number, f"{cell[:40]!r} is not a number like 1{mark}5. Correct or empty it.")
    return pairs, len(summaries), len(rows) - len(plain)


def _rows(table: Table, *names: str) -> list[_Row]:
    """Without repeated headers and footnotes."""
    wanted, rows = set(map(folded, names)), []
    compared = zip(*(texts(table.column(name)) for name in names), strict=True)
    for (number, *cells), pair in zip(table.rows.itertuples(name=None), compared, strict=True):
        filled = [text for cell in cells if (text := str(cell).strip())]
        footnote = len(filled) < 2 and not re.fullmatch(r"[^a-zA-Z\d]*\d[^a-zA-Z]*", "".join(filled))
        if not footnote and not wanted <= set(map(folded, filled)):
            rows.append(_Row(number, filled[0], list(pair)))
        if len(rows) > 2 * MAX_PAIRS:  # The rest may be summaries, but not so many.
            raise _too_long()
    return rows


def _mark(table: Table, rows: list[_Row]) -> str:
    if mark := decimal_mark((cell for row in rows for cell in row.cells), table.separator):
        return mark
    number, cell = next((row.number, cell) for row in rows for cell in row.cells if re.search(r"\d[.,]\d", cell))
    raise table.error(number, f"{cell!r} could be thousands or a decimal. Give --decimal , or .")


def _too_long() -> InputError:
    return InputError(f"The table has over {MAX_PAIRS:,} rows. A row should be a whole run: average within runs first.")


def _summaries(rows: list[_Row], mark: str) -> set[int]:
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
    return {rows[at].number for at in summaries}


def _summarises(row: _Row, values: Any, rounding: Any, at_end: bool) -> bool:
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
        if (value := to_number(cell, mark)) is not None and abs(value) < 1e150:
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
