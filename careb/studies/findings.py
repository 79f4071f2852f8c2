"""What a study's folder shows: worked out from its manifest and measures, or pooled from its runs."""

import hashlib
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from careb.core.errors import InputError, unknown
from careb.formatting.documents import TextTable
from careb.formatting.text import count
from careb.runs.asking.polls import MeasuredFile
from careb.runs.catalogue import answerers
from careb.runs.codes import BY_ARM, StoredCodes, stored_codes
from careb.runs.run import TABLES, Run, catalogue_of
from careb.runs.summary import variants_named
from careb.runs.usage import usage
from careb.stats.paired import mean_interval
from careb.studies.additions import contrast_looks, contrasts_after_additions, propositions_after_additions
from careb.studies.folder import CENSORED, Key, Outcome, read_manifest, read_measures
from careb.studies.inference import Inference, first_seeds, judge_propositions, take_looks
from careb.studies.metrics import outcome_of
from careb.studies.realism import realism
from careb.studies.summary import Contrast, PrimaryContrast, PropositionRow, Realism, RunRow, StudySummary
from careb.studies.tally import with_tally

if TYPE_CHECKING:
    from careb.runs.plots import Span


PEOPLE_TABLES = ("play", "distances", "moves")
NOT_BEGUN = Outcome(status="paused", message="Not finished.")
"""Of a run that has not reported yet."""


