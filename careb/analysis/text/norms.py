"""Norms: each community's most coherent cluster of posts, and whether it follows a template."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from careb.analysis.text.corpus import Corpus, Result, Unsupported, non_latin
from careb.analysis.text.judge import NO_JUDGE, TEMPLATE, judged, template_case
from careb.coding.coder import Coder
from careb.coding.embedding import Embedder
from careb.metrics.metric import Array

CENTRAL = 10
LARGE = 1_000
"""In a sample, a community with more posts than this keeps only the sampled agents'."""
MAX_CLUSTERS = 50


@dataclass
class Community:
    posts: pd.DataFrame
    """With `cluster`, and `central`, the rank of the ten posts nearest the centre of the most coherent one."""
    figures: Result
    template: Array

    @property
    def central(self) -> pd.DataFrame:
        return self.posts.dropna(subset="central").sort_values("central")


class Norms:
    def __init__(self, corpus: Corpus, embed: Embedder, judge: Coder | None, min_posts: int) -> None:
        self.corpus, self.embed, self.judge, self.min_posts = corpus, embed, judge, min_posts

    @cached_property
    def chosen(self) -> dict[str, pd.DataFrame]:
        """The distinct posts of each community that has enough, largest first."""
        items = self.corpus.items
        posts = items[(items["kind"] == "post") & (items["text"] != "")].drop_duplicates(["community", "text"])
        named = posts["community"] != ""
        posts = posts[named] if named.any() else posts.assign(community="all posts")
        groups = sorted(posts.groupby("community"), key=lambda pair: -len(pair[1]))
        kept = {name: self.corpus.sampled(rows, "agent") if len(rows) > LARGE else rows for name, rows in groups}
        if (most := max(map(len, kept.values()), default=0)) < self.min_posts:
            raise Unsupported(
                f"no community has {self.min_posts:,} distinct posts (the most is {most:,}); see --min-posts"
            )
        return {name: rows for name, rows in kept.items() if len(rows) >= self.min_posts}

    @cached_property
    def communities(self) -> dict[str, Community]:
        self.embed.prepare(text for posts in self.chosen.values() for text in posts["text"])
        seed = int(self.corpus.rng("clusters").integers(2**31))
        return {name: _community(posts, self.embed(posts["text"]), seed) for name, posts in self.chosen.items()}

    @cached_property
    def similarity(self) -> pd.DataFrame:
        if len(self.communities) < 2:
            raise Unsupported(f"only one community has {self.min_posts:,} distinct posts")
        templates, names = np.array([found.template for found in self.communities.values()]), list(self.communities)
        return pd.DataFrame((templates @ templates.T).astype(float), names, names)

    def clusters(self) -> Result:
        rows = [{"community": name, **found.figures} for name, found in self.communities.items()]
        return {"count": len(rows), "coherence": np.mean([row["coherence"] for row in rows]), "communities": rows}

    def between(self) -> Result:
        pairs = self.similarity.to_numpy()[np.triu_indices(len(self.similarity), 1)]
        return {"pairs": len(pairs), "mean": pairs.mean(), "min": pairs.min(), "max": pairs.max()}

    def templates(self) -> Result:
        cases = [template_case(found.central["text"]) for found in self.communities.values()]
        if self.judge is None:
            raise Unsupported(NO_JUDGE)
        answers, origin = judged(self.judge, TEMPLATE, cases)
        verdicts = pd.Series([answer and answer["verdict"] for answer in answers], list(self.communities), object)
        if not verdicts.count():
            raise Unsupported(f"the judge gave no usable answer; see {origin['journal']}")
        shares = {verdict: (verdicts.dropna() == verdict).mean() for verdict in ("template", "maybe", "no")}
        return {**origin, "judged": verdicts.count(), **shares, "verdicts": verdicts.to_dict()}


def _community(posts: pd.DataFrame, vectors: Array, seed: int) -> Community:
    labels = xmeans(vectors, seed)
    sizes = np.bincount(labels)
    centres = np.array([vectors[labels == label].mean(axis=0) for label in range(len(sizes))])
    coherence = np.linalg.norm(centres, axis=1)  # The mean cosine of unit vectors to their mean is its length.
    # One post is perfectly coherent, and to an English model all Chinese posts look alike. Such clusters come last.
    foreign = np.bincount(labels, non_latin(posts["text"]))
    best = int(np.lexsort((coherence, foreign <= sizes / 2, sizes >= CENTRAL))[-1])
    members = np.flatnonzero(labels == best)
    nearest = members[np.argsort(-(vectors[members] @ centres[best]), kind="stable")[:CENTRAL]]
    ranks = pd.Series(range(1, len(nearest) + 1), posts.index[nearest], dtype="Int64")
    figures = {
        "posts": len(posts),
        "clusters": len(sizes),
        "size": len(members),
        "authors": posts["agent"].iloc[members].nunique(),
        "non_latin": int(foreign[best]),
        "coherence": coherence[best],
        "whole_coherence": np.linalg.norm(vectors.mean(axis=0)),
        "central_posts": posts["id"].iloc[nearest].tolist(),
    }
    template = vectors[nearest].mean(axis=0)
    template /= np.linalg.norm(template).clip(1e-12)
    return Community(posts.assign(cluster=labels, central=ranks), figures, template)


def xmeans(points: Array, seed: int = 0) -> Array:
    """X-means (Pelleg and Moore, 2000), which chooses k by the Bayesian information criterion.

    It gives a cluster for each point, numbered from 0 by falling size.
    """
    labels = best = np.zeros(len(points), dtype=int)
    best_score, k = _bic(points, labels), 1
    while k < MAX_CLUSTERS:
        clusters = [points[labels == label] for label in np.unique(labels)]
        centres = np.concatenate([_split(cluster, seed) for cluster in clusters])
        if len(centres) <= k:
            break
        if len(centres) > MAX_CLUSTERS:
            labels, k = _kmeans(points, MAX_CLUSTERS, seed), MAX_CLUSTERS
        else:
            labels, k = _kmeans(points, len(centres), seed, centres), len(centres)
        if (score := _bic(points, labels)) > best_score:
            best, best_score = labels, score
    ranks: Array = np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best]
    return ranks


def _bic(points: Array, labels: Array) -> float:
    """Of spherical Gaussians with one variance. Higher is better."""
    (n, d), (names, sizes) = points.shape, np.unique(labels, return_counts=True)
    clusters = (points[labels == name].astype(float) for name in names)
    squares, k = sum(((cluster - cluster.mean(axis=0)) ** 2).sum() for cluster in clusters), len(names)
    variance = max(squares / (d * max(n - k, 1)), 1e-12)
    likelihood = sizes @ np.log(sizes / n) - n * d / 2 * np.log(2 * np.pi * variance) - d * (n - k) / 2
    return float(likelihood - k * (d + 1) / 2 * np.log(n))


def _split(points: Array, seed: int) -> Array:
    """The centres that should stand for one cluster.

    Halving gains nothing where parts lie evenly about the centre, as on a square, so three and four are tried too.
    """
    labels = np.zeros(len(points), dtype=int)
    whole = _bic(points, labels)
    for k in (2, 3, 4):
        if len(points) >= 4 * k and _bic(points, parts := _kmeans(points, k, seed)) > whole:
            labels = parts
            break
    return np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])


def _kmeans(points: Array, k: int, seed: int, start: Array | None = None) -> Array:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    means = KMeans(k, n_init=3, random_state=seed) if start is None else KMeans(k, init=start, n_init=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Fewer distinct points than k.
        labels: Array = means.fit_predict(points)
    return labels
