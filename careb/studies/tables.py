"""A study's summary as tables of text, fit for a terminal, a notebook or a paper."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, groupby
from math import floor, log10
from typing import Any

import pandas as pd

from careb.formatting.documents import TextTable
from careb.formatting.text import count, quoted
from careb.stats.paired import ALPHA, alpha_spending
from careb.stats.verdicts import DECIDED, claim_note
from careb.studies.arms import level_label
from careb.studies.summary import (
    DIMENSIONS,
    ArmRow,
    AuditCard,
    Condition,
    ConsistencyRow,
    Contrast,
    CurvePoint,
    PairedEstimate,
    PrimaryContrast,
    PropositionRow,
    Realism,
    ReplyRow,
    StudySummary,
)
from careb.validation.moves import BASELINES

_ROWS_ON_A_PAGE = 50
_COUNTS = ("questions", "asked_again", "stood_in", "altered", "cut")


def tables(summary: StudySummary) -> Iterator[TextTable]:
    for _, points in groupby(summary.curves, key=lambda point: (point.along, point.by)):
        yield _curves(list(points))
    if summary.card:
        yield from _card(summary, summary.card)
    elif summary.contrasts:
        yield _contrasts(summary)
    if summary.reference:
        yield from _people(summary.reference, summary.baseline)
    for factor, rows in summary.strata.items():
        yield _strata(factor, rows)
    if summary.consistency:
        yield _consistency(summary.consistency)
    for arm, tests in groupby(summary.propositions, key=lambda row: row.arm):
        yield _propositions(arm, list(tests))
    if any(arm.calls or arm.shared_calls or arm.failed_runs or arm.unfinished_runs for arm in summary.arms):
        yield _arms(summary.arms)
    if failed := [row for row in summary.replies if row.rate]:
        yield _replies(failed)


class Reasons:
    """The reasons for withholding that some rows give, numbered as footnotes."""

    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        distinct = dict.fromkeys(row["reason"] for row in rows if row["reason"])
        self._marks = {reason: f"[{number}]" for number, reason in enumerate(distinct, 1)}

    def marked(self, text: str, row: Mapping[str, Any]) -> str:
        return f"{text} {self._marks[row['reason']]}" if row["reason"] else text

    def notes(self) -> list[str]:
        return [f"{mark} {reason}" for reason, mark in self._marks.items()]

    def after(self, *notes: str) -> str:
        return " ".join([*notes, *self.notes()])


def replies_line(summary: StudySummary) -> str:
    """What came of all the questions that models were asked, and which models answered."""
    if not summary.replies:
        return ""
    asked, again, stood_in, altered, cut = (sum(row[key] for row in summary.replies) for key in _COUNTS)
    line = f"Of {count(asked, 'question')}, {again:,} asked again, {stood_in:,} stood in for, "
    line += f"{altered:,} altered, " * bool(altered) + f"{cut:,} with a cut prompt."
    if stuck := sum(arm.stuck_runs for arm in summary.arms):
        line += f" {count(stuck, 'run')} stuck on unusable replies."
    served = dict.fromkeys(name for row in summary.replies for name in row.served.split(", ") if name)
    return line + f" Answered by {' and '.join(served)}." * bool(served) + _other_fingerprints(summary)


def _other_fingerprints(summary: StudySummary) -> str:
    """A hosted model has many, which come and go. Only arms that have none in common are confounded with them."""
    marks: dict[tuple[str, str], set[str]] = {}
    for row in summary.replies:
        for mark in filter(None, row.fingerprints.split(", ")):
            marks.setdefault((row.model, row.arm), set()).add(mark.rpartition(" (")[0])
    for ((model, arm), own), ((other_model, other), its) in combinations(marks.items(), 2):
        if model == other_model and own.isdisjoint(its):
            apart = f"{arm} and {other} share no fingerprint of {model}"
            return f" The arms {apart}, so a change at the server may be part of any difference between them."
    return ""


def frame_tables(name: str, frame: pd.DataFrame) -> Iterator[TextTable]:
    """A world's own table, arm by arm if it has that column. One too long for a page is left to its CSV file."""
    title = name.replace("_", " ").replace("-", " ").capitalize()
    parts = [(title, frame)]
    if "arm" in frame and len(frame.columns) > 1:
        by_arm = frame.groupby(frame["arm"].astype(str), sort=False)
        parts = [(f"{title}: {arm}", part.drop(columns="arm")) for arm, part in by_arm]
    for heading, part in parts:
        if 0 < len(part) <= _ROWS_ON_A_PAGE:
            cells = [[_cell(value) for value in row] for row in part.itertuples(index=False)]
            numbers = [i for i, column in enumerate(part) if pd.api.types.is_numeric_dtype(part[column])]
            right = range(numbers[0], numbers[-1] + 1) if numbers else range(0)
            yield TextTable(heading, list(part), cells, right, str(frame.attrs.get("note", "")), name=name)


