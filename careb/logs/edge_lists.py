"""Edge lists: which column is which in one with no header, and the log that any of them makes.

Every order of columns that the values allow is found, and a list with two is refused. The source is taken to come
before the target, since no values can show that.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.formatting.text import count
from careb.logs.columns import UNDIRECTED, Columns, Part
from careb.logs.log import Log, passing, reasons, states_of
from careb.tables.cells import (
    MISSING,
    Codes,
    Floats,
    cast,
    decimal_mark,
    filled,
    labels,
    shared_codes,
    texts,
    to_number,
)
from careb.tables.reading import Table
from careb.tables.times import are_years

MAX_COLUMNS = 12
_DATE = r"\d{4}[./-]\d\d?[./-]\d|\d\d?[./-]\d\d?[./-]\d\d|.*(?i:\d[ -][a-z]{3,9}[ -]\d\d|[a-z]{3,9} \d\d?, \d{4})"
Order = dict[str, str]
"""Our names to positions, counted from 1."""
_LETTERS = {"t": "1", "i": "2", "j": "3"}
"""Names that --column takes for the first three positions."""
_KONECT_LINE = re.compile(r"\s*%\s*(sym|asym|bip)\s")
_KONECT_ORDER = ("source", "target", "weight", "time")
_KONECT_KINDS = {
    "asym": "",
    "sym": " It is undirected.",
    "bip": " Its two sides are numbered apart, so their nodes are named left and right.",
}
_USUAL = {"kind": "contact", "weight": 1.0, "text": ""}
_COLUMNS = ["time", "source", "target", "kind", "weight", "text"]
_NO_TIME = pd.Timestamp(0, tz="UTC")


class AmbiguousOrder(InputError):
    """The values do not show which column is which."""


class Clock(IntEnum):
    """How much a column looks like times."""

    NEVER = -1
    MAYBE = 0
    ELAPSED = 1
    YEARS = 2
    DATES = 3


@dataclass
class Profile:
    """What the values of one column are like."""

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


Pair = tuple[Profile, Profile]


def edge_log(frames: list[pd.DataFrame], nodes: list[pd.DataFrame], dropped: Counter[str]) -> Log:
    """The frames all have times, or none has."""
    timed = "time" in frames[0]
    usual = _USUAL | {"time": _NO_TIME}
    whole = [frame.assign(**{name: value for name, value in usual.items() if name not in frame}) for frame in frames]
    rows = pd.concat(whole, ignore_index=True).fillna({"weight": 1.0})
    checks = {
        "comment lines": ~rows["source"].str.startswith(("# ", "% ", "// ")).to_numpy(bool),
        "rows with no source or no target": filled(rows["source"]) & filled(rows["target"]),
        "rows with no readable time": rows["time"].notna().to_numpy(),
        "rows whose source is their target": np.asarray(rows["source"] != rows["target"], dtype=bool),
    }
    keep = passing(checks, dropped)
    if not keep.any():
        raise InputError(f"No interaction can be used. Left out: {reasons(dropped)}.")
    rows = rows[keep].sort_values("time", kind="stable", ignore_index=True)
    content = rows[["source", "time", "score"]].rename(columns={"source": "agent"})
    log = Log(rows[_COLUMNS], *states_of(rows, content, None), used=len(rows), timed=timed)
    if rows["undirected"].any():
        back = rows[rows["undirected"]].rename(columns={"source": "target", "target": "source"})
        log.interactions = pd.concat([rows, back])[_COLUMNS].sort_values("time", kind="stable", ignore_index=True)
        log.directed = False
        log.notes.append("An undirected edge counts in both directions.")
    if nodes:
        _describe(log, pd.concat(nodes, ignore_index=True).drop_duplicates("agent"))
    if timed:
        return log
    return replace(log, interactions=log.interactions.assign(time=np.nan), states=log.states.assign(time=np.nan))


def _describe(log: Log, nodes: pd.DataFrame) -> None:
    """A graph lists its isolates too. One state for each node can serve only where there are no times."""
    nodes = nodes[filled(nodes["agent"])]
    linked = nodes["agent"].isin(pd.concat([log.interactions["source"], log.interactions["target"]]).unique())
    log.agents = nodes["agent"][~linked].tolist()
    log.groups = dict(nodes.loc[filled(nodes["group"]), ["agent", "group"]].itertuples(index=False))
    if not log.timed and len(stated := nodes.dropna(subset="state").reset_index(drop=True)):
        log.states = pd.DataFrame({"time": np.nan, "agent": stated["agent"], "value": stated["state"]})
        log.state = stated["state_name"][0] or "the nodes' states"


def konect(table: Table, columns: Columns) -> list[Part] | None:
    """KONECT's out.* files: source, target, weight and Unix time, under a line such as `% asym positive`."""
    first = _KONECT_LINE.match(table.above)
    if not table.headerless or not first:
        return None
    match = columns.match("edges", table.names, dict(zip(_KONECT_ORDER, table.names, strict=False)))
    rows = table.rows.assign(**{UNDIRECTED: first[1] != "asym"})
    if first[1] == "bip":
        rows["1"], rows["2"] = "left " + labels(rows["1"]), "right " + labels(rows["2"])
    order = ", ".join(f"{ours} from column {theirs}" for ours, theirs in match.items())
    note = f"{table.name} is in KONECT's layout: {order}.{_KONECT_KINDS[first[1]]}"
    return [Part(table.with_rows(rows), "edges", match, note)]


