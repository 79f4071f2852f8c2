"""File formats: from bytes to tables. They are told by content, since people name files freely."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from careb.logs.archives import files_in, peek
from careb.logs.columns import Columns
from careb.logs.formats.delimited import delimited_table, head_of
from careb.logs.formats.json_records import Records
from careb.logs.formats.parquet import parquet_table
from careb.logs.formats.sqlite import sqlite_tables
from careb.logs.formats.unknown import check_text
from careb.logs.formats.xml_graphs import graph_tables
from careb.logs.table import Table

_COMMENTS = re.compile(r"(?:\s*+(?://|#)[^\r\n]*+)*+\s*+")
_JSON = re.compile(r"\{|\[[\s\[]*+(?:[{\]]|$)")
_XML = re.compile(r"\s*<(?:[?!]|(?:\w+:)?(?:graphml|gexf|html)\b)", re.IGNORECASE)


def tables_in(path: Path, columns: Columns, dropped: Counter[str]) -> Iterator[Table]:
    records = Records(dropped)
    for name, stream in files_in(path):
        magic = peek(stream, 16)
        if magic.startswith(b"PAR1"):
            yield parquet_table(name, stream)
        elif magic == b"SQLite format 3\x00":
            yield from sqlite_tables(name, stream)
        elif (head := head_of(stream)).strip():
            check_text(name, stream)
            if _XML.match(head):
                yield from graph_tables(name, stream)
            elif _JSON.match(_COMMENTS.sub("", head, count=1)):
                records.add(name, stream)
            else:
                yield delimited_table(name, stream, columns.score, dropped)
    yield from records.tables()
