"""A run's figures, and the marks and the layout that they share with the viewer.

Matplotlib loads slowly and the viewer does not need it, so only the functions that draw import it.
"""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from careb.core.errors import InputError, unknown
from careb.formatting.text import count, printable
from careb.metrics.tables import Tables, numeric
from careb.runs.catalogue import Catalogue, agents_table
from careb.runs.lookup import check_round
from careb.runs.summary import change_in_words, intervention_in_words, origin_line, rounds_in_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES, _MOST_LINES = 40, 1_000
_STYLES = ("-", "--", ":", "-.")
Span = tuple[int, int | None, str]
"""A first round, a last one if it has any, and a word for what happened."""
_EXACT_UP_TO = 200


def series(catalogue: Catalogue, metric: str) -> "pd.Series[float]":
    """By round: one of the society's measures, the mean over agents of one of theirs, or a measure of the network."""
    tables = [catalogue.timeline()]
    if metric not in tables[0]:
        tables.append(catalogue.network.table)
    for table in tables:
        if metric in numeric(table):
            return numeric(table)[metric].set_axis(table["round"])
    known = [name for table in tables for name in numeric(table)]
    if metric in catalogue.measures():
        raise InputError(f"{metric} is one number for the whole run. Plot a measure of each round: {', '.join(known)}.")
    raise unknown("measure to plot:", metric, known)


def spans(catalogue: Catalogue) -> list[Span]:
    """The run's marks in the form that `over_rounds` draws."""
    last = catalogue.tables.rounds
    return [(mark.round, mark.until and min(mark.until, last), mark.kind) for mark in marks(catalogue)]


