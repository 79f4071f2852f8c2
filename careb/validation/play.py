"""Reads a folder of human play. Its moves are checked as each game is played through; see `games`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from careb.core.errors import InputError, unknown
from careb.core.seeds import seed_for
from careb.runs.jobs import ScenarioSource
from careb.scenario.definition import Scenario, place_of, value_of
from careb.scenario.files import load_scenario
from careb.scenario.remaking import remade
from careb.tables.cells import folded
from careb.tables.reading import Table, read_table

MAX_DESIGNS = 10_000
_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".sav", ".zsav", ".dta"}
"""With those that `read_table` refuses, so that no table of moves is passed over in silence."""
_KEYS = ("game", "round", "player")


class Cell(NamedTuple):
    """Only the question tells whether "yes" or "1" is a word, a truth or a number, so both readings are kept."""

    written: Any
    value: Any


class Row(NamedTuple):
    """One row of a step's table."""

    where: str
    """Its file and its row, as an error begins."""
    cells: dict[str, Cell]
    """Those that are not empty, by folded heading, without game, round, player and turn."""


class Place(NamedTuple):
    """Where a decision stands in a game. `turn` counts the times that the step was asked of that player in a round."""

    round: int
    player: str
    step: str
    turn: int


class StepTable(NamedTuple):
    name: str
    columns: tuple[str, ...]


@dataclass
class Design:
    """A condition: its row of designs.csv, and the scenario with those settings."""

    name: str
    settings: dict[str, Any]
    scenario: Scenario

    def level(self, key: str) -> Any:
        """What a column of designs.csv stands at, also where its cell is empty. None if that cannot be told."""
        value = self.settings.get(key, self.scenario.arguments.get(key))
        if value is None:
            with suppress(KeyError):  # It is an argument of the scenario's function, at its default.
                value = value_of(self.scenario, key)
        return float(value) if isinstance(value, int | float) else value


@dataclass
class Game:
    """One group's game."""

    name: str
    design: Design
    source: str
    """The name of its folder."""
    tables: Mapping[str, StepTable]
    """The folder's tables of answers, by folded step."""
    metrics: dict[str, float] = field(default_factory=dict)
    """What games.csv says of it, by folded heading."""
    rounds: dict[int, dict[str, float]] = field(default_factory=dict)
    """What rounds.csv says of it."""
    moves: dict[Place, list[Row]] = field(default_factory=dict)
    """Empty for a game that serves free play alone."""
    answers: dict[Place, dict[str, Any]] = field(default_factory=dict)
    """A stored run has these in place of rows."""
    uncounted: set[Place] = field(default_factory=set)
    """Those of its answers that only stood in, and are nobody's behaviour."""
    seed: int | None = None
    """Its own seed, with which the world draws what it drew then."""


def fingerprint(game: Game) -> str:
    """Tells a game by its size and its answers, in a folder or as a run, however it is named or its design written."""
    given = [
        (place, column, cell.value)
        for place, rows in game.moves.items()
        for row in rows
        for column, cell in row.cells.items()
        if column != "target"
    ]
    for place, answer in game.answers.items():
        for name, value in answer.items():
            given += [(place, folded(name), one) for one in (value.values() if isinstance(value, dict) else [value])]
    answers = sorted((place.round, place.step, name, label(value).casefold()) for place, name, value in given if value)
    scenario = game.design.scenario
    return f"{seed_for(len(scenario.agents), scenario.rounds, answers) % 16**7:07x}"


@dataclass
class Play:
    """A folder of human play, with a scenario for each of its designs."""

    name: str
    designs: dict[str, Design]
    games: list[Game]
    metrics: dict[str, str]
    """The further columns of games.csv, each with the name of its file."""
    measures: dict[str, str]
    """Those of rounds.csv, likewise."""
    credit: str = ""


def read_play(
    folder: str | Path,
    scenario: ScenarioSource,
    settings: Mapping[str, Any] | None = None,
    without: Iterable[str] = (),
) -> Play:
    """`settings` and `without` hold in every design, as --set and --without give them."""
    folder = Path(folder)
    files = _files(folder)
    designs = _designs(files.pop("designs"), scenario, settings or {}, list(without))
    tables: dict[str, StepTable] = {}
    games, metrics = _games(files.pop("games"), designs, folder.resolve().name, tables)
    measures = _add_rounds(files.pop("rounds"), games) if "rounds" in files else {}
    for step, path in files.items():
        tables[step] = _add_moves(path, step, games)
    return Play(folder.resolve().name, designs, list(games.values()), metrics, measures)


