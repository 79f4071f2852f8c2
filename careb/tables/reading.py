"""Reads a user's tables: delimited text, workbooks, Parquet, SQLite and DataFrames.

`read_table` gives the one table that has certain columns. It knows where each row stands in the file, and refuses a row
that it cannot read. `tables_in` gives whatever tables a file holds, at any size, and counts such rows instead.
"""

import csv
import difflib
import io
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.errors import InputError, missing_extra
from careb.tables.cells import MISSING, decimal_mark, folded, plain, to_number
from careb.tables.delimited import Score, bare_shape, find_header, lines_of, read_rows, records, shape_of
from careb.tables.files import MAX_ROWS, File, files_in

MAX_BYTES = 100_000_000
_TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso"), False),
}
"""A spreadsheet writes these in its user's language."""
_ANSWERS = _TRUTHS | {"yes": True, "no": False}
_CODE = re.compile(r"0\d+")
_TABLES = (
    "select name from sqlite_master"
    " where type = 'table' and rootpage > 0 and name not like 'sqlite_%' and sql not like 'create virtual%'"
)
_COMPUTED_ON_READING = 2


@dataclass
class Table:
    """A table as its source holds it."""

    name: str
    headings: list[str]
    """With no header they are "1", "2" and so on."""
    load: Callable[[], pd.DataFrame]
    """Gives the rows, so that a table of no interest is never parsed."""
    separator: str | None = None
    """That of a text file or a sheet, whose cells are all text. None where cells have types of their own."""
    headerless: bool = False
    above: str = ""
    """The comments and titles above the rows of a table with no header."""
    lines: Mapping[int, int] = field(default_factory=dict)
    """From `read_table`, the line of the file on which each row starts. A cell may hold several lines."""

    @classmethod
    def of(cls, name: str, rows: pd.DataFrame) -> "Table":
        return cls(name, [str(heading) for heading in rows.columns], lambda: rows)

    @cached_property
    def names(self) -> list[str]:
        """The headings, as `folded` gives them."""
        return [folded(heading) for heading in self.headings]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The columns are `names`. From `read_table`, the index is each row's number as a spreadsheet shows it."""
        return self.load().set_axis(self.names, axis=1)

    def with_rows(self, rows: pd.DataFrame) -> "Table":
        """Other rows from the same file, numbered afresh."""
        rows = rows.reset_index(drop=True)
        return replace(self, headings=list(rows.columns), load=lambda: rows, lines={})

    def has(self, *names: str) -> bool:
        return set(names) <= set(self.names)

    def column(self, name: str) -> pd.Series:
        if self.names.count(folded(name)) > 1:
            raise InputError(f"Two columns are named {name!r}. Rename one of them.")
        return self.rows.iloc[:, self.names.index(folded(name))]

    def place(self, row: Any) -> str:
        """Where the user finds the row that has this label in the index of `rows`."""
        if not self.lines:
            return f"index {row!r}"
        return f"row {row}" if self.lines[row] == row else f"row {row} (line {self.lines[row]})"

    def error(self, row: Any, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place(row)}: {problem}")

    def cells(self, position: int) -> list[Any]:
        """A column as plain Python values, with None for an empty cell."""
        return [plain(cell) for cell in self.rows.iloc[:, position].tolist()]

    def values(self, position: int) -> list[Any]:
        """Likewise, but text becomes numbers, or true and false, if that is what the column holds."""
        cells, heading, rows = self.cells(position), self.headings[position], self.rows.index.tolist()
        if self.separator is None:
            return cells
        given = {row: cell for row, cell in zip(rows, cells, strict=True) if cell and cell.casefold() not in MISSING}
        if not given or any(map(_CODE.fullmatch, given.values())):
            return cells
        if all(cell.casefold() in _ANSWERS for cell in given.values()):
            return [_ANSWERS[given[row].casefold()] if row in given else None for row in rows]
        mark = decimal_mark(given.values(), self.separator)
        numbers = {row: n for row, cell in given.items() if (n := _number(cell, mark or ".")) is not None}
        truths = {row for row, cell in given.items() if cell.casefold() in _TRUTHS}
        for kind, fitting in (("numbers", numbers.keys()), ("true and false", truths)):
            if len(given) > len(fitting) >= len(given) / 2:
                row = next(row for row in given if row not in fitting)
                fix = "Correct or empty it; or give a DataFrame, whose text stays text."
                raise self.error(row, f"{heading} is {given[row]!r:.60}, in a column of {kind}. {fix}")
        if len(numbers) < len(given):
            return cells
        if mark is None:
            row = next(row for row, cell in given.items() if decimal_mark([cell], self.separator) is None)
            fix = "Write thousands with no separator, and a decimal with a fourth digit."
            raise self.error(row, f"{heading} is {given[row]!r}, which could be thousands or a decimal. {fix}")
        return [numbers.get(row) for row in rows]