def plot_measure(catalogue: Catalogue, metric: str, by: str | None, ax: "Axes | None") -> Any:
    from careb.formatting.figures import canvas, colour, legend, over_rounds
    from careb.formatting.fonts import add_fallback_fonts

    tables = catalogue.tables
    check_round(tables, 1)
    whole, table = series(catalogue, metric), catalogue.agent_rounds
    of_agents = metric in numeric(table) and metric not in tables.society_rounds
    if by is not None and not of_agents:
        raise InputError(f"{metric} is a measure of the whole society, so it cannot be split by {by}. Leave out by.")
    figure, panel = canvas(ax)
    key = "The mean over agents. " if of_agents and by != "agent" else ""
    if by is None:
        panel.plot(whole, color=colour(0), marker="." if len(whole) < 40 else "")
        if of_agents:
            spread = numeric(table)[metric].groupby(table["round"]).quantile(np.array([0.25, 0.75])).unstack()
            panel.fill_between(spread.index, spread[0.25], spread[0.75], color=colour(0), alpha=0.15, linewidth=0)
            key = "The mean over agents, and the middle half of them. "
    else:
        lines = numeric(table)[metric].groupby([table["round"], _labels(catalogue, table, by)], sort=False).mean()
        split = lines.unstack(sort=False).sort_index()
        if len(split.columns) > _MOST_LINES:
            raise InputError(
                f"{by} has {len(split.columns):,} values. Split by something with at most {_MOST_LINES:,}."
            )
        handles = []
        for place, name in enumerate(split):
            look: dict[str, Any] = {"color": colour(place), "linestyle": _STYLES[place // 7 % len(_STYLES)]}
            handles += panel.plot(split[name], linewidth=1.4 if len(split.columns) < 15 else 0.6, **look)
        legend(panel, by, handles, list(split))
    over_rounds(panel, metric, f"{key}{origin_line(tables)}.", spans(catalogue))
    add_fallback_fonts(panel)
    return figure


def plot_network(catalogue: Catalogue, number: int | None, by: str, links: str | None, ax: "Axes | None") -> Any:
    from matplotlib.collections import LineCollection

    from careb.formatting.figures import canvas, colour
    from careb.formatting.fonts import add_fallback_fonts

    tables = catalogue.tables
    number = tables.rounds if number is None else number
    check_round(tables, number)
    if links not in (None, "ties", "events"):
        raise unknown("kind of link", links, ["ties", "events"])
    links = links or ("ties" if len(tables.ties) else "events")
    here = tables.present(number)
    places = dict(zip(tables.names, positions(tables), strict=True))
    figure, panel = canvas(ax, 6.5, 5.5)
    pairs = _ties(tables, number) if links == "ties" else _interactions(tables, number)
    pairs = {pair: strength for pair, strength in pairs.items() if strength and set(pair) <= set(here)}
    lines = LineCollection(
        [[places[a], places[b]] for a, b in pairs],
        linewidths=[0.4 + 1.6 * abs(strength) for strength in pairs.values()],
        colors=["#77777788" if strength > 0 else f"{colour(1)}99" for strength in pairs.values()],
        linestyles=["-" if strength > 0 else "--" for strength in pairs.values()] or "-",
        zorder=1,
    )
    panel.add_collection(lines)
    _draw_agents(panel, catalogue, {name: places[name] for name in here}, number, by)
    key = "Grey lines join those who are closer than strangers, and dashed ones those who are more distant."
    key = key if links == "ties" else "Lines join those of whom one aimed an event at the other in this round."
    panel.set_title(f"Round {number}", loc="left", fontsize=10, fontweight="bold")
    panel.set_xlabel(f"{key}\n{printable(origin_line(tables))}.", fontsize=8, color="0.3", parse_math=False)
    panel.set(xlim=(-0.07, 1.07), ylim=(1.09, -0.05), xticks=[], yticks=[], aspect="equal")
    panel.spines[:].set_visible(False)
    add_fallback_fonts(panel)
    return figure


def _draw_agents(panel: "Axes", catalogue: Catalogue, places: Mapping[str, list[float]], number: int, by: str) -> None:
    """A colour means the same in the whole run, so that rounds can be set side by side."""
    from matplotlib.lines import Line2D

    from careb.formatting.figures import colour, legend
    from careb.formatting.fonts import add_fallback_fonts

    table = catalogue.agent_rounds
    now = pd.DataFrame({"agent": list(places)}).merge(table[table["round"] == number], "left", "agent")
    now["group"] = now["agent"].map(catalogue.tables.groups)
    x, y = np.array(list(places.values())).reshape(-1, 2).T
    look: dict[str, Any] = {"s": min(160, 6000 / max(1, len(places))) + 6, "edgecolors": "white", "zorder": 2}
    if by in numeric(table) and by != catalogue.display.community:
        scale = {"vmin": numeric(table)[by].min(), "vmax": numeric(table)[by].max()}
        panel.scatter(x, y, color="0.8", **look)  # Those without a value stay grey.
        dots = panel.scatter(x, y, c=now[by].astype(float), cmap="viridis", **scale, **look)
        bar = panel.figure.colorbar(dots, ax=panel, shrink=0.6)
        bar.set_label(printable(by), fontsize=8, parse_math=False)
        add_fallback_fonts(bar.ax)
    else:
        labels = _labels(catalogue, now, by)
        dealt = dict.fromkeys(one for one in [*_labels(catalogue, table, by), *labels] if one != "none")
        colours = {label: colour(place) for place, label in enumerate(dealt) if (labels == label).any()}
        colours |= {"none": "0.65"} if (labels == "none").any() else {}
        panel.scatter(x, y, color=list(labels.map(colours)), **look)
        if list(colours) != ["none"]:
            dots_ = [Line2D([], [], color=one, marker="o", linestyle="") for one in colours.values()]
            legend(panel, by, dots_, list(colours))
    for name, place in places.items() if len(places) <= _MOST_NAMES else ():
        below: dict[str, Any] = {"xytext": (0, -9), "textcoords": "offset points", "ha": "center", "va": "top"}
        panel.annotate(printable(name), (place[0], place[1]), fontsize=8, parse_math=False, **below)


def _labels(catalogue: Catalogue, table: pd.DataFrame, by: str) -> "pd.Series[str]":
    """For each row, its value in a column of `agent_rounds` or of `agents`."""
    agents = agents_table(catalogue.tables).set_index("agent").drop(columns="traits")
    if by not in table and by not in agents:
        raise unknown("column to split by:", by, [*table.columns.drop("round"), *agents])
    values = table[by] if by in table else table["agent"].map(agents[by])
    return values.map(lambda value: f"{value:g}" if type(value) is float else str(value), na_action="ignore").fillna(
        "none"
    )


def _ties(tables: Tables, number: int) -> dict[tuple[str, ...], float]:
    """The mean of both directions, from -1 to 1, where 0 is a stranger."""
    strengths: dict[tuple[str, ...], float] = {}
    levels = next(levels for after, levels in tables.closeness() if after == number)
    for pair, level in levels.items():
        both = tuple(sorted(pair))
        strengths[both] = strengths.get(both, 0) + (level - tables.default_tie) / 4
    return strengths


def _interactions(tables: Tables, number: int) -> dict[tuple[str, ...], float]:
    events = tables.rows("events", "round = ? AND actor != target", (number,))
    times = Counter(tuple(sorted((event.actor, event.target))) for event in events)
    return {pair: often / max(times.values()) for pair, often in times.items()}


class Mark(NamedTuple):
    """A scheduled change, a shock or a fork, to be marked on a run's charts."""

    round: int
    until: int | None
    """The last round, if it is temporary."""
    kind: str
    """One of "change", "shock" and "fork"."""
    text: str


def marks(catalogue: Catalogue) -> list[Mark]:
    tables = catalogue.tables
    found = [*_changes(tables), *_shocks(catalogue), *_forks(tables)]
    return sorted((mark for mark in found if mark.round <= tables.rounds), key=lambda mark: mark.round)


def interventions_done(tables: Tables) -> list[dict[str, Any]]:
    """The interventions of each fork, for the rounds that a later fork has left as they were."""
    return [one for held, rounds in _stages(tables) for one in held.get("interventions", ()) if one["round"] in rounds]


def _changes(tables: Tables) -> Iterator[Mark]:
    for scenario, rounds in _stages(tables):
        for change in scenario.get("schedule", ()):
            if change["start"] in rounds:
                yield Mark(change["start"], change["until"], "change", change_in_words(change))


def _shocks(catalogue: Catalogue) -> Iterator[Mark]:
    """One for each unbroken series of rounds in which the display's measure holds, of the society or of any agent."""
    name, tables = catalogue.display.shock, catalogue.tables
    if name is None or not tables.rounds:
        return
    struck: dict[int, list[str]] = {}
    for table in (tables.society_rounds, catalogue.agent_rounds):
        for row in table[numeric(table)[name].fillna(0) != 0].to_dict("records") if name in numeric(table) else ():
            struck.setdefault(row["round"], []).extend([row["agent"]] if "agent" in row else [])
    for is_struck, series in groupby(range(1, tables.rounds + 1), key=struck.__contains__):
        if is_struck:
            rounds = list(series)
            agents = list(dict.fromkeys(agent for number in rounds for agent in struck[number]))
            whom = count(len(agents), "agent") if len(agents) > 5 else ", ".join(agents) or "the society"
            text = f"{rounds_in_words(rounds[0], rounds[-1])}, a shock strikes {whom}: "
            yield Mark(rounds[0], rounds[-1], "shock", f"{text}{catalogue.meanings.get(name) or name}.")


def _forks(tables: Tables) -> Iterator[Mark]:
    starts = {stage["from"] for stage in tables.meta.stages[1:]}
    starts |= {parent["at"]} if (parent := tables.meta.get("parent")) else set()
    for at in starts:
        done = [intervention_in_words(one) for one in interventions_done(tables) if one["round"] == at]
        yield Mark(at, None, "fork", " ".join([f"Forked at round {at}.", *done]))


def _stages(tables: Tables) -> list[tuple[dict[str, Any], range]]:
    """Each stage's scenario, with the finished rounds in which it held."""
    stages = tables.meta.stages
    ends = [*(stage["from"] for stage in stages[1:]), tables.rounds + 1]
    return [(stage["scenario"], range(stage["from"], end)) for stage, end in zip(stages, ends, strict=True)]


def positions(tables: Tables, neighbours: Sequence[tuple[int, int]] = ()) -> list[list[float]]:
    """A point in the unit square for each agent, the same in every round.

    Agents lie near their neighbours, or else near those whom they were close to, or interacted with.
    """
    index = _seats(tables)
    n, seats = max(index.values()) + 1, [index[name] for name in tables.names]
    pull = Counter[tuple[int, int]]()
    for _, levels in tables.closeness():
        for (a, b), level in levels.items():
            pull[min(index[a], index[b]), max(index[a], index[b])] += level - tables.default_tie
    if neighbours:
        pull = Counter(dict.fromkeys(((seats[a], seats[b]) for a, b in neighbours), 1))
    elif not any(strength > 0 for strength in pull.values()):
        interactions = "SELECT actor, target, COUNT(*) FROM events WHERE target != actor GROUP BY actor, target"
        pull = Counter({(index[a], index[b]): times for a, b, times in tables.file.query(interactions)})
    pull = Counter({(a, b): strength for (a, b), strength in pull.items() if a != b})
    strongest = max(pull.values(), default=1)
    graph = nx.empty_graph(n)
    graph.add_weighted_edges_from((a, b, strength / strongest) for (a, b), strength in pull.items() if strength > 0)
    if n > _EXACT_UP_TO:
        placed = nx.spring_layout(graph, iterations=25, seed=1)
    else:
        paths = dict(nx.all_pairs_dijkstra_path_length(graph, weight=lambda a, b, link: 3 - 2 * link["weight"]))
        apart = 1 + max(length for lengths in paths.values() for length in lengths.values())
        placed = nx.kamada_kawai_layout(graph, dist={a: {b: paths[a].get(b, apart) for b in graph} for a in graph})
    points = _in_unit_square(np.array([placed[i] for i in range(n)]))
    points = _without_overlap(points) if n <= _EXACT_UP_TO else points
    return [[round(x, 4), round(y, 4)] for x, y in points[seats].tolist()]


def _seats(tables: Tables) -> dict[str, int]:
    """A newcomer takes the place of one who has left, so that those who are there fill the picture in every round."""
    turnover, seats, made = tables.turnover, dict[str, int](), 0
    leavers = deque(sorted(turnover.last_round, key=turnover.last_round.__getitem__))
    for name in tables.names:
        if leavers and leavers[0] in seats and turnover.last_round[leavers[0]] < turnover.first_round.get(name, 0):
            seats[name] = seats[leavers.popleft()]
        else:
            seats[name], made = made, made + 1
    return seats


def _in_unit_square(points: np.ndarray) -> np.ndarray:
    span = np.ptp(points, axis=0)
    return np.where(span > 1e-9, (points - points.min(axis=0)) / np.maximum(span, 1e-9), 0.5)


def _without_overlap(points: np.ndarray) -> np.ndarray:
    """Push apart those who would overlap."""
    least_gap = min(0.2, 0.72 / np.sqrt(len(points)))
    for _ in range(60):
        gaps = points[:, None] - points[None]
        lengths = np.linalg.norm(gaps, axis=2, keepdims=True) + 1e-9
        points = np.clip(points + 0.3 * (gaps / lengths * np.maximum(0, least_gap - lengths)).sum(axis=1), 0, 1)
    return points
