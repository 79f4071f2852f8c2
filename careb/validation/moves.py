"""The next move: a mind's score at people's decisions, beside two baselines, with intervals over games."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from careb.core.records import Record
from careb.stats.groups import Interval, ratio_of_sums
from careb.stats.paired import ALPHA
from careb.validation.answers import Scale, fields_of, is_text
from careb.validation.games import Chances, Decision
from careb.validation.play import Place
from careb.validation.scores import brier_score, ranked_probability_score

BASELINES = {"shares": "everyone's shares", "last_move": "own last move"}
_FEWEST_ALIKE = 20
"""The answers to questions of just the same form that it takes to leave the rest out of everyone's shares."""
WORKING_COLUMNS = ["shares_of_all", "worst"]
"""What the intervals need of a scored move: the score of shares that leave nothing out, and the highest possible."""
_KEYS = ["game", "round", "player", "step", "turn"]


class Move(NamedTuple):
    """One scored field of one decision. A keyed field has an outcome for each key."""

    place: Place
    field: str
    scale: Scale
    outcomes: tuple[Any, ...]
    last: tuple[tuple[Any, ...], ...]
    """For each outcome, what that player gave there the time before, or an empty tuple."""


Scores = dict[tuple[Place, str], float]
"""Of one game, by decision and field."""


class Skill(Record):
    """The share of a baseline's score that the mind takes off it. At 0 it does no better."""

    skill: float | None
    low: float | None
    high: float | None


class StepScore(Record):
    """How well one step's moves are predicted. Lower scores are better."""

    n: int
    games: int
    score: float
    low: float | None
    high: float | None
    baselines: dict[str, float]
    skill: dict[str, Skill]
    verdict: str
    fields: dict[str, float]


class MoveLog:
    """Notes what the people of one game did."""

    def __init__(self) -> None:
        self.moves: list[Move] = []
        self.unscored: set[str] = set()
        """The fields that people answered, and that are neither free text nor on a scale."""
        self._last: dict[tuple[Any, ...], tuple[Any]] = {}

    def add(self, decision: Decision) -> None:
        place, given = decision.place, decision.outcomes()
        for field in fields_of(decision.ask):
            if (
                not field.scale
                and field.schema.keys() & {"items", "properties", "anyOf", "format"}
                and not is_text(field.schema)
            ):
                self.unscored.add(f"{field.name} of {place.step}")
        for field in decision.fields:
            assert field.scale is not None
            keys = [(place.player, place.step, field.name, key) for key in field.keys or [None]]
            last = tuple(self._last.get(key, ()) for key in keys)
            self.moves.append(Move(place, field.name, field.scale, tuple(given[field.name]), last))
            self._last |= {key: (value,) for key, value in zip(keys, given[field.name], strict=True)}


def scores_of(decision: Decision, samples: int) -> Scores:
    """Ask the mind, and score each field."""
    forecasts, outcomes = decision.forecasts(samples), decision.outcomes()
    return {
        (decision.place, field.name): score(field.scale, [one[field.name] for one in forecasts], outcomes[field.name])
        for field in decision.fields
        if field.scale
    }


def score(scale: Scale, samples: Sequence[Sequence[Chances]], outcomes: Sequence[Any]) -> float:
    """The mean over a field's entries. A single sample is exact. With no range, a number's score is in its units."""
    seen = dict.fromkeys([*outcomes, *(value for sample in samples for chances in sample for value in chances)])
    values = sorted(seen) if scale.is_number else list(seen)
    places = {value: place for place, value in enumerate(values)}
    table = np.zeros((len(samples), len(outcomes), len(values)))
    for number, sample in enumerate(samples):
        for entry, chances in enumerate(sample):
            table[number, entry, [places[value] for value in chances]] = list(chances.values())
    true, sampled = [places[outcome] for outcome in outcomes], len(samples) > 1
    if scale.is_number:
        return float(ranked_probability_score(table, true, values, scale.span or 1, sampled).mean())
    return float(brier_score(table, true, sampled).mean())


