"""What a table is in a log, which of its columns is which, and those columns under our names and types."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from careb.core.errors import InputError, unknown
from careb.tables.cells import GAPS, MISSING, Floats, folded, labels, numbers, texts
from careb.tables.reading import Table
from careb.tables.times import Times

UNDIRECTED = "_undirected"
"""A column of an edge list, true where an edge has no direction."""
_TIME = ("time", "created_at", "timestamp", "created_utc", "created", "datetime", "date")
_VOTES = {name: (name,) for name in ("score", "upvotes", "downvotes", "votes_history")}
_CONTENT = {
    "agent": ("agent", "agent_name", "author_name", "author", "username", "user"),
    "agent_id": ("agent_id", "author_id", "user_id"),
    "time": _TIME,
    "text": ("text", "content", "body"),
    "persona": ("persona", "author_description", "agent_description"),
    **_VOTES,
}
NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "comments": {
        "id": ("id", "comment_id"),
        "post_id": ("post_id", "link_id", "submission_id"),
        "parent_id": ("parent_id", "parent_comment_id", "parent", "reply_to", "in_reply_to"),
        **_CONTENT,
    },
    "posts": {
        "id": ("id", "post_id", "submission_id"),
        "community": ("community", "submolt_name", "submolt", "subreddit", "submolt_id"),
        "title": ("title",),
        **_CONTENT,
        "text": ("text", "content", "selftext", "body"),
    },
    "agents": {
        "agent": (*_CONTENT["agent"], "name"),
        "agent_id": (*_CONTENT["agent_id"], "id"),
        "persona": (*_CONTENT["persona"], "description", "bio"),
        "karma_history": ("karma_history",),
    },
    "edges": {
        "source": ("source", "from", "sender", "src", "i"),
        "target": ("target", "to", "receiver", "recipient", "dst", "j"),
        "time": (*_TIME, "t", "ts", "unixts", "year"),
        "kind": ("kind", "type"),
        "weight": ("weight", "rating", "w"),
        "text": _CONTENT["text"],
        **_VOTES,
    },
}
"""For each role of table, our names and the names that we take for them, best first."""
EXTRA_ROLES = ("karma", "nodes", "shares", "threads")
"""Tables that are made for us, and so have our names already:

karma: agent or agent_id, time, value.
nodes: the agents of a graph; agent, group, state, state_name.
shares: reposts and quotations; agent_id, post_id, time, kind, text.
threads: id, title, community.
"""
_NEEDED = {
    "comments": ("post_id", "agent", "time"),
    "posts": ("id", "agent", "time"),
    "agents": ("agent",),
    "edges": ("source", "target"),
}
_OURS = list(dict.fromkeys(name for names in NAMES.values() for name in names))
_WORDS = {"comment": "comments", "post": "posts", "submission": "posts", "agent": "agents"}
_VOTES_TABLE = re.compile(r"(?:post|comment)s?[_ -]?(?:dis|up|down)?(?:like|vote|reaction)")
_LABELS = ("id", "post_id", "parent_id", "agent", "agent_id", "community", "source", "target", "kind", "group")
_PROSE = ("title", "text", "persona", "state_name")
_NUMBERS = ("weight", "state")
_REMOVED = ["[deleted]", "[removed]", *GAPS]
"""What platforms and programs write in place of an author or a text that is gone."""


@dataclass
class Part:
    """A table in its role in a log."""

    table: Table
    role: str
    """One of `NAMES` or `EXTRA_ROLES`, or empty for a table that is no part of the log."""
    meaning: Mapping[str, str] = field(default_factory=dict)
    """Our column names to the table's, where a layout knows better than the usual names."""
    note: str = ""
    """Tells the user how it was read."""
    partial: bool = False
    """Whether its comments are a slice of a platform, so that what they answer is often missing."""
    steps: bool = False
    """Whether its times count the steps of a simulation."""


def role_by_name(name: str) -> str | None:
    """The file's own name counts before its folders', and post_comments holds comments."""
    for part in reversed(PurePosixPath(name.casefold()).parts):
        if _VOTES_TABLE.search(part):
            return None
        for word, role in _WORDS.items():
            if word in part:
                return role
    return None


