"""Text files of rows: CSV, TSV, and the space-separated lists of network science."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import IO

import pandas as pd

from careb.core.errors import InputError
from careb.core.sheets import MAX_ROWS_ABOVE_HEADER, SEPARATORS, encoding_of, find_header, folded, rows_of
from careb.logs.cells import filled, rows_where
from careb.logs.sources import peek

HEAD = 1 << 16
SPACES = r"\s+"
_TIME = re.compile(r"\d[\d.,:/TZ+ -]*")


@dataclass(frozen=True)
class Shape:
    separator: str
    skip: int
    """Lines above the first row of data."""
    names: list[str]
    headed: bool = False
    """Whether the last line skipped is the whole header."""


def head_of(stream: IO[bytes]) -> str:
    head = peek(stream, HEAD)
    return codecs.getincrementaldecoder(encoding_of(head))("replace").decode(head)


def split(line: str, separator: str) -> list[str]:
    return line.split() if separator == SPACES else next(rows_of(line, separator), [])


def lines_of(head: str) -> list[str]:
    return list(islice(io.StringIO(head, newline=""), MAX_ROWS_ABOVE_HEADER + 1))


def shape_of(head: str, score: Callable[[list[str]], int]) -> Shape:
    """Where the header is. A list without one is `t i j`."""
    header = find_header(head, score)
    rows = rows_of(head, header.separator)
    ends = [0, *(rows.line_num for _ in islice(rows, header.row + 1 if header.names else 0))]
    headed = Shape(header.separator, ends[-1], header.names, headed=ends[-1] - 1 in ends)
    if score(header.names) >= 2 and not _TIME.fullmatch(header.names[0]):
        return headed
    lines = lines_of(head)
    for number, line in enumerate(lines):
        names = [folded(cell) for cell in line.lstrip("#% ").split()]
        if score(names) >= max(3, len(names) - 2):
            return Shape(SPACES, number + 1, names)
    if score(header.names) >= 3:
        return headed
    for number, line in enumerate(lines):
        # Commas come after the others because they may be decimal marks.
        for separator in (*reversed(SEPARATORS), SPACES):
            cells = split(line, separator)
            if len(cells) >= 3 and all(cells[:3]) and _TIME.fullmatch(cells[0].strip()):
                below = [split(other, separator) for other in lines[number:-1] if other.strip()]
                if 2 * sum(len(row) == len(cells) for row in below) >= len(below) and not _headed(headed, number):
                    return Shape(separator, number, ["t", "i", "j", *[""] * (len(cells) - 3)])
                return headed
    return headed


def _headed(shape: Shape, first_row: int) -> bool:
    """Whether a full row of names that we do not know stands above the data."""
    return shape.skip <= first_row and sum(map(bool, shape.names)) >= 3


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
    text = io.TextIOWrapper(stream, encoding=encoding, errors=errors, newline="")
    try:
        # The header is read as a row, because pandas would take a first row that is too long for the true width.
        for _ in range(shape.skip - shape.headed):
            text.readline()
        with warnings.catch_warnings(record=True, action="always") as caught:
            frame = pd.read_csv(
                text,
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
