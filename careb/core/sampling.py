"""Random answers that fit a schema. Stored runs rest on the order of these draws."""

import random
import re
import string
from collections.abc import Mapping, Sequence
from datetime import timedelta
from fractions import Fraction
from math import ceil, floor, fsum, inf
from typing import Any
from uuid import UUID

from rstr import Rstr

from careb.core.answer_types import TIME_FORMATS, Schema, matches, read_time, time_step, write_time
from careb.core.errors import InputError

_DRAWS_PER_ITEM = 50
_DRAWS_PER_PATTERN = 300
_YEAR = timedelta(days=365)
# By format: where random values start, and how far they range, when the field does not say.
_TIME_RANGES = {
    "date": ("2020-01-01", _YEAR),
    "local-time": ("00:00:00", timedelta(days=1, seconds=-1)),
    "local-date-time": ("2020-01-01T00:00:00", _YEAR),
    "date-time": ("2020-01-01T00:00:00Z", _YEAR),
    "duration": ("PT0S", timedelta(days=1)),
}


def sample(schema: Schema, rng: random.Random) -> Any:
    """A uniformly random answer that fits. Text is nonsense words."""
    if "anyOf" in schema:
        return sample(rng.choice(schema["anyOf"]), rng)
    if "enum" in schema:
        return rng.choice(schema["enum"])
    match schema["type"]:
        case "integer" | "number":
            return _multiple(schema, rng) if "multipleOf" in schema else _number(schema, rng)
        case "object":
            return _object(schema, rng)
        case "array":
            return _list(schema, rng)
        case "boolean":
            return rng.random() < 0.5
        case "string" if "format" in schema:
            return _time(schema, rng) if schema["format"] in TIME_FORMATS else _address(schema["format"], rng)
        case "string":
            return _matching(schema, rng) if "pattern" in schema else _words(schema, rng)
    return None


def apportion(weights: Mapping[str, float], total: int) -> dict[str, int]:
    """Divide the total in proportion to the weights, or evenly if all are zero. The largest remainders round up."""
    whole = fsum(weights.values())
    exact = {key: total * weight / whole if whole else total / len(weights) for key, weight in weights.items()}
    parts = {key: int(value) for key, value in exact.items()}
    # Rounded, so that the last bits of a float do not choose among equal remainders.
    by_remainder = sorted(exact, key=lambda key: round(parts[key] - exact[key], 9))
    for key in by_remainder[: total - sum(parts.values())]:
        parts[key] += 1
    return parts


def _object(schema: Schema, rng: random.Random) -> dict[str, Any] | list[Any]:
    fields = schema["properties"]
    drawn = {key: sample(field, rng) for key, field in fields.items()}
    if "positional" in schema:
        return list(drawn.values())
    return apportion(drawn, schema["total"]) if "total" in schema else drawn


def _list(schema: Schema, rng: random.Random) -> list[Any]:
    least = schema.get("minItems", 0)
    size = rng.randint(least, schema.get("maxItems", least + 3))
    if not schema.get("uniqueItems"):
        return [sample(schema["items"], rng) for _ in range(size)]
    items: list[Any] = []
    for _ in range(size * _DRAWS_PER_ITEM):
        if len(items) < size and (item := sample(schema["items"], rng)) not in items:
            items.append(item)
    return items


def _number(schema: Schema, rng: random.Random) -> float:
    low = schema["minimum"] if "minimum" in schema else min(0, schema.get("maximum", 10) - 10)
    high = schema.get("maximum", low + 10)
    if schema["type"] == "number":
        return rng.uniform(low, high)
    return int(low) + rng.randrange(int(high) - int(low) + 1)  # The draw of randint, in half the time.


def _multiple(schema: Schema, rng: random.Random) -> float:
    step = Fraction(str(schema["multipleOf"]))  # In floats, 3 * 0.1 is not 0.3.
    low, high = (Fraction(str(schema.get(key, 0))) / step for key in ("minimum", "maximum"))
    if "maximum" not in schema:
        high = low + 10
    elif "minimum" not in schema:
        low = min(low, high - 10)
    value = rng.randint(ceil(low), floor(high)) * step
    return int(value) if schema["type"] == "integer" else float(value)


def _words(schema: Schema, rng: random.Random) -> str:
    letters = "".join(rng.choices(string.ascii_lowercase, k=4 * rng.randint(1, 8)))
    text = " ".join([letters[start : start + 4] for start in range(0, len(letters), 4)])
    return text.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]


def _address(form: str, rng: random.Random) -> str:
    """From the ranges that are kept for examples."""
    number = rng.randrange(1, 255)
    return {
        "uuid": str(UUID(int=rng.getrandbits(128), version=4)),
        "uri": f"https://example.com/{number}",
        "email": f"{number}@example.com",
        "ipv4": f"192.0.2.{number}",
        "ipv6": f"2001:db8::{number}",
    }[form]


def _time(schema: Schema, rng: random.Random) -> str:
    form = schema["format"]
    start, span = _TIME_RANGES[form]
    low, high = (read_time(schema.get(key, start), form) for key in ("formatMinimum", "formatMaximum"))
    if "formatMaximum" not in schema:
        high = (read_time(start, form) if form == "local-time" else low) + span
    elif "formatMinimum" not in schema and high < low:
        low = high - span
    step = time_step(form)
    return write_time(low + rng.randint(0, (high - low) // step) * step, form)


def _matching(schema: Schema, rng: random.Random) -> str:
    """Text that matches the schema's pattern and has its length."""
    pattern, shortest = schema["pattern"], schema.get("minLength", 0)
    draws = _PatternRandom(rng.getrandbits(64))
    maker = Rstr(draws)
    for attempt in range(_DRAWS_PER_PATTERN):
        draws.extra_repeats = (shortest + 8, 2, 0, 2 * shortest)[attempt % 4]
        try:
            text = maker.xeger(pattern).ljust(shortest, "x")  # An open-ended pattern may allow the padding.
        except (re.error, LookupError, ValueError):
            break
        if len(text) <= schema.get("maxLength", inf) and matches(text, pattern):
            return text
    raise InputError(f"No random text was found for the pattern {pattern!r}. Simplify it.")


class _PatternRandom(random.Random):
    """Left alone, rstr draws from a set, whose order differs between processes, and repeats a `+` up to 100 times."""

    extra_repeats = 0

    def choice(self, seq: Any) -> Any:
        items: Sequence[Any] = seq
        if isinstance(items[0], str):
            items = sorted(item for item in items if item.isprintable()) or sorted(items)
        return super().choice(items)

    def randint(self, a: int, b: int) -> int:
        return super().randint(a, max(a, min(b, a + self.extra_repeats)))
