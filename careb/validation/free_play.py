"""Free play: what agents do by themselves in each design, beside what people did."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import sqrt
from statistics import fmean
from typing import Any, NamedTuple

from careb.core.records import Record
from careb.stats.groups import Interval, Mean, contrast, means
from careb.stats.paired import ALPHA, bounds

_FEWEST_DESIGNS = 3
"""With fewer, the designs say nothing of how the error varies."""


class Outcome(NamedTuple):
    """What came of one game, whoever played it. An undefined value is left out."""

    metrics: dict[str, float]
    course: dict[str, dict[int, float]]
    """By measure, and then by round."""


Outcomes = Mapping[str, Sequence[Outcome]]
"""By design."""


class Comparison(Record):
    """One metric in one design. The interval is that of the difference, which is the agents' less the people's."""

    design: str
    metric: str
    people: float | None
    agents: float | None
    difference: float | None
    low: float | None
    high: float | None
    games: int
    runs: int
    verdict: str


class Error(Record):
    """One metric's root mean squared error over the designs, beside what sampling alone would cause on each side."""

    metric: str
    designs: int
    rmse: float
    low: float | None
    high: float | None
    people_sampling: float | None
    agents_sampling: float | None
    one_mean: float | None
    """The error of giving each design the mean of people's other designs."""


class Effect(Record):
    """What raising one setting does, as a mean over the pairs of designs that differ in it alone."""

    setting: str
    metric: str
    pairs: list[list[str]]
    people: float
    agents: float
    difference: float
    low: float | None
    high: float | None
    rmse: float
    no_effect: float
    """The error, over the pairs, of saying that the setting does nothing."""


class Course(Record):
    """One measure over the rounds of one design. The interval is that of people's mean."""

    design: str
    measure: str
    rounds: list[int]
    people: list[float | None]
    low: list[float | None]
    high: list[float | None]
    agents: list[float | None]


class Sides:
    """People's and agents' means of one metric, by design."""

    def __init__(self, metric: str, people: Outcomes, agents: Outcomes) -> None:
        self.metric, self.designs = metric, list(agents)
        self.people, self.agents = self._means(people), self._means(agents)
        self.shared = [design for design in agents if design in self.people and design in self.agents]

    def _means(self, side: Outcomes) -> dict[str, Mean]:
        metric = self.metric
        return means({name: [one.metrics[metric] for one in side[name] if metric in one.metrics] for name in side})

    def gap(self, weights: Mapping[str, float], alpha: float = ALPHA) -> Interval:
        """The agents' weighted sum of designs, less the people's."""
        terms = [(weight, self.agents[design]) for design, weight in weights.items()]
        return contrast([*terms, *((-weight, self.people[design]) for design, weight in weights.items())], alpha)

    def squared_errors(self) -> dict[str, float]:
        return {design: (self.agents[design].value - self.people[design].value) ** 2 for design in self.shared}

    def comparisons(self, margin: float | None, alpha: float = ALPHA) -> Iterator[Comparison]:
        for design in self.designs:
            people, agents = self.people.get(design), self.agents.get(design)
            gap, verdict = Interval(None), "undefined"
            if people and agents:
                gap = self.gap({design: 1})
                verdict = _verdict(self.gap({design: 1}, alpha / len(self.shared)), margin)
            yield Comparison(
                design=design,
                metric=self.metric,
                people=people.value if people else None,
                agents=agents.value if agents else None,
                difference=gap.value,
                low=gap.low,
                high=gap.high,
                games=people.n if people else 0,
                runs=agents.n if agents else 0,
                verdict=verdict,
            )

    def error(self) -> Error:
        squares, size = list(self.squared_errors().values()), len(self.shared)
        reach = bounds(squares) if size >= _FEWEST_DESIGNS else None
        values = [self.people[design].value for design in self.shared]
        centre = fmean(values)
        return Error(
            metric=self.metric,
            designs=size,
            rmse=sqrt(fmean(squares)),
            low=sqrt(max(0.0, reach.low)) if reach else None,
            high=sqrt(reach.high) if reach else None,
            people_sampling=self._sampling(self.people),
            agents_sampling=self._sampling(self.agents),
            one_mean=_rms([(value - centre) * size / (size - 1) for value in values]) if size > 1 else None,
        )

    def _sampling(self, side: Mapping[str, Mean]) -> float | None:
        variances = [variance for design in self.shared if (variance := side[design].variance) is not None]
        return sqrt(fmean(variances)) if len(variances) == len(self.shared) else None

    def effects(self, settings: Mapping[str, Mapping[str, Any]]) -> Iterator[Effect]:
        for setting, pairs in _pairs({design: settings[design] for design in self.shared}).items():
            weights: dict[str, float] = defaultdict(float)
            for before, after in pairs:
                weights[before] -= 1 / len(pairs)
                weights[after] += 1 / len(pairs)
            people, agents = (
                [side[after].value - side[before].value for before, after in pairs]
                for side in (self.people, self.agents)
            )
            gap = self.gap(weights)
            yield Effect(
                setting=setting,
                metric=self.metric,
                pairs=pairs,
                people=fmean(people),
                agents=fmean(agents),
                difference=fmean(agents) - fmean(people),
                low=gap.low,
                high=gap.high,
                rmse=_rms([ours - theirs for ours, theirs in zip(agents, people, strict=True)]),
                no_effect=_rms(people),
            )


