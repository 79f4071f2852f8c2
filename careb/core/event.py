"""Something that happened, in terms that any module can read."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from math import isfinite
from numbers import Real
from typing import Any

from careb.core.errors import InputError

SOMEONE = "someone"
"""Stands for every unknown hand, where a mind would otherwise have a name."""


@dataclass(slots=True)
class Event:
    """Who did what to whom, and who saw it. A world passes it to `Society.emit`.

    The three signals `benefit`, `respect` and `assertion` run from -1 to 1, and are all that rules know of it.

    Attributes:
        actor: The agent who did it, or None for something that nobody did, such as a drought or a notice.
        kind: One word for this sort of act, such as "gift".
        text: What the actor did, to follow its name: "took 3 fish"; with no actor, a whole sentence. These are the
            world's words only.
        target: The agent at whom it was aimed, which makes it a link in network metrics.
        witnesses: Who sees it besides the actor and the target. None is everyone.
        benefit: The good or harm done: to the target, to every witness if there is none, or to each agent by name.
        respect: Consideration shown, or a commitment kept. It is negative for contempt or a broken word.
        assertion: How hard the actor pressed its will. It is negative for yielding.
        quote: The agent's own words, which prompts show only in quotes.
        data: Anything more for your metrics. No prompt shows it.
        fleeting: Whether it is forgotten when the round ends, which keeps small talk out of later prompts.
        promise: Whether its actor and its target still remember it in the next round, though it is fleeting. Where
            recall is lifelong, they keep it for life.
        unheard: Whether it reaches nobody but its actor, not even its target. It is still recorded for your metrics.
        anonymous: Whether its witnesses do not learn who did it. They get a copy with no actor, which reads "Someone
            ...", and the record keeps the actor. Keep the name out of `text` and `data`. Give no actor where you tell
            only the sum of what several did.

    Example:
        >>> Event("An", "gift", "gave Bo a fish", target="Bo", benefit=0.5).kind
        'gift'
    """

    actor: str | None
    kind: str
    text: str
    _: KW_ONLY
    target: str | None = None
    witnesses: Collection[str] | None = None
    benefit: float | Mapping[str, float] = 0.0
    respect: float = 0.0
    assertion: float = 0.0
    quote: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    fleeting: bool = False
    promise: bool = False
    unheard: bool = False
    anonymous: bool = False


@dataclass(frozen=True, slots=True)
class Memory:
    """An event, and when it happened. All who witnessed it share the one object."""

    round: int
    event: Event
    order: int = 0
    """Its place among all the events of the run."""
    person: str | None = None
    """Whose answer it tells of, if others answered at the same time."""
    together: int = 0
    """The `order` of the first event of its kind that tells of those answers."""


def sentence(actor: str | None, text: str) -> str:
    """An event's text, after the name of its actor if it has one."""
    return text if actor is None else f"{actor} {text}"


def check_event(event: Event) -> None:
    """Refuse what would fail later in some module, far from the line that made it, and settle its types."""
    for name in ("actor", "kind", "text", "quote", "target"):
        value = getattr(event, name)
        if not isinstance(value, str) and (name not in ("actor", "target") or value is not None):
            raise InputError(f"An event's {name} is {value!r:.60}. Give text.")
    if isinstance(event.witnesses, str):
        raise InputError(f"An event's witnesses are a list. Write witnesses=[{event.witnesses!r}].")
    if isinstance(event.witnesses, set | frozenset):
        event.witnesses = sorted(event.witnesses)  # A set's order changes from process to process.
    if not isinstance(event.data, dict | Mapping):
        raise InputError(f"An event's data is {event.data!r:.60}. Give a dict.")
    event.respect, event.assertion = _signal(event.respect, "respect"), _signal(event.assertion, "assertion")
    if isinstance(event.benefit, dict | Mapping):
        event.benefit = {name: _signal(value, "benefit") for name, value in event.benefit.items()}
    else:
        event.benefit = _signal(event.benefit, "benefit")


def as_number(value: Any, what: str) -> float:
    """NumPy's numbers become Python's."""
    if not isinstance(value, float | Real) or not isfinite(value):
        raise InputError(f"{what} is {value!r:.60}. Give a finite number.")
    return float(value)


def _signal(value: Any, name: str) -> float:
    if type(value) not in (float, int):
        value = as_number(value, f"An event's {name}")
    if not abs(value) <= 1 + 1e-9:
        raise InputError(f"An event's {name} is {value}. Scale it to lie between -1 and 1.")
    number: float = value
    return number
