"""A run's data for the pages: its overview, its rounds, and what its world's `Display` picks out."""

import json
from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import Any

import pandas as pd

from careb.metrics import Display
from careb.metrics.tables import Tables, numeric
from careb.runs.catalogue import Catalogue, played_in
from careb.runs.codes import stored_codes
from careb.runs.plots import interventions_done, marks, positions
from careb.runs.run import Run, catalogue_of
from careb.runs.summary import failures_line, origin_line
from careb.runs.trace import is_anonymous, is_heard
from careb.store.format import EventRow, dump
from careb.viewer import agent_data, setup_data

_PRIORS = {
    "mean_gap": "Prior 1: mean, hubs − periphery",
    "variance_gap": "Prior 2: variance, hubs − periphery",
    "slope": "Prior 3: slope on neighbours",
    "w1": "Prior 4: drift (Wasserstein-1)",
}


def overview(run: Run) -> dict[str, Any]:
    """Reads no step's content and no prompt, so that a large run opens quickly."""
    catalogue = catalogue_of(run)
    tables, display = catalogue.tables, catalogue.display
    measured, neighbours = tables.agent_rounds, _neighbours(tables, display)
    numbers = [name for name in numeric(measured) if name != display.community]
    state = tables.meta["state"] if tables.meta["state"] in numbers else next(iter(numbers), None)
    series = _series(run.table("rounds"))
    network = _series(run.table("network")) if run.rounds else {}
    first = display.charts or list(series)[:8]
    return {
        "origin": origin_line(tables),
        "byPeople": played_in(tables.scenario) is not None,
        "instructions": setup_data.instructions(tables),
        "settings": setup_data.settings_beside_defaults(tables),
        "meanings": catalogue.meanings,
        "calls": failures_line(tables.file),
        "ending": tables.ending,
        "marks": [mark._asdict() for mark in marks(catalogue)],
        "turnover": _turnover(tables),
        "digests": list(tables.file.digests().values())[: run.rounds + 1],
        "agents": tables.names,
        "groups": list(tables.groups.values()),
        "personas": [agent["persona"] for agent in tables.turnover.agents.values()],
        "modules": tables.meta["modules"],
        "stages": agent_data.stages(tables),
        "asked": sorted({(row.round, row.agent, row.kind) for row in tables.rows("inquiries")}),
        "display": display.model_dump(),
        "neverRecorded": _never_recorded(catalogue) if run.status == "complete" else [],
        "timeline": _timeline(catalogue),
        "roles": _roles(tables, display),
        "planParts": _plan_parts(tables, display),
        "neighbours": neighbours,
        "hasDealings": bool(tables.file.query("SELECT 1 FROM events WHERE target != actor LIMIT 1")),
        "positions": positions(tables, [link[:2] for link in neighbours]),
        "defaultTie": tables.default_tie,
        "ties": _ties(tables),
        "stateName": state,
        "state": _grid(catalogue, state),
        "community": _grid(catalogue, display.community),
        "charts": {name: series.pop(name) for name in first if name in series},
        "moreCharts": series,
        "priors": {title: network.pop(name) for name, title in _PRIORS.items() if name in network},
        "network": network,
        "metrics": [[name, found.value, found.meaning] for name, found in catalogue.measures().items()],
    }


def round_piece(run: Run, number: int) -> dict[str, Any]:
    catalogue = catalogue_of(run)
    tables, display = catalogue.tables, catalogue.display
    events = _events(tables, display, tables.rows("events", "round = ?", (number,)))
    for place, event in enumerate(events):
        event["place"] = place
    for done in interventions_done(tables):
        if done["$type"] == "Hide" and done["round"] == number:
            events[done["place"]]["hidden"] = True
    coded = stored_codes(run.path)
    for event in events:
        if coded and event["quote"] in coded.codes:
            event["codes"] = coded.codes[event["quote"]]
    earlier = _earlier_posts(tables, display, number, [event["data"] for event in events])
    measures = tables.rows("measures", "round = ?", (number,))
    table = catalogue.agent_rounds
    derived = (
        table[table["round"] == number].set_index("agent").drop(columns=list(tables.agent_rounds), errors="ignore")
    )
    return {
        "events": events,
        "earlier": [
            e | {"round": row.round} for e, row in zip(_events(tables, display, earlier), earlier, strict=True)
        ],
        "measures": [[row.agent, tables.file.parse(row.measures)] for row in measures],
        "derived": list(derived.to_dict("index").items()),
    }


