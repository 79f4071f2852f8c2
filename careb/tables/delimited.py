"""Text files of rows: CSV as spreadsheets save it, TSV, and the space-separated lists of network science.

The header is found by the names that the caller expects. A sniffer that lacks them, such as DuckDB's, takes a title for
the header, and skips the rows above one that has a cell too many.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

import pandas as pd

from careb.core.errors import InputError
from careb.tables.cells import GAPS_OR_WORDS, MISSING, filled, folded, rows_where
from careb.tables.files import HEAD, File

MAX_ROWS_ABOVE_HEADER = 100
SEPARATORS = (",", ";", "\t", "|")
SPACES = r"\s+"
_FIGURE = re.compile(r"[+−-]?[.,]?\d(?:[\d.,:/+_\s'-]|[tz]\b|t\d|e[+-]?\d|[ap]m|utc)*", re.IGNORECASE)
"""A number, a date or a time."""
_NEVER_QUOTED = (*GAPS_OR_WORDS, "TRUE", "FALSE", "Inf")
Score = Callable[[list[str]], int]
"""How much a row's folded cells look like the header."""


@dataclass(frozen=True)
class Shape:
    """Where a file's rows are, and how they are split."""

    separator: str
    skip: int
    """Lines above the first row of data."""
    names: list[str]
    headed: bool = False
    """Whether the last line skipped is the whole header."""
    comment: str = ""
    """The pattern that starts a comment line, in the kinds of file that have them."""
    headerless: bool = False


