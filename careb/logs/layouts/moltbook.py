"""Moltbook's API, and any JSON like it: posts with their comments and replies nested inside."""

from collections import Counter
from typing import Any

from careb.logs.records import MAX_NESTING, NOT_OBJECTS, Record, Rows, flat, too_deep


def rows(name: str, record: Record, dropped: Counter[str]) -> Rows | None:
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


def _page(name: str, page: Record, dropped: Counter[str]) -> Rows:
    found: Rows = []
    for post in _objects(page.get("posts"), dropped):
        found += _thread(name, post, None, dropped)
    found += _comments(name, page.get("comments"), page.get("post_id"), dropped)
    return found + [("agents", flat(agent)) for agent in _objects(page.get("agents"), dropped)]


def _thread(name: str, post: Record, comments: Any, dropped: Counter[str]) -> Rows:
    row = flat(post)
    nested = row.pop("comments") if isinstance(row.get("comments"), list) else None
    return [("posts", row), *_comments(name, comments or nested, post.get("id"), dropped)]


def _comments(name: str, comments: Any, post: Any, dropped: Counter[str]) -> Rows:
    found: Rows = []
    # Last first, so that the stack gives them back in order.
    stack: list[tuple[Record, Any, int]] = [(comment, None, 0) for comment in _objects(comments, dropped)[::-1]]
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


def _objects(value: Any, dropped: Counter[str]) -> list[Record]:
    items = value if isinstance(value, list) else []
    objects = [item for item in items if isinstance(item, dict)]
    dropped[NOT_OBJECTS] += len(items) - len(objects)
    return objects
