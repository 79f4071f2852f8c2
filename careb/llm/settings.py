"""Whether what the user has set of a model can be sent to it."""

from collections.abc import Mapping
from typing import Any

from careb.core.errors import InputError
from careb.core.model import Model
from careb.llm import providers


def check_settings(model: Model, chat: Any, chosen: Mapping[str, Any], temperature: float | None) -> None:
    """Refuse an option, or a `chosen` setting of the scenario, that would not reach the model.

    `chat` is None where it cannot be made yet. `temperature` is the scenario's, whether it was chosen or not.
    """
    if providers.is_scripted(chat):
        return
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

    names, fixed = providers.setting_names(model, protocol, chat), providers.fixed_settings(chat)
    takes = {"max_tokens" if name in providers.TOKEN_LIMITS else name for name in names if name not in fixed}
    for name, value in wanted.items():
        if value is not None and name not in takes:
            raise refusal(f"takes no {name} from careb, and one is set", name)
    # A default temperature is not dropped for it, since a change of top_p would then be two changes.
    default = temperature if model.chat is None else None
    beside = {"temperature": default, **own, **wanted}
    if protocol == "anthropic" and wanted and None not in (beside["temperature"], beside.get("top_p")):
        raise refusal(
            "takes a top_p only where it has no temperature", "top_p" if "temperature" in wanted else "temperature"
        )


def _check_options_of_chat(model: Model) -> None:
    for name, value in model.options.items():
        if getattr(model.chat, name, None) != value:
            raise InputError(f"The option {name} cannot be applied to {model.name}. Set it on the chat model.")