class Findings(Inference):
    """The data behind `Results`, which the commands and the viewer read too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        manifest = read_manifest(path)
        measures = read_measures(path)
        stored, self._moves = measures.runs, measures.moves
        outcomes = {key: with_tally(stored.get(key.file, NOT_BEGUN), path / key.file) for key in manifest.runs()}
        self._looks = take_looks(manifest, outcomes) if manifest.looks else None
        self.stopped_at = self._looks.stopped_at if self._looks else None
        super().__init__(manifest, first_seeds(manifest, outcomes, self.stopped_at) if self.stopped_at else outcomes)
        self.complete = {key: outcome for key, outcome in self.outcomes.items() if outcome.status == "complete"}
        ended = "complete" if len(self.complete) == len(self.outcomes) else "failed"
        self.status = "paused" if self.soundness.is_worth_continuing() else ended

    def summary(self) -> StudySummary:
        manifest = self.manifest
        summary = StudySummary(
            status=self.status,
            path=str(self.path),
            careb=manifest.careb,
            hash=manifest.hash,
            changes=manifest.changes,
            baseline=manifest.baseline,
            seeds=manifest.seeds,
            looks=manifest.looks,
            stopped_at=self.stopped_at,
            level=contrast_looks(manifest)[-1][1],
            margins=manifest.margins,
            forked_at=manifest.history.at if manifest.history else None,
            models=self._answerers(),
            arms=list(self.arms.values()),
            replies=self.soundness.replies,
            runs=self._runs(),
            contrasts=self.primary,
            curves=self.curves,
            strata={
                by: self.contrasts(manifest.metrics, by) for by, levels in manifest.blocks.items() if len(levels) > 1
            },
            propositions=self.propositions,
            consistency=self.consistency(self.primary),
            reference=self.realism,
            missing_answers=self._missing_answers(),
            code_contrasts=self.coding.contrasts,
        )
        if self.card:
            summary.update(verdict=self.card.verdict, card=self.card)
        return summary

    def contrast_table(self, exploratory: bool = False, by: str | None = None) -> pd.DataFrame:
        if exploratory:
            others = [name for name in self.values if name not in self.manifest.metrics and not name.endswith(CENSORED)]
            return self.flagged(_tidy(self.contrasts(others, by)))
        return self.flagged(_tidy(self.primary if by is None else self.contrasts(self.manifest.metrics, by)))

    def people_table(self, name: str) -> pd.DataFrame:
        if name not in PEOPLE_TABLES:
            raise unknown("table", name, PEOPLE_TABLES)
        if self.realism is None:
            raise InputError("This study has no reference. Give it one, as in Study(..., reference=DIR).")
        return self.flagged(pd.DataFrame([{**row, "block": ", ".join(row.block)} for row in self.realism[name]]))

    @cached_property
    def realism(self) -> Realism | None:
        reference, (_, level) = self.manifest.reference, contrast_looks(self.manifest)[-1]
        return realism(self, reference, self._moves, level) if reference else None

    @property
    def coding(self) -> StoredCodes:
        """What `careb code` last found. It is empty if the study has changed since."""
        stored = stored_codes(self.path)
        return stored if stored and stored.digest == self.digest else StoredCodes(digest=self.digest)

    def code_tables(self) -> list[TextTable]:
        return [table for table in self.coding.tables if table.name == BY_ARM]

    def flagged(self, table: pd.DataFrame) -> pd.DataFrame:
        """With a column for what was changed since the study was registered, if anything was."""
        if self.manifest.changes and len(table):
            table.insert(min(3, len(table.columns)), "since_registered", "; ".join(self.manifest.changes))
        return table

    def run_table(self) -> pd.DataFrame:
        runs, values = pd.DataFrame(self._runs()), self.values.reset_index(drop=True)
        return _beside(runs, values) if self.manifest.sweeps else pd.concat([runs, values], axis=1)

    def levels(self, key: Key) -> dict[str, Any]:
        """A run's swept values, with None for a sweep that it is no part of, and its level of each block."""
        levels: dict[str, Any] = {}
        for sweep in self.manifest.sweeps:
            for name, value in zip((sweep.along, sweep.by), sweep.points.get(key.arm, (None, None)), strict=True):
                if name is not None and levels.get(name) is None:
                    levels[name] = value
        return levels | dict(zip(self.manifest.blocks, key.block, strict=True))

    @property
    def digest(self) -> str:
        """Of all the complete runs together."""
        return hashlib.sha256(repr([outcome.digest for outcome in self.complete.values()]).encode()).hexdigest()

    @property
    def caption(self) -> str:
        manifest = self.manifest
        baseline, scenario = next(iter(manifest.arms.items()))
        seeds = count(len(manifest.seeds), "seed")
        if self.stopped_at:
            seeds = f"stopped at a registered look after {self.stopped_at} of {seeds}"
        sizes = f"{seeds}, {self._length()}"
        if manifest.changes and not self.stopped_at:
            sizes += f" (since it was registered: {'; '.join(manifest.changes)})"
        if start := manifest.history:
            sizes += f"; futures of one history (seed {start.seed}) from round {start.at}"
        models = ", ".join([" + ".join(self._answerers()), *variants_named(scenario)])
        return f"{scenario['name']}, {models}, {sizes}; baseline: {baseline}; careb {manifest.careb}"

    @cached_property
    def primary(self) -> list[PrimaryContrast]:
        return self._looks.contrasts if self._looks else contrasts_after_additions(self)

    @cached_property
    def propositions(self) -> list[PropositionRow]:
        tested = self.manifest.tested_propositions()
        if not tested:
            return []
        deciding = {test.metric for one in tested for test in one.evidence if test.direction}
        measured = {key: self._measured(key, deciding) for key in self.outcomes}
        current = self if measured == self.outcomes else Inference(self.manifest, measured)

        def judge(arm: str, found: Inference, alpha: float) -> list[PropositionRow]:
            incomplete = {metric for metric in deciding if found.is_too_incomplete({arm: 1}, metric)}
            runs = found.of_arm(arm)
            judged = judge_propositions(tested, arm, runs, found.is_unfinished([arm]), incomplete, alpha)
            for one in tested:
                own = [row for row in judged if row.proposition == one.name]
                found.soundness.checked_proposition(one, own, found.scale, runs.std().to_dict())
            return judged

        return [row for arm in self.arms for row in propositions_after_additions(current, arm, partial(judge, arm))]

    def _measured(self, key: Key, needed: set[str]) -> Outcome:
        """An older study lacks the statistics that corrected tests need, so they are taken from its runs."""
        outcome = self.outcomes[key]
        if outcome.status == "complete" and not self.manifest.own_propositions and needed - outcome.metrics.keys():
            with suppress(InputError):  # Without its file, the run counts as missing.
                metrics = outcome_of(Run(self.path / key.file)).metrics | outcome.metrics
                return outcome.model_copy(update={"metrics": metrics})
        return outcome

    def _missing_answers(self) -> dict[str, dict[str, float]]:
        arms, found = np.array([key.arm for key in self.outcomes]), {}
        for name in self.manifest.questions:
            if (shares := self.values.get(f"{name}_missing")) is not None and shares.any():
                found[name] = shares.groupby(arms, sort=False).mean().dropna().to_dict()
        return found

    def _length(self) -> str:
        arms, baseline = self.manifest.arms, self.manifest.baseline
        swept = {arms[arm]["rounds"] for sweep in self.manifest.sweeps for arm in sweep.points}
        played = [(outcome.metrics.get("rounds_played"), key.arm) for key, outcome in self.outcomes.items()]
        varies = len(swept) > 1 or any(rounds and rounds < arms[arm]["rounds"] for rounds, arm in played)
        return "up to " * varies + count(max([arms[baseline]["rounds"], *swept]), "round")

    def _runs(self) -> list[RunRow]:
        return [
            RunRow(
                arm=key.arm,
                **self.levels(key),
                seed=key.seed,
                status=outcome.status,
                digest=outcome.digest,
                file=key.file,
                message=outcome.message,
            )
            for key, outcome in self.outcomes.items()
        ]

    def _answerers(self) -> list[str]:
        """A block of models answers in every arm that has not chosen its own."""
        blocked = self.manifest.blocks.get("model", [])
        arms = list(self.manifest.arms.values())
        names = list(blocked)
        for arm in arms:
            if not blocked or arm["model"] != arms[0]["model"]:
                names += answerers(arm)
        return list(dict.fromkeys(names))


def measured_run(path: Path, digest: str | None) -> Run:
    """The run in a file, if it is the one that the study measured."""
    run = Run(path) if path.is_file() else None
    if run is None or run.digest != digest:
        raise InputError(f"{path} is missing, or is not the run that the study made. Restore it from a copy.")
    return run


def pooled(findings: Findings, name: str) -> pd.DataFrame:
    check_names([name])
    return joined([part for [part] in run_tables(findings, [name])])


