"""Validated, immutable settings: the base of agents, scenarios, worlds and modules."""

import inspect
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from careb.core.errors import InputError, unknown

_ATTRIBUTE = re.compile(r"^ {4}(\w+): (.+(?:\n {8}.+)*)", re.MULTILINE)


class Settings(BaseModel):
    """A pydantic model whose mistakes raise `InputError`. Fields with `kw_only=False` may be given by position."""

    # Defaults are validated too: `x: float = 5` must be 5.0 in a run, as it will be when rebuilt for a replay.
    model_config = ConfigDict(
        extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True, validate_default=True
    )

    if not TYPE_CHECKING:  # Type checkers derive the signature from the fields.

        def __init__(self, /, *values, **fields):
            known = type(self).model_fields
            positional = [name for name, field in known.items() if field.kw_only is False]
            if len(values) > len(positional):
                example = next(name for name in [*known, "setting"] if name not in positional)
                raise InputError(f"{type(self).__name__} takes its settings by name, as in {example}=...")
            fields = dict(zip(positional, values, strict=False)) | fields
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise _reworded(type(self), fields, error) from None

        def __init_subclass__(cls, **options):
            super().__init_subclass__(**options)
            if "__init__" in vars(cls):
                raise InputError(
                    f"{cls.__name__} needs no __init__. Declare each setting in the class, as in `rate: float = 2`; "
                    "a world makes its state in `setup`."
                )
            taken = {name for base in cls.__mro__[1:] for name in getattr(base, "__class_vars__", ())}
            for name, hint in inspect.get_annotations(cls).items():
                if name in taken and "ClassVar" not in str(hint):
                    raise InputError(
                        f"{cls.__name__} cannot have a setting named {name!r}, which careb reads from the class. "
                        f"Rename the setting, or write `{name} = ...` with no annotation."
                    )

        def __setattr__(self, name, value):
            raise InputError(f"{type(self).__name__} cannot be changed in place. Use .replace({name}=...) for a copy.")

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A setting is described once, under "Attributes" in its class's docstring, where `help` shows it."""
        listed = inspect.cleandoc(cls.__doc__ or "").partition("Attributes:\n")[2]
        for name, text in _ATTRIBUTE.findall(listed):
            if name in cls.model_fields and name in inspect.get_annotations(cls):
                cls.model_fields[name].description = " ".join(text.split())

    def settings(self) -> dict[str, Any]:
        """Every setting, by name."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some settings changed.

        Args:
            **changes: The new values, by the names of the settings.
        """
        copy = type(self)(**self.settings() | changes)
        # Only what was chosen counts as set, so that a default is never taken for a choice.
        copy.model_fields_set.intersection_update(self.model_fields_set | changes.keys())
        return copy


def readings(value: Any) -> Iterator[Any]:
    """What a value typed on the command line may mean, the most literal first."""
    if not isinstance(value, str):
        yield value
        return
    if value.lower() in ("none", "null"):
        yield None
    yield value
    try:
        yield json.loads(value)
    except (ValueError, RecursionError):
        yield [part.strip() for part in value.split(",") if part.strip().lower() not in ("", "none")]


def _reworded(owner: type[Settings], fields: dict[str, Any], error: ValidationError) -> InputError:
    problem = error.errors()[0]
    who = f"{owner.__name__} {fields['name']!r}" if "name" in fields else owner.__name__
    if problem["type"] == "extra_forbidden":
        return unknown(f"setting of {who}:", problem["loc"][0], owner.model_fields)
    # Pydantic also lists the members of a union in the path; they mean nothing to users.
    where = ".".join(str(part) for part in problem["loc"] if not _is_type(part))
    if problem["type"] == "missing":
        return InputError(f"{who} needs {where}=...")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not where:
        return InputError(f"{who}: {reason}.")
    return InputError(f"{who}: {where} is {problem['input']!r:.80}, but {reason[0].lower()}{reason[1:]}.")


def _is_type(part: object) -> bool:
    return "[" in str(part) or str(part).startswith("constrained-") or part in ("str", "int", "float")