def _verdict(gap: Interval, margin: float | None) -> str:
    """To find no difference is not to find sameness, which takes a margin."""
    if gap.low is None or gap.high is None:
        return "unclear"
    if margin and -margin < gap.low and gap.high < margin:
        return "equivalent"
    return "higher" if gap.low > 0 else "lower" if gap.high < 0 else "unclear"


def _rms(values: Sequence[float]) -> float:
    return sqrt(fmean(value**2 for value in values))


def _pairs(designs: Mapping[str, Mapping[str, Any]]) -> dict[str, list[list[str]]]:
    """By setting: of the designs that differ in it alone, each with its lowest value beside each of the others."""
    found: dict[str, list[list[str]]] = defaultdict(list)
    for setting in dict.fromkeys(key for settings in designs.values() for key in settings):
        alike: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, settings in designs.items():
            if settings[setting] is not None:
                alike[repr([value for key, value in settings.items() if key != setting])][name] = settings[setting]
        for levels in alike.values():
            values = list(levels.values())
            lowest = min(values) if all(isinstance(value, float) for value in values) else values[0]
            controls = [name for name in levels if levels[name] == lowest]
            for pair in product(controls, (name for name in levels if levels[name] != lowest)):
                found[setting].append(list(pair))
    return found


def error_saved(worse: Sides, better: Sides) -> Interval:
    """How much lower the second mind's RMSE is than the first's, with an interval over the designs."""
    first, second = worse.squared_errors(), better.squared_errors()
    if not (shared := [design for design in first if design in second]):
        return Interval(None)
    before, after = (sqrt(fmean(side[design] for design in shared)) for side in (first, second))
    reach = bounds([first[design] - second[design] for design in shared])
    if reach is None or len(shared) < _FEWEST_DESIGNS or not before + after:
        return Interval(before - after)
    return Interval(before - after, reach.low / (before + after), reach.high / (before + after))


def courses(measures: Sequence[str], people: Outcomes, agents: Outcomes) -> Iterator[Course]:
    for design in agents:
        for measure in measures:
            theirs, ours = (_by_round(side[design], measure) for side in (people, agents))
            if not (theirs and ours):
                continue
            rounds = sorted({*theirs, *ours})
            reach = [contrast([(1, theirs[n])]) if n in theirs else Interval(None) for n in rounds]
            yield Course(
                design=design,
                measure=measure,
                rounds=rounds,
                people=[one.value for one in reach],
                low=[one.low for one in reach],
                high=[one.high for one in reach],
                agents=[ours[number].value if number in ours else None for number in rounds],
            )


def _by_round(games: Sequence[Outcome], measure: str) -> dict[int, Mean]:
    """A round's spread is taken from that round alone, since the rounds of one game are not independent."""
    values = defaultdict(list)
    for game in games:
        for number, value in game.course.get(measure, {}).items():
            values[number].append(value)
    return {number: means({number: some})[number] for number, some in values.items()}