def records(text: str, separator: str, *, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _split(line: str, separator: str) -> list[str]:
    return line.split() if separator == SPACES else next(records(line, separator), [])


def lines_of(head: str) -> list[str]:
    return list(islice(io.StringIO(head, newline=""), MAX_ROWS_ABOVE_HEADER + 1))


def _cell(pattern: str, separator: str) -> str:
    """The pattern as a whole cell. It comes first, so that a search can skip to it."""
    edge = re.escape(separator) + r"\r\n"
    return "|".join(rf"{one}(?<![^{edge}]{one})(?![^{edge}])" for one in map(pattern.format, GAPS_OR_WORDS))


def quotes_words(text: str, shape: Shape) -> bool:
    """Whether a file tells the word "NA" from the gap NA, as R does: it quotes that word, or else all words."""
    separator = " " if shape.separator == SPACES else shape.separator
    if re.search(_cell('"{}"', separator), text):
        return True
    top = "".join(lines_of(text[:HEAD])[max(shape.skip - 1, 0) : -1] or lines_of(text[:HEAD]))
    bare = re.split(rf"[{re.escape(separator)}\r\n]", re.sub(r'"[^"]*(?:"|$)', "", top))
    return top.startswith('"') and not any(re.match(r"[^\W\d]", cell) and cell not in _NEVER_QUOTED for cell in bare)


def without_gaps(text: str, separator: str) -> str:
    """Empties each NA that has no quotation marks."""
    separator = " " if separator == SPACES else separator
    gap = _cell("{}", separator)
    if not re.search(gap, text):
        return text
    quoted = rf'"(?<![^{re.escape(separator)}\r\n ]")[^"]*(?:""[^"]*)*"'
    return re.sub(f"{quoted}|{gap}", lambda found: found[0] if found[0].startswith('"') else '""', text)


def find_header(text: str, score: Score) -> Shape:
    """The first row that scores highest (the widest, if none scores), under the best separator."""

    def rank(header: Shape) -> tuple[int, int]:
        return score(header.names), sum(map(bool, header.names))

    def best_under(separator: str) -> Shape:
        reader, rows = records(text, separator), [Shape(separator, 0, [])]
        with suppress(csv.Error):
            for cells in islice(reader, MAX_ROWS_ABOVE_HEADER + 1):
                one_line = reader.line_num == rows[-1].skip + 1
                rows.append(Shape(separator, reader.line_num, list(map(folded, cells)), headed=one_line))
        first = max(rows, key=lambda header: score(header.names))
        return first if score(first.names) else max(rows, key=rank)

    return max(map(best_under, SEPARATORS), key=rank)


def shape_of(head: str, score: Score) -> Shape:
    """A header that we know; else regular rows, with or without a header that we do not know."""
    header = find_header(head, lambda names: score(_uncommented(names)))
    headed = replace(header, names=_uncommented(header.names))
    lines = lines_of(head)
    # Not every # starts a comment: there are hashtags, and a spreadsheet's #N/A.
    hashtags = any(re.search(r"[\s,;|]#(?!N/A)\w", line) for line in lines if not re.match(r"#\s|%|//", line))
    comment = r'[ \t]*"?(?:#\s|%|//)' if hashtags else r'[ \t]*"?(?:#(?!N/A|[A-Z/0]+[!?])|%|//)'
    if _is_header(headed, lines, score):
        # Elsewhere such a line may be a heading inside a post.
        listing = headed.names != header.names and not {"text", "content", "body"} & set(headed.names)
        return replace(headed, headed=False, comment=comment) if listing else headed
    for number, line in enumerate(lines):
        spaced = Shape(SPACES, number + 1, [folded(cell) for cell in line.lstrip("#% ").split()])
        if score(spaced.names) >= len(spaced.names) - 2 and _is_header(spaced, lines, score):
            return replace(spaced, comment=comment)
    return _regular_rows(lines, comment, score) or (headed if score(headed.names) else Shape(",", 0, []))


def bare_shape(head: str) -> Shape:
    """Every line as a row of at least two cells. Names may hold spaces, so those separate only if nothing else does."""
    widths = {mark: [len(_split(line, mark)) for line in lines_of(head)] for mark in (*SEPARATORS, SPACES)}
    separator = max(widths, key=lambda mark: sum(n >= 2 for n in widths[mark]) * (0.4 if mark == SPACES else 1))
    return Shape(separator, 0, [str(at + 1) for at in range(max([2, *widths[separator]]))], headerless=True)


def _uncommented(names: list[str]) -> list[str]:
    return [names[0].lstrip("#%_") or names[0], *names[1:]] if names else []


def _is_header(shape: Shape, lines: list[str], score: Score) -> bool:
    """Agents may be called i, j or user, and a comment may say "from user to user"."""
    if score(shape.names) < 2 or (score(shape.names) == 2 and any(map(_FIGURE.fullmatch, shape.names))):
        return False
    rows = [[folded(cell) for cell in _split(line, shape.separator)] for line in lines]
    if shape.separator == SPACES or "".join(lines[shape.skip - 1 : shape.skip]).startswith(("#", "%")):
        below = [row for row in rows[shape.skip :] if row and not row[0].startswith(("#", "%"))]
        if below and all(len(row) != len(shape.names) for row in below):
            return False
    cells = {cell for row in rows if _uncommented(row) != shape.names and len(row) == len(shape.names) for cell in row}
    return not set(shape.names) <= cells


def _regular_rows(lines: list[str], comment: str, score: Score) -> Shape | None:
    data = {at: line for at, line in enumerate(lines) if line.strip(" \t\r\n,;|") and not re.match(comment, line)}
    separator, width = _separator(list(data.values()))
    rows = {at: [cell.strip() for cell in _split(line, separator)] for at, line in data.items()}
    first = next((at for at, row in rows.items() if not _is_title(row, width)), None)
    if width < 2 or first is None:
        return None
    top, below = rows[first], [row for at, row in rows.items() if at > first]
    if _heads_figures(top, below):
        return Shape(separator, first + 1, [folded(cell) for cell in top])
    if not below and score([folded(cell) for cell in top]):
        return None
    return Shape(separator, first, [str(at + 1) for at in range(width)], comment=comment, headerless=True)


def _heads_figures(top: list[str], below: list[list[str]]) -> bool:
    """Whether the columns of figures have words at the top, more often than not."""
    balance = 0
    for column, cell in enumerate(top):
        figures = sum(bool(_FIGURE.fullmatch(row[column])) for row in below if column < len(row))
        if figures > 0.9 * len(below) and cell.casefold() not in MISSING:
            balance += -1 if _FIGURE.fullmatch(cell) else 1
    return balance > 0


def _is_title(row: list[str], width: int) -> bool:
    cells = list(filter(None, row))
    return len(cells) < 2 or (len(row) != width and not all(map(_FIGURE.fullmatch, cells)))


def _separator(lines: list[str]) -> tuple[str, int]:
    """The separator that gives most lines one width, and that width; 0 if there is none."""
    widths = {}
    for separator in (*reversed(SEPARATORS), SPACES):
        for width, count in Counter(len(_split(line, separator)) for line in lines).most_common(1):
            if width >= 2 and 2 * count >= len(lines):
                widths[separator] = width
    decimal_commas = not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines)
    if decimal_commas and widths.get(SPACES, 0) > widths.get(",", 0):
        widths.pop(",", None)
    return next(iter(widths.items()), (",", 0))