def _cell(value: object) -> str:
    if pd.isna(value) is True:
        return "n/a"
    if isinstance(value, float):
        return _fixed(value, digits=0 if abs(value) >= 1000 else 3)
    return " ".join(str(value).splitlines())


def _curves(points: list[CurvePoint]) -> TextTable:
    along, by = points[0].along, points[0].by
    keys = ["metric", by] if by else ["metric"]
    cells, reasons = [], Reasons(points)
    for point in points:
        curve = [point.metric, level_label(point.series)][: len(keys)]
        estimate = [text.replace("+", "") for text in _effect(point.mean, point.low, point.high)]
        pairs = reasons.marked(_pairs(point) + " (withheld)" * point.withheld, point)
        cells.append([*curve, level_label(point.x), *estimate, pairs])
    header = [*keys, along, "mean", "95% interval", "n"]
    note = "Means over seeds. The points share their seeds, so compare two by their contrast, not by their intervals."
    note = " ".join([note, *_cut_off_notes(points)])
    right = range(len(keys), len(header))
    return TextTable(
        f"Response to {along}", header, _ditto(cells, len(keys)), right, reasons.after(note), name="curves"
    )


def _contrasts(summary: StudySummary) -> TextTable:
    if {row.arm for row in summary.contrasts} <= {arm.arm for arm in summary.arms}:
        title = f"Each arm minus {summary.baseline}"
    else:
        title = f"Contrasts, against {summary.baseline} unless another arm is named"
    header = ["metric", "arm", "control", "difference", "95% interval", "n", "p", "Holm p", "verdict"]
    reasons = Reasons(summary.contrasts)
    cells, note = [_contrast(row, reasons) for row in summary.contrasts], reasons.after(*contrast_notes(summary))
    return TextTable(title, header, _ditto(cells, 1), range(2, 8), note, name="contrasts")


def contrast_notes(summary: StudySummary) -> Iterator[str]:
    yield "Paired by seed. p is a two-sided sign-flip test, and Holm's correction covers this table."
    if summary.status == "paused":
        yield "A contrast has no verdict until all its runs have ended."
    if any(row.verdict == "unclear" and (row.p_holm or 1) < ALPHA for row in summary.contrasts):
        yield "A small p is not enough: a verdict must also allow for skew that so few seeds could hide."
    if claim := contrasts_claim(summary.contrasts):
        yield claim
    if summary.level < ALPHA:
        yield f"The study grew after it could be looked at, so a new verdict needs a Holm p below {summary.level:.2g}."
    if summary.forked_at:
        yield f"All runs share one history before round {summary.forked_at}, so a verdict holds for that history alone."
    if summary.looks:
        looks = zip(summary.looks, alpha_spending(summary.looks), strict=True)
        yield f"Holm p had to be below {', '.join(f'{alpha:.3f} at {seeds}' for seeds, alpha in looks)} seeds."
        yield "A row stays as it was when it was decided, so it may overstate its effect."
    if summary.margins:
        yield f"Equivalent means within: {', '.join(f'{name} ±{size:g}' for name, size in summary.margins.items())}."
    yield from _cut_off_notes(summary.contrasts)
    for metric, by_arm in summary.missing_answers.items():
        shares = ", ".join(f"{share:.1%} in {arm}" for arm, share in by_arm.items())
        yield f"Agents who gave no answer are left out of {metric}: {shares}."


def contrasts_claim(rows: Iterable[PrimaryContrast]) -> str:
    return claim_note(row.set_aside for row in rows if row.verdict in DECIDED)


def propositions_claim(rows: Iterable[PropositionRow]) -> str:
    return claim_note(row.set_aside for row in rows if row.decides and row.verdict != "inconclusive")


def _cut_off_notes(rows: Sequence[Contrast | CurvePoint]) -> Iterator[str]:
    for metric, time in dict.fromkeys((row.metric, row.cut_off_at) for row in rows if row.cut_off_at is not None):
        alike = {row.arm: row.cut_off_at == time for row in rows if row.metric == metric}
        where = "" if all(alike.values()) else f" for {', '.join(arm for arm in alike if alike[arm])}"
        yield f"Where its event had not come by {time:g}, {metric} counts as {time:g}{where}."


def _strata(factor: str, rows: list[Contrast]) -> TextTable:
    cells, reasons = [], Reasons(rows)
    for row in rows:
        p = reasons.marked("withheld", row) if row.reason else _p(row.p)
        cells.append([row.metric, row.arm, row[factor], *_effect(row.mean, row.low, row.high), _pairs(row), p])
    header = ["metric", "arm", factor, "difference", "95% interval", "n", "p"]
    note = reasons.after("Not corrected for multiple tests.")
    return TextTable(f"By {factor}", header, _ditto(cells, 2), range(3, 7), note, name="strata")


