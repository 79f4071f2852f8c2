"""The layouts of particular platforms and programs.

A `*_tables` function takes a table and gives the parts of a log that it holds. A `*_rows` function takes a JSON object
and gives flat rows. Each gives None for what is not in its layout.

To add a layout, write such a function (`oasis_tables` is a short one), and list it in the `LAYOUTS` of `reading.py` or,
for rows, of `json_tables.py`. Times, numbers, threads and the counts of rows left out are then handled for it. Give it
a writer in tests/logs/writers.py, and the tests check that it yields the same interactions as the others. A new file
format belongs in `careb.tables.reading`, where it serves every kind of table.
"""

import re
from collections import Counter
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.logs.columns import Columns, Part
from careb.tables.cells import MISSING, among, filled, labels, texts
from careb.tables.reading import Table

MAX_NESTING = 300
NOT_OBJECTS = "JSON values that are not objects"
JsonObject = dict[str, Any]
Rows = list[tuple[str, JsonObject]]
"""Flat rows, each with the name of its table. An empty name is the file's own table."""


def flat(record: JsonObject) -> JsonObject:
    """author{name} becomes author_name."""
    row = {}
    for key, value in record.items():
        if isinstance(value, dict):
            row.update({f"{key}_{inner}": cell for inner, cell in value.items()})
        else:
            row[key] = value
    return row


def too_deep(name: str) -> InputError:
    return InputError(
        f"{name} nests more than {MAX_NESTING} levels deep, the limit for JSON. "
        "Give the comments as a flat table with parent_id, which may be of any depth."
    )


# Moltbook's API, and any JSON like it: posts with their comments and replies nested inside.


def moltbook_rows(name: str, record: JsonObject, dropped: Counter[str]) -> Rows | None:
    if "id" in record:
        if "title" in record and isinstance(record.get("comments"), list):
            return _thread(name, record, None, dropped)
    elif isinstance(record.get("post"), dict):
        return _thread(name, record["post"], record.get("comments"), dropped)
    elif any(isinstance(record.get(key), list) for key in ("posts", "comments", "agents")):
        return _page(name, record, dropped)
    elif isinstance(record.get("agent"), dict):
        return [("agents", flat(record["agent"]))]
    if record.get("success") is False:
        dropped["failed downloads"] += 1
        return []
    if isinstance(record.get("replies"), list) and "post_id" in record:
        return _comments(name, [record], None, dropped)
    return None


def _page(name: str, page: JsonObject, dropped: Counter[str]) -> Rows:
    found: Rows = []
    for post in _objects(page.get("posts"), dropped):
        found += _thread(name, post, None, dropped)
    found += _comments(name, page.get("comments"), page.get("post_id"), dropped)
    return found + [("agents", flat(agent)) for agent in _objects(page.get("agents"), dropped)]


def _thread(name: str, post: JsonObject, comments: Any, dropped: Counter[str]) -> Rows:
    row = flat(post)
    nested = row.pop("comments") if isinstance(row.get("comments"), list) else None
    return [("posts", row), *_comments(name, comments or nested, post.get("id"), dropped)]


def _comments(name: str, comments: Any, post: Any, dropped: Counter[str]) -> Rows:
    found: Rows = []
    # Last first, so that the stack gives them back in order.
    stack: list[tuple[JsonObject, Any, int]] = [(comment, None, 0) for comment in _objects(comments, dropped)[::-1]]
    while stack:
        comment, parent, depth = stack.pop()
        if depth > MAX_NESTING:
            raise too_deep(name)
        row = flat(comment)
        for key, known in (("post_id", post), ("parent_id", parent)):
            if row.get(key) in (None, ""):
                row[key] = known
        if replies := _objects(row.pop("replies", None), dropped):
            if row.get("id") in (None, ""):
                row["id"] = row.get("comment_id") or f"({name}, post {post}, comment {len(found) + 1})"
            stack += [(reply, row["id"], depth + 1) for reply in replies[::-1]]
        found.append(("comments", row))
    return found


def _objects(value: Any, dropped: Counter[str]) -> list[JsonObject]:
    items = value if isinstance(value, list) else []
    objects = [item for item in items if isinstance(item, dict)]
    dropped[NOT_OBJECTS] += len(items) - len(objects)
    return objects


# Reddit: the Pushshift and Arctic Shift dumps, and tables exported with PRAW.