class _Shares:
    """How often people gave each value. A game is predicted from the other games alone.

    Where only one game has the question, a person is predicted from the other people in it.
    """

    def __init__(self, games: Mapping[str, Sequence[Move]]) -> None:
        self._all: dict[Any, Counter[Any]] = defaultdict(Counter)
        self._own: dict[Any, Counter[Any]] = defaultdict(Counter)
        self._scores: dict[Any, float] = {}
        self._games = Counter(
            question for moves in games.values() for question in {(move.place.step, move.field) for move in moves}
        )
        for game, moves in games.items():
            for move in moves:
                # Three digits keep the values few where each answer is another number.
                values = [float(f"{one:.3g}") if type(one) is float else one for one in move.outcomes]
                for scale in (move.scale, move.scale.is_number):
                    self._all[move.place.step, move.field, scale].update(values)
                    self._own[self._left_out(game, move), move.place.step, move.field, scale].update(values)

    def _left_out(self, game: str | None, move: Move) -> Hashable:
        return game if self._games[move.place.step, move.field] > 1 else (game, move.place.player)

    def spread(self, move: Move) -> float:
        """From people's lowest answer to their highest, which stands for the range of a number that has none."""
        values = self._all[move.place.step, move.field, True]
        return float(max(values) - min(values)) or 1.0

    def score(self, game: str | None, move: Move, outcome: Any) -> float:
        """With no game, none is left out."""
        key = (left_out := self._left_out(game, move), move.place.step, move.field, move.scale, outcome)
        if key not in self._scores:
            self._scores[key] = score(move.scale, [[self._chances(left_out, move)]], [outcome])
        return self._scores[key]

    def _chances(self, left_out: Hashable, move: Move) -> Chances:
        scale, question = move.scale, (move.place.step, move.field)
        counts = self._all[*question, scale] - self._own[left_out, *question, scale]
        if counts.total() < _FEWEST_ALIKE:
            counts = Counter()
            others = self._all[*question, scale.is_number] - self._own[left_out, *question, scale.is_number]
            for value, times in others.items():
                for allowed in _allowed(scale, value):
                    counts[allowed] += times
        if not counts:  # Nobody else was asked, so every value is as likely.
            evenly = np.linspace(scale.low, scale.high, 21) if scale.span else _allowed(scale, 0)
            counts = Counter(scale.choices or evenly)
        total = counts.total()
        return {value: times / total for value, times in counts.items()}


def _allowed(scale: Scale, value: Any) -> list[Any]:
    """The nearest number that the question allows; or the choice, if it is one of its choices."""
    if not scale.is_number:
        return [value] * (value in scale.choices)
    if scale.choices:
        return [min(scale.choices, key=lambda choice: abs(choice - value))]
    return [min(scale.high, max(scale.low, value))]


def scored_moves(games: Mapping[str, Sequence[Move]], scores: Mapping[str, Scores]) -> pd.DataFrame:
    """A row for each field of each decision that was scored, with the baselines' scores for the same."""
    columns = [*_KEYS, "field", "score", *BASELINES, *WORKING_COLUMNS]
    return pd.DataFrame(_rows(games, scores), columns=columns)


