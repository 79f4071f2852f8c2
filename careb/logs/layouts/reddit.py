"""Reddit: the Pushshift and Arctic Shift dumps, and tables exported with PRAW.

An id may carry a prefix for its kind: t1_ for a comment and t3_ for a post.
"""

import re
from collections import Counter
from functools import lru_cache

import pandas as pd

from careb.logs.cells import filled, labels
from careb.logs.columns import Columns
from careb.logs.records import Record, Rows
from careb.logs.table import Table

_PREFIX = "^t[13]_"
_DUMP_FIELD = "subreddit_id"
_BULK = re.compile(
    "(?:all_awardings|allow_|approved_|associated_|author_|award|banned_|can_|collapsed|gild|link_flair|"
    "media|mod_|no_follow|parent_whitelist|permalink|preview|removal_|report_|retrieved_|secure_|send_replies|"
    "subreddit_(?!id)|thumbnail|top_awarded|total_awards|treatment_tags|unrepliable|url|user_reports|whitelist).*|.*_html"
)
_NOTE = "Reddit's layout: [deleted] is nobody, and a comment whose post or parent is missing makes no interaction."


def rows(name: str, record: Record, dropped: Counter[str]) -> Rows | None:
    """A record of a dump has up to a hundred fields, mostly about flair, awards and media."""
    if _DUMP_FIELD not in record or "created_utc" not in record:
        return None
    return [("", {key: cell for key, cell in record.items() if _is_kept(key) and not isinstance(cell, dict | list)})]


@lru_cache(maxsize=4096)
def _is_kept(field: str) -> bool:
    return not _BULK.fullmatch(field)


def tables(table: Table, columns: Columns) -> list[Table] | None:
    post, comment = columns.match("posts", table.names), columns.match("comments", table.names)
    if "time" not in post or "agent" not in post:
        return None
    ids = [comment[ours] for ours in ("id", "post_id", "parent_id") if ours in comment]
    prefixed = any(labels(table.column(name).head(1000)).str.match(_PREFIX).any() for name in ids)
    if not (prefixed or table.has("selftext") or table.has("link_id", "created_utc")):
        return None

    found = table.rows.assign(**{name: labels(table.column(name)).str.replace(_PREFIX, "", regex=True) for name in ids})
    note = _NOTE
    if not table.has(_DUMP_FIELD) and (nobody := labels(table.column(post["agent"])) == "None").any():
        found[post["agent"]] = found[post["agent"]].mask(nobody, "")
        note += " So is the author None, which PRAW gives for a deleted account."
    if "parent_id" not in comment:
        role = "comments" if table.has("link_id") else columns.role(table.name, table.names)
        return [table.holding(role or "posts", found, note=note, partial=True)]

    parents = labels(table.column(comment["parent_id"]))
    top = parents.str.startswith("t3_")
    named = found[comment["post_id"]] if "post_id" in comment else pd.Series("", found.index, dtype=str)
    found[comment.get("post_id", "post_id")] = named.mask(top, found[comment["parent_id"]])
    found[comment["parent_id"]] = found[comment["parent_id"]].mask(top, "")
    if "title" not in post or not top.any():
        return [table.holding("comments", found, note=note, partial=True)]
    # One table for both: every comment names a parent, so the rest are posts.
    return [
        table.holding("posts", found[~filled(parents)], note=note),
        table.holding("comments", found[filled(parents)], partial=True),
    ]
