"""One small platform, small enough to work by hand, and ways to save it."""

import csv
import json
from pathlib import Path

import pandas as pd

from careb.logs.summary import summary


def _rows(names, *rows):
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


POSTS = _rows(
    "id agent_name submolt created_at title content score",
    ("p1", "Ann", "art", "2026-01-02T10:00:00Z", "Hello", 'Two lines,\nand a "quote"; café', 3),
    ("p2", "Bo", "art", "2026-01-02T11:00:00Z", "Hello", "", -2),
    ("p3", "Ann", "code", "2026-01-03T10:00:00Z", "Hello", "again", 1200),
    ("p4", "NA", "code", "2026-01-13T10:00:00Z", "Other", "null", 0),
)
COMMENTS = _rows(
    "id post_id parent_id agent_name created_at content score",
    ("c1", "p1", "", "Bo", "2026-01-02T12:00:00Z", "first", 1),
    ("c2", "p1", "c1", "Ann", "2026-01-02T13:00:00Z", "second", 2),
    ("c3", "p1", "c2", "007", "2026-01-02T14:00:00Z", "third", 0),
    ("c4", "p3", "", "Ann", "2026-01-03T11:00:00Z", "my own", 0),
    ("c5", "p3", "", "007", "2026-01-04T11:00:00Z", "last", 5),
)


def save_csv(name, rows, *, encoding="utf-8", above="", after_each="", **dialect):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", newline="", encoding=encoding) as file:
        file.write(above)
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        for row in [{name: name for name in rows[0]}, *rows]:
            writer.writerow(row)
            file.write(after_each)
    return name


def save(posts=POSTS, comments=COMMENTS, folder="log", **options):
    save_csv(f"{folder}/posts.csv", posts, **options)
    save_csv(f"{folder}/comments.csv", comments, **options)
    return folder


def changed(rows, drop=(), **columns):
    """Each keyword is a column, computed from the row as it was."""
    return [
        {name: cell for name, cell in row.items() if name not in drop}
        | {name: make(row) for name, make in columns.items()}
        for row in rows
    ]


def threads():
    def item(row):
        return {
            "id": row["id"],
            "content": row["content"] or None,
            "upvotes": row["score"] + 2,
            "downvotes": 2,
            "created_at": row["created_at"],
            "author": {"id": f"u-{row['agent_name']}", "name": row["agent_name"], "karma": len(row["content"])},
        }

    def under(post, parent):
        rows = [row for row in COMMENTS if (row["post_id"], row["parent_id"]) == (post, parent)]
        return [item(row) | {"parent_id": parent or None, "replies": under(post, row["id"])} for row in rows]

    return [
        {
            "post": item(row) | {"title": row["title"], "submolt": {"name": row["submolt"]}},
            "comments": under(row["id"], ""),
        }
        for row in POSTS
    ]


def save_threads(documents, folder="crawl"):
    Path(folder, "posts").mkdir(parents=True)
    for number, document in enumerate(documents):
        Path(folder, "posts", f"{number}.json").write_text(json.dumps(document))
    return folder


def assert_same(log, clean):
    pd.testing.assert_frame_equal(log.interactions, clean.interactions)
    pd.testing.assert_frame_equal(log.states, clean.states)
    for name in ("posts", "comments"):
        expected = getattr(clean.platform, name)
        pd.testing.assert_frame_equal(getattr(log.platform, name)[expected.columns], expected)
    assert summary(log.platform) == summary(clean.platform)
