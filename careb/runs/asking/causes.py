"""Measures how far each ingredient moves a decision: exactly for rules, and by samples for a model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from math import comb
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from careb.core.seeds import seed_for
from careb.runs.asking.decision import Decision
from careb.runs.asking.distance import distance
from careb.runs.asking.explanation import Cause
from careb.runs.asking.ingredients import Ingredient
from careb.runs.asking.inquiry import Inquiry
from careb.runs.asking.shifts import Distances, mean_between, mean_within, p_of_difference
from careb.store.format import dump

ALPHA = 0.02
"""The most that the chance may be of naming any cause falsely. It is divided among the causes and their looks."""
_CALLS, _AT_A_TIME = 96, 4
Measured = tuple[float | None, list[Cause]]
"""The noise, and the causes. The noise is None where the answer is free text alone."""


def exact(decision: Decision) -> Measured:
    """Rules draw from the same random stream each time, so one answer without each ingredient says all."""
    plain, causes = _as_json(decision.answers[None]), []
    for ingredient, answer in decision.answers.items():
        if ingredient is not None:
            instead = _as_json(answer)
            causes.append(_certain(ingredient, distance(plain, instead, decision.schema), instead, 1))
    return distance(plain, plain, decision.schema), causes


def sampled(decision: Decision, inquiry: Inquiry, recorded: Any, samples: int | None) -> Measured:
    """An ingredient whose absence leaves the prompt as it was can move nothing, and costs no call."""
    sampler = _Sampler(decision, inquiry, recorded, samples)
    noise, causes = sampler.measure()
    unseen = [one for one in decision.questions if one and one not in sampler.shown]
    return noise, causes + [_certain(one, None if noise is None else 0.0, None, 0) for one in unseen]


class _Design(NamedTuple):
    """How many samples are taken. It is fixed before the first."""

    plain: int
    """With nothing left out."""
    first: int
    """Without each ingredient."""
    looks: tuple[int, ...]
    """The numbers of samples at which an ingredient is tested."""
    spare: int
    """For following up the ingredients that move the answer most."""


def _design(causes: int, samples: int | None) -> _Design:
    if samples:
        return _Design(2 * samples, samples, (samples,), 0)
    if causes <= 11:
        return _Design(28, 4, (8, 24), _CALLS - 28 - 4 * causes)
    return _Design(20, 2, (8, 20), max(30, _CALLS - 20 - 2 * causes))


class _Sampler:
    """Each ingredient has its share of the error rate whether or not it is followed up, so choosing cannot raise it."""

    def __init__(self, decision: Decision, inquiry: Inquiry, recorded: Any, samples: int | None) -> None:
        self.decision, self.inquiry, self.recorded = decision, inquiry, recorded
        plain = decision.questions[None].request.messages
        self.shown = [one for one, asked in decision.questions.items() if one and asked.request.messages != plain]
        self.samples: dict[Ingredient | None, list[Any]] = {one: [] for one in (None, *self.shown)}
        self.design = _design(len(self.shown), samples)
        self.level = ALPHA / max(1, len(self.shown)) / len(self.design.looks)
        self.p: dict[Ingredient, float] = {}
        self.rng = np.random.default_rng(0)

    def measure(self) -> Measured:
        if distance(self.recorded, self.recorded, self.decision.schema) is None:
            self._ask(dict.fromkeys(self.shown, 1))
            return None, [_certain(one, None, self.samples[one][0], 1) for one in self.shown]
        self._ask({None: self.design.plain} | dict.fromkeys(self.shown, self.design.first))
        for ingredient in self.shown:
            self._look(ingredient)
        self._follow_up()
        noise = mean_within(self._distances(None))
        return noise, [self._cause(ingredient, noise) for ingredient in self.shown]

    def _follow_up(self) -> None:
        spare, plain = self.design.spare, self.design.plain
        while wanting := {one: more for one in self.shown if 0 < (more := self._to_next_look(one)) <= spare}:
            shifts = {one: self._distances(one)[:plain, plain:].mean() for one in wanting}
            leader = max(shifts, key=shifts.__getitem__)
            if not shifts[leader] and not self.inquiry.dry_run:  # Every answer so far is the same.
                return
            more = min(_AT_A_TIME, wanting[leader])
            self._ask({leader: more})
            self._look(leader)
            spare -= more

    def _to_next_look(self, ingredient: Ingredient) -> int:
        """How many more samples it takes, or 0 if there is no more to find out."""
        have = len(self.samples[ingredient])
        if self.p.get(ingredient, 1) <= self.level:
            return 0
        return next((look - have for look in self.design.looks if look > have), 0)

    def _look(self, ingredient: Ingredient) -> None:
        have, plain = len(self.samples[ingredient]), self.design.plain
        if have in self.design.looks and 1 / comb(plain + have, have) < self.level:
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
        own, plain, p = self.samples[ingredient], self.design.plain, self.p.get(ingredient)
        distances = self._distances(ingredient)
        shift = mean_between(distances, plain, self.rng)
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


def _certain(ingredient: Ingredient, shift: float | None, instead: Any, samples: int) -> Cause:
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