_PREFIX = "^t[13]_"
"""An id may carry its kind: t1_ for a comment and t3_ for a post."""
_DUMP_FIELD = "subreddit_id"
_BULK = re.compile(
    "(?:all_awardings|allow_|approved_|associated_|author_|award|banned_|can_|collapsed|gild|link_flair|"
    "media|mod_|no_follow|parent_whitelist|permalink|preview|removal_|report_|retrieved_|secure_|send_replies|"
    "subreddit_(?!id)|thumbnail|top_awarded|total_awards|treatment_tags|unrepliable|url|user_reports|whitelist).*|.*_html"
)
_REDDIT = "Reddit's layout: [deleted] is nobody, and a comment whose post or parent is missing makes no interaction."


def reddit_rows(name: str, record: JsonObject, dropped: Counter[str]) -> Rows | None:
    """A record of a dump has up to a hundred fields, mostly about flair, awards and media."""
    if _DUMP_FIELD not in record or "created_utc" not in record:
        return None
    return [("", {key: cell for key, cell in record.items() if _is_kept(key) and not isinstance(cell, dict | list)})]


@lru_cache(maxsize=4096)
def _is_kept(field: str) -> bool:
    return not _BULK.fullmatch(field)


def reddit_tables(table: Table, columns: Columns) -> list[Part] | None:
    post, comment = columns.match("posts", table.names), columns.match("comments", table.names)
    if "time" not in post or "agent" not in post:
        return None
    ids = [comment[ours] for ours in ("id", "post_id", "parent_id") if ours in comment]
    prefixed = any(labels(table.column(name).head(1000)).str.match(_PREFIX).any() for name in ids)
    if not (prefixed or table.has("selftext") or table.has("link_id", "created_utc")):
        return None

    found = table.rows.assign(**{name: labels(table.column(name)).str.replace(_PREFIX, "", regex=True) for name in ids})
    note = _REDDIT
    if not table.has(_DUMP_FIELD) and (nobody := labels(table.column(post["agent"])) == "None").any():
        found[post["agent"]] = found[post["agent"]].mask(nobody, "")
        note += " So is the author None, which PRAW gives for a deleted account."
    if "parent_id" not in comment:
        role = "comments" if table.has("link_id") else columns.role(table.name, table.names)
        return [Part(table.with_rows(found), role or "posts", note=note, partial=True)]

    if "id" in comment:
        found[comment["parent_id"]] = _in_base_36(found[comment["parent_id"]], found[comment["id"]])
    parents = labels(table.column(comment["parent_id"]))
    top = parents.str.startswith("t3_")
    named = found[comment["post_id"]] if "post_id" in comment else pd.Series("", found.index, dtype=str)
    found[comment.get("post_id", "post_id")] = named.mask(top, found[comment["parent_id"]])
    found[comment["parent_id"]] = found[comment["parent_id"]].mask(top, "")
    if "title" not in post or not top.any():
        return [Part(table.with_rows(found), "comments", note=note, partial=True)]
    # One table for both: every comment names a parent, so the rest are posts.
    return [
        Part(table.with_rows(found[~filled(parents)]), "posts", note=note),
        Part(table.with_rows(found[filled(parents)]), "comments", partial=True),
    ]


def _in_base_36(parents: pd.Series, ids: pd.Series) -> pd.Series:
    """For a time Pushshift gave a parent's id as a decimal number, which is longer than any of Reddit's own."""
    numeric = parents.str.fullmatch(r"\d{9,18}(?:\.0)?")
    if not numeric.any() or ids.str.len().max() > 8:
        return parents
    return parents.mask(
        numeric, parents[numeric].map(lambda id_: np.base_repr(int(id_.removesuffix(".0")), 36).lower())
    )


# ConvoKit: utterances.jsonl, and beside it conversations.json and speakers.json.
# Older corpora say user for speaker and root for conversation_id, and do not wrap their metadata in `meta`.

_CONVOKIT = "ConvoKit's layout: an utterance that answers none is a post, and the others are comments."
_UTTERANCES, _CONVERSATIONS = "ConvoKit utterances", "ConvoKit conversations"


def convokit_rows(name: str, record: JsonObject, dropped: Counter[str]) -> Rows | None:
    """The files beside the utterances are each one object, with an entry for each id."""
    if "reply-to" in record or ("reply_to" in record and ("conversation_id" in record or "root" in record)):
        return [(_UTTERANCES, flat(record))]
    if "utterances-index" in record:
        return []
    file = PurePosixPath(name).name
    if file not in ("conversations.json", "speakers.json", "users.json"):
        return None
    if not all(isinstance(entry, dict) for entry in record.values()):
        return None
    entries = {key: entry["meta"] if isinstance(entry.get("meta"), dict) else entry for key, entry in record.items()}
    if file == "conversations.json":
        return [
            (_CONVERSATIONS, {"id": key, "title": meta.get("title"), "community": meta.get("subreddit")})
            for key, meta in entries.items()
        ]
    return [
        ("agents", {"agent": key, "persona": meta.get("persona") or meta.get("description") or meta.get("bio")})
        for key, meta in entries.items()
    ]


