"""The providers' table, a model's options, and the LangChain chat model that is made from them."""

import importlib
import inspect
import ipaddress
import json
import os
import re
import warnings
from collections.abc import Mapping
from functools import partial
from math import isfinite
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from pydantic import ValidationError

from careb.core.errors import InputError, missing_extra, unknown
from careb.core.model import NESTED_OPTIONS, Model, OutputMode, Unreachable, split_tier
from careb.llm import keys

Protocol = Literal["openai", "anthropic", "ollama", "langchain", "plain"]
"""`langchain` is any other provider, by LangChain's common interface; `plain` is any other chat model of a user's."""

MODES: dict[Protocol, tuple[OutputMode, ...]] = {
    "openai": ("schema", "tools", "json", "prompt"),
    "anthropic": ("schema", "tools", "prompt"),
    "ollama": ("schema", "json", "prompt"),
    "langchain": ("schema", "tools", "prompt"),
    "plain": ("prompt",),
}


class Provider(NamedTuple):
    protocol: Protocol
    keys: tuple[str, ...] = ()
    """The environment variables that may hold its key."""
    addresses: tuple[str, ...] = ()
    """Those that may hold its address."""
    url: str | None = None
    """Its address otherwise. A client that is given none may find another in the environment."""
    tiers: Mapping[str, float] = {}
    """Its service tiers, the standard one first, each with the multiple of the standard price that it costs."""
    states_cost: bool = False
    """Whether a reply's `usage.cost` is what was charged for it, in US dollars."""
    ignores: tuple[str, ...] = ()
    """The settings that it accepts, and that have no effect."""
    ignores_while_thinking: tuple[str, ...] = ()
    """Those that have none unless thinking, which is on by default, is turned off."""
    strict: Mapping[str, Any] = {}
    """Fields of a request that make it fail where it would otherwise cut the prompt or drop a setting."""


_OPENAI_TIERS = {"default": 1, "auto": 1, "flex": 0.5, "priority": 2}
# Those that offer OpenAI's protocol are reached by it, so they share one client and need no package of their own.
PROVIDERS = {
    "openai": Provider(
        "openai",
        ("OPENAI_API_KEY",),
        ("OPENAI_API_BASE", "OPENAI_BASE_URL"),
        "https://api.openai.com/v1",
        tiers=_OPENAI_TIERS | {"scale": 1, "fast": 2, "ultrafast": 6},
    ),
    "anthropic": Provider(
        "anthropic",
        ("ANTHROPIC_API_KEY",),
        ("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"),
        "https://api.anthropic.com",
        tiers={"standard_only": 1, "auto": 1},
    ),
    "ollama": Provider(
        "ollama",
        ignores=("mirostat", "mirostat_eta", "mirostat_tau", "tfs_z"),
        strict={"truncate": False, "shift": False},
    ),
    "azure_openai": Provider("openai", ("AZURE_OPENAI_API_KEY",), ("AZURE_OPENAI_ENDPOINT",), tiers=_OPENAI_TIERS),
    "deepseek": Provider(
        "openai",
        ("DEEPSEEK_API_KEY",),
        ("DEEPSEEK_API_BASE",),
        "https://api.deepseek.com/v1",
        ignores=("seed", "top_p"),  # It holds top_p at 0.95 or more, whatever is asked.
        ignores_while_thinking=("temperature", "presence_penalty", "frequency_penalty"),
    ),
    "google_genai": Provider(
        "openai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        tiers={"standard": 1, "flex": 0.5, "priority": 1.8},
    ),
    "openrouter": Provider(
        "openai",
        ("OPENROUTER_API_KEY",),
        url="https://openrouter.ai/api/v1",
        tiers=_OPENAI_TIERS,
        states_cost=True,
        strict={"provider": {"require_parameters": True}, "plugins": [{"id": "context-compression", "enabled": False}]},
    ),
}
_OTHER = Provider("langchain")

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_tokens_to_sample", "max_output_tokens", "num_predict")
SAMPLING = ("temperature", "top_p", "seed")
_ADDRESSES = ("base_url", "openai_api_base", "anthropic_api_url")
_ANSWER_FORMS = ("response_format", "tools", "tool_choice")
_SETTINGS = {
    "openai": ["temperature", "top_p", "seed", "max_tokens", "max_completion_tokens"],
    "anthropic": ["temperature", "top_p", "max_tokens"],
    "ollama": ["temperature", "top_p", "seed", "num_predict"],
}
_CLASSES = {"openai": "ChatOpenAI", "anthropic": "ChatAnthropic", "ollama": "ChatOllama"}
# LangChain has these for OpenAI's Responses API, and its client refuses them elsewhere. Other servers have their own.
_OF_RESPONSES_API = ("reasoning", "context_management", "include", "truncation")


