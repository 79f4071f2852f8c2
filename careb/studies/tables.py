"""A study's summary as tables of text, fit for a terminal, a notebook or a paper."""

from collections.abc import Iterator
from itertools import groupby
from math import floor, log10

import pandas as pd

from careb.formatting.documents import TextTable
from careb.stats.paired import alpha_spending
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
    StudySummary,
)

_ROWS_ON_A_PAGE = 50


def tables(summary: StudySummary) -> Iterator[TextTable]:
    for _, points in groupby(summary.curves, key=lambda point: (point.along, point.by)):
        yield _curves(list(points))
    if summary.card:
        yield from _card(summary, summary.card)
    elif summary.contrasts:
        yield _contrasts(summary)
    for factor, rows in summary.strata.items():
        yield _strata(factor, rows)
    if summary.consistency:
        yield _consistency(summary.consistency)
    for arm, tests in groupby(summary.propositions, key=lambda row: row.arm):
        yield _propositions(arm, list(tests))
    if any(arm.calls or arm.shared_calls or arm.failed_runs or arm.unfinished_runs for arm in summary.arms):
        yield _arms(summary.arms)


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
    cells = []
    for point in points:
        curve = [point.metric, level_label(point.series)][: len(keys)]
        estimate = [text.replace("+", "") for text in _effect(point.mean, point.low, point.high)]
        cells.append([*curve, level_label(point.x), *estimate, _pairs(point) + " (withheld)" * point.withheld])
    header = [*keys, along, "mean", "95% interval", "n"]
    note = "Means over seeds. The points share their seeds, so compare two by their contrast, not by their intervals."
    return TextTable(
        f"Response to {along}", header, _ditto(cells, len(keys)), range(len(keys), len(header)), note, name="curves"
    )


def _contrasts(summary: StudySummary) -> TextTable:
    if {row.arm for row in summary.contrasts} <= {arm.arm for arm in summary.arms}:
        title = f"Each arm minus {summary.baseline}"
    else:
        title = f"Contrasts, against {summary.baseline} unless another arm is named"
    header = ["metric", "arm", "control", "difference", "95% interval", "n", "p", "Holm p", "verdict"]
    cells = [_contrast(row) for row in summary.contrasts]
    return TextTable(title, header, _ditto(cells, 1), range(2, 8), " ".join(contrast_notes(summary)), name="contrasts")


def contrast_notes(summary: StudySummary) -> Iterator[str]:
    yield "Paired by seed. p is a two-sided sign-flip test, and Holm's correction covers this table."
    if summary.forked_at:
        yield f"All runs share one history before round {summary.forked_at}, so a verdict holds for that history alone."
    if summary.looks:
        looks = zip(summary.looks, alpha_spending(summary.looks), strict=True)
        yield f"Holm p had to be below {', '.join(f'{alpha:.3f} at {seeds}' for seeds, alpha in looks)} seeds."
        yield "A row stays as it was when it was decided, so it may overstate its effect."
    if summary.margins:
        yield f"Equivalent means within: {', '.join(f'{name} ±{size:g}' for name, size in summary.margins.items())}."
    for metric, time in {row.metric: row.cut_off_at for row in summary.contrasts}.items():
        if time is not None:
            yield f"Where its event had not come by {time:g}, {metric} counts as {time:g}."
    if any(row.verdict == "withheld" for row in summary.contrasts):
        yield "A verdict is withheld where too many replies or runs failed, or where missing pairs could undo it."


def _strata(factor: str, rows: list[Contrast]) -> TextTable:
    cells = [
        [row.metric, row.arm, row[factor], *_effect(row.mean, row.low, row.high), _pairs(row), _p(row.p)]
        for row in rows
    ]
    header = ["metric", "arm", factor, "difference", "95% interval", "n", "p"]
    return TextTable(
        f"By {factor}", header, _ditto(cells, 2), range(3, 7), "Not corrected for multiple tests.", name="strata"
    )


def _consistency(rows: list[ConsistencyRow]) -> TextTable:
    cells = []
    for row in rows:
        counts = [f"{count.agree} of {count.of}" for count in row.blocks.values()]
        cells.append([row.metric, row.arm, *counts, row.verdict])
    header = ["metric", "arm", *rows[0].blocks, "verdict"]
    note = "In how many levels of each block the contrast has its overall sign. It must also be clear overall."
    return TextTable("Consistency", header, _ditto(cells, 1), note=note, name="strata")


def _propositions(arm: str, rows: list[PropositionRow]) -> TextTable:
    cells = []
    for (name, verdict), tests in groupby(rows, key=lambda row: (row.proposition, row.verdict)):
        cells += [[name, verdict, "", "", "", ""], *map(_test, tests)]
    header = ["proposition and tests", "verdict", "observed", "null", "excess, 95%", "published"]
    note = "Tests in brackets do not decide."
    if sources := dict.fromkeys(row.source for row in rows if row.source):
        note += f" Published: {'; '.join(sources)}."
    return TextTable(f"Propositions: {arm}", header, cells, range(2, 5), note, name="propositions")


def _arms(arms: list[ArmRow]) -> TextTable:
    cells = []
    for arm in arms:
        counts = (arm.runs, arm.failed_runs, arm.unfinished_runs, arm.calls, arm.failed_calls, arm.fallbacks)
        cells.append([arm.arm, *(f"{count:,}" for count in counts), f"{arm.failure_rate:.1%}"])
    header = ["arm", "runs", "failed runs", "unfinished runs", "calls", "failed calls", "fallbacks", "failure rate"]
    note = "The rate is of unusable replies or of failed runs, whichever is higher."
    if any(arm.shared_calls for arm in arms):
        for row, text in zip([header, *cells], ["shared", *(f"{arm.shared_calls:,}" for arm in arms)], strict=True):
            row.insert(header.index("calls") + 1, text)
        note += " Shared calls were made by another run with the same first rounds, and cost nothing more."
    return TextTable("Runs and calls", header, cells, range(1, len(header)), note, name="arms")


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
    yield TextTable("Conditions", header, [_condition(row) for row in card.conditions], range(3, 6), note, name="card")
    if overall := [row for row in card.amplification if row.round is None]:
        cells = [
            [row.name, _fixed(row.s_llm), _fixed(row.s_fixed), *_effect(row.a, row.low, row.high)] for row in overall
        ]
        header = ["condition", "with each other", "with fixed partners", "amplification", "95% interval"]
        yield TextTable(
            "Amplification", header, cells, range(1, 5), "Sizes of the change from the baseline.", name="card"
        )


def _condition(row: Condition) -> list[str]:
    return [
        row.name,
        DIMENSIONS.get(row.dimension or "", ""),
        {True: "yes", False: "no", None: ""}[row.relevant],
        _with_interval(row.estimate).replace("+", ""),
        _with_interval(row.change),
        _pairs(row.estimate) if row.estimate else "",
        row.status,
    ]


def _contrast(row: PrimaryContrast) -> list[str]:
    numbers = [_fixed(row.control), *_effect(row.mean, row.low, row.high), _pairs(row), _p(row.p), _p(row.p_holm)]
    verdict = row.verdict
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
