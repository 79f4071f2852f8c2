"""Reads a user's tables: delimited text, workbooks, SPSS, Stata, Parquet, SQLite and DataFrames.

`read_table` gives the one table that has certain columns. It knows where each row stands in the file, and refuses a row
that it cannot read. `tables_in` gives whatever tables a file holds, at any size, and counts such rows instead.
"""

import csv
import difflib
import io
import re
import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib import import_module
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from careb.core.errors import InputError, missing_extra
from careb.tables.cells import GAPS, GAPS_OR_WORDS, MISSING, decimal_mark, folded, plain, to_number
from careb.tables.delimited import (
    Score,
    bare_shape,
    find_header,
    lines_of,
    quotes_words,
    read_rows,
    records,
    shape_of,
    without_gaps,
)
from careb.tables.files import MAX_ROWS, File, files_in

MAX_BYTES = 100_000_000
MAX_SURVEY_CELLS = 20_000_000
_TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso"), False),
}
"""A spreadsheet writes these in its user's language."""
YES_OR_NO = _TRUTHS | {"yes": True, "no": False}
_CODE = re.compile(r"0\d+")
_MISSING = MISSING - {"none"}
"""As an answer to "How many?", None is no gap."""
_BOXES = re.compile(r"[1-9]\d?(?:[,;| ] ?[1-9]\d?)*")
_TOTAL = re.compile(
    r"(?:grand )?(?:totals?|totale|totaal|sum|summe|gesamt|average|mean|итого|合计|合計)[.:]?", re.IGNORECASE
)
_RESPONSE_ID = re.compile(r"R_[0-9A-Za-z]{15}")
_SECOND_HEADER = {"Response ID", "ResponseID", "Start Date", "Recorded Date", "Open-Ended Response"}
"""What Qualtrics and SurveyMonkey write in the row under the headings."""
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
    labels: Mapping[str, str] = field(default_factory=dict)
    """The question or description of each column that has one, by its entry in `names`."""
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    """Likewise, the words that a column's codes stand for. The codes are as `cells` gives them."""
    marks_gaps: bool = False
    """Whether the file has a way of its own to write a gap, so that any NA in `rows` is a word."""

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
        """A column as plain Python values, with None for a gap."""
        column = self.rows.iloc[:, position]
        if self.separator is None and not pd.api.types.is_numeric_dtype(
            column
        ):  # Its cells may be lists, which have no hash.
            return [plain(cell) for cell in column.tolist()]
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        cells = [plain(cell) for cell in distinct.tolist()]
        if self.separator is not None:
            cells = [None if cell in GAPS else cell for cell in cells]
        if self.separator is not None and not self.marks_gaps and self.names[position] not in ("name", "text"):
            given = [cell for cell in cells if cell and cell.casefold() not in _MISSING]
            if given and all(cell.casefold() in YES_OR_NO or _is_figure(cell) for cell in given):
                cells = [cell if cell and cell.casefold() not in _MISSING else None for cell in cells]
            elif mark := next((cell for cell in cells if cell in GAPS_OR_WORDS), None):
                raise self.error(
                    column.index[codes == cells.index(mark)][0],
                    f"{self.headings[position]} is {mark}, which could be a gap or a word. Empty each gap (in R, write "
                    f'the file with na = ""). Spell out each word, or write it as "{mark}" in a CSV file.',
                )
        return [cells[code] for code in codes.tolist()]

    def values(self, position: int) -> list[Any]:
        """Likewise, but text becomes numbers, or true and false, if that is what the column holds."""
        cells = self.cells(position)
        if self.separator is None:
            return cells

        def refusal(cell: str, problem: str) -> InputError:
            return self.error(
                self.rows.index[cells.index(cell)], f"{self.headings[position]} is {cell!r:.60}, {problem}"
            )

        given = Counter({cell: n for cell, n in Counter(cells).items() if cell and cell.casefold() not in _MISSING})
        if not given or any(map(_CODE.fullmatch, given)):
            return cells
        if all(cell.casefold() in YES_OR_NO for cell in given):
            return [YES_OR_NO[cell.casefold()] if cell in given else None for cell in cells]
        if all(map(_BOXES.fullmatch, given)) and (lists := [cell for cell in given if not cell.isdecimal()]):
            # Qualtrics writes decimals with a point.
            if self.labels or not all(re.fullmatch(r"\d+,\d+", cell) for cell in lists):
                return cells
            if _could_be_boxes(lists, self.separator):
                fix = "Write decimals with a point, or put a space after the comma in a list."
                raise refusal(lists[0], f"which could be a decimal or a list of ticked boxes. {fix}")
        mark = decimal_mark(given, self.separator)
        numbers = {cell: n for cell in given if (n := _number(cell, mark or ".")) is not None}
        truths = {cell for cell in given if cell.casefold() in _TRUTHS}
        for kind, fitting in (("numbers", numbers.keys()), ("true and false", truths)):
            if given.total() > sum(given[cell] for cell in fitting) >= given.total() / 2:
                fix = "Correct or empty it; or give a DataFrame, whose text stays text."
                raise refusal(next(cell for cell in given if cell not in fitting), f"in a column of {kind}. {fix}")
        if len(numbers) < len(given):
            return cells
        if mark is None:
            doubtful = next(cell for cell in given if decimal_mark([cell], self.separator) is None)
            fix = "Write thousands with no separator, and a decimal with a fourth digit."
            raise refusal(doubtful, f"which could be thousands or a decimal. {fix}")
        return [numbers.get(cell) for cell in cells]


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
        strict: Whether to refuse short rows, stray quotation marks or bytes, cells under no heading, and totals.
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
    if not (strict and table.separator):
        return _below_questions(table)
    table = _below_questions(_headed(table))
    _refuse_totals(table)
    return table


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
    if marks_gaps := quotes_words(text, header):
        text = without_gaps(text, header.separator)
    headings: list[str] = []
    body: dict[int, list[str]] = {}
    lines: dict[int, int] = {}
    reader, row, line = records(text, header.separator, strict=strict and score(header.names) > 0), 1, 1
    try:
        for cells in reader:
            if reader.line_num == header.skip:
                headings = [cell.strip() for cell in cells]
            elif reader.line_num > header.skip and "".join(cells).strip():
                body[row], lines[row] = list(map(sys.intern, cells)), line  # Most answers recur.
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

    table = Table(file.name, headings, load, header.separator, lines=lines, marks_gaps=marks_gaps)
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