def provider_name(model: Model) -> str:
    return model.name.partition(":")[0]


def provider_of(model: Model) -> Provider:
    if model.chat is not None:
        return Provider(protocol_of(model.chat) or "plain")
    return PROVIDERS.get(provider_name(model), _OTHER)


def host_of(model: Model) -> str | None:
    """Which of `PROVIDERS` serves it, if any. `openai:NAME` and a `ChatOpenAI` show that only by their address."""
    protocol = provider_of(model).protocol
    if protocol != "openai":
        return protocol if protocol in PROVIDERS else None
    if model.chat is not None:
        address, named = str(getattr(getattr(model.chat, "root_client", None), "base_url", "")), None
    elif address := address_of(model) or "":
        named = None if provider_name(model) == "openai" else provider_name(model)
    else:
        return provider_name(model)
    # Anthropic and Ollama offer this protocol too, but without their own ways.
    hosts = (name for name, row in PROVIDERS.items() if row.protocol == "openai")
    return next((name for name in hosts if keys.is_providers_own(name, address)), named)


def service_of(model: Model) -> Provider:
    """The provider whose ways its server has. An unknown server is taken to have those of its protocol."""
    provider = provider_of(model)
    return PROVIDERS.get(host_of(model) or provider.protocol, provider)


def tier_of(model: Model) -> str | None:
    """The service tier to ask for, by the provider's name for it."""
    if model.chat is not None:
        return next(iter(split_tier(getattr(model.chat, "__dict__", {}))[1]), model.tier)
    return next(iter(service_of(model).tiers), None) if model.tier == "standard" else model.tier


def protocol_of(chat: Any) -> Protocol | None:
    """Many providers' classes extend one of the three that careb knows well."""
    packages = {kind.__module__.partition(".")[0] for kind in type(chat).__mro__}
    return next((protocol for protocol in MODES if f"langchain_{protocol}" in packages), None)


def is_scripted(chat: Any) -> bool:
    """A `ScriptedModel` stands in for any model, so it accepts any setting."""
    return getattr(chat, "_llm_type", "") == "careb-scripted"


def address_of(model: Model) -> str | None:
    """The server that the user named, in whatever way. None is the provider's own."""
    given = [model.options.get(key) for key in _ADDRESSES]
    given += [model.base_url, *map(os.environ.get, provider_of(model).addresses)]
    return next((address for address in given if address and isinstance(address, str)), None)


def is_local(model: Model) -> bool:
    """Whether its server is on this machine or a private network, going by the address alone."""
    if provider_name(model) == "ollama":
        return True
    if not (host := urlsplit(address_of(model) or "").hostname):
        return False
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".localhost"))


class SortedOptions(NamedTuple):
    sampling: dict[str, float | None]
    """None leaves a setting to the provider."""
    limits: dict[str, int]
    """The token limit, under the name that it was given."""
    arguments: dict[str, Any]
    """For the provider's LangChain class."""
    unusable: dict[str, str]
    """For each option that cannot take effect, why, and what to do."""


def sorted_options(model: Model) -> SortedOptions:
    """For a model that careb connects to by name."""
    found = SortedOptions({}, {}, {}, {})
    # Another provider's class may take sampling only among its `model_kwargs`.
    sends_sampling = provider_of(model).protocol != "langchain"
    for name, value in model.options.items():
        if name in NESTED_OPTIONS and isinstance(value, Mapping):
            found.arguments[name] = {}
            for key, item in value.items():
                if (key in SAMPLING and not sends_sampling) or not _take(model, key, item, found):
                    found.arguments[name][key] = item
        elif not _take(model, name, value, found):
            found.arguments[name] = value
    return found


def own_limit(model: Model) -> int | None:
    """The most tokens that the model's own settings let one call take. It outranks the scenario's limit."""
    if model.chat is None:
        return next(iter(sorted_options(model).limits.values()), None)
    held = getattr(model.chat, "__dict__", {})
    places = [model.options, held, *(held[name] for name in NESTED_OPTIONS if isinstance(held.get(name), Mapping))]

    def largest(names: tuple[str, ...]) -> int:
        values = [place.get(name) for place in places for name in names]
        return max([0, *(value for value in values if isinstance(value, int))])

    return largest(TOKEN_LIMITS) * (largest(("n",)) or 1) or None


