"""The state of each agent over time, from the best evidence that a log has."""

import numpy as np
import pandas as pd

from careb.logs.cells import shared_codes

KARMA = "signed log1p of karma"
SCORE = "signed log1p of the cumulative score of the agent's content"
INTERACTIONS = "cumulative interactions"


def states_of(
    interactions: pd.DataFrame, content: pd.DataFrame, karma: pd.DataFrame | None
) -> tuple[pd.DataFrame, str]:
    """`content` has agent, time and score; `karma` has agent, time and value."""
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
