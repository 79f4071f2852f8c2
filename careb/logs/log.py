"""The tables that a real log and a simulated run both become, so that one piece of code measures both."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.tables.cells import Mask, shared_codes

KARMA = "signed log1p of karma"
SCORE = "signed log1p of the cumulative score of the agent's content"
INTERACTIONS = "cumulative interactions"
OTHER_TABLES = "tables that are not part of a log"
"""The one reason in `Log.dropped` that counts tables, not rows."""
_UNREAD = ("no readable time", "more cells than the header", "not JSON")
_MOST_UNREAD, _STRAY_ROWS = 0.1, 10


@dataclass
class Platform:
    """What a platform's log holds besides interactions. Ids and names are text, and missing text is ""."""

    posts: pd.DataFrame
    """id, agent, community, time, title, text, score"""
    comments: pd.DataFrame
    """id, post_id, parent_id ("" at top level), agent, time, text, score, depth (0 at top level)"""
    agents: pd.DataFrame
    """agent, persona"""


@dataclass
class Log:
    """Times are UTC datetimes in a real log, and the numbers of rounds or steps in a simulation."""

    interactions: pd.DataFrame
    """time, source, target, kind, weight, text; in order of time, and with no self-loops"""
    states: pd.DataFrame
    """time, agent, value; in order of time. A value holds until the agent's next one."""
    state: str
    """What the value is, in words."""
    groups: dict[str, str] = field(default_factory=dict)
    platform: Platform | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows left out, by reason."""
    used: int = 0
    """How many rows were not left out."""
    notes: list[str] = field(default_factory=list)
    """How the files were read, wherever that took a decision."""
    timed: bool = True
    """False for a graph with no times, whose `time` columns are empty."""
    agents: list[str] = field(default_factory=list)
    """Agents whom the source lists, though they may have left no trace in the tables."""
    directed: bool = True
    """False if any edge had no direction, and so is in `interactions` both ways."""


def states_of(
    interactions: pd.DataFrame, content: pd.DataFrame, karma: pd.DataFrame | None
) -> tuple[pd.DataFrame, str]:
    """Each agent's state over time, from the best evidence that a log has, and what that is.

    `content` has agent, time and score; `karma` has agent, time and value.
    """
    # One reading for each agent is a snapshot from the day of the download, not a history.
    if karma is not None and karma.drop_duplicates(["agent", "time"])["agent"].duplicated().any():
        return _signed_log(_series(karma, cumulative=False)), KARMA
    if content["score"].fillna(0).any():
        return _signed_log(_series(content.assign(value=content["score"].fillna(0)), cumulative=True)), SCORE
    ends = [
        interactions[["time", end]].rename(columns={end: "agent"}).assign(value=1.0) for end in ("source", "target")
    ]
    return _series(pd.concat(ends, ignore_index=True), cumulative=True), INTERACTIONS


def _series(rows: pd.DataFrame, *, cumulative: bool) -> pd.DataFrame:
    """In order of time, with one row for an agent at an instant."""
    ticks = rows["time"].array.asi8
    order = np.argsort(ticks, kind="stable")
    (agents,), names = shared_codes(rows["agent"])
    agents, ticks, values = agents[order], ticks[order], rows["value"].to_numpy(float)[order]
    if cumulative:
        values = pd.Series(values).groupby(agents, sort=False).cumsum().to_numpy()
    instants = np.cumsum(np.diff(ticks, prepend=ticks[:1]) != 0)
    shared = np.bincount(instants)[instants] > 1  # Only these rows can repeat, which spares hashing the rest.
    last = ~shared
    last[shared] = ~pd.Index((instants * len(names) + agents)[shared]).duplicated(keep="last")
    return pd.DataFrame(
        {"time": rows["time"].array.take(order[last]), "agent": names.take(agents[last]), "value": values[last]}
    )


def _signed_log(states: pd.DataFrame) -> pd.DataFrame:
    return states.assign(value=np.sign(states["value"]) * np.log1p(states["value"].abs()))


def passing(checks: dict[str, Mask], dropped: Counter[str]) -> Mask:
    """The rows that pass every check. Each other row is counted under the first that it fails."""
    keep = np.ones_like(next(iter(checks.values())))
    for reason, passed in checks.items():
        dropped[reason] += int((keep & ~passed).sum())
        keep &= passed
    return keep


def reasons(dropped: Counter[str]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in dropped.items() if count) or "nothing"


def refuse_unread(dropped: Mapping[str, int], used: int) -> None:
    """Rows that could not be read are interactions that took place, and are seldom a random share of them."""
    unread = Counter({reason: count for reason, count in dropped.items() if reason.endswith(_UNREAD)})
    lost = unread.total()
    if lost >= _STRAY_ROWS and lost > _MOST_UNREAD * (lost + used):
        raise InputError(
            f"{lost:,} of {lost + used:,} rows cannot be read ({reasons(unread)}), which is over {_MOST_UNREAD:.0%}, "
            "so the rest could give a false picture. Mend those rows, or delete them if they do not belong."
        )


def warning(dropped: Mapping[str, int], used: int) -> str | None:
    """What to say first if most rows were left out."""
    rows = {reason: count for reason, count in dropped.items() if reason != OTHER_TABLES}
    lost = sum(rows.values())
    if lost <= used:
        return None
    chief = max(rows, key=lambda reason: rows[reason])
    return f"Most rows were left out: {lost:,} of {lost + used:,}, chiefly {chief}."
