"""Whatever can be analysed, as a log: a file, a networkx graph, a run or a study."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from careb.core.errors import InputError
from careb.formatting.text import count
from careb.logs.graphs import from_networkx
from careb.logs.log import Log, Platform
from careb.logs.reading import read_log
from careb.metrics.mass.binned import Stays
from careb.metrics.mass.network import run_log, stays
from careb.metrics.tables import Tables
from careb.runs.run import Run, catalogue_of
from careb.studies.results import Results

_SHARED = ["id", "agent", "time", "text", "score"]


@dataclass
class Source:
    name: str
    log: Log
    speech: Platform | None = None
    """All that was written or said. For a run this is more than `log.platform`, which holds only its posts."""
    rounds: int | None = None
    runs: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For a study, a row for each agent of each run: agent, then the run's arm, blocks and seed."""
    stays: Stays | None = None


def read_source(source: Any, groups: Any, columns: Any, day_first: bool | None, text: bool) -> Source:
    if isinstance(source, Path):
        file = None if isinstance(groups, Mapping) else groups
        log = read_log(source, columns=columns, day_first=day_first, groups=file)
        found = Source(source.name or str(source), log, log.platform)
    elif isinstance(source, Results):
        if not text:
            raise InputError(
                f"{source.path} is a study. Add --text to measure what its agents said, "
                f"or give one of the files in {source.path / 'runs'} to measure a network."
            )
        if groups is not None:
            raise InputError("Groups are for measuring a network, which a study's pooled runs are not. Leave them out.")
        found = _study(source)
    elif not isinstance(source, Run | nx.Graph):
        raise InputError(f"Cannot analyse a {type(source).__name__}. Give a Run, a path or a networkx graph.")
    elif not isinstance(groups, Mapping | None):
        raise InputError("A file of groups is for reading a log. Give a dict here, or leave it out.")
    elif isinstance(source, Run):
        found = _run(source)
    else:
        found = Source(str(source.name or "graph"), from_networkx(source))
    if isinstance(groups, Mapping):
        found.log.groups = {str(agent): str(group) for agent, group in groups.items() if group is not None}
    return found


def _run(run: Run) -> Source:
    if not run.rounds:
        raise InputError("The run has no finished round to analyse. Run it first.")
    tables = catalogue_of(run).tables
    posts, speech = (_platform(tables, speech=all_speech) for all_speech in (False, True))
    log = replace(run_log(tables), platform=posts, agents=list(stays(tables)))
    return Source(tables.scenario["name"], log, speech, run.rounds, stays=stays(tables))


def _study(study: Results) -> Source:
    """The complete runs as one log. Agents of different runs are different agents, and each arm is a community."""
    table = study.runs()
    keys = list(table.columns[: table.columns.get_loc("seed") + 1])
    complete = table[table["status"] == "complete"]
    if complete.empty:
        raise InputError(f"{study.path} has no complete run to analyse. Run it first.")
    talk, states, speech, agents, rounds = [], [], [], [], 0
    for key, file in zip(complete[keys].to_dict("records"), complete["file"], strict=True):
        run = _run(Run(study.path / file))
        suffix = f" ({', '.join(str(key[name]) for name in keys[:-1])}, seed {key['seed']})"
        edges = run.log.interactions
        talk.append(edges.assign(**{end: edges[end].astype(str) + suffix for end in ("source", "target")}))
        states.append(run.log.states.assign(agent=run.log.states["agent"].astype(str) + suffix))
        agents += [{"agent": name + suffix} | key for name in run.log.agents]
        rounds = max(rounds, run.rounds or 0)
        if run.speech:
            speech.append((run.speech, suffix, key["arm"]))
    notes = [
        f"The texts of {count(len(complete), 'run')} are pooled, and each arm is a community. They are not "
        "independent, so they get no p: compare arms on the table by run. To measure a network, give one run."
    ]
    if len(complete) < len(table):
        notes.append(f"Left out as not complete: {count(len(table) - len(complete), 'run')}.")
    interactions, values = (
        pd.concat(part).sort_values("time", kind="stable", ignore_index=True) for part in (talk, states)
    )
    log = Log(interactions, values, run.log.state, notes=notes, agents=[row["agent"] for row in agents])
    return Source(study.path.resolve().name, log, _pooled(speech), rounds, pd.DataFrame(agents))


