"""Paired inference on a table of the user's own."""

import csv
import re
from dataclasses import asdict
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from careb.analysis.totals import Row, summary_lines
from careb.core.errors import InputError, unknown
from careb.core.records import Record
from careb.logs import sheets
from careb.logs.archives import files_in
from careb.logs.formats.unknown import check_text
from careb.stats.paired import paired

MAX_BYTES, MAX_PAIRS = 50_000_000, 10_000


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
    summary_rows: int
    labelled_rows: int


def compare(table: Any, baseline: str, treatment: str, *, decimal: str | None = None) -> Comparison:
    """Test the difference between two columns of your own table, in which each row is one pair.

    In a file, a row labelled Total, Average, SD or the like is left out if its numbers really are that summary of the
    rows above it. Otherwise it is a pair like any other.

    Args:
        table: The path of a CSV file or an xlsx workbook, or a DataFrame. Of a workbook's sheets, the one that has
            both columns is read.
        baseline: The name of the column to subtract.
        treatment: The name of the column to subtract it from.
        decimal: The file's decimal mark, "." or ",". Needed only where a number such as 1.200 could be either kind.

    Returns:
        A dict, whose keys are also attributes: the mean difference with its interval and tests, and the rows left out.

    Raises:
        InputError: The table cannot be read, lacks a column, or has fewer than two pairs.

    Example:
        >>> compare({"before": [1, 2, 3], "after": [2, 4, 6]}, "before", "after").mean
        2.0
    """
    if sheets.folded(baseline) == sheets.folded(treatment):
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
    result = paired(np.where(np.isclose(after, before, rtol=1e-12, atol=0), 0.0, after - before))
    if result.n < 2:
        raise InputError(f"Only {result.n} of the rows have a number in both columns. A comparison needs two or more.")
    return Comparison(**asdict(result), summary_rows=skipped, labelled_rows=kept)


def _columns(frame: Any, *names: str) -> Any:
    for name in names:
        if name not in frame:
            raise unknown("column", name, map(str, frame))
    try:
        return np.column_stack([np.asarray(frame[name], dtype=float) for name in names])
    except (TypeError, ValueError) as error:
        raise InputError(f"Both columns should hold numbers ({error}).") from None


def _read(path: Path, baseline: str, treatment: str, decimal: str | None) -> tuple[list[list[float | None]], int, int]:
    """The pairs; and of the rows labelled as totals or means, how many were left out and how many kept."""
    name, text, header = _sheet(path, baseline, treatment)
    rows = _rows(name, text, header, [baseline, treatment])
    plain = [row for row in rows if not row.statistic]
    summaries: set[int] = set()
    if len(plain) < len(rows):
        summaries = summary_lines(rows, decimal or _mark(name, plain, header.separator))
    rows = [row for row in rows if row.line not in summaries]
    mark = decimal or _mark(name, rows, header.separator)
    pairs = [[_number(cell, mark, row.line, name) for cell in row.cells] for row in rows]
    return pairs, len(summaries), len(rows) - len(plain)


def _sheet(path: Path, *columns: str) -> tuple[str, str, sheets.Header]:
    """The name, text and header of the file, or of the one sheet of a workbook that has both columns."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a CSV file or a workbook.")
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise _too_large(str(path))
    wanted = set(map(sheets.folded, columns))
    found = []
    for name, stream in files_in(path):
        check_text(name, stream)
        if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise _too_large(name)
        if (text := data.decode(sheets.encoding_of(data), errors="replace").rstrip("\x1a")).strip():
            found.append((name, text, sheets.find_header(text, lambda names: len(wanted.intersection(names)))))
    if not found:
        raise InputError(f"{path} is empty. Save the table as CSV or xlsx.")
    if len(fitting := [name for name, _, header in found if wanted <= set(header.names)]) > 1:
        raise InputError(f"{' and '.join(fitting[:5])} each have both columns. Save the one to compare on its own.")
    name, text, header = max(found, key=lambda sheet: len(wanted.intersection(sheet[2].names)))
    for column in columns:
        if sheets.folded(column) not in header.names:
            raise unknown("column", column, filter(None, header.names))
    return name, text, header


def _rows(name: str, text: str, header: sheets.Header, names: list[str]) -> list[Row]:
    columns, wanted = [sheets.position(header.names, name) for name in names], set(map(sheets.folded, names))
    reader, rows = sheets.rows_of(text, header.separator), []
    try:
        for number, row in enumerate(reader):
            filled = [cell.strip() for cell in row if cell.strip()]
            if number <= header.row or not filled or wanted <= set(map(sheets.folded, row)):
                continue
            if any(cell.strip() for cell in row[len(header.names) :]):
                raise InputError(
                    f"Line {reader.line_num} of {name} has more cells than the header. "
                    "If its numbers hold commas, save the table with semicolons."
                )
            if len(filled) > 1 or re.search(r"^[^a-zA-Z]*\d[^a-zA-Z]*$", filled[0]):  # A lone phrase is a footnote.
                rows.append(Row(reader.line_num, filled[0], [row[at] if at < len(row) else "" for at in columns]))
            if len(rows) > 2 * MAX_PAIRS:  # The rest may be summaries, but not so many.
                raise _too_long()
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of {name} is not CSV ({error}). Look for an open quote.") from None
    return rows


def _mark(name: str, rows: list[Row], separator: str) -> str:
    if mark := sheets.decimal_mark((cell for row in rows for cell in row.cells), separator):
        return mark
    line, cell = next((row.line, cell) for row in rows for cell in row.cells if re.search(r"\d[.,]\d", cell))
    raise InputError(f"In line {line} of {name}, {cell!r} could be thousands or a decimal. Give --decimal , or .")


def _number(cell: str, mark: str, line: int, name: str) -> float | None:
    try:
        value = sheets.to_number(cell, mark)
        if value is None or (isfinite(value) and abs(value) < 1e150):
            return value
    except ValueError:
        pass
    raise InputError(f"In line {line} of {name}, {cell[:40]!r} is not a number like 1{mark}5. Correct or empty it.")


def _too_large(name: str) -> InputError:
    return InputError(f"{name} is over {MAX_BYTES // 10**6} MB. Keep one row for each pair.")


def _too_long() -> InputError:
    return InputError(f"The table has over {MAX_PAIRS:,} rows. A row should be a whole run: average within runs first.")
