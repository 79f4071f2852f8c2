"""Keeps API keys out of run files and messages."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import SecretStr

from careb.core.model import Model

_NAMES = re.compile("key|secret|password|auth|token(?!s)", re.IGNORECASE)
_SHAPES = re.compile(
    r"\bsk-[\w*.-]{6,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=token=)[^&\s'\"]+"
)


class Secrets:
    def __init__(self, model: Model) -> None:
        found = [value for name, value in os.environ.items() if name.endswith(("_API_KEY", "_AUTH_TOKEN"))]
        found += _held({**model.options, **getattr(model.chat, "__dict__", {})})
        if model.base_url:
            url = urlsplit(model.base_url)
            found += [unquote(url.password or url.username or ""), *(value for _, value in parse_qsl(url.query))]
            found += re.findall(r"[^/]{20,}", url.path)
        # A short placeholder such as "none" is no secret, and hiding it would garble ordinary words.
        self._known = sorted({value for value in found if len(value) >= 8}, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, "[hidden]")
        return text

    def hide_in_error(self, text: str) -> str:
        """Servers quote keys in part, so errors also lose whatever has the shape of one."""
        return _SHAPES.sub("[hidden]", self.hide(text))


def _held(settings: Mapping[str, Any]) -> list[str]:
    found = []
    for name, value in settings.items():
        if isinstance(value, SecretStr):
            found.append(value.get_secret_value())
        elif isinstance(value, str) and _NAMES.search(str(name)):
            found.append(value.removeprefix("Bearer "))
        elif isinstance(value, Mapping):
            found += _held(value)
    return found