def read_table(
    source: Path | pd.DataFrame,
    required: Collection[str],
    optional: Collection[str] = (),
    *,
    strict: bool = True,
    max_bytes: int = MAX_BYTES,
) -> Table:
    """The table that has the required columns, without its blank rows.

    Args:
        source: A file, which may be packed or hold several sheets, or a DataFrame.
        required: Headings that it must have. Case, spaces, hyphens and underscores do not matter.
        optional: Other likely headings, which help to tell the header from titles above it.
        strict: Whether to refuse short rows, stray quotation marks or bytes, and cells under no heading.
        max_bytes: The largest file to read.
    """
    needed, known = set(map(folded, required)), set(map(folded, (*required, *optional)))

    def score(names: list[str]) -> int:
        return len(known.intersection(names)) if needed.intersection(names) else 0

    if isinstance(source, pd.DataFrame):
        found = [_frame_table(source, needed)]
    else:
        found = []
        for file in _files(source, max_bytes):
            for table in _stored_tables(file) or _text_table(file, score, strict, max_bytes):
                found.append(table)
                if table.has(*needed):
                    _ = table.rows  # While the file is open.
    if not found:
        raise InputError(f"{source} is empty. Save the table as CSV or xlsx.")
    if len(fitting := [table.name for table in found if table.has(*needed)]) > 1:
        sheets, columns = " and ".join(fitting[:5]), " and ".join(map(repr, required))
        raise InputError(f"{sheets} each have {columns}. Save the one to read on its own.")
    table = max(found, key=lambda table: len(needed.intersection(table.names)))
    for name in required:
        if not table.has(folded(name)):
            near = "".join(f" Did you mean {one!r}?" for one in difflib.get_close_matches(name, table.headings, n=1))
            headings = ", ".join(filter(None, table.headings))
            raise InputError(
                f"{table.name} has no column headed {name!r}.{near} Add one, or rename one of these: {headings:.500}."
            )
    return _headed(table) if strict and table.separator else table


def read_text(path: Path) -> str:
    """A text file that is no table."""
    return "\n".join(map(_text, _files(path, MAX_BYTES)))


def tables_in(file: File, score: Score, dropped: Counter[str]) -> Iterator[Table]:
    """Each table of a file, with or without a header. Its rows can be loaded only until the next is asked for."""
    if stored := _stored_tables(file):
        yield from stored
    elif file.head.strip():
        file.check_text()
        shape = shape_of(file.head, score)
        load, above = partial(read_rows, file, shape, dropped), "".join(lines_of(file.head)[: shape.skip])
        yield Table(file.name, shape.names, load, shape.separator, shape.headerless, above)


def bare_table(file: File) -> Table:
    """Every row of a text file, with any titles and header among them."""
    file.check_text()
    shape = bare_shape(file.head)
    return Table(file.name, shape.names, partial(read_rows, file, shape, Counter()), shape.separator, headerless=True)


def _files(path: Path, max_bytes: int) -> Iterator[File]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a CSV file or a workbook.")
    for file in files_in(path):
        if file.size > max_bytes:
            raise _too_large(file.name, f"{max_bytes // 10**6} MB")
        yield file


def _too_large(name: str, limit: str) -> InputError:
    return InputError(f"{name} has over {limit}. Keep only the rows and columns that are needed.")


def _text(file: File, strict: bool = True) -> str:
    file.check_text()
    with suppress(UnicodeError), file.open(-1, "strict" if strict else "replace", newline="") as stream:
        text = stream.read().rstrip("\x1a")
        if not (strict and "\0" in text):
            return text
    raise InputError(f"{file.name} is not text in a known encoding. Save it as CSV UTF-8.")


def _text_table(file: File, score: Score, strict: bool, max_bytes: int) -> Iterator[Table]:
    """Split by the csv module, since pandas tells neither a row's line nor whether it is short."""
    if not (text := _text(file, strict)).strip():
        return
    header = find_header(text, score)
    headings: list[str] = []
    body: dict[int, list[str]] = {}
    lines: dict[int, int] = {}
    reader, row, line = records(text, header.separator, strict=strict and score(header.names) > 0), 1, 1
    try:
        for cells in reader:
            if reader.line_num == header.skip:
                headings = [cell.strip() for cell in cells]
            elif reader.line_num > header.skip and "".join(cells).strip():
                body[row], lines[row] = cells, line
            if len(body) > MAX_ROWS or len(body) * len(headings) > max_bytes:
                raise _too_large(file.name, f"{MAX_ROWS:,} rows or {max_bytes:,} cells")
            row, line = row + 1, reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file.name}, row {row}: a cell in quotation marks does not end as it should ({error}). "
            "Close the mark at the cell's end, and double any mark inside it."
        ) from None

    def load() -> pd.DataFrame:
        _check_widths(table, body, strict)
        even = [cells[: len(headings)] + [""] * (len(headings) - len(cells)) for cells in body.values()]
        return pd.DataFrame(even, index=list(body), columns=range(len(headings)), dtype=object)

    table = Table(file.name, headings, load, header.separator, lines=lines)
    yield table


