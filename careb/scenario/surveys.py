"""Reads a survey's file: the chosen columns, their wording, and the weights."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from careb.core.agent import Agent
from careb.core.errors import InputError, unknown
from careb.scenario.definition import MAX_AGENTS
from careb.scenario.files import nearby
from careb.scenario.respondents import FACTS, RESPONDENT, WEIGHT, Seat, Survey
from careb.scenario.shipped import survey_path
from careb.tables.cells import folded, plain

if TYPE_CHECKING:
    from careb.tables.reading import Table

Chosen = str | Iterable[str] | Mapping[str, str | None]
_FOR_CODE = ContextVar("for_code", default=False)
_HIGHEST_CODE = 10
_CODES = re.compile(r"-?\d{1,4}(?:[,;|] ?\d{1,3})*")
_NO_ANSWER = re.compile(r"99+[789]")
"""The highest value of a column is often such a code for a refusal. So is any negative whole number."""
_TRIALS = {"distributionchannel": ("preview", "test"), "status": ("Survey Preview", "Survey Test")}
"""How Qualtrics marks the rows that the survey's own author made."""


@contextmanager
def only_for_code() -> Iterator[None]:
    """Within it a survey's file may be absent, since the stored runs hold their respondents."""
    token = _FOR_CODE.set(True)
    try:
        yield
    finally:
        _FOR_CODE.reset(token)


def load_survey(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    facts: Chosen = (),
    traits: Chosen = (),
    labels: Mapping[str, Mapping[Any, str | None]] | None = None,
    numbers: str | Iterable[str] = (),
    weight: str | None = None,
    draw: int | None = None,
    id: str | None = None,
    prefix: str = "P",
) -> list[Agent]:
    """Agents from the respondents of a survey. Only the columns that are named here are read, and nobody is kin.

    A fact's number that has no label is refused if it looks like a code: in a column of small whole numbers, where it
    is negative, or as a highest value such as 999. Where only a scale's ends have labels, a point between them is told
    with both.

    Args:
        source: A CSV, xlsx, SPSS or Stata file, or a DataFrame.
        facts: The columns that a model is told, in the file's own question texts and value labels. A dict gives each
            column your wording instead, such as "age" or "How did you vote?"; None there keeps the file's.
        traits: The columns that rules read or that you analyse, as they are coded. No prompt shows them unasked. A dict
            gives each column the name of its trait.
        labels: By column, the words for its codes, over any that the file has. None makes a code a missing value.
        numbers: The facts whose whole numbers are amounts, such as a number of children, though they look like codes.
        weight: The column of weights. A draw goes by them. With no draw, each agent has its weight as the trait
            `survey_weight`, and a question's mean or share is weighted. A weight of 0 leaves a respondent out.
        draw: How many agents each seed draws, the same in every arm. By default every respondent is an agent.
        id: The column that identifies a respondent in the results. By default the row's number does.
        prefix: The agents are named P1, P2 and so on. Two surveys in one scenario need different prefixes.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"age": [71, 23], "q7": [1, 2]})
        >>> people = careb.load_survey(table, facts={"age": None, "q7": "home"}, labels={"q7": {1: "rented", 2: None}})
        >>> [agent.persona for agent in people]
        [{'age': '71', 'home': 'rented'}, {'age': '23'}]
    """
    if draw is not None and (isinstance(draw, bool) or not hasattr(draw, "__index__") or not 1 <= draw <= MAX_AGENTS):
        raise InputError(f"draw is {draw!r:.40}. Give the number of agents in a run, from 1 to {MAX_AGENTS:,}.")
    if isinstance(source, str | os.PathLike):
        source = survey_path(nearby(Path(source).expanduser()))
        if _FOR_CODE.get() and not source.exists():
            return _seats(None, prefix, draw or 1)
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"A survey loads from the path of a file or a DataFrame, not from a {type(source).__name__}.")
    survey = _read(source, _by_column(facts), _by_column(traits), labels or {}, _by_column(numbers), weight, id)
    people = len(survey.ids)
    if draw is not None:
        if draw > people:
            raise InputError(f"The survey has {people:,} respondents to draw {draw:,} from. Draw fewer.")
        return _seats(survey, prefix, int(draw))
    if people > MAX_AGENTS:
        raise InputError(f"The survey has {people:,} respondents, and a scenario holds {MAX_AGENTS:,}. Give draw=N.")
    agents = []
    for row in range(people):
        persona, own = survey.fields(row)
        if survey.weights is not None:
            own[WEIGHT] = survey.weights[row]
        agents.append(Agent(f"{prefix}{row + 1}", persona=persona, traits=own))
    return agents


