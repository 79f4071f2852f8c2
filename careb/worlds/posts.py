"""What the two platforms share: posts, their events, and the words that rules write."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.society import Society

POST_TEMPLATES = {
    "event.post": "posted",
    "event.exposure": "had a post shown to {viewer}",
    "label.your stance": "your stance",
    "label.your feed": "your feed",
    "label.id": "id",
    "label.by": "by",
    "label.text": "text",
}
THREAD = ("id", "parent")
"""The keys, in the data of events, of a post's id and of the post that is answered."""
_OPENINGS = {
    -2: ("This must be stopped.", "A terrible plan.", "I reject this outright."),
    -1: ("I have doubts.", "Not convinced yet.", "I lean towards no."),
    0: ("I am torn.", "Hard to call.", "Both sides have a point."),
    1: ("Worth a try.", "I am fairly hopeful.", "I lean towards yes."),
    2: ("Long overdue.", "An excellent plan.", "I back this completely."),
}
_VERBS = {-1: ("harm", "burden", "fail"), 0: ("affect", "change things for"), 1: ("help", "protect", "benefit")}
_PEOPLE = ("young families", "small shops", "older residents", "low earners", "students", "commuters", "taxpayers")


@dataclass(slots=True)
class Post:
    id: str
    round: int
    author: str
    text: str
    position: float
    """The author's stance, from -1 to 1. Rules read this in place of the text; models never see it."""
    likes: int = 0
    visible: bool = True
    """False for one that a fork hides."""

    def accord(self, position: float) -> float:
        """1 for a reader of the same stance, -1 for one at the other end of the scale."""
        return 1 - abs(self.position - position)

    def published(self, society: Society) -> Event:
        return Event(
            self.author,
            "post",
            society.phrase("event.post"),
            witnesses=(),
            assertion=abs(self.position) / 2,
            quote=self.text,
            data={"id": self.id},
        )

    def record_view(self, society: Society, viewer: str, position: float, rank: int, via: str = "feed") -> None:
        """It has no target, so it is no interaction. Only a feed is still in view when the viewer reflects."""
        event = Event(
            self.author,
            "exposure",
            society.phrase("event.exposure", viewer=viewer),
            witnesses=(viewer,) if via == "feed" else (),
            benefit=self.accord(position),
            assertion=abs(self.position) / 2,
            data={"parent": self.id, "viewer": viewer, "via": via, "rank": rank},
            fleeting=True,
        )
        if not society.emit(event):
            raise InputError("An exposure only records what was already shown, so it cannot be hidden. Hide the post.")


def sign(value: float) -> int:
    return (value > 0) - (value < 0)


def compose(position: float, rng: random.Random) -> str:
    """Stock phrases that depend on the stance alone."""
    side = sign(position)
    opening = rng.choice(_OPENINGS[side * (2 if abs(position) > 0.5 else 1)])
    return f"{opening} It would {rng.choice(_VERBS[side])} {rng.choice(_PEOPLE)}."


def first_stances(agents: Sequence[Agent], dealt: Sequence[int]) -> dict[str, int]:
    """Each agent's `stance` trait or, where it has none, the next of `dealt` by its place in the list."""
    stances = {agent.name: agent.traits.get("stance", dealt[i % len(dealt)]) for i, agent in enumerate(agents)}
    low, high = min(dealt), max(dealt)
    for name, stance in stances.items():
        if stance not in range(low, high + 1):
            raise InputError(f"{name}'s stance is {stance!r}. Give a whole number from {low} to {high}.")
    return {name: int(stance) for name, stance in stances.items()}
