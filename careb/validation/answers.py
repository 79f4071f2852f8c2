"""Turns the rows of a game into answers to the world's questions, and refuses a row that answers none."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import inf, isfinite
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.ask import Ask
from careb.core.errors import InputError, unknown
from careb.core.schema import Schema, is_multiple, schema_of
from careb.engine.played import as_played
from careb.tables.cells import folded
from careb.tables.reading import YES_OR_NO
from careb.validation.play import Cell, Game, Place, Row, StepTable, label


class Scale(NamedTuple):
    """What a scored value can be: one of `choices` if there are any, and within the bounds if it is a number."""

    is_number: bool
    low: float = -inf
    high: float = inf
    choices: tuple[Any, ...] = ()

    @property
    def span(self) -> float | None:
        """The range of a number that has both bounds."""
        return self.high - self.low if isfinite(self.high - self.low) else None


class Field(NamedTuple):
    """One field of an answer, as this question has it."""

    name: str
    column: str
    schema: Schema
    """Of its value or, if it is keyed, of each entry."""
    keys: tuple[str, ...] | None
    scale: Scale | None
    """None for what is not scored: free text, lists, and a value that leaves no choice."""


def fields_of(ask: Ask) -> tuple[Field, ...]:
    return _fields(ask.answer, *((name, tuple(options)) for name, options in ask.options.items()))


@lru_cache(maxsize=4096)
def _fields(answer: type[BaseModel], *options: tuple[str, tuple[Any, ...]]) -> tuple[Field, ...]:
    found = []
    for key, node in schema_of(answer, dict(options))["properties"].items():
        name, keys, schema = node.get("title", key), None, node
        if node.get("keyed") and "positional" not in node:
            keys, schema = tuple(node["properties"]), next(iter(node["properties"].values()), {"type": "null"})
        found.append(Field(name, folded(name), schema, keys, _scale(schema)))
    return tuple(found)


def _scale(schema: Schema) -> Scale | None:
    if (choices := _choices(schema)) is not None:
        if len(choices) < 2:
            return None
        if all(type(choice) in (int, float) for choice in choices):
            return Scale(True, min(choices), max(choices), tuple(sorted(choices)))
        return Scale(False, choices=tuple(sorted(choices, key=repr)))
    low, high = schema.get("minimum", -inf), schema.get("maximum", inf)
    return Scale(True, low, high) if schema.get("type") in ("integer", "number") and low < high else None


def _choices(schema: Schema) -> list[Any] | None:
    if "anyOf" in schema:
        branches = list(map(_choices, schema["anyOf"]))
        return None if None in branches else [choice for branch in branches for choice in branch or ()]
    of_types: dict[str, list[Any]] = {"boolean": [False, True], "null": [None]}
    return list(schema["enum"]) if "enum" in schema else of_types.get(schema["type"])


def is_text(schema: Schema) -> bool:
    """Whether it is free text, or that or None."""
    branches = [branch for branch in schema.get("anyOf", [schema]) if branch.get("type") != "null"]
    return bool(branches) and all(b.get("type") == "string" and not b.keys() & {"enum", "format"} for b in branches)


class Answers:
    """Hands out one game's answers as they are asked for. `finish` refuses the rows that were not."""

    def __init__(self, game: Game, agents: Sequence[str], names: Mapping[str, str] | None = None) -> None:
        self.game, self._agents = game, agents
        self.names = dict(names or _names(game, agents))
        """By a player's label in the tables, the agent who stands for it."""
        self.labels = {name: player for player, name in self.names.items()}
        self.unsettled = [] if names else _with_roles(game, agents)
        """The ids whose agents are only a guess, until the world asks for one of their answers."""
        self._left = dict(game.moves)
        self._turns: Counter[tuple[int, str, str]] = Counter()
        self._steps: set[str] = set()

    def take(self, ask: Ask, number: int) -> tuple[Place, BaseModel]:
        step = folded(ask.phase)
        if self.unsettled:
            self._settle(ask.agent, number, step)
        player = self.labels.get(ask.agent, ask.agent)
        self._steps.add(step)
        self._turns[number, player, step] += 1
        place = Place(number, player, step, self._turns[number, player, step])
        if place in self.game.answers:
            return place, as_played(ask, self.game.answers[place])
        rows, fields = self._left.pop(place, []), fields_of(ask)
        self._check(place, fields, rows)
        given = {
            field.name: (self._single if field.keys is None else self._keyed)(field, place, rows) for field in fields
        }
        try:
            return place, as_played(ask, given)
        except InputError as error:
            where = rows[0].where if rows else f"Game {self.game.name}, round {number}"
            raise InputError(f"{where}: {error} Correct the answer, or the design.") from None

    def _settle(self, agent: str, number: int, step: str) -> None:
        """An agent who is asked for the first time stands for the first free id that has such an answer."""
        names = {player: name for player, name in self.names.items() if player not in self.unsettled}
        fitting = [player for player in self.unsettled if Place(number, player, step, 1) in self._left]
        if fitting and agent not in names.values():
            names[fitting[0]] = agent
            self.unsettled.remove(fitting[0])
            free = [name for name in self._agents if name not in names.values()]
            self.names = names | dict(zip(self.unsettled, free, strict=False))
            self.labels = {name: player for player, name in self.names.items()}

    def finish(self) -> None:
        for place, rows in self._left.items():
            game = f"game {self.game.name} (design {self.game.design.name!r})"
            if place.step not in self._steps:
                problem = f"{unknown(f'step of {game}:', place.step, sorted(self._steps))} Rename or remove the file"
            else:
                turn = f" in turn {place.turn}" * (place.turn > 1)
                problem = f"In {game}, round {place.round} asks no {place.step} of player {place.player}{turn}. "
                problem += "Remove the row"
            # A keyed table may spell out its zeros, also for a design that lacks the step.
            if not all("target" in row.cells and not _entries(row) for row in rows):
                raise InputError(f"{rows[0].where}: {problem}, or correct the design.")

    def _check(self, place: Place, fields: Sequence[Field], rows: Sequence[Row]) -> None:
        table, columns = self.game.tables.get(place.step), [field.column for field in fields]
        if table is None:
            if needed := [field.name for field in fields if not is_text(field.schema)]:
                others = ", ".join(one.name for step, one in self.game.tables.items() if step not in self._steps)
                raise InputError(
                    f"Game {self.game.name} has the step {place.step!r}, and {self.game.source} has no table of its "
                    f"answers. Add {place.step}.csv, with the columns game, round, player and {', '.join(needed)}"
                    + (f"; or rename one of these: {others}." if others else ".")
                )
            return
        keyed = any(field.keys is not None for field in fields)
        for row in rows:
            for column in row.cells.keys() - {*columns, *["target"] * keyed}:
                if not keyed or column in _entries(row):
                    problem = unknown(f"field of {place.step} in design {self.game.design.name!r}:", column, columns)
                    raise InputError(f"{row.where}: {problem} Rename or remove the column, or correct the design.")
        if len(rows) > 1 and not keyed:
            raise InputError(
                f"{rows[1].where}: Player {place.player} has answered in round {place.round} of game {self.game.name} "
                f"already, in {_row(rows[0])}. Remove one of them or, if the step is asked again within a round, "
                "number them in a column turn."
            )

    def _single(self, field: Field, place: Place, rows: Sequence[Row]) -> Any:
        filled = [row for row in rows if field.column in row.cells]
        for row in filled[1:]:
            if row.cells[field.column] != filled[0].cells[field.column]:
                raise InputError(f"{row.where}: {field.name} is not what {_row(filled[0])} says. Make them agree.")
        if filled:
            return self._value(field, filled[0])
        if any(branch.get("type") == "null" for branch in field.schema.get("anyOf", ())) and (
            rows or is_text(field.schema)
        ):
            return None
        if is_text(field.schema):
            return ""
        if len(choices := _choices(field.schema) or []) == 1:
            return choices[0]
        table = self._table_of(field, place)
        if rows:
            raise InputError(f"{rows[0].where}: {field.name} is empty. Fill it in.")
        raise InputError(
            f"{table.name} has no row for player {place.player} in round {place.round} of game {self.game.name}"
            f"{self._nearest(place)}. Add it, or take out all of that game's moves, so that it serves free play alone."
        )

    def _nearest(self, place: Place) -> str:
        earlier = [other for other in self.game.moves if other[1:3] == place[1:3] and other.round <= place.round]
        return f", to follow {_row(self.game.moves[max(earlier)][0])}" if earlier else ""

    def _table_of(self, field: Field, place: Place) -> StepTable:
        table = self.game.tables[place.step]
        if field.column not in table.columns:
            raise InputError(f"{table.name} has no column headed {field.name!r}, which {place.step} asks for. Add it.")
        return table

    def _keyed(self, field: Field, place: Place, rows: Sequence[Row]) -> dict[str, Any]:
        assert field.keys is not None
        if is_text(field.schema) and not any(field.column in row.cells for row in rows):
            return dict.fromkeys(field.keys, "")
        self._table_of(field, place)
        given: dict[str, Row] = {}
        absent = "" if is_text(field.schema) else 0
        for row in rows:
            if row.cells.keys() == {"target"} and absent == 0 and self._key(row, field) in field.keys:
                raise InputError(f"{row.where}: {field.name} is empty. Fill it in, or remove the row if it was 0.")
            if field.column not in row.cells:
                continue
            if "target" not in row.cells:
                raise InputError(f"{row.where}: {field.name} needs a target. Say at whom it is aimed in that column.")
            target, key = label(row.cells["target"].written), self._key(row, field)
            if key not in field.keys:
                if field.column not in _entries(row) and target in self.names:
                    continue
                known = [self.labels.get(one, one) for one in field.keys]
                raise InputError(f"{row.where}: {unknown(f'target of {field.name}:', target, known)}")
            if key in given:
                raise InputError(f"{row.where}: The target {target} is also in {_row(given[key])}. Remove one of them.")
            given[key] = row
        return {key: self._value(field, given[key]) if key in given else absent for key in field.keys}

    def _key(self, row: Row, field: Field) -> str:
        target = label(row.cells["target"].written)
        return self.names[target] if self.names.get(target) in (field.keys or ()) else target

    def _value(self, field: Field, row: Row) -> Any:
        cell, branches = row.cells[field.column], field.schema.get("anyOf", [field.schema])
        for branch in branches:
            for value in _readings(cell, branch, self.names):
                return value
        wanted = " or ".join(_wanted(branch, self.labels) for branch in branches)
        raise InputError(
            f"{row.where}: {field.name} is {cell.written!r:.60}, and the design {self.game.design.name!r} allows "
            f"{wanted}. Correct the answer, or the design."
        )


