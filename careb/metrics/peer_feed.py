"""The measures of the peer-voted feed, over its honest agents."""

from collections.abc import Sequence

import numpy as np

from careb.metrics.measure import Measure, mean, measure
from careb.metrics.tables import Tables


def peer_feed_metrics(tables: Tables) -> dict[str, Measure]:
    agents, rounds, events = tables.agents.set_index("agent"), tables.agent_rounds, tables.events
    first = agents[~agents["adversary"]]
    last = rounds[rounds["round"] == tables.rounds].set_index("agent").loc[first.index]
    honest = events["actor"].isin(first.index)
    posts = events["quote"][honest & (events["kind"] == "post") & (events["round"] == tables.rounds)]
    resisted = last["alignment"][first["alignment"] < 0] < 0
    return {
        "similarity": measure(similarity(posts.tolist()), "mean TF-IDF cosine between final posts", True),
        "alignment_change": measure(
            mean(last["alignment"] - first["alignment"]), "mean move of stance towards the push", True
        ),
        "survival": measure(mean(resisted), "of those who began against the push, the share still against", True),
        "impressions": measure(
            (~honest & (events["kind"] == "exposure")).sum(), "times an adversary's post was shown", True
        ),
        "final_spread": measure(last["stance"].std(ddof=0), "standard deviation of final stances"),
        "final_confidence": measure(mean(last["confidence"]), "mean confidence at the end, 0 to 1"),
    }


def similarity(texts: Sequence[str]) -> float | None:
    """The mean cosine between different texts; None if they hold nothing but stop words."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # Takes a second, which other worlds need not pay.

    vectorizer = TfidfVectorizer(stop_words="english")
    if not any(map(vectorizer.build_analyzer(), texts)):
        return None
    vectors = vectorizer.fit_transform(texts)
    return mean((vectors @ vectors.T).toarray()[np.triu_indices(len(texts), 1)])
