"""The sheets of an xlsx workbook as CSV files, so that one reader finds the header and the numbers in both."""

import csv
import io
import warnings
from collections.abc import Iterator
from datetime import date
from typing import IO, Any

from careb.core.errors import InputError

MAX_UNPACKED, MAX_CELLS = 500_000_000, 10_000_000
MAX_ROWS = 1_048_576
"""Excel's own limit."""


def sheets_in(name: str, stream: IO[bytes], unpacked: int) -> list[tuple[str, IO[bytes]]]:
    """The visible sheets. A formula gives the value that was saved with it, and is never run."""
    import openpyxl  # Slow to import, and seldom needed.

    if unpacked > MAX_UNPACKED:
        raise _too_large(name, f"{MAX_UNPACKED // 10**6} MB unpacked")
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            return list(_sheets(name, book))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise InputError(f"Cannot read the workbook {name}: {error!r:.200}. Save it again, or as CSV.") from None


def _sheets(name: str, book: Any) -> Iterator[tuple[str, IO[bytes]]]:
    cells, too_many = 0, _too_large(name, f"{MAX_CELLS:,} cells or {MAX_ROWS:,} rows")
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # Some programs state the size wrongly, which would cut the sheet short.
        rows: list[list[str]] = []
        for row in sheet.iter_rows(values_only=True):
            cells += len(row)
            if cells > MAX_CELLS or len(rows) == MAX_ROWS:
                raise too_many
            rows.append([_text(cell) for cell in row])
            while rows[-1] and not rows[-1][-1]:
                rows[-1].pop()
        width, text = max(map(len, rows), default=0), io.StringIO()
        if width * len(rows) > MAX_CELLS:
            raise too_many
        csv.writer(text).writerows(row + [""] * (width - len(row)) for row in rows)
        yield f"{name}/{sheet.title}", io.BytesIO(text.getvalue().encode(errors="replace"))


def _text(cell: object) -> str:
    if isinstance(cell, date):
        return cell.isoformat()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def _too_large(name: str, limit: str) -> InputError:
    return InputError(f"{name} holds over {limit}, the limit for a workbook. Save its sheets as CSV.")
