"""Paired inference on a table of the user's own."""

import csv
import re
from dataclasses import asdict
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from careb.core import sheets
from careb.core.errors import InputError, unknown
from careb.stats.paired import paired

MAX_BYTES, MAX_PAIRS = 50_000_000, 10_000
_SUMMARY = re.compile(
    r"(grand |sub)?(total|sum|summe|gesamt|mean|average|avg|median|sd|stdev|mittelwert)s?:?", re.IGNORECASE
)


def compare(table: Any, baseline: str, treatment: str, *, decimal: str | None = None) -> dict[str, Any]:
    """Treatment minus baseline over the rows of a CSV file or a DataFrame, each row being one pair."""
    if sheets.folded(baseline) == sheets.folded(treatment):
        raise InputError(f"The baseline and the treatment are both {baseline!r}. Name two different columns.")
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is {decimal!r}. Give a point or a comma.")
    if isinstance(table, str | Path):
        pairs, skipped = _read(Path(table), baseline, treatment, decimal)
    else:
        pairs, skipped = _columns(table, baseline, treatment), 0
    if len(pairs) > MAX_PAIRS:
        raise InputError(
            f"The table has over {MAX_PAIRS:,} rows. A row should be a whole run: average within runs first."
        )
    before, after = np.array(pairs, dtype=float).reshape(-1, 2).T
    result = paired(np.where(np.isclose(after, before, rtol=1e-12, atol=0), 0.0, after - before))
    if result.n < 2:
        raise InputError(f"Only {result.n} of the rows have a number in both columns. A comparison needs two or more.")
    return asdict(result) | {"summary_rows": skipped}


def _columns(frame: Any, *names: str) -> Any:
    for name in names:
        if name not in frame:
            raise unknown("column", name, map(str, frame))
    try:
        return np.column_stack([np.asarray(frame[name], dtype=float) for name in names])
    except (TypeError, ValueError) as error:
        raise InputError(f"Both columns should hold numbers ({error}).") from None


def _read(path: Path, baseline: str, treatment: str, decimal: str | None) -> tuple[list[list[float | None]], int]:
    """The pairs, and how many rows of totals or means were left out."""
    text = _text(path)
    wanted = {sheets.folded(baseline), sheets.folded(treatment)}
    header = sheets.find_header(text, lambda names: len(wanted.intersection(names)))
    for name in (baseline, treatment):
        if sheets.folded(name) not in header.names:
            raise unknown("column", name, filter(None, header.names))
    columns = [sheets.position(header.names, name) for name in (baseline, treatment)]

    cells: dict[int, list[str]] = {}
    reader, skipped = sheets.rows_of(text, header.separator), 0
    try:
        for number, row in enumerate(reader):
            filled = [cell.strip() for cell in row if cell.strip()]
            if number <= header.row or not filled or wanted <= set(map(sheets.folded, row)):
                continue
            if _SUMMARY.fullmatch(filled[0]):
                skipped += 1
            elif any(cell.strip() for cell in row[len(header.names) :]):
                raise InputError(
                    f"Line {reader.line_num} of {path.name} has more cells than the header. "
                    "If its numbers hold commas, save the table with semicolons."
                )
            elif len(filled) > 1 or re.search(r"^[^a-zA-Z]*\d[^a-zA-Z]*$", filled[0]):  # A lone phrase is a footnote.
                cells[reader.line_num] = [row[column] if column < len(row) else "" for column in columns]
            if len(cells) > MAX_PAIRS:
                break
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} of {path.name} is not CSV ({error}). Look for an open quote."
        ) from None

    mark = decimal or sheets.decimal_mark((cell for row in cells.values() for cell in row), header.separator)
    if mark is None:
        line, cell = next((line, cell) for line, row in cells.items() for cell in row if re.search(r"\d[.,]\d", cell))
        raise InputError(
            f"In line {line} of {path.name}, {cell!r} could be thousands or a decimal. Give --decimal , or ."
        )
    return [[_number(cell, mark, line, path) for cell in row] for line, row in cells.items()], skipped


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Keep one row for each pair.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    text = data.decode(sheets.encoding_of(data), errors="replace").rstrip("\x1a")
    if "\0" in text or not text.strip():
        raise InputError(f"{path} is {'not a text file' if text.strip() else 'empty'}. Save the table as CSV.")
    return text


def _number(cell: str, mark: str, line: int, path: Path) -> float | None:
    try:
        value = sheets.to_number(cell, mark)
        if value is None or (isfinite(value) and abs(value) < 1e150):
            return value
    except ValueError:
        pass
    raise InputError(
        f"In line {line} of {path.name}, {cell[:40]!r} is not a number like 1{mark}5. Correct or empty it."
    )
