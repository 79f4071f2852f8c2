"""Labels that the user brings, as columns of the posts and comments."""

from collections.abc import Mapping
from typing import Any, get_args

import pandas as pd

from careb.analysis.text.judge import Emotion, Sentiment
from careb.core.errors import InputError, unknown
from careb.logs.log import Platform
from careb.tables.cells import MISSING, folded

CHOICES: dict[str, tuple[Any, ...]] = {
    "sentiment": get_args(Sentiment),
    "emotion": get_args(Emotion),
    "conflict": (True, False),
}
_SPELLINGS: dict[str, dict[str, Any]] = {
    "sentiment": {"pos": "positive", "neu": "neutral", "neg": "negative"},
    "emotion": {},
    "conflict": dict.fromkeys(("yes", "y", "t", "1", "1.0", "1,0"), True)
    | dict.fromkeys(("no", "n", "f", "0", "0.0", "0,0"), False),
}


def read_labels(platform: Platform, columns: Mapping[str, str]) -> pd.DataFrame:
    """A row for each post and then each comment, and a column for each label given. An empty cell is missing."""
    tables = [
        {folded(str(name)).replace("_", ""): table[name] for name in table} | {"": pd.Series([None] * len(table))}
        for table in (platform.posts, platform.comments)
    ]
    found = {}
    for label, column in columns.items():
        if label not in CHOICES:
            raise unknown("label", label, CHOICES)
        key = folded(str(column)).replace("_", "")
        if not key or not any(key in table for table in tables):
            raise unknown("column of labels", column, map(str, [*platform.posts, *platform.comments]))
        cells = [cell for table in tables for cell in table.get(key, table[""]).tolist()]
        found[label] = pd.Series(_read(label, column, cells), dtype=object)
    return pd.DataFrame(found)


def _read(label: str, column: str, cells: list[Any]) -> list[Any]:
    known = {str(choice).casefold(): choice for choice in CHOICES[label]} | _SPELLINGS[label]
    words = [str(cell).strip().casefold() for cell in cells]
    for word in dict.fromkeys(words):
        if word not in known and word not in MISSING and word != "<na>":
            allowed = ", ".join(str(choice).casefold() for choice in CHOICES[label])
            raise InputError(f"The column {column!r} holds {word[:40]!r}. For {label}, use {allowed} or an empty cell.")
    return [known.get(word) for word in words]
