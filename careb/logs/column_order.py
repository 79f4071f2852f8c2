"""Which column of a headerless edge list is which, judged from the values.

Every order that the values allow is given, so that the caller can refuse where there are two. The source is taken to
come before the target, since no values can show that.
"""

from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from careb.logs.cells import Codes, Floats, cast, labels, shared_codes
from careb.logs.sheets import MISSING, decimal_mark, to_number
from careb.logs.table import Table
from careb.logs.times import are_years

MAX_COLUMNS = 12
_DATE = r"\d{4}[./-]\d\d?[./-]\d|\d\d?[./-]\d\d?[./-]\d\d|.*(?i:\d[ -][a-z]{3,9}[ -]\d\d|[a-z]{3,9} \d\d?, \d{4})"
Order = dict[str, str]
"""Our names to positions, counted from 1."""


class Clock(IntEnum):
    """How much a column looks like times."""

    NEVER = -1
    MAYBE = 0
    ELAPSED = 1
    YEARS = 2
    DATES = 3


@dataclass
class Column:
    name: str
    codes: Codes
    """Equal where the text is, across columns; -1 where missing."""
    numbers: Floats | None
    """The values that are not missing, if most are numbers."""
    dated: bool

    @cached_property
    def distinct(self) -> Codes:
        return np.flatnonzero(np.bincount(self.codes[self.codes >= 0]))

    @cached_property
    def rising(self) -> bool:
        return self.numbers is not None and len(self.distinct) > 3 and bool((np.diff(self.numbers) >= 0).all())

    @cached_property
    def can_name(self) -> bool:
        values = self.numbers
        return not self.dated and (values is None or not ((values < 0) | (values % 1 != 0)).any())

    @cached_property
    def clock(self) -> Clock:
        if self.numbers is None:
            return Clock.DATES if self.dated else Clock.NEVER
        values = self.numbers
        low, middle, high = np.quantile(values, [0.05, 0.5, 0.95], method="nearest")
        if any(low > 3e8 * unit and high < 4.2e9 * unit for unit in (1, 1e3, 1e6, 1e9)):  # 1979 to 2103
            return Clock.DATES
        if are_years(values):
            return Clock.YEARS
        if values.min() < 0 or (values == 1).all() or (values.max() <= 1 and (values % 1).any()):
            return Clock.NEVER
        # Large weights, such as sums of money, crowd at the low end of their range. Times spread over it.
        spread = middle >= max(10_000, values.max() / 10) and len(self.distinct) > 3
        return Clock.ELAPSED if spread or (self.rising and middle >= 100) else Clock.MAYBE


Pair = tuple[Column, Column]


def profile(table: Table) -> dict[str, Column]:
    """The columns that are not empty. A wide table is no edge list."""
    if len(table.names) > MAX_COLUMNS:
        return {}
    codes, cells = shared_codes(*(labels(table.column(name)) for name in table.names))
    values = _numbers(pd.Series(cells))
    missing = cells.str.lower().isin(MISSING)
    found = {}
    for name, column in zip(table.names, codes, strict=True):
        if len(known := column[~missing[column]]):
            numbers = values[known][np.isfinite(values[known])]
            dated = bool(cells[known[:100]].str.match(_DATE).mean() > 0.5)
            numeric = numbers if 2 * len(numbers) > len(known) else None
            found[name] = Column(name, np.where(missing[column], -1, column), numeric, dated)
    return found


def _numbers(cells: pd.Series) -> Floats:
    """NaN for words. Only sizes matter here; the chosen columns are read strictly afterwards."""
    parsed = cast(cells, "float")
    values: Floats = (pd.to_numeric(cells, errors="coerce") if parsed is None else parsed).to_numpy(float, copy=True)
    rest = cells[np.isnan(values)]
    for at, cell in rest[rest.str.contains(r"\d") & ~rest.str.contains("[A-Za-z:/]")].items():
        with suppress(ValueError):
            values[at] = to_number(cell, decimal_mark([cell], ",") or ".")
    return values


def orders_that_fit(columns: dict[str, Column], given: Order) -> list[Order]:
    """Empty where nothing suggests an edge list."""
    ends = {given[end] for end in ("source", "target") if end in given}
    free = [column for name, column in columns.items() if name in ends or name not in given.values()]
    pairs = [pair for pair in combinations(free, 2) if ends <= {column.name for column in pair}]
    if len(ends) < 2:
        pairs = [pair for pair in pairs if all(column.can_name for column in pair)]
        classes = {column.name for pair in pairs if any(_classifies(pair, other) for other in pairs) for column in pair}
        free = [column for column in free if column.name not in classes]
        pairs = _likely([pair for pair in pairs if not classes & {column.name for column in pair}], free)
    timed = any(column.clock > Clock.MAYBE for column in free)
    if not (given or timed or any(_overlap(pair) for pair in pairs)):
        return []
    orders = []
    for pair in pairs:
        source, target = (column.name for column in pair)
        if given.get("source") == target or given.get("target") == source:
            source, target = target, source
        rest = [column for column in free if column.name not in (source, target)]
        orders += [{"source": source, "target": target} | given | more for more in _time_and_weight(rest, given)]
    # Two columns of names explain more as agents than two columns of numbers do.
    most = max(map(len, orders), default=0)
    return [order for order in orders if len(order) == most]


