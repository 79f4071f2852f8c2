"""A scenario as JSON, and back. Users' code is only ever named, so a description executes nothing."""

import dataclasses
import functools
import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel
from pydantic_core import PydanticUndefined

from careb import cognition, worlds
from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.core.model import Model, Unreachable, split_tier
from careb.core.presentation import Presentation
from careb.core.settings import Settings
from careb.llm.providers import PROVIDERS
from careb.llm.secrets import HIDDEN, Secrets, public
from careb.scenario.answerers import agents_named
from careb.scenario.changes import Alter, Change, Force, Hide, Played, Reseed
from careb.scenario.definition import Scenario
from careb.scenario.respondents import Seat, Survey

Description = dict[str, Any]
BUILT_IN: dict[str, type[Settings]] = {
    **{name: getattr(package, name) for package in (worlds, cognition) for name in package.__all__},
    **{kind.__name__: kind for kind in (Agent, Alter, Change, Force, Hide, Played, Presentation, Reseed, Scenario)},
    "Seat": Seat,
}
_CHAT_SETTINGS = (
    "reasoning_effort", "reasoning", "thinking", "top_k", "frequency_penalty", "presence_penalty", "repeat_penalty",
    "seed", "stop", "stop_sequences", "num_ctx", "num_predict", "extra_body", "model_kwargs",
)  # fmt: skip
_MAX_DEPTH = 50
_NO_SCENARIO = Scenario.model_construct(name="", world=None, agents=(), modules=())


def describe(scenario: Scenario, like: Description | None = None) -> Description:
    """`like` is a stored description. Settings added since it was written are left out while they change nothing."""
    walk = Walk(scenario)
    description: Description = walk.description if like is None else walk.like(like, "")
    return description


def retired(stored: Description, original: Any = None) -> Description:
    """Those settings of a stored object that a built-in class has lost since. A replay shows whether they mattered.

    `original` is today's object, which is needed where the user has extended that class.
    """
    kind = type(original) if "$base" in stored else BUILT_IN.get(str(stored.get("$type")))
    if kind is None or not issubclass(kind, Settings):
        return {}
    return {key: value for key, value in stored.items() if key[:1] != "$" and key not in kind.model_fields}


def identity(description: Any) -> Any:
    """A description without what may differ between two sittings of one run: addresses, prices, tiers, output modes."""
    if isinstance(description, dict):
        return {key: identity(value) for key, value in description.items() if key != "$connection"}
    return [identity(item) for item in description] if isinstance(description, list) else description


