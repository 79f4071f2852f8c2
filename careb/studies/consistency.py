"""Whether a contrast holds across the levels of each block, after PV-SST's criterion."""

from collections.abc import Mapping
from typing import Any


def consistency(
    contrast: Mapping[str, Any], strata: Mapping[str, list[dict[str, Any]]], required: Mapping[str, float]
) -> dict[str, Any]:
    """It looks at signs alone, so it stands beside the interval and not in its place."""
    overall = contrast["mean"] or 0
    counts = {}
    for block, rows in strata.items():
        means = [row["mean"] for row in rows if (row["arm"], row["metric"]) == (contrast["arm"], contrast["metric"])]
        counts[block] = {"agree": sum((mean or 0) * overall > 0 for mean in means), "of": len(means)}
    if contrast["verdict"] == "withheld":
        verdict = "withheld"
    elif any(count["agree"] < required[block] * count["of"] - 1e-9 for block, count in counts.items()):
        verdict = "not consistent"
    elif single := [block for block, count in counts.items() if count["of"] == 1]:
        verdict = f"untested across {' and '.join(single)}s"
    else:
        verdict = f"consistently {'higher' if overall > 0 else 'lower'}"
    return {"arm": contrast["arm"], "metric": contrast["metric"], "blocks": counts, "verdict": verdict}
