"""Reads a model's reply: generous about its form, and never guessing at its meaning.

It finds the JSON object, respells its values as the schema has them, and validates it. No repair changes what was
said: a reply that could fit only by being filled in, shortened or rescaled is refused.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.answer_types import from_json, has_format, is_in_range, matches
from careb.core.schema import Schema, is_multiple
from careb.core.templates import Phrase
from careb.llm.wordings import DEFAULT

MAX_CHARACTERS = 500_000
_MAX_NESTING = 50
CUT_OFF = ("length", "max_tokens", "model_context_window_exceeded")
_REFUSED = ("refusal", "content_filter", "safety")

_Path = tuple[str | int, ...]
"""The keys and the items' numbers that lead to a part of the answer. Only a problem puts them into words."""
_CONTRADICTED = object()
"""Stands for a key that was given different values. That matters only if the answer has the key."""


class Unreadable(Exception):
    """A reply cannot be used. Its `phrase` tells the model what to put right."""

    def __init__(self, problem: str, /, **values: Any) -> None:
        self.phrase = Phrase(f"frame.problem.{problem}", values)

    def __str__(self) -> str:
        return DEFAULT.fill_phrase(self.phrase)


class Parsed(NamedTuple):
    answer: BaseModel
    repaired: bool
    """Whether its form was mended."""


@dataclass(slots=True)
class _Repairs:
    count: int = 0
    by_code: bool = False
    """Code may leave a field to its default. For a model, the default would be an answer that it never gave."""
    weights: bool = False
    """Whether numbers with a total may have any sum but zero."""


def parse_reply(text: str, finish: str, answer: type[BaseModel], schema: Schema) -> Parsed:
    """The answer in a reply. Raises `Unreadable`, or the `ValidationError` of the answer's own validators."""
    if finish.lower() in CUT_OFF:
        raise Unreadable("cut_off")
    if finish.lower() in _REFUSED:
        raise Unreadable("refusal")
    if finish == "failed_generation" and text.strip():
        raise Unreadable("not_json")
    if not text.strip():
        raise Unreadable("empty")
    if len(text) > MAX_CHARACTERS:
        raise Unreadable("too_long", most=f"{MAX_CHARACTERS:,}")
    repairs = _Repairs()
    fields, *others = [_conform(found, schema, (), repairs) for found in _candidates(text, schema, repairs)]
    if any(other != fields for other in others):
        raise Unreadable("several")
    return Parsed(from_json(answer, fields), repairs.count > 0)


def conform(value: Any, schema: Schema, weights: bool) -> Any:
    """An answer that code gave, as the schema wants it, or `Unreadable`."""
    return _conform(value, schema, (), _Repairs(by_code=True, weights=weights))


# Finding the object. json_repair would guess: it reads `4 or 5` as 4, and takes the last of two values for a key.

_THOUGHT = "(?:think|thinking|reasoning)"
_CLOSES_THOUGHT = re.compile(f"</{_THOUGHT}>", re.IGNORECASE)
_LINE_CLOSES_THOUGHT = re.compile(rf"^[ \t]*+</{_THOUGHT}>", re.IGNORECASE | re.MULTILINE)
_OPENS_OBJECT = re.compile(r"""\{\s*+(?:["']|\w++\s*+:)""")
_MARK = re.compile(f"(<{_THOUGHT}>)|(</{_THOUGHT}>)|{_OPENS_OBJECT.pattern}", re.IGNORECASE)
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_TOKEN = re.compile(_STRING + r"""|["'{}\[\]]""", re.DOTALL)
_LOOSE = re.compile(rf"(?P<string>{_STRING})|(?P<word>\w++)(?P<colon>\s*+:)?|,(?=\s*+[}}\]])", re.DOTALL)
_ESCAPE = re.compile(r'\\(?:x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5}|U0010[0-9a-fA-F]{4}|.)|"', re.DOTALL)
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}


def _candidates(text: str, schema: Schema, repairs: _Repairs) -> list[dict[str, Any]]:
    """The objects in a reply that may be its answer. There is at least one."""
    try:
        if isinstance(whole := _DECODER.decode(text), dict):
            return [whole]
    except (ValueError, RecursionError):
        pass
    repairs.count += 1
    objects = list(_objects(_after_thoughts(text)))
    if not objects:
        raise Unreadable("no_object")
    # Objects that share no key with the answer are asides, such as an echo of the schema.
    wanted = set(map(_folded, schema["properties"]))
    return [found for found in objects if wanted & set(map(_folded, found))] or objects


