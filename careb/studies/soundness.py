"""Whether the runs behind a verdict are sound. Each check gives its reason for withholding one, or "" for none.

Runs are unsound where their replies were selected, where other models answered them under one name, or where the
change between them altered nothing.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from math import hypot, inf, sqrt
from typing import Any

import numpy as np
from scipy.special import bdtrc

from careb.formatting.text import count
from careb.metrics import Proposition
from careb.scenario.description import identity
from careb.stats.paired import ALPHA, paired
from careb.stats.verdicts import CLEAR
from careb.store.format import ONE_CALL
from careb.studies.folder import CENSORED, Key, Manifest, Outcome, StepTally, Sweep
from careb.studies.summary import (
    BASELINE,
    ArmRow,
    AuditCard,
    Condition,
    PairedEstimate,
    PrimaryContrast,
    PropositionRow,
    ReplyRow,
)

Weights = Mapping[str, float]
_WAYS = {"asked_again": "asked again", "stood_in": "stood in for", "altered": "altered", "cut": "with a cut prompt"}
_MOST = 0.5
"""The limit for one round or one agent, which have so few answers that chance would often pass a lower one."""
_DEVIATIONS = 5
"""How many standard deviations a reply that was not used is taken to lie, at most, from the one that took its place."""


class Soundness:
    """For some of a study's runs, or all."""

    def __init__(self, manifest: Manifest, outcomes: Mapping[Key, Outcome]) -> None:
        self.manifest, self.outcomes, self.limit = manifest, outcomes, manifest.max_failure_rate
        self._runs: dict[str, list[Outcome]] = {arm: [] for arm in manifest.arms}
        """By arm, in the same order of seeds and blocks."""
        for key, outcome in outcomes.items():
            self._runs[key.arm].append(outcome)
        self._steps = {arm: _summed(runs) for arm, runs in self._runs.items()}
        self._levels: dict[tuple[str, str], Soundness] = {}

    @cached_property
    def arms(self) -> dict[str, ArmRow]:
        return {arm: self._arm(arm, runs) for arm, runs in self._runs.items()}

    @cached_property
    def replies(self) -> list[ReplyRow]:
        return [
            ReplyRow(
                arm=arm,
                **step.model_dump(include={"step", "model", "questions", *_WAYS}),
                rate=step.rate,
                served=", ".join(step.served),
                fingerprints=", ".join(f"{mark} ({number})" for mark, number in step.fingerprints.items()),
            )
            for arm, steps in self._steps.items()
            for step in steps
        ]

    def reason(self, weights: Weights, metric: str, level: Mapping[str, Any] | None = None) -> str:
        """Why this sum of arms can have no verdict in this metric: overall, or at one level of a block."""
        part = self._at(*next(iter(level.items()))) if level else self
        return part._unsound(weights, metric) or part._unaltered(weights, metric)

    def failures(self, arm: str, metrics: Collection[str] = ()) -> str:
        """What is over the limit in an arm's runs, or in the questions that are these metrics."""
        lost, ended = self._lost(arm)
        if lost > self.limit * ended + 1e-9:
            return f"In {arm}, {lost:,} of {count(ended, 'run')} failed or are stuck on unusable replies, {self._over}"
        return self._failed_answers(arm, metrics)

    def is_worth_continuing(self) -> bool:
        """Whether runs are unfinished, but for those stuck in an arm whose failed answers rule out a verdict anyway.

        If no arm is sound, the trouble is the model's and not an arm's, and a pause says what to try.
        """
        spoilt = {arm for arm in self._runs if self._failed_answers(arm, ())}
        beyond_help = spoilt if len(spoilt) < len(self._runs) else set()
        paused = ((key.arm, run) for key, run in self.outcomes.items() if run.status == "paused")
        return any(not (run.stuck and arm in beyond_help) for arm, run in paused)

    @property
    def _over(self) -> str:
        return f"which is over the limit of {_percent(self.limit)}."

    def _failed_answers(self, arm: str, metrics: Collection[str]) -> str:
        steps = sorted(self._behind(arm, metrics), key=lambda step: -step.rate)
        if steps and (worst := steps[0]).rate > self.limit + 1e-9:
            ways = ", ".join(f"{number:,} {words}" for way, words in _WAYS.items() if (number := getattr(worst, way)))
            return f"In {arm}, {_failed(worst)} ({ways}), {self._over}"
        return _first(  # A metric may be of one round or one agent.
            f"In {arm}, {share:.0%} of the answers for {step.step} {place} failed."
            for step in steps
            for place, share in step.places.items()
            if share > max(_MOST, self.limit) + 1e-9
        )

    def checked(self, row: PrimaryContrast, scale: float) -> PrimaryContrast:
        """With the verdict that its tests gave, or else "withheld" and the reason."""
        weights, margin = self.manifest.contrasts[row.arm], self.manifest.margins.get(row.metric, 0)
        if not row.reason and row.verdict == "withheld":
            pairs = count(row.n + row.dropped, "pair")
            row.reason = f"There is no value in {row.dropped:,} of {pairs}, which could change the result."
        elif not row.reason and row.verdict in (*CLEAR, "equivalent"):
            limits = [0.0] if row.verdict in CLEAR else [-margin, margin]
            row.reason = self._undone(weights, row.metric, row, scale, limits)
        if row.reason:
            row.verdict = "withheld"
        return row

    def across_levels(self, row: PrimaryContrast) -> str:
        """Why nothing can be said of a contrast's consistency, in which each level counts however small it is."""
        weights, blocks = self.manifest.contrasts[row.arm], self.manifest.blocks
        return row.reason or _first(
            f"For the {block} {level}: {reason}"
            for block in self.manifest.consistency
            for level in blocks[block]
            if (reason := self._at(block, level)._unsound(weights, row.metric))
        )

    def of_point(self, arm: str, sweep: Sweep, metric: str, incomplete: bool) -> str:
        """Why a point of a curve cannot be relied on."""
        reason = self.failures(arm, [metric]) or self._other_models([next(iter(sweep.points)), arm], metric)
        return reason or incomplete * f"In {arm}, over {_percent(self.limit)} of the values of {metric} are missing."

    def checked_proposition(
        self, proposition: Proposition, rows: Sequence[PropositionRow], scale: Callable[[str], float], spread: Weights
    ) -> None:
        """Make its rows in one arm inconclusive, with the reason, if need be. `spread` is each metric's sd."""
        arm, verdict = rows[0].arm, rows[0].verdict
        deciding = [(test, row) for test, row in zip(proposition.evidence, rows, strict=True) if test.direction]
        reason = self.failures(arm, [test.metric for test, _ in deciding])
        for test, row in deciding if verdict != "inconclusive" else ():
            limit = 0 if verdict == "supported" else test.direction * test.margin
            ends = [test.direction * end for end in (row.low, row.high) if end is not None]
            if verdict == "supported" or max(ends, default=0) < test.margin:
                found = row | {"sd": spread[test.metric]}
                reason = reason or self._undone({arm: 1}, test.metric, found, scale(test.metric), [limit])
        for row in rows if reason else ():
            row.verdict, row.reason = "inconclusive", reason

    def audited(self) -> list[str]:
        """Those of an audit's conditions that tested its claim. One that altered nothing is no sign of robustness."""
        return [name for name in self._conditions if name == BASELINE or not self._not_audited(name)]

    def checked_card(self, card: AuditCard, scale: float) -> AuditCard:
        """With the verdict that its conditions gave, or else "inconclusive" and the reason."""
        [metric], reasons = self.manifest.metrics, [self.failures(arm, self.manifest.metrics) for arm in self.arms]
        reasons.append(self._unaltered(self._conditions[BASELINE], metric))
        for row in card.conditions:
            if row.estimate is None:
                row.reason = self._not_audited(row.name) if row.name in self._conditions else ""
                continue
            unsound = self._unsound({**self._conditions[BASELINE], **self._conditions[row.name]}, metric)
            row.reason = unsound or self._condition_undone(row, scale)
            if unsound or row.status == "broken" or card.verdict == "robust":
                reasons.append(row.reason)
            if row.reason:
                row.status = "withheld"
        if any(arm.unfinished_runs for arm in self.arms.values()):
            reasons.append("Some runs are not finished.")
        if reason := _first(reasons):
            card.verdict, card.reason = "inconclusive", reason
        return card

    def _arm(self, arm: str, runs: list[Outcome]) -> ArmRow:
        statuses, calls = Counter(run.status for run in runs), Counter[str]()
        for run in runs:
            calls.update(run.calls)
        (lost, ended), reason = self._lost(arm), self.failures(arm, self.manifest.questions)
        return ArmRow(
            arm=arm,
            runs=statuses["complete"],
            failed_runs=statuses["failed"],
            unfinished_runs=statuses["paused"],
            stuck_runs=sum(run.stuck for run in runs),
            calls=calls["total"] - calls["inherited"],
            shared_calls=calls["inherited"],
            failed_calls=calls["failed"],
            fallbacks=calls["fallback"],
            failure_rate=max([lost / max(1, ended), *(step.rate for step in self._steps[arm])]),
            withheld=bool(reason),
            reason=reason,
        )

    def _at(self, block: str, level: str) -> "Soundness":
        if (block, level) not in self._levels:
            place = list(self.manifest.blocks).index(block)
            outcomes = {key: outcome for key, outcome in self.outcomes.items() if key.block[place] == level}
            self._levels[block, level] = Soundness(self.manifest, outcomes)
        return self._levels[block, level]

    def _lost(self, arm: str) -> tuple[int, int]:
        """How many of an arm's runs ended without a result, and how many ended. A spent budget selects none."""
        ended = [run for run in self._runs[arm] if run.has_ended]
        return sum(run.status != "complete" for run in ended), len(ended)

    def _behind(self, arm: str, metrics: Collection[str]) -> list[StepTally]:
        return [step for step in self._steps[arm] if step.bears_on(metrics)]

    def _unsound(self, arms: Collection[str], metric: str) -> str:
        return _first(self.failures(arm, [metric]) for arm in arms) or self._other_models(arms, metric)

    def _other_models(self, arms: Collection[str], metric: str) -> str:
        share, reason = self._mismatch(arms, metric)
        return reason if share > self.limit + 1e-9 else ""

    def _mismatch(self, arms: Collection[str], metric: str) -> tuple[float, str]:
        """The largest share of one arm's answers that came from other models than another arm's, under one name."""
        served: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for arm in arms:
            for step in self._behind(arm, [metric]):
                if step.served:
                    served[step.model][arm].update(step.served)
        found = [(0.0, "")]
        for model, by_arm in served.items():
            (first, own), *others = by_arm.items()
            for arm, its in others:
                share = sum(max(0, number / its.total() - own[name] / own.total()) for name, number in its.items())
                who = f"{_shares(own)} in {first}, and by {_shares(its)} in {arm}"
                found.append((share, f"{model} was answered by {who}. Name one exact model, and start anew."))
        return max(found)

    def _undone(
        self, weights: Weights, metric: str, found: Mapping[str, Any], scale: float, limits: Iterable[float | None]
    ) -> str:
        """Whether failures below the limit could carry the interval `found` to a value that its verdict rules out.

        A share of the replies can move a mean of them by that share of their range. The range is taken to be the
        metric's size, or some deviations of one reply if that is more.
        """
        if found["low"] is None:
            return ""
        limits = list(limits)
        if reason := self._selected(weights, metric, found, limits):
            return reason

        # Of one arm's values. A few pairs may understate it.
        spread = found["sd"] / hypot(*weights.values()) * (1 + 1 / sqrt(found["n"]))

        def reach(step: StepTally) -> float:
            deviation = spread * sqrt(step.questions / found["n"])
            # No share r of any values lies more than 1 / sqrt(r (1 - r)) deviations from the rest.
            far = 1 / max(sqrt(step.rate * (1 - step.rate)), 1 / _DEVIATIONS)
            return step.rate * max(scale, far * deviation)

        mismatch, other_models = self._mismatch(weights, metric)
        behind = {arm: [part for step in self._behind(arm, [metric]) for part in _parts(step)] for arm in weights}
        slack = sum(abs(weights[arm]) * max(map(reach, behind[arm]), default=0) for arm in weights)
        low, high = found["low"] - slack - mismatch * scale, found["high"] + slack + mismatch * scale
        if slack + mismatch < 1e-12 or not any(limit is not None and low <= limit <= high for limit in limits):
            return ""
        if mismatch * scale > slack:
            return other_models
        steps = [(arm, step) for arm in weights for step in behind[arm]]
        arm, step = max(steps, key=lambda one: reach(one[1]))
        return f"In {arm}, {_failed(step)}. That is within the limit, but could account for the result."

    def _selected(self, weights: Weights, metric: str, found: Mapping[str, Any], limits: list[float | None]) -> str:
        """Whether agents who answered in one arm and not in another could account for the result (Manski's bounds).

        Those who are missing in all the arms alike select nothing: the contrast is then about the others.
        """
        if metric not in self.manifest.questions:
            return ""
        ends, moves = _ends(self.manifest.questions[metric]), []
        for runs in zip(*(self._runs[arm] for arm in weights), strict=True):
            values = [value for run in runs if (value := run.metrics.get(metric)) is not None]
            if len(values) < len(runs):
                continue
            missing = [run.missing.get(metric, {}) for run in runs]
            everywhere, down, up = set.intersection(*map(set, missing)), 0.0, 0.0
            for weight, value, its in zip(weights.values(), values, missing, strict=True):
                if lost := sum(share for agent, share in its.items() if agent not in everywhere):
                    shifts = [weight * (end - value) * lost / (1 - sum(its.values()) + lost) for end in ends]
                    down, up = down + min(shifts), up + max(shifts)
            moves.append((down, up))
        down, up = np.mean(moves, axis=0) if moves else (0, 0)
        if down == up or not any(
            one is not None and found["low"] + down <= one <= found["high"] + up for one in limits
        ):
            return ""
        shares = ", ".join(
            f"{np.mean([sum(run.missing.get(metric, {}).values()) for run in self._runs[arm]]):.0%} in {arm}"
            for arm in weights
        )
        return (
            f"Answers to {metric} are missing ({shares}), and not the same agents'. That could account for the result."
        )

    def _unaltered(self, weights: Weights, metric: str) -> str:
        """Whether the arms that are compared are the same, whatever the model's own noise makes of them."""
        pairs = [
            dict(zip(weights, runs, strict=True))
            for runs in zip(*(self._runs[arm] for arm in weights), strict=True)
            if all(run.status == "complete" and run.digest for run in runs)
        ]
        if not pairs or abs(sum(weights.values())) > 1e-9:
            return ""
        if idle := self._idle(weights, pairs, {"never"}):
            return f"The change altered nothing that could be tested, since {idle} never ran."
        # A module that ran last may still have changed what is measured, as it may a tie. An interview shows it too.
        if metric not in self.manifest.questions and (idle := self._idle(weights, pairs, {"never", "late"})):
            values = np.array([[run.metrics.get(metric) for run in pair.values()] for pair in pairs], dtype=float)
            if (p := paired(values @ list(weights.values())).p) is None or p >= ALPHA:
                return f"The change reached nobody, since no agent acted after {idle} had run."
        if all(_cancel(weights, {arm: _course(run, metric) for arm, run in pair.items()}) for pair in pairs):
            return "The change altered nothing: on every seed, the arms took the same course."
        return ""

    def _idle(self, weights: Weights, pairs: list[dict[str, Outcome]], idle: set[str]) -> str:
        """The names of the modules that took only so much part, if the arms differ in nothing else."""
        parts = {(name, part) for pair in pairs for run in pair.values() for name, part in run.modules.items()}
        names = {name for name, _ in parts} - {name for name, part in parts if part not in idle}

        def alike(left_out: Collection[str]) -> bool:
            arms = {arm: _without(self.manifest.arms[arm], run.modules, left_out) for arm, run in pairs[0].items()}
            return _cancel(weights, arms)

        if not names or not alike(names):
            return ""
        return " and ".join(name for name in sorted(names) if not alike(names - {name}))

    @cached_property
    def _conditions(self) -> dict[str, Weights]:
        """Of an audit, those that were run."""
        conditions = (self.manifest.claim or {})["conditions"]
        return {name: one["weights"] for name, one in conditions.items() if "weights" in one}

    def _change(self, name: str) -> Weights:
        return {arm: -weight for arm, weight in self._conditions[BASELINE].items()} | dict(self._conditions[name])

    def _not_audited(self, name: str) -> str:
        [metric], change = self.manifest.metrics, self._change(name)
        return "" if self._unaltered(self._conditions[BASELINE], metric) else self._unaltered(change, metric)

    def _condition_undone(self, row: Condition, scale: float) -> str:
        [metric], claim = self.manifest.metrics, self.manifest.claim or {}
        tests: list[tuple[Weights, PairedEstimate | None, list[float | None]]] = [
            (self._conditions[row.name], row.estimate, [claim["above"], claim["below"]])
        ]
        if tolerance := claim["tolerance"]:
            tests.append((self._change(row.name), row.change, [-tolerance, tolerance]))
        return _first(
            self._undone(weights, metric, found, scale, limits)
            for weights, found, limits in tests
            if found and row.status in ("preserved", "broken")
        )


