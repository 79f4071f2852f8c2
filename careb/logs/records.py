"""What the readers of JSON share."""

from typing import Any

from careb.core.errors import InputError

MAX_NESTING = 300
NOT_OBJECTS = "JSON values that are not objects"
Record = dict[str, Any]
Rows = list[tuple[str, Record]]
"""Flat rows, each with the name of its table. An empty name is the file's own table."""


def flat(record: Record) -> Record:
    """author{name} becomes author_name."""
    row = {}
    for key, value in record.items():
        if isinstance(value, dict):
            row.update({f"{key}_{inner}": cell for inner, cell in value.items()})
        else:
            row[key] = value
    return row


def too_deep(name: str) -> InputError:
    return InputError(
        f"{name} nests more than {MAX_NESTING} levels deep, the limit for JSON. "
        "Give the comments as a flat table with parent_id, which may be of any depth."
    )
