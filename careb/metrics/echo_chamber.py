"""The measures of the echo chamber, over its reposts and replies."""

import numpy as np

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