def reference_play(source: ScenarioSource, settings: Mapping[str, Any]) -> Play:
    """The published results that a world declares, as if they had been read from a folder."""
    make = _maker(source, settings)
    world = make({}).world
    if (reference := world.reference) is None:
        raise InputError(
            f"{type(world).__name__} has no reference of its own. Give a folder of play with --people DIR."
        )
    designs = {name: Design(name, dict(own), make(own)) for name, own in reference.designs.items()}
    _refuse_overridden(designs, settings, f"the designs of {reference.name}")
    games = []
    for design, courses in reference.games.items():
        for name, course in courses.items():
            metrics = {folded(reference.measure): fmean(course)}
            rounds = {number: dict.fromkeys(metrics, value) for number, value in enumerate(course, 1)}
            games.append(Game(f"{name} {design}", designs[design], reference.name, {}, metrics, rounds))
    columns = {folded(reference.measure): f"{type(world).__name__}.reference"}
    return Play(reference.name, designs, games, columns, columns, reference.credit)


def _files(folder: Path) -> dict[str, Path]:
    """Its tables by folded name. A README and the like are no tables, and nor is a spreadsheet's lock file."""
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. Give the folder that holds designs.csv and games.csv.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and _SUFFIXES & {s.lower() for s in path.suffixes} and not path.name.startswith((".", "~$")):
            name = folded(path.name.partition(".")[0])
            if name in found:
                raise InputError(f"{folder} has both {found[name].name} and {path.name}. Keep one.")
            found[name] = path
    for name, columns in (("designs", "design, and a column for each setting"), ("games", "game and design")):
        if name not in found:
            raise InputError(f"{folder} has no {name}.csv. Add one, with the columns {columns}.")
    return found


def _designs(path: Path, source: ScenarioSource, fixed: Mapping[str, Any], without: list[str]) -> dict[str, Design]:
    table = read_table(path, ["design"])
    if not 0 < len(table.rows) <= MAX_DESIGNS:
        raise InputError(f"{table.name} has {len(table.rows):,} designs. Give it from 1 to {MAX_DESIGNS:,}.")
    make = _maker(source, fixed)
    columns = {table.headings[place].strip(): table.values(place) for place in _further(table, ["design"])}
    designs = {}
    for place, (row, name) in enumerate(_ids(table, "design", once=True)):
        settings = {key: values[place] for key, values in columns.items() if values[place] is not None}
        try:
            scenario = make(settings)
        except InputError as error:
            try:  # The headings may be written as "Group size".
                scenario = make(settings := {folded(key): value for key, value in settings.items()})
            except InputError:
                raise table.error(row, str(error)) from None
        designs[name] = Design(name, settings, scenario.without(*without) if without else scenario)
    _refuse_overridden(designs, fixed, table.name)
    return designs


def _refuse_overridden(designs: Mapping[str, Design], fixed: Mapping[str, Any], source: str) -> None:
    first = next(iter(designs.values())).scenario
    varied = {place_of(first, key) for key in {key for design in designs.values() for key in design.settings}}
    for key in fixed:
        if place_of(first, key) in varied:
            raise InputError(f"{key} is set, and is also given by {source}. Leave it to the designs.")


def with_settings(scenario: Scenario, settings: Mapping[str, Any]) -> Scenario:
    """A setting may be an argument of the file's function, such as the size of a group."""
    scenario, rest = remade(scenario, settings)
    return scenario.set(rest)


def _maker(source: ScenarioSource, fixed: Mapping[str, Any]) -> Callable[[Mapping[str, Any]], Scenario]:
    def make(settings: Mapping[str, Any]) -> Scenario:
        if isinstance(source, Scenario):
            return with_settings(source, {**fixed, **settings})
        return load_scenario(source, **{**fixed, **settings})

    if not isinstance(source, Scenario | str | Path):
        raise InputError(f"Give a Scenario, a built-in name or a Python file, not a {type(source).__name__}.")
    try:
        make({})  # So that a fault of the scenario's own is not laid to the table's first row.
    except InputError as error:
        if "() needs " not in str(error):  # The designs may give that argument.
            raise
    return make


def _games(
    path: Path, designs: Mapping[str, Design], source: str, tables: Mapping[str, StepTable]
) -> tuple[dict[str, Game], dict[str, str]]:
    table = read_table(path, ["game", "design"])
    if table.rows.empty:
        raise InputError(f"{table.name} lists no game. Add a row for each group that played.")
    games = {}
    rows = zip(_ids(table, "game", once=True), _ids(table, "design"), _numbers(table, ["game", "design"]), strict=True)
    for (row, name), (_, design), metrics in rows:
        if design not in designs:
            raise table.error(row, f"{unknown('design', design, designs)} Correct it, or add it to the designs.")
        games[name] = Game(name, designs[design], source, tables, metrics)
    return games, {table.names[place]: table.name for place in _further(table, ["game", "design"])}


