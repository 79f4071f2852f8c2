"""Text files of rows: CSV, TSV, and the space-separated lists of network science."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import islice
from typing import IO

import pandas as pd

from careb.core.errors import InputError
from careb.logs.archives import peek
from careb.logs.cells import filled, rows_where
from careb.logs.sheets import (
    MAX_ROWS_ABOVE_HEADER,
    MISSING,
    SEPARATORS,
    encoding_of,
    find_header,
    folded,
    rows_of,
)
from careb.logs.table import Table

HEAD = 1 << 16
SPACES = r"\s+"
_FIGURE = re.compile(r"[+−-]?[.,]?\d(?:[\d.,:/+_\s'-]|[tz]\b|t\d|e[+-]?\d|[ap]m|utc)*", re.IGNORECASE)
"""A number, a date or a time."""
Score = Callable[[list[str]], int]


@dataclass(frozen=True)
class Shape:
    separator: str
    skip: int
    """Lines above the first row of data."""
    names: list[str]
    headed: bool = False
    """Whether the last line skipped is the whole header."""
    comment: str = ""
    """The pattern that starts a comment line, in the kinds of file that have them."""
    headerless: bool = False


def delimited_table(name: str, stream: IO[bytes], score: Score, dropped: Counter[str]) -> Table:
    head = head_of(stream)
    shape = _shape_of(head, score)
    above = "".join(lines_of(head)[: shape.skip])
    load = partial(read_rows, name, stream, shape, dropped)
    return Table(name, shape.names, load, shape.separator, headerless=shape.headerless, above=above)


def head_of(stream: IO[bytes]) -> str:
    head = peek(stream, HEAD)
    return codecs.getincrementaldecoder(encoding_of(head))("replace").decode(head)


def split(line: str, separator: str) -> list[str]:
    return line.split() if separator == SPACES else next(rows_of(line, separator), [])


def lines_of(head: str) -> list[str]:
    return list(islice(io.StringIO(head, newline=""), MAX_ROWS_ABOVE_HEADER + 1))


def _shape_of(head: str, score: Score) -> Shape:
    """A header that we know; else regular rows, with or without a header that we do not know."""
    header = find_header(head, lambda names: score(_uncommented(names)))
    reader = rows_of(head, header.separator)
    ends = [0, *(reader.line_num for _ in islice(reader, header.row + 1 if header.names else 0))]
    headed = Shape(header.separator, ends[-1], _uncommented(header.names), headed=ends[-1] - 1 in ends)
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


def _uncommented(names: list[str]) -> list[str]:
    return [names[0].lstrip("#%_") or names[0], *names[1:]] if names else []


def _is_header(shape: Shape, lines: list[str], score: Score) -> bool:
    """Agents may be called i, j or user, and a comment may say "from user to user"."""
    if score(shape.names) < 2 or (score(shape.names) == 2 and any(map(_FIGURE.fullmatch, shape.names))):
        return False
    rows = [[folded(cell) for cell in split(line, shape.separator)] for line in lines]
    if shape.separator == SPACES or "".join(lines[shape.skip - 1 : shape.skip]).startswith(("#", "%")):
        below = [row for row in rows[shape.skip :] if row and not row[0].startswith(("#", "%"))]
        if below and all(len(row) != len(shape.names) for row in below):
            return False
    cells = {cell for row in rows if _uncommented(row) != shape.names and len(row) == len(shape.names) for cell in row}
    return not set(shape.names) <= cells


def _regular_rows(lines: list[str], comment: str, score: Score) -> Shape | None:
    data = {at: line for at, line in enumerate(lines) if line.strip(" \t\r\n,;|") and not re.match(comment, line)}
    separator, width = _separator(list(data.values()))
    rows = {at: [cell.strip() for cell in split(line, separator)] for at, line in data.items()}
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
        for width, count in Counter(len(split(line, separator)) for line in lines).most_common(1):
            if width >= 2 and 2 * count >= len(lines):
                widths[separator] = width
    decimal_commas = not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines)
    if decimal_commas and widths.get(SPACES, 0) > widths.get(",", 0):
        widths.pop(",", None)
    return next(iter(widths.items()), (",", 0))


def read_rows(name: str, stream: IO[bytes], shape: Shape, dropped: Counter[str]) -> pd.DataFrame:
    """Every cell as text, since 007 and NA are names that an agent may have."""
    try:
        frame = _parse(stream, shape, encoding_of(peek(stream, HEAD)), dropped)
    except UnicodeDecodeError:
        frame = _parse(stream, shape, encoding_of(peek(stream, -1)), dropped, errors="replace")
    if isinstance(frame, str):
        raise InputError(f"{name} is cut short, or has a quotation mark that is never closed ({frame}).")
    width = len(shape.names)
    long = filled(frame.pop(width))
    dropped["rows with more cells than the header"] += int(long.sum())
    blank = ~filled(frame[0])
    for column in frame:
        blank[blank] = ~filled(frame[column][blank].str.strip())
    return rows_where(frame, ~(long | blank)).set_axis(shape.names, axis=1)


def _parse(
    stream: IO[bytes], shape: Shape, encoding: str, dropped: Counter[str], errors: str = "strict"
) -> pd.DataFrame | str:
    head = head_of(stream)
    text = io.TextIOWrapper(stream, encoding=encoding, errors=errors, newline=None if shape.comment else "")
    try:
        # The header is read as a row, because pandas would take a first row that is too long for the true width.
        for _ in range(shape.skip - shape.headed):
            text.readline()
        rows = io.StringIO(re.sub(rf"(?m)^(?={shape.comment}).*", "", text.read())) if shape.comment else text
        with warnings.catch_warnings(record=True, action="always") as caught:
            frame = pd.read_csv(
                rows,
                sep=shape.separator,
                # The spare column takes a trailing separator, and shows which rows are too long.
                names=range(len(shape.names) + 1),
                index_col=False,
                dtype=_text_type(),
                na_filter=False,
                skipinitialspace=f"{shape.separator} " in "".join(lines_of(head)[max(shape.skip - 1, 0) :][:1]),
                quoting=csv.QUOTE_NONE if _unquoted(head, shape) else csv.QUOTE_MINIMAL,
                on_bad_lines="warn",
            )
    except pd.errors.ParserError as error:
        return str(error).rpartition("error: ")[2].strip()
    finally:
        text.detach()
    dropped["rows with more cells than the header"] += sum(str(one.message).count("Skipping") for one in caught or [])
    return pd.DataFrame({at: frame[at].iloc[int(shape.headed) :].astype(str) for at in frame}, copy=False)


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
