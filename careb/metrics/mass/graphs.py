"""One graph as arrays, and its metrics. Undefined values are NaN."""

from functools import cached_property

import numpy as np
from scipy import sparse

from careb.metrics.mass.louvain import louvain, modularity
from careb.metrics.measure import Array, ratio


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
        """Pointing each edge at its end of higher degree keeps the product small, however large the hubs."""
        degree = self.degree
        flip = degree[self.a] > degree[self.b]
        ends = np.where(flip, self.b, self.a).astype(np.int32), np.where(flip, self.a, self.b).astype(np.int32)
        up = sparse.csr_array((np.ones(len(self), dtype=np.int32), ends), shape=(self.size, self.size))
        blocks = (up[start : start + 2_000] for start in range(0, self.size, 2_000)) if len(self) > 1e5 else [up]
        triangles = sum((block @ up).multiply(block).sum() for block in blocks)
        return float(ratio(6 * triangles, degree @ (degree - 1)))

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


def varies(values: Array) -> bool:
    """By more than rounding error, so that a consensus is not mined for patterns in its last digits."""
    return bool(values.size and np.ptp(values) > 1e-12 * max(np.abs(values).max(), 1e-100))
