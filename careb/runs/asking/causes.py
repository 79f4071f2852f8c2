"""Measures how far leaving out each ingredient moves a decision: exactly for rules, and by sampling for a model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from math import comb
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from careb.core.records import Record
from careb.core.schema import Schema
from careb.core.seeds import seed_for
from careb.runs.asking.decision import Decision, Ingredient
from careb.runs.asking.inquiry import Inquiry
from careb.store.format import dump

ALPHA = 0.02
"""The most that the chance may be of naming any cause falsely. It is divided among the causes and their looks."""
_DEFAULT_CALLS, _BATCH = 96, 4
Distances = NDArray[np.float64]
"""Between every two answers. The first `plain` of them are those with nothing left out."""
_RESAMPLES = 2_000


class Cause(Record):
    """How far the answer moved with one ingredient left out. `instead` is a typical answer without it.

    `shift`, `low` and `high` are None where the answer is free text alone. `decided` says whether the ingredient was
    left out often enough to tell, and `p` is before any correction.
    """

    cause: str
    kind: str
    shift: float | None
    low: float | None
    high: float | None
    matters: bool
    decided: bool
    p: float | None
    samples: int
    instead: Any


Measured = tuple[float | None, list[Cause]]
"""The noise, and the causes. The noise is None where the answer is free text alone."""


def exact_causes(decision: Decision) -> Measured:
    """Rules draw from the same random stream each time, so one answer without each ingredient says all."""
    plain, causes = _as_json(decision.answers[None]), []
    for ingredient, answer in decision.answers.items():
        if ingredient is not None:
            instead = _as_json(answer)
            causes.append(_exact_cause(ingredient, distance(plain, instead, decision.schema), instead, 1))
    return distance(plain, plain, decision.schema), causes


def sampled_causes(decision: Decision, inquiry: Inquiry, recorded: Any, samples: int | None) -> Measured:
    """An ingredient whose absence leaves the prompt as it was can move nothing, and costs no call."""
    sampler = _Sampler(decision, inquiry, recorded, samples)
    noise, causes = sampler.measure()
    unseen = [one for one in decision.questions if one and one not in sampler.shown]
    return noise, causes + [_exact_cause(one, None if noise is None else 0.0, None, 0) for one in unseen]


class _SampleSizes(NamedTuple):
    """How many samples are taken. It is fixed before the first."""

    plain: int
    """With nothing left out."""
    first: int
    """Without each ingredient."""
    looks: tuple[int, ...]
    """The numbers of samples at which an ingredient is tested."""
    spare: int
    """For following up the ingredients that move the answer most."""


def _sample_sizes(causes: int, samples: int | None) -> _SampleSizes:
    if samples:
        return _SampleSizes(2 * samples, samples, (samples,), 0)
    if causes <= 11:
        return _SampleSizes(28, 4, (8, 24), _DEFAULT_CALLS - 28 - 4 * causes)
    return _SampleSizes(20, 2, (8, 20), max(30, _DEFAULT_CALLS - 20 - 2 * causes))


class _Sampler:
    """Samples a model's answers in stages, and follows up the ingredients that shift them most.

    Each ingredient has its share of the error rate whether or not it is followed up, so choosing cannot raise it.
    """

    def __init__(self, decision: Decision, inquiry: Inquiry, recorded: Any, samples: int | None) -> None:
        self.decision, self.inquiry, self.recorded = decision, inquiry, recorded
        plain = decision.questions[None].request.messages
        self.shown = [one for one, asked in decision.questions.items() if one and asked.request.messages != plain]
        self.samples: dict[Ingredient | None, list[Any]] = {one: [] for one in (None, *self.shown)}
        self.sizes = _sample_sizes(len(self.shown), samples)
        self.level = ALPHA / max(1, len(self.shown)) / len(self.sizes.looks)
        self.p: dict[Ingredient, float] = {}
        self.rng = np.random.default_rng(0)

    def measure(self) -> Measured:
        if distance(self.recorded, self.recorded, self.decision.schema) is None:
            self._ask(dict.fromkeys(self.shown, 1))
            return None, [_exact_cause(one, None, self.samples[one][0], 1) for one in self.shown]
        self._ask({None: self.sizes.plain} | dict.fromkeys(self.shown, self.sizes.first))
        for ingredient in self.shown:
            self._look(ingredient)
        self._follow_up()
        noise = _mean_within(self._distances(None))
        return noise, [self._cause(ingredient, noise) for ingredient in self.shown]

    def _follow_up(self) -> None:
        spare, plain = self.sizes.spare, self.sizes.plain
        while wanting := {one: more for one in self.shown if 0 < (more := self._to_next_look(one)) <= spare}:
            shifts = {one: self._distances(one)[:plain, plain:].mean() for one in wanting}
            leader = max(shifts, key=shifts.__getitem__)
            if not shifts[leader] and not self.inquiry.dry_run:  # Every answer so far is the same.
                return
            more = min(_BATCH, wanting[leader])
            self._ask({leader: more})
            self._look(leader)
            spare -= more

    def _to_next_look(self, ingredient: Ingredient) -> int:
        """How many more samples it takes, or 0 if there is no more to find out."""
        have = len(self.samples[ingredient])
        if self.p.get(ingredient, 1) <= self.level:
            return 0
        return next((look - have for look in self.sizes.looks if look > have), 0)

    def _look(self, ingredient: Ingredient) -> None:
        have, plain = len(self.samples[ingredient]), self.sizes.plain
        if have in self.sizes.looks and 1 / comb(plain + have, have) < self.level:
            self.p[ingredient] = p_of_difference(self._distances(ingredient), plain, round(20 / self.level), self.rng)

    def _ask(self, wanted: Mapping[Ingredient | None, int]) -> None:
        """Each sample has a seed of its own, so that all are independent and each is paid for once."""
        stand_in = self.decision.answer_type.model_construct(**self.recorded)  # For a dry run.
        owners, questions = [], []
        for one, more in wanted.items():
            question, have = self.decision.questions[one], len(self.samples[one])
            for number in range(have, have + more):
                request = replace(question.request, seed=seed_for(question.request.seed, "why", *(one or ()), number))
                owners.append(one)
                questions.append(replace(question, request=request, rule=lambda: stand_in))
        for one, answer in zip(owners, self.inquiry.answers(questions), strict=True):
            self.samples[one].append(self.recorded if answer is stand_in else _as_json(answer))

    def _distances(self, ingredient: Ingredient | None) -> Distances:
        answers = self.samples[None] + (self.samples[ingredient] if ingredient else [])
        distances = np.zeros((len(answers), len(answers)))
        for i, first in enumerate(answers):
            for j in range(i):
                distances[i, j] = distances[j, i] = distance(first, answers[j], self.decision.schema) or 0.0
        return distances

    def _cause(self, ingredient: Ingredient, noise: float) -> Cause:
        own, plain, p = self.samples[ingredient], self.sizes.plain, self.p.get(ingredient)
        distances = self._distances(ingredient)
        shift = _mean_between(distances, plain, self.rng)
        return Cause(
            cause=ingredient.name,
            kind=ingredient.kind,
            shift=shift.mean,
            low=shift.low,
            high=shift.high,
            matters=p is not None and p <= self.level and shift.mean > noise,
            decided=p is not None and not self._to_next_look(ingredient),
            p=p,
            samples=len(own),
            instead=own[int(distances[plain:, plain:].sum(axis=1).argmin())],
        )


def _exact_cause(ingredient: Ingredient, shift: float | None, instead: Any, samples: int) -> Cause:
    return Cause(
        cause=ingredient.name,
        kind=ingredient.kind,
        shift=shift,
        low=shift,
        high=shift,
        matters=shift is not None and shift > 1e-9,
        decided=shift is not None,
        p=None,
        samples=samples,
        instead=instead,
    )


def _as_json(answer: BaseModel) -> Any:
    return json.loads(dump(answer))


def distance(first: Any, second: Any, schema: Schema) -> float | None:
    """The distance between two JSON answers, from 0 to 1. Free text does not count, so it is None if that is all."""
    if "anyOf" in schema:
        branches = [_branch(value, schema["anyOf"]) for value in (first, second)]
        return distance(first, second, branches[0]) if branches[0] is branches[1] else 1.0
    if "enum" in schema or "format" in schema or isinstance(first, bool) or (first is None) != (second is None):
        return float(first != second)
    if isinstance(first, int | float) and isinstance(second, int | float):
        bounded = "minimum" in schema and "maximum" in schema
        scale = schema["maximum"] - schema["minimum"] if bounded else abs(first) + abs(second)
        return min(1.0, abs(first - second) / scale) if scale else 0.0
    if isinstance(first, dict) and isinstance(second, dict):
        return _of_shares(first, second) if "total" in schema else _of_fields(first, second, schema)
    if isinstance(first, list) and isinstance(second, list):
        if "positional" in schema:
            first, second = (dict(zip(schema["properties"], one, strict=False)) for one in (first, second))
            return _of_fields(first, second, schema)
        return _of_lists(first, second, schema)
    return 0.0 if first is None else None


def _of_fields(first: dict[str, Any], second: dict[str, Any], schema: Schema) -> float | None:
    fields = schema.get("properties", {})
    return _mean([distance(first.get(key), second.get(key), fields.get(key, {})) for key in first | second])


def _of_shares(first: dict[str, float], second: dict[str, float]) -> float:
    """The part of the whole that would have to move."""
    one, other = sum(first.values()), sum(second.values())
    if not one or not other:
        return float(one != other)
    return sum(abs(first.get(key, 0) / one - second.get(key, 0) / other) for key in {**first, **second}) / 2


def _of_lists(first: list[Any], second: list[Any], schema: Schema) -> float | None:
    """A list of fixed length, such as a ranking, goes place by place. In any other, the nearest items are paired."""
    item = schema.get("items", {})
    if _is_free_text(item) or (not item and all(isinstance(one, str) for one in (*first, *second))):
        return None
    if len(first) == len(second) == schema.get("minItems") == schema.get("maxItems"):
        return _mean([distance(one, other, item) for one, other in zip(first, second, strict=True)])
    pairs = sorted((distance(a, b, item) or 0.0, i, j) for i, a in enumerate(first) for j, b in enumerate(second))
    paired: dict[int, int] = {}
    total = float(abs(len(first) - len(second)))
    for apart, i, j in pairs:
        if i not in paired and j not in paired.values():
            paired[i] = j
            total += apart
    return total / max(len(first), len(second), 1)


def _is_free_text(schema: Schema) -> bool:
    return schema.get("type") == "string" and "enum" not in schema and "format" not in schema


def _branch(value: Any, branches: list[Schema]) -> Schema:
    """The first that the value's type, choices and keys fit."""
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    wanted = (kinds[type(value)],) if type(value) in kinds else ("integer", "number")

    def fits(branch: Schema) -> bool:
        if "enum" in branch:
            return value in branch["enum"]
        if isinstance(value, dict) and "properties" in branch:
            fields = branch["properties"]
            return all(key in fields and item in fields[key].get("enum", [item]) for key, item in value.items())
        return branch.get("type") in wanted or (isinstance(value, list) and "positional" in branch)

    return next(filter(fits, branches), branches[0])


