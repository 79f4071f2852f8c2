"""From the metrics of a study's runs to its contrasts, curves, propositions and Audit Card. It reads no file."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from careb.metrics import Evidence, Proposition
from careb.metrics.metric import mean
from careb.stats import verdicts
from careb.stats.paired import ALPHA, Array, Paired, alpha_spending, amplification, bounds, holm, mean_interval, paired
from careb.stats.verdicts import Sample
from careb.studies.folder import CENSORED, Key, Manifest, Outcome, Sweep
from careb.studies.soundness import Soundness
from careb.studies.summary import (
    BASELINE,
    DIMENSIONS,
    Agreement,
    AmplificationRow,
    ArmRow,
    AuditCard,
    Condition,
    ConsistencyRow,
    Contrast,
    CurvePoint,
    EvidenceRow,
    PairedEstimate,
    PrimaryContrast,
    PropositionRow,
)

Weights = Mapping[str, float]


class Inference:
    """For some of a study's seeds, or all."""

    def __init__(self, manifest: Manifest, outcomes: Mapping[Key, Outcome]) -> None:
        self.manifest, self.outcomes = manifest, outcomes
        self.soundness = Soundness(manifest, outcomes)

    @cached_property
    def values(self) -> pd.DataFrame:
        """Every metric of every run; NaN where the metric is undefined or the run is not complete."""
        values = pd.DataFrame([outcome.metrics for outcome in self.outcomes.values()], dtype=float)
        values = values.reindex(columns=list(dict.fromkeys([*self.manifest.metrics, *values])))
        index = [(key.arm, *key.block, key.seed) for key in self.outcomes]
        return values.set_axis(pd.MultiIndex.from_tuples(index, names=["arm", *self.manifest.blocks, "seed"]))

    @property
    def arms(self) -> dict[str, ArmRow]:
        return self.soundness.arms

    @cached_property
    def card(self) -> AuditCard | None:
        if not self.manifest.claim:
            return None
        return self.soundness.checked_card(_card(self, self.manifest.claim), self.scale(self.manifest.metrics[0]))

    @cached_property
    def curves(self) -> list[CurvePoint]:
        """Sweep by sweep, metric by metric and curve by curve, with x rising."""
        sweeps, metrics = self.manifest.sweeps, self.manifest.metrics
        return [point for sweep in sweeps for metric in metrics for point in self._curves(sweep, metric)]

    def consistency(self, contrasts: Sequence[PrimaryContrast]) -> list[ConsistencyRow]:
        """Whether each of these keeps its sign across the levels of the blocks that registered a criterion."""
        required = self.manifest.consistency
        rows = []
        for contrast in contrasts if required else ():
            counts = {}
            for block in required:
                means = [row.mean or 0 for row in self._rows(contrast.arm, contrast.metric, block)]
                counts[block] = sum(mean * (contrast.mean or 0) > 0 for mean in means), len(means)
            blocks = {block: Agreement(agree=agree, of=levels) for block, (agree, levels) in counts.items()}
            reason = self.soundness.across_levels(contrast)
            verdict = verdicts.consistency_verdict("withheld" if reason else contrast.verdict, counts, required)
            rows.append(
                ConsistencyRow(arm=contrast.arm, metric=contrast.metric, blocks=blocks, verdict=verdict, reason=reason)
            )
        return rows

    def primary_contrasts(self, alpha: float = ALPHA, only: Collection[str] | None = None) -> list[PrimaryContrast]:
        """The primary contrasts, or `only` those named, each with its verdict at this level."""
        rows = [row for row in self.contrasts(self.manifest.metrics, None) if only is None or row.arm in only]
        adjusted = holm([row.p for row in rows])
        found = verdicts.contrast_verdicts([self._sample(row) for row in rows], self.manifest.max_failure_rate, alpha)
        for place, row in enumerate(rows):
            # Or a study could be paused, looked at, and left at a lucky moment.
            if found[place] in verdicts.DECIDED and self.is_unfinished(self.manifest.contrasts[row.arm]):
                found[place] = "unclear"
        tested = [
            PrimaryContrast(
                **row,
                p_holm=p_holm,
                verdict=verdict,
                set_aside=verdicts.set_aside(row.n, row.dropped, len(rows), alpha),
            )
            for row, p_holm, verdict in zip(rows, adjusted, found, strict=True)
        ]
        return [self.soundness.checked(row, self.scale(row.metric)) for row in tested]

    def contrasts(self, metrics: list[str], by: str | None) -> list[Contrast]:
        return [row for metric in metrics for name in self.manifest.contrasts for row in self._rows(name, metric, by)]

    def differences(self, weights: Weights, metric: str) -> "pd.Series[float]":
        """The weighted sum of arms, for each independent pair."""
        return pd.Series(self._pairs(_weighted(self._cut_off(weights, metric)[0], weights)))

    def of_arm(self, arm: str) -> pd.DataFrame:
        """Every metric of one arm, with a row for each independent unit."""
        return pd.DataFrame({metric: self.differences({arm: 1}, metric) for metric in self.values})

    def horizon(self, arms: Collection[str], metric: str) -> float | None:
        """For a time to an event that did not always come in these arms: how long each of their runs was watched."""
        return self._cut_off(arms, metric)[1]

    def scale(self, metric: str) -> float:
        """The metric's largest size in the study, or 1 if that is more, as for any share."""
        sizes = np.abs([self._grid(metric), self._grid(metric + CENSORED)])
        return float(np.fmax.reduce(sizes, axis=None, initial=1.0))

    def is_too_incomplete(self, weights: Weights, metric: str) -> bool:
        """Whether too many pairs lack a value although their runs have ended."""
        return verdicts.too_many_missing(self.ended(weights, metric), self.manifest.max_failure_rate)

    def is_unfinished(self, arms: Collection[str]) -> bool:
        return bool(np.isnan(self._of(arms, self._paused)).any())

    def ended(self, weights: Weights, metric: str) -> "pd.Series[float]":
        """The differences of the pairs that have no unfinished run."""
        unfinished = np.isnan(self._pairs(self._of(weights, self._paused).sum(axis=-1)))
        return self.differences(weights, metric)[~unfinished]

    @cached_property
    def _paused(self) -> Array:
        return self._shaped(np.array([0.0 if one.has_ended else np.nan for one in self.outcomes.values()]))

    def _grid(self, metric: str) -> Array:
        column = self.values[metric].to_numpy() if metric in self.values else np.full(len(self.outcomes), np.nan)
        return self._shaped(column)

    def _cut_off(self, arms: Collection[str], metric: str, part: Any = ...) -> tuple[Array, float | None]:
        """These arms' values, and the horizon at which an event that never came counts as coming.

        That makes their mean a restricted one. Only the runs that are compared set it, so no others can shorten it.
        """
        values, watched = (self._of(arms, self._grid(name))[part] for name in (metric, metric + CENSORED))
        if np.isnan(watched).all():
            return values, None
        horizon = float(np.nanmin(watched))
        return np.minimum(np.where(np.isnan(watched), values, horizon), horizon), horizon

    def _shaped(self, column: Array) -> Array:
        """With an axis for the seed, one for each block, and one for the arm, which is the order of the runs."""
        return column.reshape(-1, *map(len, self.manifest.blocks.values()), len(self.manifest.arms))

    def _of(self, arms: Collection[str], grid: Array) -> Array:
        names = list(self.manifest.arms)
        return grid[..., [names.index(arm) for arm in arms]]

    def _pairs(self, values: Array) -> Array:
        """The levels of a block share a seed's draws, so their mean counts once, and only if none is missing."""
        shared = [axis for axis, block in enumerate(self.manifest.blocks, 1) if block not in self.manifest.own_draws]
        pairs: Array = values.mean(axis=tuple(shared)).ravel()
        return pairs

    def _sample(self, row: Contrast) -> Sample:
        weights = self.manifest.contrasts[row.arm]
        return Sample(
            self.ended(weights, row.metric),
            Paired(**{field.name: row[field.name] for field in fields(Paired)}),
            margin=self.manifest.margins.get(row.metric),
            scale=self.scale(row.metric),
            censored=row.cut_off_at is not None,
            withheld=bool(row.reason),
        )

    def _curves(self, sweep: Sweep, metric: str) -> Iterator[CurvePoint]:
        of_arms = {arm: self.differences({arm: 1}, metric) for arm in sweep.points}
        every = np.concatenate(list(of_arms.values()))
        curves = list(dict.fromkeys(series for _, series in sweep.points.values()))
        for arm, (x, series) in sorted(sweep.points.items(), key=lambda item: (curves.index(item[1][1]), item[1][0])):
            values = np.sort(of_arms[arm].dropna().to_numpy())  # The bootstrap's draws then ignore the order of seeds.
            low, high = mean_interval(values, every) if len(values) > 1 else (None, None)
            reason = self.soundness.of_point(arm, sweep, metric, self.is_too_incomplete({arm: 1}, metric))
            yield CurvePoint(
                metric=metric,
                along=sweep.along,
                x=x,
                by=sweep.by,
                series=series,
                arm=arm,
                mean=float(values.mean()) if len(values) else None,
                low=low,
                high=high,
                n=len(values),
                dropped=len(of_arms[arm]) - len(values),
                cut_off_at=self.horizon([arm], metric),
                withheld=bool(reason),
                reason=reason,
            )

    def _rows(self, contrast: str, metric: str, by: str | None) -> Iterator[Contrast]:
        """One contrast in one metric: overall, or within each level of the block `by`."""
        weights = self.manifest.contrasts[contrast]
        controls = [weight < 0 for weight in weights.values()]
        strata: list[tuple[dict[str, Any], Any]] = [({}, ...)]
        if by:
            before = (slice(None),) * (1 + list(self.manifest.blocks).index(by))
            strata = [({by: level}, (*before, [place])) for place, level in enumerate(self.manifest.blocks[by])]
        for label, part in strata:
            values, horizon = self._cut_off(weights, metric, part)
            pairs = self._pairs(_weighted(values, weights))
            used = self._pairs(values[..., controls].mean(axis=-1))[~np.isnan(pairs)]
            yield Contrast(
                **label,
                arm=contrast,
                metric=metric,
                **asdict(paired(pairs)),
                control=float(used.mean()) if len(used) else None,
                cut_off_at=horizon,
                failed_calls=sum(self.arms[arm].failed_calls for arm in weights),
                fallbacks=sum(self.arms[arm].fallbacks for arm in weights),
                reason=self.soundness.reason(weights, metric, label),
            )