class Walk:
    """One visit to every value of a scenario."""

    def __init__(self, scenario: Scenario) -> None:
        self.seen: dict[str, tuple[Any, Any]] = {}
        """By path: each value's description, and the value."""
        self.code: list[Any] = []
        """The user's classes and functions."""
        choices = [scenario.model, scenario.judge, *(agent.model for agent in agents_named(scenario))]
        choices += [module.model for module in scenario.modules]
        self._secrets = Secrets(*{id(model): model for model in choices if isinstance(model, Model)}.values())
        self.description: Description = self.plain(scenario, "")

    def like(self, stored: Any, path: str) -> Any:
        """The description at a path, without what `stored` could not have said."""
        described, original = self.seen[path]
        if isinstance(described, str) and isinstance(stored, str) and HIDDEN in described + stored:
            return stored  # A key may change, and an older run may have stored it.
        if described == stored or isinstance(original, Model):
            return described
        if isinstance(described, list) and isinstance(stored, list) and len(described) == len(stored):
            return [self.like(item, f"{path}/{i}") for i, item in enumerate(stored)]
        if not (isinstance(described, dict) and isinstance(stored, dict)):
            return described
        kept = retired(stored, original)
        for key, value in described.items():
            if key in stored and f"{path}/{key}" in self.seen:
                kept[key] = self.like(stored[key], f"{path}/{key}")
            elif not self._is_default(original, key, value):
                kept[key] = value
        return kept

    def _is_default(self, owner: Any, key: str, described: Any) -> bool:
        if not isinstance(owner, Settings) or key not in type(owner).model_fields:
            return False
        default = type(owner).model_fields[key].get_default(call_default_factory=True, validated_data={})
        return default is not PydanticUndefined and bool(self._plain(default, "default") == described)

    def plain(self, value: Any, path: str) -> Any:
        """The value as JSON can hold it."""
        if path.count("/") > _MAX_DEPTH:
            raise InputError(f"The scenario nests more than {_MAX_DEPTH} levels deep at {path[1:80]}. Flatten it.")
        described = self._plain(value, path)
        self.seen[path] = (described, value)
        return described

    def _plain(self, value: Any, path: str) -> Any:
        if isinstance(value, float) and value - value != 0:
            raise InputError(f"The scenario holds {value} at {path[1:]}. Use a finite number, or None.")
        if isinstance(value, str):
            return self._secrets.hide(value, path.rpartition("/")[2])
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, Model):
            return describe_model(value)
        if isinstance(value, Survey):
            return repr(value)
        if isinstance(value, Settings):
            return self._settings(value, path)
        if isinstance(value, Mapping):
            return {str(key): self.plain(item, f"{path}/{key}") for key, item in value.items()}
        if isinstance(value, list | tuple | range | set | frozenset):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return [self.plain(item, f"{path}/{i}") for i, item in enumerate(items)]
        if hasattr(value, "tolist"):
            return self._plain(value.tolist(), path)
        self.code.append(value)
        return {"$code": _code_name(value)}

    def _settings(self, value: Settings, path: str) -> Description:
        kind = type(value)
        lineage = [base.__name__ for base in kind.__mro__ if BUILT_IN.get(base.__name__) is base]
        fields = {key: self.plain(item, f"{path}/{key}") for key, item in value.settings().items()}
        if BUILT_IN.get(kind.__name__) is kind:
            return {"$type": kind.__name__, **fields}
        self.code.append(kind)
        return {"$code": kind.__name__, **({"$base": lineage[0]} if lineage else {}), **fields}


def describe_agent(agent: Agent, scenario: Scenario) -> Description:
    """An agent who is not among the scenario's own."""
    described: Description = Walk(scenario.model_copy(update={"agents": (agent,)})).description["agents"][0]
    return described


def own_world_defaults(scenario: Scenario) -> Description:
    """The defaults of the world's settings, if its class is the user's."""
    kind = type(scenario.world)
    return {} if BUILT_IN.get(kind.__name__) is kind else default_settings(kind, scenario)


def default_settings(kind: type[Settings], scenario: Scenario | None = None) -> Description:
    """A class's defaults, as a description holds them. The keys of the scenario's models are hidden in them."""
    walk, found = Walk(scenario.model_copy(update={"agents": ()}) if scenario else _NO_SCENARIO), {}
    for name, field in kind.model_fields.items():
        with suppress(InputError):
            if field.default is not PydanticUndefined:
                found[name] = walk.plain(field.default, f"/world/{name}")
    return found


