"""Codes as a study's metrics. A run's value is its share of texts with the code, corrected by its own labels."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from careb.coding.texts import Texts
from careb.core.records import Record
from careb.stats.corrected import Corrected
from careb.stats.paired import ALPHA, Array, alpha_spending, holm
from careb.stats.verdicts import CLEAR
from careb.studies.additions import contrast_looks
from careb.studies.findings import Findings
from careb.studies.inference import Inference


class ArmShare(Record):
    """The mean of the shares of one arm's runs, with its 95% interval."""

    arm: str
    code: str
    share: float | None
    low: float | None
    high: float | None
    raw_share: float | None
    texts: int
    labelled: int
    failed: int


class CodeContrast(Record):
    """A difference between arms in the share of a code. With no labels, its verdict is "unchecked"."""

    arm: str
    code: str
    n: int
    mean: float | None
    low: float | None
    high: float | None
    raw_mean: float | None
    p: float | None
    p_holm: float | None
    verdict: str
    reason: str
    set_aside: float


class StudyCodes:
    """By code, `guesses` are the coder's for each text. `corrected` is empty where there are no labels."""

    def __init__(
        self, study: Findings, texts: Texts, guesses: Mapping[str, Array], corrected: Mapping[str, Corrected]
    ) -> None:
        self.study, self.texts, self.corrected = study, texts, corrected
        self.guesses = {code: by_text[texts.numbers] for code, by_text in guesses.items()}
        self.raw = self._inference(self.guesses)

    def arms(self) -> Iterator[ArmShare]:
        for code, guesses in self.guesses.items():
            for arm in self.study.manifest.arms:
                own, weights = (self.texts.rows["arm"] == arm).to_numpy(), self._weights({arm: 1})
                raw = self.raw.differences({arm: 1}, _metric(code)).mean()
                share = raw = None if np.isnan(raw) else float(raw)
                low, high, labelled = None, None, 0
                if (corrected := self.corrected.get(code)) and weights.any():
                    found = corrected.total(weights, self.texts.groups)
                    share, low, high = np.clip([found.value, *found.interval()], 0, 1).tolist()
                    labelled = int(corrected.sample.labelled[np.unique(self.texts.numbers[own])].sum())
                sizes = {"texts": int(own.sum()), "labelled": labelled, "failed": int(np.isnan(guesses[own]).sum())}
                yield ArmShare(arm=arm, code=code, share=share, low=low, high=high, raw_share=raw, **sizes)

    def contrasts(self) -> list[CodeContrast]:
        """A verdict must pass the study's own rules, and also allow for errors of the coder that no label showed."""
        manifest = self.study.manifest
        level = min(alpha_spending(manifest.looks)) if manifest.looks else contrast_looks(manifest)[-1][1]
        found = self._inference({code: one.values for code, one in self.corrected.items()}) if self.corrected else None
        tested, codes, rows = (found or self.raw).primary_contrasts(level), {_metric(c): c for c in self.guesses}, []
        for row in tested:
            code, weights = codes[row.metric], manifest.contrasts[row.arm]
            raw = self.raw.differences(weights, row.metric).mean()
            low, high, p, verdict, reason = None, None, None, row.verdict, row.reason
            if not self.corrected:
                verdict, reason = "unchecked", "With no labels, the coder's errors alone could make this difference."
            elif row.low is not None and row.high is not None and row.p is not None:
                total = self.corrected[code].total(self._weights(weights), self.texts.groups)
                low, high = total.interval(ALPHA)
                low, high, p = min(low, row.low), max(high, row.high), max(total.p, row.p)
                if verdict in CLEAR and not total.excludes(0, level / len(tested)):
                    verdict, reason = "unclear", "The coder's errors could account for it. Label more texts."
            rows.append(
                CodeContrast(
                    arm=row.arm,
                    code=code,
                    n=row.n,
                    mean=row.mean,
                    low=low,
                    high=high,
                    raw_mean=None if np.isnan(raw) else float(raw),
                    p=p,
                    p_holm=None,
                    verdict=verdict,
                    reason=reason,
                    set_aside=row.set_aside,
                )
            )
        for one, p_holm in zip(rows, holm([one.p for one in rows]), strict=True):
            one.p_holm = p_holm
        return rows

    def _inference(self, values: Mapping[str, Array]) -> Inference:
        """The study, as if these had been its metrics. A run in which nothing was said has no value."""
        study = self.study
        means = pd.DataFrame({_metric(code): one for code, one in values.items()}).groupby(self.texts.runs).mean()
        by_run = dict(zip(study.complete, means.reindex(range(len(study.complete))).to_dict("records"), strict=True))
        outcomes = {key: one.model_copy(update={"metrics": by_run.get(key, {})}) for key, one in study.outcomes.items()}
        return Inference(study.manifest.model_copy(update={"metrics": list(means)}), outcomes)

    def _weights(self, arms: Mapping[str, float]) -> Array:
        """Of each utterance in a sum of arms. Runs count equally, in those pairs that have a value for all of them."""
        manifest, runs = self.study.manifest, pd.Series(self.texts.runs)
        weights = self.texts.rows["arm"].map(dict(arms)).astype(float)
        levels = np.prod([len(one) for block, one in manifest.blocks.items() if block not in manifest.own_draws])
        whole = runs.where(weights.notna()).groupby(self.texts.groups).transform("nunique") == levels * len(arms)
        pairs = pd.Series(self.texts.groups)[whole].nunique()
        found: Array = (weights.where(whole) / runs.map(runs.value_counts()) / (levels * pairs)).fillna(0).to_numpy()
        return found


def _metric(code: str) -> str:
    """A code may have the name of one of the study's own metrics."""
    return f"code {code}"
