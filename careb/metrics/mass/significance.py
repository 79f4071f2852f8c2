"""Tests of the four priors: permutation nulls, and the paper's own tests as it made them.

Each null moves whole agents or whole bins, because one agent's bins are not independent.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from careb.logs.log import INTERACTIONS, SCORE
from careb.metrics.mass.binned import PARTS, Binned
from careb.metrics.mass.graphs import METRICS, varies
from careb.metrics.mass.network import PRIORS, Network, Priors, wasserstein
from careb.metrics.metric import Array, mean, shuffles

Null = dict[str, Any]
Test = dict[str, float]
FEWEST_BINS = 8
_BY_BIN = ("kruskal_wallis", "mann_whitney", "levene", "fligner_killeen")


def findings(network: Network, tests: pd.DataFrame, draws: int, threshold: float) -> dict[str, Any]:
    """The priors with their tests and nulls, and the graph beside its rewired copies."""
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
    p3["tests"] = _slope_tests(priors) if p3["bins"] else {}
    p4["tests"] = _distance_tests(priors) if p4["bins"] else {}

    rngs = np.random.default_rng(0).spawn(5)
    if draws and p1["bins"]:
        p1["null"], p2["null"] = degree_gaps(priors, draws, rngs[0])
        if varies(binned.activity):
            p1["unmatched_null"], p2["unmatched_null"] = degree_gaps(priors, draws, rngs[1], matched=False)
    if draws and p3["bins"]:
        p3["null"] = coevolution(priors, draws, rngs[2])
    if draws and p4["bins"]:
        p4["null"] = instability(priors, draws, rngs[3])

    copies = _rewired(binned, min(draws, 20 if len(binned.whole) <= 20_000 else 5), rngs[4])
    found["graph"] = {
        name: {
            "value": value,
            "reason": binned.whole.why_missing(name) if np.isnan(value) else None,
            "rewired_mean": copies[name].mean() if name in copies else None,
            "rewired_sd": copies[name].std() if name in copies else None,
        }
        for name, value in network.whole.items()
    }
    return found | {"nulls": draws, "rewirings": len(copies)}


def _rewired(binned: Binned, copies: int, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each copy of the whole graph, with the metrics that degrees and states alone do not fix."""
    fixed, rows = ("density", "centralisation", "state_gini", "turnover"), []
    for _ in range(copies if len(binned.whole) else 0):
        found = binned.whole.rewired(rng).metrics(binned.size, binned.states[-1], binned.groups)
        # An undirected edge is mutual by its nature, and no chance could have made it otherwise.
        reciprocity = binned.whole.rewired(rng, directed=True).reciprocity() if binned.log.directed else np.nan
        rows.append(found | {"reciprocity": reciprocity})
    return pd.DataFrame(rows, columns=[name for name in METRICS if name not in fixed], dtype=float)


def degree_gaps(priors: Priors, draws: int, rng: np.random.Generator, matched: bool = True) -> list[Null]:
    """For P1 and P2. Busy agents gather both partners and a cumulative state, so labels stay among the equally busy."""
    binned = priors.binned
    strata = binned.activity if matched else np.zeros(binned.size)
    communities = binned.whole.communities[0]
    drawn = [[mean(gap) for gap in priors.gaps(parts)] for parts in shuffles(binned.parts, draws, rng, strata)]
    how = "degrees shuffled among " + ("equally active agents" if varies(strata) else "all agents")
    means, variances = (
        _result(f"hubs' {name} less periphery's", how, mean(gap), np.array(drawn)[:, i], two_sided=True)
        for i, (name, gap) in enumerate(zip(("mean", "variance"), priors.gaps(binned.parts), strict=True))
    )
    # Hubs' mean strays further than a shuffle's where they only vary more, or where a cluster shares a trait and a
    # degree. So the gap must also hold in its own standard errors, within communities.
    scaled = [_welch(priors, parts) for parts in shuffles(binned.parts, draws, rng, strata, communities)]
    in_errors = _result("", "", _welch(priors, binned.parts), np.array(scaled), two_sided=True)
    if means["p"] is not None and in_errors["p"] is not None:
        means["p"] = max(means["p"], in_errors["p"])
    return [means, variances]


