"""Sorts whatever a provider's client raises into the few cases that call for different handling."""

import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from careb.llm.dialect import CHAT_API, refused_parts

Kind = Literal["passing", "no_capacity", "refused", "content_filter", "failed_generation", "length", "lasting"]
REJECTIONS = ("no_capacity", "refused")
"""These are in the ordinary course of things, and do not count as failed calls."""
UNNAMED = "unnamed"
"""Stands for a refused part where the server does not say which it is."""

_MOST_READ = 4000
_MAX_DEPTH = 10
_MAX_CHARACTERS = 100_000
# An error's body may quote the prompt or the reply, whose words say nothing of the fault.
_QUOTING = ("input", "flagged_input", "failed_generation")
_MESSAGES_KEY = re.compile(r"""["']messages\\*["']\s*:\s*\[""")
# Not "exceeded your current quota", which Gemini also says of a limit per minute.
_QUOTA = re.compile(
    "insufficient_quota|credit balance|insufficient (balance|credits)|usage limits|weight_exceeds|budget limit exceeded"
)
_DAILY_QUOTA = re.compile(r"perdayper|models-per-day")  # Gemini's quota ids, and OpenRouter's free models.
_RETRY_DELAY = re.compile(r"""retryDelay\\*['"]: \\*['"](\d+(?:\.\d+)?)s""")
_OUT_OF_TOKENS = re.compile("model output limit was reached|max completion tokens reached before")
_RESPONSES_ONLY = re.compile(r"(only (supported|available) \w+|\buse) (the responses api|/?v1/responses)")
_BLOCKED_ACCOUNT = re.compile(
    r"(account|organi[sz]ation|project|access|key)\b[^.]{0,60}(suspend|deactivat|banned|terminated)"
    r"|(account|organi[sz]ation|project|key) (was|is|has been) (flagged|blocked|disabled)|account_(deactivat|suspend)"
)
_FILTERED = re.compile(
    r"\bcontent_filter\b|content_policy_violation|responsibleaipolicy|content exists risk|prohibited_content"
    r"|\binvalid_prompt\b|\bbio_policy\b"
    r"|\b(input|prompt|request|message|content) (was|is|has been) flagged"
    r"|(blocked|filtered|rejected|violat)[^.]{0,80}content (management )?(filter|policy)"
)
_FILTER_DOWN = re.compile(r"content_filter_error|(filter|moderation)[^.]{0,40}(unavailable|timed out|is down)")
_FAILED_GENERATION = re.compile("tool_use_failed|json_validate_failed|output_parse_failed")
_OVERFLOW = re.compile("context.(length|size|window)|prompt is too long|too many tokens(?!.*(wait|per (minute|day)))")
# Older llama.cpp gives this status 500. Its "Context size has been exceeded" is of all requests together, and passes.
_OVERFLOW_AS_500 = re.compile("exceed_context_size_error|exceeds the available context size")
_BUSY = (429, 498, 503)  # Groq has 498 for its flex tier.
_PARTS_AS_500 = ("mode", "system")
_DROPPED = re.compile("Timeout|Connection|RemoteProtocol|ReadError|WriteError|JSONDecode|ResponseValidation|Incomplete")
# What the providers' clients raise when status 200 comes with something other than a reply.
_GARBLED = (ValueError, TypeError, LookupError, AttributeError)


@dataclass
class Fault(Exception):
    """`passing` is worth a retry, and `refused` is worth one without the first of `parts` that can go.

    `no_capacity` is the flex tier's refusal, which is waited out.
    `content_filter`, `failed_generation` and `length` concern one question, and stand for its reply.
    """

    kind: Kind
    message: str
    retry_after: float | None = None
    parts: tuple[str, ...] = ()
    may_be_billed: bool = False
    """The server may have finished a reply that never arrived."""
    is_busy: bool = False
    """The server turned the request away for now, and did no work on it."""