def _below_questions(table: Table) -> Table:
    """Qualtrics puts each column's question under its heading, and in a CSV file a row of its own ids under that."""
    top = [[str(plain(cell) or "") for cell in row] for row in table.rows.head(2).to_numpy(object).tolist()]
    ids = [at for at, row in enumerate(top) if any(cell.startswith('{"ImportId":') for cell in row)]
    if ids:
        extra = ids[0] + 1
    elif len(top) == 2 and not table.has("question") and _is_second_header(*top):
        extra = 1
    else:
        return table
    worded = ids != [0] and "Open-Ended Response" not in top[0]
    questions = {name: text for name, text in zip(table.names, top[0], strict=True) if text and worded}
    rows = table.rows.iloc[extra:]
    return replace(table, load=lambda: rows, labels=questions, marks_gaps=True)


def _is_second_header(row: list[str], below: list[str]) -> bool:
    """By its words or, in other languages, by standing above a response's id with no figure of its own."""
    above_id = any(
        _RESPONSE_ID.fullmatch(cell) and not top.startswith("R_") for top, cell in zip(row, below, strict=True)
    )
    return bool(_SECOND_HEADER.intersection(row)) or (above_id and not any(map(_is_figure, row)))


def _refuse_totals(table: Table) -> None:
    """A first or last row of figures that is called a total, or that is the sum of the other rows."""
    for at in (-1, 0) if len(table.rows) > 1 else ():
        cells = {place: plain(cell) for place, cell in enumerate(table.rows.iloc[at]) if plain(cell)}
        figures = [place for place, cell in cells.items() if _is_figure(cell)]
        words = [cell for place, cell in cells.items() if place not in figures and cell.casefold() not in MISSING]
        label = words[0] if words else ""
        named = bool(_TOTAL.fullmatch(label))
        plainly = named and at == -1 and len(words) == 1 and (figures or table.has("name"))
        # Two or three small numbers often add up to the next by chance.
        sums = figures and (named or at == -1) and all(_is_sum(table, at, one, 2 if named else 4) for one in figures)
        if plainly or sums:
            fix = "Remove it, or move it among the other rows if it is one of them."
            raise table.error(table.rows.index[at], f"{label or 'this'!r:.60} looks like a row of totals. {fix}")


