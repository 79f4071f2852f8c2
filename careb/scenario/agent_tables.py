"""Agents from a table with a row for each."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.scenario.definition import MAX_AGENTS
from careb.scenario.files import nearby
from careb.tables.cells import folded
from careb.tables.reading import Table, read_table

_FIELDS = ("name", "group", "persona", "model", "without", "ties")
_TOTALS = ("total", "totals", "grand_total", "sum", "average", "mean")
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


def load_agents(source: str | os.PathLike[str] | pd.DataFrame) -> list[Agent]:
    """The agents of a CSV file, an xlsx workbook or a DataFrame, one for each row.

    The column `name` is required. `group`, `persona`, `model`, `without` ("empathy, ethics") and `ties` ("Bo: 4; Chen:
    2") fill the fields of those names, and any other column is a trait. A heading with a dot gives one entry of a dict,
    as in `skills.A`, `persona.age` or `ties.Bo`. An empty cell gives nothing.

    Args:
        source: A DataFrame, or the path of a file. A scenario file may name one that lies beside it.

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
    columns = _columns(table)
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
        agents.append(agent)
    if not agents:
        raise InputError(f"{table.name} has no agents. Add a row for each below the header.")
    last = agents[-1]
    if table.separator and folded(last.name).rstrip(":") in _TOTALS and not (last.group or last.persona):
        raise InputError(
            f"{table.name}, {seen[last.name]}: {last.name!r} looks like a row of totals. "
            "Remove it, or move it up if it is an agent."
        )
    return agents


def _columns(table: Table) -> list[Column]:
    columns: dict[tuple[str, str], Column] = {}
    for at, heading in enumerate(table.headings):
        name, _, key = unicodedata.normalize("NFC", heading).partition(".")
        name, key = folded(name), " ".join(key.split())
        # Other keys name agents or resources, whose case counts.
        column = Column(name, key.lower() if name == "persona" else key)
        if (column.name, column.key) in columns:
            raise InputError(f"{table.name} has two columns named {heading!r}. Rename or remove one.")
        typed = not column.is_field or (column.name == "ties" and column.key)
        column.cells = table.values(at) if typed else table.cells(at)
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
    return folded(str(column.cells[row]).partition(".")[0]) == column.name


def _ties(text: str) -> dict[str, int]:
    pairs = _TIE.findall(text)
    if _TIE.sub("", text).strip():
        raise InputError(f"ties is {text!r:.60}. Write names with levels from 1 to 5, as in 'Bo: 4; Chen: 2'.")
    ties = {name: int(level) for name, level in pairs}
    if len(ties) < len(pairs):
        raise InputError(f"ties is {text!r:.60}, which names someone twice. Keep one level for each.")
    return ties
