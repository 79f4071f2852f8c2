"""A log cut into bins of time: a graph and a row of states for each."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.logs.log import INTERACTIONS, SCORE, Log
from careb.metrics.mass.graphs import Graph
from careb.metrics.metric import Array
from careb.tables.cells import shared_codes

MAX_BINS, MAX_CELLS = 5_000, 50_000_000
"""The most bins in a log, and the most bins times agents."""
Stays = Mapping[str, tuple[int, int]]
"""By agent, the first and the last round in which it was there."""
PARTS = ("hub", "mid", "periphery")
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "min": 60, "s": 1}
_UNITS = {"week": "w", "day": "d", "hour": "h", "hr": "h", "minute": "min", "m": "min", "second": "s", "sec": "s"}
_ROUND_WIDTHS = (1, 10, 60, 600, 3_600, 21_600, 86_400, 604_800, 2_419_200, 31_449_600)


class Binned:
    """`states` has a row for the start and one for the end of each bin, with NaN before an agent's first value."""

    def __init__(
        self, log: Log, width: Any = None, rounds: int | None = None, agents: Any = (), stays: Stays | None = None
    ) -> None:
        """A run gives its `rounds`, `agents` and their `stays`, since some may have left no trace in the log."""
        self.log = log
        talk, states = log.interactions, log.states
        columns = [talk["source"], talk["target"], states["agent"], pd.Series(list(agents), dtype=str)]
        (source, target, holder, listed), names = shared_codes(*(c.astype(str) for c in columns), sort=True)
        self.names: list[str] = names.tolist()
        self.size = size = len(names)
        if log.timed:
            self.width, self.starts, bins = _cut([talk["time"], states["time"]], width, rounds, size)
        elif width is None:
            self.width, self.starts, bins = "", pd.Index([np.nan]), np.zeros(len(talk) + len(states), dtype=np.int64)
        else:
            raise InputError("There are no times to cut into bins. Leave out --bin, or add --column time=NAME.")
        self.count = len(self.starts)
        when, stated = np.split(bins, [len(talk)])

        weight = talk["weight"].to_numpy(float)
        self.whole = Graph(source, target, weight, size)
        order = np.argsort(when, kind="stable")
        bounds = np.searchsorted(when[order], np.arange(self.count + 1))
        self.graphs = [Graph(source[i], target[i], weight[i], size) for i in np.split(order, bounds)[1:-1]]

        first = np.full(size, self.count)
        first[listed] = 0
        for who, bin_ in ((source, when), (target, when), (holder, stated)):
            np.minimum.at(first, who, bin_.clip(0))
        self.present: Array = np.bincount(first, minlength=self.count).cumsum()[: self.count]
        """How many agents had appeared by the end of each bin."""
        grid = np.full((self.count + 1, size), np.nan)
        grid[stated + 1, holder] = states["value"].to_numpy(float)  # Of an agent's values in a bin, the last stays.
        self.recorded: Array = ~np.isnan(grid[1:]).all(axis=1) & log.timed
        """Whether any state was recorded in each bin."""
        self.states: Array = pd.DataFrame(grid).ffill().to_numpy()
        self.pairs = size * (size - 1) // 2
        """How many pairs of agents were ever there together."""
        if rounds and stays and any(stay != (1, rounds) for stay in stays.values()):
            self._keep_to(np.array([stays[name] for name in self.names]), rounds)
        self.activity: Array = np.bincount(holder, minlength=size)
        """How often each agent's state had a chance to change."""
        if log.state == INTERACTIONS:  # A log has one state for an instant, however much happened in it.
            self.activity = np.bincount(np.r_[source, target], minlength=size)
        elif log.state == SCORE and log.platform is not None:
            authors = pd.concat([log.platform.posts["agent"], log.platform.comments["agent"]])
            self.activity = authors.value_counts(sort=False).reindex(self.names, fill_value=0).to_numpy()
        self.groups: Array = pd.factorize(pd.Series([log.groups.get(name) for name in self.names], dtype=object))[0]

    def _keep_to(self, stays: Array, rounds: int) -> None:
        """Count each agent only in the bins in which it was there."""
        first, last = stays.T
        starts = self.starts.to_numpy()[:, None]
        ends = np.r_[starts[1:] - 1, [[rounds]]]
        there = (first <= ends) & (last >= starts)
        self.present = there.sum(axis=1)
        self.states = np.where(np.vstack([first == 1, there]), self.states, np.nan)
        self.pairs -= int(np.searchsorted(np.sort(last), first).sum())

    @cached_property
    def turnover(self) -> list[float]:
        return [np.nan, *(graph.turnover(before) for before, graph in pairwise(self.graphs))]

    @cached_property
    def parts(self) -> Array:
        """An index into PARTS for each agent. Equal degrees share a part, so all are mid if all are equal."""
        degree = self.whole.degree
        if not self.size or degree.min() == degree.max():
            return np.ones(self.size, dtype=int)
        low, high = np.quantile(degree, [0.25, 0.75])
        hub, periphery = degree >= high, degree <= low
        if low == high:  # One degree spans both quartiles: it is mid, unless a side would then be empty.
            hub, periphery = degree > high, degree < low
            hub, periphery = (hub if hub.any() else ~periphery), (periphery if periphery.any() else ~hub)
        return np.select([hub, periphery], [0, 2], 1)


