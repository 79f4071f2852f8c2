"""Providers' prompt caches: who bills a schema, and where a request marks the prefixes that are to be kept.

Writing a prefix costs 1.25 times its price, and reading it 0.1 times. Which prefixes come again depends on the world,
the modules and the wiring, so that is counted while a command runs. Marks never change the text that a model reads.
"""

import hashlib
import re
import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from careb.core.model import Model, OutputMode
from careb.llm import providers
from careb.llm.prompt import Block, Messages

_BREAK_EVEN = 0.25 / 0.9
"""The chance of coming again above which a prefix is worth writing."""
_BEFORE_BREAKPOINTS = re.compile(r"gpt-?([34]|5(?!\.([6-9]|\d\d)))|o\d|chatgpt|gpt-oss")
_CLAUDE = re.compile(r"(^|[/.])claude-")
_OWN_CACHING = {"prompt_cache_options", "prompt_cache_retention", "cache_control"}


class Cache(NamedTuple):
    """A cache that keeps only what is marked."""

    mark: Mapping[str, Any]
    """The fields of a block at whose end a prefix is kept or looked for."""
    fewest_tokens: int
    lifetime: float
    """Seconds from a prefix's latest use."""


OPENAI = Cache({"prompt_cache_breakpoint": {"mode": "explicit"}}, 1024, 1800)
CLAUDE = Cache({"cache_control": {"type": "ephemeral"}}, 512, 300)


def default_modes(model: Model) -> tuple[OutputMode, ...]:
    """The output modes to try. A billed schema repeats the prompt's form, and spoils every prefix that follows it."""
    host, name = providers.host_of(model), _name(model)
    if host == "anthropic" or (host != "ollama" and _CLAUDE.search(name)):
        return ("prompt",)
    if host == "deepseek" or _is_served_by_openai(model):
        return ("json", "prompt")
    return providers.MODES[providers.provider_of(model).protocol]


def _cache_of(model: Model) -> Cache | None:
    """None where the server needs no marks, or where the model's own options say how it caches."""
    host, name = providers.host_of(model), _name(model)
    if _OWN_CACHING & _options(model):
        return None
    if host == "anthropic" or (host == "openrouter" and _CLAUDE.search(name)):
        return CLAUDE
    has_breakpoints = not _BEFORE_BREAKPOINTS.match(name.removeprefix("openai/"))
    return OPENAI if has_breakpoints and _is_served_by_openai(model) else None


def _name(model: Model) -> str:
    return model.name.partition(":")[2].lower()


def _is_served_by_openai(model: Model) -> bool:
    """Others serve its open models, and hold a reply to a schema free of charge, as a local stand-in may."""
    host, name = providers.host_of(model), _name(model)
    if host == "openrouter":
        return name.startswith("openai/") and "gpt-oss" not in name and not providers.is_local(model)
    return host in ("openai", "azure_openai")


def _options(model: Model) -> set[str]:
    """The names of those that are set, at either depth."""
    given = model.options if model.chat is None else getattr(model.chat, "__dict__", {})
    places = [given, *(given.get(name) for name in ("extra_body", "model_kwargs"))]
    return {name for place in places if isinstance(place, Mapping) for name, value in place.items() if value}


class Marks(NamedTuple):
    """What one request asks of a cache."""

    cache: Cache
    blocks: Sequence[Block]
    marked: frozenset[int]
    """Places among the blocks."""
    fields: Mapping[str, Any]
    """For the body of the request."""

    def content(self, messages: Messages) -> list[tuple[str, Any]]:
        """The messages in blocks. Those of a second attempt, which follow the prompt, stay as they are."""
        blocks = [
            (block.role, {"type": "text", "text": block.text, **(self.cache.mark if place in self.marked else {})})
            for place, block in enumerate(self.blocks)
        ]
        prompt = [(role, [block for _, block in some]) for role, some in groupby(blocks, key=lambda pair: pair[0])]
        return [*prompt, *messages[len(prompt) :]]


@dataclass(slots=True)
class _Prefix:
    """As it was last sent."""

    ends_at: tuple[str, str]
    """The step, and the part of its prompt."""
    sent_at: float
    is_written: bool


class Marker:
    """Chooses the marks of one model's requests, from the prefixes that it has sent."""

    def __init__(self, model: Model, cache: Cache) -> None:
        self.cache, self._has_own_key = cache, "prompt_cache_key" in _options(model)
        self._recent: OrderedDict[bytes, _Prefix] = OrderedDict()
        self._sent: Counter[tuple[str, str]] = Counter()
        self._came_again: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def marks(self, step: str, blocks: Sequence[Block], now: float) -> Marks:
        """One mark reads the longest prefix that was written. Up to three more write what is likely to come again."""
        digests = self._digests(blocks)
        with self._lock:
            while self._recent and next(iter(self._recent.values())).sent_at < now - self.cache.lifetime:
                self._recent.popitem(last=False)
            known = {place: self._recent[digest] for place, digest in digests.items() if digest in self._recent}
            read = [place for place, prefix in known.items() if prefix.is_written][-1:]
            longer = [place for place in digests if place > max(read, default=-1)]
            likely = [place for place in longer if place in known or self._pays((step, blocks[place].part))]
            ends = sorted({blocks[place].part: place for place in likely}.values())
            # The shortest is shared most widely, and the longest saves most.
            marked = frozenset([*read, *ends[:1], *ends[-2:]])
            for place, digest in digests.items():
                self._count(digest, _Prefix((step, blocks[place].part), now, place in marked))
        return Marks(self.cache, blocks, marked, self._fields(next(iter(digests.values()), None)))

    def _digests(self, blocks: Sequence[Block]) -> dict[int, bytes]:
        """By its last block, each prefix that may be long enough to keep. A mark on one that is not costs nothing."""
        digests, running, size = {}, hashlib.sha256(), 0
        for place, block in enumerate(blocks):
            running.update(data := block.text.encode(errors="replace"))
            size += len(data)
            if size >= 2 * self.cache.fewest_tokens:
                digests[place] = running.digest()
        return digests

    def _pays(self, ends_at: tuple[str, str]) -> bool:
        return self._came_again[ends_at] > _BREAK_EVEN * self._sent[ends_at]

    def _count(self, digest: bytes, prefix: _Prefix) -> None:
        if earlier := self._recent.pop(digest, None):
            self._came_again[earlier.ends_at] += 1
            prefix.is_written |= earlier.is_written
        self._sent[prefix.ends_at] += 1
        self._recent[digest] = prefix

    def _fields(self, shortest: bytes | None) -> dict[str, Any]:
        """OpenAI would write each whole prompt unless told not to. It finds a prefix by the request's key."""
        if self.cache is not OPENAI:
            return {}
        key = {"prompt_cache_key": shortest.hex()[:32]} if shortest and not self._has_own_key else {}
        return {"prompt_cache_options": {"mode": "explicit"}, **key}


def marker_for(model: Model) -> Marker | None:
    return Marker(model, cache) if (cache := _cache_of(model)) else None
