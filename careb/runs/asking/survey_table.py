"""A run's interviews as a survey file would hold them: a column for each fact and each question."""

from typing import Any

import pandas as pd

from careb.metrics.tables import Tables
from careb.runs.asking.interviews import stored_answers
from careb.scenario.respondents import FACTS, RESPONDENT


def survey_table(tables: Tables) -> pd.DataFrame:
    """A row for each agent and each time it was asked. NAME_missing says why the answer to NAME is empty."""
    answers = stored_answers(tables)
    people = {name: _facts(tables.turnover.agents.get(name, {})) for name in dict.fromkeys(a["agent"] for a in answers)}
    columns = dict.fromkeys(["round", "agent", "by", *(name for facts in people.values() for name in facts)])
    names: dict[tuple[Any, ...], str] = {}
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for one in answers:
        who = {key: one.get(key) for key in ("round", "agent", "by")}
        row = rows.setdefault(tuple(who.values()), people[one["agent"]] | who)
        # A name may also be a fact's, or have been given to another question.
        asked: tuple[Any, ...] = (one.get("question"), one.get("text"), one.get("memory"))
        while asked in names and names[asked] in row:
            asked = (*asked, "again")
        if asked not in names:
            names[asked] = _unused(str(asked[0]), columns)
            columns |= dict.fromkeys([names[asked], f"{names[asked]}_missing"])
        row[names[asked]] = one.get("answer")
        if "missing" in one:
            row[f"{names[asked]}_missing"] = one["missing"]
    used = {name for row in rows.values() for name in row}
    table = pd.DataFrame(rows.values(), columns=[name for name in columns if name in used], dtype=object)
    return table.convert_dtypes() if rows else pd.DataFrame()


def _facts(agent: dict[str, Any]) -> dict[str, Any]:
    """A trait that is also a fact holds the code behind the fact's words."""
    traits, persona = dict(agent.get("traits", {})), agent.get("persona")
    facts = traits.pop(FACTS) if RESPONDENT in traits and isinstance(traits.get(FACTS), dict) else persona
    row = {RESPONDENT: traits.pop(RESPONDENT)} if RESPONDENT in traits else {}
    row |= {"group": agent["group"]} if agent.get("group") else {}
    row |= facts if isinstance(facts, dict) else {}
    traits.pop("drawn_from", None)
    return row | {f"{name}_code" if name in row else name: value for name, value in traits.items()}


def _unused(name: str, taken: dict[str, None]) -> str:
    number, free = 1, name
    while free in taken or f"{free}_missing" in taken:
        number += 1
        free = f"{name}_{number}"
    return free