def _after_thoughts(text: str) -> str:
    """What follows the model's thinking. Tags inside the strings of an object are only text."""
    # A JSON string holds no line break, so a tag that starts a line is a real one, whatever drafts precede it.
    start = position = max((found.end() for found in _LINE_CLOSES_THOUGHT.finditer(text)), default=0)
    thinking = False
    while found := (_CLOSES_THOUGHT if thinking else _MARK).search(text, position):
        position = found.end()
        if thinking or found[2]:
            start, thinking = position, False
        elif found[1]:
            thinking = True
        elif end := _end_of_object(text, found.start()):
            position = end
        else:  # Cut off: any later tag may be inside one of its strings.
            break
    if thinking:
        raise Unreadable("thinking")
    return text[start:]


def _objects(text: str) -> Iterator[dict[str, Any]]:
    position = 0
    while opening := _OPENS_OBJECT.search(text, position):
        end = _end_of_object(text, opening.start())
        if end is None:
            raise Unreadable("not_closed")
        yield _parsed(text[opening.start() : end])
        position = end


def _end_of_object(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] in "\"'":
            return None
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth > _MAX_NESTING:
            raise Unreadable("too_deep", most=_MAX_NESTING)
        if depth == 0:
            return token.end()
    return None


def _parsed(text: str) -> Any:
    try:
        return json.loads(_LOOSE.sub(_as_json, text), object_pairs_hook=_merged, strict=False)
    except ValueError:
        raise Unreadable("not_json") from None


def _as_json(token: re.Match[str]) -> str:
    """Respells single quotes, bare keys, Python's constants and trailing commas."""
    if token["string"]:
        return f'"{_ESCAPE.sub(_as_json_escape, token["string"][1:-1])}"'
    if token["colon"]:
        return f'"{token["word"]}":'
    return _CONSTANTS.get(token["word"], token["word"] or "")


def _as_json_escape(escape: re.Match[str]) -> str:
    if len(escape[0]) > 2:
        return json.dumps(chr(int(escape[0][2:], 16)))[1:-1]
    return {'"': r"\"", r"\'": "'"}.get(escape[0], escape[0])


def _merged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object from its keys and values, among which a key may come twice."""
    if len(kept := dict(pairs)) == len(pairs):
        return kept
    kept.clear()
    for key, value in pairs:
        first = kept.setdefault(key, value)
        if first is not value and (first != value or isinstance(first, bool) != isinstance(value, bool)):
            kept[key] = _CONTRADICTED
    return kept


_DECODER = json.JSONDecoder(object_pairs_hook=_merged)


# Fitting values to the schema

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})")
_HUGE = 10**300
_MAX_LAYERS = 8
_TYPED = str.maketrans("‘’ʼ“”‐–−", "'''\"\"---")
"""A word processor's quotation marks and dashes, as a keyboard has them."""
_PAIRS = ("**", "__", "``", '""', "''", "«»", "「」", "()", "[]")
# A dash needs a space after it, or it would be a minus sign. "1. 5" may be a number, and "B. Li" a name.
_MARKER = re.compile(
    r"\(([a-z]|\d\d?)\)\s*|\[([a-z]|\d\d?)\]\s*|([a-z](?=[):])|\d\d?(?![.:]\s+\d))[.):]\s+|[*•]\s+|-\s+(?!\d)", re.ASCII
)


def _conform(value: Any, schema: Schema, path: _Path, repairs: _Repairs) -> Any:
    if value is _CONTRADICTED:
        raise Unreadable("several")
    if "anyOf" in schema:
        return _union(value, schema["anyOf"], path, repairs)
    if "enum" in schema:
        return _choice(value, schema["enum"], path, repairs)
    match schema["type"]:
        case "integer" | "number":
            return _number(value, schema, path, repairs)
        case "string" if isinstance(value, str):
            return _text(value, schema, path, repairs)
        case "object" if "positional" in schema and isinstance(value, dict | list):
            return _tuple(value, schema, path, repairs)
        case "object" if "row" in schema and isinstance(value, list):
            return _object(_by_place(value, schema, path), schema, path, repairs)
        case "object" if isinstance(value, dict):
            return _object(value, schema, path, repairs)
        case "array" if isinstance(value, list | tuple):
            return _list(value, schema, path, repairs)
        case "boolean" if isinstance(value, bool):
            return value
        case "boolean" if isinstance(value, str) and _folded(value) in ("true", "false"):
            repairs.count += 1
            return _folded(value) == "true"
        case "null" if value is None:
            return None
    raise Unreadable("type", part=_part(path), type=schema["type"])


