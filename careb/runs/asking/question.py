"""Interview questions, questionnaires, and a question's answers as a study's metric."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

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
_COLUMNS = ("question", "name", "choices", "scale", "labels", "dont_know")
DONT_KNOW = "don't know"
_FILE_NAME = re.compile(r".*\S\.(txt|csv|tsv|py|xlsx?|ods|json|ya?ml|docx?|md|pdf)", re.IGNORECASE)
"""Kinds of file that careb cannot read match too, so that nobody pays to have agents asked a file's name."""
_SCALE = re.compile(r"([-−]?\d{1,9})\s*(?:to|\.\.+|[-–—])\s*([-−+]?\d{1,9})")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d{1,9})?")
_POINT = re.compile(r"([-+]?\d{1,9})\s*=\s*(.+)")
_FLAGS = dict.fromkeys(("yes", "true", "1", "x"), True) | dict.fromkeys(("no", "false", "0"), False)


class Question(Settings):
    """What `Run.interview` asks. With none of `choices`, `scale` and `answer`, the agent answers in its own words.

    Attributes:
        text: What the agent reads.
        name: What the table of answers calls it. By default that is its text.
        choices: The answers to choose from.
        scale: The lowest and the highest of a scale of whole numbers. Say in the text or in `labels` what it means.
        labels: The words for the scale's points, which follow the text. A list labels a scale from 1 up, and a dict any
            of the points.
        dont_know: Whether the agent may answer "don't know", or other words for that. It counts as a missing answer.
        answer: A pydantic model, for an answer of any other form. Each of its fields gets a row of its own.
        rule: `rule(mind)` answers for an agent who has no model. Only a question with a typed answer can have one.
            Where the agent may not know, None says so.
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
    labels: dict[int, str] | Sequence[str] | None = None
    dont_know: bool | str = False
    answer: type[BaseModel] | None = None
    rule: Callable[[Mind], Any] | None = None
    memory: Literal["whole", "own"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _scale_from_labels(cls, fields: Any) -> Any:
        labels, scale = fields.get("labels"), fields.get("scale")
        if isinstance(labels, list | tuple) and labels:
            low, high = scale if isinstance(scale, list | tuple) and len(scale) == 2 else (1, len(labels))
            if not (isinstance(low, int) and high == low + len(labels) - 1):
                raise InputError(
                    f"{len(labels)} labels do not fit the scale {scale}. Give a dict, as in {{1: 'never'}}."
                )
            labels = dict(enumerate(labels, low))
        if scale is None and isinstance(labels, Mapping) and labels and all(type(one) is int for one in labels):
            scale = min(labels), max(labels)
        return {**fields, "labels": labels, "scale": scale} if labels else fields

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
        if self.labels and not (self.scale and all(self.scale[0] <= int(one) <= self.scale[1] for one in self.labels)):
            raise InputError(f"{shown} has a label for no point of its scale. Correct the scale or the labels.")
        if self.dont_know and (forms in ([], ["answer"]) or dont_know_of(self) in (self.choices or ())):
            raise InputError(f"{shown} has dont_know, which goes with a scale, or with choices that lack that answer.")
        if self.rule is not None and not forms:
            raise InputError(f"{shown} is free, and rules cannot answer that. Give it choices, a scale or an answer.")
        return self

    def mean(self, *, after: int | None = None, agents: str | Iterable[str] | None = None) -> "Poll":
        """The agents' mean answer, as a metric of a `Study`. A question given as a metric stands for its `mean()`.

        Like a share and a change, it leaves out missing answers, and weights agents by any trait `survey_weight`.
        It needs a scale, numbers as choices, or an `answer` whose one field is a number or a bool. The metric is
        missing in a run that ended before that round, or that had none of those agents left.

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

    def change(
        self,
        choice: str | float | None = None,
        *,
        before: int = 0,
        after: int | None = None,
        agents: str | Iterable[str] | None = None,
    ) -> "Poll":
        """The change in the mean answer, among the agents who answer both times, as a metric of a `Study`.

        Beside the metric NAME, the runs get NAME_before and NAME_after, which are the same agents' two means.

        Args:
            choice: One answer, whose share is followed in place of the mean.
            before: The round after which they are first asked. 0 is before the first round.
            after: The round after which they are asked again. By default it is the last that was played.
            agents: Whom to ask. By default it is everyone who is there the first time.

        Example:
            >>> metrics = {"trust": Question("Do you trust Bo?", labels=["no", "somewhat", "fully"]).change()}
        """
        named = None if agents is None else agent_names(agents)
        return Poll(question=self, choice=choice, before=before, after=after, agents=named)


