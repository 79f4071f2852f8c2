"""Interview questions, questionnaires, and a question's answers as a study's metric."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, StrictInt, create_model, model_validator

from careb.core.ask import Ask
from careb.core.errors import InputError, unknown
from careb.core.mind import Mind
from careb.core.settings import Settings
from careb.scenario.files import load

MAX_CHARACTERS = 10_000
MAX_QUESTIONS = 1_000
PURPOSE = "purpose"
"""Asks what the agent thinks the experiment tests. Its text is the template `frame.purpose`."""
_COLUMNS = ("question", "name", "choices", "scale")
_FILE_NAME = re.compile(r".*\S\.(txt|csv|tsv|py|xlsx?|ods|json|ya?ml|docx?|md|pdf)", re.IGNORECASE)
"""Kinds of file that careb cannot read match too, so that nobody pays to have agents asked a file's name."""
_SCALE = re.compile(r"([-−]?\d{1,9})\s*(?:to|\.\.+|[-–—])\s*([-−+]?\d{1,9})")


class Question(Settings):
    """What `Run.interview` asks. With none of `choices`, `scale` and `answer`, the agent answers in its own words.

    Attributes:
        text: What the agent reads.
        name: What the table of answers calls it. By default that is its text.
        choices: The answers to choose from.
        scale: The lowest and the highest of a scale of whole numbers. Say in the text what its ends mean.
        answer: A pydantic model, for an answer of any other form. Each of its fields gets a row of its own.
        rule: `rule(mind)` answers for an agent who has no model. Only a question with a typed answer can have one.
        memory: What the agent remembers: the "whole" run so far, or only its "own" share as in the run's prompts. By
            default it is the whole, unless the scenario or any arm of the study sets `memory` or `recall`.

    Example:
        >>> Question("How far do you trust Bo, from 1 (not at all) to 5 (fully)?", name="trust", scale=(1, 5)).name
        'trust'
    """

    text: str = Field(kw_only=False, max_length=MAX_CHARACTERS)
    name: str = ""
    choices: Sequence[str | int | float] | None = None
    scale: tuple[int, int] | None = None
    answer: type[BaseModel] | None = None
    rule: Callable[[Mind], Any] | None = None
    memory: Literal["whole", "own"] | None = None

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if not self.text.strip():
            raise InputError("A question has no text. Write what the agent is to read.")
        forms = [name for name in ("choices", "scale", "answer") if getattr(self, name) is not None]
        shown = f"The question {self.name or self.text!r:.60}"
        if len(forms) > 1:
            raise InputError(f"{shown} has both {forms[0]} and {forms[1]}. Keep one.")
        if self.choices is not None and (len(self.choices) < 2 or len(set(self.choices)) < len(self.choices)):
            raise InputError(f"{shown} needs two choices or more, each given once.")
        if self.scale is not None and self.scale[0] >= self.scale[1]:
            raise InputError(f"{shown} has a scale from {self.scale[0]} to {self.scale[1]}. Give the lowest first.")
        if self.rule is not None and not forms:
            raise InputError(f"{shown} is free, and rules cannot answer that. Give it choices, a scale or an answer.")
        return self

    def mean(self, *, after: int | None = None, agents: str | Iterable[str] | None = None) -> "Poll":
        """The agents' mean answer, as a metric of a `Study`. A question given as a metric stands for its `mean()`.

        Args:
            after: The round after which they are asked. By default it is the last that was played.
            agents: Whom to ask. By default it is everyone who is then there.

        Example:
            >>> trust = Question("How far do you trust Bo, from 1 (not at all) to 5 (fully)?", scale=(1, 5))
            >>> metrics = {"trust": trust, "early trust": trust.mean(after=2, agents=["An", "Dana"])}
        """
        return Poll(question=self, after=after, agents=None if agents is None else agent_names(agents))

    def share(
        self, choice: str | float, *, after: int | None = None, agents: str | Iterable[str] | None = None
    ) -> "Poll":
        """The share of the agents who give one answer, as a metric of a `Study`.

        Args:
            choice: One of the choices, or a point of the scale.
            after: The round after which they are asked. By default it is the last that was played.
            agents: Whom to ask. By default it is everyone who is then there.

        Example:
            >>> metrics = {"leavers": Question("Would you leave?", choices=["yes", "no"]).share("yes")}
        """
        return Poll(question=self, choice=choice, after=after, agents=None if agents is None else agent_names(agents))


