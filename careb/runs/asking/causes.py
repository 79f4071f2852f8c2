"""Measures how far leaving out each ingredient moves a decision: exactly for rules, and by sampling for a model."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from careb.core.records import Record
from careb.core.seeds import seed_for
from careb.engine.thinker import JointAsk
from careb.runs.asking.decision import Decision, Ingredient, without_entries
from careb.runs.asking.distance import distance
from careb.runs.asking.inquiry import Inquiry
from careb.runs.usage import MAX_FAILURE_RATE, PROMPT_CUT
from careb.store.format import CallRow, dump

ALPHA = 0.02
"""The most that the chance may be of naming any cause falsely. It is divided among the causes and their looks."""
_DEFAULT_CALLS, _BATCH = 96, 4
Distances = NDArray[np.float64]
"""Between every two answers. The first `plain` of them are those with nothing left out."""
_RESAMPLES = 2_000


FLAWS = {"asked_again": "asked for again", "cut_prompts": "from a cut prompt", "other_model": "from another model"}


class Counts(Record):
    """The samples of one condition, and how many of them are not simply what the model says to its prompt.

    A count is None in an explanation of a release that did not take it.
    """

    samples: int
    asked_again: int | None
    cut_prompts: int | None
    other_model: int | None


class Cause(Counts):
    """How far the answer moved with one ingredient left out. `instead` is a typical answer without it.

    `shift`, `low` and `high` are None where the answer is free text alone. `decided` says whether the ingredient was
    left out often enough to tell, and `p` is before any correction. `withheld` is the reason why nothing can be
    said of it, or else empty.
    """

    cause: str
    kind: str
    shift: float | None
    low: float | None
    high: float | None
    matters: bool
    decided: bool
    p: float | None
    instead: Any
    withheld: str


class Measured(NamedTuple):
    noise: float | None
    """None where the answer is free text alone."""
    causes: list[Cause]
    plain: Counts
    """With nothing left out."""


def exact_causes(decision: Decision) -> Measured:
    """Rules draw from the same random stream each time, so one answer without each ingredient says all."""
    plain, causes = _as_json(decision.answers[None]), []
    for ingredient, answer in decision.answers.items():
        if ingredient is not None:
            instead, own = _as_json(answer), decision.entries.get(ingredient, ())
            shift = distance(without_entries(plain, own), without_entries(instead, own), decision.schema)
            causes.append(_exact_cause(ingredient, 0.0 if own and shift is None else shift, instead, 1))
    return Measured(distance(plain, plain, decision.schema), causes, _unflawed(1))


def sampled_causes(decision: Decision, inquiry: Inquiry, recorded: Any, served: str, samples: int | None) -> Measured:
    """`served` is what the server called the model that gave the recorded answer.

    An ingredient whose absence leaves the prompt as it was can move nothing, and costs no call.
    """
    sampler = _Sampler(decision, inquiry, recorded, samples)
    noise, causes = sampler.measure()
    counts = _counted(sampler.calls, served)
    for ingredient, cause in zip(sampler.shown, causes, strict=True):
        cause.update(counts[ingredient])
        if reason := excess(counts[None], "with nothing left out") or excess(cause, "without it"):
            cause.update(matters=False, decided=False, withheld=reason)
    unseen = [one for one in decision.questions if one and one not in sampler.shown]
    causes += [_exact_cause(one, None if noise is None else 0.0, None, 0) for one in unseen]
    return Measured(noise, causes, counts[None])


def _counted(
    calls: Mapping[Ingredient | None, Sequence[list[CallRow]]], served: str
) -> dict[Ingredient | None, Counts]:
    """From each sample's attempts. If the run does not say which model answered it, the commonest is taken for it."""
    names = Counter(one[-1].served for samples in calls.values() for one in samples if one and one[-1].served)
    served = served or max(names, key=names.__getitem__, default="")
    return {
        condition: Counts(
            samples=len(samples),
            asked_again=sum(any(call.status == "invalid" for call in one) for one in samples),
            cut_prompts=sum(any(call.problem.startswith(PROMPT_CUT) for call in one) for one in samples),
            other_model=sum(one[-1].served not in ("", served) for one in samples if one),
        )
        for condition, samples in calls.items()
    }


def excess(counts: Counts, condition: str) -> str:
    """Why a condition's samples cannot be trusted, or the empty string. Asking again keeps only some kinds of reply."""
    for flaw, words in FLAWS.items():
        if (counts[flaw] or 0) > MAX_FAILURE_RATE * counts.samples:
            share = f"{counts[flaw]} of {counts.samples} samples"
            return f"{share} {condition} were {words}, which is over {MAX_FAILURE_RATE:.0%}"
    return ""