def _cut(times: list[pd.Series], width: Any, rounds: int | None, size: int) -> tuple[str, pd.Index, Array]:
    """The width in words, each bin's start, and each time's bin: -1 for a run's round 0."""
    if rounds is not None:
        step = 1 if width is None else _number(width, "a whole number of rounds, as in --bin 5", whole=True)
        bins = (np.concatenate([time.to_numpy(np.int64) for time in times]) - 1) // int(step)
        return "1 round" if step == 1 else f"{step:g} rounds", pd.RangeIndex(1, rounds + 1, int(step)), bins
    if not any(map(len, times)):
        raise InputError("There are no interactions and no states to analyse.")
    time = pd.concat([part for part in times if len(part)], ignore_index=True)
    dated = pd.api.types.is_datetime64_any_dtype(time)
    values = time.dt.as_unit("us").astype("int64").to_numpy() // 10**6 if dated else time.to_numpy(float)
    span = values.max() - values.min()
    years = _years(time, values, width) if dated else 0
    if years:
        values, step, words = time.dt.year.to_numpy(), float(years), f"{years}y"
    elif dated:
        fitting = next((w for w in _ROUND_WIDTHS if span / w <= 60), _ROUND_WIDTHS[-1])
        step = fitting if width is None else _seconds(width)
        words = next(f"{int(step) // seconds}{unit}" for unit, seconds in _SECONDS.items() if step % seconds == 0)
    else:
        fitting = 1 if 1 <= span <= 100 or not span else 10.0 ** np.ceil(np.log10(span / 100))
        step = fitting if width is None else _number(width, "a number, since these times are not dates")
        words = f"{step:g}"
    numbers = np.floor(np.round(values / step, 9))
    first, total = numbers.min(), numbers.max() - numbers.min() + 1
    if not total <= MAX_BINS or total * size > MAX_CELLS:
        raise InputError(
            f"Bins of {words} from {time.min()} to {time.max()} make {total:,.0f} bins of {size:,} agents. The limits"
            f" are {MAX_BINS:,} bins and {MAX_CELLS:,} bins times agents. Give a wider --bin, or mend any stray time."
        )
    starts = (first + np.arange(int(total))) * step
    if years:
        starts = (starts.astype("int64") - 1970).astype("datetime64[Y]").astype("datetime64[s]")
    index = pd.to_datetime(starts.astype("int64"), unit="s", utc=True) if dated else pd.Index(starts)
    return words, index, (numbers - first).astype(np.int64)


def _years(time: pd.Series, seconds: Array, width: Any) -> int:
    """The width in calendar years: as asked, or one if the times are years alone. 0 for any other width."""
    if width is not None:
        match = re.fullmatch(r"(\d{1,3})\s*(?:y|yr|year)s?", str(width).strip().lower())
        return int(match[1]) if match else 0
    return int(not (seconds % 86_400).any() and np.ptp(seconds) > 0 and time.dt.is_year_start.all())


def _seconds(width: Any) -> int:
    seconds = width.total_seconds() if hasattr(width, "total_seconds") else 0
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+?)s?", str(width).strip().lower()):
        ambiguous = str(width).strip().endswith("M") or match[0].endswith("ms")  # Months, or milliseconds.
        seconds = 0 if ambiguous else float(match[1]) * _SECONDS.get(_UNITS.get(match[2], match[2]), 0)
    if not 1 <= seconds <= 1e10:
        raise InputError(f"The bin is {width!r}. Give a length of time from a second up, as in 30min, 6h, 2w or 1y.")
    return round(seconds)


def _number(width: Any, wanted: str, whole: bool = False) -> float:
    with suppress(TypeError, ValueError):
        if isfinite(number := float(width)) and 0 < number < 1e15 and (number.is_integer() or not whole):
            return number
    raise InputError(f"The bin is {width!r}. Give {wanted}.")
