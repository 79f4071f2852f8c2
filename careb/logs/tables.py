"""The tables of a log, from files of any format, under our column names and with cells of the right types."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from careb.core.errors import InputError, missing_extra
from careb.core.sheets import folded, position
from careb.logs.cells import Floats, histories, labels, numbers, texts
from careb.logs.columns import NAMES, Columns
from careb.logs.delimited import head_of, read_rows, shape_of
from careb.logs.records import Records
from careb.logs.sources import files_in, peek
from careb.logs.times import AmbiguousDates, Times

_LABELS = ("id", "post_id", "parent_id", "agent", "agent_id", "community", "source", "target", "kind")
_PROSE = ("title", "text", "persona")


@dataclass
class _Table:
    name: str
    names: list[str]
    load: Callable[[], pd.DataFrame]
    separator: str = ","


def read_tables(path: Path, columns: Columns, times: Times, dropped: Counter[str]) -> dict[str, list[pd.DataFrame]]:
    """By role. `karma` holds the agents' histories as agent, agent_id, time and value."""
    found: dict[str, list[pd.DataFrame]] = {role: [] for role in (*NAMES, "karma")}
    waiting, unused = [], []
    for table in _tables(path, columns, dropped):
        role = columns.role(table.name, table.names)
        if role is None or columns.missing(role, table.names):
            unused.append((table, role))
            continue
        convert = partial(_converted, table, table.load(), role, columns, times)
        try:
            _file(found, convert())
        except AmbiguousDates:
            waiting.append(convert)
    for convert in waiting:
        _file(found, convert())
    for table, role in unused:
        # Beside a readable table of posts, one such as post_tags is something else. Alone, it is the one meant.
        near = role and len(columns.missing(role, table.names)) == 1
        if role in ("posts", "comments") and (near or not found[role]):
            raise columns.lacking(table.name, role, table.names)
    if unused and not any(found.values()):
        table = unused[0][0]
        role = min(("edges", "comments"), key=lambda role: len(columns.missing(role, table.names)))
        hint = "If it holds posts, comments or agents, put that word in its name."
        raise InputError(f"{columns.lacking(table.name, role, table.names)} {hint}")
    dropped["tables that are not part of a log"] += len(unused)
    if columns.seen:
        columns.check_given(columns.seen)
    return found


def _file(found: dict[str, list[pd.DataFrame]], frames: dict[str, pd.DataFrame]) -> None:
    for role, frame in frames.items():
        if len(frame):
            found[role].append(frame)


def _tables(path: Path, columns: Columns, dropped: Counter[str]) -> Iterator[_Table]:
    """Formats are told by content, since people name files freely."""
    records = Records(dropped)
    for name, stream in files_in(path):
        magic = peek(stream, 16)
        if magic.startswith(b"PAR1"):
            yield _stored(name, _parquet(name, stream))
        elif magic == b"SQLite format 3\x00":
            yield from _sqlite(name, stream)
        elif not (head := head_of(stream)).strip():
            continue
        elif head[:1000].count("\x00") > len(head[:1000]) / 20:
            raise InputError(f"{name} is not text, Parquet or SQLite. Save it as CSV in UTF-8.")
        elif head.lstrip().startswith("{") or head.lstrip("[ \t\r\n")[:1] in ("{", "]", ""):
            records.add(name, stream)
        else:
            shape = shape_of(head, columns.score)
            yield _Table(name, shape.names, partial(read_rows, name, stream, shape, dropped), shape.separator)
    for name, frame in records.tables():
        yield _stored(name, frame)


def _stored(name: str, frame: pd.DataFrame) -> _Table:
    return _Table(name, [folded(str(column)) for column in frame.columns], lambda: frame)


def _parquet(name: str, stream: IO[bytes]) -> pd.DataFrame:
    try:
        arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise missing_extra("parquet", f"Reading {name}") from None
    try:
        table = parquet.ParquetFile(stream).read().flatten()
        table = table.rename_columns([column.replace(".", "_") for column in table.column_names])
        return table.to_pandas(integer_object_nulls=True, ignore_metadata=True)
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is damaged or cut short: {error}") from None


