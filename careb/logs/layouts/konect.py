"""KONECT's out.* files: source, target, weight and Unix time, under a line such as `% asym positive`."""

import re

from careb.logs.cells import labels
from careb.logs.columns import Columns
from careb.logs.table import UNDIRECTED, Table

_FIRST_LINE = re.compile(r"\s*%\s*(sym|asym|bip)\s")
_ORDER = ("source", "target", "weight", "time")
_KINDS = {
    "asym": "",
    "sym": " It is undirected.",
    "bip": " Its two sides are numbered apart, so their nodes are named left and right.",
}


def tables(table: Table, columns: Columns) -> list[Table] | None:
    first = _FIRST_LINE.match(table.above)
    if not table.headerless or not first:
        return None
    match = columns.match("edges", table.names, dict(zip(_ORDER, table.names, strict=False)))
    rows = table.rows.assign(**{UNDIRECTED: first[1] != "asym"})
    if first[1] == "bip":
        rows["1"], rows["2"] = "left " + labels(rows["1"]), "right " + labels(rows["2"])
    order = ", ".join(f"{ours} from column {theirs}" for ours, theirs in match.items())
    note = f"{table.name} is in KONECT's layout: {order}.{_KINDS[first[1]]}"
    return [table.holding("edges", rows, meaning=match, note=note)]
