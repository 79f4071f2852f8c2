"""One table under our column names, with cells of the right types."""

from typing import Any

import numpy as np
import pandas as pd

from careb.logs.cells import Floats, histories, labels, numbers, texts
from careb.logs.columns import NAMES, Columns
from careb.logs.table import UNDIRECTED, Table
from careb.logs.times import Times

EXTRA_ROLES = ("karma", "nodes", "shares", "threads")
"""Tables that are made for us, and so have our names already:

karma: agent or agent_id, time, value.
nodes: the agents of a graph; agent, group, state, state_name.
shares: reposts and quotations; agent_id, post_id, time, kind, text.
threads: id, title, community.
"""
_LABELS = ("id", "post_id", "parent_id", "agent", "agent_id", "community", "source", "target", "kind", "group")
_PROSE = ("title", "text", "persona", "state_name")
_NUMBERS = ("weight", "state")
_REMOVED = ["[deleted]", "[removed]"]
"""What platforms write in place of an author or a text that is gone."""


def converted(table: Table, role: str, columns: Columns, times: Times) -> dict[str, pd.DataFrame]:
    """By role, since a table of agents may hold `karma` too."""
    own = {name: name for name in table.names}
    match = own if role in EXTRA_ROLES else columns.match(role, table.names, table.meaning)
    given = {ours: table.column(theirs) for ours, theirs in match.items()}
    where = {ours: f"{table.name}, column {theirs}" for ours, theirs in match.items()}
    cells: dict[str, Any] = {ours: labels(given[ours]) for ours in _LABELS if ours in given}
    cells |= {ours: texts(given[ours]) for ours in _PROSE if ours in given}
    cells |= {ours: numbers(given[ours], where[ours], table.separator) for ours in _NUMBERS if ours in given}
    for ours in ("agent", "source", "target", "text"):
        if ours in cells and (gone := cells[ours].isin(_REMOVED)).any():
            cells[ours] = cells[ours].mask(gone, "")
    if "time" in given:
        elapsed = table.steps or (role == "edges" and match["time"] not in ("date", "datetime", "created_at"))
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
        history = histories(given["karma_history"], where["karma_history"], _karma)
        karma = frames[role].filter(["agent", "agent_id"]).iloc[history["row"]].reset_index(drop=True)
        frames["karma"] = karma.assign(time=times.read(history["time"], where["karma_history"]), value=history["value"])
    return frames


def _scores(given: dict[str, pd.Series], where: dict[str, str], separator: str, times: Times) -> Floats:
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
        history = histories(given["votes_history"].where(np.isnan(scores)), where["votes_history"], _votes)
        history["time"] = times.read(history["time"], where["votes_history"])
        latest = history.sort_values("time", kind="stable", na_position="first").drop_duplicates("row", keep="last")
        scores[latest["row"]] = latest["value"]
    return scores


def _votes(entry: dict[str, Any]) -> float:
    return float(entry["upvotes"] or 0) - float(entry.get("downvotes") or 0)


def _karma(entry: dict[str, Any]) -> Any:
    return entry["karma" if "karma" in entry else "value"]
