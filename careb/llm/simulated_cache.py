"""What a provider's prompt cache would read and write of each request, by its documented rules. For dry runs."""

from collections.abc import Callable, Iterator
from math import inf

from careb.core.model import Model
from careb.llm import caching
from careb.llm.providers import host_of
from careb.llm.request import Request

_LOOK_BACK = 20
"""How many blocks before a mark Claude looks for a prefix."""
_UNMARKED = {"deepseek": (64, inf), "openai": (1024, 600), "azure_openai": (1024, 600)}
"""The hosts that keep any prefix unasked: the fewest tokens, and the seconds for which they keep it."""
_CHARACTERS_PER_STEP = 256
"""They match in steps of 64 or 128 tokens."""

Prefix = tuple[int, float]
"""Its hash and its tokens."""


class SimulatedCache:
    """One model's. Where careb knows of no cache that its host promises, nothing is read."""

    def __init__(self, model: Model, tokens_in: Callable[[str], float]) -> None:
        self._marker, self._tokens_in = caching.marker_for(model), tokens_in
        cache = self._marker.cache if self._marker else None
        fewest, lifetime = _UNMARKED.get(host_of(model) or "", (inf, 0))
        self._fewest: float = cache.fewest_tokens if cache else fewest
        self._lifetime: float = cache.lifetime if cache else lifetime
        self._kept: dict[int, tuple[float, float]] = {}
        """By its hash, from when and until when a prefix can be read."""

    def use(self, request: Request, schema: str, start: float, end: float) -> tuple[int, int]:
        """The tokens that a call reads and those that it pays to write. Its `schema`, if any, precedes the prompt.

        What it writes can be read only after its `end`.
        """
        if self._fewest == inf:
            return 0, 0
        if self._marker:
            prefixes = list(self._prefixes(schema, [block.text for block in request.blocks]))
            marked = self._marker.marks(request.step, request.blocks, start).marked
            back = _LOOK_BACK if self._marker.cache is caching.CLAUDE else 0
            sought = [prefix for place in marked for prefix in prefixes[max(0, place - back) : place + 1]]
            stored = [prefixes[place] for place in marked]
        else:
            text = "".join(text for _, text in request.messages)
            ends = range(_CHARACTERS_PER_STEP, len(text) + 1, _CHARACTERS_PER_STEP)
            sought = stored = list(self._prefixes(schema, [text[end - _CHARACTERS_PER_STEP : end] for end in ends]))
        found = [prefix for prefix in sought if self._holds(prefix, start)]
        stored = [prefix for prefix in stored if prefix[1] >= self._fewest]
        for prefix in (*found, *stored):
            since, until = self._kept.get(prefix[0], (inf, -inf))
            self._kept[prefix[0]] = min(since, end) if until >= start else end, max(until, end + self._lifetime)
        read, longest = (max((tokens for _, tokens in some), default=0) for some in (found, stored))
        return round(read), round(max(0, longest - read)) if self._marker else 0

    def _prefixes(self, schema: str, texts: list[str]) -> Iterator[Prefix]:
        digest, tokens = hash(schema), self._tokens_in(schema)
        for text in texts:
            digest, tokens = hash((digest, text)), tokens + self._tokens_in(text)
            yield digest, tokens

    def _holds(self, prefix: Prefix, now: float) -> bool:
        since, until = self._kept.get(prefix[0], (inf, inf))
        return since <= now <= until
