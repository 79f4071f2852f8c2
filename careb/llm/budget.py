"""What one command may spend and how fast, what tokens cost, and how many a text is likely to have."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple, TypedDict

from pydantic import Field

from careb.core.errors import InputError, Paused
from careb.core.model import Model
from careb.core.schema import Schema
from careb.core.settings import Settings
from careb.formatting.text import count
from careb.llm.providers import address_of, host_of, is_local, provider_name, service_of, tier_of

DEFAULT_LIMIT = 512
STATED_CHARGE = "the provider's own statement"
_NAMES_IN_PRICE_TABLE = {"azure_openai": "azure", "azure_ai": "azure"}
_STANDARD_TIERS = ("standard", "standard_only", "default", "auto", "scale", "on_demand")
_CHECKED = re.compile(r"(?:checked|verified)[^;]{0,120}?(\d{4}-\d\d-\d\d)", re.IGNORECASE)
_PIECE = re.compile(r"[A-Za-z]{1,8}|[!-/:-@\[-`{-~]{1,2}|[^ ]")
_TOKENS_PER_PIECE = 1.04  # Between the counts of GPT-2's, SmolLM2's and Granite's tokenizers on the built-in prompts.
_UNSEEN = 600  # Providers add text of their own, most of all to explain a schema or a tool.


class Limits(Settings):
    """They hold for one command or call, so the same command goes on from where they stopped it."""

    concurrency: int = Field(default=24, ge=1, le=1024)
    max_calls: int | None = Field(default=None, ge=0)
    max_cost: float | None = Field(default=None, ge=0)
    rpm: float | None = Field(default=None, gt=0)
    attempts: int = Field(default=3, ge=1, le=100)
    """Replies read for one question before giving up on it."""
    retries: int | None = Field(default=None, ge=0, le=100)
    """Further tries after a rate limit, a server error, a timeout or a dropped connection. None suits the tier."""
    timeout: float | None = Field(default=None, gt=0, le=86_400)
    """Seconds for one request. None suits the tier."""
    fallback: Literal["rules", "default"] | None = None


class LimitArguments(TypedDict, total=False):
    concurrency: int
    max_calls: int | None
    max_cost: float | None
    rpm: float | None
    attempts: int
    retries: int | None
    timeout: float | None
    fallback: Literal["rules", "default"] | None


class Spent(Paused):
    """No further call may be booked. Those already booked go ahead."""


class Budget:
    """Shared by every thread, and by every run of a study."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.slots = threading.Semaphore(limits.concurrency)
        self._lock = threading.Lock()
        self.totals = {"calls": 0.0, "cost": 0.0, "next_call": 0.0}
        self._open = 0
        self._settled = threading.Condition()

    @contextmanager
    def ledger(self) -> Iterator[dict[str, float]]:
        with self._lock:
            yield self.totals

    def reserve(self, cost: float) -> float:
        """Book one call at its highest cost, and return the seconds to wait before making it.

        Calls cost far less than is booked for them, so one that does not fit first waits for those in flight.
        """
        if not cost:
            return self._book(cost)
        with self._settled:
            while True:
                try:
                    seconds = self._book(cost)
                except Spent:
                    if not self._open:
                        raise
                    self._settled.wait()
                else:
                    self._open += 1
                    return seconds

    def _book(self, cost: float) -> float:
        limits = self.limits
        with self.ledger() as totals:
            if limits.max_calls is not None and totals["calls"] >= limits.max_calls:
                raise Spent(f"The budget of {count(limits.max_calls, 'call')} is spent.")
            if limits.max_cost is not None and totals["cost"] + cost > limits.max_cost:
                raise Spent(f"One more call could take the cost past ${limits.max_cost:g}.")
            totals["calls"] += 1
            totals["cost"] += cost
            now = time.time()
            start = max(now, totals["next_call"])
            if limits.rpm:
                totals["next_call"] = start + 60 / limits.rpm
            return start - now

    def settle(self, reserved: float, cost: float) -> None:
        """Every booking is settled, whatever became of its call."""
        try:
            if cost != reserved:
                with self.ledger() as totals:
                    totals["cost"] += cost - reserved
        finally:
            if reserved:
                with self._settled:
                    self._open -= 1
                    self._settled.notify_all()

    def hold(self, seconds: float) -> None:
        """A server that says "not before" means it for every caller."""
        with self.ledger() as totals:
            totals["next_call"] = max(totals["next_call"], time.time() + seconds)


class Tokens(NamedTuple):
    input: int
    """Cached tokens included."""
    output: int
    """Reasoning tokens included, as providers bill them."""
    reasoning: int | None = None
    cached: int | None = None
    cache_written: int = 0


class Price(NamedTuple):
    source: str
    cost: Callable[[Tokens, float], float]
    """US dollars for these tokens at this timestamp, since some prices depend on the day or the hour."""


