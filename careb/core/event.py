"""Something that happened, in terms that any module can read."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from math import isfinite
from numbers import Real
from typing import Any

from careb.core.errors import InputError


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

    def _check(self) -> None:
        """Refuse what would fail later in some module, far from the line that made it."""
        for name in ("actor", "kind", "text", "quote", "target"):
            if not isinstance(value := getattr(self, name), str) and (name != "target" or value is not None):
                raise InputError(f"An event's {name} is {value!r:.60}. Give text.")
        if isinstance(self.witnesses, str):
            raise InputError(f"An event's witnesses are a list. Write witnesses=[{self.witnesses!r}].")
        if not isinstance(self.data, dict | Mapping):
            raise InputError(f"An event's data is {self.data!r:.60}. Give a dict.")
        self.respect, self.assertion = _signal(self.respect, "respect"), _signal(self.assertion, "assertion")
        if isinstance(self.benefit, dict | Mapping):
            self.benefit = {name: _signal(value, "benefit") for name, value in self.benefit.items()}
        else:
            self.benefit = _signal(self.benefit, "benefit")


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