def _events(tables: Tables, display: Display, rows: list[EventRow]) -> list[dict[str, Any]]:
    """An answer to a post also says whether it was for or against, by the sign of its benefit."""
    nested = {key: tables.parsed(getattr(row, key) for row in rows) for key in ("witnesses", "data")}
    events: list[dict[str, Any]] = [
        {key: getattr(row, key) for key in ("batch", "actor", "kind", "target", "text", "quote")}
        | {key: values[i] for key, values in nested.items()}
        | ({} if is_heard(tables, row) else {"unheard": True})
        | ({"anonymous": True} if is_anonymous(tables, row) else {})
        for i, row in enumerate(rows)
    ]
    for event, row in zip(events, rows, strict=True):
        if display.thread and display.thread[1] in event["data"] and row.kind not in display.folded:
            benefit = tables.file.parse(row.signals)["benefit"]
            benefit = benefit.get(row.target, 0) if isinstance(benefit, dict) else benefit
            event["favour"] = (benefit > 0) - (benefit < 0)
    return events


def _turnover(tables: Tables) -> list[list[Any]]:
    """Arrivals and departures: who, when, after how many events of that round, and the nearest round that counts."""
    turnover = tables.turnover
    counted = {"join": turnover.first_round, "leave": turnover.last_round}
    rows = [row for row in turnover.rows if row.agent is not None]
    return [[row.kind, row.agent, row.round, row.events_before, counted[row.kind][str(row.agent)]] for row in rows]


def _ties(tables: Tables) -> list[list[int]]:
    """A newcomer's starting ties have a sixth entry, since they are no change of heart."""
    index, starting = {name: i for i, name in enumerate(tables.names)}, tables.turnover.starting_ties
    first = {(number, *tie) for number, ties in starting.items() for tie in ties}
    return [
        [tie.round, index[tie.agent], index[tie.other], tie.before, tie.after, *([1] if tie in first else [])]
        for tie in tables.rows("ties")
    ]


def _series(table: pd.DataFrame) -> dict[str, list[float]]:
    columns = numeric(table)
    return {name: values.tolist() for name, values in columns.items() if values.notna().any()}


def _grid(catalogue: Catalogue, name: str | None, measured: pd.DataFrame | None = None) -> list[list[Any]] | None:
    """An agent's measure by round, from 1, and then by agent."""
    tables, measured = catalogue.tables, catalogue.agent_rounds if measured is None else measured
    if name not in measured:
        return None
    wide = (
        measured[["round", "agent"]].assign(value=measured[name]).pivot(index="round", columns="agent", values="value")
    )
    values: list[list[Any]] = wide.reindex(index=range(1, tables.rounds + 1), columns=tables.names).to_numpy().tolist()
    return values


def _timeline(catalogue: Catalogue) -> dict[str, Any] | None:
    """The display's timeline, by round and agent. Where it comes from events, an agent's last in a round counts."""
    name, tables = catalogue.display.timeline, catalogue.tables
    if name is None:
        return None
    values = _grid(catalogue, name)
    if values is None:
        held = [(row.round, row.actor, data[name]) for row, data in _holding(tables, name) if row.actor is not None]
        table = pd.DataFrame(held, columns=["round", "agent", "held"])
        values = _grid(catalogue, "held", table.drop_duplicates(["round", "agent"], keep="last")) if held else None
    return {"name": name, "rounds": values, "start": _at_start(tables, name)} if values else None


def _at_start(tables: Tables, name: str | None) -> list[Any] | None:
    """By agent, what the world's setup recorded under that name."""
    if name not in tables.agents:
        return None
    values: list[Any] = json.loads(dump(tables.agents[name].tolist()))  # A gap becomes None.
    return values


def _recorded(tables: Tables, name: str | None) -> list[tuple[int, str, Any]]:
    """The round, the agent and the value of each record of an agent's measure, from the setup on."""
    rows = tables.rows("measures", "agent IS NOT NULL AND instr(measures, ?)", (dump(name),)) if name else []
    both = zip(rows, tables.parsed(row.measures for row in rows), strict=True)
    return [(row.round, row.agent, held[name]) for row, held in both if held.get(name) is not None]