def is_header(source: Column, target: Column, columns: list[Column]) -> bool:
    """In a list of words alone, a first row of two strangers among regulars."""
    if any(column.numbers is not None or column.dated for column in columns):
        return False
    counts = np.bincount(np.r_[source.codes, target.codes] + 1)
    strangers = (counts[source.codes + 1] == 1) & (counts[target.codes + 1] == 1)
    return bool(strangers[0] and strangers.mean() <= 0.5)


def _likely(pairs: list[Pair], columns: list[Column]) -> list[Pair]:
    """Sources and targets are mostly the same agents, and seldom the same in one row."""
    best = max((_overlap(pair) for pair in pairs if _convincing(pair)), default=0)
    if best:
        pairs = [pair for pair in pairs if _overlap(pair) >= best / 2]
    else:
        pairs = [pair for pair in pairs if not any(_is_time(column, columns) for column in pair)] or pairs
    return [pair for pair in pairs if _avoid_each_other(pair)] or pairs


def _overlap(pair: Pair) -> float:
    a, b = (column.distinct for column in pair)
    shared = len(np.intersect1d(a, b, assume_unique=True))
    return shared / (len(a) + len(b) - shared)


def _loops(pair: Pair) -> int:
    return int(((pair[0].codes == pair[1].codes) & (pair[0].codes >= 0)).sum())


def _convincing(pair: Pair) -> bool:
    """A few small ids overlap with ratings too, but then they sometimes equal the rating in their row."""
    adjacent = int(pair[1].name) == int(pair[0].name) + 1
    many = min(len(column.distinct) for column in pair) > 20
    return adjacent and _overlap(pair) >= 0.25 and (many or not _loops(pair))


def _avoid_each_other(pair: Pair) -> bool:
    """Never equal, though chance would make them so in ten rows."""
    size = max(column.codes.max() for column in pair) + 1
    a, b = (np.bincount(column.codes[column.codes >= 0], minlength=size) for column in pair)
    return not _loops(pair) and bool(a @ b >= 10 * len(pair[0].codes))


def _is_time(column: Column, columns: list[Column]) -> bool:
    """Surely so, with no help from knowing the agents. Ids can be large and sorted, but seldom dwarf all else."""
    if column.clock != Clock.ELAPSED or column.numbers is None:
        return column.clock > Clock.ELAPSED
    others = [other.numbers.max() for other in columns if other is not column and other.numbers is not None]
    return column.rising and bool(column.numbers.max() >= 10 * max(others, default=0))


def _classifies(classes: Pair, agents: Pair) -> bool:
    """Whether one pair gives the class of each agent of another, as in SocioPatterns' `t i j Ci Cj`."""
    if int(classes[0].name) != int(agents[1].name) + 1 or not _overlap(agents):
        return False
    who, what = (np.concatenate([column.codes for column in pair]) for pair in (agents, classes))
    rows = pd.DataFrame({"who": who, "what": what}).drop_duplicates()
    return bool(rows["who"].is_unique and not rows["what"].is_unique)


def _time_and_weight(rest: list[Column], given: Order) -> list[Order]:
    """The ways to read the columns beside the agents. Words are neither."""
    figures = [column for column in rest if column.numbers is not None or column.dated]
    wanted = [ours for ours in ("time", "weight") if ours not in given]
    ways = []
    for names in combinations(wanted, min(len(wanted), len(figures))):
        for chosen in permutations(figures, len(names)):
            way = dict(zip(names, chosen, strict=True))
            ways.append(({ours: column.name for ours, column in way.items()}, _fits(way, figures, given)))
    return [way for way, fits in ways if fits] or [way for way, _ in ways]


def _fits(way: dict[str, Column], figures: list[Column], given: Order) -> bool:
    if "time" in way:
        return way["time"].clock == max(column.clock for column in figures) != Clock.NEVER
    if "weight" in way and "time" not in given:
        # A lone number that comes first is a time: `t i j` is a usual order, and `w i j` is not.
        return way["weight"].clock <= (Clock.NEVER if way["weight"].name == "1" else Clock.MAYBE)
    return True
