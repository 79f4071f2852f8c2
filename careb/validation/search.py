"""The two searches for settings.

One pass can record all that formulas read at people's decisions, and `OnRecords` then searches without the engine.
`ByReplay` takes any rule, and plays the games again at each step.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, minimize
from scipy.special import logsumexp, softmax

from careb.core.errors import CarebError, InputError
from careb.core.fitted import Declared
from careb.core.formula import (
    SLIP,
    Chance,
    Floats,
    Reader,
    check_chances,
    evaluate,
    nearest,
    settings_read,
    shares_of_types,
)
from careb.core.module import Module
from careb.core.settings import Settings
from careb.scenario.definition import Scenario
from careb.scenario.fitted import key_of
from careb.validation.games import Chances, Decision, Forecast, play_through
from careb.validation.moves import Move, MoveLog, Scores, score
from careb.validation.play import Game, Place
from careb.validation.scores import brier_score, ranked_probability_score

Values = dict[str, float]
Places = NDArray[np.intp]
SAMPLES = 8
SEEDS = 3
_CELLS_AT_ONCE = 2_000_000
_PRIOR_WIDTH = 0.25
"""The standard deviation of the prior around a setting's start, as a share of its range."""
_LEAST_SPREAD = 0.002
"""At a spread of 0 the likelihood is flat, and a search could not leave it."""
_STEP = 1e-6
_TOLERANCE = 0.02
"""In the log likelihood, where one standard error is a half."""
_ITERATIONS = (5, 60, 60, 60)
"""The units of the search are set anew after each of these. Those of a poor start are soon out of date."""


class Search(Protocol):
    moves: dict[str, list[Move]]
    """By game, those that are scored."""
    informed: list[str]
    """The settings that make a difference in these games. The others are left as they are."""

    def best(self, games: Collection[str], start: Values, tick: Callable[[float], None]) -> Values:
        """The settings that fit these games. `tick` is told roughly what share of the search is done."""

    def scores(self, values: Values, games: Collection[str]) -> dict[str, Scores]: ...


def with_values(scenario: Scenario, values: Mapping[str, float]) -> Scenario:
    return scenario.set({key_of(name): value for name, value in values.items()})


def moved(one: Declared, value: float) -> float:
    """Well away from the value, to see whether that makes any difference."""
    return value + 0.7 * max(one.low - value, one.high - value, key=abs)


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
        self.games = [game for game, _ in decisions]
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

    def scores(self, settings: Mapping[str, float]) -> dict[str, Scores]:
        """The next moves, scored as `validate` does: a type is inferred from earlier moves alone."""
        logs = self._logs(self.reader(settings), self.starts)
        before = logs.cumsum(axis=1) - logs
        before -= np.repeat(before[:, self.firsts], np.diff([*self.firsts, len(self.starts)]), axis=1)
        types = softmax(before + np.log(shares_of_types(len(logs)))[:, None], axis=0)
        found: dict[str, Scores] = defaultdict(dict)
        for some in self._alike(len(types)):
            first, sizes = self.entries[some[0]], self.sizes[some]
            rows = np.concatenate([np.arange(self.starts[one], self.starts[one] + self.sizes[one]) for one in some])
            cues = {name: cue[rows] for name, cue in self.cues.items()}
            table = evaluate(self.chance, self.reader(settings), cues, np.array(first.values), len(rows))
            forecast = np.einsum("tr,trv->rv", np.repeat(types[:, some], sizes, axis=1), table)
            outcomes = [outcome for one in some for outcome in self.entries[one].move.outcomes]
            by_row = _scores(first, check_chances(self.chance, forecast), self.places[rows], outcomes)
            for one, mean in zip(some, np.add.reduceat(by_row, sizes.cumsum() - sizes) / sizes, strict=True):
                move = self.entries[one].move
                found[self.games[one]][move.place, move.field] = float(mean)
        return found

    def _alike(self, types: int) -> Iterator[list[int]]:
        """Decisions with the same values and the same scale, so few at a time that their chances fit in memory."""
        groups = defaultdict(list)
        for place, entry in enumerate(self.entries):
            groups[entry.values, entry.move.scale].append(place)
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
    return ranked_probability_score(table, values.searchsorted(outcomes), values, scale.span or 1)


