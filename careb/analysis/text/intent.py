"""Intent: how close what agents write is to their personas, and how that changes."""

from functools import cached_property

import numpy as np
import pandas as pd

from careb.analysis.text.corpus import SHORTEST_PERSONA, Corpus, Result, Unsupported, against, non_latin
from careb.coding.embedding import Embedder
from careb.formatting.text import count
from careb.metrics.metric import shuffles

THRESHOLD = 0.6
_BLOCK = 20_000


class Intent:
    def __init__(self, corpus: Corpus, embed: Embedder, days: int, draws: int) -> None:
        self.corpus, self.embed, self.days, self.draws = corpus, embed, days, draws

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The texts of sampled agents who have a persona, each with its `similarity` to that persona."""
        return self._measured[0]

    @cached_property
    def _measured(self) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Also each agent's persona and the sum of its texts, as vectors."""
        items, personas = self.corpus.items, self.corpus.personas
        rows = items[items["agent"].isin(list(personas)) & (items["text"] != "")]
        if rows.empty:
            raise Unsupported(f"no agent who wrote anything has a persona of over {SHORTEST_PERSONA - 1} characters")
        if (rows := self.corpus.sampled(rows, "agent")).empty:
            raise Unsupported("the sample holds no agent with a persona; raise --sample")
        agent, names = pd.factorize(rows["agent"])
        texts, described = rows["text"].tolist(), [personas[name] for name in names]
        self.embed.prepare([*described, *texts])
        selves = self.embed(described)
        sums, similarity = np.zeros_like(selves), []
        for start in range(0, len(rows), _BLOCK):
            vectors, who = self.embed(texts[start : start + _BLOCK]), agent[start : start + _BLOCK]
            similarity.append(np.einsum("ij,ij->i", vectors, selves[who]))
            np.add.at(sums, who, vectors)
        foreign = non_latin(rows["text"]) | non_latin(pd.Series(described))[agent]
        return rows.assign(similarity=np.concatenate(similarity).astype(float), non_latin=foreign), selves, sums

    def alignment(self) -> Result:
        (rows, selves, sums), rng = self._measured, self.corpus.rng("personas")
        draws = self.draws if len(np.unique(selves, axis=0)) > 1 else 0

        def stranger() -> float:
            return float(np.einsum("ij,ij->i", sums, selves[rng.permutation(len(selves))]).sum(dtype=float)) / len(rows)

        def figures(part: pd.DataFrame) -> Result:
            similarity = part["similarity"]
            return {"texts": len(part), "mean": similarity.mean(), "aligned": (similarity >= THRESHOLD).mean()}

        return {
            "agents": len(selves),
            "threshold": THRESHOLD,
            **figures(rows),
            "null": against(rows["similarity"].mean(), (stranger() for _ in range(draws))),
            "posts": figures(rows[rows["kind"] == "post"]),
            "comments": figures(rows[rows["kind"] == "comment"]),
            "latin_only": figures(rows[~rows["non_latin"]]),
        }

    def drift(self) -> Result:
        """Days count from each agent's first text."""
        rows = self.rows
        rows = rows.assign(day=(rows["time"] - rows.groupby("agent")["time"].transform("min")) // self.corpus.day)
        distinct = rows[["agent", "day"]].drop_duplicates()
        streak = distinct[distinct["day"] == distinct.groupby("agent").cumcount()].groupby("agent").size()
        rows = rows[rows["agent"].isin(streak.index[streak >= self.days]) & (rows["day"] < self.days)]
        if rows.empty:
            most = count(int(streak.max()), "day")
            raise Unsupported(f"no agent wrote on each of its first {self.days} days (the most is {most}); see --days")
        daily = rows.groupby(["agent", "day"])["similarity"]
        means = daily.sum().unstack().cumsum(axis=1) / daily.size().unstack().cumsum(axis=1)
        agent, first = pd.factorize(rows["agent"])[0], (rows["day"] == 0).to_numpy()
        weights = (1 / np.bincount(agent)[agent] - first / np.bincount(agent, first)[agent]) / len(means)
        similarity = rows["similarity"].to_numpy()
        shuffled, change = shuffles(similarity, self.draws, self.corpus.rng("order"), agent), weights @ similarity
        spread = {"mean": means.mean(), "sd": means.std(), "median": means.median()}
        spread |= {"q25": means.quantile(0.25), "q75": means.quantile(0.75)}
        return {
            "agents": len(means),
            "days": [{"day": day, **{name: row.iloc[day] for name, row in spread.items()}} for day in range(self.days)],
            "first": spread["mean"].iloc[0],
            "last": spread["mean"].iloc[-1],
            "change": change,
            "null": against(change, (weights @ drawn for drawn in shuffled)),
        }
