"""A command's model options. Those that could not take effect, or that would undo a setting, are refused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from careb.core.errors import InputError
from careb.core.model import Model, Unreachable
from careb.llm.providers import own_settings, sorted_options
from careb.runs.progress import warn
from careb.scenario.answerers import map_models, models_of
from careb.scenario.definition import Scenario

SHARED_SETTINGS = ("temperature", "top_p", "max_tokens")
"""A scenario has these, and so may a model."""
_NO_MODEL = "A base URL, price, output mode or model option needs a model. Add --model PROVIDER:NAME."
_FLAGS = {"base_url": "--base-url", "price": "--price", "output": "--output-mode"}


@dataclass(frozen=True)
class ModelOverride:
    """The model options of one command or call. They are applied to the scenario, which then carries them.

    `model` replaces the scenario's default model, and `base_url` that model's address. `options` are added to a
    model's own, and `price` and `output` apply where it has none.
    """

    model: Any = None
    base_url: str | None = None
    price: tuple[float, float] | None = None
    output: str | None = None
    options: Mapping[str, Any] | None = None

    def apply(self, scenario: Scenario, recorded: bool = False) -> Scenario:
        """A `recorded` scenario's price and output mode are only what an earlier command gave, so they give way."""
        if self.model is not None:
            scenario = scenario.replace(model=self.model)
        if not self._connection() and self.options is None:
            return scenario
        if not models_of(scenario):
            raise InputError(_NO_MODEL)
        # With a default model, the options describe that one; the others may live elsewhere and cost otherwise.
        default = scenario.model.name if isinstance(scenario.model, Model) else None
        scenario = map_models(scenario, partial(self._apply_to_model, default=default, recorded=recorded))
        refuse_overriding_options(scenario, self.options or {}, recorded)
        return scenario

    def standalone(self) -> Model | str | None:
        """The model that the options describe, for a command that has no scenario."""
        if self.model in (None, "rules", "random"):
            if self.model is None and (self._connection() or self.options):
                raise InputError(_NO_MODEL)
            choice: str | None = self.model
            return choice
        return Model(self.model, options=dict(self.options or {}), **self._connection())

    def without_model(self) -> Self:
        return replace(self, model=None)

    def warn_if_unused(self, scenarios: Iterable[Scenario]) -> None:
        """Warn of each flag that no model took, because each has a value of its own."""
        if given := self._connection():
            models = [model for scenario in scenarios for model in models_of(scenario)]
            for flag in (_FLAGS[key] for key in given if all(getattr(model, key) != given[key] for model in models)):
                warn(f"{flag} is not used, since the model has its own. Change that where the model is defined.")

    def _connection(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _FLAGS if getattr(self, key) is not None}

    def _apply_to_model(self, model: Model, default: str | None, recorded: bool) -> Model:
        if default not in (None, model.name):
            return model
        given = self._connection()
        own = {key for key in given if getattr(model, key) is not None and not (recorded and default)}
        if default:  # A server moves, and --base-url says where the default model is now.
            own.discard("base_url")
        changes = {key: value for key, value in given.items() if key not in own}
        if default is None and "base_url" in own:  # It is on another server than the one described.
            changes = {}
        reachable = isinstance(model.chat, Unreachable) and "base_url" in changes and not model.options
        if ("base_url" in changes or self.options) and model.chat is not None and not reachable:
            raise InputError(f"A base URL or option cannot be applied to {model.name}. Set it on the chat model.")
        return with_options(model.replace(**changes, chat=None if reachable else model.chat), self.options or {})


NO_OVERRIDE = ModelOverride()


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
