"""A platform's headline figures, after MoltNet (Feng and others). docs/logs.md gives each definition."""

import numpy as np
import pandas as pd

from careb.logs.log import Platform
from careb.tables.cells import Codes, among, filled, rows_with, shared_codes

TEMPLATE_REPEATS = 3
DEEP = 2


def summary(platform: Platform) -> dict[str, float | int | None]:
    """Rates are fractions, and None where there is nothing to take a share of.

    Reddit lacks many posts, or their authors. What is then unknown is left out of a rate, not counted against it.
    """
    posts, comments = platform.posts, platform.comments
    (posters, commenters), agents = shared_codes(posts["agent"], comments["agent"])
    post = _rows(posts["id"], comments["post_id"])
    replies = filled(comments["parent_id"])
    parents = comments["parent_id"][replies]
    answered = among(comments["id"], parents)  # Most comments have no reply, and need no code.
    post_author = _at(posters, post)
    target = post_author.copy()
    target[replies] = _at(commenters[answered], _rows(comments["id"][answered], parents))

    community, communities = pd.factorize(posts["community"].where(filled(posts["community"])))
    members, _ = _pairs(np.concatenate([posters, commenters]), np.concatenate([community, _at(community, post)]))
    memberships = np.bincount(members)
    sources, targets = _pairs(commenters, np.where(target == commenters, -1, target))
    connected = len(_pairs(np.minimum(sources, targets), np.maximum(sources, targets))[0])
    titles = posts["title"][filled(posts["title"])].value_counts(sort=False).to_numpy()
    sizes = np.bincount(post[post >= 0], minlength=len(posts))
    deep = pd.unique(post[(post >= 0) & (comments["depth"].to_numpy() >= DEEP)])
    return {
        "agents": len(agents),
        "posts": len(posts),
        "comments": len(comments),
        "communities": len(communities),
        "single_community_rate": _rate((memberships == 1).sum(), int((memberships > 0).sum())),
        "template_title_rate": _rate(titles[titles >= TEMPLATE_REPEATS].sum(), len(posts) if len(titles) else 0),
        "reciprocity": _rate(len(sources) - connected, connected),
        "self_reply_rate": _rate((commenters == post_author).sum(), int((post >= 0).sum())),
        "zero_interaction_rate": _rate((sizes == 0).sum(), len(posts)),
        "deep_thread_rate": _rate(len(deep), len(posts)),
    }


def _rows(ids: pd.Series, wanted: pd.Series) -> Codes:
    (keys, codes), names = shared_codes(ids, wanted)
    return rows_with(keys, codes, len(names))


def _at(values: Codes, rows: Codes) -> Codes:
    """Row -1, which is no row, gives -1."""
    return np.append(values, -1)[rows]


def _pairs(first: Codes, second: Codes) -> tuple[Codes, Codes]:
    """The distinct pairs, without those whose second is -1."""
    size = second.max(initial=0) + 1
    keys = np.sort((first * size + second)[second >= 0])
    return np.divmod(keys[np.diff(keys, prepend=-1) != 0], size)


def _rate(part: int | np.integer, whole: int) -> float | None:
    return int(part) / whole if whole else None
