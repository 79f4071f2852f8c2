"""Incentives: what agents do after their best-scored post, beside a null in which a random post plays the best."""

from functools import cached_property
from math import copysign, sqrt

import numpy as np
import pandas as pd

from careb.analysis.text.corpus import Corpus, Result, Unsupported, against
from careb.analysis.text.intent import Intent
from careb.metrics.metric import Array


class Incentives:
    def __init__(self, corpus: Corpus, intent: Intent, draws: int) -> None:
        self.corpus, self.intent, self.draws = corpus, intent, draws

    @cached_property
    def posts(self) -> pd.DataFrame:
        """The posts of agents with a post that scored above 0, each with the share of the agent's that came later."""
        items = self.corpus.items
        posts = items[(items["kind"] == "post") & (items["agent"] != "")]
        top = posts.groupby("agent")["score"].transform("max")
        if (posts := posts[top > 0]).empty:
            raise Unsupported("no post has a score above 0")
        # Ties are common, and taking the earliest would by itself put more posts after the best.
        lot = pd.Series(self.corpus.rng("ties").random(len(posts)), posts.index)[posts["score"] == top[top > 0]]
        return posts.assign(
            best=posts.index.isin(lot.groupby(posts["agent"]).idxmax()),
            share_after=1 - posts.groupby("agent")["time"].rank(method="max", pct=True),
            total_score=posts["agent"].map(items.groupby("agent")["score"].sum()),
        )

    @cached_property
    def pivots(self) -> pd.DataFrame:
        """Posts with others on both sides, and those others' mean similarity to the persona."""
        posts = self.posts.join(self.intent.rows["similarity"], how="inner")
        moments = posts.groupby(["agent", "time"])["similarity"].agg(["sum", "size"])
        agents = moments.groupby("agent")
        sides = {"before": agents.cumsum() - moments, "after": agents.transform("sum") - agents.cumsum()}
        means = pd.DataFrame({name: s["sum"] / s["size"].where(s["size"] > 0) for name, s in sides.items()})
        posts = posts.join(means, on=["agent", "time"]).dropna(subset=list(sides))
        if not posts["best"].any():
            raise Unsupported("no agent with a persona has posts both before and after its best one")
        return posts[posts["agent"].isin(posts.loc[posts["best"], "agent"])]

    def posting(self) -> Result:
        share, best = self.posts["share_after"].to_numpy(), self.posts["best"].to_numpy()
        null = self._null(self.posts, share, self.corpus.rng("posting"))
        if null and self._age_could_explain(share[best].mean() - null["mean"]):
            null |= {"p": None, "reason": "scores may depend on a post's age, which alone can place the best one"}
        return {"agents": best.sum(), "mean": share[best].mean(), "median": np.median(share[best]), "null": null}

    def _age_could_explain(self, excess: float) -> bool:
        """Whether scores lean that way among the posts that are nobody's best, which an incentive would leave alone."""
        others = self.posts.loc[~self.posts["best"]]
        ranks = others[["time", "score"]].rank()
        within = ranks - ranks.groupby(others["agent"]).transform("mean")

        def errors(table: pd.DataFrame, free: int) -> float:
            """The rank correlation of age with score, in its standard errors."""
            sizes = (table**2).sum().prod()
            return float(-(table["time"] @ table["score"]) * sqrt(free / sizes)) if sizes > 1e-9 else 0.0

        overall = errors(ranks - ranks.mean(), len(others) - 1)
        # Too slight a lean to be proved can still bias the test, so a mere hint of one is enough.
        hint = copysign(1, excess) * errors(within, len(others) - others["agent"].nunique())
        return abs(overall) > 1.96 or hint > 0.25

    def drift(self) -> Result:
        posts, best = self.pivots, self.pivots["best"].to_numpy()
        change, rng = (posts["after"] - posts["before"]).to_numpy(), self.corpus.rng("drift")
        away = change < -1e-6  # Repeating one text is not drift, whatever the rounding.
        return {
            "agents": best.sum(),
            "before": posts["before"][best].mean(),
            "after": posts["after"][best].mean(),
            "change": change[best].mean(),
            "null": self._null(posts, change, rng),
            "away": away[best].mean(),
            "away_null": self._null(posts, away, rng),
        }

    def _null(self, posts: pd.DataFrame, values: Array, rng: np.random.Generator) -> Result | None:
        """The values' mean over the best posts, against their mean over one random post of each agent."""
        agent = pd.factorize(posts["agent"])[0]
        order, sizes = np.argsort(agent, kind="stable"), np.bincount(agent)
        picks = (order[sizes.cumsum() - sizes + rng.integers(sizes)] for _ in range(self.draws))
        return against(values[posts["best"].to_numpy()].mean(), (values[pick].mean() for pick in picks))