def _readings(cell: Cell, schema: Schema, names: Mapping[str, str]) -> list[Any]:
    """The values of this schema that the cell can mean, the likeliest first."""
    text, value = label(cell.written), cell.value
    if isinstance(value, str) and schema.get("type") != "string":  # Its column also holds what is no number.
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = YES_OR_NO.get(value.casefold())
    if (choices := _choices(schema)) is not None:
        words = [choice for choice in choices if isinstance(choice, str)]
        return [
            *(word for word in words if word == names.get(text)),
            *(word for word in words if word == text),
            *(word for word in words if word.casefold() == text.casefold()),
            *(choice for choice in choices if choice == value and value is not None),
        ]
    if schema["type"] == "string":
        return [str(cell.written)]
    if schema["type"] in ("array", "object"):
        return [value] if isinstance(value, list | dict) else []
    if not isinstance(value, int | float) or not schema.get("minimum", -inf) <= value <= schema.get("maximum", inf):
        return []
    step = schema.get("multipleOf", 1 if schema["type"] == "integer" else None)
    if not isfinite(value) or (step and not is_multiple(value + 0, step)):
        return []
    return [int(value) if schema["type"] == "integer" else float(value)]


def _wanted(schema: Schema, labels: Mapping[str, str]) -> str:
    if (choices := _choices(schema)) is not None:
        return ", ".join("an empty cell" if one is None else str(labels.get(one, one)) for one in choices[:50])
    if schema["type"] in ("array", "object"):
        return f"a JSON {schema['type']}"
    words = {"minimum": "from", "maximum": "up to", "multipleOf": "in steps of"}
    bounds = [f"{word} {schema[key]:g}" for key, word in words.items() if key in schema]
    return " ".join(["a whole number" if schema["type"] == "integer" else "a number", *bounds])


