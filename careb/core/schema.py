"""The JSON schema of one question's answer: its type, narrowed by its options, with no references or free-form maps.

A node is a union (`anyOf`), a choice (`enum`) or a value of one `type`. Whatever walks a schema asks in that order.
A field whose key is an alias has its own name as `title`. These keywords are not JSON Schema's, and are never sent:

    formatMinimum, formatMaximum     the bounds of a date, time or duration
    keyed                            this object is a dict or a tuple, so any further key would be part of the answer
    optional                         this object's keys of free text that is None unless it is given
    positional                       this object is a tuple, whose keys count from 1
    prose                            this text's limit is not told, since that would invite length
    row                              this object of scales recurs, so a model gives its values as a list
    total, may_be_empty              numbers that add up, which docs/extending.md describes
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from math import ceil, floor, inf, isfinite
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from careb.core.answer_types import FORMATS, declared, has_format, is_in_range, matches
from careb.core.answer_types import Schema as Schema
from careb.core.errors import InputError

Order = Callable[[Sequence[Any]], list[Any]]
_ByField = Mapping[str, Sequence[Any]]
_MAX_DEPTH = 10
_FEWEST_IN_A_ROW, _WIDEST_SCALE = 3, 10
_KEPT = (
    "type", "description", "minimum", "maximum", "multipleOf", "minLength", "maxLength", "pattern", "formatMinimum",
    "formatMaximum", "minItems", "maxItems", "uniqueItems", "prose",
)  # fmt: skip
_PLAIN_TEXT = ("binary", "password", "path")
_SAME_FORMAT = {"uuid4": "uuid", "ipvanyaddress": "ipv4", "name-email": "email"}
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


class AnswerError(InputError):
    """No model could be held to this type, or to these options."""


class _NoChoice(AnswerError):
    """Its options leave a value nothing to be. A union or a list may do without that value."""


def schema_of(
    answer: type[BaseModel], options: _ByField, order: Order = list, described: Mapping[str, str] | None = None
) -> Schema:
    """`order` arranges each list of choices, and `described` replaces descriptions by "Type.field"."""
    return _Builder(answer, options, order, described or {}).whole()


def check_type(answer: type[BaseModel]) -> None:
    """Refuse a type that no options could make workable."""
    _Builder(answer, None, list, {}).whole()


def is_multiple(value: float, step: float) -> bool:
    return Fraction(str(value)) % Fraction(str(step)) == 0


class _Choices:
    """The options of one field. Raises ValueError, with the fix, unless they are single values in some order."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, set | frozenset):
            raise ValueError("A set has no fixed order, so give sorted(...) of it.")
        if isinstance(given, str | bytes) or not isinstance(given, Collection):
            raise ValueError("Give a list.")
        values = [value if type(value) is str else _plain(value) for value in given]
        self._values = list(dict.fromkeys(values))
        self._used: set[Any] = set()

    def fitting(self, schema: Schema) -> list[Any]:
        """Those that a single value of this schema can be."""
        found = [value for value in self._values if _fits(value, schema)]
        self._used.update(found)
        return found

    def keys_fitting(self, schema: Schema) -> list[str]:
        """Those that can be keys of this schema, as JSON writes them."""
        schema = {key: value for key, value in schema.items() if key != "format"} | {"type": "string"}
        if "enum" in schema:
            schema["enum"] = [str(key) for key in schema["enum"]]
        found = [value for value in self._values if value is not None and _fits(str(value), schema)]
        self._used.update(found)
        return [str(value) for value in found]

    def unused(self) -> list[Any]:
        """Those that have fitted nothing so far."""
        return [value for value in self._values if value not in self._used]


def _plain(value: Any) -> Any:
    """An enum's member, a date or one of numpy's numbers, as JSON holds it."""
    plain = to_jsonable_python(value, fallback=lambda other: other.item() if hasattr(other, "item") else [])
    if isinstance(plain, list | dict) or (isinstance(plain, float) and not isfinite(plain)):
        raise ValueError("Give single values, such as text or numbers.")
    return plain


