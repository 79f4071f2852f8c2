"""JSON and JSON Lines: Moltbook's nested threads, and flat records."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from careb.core.errors import InputError
from careb.core.sheets import encoding_of
from careb.logs.columns import role_by_name
from careb.logs.sources import peek

MAX_NESTING = 300
_HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
Record = dict[str, Any]


class Records:
    """Gathers records over all files, because a crawl has a file for each thread and a table for each would be slow."""

    def __init__(self, dropped: Counter[str]) -> None:
        self.dropped = dropped
        self.rows: defaultdict[str, list[Record]] = defaultdict(list)
        self.first_file: dict[str, str] = {}

    def add(self, name: str, stream: IO[bytes]) -> None:
        try:
            for document in self._documents(name, peek(stream, -1)):
                for record in document if isinstance(document, list) else [document]:
                    self._add(name, record)
        except RecursionError:
            raise _too_deep(name) from None

    def tables(self) -> Iterator[tuple[str, pd.DataFrame]]:
        while self.rows:
            key, rows = self.rows.popitem()
            # As objects, or a gap would turn long integer ids into floats.
            frame = pd.DataFrame(rows, dtype=object)
            name = self.first_file[key]
            yield name if key in (name, role_by_name(name)) else f"{name}/{key}", frame

    def _documents(self, name: str, data: bytes) -> Iterator[Any]:
        text = data.decode(encoding_of(data), errors="replace")
        try:
            yield _loads(text)
            return
        except ValueError as error:
            fault = error
        lines = [line for line in text.replace("\r", "\n").split("\n") if line.strip()]
        for number, line in enumerate(lines):
            try:
                yield _loads(line)
            except ValueError:
                if number == 0:
                    raise InputError(f"{name} is not valid JSON: {fault}. Correct it or remove it.") from None
                self.dropped["lines that are not JSON"] += 1

    def _add(self, name: str, record: Any) -> None:
        if not isinstance(record, dict):
            self.dropped["JSON values that are not objects"] += 1
            return
        post = record.get("post") if "id" not in record else None
        if isinstance(post, dict):
            self._thread(name, post, record.get("comments"))
        elif "id" in record and "title" in record and isinstance(record.get("comments"), list):
            self._thread(name, record, None)
        elif "id" not in record and (
            lists := [key for key in ("posts", "comments", "agents") if isinstance(record.get(key), list)]
        ):
            for key in lists:
                if key == "comments":
                    self._comments(name, record[key], record.get("post_id"))
                for item in record[key] if key != "comments" else []:
                    if key == "posts" and isinstance(item, dict):
                        self._thread(name, item, None)
                    elif isinstance(item, dict):
                        self._keep(name, key, _flat(item))
        elif record.get("success") is False:
            self.dropped["failed downloads"] += 1
        elif isinstance(record.get("agent"), dict) and "id" not in record:
            self._keep(name, "agents", _flat(record["agent"]))
        elif isinstance(record.get("replies"), list) and "post_id" in record:
            self._comments(name, [record], None)
        else:
            self._keep(name, role_by_name(name) or name, _flat(record))

    def _thread(self, name: str, post: Record, comments: Any) -> None:
        row = _flat(post)
        nested = row.pop("comments") if isinstance(row.get("comments"), list) else None
        self._keep(name, "posts", row)
        self._comments(name, comments or nested, post.get("id"))

    def _comments(self, name: str, comments: Any, post: Any) -> None:
        stack: list[tuple[Any, Any, int]] = [(comment, None, 0) for comment in _listed(comments)]
        while stack:
            comment, parent, depth = stack.pop()
            if depth > MAX_NESTING:
                raise _too_deep(name)
            if not isinstance(comment, dict):
                self.dropped["JSON values that are not objects"] += 1
                continue
            row = _flat(comment)
            for key, known in (("post_id", post), ("parent_id", parent)):
                if row.get(key) in (None, ""):
                    row[key] = known
            stack += [(reply, row.get("id"), depth + 1) for reply in _listed(row.pop("replies", None))]
            self._keep(name, "comments", row)

    def _keep(self, name: str, key: str, row: Record) -> None:
        self.first_file.setdefault(key, name)
        self.rows[key].append(row)


def _flat(record: Record) -> Record:
    """author{name} becomes author_name."""
    row = {}
    for key, value in record.items():
        if isinstance(value, dict):
            row.update({f"{key}_{inner}": cell for inner, cell in value.items()})
        else:
            row[key] = value
    return row


def _listed(value: Any) -> list[Any]:
    """Last first, so that a stack gives them back in order."""
    return value[::-1] if isinstance(value, list) else []


def _loads(text: str) -> Any:
    document = json.loads(text, strict=False)
    if not _HALF_PAIR.search(text):
        return document
    # An emoji cut in half leaves a character that no file or table can store.
    mended, count = _SURROGATE.subn("\ufffd", json.dumps(document, ensure_ascii=False))
    return json.loads(mended) if count else document


def _too_deep(name: str) -> InputError:
    return InputError(
        f"{name} nests more than {MAX_NESTING} levels deep, the limit for JSON. "
        "Give the comments as a flat table with parent_id, which may be of any depth."
    )
