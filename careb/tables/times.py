"""Columns of times, in any usual spelling, as UTC.

pandas does the parsing. Left to itself it would guess the order of day and month row by row, and take numbers for
nanoseconds, so those two are settled here for the whole column.
"""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.tables.cells import MISSING, Floats, cast, filled, labels, numbers, texts

UTC = "datetime64[us, UTC]"
_NUMBER = r"[+-]?\d[\d.,' ]*(?:[eE][+-]?\d+)?"
_LOCAL = r"^(\d{1,2})([./-]) ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?:[ ,T]+(\d.*))?$"
_ZONE = re.compile(
    r"(?:(?i:GMT|UTC?) ?|(?<=[ \d])(?=[+-]\d\d:?\d\d(?: \D|\()))([+-]\d[\d:]*)(?: ?\(.*\)$| [A-Z]{3,5}$)?"
)
_PLAIN = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?", re.ASCII)
_SPREADSHEET_1970 = 25569
EPOCH, ELAPSED, YEARS = "Unix times", "seconds from a start of the log's own", "years"
_DIGIT_DATES, _SPREADSHEET_DAYS = "dates such as 20260131", "a spreadsheet's days since 1900"


class AmbiguousDates(InputError):
    """No date in a column shows whether the day or the month comes first."""


class Times:
    """Reads the times of several tables, so that a table whose dates show their order settles it for the others."""

    def __init__(self, day_first: bool | None) -> None:
        self.day_first = day_first
        self.orders_seen: set[bool] = set()
        self.units: dict[str, str] = {}
        """What the numbers were taken for, in each column that has numbers."""

    def read(self, column: pd.Series, where: str, separator: str | None = None, *, elapsed: bool = False) -> pd.Series:
        """NaT where missing or unreadable. `elapsed` allows small numbers to be seconds since a study began."""
        column = column.reset_index(drop=True)
        if pd.api.types.is_datetime64_any_dtype(column):
            return pd.to_datetime(column, utc=True).astype(UTC)
        if pd.api.types.is_numeric_dtype(column):
            return self._numbers(column.to_numpy(float, na_value=np.nan), where, elapsed)
        cells = texts(column)
        for kind in ("zoned", "naive"):
            if (parsed := cast(cells, kind)) is not None:
                return pd.to_datetime(parsed, utc=True, cache=False).astype(UTC)
        cells = labels(cells)
        if separator != ";" and not cells.head(1000).str.contains("[eE:-]").any():
            with suppress(ValueError):
                parsed = cast(cells, "float")
                return self._numbers((cells.astype(float) if parsed is None else parsed).to_numpy(), where, elapsed)
        times = _from_iso(cells)
        rest = cells[times.isna().to_numpy() & filled(cells)]
        if len(rest := rest[~rest.str.casefold().isin(MISSING)]):
            times.loc[rest.index] = self._from_other(rest, where, separator, elapsed)
            unread = rest[times[rest.index].isna()]
            if len(unread) > times.notna().sum():
                raise InputError(
                    f"{where}, row {unread.index[0] + 1}: {unread.iloc[0][:60]!r} is not a time, nor are most others. "
                    "Write times like 2026-01-31T14:05:00Z, or as epoch seconds."
                )
        return times

    def _numbers(self, values: Floats, where: str, elapsed: bool) -> pd.Series:
        self.units[where] = unit = _unit(values[np.isfinite(values)], elapsed)
        return _from_numbers(values, unit)

    def _from_other(self, cells: pd.Series, where: str, separator: str | None, elapsed: bool) -> pd.Series:
        cells = cells[cells.str.len() < 120].reindex(cells.index, fill_value="").str.normalize("NFKC")
        times = pd.Series(pd.NaT, index=cells.index, dtype=UTC)
        dated = cells.str.match(r"\d{1,2}([./-]) ?\d{1,2}[./-] ?\d{2}(?:\d\d)?(?:$|[ ,T])|\d{4}\.\d\d?\.\d\d?(?:$| )")
        numeric = cells.str.fullmatch(_NUMBER) & ~dated
        if len(written := cells[numeric]):
            if len(rounded := written[written.str.fullmatch(r"\d[.,]\d{1,5}[eE]\+?(?:09|9|1\d)")]) == len(written):
                raise InputError(
                    f"{where}: a spreadsheet has rounded the times to the likes of {rounded.iloc[0]!r}. "
                    "Use the original file, or save the column with all its digits."
                )
            times.loc[numeric] = self._numbers(numbers(written, where, separator, counts=True), where, elapsed).array
        words = cells[~numeric]
        parts = words.str.extract(_LOCAL).dropna(subset=[0])
        if len(parts):
            day, month = (parts[0], parts[2]) if self._order(parts, cells, where) else (parts[2], parts[0])
            year = parts[3].where(parts[3].str.len() == 4, np.where(parts[3] < "69", "20", "19") + parts[3])
            words.loc[parts.index] = (
                year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + " " + parts[4].fillna("")
            ).str.strip()
            times.loc[parts.index] = _from_iso(words[parts.index])
        # The general parser fills gaps from today's date, so it gets only what has a year, a month and a day.
        whole = words.str.contains(r"^\d{4}[./-]\d\d?[./-]\d|(?i:\d[ .,-]*[a-z]{3,}[ .,-]*\d\d|[a-z]{3}\.? \d.*\d{4})")
        words = words[whole & times[words.index].isna()].str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
        # It would take GMT+2 as POSIX does, for two hours behind. A zone's name after an offset adds nothing.
        words = words.str.replace("[−–]", "-", regex=True).str.replace(_ZONE, r" \1", regex=True)
        with warnings.catch_warnings(action="ignore"):
            times.loc[words.index] = pd.to_datetime(words, format="mixed", utc=True, errors="coerce").astype(UTC)
        return times

    def _order(self, parts: pd.DataFrame, cells: pd.Series, where: str) -> bool:
        """True if the day comes first."""
        first, second = parts[0].astype(int), parts[2].astype(int)
        shown = {
            order: cells[proof.idxmax()]
            for order, proof in ((True, (first > 12) & (second <= 12)), (False, (second > 12) & (first <= 12)))
            if proof.any()
        }
        if len(shown) == 2:
            raise InputError(
                f"{where} has the day first in {shown[True]!r} but second in {shown[False]!r}. Use one order."
            )
        if self.day_first is not None:
            if (not self.day_first) in shown:
                told = "day" if self.day_first else "month"
                raise InputError(f"{where}: {shown[not self.day_first]!r} cannot have the {told} first, as you asked.")
            return self.day_first
        self.orders_seen.update(shown)
        if shown:
            return True in shown
        # No country writes month.day.year with points.
        if (parts[1] == ".").all() or (first == second).all():
            return True
        if len(self.orders_seen) == 1:
            return True in self.orders_seen
        raise AmbiguousDates(
            f"{where}: {cells[(first != second).idxmax()]!r} could have the day or the month first. "
            "Say which with --day-first or --month-first, or day_first= in Python."
        )


