"""What a run has been asked: how its models are reached again, and the stored answers and explanations."""

from typing import Any

import pandas as pd

from careb.metrics.tables import Tables
from careb.runs.asking.explanation import CallTotal, Cause, Explanation


def stored_explanations(tables: Tables, agent: str | None = None) -> list[Explanation]:
    found = []
    for stored in _stored(tables, "why", agent):
        try:
            parts: dict[str, Any] = {
                "causes": [Cause(**one) for one in stored["causes"]],
                "calls": CallTotal(**stored["calls"]),
            }
        except (KeyError, TypeError):
            raise tables.file.damaged("a stored explanation is incomplete") from None
        found.append(Explanation(**stored | parts))
    return found


def stored_answers(tables: Tables, agent: str | None = None) -> list[dict[str, Any]]:
    """Of interviews: each with its round, agent, question, text, answer, and who it is by."""
    return _stored(tables, "interview", agent)


def explanations_table(tables: Tables) -> pd.DataFrame:
    """A row for each cause of each stored explanation."""
    keys = ("round", "agent", "step", "by", "noise")
    return pd.DataFrame(
        [{key: one[key] for key in keys} | cause for one in stored_explanations(tables) for cause in one.causes]
    )


def _stored(tables: Tables, kind: str, agent: str | None) -> list[dict[str, Any]]:
    rows = tables.rows("inquiries", "kind = ? AND agent = COALESCE(?, agent)", (kind, agent))
    values = tables.parsed(row.value for row in rows)
    if not all(isinstance(value, dict) for value in values):
        raise tables.file.damaged("a stored answer is incomplete")
    return [{"round": row.round, "agent": row.agent} | value for row, value in zip(rows, values, strict=True)]