def own_settings(model: Model) -> dict[str, Any]:
    """Those of a scenario's `temperature`, `top_p` and `max_tokens` for which the model has a value of its own."""
    if model.chat is None:
        sampling = sorted_options(model).sampling
    elif isinstance(model.chat, Unreachable):
        sampling = model.options
    else:
        held = getattr(model.chat, "__dict__", {})
        given = getattr(model.chat, "model_fields_set", held)  # A class's default is nobody's choice.
        places = [{name: held.get(name) for name in given}, *(held.get(name) for name in NESTED_OPTIONS)]
        sampling = {k: v for place in places if isinstance(place, Mapping) for k, v in place.items() if v is not None}
    found: dict[str, Any] = {name: sampling[name] for name in ("temperature", "top_p") if name in sampling}
    if limit := own_limit(model):
        found["max_tokens"] = limit
    return found


def _take(model: Model, name: str, value: Any, found: SortedOptions) -> bool:
    """Put an option in its place, unless it is one for LangChain."""
    if name in SAMPLING:
        setting = _sampling(model, name, value)
        if found.sampling.setdefault(name, setting) != setting:
            found.unusable[name] = "it is given twice, with different values. Keep one"
    elif name in TOKEN_LIMITS:
        _take_limit(name, value, found)
    elif name in ("n", "best_of"):
        if value not in (1, None):
            found.unusable[name] = "careb reads one reply to a request, and the rest would be billed. Use more seeds"
    elif name == "max_retries":
        if value not in (0, None):
            found.unusable[name] = "careb itself retries, so that budgets count every request. Use --retries"
    elif name in _ADDRESSES and value and value != (model.base_url or address_of(model)):
        found.unusable[name] = "the model is given another address too. Keep one"
    elif _sets_the_form(model, name):
        if value:
            found.unusable[name] = "careb says what form each answer takes. Use --output-mode"
    else:
        return False
    return True


def _take_limit(name: str, value: Any, found: SortedOptions) -> None:
    if _is_none(value):
        return
    limit = _number(value)
    if limit is None or limit < 1 or limit % 1:
        found.unusable[name] = "every reply has a token limit. Give a whole number above 0"
    elif not found.limits:
        found.limits[name] = int(limit)
    elif limit not in found.limits.values():
        found.unusable[name] = "another option sets a different token limit. Keep one"


def _sets_the_form(model: Model, name: str) -> bool:
    if provider_of(model).protocol == "ollama":
        return name == "format"
    return name in _ANSWER_FORMS and model.output != "prompt"


def _sampling(model: Model, name: str, value: Any) -> float | None:
    if _is_none(value):
        return None
    number = _number(value)
    if number is None or (name == "seed" and number % 1):
        wanted = "a whole number" if name == "seed" else "a number"
        raise InputError(f"The option {name} of {model.name} cannot be read. Give {wanted}, or none.")
    return int(number) if name == "seed" else number


def _is_none(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() == "none")


def _number(value: Any) -> float | None:
    if isinstance(value, int):
        return None if isinstance(value, bool) else value
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if isfinite(number) else None


class MissingPackage(InputError):
    """Only a call needs it, so a dry run or a finished run does not."""


def connect(model: Model, timeout: float, hooks: Mapping[str, Any]) -> Any:
    """A chat model that neither retries nor caches, as careb does both. `hooks` go to its HTTP client."""
    chat, service = _chat_model(model, timeout, hooks), service_of(model)
    if not service.strict:
        return chat
    if service.protocol == "ollama":
        return _with_ollama_fields(chat, service.strict)
    body = dict(chat.extra_body or {})
    for name, value in service.strict.items():  # The user's own choices of host stay.
        given = body.get(name, value)
        body[name] = value | given if isinstance(value, dict) and isinstance(given, dict) else given
    return chat.model_copy(update={"extra_body": body})