def describe_model(model: Model) -> Description:
    """Its name and options, which are part of a run, and its connection, which is not."""
    held = vars(model.chat) if hasattr(model.chat, "__dict__") else {}
    own = {name: held[name] for name in _CHAT_SETTINGS if held.get(name) not in (None, {}, [])}
    options = public(split_tier(own)[0] | model.options)
    connection: Description = {"price": model.price, "output": model.output, "object": model.chat is not None}
    if model.tier:
        connection["tier"] = model.tier
    if model.base_url:
        url = urlsplit(model.base_url)  # Credentials hide in the user, the query, and long parts of the path.
        path = re.sub(r"[^/]{20,}", HIDDEN, url.path)
        connection["base_url"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
    plain = {"$model": model.name, "options": options, "$connection": connection}
    described: Description = json.loads(json.dumps(plain, default=lambda value: type(value).__name__))
    return described


def bound_values(function: Any) -> list[Any]:
    """The defaults of its arguments, and what it closes over."""
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that is not assigned yet.
            values.append(cell.cell_contents)
    return values


def _code_name(code: Any) -> str:
    """Its name, with the simple values bound into it, so that policy(0.1) and policy(0.2) differ."""
    if isinstance(code, functools.partial):
        name, bound = _code_name(code.func), [*code.args, *code.keywords.values()]
    elif inspect.isfunction(code):
        name = code.__name__
        bound = bound_values(code)
    else:
        name = getattr(code, "__name__", type(code).__name__)
        is_data = isinstance(code, BaseModel) or (dataclasses.is_dataclass(code) and not isinstance(code, type))
        bound = list(getattr(code, "__dict__", {}).values()) if is_data else []
    simple = [_shown(value) for value in bound if isinstance(value, str | int | float)]
    return f"{name}({', '.join(simple)})" if simple else name


def _shown(value: str | float) -> str:
    """Long text bound into code may be a key, so only its hash is kept."""
    if isinstance(value, str) and len(value) > 16:
        return f"#{hashlib.sha256(ascii(value).encode()).hexdigest()[:8]}"
    return repr(value)


class MissingCode(InputError):
    """A stored run used code of the user's that was not given."""


def rebuild(description: Description, source: Scenario | None) -> Scenario:
    """The scenario described. `source` supplies what a description cannot hold: the user's own code and models."""
    seen = {} if source is None else Walk(source).seen
    code: dict[str, list[Any]] = {}
    for described, original in seen.values():
        if isinstance(described, dict) and "$code" in described:
            code.setdefault(described["$code"], []).append(original)

    def restore(value: Any, path: str) -> Any:
        described, original = seen.get(path, (None, None))
        if path in seen and identity(described) == identity(value):
            return original
        if isinstance(value, str) and HIDDEN in value and isinstance(original, str):
            return original
        if isinstance(value, list):
            return [restore(item, f"{path}/{i}") for i, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if "$model" in value:
            return _recorded_model(value)
        unused = ("$type", "$code", "$base", *retired(value, original))
        fields = {key: restore(item, f"{path}/{key}") for key, item in value.items() if key not in unused}
        if "$type" in value and value["$type"] in BUILT_IN:
            return BUILT_IN[value["$type"]](**fields)
        if name := value.get("$type") or value.get("$code"):
            if isinstance(original, Settings) and type(original).__name__ == name:
                return type(original)(**fields)
            # The same code may stand elsewhere in the source, as when --set gave the run more agents.
            elsewhere = code.get(name, [])
            if elsewhere and isinstance(elsewhere[0], Settings):
                return type(elsewhere[0])(**fields)
            if len(set(map(id, elsewhere))) == 1:
                return elsewhere[0]
            if source is None:
                raise MissingCode(f"This run used code of yours ({name}). Name its file with --scenario FILE.")
            raise MissingCode(
                f"The scenario given lacks {name} where the run had it ({path[1:]}). "
                "Give the original; a fork can then change it with --set or --without."
            )
        return fields

    scenario: Scenario = restore(description, "")
    return scenario


def _recorded_model(value: Description) -> Model:
    """A run file may come from anyone, so it never decides where the user's key is sent."""
    connection = value["$connection"]
    url = connection.get("base_url")
    local = url is None or urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
    # Other providers take the name as a place to go to, or as something to download.
    known = value["$model"].partition(":")[0] in PROVIDERS
    usable = known and local and not connection["object"] and not value["options"]
    return Model(
        value["$model"],
        options=value["options"],
        base_url=url if usable else None,
        price=connection["price"],
        tier=connection.get("tier"),
        output=connection["output"],
        chat=None if usable else Unreachable(),
    )