def price_of(model: Model, tier: str | None = None) -> Price | None:
    """The user's price, or else that of the table which genai-prices ships, on the model's own tier or on `tier`.

    None if it is unknown, or the model has no such tier. The user's price is what they pay, whatever the tier.
    """
    if (given := model.price) is not None:
        return Price("given", lambda tokens, when: (tokens.input * given[0] + tokens.output * given[1]) / 1e6)
    if (entry := _entry_of(model)) is None:
        return None
    provider, listed = entry
    tier = tier or tier_of(model) or "standard"
    # An unknown server may take the name of a tier, and bill as ever.
    factors = service_of(model).tiers if host_of(model) else {}
    factor = 1 if tier in _STANDARD_TIERS else factors.get(tier)
    if tier in _tiers_in(provider, listed):
        context, factor = {"service_tier": tier}, 1
    elif factor is None or _lacks_tier(model, tier):
        return None
    else:
        context = None

    def cost(tokens: Tokens, when: float) -> float:
        from genai_prices import Usage

        cached = min(tokens.cached or 0, tokens.input)  # The table refuses counts that do not add up.
        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=cached,
            cache_write_tokens=min(tokens.cache_written, tokens.input - cached),
        )
        moment = datetime.fromtimestamp(when, UTC)
        found = listed.calc_price(usage, provider, genai_request_timestamp=moment, price_context=context)
        return factor * float(found.total_price)

    return Price(_price_table_name() + ("" if tier in _STANDARD_TIERS else f", {tier} tier"), cost)


def check_listed_tier(model: Model) -> None:
    if model.tier and model.price is None and _lacks_tier(model, model.tier):
        raise InputError(
            f"{model.name} has no {model.tier} tier, by {_price_table_name()}. "
            "Choose another model or tier. If it has gained one since, give its price with --price."
        )


def _lacks_tier(model: Model, tier: str) -> bool:
    """The table lists the tiers of all OpenAI's models and of a few others. A reseller has only those of the maker."""
    if tier in _STANDARD_TIERS or (entry := _entry_of(model)) is None:
        return False
    maker, name = host_of(model), model.name.partition(":")[2].lower()
    if maker == "openrouter":
        maker, _, name = name.partition("/")
        if maker != "openai":
            return not name.startswith("gemini")
    if maker in ("openai", "azure_openai"):
        own = _entry("openai", None, name)
        return own is None or tier not in _tiers_in(*own)
    tiers = _tiers_in(*entry)
    return bool(tiers) and tier not in tiers


def _tiers_in(provider: Any, listed: Any) -> list[str]:
    """An entry that one provider borrows from another, as Azure does, keeps only its standard prices."""
    variants = listed.price_variants if any(listed is own for own in provider.models) else None
    return [variant.when["service_tier"] for variant in variants or () if "service_tier" in variant.when]


def _entry_of(model: Model) -> tuple[Any, Any] | None:
    # A name says nothing of the price at a server that the table does not know, such as a local one.
    if model.chat is not None or is_local(model):
        return None
    return _entry(provider_name(model), address_of(model), model.name.partition(":")[2].lower())


@lru_cache
def _entry(provider_id: str, address: str | None, name: str) -> tuple[Any, Any] | None:
    """The table's provider and model."""
    from genai_prices import data_snapshot  # Here, since its table is large. Nothing is fetched.

    table, provider_id = data_snapshot.get_snapshot(), _NAMES_IN_PRICE_TABLE.get(provider_id, provider_id)
    try:
        provider = table.find_provider(None, None if address else provider_id, address)
    except LookupError:
        return None
    listed = provider.find_model(name, all_providers=table.providers)
    return (provider, listed) if listed else None


@cache
def _price_table_name() -> str:
    """The table carries no date but those on which its entries were checked."""
    from genai_prices import __version__, data_snapshot

    providers = data_snapshot.get_snapshot().providers
    comments = [model.price_comments or "" for provider in providers for model in provider.models]
    dates = [date for comment in comments for date in _CHECKED.findall(comment)]
    return f"genai-prices {__version__}" + (f", last checked {max(dates)}" if dates else "")


def estimate_tokens(text: str) -> int:
    """Prompts here are dense with numbers and names, which run to about three bytes a token."""
    return len(text.encode(errors="replace")) // 3 + 1


def likely_tokens(text: str) -> float:
    """A closer and slower guess, by words, digits and marks."""
    return len(_PIECE.findall(text)) * _TOKENS_PER_PIECE


def most_input(messages: Iterable[tuple[str, str]], schema: Schema | None) -> int:
    """A bound that holds for any tokenizer, since no token is shorter than a byte."""
    texts = [text for _, text in messages] + ([json.dumps(schema, ensure_ascii=False)] if schema else [])
    return sum(len(text.encode(errors="replace")) for text in texts) + _UNSEEN


def limit_for(schema: Schema) -> int:
    """The default limit, raised where the longest valid answer would not fit it."""
    return max(DEFAULT_LIMIT, _longest(schema))


def _longest(schema: Schema) -> int:
    if "anyOf" in schema:
        return max(map(_longest, schema["anyOf"]))
    if "enum" in schema:
        return max((estimate_tokens(str(choice)) for choice in schema["enum"]), default=0) + 2
    match schema["type"]:
        case "object":  # Four tokens a key allow for quotes, a colon, a comma and indentation.
            tokens, last, longest = 2, None, 0
            for key, value in schema["properties"].items():
                if value is not last:  # All keys of a map share one schema.
                    last, longest = value, _longest(value)
                tokens += estimate_tokens(key) + 4 + longest
            return tokens
        case "array":
            return 2 + int(schema.get("maxItems", 5)) * (_longest(schema["items"]) + 2)
        case "string":
            return 2 + int(schema.get("maxLength", 600)) // 2
    return 3
