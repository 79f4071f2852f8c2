"""Which of a scenario's sampling settings the user chose. Those must reach a model; a default may give way."""

from collections.abc import Collection
from typing import Any

from careb.llm.providers import is_scripted
from careb.scenario.answerers import models_of
from careb.scenario.definition import Scenario, file_of, from_file

SAMPLING = ("temperature", "top_p", "max_tokens")
"""A scenario has these, and so may a model."""


def chosen_sampling(scenario: Scenario) -> dict[str, Any]:
    """With their values. A `max_tokens` of None leaves the limit to careb, and so is no choice."""
    chosen = {name: getattr(scenario, name) for name in SAMPLING if name in scenario.model_fields_set}
    return {name: value for name, value in chosen.items() if (name, value) != ("max_tokens", None)}


def chosen_defaults(scenario: Scenario) -> list[str]:
    """The choices that a description cannot show, since they equal the default."""
    return [name for name, value in chosen_sampling(scenario).items() if value == _default(name)]


def goes_without_defaults(scenario: Scenario) -> bool:
    """A user's own chat model is sent only what was chosen, so that to choose even the default is a change."""
    return any(hasattr(model.chat, "_llm_type") and not is_scripted(model.chat) for model in models_of(scenario))


def with_chosen(scenario: Scenario, names: Collection[str]) -> Scenario:
    """A copy in which these count as chosen, and otherwise only those that differ from the default."""
    copy = from_file(scenario.model_copy(), file_of(scenario))
    copy.model_fields_set.difference_update(name for name in SAMPLING if getattr(copy, name) == _default(name))
    copy.model_fields_set.update(name for name in SAMPLING if name in names)
    return copy


def _default(name: str) -> Any:
    return Scenario.model_fields[name].default
