"""What all the minds of one run share, and the record of the round in progress."""

from dataclasses import dataclass, field
from typing import Any

from careb.core.event import Event
from careb.core.memory import Memory, Recall
from careb.core.templates import Templates


@dataclass
class Shared:
    """The engine writes it. `Mind` and `Society` read it, and are all that users' code is given."""

    seed: int
    names: set[str]
    """Of all who are there, or were at some time in this round."""
    templates: Templates
    recall: Recall
    max_events: int
    round: int = 0
    batch: int = 0
    events_so_far: int = 0
    hidden: set[int] = field(default_factory=set)
    """The places among this round's events of those that a fork hides."""
    departed: set[str] = field(default_factory=set)
    """The names of those who left in earlier rounds."""
    broadcasts: list[Memory] = field(default_factory=list)
    """This round's events for everyone. They are held here once, and not in each mind."""
    events: list[tuple[int, Event]] = field(default_factory=list)
    """All of this round's events, each with its batch."""
    measures: dict[str | None, dict[str, Any]] = field(default_factory=dict)

    def dated(self, event: Event) -> Memory:
        """The event as the latest of the run."""
        self.events_so_far += 1
        return Memory(self.round, event, self.events_so_far)