def classify(error: BaseException, hide: Callable[[str], str], by_http: bool) -> Fault:
    """`hide` takes secrets out of a text; `by_http` is whether a known client raised the error.

    LangChain's types follow the status alone, and Ollama's client has none, so the code and the body count too.
    """
    from langchain_core.exceptions import ContextOverflowError, ModelError

    chain = list(_causes(error))
    names = " ".join(kind.__name__ for cause in chain for kind in type(cause).__mro__)
    body = next(filter(None, map(_body_of, chain)), None)
    status, retry_after = _status(chain, body), _retry_after(chain, body)
    texts = list(dict.fromkeys(_texts_in(body))) or list(_texts_in(str(error)))
    said = " ".join(texts)
    text = said.lower()[:_MOST_READ]
    detail = hide(" ".join(f"{type(error).__name__}: {status or ''} {said}".split()))[:300]
    detail = detail.encode(errors="replace").decode()

    def lasting(what: str, fix: str) -> Fault:
        return Fault("lasting", f"{what} ({detail}). {fix}")

    if status in (400, 401, 403):
        if _BLOCKED_ACCOUNT.search(text):
            return lasting("the account is blocked", "Take that up with the provider.")
        # Azure may stop a prompt for one category while its filter for another is down.
        if _FILTER_DOWN.search(text) and "responsibleaipolicy" not in text:
            return Fault("passing", detail, retry_after)
    if (status in (400, 403) or (status is None and isinstance(error, ErrorInReply))) and _FILTERED.search(text):
        return Fault("content_filter", detail)
    if status == 400 and _OUT_OF_TOKENS.search(str(body).lower()):
        return Fault("length", detail)
    if status == 429 and _DAILY_QUOTA.search(str(body).lower()):
        return lasting("the quota for today is spent", "Go on tomorrow, or have the provider raise it.")
    if (status == 400 and _FAILED_GENERATION.search(text)) or "token repeat limit" in text:
        return Fault("failed_generation", detail)
    if _QUOTA.search(text) or (status == 402 and retry_after is None and not re.search("in.flight", text)):
        return lasting("the quota is spent", "Add credit with the provider.")
    if status in (401, 403) or "api key not valid" in text:
        fix = "Check the API key in your environment. A server that is not the provider's needs the option api_key."
        return lasting("the key was refused", fix)
    if status in (400, 404) and _RESPONSES_ONLY.search(text):
        return Fault("refused", detail, parts=(CHAT_API,))
    if status == 404 and "no endpoints found that" in text:  # OpenRouter has the model, but not for this request.
        return Fault("refused", detail, parts=(UNNAMED if "requested parameters" in text else "mode",))
    if status == 404:
        return lasting("the server does not know this model", "Check the model's name and the base URL.")
    if isinstance(error, ContextOverflowError) or _overflows(status, text):
        return overflow(detail)
    if "unexpected keyword argument" in text:
        return lasting("the provider's client refuses an option", "Check the model's options.")
    # With no status, it is LangChain that refuses, for a model that it knows.
    refusing = status in (400, 422, 501) or (status is None and "support" in text)
    parts = refused_parts([one.lower()[:_MOST_READ] for one in texts])
    if not refusing:
        parts = tuple(part for part in parts if status == 500 and part in _PARTS_AS_500)
    if parts:
        return Fault("refused", detail, parts=parts)
    if "ConnectError" in names or "ConnectionRefusedError" in names or "failed to connect" in text:
        return lasting("the server cannot be reached", "Start it, or check the base URL and your network.")
    answered = hasattr(error, "response") or (by_http and isinstance(error, _GARBLED))
    retryable = isinstance(error, ModelError) and error.is_retryable
    if status is None and (retryable or answered or _DROPPED.search(names)):
        return Fault("passing", detail, may_be_billed=True)
    if status is not None and (status in (-1, 402, 408, 409, *_BUSY) or status >= 500):
        return Fault("passing", detail, retry_after, is_busy=status in _BUSY)
    return lasting("the call failed", "Put that right.")


def overflow(detail: str) -> Fault:
    """Lowering the token limit instead would cut off a model's thinking, and a fallback would then answer for it."""
    fix = "Give the server a larger one, lower max_events or max_tokens, or turn thinking down."
    return Fault("lasting", f"the prompt, with its reply, overflows the context ({detail}). {fix}")


