"""Who answers a step: the rules, chance, or a language model."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, NonNegativeFloat, model_validator

from careb.core.errors import InputError, unknown
from careb.core.settings import Settings

EXAMPLES = {
    "openai": "openai:gpt-6-luna",
    "anthropic": "anthropic:claude-haiku-5-5",
    "google_genai": "google_genai:gemini-3.8-flash",
    "deepseek": "deepseek:deepseek-flash",
    "azure_openai": "azure_openai:gpt-6-luna",
    "openrouter": "openrouter:openai/gpt-6-luna",
    "ollama": "ollama:granite3.3:2b",
}
"""A current model of each documented provider. A test holds the docs and messages to these names."""
EXAMPLE = EXAMPLES["openai"]
PROVIDERS = (
    *EXAMPLES, "anthropic_bedrock", "azure_ai", "baseten", "bedrock", "bedrock_converse", "bedrock_mantle_anthropic",
    "bedrock_mantle_openai", "cohere", "fireworks", "google_anthropic_vertex", "google_vertexai", "groq", "huggingface",
    "ibm", "langsmith", "litellm", "meta", "mistralai", "nvidia", "perplexity", "together", "upstage", "xai",
)  # fmt: skip
"""Those that LangChain's `init_chat_model` knows, listed here since reading a run must not load LangChain."""
OutputMode = Literal["schema", "tools", "json", "prompt"]
NESTED_OPTIONS = ("extra_body", "model_kwargs")
"""What these hold goes into the request too, past careb's own settings."""


class Model(Settings):
    """A language model and how to reach it. Only `name` and `options` are part of what a run is.

    Attributes:
        name: PROVIDER:NAME, or any label when `chat` is given.
        base_url: The address of a local or compatible server.
        price: US dollars per million input tokens and per million output tokens. None takes the listed price.
        tier: The service tier: `flex` is slower at half the price, `priority` faster and dearer, `standard` neither.
            The option `service_tier` means the same.
        output: How the answer's form is enforced. None finds the strictest mode that the server accepts.
        options: Further arguments for the provider's LangChain class, such as `reasoning_effort`.
        chat: A ready langchain-core chat model, which keeps its own sampling settings.

    Example:
        >>> Model("openai:local", base_url="http://127.0.0.1:8080/v1", price=(0, 0)).name
        'openai:local'
    """

    name: str = Field(kw_only=False)
    base_url: str | None = Field(default=None, repr=False)
    price: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    tier: str | None = None
    output: OutputMode | None = None
    options: dict[str, Any] = Field(default={}, repr=False)
    chat: Any = Field(default=None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _with_tier(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """A tier changes the price and the wait but no reply, so it is taken out of the options."""
        if not isinstance(given := fields.get("options", {}), Mapping):
            return fields
        options, tiers = split_tier(given)
        if not tiers:
            return fields
        if any(tier != (fields.get("tier") or tiers[0]) for tier in tiers):
            raise InputError(f"{fields.get('name')} is given two different service tiers. Keep one.")
        return fields | {"options": options, "tier": tiers[0]}

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.base_url is not None and not _is_url(self.base_url):
            raise InputError("The base URL should look like http://127.0.0.1:8080/v1.")
        if self.chat is None:
            provider, _, name = self.name.partition(":")
            if not name.strip():
                raise InputError(
                    f"Write the model as PROVIDER:NAME, such as {EXAMPLE}, or as rules; not {self.name!r}."
                )
            # A provider that LangChain has gained since shows by its package.
            if provider not in PROVIDERS and not (provider.isidentifier() and find_spec(f"langchain_{provider}")):
                hint = "For any OpenAI-compatible server, use openai:NAME with a base URL."
                raise InputError(f"{unknown('provider', provider, PROVIDERS)} {hint}")
        return self


def split_tier(options: Mapping[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """The options without `service_tier`, and its values wherever it stood."""
    rest = dict(options)
    tiers = [rest.pop("service_tier", None)]
    for name in NESTED_OPTIONS:
        if isinstance(nested := rest.get(name), Mapping) and "service_tier" in nested:
            rest[name] = dict(nested)
            tiers.append(rest[name].pop("service_tier"))
            if not rest[name]:
                del rest[name]
    return rest, [tier for tier in tiers if tier is not None]


class Unreachable:
    """Stands in for the `chat` of a model known only from a run file: its replies replay, but it takes no new calls."""


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def as_model(choice: Any) -> Any:
    """Turn PROVIDER:NAME or a chat model object into a `Model`; `rules` and `random` stay as they are."""
    if isinstance(choice, Model):
        return choice
    if isinstance(choice, str):
        return choice if choice in ("rules", "random") else Model(choice)
    if isinstance(choice, type):
        raise InputError(f"The model is a class. Write model={choice.__name__}(...), with brackets.")
    if not hasattr(choice, "_llm_type"):
        raise InputError(f"A model is PROVIDER:NAME or a langchain-core chat model, not a {type(choice).__name__}.")
    label = getattr(choice, "model_name", None) or getattr(choice, "model", None)
    sampling = {key: getattr(choice, key, None) for key in ("temperature", "top_p", "max_tokens")}
    return Model(
        f"{type(choice).__name__}:{label}" if isinstance(label, str) else type(choice).__name__,
        options={key: value for key, value in sampling.items() if value is not None},
        chat=choice,
    )


ModelChoice = Annotated[Any, BeforeValidator(lambda choice: None if choice is None else as_model(choice))]
