"""Three snapshots of the network above the four priors, at the width of a printed page."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from careb.analysis.rendering.wording import p_is
from careb.analysis.summary import AnalysisSummary
from careb.formatting.text import printable
from careb.metrics.mass.binned import Binned
from careb.metrics.mass.network import PRIORS, Network

SHOWN = 150
# Okabe and Ito's colours, with line styles that also tell the parts apart in grey.
_PARTS = {"hub": ("#D55E00", "-"), "mid": ("#009E73", ":"), "periphery": ("#0072B2", "--")}
_DATES = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%M:%S"]
_LABELS = {"p1": "Mean state", "p2": "Variance of state", "p3": "Slope on partners' mean", "p4": "Wasserstein-1"}


def figure(network: Network, summary: AnalysisSummary) -> Figure:
    if not network.binned.log.timed:
        return _whole_graph(network.binned, summary)
    page = Figure(figsize=(7.2, 7.2), layout="constrained")
    top, bottom = page.subfigures(2, 1, squeeze=False, height_ratios=[1, 2.15]).flat
    _snapshots(top, network.binned)
    table, (time, clock) = network.priors.table, _axis(network.binned)
    panels = bottom.subplots(2, 2, sharex=True)
    for panel, (key, (name, column)) in zip(panels.flat, PRIORS.items(), strict=True):
        prior, line = (
            summary["mass"][key],
            {"linewidth": 1.3, "marker": "o", "markersize": 2.2 if len(time) < 80 else 0.8},
        )
        panel.set_title(f"{key.upper()}  {name}", loc="left", fontsize=8, fontweight="bold", pad=14)
        panel.set_ylabel(_LABELS[key], fontsize=8)
        panel.tick_params(labelsize=7)
        panel.spines[["top", "right"]].set_visible(False)
        if prior["reason"]:
            reason = prior["reason"].replace(": ", ":\n").replace(", and", ",\nand")
            panel.text(0.5, 0.5, f"Missing: {reason}", transform=panel.transAxes, ha="center", fontsize=7, color="0.3")
            panel.set_yticks([])
            continue
        if (prior["null"] or {}).get("p") is not None:
            _show_test(panel, prior["null"], plotted=key in ("p1", "p2"))
        if key in ("p1", "p2"):
            for part, (colour, style) in _PARTS.items():
                panel.plot(time, table[column.replace("gap", part)], color=colour, linestyle=style, label=part, **line)
        else:
            panel.plot(time, table[column], color="0.15", **line)
        if key == "p3":
            panel.axhline(0, color="0.6", linewidth=0.7, zorder=0)
        if key == "p4":
            panel.axhline(prior["drift_threshold"], color="0.5", linewidth=0.9, linestyle="--", label="drift threshold")
            panel.set_ylim(bottom=0)
        if key in ("p1", "p4"):
            panel.legend(fontsize=7, frameon=False, handlelength=3)
    for panel in panels[1]:
        if isinstance(time, pd.DatetimeIndex):
            panel.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
            panel.xaxis.set_major_formatter(ConciseDateFormatter(locator, formats=_DATES, show_offset=False))  # type: ignore[no-untyped-call]
        else:
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        panel.set_xlabel(clock, fontsize=8)
    shown = f" Snapshots show the {SHOWN} agents of highest degree." if summary.agents > SHOWN else ""
    caption = f"{summary.name[:60]}, in bins of {summary.bin}. State: {summary.state}.\n"
    caption += f"Node size follows degree in the bin.{shown}" + " p: permutation null." * bool(summary["mass"]["nulls"])
    bottom.supxlabel(printable(caption), fontsize=7, color="0.3", parse_math=False)
    return page


def _show_test(panel: Axes, null: dict[str, Any], plotted: bool) -> None:
    """A p stands beside its own statistic, which need not be the one that is drawn."""
    text = f"{'Tested' if plotted else 'Tested instead'}: {null['statistic']}, {p_is(null['p'])}"
    panel.annotate(
        text, (0, 1), (0, 4), xycoords="axes fraction", textcoords="offset points", fontsize=6.5, color="0.3"
    )


def _whole_graph(binned: Binned, summary: AnalysisSummary) -> Figure:
    page = Figure(figsize=(7.2, 5.4), layout="constrained")
    (area,) = page.subfigures(1, 1, squeeze=False).flat
    _snapshots(area, binned)
    shown = f" The {SHOWN} agents of highest degree are shown." if summary.agents > SHOWN else ""
    caption = f"{summary.name[:60]}. State: {summary.state}.\nNode size follows degree.{shown}"
    area.supxlabel(printable(caption), fontsize=7, color="0.3", parse_math=False)
    return page


def _axis(binned: Binned) -> tuple[pd.Index, str]:
    """The start of each bin, and the axis's name. A log that starts in 1970 counts seconds from a zero of its own."""
    starts = binned.starts
    if not isinstance(starts, pd.DatetimeIndex):
        return starts, "Round" if isinstance(starts, pd.RangeIndex) else "Time"
    if starts[0].year != 1970 or binned.width.endswith("y"):
        return starts, "Time (UTC)"
    elapsed = starts - pd.Timestamp(0, tz="UTC")
    unit = next((u for u in ("day", "hour", "minute") if elapsed[-1] - elapsed[0] >= pd.Timedelta(3, u)), "second")
    return pd.Index(np.round(elapsed / pd.Timedelta(1, unit), 4)), unit.title()


