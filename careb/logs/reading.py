"""A real log, in any of the layouts of docs/logs.md, as the tables that a run also becomes."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from careb.core.errors import InputError
from careb.logs.columns import Columns
from careb.logs.contents import Contents
from careb.logs.dropped import reasons
from careb.logs.edges import edge_log
from careb.logs.groups import read_groups
from careb.logs.log import Log
from careb.logs.threads import platform_log
from careb.logs.times import Times


def read_log(
    path: str | Path,
    *,
    columns: Mapping[str, str | int] | None = None,
    day_first: bool | None = None,
    groups: str | Path | None = None,
) -> Log:
    """Read posts and comments, an edge list or a graph.

    Args:
        path: A file, a folder or an archive.
        columns: Our column names to the file's, or to positions counted from 1.
        day_first: Whether a date such as 01/02/2026 has the day first.
        groups: A file of two columns, agent and group.

    Returns:
        The log. Its `notes` say how it was read, and `dropped` what was left out.
    """
    dropped: Counter[str] = Counter()
    contents = Contents(Path(path).expanduser(), Columns(columns), Times(day_first), dropped)
    frames = contents.frames
    if frames["posts"] or (frames["comments"] and not frames["edges"]):
        dropped["rows of edge lists beside posts"] += sum(map(len, frames["edges"]))
        if alone := not frames["posts"]:
            contents.notes.append("There are no posts, so only replies to comments are interactions.")
        log = platform_log(frames, dropped, partial=alone or contents.partial)
    elif frames["edges"]:
        dropped["comments whose post or parent is not in the log"] += sum(map(len, frames["comments"]))
        log = edge_log(frames["edges"], frames["nodes"], dropped)
    else:
        left_out = f" Left out: {reasons(dropped)}." if dropped.total() else ""
        raise InputError(
            f"{path} holds no posts and no interactions.{left_out} "
            "A log is posts and comments, a list of sources and targets, or a graph."
        )
    log.dropped, log.notes = dict(+dropped), list(dict.fromkeys(contents.notes + log.notes))
    if contents.steps:
        _count_steps(log)
    if groups is not None:
        named = [log.interactions["source"], log.interactions["target"]]
        if log.platform:
            named = [log.platform.agents["agent"], log.states["agent"]]
        log.groups = read_groups(Path(groups).expanduser(), {*pd.concat(named).unique(), *log.agents})
    return log


def _count_steps(log: Log) -> None:
    """Steps were read as seconds since 1970, so that one piece of code could sort and join them."""
    threads = (log.platform.posts, log.platform.comments) if log.platform else ()
    for table in (log.interactions, log.states, *threads):
        table["time"] = (table["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
