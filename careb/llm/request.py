"""A request, how it is put to each protocol's LangChain class, and the raw reply that comes back."""

import inspect
import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from careb.core.model import OutputMode
from careb.core.schema import Schema
from careb.llm.budget import Tokens
from careb.llm.dialect import Dialect
from careb.llm.errors import Fault
from careb.llm.parsing import CUT_OFF
from careb.llm.prompt import Messages
from careb.llm.providers import Protocol, is_scripted

_OLLAMA_OPTIONS = (
    "mirostat", "mirostat_eta", "mirostat_tau", "num_ctx", "num_gpu", "num_thread", "repeat_last_n", "repeat_penalty",
    "stop", "tfs_z", "top_k",
)  # fmt: skip
_OUTAGES = ("error", "insufficient_system_resource", "network_error", "abort", "unfinished")
_REPEATS = re.compile(r"(.{1,40}?)\1{29}", re.DOTALL)


@dataclass(slots=True)
class Request:
    """What a question asks of a model, before anything is adapted to a server."""

    messages: Messages
    schema: Schema
    temperature: float | None
    top_p: float | None
    max_tokens: int
    seed: int
    tool: str
    """The description of the tool by which the answer is given, where the server takes it so."""
    chosen: tuple[str, ...] = ()
    """Those of `temperature`, `top_p` and `max_tokens` that the user chose, and careb therefore never changes."""
    varying: Collection[str] = ()
    """The fields whose choices or keys differ from one question to the next."""


class Reply(NamedTuple):
    text: str
    reasoning: str = ""
    finish: str = ""
    tokens: Tokens | None = None
    served: str = ""
    fingerprint: str = ""

    @property
    def is_outage(self) -> bool:
        """OpenRouter, DeepSeek, vLLM and Ollama report with status 200 a failure that came after generation began."""
        return self.finish.lower() in _OUTAGES

    @property
    def overflowed(self) -> bool:
        """Anthropic takes a request whose reply may not fit, and stops where the context ends."""
        return self.finish == "model_context_window_exceeded"

    @property
    def ran_out_thinking(self) -> bool:
        """Some servers show nothing of the thinking but an empty reply."""
        if self.finish.lower() not in CUT_OFF:
            return False
        thought = self.reasoning or (self.tokens and self.tokens.reasoning) or "<think" in self.text
        return bool(thought) or not self.text.strip()


@dataclass
class Call:
    """A request as it is really sent, and then what came of it. A reply that comes with a fault is still billed."""

    request: Request
    dialect: Dialect
    mode: OutputMode
    schema: Schema | None
    messages: Messages
    settings: dict[str, float]
    """Sampling and the token limit, under the server's names for them."""
    limit: int
    reply: Reply | None = None
    fault: Fault | None = None
    seconds: float = 0.0
    cost: float | None = None
    priced_by: str = ""
    warning: str = ""


def invocation(protocol: Protocol, chat: Any, call: Call) -> Callable[[], Any]:
    """A function that makes the call and returns LangChain's message, with the answer in it unparsed."""
    return _INVOCATIONS[protocol](chat, call)


def _function(call: Call) -> dict[str, Any]:
    function = {"name": "answer", "description": call.request.tool, "parameters": call.schema}
    return {"type": "function", "function": function}


def _openai(chat: Any, call: Call) -> Callable[[], Any]:
    # All goes in the body. The client would rename the token limit, and given `response_format` it would parse the
    # reply itself, and lose it when that fails.
    body = call.settings | (chat.extra_body or {})
    if call.mode == "schema":
        wanted = {"name": "answer", "strict": True, "schema": call.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": wanted}
    elif call.mode == "json":
        body["response_format"] = {"type": "json_object"}
    elif call.mode == "tools":
        body |= {"tools": [_function(call)], "tool_choice": {"type": "function", "function": {"name": "answer"}}}
    return partial(chat.invoke, call.messages, extra_body=body)


def _anthropic(chat: Any, call: Call) -> Callable[[], Any]:
    from anthropic import transform_schema

    given: dict[str, Any] = dict(call.settings)
    if call.mode == "schema":
        given["output_config"] = {"format": {"type": "json_schema", "schema": transform_schema(call.schema or {})}}
    elif call.mode == "tools":
        tool = {"name": "answer", "description": call.request.tool, "input_schema": call.schema}
        given |= {"tools": [tool], "tool_choice": {"type": "tool", "name": "answer"}}
    # An agent's system message is the same in all its calls. Anthropic caches only what is marked.
    messages = [
        (role, [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}] if role == "system" else text)
        for role, text in call.messages
    ]
    return partial(chat.invoke, messages, **given)


def _ollama(chat: Any, call: Call) -> Callable[[], Any]:
    given: dict[str, Any] = {"stream": False, "format": "json" if call.mode == "json" else call.schema}
    if call.settings:  # Options given in a call replace all of the model's own.
        own = {key: getattr(chat, key, None) for key in _OLLAMA_OPTIONS}
        given["options"] = call.settings | {key: value for key, value in own.items() if value is not None}
    return partial(chat.invoke, call.messages, **given)


def _other(chat: Any, call: Call) -> Callable[[], Any]:
    """Classes differ in what a call may be given, but all read their own fields."""
    unset = {key: None for key in ("temperature", "top_p") if key in call.dialect.refused}
    bound = chat.model_copy(update=unset | call.settings)
    try:
        if call.mode == "schema":
            titled = {"title": "answer", "description": call.request.tool, **(call.schema or {})}
            # The first step is the model, bound to the schema in the provider's own way. The second would parse.
            bound = bound.with_structured_output(titled, method="json_schema", strict=True).first
        elif call.mode == "tools":
            bound = bound.bind_tools([_function(call)], tool_choice="answer")
    except (NotImplementedError, ValueError, TypeError, AttributeError) as error:
        raise Fault("refused", f"{type(chat).__name__} raised {type(error).__name__}", parts=("mode",)) from None
    return partial(bound.invoke, call.messages)


