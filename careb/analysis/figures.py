"""An analysis's figures, at the width of a printed page."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from careb.analysis.report import p_is
from careb.analysis.summary import AnalysisSummary
from careb.analysis.text.dimensions import Dimensions
from careb.analysis.text.emotion import REPLIES
from careb.analysis.text.intent import THRESHOLD
from careb.formatting.figures import COLOURS, Figure
from careb.formatting.text import printable
from careb.metrics.mass.binned import Binned
from careb.metrics.mass.network import PRIORS, Network

SHOWN = 150
_BLUE, _ORANGE, _GREEN = COLOURS[:3]
_GREY = "0.4"
# The line styles also tell the parts apart in grey.
_PARTS = {"hub": (_ORANGE, "-"), "mid": (_GREEN, ":"), "periphery": (_BLUE, "--")}
_DATES = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%M:%S"]
_LABELS = {"p1": "Mean state", "p2": "Variance of state", "p3": "Slope on partners' mean", "p4": "Wasserstein-1"}
Part = dict[str, Any]
Draw = Callable[[Axes, Dimensions, Part], tuple[str, str, str]]
"""Draws a panel, and returns its title and the names of its axes."""
_MOST_POINTS, _MOST_COMMUNITIES = 30_000, 30


def network_figure(network: Network, summary: AnalysisSummary) -> Figure:
    """Three snapshots of the network above the four priors; or, where there are no times, the whole graph."""
    timed, crowded = network.binned.log.timed, summary.agents > SHOWN
    page = Figure(figsize=(7.2, 7.2 if timed else 5.4), layout="constrained")
    heights = [1, 2.15] if timed else [1]
    areas = list(page.subfigures(len(heights), 1, squeeze=False, height_ratios=heights).flat)
    _snapshots(areas[0], network.binned)
    caption = f"{summary.name[:60]}{f', in bins of {summary.bin}' * timed}. State: {summary.state}.\n"
    caption += f"Node size follows degree{' in the bin' * timed}."
    caption += f" The {SHOWN} agents of highest degree are shown." * crowded
    if timed:
        _priors(areas[1], network, summary["mass"])
        caption += " p: permutation null." * bool(summary["mass"]["nulls"])
    areas[-1].supxlabel(printable(caption), fontsize=7, color="0.3", parse_math=False)
    return page


def _priors(area: SubFigure, network: Network, mass: dict[str, Any]) -> None:
    table, (time, clock) = network.priors.table, _axis(network.binned)
    line: dict[str, Any] = {"linewidth": 1.3, "marker": "o", "markersize": 2.2 if len(time) < 80 else 0.8}
    panels = area.subplots(2, 2, sharex=True)
    for panel, (key, (name, column)) in zip(panels.flat, PRIORS.items(), strict=True):
        prior = mass[key]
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


def _show_test(panel: Axes, null: dict[str, Any], plotted: bool) -> None:
    """A p stands beside its own statistic, which need not be the one that is drawn."""
    text = f"{'Tested' if plotted else 'Tested instead'}: {null['statistic']}, {p_is(null['p'])}"
    panel.annotate(
        text, (0, 1), (0, 4), xycoords="axes fraction", textcoords="offset points", fontsize=6.5, color="0.3"
    )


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


def text_figure(found: Dimensions, dimension: str, parts: dict[str, Part]) -> Figure | None:
    """MoltNet's figures of one dimension, or None if no part of it could be run."""
    drawn = [(draw, parts[name]) for name, draw in _PANELS[dimension] if not parts[name]["reason"]]
    if not drawn:
        return None
    rows = (len(drawn) + 1) // 2
    page = Figure(figsize=(7.2, 3.2 * rows), layout="constrained")
    grid = page.add_gridspec(rows, 2)
    for number, (draw, part) in enumerate(drawn):
        alone = number == len(drawn) - 1 and number % 2 == 0
        panel = page.add_subplot(grid[number // 2, slice(None) if alone else number % 2])
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=7)
        title, x, y = draw(panel, found, part)
        panel.set_title(title, loc="left", fontsize=8, fontweight="bold", parse_math=False)
        panel.set_xlabel(x, fontsize=8)
        panel.set_ylabel(y, fontsize=8)
        if panel.get_legend_handles_labels()[0]:
            panel.legend(fontsize=7, framealpha=0.85, edgecolor="none")
    if model := parts.get("labels", {}).get("model"):
        page.supxlabel(f"Model-labelled by {_short(model)}", fontsize=7, color=_GREY, parse_math=False)
    return page


def _alignment(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    rows = found.intent.rows
    rows = rows.assign(place=rows["agent"].map(rows["agent"].value_counts().rank(method="first")))
    rows = rows.sample(min(len(rows), _MOST_POINTS), random_state=0)
    for kind, colour in (("comment", _BLUE), ("post", _ORANGE)):
        if len(some := rows[rows["kind"] == kind]):
            label = f"{kind}s: {part[f'{kind}s']['aligned']:.1%} at {THRESHOLD} or over"
            panel.scatter(some["place"], some["similarity"], 5, colour, alpha=0.5, lw=0, label=label, rasterized=True)
    panel.axhline(THRESHOLD, color=_GREY, linestyle="--", linewidth=0.9)
    return "Texts and their authors' personas", "Agents, least to most active", "Similarity to persona"


def _days(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    day, mean, low, high = ([row[key] for row in part["days"]] for key in ("day", "mean", "q25", "q75"))
    panel.fill_between(day, low, high, color=_BLUE, alpha=0.15, linewidth=0, label="middle half of agents")
    panel.plot(day, mean, "o-", color=_BLUE, markersize=3, label="mean")
    panel.locator_params(axis="x", integer=True)
    return f"Drift by day{_p(part)}", "Days (or rounds) since the first text", "Cumulative mean similarity"


def _clusters(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    name, community = next(iter(found.norms.communities.items()))
    posts = community.posts
    vectors = found.method.embed(posts["text"]).astype(float)
    vectors -= vectors.mean(axis=0)
    x, y = (vectors @ np.linalg.eigh(vectors.T @ vectors)[1].take([-1, -2], axis=1, mode="wrap")).T
    panel.scatter(x, y, 7, posts["cluster"] % 10, cmap="tab10", vmin=0, vmax=9, alpha=0.7, lw=0, rasterized=True)
    central = posts["central"].notna().to_numpy()
    panel.scatter(x[central], y[central], 30, "black", marker="*", linewidths=0, label="central posts")
    return f"Clusters in {_short(name)}", "First principal component", "Second"


def _between(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    table = found.norms.similarity.iloc[:_MOST_COMMUNITIES, :_MOST_COMMUNITIES]
    image = panel.imshow(table, cmap="Blues", vmin=min(0, part["min"]), vmax=1)
    names, size = [_short(name) for name in table], 6 if len(table) < 20 else 4
    panel.set_xticks(range(len(names)), names, rotation=90, fontsize=size, parse_math=False)
    panel.set_yticks(range(len(names)), names, fontsize=size, parse_math=False)
    panel.figure.colorbar(image, ax=panel, shrink=0.7).ax.tick_params(labelsize=7)
    return "Similarity of templates", "", ""


def _posting(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    posts = found.incentives.posts
    agents = posts.assign(null=posts.groupby("agent")["share_after"].transform("mean"))[posts["best"]]
    agents = agents.sort_values("total_score", ascending=False, kind="stable", ignore_index=True)
    panel.scatter(agents.index, agents["share_after"], 5, _BLUE, alpha=0.4, linewidths=0, rasterized=True)
    smooth = agents[["share_after", "null"]].rolling(51, center=True, min_periods=1).mean()
    panel.plot(smooth["share_after"], color=_ORANGE, linewidth=1.2, label="moving mean of 51")
    panel.plot(smooth["null"], color="black", linewidth=0.9, linestyle="--", label="after a random post")
    return f"Posting after the best post{_p(part)}", "Agents, by falling total score", "Share of posts after it"


def _before_and_after(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    best = found.incentives.pivots.query("best")
    dots = panel.scatter(best["before"], best["after"], 12, np.log10(1 + best["score"]), linewidths=0)
    panel.axline((part["before"], part["before"]), slope=1, color=_GREY, linestyle="--", linewidth=0.9)
    bar = panel.figure.colorbar(dots, ax=panel, shrink=0.7)
    bar.set_label("log10(1 + best score)", fontsize=7)
    bar.ax.tick_params(labelsize=7)
    return f"{part['away']:.0%} drift away{_p(part, 'away_null')}", "Similarity to persona before", "After"


def _shift(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    best = found.incentives.pivots.query("best")
    edges = np.histogram_bin_edges(best[["before", "after"]].round(6), 25).tolist()
    for side, colour in (("before", _BLUE), ("after", _ORANGE)):
        panel.hist(best[side].round(6), edges, color=colour, alpha=0.55, label=f"{side}: mean {part[side]:.3f}")
    panel.locator_params(axis="y", integer=True)
    return f"Before and after the best post{_p(part)}", "Similarity to persona", "Agents"


def _emotions(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    shares = pd.DataFrame(
        {kind: part[kind]["emotion"] | {"conflict": part[kind]["conflict"]} for kind in ("posts", "comments")},
        dtype=float,
    ).dropna(how="all")  # A label that nobody gave must not look like a share of zero.
    for shift, kind, colour in ((-0.2, "posts", _ORANGE), (0.2, "comments", _BLUE)):
        if shares[kind].count():
            panel.bar(np.arange(len(shares)) + shift, shares[kind], 0.4, color=colour, label=kind)
    panel.set_xticks(range(len(shares)), list(shares.index), rotation=45, ha="right")
    return "Emotions, and conflict", "", "Share of texts"


def _replies(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
    _bars(panel, {name.replace("_", "-"): part[name] for name in REPLIES if part[name] is not None})
    return "Replies to conflict", "", f"Share of {part['comments']:,} conflictual comments"


def _contagion(opener: str) -> Draw:
    def draw(panel: Axes, found: Dimensions, part: Part) -> tuple[str, str, str]:
        _bars(panel, {name: part[name] for name in ("calm", "conflictual")})
        return f"Conflict after the {opener}{_p(part)}", f"The {opener}", "Share of later comments in conflict"

    return draw


def _bars(panel: Axes, shares: dict[str, float]) -> None:
    panel.bar_label(panel.bar(list(shares), list(shares.values()), 0.6, color=_BLUE), fmt="{:.1%}", fontsize=7)


def _p(part: Part, null: str = "null") -> str:
    return f" (null: p = {part[null]['p']:.2g})" if part[null] and part[null]["p"] is not None else ""


def _short(name: str) -> str:
    """The tables give names in full."""
    return printable(" ".join(name[:30].split()))


_PANELS: dict[str, list[tuple[str, Draw]]] = {
    "intent": [("alignment", _alignment), ("drift", _days)],
    "norms": [("clusters", _clusters), ("between", _between)],
    "incentives": [("drift", _before_and_after), ("drift", _shift), ("posting", _posting)],
    "emotion": [
        ("labels", _emotions),
        ("replies", _replies),
        ("after_post", _contagion("post")),
        ("after_comment", _contagion("first comment")),
    ],
}
