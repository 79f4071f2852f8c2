"""A world's question to one agent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pydantic import BaseModel

from careb.core.mind import Mind

Options = Mapping[str, Sequence[str]]


@dataclass(slots=True)
class Ask:
    """A question, the type of its answer, and a rule that can answer it without a model."""

    agent: str
    phase: str
    question: str
    answer: type[BaseModel]
    rule: Callable[[Mind], Any]
    """Returns an `answer`, or a dict of its fields."""
    _: KW_ONLY
    sees: Mapping[str, Any] = field(default_factory=dict)
    """What the agent is shown for this question, as plain data."""
    options: Options = field(default_factory=dict)
    """By field name, at any depth of the answer: the choices of a `str`, or the required keys of a `dict`."""
    default: BaseModel | None = None
    """Stands in for an unreadable reply, but only when the user runs with `fallback="default"`."""
    judged: bool = False
    """Put to the scenario's judge, who is shown `sees` and nothing of the agent's mind."""