def _fits(value: Any, schema: Schema) -> bool:
    if "enum" in schema:
        return any(value == choice and isinstance(value, bool) == isinstance(choice, bool) for choice in schema["enum"])
    if type(value) not in _TYPES[schema["type"]]:
        return False
    if isinstance(value, str):
        return (
            schema.get("minLength", 0) <= len(value) <= schema.get("maxLength", inf)
            and ("pattern" not in schema or matches(value, schema["pattern"]))
            and ("format" not in schema or (has_format(value, schema["format"]) and is_in_range(value, schema)))
        )
    if value is None:
        return True
    in_steps = "multipleOf" not in schema or is_multiple(value, schema["multipleOf"])
    return in_steps and bool(schema.get("minimum", -inf) <= value <= schema.get("maximum", inf))


class _Builder:
    def __init__(
        self, answer: type[BaseModel], options: _ByField | None, order: Order, described: Mapping[str, str]
    ) -> None:
        self.name, self.declared = answer.__name__, declared(answer)
        self.options, self.order, self.described = options, order, described
        self.entered: list[str] = []

    def whole(self) -> Schema:
        if "properties" not in self._resolved(self.declared):
            raise AnswerError(
                f"{self.name} is a RootModel, and a model's reply is one object with keys. "
                "Use a BaseModel, with a field for the value."
            )
        return self._node({**self.declared, "description": ""}, "", None, 0)

    def _resolved(self, node: Schema) -> Schema:
        """What a field says of itself outranks its type, whose docstring is no description of the field."""
        while "$ref" in node:
            own = {key: value for key, value in node.items() if key != "$ref"}
            node = {**self.declared["$defs"][node["$ref"].rpartition("/")[2]], "description": "", **own}
        return node

    def _node(self, node: Schema, field: str, choices: _Choices | None, depth: int) -> Schema:
        if "$ref" in node:
            return self._referred(node, field, choices, depth)
        if depth > _MAX_DEPTH:
            raise AnswerError(f"{self.name} nests more than {_MAX_DEPTH} levels deep. Flatten it.")
        out = {key: node[key] for key in _KEPT if key in node and node[key] != ""}
        kind = node.get("type")
        if "anyOf" in node or "oneOf" in node:
            out["anyOf"] = self._branches(node.get("anyOf") or node["oneOf"], field, choices, depth + 1)
        elif "properties" in node:
            out |= self._model(node, depth + 1)
        elif kind == "object":
            out |= self._map(node, field, choices, depth + 1)
        elif "prefixItems" in node:
            out = self._tuple(node, out, field, choices, depth + 1)
        elif kind == "array":
            out |= self._list(node, field, choices, depth + 1)
        elif kind is not None or "enum" in node or "const" in node:
            out = self._single(node, out, field, choices)
        else:
            raise self._formless(field)
        return out

    def _referred(self, node: Schema, field: str, choices: _Choices | None, depth: int) -> Schema:
        name = node["$ref"].rpartition("/")[2]
        if name in self.entered:
            raise AnswerError(
                f"{self.name}.{field} is recursive: {name} holds itself, which models cannot be held to. Flatten it."
            )
        self.entered.append(name)
        try:
            return self._node(self._resolved(node), field, choices, depth)
        finally:
            self.entered.pop()

    def _model(self, model: Schema, depth: int) -> Schema:
        fields = {key: self._field(model, key, depth) for key in model["properties"]}
        optional = [
            key
            for key, node in model["properties"].items()
            if node.get("default", "") is None and _is_remark(fields[key])
        ]
        return object_of(fields) | {"required": model.get("required", []), "optional": optional}

    def _field(self, model: Schema, key: str, depth: int) -> Schema:
        node: Schema = model["properties"][key]
        name, options, choices = node.get("name", key), self.options or {}, None
        if self.described and (text := self.described.get(f"{model.get('title')}.{key}")) is not None:
            node = {**node, "description": text}
        if name in options or key in options:
            choices = self._choices(options[name if name in options else key], name)
        try:
            out = self._node(node, name, choices, depth)
        except _NoChoice:
            self._refuse_unfit(choices, name)
            raise
        self._refuse_unfit(choices, name)
        if name != key:
            out["title"] = name
        return out

    def _choices(self, given: Any, field: str) -> _Choices:
        try:
            return _Choices(given)
        except ValueError as error:
            raise AnswerError(f"The options of {self.name}.{field} are {given!r:.60}. {error}") from None

    def _refuse_unfit(self, choices: _Choices | None, field: str) -> None:
        if choices is not None and (unfit := choices.unused()):
            raise AnswerError(
                f"{self.name}.{field} cannot hold the option {unfit[0]!r:.60}. Give values of its type, and within "
                "its bounds; for a nested model, give options to the fields inside it."
            )

    def _single(self, node: Schema, out: Schema, field: str, choices: _Choices | None) -> Schema:
        if "enum" in node or "const" in node:
            out["enum"] = node.get("enum") or [node["const"]]
            if any(isinstance(value, list | dict) for value in out["enum"]):
                raise AnswerError(f"The choices of {self.name}.{field} are not single values. Use text or numbers.")
        elif out["type"] in ("integer", "number"):
            out |= _bounds(node)
        elif "format" in node and node["format"] not in _PLAIN_TEXT:
            out = {key: value for key, value in out.items() if key not in ("minLength", "maxLength")}
            out["format"] = _SAME_FORMAT.get(node["format"], node["format"])
            if out["format"] not in FORMATS:
                raise AnswerError(
                    f"{self.name}.{field} has the format {node['format']!r}, which careb lacks. Use text."
                )
        if choices is not None:
            allowed = choices.fitting(out)
            if out.get("type") == "null":
                return out
            if not allowed:
                raise _NoChoice(f"The options of {self.name}.{field} are empty. Give some, or let the field be None.")
            out = {key: out[key] for key in ("type", "description") if key in out} | {"enum": allowed}
        if "enum" in out:
            out["enum"] = self.order(out["enum"])
            if "type" not in out:
                out["anyOf"] = _by_type(out.pop("enum"))
        return out

    def _branches(self, nodes: list[Schema], field: str, choices: _Choices | None, depth: int) -> list[Schema]:
        branches: list[Schema] = []
        for node in nodes:
            try:
                branch = self._node(node, field, choices, depth)
            except _NoChoice:
                continue
            if any(_hides(earlier, branch) for earlier in branches):
                raise AnswerError(
                    f"No reply could tell {self._resolved(node).get('title')} from an earlier type in the union "
                    f'{self.name}.{field}. Give each a tag, as in kind: Literal["post"].'
                )
            branches += branch.get("anyOf", [branch])
        if not branches:
            raise _NoChoice(f"The options leave {self.name}.{field} nothing to be. Give some, or let it be None.")
        return branches

    def _list(self, node: Schema, field: str, choices: _Choices | None, depth: int) -> Schema:
        least = node.get("minItems", 0)
        try:
            item = self._node(node.get("items", {}), field, choices, depth) if node.get("maxItems") != 0 else None
        except _NoChoice:
            if least:
                raise
            item = None
        if item is None:
            return {"items": {"type": "null"}, "maxItems": 0}
        if node.get("uniqueItems") and len(item.get("enum", range(least))) < least:
            raise _NoChoice(f"{self.name}.{field} needs {least} different items, and has fewer choices. Add some.")
        return {"items": _as_row(item)}

    def _tuple(self, node: Schema, out: Schema, field: str, choices: _Choices | None, depth: int) -> Schema:
        """Hosted servers cannot hold each place of a list to a type of its own, but they can each key of an object."""
        items = [self._node(item, field, choices, depth) for item in node["prefixItems"]]
        if all(item == items[0] for item in items):
            return out | {"items": items[0], "minItems": len(items), "maxItems": len(items)}
        places = object_of({str(place): item for place, item in enumerate(items, 1)})
        return {key: out[key] for key in out.keys() & {"description"}} | places | {"positional": True, "keyed": True}

    def _map(self, node: Schema, field: str, choices: _Choices | None, depth: int) -> Schema:
        names = self._resolved(node.get("propertyNames", {}))
        value = node.get("additionalProperties")
        for pattern, matching in node.get("patternProperties", {}).items():
            names, value = {**names, "pattern": pattern}, matching
        if not isinstance(value, dict):
            raise self._formless(field)
        entry = _as_row(self._node(value, field, None, depth))
        divided = {key: node[key] for key in ("total", "may_be_empty") if key in node}
        if divided and not _can_divide(entry, divided.get("total")):
            raise AnswerError(
                f"{self.name}.{field} has a total that its values cannot divide. Give a positive whole number, and "
                "values that are whole numbers from 0 to that total."
            )
        if choices is not None:
            keys = choices.keys_fitting(names)
        elif "enum" in names or "const" in names:
            keys = [str(key) for key in names.get("enum") or [names["const"]]]
        elif self.options is None:
            keys = [field]  # Any will do.
        else:
            raise self._formless(field)
        return object_of(dict.fromkeys(self.order(keys), entry)) | divided | {"keyed": True}

    def _formless(self, field: str) -> AnswerError:
        return AnswerError(
            f"{self.name}.{field} has no fixed form, which models cannot be held to. In place of Any or a class of "
            "your own, use a number, text, a list or a model; for a dict, give its values a type, and list its keys "
            f"with options={{{field!r}: [...]}}."
        )


