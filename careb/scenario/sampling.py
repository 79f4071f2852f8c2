"""Which of a scenario's settings the user chose, where a choice must hold and a default may give way."""

from collections.abc import Collection
from typing import Any

from careb.llm.providers import is_scripted
from careb.scenario.answerers import agents_models, models_of
from careb.scenario.definition import Scenario, file_of, from_file

SAMPLING = ("temperature", "top_p", "max_tokens")
"""A scenario has these, and so may a model."""
REMEMBERING = ("memory", "recall")
"""A choice of these holds in interviews too."""


def chosen_sampling(scenario: Scenario) -> dict[str, Any]:
    """With their values. A `max_tokens` of None leaves the limit to careb, and so is no choice."""
    chosen = {name: getattr(scenario, name) for name in SAMPLING if name in scenario.model_fields_set}
    return {name: value for name, value in chosen.items() if (name, value) != ("max_tokens", None)}


def judges_sampling(scenario: Scenario) -> dict[str, Any]:
    """The choices that reach the judge. An arm that changes how agents are sampled must not change their judge too."""
    chosen = chosen_sampling(scenario)
    return {name: value for name, value in chosen.items() if name == "max_tokens" or not agents_models(scenario)}


def chosen_defaults(scenario: Scenario) -> list[str]:
    """The choices that a description cannot show, since they equal the default."""
    return [name for name, value in chosen_sampling(scenario).items() if value == _default(name)]


def chosen_memory(scenario: Scenario) -> list[str]:
    return [name for name in REMEMBERING if name in scenario.model_fields_set]


def own_defaults(scenario: Scenario) -> list[str]:
    """Those given by `with_default_sampling`. A description cannot show that these are no choices."""
    unset = [name for name in SAMPLING if name not in scenario.model_fields_set]
    return [name for name in unset if getattr(scenario, name) != _default(name)]


def goes_without_defaults(scenario: Scenario) -> bool:
    """A user's own chat model is sent only what was chosen, so that to choose even the default is a change."""
    return any(hasattr(model.chat, "_llm_type") and not is_scripted(model.chat) for model in models_of(scenario))


def with_chosen(scenario: Scenario, names: Collection[str]) -> Scenario:
    """A copy in which these count as chosen, and otherwise only those that differ from their default."""
    copy = from_file(scenario.model_copy(), file_of(scenario))
    for name in (*SAMPLING, *REMEMBERING):
        if name in names or (getattr(copy, name) != _default(name) and name not in own_defaults(scenario)):
            copy.model_fields_set.add(name)
        else:
            copy.model_fields_set.discard(name)
    return copy


def _default(name: str) -> Any:
    return Scenario.model_fields[name].default