def _union(value: Any, branches: list[Schema], path: _Path, repairs: _Repairs) -> Any:
    """By the branch that needs the fewest repairs."""
    fits, problems = [], []
    for branch in _meant(value, branches, path) if isinstance(value, dict) else branches:
        trial = _Repairs(0, repairs.by_code, repairs.weights)
        try:
            fits.append((_conform(value, branch, path, trial), trial))
        except Unreadable as problem:
            problems.append(problem)
    if not fits:
        if {"type": "null"} in branches and isinstance(value, str) and _folded(value) in ("", "null", "none"):
            repairs.count += 1
            return None
        raise problems[0]
    best, trial = min(fits, key=lambda fit: fit[1].count)
    if isinstance(best, dict) and any(isinstance(fit, dict) and fit.keys() - best.keys() for fit, _ in fits):
        raise Unreadable("mixed", part=_part(path))
    repairs.count += trial.count
    return best


def _meant(value: dict[str, Any], branches: list[Schema], path: _Path) -> list[Schema]:
    """The objects that its tags allow and that know most of its keys. A faulty reply must not pass for another."""
    objects = [branch for branch in branches if "properties" in branch]
    if len(objects) < 2:
        return objects or branches
    given = _merged([(_folded(key), item) for key, item in value.items()])
    for key in objects[0]["properties"]:
        tags = [branch["properties"].get(key, {}).get("enum") for branch in objects]
        if all(tags) and _folded(key) in given:
            every = list(dict.fromkeys(tag for some in tags for tag in some))
            tag = _choice(given[_folded(key)], every, (*path, key), _Repairs())
            objects = [branch for branch, some in zip(objects, tags, strict=True) if tag in some]
    known = [len(given.keys() & _spellings(branch["properties"])) for branch in objects]
    return [branch for branch, number in zip(objects, known, strict=True) if number == max(known)]


def _object(value: dict[str, Any], schema: Schema, path: _Path, repairs: _Repairs) -> dict[str, Any]:
    fields = schema["properties"]
    if value.keys() == fields.keys():
        answer = {key: _conform(value[key], node, (*path, key), repairs) for key, node in fields.items()}
    else:
        answer = _loose_object(value, schema, path, repairs)
    if "total" in schema:  # No server can hold a model to a sum.
        found = sum(answer.values())
        if found != schema["total"] and not (repairs.weights if found else schema.get("may_be_empty")):
            raise Unreadable("total", part=_part(path), value=found, total=schema["total"])
    return answer


def _loose_object(value: dict[str, Any], schema: Schema, path: _Path, repairs: _Repairs) -> dict[str, Any]:
    """One whose keys are spelt otherwise, missing or too many."""
    repairs.count += 1
    fields, answer = schema["properties"], {}
    loose = _merged([(_folded(key), item) for key, item in value.items() if key not in fields])
    strays = loose.keys() - _spellings(fields)
    # A key of its own making may be the missing one, misspelt; and an empty object is no answer.
    may_omit = fields if repairs.by_code else schema.get("optional", ()) if value and not strays else ()
    for key, node in fields.items():
        spelt = next((name for name in map(_folded, (key, node.get("title", key))) if name in loose), None)
        if key in value:
            given = [value[key]] if spelt is None else [value[key], loose[spelt]]
            answer[key] = _conform(_merged([(key, item) for item in given])[key], node, (*path, key), repairs)
        elif spelt is not None and sum(_folded(other) == _folded(key) for other in fields) == 1:
            answer[key] = _conform(loose[spelt], node, (*path, key), repairs)
        elif spelt is not None or key not in may_omit:
            raise Unreadable("key", part=_part(path), key=key)
    # Beside named fields, a further key is a remark. In a dict or a tuple it is a part of the answer.
    if "keyed" in schema and strays:
        raise Unreadable("stray", part=_part(path), key=next(key for key in value if _folded(key) in strays)[:80])
    return answer


def _tuple(value: dict[str, Any] | list[Any], schema: Schema, path: _Path, repairs: _Repairs) -> list[Any]:
    keyed = _by_place(value, schema, path) if isinstance(value, list) else value
    return list(_object(keyed, schema, path, repairs).values())


def _by_place(values: list[Any], schema: Schema, path: _Path) -> dict[str, Any]:
    keys = schema["properties"]
    _check_range(len(values), len(keys), len(keys), path, "count")
    return dict(zip(keys, values, strict=True))


def _list(value: Any, schema: Schema, path: _Path, repairs: _Repairs) -> list[Any]:
    bounds = schema.get("minItems", 0), schema.get("maxItems", inf), path, "count"
    if "uniqueItems" not in schema:
        _check_range(len(value), *bounds)
    items = [_conform(item, schema["items"], (*path, n), repairs) for n, item in enumerate(value, 1)]
    if "uniqueItems" in schema:
        items = list({json.dumps(item): item for item in items}.values())
        repairs.count += len(items) != len(value)
        _check_range(len(items), *bounds)
    return items


