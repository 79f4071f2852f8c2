"""Reads a model's reply: generous about its form, and never guessing at its meaning."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from math import isfinite
from typing import Any

from careb.core.schema import Schema

MAX_CHARACTERS = 500_000
MAX_NESTING = 50
_CUT_OFF = ("length", "max_tokens", "model_context_window_exceeded")
_REFUSED = ("refusal", "content_filter", "safety")
_OPENS_THOUGHT = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_CLOSES_THOUGHT = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_OPENS_OBJECT = re.compile(r"""\{\s*(?:["']|\w+\s*:)""")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|["'{}\[\]]""", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})")
_CONSTANTS = {"true": True, "false": False, "null": None}


class Unreadable(Exception):
    """Its text tells the model what to put right."""


def read(text: str, finish: str, schema: Schema) -> tuple[Any, bool]:
    """The answer in a reply, made to fit the schema, and whether that took any repair."""
    if finish.lower() in _CUT_OFF:
        raise Unreadable("it was cut off at the token limit")
    if finish.lower() in _REFUSED:
        raise Unreadable("it was a refusal")
    if not text.strip():
        raise Unreadable("it was empty")
    if len(text) > MAX_CHARACTERS:
        raise Unreadable(f"it was longer than {MAX_CHARACTERS:,} characters")
    try:
        whole = json.loads(text, object_pairs_hook=_first_wins)
    except (ValueError, RecursionError):
        whole = None
    objects = [whole] if isinstance(whole, dict) else list(_objects(_after_thoughts(text)))
    wanted = {_folded(key) for key in schema["properties"]}
    # Objects that share no key with the answer are asides, such as an echo of the schema.
    candidates = [found for found in objects if wanted & set(map(_folded, found))] or objects
    if not candidates:
        raise Unreadable("it held no JSON object")
    first, *rest = [conform(candidate, schema) for candidate in candidates]
    if any(answer != first for answer in rest):
        raise Unreadable("it held more than one answer")
    return first, json.dumps(first, sort_keys=True) != json.dumps(whole, sort_keys=True)


def conform(value: Any, schema: Schema, path: str = "the answer") -> Any:
    """The value as the schema wants it, or `Unreadable`."""
    if "anyOf" in schema:
        return _either(value, schema["anyOf"], path)
    if "enum" in schema:
        return _choice(value, schema["enum"], path)
    match schema["type"], value:
        case "object", dict():
            return _object(value, schema["properties"], path)
        case "array", list() | tuple():
            _within(len(value), schema.get("minItems"), schema.get("maxItems"), f"the number of items in {path}")
            return [conform(item, schema["items"], f"an item of {path}") for item in value]
        case "string", str():
            _within(len(value), schema.get("minLength"), schema.get("maxLength"), f"the length of {path}")
            return value.encode(errors="replace").decode()  # Half a surrogate pair cannot be stored.
        case "integer" | "number", _:
            return _number(value, schema, path)
        case ("boolean", bool()) | ("null", None):
            return value
        case "boolean", str() if _folded(value) in ("true", "false"):
            return _folded(value) == "true"
    raise Unreadable(f"{path} should be of type {schema['type']}")


def _after_thoughts(text: str) -> str:
    """What follows the model's thinking. Tags inside the strings of an object are only text."""
    start = position = 0
    thinking = False
    mark = re.compile(f"({_OPENS_THOUGHT.pattern})|({_CLOSES_THOUGHT.pattern})|{_OPENS_OBJECT.pattern}", re.IGNORECASE)
    while found := (_CLOSES_THOUGHT if thinking else mark).search(text, position):
        position = found.end()
        if thinking or found[2]:
            start, thinking = position, False
        elif found[1]:
            thinking = True
        elif end := _end_of_object(text, found.start()):
            position = end
        else:  # A draft that never closes: only a closing tag can follow it with an answer.
            closing = _CLOSES_THOUGHT.search(text, position)
            position = closing.start() if closing else len(text)
    if thinking:
        raise Unreadable("it ended while still thinking")
    return text[start:]


def _objects(text: str) -> Iterator[dict[str, Any]]:
    position = 0
    while opening := _OPENS_OBJECT.search(text, position):
        end = _end_of_object(text, opening.start())
        if end is None:
            raise Unreadable("its JSON object was not closed")
        yield _parsed(text[opening.start() : end])
        position = end


def _end_of_object(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] in "\"'":
            return None
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth > MAX_NESTING:
            raise Unreadable(f"it nested more than {MAX_NESTING} levels deep")
        if depth == 0:
            return token.end()
    return None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_first_wins, strict=False)
    except ValueError:
        pass
    try:  # Python's grammar covers single quotes, bare keys and trailing commas. Nothing is evaluated.
        with warnings.catch_warnings(action="ignore"):
            value = _literal(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        value = None
    if not isinstance(value, dict):
        raise Unreadable("it was not valid JSON")
    return value


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Dict():
            keys = [key.id if isinstance(key, ast.Name) else str(_literal(key)) for key in node.keys]
            return _first_wins(zip(keys, map(_literal, node.values), strict=True))
        case ast.List() | ast.Tuple():
            return [_literal(item) for item in node.elts]
        case ast.Name() if node.id in _CONSTANTS:
            return _CONSTANTS[node.id]
        case ast.Constant(value=str() as text):  # JSON writes a character beyond 16 bits as two escapes.
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError


def _first_wins(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in pairs:
        kept.setdefault(key, value)
    return kept


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _object(value: dict[str, Any], properties: Schema, path: str) -> dict[str, Any]:
    loose = _first_wins((_folded(key), item) for key, item in value.items() if key not in properties)
    answer = {}
    for key, schema in properties.items():
        twins = key not in value and sum(_folded(other) == _folded(key) for other in properties) > 1
        if key not in value and (twins or _folded(key) not in loose):
            raise Unreadable(f'{path} lacks the key "{key}"')
        answer[key] = conform(value[key] if key in value else loose[_folded(key)], schema, f'"{key}"')
    return answer


def _either(value: Any, branches: list[Schema], path: str) -> Any:
    problems = []
    for branch in branches:
        try:
            return conform(value, branch, path)
        except Unreadable as problem:
            problems.append(problem)
    if {"type": "null"} in branches and isinstance(value, str) and _folded(value) in ("", "null", "none"):
        return None
    raise problems[0]


def _choice(value: Any, choices: list[Any], path: str) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    matches = [choice for choice in choices if choice == value and type(choice) is type(value)]
    if not matches and isinstance(value, str | int) and not isinstance(value, bool):
        matches = [choice for choice in choices if _folded(str(choice)) == _folded(str(value))]
    if len(matches) != 1:
        raise Unreadable(f"{path} should be exactly one of {json.dumps(choices, ensure_ascii=False)[:300]}")
    return matches[0]


def _number(value: Any, schema: Schema, path: str) -> int | float:
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = float(value) if "." in value else int(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e300 or not isfinite(value):
        raise Unreadable(f"{path} should be a number")
    if schema["type"] == "integer":
        if value != int(value):
            raise Unreadable(f"{path} should be a whole number")
        value = int(value)
    _within(value, schema.get("minimum"), schema.get("maximum"), path)
    number: int | float = value
    return number


def _within(value: float, low: float | None, high: float | None, what: str) -> None:
    if low is not None and value < low:
        raise Unreadable(f"{what} is {value}, and should be at least {low}")
    if high is not None and value > high:
        raise Unreadable(f"{what} is {value}, and should be at most {high}")
