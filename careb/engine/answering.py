"""Answers that need no model: by rule, by an agent's policy, or at random."""

import random
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ValidationError

from careb.core.answer_types import from_json
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.mind import Mind
from careb.core.sampling import sample
from careb.core.schema import Schema, schema_of
from careb.llm.parsing import Unreadable, conform


class InvalidAnswer(InputError):
    """A rule, a policy or a fork gave an answer that does not fit its question."""


def without_a_model(ask: Ask, mind: Mind, who: str) -> BaseModel:
    """`who` is "rules", "random" or "scripted"."""
    if who == "random":
        return at_random(ask, mind)
    return by_policy(ask, mind, mind.agent.policy) if who == "scripted" else by_rule(ask, mind)


def at_random(ask: Ask, mind: Mind) -> BaseModel:
    return drawn(ask.answer, _schema(ask), mind.rng)


def drawn(answer: type[BaseModel], schema: Schema, rng: random.Random) -> BaseModel:
    fields = sample(schema, rng)
    try:
        return from_json(answer, fields)
    except ValidationError as error:
        raise InputError(
            f"{answer.__name__} refuses the random answer {fields!r:.100}: {_problem(error)}. "
            "State that demand as a bound, a pattern or options, which models are told and held to."
        ) from None


def by_rule(ask: Ask, mind: Mind) -> BaseModel:
    answer = ask.rule(mind)
    return answer if isinstance(answer, ask.answer) else _typed(answer, ask, f"The rule for {ask.phase}")


def by_policy(ask: Ask, mind: Mind, policy: Callable[..., Any] | None) -> BaseModel:
    answer = policy(ask, mind) if policy else None
    if answer is None:
        return by_rule(ask, mind)
    return within_options(answer, ask, f"{ask.agent}'s policy for {ask.phase}")


def within_options(answer: Any, ask: Ask, who: str) -> BaseModel:
    """What the user's code gave, as the answer's type and among its options."""
    valid = _typed(answer, ask, who)
    if not ask.options:
        return valid
    schema = _schema(ask)
    try:
        return from_json(ask.answer, conform(valid.model_dump(mode="json"), schema))
    except (ValidationError, Unreadable) as error:
        raise _invalid(answer, ask, who, error) from None


def _schema(ask: Ask) -> Schema:
    """Most questions come again with the same lists of names."""
    if all(type(some) in (list, tuple) and set(map(type, some)) <= {str} for some in ask.options.values()):
        return _known_schema(ask.answer, *((field, tuple(some)) for field, some in ask.options.items()))
    return schema_of(ask.answer, ask.options)


@lru_cache(maxsize=256)
def _known_schema(answer: type[BaseModel], *options: tuple[str, tuple[str, ...]]) -> Schema:
    return schema_of(answer, dict(options))


def _typed(answer: Any, ask: Ask, who: str) -> BaseModel:
    try:
        return ask.answer.model_validate(answer)
    except ValidationError as error:
        if any(problem["type"] == "missing" for problem in error.errors()):
            with suppress(ValidationError):  # Code knows a field by its name, and not by its alias.
                return ask.answer.model_validate(answer, by_alias=True, by_name=True)
        raise _invalid(answer, ask, who, error) from None


def _invalid(answer: Any, ask: Ask, who: str, error: ValidationError | Unreadable) -> InputError:
    return InvalidAnswer(f"{who} gave {answer!r:.100}, which is not a valid {ask.answer.__name__}: {_problem(error)}.")


def _problem(error: ValidationError | Unreadable) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
