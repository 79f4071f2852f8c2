"""The cells of a table of agents or of questions, from a DataFrame or from a CSV file as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.errors import InputError
from careb.logs.cells import labels
from careb.logs.sheets import MISSING, decimal_mark, encoding_of, find_header, folded, to_number

MAX_BYTES = 100_000_000
_TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso"), False),
}
"""A spreadsheet writes these in its user's language."""
_ANSWERS = _TRUTHS | {"yes": True, "no": False}
_CODE = re.compile(r"0\d+")


@dataclass
class Sheet:
    source: str
    rows: list[str]
    """Each row as its user would find it, for messages."""
    columns: list[tuple[str, list[Any]]]
    """Each heading with its cells. An empty cell is None."""
    separator: str | None = None
    """None for a DataFrame, whose cells have their types already."""

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.rows[row]}: {problem}")

    def typed(self, heading: str, cells: list[Any]) -> list[Any]:
        """A column as numbers, or as true and false, if that is what it holds; otherwise as it is."""
        given = {row: cell for row, cell in enumerate(cells) if cell is not None}
        if self.separator is None:
            return cells
        given = {row: cell for row, cell in given.items() if cell.casefold() not in MISSING}
        if not given or any(map(_CODE.fullmatch, given.values())):
            return cells
        if all(cell.casefold() in _ANSWERS for cell in given.values()):
            return [_ANSWERS[given[row].casefold()] if row in given else None for row in range(len(cells))]
        mark = decimal_mark(given.values(), self.separator)
        numbers = {row: n for row, cell in given.items() if (n := _number(cell, mark or ".")) is not None}
        truths = [row for row, cell in given.items() if cell.casefold() in _TRUTHS]
        for kind, fitting in (("numbers", numbers.keys()), ("true and false", set(truths))):
            if len(given) > len(fitting) >= len(given) / 2:
                row = next(row for row in given if row not in fitting)
                raise self.error(
                    row,
                    f"{heading} is {given[row]!r:.60}, in a column of {kind}. "
                    "Correct or empty it; or give a DataFrame, whose text stays text.",
                )
        if len(numbers) < len(given):
            return cells
        if mark is None:
            row = next(row for row, cell in given.items() if decimal_mark([cell], self.separator) is None)
            raise self.error(
                row,
                f"{heading} is {given[row]!r}, which could be thousands or a decimal. "
                "Write thousands with no separator, and a decimal with a fourth digit.",
            )
        return [numbers.get(row) for row in range(len(cells))]


def from_frame(frame: pd.DataFrame) -> Sheet:
    if frame.columns.nlevels > 1:
        raise InputError("The DataFrame's columns have several levels. Join them with dots, as in skills.A.")
    rows = [f"index {label!r}" for label in frame.index.tolist()]
    columns = [(str(heading), column.tolist()) for heading, column in frame.items()]
    if folded(str(frame.index.name)) == "name" and "name" not in [folded(heading) for heading, _ in columns]:
        columns.insert(0, ("name", frame.index.tolist()))
    return Sheet("The DataFrame", rows, [(heading, _tidied(cells)) for heading, cells in columns])


def from_file(path: Path, known: Collection[str], needed: str = "name") -> Sheet:
    """The header is the row with the `needed` heading and most of the `known` ones. Titles may stand above it."""
    text = text_of(path)
    header = find_header(text, lambda names: len(set(names) & set(known)) if needed in names else 0)
    records: list[list[str]] = []
    try:
        # Strictly, or a quotation mark that is never closed would swallow the agents below it.
        lines = io.StringIO(text, newline="")
        for record in csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True):
            records.append(record)
    except csv.Error as error:
        raise InputError(
            f"{path.name}, row {len(records) + 1}: a cell in quotation marks does not end as it should ({error}). "
            "Close the mark at the cell's end, and double any mark inside it."
        ) from None
    headings = records[header.row] if records else []
    body = {n: row for n, row in enumerate(records[header.row + 1 :], header.row + 2) if "".join(row).strip()}
    sheet = Sheet(path.name, [f"row {number}" for number in body], [], header.separator)
    if needed not in header.names:
        sheet.columns = [(heading, [None] * len(body)) for heading in headings if heading.strip()]
        return sheet

    _refuse_ragged(sheet, headings, list(body.values()))
    for place in range(max([len(headings), *map(len, body.values())])):
        heading = "".join(headings[place : place + 1]).strip()
        cells = _tidied(["".join(row[place : place + 1]) for row in body.values()])
        if heading:
            sheet.columns.append((heading, cells))
        elif any(cells) and not (place == 0 and _numbers_rows(cells)):
            row = next(row for row, cell in enumerate(cells) if cell)
            raise sheet.error(row, f"column {place + 1} holds {cells[row]!r:.60} but has no heading. Give it one.")
    return sheet


def text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Read it with pandas, and give the DataFrame.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a CSV file.") from None
    not_text = InputError(f"{path.name} is not CSV text in a known encoding. Save it as CSV UTF-8.")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text.removesuffix("\x1a")


def _refuse_ragged(sheet: Sheet, headings: list[str], rows: list[list[str]]) -> None:
    """Empty cells beyond the header pass only if every row has them. In one row, they mean that its cells slipped."""
    named = max(place for place, heading in enumerate(headings, 1) if heading.strip())
    widest = max(len(headings), min(map(len, rows), default=0))
    for row, cells in enumerate(rows):
        if len(cells) < named:
            fix = f"Add a {sheet.separator!r} for each empty cell."
        elif len(cells) > widest or "".join(cells[len(headings) :]).strip():
            fix = f"Put quotation marks around any cell that holds a {sheet.separator!r}, or add a heading."
        else:
            continue
        raise sheet.error(row, f"the header has {named} cells, and this row has {len(cells)}. {fix}")


def _numbers_rows(cells: list[Any]) -> bool:
    """pandas and R write the rows' numbers first, with no heading."""
    return all(cell and cell.isdecimal() for cell in cells)


def _tidied(cells: list[Any]) -> list[Any]:
    """Plain Python values, and text without the differences that cannot be seen."""
    cells = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
    texts = [re.sub(r"\r\n?", "\n", cell) for cell in cells if isinstance(cell, str)]
    tidy = iter(labels(pd.Series(texts, dtype=object)).tolist() if texts else [])

    def plain(cell: Any) -> Any:
        if isinstance(cell, str):
            return next(tidy) or None
        if pd.api.types.is_scalar(cell) and pd.isna(cell):
            return None
        if hasattr(cell, "isoformat"):  # A run stores its agents as JSON, which has no dates.
            return cell.isoformat()
        return _whole(cell) if isinstance(cell, float) else cell

    return [plain(cell) for cell in cells]


def _number(cell: str, mark: str) -> float | None:
    if re.fullmatch(r"[+-]?\d{1,100}", cell):  # A float would round a long id.
        return int(cell)
    try:
        number = to_number(cell, mark)
    except ValueError:
        return None
    return None if number is None else _whole(float(f"{number:.15g}") if "%" in cell else number)


def _whole(number: float) -> float:
    """A spreadsheet saves 2.0 as 2, and pandas holds 2 as 2.0 beside a gap. All give one agent."""
    return int(number) if number.is_integer() else number
