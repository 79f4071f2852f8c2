"""What a log's files hold: each table is given its role, by a layout or by its names, and is converted."""

from collections import Counter
from pathlib import Path

import pandas as pd

from careb.core.errors import InputError
from careb.logs.cells import filled, texts
from careb.logs.columns import NAMES, Columns
from careb.logs.conversion import EXTRA_ROLES, converted
from careb.logs.dropped import OTHER_TABLES
from careb.logs.formats import tables_in
from careb.logs.layouts import TABLE_LAYOUTS
from careb.logs.layouts.edge_list import AmbiguousOrder
from careb.logs.table import UNDIRECTED, Table
from careb.logs.times import EPOCH, AmbiguousDates, Times


class Contents:
    def __init__(self, path: Path, columns: Columns, times: Times, dropped: Counter[str]) -> None:
        self.frames: dict[str, list[pd.DataFrame]] = {role: [] for role in (*NAMES, *EXTRA_ROLES)}
        self.notes: list[str] = []
        self.partial = self.steps = False
        self._columns, self._times, self._dropped = columns, times, dropped
        self._unused: list[tuple[Table, str | None]] = []
        self._waiting: list[tuple[Table, str]] = []
        self._untimed: list[Table] = []
        self._doubts: list[AmbiguousOrder] = []
        for table in tables_in(path, columns, dropped):
            for part in self._parts(table):
                self._sort(part)
        self._finish()

    def _parts(self, table: Table) -> list[Table]:
        if table.role not in EXTRA_ROLES:
            self._columns.see(table.names)
        for layout in TABLE_LAYOUTS if table.role is None else ():
            try:
                if (parts := layout(table, self._columns)) is not None:
                    for part in parts:  # A layout may rename columns.
                        self._columns.seen.update(dict.fromkeys(name for name in part.names if name != UNDIRECTED))
                    return parts
            except AmbiguousOrder as doubt:
                self._doubts.append(doubt)
                return []
        return [table]

    def _sort(self, table: Table) -> None:
        columns = self._columns
        role = table.role or columns.role(table.name, table.names)
        if role is None or (role in NAMES and columns.missing(role, table.names, table.meaning)):
            self._unused.append((table, role))
        elif role == "edges" and (untimed := self._without_times(table)):
            self._untimed.append(untimed)
        else:
            try:
                self._add(table, role)
            except AmbiguousDates:  # Another table may settle the order of day and month.
                self._waiting.append((table, role))

    def _without_times(self, edges: Table) -> Table | None:
        """None if it has times. An empty column of them, as in our own export of such a graph, is none."""
        time = self._columns.match("edges", edges.names, edges.meaning).get("time")
        if time is None:
            return edges.holding("edges")
        if "time" in self._columns.given_for("edges") or filled(texts(edges.column(time))).any():
            return None
        return edges.holding("edges", edges.rows.drop(columns=time))

    def _add(self, table: Table, role: str) -> None:
        frames = converted(table, role, self._columns, self._times)
        if role == "edges" and any(_same_edges(frames[role], other) for other in self.frames[role]):
            self.notes.append(f"{table.name} repeats the edges of another table, so it was not read again.")
            return
        for kind, frame in frames.items():
            if len(frame):
                self.frames[kind].append(frame)
        self.partial |= table.partial
        self.steps |= table.steps
        self.notes += filter(None, [table.note, *self._remarks(table, role)])

    def _remarks(self, table: Table, role: str) -> list[str]:
        """What was decided for the user."""
        if role not in NAMES or role == "agents":
            return []
        match, remarks = self._columns.match(role, table.names, table.meaning), []
        unit = self._times.units.get(f"{table.name}, column {match.get('time')}")
        if table.steps:
            remarks.append("The times are the simulation's steps.")
        elif unit and (unit != EPOCH or table.headerless):
            remarks.append(f"The times of {table.name} were read as {unit}.")
        if role == "comments" and "parent_id" not in {*match, *table.meaning}:
            remarks.append(
                f"{table.name} has no column for parent_id, so each comment answers its post. "
                "If there is one, name it with --column parent_id=NAME."
            )
        if role == "edges" and "time" not in match and not table.headerless:
            others = [name for name in table.names if name not in match.values() and name[:1] not in ("", "_")]
            if others:
                remarks.append(
                    f"If one of {', '.join(map(repr, others[:10]))} holds times, name it with --column time=NAME."
                )
        return remarks

    def _finish(self) -> None:
        frames, columns = self.frames, self._columns
        for table, role in self._waiting:
            self._add(table, role)
        threaded = bool(frames["posts"] or frames["comments"])
        if self._doubts and not threaded:
            raise self._doubts[0]
        # Beside a log with times, a list without them is something else, such as who follows whom.
        if threaded or frames["edges"]:
            self._dropped[OTHER_TABLES] += len(self._untimed)
        else:
            for table in self._untimed:
                self._add(table, "edges")
        for table, wanted in self._unused:
            # Beside a readable table of posts, one such as post_tags is something else. Alone, it is the one meant.
            if wanted in ("posts", "comments"):
                near = len(columns.missing(wanted, table.names)) == 1 and "time" in columns.match(wanted, table.names)
                if near or "text" in columns.match(wanted, table.names) or not frames[wanted]:
                    raise columns.lacking(table.name, wanted, table.names)
        if self._unused and not any(frames.values()):
            raise self._not_a_log(self._unused[0][0])
        self._dropped[OTHER_TABLES] += len(self._unused) + len(self._doubts)
        if columns.seen:
            columns.check_given(columns.seen)

    def _not_a_log(self, table: Table) -> InputError:
        columns = self._columns
        if not table.names:
            return InputError(
                f"{table.name} is text in a format that careb does not know: it has no header and no regular rows. "
                "Give CSV, an edge list, JSON, GraphML or GEXF."
            )
        if table.headerless and columns.for_edges_alone:
            columns.check_given(table.names)
            return InputError(
                f"{table.name} has no header, and no two of its columns hold the same agents. If it is an edge list, "
                "give positions, as in --column source=1 --column target=2."
            )
        role = min(("edges", "comments"), key=lambda role: len(columns.missing(role, table.names)))
        hint = "If it holds posts, comments or agents, put that word in its name."
        if not columns.missing(role, table.names):
            return InputError(f"Cannot tell what {table.name} holds. {hint}")
        return InputError(f"{columns.lacking(table.name, role, table.names)} {hint}")


def _same_edges(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """A folder often holds one list twice, as CSV and as a workbook or a graph."""
    if len(one) != len(other):
        return False
    shared = [name for name in ("time", "source", "target", "kind", "weight") if name in one and name in other]
    first, second = (sorted(pd.util.hash_pandas_object(frame[shared], index=False)) for frame in (one, other))
    return first == second
