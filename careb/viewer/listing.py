"""The list of a folder's runs: what each is, how far it got, and which is a fork of which."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from careb.core.errors import InputError
from careb.engine.job import UNFINISHED
from careb.metrics.tables import Tables
from careb.runs.summary import origin_line
from careb.store.connections import open_to_read
from careb.store.reader import RunFile
from careb.store.writer import is_being_written


class Glance(NamedTuple):
    """What a run's file says of it, without its contents."""

    shown: dict[str, Any]
    id: str | None = None
    parent: dict[str, Any] | None = None


def progress(tables: Tables, path: Path) -> dict[str, Any]:
    """A file cannot tell whether it is being written or was cut off, but its lock can."""
    status, message = tables.meta.status, tables.meta.message
    if status != "complete" and is_being_written(path):
        status, message = "running", ""
    elif message == UNFINISHED:
        status, message = "cut off", "Its process ended before the run did."
    return {"status": status, "message": message, "rounds": tables.rounds, "planned": tables.planned_rounds}


def glance(path: Path) -> Glance:
    """Read without checking the whole file, which is too slow for a folder of many runs."""
    try:
        with closing(open_to_read(path)) as connection:
            tables = Tables(RunFile(connection))
            shown = progress(tables, path) | {"origin": origin_line(tables)}
            parent = tables.meta.get("parent")
            return Glance(shown, tables.meta.get("id"), parent and parent | {"at": int(parent["at"])})
    except (sqlite3.Error, InputError, OSError, KeyError, TypeError, ValueError, AttributeError):
        return Glance({"status": "unreadable", "message": "Open it to see why."})


def fork_of(run: Glance, others: Mapping[str, Glance], files: Mapping[str, Path]) -> dict[str, Any] | None:
    """Where a fork began, and its parent if that is among the others. Only its id tells, since runs share digests."""
    if not run.parent:
        return None
    id, name = run.parent.get("id"), run.parent.get("name")
    copies = [other for other in others if id and others[other].id == id]
    parent = min(copies, key=lambda other: files[other].name != name, default=None)
    return {"at": run.parent["at"], "known": bool(id), "name": name, "parent": parent}
