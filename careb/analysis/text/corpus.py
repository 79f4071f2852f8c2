"""What the four dimensions share: a platform's texts, ready to measure, and a statistic beside its null."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from careb.core.seeds import seed_for
from careb.logs.log import Platform
from careb.metrics.metric import Array

MAX_CHARACTERS = 4_000
SHORTEST_PERSONA = 11
Result = dict[str, Any]


class Corpus:
    """`items` has a row for each post and comment, in order of time. Its index is the row's place in posts + comments.

    The columns are kind, id, thread, parent, agent, community, time, score and text. A run's round is its day.
    """

    def __init__(self, platform: Platform, sample: float = 1, seed: int = 1) -> None:
        self.platform, self.sample, self.seed = platform, sample, seed
        posts, comments = platform.posts, platform.comments
        titled = [f"{title} {text}" for title, text in zip(posts["title"], posts["text"], strict=True)]
        community = dict(zip(posts["id"], posts["community"], strict=True))
        parts = [
            posts.assign(kind="post", thread=posts["id"], parent="", text=titled),
            comments.assign(
                kind="comment",
                thread=comments["post_id"],
                parent=comments["parent_id"],
                community=[community.get(post, "") for post in comments["post_id"]],
            ),
        ]
        columns = ["kind", "id", "thread", "parent", "agent", "community", "time", "score", "text"]
        items = pd.concat([part[columns] for part in parts if len(part)], ignore_index=True)
        items["text"], items["score"] = items["text"].map(tidy), items["score"].astype(float)
        self.items = items.sort_values("time", kind="stable")
        self.day = 1 if pd.api.types.is_numeric_dtype(items["time"]) else pd.Timedelta(days=1)
        """One day, in the units of `time`."""
        personas = zip(platform.agents["agent"], map(tidy, platform.agents["persona"]), strict=True)
        self.personas = {agent: text for agent, text in personas if agent and len(text) >= SHORTEST_PERSONA}

    def sampled(self, rows: pd.DataFrame, unit: str) -> pd.DataFrame:
        """The rows of whole agents or threads. A larger sample with the same seed holds the smaller one."""
        if self.sample == 1:
            return rows
        drawn = [name for name in rows[unit].unique() if seed_for(self.seed, unit, name) % 10**9 < self.sample * 1e9]
        return rows[rows[unit].isin(drawn)]

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(seed_for(self.seed, purpose))


def tidy(text: Any) -> str:
    """On one line and of bounded length. What is not text is empty."""
    if not isinstance(text, str):
        return ""
    return " ".join(text[: 10 * MAX_CHARACTERS].encode(errors="replace").decode().split())[:MAX_CHARACTERS]


def non_latin(texts: pd.Series) -> Array:
    """Whether most of a text's letters are of another script, which an English model reads poorly."""

    def foreign(text: str) -> bool:
        letters = [] if text.isascii() else [letter > "\u024f" for letter in text if letter.isalpha()]
        return 2 * sum(letters) > len(letters)

    verdicts = {text: foreign(text) for text in texts.unique()}
    return np.array([verdicts[text] for text in texts], dtype=bool)


class Unsupported(Exception):
    """The data cannot support this part. The message is the reason."""


def against(observed: float, draws: Iterable[float]) -> Result | None:
    """The null's mean and middle 95%, and a two-sided p. A draw that ties counts against the finding."""
    drawn = np.fromiter(draws, float)
    if not len(drawn):
        return None
    tail = min((drawn >= observed - 1e-7).sum(), (drawn <= observed + 1e-7).sum())
    low, high = np.quantile(drawn, [0.025, 0.975])
    return {"mean": drawn.mean(), "low": low, "high": high, "p": min(1.0, 2 * (1 + tail) / (1 + len(drawn)))}
