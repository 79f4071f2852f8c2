"""A real log, in any of the layouts of docs/logs.md, as the tables that a run also becomes."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.logs.cells import filled
from careb.logs.columns import Columns
from careb.logs.dropped import passing, reasons
from careb.logs.groups import read_groups
from careb.logs.log import Log
from careb.logs.states import states_of
from careb.logs.tables import read_tables
from careb.logs.threads import platform_log
from careb.logs.times import Times


def read_log(
    path: str | Path,
    *,
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    groups: str | Path | None = None,
) -> Log:
    """Reads Moltbook threads, tables of posts and comments, or a timed edge list, from a file, folder or archive.

    `columns` maps our column names to the file's. `day_first` settles dates like 01/02/2026. `groups` is a file of
    two columns, agent and group.
    """
    dropped: Counter[str] = Counter()
    tables = read_tables(Path(path).expanduser(), Columns(columns), Times(day_first), dropped)
    if tables["posts"]:
        dropped["rows of edge lists beside posts"] += sum(map(len, tables["edges"]))
        log = platform_log(tables, dropped)
    elif tables["edges"]:
        dropped["comments whose post or parent is not in the log"] += sum(map(len, tables["comments"]))
        log = _edge_log(tables["edges"], dropped)
    elif tables["comments"]:
        raise InputError(f"{path} has comments but no posts. Give the folder or archive that holds both.")
    else:
        left_out = f" Left out: {reasons(dropped)}." if dropped.total() else ""
        raise InputError(
            f"{path} holds no posts and no interactions.{left_out} "
            "A log is Moltbook JSON, tables named posts and comments, or a list of source, target and time."
        )
    log.dropped = dict(+dropped)
    if groups is not None:
        named = (log.interactions["source"], log.interactions["target"])
        if log.platform:
            named = (log.platform.agents["agent"], log.states["agent"])
        log.groups = read_groups(Path(groups).expanduser(), set(pd.concat(named).unique()))
    return log


def _edge_log(frames: list[pd.DataFrame], dropped: Counter[str]) -> Log:
    usual = {"kind": "contact", "weight": 1.0, "text": ""}
    whole = [frame.assign(**{name: value for name, value in usual.items() if name not in frame}) for frame in frames]
    rows = pd.concat(whole, ignore_index=True).fillna({"weight": 1.0})
    checks = {
        "rows with no source or no target": filled(rows["source"]) & filled(rows["target"]),
        "rows with no readable time": rows["time"].notna().to_numpy(),
        "rows whose source is their target": np.asarray(rows["source"] != rows["target"], dtype=bool),
    }
    keep = passing(checks, dropped)
    if not keep.any():
        raise InputError(f"No interaction can be used. Left out: {reasons(dropped)}.")
    rows = rows[keep].sort_values("time", kind="stable", ignore_index=True)
    interactions = rows[["time", "source", "target", "kind", "weight", "text"]]
    content = rows[["source", "time", "score"]].rename(columns={"source": "agent"})
    return Log(interactions, *states_of(interactions, content, None))