def _weighted(values: Array, weights: Weights) -> Array:
    terms = values * list(weights.values())
    total = terms.sum(axis=-1)
    return np.where(np.abs(total) <= 1e-12 * np.abs(terms).max(axis=-1), 0.0, total)


class Looks(NamedTuple):
    contrasts: list[PrimaryContrast]
    """Each as it stood at the first look that decided it, or else at the latest."""
    stopped_at: int | None
    """The number of seeds at which all were decided, if that was before the last look."""


def take_looks(manifest: Manifest, outcomes: Mapping[Key, Outcome]) -> Looks:
    rows: list[PrimaryContrast] = []
    for seeds, alpha in zip(manifest.looks, alpha_spending(manifest.looks), strict=True):
        so_far = first_seeds(manifest, outcomes, seeds)
        if any(outcome.status == "paused" for outcome in so_far.values()):
            break
        latest = Inference(manifest, so_far).primary_contrasts(alpha)
        rows = [
            old if old.verdict in verdicts.DECIDED else new for old, new in zip(rows or latest, latest, strict=True)
        ]
        if seeds < manifest.looks[-1] and all(row.verdict in verdicts.DECIDED for row in rows):
            return Looks(rows, seeds)
    if not rows:  # Nothing may be decided before the first look.
        rows = Inference(manifest, outcomes).primary_contrasts()
        for row in rows:
            row.verdict = "withheld" if row.reason else "unclear"
    return Looks(rows, None)


