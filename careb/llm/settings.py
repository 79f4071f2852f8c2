"""Whether what the user has set of a model can be sent to it, and has any effect there."""

import json
import re
from collections.abc import Mapping
from typing import Any

from careb.core.errors import InputError
from careb.core.model import NESTED_OPTIONS, Model, split_tier
from careb.llm import providers
from careb.llm.budget import check_listed_tier

# From Gemini 3.5 Flash-Lite and 3.6 on, whoever serves them.
_IGNORES_SAMPLING = re.compile(r"gemini-(3\.5-flash-lite|3\.[6-9]|[4-9]|flash(-lite)?-latest)")
_THINKING_OFF = {"type": "disabled"}


def unused_settings(model: Model, chat: Any) -> dict[str, str]:
    """The settings that a model is known to refuse or to ignore, each with the words that say so."""
    # Some of those that LangChain's profile marks take a temperature once reasoning is off.
    profile = getattr(chat, "profile", None) or {}
    is_fixed = profile.get("temperature") is False and not _has_no_effort(model)
    fixed = {name: f"takes no {name}" for name in ("temperature", "top_p") if is_fixed}
    return fixed | _ignored_settings(model, chat)


def _ignored_settings(model: Model, chat: Any) -> dict[str, str]:
    service = providers.service_of(model)
    names = [*service.ignores]
    if _IGNORES_SAMPLING.search(model.name.lower()):
        names += ["temperature", "top_p", "top_k"]
    if providers.uses_responses(chat):
        names += ["seed", "stop", "stop_sequences"]
    found = {name: f"would ignore {name}" for name in names}
    thinking = _given(model).get("thinking", _THINKING_OFF if model.name.endswith("deepseek-chat") else None)
    if thinking != _THINKING_OFF and not _has_no_effort(model):
        off = f"unless thinking is off, as with --model-option 'thinking={json.dumps(_THINKING_OFF)}'"
        found |= {name: f"ignores {name} {off}" for name in service.ignores_while_thinking}
    return found


def _has_no_effort(model: Model) -> bool:
    given = _given(model)
    effort = reasoning.get("effort") if isinstance(reasoning := given.get("reasoning"), Mapping) else None
    return "none" in (effort, given.get("reasoning_effort"))


def _given(model: Model) -> dict[str, Any]:
    """All that is set among its options or on its chat model, wherever that is nested."""
    if model.chat is None:
        given = dict(model.options)
    else:
        given = {name: getattr(model.chat, name) for name in getattr(model.chat, "model_fields_set", ())}
    for name in NESTED_OPTIONS:
        given |= nested if isinstance(nested := given.get(name), Mapping) else {}
    return {name: value for name, value in given.items() if value is not None}


def check_settings(model: Model, chat: Any, chosen: Mapping[str, Any], temperature: float | None) -> None:
    """Refuse an option, or a `chosen` setting of the scenario, that would not reach the model.

    `chat` is None where it cannot be made yet. `temperature` is the scenario's, whether it was chosen or not.
    """
    if providers.is_scripted(chat):
        return
    if model.tier:
        _check_tier(model, chat)
    if model.chat is None:
        options = providers.sorted_options(model)
        for name, reason in options.unusable.items():
            raise InputError(f"The option {name} of {model.name} cannot be used: {reason}.")
        own: dict[str, Any] = options.sampling | ({"max_tokens": options.limits} if options.limits else {})
        wanted = {**chosen, **own}
    else:
        _check_options_of_chat(model)
        own = providers.own_settings(model)
        wanted = {name: value for name, value in chosen.items() if name not in own}
    protocol = providers.protocol_of(chat) or providers.provider_of(model).protocol
    if chat is None and protocol == "langchain":
        return

    def refusal(problem: str, name: str) -> InputError:
        fix = f"Give the model the option {name}=none" if name in own else f"Run with --set {name}=none"
        return InputError(f"{model.name} {problem}. {fix}, or choose another model.")

    names, unused = providers.setting_names(model, protocol, chat), unused_settings(model, chat)
    takes = {"max_tokens" if name in providers.TOKEN_LIMITS else name for name in names if name not in unused}
    for name, value in wanted.items():
        if value is not None and name not in takes:
            raise refusal(unused.get(name, f"takes no {name} from careb, and one is set"), name)
    ignored = _ignored_settings(model, chat)
    for name in sorted(ignored.keys() & _given(model).keys() - wanted.keys()):
        raise InputError(f"{model.name} {ignored[name]}. Take {name} out of its options.")
    # A default temperature is not dropped for it, since a change of top_p would then be two changes.
    default = temperature if model.chat is None else None
    beside = {"temperature": default, **own, **wanted}
    if protocol == "anthropic" and wanted and None not in (beside["temperature"], beside.get("top_p")):
        raise refusal(
            "takes a top_p only where it has no temperature", "top_p" if "temperature" in wanted else "temperature"
        )


def _check_tier(model: Model, chat: Any) -> None:
    if model.chat is not None:
        if [model.tier] != split_tier(getattr(chat, "__dict__", {}))[1]:
            raise InputError(f"A service tier cannot be applied to {model.name}. Set it on the chat model.")
        return
    service = providers.service_of(model)
    if service.protocol == "langchain":  # Its class knows whether it has tiers, and its server which.
        is_offered = chat is None or "service_tier" in type(chat).model_fields
    else:
        is_offered = model.tier in service.tiers
    if not (is_offered or model.tier == "standard"):
        others = ", ".join(["standard", *list(service.tiers)[1:]])
        raise InputError(f"{model.name} has no {model.tier!r:.40} tier. Its provider has: {others}.")
    check_listed_tier(model)


def _check_options_of_chat(model: Model) -> None:
    for name, value in model.options.items():
        if getattr(model.chat, name, None) != value:
            raise InputError(f"The option {name} cannot be applied to {model.name}. Set it on the chat model.")
