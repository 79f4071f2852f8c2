"""Which memories come to mind: the base class, and the two built-in ways."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from math import sqrt
from typing import ClassVar

from pydantic import Field, NonNegativeFloat

from careb.core.event import Event, Memory
from careb.core.mind import Mind
from careb.core.seeds import stream
from careb.core.settings import Settings

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


class Recall(Settings):
    """Decides which memories come to mind for a question. Subclass it, and give it as `Scenario(recall=...)`.

    What it returns is what prompts show of earlier rounds, and what rules find in `mind.past`.

    Attributes:
        lifelong: Whether agents keep all their memories. If not, they keep only those of the scenario's last `memory`
            rounds, which share the room of `max_events` with the present round's.

    Example:
        >>> class Grudges(Recall):
        ...     def recall(self, mind, question, memories):
        ...         return [memory for memory in memories if mind.benefit(memory.event) < 0][-5:]
        >>> careb.run(careb.load_scenario("commons", rounds=3, recall=Grudges())).status
        'complete'
    """

    lifelong: ClassVar[bool] = True

    @abstractmethod
    def recall(self, mind: Mind, question: str, memories: Sequence[Memory]) -> Sequence[Memory]:
        """Choose among an agent's memories.

        Args:
            mind: The agent's mind.
            question: What it is being asked, with whatever it is shown for that question.
            memories: All that it keeps, oldest first. Each has a `round` and an `event`.
        """


class LastRounds(Recall):
    """The agent recalls all of the scenario's last `memory` rounds, and nothing older. This is the default."""

    lifelong: ClassVar[bool] = False

    def recall(self, mind: Mind, question: str, memories: Sequence[Memory]) -> Sequence[Memory]:
        """All that the agent still keeps."""
        return memories


class Retrieval(Recall):
    """The agent keeps everything, and recalls what is most recent, important and relevant to the question.

    After Park et al., *Generative Agents* (arXiv 2304.03442), each of the three is scaled to run from 0 to 1 over the
    agent's memories, and they are summed. Unlike theirs it needs no call: importance is the event's strongest signal,
    and relevance is the cosine between the sets of words in the event and in the question.

    Attributes:
        count: How many memories come to mind.
        decay: The share of its recency that a memory keeps from one round to the next.
        recency: The weight of recency.
        importance: The weight of importance.
        relevance: The weight of relevance.

    Example:
        >>> careb.load_scenario("commons", recall="retrieval").set({"recall.count": 5}).recall.count
        5
    """

    count: int = Field(default=20, ge=1)
    decay: float = Field(default=0.9, gt=0, le=1)
    recency: NonNegativeFloat = 1
    importance: NonNegativeFloat = 1
    relevance: NonNegativeFloat = 1

    def recall(self, mind: Mind, question: str, memories: Sequence[Memory]) -> Sequence[Memory]:
        """The `count` memories with the highest scores. Chance decides among equals."""
        if len(memories) <= self.count:
            return memories
        asked = _words(question)
        recency = _scaled([self.decay ** (mind.round - memory.round) for memory in memories])
        importance = _scaled([_importance(mind, memory.event) for memory in memories])
        relevance = _scaled([_relevance(asked, memory.event) for memory in memories])
        scores = [
            round(self.recency * recent + self.importance * important + self.relevance * relevant, 9)
            for recent, important, relevant in zip(recency, importance, relevance, strict=True)
        ]
        # Equal scores are common, and the order of the list must not decide whom an agent remembers.
        places = list(range(len(memories)))
        # It has a stream of its own, since drawing from `mind.rng` would disturb the rule's.
        stream(mind.trait("order of recall", lambda rng: rng.random()), mind.round).shuffle(places)
        places.sort(key=lambda place: -scores[place])
        return [memories[place] for place in places[: self.count]]


def _importance(mind: Mind, event: Event) -> float:
    return max(abs(mind.benefit(event)), abs(event.respect), abs(event.assertion))


def _relevance(asked: frozenset[str], event: Event) -> float:
    told = _words(f"{event.actor or ''} {event.text} {event.quote}")
    return len(asked & told) / sqrt(len(asked) * len(told)) if asked and told else 0.0


@lru_cache(maxsize=16384)  # One event is weighed by each of its witnesses, for each question.
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def _scaled(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    return [(value - low) / (high - low) if high > low else 0.0 for value in values]
