"""A real person's answer, as the world gets it."""

import random
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from careb.core.answer_types import from_json
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.sampling import sample
from careb.core.schema import schema_of


def as_played(ask: Ask, fields: Mapping[str, Any]) -> BaseModel:
    """Free text that the data lack stays empty, even where a model would be held to a length or a pattern."""
    with suppress(ValidationError):
        return from_json(ask.answer, fields)
    nodes = {node.get("title", key): node for key, node in schema_of(ask.answer, ask.options)["properties"].items()}
    empty = {name: value for name, value in fields.items() if value == "" and name in nodes}
    filled = {name: sample(nodes[name], random.Random(0)) for name in empty}
    try:
        return from_json(ask.answer, {**fields, **filled}).model_copy(update=empty)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip().rstrip(".")
        raise InputError(f"That is not a valid answer to {ask.phase}: {problem}.") from None