def _seats(survey: Survey | None, prefix: str, size: int) -> list[Agent]:
    return [Seat(f"{prefix}{place + 1}", survey=survey, draw=(prefix, size), place=place) for place in range(size)]


def _by_column(chosen: Chosen) -> dict[str, str | None]:
    if not isinstance(chosen, Mapping):
        chosen = dict.fromkeys([chosen] if isinstance(chosen, str) else chosen)
    for column, name in chosen.items():
        if not isinstance(column, str) or not isinstance(name, str | None):
            raise InputError(f"Columns and their wording are text, and {name or column!r:.60} is not. See labels=.")
    return dict(chosen)


def _read(
    source: Path | pd.DataFrame,
    facts: Mapping[str, str | None],
    traits: Mapping[str, str | None],
    labels: Mapping[str, Mapping[Any, str | None]],
    numbers: Collection[str],
    weight: str | None,
    id: str | None,
) -> Survey:
    from careb.tables.reading import read_table  # Its libraries are needed only here.

    if not facts and not traits:
        raise InputError('No column is chosen, so all agents would be alike. Name some, as in facts=["age", "party"].')
    table = _without_trials(read_table(source, [*facts, *traits, *filter(None, (weight, id))]))
    chosen = [folded(column) for column in (*facts, *traits)]
    for argument, columns in (("labels", labels), ("numbers", numbers)):
        if stray := [column for column in columns if folded(column) not in chosen]:
            raise unknown(f"fact or trait in {argument}:", stray[0], [*facts, *traits])
    if not all(isinstance(codes, Mapping) for codes in labels.values()):
        raise InputError('labels gives each column a dict, as in labels={"sex": {1: "male", 2: "female"}}.')
    given = {folded(column): _by_code(codes) for column, codes in labels.items()}
    if weight is not None:  # A weight of 0 marks someone who is not part of the sample.
        weights = read_weights(table, _position(table, weight))
        rows = table.rows.loc[[one > 0 for one in weights]]
        table = replace(table, load=lambda: rows)
    if table.rows.empty:
        raise InputError(f"{table.name} has no respondents{' with a weight above 0' * (weight is not None)}.")

    persona, exported, own = {}, {}, dict[str, list[Any]]()
    for column, wording in facts.items():
        question = table.labels.get(folded(column), "").removesuffix(" - Selected Choice")  # Qualtrics adds that.
        name = wording or " ".join(question.split()) or column.replace("_", " ")
        if name in persona:
            raise InputError(f"Two facts would be told as {name!r:.80}. Word one yourself: facts={{{column!r}: ...}}.")
        amounts = folded(column) in map(folded, numbers)
        persona[name], exported[column] = _fact(table, column, given.get(folded(column), {}), amounts)
    for column, trait in traits.items():
        if (name := trait or folded(column)) in (*own, FACTS, RESPONDENT, WEIGHT):
            raise InputError(f"The trait {name!r} is taken. Give it another name: traits={{{column!r}: ...}}.")
        gaps = {code for code, label in given.get(folded(column), {}).items() if label is None}
        own[name] = [None if str(one) in gaps else one for one in table.values(_position(table, column))]
    ids = table.rows.index.tolist() if id is None else _ids(table, id)
    return Survey(ids, persona, exported, own, None if weight is None else [one for one in weights if one > 0])


def _without_trials(table: "Table") -> "Table":
    if not table.has("responseid"):
        return table
    rows = table.rows
    for column in filter(table.has, _TRIALS):
        rows = rows[~rows.iloc[:, _position(table, column)].isin(_TRIALS[column])]
    return replace(table, load=lambda: rows)


def _by_code(labels: Mapping[Any, str | None]) -> dict[str, str | None]:
    """The code 9 may be given as 9, "9" or, as pyreadstat has it, 9.0."""
    return {str(plain(code)): label for code, label in labels.items()}


