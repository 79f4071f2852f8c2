"""A question for an interview, and its answers as a study's metric."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, Field, StrictInt, create_model, model_validator

from careb.core.ask import Ask
from careb.core.errors import InputError, unknown
from careb.core.mind import Mind
from careb.core.settings import Settings

MAX_CHARACTERS = 10_000


class Question(Settings):
    """What `Run.interview` asks. With none of `choices`, `scale` and `answer`, the agent answers in its own words.

    Attributes:
        text: What the agent reads.
        name: What the table of answers calls it. By default that is its text.
        choices: The answers to choose from.
        scale: The lowest and the highest of a scale of whole numbers. Say in the text what its ends mean.
        answer: A pydantic model, for an answer of any other form. Each of its fields gets a row of its own.
        rule: `rule(mind)` answers for an agent who has no model. Only a question with a typed answer can have one.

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
        return Poll(question=self, after=after, agents=None if agents is None else listed(agents))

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
        return Poll(question=self, choice=choice, after=after, agents=None if agents is None else listed(agents))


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


def listed(agents: str | Iterable[str]) -> list[str]:
    names = [agents] if isinstance(agents, str) else list(agents)
    if not names:
        raise InputError("The list of agents is empty. Name some, or leave it out to ask everyone.")
    return names


def is_free(question: Question) -> bool:
    return question.choices is None and question.scale is None and question.answer is None


def as_ask(question: Question, agent: str) -> Ask:
    """Where the question has no `answer` type of its own, the reply has the one field "answer"."""

    def rule(mind: Mind) -> Any:
        assert question.rule is not None
        return question.rule(mind) if question.answer else {"answer": question.rule(mind)}

    kinds = frozenset(map(type, question.choices or ()))
    options = {} if question.choices is None else {"answer": list(question.choices)}
    return Ask(
        agent, "interview", question.text, question.answer or _reply(kinds, question.scale), rule, options=options
    )


@cache
def _reply(kinds: frozenset[type], scale: tuple[int, int] | None) -> type[BaseModel]:
    field: Any = (str, Field(max_length=1_000, json_schema_extra={"prose": True}))
    if scale is not None:
        field = (int, Field(ge=scale[0], le=scale[1]))
    elif kinds:
        field = (next(iter(kinds)) if len(kinds) == 1 else str | int | float, ...)
    return create_model("Reply", answer=field)