class OnRecords:
    """Maximises the likelihood of each person's moves, times a weak normal prior."""

    def __init__(self, games: Sequence[Recorded], free: Mapping[str, Declared], start: Values) -> None:
        self.games = {game.game: game for game in games}
        self.moves = {game.game: game.moves for game in games}
        every = self._cases(self.games)
        self.start = start
        # Away from the start, since one setting at 0 may hide another.
        probe = start | {name: start[name] + (moved(one, start[name]) - start[name]) / 7 for name, one in free.items()}
        self.read = {cases.use: self._informed(cases, free, probe) for cases in every}
        self.informed = [name for name in free if any(name in names for names in self.read.values())]
        bounds = [free[name] for name in self.informed]
        self.centre = np.array([one.start for one in bounds])
        self.low, self.high = np.array([one.low for one in bounds]), np.array([one.high for one in bounds])
        self.width = self.high - self.low
        self.low = self.low + _LEAST_SPREAD * self.width * [one.spread_of is not None for one in bounds]
        self.scores(probe, [games[0].game])  # Refuses chances that do not add up, before the search.

    def _cases(self, names: Collection[str]) -> list[Cases]:
        wanted = set(names)
        games = [game for name, game in self.games.items() if name in wanted]
        return [Cases(use, games) for use in dict.fromkeys(use for game in games for use in game.entries)]

    @staticmethod
    def _informed(cases: Cases, free: Mapping[str, Declared], values: Values) -> list[str]:
        before = cases.log_likelihoods(reader := cases.reader(values))
        names = [name for read in dict.fromkeys(settings_read(reader)) if (name := cases.use.prefix + read) in free]
        others = (cases.reader(values | {name: moved(free[name], values[name])}) for name in names)
        after = map(cases.log_likelihoods, others)
        return [name for name, logs in zip(names, after, strict=True) if abs(logs - before).max() > 1e-9]

    def best(self, games: Collection[str], start: Values, tick: Callable[[float], None]) -> Values:
        counted = self._cases(games)
        point = np.array([start[name] for name in self.informed]).clip(self.low, self.high)
        steps = count(1)
        for most in _ITERATIONS:
            point, done = self._improve(point, counted, most, lambda _: tick(1 - 0.9 ** next(steps)))
            if done:
                return self._values(point)
        raise CarebError("The search did not settle. Check that the formulas are smooth, or narrow the bounds.")

    def _improve(
        self, point: Floats, counted: Sequence[Cases], most: int, after_step: Callable[[Floats], None]
    ) -> tuple[Floats, bool]:
        """Some quasi-Newton steps, in units in which the outer product of people's gradients is the identity."""
        precision = 1 / (_PRIOR_WIDTH * self.width) ** 2
        slopes = self._slopes(point, counted)
        units = np.linalg.inv(np.linalg.cholesky(slopes @ slopes.T + np.diag(precision))).T

        def at(step: Floats) -> Floats:
            return np.clip(point + units @ step, self.low, self.high)

        def loss(step: Floats) -> float:
            values = self._values(at(step))
            fit = sum(cases.log_likelihoods(cases.reader(values)).sum() for cases in counted)
            return float(precision @ (at(step) - self.centre) ** 2 / 2 - fit)

        def gradient(step: Floats) -> Floats:
            here = self._slopes(at(step), counted) if step.any() else slopes
            return np.asarray(units.T @ (precision * (at(step) - self.centre) - here.sum(axis=1)))

        inside = LinearConstraint(units, self.low - point, self.high - point)
        options = {"maxiter": most, "ftol": _TOLERANCE}
        found = minimize(
            loss,
            np.zeros(len(point)),
            jac=gradient,
            method="SLSQP",
            constraints=inside,
            options=options,
            callback=after_step,
        )
        # Where a formula has a corner, the steps may fail at the best point.
        return at(found.x), bool(found.success or abs(loss(0 * point) - found.fun) < _TOLERANCE)

    def _slopes(self, point: Floats, counted: Sequence[Cases]) -> Floats:
        """The gradient of each person's log likelihood. A formula is evaluated only for the settings that it reads."""
        values, blocks = self._values(point), [np.zeros((len(point), 0))]
        steps = _STEP * self.width * np.where(point < self.high - _STEP * self.width, 1, -1)
        for cases in counted:
            before = cases.log_likelihoods(cases.reader(values))
            block = np.zeros((len(point), len(before)))
            for name in self.read[cases.use]:
                step = steps[place := self.informed.index(name)]
                after = cases.log_likelihoods(cases.reader(values | {name: values[name] + step}))
                block[place] = (after - before) / step
            blocks.append(block)
        return np.hstack(blocks)

    def _values(self, point: Floats) -> Values:
        return self.start | dict(zip(self.informed, point.tolist(), strict=True))

    def scores(self, values: Values, games: Collection[str]) -> dict[str, Scores]:
        found: dict[str, Scores] = {}
        for cases in self._cases(games):
            for game, scores in cases.scores(values).items():
                found.setdefault(game, {}).update(scores)
        return found