def _from_iso(cells: pd.Series) -> pd.Series:
    # Times without a zone parse several times faster, and pandas 2 would give them the offset of the row above.
    written = [cell.removesuffix("Z").removesuffix("+00:00") for cell in cells.to_numpy(object).tolist()]
    plain = np.fromiter(map(bool, map(_PLAIN.fullmatch, written)), bool, len(written))
    bare = pd.Series(written, index=cells.index, dtype=object)
    if plain.all():
        return _iso(bare)
    times = _iso(bare.where(plain, ""))
    zoned = cells[~plain][lambda rest: rest.str.fullmatch(r"\d{4}-\d\d-\d\d[T ][\d:.]+ ?[+-][\d:]+")]
    times.loc[zoned.index] = _iso(zoned)
    return times


def _iso(cells: pd.Series) -> pd.Series:
    return pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce", cache=False).astype(UTC)


def are_years(values: Floats) -> bool:
    return bool(len(values) and values.min() >= 1800 and values.max() <= 2100 and not (values % 1).any())


def _unit(known: Floats, elapsed: bool) -> str:
    if not len(known):
        return EPOCH
    if are_years(known):
        return YEARS
    fractions = bool((known % 1).any())
    if known.min() >= 19_700_101 and known.max() <= 21_000_101 and not fractions and _days(known).notna().all():
        return _DIGIT_DATES
    if known.min() > 32_000 and known.max() < 55_000 and (fractions or not elapsed):  # 1987 to 2050
        return _SPREADSHEET_DAYS
    return ELAPSED if known.max() < 3e8 else EPOCH


def _days(values: Floats) -> pd.Series:
    return pd.to_datetime(texts(pd.Series(values)), format="%Y%m%d", utc=True, errors="coerce").astype(UTC)


def _from_numbers(values: Floats, unit: str) -> pd.Series:
    if unit == YEARS:
        return _days(values * 10_000 + 101)
    if unit == _DIGIT_DATES:
        return _days(values)
    if unit == _SPREADSHEET_DAYS:
        micro = np.round((values - _SPREADSHEET_1970) * 86_400_000) * 1000
    else:
        # Since 1970, in the unit that the size shows: 10^11 seconds would be the year 5138.
        size = np.abs(values)
        micro = np.round(values * np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1], 1e-3))
    usable = np.abs(micro) < 9e15
    stamps = np.where(usable, micro, 0).astype("int64").view("datetime64[us]")
    return pd.Series(stamps).where(usable).dt.tz_localize("UTC")