class Poll(Settings):
    """One number from the agents' answers: the share who give `choice`, or else their mean."""

    question: Question
    choice: str | int | float | None = None
    after: StrictInt | None = Field(default=None, ge=0)
    agents: list[str] | None = None

    @model_validator(mode="after")
    def _gives_a_number(self) -> Self:
        question = self.question
        shown = f"The question {question.name or question.text!r:.60}"
        if is_free(question):
            raise InputError(f"{shown} is free, and a metric needs a number. Give it a scale or choices.")
        if question.answer is not None:
            kinds = [field.annotation for field in question.answer.model_fields.values()]
            if self.choice is not None or kinds not in ([int], [float], [bool]):
                raise InputError(
                    f"{shown} has an answer type. A metric takes the mean of such a type's only field, which must be "
                    "an int, a float or a bool. For anything else, give it a scale or choices."
                )
        elif self.choice is None:
            if words := [choice for choice in question.choices or () if isinstance(choice, str)]:
                raise InputError(f"{shown} has words as choices, which have no mean. Write .share({words[0]!r}).")
        elif question.scale and self.choice not in range(question.scale[0], question.scale[1] + 1):
            raise InputError(f"{shown} has no {self.choice!r} on its scale. Choose a whole number within it.")
        elif question.choices and self.choice not in question.choices:
            raise unknown("choice", self.choice, map(str, question.choices))
        return self


Questions = str | Question | Sequence[str | Question] | Mapping[str, str | Question] | PathLike[str]


def agent_names(agents: str | Iterable[str]) -> list[str]:
    names = [agents] if isinstance(agents, str) else list(agents)
    if not names:
        raise InputError("The list of agents is empty. Name some, or leave it out to ask everyone.")
    return names


def with_memory(question: Question, memory: str | None) -> Question:
    """With this memory, unless it names one itself."""
    return question if question.memory else question.replace(memory=memory)


def is_free(question: Question) -> bool:
    return question.choices is None and question.scale is None and question.answer is None


def as_ask(question: Question, agent: str) -> Ask:
    """The question as a world would ask it. With no `answer` type of its own, its reply has the one field "answer"."""

    def rule(mind: Mind) -> Any:
        assert question.rule is not None
        return question.rule(mind) if question.answer else {"answer": question.rule(mind)}

    kinds = frozenset(map(type, question.choices or ()))
    options = {} if question.choices is None else {"answer": list(question.choices)}
    return Ask(
        agent, "interview", question.text, question.answer or _reply_type(kinds, question.scale), rule, options=options
    )


@cache
def _reply_type(kinds: frozenset[type], scale: tuple[int, int] | None) -> type[BaseModel]:
    field: Any = (str, Field(max_length=1_000, json_schema_extra={"prose": True}))
    if scale is not None:
        field = (int, Field(ge=scale[0], le=scale[1]))
    elif kinds:
        field = (next(iter(kinds)) if len(kinds) == 1 else str | int | float, ...)
    return create_model("Reply", answer=field)


def questionnaire(given: Any) -> list[Question]:
    """The questions of an interview, each with a unique name, from objects, texts or a file."""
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
    from careb.tables.reading import read_text  # Its libraries are needed only for a file.

    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    match path.suffix.lower():
        case ".py":
            return load(path, "questions", object, {})[0]
        case ".csv" | ".tsv" | ".xlsx":
            return _read_table(path)
        case ".txt" | "":
            return [line.strip() for line in read_text(path).splitlines() if line.strip() and line.strip()[0] != "#"]
    raise InputError(
        f"{path.name} is no questionnaire that careb reads. Give a .txt file with a question on each line, a .csv or "
        ".xlsx file with the columns question, name, choices and scale, or a .py file that defines `questions`."
    )


def _read_table(path: Path) -> list[Question]:
    from careb.tables.reading import read_table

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