class ByReplay:
    """Minimises the score of the next move. It needs no gradient and no likelihood, and so takes any rule."""

    def __init__(self, games: Sequence[Game], free: Mapping[str, Declared], start: Values, seed: int) -> None:
        self.games, self.free = {game.name: game for game in games}, free
        self.moves: dict[str, list[Move]] = {}
        away = start | {name: moved(one, start[name]) for name, one in free.items()}
        before, after = self._all_scores(start, seed), self._all_scores(away, seed)
        # From both ends, since one setting may matter only once another has moved.
        self.informed = [
            name
            for name in free
            if self._all_scores(start | {name: away[name]}, seed) != before
            or self._all_scores(away | {name: start[name]}, seed) != after
        ]
        # A trait that is drawn for life must be sampled too, or any spread in it would only count as error.
        self.seeds = [seed] if self._all_scores(away, seed + 1) == after else range(seed, seed + SEEDS)

    def best(self, games: Collection[str], start: Values, tick: Callable[[float], None]) -> Values:
        most, tried = 20 + 20 * len(self.informed), 0

        def values_at(point: Floats) -> Values:
            return start | dict(zip(self.informed, point.clip(*np.transpose(bounds)).tolist(), strict=True))

        def loss(point: Floats) -> float:
            nonlocal tried
            tick((tried := tried + 1) / most)
            return fmean(one for scores in self.scores(values_at(point), games).values() for one in scores.values())

        bounds = [(self.free[name].low, self.free[name].high) for name in self.informed]
        options = {"scale": True, "maxfev": most, "initial_tr_radius": 0.5, "final_tr_radius": 0.01}
        point = [start[name] for name in self.informed]
        return values_at(minimize(loss, point, method="COBYQA", bounds=bounds, options=options).x)

    def scores(self, values: Values, games: Collection[str]) -> dict[str, Scores]:
        return {name: self._scores(self.games[name], values, self.seeds) for name in games}

    def _all_scores(self, values: Values, seed: int) -> list[Scores]:
        return [self._scores(game, values, [seed]) for game in self.games.values()]

    def _scores(self, game: Game, values: Values, seeds: Sequence[int]) -> Scores:
        scenario = with_values(game.design.scenario, values)
        passes = [forecasts_in(game, scenario, seed) for seed in seeds]
        self.moves[game.name], found = passes[0][0], Scores()
        for move in self.moves[game.name]:
            by_seed = [[one[move.field] for one in forecasts[move.place]] for _, forecasts in passes]
            samples = by_seed[0] if len(seeds) == 1 else [list(map(_mean, zip(*some, strict=True))) for some in by_seed]
            found[move.place, move.field] = score(move.scale, samples, move.outcomes)
        return found


def forecasts_in(game: Game, scenario: Scenario, seed: int) -> tuple[list[Move], dict[Place, list[Forecast]]]:
    """What people did, and what the rules would do at each of their decisions."""
    log, forecasts = MoveLog(), {}

    def note(decision: Decision) -> None:
        log.add(decision)
        if decision.fields:
            # The first sample has the stream of a run's own answer, which it would repeat if rules gave that too.
            samples = decision.forecasts(SAMPLES + 1)
            forecasts[decision.place] = samples[1:] or samples

    play_through(game, note, scenario, seed)
    return log.moves, forecasts


def _mean(samples: Sequence[Chances]) -> Chances:
    total: Counter[object] = Counter()
    for chances in samples:
        total.update(chances)
    return {value: weight / len(samples) for value, weight in total.items()}