def check_names(names: Collection[str]) -> None:
    for name in names:
        if name not in TABLES:
            raise unknown("table", name, TABLES)


def complete_runs(findings: Findings) -> dict[Key, Outcome]:
    if not findings.complete:
        raise InputError(f"No run in {findings.path} is complete. Continue it with the command that started it.")
    return findings.complete


def labelled(findings: Findings, key: Key, table: pd.DataFrame) -> pd.DataFrame:
    """One run's table, after the columns that say which run it is."""
    factors = findings.manifest.factors
    which: dict[str, Any] = {"arm": key.arm, "seed": key.seed}
    for name in dict.fromkeys(name for levels in factors.values() for name in levels):
        # A world may have a setting named arm or seed.
        which[f"world.{name}" if name in which else name] = factors.get(key.arm, {}).get(name)
    which |= {
        name: value for name, value in findings.levels(key).items() if which.get(name) is None or value is not None
    }
    return _beside(pd.DataFrame([which]).loc[[0] * len(table)], table)


def run_tables(findings: Findings, names: Sequence[str]) -> Iterator[list[pd.DataFrame]]:
    """For each complete run, these tables."""
    complete = complete_runs(findings)
    if left_out := len(findings.outcomes) - len(complete):
        warnings.warn(f"The pooled tables leave out {count(left_out, 'unfinished or failed run')}.", stacklevel=4)
    for key, outcome in complete.items():
        path = findings.path / key.file
        run = measured_run(path, outcome.digest)
        yield [labelled(findings, key, _table(run, path, name)) for name in names]


def joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that is empty in some runs takes its type from the others."""
    columns = list(dict.fromkeys(column for part in parts for column in part))
    filled = [part.dropna(axis="columns", how="all") for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True).reindex(columns=columns) if filled else pd.DataFrame(columns=columns)


def trajectories(findings: Findings, metric: str) -> tuple[pd.DataFrame, list["Span"]]:
    """A measure by arm and round, and what to mark on its chart. A block's levels are averaged within each seed."""
    from careb.runs.plots import series, spans  # Loads Matplotlib.

    parts, lacking, marked = [], None, dict[str, list[tuple[int, list["Span"]]]]()
    for key, outcome in complete_runs(findings).items():
        catalogue = catalogue_of(measured_run(findings.path / key.file, outcome.digest))
        try:
            values = series(catalogue, metric).dropna()
        except InputError as error:  # Some measures are recorded in one arm only.
            lacking = error
            continue
        parts.append(pd.DataFrame({"arm": key.arm, "seed": key.seed, "round": values.index, "value": values}))
        marked.setdefault(key.arm, []).append((catalogue.tables.rounds, spans(catalogue)))
    if lacking and not parts:
        raise lacking
    by_seed = pd.concat(parts, ignore_index=True).groupby(["arm", "round", "seed"], sort=False)["value"].mean()
    rows = []
    for (arm, number), values in by_seed.groupby(["arm", "round"], sort=False):
        low, high = mean_interval(np.sort(values.to_numpy()), by_seed) if len(values) > 1 else (np.nan, np.nan)
        rows.append((arm, number, values.mean(), low, high, len(values)))
    order = list(findings.manifest.arms)
    rows.sort(key=lambda row: (order.index(row[0]), row[1]))
    table = pd.DataFrame(rows, columns=["arm", "round", "mean", "low", "high", "n"])
    return table, list(dict.fromkeys(span for runs in marked.values() for span in _shared_spans(runs)))


def _beside(design: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Row by row. The design's columns keep their names, and a measured one of the same name becomes run_NAME."""
    renamed: dict[str, str] = {}
    for name in design.columns.intersection(measured.columns):
        renamed[name] = f"run_{name}"
        while renamed[name] in design or renamed[name] in measured:
            renamed[name] = f"run_{renamed[name]}"
    return pd.concat([design.reset_index(drop=True), measured.rename(columns=renamed).reset_index(drop=True)], axis=1)


def _tidy(rows: Sequence[Contrast]) -> pd.DataFrame:
    """Pandas prints the outer columns of a wide table, so the finding goes there."""
    table = pd.DataFrame(rows)
    first = [name for name in ("arm", "metric", "mean") if name in table]
    last = [name for name in ("p", "low", "high", "p_holm", "verdict") if name in table]
    return table[[*first, *table.columns.difference([*first, *last], sort=False), *last]]


def _table(run: Run, path: Path, name: str) -> pd.DataFrame:
    """Usage is there to be added up, so a call that two runs share counts in the one that made it."""
    return pd.DataFrame(usage(MeasuredFile(path), own=True)) if name == "usage" else run.table(name)


def _shared_spans(runs: list[tuple[int, list["Span"]]]) -> list["Span"]:
    """Given each run's length and marks, the marks that all have which lasted so long. Chance may place a shock."""
    _, longest = max(runs, key=lambda run: run[0])
    starts = [(length, {(start, word) for start, _, word in own}) for length, own in runs]
    return [span for span in longest if all((span[0], span[2]) in own for length, own in starts if length >= span[0])]