def object_of(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _as_row(entry: Schema) -> Schema:
    """An entry of a list or a dict. If it holds only scales of one range, their names would be most of the reply."""
    fields = list(entry.get("properties", {}).values())
    if "keyed" in entry or len(fields) < _FEWEST_IN_A_ROW:
        return entry
    low, high = fields[0].get("minimum", -inf), fields[0].get("maximum", inf)
    scale = {"type": "integer", "minimum": low, "maximum": high, "description": "", "title": ""}
    are_scales = high - low <= _WIDEST_SCALE and all(one | {"description": "", "title": ""} == scale for one in fields)
    return entry | {"row": True} if are_scales else entry


def _is_remark(field: Schema) -> bool:
    """Free text or None. Of any other field, None would be a decision, such as an abstention."""
    branches = field.get("anyOf", ())
    is_free = not any(branch.keys() & {"enum", "pattern", "format"} for branch in branches)
    return is_free and {branch.get("type") for branch in branches} == {"string", "null"}


def _can_divide(entry: Schema, total: Any) -> bool:
    if type(total) is not int or total < 1 or "multipleOf" in entry:
        return False
    return (entry.get("type"), entry.get("minimum"), entry.get("maximum")) == ("integer", 0, total)


def _by_type(choices: list[Any]) -> list[Schema]:
    """OpenAI wants one type for each list of choices."""
    kinds = {str: "string", int: "integer", float: "number", bool: "boolean"}
    groups = {kind: [choice for choice in choices if type(choice) is python] for python, kind in kinds.items()}
    branches: list[Schema] = [{"type": kind, "enum": group} for kind, group in groups.items() if group]
    return branches + [{"type": "null"}] * (None in choices)


def _bounds(node: Schema) -> Schema:
    """Exclusive bounds as inclusive ones, which more servers know."""
    bounds, whole = {}, node["type"] == "integer"
    if (low := node.get("exclusiveMinimum")) is not None:
        bounds["minimum"] = floor(low) + 1 if whole else low + max(1e-9, abs(low) * 1e-15)
    if (high := node.get("exclusiveMaximum")) is not None:
        bounds["maximum"] = ceil(high) - 1 if whole else high - max(1e-9, abs(high) * 1e-15)
    return bounds


def _hides(earlier: Schema, later: Schema) -> bool:
    """Whether pydantic would take every reply of the later object for one of the earlier."""
    if "properties" not in earlier or "properties" not in later or "positional" in later:
        return False
    first, second = earlier["properties"], later["properties"]
    if not second.keys() <= first.keys():
        return False
    alike = all(first[key] | {"description": ""} == second[key] | {"description": ""} for key in second)
    return alike and second.keys() >= set(earlier["required"])
