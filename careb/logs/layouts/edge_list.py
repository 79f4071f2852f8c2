"""Edge lists with no header, such as SNAP's `i j t` and SocioPatterns' `t i j`."""

import re
from dataclasses import replace

import pandas as pd

from careb.core.errors import InputError
from careb.formatting.text import count
from careb.logs.cells import labels, texts
from careb.logs.column_order import Column, Order, is_header, orders_that_fit, profile
from careb.logs.columns import Columns
from careb.logs.table import Table

_LETTERS = {"t": "1", "i": "2", "j": "3"}
"""Names that --column takes for the first three positions."""


class AmbiguousOrder(InputError):
    """The values do not show which column is which."""


def tables(table: Table, columns: Columns) -> list[Table] | None:
    if not table.headerless or not columns.for_edges_alone:
        return None
    columns.seen.update(dict.fromkeys(_LETTERS))
    given = {ours: _LETTERS.get(theirs, theirs) for ours, theirs in columns.given_for("edges").items()}
    if not table.has(*given.values()):
        return None
    if len(set(given.values())) < len(given):
        raise InputError(f"{_flags(given)} gives one column two meanings. Give each a column of its own.")
    table = _tidied(table)
    if {"source", "target"} <= given.keys() and given.keys() & {"time", "weight"}:
        orders = [given]
    else:
        profiles = profile(table)
        orders = orders_that_fit(profiles, given)
        if len(orders) == 1 and not given:
            _check_first_row(table, profiles, orders[0])
    if len(orders) > 1:
        choices = "; or ".join(_flags(order) for order in orders[:3])
        raise AmbiguousOrder(
            f"{table.name} has no header, and its values fit more than one reading. Say which is right, counting "
            f"columns from 1: {choices}{'; or another' * (len(orders) > 3)}. In Python, give columns={orders[0]}."
        )
    return [table.holding("edges", meaning=order, note=_note(table, order)) for order in orders] or None


def _tidied(table: Table) -> Table:
    rows = table.rows.apply(_plain_integers) if len(table.rows) else table.rows
    # Where spaces separate, 2026-01-31 14:05 has been cut in two.
    for day, clock in zip(table.names, table.names[1:], strict=False):
        dates, clocks = (labels(rows[name].head(20)) for name in (day, clock))
        if dates.str.fullmatch(r"\d+[./-]\d+[./-]\d+").any() and clocks.str.match(r"\d\d?:\d\d").any():
            rows = rows.assign(**{day: (rows[day] + " " + rows[clock]).str.strip(), clock: ""})
    return replace(table, load=lambda: rows)


def _plain_integers(column: pd.Series) -> pd.Series:
    """NumPy writes the id 7 as 7.000e+00, and pandas as 7.0 in a column that has gaps."""
    pattern = r"\d+\.0{1,2}|\d(?:\.\d+)?[eE]\+\d\d"
    if not column.head(100).str.fullmatch(pattern).any():
        return column
    written = column.str.fullmatch(pattern)
    return column.mask(written, texts(column[written].astype(float)))


def _check_first_row(table: Table, profiles: dict[str, Column], order: Order) -> None:
    source, target = (labels(table.column(order[end]).head(1)).iloc[0] for end in ("source", "target"))
    if is_header(profiles[order["source"]], profiles[order["target"]], list(profiles.values())):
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
