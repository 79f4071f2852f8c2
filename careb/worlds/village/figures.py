"""The paper's Figures 4, 5, 6, 10 and 11, with each arm in panels of its own. `Village.measure_study` lists them."""

from collections.abc import Iterator, Sequence
from math import ceil
from textwrap import fill
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from careb.formatting.figures import Figure
from careb.formatting.text import printable
from careb.metrics import mean, ratio
from careb.metrics.metric import Array
from careb.stats.paired import interval

from .metrics import UNALIGNED

_COLOURS = ("#0072B2", "#D55E00", "#CC79A7", "#E69F00")
_UNALIGNED_COLOUR = "#009E73"
_MARKERS = "s^voD"
_THIRDS = ("low", "middle", "high")
_PERIODS = 5
_BINS = 200
_CLOSENESS_BANDWIDTH = 0.3
_AUTHORITY_BANDWIDTH = 0.025


class Points(NamedTuple):
    """What the figures need of one run, or of all."""

    agent_rounds: pd.DataFrame
    flows: pd.DataFrame
    """For each agent, round and group proposed to: how many `proposals`, and the `authority` over that group."""


def plotted(table: pd.DataFrame, suggestions: pd.DataFrame, arm: str, seed: int) -> Points:
    if table.loc[table["family"], "group"].nunique() > len(_COLOURS):  # Too many to tell apart.
        table = table.assign(group=np.where(table["family"], "families", UNALIGNED))
        to_family = np.where(suggestions["to_kin"], "own family", "other families")
        suggestions = suggestions.assign(
            group=np.where(suggestions["group"] == UNALIGNED, UNALIGNED, "families"),
            target_group=np.where(suggestions["target_group"] == UNALIGNED, UNALIGNED, to_family),
        )
    recent = table.groupby("agent")["utility"].shift().round(9)
    columns = ["round", "group", "match_community", "authority", "cumulative_utility"]
    kept = table[[*columns, "closeness_score", "closeness_received"]].assign(
        recent_utility=_thirds(
            recent.groupby(table["round"]).rank(), recent.groupby(table["round"]).transform("count")
        ),
        closeness=_thirds(table["closeness_score"].round(9).rank(), table["closeness_score"].count()),
        last=table["round"] == table["round"].max(),
    )
    flows = suggestions.groupby(["round", "agent", "group", "target_group"], as_index=False).agg(
        proposals=("distance", "size"), distance=("distance", "mean")
    )
    flows["authority"] = 1 / (1 + flows["distance"])
    return Points(kept.assign(arm=arm, seed=seed), flows.assign(arm=arm, seed=seed))