def _ends(asked: Mapping[str, Any]) -> tuple[float, float]:
    """The least and the most that one agent could add to a registered question's metric."""
    points = [0, 1] if asked["choice"] is not None else asked["scale"] or asked["choices"] or [-inf, inf]
    low, high = min(points), max(points)
    return (low - high, high - low) if "before" in asked else (low, high)


def _summed(runs: list[Outcome]) -> list[StepTally]:
    """By step and model, in the order in which they first came."""
    steps: dict[tuple[str, str], list[StepTally]] = {}
    for run in runs:
        for step in run.steps or ():
            steps.setdefault((step.step, step.model), []).append(step)

    def total(alike: list[StepTally]) -> StepTally:
        sums = {name: sum(getattr(step, name) for step in alike) for name in ("questions", "affected", *_WAYS)}
        served, places, asked = Counter[str](), dict[str, float](), dict[str, int]()
        for step in alike:
            served.update(step.served)
            places |= {place: places.get(place, 0) + share / len(alike) for place, share in step.places.items()}
            asked |= {place: step.asked.get(place, 1) * len(alike) for place in step.places}

        def is_beyond_chance(place: str) -> bool:
            p = bdtrc(round(places[place] * asked[place]) - 1, asked[place], sums["affected"] / sums["questions"])
            return bool(p * sums["questions"] / asked[place] < ALPHA)  # Any place might have stood out.

        # Only places where failures gather matter, and there may be thousands of others.
        gathered = {place: share for place, share in places.items() if share > _MOST or is_beyond_chance(place)}
        marks = sum((Counter(step.fingerprints) for step in alike), Counter[str]())
        found = {"served": served, "fingerprints": marks, "places": gathered, "asked": asked}
        return alike[0].model_copy(update=sums | found)

    return [total(alike) for alike in steps.values()]


