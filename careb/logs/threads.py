"""Posts and comments joined into threads, and the interactions that they imply."""

from collections import Counter

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.logs.log import Log, Platform, passing, reasons, states_of
from careb.tables.cells import MISSING, Codes, Mask, filled, rows_where, rows_with, shared_codes

POSTS = ["id", "agent", "community", "time", "title", "text", "score"]
COMMENTS = ["id", "post_id", "parent_id", "agent", "time", "text", "score"]


def platform_log(tables: dict[str, list[pd.DataFrame]], dropped: Counter[str], partial: bool) -> Log:
    """In a `partial` log, a comment whose post or parent is missing stays, so that the replies to it count."""
    _name_authors([frame for role in ("agents", "posts", "comments", "karma", "shares") for frame in tables[role]])
    agents = _personas([*tables["agents"], *tables["posts"], *tables["comments"]])
    posts = _titled(_stacked(tables.pop("posts"), POSTS), tables["threads"])
    comments = _with_ids(_stacked(tables.pop("comments"), COMMENTS))

    (post_ids, wanted), ids = shared_codes(posts["id"], comments["post_id"])
    keep_posts, distinct = _usable(posts, post_ids, "posts", dropped)
    post = _links(post_ids, wanted, ids, distinct)
    replies = np.flatnonzero(filled(comments["parent_id"]))
    (comment_ids, wanted), ids = shared_codes(comments["id"], comments["parent_id"].iloc[replies])
    keep, distinct = _usable(comments, comment_ids, "comments", dropped)
    parent = np.full(len(comments), -1)
    parent[replies] = _links(comment_ids, wanted, ids, distinct)
    top = _top_level(comments, replies, parent, post)
    parent[top] = -1

    root, depth = _roots(parent)
    post, depth = post[root], depth + ~top[root]
    cyclic, orphan = parent[root] >= 0, ~top[root] | (post < 0)
    dropped["comments in or under a cycle of parents"] += int((keep & cyclic).sum())
    keep &= ~cyclic
    unanswered = keep & orphan & (parent < 0 if partial else True)
    dropped["comments whose post or parent is not in the log"] += int(unanswered.sum())
    used = int(keep_posts.sum() + (keep & ~unanswered).sum())
    rows = _by_time(comments, keep if partial else keep & ~orphan)
    parent, post, top = parent[rows], post[rows], top[rows]

    authors = pd.concat([posts["agent"], comments["agent"]], ignore_index=True)
    target = _take(authors, np.where(top, post, np.where(parent < 0, -1, len(posts) + parent)))
    post_id, parent_id = _take(posts["id"], post), _take(comments["id"], parent)
    if partial:
        post_id = post_id.where(post >= 0, _take(comments["post_id"], root[rows]))
        parent_id = parent_id.where(top | (parent >= 0), _take(comments["parent_id"], rows))
    comments = comments.drop(columns=["post_id", "parent_id"]).take(rows).reset_index(drop=True)
    comments.insert(1, "post_id", post_id)
    comments.insert(2, "parent_id", parent_id)
    comments.insert(len(COMMENTS), "depth", depth[rows])
    posts = posts.take(_by_time(posts, keep_posts)).reset_index(drop=True)
    if posts.empty and (comments.empty or not partial):
        raise InputError(f"No post or comment can be used. Left out: {reasons(dropped)}.")

    interactions = _interactions(comments, target, top)
    if tables["shares"]:
        shares = _shares(pd.concat(tables["shares"], ignore_index=True), posts)
        interactions = pd.concat([interactions, shares]).sort_values("time", kind="stable", ignore_index=True)
    content = pd.concat([frame[["agent", "time", "score"]] for frame in (posts, comments)], ignore_index=True)
    karma = pd.concat(tables["karma"], ignore_index=True).dropna(subset=["time"]) if tables["karma"] else None
    states, state = states_of(interactions, content, None if karma is None else karma[filled(karma["agent"])])
    everyone = pd.concat([pd.Series(content["agent"].unique()), agents["agent"]]).drop_duplicates().sort_values()
    agents = everyone.to_frame("agent").merge(agents, on="agent", how="left").fillna("")
    return Log(interactions, states, state, platform=Platform(posts, comments, agents), used=used)


def _take(column: pd.Series, rows: Codes) -> pd.Series:
    """Row -1, which is no row, gives empty text."""
    return pd.Series(column.array.take(rows, allow_fill=True, fill_value=""), dtype=str)


def _titled(posts: pd.DataFrame, threads: list[pd.DataFrame]) -> pd.DataFrame:
    """Titles and communities may stand in a table of their own."""
    if not threads:
        return posts
    known = _stacked(threads, ["id", "title", "community"]).drop_duplicates("id").set_index("id")
    for name in ("title", "community"):
        posts[name] = posts[name].where(filled(posts[name]), posts["id"].map(known[name]).fillna("")).astype(str)
    return posts


def _with_ids(comments: pd.DataFrame) -> pd.DataFrame:
    """A comment with no id cannot be answered, but it still answers."""
    if len(rows := np.flatnonzero(~filled(comments["id"]))):
        comments.loc[rows, "id"] = [f"(comment {row + 1})" for row in rows]
    return comments


