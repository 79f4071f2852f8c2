"""What the agents of a run or a study said, as a platform's posts and comments."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from careb.logs.log import Platform
from careb.metrics.tables import Tables

_SHARED = ["id", "agent", "time", "text", "score"]


def run_platform(tables: Tables, *, speech: bool) -> Platform | None:
    """From events of the kinds post, reply, repost and vote. A score is the sum of the votes.

    With `speech`, any other event with a quote counts too. It is a comment on what its target last said in that round,
    and a post if there is nothing of the kind. None if there are no posts.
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


def pooled(runs: list[tuple[Platform, str, str]]) -> Platform | None:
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
