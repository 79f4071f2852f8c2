"""Agents from a table with a row for each."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.agent import Agent, SourceTable, from_table
from careb.core.errors import InputError, unknown
from careb.scenario.definition import MAX_AGENTS
from careb.scenario.files import nearby
from careb.scenario.respondents import WEIGHT
from careb.scenario.surveys import read_weights
from careb.tables.cells import MISSING, folded
from careb.tables.reading import Table, read_table

_FIELDS = ("name", "group", "persona", "model", "without", "ties")
_NO_GROUP = MISSING - {"na"}  # Na is a surname, and the reader has settled whether NA is a gap.
_ENTRY = re.compile(r"((?:persona|ties)\s*)\.(.+)|([^\W\d][\w -]*)\.( ?[^\s.?]+|[^\s.?][^.?]*)", re.IGNORECASE)
"""A heading such as skills.A. Other dots, as in "2. Your trade (e.g. baker)", are only punctuation."""
_TIE = re.compile(r"\s*([^:=;]+?)\s*[:=]\s*(\d{1,9})\s*(?:[;,\n]|$)")


@dataclass
class Column:
    """The heading `skills.A` has the name "skills" and the key "A"."""

    name: str
    key: str
    cells: Sequence[Any] = ()

    @property
    def is_field(self) -> bool:
        return self.name in ("persona", "ties") or (self.name in _FIELDS and not self.key)


def load_agents(
    source: str | os.PathLike[str] | pd.DataFrame, *, keep: str | Iterable[str] = (), ignore: str | Iterable[str] = ()
) -> list[Agent]:
    """The agents of a CSV file, an xlsx workbook or a DataFrame, one for each row.

    The column `name` is required. `group`, `persona`, `model`, `without` ("empathy, ethics") and `ties` ("Bo: 4; Chen:
    2") fill the fields of those names, and any other column is a trait. A heading with a dot gives one entry of a dict,
    as in `skills.A`, `persona.age` or `ties.Bo`. An empty cell gives nothing. A run is refused if nothing in it reads
    one of the traits. For a survey's respondents, see `load_survey`.

    In a file, a trait's column holds numbers if all its cells are numbers. There `40%` is 0.4, and `NA` or `-` is a
    gap. A column of true and false, or of yes and no, holds booleans. Any other column is text, and so is one with a
    code such as `012`. A word in a column that is at least half numbers is refused, and so is a number such as `1,500`
    that could be read in two ways. A DataFrame keeps its own types, apart from dates, which become text.

    Of a workbook, the sheet with the column `name` is read. After a heading's dot, the name of an agent or a resource
    keeps its case.

    Args:
        source: A DataFrame, or the path of a file. A scenario file may name one that lies beside it.
        keep: The columns that are traits for your analysis, and that nothing in a run has to read.
        ignore: The columns to leave out.

    Example:
        >>> import pandas as pd
        >>> an, bo = careb.load_agents(pd.DataFrame({"Name": ["An", "Bo"], "ties": ["Bo: 4", ""], "bias": [0.4, None]}))
        >>> an.ties, an.traits, bo.traits
        ({'Bo': 4}, {'bias': 0.4}, {})
    """
    if isinstance(source, str | os.PathLike):
        source = nearby(Path(source).expanduser())
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"Agents load from the path of a CSV file or a DataFrame, not from a {type(source).__name__}.")
    table = read_table(source, ["name"], _FIELDS)
    if len(table.rows) > MAX_AGENTS:
        raise InputError(f"{table.name} has {len(table.rows):,} rows. A scenario holds up to {MAX_AGENTS:,} agents.")
    kept, columns = _named(table, keep), _columns(table, _named(table, ignore))
    traits = (column.name for column in columns if not column.is_field and column.name not in ("traits", WEIGHT))
    origin = SourceTable(
        table.name, tuple(name for name in dict.fromkeys(traits) if not any(name == k for k, _ in kept))
    )
    agents: list[Agent] = []
    seen: dict[str, str] = {}
    groups: dict[str, str] = {}
    for at, row in enumerate(table.rows.index.tolist()):
        if all(column.cells[at] is None for column in columns):
            continue
        try:
            agent = _agent(columns, at)
        except InputError as error:
            raise table.error(row, str(error)) from None
        if agent.name in seen:
            raise table.error(row, f"{agent.name!r} is also at {seen[agent.name]}. Give each agent a name of its own.")
        if agent.group and (spelt := groups.setdefault(folded(agent.group), agent.group)) != agent.group:
            raise table.error(row, f"the group {agent.group!r} is {spelt!r} in an earlier row. Spell it one way.")
        seen[agent.name] = table.place(row)
        agents.append(from_table(agent, origin))
    if not agents:
        raise InputError(f"{table.name} has no agents. Add a row for each below the header.")
    return agents


def _split(heading: str) -> tuple[str, str]:
    """A heading's name and key."""
    heading = unicodedata.normalize("NFC", heading).strip()
    name, key = filter(None, entry.groups()) if (entry := _ENTRY.fullmatch(heading)) else (heading, "")
    name, key = folded(name), " ".join(key.split())
    return name, key.lower() if name == "persona" else key  # Other keys name agents or resources, whose case counts.


def _named(table: Table, headings: str | Iterable[str]) -> set[tuple[str, str]]:
    """The columns that these mean. `skills` means `skills.A` too."""
    columns, found = set(map(_split, table.headings)), set[tuple[str, str]]()
    for heading in [headings] if isinstance(headings, str) else headings:
        meant = {(name, key) for name, key in columns if _split(str(heading)) in ((name, key), (name, ""))}
        if not meant:
            raise unknown(f"column of {table.name}:", heading, table.headings)
        found |= meant
    return found


def _columns(table: Table, ignored: set[tuple[str, str]]) -> list[Column]:
    columns: dict[tuple[str, str], Column] = {}
    for at, heading in enumerate(table.headings):
        column = Column(*_split(heading))
        if (column.name, column.key) in ignored:
            continue
        if (column.name, column.key) in columns:
            raise InputError(f"{table.name} has two columns named {heading!r}. Rename or remove one.")
        typed = not column.is_field or (column.name == "ties" and column.key)
        column.cells = table.values(at) if typed else table.cells(at)
        if column.name == WEIGHT:
            column.cells = read_weights(table, at)
        elif table.separator and (column.name, column.key) == ("group", ""):
            column.cells = [None if str(cell).casefold() in _NO_GROUP else cell for cell in column.cells]
        columns[column.name, column.key] = column
    return list(columns.values())


def _agent(columns: list[Column], row: int) -> Agent:
    fields: dict[str, Any] = {}
    traits: dict[str, Any] = {}
    filled = [column for column in columns if column.cells[row] is not None]
    whole = {(column.name, column.is_field) for column in filled if not column.key}
    for column in filled:
        values = fields if column.is_field else traits
        if not column.key:
            values[column.name] = column.cells[row]
        elif (column.name, column.is_field) in whole:
            raise InputError(f"both {column.name} and {column.name}.{column.key} are filled. Empty one of them.")
        else:
            values.setdefault(column.name, {})[column.key] = column.cells[row]

    if "name" not in fields:
        raise InputError("the name is empty. Give one, or remove the row.")
    if folded(str(fields["name"])) == "name" and all(_is_heading(column, row) for column in filled):
        raise InputError("this row repeats the header. Remove it.")
    for field in ("name", "group"):
        if isinstance(fields.get(field), int | float):
            fields[field] = str(fields[field])
    if isinstance(fields.get("without"), str):
        fields["without"] = re.findall(r"[^\s,;]+", fields["without"])
    if isinstance(fields.get("ties"), str):
        fields["ties"] = _ties(fields["ties"])
    if isinstance(traits.get("traits"), Mapping):
        traits = {**traits.pop("traits"), **traits}
    return Agent(**fields, traits=traits)


def _is_heading(column: Column, row: int) -> bool:
    return _split(str(column.cells[row]))[0] == column.name


def _ties(text: str) -> dict[str, int]:
    pairs = _TIE.findall(text)
    if _TIE.sub("", text).strip():
        raise InputError(f"ties is {text!r:.60}. Write names with levels from 1 to 5, as in 'Bo: 4; Chen: 2'.")
    ties = {name: int(level) for name, level in pairs}
    if len(ties) < len(pairs):
        raise InputError(f"ties is {text!r:.60}, which names someone twice. Keep one level for each.")
    return ties
