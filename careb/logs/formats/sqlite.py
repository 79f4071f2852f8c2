"""The stored tables of an SQLite file. Views, virtual tables and computed columns would run the file's own SQL."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO

import pandas as pd

from careb.core.errors import InputError
from careb.logs.archives import peek
from careb.logs.sheets import folded
from careb.logs.table import Table

_TABLES = (
    "select name from sqlite_master"
    " where type = 'table' and rootpage > 0 and name not like 'sqlite_%' and sql not like 'create virtual%'"
)
_COMPUTED_ON_READING = 2


def sqlite_tables(name: str, stream: IO[bytes]) -> Iterator[Table]:
    def load(query: str) -> pd.DataFrame:
        try:
            rows = database.execute(query)
            return pd.DataFrame(rows.fetchall(), columns=[column[0] for column in rows.description], dtype=object)
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the database {name}: {error}.") from None

    on_disk = isinstance(stream, io.BufferedReader)
    address = f"{Path(stream.name).resolve().as_uri()}?mode=ro" if on_disk else ":memory:"
    with closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("pragma trusted_schema = off")
        if not on_disk:
            content = bytearray(peek(stream, -1))
            content[18:20] = b"\x01\x01"  # A database in memory cannot be in write-ahead mode.
            database.deserialize(content)
        database.text_factory = lambda text: text.decode(errors="replace")
        for table in load(_TABLES)["name"]:
            columns = load(f"pragma table_xinfo({_quoted(table)})")
            stored = columns["name"][columns["hidden"] != _COMPUTED_ON_READING].tolist()
            query = f"select {', '.join(map(_quoted, stored))} from {_quoted(table)} not indexed"
            yield Table(f"table {table} of the database", [folded(column) for column in stored], partial(load, query))


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