def first_seeds(manifest: Manifest, outcomes: Mapping[Key, Outcome], number: int) -> dict[Key, Outcome]:
    seeds = set(manifest.seeds[:number])
    return {key: outcome for key, outcome in outcomes.items() if key.seed in seeds}


def judge_propositions(
    propositions: Sequence[Proposition],
    arm: str,
    runs: pd.DataFrame,
    withheld: bool,
    incomplete: Collection[str] = (),
    alpha: float = ALPHA,
) -> list[PropositionRow]:
    """A row for each test of each proposition. The `incomplete` metrics are missing too often to decide anything."""
    named = {proposition.name: proposition for proposition in propositions}
    tests = {name: [_evidence(runs, test) for test in proposition.evidence] for name, proposition in named.items()}
    # A proposition needs all of its deciding tests, so its p is the largest of theirs.
    deciding: list[list[Any]] = [[row.p for row, _ in found if row.decides] for found in tests.values()]
    adjusted = holm([None if None in p_values else max(p_values) for p_values in deciding])
    samples = [
        [one._replace(withheld=withheld or row.metric in incomplete) for row, one in found if row.decides]
        for found in tests.values()
    ]
    judged, rows = verdicts.proposition_verdicts(samples, alpha), []
    for (name, proposition), p_holm, verdict in zip(named.items(), adjusted, judged, strict=True):
        family = max(len(named), sum(row.decides for row, _ in tests[name]))
        rows += [
            PropositionRow(
                arm=arm,
                proposition=name,
                verdict=verdict,
                reason="",
                **row,
                p_holm=p_holm,
                set_aside=verdicts.set_aside(row.n, len(runs) - row.n, family, alpha),
                source=proposition.source,
            )
            for row, _ in tests[name]
        ]
    return rows