def _with_ollama_fields(chat: Any, fields: Mapping[str, Any]) -> Any:
    """Neither LangChain nor Ollama's client can add a field to a request, so a hook of their HTTP client does."""

    def add_fields(request: Any) -> None:
        content = json.dumps({**json.loads(b"".join(request.stream)), **fields}).encode()
        request.stream, request.headers["Content-Length"] = type(request.stream)(content), str(len(content))

    http = {**(chat.client_kwargs or {}), **(chat.sync_client_kwargs or {})}
    hooks = dict(http.get("event_hooks") or {})
    http["event_hooks"] = hooks | {"request": [*hooks.get("request", ()), add_fields]}
    given = {name: getattr(chat, name) for name in chat.model_fields_set}
    return type(chat)(**given | {"sync_client_kwargs": http, "validate_model_on_init": False})


def _chat_model(model: Model, timeout: float, hooks: Mapping[str, Any]) -> Any:
    if isinstance(model.chat, Unreachable):
        raise InputError(f"A run file cannot say how to reach {model.name}. Give the model again, with its base URL.")
    if model.chat is not None:
        from langchain_core.globals import get_llm_cache

        cached = model.chat.cache or (model.chat.cache is None and get_llm_cache())
        return model.chat.model_copy(update={"cache": False}) if cached else model.chat

    provider = provider_of(model)
    options = sorted_options(model).arguments
    if provider.protocol == "langchain":
        return _by_name(model, timeout, options)
    try:
        kind = getattr(importlib.import_module(f"langchain_{provider.protocol}"), _CLASSES[provider.protocol])
    except ImportError:
        raise MissingPackage(*missing_extra(provider.protocol, model.name).args) from None
    settings: dict[str, Any] = {"model": model.name.partition(":")[2], "cache": False}
    url = urlsplit(_address(model, provider))
    if url.query and provider.protocol != "openai":
        raise InputError(f"{model.name} cannot be sent the query of its base URL. Take that out.")
    if url.netloc:
        settings["base_url"] = url._replace(query="").geturl()
        options = {name: value for name, value in options.items() if name not in _ADDRESSES}
    key = options.pop("api_key", None) or options.pop(f"{provider.protocol}_api_key", None)
    known = _fields(kind)
    if provider.protocol == "ollama":
        if strays := sorted(options.keys() - known):  # Its class would ignore them.
            raise unknown(f"option of {model.name}:", strays[0], sorted(known))
        http = {"timeout": timeout, "event_hooks": hooks, **options.pop("client_kwargs", {})}
        if headers := keys.ollama_headers(key, address_of(model)):
            http["headers"] = headers | dict(http.get("headers") or {})
        settings["client_kwargs"] = http
    else:
        key = keys.key_for(model, key, provider.keys, address_of(model))
        settings |= {"api_key": key, "timeout": timeout, "max_retries": 0}
    if provider.protocol == "anthropic":
        _sort_for_anthropic(model, options, known)
        if "http_client" in known and not (options.get("anthropic_proxy") or os.environ.get("ANTHROPIC_PROXY")):
            settings["http_client"] = importlib.import_module("anthropic").DefaultHttpxClient(event_hooks=hooks)
    if provider.protocol == "openai":
        # LangChain's advice on a refused schema is for those who call it directly; careb tries the next mode.
        warnings.filterwarnings("ignore", "(This model does not support|Invalid schema for) OpenAI's structured output")
        settings["default_query"] = dict(parse_qsl(url.query))
        is_openais = service_of(model) in (PROVIDERS["openai"], PROVIDERS["azure_openai"])
        settings["use_responses_api"] = None if is_openais else False  # With None, LangChain chooses.
        if not (options.get("openai_proxy") or os.environ.get("OPENAI_PROXY")):
            settings["http_client"] = importlib.import_module("openai").DefaultHttpxClient(event_hooks=hooks)
        is_hosted = keys.is_providers_own(provider_name(model), url.geturl())
        if not options.get("use_responses_api", is_openais and is_hosted):
            known -= set(_OF_RESPONSES_API)
        # Compatible servers have fields of their own, such as DeepSeek's `thinking` and vLLM's `top_k`.
        fields = {key: options.pop(key) for key in list(options) if key not in known and not key.startswith("extra_")}
        if fields:
            options["extra_body"] = fields | (options.get("extra_body") or {})
    try:
        return kind(**settings | options)
    except (ValueError, TypeError) as error:
        raise _refused(model, error) from None


