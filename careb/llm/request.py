"""A request, how it is put to each protocol's LangChain class, and the raw reply that comes back."""

import inspect
import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from careb.core.model import OutputMode
from careb.core.schema import Schema
from careb.llm.budget import Tokens
from careb.llm.caching import Marks
from careb.llm.dialect import CHAT_API, Dialect
from careb.llm.errors import Fault
from careb.llm.parsing import CUT_OFF
from careb.llm.prompt import Block, Messages
from careb.llm.providers import Protocol, is_scripted, uses_responses

_OLLAMA_OPTIONS = ("num_ctx", "num_gpu", "num_thread", "repeat_last_n", "repeat_penalty", "stop", "top_k")
_OUTAGES = (
    "error", "insufficient_system_resource", "network_error", "abort", "unfinished",
    "pause_turn", "server_timeout", "compaction",  # Anthropic
    "failed", "cancelled", "queued", "in_progress", "incomplete",  # The Responses API
)  # fmt: skip
# careb's names for the ways in which a reply ends unusably, with the providers' own.
_FINISHES = {
    "length": ("max_output_tokens", "model_length"),
    "content_filter": (
        "content_filter", "content_filtered", "guardrail_intervened", "prohibited_content", "blocklist", "recitation",
        "spii",
    ),
    "failed_generation": (
        "schema_enforcement_failed", "function_call_filter", "malformed_function_call", "malformed_model_output",
        "malformed_tool_use",
    ),
}  # fmt: skip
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
    blocks: Sequence[Block] = ()
    """The prompt, with which `messages` begin."""
    step: str = ""


class Reply(NamedTuple):
    text: str
    reasoning: str = ""
    finish: str = ""
    tokens: Tokens | None = None
    served: str = ""
    fingerprint: str = ""
    tier: str = ""
    charge: float | None = None
    """What the server says that it cost."""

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
    settings: dict[str, Any]
    """Sampling, the token limit and the service tier, under the server's names for them."""
    limit: int
    marks: Marks | None = None
    reply: Reply | None = None
    fault: Fault | None = None
    seconds: float = 0.0
    cost: float | None = None
    priced_by: str = ""
    warning: str = ""

    @property
    def content(self) -> Sequence[tuple[str, Any]]:
        """The messages, with any marks for the provider's cache."""
        return self.marks.content(self.messages) if self.marks else self.messages


def invocation(protocol: Protocol, chat: Any, call: Call) -> Callable[[], Any]:
    """A function that makes the call and returns LangChain's message, with the answer in it unparsed."""
    return _INVOCATIONS[protocol](chat, call)


def _function(call: Call) -> dict[str, Any]:
    function = {"name": "answer", "description": call.request.tool, "parameters": call.schema}
    return {"type": "function", "function": function}


def _openai(chat: Any, call: Call) -> Callable[[], Any]:
    # All goes in the body. The client would rename the token limit, and given `response_format` it would parse the
    # reply itself, and lose it when that fails.
    body = {**(call.marks.fields if call.marks else {}), **call.settings, **(chat.extra_body or {})}
    if CHAT_API in call.dialect.refused:
        chat = chat.model_copy(update={"use_responses_api": True})
    if not uses_responses(chat):
        return partial(chat.invoke, call.content, extra_body=body | _openai_form(call))
    # LangChain translates the form for the Responses API, but drops the temperature of some models there.
    if chat.temperature is not None:
        body["temperature"] = chat.temperature
    # That API alone keeps each exchange by default.
    return partial(chat.invoke, call.content, extra_body=body, store=bool(chat.store), **_openai_form(call))


def _openai_form(call: Call) -> dict[str, Any]:
    if call.mode == "schema":
        wanted = {"name": "answer", "strict": True, "schema": call.schema}
        return {"response_format": {"type": "json_schema", "json_schema": wanted}}
    if call.mode == "tools":
        return {"tools": [_function(call)], "tool_choice": {"type": "function", "function": {"name": "answer"}}}
    return {"response_format": {"type": "json_object"}} if call.mode == "json" else {}


def _anthropic(chat: Any, call: Call) -> Callable[[], Any]:
    from anthropic import transform_schema

    given: dict[str, Any] = dict(call.settings)
    if call.mode == "schema":
        given["output_config"] = {"format": {"type": "json_schema", "schema": transform_schema(call.schema or {})}}
    elif call.mode == "tools":
        tool = {"name": "answer", "description": call.request.tool, "input_schema": call.schema}
        given |= {"tools": [tool], "tool_choice": {"type": "tool", "name": "answer"}}
    return partial(chat.invoke, call.content, **given)


def _ollama(chat: Any, call: Call) -> Callable[[], Any]:
    given: dict[str, Any] = {"stream": False, "format": "json" if call.mode == "json" else call.schema}
    if call.settings:  # Options given in a call replace all of the model's own.
        own = {key: getattr(chat, key, None) for key in _OLLAMA_OPTIONS}
        given["options"] = call.settings | {key: value for key, value in own.items() if value is not None}
    return partial(chat.invoke, call.messages, **given)