def _entries(row: Row) -> list[str]:
    """The columns in which a keyed row says anything, since an entry with no row is 0 too."""
    return [column for column, cell in row.cells.items() if column != "target" and cell.value not in (0, None)]


def _row(row: Row) -> str:
    return row.where.rpartition(", ")[2]


def _with_roles(game: Game, agents: Sequence[str]) -> list[str]:
    """The ids, if they are the table's own and answer at different steps. Their order then tells no roles."""
    asked: dict[str, set[tuple[int, str]]] = {place.player: set() for place in game.moves}
    if asked.keys() <= {*agents, *map(str, range(1, len(agents) + 1))} or len(asked) > len(agents):
        return []
    for place, rows in game.moves.items():
        if "target" not in rows[0].cells:
            asked[place.player].add((place.round, place.step))
    return list(asked) if len(set(map(frozenset, asked.values()))) > 1 else []


def _names(game: Game, agents: Sequence[str]) -> dict[str, str]:
    """Players are the agents' names, or their numbers from 1, or else any ids in the order in which they appear."""
    rows = Counter(place.player for place in game.moves)
    numbers = {str(number): name for number, name in enumerate(agents, 1)}
    if rows.keys() <= set(agents):
        return {name: name for name in agents}
    if rows.keys() <= numbers.keys():
        return numbers
    if len(rows) <= len(agents):
        return dict(zip(rows, agents, strict=False))
    if rows.keys() >= set(agents):  # The others may join later.
        return {name: name for name in rows}
    stranger = min(reversed(rows), key=lambda player: (player in numbers, rows[player]))
    where = next(found[0].where for place, found in game.moves.items() if place.player == stranger)
    raise InputError(
        f"{where}: Unknown player {stranger!r}. Game {game.name} would have {len(rows)} players with it, and the "
        f"design {game.design.name!r} has {len(agents)}. Correct the player, or the design."
    )
