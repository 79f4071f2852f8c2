"""Reads a run file. It holds no connection between queries, so it never stands in a writer's way."""

import errno
import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from careb.core.errors import InputError
from careb.core.version import is_later
from careb.store.connections import has_foreign_log, log_of, open_to_read
from careb.store.format import (
    ADDED_TABLES,
    ADDED_TO_CALLS,
    APPLICATION_ID,
    FORMAT,
    JOURNALS,
    ROWS,
    Address,
    CallRow,
    InquiryRow,
    Meta,
    RoundRows,
)

_TABLES = {"meta", "rounds", "calls", *ROWS} - {*ADDED_TABLES}
_KINDS = ROWS | dict.fromkeys(JOURNALS, CallRow) | {"inquiries": InquiryRow}
_META = {"careb": str, "seed": int, "stages": list, "status": str, "message": str}
_SCENARIO = {"name": str, "world": dict, "agents": list, "rounds": int, "modules": list, "off": list}
CHECKED_BYTES = 200_000_000
"""Up to this size every page is checked on opening. In a larger file, damage shows when it is read."""


class RunFile:
    """A run on disk, or in memory if given a connection."""

    def __init__(self, source: Path | sqlite3.Connection) -> None:
        self.path = source if isinstance(source, Path) else None
        self.memory = None if isinstance(source, Path) else source
        self._lock = threading.RLock()
        self._has_all_columns = False
        self._tables = set(_TABLES)
        if self.path is not None:
            self._check(self.path)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    def select(self, table: str, where: str = "1", parameters: Sequence[Any] = ()) -> list[Any]:
        """Rows as their named tuples, in the order they happened."""
        if not self.has_table(table) and table in ADDED_TABLES:
            return []
        kind = _KINDS[table]
        order = "round, batch, agent, attempt" if table in JOURNALS else "rowid"
        source = self.calls_table() if table == "calls" else table
        sql = f"SELECT {', '.join(kind._fields)} FROM {source} WHERE {where} ORDER BY {order}"
        rows = self.query(sql, parameters)
        for (column, hint), cells in zip(kind.__annotations__.items(), zip(*rows, strict=True), strict=False):
            if set(map(type, cells)).difference(get_args(hint) or [hint]):
                raise self.damaged(f"{table}.{column} holds a value of the wrong type")
        return list(map(kind._make, rows))

    def calls_table(self) -> str:
        """SQL for the table `calls`, with defaults for the columns that an older file lacks."""
        if self._has_all_columns:
            return "calls"
        present = {row[1] for row in self.query("PRAGMA table_info(calls)")}
        missing = [f"{default} AS {name}" for name, (_, default) in ADDED_TO_CALLS.items() if name not in present]
        self._has_all_columns = not missing
        return f"(SELECT rowid AS rowid, *, {', '.join(missing)} FROM calls)" if missing else "calls"

    def meta(self) -> Meta:
        return Meta(**{str(key): self.parse(value) for key, value in self.query("SELECT key, value FROM meta")})

    def derived(self, name: str) -> Any:
        """What one of the user's hooks gave, or None."""
        rows = self.query("SELECT value FROM derived WHERE name = ?", [name]) if self.has_table("derived") else []
        return self.parse(rows[0][0]) if rows else None

    def all_derived(self) -> dict[str, str]:
        return dict(self.query("SELECT name, value FROM derived")) if self.has_table("derived") else {}

    def has_table(self, name: str) -> bool:
        if name not in self._tables:  # A writer may have migrated the file since the last look.
            self._tables |= {table for (table,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")}
        return name in self._tables

    def digests(self) -> dict[int, str]:
        digests = dict(self.query("SELECT round, digest FROM rounds ORDER BY round"))
        if list(digests) != list(range(len(digests))) or not all(isinstance(d, str) for d in digests.values()):
            raise self.damaged("rounds are missing from it")
        return digests

    def round(self, number: int) -> RoundRows:
        return RoundRows(number, **{table: self.select(table, "round = ?", [number]) for table in ROWS})

    def calls(self, number: int, table: str = "calls") -> dict[Address, list[CallRow]]:
        """The journal of one round."""
        journal: dict[Address, list[CallRow]] = {}
        for call in self.select(table, "round = ?", [number]):
            journal.setdefault(Address(*call[:4]), []).append(call)
        return journal

    def parse(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError, RecursionError):
            raise self.damaged("it holds broken JSON") from None

    def damaged(self, why: object) -> InputError:
        return InputError(f"{self.path or 'The run'} is damaged ({why}). Restore it from a copy, or run it anew.")

    def release(self) -> str:
        """The release that last added to the run, and so can execute it."""
        made_by = self.meta().careb
        return "0.2.0" if made_by == "0.1.0" and self._format() > 1 else made_by  # 0.2.0 went on without noting that.

    def refuse_newer(self, action: str) -> None:
        """A later release may have stored what this one would overlook."""
        if self._is_newer():
            raise InputError(
                f"{self.path} is from careb {self.release():.20} (run format {self._format()}), which this careb can "
                f"show but not {action}. Upgrade careb."
            )

    def copy_to(self, path: Path) -> None:
        """Write the whole run to an empty file, even while it is being written, and without holding it in memory."""
        with self.connection() as connection:
            try:
                with closing(sqlite3.connect(path)) as copy:
                    copy.execute("PRAGMA journal_mode = OFF")
                    connection.backup(copy)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                    raise
                raise OSError(errno.EIO, str(error)) from None
        with path.open("r+b") as file:
            file.seek(18)
            file.write(b"\x01\x01")  # These header bytes would otherwise ask for a write-ahead log beside it.

    def __reduce__(self) -> tuple[Any, ...]:
        """A run on disk is pickled as its path. SQLite's own `serialize` would refuse one in memory of over 2 GiB."""
        if self.path is not None:
            return RunFile, (self.path.resolve(),)
        with TemporaryDirectory() as folder:
            self.copy_to(copy := Path(folder, "run"))
            return _in_memory, (copy.read_bytes(),)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        try:
            if self.memory is not None:
                with self._lock:
                    yield self.memory
            elif self.path is not None:
                with closing(open_to_read(self.path)) as connection:
                    yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> InputError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                return self._not_a_run()
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return InputError(f"Another program has locked {self.path}. Close it there, and try again.")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_IOERR | sqlite3.SQLITE_FULL:
                return InputError(f"Cannot read {self.path} ({error}). Check its permissions, and the disk's space.")
        return self.damaged(str(error)[:100])

    def _not_a_run(self) -> InputError:
        return InputError(f"{self.path} is not a careb run. Give a file that `careb run` wrote.")

    def _check(self, path: Path) -> None:
        try:
            size = path.stat().st_size
        except FileNotFoundError:
            raise InputError(f"There is no file {path}. Check the path, or make a run with `careb run`.") from None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if path.is_file() and has_foreign_log(path):
            raise InputError(
                f"{path} was replaced while {log_of(path).name}, the log of a run that was cut off, lay beside it. "
                "Move that log away, and try again."
            )
        # Asked through SQLite: closing a second handle on the file would drop this process's locks on it.
        if not path.is_file() or self.query("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise self._not_a_run()
        [(version,)] = self.query("PRAGMA user_version")
        if version <= FORMAT:
            self._check_contents(size)
        elif not self._understands_newer(size):
            raise InputError(f"{path} is in run format {version}, and this careb reads up to {FORMAT}. Upgrade careb.")

    def _understands_newer(self, size: int) -> bool:
        """A later format is readable if it still has all that this one has, and does not itself say otherwise."""
        try:
            self._check_contents(size)
            for table in ("calls", *ROWS):
                self.select(table, "0")
        except InputError:
            return False
        return self.meta().get("readable_from", 1) in range(1, FORMAT + 1)

    def _check_contents(self, size: int) -> None:
        objects = self.query("SELECT name, type FROM sqlite_master")
        if missing := _TABLES - {name for name, kind in objects if kind == "table"}:
            raise self.damaged(f"it lacks the table {min(missing)}")
        if any(kind == "trigger" for _, kind in objects):
            raise self.damaged("it holds a trigger, which careb never writes")
        if size <= CHECKED_BYTES and self.query("PRAGMA quick_check(1)") != [("ok",)]:
            raise self.damaged("some of its pages are corrupt")
        meta = self.meta()
        if wrong := [key for key, kind in _META.items() if not isinstance(meta.get(key), kind)]:
            raise self.damaged(f"it lacks its {wrong[0]}")
        if not meta["stages"] or not all(map(_is_stage, meta["stages"])) or meta["stages"][0]["from"] != 1:
            raise self.damaged("its scenario is incomplete")
        if not self._is_newer():  # A later release may let a run end early, or go on.
            self._check_rounds(meta)

    def _format(self) -> int:
        version: int = self.query("PRAGMA user_version")[0][0]
        return version

    def _is_newer(self) -> bool:
        return self._format() > FORMAT or is_later(self.release())

    def _check_rounds(self, meta: Meta) -> None:
        """The rounds are read after the status, so a run that finishes meanwhile is not taken for a damaged one."""
        done, planned = max(self.digests(), default=0), meta["stages"][0]["scenario"]["rounds"]
        if meta["status"] not in ("complete", "paused", "failed"):
            raise self.damaged("it lacks its status")
        cut_short = done < planned and not self.select("turnover", "round = ? AND kind = 'end'", [done])
        if done > planned or (meta["status"] == "complete" and cut_short):
            raise self.damaged(f"it calls itself {meta['status']}, and holds {done} of its {planned} rounds")


def _in_memory(data: bytes) -> RunFile:
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    with TemporaryDirectory() as folder:
        (path := Path(folder, "run")).write_bytes(data)
        with closing(sqlite3.connect(path)) as stored:
            stored.backup(connection)
    return RunFile(connection)


def _is_stage(stage: Any) -> bool:
    match stage:
        case {"from": int(), "scenario": dict() as scenario}:
            return all(isinstance(scenario.get(key), kind) for key, kind in _SCENARIO.items())
    return False
