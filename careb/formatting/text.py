"""Plain data as readable text, for prompts and for people. Free text is always quoted."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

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


class Share(float):
    """A fraction for code, which is written as a percentage."""


class Words(NamedTuple):
    """What is written for missing values, for true and false, and for the keys of a table."""

    none: str = "none"
    yes: str = "yes"
    no: str = "no"
    labels: Mapping[str, str] = {}


_ENGLISH = Words()


def inline(value: Any, words: Words = _ENGLISH) -> str:
    """A value on one line."""
    if write := _WRITERS.get(type(value)):
        return write(value)
    match value:
        case dict() | Mapping():
            entries = [f"{_label(key, words)} {_nested(item, words)}" for key, item in value.items()]
            return ", ".join(entries) or words.none
        case list() | tuple():
            return ", ".join([_nested(item, words) for item in value]) or words.none
        case set() | frozenset():
            return inline(sorted(value), words)
        case None:
            return words.none
        case bool():
            return words.yes if value else words.no
    return next((write for kind, write in _WRITERS.items() if isinstance(value, kind)), str)(value)


def outline(data: Mapping[str, Any], words: Words = _ENGLISH) -> Iterator[str]:
    """A line for each entry; an entry that holds further tables gets an indented line for each."""
    for key, value in data.items():
        if isinstance(value, dict) and _needs_lines(value):
            yield f"{_label(key, words)}:"
            for name, item in value.items():
                yield f"  {_label(name, words)}: {inline(item, words)}"
        elif isinstance(value, (list, tuple)) and any(isinstance(item, dict) for item in value):
            yield f"{_label(key, words)}:"
            yield from (f"  - {inline(item, words)}" for item in value)
        else:
            yield f"{_label(key, words)}: {inline(value, words)}"


def _needs_lines(table: dict[Any, Any]) -> bool:
    if _NUMBERS.issuperset(map(type, table.values())):  # Most tables are of numbers, which are slow to write out.
        return False
    return any(isinstance(item, dict) or " " in str(item) for item in table.values())


def _label(key: object, words: Words) -> str:
    text = str(key)
    text = words.labels.get(text, text)
    return text if text.isprintable() else quoted(text)


def _nested(value: Any, words: Words) -> str:
    if write := _WRITERS.get(type(value)):
        return write(value)
    text = inline(value, words)
    return f"({text})" if value and isinstance(value, (dict, list, tuple)) else text


@lru_cache(maxsize=4096, typed=True)  # The same skills and plans appear in prompt after prompt.
def _decimal(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}".rstrip("0").rstrip(".")


def _word(text: str) -> str:
    return text if _WORD.fullmatch(text) else quoted(text)


_NUMBERS = frozenset((Share, float, int))
_WRITERS: dict[type, Callable[[Any], str]] = {Share: "{:.0%}".format, float: _decimal, int: str, str: _word}