class Poll(Settings):
    """One number from the agents' answers: their mean or the share who give `choice`, less what that was `before`."""

    question: Question
    choice: str | int | float | None = None
    before: StrictInt | None = Field(default=None, ge=0)
    after: StrictInt | None = Field(default=None, ge=0)
    agents: list[str] | None = None

    @model_validator(mode="after")
    def _gives_a_number(self) -> Self:
        question = self.question
        shown = f"The question {question.name or question.text!r:.60}"
        if self.before is not None and self.after is not None and self.before >= self.after:
            raise InputError(
                f"{shown} is to change from round {self.before} to {self.after}. Make after the later one."
            )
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


def dont_know_of(question: Question) -> str | None:
    """The words with which an agent may say that it does not know."""
    return DONT_KNOW if question.dont_know is True else question.dont_know or None


def worded(question: Question) -> str:
    """Its text, and a line for each label."""
    labels = question.labels if isinstance(question.labels, dict) else {}
    return "\n".join([question.text, *(f"{point} = {labels[point]}" for point in sorted(labels))])


def as_ask(question: Question, agent: str) -> Ask:
    """The question as a world would ask it. With no `answer` type of its own, its reply has the one field "answer"."""

    def rule(mind: Mind) -> Any:
        assert question.rule is not None
        answer = question.rule(mind)
        return answer if question.answer else {"answer": dont_know if answer is None else answer}

    dont_know = dont_know_of(question)
    choices = [*question.choices, *filter(None, [dont_know])] if question.choices else []
    reply = question.answer or _reply_type(frozenset(map(type, choices)), question.scale, dont_know)
    return Ask(agent, "interview", worded(question), reply, rule, options={"answer": choices} if choices else {})


@cache
def _reply_type(kinds: frozenset[type], scale: tuple[int, int] | None, dont_know: str | None) -> type[BaseModel]:
    field: Any = (str, Field(max_length=1_000, json_schema_extra={"prose": True}))
    if scale is not None:
        point: Any = Annotated[int, Field(ge=scale[0], le=scale[1])]
        field = (point | Literal[dont_know] if dont_know else point, ...)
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
    for heading in columns.keys() - {*_COLUMNS}:  # Remarks may stand beside the questions, but no form of an answer.
        forms = any("|" in str(cell) or _SCALE.fullmatch(str(cell)) for cell in columns[heading])
        if forms or difflib.get_close_matches(heading, {*_COLUMNS} - columns.keys(), cutoff=0.75):
            raise unknown(f"column of {path.name}:", heading, _COLUMNS)
    found = []
    for at, row in enumerate(table.rows.index):
        text, name, choices, scale, labels, dont_know = (
            columns[key][at] if key in columns else None for key in _COLUMNS
        )
        try:
            form: dict[str, Any] = {"choices": _choices(choices), "scale": _scale(scale), "labels": _labels(labels)}
            allowed = _FLAGS.get((dont_know or "no").casefold(), dont_know)
            found.append(Question(text or "", name=name or "", dont_know=allowed or False, **form))
        except InputError as error:
            raise table.error(row, str(error)) from None
    return found


def _parts(cell: str, kind: str) -> list[str]:
    if "|" not in cell:
        raise InputError(f"the {kind} are {cell!r:.60}. Put | between them, as in yes | no.")
    return [part.strip() for part in cell.split("|") if part.strip()]


def _choices(cell: str | None) -> Sequence[str | float] | None:
    if cell is None:
        return None
    choices = _parts(cell, "choices")
    if all(map(_NUMBER.fullmatch, choices)):
        return [float(choice) if "." in choice else int(choice) for choice in choices]
    return choices


def _labels(cell: str | None) -> list[str] | dict[int, str] | None:
    if cell is None:
        return None
    labels = _parts(cell, "labels")
    points = {int(found[1]): found[2] for found in map(_POINT.fullmatch, labels) if found}
    if 0 < len(points) < len(labels):
        raise InputError(f"the labels are {cell!r:.60}. Give each a number of its own, as in 1 = never | 5 = always.")
    return points or labels


def _scale(cell: str | None) -> tuple[int, int] | None:
    if cell is None:
        return None
    if not (ends := _SCALE.fullmatch(cell)):
        raise InputError(f'the scale is {cell!r:.60}. Write it as "1 to 7", which no spreadsheet takes for a date.')
    return int(ends[1].replace("−", "-")), int(ends[2].replace("−", "-"))
