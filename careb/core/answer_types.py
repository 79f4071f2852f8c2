"""The pydantic types of answers: what they declare, the text formats of their fields, and their instances."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Any
from uuid import UUID

from pydantic import AnyUrl, AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, to_json, to_jsonable_python

Schema = dict[str, Any]
# The free text of built-in answers. Prompts ask for a sentence or two, and the limit lies well above that.
Prose = Annotated[str, Field(max_length=500, json_schema_extra={"prose": True})]

TIME_FORMATS: dict[str, Any] = {
    "date": date,
    "local-time": time,
    "local-date-time": datetime,
    "date-time": AwareDatetime,
    "duration": timedelta,
}
FORMATS: dict[str, Any] = TIME_FORMATS | {
    "uuid": UUID,
    "uri": AnyUrl,
    "email": Annotated[str, Field(pattern=r"^[^@\s]+@[^@\s]+$")],
    "ipv4": IPv4Address,
    "ipv6": IPv6Address,
}


# What a type declares


@lru_cache(maxsize=256)
def declared(answer: type[BaseModel]) -> Schema:
    """Pydantic's JSON schema, with what pydantic leaves out: the bounds of times, and an aliased field's `name`."""
    return answer.model_json_schema(schema_generator=_Generator)


def _models(answer: type[BaseModel]) -> list[Schema]:
    return [declared(answer), *declared(answer).get("$defs", {}).values()]


def descriptions(answer: type[BaseModel]) -> dict[str, str]:
    """By "Type.field", the description of each field that has one, at any depth."""
    return {
        f"{model.get('title')}.{field}": node["description"]
        for model in _models(answer)
        for field, node in model.get("properties", {}).items()
        if "description" in node
    }


def field_names(answer: type[BaseModel]) -> set[str]:
    """The names and aliases of its fields, at any depth."""
    fields = [field for model in _models(answer) for field in model.get("properties", {}).items()]
    return {name for key, node in fields for name in (key, node.get("name", key))}


@lru_cache(maxsize=256)
def has_totals(answer: type[BaseModel]) -> bool:
    """Whether some of its numbers must add up."""
    return bool(re.search(r'"total": \d', json.dumps(declared(answer), default=str)))


class _Generator(GenerateJsonSchema):
    def emit_warning(self, kind: str, detail: str) -> None:
        """Pydantic warns of defaults that JSON cannot hold, but no model is shown a default."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        """It may serve a rule. Where a model is to fill it in, it is refused by the name of its field."""
        return {}

    def model_schema(self, schema: Any) -> Schema:
        made = super().model_schema(schema)
        properties = made.get("properties", {})
        for name, field in schema["cls"].model_fields.items():
            for alias in getattr(field.validation_alias, "choices", [field.validation_alias]):
                if isinstance(alias, str) and alias != name and alias in properties:
                    properties[alias]["name"] = name
        return made

    def decimal_schema(self, schema: Any) -> Schema:
        bounds: Any = {key: float(schema[key]) for key in ("ge", "gt", "le", "lt", "multiple_of") if key in schema}
        if (places := schema.get("decimal_places")) is not None:
            bounds.setdefault("multiple_of", 10**-places)
            if (digits := schema.get("max_digits")) is not None:
                most = (10**digits - 1) / 10**places
                bounds |= {"ge": max(-most, bounds.get("ge", -most)), "le": min(most, bounds.get("le", most))}
        return self.float_schema(bounds)

    def date_schema(self, schema: Any) -> Schema:
        return _time_schema("date", schema)

    def time_schema(self, schema: Any) -> Schema:
        return _time_schema("local-time", schema)

    def datetime_schema(self, schema: Any) -> Schema:
        bounds = [schema[key] for key in ("ge", "gt", "le", "lt") if key in schema]
        aware = schema.get("tz_constraint") == "aware" or any(bound.tzinfo for bound in bounds)
        return _time_schema("date-time" if aware else "local-date-time", schema)

    def timedelta_schema(self, schema: Any) -> Schema:
        return _time_schema("duration", schema)


def _time_schema(form: str, constraints: Mapping[str, Any]) -> Schema:
    schema = {"type": "string", "format": form}
    for bound, inclusive, exclusive, steps in (("formatMinimum", "ge", "gt", 1), ("formatMaximum", "le", "lt", -1)):
        if inclusive in constraints:
            schema[bound] = write_time(read_time(constraints[inclusive], form), form)
        if exclusive in constraints:
            schema[bound] = write_time(read_time(constraints[exclusive], form) + steps * time_step(form), form)
    return schema


# Text formats


def has_format(text: str, form: str) -> bool:
    if form in TIME_FORMATS and re.fullmatch(r"[-+.\d\s]*", text) and text.count("-") < 2:
        return False  # Pydantic would take a bare number for seconds.
    try:
        _reader(form).validate_python(text)
    except ValidationError:
        return False
    return True


def is_in_range(text: str, schema: Mapping[str, Any]) -> bool:
    """Whether text of the schema's format lies within the schema's bounds."""
    read = _reader(schema["format"]).validate_python
    try:
        return bool(read(schema.get("formatMinimum", text)) <= read(text) <= read(schema.get("formatMaximum", text)))
    except TypeError:  # One has a time zone, and another has none.
        return False


def matches(text: str, pattern: str) -> bool:
    try:
        _matcher(pattern).validate_python(text)
    except ValidationError:
        return False
    return True


def read_time(value: Any, form: str) -> Any:
    """A value of a time format, fit for arithmetic. A time of day allows none, so it is given a date."""
    moment = _reader(form).validate_python(value)
    return datetime.combine(date(2020, 1, 1), moment) if isinstance(moment, time) else moment


def write_time(moment: Any, form: str) -> str:
    return str(to_jsonable_python(moment.time() if form == "local-time" else moment))


def time_step(form: str) -> timedelta:
    return timedelta(days=1) if form == "date" else timedelta(seconds=1)


@lru_cache
def _reader(form: str) -> TypeAdapter[Any]:
    return TypeAdapter(FORMATS[form])


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> TypeAdapter[str]:
    """Pydantic's own engine, which no reply can make slow. Only Python's knows look-arounds."""
    try:
        return TypeAdapter(Annotated[str, Field(pattern=pattern)])
    except SchemaError:
        return TypeAdapter(Annotated[str, Field(pattern=re.compile(pattern))])


# Instances


def from_json(answer: type[BaseModel], fields: Any) -> BaseModel:
    """Validates as JSON, in which even a strict type takes text for a date and a list for a tuple."""
    return answer.model_validate_json(to_json(fields), by_alias=True, by_name=True)


def order_sets(answer: BaseModel) -> None:
    """Replace each set in the answer by an equal one that gives its items in sorted order.

    Python orders a set of text anew in each process, which would change prompts and digests.
    """
    if _has_sets(type(answer)):
        _ordered(answer)


@lru_cache(maxsize=256)
def _has_sets(answer: type[BaseModel]) -> bool:
    return '"uniqueItems"' in json.dumps(declared(answer), default=str)


def _ordered(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return (_SortedSet if isinstance(value, set) else _SortedFrozenSet)(map(_ordered, value))
    if isinstance(value, BaseModel) or (is_dataclass(value) and hasattr(value, "__dict__")):
        vars(value).update(_ordered(vars(value)))
    elif type(value) is dict:
        return {key: _ordered(item) for key, item in value.items()}
    elif type(value) in (list, tuple):
        return type(value)(map(_ordered, value))
    return value


class _SortedSet(set[Any]):
    def __iter__(self) -> Iterator[Any]:
        return _in_order(super().__iter__())

    def __repr__(self) -> str:
        return _written(self)


class _SortedFrozenSet(frozenset[Any]):
    def __iter__(self) -> Iterator[Any]:
        return _in_order(super().__iter__())

    def __repr__(self) -> str:
        return _written(self)


def _in_order(items: Iterable[Any]) -> Iterator[Any]:
    return iter(sorted(items, key=lambda item: (item, "") if isinstance(item, int | float) else (0, repr(item))))


def _written(items: Iterable[Any]) -> str:
    return "{" + ", ".join(map(repr, items)) + "}" if items else "set()"
