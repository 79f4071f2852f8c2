"""The form of prompts, apart from their content."""

from typing import Literal

from careb.core.settings import Settings


class Presentation(Settings):
    """Every choice here keeps every fact in the prompt, so none of them should change a finding."""

    persona: Literal["prose", "bullets", "table"] = "prose"
    history: Literal["narrative", "table"] = "narrative"
    instructions: Literal["system", "first", "last"] = "system"
    """Where the world's rules go: in the system message, or at the start or the end of the user message."""
    wording: Literal["plain", "formal"] = "plain"
    option_order: Literal["given", "reversed", "shuffled"] = "given"
