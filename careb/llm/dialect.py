"""What a model's server accepts: what is declared of it at first, and what its refusals then teach."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from careb.core.model import OutputMode

HIGHER_LIMIT = "room"
"""The name under which run files store the tokens for thinking, and a server's refusal of more."""
CACHE_MARKS = "cache"
CHAT_API, TOP_P_BESIDE = "chat_completions", "top_p_beside_temperature"
_FIRST_THINKING, _MOST_THINKING = 2048, 16_384
_ADAPTATIONS = {
    "temperature": "takes no temperature, so it samples in its own way",
    "top_p": "takes no top_p, so it samples in its own way",
    TOP_P_BESIDE: "takes no top_p beside a temperature, so it is sent one only if you choose it",
    CHAT_API: "is served only by the Responses API, so it is asked there",
    "system": "takes no system message, so that text opens the user's message",
    "max_tokens": "takes its token limit as max_completion_tokens",
    "max_completion_tokens": "takes its token limit as max_tokens",
    HIGHER_LIMIT: "allows no higher token limit",
    CACHE_MARKS: "takes no marks for its prompt cache",
}


class Dialect(BaseModel):
    """It shapes what is sent, and is no part of what a run is. Run files and study folders store it."""

    model_config = ConfigDict(frozen=True, defer_build=True, serialize_by_alias=True)

    mode: OutputMode
    refused: tuple[str, ...] = ()
    """The parts of a request that the server does not take."""
    unused: tuple[str, ...] = ()
    """The settings that it is declared to refuse or ignore. Each client finds them from its own options."""
    thinking_tokens: int = Field(default=0, alias="room")
    """Added to each token limit, for a model that thinks before it answers."""
    most_properties: int | None = None
    """A schema with more properties and choices is not sent."""
    served: str = ""
    fingerprint: str = ""
    """With `served`, what the server has said of the model that answered."""

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def without(self, part: str) -> Self:
        """After a refusal of this part of a request."""
        thinking = self.thinking_tokens
        if part == HIGHER_LIMIT:
            thinking = thinking // 2 if thinking > _FIRST_THINKING else 0
        return self.replace(refused=(*self.refused, part), thinking_tokens=thinking)

    def next_guess(self, parts: Sequence[str]) -> Self | None:
        """After a refusal that names none of these parts: the next set of them to go without, or None after all.

        The sets are counted through as binary numbers, so the first that works leaves out no part needlessly.
        """
        for place, part in enumerate(parts):
            if part not in self.refused:
                return self.with_parts(parts[:place]).without(part)
        return None

    def with_parts(self, parts: Sequence[str]) -> Self:
        return self.replace(refused=tuple(part for part in self.refused if part not in parts))

    def with_more_thinking(self) -> Self:
        """Unchanged if no more is allowed."""
        if self.thinking_tokens >= _MOST_THINKING or HIGHER_LIMIT in self.refused:
            return self
        return self.replace(thinking_tokens=max(_FIRST_THINKING, 2 * self.thinking_tokens))

    def adaptations(self) -> list[str]:
        """Each as the end of a sentence that begins with the model's name."""
        found = [_ADAPTATIONS.get(part, f"takes no {part}") for part in self.refused]
        if self.thinking_tokens:
            found.append(f"thinks before it answers, so each reply may take {self.thinking_tokens:,} more tokens")
        if self.most_properties is not None:
            found.append(f"is sent no schema of over {self.most_properties} properties and choices")
        return found + [_ADAPTATIONS.get(part, f"takes no {part}") for part in self.unused]

    def changes_since(self, earlier: "Dialect | None", name: str) -> list[str]:
        """A note for each new adaptation, and a warning if another model now answers to the name."""
        earlier = earlier or Dialect(mode=self.mode)
        found = [f"Note: {name} {text}." for text in self.adaptations() if text not in earlier.adaptations()]
        if earlier.served and self.served not in ("", earlier.served):
            found.append(f"Warning: {name} was answered by {earlier.served}, and now by {self.served}.")
        elif earlier.fingerprint and self.fingerprint not in ("", earlier.fingerprint):
            # A hosted model may have many at once. Without the value, this is said only once.
            found.append(f"Warning: the server's fingerprint for {name} has changed.")
        return found


@lru_cache
def as_column(dialect: Dialect) -> str:
    """For a call's `dialect` column, beside which `served` and `fingerprint` have their own."""
    return dialect.model_dump_json(exclude_defaults=True, exclude={"served", "fingerprint"})


_REFUSES = (
    r"unsupported|unknown|unrecogni[sz]ed|unexpected|\binvalid\b|deprecated|unavailable|incompatible|forbidden|\bextra"
    r"|(not|n't|no longer) (\w+ )?(support|allow|permit|enabl|availab|accept|implement|valid|compatib|recogni)"
    r"|\b(cannot|can't|may not|must|should|only|requires)\b|failed to (parse|compile|convert)|conversion failed"
)
_UNKNOWN = r"unsupported|(not|n't) support|unknown|unrecogni[sz]ed|extra"
_TOO_HIGH = r"too (large|high|big)|exceed|greater|less than|at most|maximum|range|[<>]|invalid\b"
_MODE_NAMES = (
    r"(response|output).?(format|schema)|(json.)?schemas?|grammars?|tools?|tool.(choice|use|call\w*)|function.call\w*"
    r"|json.(mode|object)|output_config|structured.outputs?"
)
_FOR_NOW = re.compile("temporar|overloaded")
_SIZE = re.compile(
    r"too many states|exceeds limit of"
    r"|(schema|grammar|enum).*(too (large|big|complex|many|deep)|at most \d|exceeds? (the )?(max|limit))"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s")


def _whole(names: str) -> str:
    """Not within a longer name, such as that of the model bytedance/seed-1.6."""
    return rf"(?<![\w/])(?<!\w-)({names})(?![\w/]|[-:]\w)"


# Each part's names, and the words that refuse it. They are given up in this order where an error refuses several.
_PARTS = {
    CACHE_MARKS: ("prompt_cache_(options|breakpoint|key)|cache_control", _REFUSES),
    "top_p": (_whole("top_p"), _REFUSES),
    "temperature": (_whole("temperature"), _REFUSES),
    "seed": (_whole("(random_)?seed"), _REFUSES),
    "max_tokens": (_whole("max_tokens"), _UNKNOWN),
    "max_completion_tokens": (_whole("max_completion_tokens"), _UNKNOWN),
    HIGHER_LIMIT: ("max_?(completion_?|output_?|new_)?tokens", _TOO_HIGH),
    "system": (r"(system|developer).(role|message|prompt|instruction)|role.{0,40}(system|developer|altern)", _REFUSES),
    "mode": (_whole(_MODE_NAMES) + r"""|[.'"`]format\b|invalid format:""", _REFUSES),
}


def refused_parts(texts: Sequence[str]) -> tuple[str, ...]:
    """The parts of a request that an error refuses. `texts` are those of its body, in lower case.

    A part is refused in the sentence that names it, or anywhere if a field such as `param` holds its name alone.
    """
    whole = " ".join(texts)
    if _FOR_NOW.search(whole):
        return ()
    sentences = [sentence for text in texts for sentence in _SENTENCE_END.split(text)]
    found = ["size"] if any(map(_SIZE.search, sentences)) else []
    for part, (name, refusal) in _PARTS.items():
        naming = [sentence for sentence in sentences if re.search(name, sentence)]
        if any(re.search(refusal, sentence if " " in sentence else whole) for sentence in naming):
            found.append(part)
    return tuple(found)
