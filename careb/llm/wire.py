"""How a request is put to each protocol's LangChain class, so that the reply comes back unparsed."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from careb.llm.errors import Fault
from careb.llm.providers import TOKEN_LIMITS, Protocol

if TYPE_CHECKING:
    from careb.llm.adapting import Plan

_OLLAMA_OPTIONS = (
    "mirostat", "mirostat_eta", "mirostat_tau", "num_ctx", "num_gpu", "num_thread", "repeat_last_n", "repeat_penalty",
    "stop", "tfs_z", "top_k",
)  # fmt: skip
_SETTINGS = {
    "openai": ["temperature", "top_p", "seed", "max_tokens", "max_completion_tokens"],
    "anthropic": ["temperature", "top_p", "max_tokens"],
    "ollama": ["temperature", "top_p", "seed", "num_predict"],
}


def setting_names(protocol: Protocol, chat: Any) -> list[str]:
    """The sampling settings that can be sent, and the names for a token limit with the preferred one first."""
    fields = getattr(type(chat), "model_fields", ())
    return _SETTINGS.get(protocol) or [key for key in ("temperature", "top_p", "seed", *TOKEN_LIMITS) if key in fields]


def invocation(protocol: Protocol, chat: Any, plan: "Plan") -> Callable[[], Any]:
    """A function that makes the call and returns LangChain's message."""
    if protocol == "plain":
        scripted = chat._llm_type == "careb-scripted"
        arguments = {"schema": plan.request.schema, "seed": plan.request.seed} if scripted else {}
        return partial(chat.invoke, plan.messages, **arguments)
    return {"openai": _openai, "anthropic": _anthropic, "ollama": _ollama, "langchain": _other}[protocol](chat, plan)


def _function(plan: "Plan") -> dict[str, Any]:
    function = {"name": "answer", "description": plan.request.tool, "parameters": plan.schema}
    return {"type": "function", "function": function}


def _openai(chat: Any, plan: "Plan") -> Callable[[], Any]:
    # All goes in the body. The client would rename the token limit, and given `response_format` it would parse the
    # reply itself, and lose it when that fails.
    body = plan.settings | (chat.extra_body or {})
    if plan.mode == "schema":
        wanted = {"name": "answer", "strict": True, "schema": plan.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": wanted}
    elif plan.mode == "json":
        body["response_format"] = {"type": "json_object"}
    elif plan.mode == "tools":
        body |= {"tools": [_function(plan)], "tool_choice": {"type": "function", "function": {"name": "answer"}}}
    return partial(chat.invoke, plan.messages, extra_body=body)


def _anthropic(chat: Any, plan: "Plan") -> Callable[[], Any]:
    from anthropic import transform_schema

    given: dict[str, Any] = dict(plan.settings)
    if plan.mode == "schema":
        given["output_config"] = {"format": {"type": "json_schema", "schema": transform_schema(plan.schema or {})}}
    elif plan.mode == "tools":
        tool = {"name": "answer", "description": plan.request.tool, "input_schema": plan.schema}
        given |= {"tools": [tool], "tool_choice": {"type": "tool", "name": "answer"}}
    # An agent's system message is the same in all its calls. Anthropic caches only what is marked.
    messages = [
        (role, [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}] if role == "system" else text)
        for role, text in plan.messages
    ]
    return partial(chat.invoke, messages, **given)


def _ollama(chat: Any, plan: "Plan") -> Callable[[], Any]:
    given: dict[str, Any] = {"stream": False, "format": "json" if plan.mode == "json" else plan.schema}
    if plan.settings:  # Options given in a call replace all of the model's own.
        own = {key: getattr(chat, key, None) for key in _OLLAMA_OPTIONS}
        given["options"] = plan.settings | {key: value for key, value in own.items() if value is not None}
    return partial(chat.invoke, plan.messages, **given)


def _other(chat: Any, plan: "Plan") -> Callable[[], Any]:
    """Classes differ in what a call may be given, but all read their own fields."""
    unset = {key: None for key in ("temperature", "top_p") if key in plan.dialect.refused}
    bound = chat.model_copy(update=unset | plan.settings)
    try:
        if plan.mode == "schema":
            titled = {"title": "answer", "description": plan.request.tool, **(plan.schema or {})}
            # The first step is the model, bound to the schema in the provider's own way. The second would parse.
            bound = bound.with_structured_output(titled, method="json_schema", strict=True).first
        elif plan.mode == "tools":
            bound = bound.bind_tools([_function(plan)], tool_choice="answer")
    except (NotImplementedError, ValueError, TypeError, AttributeError) as error:
        raise Fault("refused", f"{type(chat).__name__} raised {type(error).__name__}", parts=("mode",)) from None
    return partial(bound.invoke, plan.messages)
