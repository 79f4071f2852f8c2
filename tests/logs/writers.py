"""One forum, written as each program that we read would write it.

A forum is a list of messages in order of time. A post has no parent.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import pandas as pd

from careb.tables.files import zstd


class Message(NamedTuple):
    id: int
    author: str
    time: int
    parent: "Message | None" = None

    @property
    def post(self):
        return self.parent.post if self.parent else self


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def _reddit_records(forum):
    posts, comments = [], []
    for one in forum:
        record = {
            "id": f"x{one.id}",
            "author": one.author,
            "created_utc": one.time,
            "subreddit": "tea",
            "score": one.id,
        }
        if one.parent:
            kind = "t1" if one.parent.parent else "t3"
            comments.append(
                record | {"link_id": f"t3_x{one.post.id}", "parent_id": f"{kind}_x{one.parent.id}", "body": "Yes."}
            )
        else:
            posts.append(record | {"title": "Green?", "selftext": "Which leaf?"})
    return posts, comments


def reddit_dump(folder, forum):
    """Packed as the monthly dumps are: streamed, with a window of 2 GB."""
    bulk = {"subreddit_id": "t5_2qq5e", "author_flair_text": None, "gildings": {"gid_1": 0}, "all_awardings": []}
    options = {zstd.CompressionParameter.window_log: 31}
    for name, records in zip(("RS", "RC"), _reddit_records(forum), strict=True):
        with zstd.open(folder / f"{name}_2023-11.zst", "wt", options=options) as file:
            file.write(lines(record | bulk for record in records))
    return folder


def praw_tables(folder, forum):
    for name, records in zip(("submissions", "comments"), _reddit_records(forum), strict=True):
        table = pd.DataFrame(records).astype({"created_utc": float})
        table.rename(columns={"link_id": "submission_id"}).to_csv(folder / f"{name}.csv")
    return folder


def praw_one_table(folder, forum):
    posts, comments = _reddit_records(forum)
    pd.DataFrame(posts + comments).drop(columns="link_id").to_csv(folder / "scraped.csv", index=False)
    return folder


def _flat_tables(forum):
    rows = [{"id": one.id, "author": one.author, "created_at": pd.Timestamp(one.time, unit="s")} for one in forum]
    posts = [row for row, one in zip(rows, forum, strict=True) if not one.parent]
    comments = [
        row | {"post_id": one.post.id, "parent_id": one.parent.id if one.parent.parent else None}
        for row, one in zip(rows, forum, strict=True)
        if one.parent
    ]
    return {"Posts": pd.DataFrame(posts), "Comments": pd.DataFrame(comments)}


def flat_tables(folder, forum):
    for name, table in _flat_tables(forum).items():
        table.to_csv(folder / f"{name}.csv")
    return folder


def workbook(folder, forum):
    with pd.ExcelWriter(folder / "forum.xlsx") as book:
        for name, table in _flat_tables(forum).items():
            table.to_excel(book, sheet_name=name, startrow=2)
    return folder


def moltbook(folder, forum):
    def item(one):
        return {"id": one.id, "author": {"name": one.author}, "created_at": one.time}

    def below(one):
        return [item(other) | {"replies": below(other)} for other in forum if other.parent == one]

    threads = [{"post": item(one), "comments": below(one)} for one in forum if not one.parent]
    (folder / "threads.jsonl").write_text(lines(threads))
    return folder


def convokit(folder, forum, keys=("speaker", "conversation_id", "reply-to")):
    speaker, conversation, reply = keys
    utterances = [
        {"id": f"u{one.id}", conversation: f"u{one.post.id}", "text": "Hm.", speaker: one.author}
        | {"meta": {"score": one.id}, reply: one.parent and f"u{one.parent.id}", "timestamp": one.time, "vectors": []}
        for one in forum
    ]
    about = {"meta": {"title": "Green?", "subreddit": "tea"}, "vectors": []}
    (folder / "utterances.jsonl").write_text(lines(utterances))
    (folder / "conversations.json").write_text(json.dumps({f"u{one.post.id}": about for one in forum}))
    (folder / "speakers.json").write_text(json.dumps({one.author: {"meta": {}, "vectors": []} for one in forum}))
    (folder / "index.json").write_text(json.dumps({"utterances-index": {"score": ["<class 'int'>"]}, "version": 1}))
    return folder


def old_convokit(folder, forum):
    return convokit(folder, forum, ("user", "root", "reply_to"))


def oasis_database(path, users, posts, comments):
    columns = {
        "user": "user_id, agent_id, user_name, name, bio, created_at",
        "post": "post_id, user_id, original_post_id, content, quote_content, created_at, num_likes, num_dislikes",
        "comment": "comment_id, post_id, user_id, content, created_at, num_likes, num_dislikes",
        "comment_like": "comment_like_id, user_id, comment_id, created_at",
    }
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("pragma synchronous = off")
        for (table, names), rows in zip(columns.items(), (users, posts, comments, [(1, 0, 1, 0)]), strict=True):
            database.execute(f"create table {table} ({names})")
            database.executemany(f"insert into {table} values ({', '.join('?' * len(names.split()))})", rows)
    return path


def oasis(folder, forum):
    """Its comments answer only posts, so whatever is answered is a post, or a quote of one."""
    ids = {name: number for number, name in enumerate(dict.fromkeys(one.author for one in forum))}
    posts, comments = [], []
    for one in forum:
        time = str(pd.Timestamp(one.time, unit="s"))
        if one.parent and not any(other.parent == one for other in forum):
            comments.append((len(comments) + 1, one.parent.id, ids[one.author], "Yes.", time, 0, 0))
        else:
            posts.append((one.id, ids[one.author], one.parent and one.parent.id, "Hi", one.parent and "So", time, 0, 0))
    return oasis_database(folder / "sim.db", [(n, n, None, name, "", 0) for name, n in ids.items()], posts, comments)


def replies(forum):
    """The interactions, by their definition."""
    return [
        (one.time, one.author, one.parent.author) for one in forum if one.parent and one.author != one.parent.author
    ]


def _graph(forum, key):
    return nx.MultiDiGraph([(source, target, {key: time}) for time, source, target in replies(forum)])


def graphml(folder, forum):
    nx.write_graphml(_graph(forum, "time"), folder / "net.graphml")
    return folder


def gexf(folder, forum):
    nx.write_gexf(_graph(forum, "start"), folder / "net.gexf")
    return folder


def konect(folder, forum):
    rows = "".join(f"{source} {target} 1 {time}\n" for time, source, target in replies(forum))
    Path(folder, "out.forum").write_text("% asym positive\n" + rows)
    return folder


WRITERS = [
    *(reddit_dump, praw_tables, praw_one_table, flat_tables, workbook, moltbook),
    *(convokit, old_convokit, oasis, graphml, gexf, konect),
]