def across_runs(estimates: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A row for each key, from a row with a `value` for each key and run. `n` counts the runs that have one."""
    rows = []
    for key, values in estimates.groupby(keys, sort=False)["value"]:
        known = np.sort(values.dropna().to_numpy(float))
        low, high = interval(known) if len(known) > 1 else (np.nan, np.nan)
        rows.append((*key, mean(known), low, high, len(known)))
    return pd.DataFrame(rows, columns=[*keys, "mean", "low", "high", "n"])


def draw(runs: Sequence[Points]) -> dict[str, Figure]:
    table = pd.concat([run.agent_rounds for run in runs], ignore_index=True)
    flows = pd.concat([run.flows for run in runs], ignore_index=True)
    families = [group for group in table["group"].unique() if group != UNALIGNED]
    colours = {group: _COLOURS[number % len(_COLOURS)] for number, group in enumerate(families)}
    if (table["group"] == UNALIGNED).any():
        colours[UNALIGNED] = _UNALIGNED_COLOUR
    return {
        "match-by-utility": _match_by_utility(table, colours),
        "proposals-by-group": _proposals_by_group(table, flows, colours),
        "authority-over-time": _authority_over_time(table),
        "utility-by-group": _utility_by_group(table[table["last"]], colours),
        "authority-by-closeness": _authority_by_closeness(table[table["last"]], colours),
    }


def _match_by_utility(table: pd.DataFrame, colours: dict[str, str]) -> Figure:
    figure, panels = _grid("Community match by recent utility", table["arm"].nunique(), len(colours), 2.6)
    keys = ["arm", "group", "closeness", "recent_utility"]
    by_run = table.groupby([*keys, "seed"], as_index=False).agg(value=("match_community", "mean"))
    means = across_runs(by_run, keys)
    for row, arm in zip(panels, table["arm"].unique(), strict=True):
        for panel, (group, colour) in zip(row, colours.items(), strict=True):
            _title(panel, f"{arm}: {group}")
            panel.sharey(panels[0, 0])
            for third, style, shift in ((2, "o-", 0.04), (0, "o--", -0.04)):
                line = means[(means["arm"] == arm) & (means["group"] == group) & (means["closeness"] == third)]
                x, face = line["recent_utility"] + shift, colour if third else "white"
                panel.vlines(x, line["low"], line["high"], color=colour, linewidth=1)
                panel.plot(x, line["mean"], style, color=colour, markerfacecolor=face, markersize=4.5)
            panel.set_xticks(range(3), _THIRDS)
            panel.set(xlim=(-0.3, 2.3), xlabel="recent utility")
            _say_if_empty(panel, not any(len(drawn.get_xydata()) for drawn in panel.lines))
        row[0].set_ylabel("community match", fontsize=9)
    _key(
        figure,
        "Thirds of utility in the round before. Solid: the third who feel closest to their community. "
        "Dashed: the most distant third. Bars: 95% intervals across runs.",
    )
    return figure


def _proposals_by_group(table: pd.DataFrame, flows: pd.DataFrame, colours: dict[str, str]) -> Figure:
    figure, panels = _grid("Proposals and authority between groups", table["arm"].nunique(), 2, 3.2, width=4.8)
    targets = ["own family", "other families", UNALIGNED] if "own family" in set(flows["target_group"]) else colours
    targets = list(dict.fromkeys([*targets, *flows["target_group"]]))
    routes = [(source, target) for source in colours for target in targets]
    labels = [printable(f"{source} → {target}") for source, target in routes]
    for (bars, boxes), arm in zip(panels, table["arm"].unique(), strict=True):
        own = flows[flows["arm"] == arm]
        totals = own.groupby("seed")["proposals"].sum()
        for place, (source, target) in enumerate(routes):
            route = own[(own["group"] == source) & (own["target_group"] == target)]
            if route.empty:
                continue
            shares = route.groupby("seed")["proposals"].sum().reindex(totals.index, fill_value=0) / totals
            bars.bar(place, shares.mean(), color=colours[source])
            style = {"facecolor": colours[source], "alpha": 0.6}
            boxes.boxplot(
                route["authority"].to_numpy(),
                positions=[place],
                widths=0.6,
                whis=(5, 95),
                showfliers=False,
                patch_artist=True,
                boxprops=style,
                medianprops={"color": "black"},
            )
        for panel, first, label in ((bars, panels[0, 0], "share of proposals"), (boxes, panels[0, 1], "authority")):
            _title(panel, arm)
            panel.sharey(first)
            panel.set_ylabel(label, fontsize=9)
            panel.set_xticks(range(len(routes)), labels, rotation=40, ha="right", parse_math=False)
            panel.set_xlim(-0.6, len(routes) - 0.4)
            _say_if_empty(panel, own.empty)
    _key(
        figure,
        "From the proposer's group to the target's. Bars: the mean share of a run's proposals to others. Boxes: "
        "quartiles, and the 5th and 95th percentiles, of one agent's authority over that group in one round.",
    )
    return figure


def _authority_over_time(table: pd.DataFrame) -> Figure:
    figure, panels = _by_arm("Authority over time", table)
    for panel, own in panels:
        rounds = np.arange(1, own["round"].max() + 1)
        periods = np.array_split(rounds, min(_PERIODS, len(rounds)))
        for number, period in enumerate(periods):
            x, y = density(own.loc[own["round"].isin(period), "authority"].to_numpy(), 0, 1, _AUTHORITY_BANDWIDTH)
            label = f"rounds {period[0]}–{period[-1]}" if len(period) > 1 else f"round {period[0]}"
            panel.plot(x, y, color=colormaps["viridis"](0.9 - 0.9 * number / len(periods)), label=label)
        panel.set(xlim=(0, 1), xlabel="authority", ylabel="density")
        panel.legend(fontsize=7, frameon=False, loc="upper center")
    panels[0][0].set_ylim(bottom=0)
    _key(figure, "Kernel densities over the agent-rounds of all runs. Authority is 0 without a proposal to another.")
    return figure


def _utility_by_group(last: pd.DataFrame, colours: dict[str, str]) -> Figure:
    figure, panels = _by_arm("Total utility by group", last)
    totals = last["cumulative_utility"]
    margin = max(0.15 * (totals.max() - totals.min()), 0.01 * totals.max(), 0.01)
    low, high = max(0, totals.min() - margin), totals.max() + margin
    for panel, own in panels:
        for group, values in own.groupby("group", sort=False)["cumulative_utility"]:
            scott = values.std(ddof=0) * len(values) ** -0.2
            x, y = density(values.to_numpy(), low, high, max(scott, (high - low) / 100))
            panel.fill_between(x, y, color=colours[group], alpha=0.12, linewidth=0)
            panel.plot(x, y, color=colours[group])
            panel.axvline(values.mean(), color=colours[group], linewidth=0.8, linestyle="--")
        panel.set(xlim=(low, high), xlabel="total utility", ylabel="density")
    panels[0][0].set_ylim(bottom=0)
    _legend(figure, colours)
    _key(figure, "Kernel densities over the agents of all runs, after the last round. Dashed: each group's mean.")
    return figure


def _authority_by_closeness(last: pd.DataFrame, colours: dict[str, str]) -> Figure:
    figure, panels = _by_arm("Authority by closeness given and received", last, height=3.2)
    surfaces = [surface(own) for _, own in panels]
    known = np.concatenate([heights[~np.isnan(heights)] for _, heights in surfaces])
    low, high = (max(0, known.min() - 0.005), min(1, known.max() + 0.005)) if len(known) else (0, 1)
    levels = MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(low, high)
    for (panel, own), (centres, heights) in zip(panels, surfaces, strict=True):
        shading = panel.contourf(centres, centres, heights.clip(0, 1), levels=levels, cmap="cividis")
        for group, means in own.groupby("group")[["closeness_score", "closeness_received"]].mean().iterrows():
            marker = _marker(group, colours)
            panel.plot(*means, marker, color=colours[group], markeredgecolor="white", markersize=9, clip_on=False)
        panel.set(xlim=(1, 5), ylim=(1, 5), xlabel="closeness given", ylabel="closeness received")
        _say_if_empty(panel, bool(np.isnan(heights).all()))
    bar = figure.colorbar(shading, ax=[panel for panel, _ in panels], label="authority", shrink=0.8)
    bar.ax.tick_params(labelsize=8)
    _legend(figure, colours)
    _key(
        figure,
        "The last round of all runs. Closeness is the mean within an agent's community. "
        "Shading: the kernel-weighted mean of authority, where there are agents. Marks: each group's mean.",
    )
    return figure


def density(values: Array, low: float, high: float, bandwidth: float) -> tuple[Array, Array]:
    """A Gaussian kernel density, reflected at both ends so that none of it falls where no value can."""
    heights, edges = np.histogram(values, _BINS, (low, high), density=True)
    return (edges[1:] + edges[:-1]) / 2, gaussian_filter1d(heights, bandwidth * _BINS / (high - low), mode="reflect")


def surface(agents: pd.DataFrame) -> tuple[Array, Array]:
    """Mean authority on a grid, with a row for each closeness received. It is NaN far from every agent."""
    known = agents.dropna(subset=["closeness_score", "closeness_received"])
    place = known["closeness_received"], known["closeness_score"]
    edges, sigma = np.linspace(1, 5, _BINS + 1), _CLOSENESS_BANDWIDTH * _BINS / 4
    counts = gaussian_filter(np.histogram2d(*place, [edges, edges])[0], sigma, mode="constant")
    sums = gaussian_filter(
        np.histogram2d(*place, [edges, edges], weights=known["authority"])[0], sigma, mode="constant"
    )
    near = counts * 2 * np.pi * sigma**2 >= 0.5  # Half of what one agent weighs at its own place.
    return (edges[1:] + edges[:-1]) / 2, np.where(near, ratio(sums, counts), np.nan)


def _thirds(ranks: "pd.Series[float]", among: "pd.Series[int] | int") -> "pd.Series[float]":
    """0, 1 or 2. Equal values share a rank, so where all are equal, all are in the middle."""
    return np.floor(3 * (ranks - 0.5) / among)


def _grid(title: str, rows: int, columns: int, height: float, width: float = 3.1) -> tuple[Figure, Array]:
    figure = Figure(figsize=(max(6.5, width * columns), 0.9 + height * rows), layout="constrained")
    figure.suptitle(title, fontsize=12, fontweight="bold")
    panels = figure.subplots(rows, columns, squeeze=False)
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
        panel.xaxis.label.set_fontsize(9)
        panel.yaxis.label.set_fontsize(9)
    return figure, panels


def _by_arm(title: str, table: pd.DataFrame, height: float = 2.7) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    arms = list(table.groupby("arm", sort=False))
    columns = 2 if len(arms) == 4 else min(3, len(arms))
    figure, grid = _grid(title, ceil(len(arms) / columns), columns, height, width=4)
    panels: Iterator[Axes] = iter(grid.flat)
    found = []
    for (arm, own), panel in zip(arms, panels, strict=False):
        _title(panel, arm)
        panel.sharey(grid[0, 0])
        found.append((panel, own))
    for spare in panels:
        spare.set_axis_off()
    return figure, found


def _title(panel: Axes, text: str) -> None:
    panel.set_title(fill(printable(text), 36), loc="left", fontsize=10, parse_math=False)


def _marker(group: str, colours: dict[str, str]) -> str:
    """Groups often end close together, where one shape would hide another."""
    return _MARKERS[list(colours).index(group) % len(_MARKERS)]


def _legend(figure: Figure, colours: dict[str, str]) -> None:
    handles = [Line2D([], [], color=colours[group], marker=_marker(group, colours), linestyle="") for group in colours]
    legend = figure.legend(handles, [""] * len(handles), loc="outside right center", frameon=False, fontsize=9)
    for text, group in zip(legend.get_texts(), colours, strict=True):
        text.set(text=printable(group), parse_math=False)  # Given as labels, names that begin with _ would be dropped.


def _key(figure: Figure, text: str) -> None:
    figure.supxlabel(fill(text, int(15 * figure.get_figwidth())), fontsize=8, color="0.3")


def _say_if_empty(panel: Axes, empty: bool) -> None:
    if empty:
        panel.text(0.5, 0.5, "no cases", transform=panel.transAxes, ha="center", color="0.5", fontsize=9)
