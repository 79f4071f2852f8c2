"""The schema as a server is sent it. The prompt spells out the whole form, and every reply is checked against that."""

import re
from collections.abc import Iterator
from functools import lru_cache

from careb.core.model import Model, OutputMode
from careb.core.schema import Schema
from careb.llm.providers import MODES, provider_of
from careb.llm.request import Request

# Descriptions are left out too: the prompt has them, and providers bill for the schema.
_SENT = frozenset((
    "type", "enum", "required", "additionalProperties", "minimum", "maximum", "multipleOf", "minLength", "maxLength",
    "minItems", "maxItems",
))  # fmt: skip
_SHORTEST_PROSE = 20
_LONGEST_REPEAT = 1999
"""llama.cpp cannot make a grammar of more."""
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_DAY_OF_ANY_YEAR = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_LEAP_YEAR = "([12][0-9]([02468][48]|[2468]0|[13579][26])|2000)"
# JSON Schema's own times must have a time zone, and Python cannot compare those with times that have none.
_AS_PATTERN = {
    "local-time": f"^{_CLOCK}$",
    "local-date-time": f"^([12][0-9]{{3}}-{_DAY_OF_ANY_YEAR}|{_LEAP_YEAR}-02-29)T{_CLOCK}$",
    "uri": "^https?://([a-z0-9-]+[.])+[a-z]+(/[A-Za-z0-9./_?=&%#-]*)?$",
}
_PIECE = re.compile(
    r"""(?P<set>\[(?!\^)(?:\\d|[^\[\]\\"])+\])|(?P<digit>\\d)|(?P<group>\((?:\?:|(?!\?)))"""
    r"""|(?:[*+?]|\{\d{1,3}(?:,\d{0,3})?\})(?![?+])|\\[.()\[\]{}|*+?]|[^\\.^$"(\[\]{}*+?]"""
)


def to_send(model: Model, request: Request, mode: OutputMode, most: int | None) -> tuple[OutputMode, Schema | None]:
    """The mode and schema of one request, for a server that takes schemas of up to `most` properties."""
    if mode == "json" and model.output is None and not any("json" in text.lower() for _, text in request.messages):
        return "prompt", None  # OpenAI and DeepSeek refuse that mode unless the prompt has the word.
    if mode in ("json", "prompt"):
        return mode, None
    schema = portable(request.schema)
    if model.output is not None:
        return mode, schema
    if most is not None and size(schema) > most:
        return "json" if "json" in MODES[provider_of(model).protocol] else "prompt", None
    return mode, schema


def portable(schema: Schema) -> Schema:
    """A copy in the part of JSON Schema that OpenAI, Anthropic and llama.cpp all accept. Every key is required."""
    if "row" in schema:
        scales = list(schema["properties"].values())
        return {"type": "array", "items": portable(scales[0]), "minItems": len(scales), "maxItems": len(scales)}
    sent = {}
    for key, value in schema.items():
        if key in _SENT:
            sent[key] = value
        elif key == "properties":
            sent[key] = {name: portable(field) for name, field in value.items()}
        elif key == "items":
            sent[key] = portable(value)
        elif key == "anyOf":
            sent[key] = [portable(branch) for branch in value]
        elif key == "format":
            sent |= {"pattern": _AS_PATTERN[value]} if value in _AS_PATTERN else {"format": value}
        elif key == "pattern" and (pattern := _plain_pattern(value)):
            sent[key] = pattern
    if "properties" in schema:
        sent["required"] = list(schema["properties"])
    # A local server enforces a length by cutting in mid-sentence. With more room, what it cuts is seen to be too long.
    if schema.get("maxLength", 0) >= _SHORTEST_PROSE and not schema.keys() & {"pattern", "enum"}:
        sent["maxLength"] *= 2
    for key in ("maxLength", "maxItems"):
        if sent.get(key, 0) > _LONGEST_REPEAT:
            del sent[key]
    return sent


@lru_cache(maxsize=256)
def _plain_pattern(pattern: str) -> str | None:
    """The pattern as llama.cpp can read it, if it can: anchored, and of characters that cannot end a JSON string."""
    if not (pattern.startswith("^") and pattern.endswith("$")):
        return None
    body, pieces, position, depth = pattern[1:-1], [], 0, 0
    while position < len(body):
        piece = _PIECE.match(body, position)
        if piece is None or (piece[0] == "|" and depth == 0):
            return None
        depth += bool(piece["group"]) - (piece[0] == ")")
        pieces.append("(" if piece["group"] else "[0-9]" if piece["digit"] else piece[0].replace(r"\d", "0-9"))
        position = piece.end()
    return f"^{''.join(pieces)}$"


def size(schema: Schema) -> int:
    """Its properties and choices at every depth, which is what providers limit."""
    return sum(len(node.get("properties", ())) + len(node.get("enum", ())) for node in _nodes(schema))


def _nodes(node: Schema) -> Iterator[Schema]:
    """The schema and all those within it."""
    yield node
    for part in (*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items")):
        if part is not None:
            yield from _nodes(part)
