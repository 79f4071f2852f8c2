"""Louvain's method with many nodes moving at once, since a loop over nodes takes minutes on a million edges."""

import numpy as np
from scipy import sparse

from careb.metrics.metric import Array

LARGE = 500_000
"""Past this many pairs, a level gets 8 sweeps in place of 30."""


def louvain(matrix: sparse.csr_array) -> Array:
    """A community for each node of a symmetric matrix. The same matrix always gives the same answer."""
    rng = np.random.default_rng(0)
    labels, level = np.arange(matrix.shape[0]), matrix
    while True:
        merged = _move(level, np.arange(level.shape[0]), rng)
        if merged.max() + 1 == level.shape[0]:
            return _move(matrix, labels, rng)  # Frees the nodes that an early merger put in the wrong place.
        members = _members(merged)
        labels, level = merged[labels], (members.T @ level @ members).tocsr()


def modularity(matrix: sparse.csr_array, labels: Array) -> float:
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
    for _ in range(8 if matrix.nnz > 2 * LARGE else 30):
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
