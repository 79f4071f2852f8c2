"""How far apart two answers are."""

from statistics import fmean
from typing import Any

from careb.core.schema import Schema


def distance(first: Any, second: Any, schema: Schema) -> float | None:
    """The distance between two JSON answers, from 0 to 1. Free text does not count, so it is None if that is all."""
    if "anyOf" in schema:
        branches = [_branch(value, schema["anyOf"]) for value in (first, second)]
        return distance(first, second, branches[0]) if branches[0] is branches[1] else 1.0
    if "enum" in schema or "format" in schema or isinstance(first, bool) or (first is None) != (second is None):
        return float(first != second)
    if isinstance(first, int | float) and isinstance(second, int | float):
        bounded = "minimum" in schema and "maximum" in schema
        scale = schema["maximum"] - schema["minimum"] if bounded else abs(first) + abs(second)
        return min(1.0, abs(first - second) / scale) if scale else 0.0
    if isinstance(first, dict) and isinstance(second, dict):
        return _of_shares(first, second) if "total" in schema else _of_fields(first, second, schema)
    if isinstance(first, list) and isinstance(second, list):
        if "positional" in schema:
            first, second = (dict(zip(schema["properties"], one, strict=False)) for one in (first, second))
            return _of_fields(first, second, schema)
        return _of_lists(first, second, schema)
    return 0.0 if first is None else None


def _of_fields(first: dict[str, Any], second: dict[str, Any], schema: Schema) -> float | None:
    fields = schema.get("properties", {})
    return _mean([distance(first.get(key), second.get(key), fields.get(key, {})) for key in first | second])


def _of_shares(first: dict[str, float], second: dict[str, float]) -> float:
    """The part of the whole that would have to move."""
    one, other = sum(first.values()), sum(second.values())
    if not one or not other:
        return float(one != other)
    return sum(abs(first.get(key, 0) / one - second.get(key, 0) / other) for key in {**first, **second}) / 2


def _of_lists(first: list[Any], second: list[Any], schema: Schema) -> float | None:
    """A list of fixed length, such as a ranking, goes place by place. In any other, the nearest items are paired."""
    item = schema.get("items", {})
    if _is_free_text(item) or (not item and all(isinstance(one, str) for one in (*first, *second))):
        return None
    if len(first) == len(second) == schema.get("minItems") == schema.get("maxItems"):
        return _mean([distance(one, other, item) for one, other in zip(first, second, strict=True)])
    pairs = sorted((distance(a, b, item) or 0.0, i, j) for i, a in enumerate(first) for j, b in enumerate(second))
    paired: dict[int, int] = {}
    total = float(abs(len(first) - len(second)))
    for apart, i, j in pairs:
        if i not in paired and j not in paired.values():
            paired[i] = j
            total += apart
    return total / max(len(first), len(second), 1)


def _is_free_text(schema: Schema) -> bool:
    return schema.get("type") == "string" and "enum" not in schema and "format" not in schema


def _branch(value: Any, branches: list[Schema]) -> Schema:
    """The first that the value's type, choices and keys fit."""
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    wanted = (kinds[type(value)],) if type(value) in kinds else ("integer", "number")

    def fits(branch: Schema) -> bool:
        if "enum" in branch:
            return value in branch["enum"]
        if isinstance(value, dict) and "properties" in branch:
            fields = branch["properties"]
            return all(key in fields and item in fields[key].get("enum", [item]) for key, item in value.items())
        return branch.get("type") in wanted or (isinstance(value, list) and "positional" in branch)

    return next(filter(fits, branches), branches[0])


def _mean(values: list[float | None]) -> float | None:
    scored = [value for value in values if value is not None]
    return fmean(scored) if scored else None