def lasting_refusal(fault: Fault, mode: str, sent: Collection[str]) -> Fault:
    """What to tell the user of a refusal to which careb may not, or cannot, adapt."""
    suspects = sent if UNNAMED in fault.parts else fault.parts
    sampling = [part for part in suspects if part in ("temperature", "top_p") and part in sent]
    if sampling:
        what = f"it does not take the {' or '.join(sampling)} that the scenario or an option sets"
        fix = f"Run with {' '.join(f'--set {part}=none' for part in sampling)}. Take it out of any model options too."
    elif "mode" in fault.parts or "size" in fault.parts:
        what, fix = f"it refuses {mode} output", "Choose another --output-mode."
    else:
        what, fix = "it refuses the request", "Check the model's options, and max_tokens."
    return Fault("lasting", f"{what} ({fault.message}). {fix}")


def _overflows(status: int | None, text: str) -> bool:
    """A busy server also speaks of too many tokens, so the status must put the fault in the request."""
    if status in (400, 422):
        return bool(_OVERFLOW.search(text))
    if status is None:
        return bool(_OVERFLOW.search(text)) and "too many tokens" not in text
    return status == 413 or (status == 500 and bool(_OVERFLOW_AS_500.search(text)))


def _status(chain: list[BaseException], body: Any) -> int | None:
    found = [getattr(cause, "status_code", None) for cause in chain]
    found += [getattr(getattr(cause, "response", None), "status_code", None) for cause in chain]
    found += [body.get("code") if isinstance(body, dict) else None, *(getattr(cause, "code", None) for cause in chain)]
    return next((code for code in found if isinstance(code, int) and (code == -1 or 300 <= code < 600)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(chain: list[BaseException], body: Any) -> float | None:
    """Seconds to wait, from a header that holds milliseconds, seconds or a date, or else from Gemini's body."""
    for cause in chain:
        headers: Any = getattr(getattr(cause, "response", None), "headers", None) or {}
        for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
            value = headers.get(name, "")
            if re.fullmatch(r"\d+(\.\d+)?", value):
                return float(value) * unit
            try:
                return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
            except ValueError:
                continue
    delay = _RETRY_DELAY.search(str(body or chain[0]))
    return float(int(float(delay[1])) + 1) if delay else None  # It may have been rounded down to whole seconds.


class ErrorInReply(ValueError):
    """It came with status 200. Its argument is the error's body."""


def error_in(body: Any) -> ErrorInReply | None:
    """The error that a response with status 200 holds. OpenRouter may put it inside the choice."""
    with suppress(LookupError, TypeError, AttributeError):
        if error := body.get("error") or body["choices"][0].get("error"):
            return ErrorInReply(error if isinstance(error, dict) else {"message": error})
    return None


def _body_of(error: BaseException) -> Any:
    """The text of an SDK's exception holds little of the body, and nothing of Gemini's, which is a list."""
    with suppress(Exception):  # No response, one that was never read, or one that is not JSON.
        if isinstance(body := error.response.json(), dict | list):  # type: ignore[attr-defined]
            return body
    # LangChain raises the `error` of a response with status 200 as it is.
    return next((argument for argument in error.args if isinstance(argument, dict)), None)


def _texts_in(body: Any, depth: int = 0) -> Iterator[str]:
    """The texts in an error's body, its message first."""
    if isinstance(body, str):
        yield " ".join(_without_request(body[:_MAX_CHARACTERS]).split())
    elif isinstance(body, dict) and depth < _MAX_DEPTH and not {"model", "messages"} <= body.keys():
        for key in sorted(body, key=lambda key: key not in ("error", "message")):
            yield from () if key in _QUOTING else _texts_in(body[key], depth + 1)
    elif isinstance(body, list) and depth < _MAX_DEPTH:
        for item in body:
            yield from _texts_in(item, depth + 1)


def _without_request(text: str) -> str:
    """Cuts out every object that has `messages`, since an echoed request names every part that could be refused."""
    kept: list[str] = [""]  # The text so far, and then that of each object that is still open.
    for piece in re.split("([{}])", text):
        if piece == "{":
            kept.append(piece)
        elif piece == "}" and len(kept) > 1:
            closed = kept.pop() + piece
            kept[-1] += "..." if _MESSAGES_KEY.search(closed) else closed
        else:
            kept[-1] += piece
    cut_short = next((at for at in range(1, len(kept)) if _MESSAGES_KEY.search(kept[at])), len(kept))
    return "".join(kept[:cut_short])
