"""Cells and whole columns as text and numbers, however the file wrote them.

Columns of text are Arrow's where pyarrow is installed. The functions here then keep them from becoming Python objects.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from careb.core.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "#null!", "nan", "null", "none", "-", "–", "—", "."})
"""Gaps, in lower case, where they stand among numbers or times."""
GAPS = ("#NULL!", "#N/A", "<NA>", r"\N")
"""Only programs write these, so they are gaps among words too."""
GAPS_OR_WORDS = ("NA", "NULL", "NaN", "nan")
"""R, databases and Python write these for a gap, but NA is also Namibia."""
_DIGITS = re.compile(r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_PADDING = " \t\r\n\x00"
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


def folded(name: str) -> str:
    """A column's name without the differences that typing makes: case, and spaces or hyphens for underscores."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().strip("\ufeff").casefold())


def texts(column: pd.Series) -> pd.Series:
    """Missing is "", and the id 7.0 is "7": a column of whole numbers with gaps is often stored as floats."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("")
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) == "string":
        return pd.Series(column, dtype=str)
    cells = column.astype(object).where(column.notna(), "")
    return pd.Series([_text(cell) for cell in cells], index=column.index, dtype=str)


def _text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def labels(column: pd.Series) -> pd.Series:
    """Names and ids, without the differences that cannot be seen."""
    column = texts(column)
    if not _in_arrow(column):
        cells = [cell.strip(_PADDING) if cell.isascii() else _label(cell) for cell in column.to_numpy(object).tolist()]
        return pd.Series(cells, index=column.index, dtype=str)
    odd = ~np.asarray(import_module("pyarrow.compute").string_is_ascii(import_module("pyarrow").array(column)))
    column = column.str.strip(_PADDING)
    if odd.any():
        column[odd] = [_label(cell) for cell in column[odd].tolist()]
    return column


def _label(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").strip().strip(_PADDING)


def plain(cell: Any) -> Any:
    """A value that JSON can hold, tidied as by `labels`. An empty cell is None."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, str):
        return _label(re.sub(r"\r\n?", "\n", cell)) or None
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if hasattr(cell, "isoformat"):
        return cell.isoformat()
    # A spreadsheet saves 2.0 as 2, and pandas holds 2 as 2.0 beside a gap. All give one value.
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def decimal_mark(cells: Iterable[str], separator: str | None) -> str | None:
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
    """None for a missing value. Raises ValueError for anything else that is not a number.

    pandas' to_numeric knows no decimal commas, thousands, percentages or currencies.
    """
    if cell.strip().casefold() in MISSING:
        return None
    digits, group = _bare(cell), "," if mark == "." else "."
    whole, _, fraction = digits.partition(mark)
    grouped = re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}}", whole)
    if not _DIGITS.fullmatch(digits) or group in fraction or (group in whole and not grouped):
        raise ValueError(cell)
    return float(digits.replace(group, "").replace(mark, ".")) / (100 if "%" in cell else 1)


def _bare(cell: str) -> str:
    """Without spaces, apostrophes, and percent and currency signs; an accountant's brackets become a minus."""
    text = unicodedata.normalize("NFKC", cell)
    if re.search(r"\d[.,]?\s+(?!\d{3}(?!\d))\d", text):  # A space may part thousands, but "1, 3" is a list.
        return text
    text = re.sub(r"[\s'’%$€£¥]", "", text).replace("−", "-").replace("–", "-")
    return f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text


def numbers(column: pd.Series, where: str, separator: str | None, *, counts: bool = False) -> Floats:
    """NaN where missing. In a column of `counts`, 1,234 beside whole numbers can only be thousands."""
    if pd.api.types.is_numeric_dtype(column):
        return _finite(column.to_numpy(float, na_value=np.nan), where)
    (codes,), distinct = shared_codes(texts(column))
    cells = distinct.tolist()
    if separator != ";":
        with suppress(ValueError):
            return _finite(np.array([float(cell or "nan") for cell in cells])[codes], where)
    mark = decimal_mark(cells, separator)
    if mark is None:
        doubtful = next(cell for cell in cells if decimal_mark([cell], separator) is None)
        if not counts or not any(cell.strip().isdecimal() for cell in cells):
            raise InputError(
                f"{where}: {doubtful!r} could be thousands or a decimal. Save the column as plain numbers."
            )
        mark = "." if "," in doubtful else ","
    values = np.empty(len(cells))
    for code, cell in enumerate(cells):
        try:
            values[code] = np.nan if (value := to_number(cell, mark)) is None else value
        except ValueError:
            row = int(np.argmax(codes == code)) + 1
            raise InputError(f"{where}, row {row}: {cell[:60]!r} is not a number. Correct or empty it.") from None
    return _finite(values[codes], where)


def _finite(values: Floats, where: str) -> Floats:
    if np.isinf(values).any():
        raise InputError(f"{where} holds an infinite number. Correct or empty it.")
    return values


def _in_arrow(column: pd.Series) -> bool:
    return isinstance(column.array, pd.arrays.ArrowStringArray)


def cast(column: pd.Series, kind: str) -> pd.Series | None:
    """Arrow parses text several times faster than pandas. None without Arrow, or if any cell is not plain."""
    if _in_arrow(column):
        arrow = import_module("pyarrow")
        types = {"float": arrow.float64(), "zoned": arrow.timestamp("us", "UTC"), "naive": arrow.timestamp("us")}
        with suppress(ValueError):
            # A cast that fails still reads the whole column, so a few cells go first.
            arrow.array(column.head(100)).cast(types[kind])
            return arrow.array(column).cast(types[kind]).to_pandas()
    return None


def filled(column: pd.Series) -> Mask:
    return np.asarray((column if _in_arrow(column) else np.asarray(column)) != "", dtype=bool)


def among(column: pd.Series, others: pd.Series) -> Mask:
    """`isin`, which pandas would do for Arrow's text by way of a Python object for each of `others`."""
    if not _in_arrow(column):
        return np.asarray(column.isin(others), dtype=bool)
    arrow = import_module("pyarrow")
    return np.asarray(import_module("pyarrow.compute").is_in(arrow.array(column), arrow.array(others)))


def shared_codes(*columns: pd.Series, sort: bool = False) -> tuple[list[Codes], pd.Index]:
    """Integers that are equal where the text is, across columns, and the text of each. Joins then need no strings."""
    joined = pd.concat(columns, ignore_index=True)
    codes, values = pd.factorize(joined if _in_arrow(joined) else np.asarray(joined), sort=sort)
    values = pd.Index(values, dtype=str)
    return np.split(codes, np.cumsum([len(column) for column in columns[:-1]], dtype=np.intp)), values


def rows_with(keys: Codes, wanted: Codes, size: int) -> Codes:
    """The first row of `keys` that holds each wanted code, or -1."""
    rows = np.full(size, -1, dtype=np.intp)
    rows[keys[::-1]] = np.arange(len(keys))[::-1]
    return rows[wanted]


def rows_where(table: pd.DataFrame, keep: Mask) -> pd.DataFrame:
    """`table[keep]`, numbered afresh. Column by column, Arrow copies whole runs of text, not one cell at a time."""
    if keep.all():
        return table.reset_index(drop=True)
    return pd.DataFrame({name: column[keep].reset_index(drop=True) for name, column in table.items()}, copy=False)