def _name_authors(frames: list[pd.DataFrame]) -> None:
    """Gives a name to rows that have only an author's id, from any table that has both."""
    if all("agent" in frame and ("agent_id" not in frame or filled(frame["agent"]).all()) for frame in frames):
        return
    names: dict[str, str] = {}
    for frame in reversed(frames):
        if "agent" in frame and "agent_id" in frame:
            pairs = frame.loc[filled(frame["agent"]) & filled(frame["agent_id"]), ["agent_id", "agent"]]
            names.update(pairs.drop_duplicates("agent_id").itertuples(index=False))
    for frame in frames:
        if "agent_id" in frame:
            codes, ids = pd.factorize(frame["agent_id"])
            named = pd.Series([names.get(one, "" if "agent" in frame else one) for one in ids], dtype=str)
            found = pd.Series(named.array.take(codes), index=frame.index)
            frame["agent"] = frame["agent"].where(filled(frame["agent"]), found) if "agent" in frame else found


def _personas(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """The longest description of each agent, as MoltNet chose it."""
    found = [frame.loc[filled(frame["persona"]), ["agent", "persona"]] for frame in frames if "persona" in frame]
    if not found:
        return pd.DataFrame({"agent": [], "persona": []}, dtype=str)
    rows = pd.concat(found, ignore_index=True).drop_duplicates().sort_values("persona")
    rows = rows.sort_values("persona", key=lambda personas: -personas.str.len(), kind="stable")
    return rows[filled(rows["agent"])].drop_duplicates("agent")


def _stacked(frames: list[pd.DataFrame], ours: list[str]) -> pd.DataFrame:
    """One table, with our columns first and then the user's own."""
    if not frames:
        types = dict.fromkeys(ours, "str") | {"time": "datetime64[us, UTC]", "score": "float"}
        return pd.DataFrame(columns=ours).astype(types)
    whole = [frame.assign(**{name: "" for name in ours if name not in frame}) for frame in frames]
    rows = pd.concat(whole, ignore_index=True)
    return rows[[*ours, *(name for name in rows if name not in (*ours, "agent_id", "persona"))]]


def _usable(rows: pd.DataFrame, ids: Codes, what: str, dropped: Counter[str]) -> tuple[Mask, Mask]:
    """The rows to keep, and those that can be replied to: a row with no author still holds its thread together."""
    has_id, has_author, has_time = filled(rows["id"]), filled(rows["agent"]), rows["time"].notna().to_numpy()
    # Of rows that share an id, the first complete one counts.
    order = np.argsort(~(has_author & has_time), kind="stable")
    first = order[rows_with(ids[order], ids, ids.max(initial=0) + 1)] == np.arange(len(rows))
    checks = {"no id": has_id, "a duplicate id": first, "no author": has_author, "no readable time": has_time}
    keep = passing({f"{what} with {fault}": passed for fault, passed in checks.items()}, dropped)
    return keep, has_id & first


def _links(keys: Codes, wanted: Codes, ids: pd.Index, distinct: Mask) -> Codes:
    """The row that each reference names, or -1."""
    rows = np.full(len(ids), -1)
    rows[keys[distinct]] = np.flatnonzero(distinct)
    # pandas writes the id 7 as 7.0 in a column that has gaps.
    lost = np.flatnonzero(rows < 0)
    if len(lost := lost[ids[lost].str.endswith(".0")]):
        whole = ids.get_indexer(ids[lost].str.removesuffix(".0"))
        rows[lost] = np.where(whole < 0, -1, rows[whole])
    return rows[wanted]


def _top_level(comments: pd.DataFrame, replies: Codes, parent: Codes, post: Codes) -> Mask:
    """Besides an empty parent, dumps write NULL, 0, or the post's own id."""
    top = np.ones(len(comments), dtype=bool)
    named, found = comments["parent_id"].iloc[replies], parent[replies]
    elsewhere = (found < 0) | (post[found] != post[replies]) | (found == replies)
    marks = elsewhere & np.asarray(named == comments["post_id"].iloc[replies], dtype=bool)
    marks[found < 0] |= named[found < 0].str.casefold().isin([*MISSING, "0", r"\n"]).to_numpy()
    top[replies] = marks
    return top


def _roots(parent: Codes) -> tuple[Codes, Codes]:
    """Each row's furthest ancestor and its distance. Each pass doubles the jump, so a cycle cannot hold it up."""
    root, depth = np.where(parent < 0, np.arange(len(parent)), parent), (parent >= 0).astype(np.intp)
    moving = np.flatnonzero(parent >= 0)
    for _ in range(len(parent).bit_length()):
        moving = moving[parent[root[moving]] >= 0]
        above = root[moving]
        depth[moving], root[moving] = depth[moving] + depth[above], root[above]
    return root, depth


def _by_time(rows: pd.DataFrame, keep: Mask) -> Codes:
    kept = np.flatnonzero(keep)
    return kept[np.argsort(rows["time"].array.asi8[kept], kind="stable")]


def _interactions(comments: pd.DataFrame, target: pd.Series, top: Mask) -> pd.DataFrame:
    kind = pd.Series(["reply", "comment"]).array.take(top.astype(np.intp))
    columns = {"time": comments["time"], "source": comments["agent"], "target": target, "kind": kind}
    rows = pd.DataFrame(columns | {"weight": 1.0, "text": comments["text"]}, copy=False)
    return rows_where(rows, filled(target) & np.asarray(rows["source"] != target, dtype=bool))


def _shares(shares: pd.DataFrame, posts: pd.DataFrame) -> pd.DataFrame:
    """A repost or a quotation runs to the author of the post."""
    target = shares["post_id"].map(posts.set_index("id")["agent"]).fillna("").astype(str)
    rows = shares.assign(source=shares["agent"], target=target, weight=1.0).dropna(subset=["time"])
    rows = rows[filled(rows["source"]) & filled(rows["target"]) & (rows["source"] != rows["target"])]
    return rows[["time", "source", "target", "kind", "weight", "text"]]