def setting_names(model: Model, protocol: Protocol, chat: Any) -> list[str]:
    """The sampling settings that can be sent, and the names for a token limit with the preferred one first."""
    fields = getattr(type(chat), "model_fields", ())
    if model.chat is not None:
        limits = [name for name in TOKEN_LIMITS if name in fields]
        return [*(name for name in ("temperature", "top_p") if name in fields), *limits[:1]]
    if protocol == "openai":
        # OpenAI and Azure have retired `max_tokens`. Other servers may ignore its successor, and then set no limit.
        retired = provider_name(model) == "azure_openai" or (provider_name(model) == "openai" and not address_of(model))
        if retired or "max_completion_tokens" in sorted_options(model).limits:
            return [*SAMPLING, "max_completion_tokens", "max_tokens"]
    return _SETTINGS.get(protocol) or [key for key in (*SAMPLING, *TOKEN_LIMITS) if key in fields]


def uses_responses(chat: Any) -> bool:
    """Whether it calls OpenAI's Responses API. LangChain decides that from the model's name and options."""
    return getattr(chat, "use_responses_api", None) is True


def _sort_for_anthropic(model: Model, options: dict[str, Any], known: set[str]) -> None:
    """LangChain passes on what it does not know, with a warning, and the client then refuses it at the first call."""
    from anthropic.resources import Messages, beta

    create = beta.Messages.create if options.get("betas") else Messages.create
    of_api = set(inspect.signature(create).parameters) - {"self"}
    if strays := sorted(options.keys() - known - of_api):
        raise unknown(f"option of {model.name}:", strays[0], sorted(known | of_api))
    if fields := {key: options.pop(key) for key in list(options) if key not in known}:
        options["model_kwargs"] = fields | (options.get("model_kwargs") or {})


def _address(model: Model, provider: Provider) -> str:
    address = address_of(model) or provider.url or ""
    if provider_name(model) != "azure_openai":
        return address
    if not address:
        fix = "Set AZURE_OPENAI_ENDPOINT, or give --base-url"
        raise keys.MissingKey(f"{model.name} needs your resource's address. {fix}.")
    url = urlsplit(address)
    return address if url.path.strip("/") else url._replace(path="/openai/v1").geturl()


def _fields(kind: Any) -> set[str]:
    return {name for key, field in kind.model_fields.items() for name in (key, field.alias) if name}


def _by_name(model: Model, timeout: float, options: dict[str, Any]) -> Any:
    from langchain.chat_models import init_chat_model

    provider, _, name = model.name.partition(":")
    given = ({"base_url": model.base_url} if model.base_url else {}) | options
    if withheld := keys.must_withhold_key(provider, given):
        given["api_key"] = keys.NO_KEY
    make = partial(init_chat_model, name, model_provider=provider, cache=False)
    try:
        try:
            chat = make(**{"max_retries": 0, "timeout": int(timeout) + 1} | given)
        except ValidationError:  # Some classes have neither setting, and refuse what they do not know.
            chat = make(**given)
    except ImportError as error:
        named = re.search(r"pip install (?:-U )?([\w-]+)", str(error))
        package = named[1] if named else f"langchain-{provider.replace('_', '-')}"
        raise MissingPackage(f"{model.name} needs the package {package}. Run: pip install {package}") from None
    except Exception as error:  # Each provider's SDK has its own error for a missing key.
        raise _refused(model, error) from None
    if withheld and "api_key" not in _fields(type(chat)):
        raise InputError(
            f"{model.name} would send its provider's credentials to another address. "
            "Give its key as an option, or make its chat model in Python."
        )
    if strays := sorted(given.keys() - _fields(type(chat)) - set(getattr(chat, "model_kwargs", None) or ())):
        raise unknown(f"option of {model.name}:", strays[0], sorted(_fields(type(chat))))
    return chat


def _refused(model: Model, error: Exception) -> InputError:
    """The error's own text may quote the key, so only names are taken from it."""
    if variable := re.search(r"\b[A-Z][A-Z_]+_(?:API_KEY|TOKEN)\b", str(error)):
        return keys.MissingKey(f"{model.name} needs a key. Set {variable[0]}.")
    if "Unsupported provider" in str(error):
        return InputError(f"LangChain knows no provider {provider_name(model)!r}. Give its chat model in Python.")
    fields = [str(problem["loc"][0]) for problem in getattr(error, "errors", list)() if problem["loc"]]
    fault = ", ".join(dict.fromkeys(fields)) or type(error).__name__
    return InputError(f"LangChain refuses the options of {model.name} ({fault}). See those of the provider's class.")
