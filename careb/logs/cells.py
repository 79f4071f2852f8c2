"""Whole columns as text and numbers, whatever type the file stored them in."""

import json
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from careb.core.errors import InputError
from careb.logs.sheets import MISSING, decimal_mark, to_number

_PADDING = " \t\r\n\x00"
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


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
    if not in_arrow(column):
        cells = [cell.strip(_PADDING) if cell.isascii() else _label(cell) for cell in column.to_numpy(object).tolist()]
        return pd.Series(cells, index=column.index, dtype=str)
    odd = ~np.asarray(import_module("pyarrow.compute").string_is_ascii(import_module("pyarrow").array(column)))
    column = column.str.strip(_PADDING)
    if odd.any():
        column[odd] = [_label(cell) for cell in column[odd].tolist()]
    return column


def _label(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").strip().strip(_PADDING)


def in_arrow(column: pd.Series) -> bool:
    return isinstance(column.array, pd.arrays.ArrowStringArray)


def cast(column: pd.Series, kind: str) -> pd.Series | None:
    """Arrow parses text several times faster than pandas. None without Arrow, or if any cell is not plain."""
    if in_arrow(column):
        arrow = import_module("pyarrow")
        types = {"float": arrow.float64(), "zoned": arrow.timestamp("us", "UTC"), "naive": arrow.timestamp("us")}
        with suppress(ValueError):
            # A cast that fails still reads the whole column, so a few cells go first.
            arrow.array(column.head(100)).cast(types[kind])
            return arrow.array(column).cast(types[kind]).to_pandas()
    return None


def filled(column: pd.Series) -> Mask:
    return np.asarray((column if in_arrow(column) else np.asarray(column)) != "", dtype=bool)


def among(column: pd.Series, others: pd.Series) -> Mask:
    """`isin`, which pandas would do for Arrow's text by way of a Python object for each of `others`."""
    if not in_arrow(column):
        return np.asarray(column.isin(others), dtype=bool)
    arrow = import_module("pyarrow")
    return np.asarray(import_module("pyarrow.compute").is_in(arrow.array(column), arrow.array(others)))


def shared_codes(*columns: pd.Series, sort: bool = False) -> tuple[list[Codes], pd.Index]:
    """Integers that are equal where the text is, across columns, and the text of each. Joins then need no strings."""
    joined = pd.concat(columns, ignore_index=True)
    codes, values = pd.factorize(joined if in_arrow(joined) else np.asarray(joined), sort=sort)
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


def numbers(column: pd.Series, where: str, separator: str, *, counts: bool = False) -> Floats:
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


def histories(column: pd.Series, where: str, value: Callable[[dict[str, Any]], Any]) -> pd.DataFrame:
    """Lists of timed observations, stored as lists or as JSON text, as one table: row, time (as written), value."""
    found = []
    for row, cell in enumerate(column.astype(object).where(column.notna(), "")):
        if isinstance(cell, str) and cell.strip().casefold() in MISSING:
            continue
        try:
            for entry in json.loads(cell) if isinstance(cell, str) else cell:
                if (number := value(entry)) is not None:
                    found.append((row, entry["timestamp" if "timestamp" in entry else "time"], float(number)))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
            raise InputError(
                f"{where}, row {row + 1}: {str(cell)[:60]!r} is not a JSON list of objects, "
                "each with a timestamp and its numbers. Correct or empty it."
            ) from None
    return pd.DataFrame(found, columns=["row", "time", "value"]).astype({"row": np.intp, "value": float})