def _add_rounds(path: Path, games: Mapping[str, Game]) -> dict[str, str]:
    table = read_table(path, ["game", "round"])
    rows = {}
    for (row, game, number), measures in zip(_rounds(table, games), _numbers(table, ["game", "round"]), strict=True):
        if number in game.rounds:
            raise table.error(row, f"Round {number} of game {game.name} is there twice. Remove one of the rows.")
        game.rounds[number], rows[game.name, number] = measures, row
    for game in games.values():
        if 0 < len(game.rounds) < game.design.scenario.rounds:
            missing = next(number for number in count(1) if number not in game.rounds)
            row = rows[game.name, min((number for number in game.rounds if number > missing), default=missing - 1)]
            raise table.error(row, f"Game {game.name} lacks round {missing}. Add it, with empty cells if need be.")
    return {table.names[place]: table.name for place in _further(table, ["game", "round"])}


def _add_moves(path: Path, step: str, games: Mapping[str, Game]) -> StepTable:
    table = read_table(path, _KEYS, ["target", "turn"])
    columns = {table.names[place]: _cells(table, place) for place in _further(table, [*_KEYS, "turn"])}
    turns = _counts(table, "turn") if table.has("turn") else [1] * len(table.rows)
    rows = zip(_rounds(table, games), _ids(table, "player"), turns, strict=True)
    for place, ((row, game, number), (_, player), turn) in enumerate(rows):
        cells = {name: column[place] for name, column in columns.items() if column[place].written is not None}
        found = Row(f"{table.name}, {table.place(row)}", cells)
        game.moves.setdefault(Place(number, player, step, turn), []).append(found)
    return StepTable(table.name, tuple(columns))


def _further(table: Table, keys: Sequence[str]) -> list[int]:
    """The places of the columns beside these."""
    for name, times in Counter(table.names).items():
        if times > 1:
            raise InputError(f"{table.name} has {times} columns headed {name!r}. Keep one.")
    return [place for place, name in enumerate(table.names) if name not in keys]


def _ids(table: Table, column: str, once: bool = False) -> Iterator[tuple[Any, str]]:
    """Each row with its label in this column."""
    seen: dict[str, Any] = {}
    for row, cell in zip(table.rows.index.tolist(), table.cells(table.names.index(column)), strict=True):
        if cell is None:
            raise table.error(row, f"The {column} is empty. Fill it in.")
        name = label(cell)
        if once and seen.setdefault(name, row) != row:
            raise table.error(
                row, f"The {column} {name!r} is also in {table.place(seen[name])}. Give each its own name."
            )
        yield row, name


def label(cell: Any) -> str:
    """An id as text. A column of whole numbers with gaps is often saved with ".0" on each."""
    text = str(cell)
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _rounds(table: Table, games: Mapping[str, Game]) -> Iterator[tuple[Any, Game, int]]:
    for (row, name), number in zip(_ids(table, "game"), _counts(table, "round"), strict=True):
        if name not in games:
            raise table.error(row, f"Unknown game {name!r}. Correct it, or add it to the table of games.")
        design = games[name].design
        if number > design.scenario.rounds:
            raise table.error(
                row,
                f"The round is {number}, and the design {design.name!r} has {design.scenario.rounds}. "
                "Correct it, or that design's rounds.",
            )
        yield row, games[name], number


def _counts(table: Table, column: str) -> list[int]:
    values = table.values(table.names.index(column))
    for row, value in zip(table.rows.index.tolist(), values, strict=True):
        if type(value) not in (int, float) or not 1 <= value < 1e9 or value % 1:
            shown = "empty" if value is None else f"{value!r:.60}"
            raise table.error(row, f"The {column} is {shown}. Give a whole number, counted from 1.")
    return [int(value) for value in values]


def _numbers(table: Table, keys: Sequence[str]) -> list[dict[str, float]]:
    """For each row, its further cells that are not empty."""
    found: list[dict[str, float]] = [{} for _ in range(len(table.rows))]
    for place in _further(table, keys):
        for numbers, row, value in zip(found, table.rows.index.tolist(), table.values(place), strict=True):
            if isinstance(value, int | float) and isfinite(value):
                numbers[table.names[place]] = float(value)
            elif value is not None and str(value).casefold() not in ("na", "nan"):
                problem = f"{table.headings[place]} is {value!r:.60}. Give a number, or take the column out."
                raise table.error(row, problem)
    return found


def _cells(table: Table, place: int) -> list[Cell]:
    written = values = table.cells(place)
    with suppress(InputError):  # Free text may be half numbers. Where a number is asked for, the cell is refused later.
        values = table.values(place)
    return list(map(Cell, written, values))