def read_rows(file: File, shape: Shape, dropped: Counter[str]) -> pd.DataFrame:
    """Every cell as text, since 007 and NA are names that an agent may have. Rows that are too long are counted."""
    parse = partial(_parse, file, shape, HEAD, "strict")
    try:
        frame, skipped = parse()
    except UnicodeDecodeError:
        parse = partial(_parse, file, shape, -1, "replace")
        frame, skipped = parse()
    if quotes_words(file.head, shape) and any(frame[at].isin(GAPS_OR_WORDS).any() for at in frame):
        frame, skipped = parse(gaps=True)  # pandas does not say which cells were quoted.
    long = filled(frame.pop(len(shape.names)))
    dropped["rows with more cells than the header"] += skipped + int(long.sum())
    blank = ~filled(frame[0])
    for column in frame:
        blank[blank] = ~filled(frame[column][blank].str.strip())
    return rows_where(frame, ~(long | blank))


def _parse(file: File, shape: Shape, sample: int, errors: str, *, gaps: bool = False) -> tuple[pd.DataFrame, int]:
    """The rows, and how many pandas skipped."""
    top = "".join(lines_of(file.head)[max(shape.skip - 1, 0) :][:1])
    with (
        file.open(sample, errors, newline=None if shape.comment else "") as text,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        # The header is read as a row, because pandas would take a first row that is too long for the true width.
        for _ in range(shape.skip - shape.headed):
            text.readline()
        source = io.StringIO(re.sub(rf"(?m)^(?={shape.comment}).*", "", text.read())) if shape.comment else text
        try:
            frame = pd.read_csv(
                io.StringIO(without_gaps(source.read(), shape.separator)) if gaps else source,
                sep=shape.separator,
                # The spare column takes a trailing separator, and shows which rows are too long.
                names=range(len(shape.names) + 1),
                index_col=False,
                dtype=_text_type(),
                na_filter=False,
                skipinitialspace=f"{shape.separator} " in top,
                quoting=csv.QUOTE_NONE if _unquoted(file.head, shape) else csv.QUOTE_MINIMAL,
                on_bad_lines="warn",
            )
        except pd.errors.ParserError as error:
            why = str(error).rpartition("error: ")[2].strip()
            raise InputError(
                f"{file.name} is cut short, or has a quotation mark that is never closed ({why})."
            ) from None
    rows = pd.DataFrame({at: frame[at].iloc[int(shape.headed) :].astype(str) for at in frame}, copy=False)
    return rows, sum(str(one.message).count("Skipping") for one in caught or [])


def _text_type() -> object:
    """pandas 3.1 reads into Arrow's own type four times faster than into `str`, and converts without copying."""
    try:
        return pd.ArrowDtype(import_module("pyarrow").large_string())
    except ImportError:
        return str


def _unquoted(head: str, shape: Shape) -> bool:
    """Many programs write TSV with no quoting, so that a quotation mark is just text."""
    lines = head.split("\n")[shape.skip : -1]
    if shape.separator != "\t" or any(line.count("\t") != len(shape.names) - 1 for line in lines if line.strip()):
        return False
    cells = (cell for line in lines for cell in line.rstrip("\r").split("\t") if cell.startswith('"'))
    return any(not re.fullmatch(r'"(?:[^"]|"")*"', cell) for cell in cells)
