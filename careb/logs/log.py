"""The tables that a real log and a simulated run both become, so that one piece of code measures both."""

from dataclasses import dataclass, field

import pandas as pd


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