def _check_widths(table: Table, body: dict[int, list[str]], strict: bool) -> None:
    """Empty cells beyond the header pass if every row has them. In one row, they mean that its cells slipped."""
    width = len(table.headings)
    named = max(place for place, heading in enumerate(table.headings, 1) if heading)
    widest = max(width, min(map(len, body.values()), default=0))
    for row, cells in body.items():
        if strict and len(cells) < named:
            fix = f"Add a {table.separator!r} for each empty cell."
        elif (strict and len(cells) > widest) or "".join(cells[width:]).strip():
            fix = f"Put quotation marks around any cell that holds a {table.separator!r}, or add a heading."
        else:
            continue
        raise table.error(row, f"the header has {named} cells, and this row has {len(cells)}. {fix}")


def _headed(table: Table) -> Table:
    """Without the columns that have no heading. They must be empty, or the row numbers that pandas and R write."""
    for at in (at for at, heading in enumerate(table.headings) if not heading):
        cells = table.cells(at)
        if any(cells) and not (at == 0 and all(cell and cell.isdecimal() for cell in cells)):
            row, cell = next((row, cell) for row, cell in zip(table.rows.index, cells, strict=True) if cell)
            raise table.error(row, f"column {at + 1} holds {cell!r:.60} but has no heading. Give it one.")
    rows = table.rows.loc[:, list(map(bool, table.headings))]
    return replace(table, headings=list(filter(None, table.headings)), load=lambda: rows)


def _number(cell: str, mark: str) -> Any:
    if re.fullmatch(r"[+-]?\d{1,100}", cell):  # A float would round a long id.
        return int(cell)
    with suppress(ValueError):
        number = to_number(cell, mark)
        return plain(float(f"{number:.15g}") if "%" in cell else number)
    return None


def _frame_table(frame: pd.DataFrame, needed: set[str]) -> Table:
    if frame.columns.nlevels > 1:
        raise InputError("The DataFrame's columns have several levels. Join them with dots, as in skills.A.")
    if folded(str(frame.index.name)) in needed - {folded(str(heading)) for heading in frame.columns}:
        frame = frame.reset_index().set_axis(frame.index)
    return Table.of("The DataFrame", frame)


def _stored_tables(file: File) -> Iterator[Table] | None:
    """None for a file that is in none of the binary formats."""
    magic = file.peek(16)
    return next((read(file) for start, read in _BINARY_FORMATS.items() if magic.startswith(start)), None)


def _parquet(file: File) -> Iterator[Table]:
    try:
        arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise missing_extra("parquet", f"Reading {file.name}") from None
    try:
        stored = parquet.ParquetFile(file.random_access())
        rows = stored.read().flatten().to_pandas(integer_object_nulls=True, ignore_metadata=True)
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is damaged or cut short: {error}") from None
    # A nested author{name} becomes author_name, as in JSON.
    rows.columns = [name if name in stored.schema_arrow.names else name.replace(".", "_") for name in rows.columns]
    yield Table.of(file.name, rows)


def _sqlite(file: File) -> Iterator[Table]:
    """Only stored tables. Views, virtual tables and computed columns would run the file's own SQL."""

    def load(query: str) -> pd.DataFrame:
        try:
            rows = database.execute(query)
            return pd.DataFrame(rows.fetchall(), columns=[column[0] for column in rows.description], dtype=object)
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the database {file.name}: {error}.") from None

    on_disk = isinstance(file.stream, io.BufferedReader)
    address = f"{Path(file.stream.name).resolve().as_uri()}?mode=ro" if on_disk else ":memory:"
    with closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("pragma trusted_schema = off")
        if not on_disk:
            content = bytearray(file.peek())
            content[18:20] = b"\x01\x01"  # A database in memory cannot be in write-ahead mode.
            database.deserialize(content)
        database.text_factory = lambda text: text.decode(errors="replace")
        for table in load(_TABLES)["name"]:
            columns = load(f"pragma table_xinfo({_quoted(table)})")
            stored = columns["name"][columns["hidden"] != _COMPUTED_ON_READING].tolist()
            query = f"select {', '.join(map(_quoted, stored))} from {_quoted(table)} not indexed"
            yield Table(f"table {table} of the database", stored, partial(load, query))


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


_BINARY_FORMATS = {b"PAR1": _parquet, b"SQLite format 3\x00": _sqlite}