def _sqlite(name: str, stream: IO[bytes]) -> Iterator[_Table]:
    def load(query: str) -> pd.DataFrame:
        try:
            rows = database.execute(query)
            return pd.DataFrame(rows.fetchall(), columns=[column[0] for column in rows.description], dtype=object)
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the database {name}: {error}.") from None

    on_disk = getattr(stream, "name", None)
    address = f"{Path(on_disk).resolve().as_uri()}?mode=ro" if on_disk else ":memory:"
    with closing(sqlite3.connect(address, uri=True)) as database:
        if not on_disk:
            content = bytearray(peek(stream, -1))
            content[18:20] = b"\x01\x01"  # A database in memory cannot be in write-ahead mode.
            database.deserialize(content)
        database.text_factory = lambda text: text.decode(errors="replace")
        # Views and virtual tables would run the file's own SQL.
        stored = "select name from sqlite_master where type = 'table' and rootpage > 0 and name not like 'sqlite_%'"
        for table in load(stored)["name"]:
            query = 'select * from "{}"'.format(table.replace('"', '""'))
            names = [folded(column) for column in load(f"{query} limit 0").columns]
            yield _Table(f"table {table} of the database", names, partial(load, query))


def _converted(table: _Table, raw: pd.DataFrame, role: str, columns: Columns, times: Times) -> dict[str, pd.DataFrame]:
    match = columns.match(role, table.names)
    given = {ours: raw.iloc[:, position(table.names, theirs)] for ours, theirs in match.items()}
    where = {ours: f"{table.name}, column {theirs}" for ours, theirs in match.items()}
    cells: dict[str, Any] = {ours: labels(given[ours]) for ours in _LABELS if ours in given}
    cells |= {ours: texts(given[ours]) for ours in _PROSE if ours in given}
    if "time" in given:
        elapsed = role == "edges" and match["time"] not in ("date", "datetime", "created_at")
        cells["time"] = times.read(given["time"], where["time"], table.separator, elapsed=elapsed)
        cells["score"] = _scores(given, where, table.separator, times)
    if "weight" in given:
        cells["weight"] = numbers(given["weight"], where["weight"], table.separator)
    if role == "edges" and table.names[:3] == ["t", "i", "j"]:
        _check_order(table.name, cells["time"], cells["target"])
    if role in ("posts", "comments"):
        taken = {"", "depth", *NAMES[role], *match.values()}
        cells |= {name: raw.iloc[:, at].infer_objects() for at, name in enumerate(table.names) if name not in taken}
    frames = {role: pd.DataFrame(cells, copy=False)}
    if "karma_history" in given:
        history = histories(given["karma_history"], where["karma_history"], _karma)
        karma = frames[role].filter(["agent", "agent_id"]).iloc[history["row"]].reset_index(drop=True)
        frames["karma"] = karma.assign(time=times.read(history["time"], where["karma_history"]), value=history["value"])
    return frames


def _scores(given: dict[str, pd.Series], where: dict[str, str], separator: str, times: Times) -> Floats:
    """Each row's score, else its upvotes less its downvotes, else the latest of its history."""

    def column(name: str) -> Floats:
        if name not in given:
            return np.full(len(given["time"]), np.nan)
        return numbers(given[name], where[name], separator, counts=True)

    scores = column("score")
    if np.isnan(scores).any():
        up, down = column("upvotes"), column("downvotes")
        votes = np.where(np.isnan(up), -down, up - np.nan_to_num(down))
        scores = np.where(np.isnan(scores), votes, scores)
    if "votes_history" in given and np.isnan(scores).any():
        history = histories(given["votes_history"].where(np.isnan(scores)), where["votes_history"], _votes)
        history["time"] = times.read(history["time"], where["votes_history"])
        latest = history.sort_values("time", kind="stable", na_position="first").drop_duplicates("row", keep="last")
        scores[latest["row"]] = latest["value"]
    return scores


def _votes(entry: dict[str, Any]) -> float:
    return float(entry["upvotes"] or 0) - float(entry.get("downvotes") or 0)


def _karma(entry: dict[str, Any]) -> Any:
    return entry["karma" if "karma" in entry else "value"]


def _check_order(name: str, times: pd.Series, targets: pd.Series) -> None:
    """The other common order, i j t, would read without complaint and mean nothing."""
    stamped = targets.head(100).str.fullmatch(r"1\d{9}(?:\d{3}|\.\d+)?|\d{4}-\d\d-\d\d.*")
    if len(times) and stamped.all() and (times.head(100).dt.year < 1974).all():
        raise InputError(f"{name} seems to have its times last, not first. Add a first line: source target time")
