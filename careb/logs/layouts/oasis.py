"""The database that the OASIS simulator writes: its tables user, post and comment."""

import numpy as np
import pandas as pd

from careb.logs.cells import filled, labels, texts
from careb.logs.columns import Columns
from careb.logs.table import Table

_NOTE = (
    "OASIS's layout: comments, reposts and quotes are the interactions, and a score is likes less dislikes. "
    "Follows are not read."
)
_VOTES = {"upvotes": "num_likes", "downvotes": "num_dislikes"}


def tables(table: Table, columns: Columns) -> list[Table] | None:
    if table.has("user_id", "name", "bio", "created_at"):
        return [_users(table)]
    if not table.has("post_id", "user_id", "content", "created_at", "num_likes"):
        return None
    # Its Reddit writes dates, and its Twitter the number of the step.
    steps = bool((pd.to_numeric(table.column("created_at"), errors="coerce") < 1e8).any())
    if table.has("comment_id"):
        return [table.holding("comments", meaning=_VOTES | {"parent_id": ""}, steps=steps)]
    if not table.has("original_post_id", "quote_content"):
        return [table.holding("posts", meaning=_VOTES, note=_NOTE, steps=steps)]

    # A repost is a row with no text. A quote repeats the original's content, and has its own in quote_content.
    original, quote = labels(table.column("original_post_id")), texts(table.column("quote_content"))
    shared, quoted = filled(original), filled(quote)
    posts = table.rows.assign(content=texts(table.column("content")).mask(shared, quote))[~shared | quoted]
    shares = pd.DataFrame({"agent_id": table.column("user_id"), "post_id": original, "text": quote})
    shares = shares.assign(time=table.column("created_at"), kind=np.where(quoted, "quote", "repost"))
    return [
        table.holding("posts", posts, meaning=_VOTES, note=_NOTE, steps=steps),
        table.holding("shares", shares[shared], steps=steps),
    ]


def _users(table: Table) -> Table:
    """OASIS lets names be empty or shared, and only the id tells users apart."""
    ids = labels(table.column("user_id"))
    names = labels(table.column("name"))
    if table.has("user_name"):
        handles = labels(table.column("user_name"))
        names = handles.where(filled(handles), names)
    names = names.where(filled(names) & ~names.duplicated(keep=False), (names + " (user " + ids + ")").str.strip())
    return table.holding("agents", table.rows.assign(agent=names), meaning={"agent_id": "user_id"})
