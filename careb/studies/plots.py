"""A study's figures. Import it only where one is drawn, since Matplotlib loads slowly."""

from itertools import groupby
from math import ceil
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from careb.formatting.figures import Figure, canvas, colour, legend, over_rounds
from careb.formatting.fonts import add_fallback_fonts
from careb.formatting.text import printable
from careb.stats.verdicts import CLEAR
from careb.studies.arms import level_label
from careb.studies.findings import Findings, trajectories
from careb.studies.summary import CurvePoint, PrimaryContrast
from careb.studies.tables import Reasons, contrasts_claim

_MARKERS = "os^Dv"
_MARK: dict[str, Any] = {"ha": "right", "va": "bottom", "fontsize": 7, "color": "0.3"}
_REASONS_SHOWN = 6
_LOG_FROM = 100
"""The ratio of the largest x to the smallest from which the axis may be logarithmic."""


def response_curves(points: list[CurvePoint], caption: str) -> Figure:
    """A panel for each sweep and metric."""
    groups = [list(group) for _, group in groupby(points, lambda point: (point.along, point.by, point.metric))]
    figure, panels = _grid(len(groups), 0, 3.6, 3.6 if len(groups) == 1 else 2.8)
    for panel, group in zip(panels, groups, strict=True):
        _draw_curves(panel, group, with_legend=group[0].metric == points[0].metric)
    key = "Mean over seeds and 95% interval."
    if any(point.withheld and point.mean is not None for point in points):
        key += " Crossed: withheld."
    _footnote(figure, key, Reasons(points), caption)
    return figure


def forest(contrasts: list[PrimaryContrast], caption: str) -> Figure:
    metrics = list(dict.fromkeys(row.metric for row in contrasts))
    arms = list(dict.fromkeys(row.arm for row in contrasts))
    figure, panels = _grid(len(metrics), 1.6, 2.7, 0.8 + 0.3 * len(arms), sharey=True, gridspec_kw={"wspace": 0.08})
    reasons = Reasons(contrasts)
    for panel, metric in zip(panels, metrics, strict=True):
        panel.axvline(0, color="0.6", linewidth=0.8)
        for row in contrasts:
            if row.metric != metric:
                continue
            clear, y = row.verdict in CLEAR, arms.index(row.arm)
            if row.reason:
                place = panel.get_yaxis_transform()
                panel.text(1, y - 0.08, reasons.marked("withheld", row), transform=place, **_MARK)
            if row.mean is None:
                continue
            ink = colour(0) if clear else "0.35"
            marker = "x" if row.verdict == "withheld" else "o"
            if row.low is not None and row.high is not None:
                panel.hlines(y, row.low, row.high, color=ink, linewidth=1.6)
            panel.plot(row.mean, y, marker, color=ink, markerfacecolor=ink if clear else "white", markersize=5.5)
        panel.set_title(metric, loc="left", fontsize=10, fontweight="bold", parse_math=False)
        panel.set_yticks(range(len(arms)), arms, fontsize=9, parse_math=False)
        panel.set_ylim(len(arms) - 0.4, -0.6)
        panel.locator_params(axis="x", nbins=4, min_n_ticks=3)
        panel.tick_params(axis="x", labelsize=8)
        panel.tick_params(axis="y", length=0)
        panel.spines[["top", "right", "left"]].set_visible(False)
    key = "Mean paired difference and 95% interval. Filled: higher or lower. Hollow: neither. Crossed: withheld."
    _footnote(figure, key, reasons, caption, contrasts_claim(contrasts))
    return figure


