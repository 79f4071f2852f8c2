"""A command's model options, and the check that all which is set of a model takes effect."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

from careb.core.errors import InputError
from careb.core.model import Model, Unreachable
from careb.llm.client import TIMEOUT
from careb.llm.keys import MissingKey
from careb.llm.providers import MissingPackage, connect, own_settings, provider_name
from careb.llm.settings import check_settings
from careb.scenario.answerers import agents_models, joins_modules, map_models, models_of
from careb.scenario.definition import Scenario, place_of
from careb.scenario.sampling import SAMPLING, chosen_sampling, goes_without_defaults, judges_sampling, with_chosen

_NO_MODEL = "A base URL, price, tier, output mode or model option needs a model. Add --model PROVIDER:NAME."
K = TypeVar("K")
_FLAGS = {"base_url": "--base-url", "price": "--price", "tier": "--tier", "output": "--output-mode"}


@dataclass(frozen=True)
class ModelOverride:
    """The model options of one command or call. They are applied to the scenario, which then carries them.

    `model` replaces the scenario's default model, and `base_url` that model's address. `options` are added to a
    model's own, and `price` and `output` apply where it has none. `tier` replaces that of the default model, and
    of every other model at the same server.
    """

    model: Any = None
    base_url: str | None = None
    price: tuple[float, float] | None = None
    output: str | None = None
    options: Mapping[str, Any] | None = None
    tier: str | None = None
    dry_run: bool = field(default=False, compare=False)
    """The checks then make no client, since some call their server or look for credentials when they are made."""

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
        if self.tier:
            scenario = map_models(scenario, partial(self._on_tier, default=scenario.model))
        return map_models(scenario, partial(self._apply_to_model, default=default, recorded=recorded))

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

    def refuse_unused(self, scenarios: Iterable[Scenario]) -> None:
        """Refuse a flag that no model took, because each has a value of its own."""
        if given := self._connection():
            models = [model for scenario in scenarios for model in models_of(scenario)]
            for flag in (_FLAGS[key] for key in given if all(getattr(model, key) != given[key] for model in models)):
                raise InputError(
                    f"{flag} cannot be used, since the model has its own. Change it where that is defined."
                )

    def _connection(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _FLAGS if getattr(self, key) is not None}

    def _on_tier(self, model: Model, default: Model | str) -> Model:
        is_elsewhere = isinstance(default, Model) and _server(model) != _server(default)
        return model if is_elsewhere else model.replace(tier=self.tier)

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


def _server(model: Model) -> tuple[str, str | None]:
    return provider_name(model), model.base_url


def with_options(model: Model, options: Mapping[str, Any]) -> Model:
    return model.replace(options=model.options | dict(options)) if options else model


def with_varied_chosen(cells: Mapping[K, Scenario]) -> dict[K, Scenario]:
    """Where cells with the same models differ in a sampling setting, one that has the default must be sent it too."""
    groups: dict[str, list[K]] = {}
    for key, cell in cells.items():
        groups.setdefault(repr([(model.name, model.options) for model in models_of(cell)]), []).append(key)
    found = dict(cells)
    for keys in groups.values():
        varied = [name for name in SAMPLING if len({getattr(cells[key], name) for key in keys}) > 1]
        found |= {key: with_chosen(cells[key], [*varied, *cells[key].model_fields_set]) for key in keys if varied}
    return found


def check_models(scenarios: Collection[Scenario], dry_run: bool) -> None:
    """Refuse, before any call, a setting that would not take effect with these models."""
    _check_sampling(scenarios, dry_run)
    _check_reflection(scenarios)


def _check_reflection(scenarios: Iterable[Scenario]) -> None:
    """A study may have arms, such as its controls, that leave nothing to join."""
    joining = [scenario for scenario in scenarios if scenario.reflection == "one-call"]
    if joining and not any(map(joins_modules, joining)):
        cause, fix = "no language model answers", "Give one with --model"
        if any(map(agents_models, joining)):
            cause = "no agent has two modules that are on, always follow one another and have the same model"
            fix = "Change that"
        raise InputError(
            f"One-call reflection could have no effect, since {cause}. {fix}, or set reflection=per-module."
        )


def _check_sampling(scenarios: Iterable[Scenario], dry_run: bool) -> None:
    chats: dict[str, Any] = {}
    for scenario in scenarios:
        judges = [scenario.judge] if isinstance(scenario.judge, Model) else []
        models = agents_models(scenario)
        for one in _each_sampling(scenario) if models or judges else ():
            chosen = chosen_sampling(one)
            _refuse_overridden(models or judges, chosen)
            for model, its in [*((m, chosen) for m in models), *((m, judges_sampling(one)) for m in judges)]:
                if (its or model.options or model.tier) and not isinstance(model.chat, Unreachable):
                    check_settings(model, model.chat if dry_run else _chat_of(model, chats), its, one.temperature)


def check_forked_models(before: Scenario, after: Scenario, dry_run: bool) -> None:
    _check_sampling([after], dry_run)
    if after.reflection != before.reflection:
        _check_reflection([after])
    # The request would look the same as the parent's, whose reply the fork would then take.
    kept = {name for name, value in chosen_sampling(after).items() if value == getattr(before, name)}
    if (names := kept - before.model_fields_set) and goes_without_defaults(after):
        raise InputError(f"A fork cannot first set {min(names)} at its default. Choose another value, or a new run.")


def _each_sampling(scenario: Scenario) -> Iterator[Scenario]:
    """The scenario, and a copy for each scheduled change of its sampling."""
    yield scenario
    places = [("scenario", name) for name in SAMPLING]
    for change in scenario.schedule:
        if values := {key: value for key, value in change.values.items() if place_of(scenario, key) in places}:
            yield scenario.set(values)


def _chat_of(model: Model, chats: dict[str, Any]) -> Any:
    if model.chat is not None:
        return model.chat
    if (key := repr((model.name, model.base_url, model.options))) not in chats:
        chats[key] = None
        with suppress(MissingKey, MissingPackage):
            chats[key] = connect(model, TIMEOUT, {})
    return chats[key]


def _refuse_overridden(models: list[Model], chosen: Mapping[str, Any]) -> None:
    """A model's own value outranks the scenario's, which must still reach some model."""
    for name, wanted in chosen.items():
        own = [own_settings(model).get(name, wanted) for model in models]
        if wanted not in own:
            raise InputError(
                f"{models[0].name} is given its own {name} of {own[0]}, which would override the scenario's {wanted}. "
                f"Take it out of the model's options, and choose it with --set {name}=VALUE or in the arms."
            )
