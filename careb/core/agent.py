"""An agent, as data."""

import unicodedata
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from careb.core.model import ModelChoice
from careb.core.settings import Settings


def _printable(name: str) -> str:
    if not name or name != name.strip() or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
        raise ValueError("it should be one line of text with no space at either end")
    return name


Name = Annotated[str, Field(max_length=80), AfterValidator(_printable)]
Level = Annotated[int, Field(ge=1, le=5)]


class Agent(Settings):
    """One member of a society."""

    name: Name = Field(kw_only=False)
    group: Name | None = None
    """Agents of one group are kin, unless the scenario has `kinship=False`."""
    persona: str | dict[str, str] = ""
    """What a model is told about itself: sentences, or facts by name."""
    traits: dict[str, Any] = {}
    """Values that worlds and modules read, such as `skills` or `bias`. Prompts do not show them unasked."""
    ties: dict[str, Level] = {}
    """Starting closeness to others, from 1 (enemy) to 5 (core partner)."""
    model: ModelChoice | None = None
    """Answers every step of this agent, whatever the scenario and its modules use."""
    policy: Callable[..., Any] | None = None
    """`policy(ask, mind)` answers the world's questions; returning None leaves one to its rule."""
    without: tuple[str, ...] = ()
    """Modules that are off for this agent alone."""