def _number(value: Any, schema: Schema, path: _Path, repairs: _Repairs) -> Any:
    number = value
    if type(value) is not int or abs(value) > _HUGE:  # Most are plain whole numbers, which need none of this.
        if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
            number = float(value) if "." in value else int(value)
        if type(number) not in (int, float) or abs(number) > _HUGE or not isfinite(number):
            raise Unreadable("number", part=_part(path))
        if schema["type"] == "integer":
            if number != int(number):
                raise Unreadable("integer", part=_part(path))
            number = int(number)
        repairs.count += type(number) is not type(value)
    _check_range(number, schema.get("minimum", -inf), schema.get("maximum", inf), path)
    if "multipleOf" in schema and not is_multiple(number, schema["multipleOf"]):
        raise Unreadable("multiple", part=_part(path), step=schema["multipleOf"])
    return number


def _text(value: str, schema: Schema, path: _Path, repairs: _Repairs) -> str:
    text = value.encode(errors="replace").decode()  # Half a surrogate pair cannot be stored.
    shortest, longest = schema.get("minLength", 0), schema.get("maxLength", inf)
    repairs.count += text != value
    if not shortest <= len(text) <= longest:
        _check_range(len(text), shortest, longest, path, "length")
    if "pattern" in schema and not matches(text, schema["pattern"]):
        raise Unreadable("pattern", part=_part(path), pattern=schema["pattern"])
    if "format" in schema:
        if not has_format(text, schema["format"]):
            raise Unreadable("form", part=_part(path), form=Phrase(f"frame.form.{schema['format']}"))
        if schema.keys() & {"formatMinimum", "formatMaximum"} and not is_in_range(text, schema):
            raise Unreadable("untimely", part=_part(path))
    return text


def _choice(value: Any, choices: list[Any], path: _Path, repairs: _Repairs) -> Any:
    found = [one for one in choices if one == value and isinstance(one, bool) == isinstance(value, bool)]
    if not found and isinstance(value, str | int) and not isinstance(value, bool):
        found = [choice for choice in choices if _folded(str(choice)) == _folded(str(value))]
    if not found and isinstance(value, str):
        found = _decorated_choices(value, choices)
    if len(found) != 1:
        raise Unreadable("choice", part=_part(path), choices=json.dumps(choices, ensure_ascii=False)[:300])
    repairs.count += type(found[0]) is not type(value) or found[0] != value
    return found[0]


def _decorated_choices(text: str, choices: list[Any]) -> list[Any]:
    """The choices that the text could mean, once its emphasis, full stop and list marker are taken off, one by one.

    A question mark and a strike-through are no decoration, since they change the meaning.
    """
    names, text, marker = [(_folded(str(choice)), choice) for choice in choices], _folded(text), None
    for _ in range(_MAX_LAYERS):
        if len(text) > 2 and text[0] + text[-1] in _PAIRS:
            text = text[1:-1].strip()
        elif text.endswith((".", "!", "。")):
            text = text[:-1].strip()
        elif marker is None and (listed := _MARKER.match(text)):
            text, marker = text[listed.end() :], listed[1] or listed[2] or listed[3]
        else:
            break
        if text and (found := [choice for name, choice in names if name == text]):
            if marker is None:
                return found
            place = int(marker) if marker.isdigit() else ord(marker) - ord("a") + 1
            if [choices.index(choice) + 1 for choice in found] != [place]:
                break  # The marker and the words may mean different choices.
            return found + [choice for name, choice in names if name == marker != text]
    return []


def _check_range(value: float, low: float, high: float, path: _Path, measure: str = "") -> None:
    if value < low:
        raise Unreadable("low", part=_part(path, measure), value=value, low=low)
    if value > high:
        raise Unreadable("high", part=_part(path, measure), value=value, high=high)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold().translate(_TYPED)


def _spellings(fields: Schema) -> set[str]:
    return {_folded(name) for key, node in fields.items() for name in (key, node.get("title", key))}


def _part(path: _Path, measure: str = "") -> Phrase | str:
    """The words for a part, or for its "count" or "length". The same key may stand at several places in an answer."""
    if measure:
        return Phrase(f"frame.part.{measure}", {"part": _part(path)})
    if not path:
        return Phrase("frame.part.answer")
    outer, last = path[:-1], path[-1]
    if isinstance(last, int):
        return Phrase("frame.part.item", {"part": _part(outer), "number": last})
    return Phrase("frame.part.field", {"part": _part(outer), "key": last}) if outer else f'"{last}"'