def _plain(chat: Any, call: Call) -> Callable[[], Any]:
    given = {"schema": call.request.schema, "seed": call.request.seed} if is_scripted(chat) else {}
    kind: type = type(chat)
    if _has_stock_invoke(kind) and not (chat.callbacks or chat.rate_limiter or getattr(chat, "streaming", False)):
        return partial(_generate, chat, call.messages, given)
    return partial(chat.invoke, call.messages, **given)


@cache
def _has_stock_invoke(kind: type) -> bool:
    """Whether all that the class does in a call lies in `_generate`, the method that every chat model defines."""
    from langchain_core.language_models import BaseChatModel

    wrappers = ("invoke", "generate_prompt", "generate", "_generate_with_cache", "_should_stream")
    if not issubclass(kind, BaseChatModel) or "run_manager" not in inspect.signature(kind._generate).parameters:
        return False
    return all(getattr(kind, name) is getattr(BaseChatModel, name) for name in wrappers)


def _generate(chat: Any, messages: Messages, given: dict[str, Any]) -> Any:
    """`invoke` without its set-up of callbacks and traces, which takes longer than a model in this process does."""
    manager, classes = _for_generate()
    # Given no id, each message would draw a UUID.
    sent = [classes[role](text, id=str(place)) for place, (role, text) in enumerate(messages)]
    result = chat._generate(sent, None, run_manager=manager, **given)
    first = result.generations[0]
    message = first.message
    if about := (result.llm_output or {}) | (first.generation_info or {}):
        message.response_metadata = about | message.response_metadata
    return message


@cache
def _for_generate() -> tuple[Any, dict[str, Any]]:
    from langchain_core.callbacks import CallbackManagerForLLMRun
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

    classes = {"system": SystemMessage, "user": HumanMessage, "assistant": AIMessage}
    return CallbackManagerForLLMRun.get_noop_manager(), classes


_INVOCATIONS = {"openai": _openai, "anthropic": _anthropic, "ollama": _ollama, "langchain": _other, "plain": _plain}


def reply_in(message: Any, body: Any, protocol: Protocol, storable: Callable[[str], str]) -> Reply:
    """`body` is the response's JSON, if it was seen."""
    blocks = message.content if isinstance(message.content, list) else [message.content]
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    text = "".join(str(block.get("text", "")) for block in blocks if block.get("type") == "text")
    thoughts = [block.get("thinking") or block.get("reasoning") for block in blocks]
    thoughts.append(message.additional_kwargs.get("reasoning_content") or _reasoning_in(body))
    calls = [json.dumps(call["args"], ensure_ascii=False) for call in getattr(message, "tool_calls", [])]
    calls += [call["args"] or "" for call in getattr(message, "invalid_tool_calls", [])]
    if calls:
        thoughts.append(text)
        text = "\n".join(calls)
    about = message.response_metadata
    finish = about.get("finish_reason") or about.get("stop_reason") or about.get("done_reason")
    finish = finish or about.get("stopReason") or ""
    reasoning = "\n".join(thought for thought in thoughts if isinstance(thought, str) and thought)
    if protocol == "ollama" and not (finish or about.get("done")):
        # Ollama also breaks off a model that repeats itself. That is no outage, and the same seed would do it again.
        finish = "repetition" if _ends_in_repetition(text or reasoning) else "unfinished"
    if refusal := message.additional_kwargs.get("refusal"):
        text, finish = str(refusal), "refusal"
    served, fingerprint = about.get("model_name") or about.get("model"), about.get("system_fingerprint")
    return Reply(
        text=storable(text),
        reasoning=storable(reasoning),
        finish=storable(str(finish))[:200],
        tokens=_tokens(getattr(message, "usage_metadata", None) or {}),
        served=storable(str(served))[:200] if served else "",
        fingerprint=storable(str(fingerprint))[:200] if fingerprint else "",
    )


def _reasoning_in(body: Any) -> Any:
    """Ollama and OpenAI-compatible servers send it in fields that LangChain leaves out."""
    with suppress(LookupError, TypeError, AttributeError):
        message = body.get("message") or body["choices"][0]["message"]
        return next(filter(None, map(message.get, ("reasoning_content", "reasoning", "thinking"))), None)
    return None


def _ends_in_repetition(text: str) -> bool:
    """Thirty times the same token, which Ollama compares without the white space around it."""
    return len(text) - len(text.rstrip()) >= 30 or bool(_REPEATS.match("".join(text.split())[::-1]))


def _tokens(usage: dict[str, Any]) -> Tokens | None:
    """No prompt is empty, so a server that counts none has not counted."""
    if not (sent := usage.get("input_tokens")):
        return None
    answered, reasoned = usage.get("output_tokens", 0), usage.get("output_token_details", {}).get("reasoning")
    unlisted = max(0, usage.get("total_tokens", 0) - sent - answered)  # Some servers count reasoning only there.
    cache = usage.get("input_token_details", {})
    written = cache.get("cache_creation") or cache.get("ephemeral_5m_input_tokens") or 0
    return Tokens(sent, answered + unlisted, reasoned or unlisted or reasoned, cache.get("cache_read"), written)
