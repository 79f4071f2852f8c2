"""Permutation nulls. Each moves whole agents or whole bins, because one agent's bins are not independent."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from careb.logs.log import INTERACTIONS, SCORE
from careb.metrics.mass.graphs import varies
from careb.metrics.mass.priors import Priors, wasserstein
from careb.metrics.metric import Array, mean

Result = dict[str, Any]
FEWEST_BINS = 8


def degree_gaps(priors: Priors, draws: int, rng: np.random.Generator, matched: bool = True) -> list[Result]:
    """For P1 and P2. Busy agents gather both partners and a cumulative state, so labels stay among the equally busy."""
    binned = priors.binned
    strata = binned.activity if matched else np.zeros(binned.size)
    communities = binned.whole.communities[0]
    drawn = [[mean(gap) for gap in priors.gaps(parts)] for parts in _shuffled(binned.parts, [strata], draws, rng)]
    how = "degrees shuffled among " + ("equally active agents" if varies(strata) else "all agents")
    means, variances = (
        _result(f"hubs' {name} less periphery's", how, mean(gap), np.array(drawn)[:, i], two_sided=True)
        for i, (name, gap) in enumerate(zip(("mean", "variance"), priors.gaps(binned.parts), strict=True))
    )
    # Hubs' mean strays further than a shuffle's where they only vary more, or where a cluster shares a trait and a
    # degree. So the gap must also hold in its own standard errors, within communities.
    scaled = [_welch(priors, parts) for parts in _shuffled(binned.parts, [strata, communities], draws, rng)]
    in_errors = _result("", "", _welch(priors, binned.parts), np.array(scaled), two_sided=True)
    if means["p"] is not None and in_errors["p"] is not None:
        means["p"] = max(means["p"], in_errors["p"])
    return [means, variances]


def _shuffled(parts: Array, strata: list[Array], draws: int, rng: np.random.Generator) -> Iterator[Array]:
    """The parts, exchanged again and again among agents who are alike in all the strata."""
    home = np.lexsort(strata)
    for _ in range(draws):
        shuffled = np.empty_like(parts)
        shuffled[home] = parts[np.lexsort((rng.random(len(parts)), *strata))]
        yield shuffled


def _welch(priors: Priors, parts: Array) -> float:
    """Welch's t between hubs and periphery, on each agent's mean over the bins."""
    levels = priors.levels
    hubs, periphery = (levels[(parts == part) & ~np.isnan(levels)] for part in (0, 2))
    if min(len(hubs), len(periphery)) < 2:
        return np.nan
    error = np.sqrt(hubs.var(ddof=1) / len(hubs) + periphery.var(ddof=1) / len(periphery))
    return float((hubs.mean() - periphery.mean()) / max(error, 1e-12 * np.nanmax(np.abs(levels)), 1e-300))


def coevolution(priors: Priors, draws: int, rng: np.random.Generator) -> Result:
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

    def test(self, what: str, unit: str, draws: int, rng: np.random.Generator) -> Result:
        parts = self.by_agent if unit == "agent" else np.array(self.by_bin)
        drawn = np.array([_signs(rng, len(parts)) @ parts for _ in range(draws)])
        how = f"signs flipped at random by {unit}"
        return _result(what, how, parts.sum() / self.spread, drawn / self.spread, two_sided=True)


def instability(priors: Priors, draws: int, rng: np.random.Generator) -> Result:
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


def _changing_gains(priors: Priors, draws: int, rng: np.random.Generator) -> Result:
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


def _missing(what: str, how: str, reason: str) -> Result:
    return {"statistic": what, "method": how, **dict.fromkeys(("observed", "low", "high", "p")), "reason": reason}


def _result(what: str, how: str, observed: float, drawn: Array, two_sided: bool = False) -> Result:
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