def headerless(table: Table, columns: Columns) -> list[Part] | None:
    """Any other list with no header, such as SNAP's `i j t` and SocioPatterns' `t i j`."""
    if not table.headerless or not columns.for_edges_alone:
        return None
    columns.see(_LETTERS, stored=False)
    given = {ours: _LETTERS.get(theirs, theirs) for ours, theirs in columns.given_for("edges").items()}
    if not table.has(*given.values()):
        return None
    if len(set(given.values())) < len(given):
        raise InputError(f"{_flags(given)} gives one column two meanings. Give each a column of its own.")
    table = _tidied(table)
    if {"source", "target"} <= given.keys() and given.keys() & {"time", "weight"}:
        orders = [given]
    else:
        profiles = _profiles(table)
        orders = _orders_that_fit(profiles, given)
        if len(orders) == 1 and not given:
            _check_first_row(table, profiles, orders[0])
    if len(orders) > 1:
        choices = "; or ".join(_flags(order) for order in orders[:3])
        raise AmbiguousOrder(
            f"{table.name} has no header, and its values fit more than one reading. Say which is right, counting "
            f"columns from 1: {choices}{'; or another' * (len(orders) > 3)}. In Python, give columns={orders[0]}."
        )
    return [Part(table, "edges", order, _note(table, order)) for order in orders] or None


def _tidied(table: Table) -> Table:
    rows = table.rows.apply(_plain_integers) if len(table.rows) else table.rows
    # Where spaces separate, 2026-01-31 14:05 has been cut in two.
    for day, clock in zip(table.names, table.names[1:], strict=False):
        dates, clocks = (labels(rows[name].head(20)) for name in (day, clock))
        if dates.str.fullmatch(r"\d+[./-]\d+[./-]\d+").any() and clocks.str.match(r"\d\d?:\d\d").any():
            rows = rows.assign(**{day: (rows[day] + " " + rows[clock]).str.strip(), clock: ""})
    return table.with_rows(rows)


def _plain_integers(column: pd.Series) -> pd.Series:
    """NumPy writes the id 7 as 7.000e+00, and pandas as 7.0 in a column that has gaps."""
    pattern = r"\d+\.0{1,2}|\d(?:\.\d+)?[eE]\+\d\d"
    if not column.head(100).str.fullmatch(pattern).any():
        return column
    written = column.str.fullmatch(pattern)
    return column.mask(written, texts(column[written].astype(float)))


def _check_first_row(table: Table, profiles: dict[str, Profile], order: Order) -> None:
    source, target = (labels(table.column(order[end]).head(1)).iloc[0] for end in ("source", "target"))
    if _is_header(profiles[order["source"]], profiles[order["target"]], list(profiles.values())):
        raise AmbiguousOrder(
            f"The first row of {table.name} may be a header or an edge. If it is a header, give "
            f"{_flags({'source': source[:40], 'target': target[:40]})}. If not, give {_flags(order)}."
        )


def _flags(order: Order) -> str:
    return " ".join(f"--column {ours}={theirs}" for ours, theirs in order.items())


def _note(table: Table, order: Order) -> str:
    meanings = {theirs: ours for ours, theirs in order.items()}
    used = [name for name in table.names if name in meanings or (table.column(name) != "").any()]
    read = ", ".join(f"{name} {meanings.get(name, 'unused')}" for name in used)
    titles = sum(bool(re.match(r"[^#%/]*\w", line)) for line in table.above.splitlines())
    skipped = f" It starts with {count(titles, 'line')} of another shape, taken as a title." if titles else ""
    return f"{table.name} has no header. Its columns were read as {read}; --column changes that.{skipped}"


def _profiles(table: Table) -> dict[str, Profile]:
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
            found[name] = Profile(name, np.where(missing[column], -1, column), numeric, dated)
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


def _orders_that_fit(columns: dict[str, Profile], given: Order) -> list[Order]:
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


def _is_header(source: Profile, target: Profile, columns: list[Profile]) -> bool:
    """In a list of words alone, a first row of two strangers among regulars."""
    if any(column.numbers is not None or column.dated for column in columns):
        return False
    counts = np.bincount(np.r_[source.codes, target.codes] + 1)
    strangers = (counts[source.codes + 1] == 1) & (counts[target.codes + 1] == 1)
    return bool(strangers[0] and strangers.mean() <= 0.5)


def _likely(pairs: list[Pair], columns: list[Profile]) -> list[Pair]:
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


def _is_time(column: Profile, columns: list[Profile]) -> bool:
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


def _time_and_weight(rest: list[Profile], given: Order) -> list[Order]:
    """The ways to read the columns beside the agents. Words are neither."""
    figures = [column for column in rest if column.numbers is not None or column.dated]
    wanted = [ours for ours in ("time", "weight") if ours not in given]
    ways = []
    for names in combinations(wanted, min(len(wanted), len(figures))):
        for chosen in permutations(figures, len(names)):
            way = dict(zip(names, chosen, strict=True))
            ways.append(({ours: column.name for ours, column in way.items()}, _fits(way, figures, given)))
    return [way for way, fits in ways if fits] or [way for way, _ in ways]


def _fits(way: dict[str, Profile], figures: list[Profile], given: Order) -> bool:
    if "time" in way:
        return way["time"].clock == max(column.clock for column in figures) != Clock.NEVER
    if "weight" in way and "time" not in given:
        # A lone number that comes first is a time: `t i j` is a usual order, and `w i j` is not.
        return way["weight"].clock <= (Clock.NEVER if way["weight"].name == "1" else Clock.MAYBE)
    return True
