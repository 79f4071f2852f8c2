"""Which key goes to which address. One from the environment goes only to its own provider."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from careb.core.errors import InputError
from careb.core.model import Model

_AZURE = ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com", "api.cognitive.microsoft.com")
_DOMAINS = {
    "openai": ("api.openai.com",),
    "anthropic": ("api.anthropic.com",),
    "ollama": ("ollama.com",),
    "azure_openai": _AZURE,
    "azure_ai": (*_AZURE, "models.ai.azure.com"),
    "deepseek": ("api.deepseek.com",),
    "google_genai": ("generativelanguage.googleapis.com",),
    "openrouter": ("openrouter.ai",),
    "groq": ("api.groq.com",),
    "mistralai": ("mistral.ai",),
}
_ADDRESS = re.compile(r"(base|url|endpoint|host)$", re.IGNORECASE)
_KEY = re.compile(r"(key|token|credentials?)$")
NO_KEY = "none"
"""Given nothing, a provider's client would take its key from the environment."""


def is_providers_own(provider: str, address: str | None) -> bool:
    """None is the address to which its client goes by default."""
    if address is None:
        return True
    try:
        url = urlsplit(address)
        # An Azure key is that of one resource, which this variable names.
        resource = urlsplit(os.environ.get("AZURE_OPENAI_ENDPOINT", "") if provider == "azure_openai" else "")
    except ValueError:
        return False
    if resource.netloc and url[:2] == resource[:2]:
        return True
    domains = tuple(f".{domain}" for domain in _DOMAINS.get(provider, ()))
    return url.scheme == "https" and f".{url.hostname}".endswith(domains)


def key_for(model: Model, given: Any, variables: tuple[str, ...], address: str | None) -> Any:
    """For the protocols of OpenAI and Anthropic. `given` is the key among the model's options, if any."""
    if not (given or is_providers_own(model.name.partition(":")[0], address)):
        return NO_KEY
    key = given or next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")
    if not key:
        raise MissingKey(f"{model.name} needs a key. Set {variables[0]}, or give the base URL of a local server.")
    if isinstance(key, str) and not (key.isascii() and key.isprintable()):
        fix = "Give it again" if given else f"Set {variables[0]} again"
        raise InputError(f"The key of {model.name} holds a character that no key has. {fix}.")
    return key


def ollama_headers(key: str | None, address: str | None) -> dict[str, str]:
    """Its client sends OLLAMA_API_KEY to any host, unless a header is there already."""
    if not key and os.environ.get("OLLAMA_API_KEY"):
        host = address or os.environ.get("OLLAMA_HOST", "")
        key = None if is_providers_own("ollama", host) else NO_KEY
    return {"Authorization": f"Bearer {key}"} if key else {}


def must_withhold_key(provider: str, arguments: Mapping[str, Any]) -> bool:
    """For any other provider's class, which finds both its key and its address by itself."""
    if any(value and _KEY.search(name) for name, value in arguments.items()):
        return False
    prefixes = tuple(f"{stem.upper()}_" for stem in (provider, provider.removesuffix("ai")))
    settings = {name: value for name, value in os.environ.items() if name.startswith(prefixes)} | dict(arguments)
    addresses = [value for name, value in settings.items() if _ADDRESS.search(name) and isinstance(value, str)]
    return not all(is_providers_own(provider, address) for address in addresses if address)


class MissingKey(InputError):
    """Only a call needs it, so a dry run or a finished run does not."""