def _neighbours(tables: Tables, display: Display) -> list[tuple[int, int, int, int]]:
    """Each link: its two ends by position, its first round and its last. The names are a list, or one as JSON."""
    index, pairs = {name: i for i, name in enumerate(tables.names)}, dict[str, set[tuple[int, int]]]()
    since: dict[tuple[int, int], int] = {}
    ended = []
    for number, records in groupby(_recorded(tables, display.network), key=itemgetter(0)):
        for _, agent, listed in records:
            own, others = index[agent], [index[other] for other in _names(listed) if other in index]
            pairs[agent] = {(min(own, other), max(own, other)) for other in others if other != own}
        now = set().union(*pairs.values())
        ended += [(*pair, first, number - 1) for pair, first in since.items() if pair not in now]
        since = {pair: since.get(pair, number) for pair in now}
    return sorted([*ended, *((*pair, first, tables.rounds) for pair, first in since.items())])


def _roles(tables: Tables, display: Display) -> list[str | None]:
    """By agent, the word that marks it, if any."""
    first = {agent: value for _, agent, value in reversed(_recorded(tables, display.role))}
    held = [first.get(name, agent["traits"].get(display.role)) for name, agent in tables.turnover.agents.items()]
    words = Counter(value for value in held if isinstance(value, str))
    usual = [word for word, times in words.items() if 2 * times > len(held)]
    marks = [value if isinstance(value, str) else value and display.role for value in held]
    return [mark if mark and mark not in usual else None for mark in marks]


def _plan_parts(tables: Tables, display: Display) -> list[str]:
    """The names of the shares in all of the run's plans, in the order in which they first come."""
    plans = (data.get(display.plan) for data in tables.events["data"]) if display.plan else ()
    return list(dict.fromkeys(part for plan in plans if isinstance(plan, dict) for part in plan))


def _earlier_posts(tables: Tables, display: Display, number: int, data: list[Any]) -> list[EventRow]:
    """The posts of earlier rounds that the events with this data answer."""
    if display.thread is None:
        return []
    own, parent = display.thread
    wanted = {dump(one[parent]) for one in data if parent in one} - {dump(one[own]) for one in data if own in one}
    found: list[EventRow] = []
    for before in range(number - 1, -1, -1):  # Answers are mostly to recent posts.
        if not wanted:
            break
        for row, held in _holding(tables, own, before):
            if dump(held[own]) in wanted:
                wanted.remove(dump(held[own]))
                found.append(row)
    return found


def _never_recorded(catalogue: Catalogue) -> list[str]:
    """What a user's own display names and the run lacks. It may be a slip, or the run may have had no such event."""
    tables, display = catalogue.tables, catalogue.display
    if tables.file.derived("display") is None:
        return []
    kinds = {kind for (kind,) in tables.file.query("SELECT DISTINCT kind FROM events")}
    keys = [key for key in (display.stage, display.plan, *(display.thread or ())) if key]
    lacking = [
        None if _timeline(catalogue) else display.timeline,
        None if _neighbours(tables, display) else display.network,
        None if _recorded(tables, display.role) or any(_roles(tables, display)) else display.role,
        None if display.shock in [*tables.society_rounds, *catalogue.agent_rounds] else display.shock,
        *(key for key in keys if not _holding(tables, key)),
        *(kind for kind in display.folded if kind not in kinds),
    ]
    return [name for name in lacking if name]


def _holding(tables: Tables, key: str, number: int | None = None) -> list[tuple[EventRow, dict[str, Any]]]:
    """The events with that key in their data, of one round or of all, each with its data."""
    rounds = (0, tables.rounds) if number is None else (number, number)
    rows = tables.rows("events", "round BETWEEN ? AND ? AND instr(data, ?)", (*rounds, dump(key)))
    return [(row, data) for row, data in zip(rows, tables.parsed(row.data for row in rows), strict=True) if key in data]


def _names(listed: Any) -> list[str]:
    try:
        names = json.loads(listed) if isinstance(listed, str) else listed
    except (ValueError, RecursionError):
        return []
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []
