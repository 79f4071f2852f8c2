"""A table as a file holds it. Formats make tables, and layouts say what they mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from careb.logs.sheets import folded, position

UNDIRECTED = "_undirected"
"""A column of an edge list, true where an edge has no direction."""


@dataclass
class Table:
    name: str
    names: list[str]
    """The columns, as `folded` gives them. With no header they are "1", "2" and so on."""
    load: Callable[[], pd.DataFrame]
    """Works only until the next table is asked for. A table that is no part of a log is never loaded."""
    separator: str = ","
    headerless: bool = False
    above: str = ""
    """The comments and titles above the rows of a table with no header."""

    role: str | None = None
    """What a layout found it to hold: posts, comments, agents, edges, or one of `conversion.EXTRA_ROLES`."""
    meaning: Mapping[str, str] = field(default_factory=dict)
    """Our column names to the table's, where a layout knows better than the usual names."""
    note: str = ""
    """Tells the user how it was read."""
    partial: bool = False
    """Whether its comments are a slice of a platform, so that what they answer is often missing."""
    steps: bool = False
    """Whether its times count the steps of a simulation."""

    @classmethod
    def of(cls, name: str, rows: pd.DataFrame, **details: Any) -> "Table":
        return cls(name, [folded(str(column)) for column in rows.columns], lambda: rows, **details)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.load().set_axis(self.names, axis=1)

    def has(self, *names: str) -> bool:
        return set(names) <= set(self.names)

    def column(self, name: str) -> pd.Series:
        return self.rows.iloc[:, position(self.names, name)]

    def holding(self, role: str, rows: pd.DataFrame | None = None, **details: Any) -> "Table":
        """This table, or other `rows` from the same file, in a role."""
        held = self.rows if rows is None else rows.reset_index(drop=True)
        return replace(self, names=list(held.columns), load=lambda: held, role=role, **details)
