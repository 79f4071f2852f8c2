"""What differs between providers: how a client is made, and how a request says what it wants."""

import importlib
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from careb.core.errors import InputError, missing_extra
from careb.core.model import Model, OutputMode, Unreachable
from careb.core.schema import Schema
from careb.llm.prompt import Messages

_CLASSES = {"openai": "ChatOpenAI", "anthropic": "ChatAnthropic", "ollama": "ChatOllama"}
MODES: dict[str | None, tuple[OutputMode, ...]] = {
    "openai": ("schema", "tools", "json", "prompt"),
    "anthropic": ("schema", "tools", "prompt"),
    "ollama": ("schema", "json", "prompt"),
    None: ("prompt",),
}
_TOOL = {"name": "answer", "description": "Give your answer."}
_OLLAMA_CONTEXT = 8192  # Its own default is smaller than a village prompt, and it cuts what does not fit.


@dataclass(frozen=True)
class Request:
    messages: Messages
    schema: Schema
    temperature: float | None
    top_p: float | None
    max_tokens: int
    seed: int


def provider_of(model: Model) -> str | None:
    if model.chat is None:
        return model.name.partition(":")[0]
    packages = {kind.__module__.partition(".")[0] for kind in type(model.chat).__mro__}
    return next((provider for provider in _CLASSES if f"langchain_{provider}" in packages), None)


def connect(model: Model, timeout: float) -> Any:
    """A chat model that neither retries nor caches: the journal and the caller do both."""
    if isinstance(model.chat, Unreachable):
        raise InputError(f"A run file cannot say how to reach {model.name}. Give the model again, with its base URL.")
    if model.chat is not None:
        from langchain_core.globals import get_llm_cache

        cached = model.chat.cache or (model.chat.cache is None and get_llm_cache())
        return model.chat.model_copy(update={"cache": False}) if cached else model.chat

    provider, _, name = model.name.partition(":")
    try:
        make = getattr(importlib.import_module(f"langchain_{provider}"), _CLASSES[provider])
    except ImportError:
        raise missing_extra(provider, model.name) from None
    settings: dict[str, Any] = {"model": name, "cache": False}
    url = urlsplit(model.base_url or "")
    if model.base_url:
        settings["base_url"] = url._replace(query="").geturl()
    if provider == "ollama":
        settings |= {"client_kwargs": {"timeout": timeout}, "num_ctx": _OLLAMA_CONTEXT}
    else:
        variable = f"{provider.upper()}_API_KEY"
        key = os.environ.get(variable, "").strip()
        if not (key or model.base_url or "api_key" in model.options):
            raise InputError(f"{model.name} needs a key. Set {variable}, or give the base URL of a local server.")
        settings |= {"api_key": key or "none", "timeout": timeout, "max_retries": 0}
    if provider == "openai":
        settings |= {"use_responses_api": False, "default_query": dict(parse_qsl(url.query))}
    try:
        return make(**settings | model.options)
    except (ValueError, TypeError) as error:
        # The error's own text may quote the key.
        raise InputError(
            f"{_CLASSES[provider]} refuses the options of {model.name} ({type(error).__name__})."
        ) from None


def arguments(
    provider: str | None, model: Model, chat: Any, request: Request, mode: str, seeded: bool
) -> dict[str, Any]:
    """The keyword arguments of one `invoke`. A user's own chat model keeps its own sampling."""
    schema = _bare(request.schema) if provider else {}
    sampling: dict[str, Any] = {}
    if model.chat is None:
        given = {"temperature": request.temperature, "top_p": request.top_p, "seed": request.seed if seeded else None}
        sampling = {key: value for key, value in given.items() if value is not None and key not in model.options}
        sampling["max_tokens"] = model.options.get("max_tokens", request.max_tokens)
    if provider == "openai":
        return _openai(schema, mode, sampling, chat.extra_body or {}, compatible=model.base_url is not None)
    if provider == "anthropic":
        return _anthropic(schema, mode, sampling)
    if provider == "ollama":
        return _ollama(schema, mode, sampling, chat)
    return {"schema": request.schema, "seed": request.seed} if chat._llm_type == "careb-scripted" else {}


def _openai(
    schema: Schema, mode: str, sampling: dict[str, Any], body: dict[str, Any], compatible: bool
) -> dict[str, Any]:
    # Passed as `response_format`, the client would parse the reply itself, and lose it when that fails.
    body = dict(body)
    if mode == "schema":
        wanted = {"name": "answer", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": wanted}
    elif mode == "json":
        body["response_format"] = {"type": "json_object"}
    elif mode == "tools":
        body["tools"] = [{"type": "function", "function": {**_TOOL, "parameters": schema}}]
        body["tool_choice"] = {"type": "function", "function": {"name": "answer"}}
    if compatible and "max_tokens" in sampling:  # The client renames it to a field that some servers ignore.
        body["max_tokens"] = sampling.pop("max_tokens")
    return {**sampling, "extra_body": body}


def _anthropic(schema: Schema, mode: str, sampling: dict[str, Any]) -> dict[str, Any]:
    from anthropic import transform_schema

    # Claude has no seed, and refuses top_p beside temperature.
    dropped = ("seed", "top_p") if "temperature" in sampling else ("seed",)
    given = {key: value for key, value in sampling.items() if key not in dropped}
    if mode == "schema":
        given["output_config"] = {"format": {"type": "json_schema", "schema": transform_schema(schema)}}
    elif mode == "tools":
        given |= {"tools": [{**_TOOL, "input_schema": schema}], "tool_choice": {"type": "tool", "name": "answer"}}
    return given


def _ollama(schema: Schema, mode: str, sampling: dict[str, Any], chat: Any) -> dict[str, Any]:
    given: dict[str, Any] = {"stream": False, "format": {"schema": schema, "json": "json"}.get(mode)}
    if sampling:  # Options given in a call replace all of the model's own.
        sampling["num_predict"] = sampling.pop("max_tokens")
        own = ("num_ctx", "num_predict", "temperature", "top_p", "top_k", "seed", "repeat_penalty", "num_thread")
        given["options"] = sampling | {key: getattr(chat, key) for key in own if getattr(chat, key) is not None}
    return given


def _bare(schema: Schema) -> Schema:
    """Without descriptions: the prompt has them, and providers bill for the schema too."""
    bare = {key: value for key, value in schema.items() if key != "description"}
    if "properties" in bare:
        bare["properties"] = {key: _bare(value) for key, value in bare["properties"].items()}
    if "items" in bare:
        bare["items"] = _bare(bare["items"])
    if "anyOf" in bare:
        bare["anyOf"] = [_bare(branch) for branch in bare["anyOf"]]
    return bare
