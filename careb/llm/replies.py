"""A model's raw reply, taken from LangChain's message."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from careb.llm.budget import Tokens
from careb.llm.parsing import CUT_OFF
from careb.llm.providers import Protocol

_OUTAGES = ("error", "insufficient_system_resource", "network_error", "abort", "unfinished")
_REPEATS = re.compile(r"(.{1,40}?)\1{29}", re.DOTALL)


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
