"""Plain data as readable text, for prompts and for people. Free text is always quoted."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

_WORD = re.compile(r"[\w.-]+")
# Control characters drive terminals, and the line and direction marks can make text pose as something else.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@lru_cache(maxsize=4096)  # One utterance appears in every prompt of every witness.
def quoted(text: str) -> str:
    """On one line and in quotes, so that it cannot pass for the text around it."""
    return printable(json.dumps(text, ensure_ascii=False))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def inline(value: Any) -> str:
    match value:
        case str():
            return value if _WORD.fullmatch(value) else quoted(value)
        case None:
            return "none"
        case bool():
            return "yes" if value else "no"
        case int():
            return str(value)
        case float():
            return f"{round(value, 2) + 0.0:.2f}".rstrip("0").rstrip(".")
        case dict() | Mapping():
            return ", ".join([f"{_label(key)} {_nested(item)}" for key, item in value.items()]) or "none"
        case list() | tuple():
            return ", ".join(map(_nested, value)) or "none"
        case set() | frozenset():
            return inline(sorted(value))
    return str(value)


def outline(data: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A line for each entry; an entry that holds further tables gets an indented line for each."""
    for key, value in data.items():
        if isinstance(value, dict) and any(isinstance(item, dict) or " " in str(item) for item in value.values()):
            yield f"{indent}{_label(key)}:"
            yield from (f"{indent}  {_label(name)}: {inline(item)}" for name, item in value.items())
        elif isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
            yield f"{indent}{_label(key)}:"
            yield from (f"{indent}  - {inline(item)}" for item in value)
        else:
            yield f"{indent}{_label(key)}: {inline(value)}"


def _label(key: object) -> str:
    text = str(key)
    return text if text.isprintable() else quoted(text)


def _nested(value: Any) -> str:
    return f"({inline(value)})" if value and isinstance(value, (dict, list, tuple)) else inline(value)
