"""The questions of an interview, however they are given: as objects, as text, or in a file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from careb.core.errors import InputError, unknown
from careb.runs.asking.question import Question
from careb.scenario.files import load
from careb.tables.reading import read_table, read_text

Questions = str | Question | Sequence[str | Question] | Mapping[str, str | Question] | PathLike[str]
MAX_QUESTIONS = 1_000
PURPOSE = "purpose"
"""Asks what the agent thinks the experiment tests. Its text is the template `frame.purpose`."""
_COLUMNS = ("question", "name", "choices", "scale")
_FILE_NAME = re.compile(r".*\S\.(txt|csv|tsv|py|xlsx?|ods|json|ya?ml|docx?|md|pdf)", re.IGNORECASE)
"""Those that careb cannot read count too, so that nobody pays to have agents asked a file's name."""
_SCALE = re.compile(r"([-−]?\d{1,9})\s*(?:to|\.\.+|[-–—])\s*([-−+]?\d{1,9})")


def questionnaire(given: Any) -> list[Question]:
    """Each with a name of its own."""
    if isinstance(given, PathLike) or (isinstance(given, str) and _FILE_NAME.fullmatch(given)):
        given = _read(Path(given))
    if isinstance(given, Mapping):
        found = [_question(one).replace(name=str(name)) for name, one in given.items()]
    else:
        found = [_question(one) for one in (given if isinstance(given, list | tuple) else [given])]
    if not 1 <= len(found) <= MAX_QUESTIONS:
        raise InputError(f"The interview has {len(found):,} questions. Give from 1 to {MAX_QUESTIONS:,}.")
    found = [one if one.name else one.replace(name=one.text) for one in found]
    if twice := [name for name, times in Counter(one.name for one in found).items() if times > 1]:
        raise InputError(f"The question {twice[0]!r:.80} is there twice. Remove one, or give each a name of its own.")
    return found


def _question(given: Any) -> Question:
    if not isinstance(given, str | Question):
        raise InputError(f"A question is {given!r:.60}. Give text, or a careb.Question.")
    return Question(given.strip()) if isinstance(given, str) else given


def _read(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    match path.suffix.lower():
        case ".py":
            return load(path, "questions", object, {})[0]
        case ".csv" | ".tsv" | ".xlsx":
            return _table(path)
        case ".txt" | "":
            return [line.strip() for line in read_text(path).splitlines() if line.strip() and line.strip()[0] != "#"]
    raise InputError(
        f"{path.name} is no questionnaire that careb reads. Give a .txt file with a question on each line, a .csv or "
        ".xlsx file with the columns question, name, choices and scale, or a .py file that defines `questions`."
    )


def _table(path: Path) -> list[Question]:
    table = read_table(path, ["question"], _COLUMNS)
    columns = {name: table.cells(at) for at, name in enumerate(table.names)}
    if len(columns) < len(table.names):
        raise InputError(f"Two columns of {path.name} have the same heading. Remove one.")
    if stray := [heading for heading in columns if heading not in _COLUMNS]:
        raise unknown(f"column of {path.name}:", stray[0], _COLUMNS)
    found = []
    for at, row in enumerate(table.rows.index):
        text, name, choices, scale = (columns[key][at] if key in columns else None for key in _COLUMNS)
        try:
            found.append(Question(text or "", name=name or "", choices=_choices(choices), scale=_scale(scale)))
        except InputError as error:
            raise table.error(row, str(error)) from None
    return found


def _choices(cell: str | None) -> list[str] | None:
    if cell is not None and "|" not in cell:
        raise InputError(f"the choices are {cell!r:.60}. Put | between them, as in yes | no.")
    return None if cell is None else [choice.strip() for choice in cell.split("|") if choice.strip()]


def _scale(cell: str | None) -> tuple[int, int] | None:
    if cell is None:
        return None
    if not (ends := _SCALE.fullmatch(cell)):
        raise InputError(f'the scale is {cell!r:.60}. Write it as "1 to 7", which no spreadsheet takes for a date.')
    return int(ends[1].replace("−", "-")), int(ends[2].replace("−", "-"))
