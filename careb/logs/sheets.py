"""CSV as spreadsheets really save it: any encoding and separator, titles above the header, and local numbers."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from careb.core.errors import InputError

MAX_ROWS_ABOVE_HEADER = 100
SEPARATORS = (",", ";", "\t", "|")
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "."})
_DIGITS = re.compile(r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Header:
    separator: str
    row: int
    """How many rows stand above it."""
    names: list[str]
    """As `folded` gives them."""


def encoding_of(data: bytes) -> str:
    """Judged from a file's bytes, or from the first of them."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def folded(name: str) -> str:
    """A column's name without the differences that typing makes: case, and spaces or hyphens for underscores."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().strip("\ufeff").casefold())


def rows_of(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def find_header(text: str, score: Callable[[list[str]], int]) -> Header:
    """The first row whose folded cells score highest (the widest, if none scores), under the best separator."""

    def rank(header: Header) -> tuple[int, int]:
        return score(header.names), sum(map(bool, header.names))

    def best_under(separator: str) -> Header:
        rows: list[Header] = []
        with suppress(csv.Error):
            for row, cells in enumerate(islice(rows_of(text, separator), MAX_ROWS_ABOVE_HEADER + 1)):
                rows.append(Header(separator, row, [folded(cell) for cell in cells]))
        first = max(rows, key=lambda header: score(header.names), default=Header(separator, 0, []))
        return first if score(first.names) else max(rows, key=rank, default=first)

    return max(map(best_under, SEPARATORS), key=rank)


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark that a column's numbers use. None if all are like 1,234, which could be either kind of number."""
    doubtful = set()
    for cell in cells:
        digits = _bare(cell)
        marks = re.findall("[.,]", digits) if _DIGITS.fullmatch(digits) else []
        if _GROUPED.fullmatch(digits):
            doubtful.add(marks[0])
        elif len(marks) > 1 and len(set(marks)) == 1:
            return "," if marks[0] == "." else "."
        elif marks:
            return str(marks[-1])
    # Only spreadsheets that write decimal commas separate with semicolons, so elsewhere a point is a point.
    return "." if not doubtful or (doubtful == {"."} and separator != ";") else None


def to_number(cell: str, mark: str) -> float | None:
    """None for a missing value. Raises ValueError for anything else that is not a number."""
    if cell.strip().casefold() in MISSING:
        return None
    digits, group = _bare(cell), "," if mark == "." else "."
    whole, _, fraction = digits.partition(mark)
    grouped = re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}}", whole)
    if not _DIGITS.fullmatch(digits) or group in fraction or (group in whole and not grouped):
        raise ValueError(cell)
    return float(digits.replace(group, "").replace(mark, ".")) / (100 if "%" in cell else 1)


def position(names: Sequence[str], wanted: str) -> int:
    if names.count(folded(wanted)) > 1:
        raise InputError(f"Two columns are named {wanted!r}. Rename one of them.")
    return names.index(folded(wanted))


def _bare(cell: str) -> str:
    """Without spaces, apostrophes, and percent and currency signs; an accountant's brackets become a minus."""
    text = re.sub(r"[\s'’%$€£¥]", "", unicodedata.normalize("NFKC", cell)).replace("−", "-").replace("–", "-")
    return f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text
