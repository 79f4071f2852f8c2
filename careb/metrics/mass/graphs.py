"""One graph as arrays, and its metrics. Undefined values are NaN."""

from functools import cached_property

import numpy as np
from scipy import sparse

from careb.metrics.mass.louvain import louvain, modularity
from careb.metrics.metric import Array, ratio

_HUBS, _BLOCK = 4_096, 4_096
"""How many agents' triangles are counted as bits, and how many rows of a sparse product are held at once."""


class Graph:
    """Who addressed whom. Of the metrics, only reciprocity reads direction, and only modularity weight."""

    def __init__(self, source: Array, target: Array, weight: Array, size: int) -> None:
        self.source, self.target, self.size = source, target, size
        keys = np.minimum(source, target).astype(np.int64) * size + np.maximum(source, target)
        self.keys, self._pair = np.unique(keys, return_inverse=True)
        """One sorted number for each connected pair."""
        self.a, self.b = np.divmod(self.keys, max(size, 1))
        self.weight: Array = np.bincount(self._pair, np.abs(weight), len(self.keys))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def degree(self) -> Array:
        return np.bincount(self.a, minlength=self.size) + np.bincount(self.b, minlength=self.size)

    def arcs(self) -> tuple[Array, Array]:
        """The source and target of each distinct ordered pair."""
        return np.divmod(np.unique(self.source.astype(np.int64) * self.size + self.target), self.size)

    def neighbour_sum(self, values: Array) -> Array:
        return np.bincount(self.a, values[self.b], self.size) + np.bincount(self.b, values[self.a], self.size)

    def reciprocity(self) -> float:
        upward = np.bincount(self._pair, self.source < self.target, len(self))
        return float(ratio(((upward > 0) & (upward < np.bincount(self._pair))).sum(), len(self)))

    def clustering(self) -> float:
        degree = self.degree
        rank = np.empty(self.size, dtype=np.int64)
        rank[np.argsort(-degree)] = np.arange(self.size)
        return float(ratio(6 * _triangles(rank[self.a], rank[self.b], self.size), degree @ (degree - 1)))

    @cached_property
    def communities(self) -> tuple[Array, float]:
        """Each agent's community, -1 for an isolate, and their modularity."""
        labels, linked = np.full(self.size, -1), self.degree > 0
        if not self.weight.sum():
            return labels, np.nan
        index, size = linked.cumsum(dtype=np.int32) - 1, linked.sum()
        half = sparse.csr_array((self.weight, (index[self.a], index[self.b])), shape=(size, size))
        matrix = half + half.T
        labels[linked] = louvain(matrix)
        return labels, modularity(matrix, labels[linked])

    def group_assortativity(self, groups: Array) -> float:
        a, b = groups[self.a], groups[self.b]
        known = (a >= 0) & (b >= 0)
        if not known.any():
            return np.nan
        chance = ((np.bincount(np.r_[a[known], b[known]]) / (2 * known.sum())) ** 2).sum()
        return float(ratio((a == b)[known].mean() - chance, 1 - chance))

    def state_assortativity(self, states: Array) -> float:
        ends = np.stack([states[self.a], states[self.b]])
        ends = ends[:, ~np.isnan(ends).any(axis=0)]
        if not varies(ends):
            return np.nan
        ends = ends - ends.mean()
        return float(ratio((ends[0] * ends[1]).mean(), (ends**2).mean()))

    def centralisation(self, agents: int) -> float:
        return float(ratio(agents * self.degree.max() - 2 * len(self), (agents - 1) * (agents - 2)))

    def core(self, agents: int) -> tuple[Array, float]:
        """The core that leaves the fewest gaps within it and ties outside it, and the correlation with that ideal."""
        degree = self.degree
        order = np.argsort(-degree, kind="stable")
        k = int(np.argmin((np.arange(self.size) - degree[order]).cumsum())) + 1
        core = np.zeros(self.size, dtype=bool)
        core[order[:k]] = True
        inside, outside = float((core[self.a] & core[self.b]).sum()), float((~core[self.a] & ~core[self.b]).sum())
        within, without, ties = k * (k - 1) / 2, (agents - k) * (agents - k - 1) / 2, inside + outside
        spread = np.sqrt(within * without * ties * (within + without - ties))
        return core, float(ratio(inside * without - outside * within, spread))

    def turnover(self, before: "Graph") -> float:
        kept = len(np.intersect1d(self.keys, before.keys, assume_unique=True))
        return 1 - kept / (len(self) + len(before) - kept) if len(self) and len(before) else np.nan

    def rewired(self, rng: np.random.Generator, directed: bool = False) -> "Graph":
        """Pairs of edges exchange ends, in 20 passes over all edges. Every degree is kept, and weights go along."""
        size = self.size
        a, b = self.arcs() if directed else (self.a, self.b)

        def key(x: Array, y: Array) -> Array:
            keys: Array = x * size + y if directed else np.minimum(x, y) * size + np.maximum(x, y)
            return keys

        for _ in range(20):
            if not directed:
                flip = rng.random(len(a)) < 0.5
                a, b = np.where(flip, b, a), np.where(flip, a, b)
            # One edge in ten rests, or else a tiny graph would only alternate between two forms.
            chosen = rng.permutation(np.flatnonzero(rng.random(len(a)) < 0.9))
            mine = chosen[: len(chosen) // 2 * 2].reshape(2, -1)
            ends = b[mine[::-1]]
            keys = np.r_[key(a[mine], ends).ravel(), key(a, b)]
            _, which, copies = np.unique(keys, return_inverse=True, return_counts=True)
            free = ((copies[which[: mine.size]].reshape(2, -1) == 1) & (a[mine] != ends)).all(axis=0)
            b[mine[:, free]] = ends[:, free]
        return Graph(a, b, np.ones(len(a)) if directed else self.weight, size)


def _triangles(a: Array, b: Array, size: int) -> int:
    """Agents are numbered from the highest degree down. A triangle counts once, for its first corner."""
    high, low = np.divmod(np.sort(np.minimum(a, b) * size + np.maximum(a, b)), size)
    found = 0
    # Most paths pass through hubs, so these go 64 at a time: each agent has a bit for each that is a partner above it.
    for first in range(0, min(size, _HUBS), 64):
        start, end = np.searchsorted(high, [first, first + 64])
        bits = np.zeros(size, dtype=np.uint64)
        np.add.at(bits, low[start:end], 1 << (high[start:end] - first).astype(np.uint64))
        found += int(np.bitwise_count(bits[high[start:]] & bits[low[start:]]).sum())
    rest = high >= _HUBS
    down = sparse.csr_array((np.ones(rest.sum(), dtype=np.int32), (high[rest], low[rest])), shape=(size, size))
    for first in range(_HUBS, size, _BLOCK):
        block = down[first : first + _BLOCK]
        found += int((block @ down).multiply(block).sum())
    return found


def varies(values: Array) -> bool:
    """By more than rounding error, so that a consensus is not mined for patterns in its last digits."""
    return bool(values.size and np.ptp(values) > 1e-12 * max(np.abs(values).max(), 1e-100))