def _evidence(runs: pd.DataFrame, test: Evidence) -> tuple[EvidenceRow, Sample]:
    """One statistic against its null: as it is shown, and turned so that the expected sign is positive."""
    observed = runs.reindex(columns=[test.metric])[test.metric].astype(float)
    # A statistic with no null of its own is zero when there is nothing to find.
    null = runs[f"{test.metric}_null"].astype(float) if f"{test.metric}_null" in runs else observed * 0
    null = null.mask((observed - null).abs() < 1e-12, observed)  # Rounding has a sign, but is no excess.
    excess = observed - null
    found, used = paired(excess), excess.notna()
    row = EvidenceRow(
        test=test.label,
        metric=test.metric,
        decides=bool(test.direction),
        n=found.n,
        observed=mean(observed[used]) if found.n else None,
        null=mean(null[used]) if found.n else None,
        excess=found.mean,
        low=found.low,
        high=found.high,
        p=found.p,
        published=test.published,
    )
    scale = float(np.fmax(1, observed.abs().max()))
    return row, Sample(test.direction * excess, paired(-excess) if test.direction < 0 else found, test.margin, scale)


def _card(found: Inference, claim: Mapping[str, Any]) -> AuditCard:
    [metric], limit, conditions = found.manifest.metrics, found.manifest.max_failure_rate, claim["conditions"]
    criterion = verdicts.Criterion(claim["above"], claim["below"], claim["tolerance"])

    def sample(weights: Weights) -> Sample:
        values, censored = found.differences(weights, metric), found.horizon(weights, metric) is not None
        return Sample(values, paired(values), scale=found.scale(metric), censored=censored)

    weights = {name: conditions[name]["weights"] for name in found.soundness.audited()}
    less_baseline = {arm: -weight for arm, weight in weights[BASELINE].items()}
    audited = {name: sample(own) for name, own in weights.items()}
    changes = {name: sample(own | less_baseline) for name, own in weights.items() if name != BASELINE}
    statuses = {
        name: verdicts.condition_status(criterion, one, changes.get(name), conditions=len(audited), max_missing=limit)
        for name, one in audited.items()
    }
    perturbed = [(name, statuses[name], conditions[name]["relevant"]) for name in changes]
    verdict, reason = verdicts.audit_verdict(statuses[BASELINE], perturbed, metric, limit)
    rows = [
        Condition(
            name=name,
            dimension=condition.get("dimension"),
            relevant=condition.get("relevant"),
            status=statuses.get(name, "not audited")
            .replace("incomplete", "undecided")
            .replace("censored", "undecided"),
            reason="",
            estimate=_estimate(audited[name]) if name in audited else None,
            change=_estimate(changes[name]) if name in changes else None,
        )
        for name, condition in conditions.items()
    ]
    # Other headings over the same words do not test framing. Audits of 0.1.0 mark that case only by its name.
    thorough = [name for name in changes if not conditions[name].get("headings_only", name == "wording formal")]
    dimensions = {conditions[name]["dimension"] for name in thorough}
    estimates = [*audited.values(), *changes.values()]
    tests = len(audited) * criterion.tests
    return AuditCard(
        claim=claim["text"],
        role=claim["role"],
        scope=claim["scope"],
        criterion=_criterion_in_words(
            claim, metric, {name: found.horizon(own, metric) for name, own in weights.items()}
        ),
        conditions=rows,
        verdict=verdict,
        reason=reason,
        set_aside=max(verdicts.set_aside(one.shown.n, one.shown.dropped, tests) for one in estimates),
        not_audited=[full for short, full in DIMENSIONS.items() if short not in dimensions],
        amplification=list(_amplification(found, conditions, metric)),
    )