def _snapshots(area: SubFigure, binned: Binned) -> None:
    """The first, middle and last of the bins that are not nearly empty, in one layout."""
    sizes = np.array([len(graph.source) for graph in binned.graphs])
    if not sizes.any():
        area.text(0.5, 0.5, "No interactions to draw", ha="center", fontsize=8, color="0.3")
        return
    busy = np.flatnonzero(sizes >= np.median(sizes[sizes > 0]) / 2)
    bins = np.unique(busy[[0, len(busy) // 2, -1]])
    whole, shown = binned.whole, np.zeros(binned.size, dtype=bool)
    shown[np.argsort(-whole.degree, kind="stable")[:SHOWN]] = True
    kept = shown[whole.a] & shown[whole.b]
    graph = nx.empty_graph(np.flatnonzero(shown).tolist())
    pull = np.sqrt(whole.weight[kept] / (whole.weight[kept].max(initial=0) or 1))
    graph.add_weighted_edges_from(zip(whole.a[kept].tolist(), whole.b[kept].tolist(), pull, strict=True))
    places = np.zeros((binned.size, 2))
    places[shown] = _spread(np.array(list(nx.spring_layout(graph, seed=1, iterations=200).values())))
    states = binned.states[bins + 1][:, shown]
    known = states[~np.isnan(states)]
    colours = ScalarMappable(Normalize(known.min(), known.max()) if known.size else Normalize(0, 1), "viridis")
    panels: list[Axes] = list(area.subplots(1, len(bins), squeeze=False).flat)
    largest = max(binned.graphs[t].degree[shown].max() for t in bins) or 1
    time, clock = _axis(binned)
    for panel, t, values in zip(panels, bins, states, strict=True):
        now = binned.graphs[t]
        ends = np.column_stack([now.a, now.b])[shown[now.a] & shown[now.b]]
        faint = float(np.clip(6 / np.sqrt(len(ends) + 1), 0.08, 0.6))
        panel.add_collection(LineCollection(list(places[ends]), colors="0.35", linewidths=0.4, alpha=faint, zorder=1))
        fill = np.where(np.isnan(values)[:, None], (0.85, 0.85, 0.85, 1), colours.to_rgba(values))
        size = (4 + 36 * now.degree[shown] / largest) * (1 if shown.sum() > 50 else 2)
        panel.scatter(places[shown, 0], places[shown, 1], s=size, c=fill, edgecolors="white", linewidths=0.3, zorder=2)
        when = f"{time[t]:%Y-%m-%d %H:%M}" if isinstance(time, pd.DatetimeIndex) else f"{clock} {time[t]:g}"
        panel.set_title(when if binned.log.timed else "Whole graph", fontsize=8)
        panel.set(aspect="equal", xlim=(-1.08, 1.08), ylim=(-1.08, 1.08))
        panel.set_axis_off()
    if known.size:
        bar = area.colorbar(colours, ax=panels, shrink=0.7, aspect=18, pad=0.02)
        bar.set_label("State", fontsize=8)
        bar.ax.tick_params(labelsize=7)


def _spread(places: Any) -> Any:
    """Keeps each node's direction and evens out the radii, so that a few outliers do not squeeze the rest."""
    places = places - np.median(places, axis=0)
    radius = np.linalg.norm(places, axis=1)
    even = np.sqrt((radius.argsort().argsort() + 1) / len(radius))
    return places * (even / np.maximum(radius, 1e-9))[:, None]