def _position(table: "Table", column: str) -> int:
    table.column(column)  # Refuses a heading that is there twice.
    return table.names.index(folded(column))


def read_weights(table: "Table", position: int) -> list[float]:
    weights = table.values(position)
    for row, weight in zip(table.rows.index, weights, strict=True):
        if isinstance(weight, bool) or not isinstance(weight, int | float) or not 0 <= weight < inf:
            shown = "missing" if weight is None else f"{weight!r:.40}"
            fix = "Give a number above 0, or 0 to leave this respondent out."
            raise table.error(row, f"the weight {table.headings[position]} is {shown}. {fix}")
    return weights


def _ids(table: "Table", column: str) -> list[Any]:
    ids, seen = table.cells(_position(table, column)), dict[str, Any]()
    for row, one in zip(table.rows.index, ids, strict=True):
        if one is None:
            raise table.error(row, f"{column} is empty. Fill it in, or leave out id={column!r}.")
        if str(one) in seen:
            raise table.error(row, f"{column} {one!r:.60} is also at {table.place(seen[str(one)])}. Keep one of them.")
        seen[str(one)] = row
    return ids


def _fact(table: "Table", column: str, given: Mapping[str, str | None], amounts: bool) -> tuple[list[Any], list[Any]]:
    """For each respondent, what is told and what is exported. They differ in that a number is exported as one."""
    position = _position(table, column)
    values = cells = table.cells(position)
    with suppress(InputError):  # Such as "Prefer not to say" among ages, which is told as it stands.
        typed = table.values(position)
        values = cells if any(isinstance(one, bool) for one in typed) else typed
    values = [str(one) if isinstance(one, Collection) else one for one in values]  # A DataFrame may hold lists.
    labels = {**_by_code(table.value_labels.get(folded(column), {})), **given}
    points = {int(code): label for code, label in labels.items() if label and re.fullmatch(r"-?\d{1,3}", code)}
    if not any(-code in points for code in points if code < 0):  # Only a scale such as -2 to 2 goes below 0.
        points = {code: label for code, label in points.items() if code >= 0}
    present = Counter(str(one) for one in values if one is not None)
    small = sum(times for one, times in present.items() if (codes := _codes(one)) and min(codes) <= _HIGHEST_CODE)
    coded = small > present.total() / 2
    highest = max((one for one in values if isinstance(one, int | float) and str(one) not in labels), default=None)

    @cache
    def read(cell: str, value: Any) -> tuple[str | None, Any]:
        codes = _codes(str(value))
        as_it_stands = str(value) if cell == f"{value}.0" else cell, value  # Pandas writes 71.0 in a column with gaps.
        if str(value) in labels:
            return labels[str(value)], labels[str(value)]
        if len(codes) > 1 and points.keys() >= set(codes):  # Several boxes were ticked.
            return (ticked := "; ".join(points[code] for code in codes)), ticked
        if amounts or not codes:
            return as_it_stands
        if len(codes) == 1 and points and min(points) < codes[0] < max(points):  # Often only a scale's ends have words.
            low, high = max(one for one in points if one < codes[0]), min(one for one in points if one > codes[0])
            if high <= _HIGHEST_CODE or low <= 1:
                return f"{value} ({low} = {points[low]}, {high} = {points[high]})", value
        if coded or codes[0] < 0 or (value == highest and _NO_ANSWER.fullmatch(str(value))):
            raise table.error(
                table.rows.index[values.index(value)],
                f"{column} is {value}, which would tell a model nothing. Give its words, as in "
                f'labels={{{column!r}: {{{codes[0]}: "agree"}}}}, or None if it stands for no answer. '
                f"If it is an amount, give numbers=[{column!r}].",
            )
        return as_it_stands

    pairs = [(None, None) if one is None else read(str(cell), one) for cell, one in zip(cells, values, strict=True)]
    return [told for told, _ in pairs], [value for _, value in pairs]


def _codes(text: str) -> list[int]:
    """The whole numbers of a cell that holds only one, or a list of them."""
    return list(map(int, re.findall(r"-?\d+", text))) if _CODES.fullmatch(text) else []