def _mean(values: list[float | None]) -> float | None:
    scored = [value for value in values if value is not None]
    return fmean(scored) if scored else None


class _Shift(NamedTuple):
    mean: float
    low: float
    high: float


def _mean_within(distances: Distances) -> float:
    """The mean distance between two answers of one sample."""
    size = len(distances)
    return float(distances.sum() / (size * (size - 1))) if size > 1 else 0.0


def _mean_between(distances: Distances, plain: int, rng: np.random.Generator) -> _Shift:
    """The mean distance from one sample to the other, with a 95% interval from resampling both."""
    across = distances[:plain, plain:]
    rows, columns = (rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES) / size for size in across.shape)
    low, high = np.quantile(((rows @ across) * columns).sum(axis=1), [0.025, 0.975])
    mean = float(across.mean())
    return _Shift(mean, min(mean, float(low)), max(mean, float(high)))


def p_of_difference(distances: Distances, plain: int, shuffles: int, rng: np.random.Generator) -> float:
    """A permutation test on the energy distance (Székely and Rizzo), which is exact for any kind of answer."""
    others = len(distances) - plain
    weights = np.r_[np.full(plain, 1 / plain), np.full(others, -1 / others)]

    def energy(signed: NDArray[Any]) -> Any:
        return -((signed @ distances) * signed).sum(axis=-1)

    shuffled = energy(rng.permuted(np.tile(weights, (shuffles, 1)), axis=1))
    return float((1 + (shuffled >= energy(weights) - 1e-12).sum()) / (1 + shuffles))  # A tie counts against it.