def convokit_tables(table: Table, columns: Columns) -> list[Part] | None:
    if table.name.endswith(_CONVERSATIONS):
        return [Part(table, "threads")]
    speaker = "speaker" if table.has("speaker") else "user"
    conversation = "conversation_id" if table.has("conversation_id") else "root"
    if not table.has("id", speaker, conversation, "reply_to"):
        return None
    ids, parents = labels(table.column("id")), labels(table.column("reply_to"))
    first = parents.str.casefold().isin(MISSING).to_numpy()
    time = columns.match("comments", table.names).get("time")
    if time is None or labels(table.column(time)).str.casefold().isin(MISSING).all():
        speakers = labels(table.column(speaker))
        targets = parents.map(dict(zip(ids, speakers, strict=True)))
        edges = pd.DataFrame({"source": speakers, "target": targets, "kind": "reply"}).join(table.rows.filter(["text"]))
        return [Part(table.with_rows(edges[~first]), "edges", note="ConvoKit's layout: each reply is an edge.")]

    # A conversation may have several first utterances, so its id need not be that of the post that is answered.
    top = among(parents, ids[first])
    meaning = {"agent": speaker}
    utterances = table.rows.rename(columns=lambda name: _without_meta(name, table))
    comments = utterances.assign(post_id=labels(table.column(conversation)).mask(top, parents))
    comments["reply_to"] = parents.mask(top, "")
    return [
        Part(table.with_rows(utterances[first]), "posts", meaning=meaning, note=_CONVOKIT),
        Part(table.with_rows(comments[~first]), "comments", meaning=meaning | {"parent_id": "reply_to"}, partial=True),
    ]


def _without_meta(name: str, table: Table) -> str:
    """So that meta.score is the score, and a label keeps the name that its corpus documents."""
    bare = name[5:] if name.startswith(("meta_", "meta.")) else name
    return name if table.has(bare) else bare


# OASIS: the tables user, post and comment of the simulator's database.

_OASIS = (
    "OASIS's layout: comments, reposts and quotes are the interactions, and a score is likes less dislikes. "
    "Follows are not read."
)
_VOTES = {"upvotes": "num_likes", "downvotes": "num_dislikes"}


def oasis_tables(table: Table, columns: Columns) -> list[Part] | None:
    if table.has("user_id", "name", "bio", "created_at"):
        return [_users(table)]
    if not table.has("post_id", "user_id", "content", "created_at", "num_likes"):
        return None
    # Its Reddit writes dates, and its Twitter the number of the step.
    steps = bool((pd.to_numeric(table.column("created_at"), errors="coerce") < 1e8).any())
    if table.has("comment_id"):
        return [Part(table, "comments", meaning=_VOTES | {"parent_id": ""}, steps=steps)]
    if not table.has("original_post_id", "quote_content"):
        return [Part(table, "posts", meaning=_VOTES, note=_OASIS, steps=steps)]

    # A repost is a row with no text. A quote repeats the original's content, and has its own in quote_content.
    original, quote = labels(table.column("original_post_id")), texts(table.column("quote_content"))
    shared, quoted = filled(original), filled(quote)
    posts = table.rows.assign(content=texts(table.column("content")).mask(shared, quote))[~shared | quoted]
    shares = pd.DataFrame({"agent_id": table.column("user_id"), "post_id": original, "text": quote})
    shares = shares.assign(time=table.column("created_at"), kind=np.where(quoted, "quote", "repost"))
    return [
        Part(table.with_rows(posts), "posts", meaning=_VOTES, note=_OASIS, steps=steps),
        Part(table.with_rows(shares[shared]), "shares", steps=steps),
    ]


def _users(table: Table) -> Part:
    """OASIS lets names be empty or shared, and only the id tells users apart."""
    ids = labels(table.column("user_id"))
    names = labels(table.column("name"))
    if table.has("user_name"):
        handles = labels(table.column("user_name"))
        names = handles.where(filled(handles), names)
    names = names.where(filled(names) & ~names.duplicated(keep=False), (names + " (user " + ids + ")").str.strip())
    return Part(table.with_rows(table.rows.assign(agent=names)), "agents", meaning={"agent_id": "user_id"})
