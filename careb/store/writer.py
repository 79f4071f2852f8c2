"""Writes a run file: one transaction a round, and one for each entry of the journal."""

import json
import os
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlite_utils import Database

from careb.core.errors import InputError, Paused
from careb.store.connections import close, fold_log, open_to_write
from careb.store.format import JOURNALS, ROWS, CallRow, InquiryRow, RoundRows, migrate
from careb.store.reader import RunFile

OnCall = Callable[[CallRow], None]
"""Is shown each entry of the journal before its reply is used."""


@contextmanager
def exclusive(path: Path, fix: str = "Wait for it, or choose another --out") -> Iterator[None]:
    """Be the only writer of a run file or study. The system frees the lock if the process dies."""
    lock_file = _lock_of(path)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, timeout=0.2)  # `is_being_written` may hold it for an instant.
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing {path}, or a stream of it is open. {fix}.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


def is_being_written(path: Path) -> bool:
    """Whether a living process has it as its own. One that was killed leaves the lock's file, but not the lock."""
    try:
        if _lock_of(path).exists():
            with FileLock(_lock_of(path), timeout=0):
                return False
    except Timeout:
        return True
    except OSError:
        return False
    return False


def _lock_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.lock")  # One lock, whatever link the file is reached by.


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which then takes the place of `path`. A reader or a crash never sees half of either."""
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(b"")
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | Path | RunFile) -> None:
    """A file or a run is copied without being held in memory."""
    with replacing(path) as partial:
        if isinstance(content, RunFile):
            content.copy_to(partial)
        elif isinstance(content, Path):
            shutil.copyfile(content, partial)
        else:
            partial.write_bytes(content)


def remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(os.path.realpath(path) + suffix).unlink(missing_ok=True)


class RunWriter:
    """Safe to share between threads. `meta` starts a new run; without it, the one at `path` or in `memory` goes on."""

    def __init__(
        self,
        path: Path | None,
        meta: Mapping[str, Any] | None,
        on_call: OnCall | None = None,
        journal: str = "calls",
        memory: sqlite3.Connection | None = None,
    ) -> None:
        self._journal = journal
        self._on_call = on_call
        self._lock = threading.Lock()
        self._path = path
        self._statuses: list[tuple[Any, ...]] = []
        connection = memory or sqlite3.connect(":memory:", check_same_thread=False)
        self._db = Database(connection, execute_plugins=False)
        if meta is not None:
            migrate(self._db)
            self.set(**meta)
        if path is not None:
            with closing(connection), self._storage():
                if meta is not None:
                    remove(path)
                    write_whole(path.resolve(), connection.serialize())
                self._db = Database(open_to_write(path), execute_plugins=False)
                migrate(self._db)
        self._db.conn.isolation_level = None
        self.file = RunFile(path or connection)

    def set(self, **meta: Any) -> None:
        with self._transaction() as connection:
            self._save_statuses(connection)
            rows = [(key, json.dumps(value)) for key, value in meta.items()]
            connection.executemany("INSERT OR REPLACE INTO meta (key, value) VALUES (?, ?)", rows)

    def set_derived(self, derived: Mapping[str, str]) -> None:
        with self._transaction() as connection:
            connection.execute("DELETE FROM derived")
            connection.executemany(_insert("derived", ("name", "value")), derived.items())

    def add_round(self, rows: RoundRows, digest: str) -> None:
        with self._transaction() as connection:
            self._save_statuses(connection)
            for table, kind in ROWS.items():
                connection.executemany(_insert(table, kind._fields), getattr(rows, table))
            connection.execute(_insert("rounds", ("round", "digest")), (rows.number, digest))
        if self._path is not None:  # So that a copy of the main file alone holds every finished round.
            with self._lock, self._storage():
                fold_log(self._db.conn)

    def add_inquiries(self, rows: Sequence[InquiryRow]) -> None:
        with self._transaction() as connection:
            self._save_statuses(connection)
            connection.executemany("DELETE FROM inquiries WHERE key = ?", [row[:1] for row in rows])
            connection.executemany(_insert("inquiries", InquiryRow._fields), rows)

    def add_call(self, call: CallRow, journal: str | None = None) -> None:
        # One statement is its own transaction, and lets other threads in once where three would thrice.
        with self._lock, self._storage():
            self._db.conn.execute(_ADD_CALL[journal or self._journal], call)
        if self._on_call:
            self._on_call(call)

    def set_status(self, call: CallRow, status: str, problem: str) -> None:
        """It waits for the round's transaction. Should it be lost, the reply is simply read again."""
        with self._lock:
            self._statuses.append((status, problem, *call[:5]))

    def close(self) -> None:
        if self._path is not None:
            with self._lock:
                close(self._db.conn, self._path)

    def _save_statuses(self, connection: sqlite3.Connection) -> None:
        where = "round = ? AND batch = ? AND agent = ? AND step = ? AND attempt = ?"
        connection.executemany(f"UPDATE {self._journal} SET status = ?, problem = ? WHERE {where}", self._statuses)
        self._statuses.clear()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._storage(), self._db.atomic():
            yield self._db.conn

    @contextmanager
    def _storage(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN) or isinstance(error, PermissionError):
                raise InputError(f"Cannot write {self._path}: {error}. Make it writable, or use a copy.") from None
            fix = "Close it in other programs" if code == sqlite3.SQLITE_BUSY else "Free some disk space"
            raise Paused(f"Cannot write {self._path}: {error}. {fix}.") from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path} is damaged ({error}). Restore it from a copy, or run it anew.") from None


def _insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


_ADD_CALL = {journal: _insert(journal, CallRow._fields) for journal in JOURNALS}
