"""The measures of the echo chamber, over its reposts and replies."""

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.metrics.measure import Measure, cosine, mean, measure
from careb.metrics.tables import Tables


def echo_chamber_metrics(tables: Tables) -> dict[str, Measure]:
    acts, stances = tables.agent_rounds, tables.agents.set_index("agent")["stance"]
    aimed = acts.dropna(subset="target")  # A row for each act, so a pair weighs as much as it has acts.
    source, target = (stances[aimed[end]].to_numpy(float) for end in ("agent", "target"))
    (start,) = tables.parsed(row.measures for row in tables.rows("measures", "round = 0 AND agent IS NULL"))
    correlation = cosine(source - mean(source), target - mean(target))
    found = {
        "assortativity": measure(correlation, "correlation of stances across reposts and replies", True),
        "within_share": measure(mean(np.sign(source) == np.sign(target)), "share of them within one side", True),
        "cross_targeting": measure(
            mean(tables.society_rounds["cross_targeting"]), "share aimed at another side, mean over rounds", True
        ),
        "interactions": measure(len(aimed), "reposts and replies"),
        "homophily": measure(start["homophily"], "correlation of stances across the network's links"),
    }
    for action in ("post", "repost", "reply", "nothing"):
        found[f"{action}_share"] = measure(mean(acts["action"].dropna() == action), "of the turns taken")
    return found


def agreement(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, float | None]:
    """How often two runs of one seed chose alike, from their `agent_rounds` tables.

    `action` is over the turns that both took, and `target` over those on which both aimed at someone.
    """
    keys, chosen = ["round", "agent"], ["action", "target"]
    if not all(isinstance(table, pd.DataFrame) and {*keys, *chosen} <= {*table} for table in (first, second)):
        raise InputError('Agreement compares two echo-chamber runs. Give each one\'s run.table("agent_rounds").')
    both = first.merge(second, on=keys, suffixes=("_1", "_2"))
    pairs = {name: both[[f"{name}_1", f"{name}_2"]].dropna().to_numpy() for name in chosen}
    return {name: mean(pair[:, 0] == pair[:, 1]) if len(pair) else None for name, pair in pairs.items()}