def _is_sum(table: Table, at: int, position: int, fewest: int) -> bool:
    with suppress(InputError, TypeError):  # The column is not one of numbers.
        values = table.values(position)
        total = values.pop(at)
        parts = list(filter(None, values))
        return len(parts) >= fewest and min(parts) > 0 and isclose(total, sum(parts))
    return False


def _could_be_boxes(lists: list[str], separator: str) -> bool:
    """Boxes are listed in order. Where semicolons separate, commas are decimal, but 1.1 is seldom written 1,10."""
    pairs = [[int(box) for box in cell.split(",")] for cell in lists]
    return all(a < b for a, b in pairs) and (separator != ";" or any(b % 10 == 0 for _, b in pairs))


def _is_figure(cell: str) -> bool:
    return _number(cell, ".") is not None or _number(cell, ",") is not None or bool(re.match(r"\d{4}-\d\d-\d\d", cell))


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
    return next((read(file) for start, read in _BINARY_FORMATS.items() if re.match(start, magic)), None)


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


def _survey(reader: str, file: File) -> Iterator[Table]:
    """An SPSS or Stata file. The values that it declares missing become gaps."""
    try:
        library = import_module("pyreadstat")
    except ImportError:
        raise missing_extra("survey", f"Reading {file.name}") from None
    read = getattr(library, reader)
    try:
        about = read(io.BytesIO(content := file.peek()), metadataonly=True)[1]
        most = min(MAX_ROWS, MAX_SURVEY_CELLS // max(about.number_columns, 1))
        # Some programs do not state the number of rows.
        if (about.number_rows or 0) > most or len(rows := read(io.BytesIO(content), row_limit=most + 1)[0]) > most:
            raise _too_large(file.name, f"{MAX_ROWS:,} rows or {MAX_SURVEY_CELLS:,} cells")
    except (library.ReadstatError, library.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {file.name}: {error}. Save it again, or as CSV.") from None
    for heading, kind in about.readstat_variable_types.items():
        if kind == "float" and rows[heading].dtype == float:  # Stata's 0.1 would widen to 0.10000000149.
            rows[heading] = rows[heading].to_numpy("float32").astype(str).astype(float)
    rows.index += 1
    yield replace(
        Table.of(file.name, rows),
        lines={row: row for row in rows.index},
        labels={folded(heading): text for heading, text in about.column_names_to_labels.items() if text},
        value_labels={
            folded(heading): {plain(code): text for code, text in codes.items()}
            for heading, codes in about.variable_value_labels.items()
        },
    )


def _sqlite(file: File) -> Iterator[Table]:
    """Only stored tables. Views, virtual tables and computed columns would run the file's own SQL."""

    def load(query: str) -> pd.DataFrame:
        try:
            rows = database.execute(query)
            return pd.DataFrame(rows.fetchall(), columns=[column[0] for column in rows.description], dtype=object)
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the database {file.name}: {error}.") from None

    with _address_of(file) as address, closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("pragma trusted_schema = off")
        database.text_factory = lambda text: text.decode(errors="replace")
        for table in load(_TABLES)["name"]:
            columns = load(f"pragma table_xinfo({_quoted(table)})")
            stored = columns["name"][columns["hidden"] != _COMPUTED_ON_READING].tolist()
            query = f"select {', '.join(map(_quoted, stored))} from {_quoted(table)} not indexed"
            yield Table(f"table {table} of the database", stored, partial(load, query))


@contextmanager
def _address_of(file: File) -> Iterator[str]:
    """A database from an archive is copied to disk, since SQLite takes none of over 2 GiB from memory."""
    if isinstance(file.stream, io.BufferedReader):
        yield f"{Path(file.stream.name).resolve().as_uri()}?mode=ro"
        return
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "database")).open("wb") as copy:
            file.stream.seek(0)
            shutil.copyfileobj(file.stream, copy)
        yield f"{path.as_uri()}?mode=ro&immutable=1"


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


_BINARY_FORMATS: dict[bytes, Callable[[File], Iterator[Table]]] = {
    rb"PAR1": _parquet,
    rb"SQLite format 3\0": _sqlite,
    rb"\$FL[23]@": partial(_survey, "read_sav"),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": partial(_survey, "read_dta"),  # Before Stata 13, a version's number.
}
