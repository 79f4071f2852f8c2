"""The four priors' measures, bin by bin."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from careb.metrics.mass.binned import PARTS, Binned
from careb.metrics.mass.graphs import varies
from careb.metrics.metric import Array, ratio

NO_TIMES = "the graph has no times"


class Moments:
    """The mean and sample variance of any sets of agents in every bin, at the cost of three products."""

    def __init__(self, states: Array) -> None:
        self.known = (~np.isnan(states)).astype(float)
        self.centre = np.nan_to_num(ratio(np.nansum(states, axis=1), self.known.sum(axis=1)))[:, None]
        self.values = np.nan_to_num(states - self.centre)
        self.squares = self.values**2

    def of(self, parts: Array) -> tuple[Array, Array]:
        members = np.eye(len(PARTS))[parts]
        count = self.known @ members
        means = ratio(self.values @ members, count)
        return means + self.centre, ratio(self.squares @ members - count * means**2, (count - 1).clip(0)).clip(0)


class Priors:
    def __init__(self, binned: Binned) -> None:
        self.binned = binned
        self.moments = Moments(binned.states[1:])
        spread = np.array([varies(row[~np.isnan(row)]) for row in binned.states[1:]], dtype=bool)
        self.usable: Array = binned.recorded & spread
        """The bins in which parts can be compared."""
        self.changes = bool((np.abs(np.diff(binned.states, axis=0)) > 0).any())

    def gaps(self, parts: Array) -> tuple[Array, Array]:
        """Hubs less periphery: in mean, and in variance."""
        means, variances = (np.where(self.usable, m[:, 0] - m[:, 2], np.nan) for m in self.moments.of(parts))
        return means, variances

    @cached_property
    def levels(self) -> Array:
        """Each agent's mean distance from the mean of all, over the bins in which parts can be compared."""
        moments = self.moments
        levels: Array = ratio(moments.values[self.usable].sum(axis=0), moments.known[self.usable].sum(axis=0))
        return levels

    def exposures(self) -> Iterator[tuple[int, Array, Array, Array, Array]]:
        """For each bin that allows a regression: its agents, their change, partners' earlier mean, and partners."""
        states = self.binned.states
        for t, graph in enumerate(self.binned.graphs):
            known = ~np.isnan(states[t])
            partners = graph.neighbour_sum(known)
            who = np.flatnonzero(known & (partners > 0))
            around = graph.neighbour_sum(np.nan_to_num(states[t]))[who] / partners[who]
            change = states[t + 1, who] - states[t, who]
            if len(who) >= 3 and varies(np.r_[0, change]) and varies(around):
                yield t, who, change, around, partners[who]

    @cached_property
    def table(self) -> pd.DataFrame:
        binned = self.binned
        slope, drift = np.full((2, binned.count), np.nan)
        for t, _, change, around, _ in self.exposures():
            centred = around - around.mean()
            slope[t] = centred @ change / (centred @ centred)
        for t in np.flatnonzero(binned.recorded & self.changes).tolist():
            drift[t] = wasserstein(binned.states[t], binned.states[t + 1])
        columns = {
            f"{name}_{part}": np.where(binned.recorded, values[:, i], np.nan)
            for name, values in zip(("mean", "variance"), self.moments.of(binned.parts), strict=True)
            for i, part in enumerate(PARTS)
        }
        mean_gap, variance_gap = self.gaps(binned.parts)
        return pd.DataFrame(columns | {"mean_gap": mean_gap, "variance_gap": variance_gap, "slope": slope, "w1": drift})

    def why_missing(self, column: str, t: int | None = None) -> str:
        """In bin `t`, or in every bin."""
        binned = self.binned
        if not binned.log.timed:
            return NO_TIMES
        if binned.log.states.empty:
            return "no numeric state was recorded"
        if t is not None and not binned.recorded[t]:
            return "no state was recorded in the bin"
        if column.endswith("_gap"):
            if (binned.parts == 1).all():
                return "every agent has the same degree" if len(binned.whole) else "no interactions"
            if not (self.usable.any() if t is None else self.usable[t]):
                return "every agent has the same state"
            return "too few hubs or peripheral agents have a state"
        if np.isnan(binned.states[-2 if t is None and binned.count else t or 0]).all():
            return "no earlier state"
        if not self.changes:
            return "no agent's state ever changes"
        if not len(binned.whole if t is None else binned.graphs[t]):
            return "no interactions"
        return "no slope: it needs three agents, some change, and partners whose earlier states differ"


def wasserstein(first: Array, second: Array) -> float:
    """The area between two distribution functions. SciPy has it too, but takes longer to import than a run lasts."""
    first, second = (np.sort(values[~np.isnan(values)]) for values in (first, second))
    if not len(first) or not len(second):
        return np.nan
    points = np.sort(np.r_[first, second])
    below = [np.searchsorted(values, points[:-1], side="right") / len(values) for values in (first, second)]
    return float(np.abs(below[0] - below[1]) @ np.diff(points))
