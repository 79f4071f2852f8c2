"""Something that happened, in terms that any module can read."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(slots=True)
class Event:
    """Who did what to whom, and who saw it. The three signals run from -1 to 1, and are all that rules know of it."""

    actor: str
    kind: str
    text: str
    """What the actor did, to follow its name: "took 3 fish". The world's words only; an agent's go in `quote`."""
    _: KW_ONLY
    target: str | None = None
    witnesses: Collection[str] | None = None
    """Who sees it besides the actor and the target. None is everyone."""
    benefit: float | Mapping[str, float] = 0.0
    """Good or harm done: to the target, to every witness if there is none, or to each agent by name."""
    respect: float = 0.0
    """Consideration shown, or a commitment kept; negative for contempt or a broken word."""
    assertion: float = 0.0
    """How hard the actor pressed its will; negative for yielding."""
    quote: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    """For metrics. No prompt shows it."""
    fleeting: bool = False
    """Forgotten when the round ends, which keeps small talk out of later prompts."""