class Columns:
    """The usual names, behind those that the user gave as `time` or, for one table, `posts.time`.

    A number that is not a column's name is a position, counted from 1.
    """

    def __init__(self, given: Mapping[str, str | int] | None = None) -> None:
        self.given = {folded(ours): folded(str(theirs)) for ours, theirs in (given or {}).items()}
        self.seen: dict[str, None] = {}
        self.widest = 0
        for key in self.given:
            role, _, ours = key.rpartition(".")
            if role and role not in NAMES:
                raise unknown("table", role, NAMES)
            if ours not in NAMES.get(role, _OURS):
                raise unknown("column to map", ours, NAMES.get(role, _OURS))
        usual = {name for names in NAMES.values() for choices in names.values() for name in choices}
        usual |= {"label", "group"}  # Those of a table of nodes.
        self.known = {_squeezed(name) for name in (*usual, *self.given.values()) if not name.isdecimal()}

    def score(self, names: list[str]) -> int:
        """How much a row looks like a header."""
        return len(self.known.intersection(map(_squeezed, names)))

    @property
    def for_edges_alone(self) -> bool:
        return all(key.rpartition(".")[2] in NAMES["edges"] for key in self.given)

    def given_for(self, role: str) -> dict[str, str]:
        wishes = {ours: self.given.get(f"{role}.{ours}", self.given.get(ours)) for ours in NAMES[role]}
        return {ours: theirs for ours, theirs in wishes.items() if theirs}

    def match(self, role: str, names: list[str], meaning: Mapping[str, str] | None = None) -> dict[str, str]:
        """Our name to theirs, for the columns that are there. A layout's `meaning` comes before the usual names."""
        free = {_squeezed(name): name for name in names}
        wishes = [(ours, self.given.get(key)) for ours in NAMES[role] for key in (f"{role}.{ours}", ours)]
        wishes += (meaning or {}).items()
        wishes += [(ours, choice) for ours, choices in NAMES[role].items() for choice in choices]
        found: dict[str, str] = {}
        for ours, theirs in wishes:
            key = _squeezed(_at_position(theirs, names) if theirs else "")
            if theirs and ours not in found and key in free:
                found[ours] = free.pop(key)
        return found

    def see(self, names: Collection[str], *, stored: bool = True) -> None:
        """Notes names that the user may give. Positions count only among columns that a file stores."""
        self.seen.update(dict.fromkeys(name for name in names if name != UNDIRECTED))
        self.widest = max(self.widest, len(names) if stored else 0)

    def role(self, name: str, names: list[str]) -> str | None:
        """None for a table that is no part of a log."""
        named = role_by_name(name)
        if named in ("posts", "comments") and not self.missing(named, names):
            return named
        if not self.missing("edges", names) and (not named or "time" in self.match("edges", names)):
            return "edges"
        if named:
            return "edges" if self.missing(named, names) and not self.missing("edges", names) else named
        comment, titled = self.match("comments", names), "title" in self.match("posts", names)
        # Without a parent, only a text tells a comment from a vote, and only an id of its own from a post.
        if not self.missing("comments", names) and (
            "parent_id" in comment or ({"id", "text"} <= comment.keys() and not titled)
        ):
            return "comments"
        return "posts" if not self.missing("posts", names) and titled else None

    def missing(self, role: str, names: list[str], meaning: Mapping[str, str] | None = None) -> list[str]:
        found = {"agent" if ours == "agent_id" else ours for ours in self.match(role, names, meaning)}
        return [ours for ours in _NEEDED[role] if ours not in found]

    def lacking(self, name: str, role: str, names: list[str]) -> InputError:
        self.check_given(names, only=self.missing(role, names))
        ours = self.missing(role, names)[0]
        return InputError(
            f"{name} has no column for {ours} (such as {', '.join(NAMES[role][ours][:3])}). "
            f"Its columns are {', '.join(map(repr, names[:30]))}. "
            f"Name the right one with --column {ours}=NAME, or columns={{{ours!r}: NAME}} in Python."
        )

    def check_given(self, names: Iterable[str], only: list[str] = _OURS) -> None:
        """A mistyped name must not pass as an absent column."""
        there = {_squeezed(name): name for name in names}
        for key, theirs in self.given.items():
            if key.rpartition(".")[2] not in only or _squeezed(theirs) in there:
                continue
            if not theirs.isdecimal():
                raise unknown("column", theirs, there.values())
            if not 1 <= int(theirs[:9]) <= self.widest:
                raise InputError(f"There is no column {theirs} for {key}. Positions run from 1 to {self.widest}.")