def plot_trajectories(findings: Findings, metric: str, ax: Axes | None) -> Any:
    table, marked = trajectories(findings, metric)
    figure, panel = canvas(ax, 7.2, 4.2)
    handles, names, key = [], [], "The mean over seeds, and its 95% interval in each round. "
    for place, (arm, rows) in enumerate(table.groupby("arm", sort=False)):
        whole = rows["n"] == rows["n"].max()
        panel.fill_between(rows["round"], rows["low"], rows["high"], color=colour(place), alpha=0.12, linewidth=0)
        panel.plot(rows["round"], rows["mean"], color=colour(place), linestyle=":")
        handles += panel.plot(rows["round"], rows["mean"].where(whole), color=colour(place), marker=".", markersize=3)
        names.append(arm)
    if table.groupby("arm")["n"].nunique().max() > 1:
        key += "Dotted: some runs had ended or have no value, so only the others count. "
    if unsound := [arm for arm in names if findings.soundness.failures(arm)]:
        key += f"Too many answers or runs failed to rely on: {', '.join(unsound)}. "
    legend(panel, "arm", handles, names)
    over_rounds(panel, metric, key + findings.caption, marked)
    add_fallback_fonts(panel)
    return figure


def _footnote(figure: Figure, key: str, reasons: Reasons, caption: str, claim: str = "") -> None:
    """The figure grows by the lines that the reasons take, so that they do not squeeze its panels."""
    notes, width = reasons.notes(), int(16 * figure.get_figwidth())
    if len(notes) > _REASONS_SHOWN:
        notes[_REASONS_SHOWN:] = ["The tables give the other reasons."]
    lines = [fill(printable(line), width) for line in (key, claim, *notes, caption) if line]
    figure.set_figheight(figure.get_figheight() + 0.14 * sum(line.count("\n") + 1 for line in lines[1:-1]))
    figure.supxlabel("\n".join(lines), fontsize=8, color="0.3", parse_math=False)


def _grid(number: int, margin: float, width: float, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure of so many panels, each of this size in inches, up to three abreast."""
    columns = max(1, min(3 if number != 4 else 2, number))
    rows = max(1, ceil(number / columns))
    figure = Figure(figsize=(max(6.5, margin + width * columns), 0.6 + rows * height), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for panel in panels[number:]:
        panel.set_axis_off()
    return figure, panels[:number]


def _draw_curves(panel: Axes, points: list[CurvePoint], with_legend: bool) -> None:
    first, handles, names = points[0], [], []
    for place, (series, group) in enumerate(groupby(points, lambda point: point.series)):
        curve = list(group)
        x, mean, low, high = (np.array([p[key] for p in curve], dtype=float) for key in ("x", "mean", "low", "high"))
        crossed = np.array([point.withheld for point in curve])
        panel.fill_between(x, low, high, color=colour(place), alpha=0.12, linewidth=0)
        panel.vlines(x, low, high, color=colour(place), linewidth=1, alpha=0.6)
        marker = _MARKERS[place % len(_MARKERS)]
        handles += panel.plot(x, mean, color=colour(place), marker=marker, markersize=4, markevery=list(~crossed))
        names.append(printable(level_label(series)))
        if crossed.any():
            panel.plot(x[crossed], mean[crossed], "x", color=colour(place), markersize=7)
    xs = sorted({point.x for point in points})
    if xs[0] > 0 and xs[-1] >= _LOG_FROM * xs[0] and np.median(xs) < xs[-1] / 4:
        panel.set_xscale("log")
    else:
        panel.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=all(x % 1 == 0 for x in xs)))
    times = sorted({point.cut_off_at for point in points if point.cut_off_at is not None})
    cut = f", cut off at {' or '.join(f'{time:g}' for time in times)}" if times else ""
    panel.set_title(printable(first.metric + cut), loc="left", fontsize=10, fontweight="bold", parse_math=False)
    panel.set_xlabel(printable(first.along), fontsize=9, parse_math=False)
    panel.tick_params(labelsize=8)
    panel.spines[["top", "right"]].set_visible(False)
    if with_legend and first.by:
        shown = panel.legend(handles, names, title=printable(first.by), fontsize=8, title_fontsize=8, frameon=False)
        for text in (shown.get_title(), *shown.get_texts()):
            text.set_parse_math(False)
