"""Keeps API keys out of run files and messages."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import SecretStr

from careb.core.model import Model

_NAMES = re.compile("key|secret|password|auth|token(?!s)|header|query|cookie", re.IGNORECASE)
_MAX_DEPTH = 20
_SHAPES = re.compile(
    r"\bsk-[\w*.-]{6,}|(?<=Bearer )\S+|(?<=Basic )[\w+/=]{8,}|(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=token=)[^&\s'\"]+"
)


class Secrets:
    def __init__(self, model: Model) -> None:
        found = [value for name, value in os.environ.items() if name.endswith(("_API_KEY", "_AUTH_TOKEN"))]
        found += _held([model.base_url, model.options, getattr(model.chat, "__dict__", {})])
        # A short placeholder such as "none" is no secret, and hiding it would garble ordinary words.
        self._known = sorted({value for value in found if len(value) >= 8}, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, "[hidden]")
        return text

    def hide_in_error(self, text: str) -> str:
        """Servers quote keys in part, so errors also lose whatever has the shape of one."""
        return _SHAPES.sub("[hidden]", self.hide(text))


def public(options: Any) -> Any:
    """A model's options without those, at any depth, that may hold a key or an address."""
    if isinstance(options, Mapping):
        return {
            name: public(value)
            for name, value in options.items()
            if not _NAMES.search(str(name)) and not (isinstance(value, str) and "://" in value)
        }
    return [public(item) for item in options] if isinstance(options, list | tuple) else options


def _held(value: Any, secret: bool = False, depth: int = 0) -> Iterator[str]:
    """The secrets in a setting. Everything under a name such as `headers` counts as one."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _held(item, secret or bool(_NAMES.search(str(name))), depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _held(item, secret, depth + 1)
    elif isinstance(value, str) and secret:
        yield value.removeprefix("Bearer ")
    elif isinstance(value, str) and value.startswith(("http://", "https://")):
        with suppress(ValueError):
            url = urlsplit(value)
            yield unquote(url.password or url.username or "")
            yield from (item for _, item in parse_qsl(url.query))
            yield from re.findall(r"[^/]{20,}", url.path)