def _other(chat: Any, call: Call) -> Callable[[], Any]:
    """Classes differ in what a call may be given, but all read their own fields."""
    unset = {key: None for key in ("temperature", "top_p") if key in (*call.dialect.refused, *call.dialect.unused)}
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
    text = "".join(str(block.get("text", "")) for block in blocks if _is_answer(block))
    thoughts = [thought for block in blocks for thought in _thoughts_in(block)]
    thoughts.append(message.additional_kwargs.get("reasoning_content") or _reasoning_in(body))
    calls = [json.dumps(call["args"], ensure_ascii=False) for call in getattr(message, "tool_calls", [])]
    calls += [call["args"] or "" for call in getattr(message, "invalid_tool_calls", [])]
    if calls:
        thoughts.append(text)
        text = "\n".join(calls)
    about = message.response_metadata
    finish = next(filter(None, map(about.get, ("finish_reason", "stop_reason", "done_reason", "stopReason"))), "")
    if finish == "incomplete" and (reason := _finish(about.get("incomplete_details", {}).get("reason"))) in _FINISHES:
        finish = reason
    reasoning = "\n".join(thought for thought in thoughts if isinstance(thought, str) and thought)
    if protocol == "ollama" and not (finish or about.get("done")):
        # Ollama also breaks off a model that repeats itself. That is no outage, and the same seed would do it again.
        finish = "repetition" if _ends_in_repetition(text or reasoning) else "unfinished"
    if refusal := next(filter(None, (part.get("refusal") for part in (message.additional_kwargs, *blocks))), None):
        text, finish = str(refusal), "refusal"
    body = body if isinstance(body, dict) else {}
    served = about.get("model_name") or about.get("model")
    fingerprint = about.get("system_fingerprint") or body.get("provider")  # OpenRouter names the host that it chose.
    return Reply(
        text=storable(text),
        reasoning=storable(reasoning),
        finish=storable(_finish(finish))[:200],
        tokens=_tokens(getattr(message, "usage_metadata", None) or {}),
        served=storable(str(served))[:200] if served else "",
        fingerprint=storable(str(fingerprint))[:200] if fingerprint else "",
        tier=storable(str(about.get("service_tier") or ""))[:40],
        charge=_charge(body.get("usage") or about.get("token_usage") or {}),
    )


def reply_without_message(body: Any) -> Reply | None:
    """Gemini gives a choice no message if it blocked the prompt or had only thought, and LangChain then raises."""
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        choice, usage = body["choices"][0], body.get("usage") or {}
        if not choice.get("message") and (finish := _finish(choice["finish_reason"])) in _FINISHES:
            sent, total = int(usage.get("prompt_tokens", 0)), int(usage.get("total_tokens", 0))
            return Reply("", finish=finish, tokens=Tokens(sent, max(0, total - sent)))
    return None


def _finish(given: Any) -> str:
    """Gemini adds its reason after a colon."""
    word = str(given).partition(":")[0].lower()
    return next((name for name, others in _FINISHES.items() if word in others), str(given))


def _is_answer(block: dict[str, Any]) -> bool:
    return block.get("type") == "text" and block.get("phase") != "commentary"


def _thoughts_in(block: dict[str, Any]) -> list[Any]:
    """The Responses API gives them in parts, and may comment before it answers."""
    if block.get("type") == "text":
        return [] if _is_answer(block) else [block.get("text")]
    parts = [*(block.get("summary") or ()), *(block.get("content") or ())] if block.get("type") == "reasoning" else []
    return [block.get("thinking") or block.get("reasoning"), *(part.get("text") for part in parts)]


def _reasoning_in(body: Any) -> Any:
    """Ollama and OpenAI-compatible servers send it in fields that LangChain leaves out."""
    with suppress(LookupError, TypeError, AttributeError):
        message = body.get("message") or body["choices"][0]["message"]
        return next(filter(None, map(message.get, ("reasoning_content", "reasoning", "thinking"))), None)
    return None


def _ends_in_repetition(text: str) -> bool:
    """Thirty times the same token, which Ollama compares without the white space around it."""
    return len(text) - len(text.rstrip()) >= 30 or bool(_REPEATS.match("".join(text.split())[::-1]))


def _charge(usage: Any) -> float | None:
    """Where OpenRouter calls with the user's own key, its `cost` is a fee on top of what the host bills."""
    with suppress(LookupError, TypeError, ValueError):
        hosts = usage["cost_details"]["upstream_inference_cost"] if usage.get("is_byok") else 0
        charge = float(usage["cost"] + hosts)
        return charge if 0 <= charge < math.inf else None
    return None


def _tokens(usage: dict[str, Any]) -> Tokens | None:
    """No prompt is empty, so a server that counts none has not counted."""
    if not (sent := usage.get("input_tokens")):
        return None
    # LangChain puts the service tier before these names, as in `flex_cache_read`.
    details = usage.get("input_token_details", {}) | usage.get("output_token_details", {})
    details = {name.removeprefix("flex_").removeprefix("priority_"): value for name, value in details.items()}
    answered, reasoned = usage.get("output_tokens", 0), details.get("reasoning")
    unlisted = max(0, usage.get("total_tokens", 0) - sent - answered)  # Some servers count reasoning only there.
    written = details.get("cache_creation") or details.get("ephemeral_5m_input_tokens") or 0
    return Tokens(sent, answered + unlisted, reasoned or unlisted or reasoned, details.get("cache_read"), written)
