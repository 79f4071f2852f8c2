"""One graph as arrays, with its metrics and its Louvain communities. Undefined values are NaN."""

from functools import cached_property

import numpy as np
from scipy import sparse

from careb.metrics.metric import Array, gini, ratio

NO_INTERACTIONS = "no interactions"
METRICS = {
    "density": ("share of pairs that interacted", "fewer than two agents"),
    "reciprocity": ("share of connected pairs in which both addressed the other", NO_INTERACTIONS),
    "clustering": ("share of two-step paths that close into a triangle", "nobody has two partners"),
    "modularity": ("of the Louvain communities, weighted", "every weight is zero"),
    "group_assortativity": ("1 if partners always share a group, 0 at chance", "partners span fewer than two groups"),
    "state_assortativity": ("correlation of partners' states", "partners' states are unknown or all equal"),
    "centralisation": ("of degree: 0 if all are equal, 1 for a star", "fewer than three agents"),
    "core_periphery": ("correlation with a full core and an empty periphery", "no core and periphery of two each"),
    "state_gini": ("inequality of the state", "states are unknown, negative or all zero"),
    "turnover": ("share of two consecutive bins' pairs that are in only one", "no two consecutive bins with pairs"),
}
"""Each metric's meaning, and why it can be missing from a graph that has edges."""
_HUBS, _BLOCK = 4_096, 4_096
"""How many agents' triangles are counted as bits, and how many rows of a sparse product are held at once."""
_LARGE = 500_000
"""Past this many pairs, a level gets 8 sweeps in place of 30."""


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

    def metrics(self, agents: int, states: Array, groups: Array, communities: bool = True) -> dict[str, float]:
        """All of METRICS but turnover, which needs a second graph."""
        known = states[~np.isnan(states)]
        found = dict.fromkeys(METRICS, np.nan) | {"state_gini": gini(known)}
        if not varies(known) and not np.isnan(found["state_gini"]):
            found["state_gini"] = 0.0
        if not len(self):
            return found
        return found | {
            "density": float(ratio(2 * len(self), agents * (agents - 1))),
            "reciprocity": self.reciprocity(),
            "clustering": self.clustering(),
            "modularity": self.communities[1] if communities else np.nan,
            "group_assortativity": self.group_assortativity(groups),
            "state_assortativity": self.state_assortativity(states),
            "centralisation": self.centralisation(agents),
            "core_periphery": self.core(agents)[1],
        }

    def why_missing(self, metric: str) -> str:
        return METRICS[metric][1] if len(self) or metric == "state_gini" else NO_INTERACTIONS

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
        labels[linked] = _louvain(matrix)
        return labels, _modularity(matrix, labels[linked])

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


def _louvain(matrix: sparse.csr_array) -> Array:
    """A community for each node of a symmetric matrix. The same matrix always gives the same answer.

    Many nodes move at once. On two million pairs that is five times as fast as igraph, which moves one at a time.
    """
    rng = np.random.default_rng(0)
    labels, level = np.arange(matrix.shape[0]), matrix
    while True:
        merged = _move(level, np.arange(level.shape[0]), rng)
        if merged.max() + 1 == level.shape[0]:
            return _move(matrix, labels, rng)  # Frees the nodes that an early merger put in the wrong place.
        members = _members(merged)
        labels, level = merged[labels], (members.T @ level @ members).tocsr()


def _modularity(matrix: sparse.csr_array, labels: Array) -> float:
    strength = matrix.sum(axis=1)
    inside = matrix.data[np.repeat(labels, np.diff(matrix.indptr)) == labels[matrix.indices]].sum()
    return float(inside / strength.sum() - ((np.bincount(labels, strength) / strength.sum()) ** 2).sum())


def _members(labels: Array) -> sparse.csr_array:
    size = len(labels)
    return sparse.csr_array(
        (np.ones(size), labels.astype(np.int32), np.arange(size + 1, dtype=np.int32)), shape=(size, labels.max() + 1)
    )


def _move(matrix: sparse.csr_array, labels: Array, rng: np.random.Generator) -> Array:
    """A random share of the nodes that would gain move together. If modularity falls, a smaller share tries."""
    strength, loops = matrix.sum(axis=1), matrix.diagonal()
    total, nodes = strength.sum(), np.arange(len(labels))
    trial, wanted, best, share = labels, labels, -np.inf, 0.7
    for _ in range(8 if matrix.nnz > 2 * _LARGE else 30):
        links = matrix @ _members(trial)
        rows, into = np.repeat(nodes, np.diff(links.indptr)), links.indices.astype(np.intp)
        own = np.flatnonzero(into == trial[rows])
        mass = np.bincount(trial, strength) / total
        quality = links.data[own].sum() / total - mass @ mass
        if quality > best + 1e-12:
            labels, best = trial, quality
            staying = np.bincount(rows[own], links.data[own], len(nodes)) - loops
            staying -= strength * (mass[labels] - strength / total)
            gain = links.data - strength[rows] * mass[into] - staying[rows]
            gain[own] = 0
            better = np.flatnonzero(gain > 1e-12 * total)
            most = np.zeros(len(nodes))
            np.maximum.at(most, rows[better], gain[better])
            better = better[gain[better] == most[rows[better]]]
            better = better[np.diff(rows[better], prepend=-1) > 0]
            wanted = labels.copy()
            wanted[rows[better]] = into[better]
        else:
            share *= 0.7
        movers = np.flatnonzero(wanted != labels)
        if len(movers) <= len(nodes) // 1_000:
            break
        movers = rng.permutation(movers)[: max(1, int(share * len(movers)))]
        trial = labels.copy()
        trial[movers] = wanted[movers]
    return np.unique(labels, return_inverse=True)[1]
