"""Records, in one pass, all that formulas read at people's decisions, so that a search need not run the engine."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from careb.core.errors import InputError
from careb.core.formula import SLIP, Chance, Floats, Reader, check_chances, evaluate, nearest, shares_of_types
from careb.core.module import Module
from careb.core.settings import Settings
from careb.scenario.definition import Scenario
from careb.validation.games import Decision, play_through
from careb.validation.moves import Move, MoveLog, Scores
from careb.validation.play import Game
from careb.validation.scores import brier_score, ranked_probability_score

Places = NDArray[np.intp]
_CELLS_AT_ONCE = 2_000_000


class Use(NamedTuple):
    """One formula, at one field of one step."""

    step: str
    field: str
    function: str
    prefix: str
    """What the names of its settings begin with: "MODULE.", or nothing for the world's."""


class Entry(NamedTuple):
    """One decision."""

    move: Move
    values: tuple[Any, ...]
    names: tuple[str, ...]
    cues: Floats
    """A row for each key, and a column for each name."""


class Recorded(NamedTuple):
    """One game."""

    game: str
    moves: list[Move]
    entries: dict[Use, list[Entry]]
    code: dict[Use, tuple[Chance, type[Settings]]]


def record(game: Game, scenario: Scenario, seed: int) -> Recorded:
    log, found = MoveLog(), Recorded(game.name, [], defaultdict(list), {})

    def note(decision: Decision) -> None:
        first = len(log.moves)
        log.add(decision)
        formulas = decision.formulas() if decision.fields else {}
        for move in (move for move in log.moves[first:] if move.field in formulas):
            formula = formulas[move.field]
            prefix = f"{formula.owner.name}." if isinstance(formula.owner, Module) else ""
            function = f"{formula.chance.__name__}:{formula.chance.__code__.co_firstlineno}"
            use = Use(move.place.step, move.field, function, prefix)
            cues = np.empty((len(move.outcomes), len(formula.cues)))
            for place, cue in enumerate(formula.cues.values()):
                cues[:, place : place + 1] = cue
            found.moves.append(move)
            found.entries[use].append(Entry(move, formula.values, tuple(formula.cues), cues))
            found.code[use] = formula.chance, type(formula.owner)

    play_through(game, note, scenario, seed)
    return found


class Cases:
    """All the decisions at which one formula was used, as arrays. A person's rows lie together, in order of time."""

    def __init__(self, use: Use, games: Sequence[Recorded]) -> None:
        self.use = use
        self.chance, self.kind = next(game.code[use] for game in games if use in game.code)
        decisions = [(game.game, entry) for game in games for entry in game.entries.get(use, ())]
        decisions.sort(key=lambda one: (one[0], one[1].move.place.player))
        self.games = np.array([game for game, _ in decisions])
        self.entries = entries = [entry for _, entry in decisions]
        if len({entry.names for entry in entries}) > 1:
            raise InputError(f"{self.chance.__name__} is not always given the same cues. Give each of them every time.")
        columns = np.vstack([entry.cues for entry in entries]).T
        self.cues = {name: column.copy()[:, None] for name, column in zip(entries[0].names, columns, strict=True)}

        self.sizes = np.array([len(entry.cues) for entry in entries])
        self.starts = self.sizes.cumsum() - self.sizes
        """Each decision's first row."""
        people = [(game, entry.move.place.player) for game, entry in decisions]
        self.firsts = np.flatnonzero([one != before for one, before in zip(people, [None, *people], strict=False)])
        """Each person's first decision."""
        places = [nearest(entry.values, entry.move.outcomes, self.chance) for entry in entries]
        self.places = np.concatenate(places)
        self.given = np.array([[e.values[place]] for e, its in zip(entries, places, strict=True) for place in its])

    def reader(self, settings: Mapping[str, float]) -> Reader:
        prefix = self.use.prefix
        own = {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
        return Reader(self.kind, own)

    def _logs(self, reader: Reader, starts: Places) -> Floats:
        """By type, the log chance of what was done in each run of rows."""
        chances = evaluate(self.chance, reader, self.cues, self.given, len(self.given))[..., 0]
        with np.errstate(invalid="ignore"):
            logs: Floats = np.add.reduceat(np.log(chances + SLIP), starts, axis=1)
        if not np.isfinite(logs).all():
            raise InputError(f"For some settings, {self.chance.__name__} gives no probability. Narrow their bounds.")
        return logs

    def log_likelihoods(self, reader: Reader) -> Floats:
        """Of each person's moves, whichever type they are."""
        logs = self._logs(reader, self.starts[self.firsts])
        found: Floats = logsumexp(logs, axis=0, b=shares_of_types(len(logs))[:, None])
        return found

    def scores(self, settings: Mapping[str, float], games: Collection[str]) -> dict[str, Scores]:
        """The next moves in these games, scored as `validate` does: a type is inferred from earlier moves alone."""
        logs = self._logs(self.reader(settings), self.starts)
        before = logs.cumsum(axis=1) - logs
        before -= np.repeat(before[:, self.firsts], np.diff([*self.firsts, len(self.starts)]), axis=1)
        types = softmax(before + np.log(shares_of_types(len(logs)))[:, None], axis=0)
        found: dict[str, Scores] = defaultdict(dict)
        for some in self._alike(games, len(types)):
            first, sizes = self.entries[some[0]], self.sizes[some]
            rows = np.concatenate([np.arange(self.starts[one], self.starts[one] + self.sizes[one]) for one in some])
            cues = {name: cue[rows] for name, cue in self.cues.items()}
            table = evaluate(self.chance, self.reader(settings), cues, np.array(first.values), len(rows))
            forecast = np.einsum("tr,trv->rv", np.repeat(types[:, some], sizes, axis=1), table)
            outcomes = [outcome for one in some for outcome in self.entries[one].move.outcomes]
            by_row = _scores(first, check_chances(self.chance, forecast), self.places[rows], outcomes)
            for one, score in zip(some, np.add.reduceat(by_row, sizes.cumsum() - sizes) / sizes, strict=True):
                move = self.entries[one].move
                found[str(self.games[one])][move.place, move.field] = float(score)
        return found

    def _alike(self, games: Collection[str], types: int) -> Iterator[list[int]]:
        """Decisions with the same values and the same scale, so few at a time that their chances fit in memory."""
        groups = defaultdict(list)
        for place in np.flatnonzero(np.isin(self.games, list(games))).tolist():
            groups[self.entries[place].values, self.entries[place].move.scale].append(place)
        for (values, _), places in groups.items():
            size = max(1, _CELLS_AT_ONCE // (types * len(values) * int(self.sizes[places].max())))
            yield from (places[start : start + size] for start in range(0, len(places), size))


def _scores(entry: Entry, forecast: Floats, places: Places, outcomes: Sequence[Any]) -> Floats:
    scale = entry.move.scale
    if not scale.is_number:
        return brier_score(forecast, places)
    values = np.union1d(entry.values, outcomes)
    table = np.zeros((len(forecast), len(values)))
    table[:, values.searchsorted(entry.values)] = forecast
    span = scale.high - scale.low
    return ranked_probability_score(table, values.searchsorted(outcomes), values, span if np.isfinite(span) else 1)
