"""The figures of a validation, drawn from its record."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from careb.formatting.figures import Figure, colour
from careb.formatting.text import printable
from careb.validation.moves import BASELINES

if TYPE_CHECKING:
    from careb.validation.results import Validation

_MOST_PANELS = 4
_PEOPLE, _AGENTS = "0.15", colour(1)


def figures(found: "Validation") -> dict[str, Callable[[], Figure]]:
    """Those for which it has results, by name."""
    drawn = {"course": (found.course, _course), "designs": (found.errors, _designs), "moves": (found.moves, _moves)}
    return {name: partial(draw, found) for name, (results, draw) in drawn.items() if results}


def _panels(rows: int, columns: int, height: float = 2.8, **sharing: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(4.5, 3.4 * columns), height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def _label(panel: Axes, title: str, across: str, up: str = "") -> None:
    panel.set_title(printable(title), loc="left", fontsize=10, fontweight="bold", parse_math=False)
    panel.set_xlabel(across, fontsize=9)
    panel.set_ylabel(printable(up), fontsize=9, parse_math=False)
    panel.tick_params(labelsize=8)
    panel.spines[["top", "right"]].set_visible(False)


def _course(found: "Validation") -> Figure:
    """A panel for each design and measure. Many designs are averaged, in each round over those that last so long."""
    table = found.table("course").astype(dict.fromkeys(["people", "low", "high", "agents"], float))
    if (designs := table["design"].nunique()) > _MOST_PANELS:
        both = table.dropna(subset=["people", "agents"]).groupby(["measure", "round"], sort=False)
        table = both[["people", "agents"]].mean().reset_index().assign(design=f"mean of up to {designs:,} designs")
    names, measures = list(table["design"].unique()), list(table["measure"].unique())[:_MOST_PANELS]
    figure, panels = _panels(len(measures), len(names), sharey="row")
    for row, measure in zip(panels, measures, strict=True):
        for panel, design in zip(row, names, strict=True):
            own = table[(table["design"] == design) & (table["measure"] == measure)].sort_values("round")
            if "low" in own:
                band = {"color": "0.88", "linewidth": 0, "label": "95% interval"}
                panel.fill_between(own["round"], own["low"], own["high"], **band)
            marker = "o" if len(own) <= 30 else None
            panel.plot(own["round"], own["people"], color=_PEOPLE, marker=marker, markersize=3, label="people")
            panel.plot(own["round"], own["agents"], color=_AGENTS, marker=marker, markersize=3, label="agents")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
            _label(panel, design, "round", measure if panel is row[0] else "")
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _designs(found: "Validation") -> Figure:
    """A point for each design, which lies on the diagonal where the agents do as people did."""
    table, errors = found.table("play").dropna(subset=["people", "agents"]), found.errors[:_MOST_PANELS]
    figure, [panels] = _panels(1, len(errors), height=3.5)
    for panel, error in zip(panels, errors, strict=True):
        own = table[table["metric"] == error.metric]
        few = len(own) <= 2 * _MOST_PANELS
        panel.scatter(own["people"], own["agents"], s=30 if few else 10, color=_AGENTS, alpha=1 if few else 0.6)
        for design, people, agents in own[["design", "people", "agents"]].to_numpy() if few else ():
            place: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8, "parse_math": False}
            panel.annotate(printable(design), (people, agents), (5, 4), **place)
        low, high = own[["people", "agents"]].min(axis=None), own[["people", "agents"]].max(axis=None)
        room = 0.15 * (high - low) or 0.1
        panel.plot(ends := (low - room, high + room), ends, color="0.7", linewidth=0.8, zorder=0)
        panel.set(xlim=ends, ylim=ends, aspect="equal")
        _label(panel, f"{error.metric}, RMSE {error.rmse:.3f}", "people", "agents")
    return figure


def _moves(found: "Validation") -> Figure:
    steps = list(found.moves.items())[:_MOST_PANELS]
    figure, panels = _panels(len(steps), 1, height=1.7)
    for [panel], (step, one) in zip(panels, steps, strict=True):
        scores = [one.score, *(one.baselines[name] for name in BASELINES)]
        panel.barh(["agents", *BASELINES.values()], scores, color=[_AGENTS, "0.6", "0.6"], height=0.6)
        if one.low is not None:
            panel.hlines(0, one.low, one.high, color=_PEOPLE)
        panel.invert_yaxis()
        panel.xaxis.set_major_locator(MaxNLocator(5))
        _label(panel, step, "score of the next move; lower is better")
    return figure