def _estimate(one: Sample) -> PairedEstimate:
    """With the interval that decides."""
    found = bounds(one.values, one.scale)
    return PairedEstimate(**asdict(one.shown) | (found._asdict() if found else {}))


def _criterion_in_words(claim: Mapping[str, Any], metric: str, horizons: Mapping[str, float | None]) -> str:
    if times := [f"{time:g} in {name}" for name, time in horizons.items() if time is not None]:
        metric += f" (counted as {' and as '.join(times)}, where its event had not come by then)"
    subject = f"the treatment's effect on {metric} ({claim['treatment']})" if claim["treatment"] else metric
    parts = [f"{side} {claim[side]:g}" for side in ("above", "below") if claim[side] is not None]
    if claim["tolerance"] is not None:
        parts.append(f"within {claim['tolerance']:g} of the baseline's")
    return f"{subject} is {' and '.join(parts)}"


def _amplification(found: Inference, conditions: Mapping[str, Any], metric: str) -> Iterator[AmplificationRow]:
    """Overall and, where the world measures it as METRIC_1, METRIC_2 and so on, by round."""
    known = set(found.values)
    rounds = [number for number in range(1, len(known) + 1) if f"{metric}_{number}" in known]
    for name, condition in conditions.items():
        if name == BASELINE or not condition.get("fixed"):
            continue
        pairs = [(name, BASELINE), *zip(condition["fixed"], conditions[BASELINE]["fixed"], strict=True)]
        for number in (None, *rounds):
            measured = metric if number is None else f"{metric}_{number}"
            together, *alone = (found.differences({after: 1.0, before: -1.0}, measured) for after, before in pairs)
            sizes = amplification(together, list(zip(*alone, strict=True)))
            yield AmplificationRow(name=name, round=number, **sizes._asdict())