def _welch(priors: Priors, parts: Array) -> float:
    """Welch's t between hubs and periphery, on each agent's mean over the bins."""
    levels = priors.levels
    hubs, periphery = (levels[(parts == part) & ~np.isnan(levels)] for part in (0, 2))
    if min(len(hubs), len(periphery)) < 2:
        return np.nan
    error = np.sqrt(hubs.var(ddof=1) / len(hubs) + periphery.var(ddof=1) / len(periphery))
    return float((hubs.mean() - periphery.mean()) / max(error, 1e-12 * np.nanmax(np.abs(levels)), 1e-300))


def coevolution(priors: Priors, draws: int, rng: np.random.Generator) -> Null:
    """For P3. Partners who share a lasting trait predict one another, so their news must predict too."""
    states = priors.binned.states
    with np.errstate(invalid="ignore"):
        usual = np.nancumsum(states, axis=0) / (~np.isnan(states)).cumsum(axis=0)
    news = np.vstack([np.zeros_like(states[:1]), np.nan_to_num(states[1:] - usual[:-1])])
    of_states, of_news = _Scores(priors.binned.size), _Scores(priors.binned.size)
    for t, who, change, around, partners in priors.exposures():
        # Holding an agent's own past fixed keeps regression to the mean from passing for influence.
        past = [states[t, who], usual[t, who], np.log(partners)]
        # Those who speak gain score and meet other partners than those who are spoken to, with no influence at all.
        graph = priors.binned.graphs[t]
        past += [np.bincount(end, minlength=graph.size)[who] / graph.degree[who] for end in graph.arcs()]
        held = np.column_stack([np.ones(len(who)), *((c - c.mean()) / c.std() for c in past if varies(c))])
        of_states.add(who, change, around, held)
        of_news.add(who, change, graph.neighbour_sum(news[t])[who] / partners, held)
    what, how = "slope, own past held fixed", "signs flipped at random"
    if not of_states.spread:
        return _missing(what, how, "too few agents, or partners' states follow from an agent's own")
    # Partners may share a shock within a bin, and an agent's errors may persist. The most cautious null counts.
    tests = [of_states.test(what, unit, draws, rng) for unit in ("agent", "bin")]
    result = max(tests, key=lambda test: test["p"])
    if min(np.count_nonzero(scores.by_bin) for scores in (of_states, of_news)) < FEWEST_BINS:
        reason = f"with under {FEWEST_BINS} usable bins, shocks that partners share cannot be told from influence"
        return _missing(what, how, reason) | {"observed": result["observed"]}
    return result | {"p": max(result["p"], of_news.test(what, "bin", draws, rng)["p"])}


class _Scores:
    """What each agent and each bin adds to the slope of a change on an exposure."""

    def __init__(self, size: int) -> None:
        self.by_agent = np.zeros(size)
        self.by_bin: list[float] = []
        self.spread = 0.0

    def add(self, who: Array, change: Array, exposure: Array, held: Array) -> None:
        both = np.column_stack([change - change.mean(), exposure - exposure.mean()])
        fit, _, rank, _ = np.linalg.lstsq(held, both, rcond=1e-9)
        rest = both - held @ fit
        left = (rest**2).sum(axis=0) > 1e-14 * (both**2).sum(axis=0)
        if left[1] and len(who) > rank + 1:
            scores = rest[:, 0] * rest[:, 1] * (left[0] and varies(change))
            self.by_agent[who] += scores
            self.by_bin.append(scores.sum())
            self.spread += rest[:, 1] @ rest[:, 1]

    def test(self, what: str, unit: str, draws: int, rng: np.random.Generator) -> Null:
        parts = self.by_agent if unit == "agent" else np.array(self.by_bin)
        drawn = np.array([_signs(rng, len(parts)) @ parts for _ in range(draws)])
        how = f"signs flipped at random by {unit}"
        return _result(what, how, parts.sum() / self.spread, drawn / self.spread, two_sided=True)


def instability(priors: Priors, draws: int, rng: np.random.Generator) -> Null:
    """For P4. An agent is swapped in all its steps or in none, which keeps the dependence between steps."""
    binned = priors.binned
    if binned.log.state in (INTERACTIONS, SCORE):
        return _changing_gains(priors, draws, rng)
    steps = []
    for t in np.flatnonzero(priors.table["w1"].notna()):
        before, after = binned.states[t : t + 2]
        who = np.flatnonzero(np.abs(after - before) > 0)
        values = np.r_[before[who], after[who]]
        order = np.argsort(values, kind="stable")
        widths = np.diff(values[order]) / (~np.isnan(before)).sum()
        steps.append((np.tile(who, 2)[order], np.repeat([1, -1], len(who))[order], widths))

    def distance(signs: Array) -> float:
        return mean([np.abs((signs[who] * side).cumsum()[:-1]) @ widths for who, side, widths in steps])

    drawn = np.array([distance(_signs(rng, binned.size)) for _ in range(draws)])
    how = "each agent's before and after swapped at random"
    return _result("W1 without newcomers", how, distance(np.ones(binned.size)), drawn)


