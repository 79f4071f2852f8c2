"""The tests that the paper reports, as it made them."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from careb.metrics.mass.graphs import varies
from careb.metrics.mass.priors import Priors
from careb.metrics.metric import Array

Test = dict[str, float]
_BY_BIN = ("kruskal_wallis", "mann_whitney", "levene", "fligner_killeen")


def by_bin(priors: Priors) -> pd.DataFrame:
    """P1 and P2. Mann-Whitney and Fligner-Killeen set hubs against periphery; the others compare all parts."""
    binned, rows = priors.binned, {}
    for t in np.flatnonzero(priors.table["mean_gap"].notna()):
        states = binned.states[t + 1]
        hub, mid, periphery = (states[(binned.parts == part) & ~np.isnan(states)] for part in range(3))
        parts = [part for part in (hub, mid, periphery) if len(part)]
        tests = {
            "kruskal_wallis": _test(stats.kruskal, *parts),
            "mann_whitney": _test(stats.mannwhitneyu, hub, periphery),
        }
        if min(len(hub), len(periphery)) > 1:
            tests["levene"] = _test(stats.levene, *parts, center="median")
            tests["fligner_killeen"] = _test(stats.fligner, hub, periphery)
        rows[t] = {name: test["statistic"] for name, test in tests.items()}
        rows[t] |= {f"{name}_p": test["p"] for name, test in tests.items()}
        rows[t]["rank_biserial"] = 2 * rows[t]["mann_whitney"] / (len(hub) * len(periphery)) - 1
    columns = [*(name + end for name in _BY_BIN for end in ("", "_p")), "rank_biserial"]
    table = pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float).reindex(range(binned.count))
    return table.assign(mann_whitney_bonferroni_p=(table["mann_whitney_p"] * len(rows)).clip(upper=1))


def slopes(priors: Priors) -> dict[str, Test]:
    slope = priors.table["slope"].dropna()
    return {
        "wilcoxon_absolute": _against_zero(stats.wilcoxon, slope.abs(), alternative="greater"),
        "t_absolute": _against_zero(stats.ttest_1samp, slope.abs(), 0, alternative="greater"),
        "wilcoxon_signed": _against_zero(stats.wilcoxon, slope),
        "t_signed": _against_zero(stats.ttest_1samp, slope, 0),
        "spearman_trend": _against_zero(stats.spearmanr, slope, slope.index),
    }


def distances(priors: Priors) -> dict[str, Test]:
    w1 = priors.table["w1"].dropna()
    rows: list[Array] = [row[~np.isnan(row)] for row in priors.binned.states if not np.isnan(row).all()]
    return {
        "wilcoxon": _against_zero(stats.wilcoxon, w1, alternative="greater"),
        "t": _against_zero(stats.ttest_1samp, w1, 0, alternative="greater"),
        "ks_first_last": _test(stats.ks_2samp, rows[0], rows[-1]),
        "spearman_trend": _against_zero(stats.spearmanr, w1, w1.index),
    }


def _against_zero(test: Callable[..., Any], values: pd.Series, *more: Any, **options: Any) -> Test:
    array = values.to_numpy()
    if len(array) < 3 or not (array.any() if test is stats.wilcoxon else varies(array)):
        return {"statistic": np.nan, "p": np.nan}
    return _test(test, array, *more, **options)


def _test(test: Callable[..., Any], *samples: Any, **options: Any) -> Test:
    with warnings.catch_warnings(action="ignore"):  # Samples without spread give NaN, which is reported as missing.
        result = test(*samples, **options)
    defined = np.isfinite(result.statistic)
    return {
        "statistic": float(result.statistic) if defined else np.nan,
        "p": float(result.pvalue) if defined else np.nan,
    }