def _consistency(rows: list[ConsistencyRow]) -> TextTable:
    cells, reasons = [], Reasons(rows)
    for row in rows:
        counts = [f"{block.agree} of {block.of}" for block in row.blocks.values()]
        cells.append([row.metric, row.arm, *counts, reasons.marked(row.verdict, row)])
    header = ["metric", "arm", *rows[0].blocks, "verdict"]
    note = "In how many levels of each block the contrast has its overall sign. It must also be clear overall."
    return TextTable("Consistency", header, _ditto(cells, 1), note=reasons.after(note), name="strata")


def _propositions(arm: str, rows: list[PropositionRow]) -> TextTable:
    cells, reasons = [], Reasons(rows)
    for (name, verdict), tests in groupby(rows, key=lambda row: (row.proposition, reasons.marked(row.verdict, row))):
        cells += [[name, verdict, "", "", "", ""], *map(_test, tests)]
    header = ["proposition and tests", "verdict", "observed", "null", "excess, 95%", "published"]
    note = f"Tests in brackets do not decide. {propositions_claim(rows)}".strip()
    if sources := dict.fromkeys(row.source for row in rows if row.source):
        note += f" Published: {'; '.join(sources)}."
    return TextTable(f"Propositions: {arm}", header, cells, range(2, 5), reasons.after(note), name="propositions")


def people_note(found: Realism) -> str:
    caution = 'A verdict allows for the number of arms. "unclear" does not mean alike; set a margin to test that.'
    return " ".join([caution] * bool(found.play) + found.notes)


def _people(found: Realism, baseline: str) -> Iterator[TextTable]:
    def named(row: Any) -> list[str]:
        return [row.design, ", ".join([row.arm, *row.block])]

    def by_design(rows: Sequence[Any], key: str) -> list[Any]:
        groups = list(dict.fromkeys((row[key], row.design) for row in rows))
        return sorted(rows, key=lambda row: groups.index((row[key], row.design)))

    reasons, cells = Reasons(found.play), []
    for row in by_design(found.play, "metric"):
        numbers = [_fixed(row.people), _fixed(row.agents), *_effect(row.difference, row.low, row.high)]
        cells.append([row.metric, *named(row), *numbers, reasons.marked(row.verdict, row)])
    header = ["metric", "design", "arm", "people", "agents", "difference", "95% interval", "agents are"]
    note = reasons.after(people_note(found))
    yield TextTable(f"Beside people, from {quoted(found.name)}", header, _ditto(cells, 2), range(3, 7), note, "people")
    if found.distances:
        reasons = Reasons(found.distances)
        cells = [
            [row.metric, *named(row), *_effect(row.added, row.low, row.high), reasons.marked(row.verdict, row)]
            for row in by_design(found.distances, "metric")
        ]
        header = ["metric", "design", "arm", "distance added", "95% interval", "the arm is"]
        note = "If an arm that lacks a module is further, that module brings agents nearer. Nothing was refitted."
        title = f"Distance from people, less that of {baseline}"
        yield TextTable(title, header, _ditto(cells, 2), (3, 4), reasons.after(note), "people")
    if found.moves:
        cells = []
        for row in by_design(found.moves, "step"):
            scores = [_fixed(row[key], 4) for key in ("score", *BASELINES)]
            loss = _effect(row.loss, row.low, row.high) if row.verdict else ["", ""]
            cells.append([row.step, *named(row), *scores, *loss, row.verdict])
        header = ["step", "design", "arm", "score", *BASELINES.values(), "loss", "95% interval", "the arm is"]
        note = f"Lower is better. The loss is an arm's score less that of {baseline}, with an interval over games. "
        note += "A verdict allows for the number of arms."
        yield TextTable("People's next move", header, _ditto(cells, 2), range(3, 8), note, "people")


def _arms(arms: list[ArmRow]) -> TextTable:
    cells, reasons = [], Reasons(arms)
    for arm in arms:
        counts = (arm.runs, arm.failed_runs, arm.unfinished_runs, arm.calls, arm.failed_calls, arm.fallbacks)
        cells.append([arm.arm, *(f"{number:,}" for number in counts), reasons.marked(f"{arm.failure_rate:.1%}", arm)])
    header = ["arm", "runs", "failed runs", "unfinished runs", "calls", "failed calls", "fallbacks", "failure rate"]
    note = "The rate is that of the worst step, or of the runs that failed or are stuck if that is higher."
    if any(arm.shared_calls for arm in arms):
        for row, text in zip([header, *cells], ["shared", *(f"{arm.shared_calls:,}" for arm in arms)], strict=True):
            row.insert(header.index("calls") + 1, text)
        note += " Shared calls were made by another run of the same seed, and cost nothing more."
    return TextTable("Runs and calls", header, cells, range(1, len(header)), reasons.after(note), name="arms")