def _parts(step: StepTally) -> list[StepTally]:
    """The step, and each round or agent in which its failures gather, since a metric may be of that one alone."""
    parts = [step]
    for place, share in step.places.items():
        size = step.asked[place]
        parts.append(StepTally(step=f"{step.step} {place}", questions=size, affected=round(share * size)))
    return parts


def _course(run: Outcome, metric: str) -> Hashable:
    """What happened in a run, and what its models were asked. The same answers to other prompts are a finding.

    A module's own prompts do not count, since it has an effect only through what others are then asked, or do.
    """
    steps = [step for step in run.steps or () if step.bears_on([metric])]
    asked = frozenset(step.requests for step in steps if step.step not in (*run.modules, ONE_CALL))
    return run.digest, asked, run.metrics.get(metric), run.metrics.get(metric + CENSORED)


def _cancel(weights: Weights, kinds: Mapping[str, Hashable]) -> bool:
    """Whether a sum of arms is nothing, given which arms are of the same kind."""
    sums: dict[Hashable, float] = defaultdict(float)
    for arm, kind in kinds.items():
        sums[kind] += weights[arm]
    return all(abs(total) < 1e-9 for total in sums.values())


def _without(scenario: Mapping[str, Any], modules: Iterable[str], left_out: Collection[str]) -> str:
    """A stored scenario whose `modules` have these names, as text in which some of them appear nowhere."""

    def stripped(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: stripped(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [stripped(item) for item in value if key not in ("off", "without") or item not in left_out]
        return value

    rest = stripped(identity(dict(scenario))) | {"name": None, "arguments": None}
    rest["modules"] = [one for name, one in zip(modules, rest["modules"], strict=False) if name not in left_out]
    rest["schedule"] = [one for one in rest.get("schedule", ()) if one["values"] or one["without"] or one["announce"]]
    return json.dumps(rest, sort_keys=True)


def _failed(step: StepTally) -> str:
    return f"{step.affected:,} of {step.questions:,} answers for {step.step} failed"


def _shares(served: Counter[str]) -> str:
    total = served.total()
    return " and ".join(
        name if number == total else f"{name} ({number / total:.0%})" for name, number in served.items()
    )


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _first(reasons: Iterable[str]) -> str:
    return next(filter(None, reasons), "")
