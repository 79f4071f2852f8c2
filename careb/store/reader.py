"""Reads a run file. It holds no connection between queries, so it never stands in a writer's way."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.store.format import APPLICATION_ID, FORMAT, ROWS, Address, CallRow, RoundRows

_TABLES = {"meta", "rounds", "calls", *ROWS}
_META = {"careb": str, "seed": int, "stages": list, "status": str, "message": str}


class RunFile:
    """A run on disk, or in memory if given a connection."""

    def __init__(self, source: Path | sqlite3.Connection) -> None:
        self.path = source if isinstance(source, Path) else None
        self._memory = None if isinstance(source, Path) else source
        self._lock = threading.RLock()
        if self.path is not None:
            self._check(self.path)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    def select(self, table: str, where: str = "1", parameters: Sequence[Any] = ()) -> list[Any]:
        """Rows as their named tuples, in the order they happened."""
        kind = CallRow if table == "calls" else ROWS[table]
        order = "round, batch, agent, attempt" if table == "calls" else "rowid"
        sql = f"SELECT {', '.join(kind._fields)} FROM {table} WHERE {where} ORDER BY {order}"
        return list(map(kind._make, self.query(sql, parameters)))

    def meta(self) -> dict[str, Any]:
        return {key: self.parse(value) for key, value in self.query("SELECT key, value FROM meta")}

    def digests(self) -> dict[int, str]:
        return dict(self.query("SELECT round, digest FROM rounds ORDER BY round"))

    def round(self, number: int) -> RoundRows:
        return RoundRows(number, **{table: self.select(table, "round = ?", [number]) for table in ROWS})

    def calls(self, number: int) -> dict[Address, list[CallRow]]:
        """The journal of one round."""
        journal: dict[Address, list[CallRow]] = {}
        for call in self.select("calls", "round = ?", [number]):
            journal.setdefault(Address(*call[:4]), []).append(call)
        return journal

    def parse(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError, RecursionError):
            raise self.damaged("it holds broken JSON") from None

    def damaged(self, why: object) -> InputError:
        return InputError(f"{self.path or 'The run'} is damaged ({why}). Restore it from a copy, or run it anew.")

    def serialize(self) -> bytes:
        """The whole run as the bytes of one file, even while it is being written."""
        with self.connection() as connection, closing(sqlite3.connect(":memory:")) as copy:
            connection.backup(copy)
            data = bytearray(copy.serialize())
        data[18:20] = b"\x01\x01"  # These header bytes would otherwise ask for a write-ahead log beside it.
        return bytes(data)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._memory is not None:
                with self._lock:
                    yield self._memory
            elif self.path is not None:
                uri = f"{self.path.resolve().as_uri()}?mode=ro"
                with closing(sqlite3.connect(uri, uri=True, timeout=30)) as connection:
                    connection.execute("PRAGMA trusted_schema = OFF")
                    yield connection
        except sqlite3.Error as error:
            raise self.damaged(error) from None

    def _check(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the path, or make a run with `careb run`.")
        not_a_run = InputError(f"{path} is not a careb run. Give a file that `careb run` wrote.")
        if not path.is_file():
            raise not_a_run
        # Asked through SQLite: closing a second handle on the file would drop this process's locks on it.
        try:
            [(application,)], [(version,)] = self.query("PRAGMA application_id"), self.query("PRAGMA user_version")
        except InputError as error:
            raise (not_a_run if "not a database" in str(error) else error) from None
        if application != APPLICATION_ID:
            raise not_a_run
        if version > FORMAT:
            raise InputError(f"{path} is in run format {version}, and this careb reads up to {FORMAT}. Upgrade careb.")
        objects = self.query("SELECT name, type FROM sqlite_master")
        if missing := _TABLES - {name for name, kind in objects if kind == "table"}:
            raise self.damaged(f"it lacks the table {min(missing)}")
        if any(kind == "trigger" for _, kind in objects):
            raise self.damaged("it holds a trigger, which careb never writes")
        meta = self.meta()
        if wrong := [key for key, kind in _META.items() if not isinstance(meta.get(key), kind)]:
            raise self.damaged(f"it lacks its {wrong[0]}")
