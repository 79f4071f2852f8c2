"""Refuses model options that could not take effect, or that would undo a setting."""

from collections.abc import Iterable, Mapping
from typing import Any

from careb.core.errors import InputError
from careb.core.model import Model
from careb.llm.providers import own_settings, sorted_options
from careb.scenario.answerers import models_of
from careb.scenario.definition import Scenario

SHARED_SETTINGS = ("temperature", "top_p", "max_tokens")
"""A scenario has these, and so may a model."""


def with_options(model: Model, options: Mapping[str, Any]) -> Model:
    """The model with a command's options. Those that it already has are not refused, as stored runs hold them."""
    if not options:
        return model
    changed = model.replace(options=model.options | dict(options))
    known = sorted_options(model).unusable
    for name, reason in sorted_options(changed).unusable.items():
        if name in options or name not in known:
            raise InputError(f"The option {name} of {model.name} cannot be used: {reason}.")
    return changed


def main_models(scenario: Scenario) -> list[Model]:
    """The scenario's model if it has one, and otherwise every model."""
    return [scenario.model] if isinstance(scenario.model, Model) else models_of(scenario)


def refuse_overriding_options(scenario: Scenario, options: Mapping[str, Any], recorded: bool) -> None:
    """A `recorded` scenario has every setting set, so there a default counts as not chosen."""
    models = main_models(scenario)
    if not (options and models):
        return
    given = own_settings(Model(models[0].name, options=dict(options)))
    chosen = [name for name in given if name in scenario.model_fields_set]
    if recorded:
        chosen = [name for name in chosen if getattr(scenario, name) != Scenario.model_fields[name].default]
    refuse_overridden(scenario, chosen)


def refuse_overridden(scenario: Scenario, names: Iterable[str]) -> None:
    """Raise if one of these settings would reach none of the main models, each having another value of its own."""
    models = main_models(scenario)
    for name in names:
        wanted = getattr(scenario, name)
        own = [own_settings(model).get(name, wanted) for model in models]
        if own and wanted not in own:
            raise InputError(
                f"{models[0].name} is given its own {name} of {own[0]}, which would override the scenario's {wanted}. "
                f"Take it out of the model's options, and choose it with --set {name}=VALUE or in the arms."
            )
