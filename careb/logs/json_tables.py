"""JSON and JSON Lines as tables. Lines are read one at a time, so that a dump is never held whole."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from careb.core.errors import InputError
from careb.logs.columns import role_by_name
from careb.logs.platforms import NOT_OBJECTS, JsonObject, convokit_rows, flat, moltbook_rows, reddit_rows, too_deep
from careb.tables.files import File
from careb.tables.reading import Table

LAYOUTS = (moltbook_rows, convokit_rows, reddit_rows)
MAX_FIELDS = 2_000
_BATCH, _SAMPLE = 20_000, 1 << 22
_HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_COMMENTS = re.compile(r"(?:\s*+(?://|#)[^\r\n]*+)*+\s*+")
_JSON = re.compile(r"\{|\[[\s\[]*+(?:[{\]]|$)")


def is_json(file: File) -> bool:
    return bool(_JSON.match(_COMMENTS.sub("", file.head, count=1)))


class JsonTables:
    """Gathers records over all files, because a crawl has a file for each thread and a table for each would be slow."""

    def __init__(self, dropped: Counter[str]) -> None:
        self.dropped = dropped
        self.rows: defaultdict[str, list[JsonObject]] = defaultdict(list)
        self.frames: defaultdict[str, list[pd.DataFrame]] = defaultdict(list)
        self.fields: defaultdict[str, set[str]] = defaultdict(set)
        self.first_file: dict[str, str] = {}

    def add(self, file: File) -> None:
        name, own_key = file.name, role_by_name(file.name) or file.name
        try:
            with file.open(_SAMPLE, errors="replace") as text:
                for document in self._documents(name, text):
                    for record in document if isinstance(document, list) else [document]:
                        for key, row in self._rows(name, record):
                            self._keep(name, key or own_key, row)
        except RecursionError:
            raise too_deep(name) from None

    def tables(self) -> Iterator[Table]:
        for key, name in reversed(self.first_file.items()):
            self._pack(key)
            frame = pd.concat(self.frames.pop(key), ignore_index=True)
            yield Table.of(name if key in (name, role_by_name(name)) else f"{name}/{key}", frame)

    def _documents(self, name: str, text: IO[str]) -> Iterator[Any]:
        """A first line that is whole JSON makes the file JSON Lines."""
        lines = (line for line in text if not line.isspace() and not line.lstrip().startswith(("//", "#")))
        first = next(lines, "[]")
        try:
            document = _loads(first)
        except ValueError:
            try:
                document = _loads(first + text.read())
            except ValueError as fault:
                raise InputError(f"{name} is not valid JSON: {fault}. Correct it or remove it.") from None
        yield document
        for line in lines:
            try:
                yield _loads(line)
            except ValueError:
                self.dropped["lines that are not JSON"] += 1

    def _rows(self, name: str, record: Any) -> list[tuple[str, JsonObject]]:
        if not isinstance(record, dict):
            self.dropped[NOT_OBJECTS] += 1
            return []
        for layout in LAYOUTS:
            if (rows := layout(name, record, self.dropped)) is not None:
                return rows
        return [("", flat(record))]

    def _keep(self, name: str, key: str, row: JsonObject) -> None:
        self.first_file.setdefault(key, name)
        self.rows[key].append(row)
        self.fields[key].update(row)
        # Records that each bring new fields would make a table whose size is the square of their number.
        if len(self.fields[key]) > MAX_FIELDS and len(self.rows[key]) > 1:
            raise InputError(f"{name} has over {MAX_FIELDS:,} different fields. Keep only those of the log.")
        if len(self.rows[key]) == _BATCH:
            self._pack(key)

    def _pack(self, key: str) -> None:
        """A table takes far less memory than its records. As objects, or a gap would turn long ids into floats."""
        if rows := self.rows.pop(key, None):
            self.frames[key].append(pd.DataFrame(rows, dtype=object))


def _loads(text: str) -> Any:
    document = json.loads(text, strict=False)
    if not _HALF_PAIR.search(text):
        return document
    # An emoji cut in half leaves a character that no file or table can store.
    mended, count = _SURROGATE.subn("\ufffd", json.dumps(document, ensure_ascii=False))
    return json.loads(mended) if count else document