def _rows(games: Mapping[str, Sequence[Move]], scores: Mapping[str, Scores]) -> Iterator[tuple[Any, ...]]:
    shares, spreads = _Shares(games), dict[tuple[str, str], float]()
    for game, moves in games.items():
        for move in moves:
            if (own := scores.get(game, {}).get((move.place, move.field))) is None:
                continue
            scale, by_shares, by_last, by_all = move.scale, 0.0, 0.0, 0.0
            for outcome, last in zip(move.outcomes, move.last, strict=True):
                by_shares += (shared := shares.score(game, move, outcome))
                by_all += shares.score(None, move, outcome)
                if not (again := last and _allowed(scale, last[0])):
                    by_last += shared
                else:
                    by_last += abs(again[0] - outcome) / (scale.span or 1) if scale.is_number else again[0] != outcome
            unit, worst, question = 1.0, 1.0, (move.place.step, move.field)
            if scale.is_number and not scale.span:
                unit = spreads.get(question) or spreads.setdefault(question, shares.spread(move))
                worst = inf  # A mind may answer far beyond anybody.
            baselines = (total / len(move.outcomes) / unit for total in (by_shares, by_last, by_all))
            yield game, *move.place, move.field, own / unit, *baselines, worst


def by_decision(moves: pd.DataFrame) -> pd.DataFrame:
    """A decision's score is the mean of its fields' scores."""
    return moves.drop(columns="field").groupby(_KEYS, sort=False).mean().reset_index()


def step_scores(moves: pd.DataFrame) -> dict[str, StepScore]:
    found = {}
    for step, decisions in by_decision(moves).groupby("step", sort=False):
        games = decisions.groupby("game")[["score", *BASELINES, "shares_of_all"]]
        sums, sizes = games.sum(), games.size()
        own = _within(ratio_of_sums(sums["score"], sizes, sizes), 0.0, float(decisions["worst"].max()))
        skill = {name: _skill(sums, sizes, name) for name in BASELINES}
        fields = moves[moves["step"] == step].groupby("field", sort=False)["score"].mean()
        found[str(step)] = StepScore(
            n=len(decisions),
            games=len(sizes),
            score=float(decisions["score"].mean()),
            low=own.low,
            high=own.high,
            baselines={name: float(decisions[name].mean()) for name in BASELINES},
            skill=skill,
            verdict=_verdict(skill),
            fields={str(name): float(value) for name, value in fields.items()},
        )
    return found


def _skill(sums: pd.DataFrame, sizes: pd.Series, baseline: str) -> Skill:
    """Everyone's shares are themselves estimated, and lose a little by it that resampling their scores cannot see.

    A mind that merely knew the true shares would so show skill in a third of all trials. The loss is on average half
    the gap between leaving each game out and keeping it in, and varies as a chi-square does, which is added.
    """
    total, loss = sums[baseline].sum(), 0.0
    if baseline == "shares" and total:
        loss = (total - sums["shares_of_all"].sum()) / 2 / total
    found = ratio_of_sums(sums[baseline] - sums["score"], sums[baseline], sizes, 2 * loss**2)
    skill, low, high = _within(found, -inf, 1.0)  # No score is below 0.
    return Skill(skill=skill, low=low, high=high)


def _within(found: Interval, least: float, most: float) -> Interval:
    """With few games, an interval may run past the values that are possible."""
    if found.low is None or found.high is None:
        return found
    return Interval(found.value, max(least, found.low), min(most, found.high))


def _verdict(skill: Mapping[str, Skill]) -> str:
    if all(one.low is not None and one.low > 0 for one in skill.values()):
        return "better than both"
    worse = [BASELINES[name] for name, one in skill.items() if one.high is not None and one.high < 0]
    if worse:
        return "worse than both" if len(worse) == len(skill) else f"worse than {worse[0]}"
    return "not shown to beat both"


def gains(worse: pd.DataFrame, better: pd.DataFrame, alpha: float = ALPHA) -> dict[str, Interval]:
    """By step, how much lower the second mind's score is than the first's, on the decisions that both were asked."""
    both = by_decision(worse).merge(by_decision(better), on=_KEYS)
    found = {}
    for step, decisions in both.groupby("step", sort=False):
        games = (decisions["score_x"] - decisions["score_y"]).groupby(decisions["game"])
        gain, worst = ratio_of_sums(games.sum(), games.size(), games.size(), alpha=alpha), decisions["worst_x"].max()
        found[str(step)] = _within(gain, -float(worst), float(worst))
    return found