def _platform(tables: Tables, *, speech: bool) -> Platform | None:
    """A run's posts and comments, from events of the kinds post, reply, repost and vote.

    A score is the sum of the votes. With `speech`, any other event with a quote counts too. It is a comment on what its
    target last said in that round, and a post if there is nothing of the kind. None if there are no posts.
    """
    posts: dict[str, dict[str, Any]] = {}
    comments: dict[str, dict[str, Any]] = {}
    originals: dict[str, str] = {}
    last_said: dict[tuple[int, str], str] = {}
    events = tables.events.loc[tables.events["actor"].notna(), ["round", "actor", "target", "kind", "quote", "data"]]
    # A world may tell one utterance to each listener in turn.
    told = events[["round", "actor", "kind", "quote"]]
    repeated = (told == told.shift()).all(axis=1).tolist()
    for number, (time, agent, target, kind, text, data) in enumerate(events.itertuples(index=False)):
        data = data or {}
        name, parent = str(data.get("id", f"event {number}")), str(data.get("parent"))
        parent = originals.get(parent, parent)
        above = posts.get(parent) or comments.get(parent)
        if kind == "repost":
            originals[name] = parent
            continue
        if kind == "vote" and above and isinstance(data.get("value"), int | float):
            above["score"] += data["value"]
            continue
        if kind != "post" and not (kind == "reply" and above):
            if not (speech and isinstance(text, str) and text.strip()) or repeated[number]:
                continue
            name, parent = f"event {number}", last_said.get((time, target), "")
            above = posts.get(parent) or comments.get(parent)
        row = {"id": name, "agent": agent, "time": time, "text": text, "score": 0.0}
        if kind == "post" or not above:
            community = data.get("community")
            posts[name] = row | {"community": "" if community is None else str(community), "title": ""}
        else:
            place = {"post_id": above.get("post_id", parent), "parent_id": "" if parent in posts else parent}
            comments[name] = row | place | {"depth": above.get("depth", -1) + 1}
        last_said[time, agent] = name
    if not posts:
        return None
    personas = [(agent["name"], _persona(agent.get("persona"))) for agent in tables.turnover.agents.values()]
    return Platform(
        pd.DataFrame(posts.values(), columns=[*_SHARED, "community", "title"]),
        pd.DataFrame(comments.values(), columns=[*_SHARED, "post_id", "parent_id", "depth"]),
        pd.DataFrame(personas, columns=["agent", "persona"]),
    )


def _pooled(runs: list[tuple[Platform, str, str]]) -> Platform | None:
    """Each run comes with a suffix that keeps its names and ids apart from the others', and with its community."""
    if not runs:
        return None
    posts = [_marked(run.posts, suffix).assign(community=community) for run, suffix, community in runs]
    comments = [_marked(run.comments, suffix) for run, suffix, _ in runs if len(run.comments)] or [runs[0][0].comments]
    agents = [_marked(run.agents, suffix) for run, suffix, _ in runs]
    return Platform(*(pd.concat(parts, ignore_index=True) for parts in (posts, comments, agents)))


def _marked(rows: pd.DataFrame, suffix: str) -> pd.DataFrame:
    names = [name for name in ("id", "post_id", "parent_id", "agent") if name in rows]
    return rows.assign(**{name: (rows[name] + suffix).where(rows[name] != "", "") for name in names})


def _persona(persona: Any) -> Any:
    return ". ".join(f"{key}: {value}" for key, value in persona.items()) if isinstance(persona, Mapping) else persona