def _replies(rows: list[ReplyRow]) -> TextTable:
    cells = [[row.arm, row.step, row.model, *(f"{row[key]:,}" for key in _COUNTS), f"{row.rate:.1%}"] for row in rows]
    header = ["arm", "step", "model", "questions", "asked again", "stood in", "altered", "prompt cut", "rate"]
    note = "The steps in which a first reply was not used as it came, or a prompt was cut."
    return TextTable("Failed answers", header, _ditto(cells, 1), range(3, 9), note, name="arms")


def _card(summary: StudySummary, card: AuditCard) -> Iterator[TextTable]:
    facts = {
        "claim": card.claim,
        "role": card.role,
        "scope": card.scope,
        "holds if": card.criterion,
        "registered": f"{', '.join(summary.models)}; {len(summary.seeds)} seeds; hash {summary.hash[:12]}",
        "why": card.reason,
        "not audited": ", ".join(card.not_audited),
    }
    yield TextTable(
        "Audit Card", ["verdict", card.verdict], [[key, text] for key, text in facts.items() if text], name="card"
    )

    header = ["condition", "dimension", "relevant", "estimate, 95%", "change from baseline", "n", "status"]
    note = "Preserved if the whole interval meets the criterion, broken if none of it does, and otherwise undecided."
    note += " Intervals allow for skewed and for equal values. To break a claim, each must also allow for the others."
    note += f" {claim_note([card.set_aside])}"
    reasons = Reasons(card.conditions)
    cells = [_condition(row, reasons) for row in card.conditions]
    yield TextTable("Conditions", header, cells, range(3, 6), reasons.after(note), name="card")
    if overall := [row for row in card.amplification if row.round is None]:
        cells = [
            [row.name, _fixed(row.s_llm), _fixed(row.s_fixed), *_effect(row.a, row.low, row.high)] for row in overall
        ]
        header = ["condition", "with each other", "with fixed partners", "amplification", "95% interval"]
        yield TextTable(
            "Amplification", header, cells, range(1, 5), "Sizes of the change from the baseline.", name="card"
        )


def _condition(row: Condition, reasons: Reasons) -> list[str]:
    return [
        row.name,
        DIMENSIONS.get(row.dimension or "", ""),
        {True: "yes", False: "no", None: ""}[row.relevant],
        _with_interval(row.estimate).replace("+", ""),
        _with_interval(row.change),
        _pairs(row.estimate) if row.estimate else "",
        reasons.marked(row.status, row),
    ]


def _contrast(row: PrimaryContrast, reasons: Reasons) -> list[str]:
    numbers = [_fixed(row.control), *_effect(row.mean, row.low, row.high), _pairs(row), _p(row.p), _p(row.p_holm)]
    verdict = reasons.marked(row.verdict, row)
    if row.failed_calls or row.fallbacks:
        verdict += f" ({row.failed_calls:,} failed, {row.fallbacks:,} fallback)"
    return [row.metric, row.arm, *numbers, verdict]


def _test(row: PropositionRow) -> list[str]:
    label = row.test if row.decides else f"({row.test})"
    excess = "n/a" if row.low is None else f"[{_fixed(row.low, sign='+')}, {_fixed(row.high, sign='+')}]"
    return [f"  {label}", "", _fixed(row.observed), _fixed(row.null), excess, row.published]


def _with_interval(found: PairedEstimate | None) -> str:
    return " ".join(_effect(found.mean, found.low, found.high)) if found else ""


def _effect(mean: float | None, low: float | None, high: float | None) -> list[str]:
    """A difference and its interval, with enough decimals to show the interval's width."""
    if low is None or high is None:
        return [_fixed(mean, sign="+"), "n/a"]
    width = high - low
    digits = min(8, max(3, 1 - floor(log10(width)))) if width > 1e-12 else 3
    return [_fixed(mean, digits, "+"), f"[{_fixed(low, digits, '+')}, {_fixed(high, digits, '+')}]"]


def _fixed(value: float | None, digits: int = 3, sign: str = "") -> str:
    return "n/a" if value is None else f"{value:{sign}z.{digits}f}"


def _p(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else _fixed(value)


def _pairs(row: PairedEstimate | CurvePoint) -> str:
    return f"{row.n} of {row.n + row.dropped}" if row.dropped else str(row.n)


def _ditto(rows: list[list[str]], columns: int) -> list[list[str]]:
    """Blank the leading cells that repeat the row above."""
    shown = [list(row) for row in rows]
    for number in range(1, len(rows)):
        for column in range(columns):
            if rows[number][column] != rows[number - 1][column]:
                break
            shown[number][column] = ""
    return shown