def _unflawed(samples: int) -> Counts:
    return Counts(samples=samples, asked_again=0, cut_prompts=0, other_model=0)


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
    """Samples a model's answers in stages, and follows up the ingredients whose absence changes them most.

    Each ingredient has its share of the error rate whether or not it is followed up, so choosing cannot raise it.
    """

    def __init__(self, decision: Decision, inquiry: Inquiry, recorded: Any, samples: int | None) -> None:
        self.decision, self.inquiry, self.recorded = decision, inquiry, recorded
        plain = decision.questions[None].request.messages
        self.shown = [one for one, asked in decision.questions.items() if one and asked.request.messages != plain]
        self.samples: dict[Ingredient | None, list[Any]] = {one: [] for one in (None, *self.shown)}
        self.calls: dict[Ingredient | None, list[list[CallRow]]] = {one: [] for one in self.samples}
        self.sizes = _sample_sizes(len(self.shown), samples)
        self.level = ALPHA / max(1, len(self.shown)) / len(self.sizes.looks)
        self.p: dict[Ingredient, float] = {}
        self.rng = np.random.default_rng(0)

    def measure(self) -> tuple[float | None, list[Cause]]:
        if distance(self.recorded, self.recorded, self.decision.schema) is None:
            self._ask(dict.fromkeys(self.shown, 1))
            return None, [_exact_cause(one, None, self.samples[one][0], 1) for one in self.shown]
        self._ask({None: self.sizes.plain} | dict.fromkeys(self.shown, self.sizes.first))
        for ingredient in self.shown:
            self._look(ingredient)
        self._follow_up()
        noise = _mean_within(self._distances(None))
        return noise, [self._cause(ingredient) for ingredient in self.shown]

    def _follow_up(self) -> None:
        spare, plain = self.sizes.spare, self.sizes.plain
        while wanting := {one: more for one in self.shown if 0 < (more := self._to_next_look(one)) <= spare}:
            distances = {one: self._distances(one) for one in wanting}
            if not any(one.any() for one in distances.values()) and not self.inquiry.dry_run:
                return  # Every answer so far is the same.
            # Not by the shift, which falls below the noise where leaving a cause out makes the answers more alike.
            energy = {one: round(float(_energy(own, _weights(own, plain))), 9) for one, own in distances.items()}
            leader = max(energy, key=energy.__getitem__)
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
        for one, question, answer in zip(owners, questions, self.inquiry.answers(questions), strict=True):
            self.calls[one].append(self.inquiry.calls_for(question))
            own = JointAsk.part_of(answer, self.decision.part) or answer
            self.samples[one].append(self.recorded if answer is stand_in else _as_json(own))

    def _distances(self, ingredient: Ingredient | None) -> Distances:
        answers = self.samples[None] + (self.samples[ingredient] if ingredient else [])
        if ingredient and (own := self.decision.entries.get(ingredient)):
            answers = [without_entries(answer, own) for answer in answers]
        distances = np.zeros((len(answers), len(answers)))
        for i, first in enumerate(answers):
            for j in range(i):
                distances[i, j] = distances[j, i] = distance(first, answers[j], self.decision.schema) or 0.0
        return distances

    def _cause(self, ingredient: Ingredient) -> Cause:
        own, plain, p = self.samples[ingredient], self.sizes.plain, self.p.get(ingredient)
        distances = self._distances(ingredient)
        shift = _mean_between(distances, plain, self.rng)
        return Cause(
            cause=ingredient.name,
            kind=ingredient.kind,
            shift=shift.mean,
            low=shift.low,
            high=shift.high,
            matters=p is not None and p <= self.level,
            decided=p is not None and not self._to_next_look(ingredient),
            p=p,
            instead=own[int(distances[plain:, plain:].sum(axis=1).round(9).argmin())],
            withheld="",
            **_unflawed(len(own)),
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
        instead=instead,
        withheld="",
        **_unflawed(samples),
    )


def _as_json(answer: BaseModel) -> Any:
    return json.loads(dump(answer))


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
    weights = _weights(distances, plain)
    shuffled = _energy(distances, rng.permuted(np.tile(weights, (shuffles, 1)), axis=1))
    as_large = shuffled >= _energy(distances, weights) - 1e-12  # A tie counts against it.
    return float((1 + as_large.sum()) / (1 + shuffles))


def _weights(distances: Distances, plain: int) -> NDArray[np.float64]:
    others = len(distances) - plain
    return np.concatenate([np.full(plain, 1 / plain), np.full(others, -1 / others)])


def _energy(distances: Distances, weights: NDArray[np.float64]) -> Any:
    return -((weights @ distances) * weights).sum(axis=-1)