def _changing_gains(priors: Priors, draws: int, rng: np.random.Generator) -> Null:
    """A running total drifts by construction, so the question is whether what is added to it does."""
    what, how = "W1 of gains, first half to second", "bins shuffled"
    totals = np.nan_to_num(priors.binned.states)
    if priors.binned.log.state == SCORE:
        totals = np.sign(totals) * np.expm1(np.abs(totals))
    gains = np.diff(totals, axis=0)[1:-1]  # The log covers only part of its first and last bins.
    if len(gains) < 8:
        return _missing(what, how, "a cumulative state needs ten bins")
    halves = np.zeros((2, len(gains)))
    halves[0, : len(gains) // 2] = halves[1, -(len(gains) // 2) :] = 1

    def distance(order: Array) -> float:
        sums = halves[:, order] @ gains
        return wasserstein(*(np.sign(sums) * np.log1p(np.abs(sums))))

    drawn = np.array([distance(rng.permutation(len(gains))) for _ in range(draws)])
    return _result(what, how, distance(np.arange(len(gains))), drawn)


def _signs(rng: np.random.Generator, size: int) -> Array:
    return rng.integers(2, size=size) * 2 - 1


def _missing(what: str, how: str, reason: str) -> Null:
    return {"statistic": what, "method": how, **dict.fromkeys(("observed", "low", "high", "p")), "reason": reason}


def _result(what: str, how: str, observed: float, drawn: Array, two_sided: bool = False) -> Null:
    drawn = drawn[~np.isnan(drawn)]
    if np.isnan(observed) or not len(drawn):
        return _missing(what, how, "too few agents have a state")
    slack = 1e-9 * max(abs(observed), np.abs(drawn).max())  # A draw that ties counts against the finding.
    above, below = (
        (1 + side.sum()) / (1 + len(drawn)) for side in (drawn >= observed - slack, drawn <= observed + slack)
    )
    low, high = np.quantile(drawn, [0.025, 0.975] if two_sided else [0, 0.95])
    p = min(1.0, 2 * min(above, below)) if two_sided else above
    return _missing(what, how, "") | {"observed": observed, "low": low, "high": high, "p": p, "reason": None}


def tests_by_bin(priors: Priors) -> pd.DataFrame:
    """The paper's tests of P1 and P2. Mann-Whitney and Fligner-Killeen set hubs against periphery, and omit mid."""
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


def _slope_tests(priors: Priors) -> dict[str, Test]:
    slope = priors.table["slope"].dropna()
    return {
        "wilcoxon_absolute": _against_zero(stats.wilcoxon, slope.abs(), alternative="greater"),
        "t_absolute": _against_zero(stats.ttest_1samp, slope.abs(), 0, alternative="greater"),
        "wilcoxon_signed": _against_zero(stats.wilcoxon, slope),
        "t_signed": _against_zero(stats.ttest_1samp, slope, 0),
        "spearman_trend": _against_zero(_spearman, slope, slope.index),
    }


def _distance_tests(priors: Priors) -> dict[str, Test]:
    w1 = priors.table["w1"].dropna()
    rows: list[Array] = [row[~np.isnan(row)] for row in priors.binned.states if not np.isnan(row).all()]
    return {
        "wilcoxon": _against_zero(stats.wilcoxon, w1, alternative="greater"),
        "t": _against_zero(stats.ttest_1samp, w1, 0, alternative="greater"),
        "ks_first_last": _test(stats.ks_2samp, rows[0], rows[-1]),
        "spearman_trend": _against_zero(_spearman, w1, w1.index),
    }


def _spearman(values: Array, bins: pd.Index) -> Any:
    """SciPy's p is for long series, and is 0 for any three values in order. Up to seven, every order is counted."""
    every_order = stats.PermutationMethod(np.inf) if len(values) <= 7 else None
    return stats.pearsonr(stats.rankdata(values), stats.rankdata(bins), method=every_order)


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
