"""An agent, as data."""

import unicodedata
from collections.abc import Callable
from math import isfinite
from numbers import Real
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from careb.core.model import ModelChoice
from careb.core.settings import Settings


def _printable(name: str) -> str:
    if not name or name != name.strip() or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
        raise ValueError("it should be one line of text with no space at either end")
    return name


def _number_as_text(fact: Any) -> Any:
    return str(fact) if isinstance(fact, Real) and not isinstance(fact, bool) and isfinite(fact) else fact


Fact = Annotated[str, BeforeValidator(_number_as_text)]
Name = Annotated[str, Field(max_length=80), AfterValidator(_printable)]
Level = Annotated[int, Field(ge=1, le=5)]


class Agent(Settings):
    """One member of a society.

    Attributes:
        name: One line of up to 80 characters, in any script.
        group: Agents of one group are kin, unless the scenario has `kinship=False`.
        persona: What a model is told about itself: sentences, or facts by name, each text or a number.
        traits: Values that worlds and modules read, such as `skills` or `bias`. Prompts do not show them unasked.
        ties: Its starting closeness to others by name, from 1 (enemy) to 5 (core partner).
        model: Answers every step of this agent, whatever the scenario and its modules use.
        policy: `policy(ask, mind)` answers the world's questions. Returning None leaves one to its rule.
        without: The modules that are off for this agent alone.

    Example:
        >>> Agent("An", group="Li", persona="You have farmed here for forty years.", ties={"Bo": 4}).group
        'Li'
    """

    __slots__ = ("_table",)  # See `source_table`. A slot is neither compared, described nor kept by `replace`.

    name: Name = Field(kw_only=False)
    group: Name | None = None
    persona: str | dict[str, Fact] = ""
    traits: dict[str, Any] = {}
    ties: dict[str, Level] = {}
    model: ModelChoice | None = None
    policy: Callable[..., Any] | None = None
    without: tuple[str, ...] = ()


class SourceTable(NamedTuple):
    """A table of agents, and those of its traits that something is expected to read."""

    name: str
    traits: tuple[str, ...]


def source_table(agent: Agent) -> SourceTable | None:
    """The table from which it comes, unless code has changed it since."""
    return getattr(agent, "_table", None)


def from_table(agent: Agent, table: SourceTable) -> Agent:
    """The same agent, with its table noted."""
    object.__setattr__(agent, "_table", table)
    return agent
