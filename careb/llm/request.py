"""What a question asks of a model, before anything is adapted to a server."""

from collections.abc import Collection
from dataclasses import dataclass

from careb.core.schema import Schema
from careb.llm.prompt import Messages


@dataclass(frozen=True)
class Request:
    messages: Messages
    schema: Schema
    temperature: float | None
    top_p: float | None
    max_tokens: int
    seed: int
    tool: str
    """The description of the tool by which the answer is given, where the server takes it so."""
    chosen: Collection[str] = ()
    """Those of `temperature`, `top_p` and `max_tokens` that the user chose, and careb therefore never changes."""
    varying: Collection[str] = ()
    """The fields whose choices or keys differ from one question to the next."""