def _at_position(theirs: str, names: list[str]) -> str:
    if theirs not in names and theirs.isdecimal() and 1 <= int(theirs[:9]) <= len(names):
        return names[int(theirs[:9]) - 1]
    return theirs


def _squeezed(name: str) -> str:
    """So that createdAt is created_at, and author.name is author_name."""
    return name.replace("_", "").replace(".", "")


def converted(part: Part, columns: Columns, times: Times) -> dict[str, pd.DataFrame]:
    """Its rows under our column names. They are given by role, since a table of agents may hold `karma` too."""
    table, role = part.table, part.role
    own = {name: name for name in table.names}
    match = own if role in EXTRA_ROLES else columns.match(role, table.names, part.meaning)
    given = {ours: table.column(theirs) for ours, theirs in match.items()}
    where = {ours: f"{table.name}, column {theirs}" for ours, theirs in match.items()}
    cells: dict[str, Any] = {ours: labels(given[ours]) for ours in _LABELS if ours in given}
    cells |= {ours: texts(given[ours]) for ours in _PROSE if ours in given}
    cells |= {ours: numbers(given[ours], where[ours], table.separator) for ours in _NUMBERS if ours in given}
    for ours in ("agent", "source", "target", "text", "group"):
        if ours in cells and (gone := cells[ours].isin(_REMOVED)).any():
            cells[ours] = cells[ours].mask(gone, "")
    if "time" in given:
        elapsed = part.steps or (role == "edges" and match["time"] not in ("date", "datetime", "created_at"))
        cells["time"] = times.read(given["time"], where["time"], table.separator, elapsed=elapsed)
    if "time" in given or role == "edges":
        cells["score"] = _scores(given, where, table.separator, times)
    if role == "edges":
        cells["undirected"] = table.column(UNDIRECTED).to_numpy(bool) if table.has(UNDIRECTED) else False
    if role in ("posts", "comments"):
        taken = {"", "depth", *NAMES[role], *match.values()}
        others = {name: at for at, name in enumerate(table.names) if name not in taken}
        cells |= {name: table.rows.iloc[:, at].infer_objects() for name, at in others.items()}
    frames = {role: pd.DataFrame(cells, copy=False)}
    if "karma_history" in given:
        history = _histories(given["karma_history"], where["karma_history"], _karma)
        karma = frames[role].filter(["agent", "agent_id"]).iloc[history["row"]].reset_index(drop=True)
        frames["karma"] = karma.assign(time=times.read(history["time"], where["karma_history"]), value=history["value"])
    return frames


def _scores(given: dict[str, pd.Series], where: dict[str, str], separator: str | None, times: Times) -> Floats:
    """Each row's score, else its upvotes less its downvotes, else the latest of its history."""

    def column(name: str) -> Floats:
        if name not in given:
            return np.full(len(next(iter(given.values()))), np.nan)
        return numbers(given[name], where[name], separator, counts=True)

    scores = column("score")
    if np.isnan(scores).any():
        up, down = column("upvotes"), column("downvotes")
        votes = np.where(np.isnan(up), -down, up - np.nan_to_num(down))
        scores = np.where(np.isnan(scores), votes, scores)
    if "votes_history" in given and np.isnan(scores).any():
        history = _histories(given["votes_history"].where(np.isnan(scores)), where["votes_history"], _votes)
        history["time"] = times.read(history["time"], where["votes_history"])
        latest = history.sort_values("time", kind="stable", na_position="first").drop_duplicates("row", keep="last")
        scores[latest["row"]] = latest["value"]
    return scores


def _histories(column: pd.Series, where: str, value: Callable[[dict[str, Any]], Any]) -> pd.DataFrame:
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


def _votes(entry: dict[str, Any]) -> float:
    return float(entry["upvotes"] or 0) - float(entry.get("downvotes") or 0)


def _karma(entry: dict[str, Any]) -> Any:
    return entry["karma" if "karma" in entry else "value"]
