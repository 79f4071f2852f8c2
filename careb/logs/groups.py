"""A file of two columns that puts agents in groups."""

from collections import Counter
from pathlib import Path

from careb.core.errors import InputError
from careb.logs.archives import files_in
from careb.logs.cells import filled, labels
from careb.logs.formats.delimited import SPACES, Shape, head_of, lines_of, read_rows, split
from careb.logs.formats.unknown import check_text
from careb.logs.sheets import SEPARATORS


def read_groups(path: Path, agents: set[str]) -> dict[str, str]:
    """The groups of those `agents` that it names. A header or a title names no agent, so it needs no rule."""
    groups: dict[str, str] = {}
    for name, stream in files_in(path):
        check_text(name, stream)
        lines = lines_of(head_of(stream))
        cells = {separator: [split(line, separator) for line in lines] for separator in (*SEPARATORS, SPACES)}
        separator = max(cells, key=lambda separator: _fit(cells[separator], separator))
        width = max([2, *map(len, cells[separator])])
        rows = read_rows(name, stream, Shape(separator, 0, [""] * width), Counter())
        columns = [labels(rows.iloc[:, at]) for at in range(width)]
        while len(columns) > 2 and not filled(columns[0]).any():  # A sheet's table need not start in column A.
            del columns[0]
        if columns[1].isin(agents).any() and not columns[0].isin(agents).any():
            columns = [columns[1], columns[0]]
        for row in zip(*columns, strict=True):
            agent, group = row[0], " ".join(row[1:] if separator == SPACES else row[1:2]).strip()
            if agent in agents and group and groups.setdefault(agent, group) != group:
                raise InputError(f"{name} puts {agent!r} in both {groups[agent]!r} and {group!r}. Keep one.")
    if not groups:
        raise InputError(
            f"{path} gives a group to none of the log's agents, such as {min(agents)!r}. "
            "It needs two columns: the agent and the group."
        )
    return groups


def _fit(rows: list[list[str]], separator: str) -> float:
    """Names may hold spaces, so spaces separate only where nothing else does."""
    return sum(len(row) >= 2 for row in rows) * (0.4 if separator == SPACES else 1)
