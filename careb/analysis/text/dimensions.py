"""The four dimensions of one platform. Each part has a `reason`, which is None if it was run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real

import pandas as pd

from careb.analysis.text.corpus import Corpus, Result, Unsupported, non_latin
from careb.analysis.text.emotion import Emotions
from careb.analysis.text.incentives import Incentives
from careb.analysis.text.intent import Intent
from careb.analysis.text.judge import FEELING, TEMPLATE, template_case
from careb.analysis.text.norms import CENTRAL, Norms
from careb.coding.coder import Coder
from careb.coding.embedding import Embedder
from careb.core.errors import InputError
from careb.engine.estimate import Counter
from careb.logs.log import Platform

PARTS = {
    "intent": ("alignment", "drift"),
    "norms": ("clusters", "between", "templates"),
    "incentives": ("posting", "drift"),
    "emotion": ("labels", "replies", "after_post", "after_comment"),
}
"""Each dimension is an attribute of `Dimensions`, and each of its parts a method of that."""
NO_POSTS = "there are no posts and no speech; this needs a platform's log, or a run whose events have quotes"


@dataclass(frozen=True)
class Method:
    """What two platforms share when they are set side by side."""

    embed: Embedder
    judge: Coder | None
    sample: float
    seed: int
    days: int
    min_posts: int
    draws: int

    def __post_init__(self) -> None:
        if not isinstance(self.sample, Real) or not 0 < self.sample <= 1:
            raise InputError(f"The sample is {self.sample!r}. Give a share above 0 and up to 1, such as 0.1.")
        for name, value, least in (("days", self.days, 2), ("min_posts", self.min_posts, CENTRAL)):
            if not isinstance(value, Integral) or not least <= value < 10**9:
                raise InputError(f"{name} is {value!r}. Give a whole number from {least} up.")


class Dimensions:
    def __init__(self, platform: Platform, method: Method, labels: Mapping[str, str]) -> None:
        self.method, self.corpus = method, Corpus(platform, method.sample, method.seed)
        self.intent = Intent(self.corpus, method.embed, method.days, method.draws)
        self.norms = Norms(self.corpus, method.embed, method.judge, method.min_posts)
        self.incentives = Incentives(self.corpus, self.intent, method.draws)
        self.emotion = Emotions(self.corpus, method.judge, labels, method.draws)

    @cached_property
    def results(self) -> Result:
        found = {name: self.measure(name) for name in PARTS}
        texts, method = self.corpus.items["text"], self.method
        sizes = {"texts": len(texts), "empty": (texts == "").sum(), "non_latin": non_latin(texts).sum()}
        settings = {name: getattr(method, name) for name in ("sample", "seed", "days", "min_posts")}
        return {"text": sizes | settings | {"embedder": method.embed.describe()}, **found}

    def measure(self, dimension: str) -> Result:
        found = {}
        for part in PARTS[dimension]:
            try:
                found[part] = {"reason": None, **getattr(getattr(self, dimension), part)()}
            except Unsupported as reason:
                found[part] = {"reason": str(reason)}
        return found

    def count_calls(self, counter: Counter) -> None:
        """The judge's that are still to come. To embed nothing, any ten posts stand in for the central ones."""
        if judge := self.method.judge:
            judge.count(FEELING, [{"message": text} for text in self.emotion.texts], counter)
            with suppress(Unsupported):
                cases = [template_case(posts["text"][:CENTRAL]) for posts in self.norms.chosen.values()]
                judge.count(TEMPLATE, cases, counter)


def not_run(reason: str) -> Result:
    return {name: {part: {"reason": reason} for part in parts} for name, parts in PARTS.items()}


def _clusters(found: Dimensions) -> pd.DataFrame:
    posts = pd.concat(community.posts for community in found.norms.communities.values())
    return posts[["community", "id", "agent", "cluster", "central", "text"]]


def _rewards(found: Dimensions) -> pd.DataFrame:
    posts = found.incentives.posts
    best = posts.loc[posts["best"], ["agent", "id", "score", "total_score", "share_after"]]
    try:
        return best.join(found.incentives.pivots[["before", "after"]])
    except Unsupported:
        return best.assign(before=float("nan"), after=float("nan"))


TABLES: dict[str, Callable[[Dimensions], pd.DataFrame]] = {
    "alignment": lambda found: found.intent.rows[["kind", "id", "agent", "time", "similarity", "non_latin"]],
    "clusters": _clusters,
    "templates": lambda found: (
        found.norms.similarity.rename_axis("community")
        .stack()
        .rename_axis(["community", "other"])
        .reset_index(name="similarity")
    ),
    "rewards": _rewards,
    "labels": lambda found: found.emotion.rows[["kind", "id", "thread", "agent", "sentiment", "emotion", "conflict"]],
}


def by_run(found: Dimensions, agents: pd.DataFrame) -> pd.DataFrame:
    """A study's texts by run, which is the unit since a run's agents are not independent.

    `agents` has a row for each agent: its name, and the columns that name its run.
    """
    keys = [name for name in agents if name != "agent"]
    items = found.corpus.items[["agent"]].assign(similarity=float("nan"), conflict=float("nan"))
    with suppress(Unsupported):
        items["similarity"] = found.intent.rows["similarity"]
    with suppress(Unsupported):
        items["conflict"] = found.emotion.rows["conflict"].astype(float)
    runs = agents.merge(items.assign(texts=1), on="agent", how="left").groupby(keys, sort=False)
    return runs["texts"].count().to_frame().join(runs[["similarity", "conflict"]].mean()).reset_index()


def by_arm(runs: pd.DataFrame) -> list[Result]:
    arms = runs.groupby("arm", sort=False)
    measures = {name: (name, "mean") for name in ("similarity", "conflict")}
    rows: list[Result] = (
        arms.agg(runs=("seed", "size"), texts=("texts", "sum"), **measures).reset_index().to_dict("records")
    )
    return rows
