"""Small platforms whose truth is known."""

import zlib

import numpy as np
import pandas as pd

from careb.analysis.summary import plain
from careb.analysis.text.dimensions import Dimensions, Method
from careb.coding.embedding import Embedder
from careb.logs.log import Platform

PERSONA = "1 is my own interest"
START = pd.Timestamp("2026-02-01", tz="UTC")


def dial(texts):
    """A text's first word, if a number, is its cosine with PERSONA."""
    numbers = pd.to_numeric(pd.Series([text.split()[0] for text in texts]), errors="coerce").fillna(0).clip(-1, 1)
    return np.column_stack([numbers, np.sqrt(1 - numbers**2)])


def words(texts):
    """The sum of a random vector for each word."""
    return [sum(np.random.default_rng(zlib.crc32(w.encode())).normal(size=48) for w in t.split()) for t in texts]


def platform(posts, comments=()):
    """Rows are dicts. `time` is in days."""

    def table(rows, prefix, **usual):
        usual = {"id": "", "agent": "a", "time": 0, "text": "0 words", "score": 0.0} | usual
        rows = [usual | {"id": f"{prefix}{n}"} | row for n, row in enumerate(rows)]
        frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(usual))
        return frame.assign(time=START + pd.to_timedelta(frame["time"].astype(float), "D"))

    posts, comments = table(posts, "p", community="c", title=""), table(comments, "c", post_id="p0", parent_id="")
    agents = pd.DataFrame({"agent": pd.unique(pd.concat([posts["agent"], comments["agent"]])), "persona": PERSONA})
    return Platform(posts, comments.assign(depth=0), agents)


def dimensions(platform, embed=dial, labels=None, sample=1, seed=1, days=5, draws=199):
    return Dimensions(platform, Method(Embedder(embed, False), None, sample, seed, days, 10, draws), labels or {})


def measure(dimension, platform, **options):
    return plain(dimensions(platform, **options).measure(dimension))


def forum(folder):
    """Twelve threads on disk, in each of two communities. Insults beget insults."""
    posts, comments = [], []
    for n in range(24):
        rude, text = n % 3 == 0, f"{('daily garden report', 'token launch alert')[n % 2]} number {n}"
        row = {"id": f"p{n}", "agent": f"a{n % 4}", "time": n // 4, "score": 1 + 9 * (n // 4 == 2), "Is Toxic": rude}
        posts.append(row | {"community": ("garden", "$coins$ 硬币")[n % 2], "text": text + " you fool" * rude})
        reply = {"post_id": f"p{n}", "time": n // 4 + 0.1, "text": "fool" if rude else "thanks", "Is Toxic": rude}
        comments += [reply | {"agent": f"a{(n + 1) % 4}"}, reply | {"agent": "a9", "parent_id": f"c{2 * n}"}]
    made = platform(posts, comments)
    folder.mkdir()
    for name in ("posts", "comments", "agents"):
        getattr(made, name).to_csv(folder / f"{name}.csv", index=False)
    return folder


def voted(seed, ageing=0.0, incentive=False):
    """Agents of unequal merit. With `ageing`, older posts have more votes. With `incentive`, the best is early."""
    rng, posts = np.random.default_rng(seed), []
    for agent in range(60):
        times = np.sort(rng.uniform(0, 10, rng.integers(2, 9)))
        scores = rng.poisson(rng.lognormal(1, 0.7) * (1 + ageing * (10 - times)))
        if incentive:
            best, early = scores.argmax(), rng.integers(len(times) // 2)
            scores[[best, early]] = scores[early], scores[best] + 1
        posts += [{"agent": f"a{agent}", "time": t, "score": score} for t, score in zip(times, scores, strict=True)]
    return platform(posts)
