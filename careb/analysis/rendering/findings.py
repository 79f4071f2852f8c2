"""The priors with their tests and nulls, and the graph beside its rewired copies, as plain data."""

from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from careb.metrics.mass import nulls, paper, structure
from careb.metrics.mass.binned import PARTS
from careb.metrics.mass.graphs import varies
from careb.metrics.mass.network import Network
from careb.metrics.metric import mean

PRIORS = {
    "p1": ("Strategic heterogeneity", "mean_gap"),
    "p2": ("Network-constrained dependence", "variance_gap"),
    "p3": ("Co-evolution", "slope"),
    "p4": ("Distributional instability", "w1"),
}
"""Each prior's name, and the column of the table by bin that measures it."""


def findings(network: Network, tests: pd.DataFrame, draws: int, threshold: float) -> dict[str, Any]:
    binned, priors, table = network.binned, network.priors, network.priors.table
    found: dict[str, Any] = {"partition": {part: (binned.parts == i).sum() for i, part in enumerate(PARTS)}}
    for key, (name, column) in PRIORS.items():
        bins = table[column].count()
        reason = None if bins else priors.why_missing(column)
        found[key] = {"name": name, "value": mean(table[column]), "bins": bins, "reason": reason}
        found[key] |= {"tests": {}, "null": None}
    p1, p2, p3, p4 = (found[key] for key in PRIORS)
    p1["mean"], p2["variance"] = ({p: mean(table[f"{of}_{p}"]) for p in PARTS} for of in ("mean", "variance"))
    p1["rank_biserial"] = mean(tests["rank_biserial"])
    p3["mean_absolute"] = mean(table["slope"].abs())
    p4 |= {"drift_threshold": threshold, "bins_over_threshold": (table["w1"] > threshold).sum() if p4["bins"] else None}

    for prior, names in ((p1, ("kruskal_wallis", "mann_whitney_bonferroni")), (p2, ("levene", "fligner_killeen"))):
        for name in names if prior["bins"] else ():
            p = tests[f"{name}_p"].dropna()
            prior["tests"][name] = {"bins": len(p), "significant": (p < 0.05).sum(), "median_p": p.median()}
    p3["tests"] = paper.slopes(priors) if p3["bins"] else {}
    p4["tests"] = paper.distances(priors) if p4["bins"] else {}

    rngs = np.random.default_rng(0).spawn(5)
    if draws and p1["bins"]:
        p1["null"], p2["null"] = nulls.degree_gaps(priors, draws, rngs[0])
        if varies(binned.activity):
            p1["unmatched_null"], p2["unmatched_null"] = nulls.degree_gaps(priors, draws, rngs[1], matched=False)
    if draws and p3["bins"]:
        p3["null"] = nulls.coevolution(priors, draws, rngs[2])
    if draws and p4["bins"]:
        p4["null"] = nulls.instability(priors, draws, rngs[3])

    copies = structure.rewired(binned, min(draws, 20 if len(binned.whole) <= 20_000 else 5), rngs[4])
    found["graph"] = {
        name: {
            "value": value,
            "reason": structure.why_missing(name, binned.whole) if np.isnan(value) else None,
            "rewired_mean": copies[name].mean() if name in copies else None,
            "rewired_sd": copies[name].std() if name in copies else None,
        }
        for name, value in network.whole.items()
    }
    return {key: plain(value) for key, value in (found | {"nulls": draws, "rewirings": len(copies)}).items()}


def plain(value: Any) -> Any:
    """What strict JSON can hold."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not isfinite(value) else value
