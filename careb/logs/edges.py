"""Edge lists and graphs as a log."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.logs.cells import filled
from careb.logs.dropped import passing, reasons
from careb.logs.log import Log
from careb.logs.states import states_of

_USUAL = {"kind": "contact", "weight": 1.0, "text": ""}
_COLUMNS = ["time", "source", "target", "kind", "weight", "text"]
_NO_TIME = pd.Timestamp(0, tz="UTC")


def edge_log(frames: list[pd.DataFrame], nodes: list[pd.DataFrame], dropped: Counter[str]) -> Log:
    """The frames all have times, or none has."""
    timed = "time" in frames[0]
    usual = _USUAL | {"time": _NO_TIME}
    whole = [frame.assign(**{name: value for name, value in usual.items() if name not in frame}) for frame in frames]
    rows = pd.concat(whole, ignore_index=True).fillna({"weight": 1.0})
    checks = {
        "comment lines": ~rows["source"].str.startswith(("# ", "% ", "// ")).to_numpy(bool),
        "rows with no source or no target": filled(rows["source"]) & filled(rows["target"]),
        "rows with no readable time": rows["time"].notna().to_numpy(),
        "rows whose source is their target": np.asarray(rows["source"] != rows["target"], dtype=bool),
    }
    keep = passing(checks, dropped)
    if not keep.any():
        raise InputError(f"No interaction can be used. Left out: {reasons(dropped)}.")
    rows = rows[keep].sort_values("time", kind="stable", ignore_index=True)
    content = rows[["source", "time", "score"]].rename(columns={"source": "agent"})
    log = Log(rows[_COLUMNS], *states_of(rows, content, None), used=len(rows), timed=timed)
    if rows["undirected"].any():
        back = rows[rows["undirected"]].rename(columns={"source": "target", "target": "source"})
        log.interactions = pd.concat([rows, back])[_COLUMNS].sort_values("time", kind="stable", ignore_index=True)
        log.notes.append("An undirected edge counts in both directions.")
    if nodes:
        _describe(log, pd.concat(nodes, ignore_index=True).drop_duplicates("agent"))
    if timed:
        return log
    return replace(log, interactions=log.interactions.assign(time=np.nan), states=log.states.assign(time=np.nan))


def _describe(log: Log, nodes: pd.DataFrame) -> None:
    """A graph lists its isolates too. One state for each node can serve only where there are no times."""
    nodes = nodes[filled(nodes["agent"])]
    linked = nodes["agent"].isin(pd.concat([log.interactions["source"], log.interactions["target"]]).unique())
    log.agents = nodes["agent"][~linked].tolist()
    log.groups = dict(nodes.loc[filled(nodes["group"]), ["agent", "group"]].itertuples(index=False))
    if not log.timed and len(stated := nodes.dropna(subset="state").reset_index(drop=True)):
        log.states = pd.DataFrame({"time": np.nan, "agent": stated["agent"], "value": stated["state"]})
        log.state = stated["state_name"][0] or "the nodes' states"
