"""Parquet files."""

from importlib import import_module
from typing import IO

from careb.core.errors import InputError, missing_extra
from careb.logs.archives import random_access
from careb.logs.table import Table


def parquet_table(name: str, stream: IO[bytes]) -> Table:
    try:
        arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise missing_extra("parquet", f"Reading {name}") from None
    try:
        table = parquet.ParquetFile(random_access(stream)).read().flatten()
        table = table.rename_columns([column.replace(".", "_") for column in table.column_names])
        return Table.of(name, table.to_pandas(integer_object_nulls=True, ignore_metadata=True))
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is damaged or cut short: {error}") from None
