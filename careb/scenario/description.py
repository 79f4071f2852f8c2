"""A scenario as JSON, and back. Users' code is only ever named, so a description executes nothing."""

import dataclasses
import functools
import hashlib
import inspect
import json
import re
import sys
import sysconfig
import types
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from careb import cognition, worlds
from careb.core.agent import Agent
from careb.core.errors import InputError
from careb.core.model import Model, Unreachable
from careb.core.presentation import Presentation
from careb.core.settings import Settings
from careb.core.version import __version__
from careb.llm.secrets import public
from careb.scenario.definition import Scenario

Description = dict[str, Any]
BUILT_IN: dict[str, type[Settings]] = {
    **{name: getattr(package, name) for package in (worlds, cognition) for name in package.__all__},
    **{kind.__name__: kind for kind in (Agent, Presentation, Scenario)},
}
_MAX_DEPTH = 50
_MARKS = ("$type", "$code", "$base")
_LIBRARIES = (
    f"{Path(__file__).parents[1]}/",
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    "<frozen",
    "<string",
)


def describe(scenario: Scenario) -> Description:
    description: Description = _Walk().plain(scenario, "")
    return description


def identity(description: Any) -> Any:
    """A description without what may differ between two sittings of one run: addresses, prices, output modes."""
    if isinstance(description, dict):
        return {key: identity(value) for key, value in description.items() if key != "$connection"}
    return [identity(item) for item in description] if isinstance(description, list) else description


def differences(before: Any, after: Any, path: str = "") -> list[str]:
    """Where two descriptions disagree, for error messages."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        keys = [key for key in {**before, **after} if key != "$connection"]
        return [line for key in keys for line in differences(before.get(key), after.get(key), f"{path}.{key}")]
    return [] if identity(before) == identity(after) else [f"{path[1:]} is {_short(before)}, not {_short(after)}"]


def fingerprint(scenario: Scenario) -> str | None:
    """Changes with the scenario's code: its files, the user's files that they import, and the data it can reach.

    None where that cannot be told, as in a notebook.
    """
    walk = _Walk()
    walk.plain(scenario, "")
    files: set[str] = set()
    data: list[str] = []
    seen: dict[int, Any] = {}
    pending = list(walk.code)
    while pending:
        item = pending.pop()
        if item is None or isinstance(item, str | bytes | int | float):
            data.append(repr(item))
        elif id(item) not in seen:
            seen[id(item)] = item
            if (reached := _reached(item, files)) is None:
                return None
            pending += reached
    try:
        contents = sorted(Path(file).read_bytes() for file in files)
    except OSError:
        return None
    return hashlib.sha256(b"\0".join([__version__.encode(), *contents, ascii(data).encode()])).hexdigest()


def _reached(item: Any, files: set[str]) -> list[Any] | None:
    """What the item's behaviour may depend on, or None if it is opaque. Adds the user's files to `files`."""
    if isinstance(item, types.FunctionType):
        if item.__code__.co_filename.startswith(_LIBRARIES):
            return _bound(item)
        files.add(item.__code__.co_filename)
        return [*_bound(item), *(item.__globals__.get(name) for name in _names(item.__code__))]
    if isinstance(item, types.ModuleType):
        file = getattr(item, "__file__", None)
        if not file or file.startswith(_LIBRARIES):
            return []
        files.add(file)
        return [value for name, value in vars(item).items() if not name.startswith("__")]
    if isinstance(item, type):
        homes = {base: getattr(sys.modules.get(base.__module__), "__file__", "") for base in item.__mro__}
        own = [base for base in homes if base.__module__.partition(".")[0] not in sys.stdlib_module_names]
        own = [base for base in own if not homes[base].startswith(_LIBRARIES)]
        files.update(homes[base] for base in own)
        members = [getattr(member, "__func__", member) for base in own for member in list(vars(base).values())]
        return [m for m in members if isinstance(m, types.FunctionType | type | str | int | float | tuple | list)]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, Mapping):
        return [*item.keys(), *item.values()]
    if isinstance(item, list | tuple | range | set | frozenset):
        return sorted(item, key=repr) if isinstance(item, set | frozenset) else list(item)
    if isinstance(item, BaseModel) or dataclasses.is_dataclass(item):
        return [type(item), *(getattr(item, "__dict__", None) or {"": repr(item)}).values()]
    return [] if inspect.isbuiltin(item) or type(item).__module__ in ("typing", "types") else None


def _names(code: types.CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if inspect.iscode(constant) for name in _names(constant)]
    return [*code.co_names, *inner]


def _bound(function: Any) -> list[Any]:
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that is not assigned yet.
            values.append(cell.cell_contents)
    return values


def rebuild(description: Description, source: Scenario | None) -> Scenario:
    """The scenario described. `source` supplies what a description cannot hold: the user's own code and models."""
    walk = _Walk()
    if source is not None:
        walk.plain(source, "")
    code: dict[str, list[Any]] = {}
    for described, original in walk.seen.values():
        if isinstance(described, dict) and "$code" in described:
            code.setdefault(described["$code"], []).append(original)

    def restore(value: Any, path: str) -> Any:
        described, original = walk.seen.get(path, (None, None))
        if path in walk.seen and identity(described) == identity(value):
            return original
        if isinstance(value, list):
            return [restore(item, f"{path}/{i}") for i, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if "$model" in value:
            return _recorded_model(value)
        fields = {key: restore(item, f"{path}/{key}") for key, item in value.items() if key not in _MARKS}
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
                raise InputError(f"This run used code of yours ({name}). Name its file with --scenario FILE.")
            raise InputError(f"The scenario given lacks {name} where the run had it ({path[1:]}). Give the original.")
        return fields

    scenario: Scenario = restore(description, "")
    return scenario


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[str, tuple[Any, Any]] = {}
        self.code: list[Any] = []

    def plain(self, value: Any, path: str) -> Any:
        if path.count("/") > _MAX_DEPTH:
            raise InputError(f"The scenario nests more than {_MAX_DEPTH} levels deep at {path[1:80]}. Flatten it.")
        described = self._plain(value, path)
        self.seen[path] = (described, value)
        return described

    def _plain(self, value: Any, path: str) -> Any:
        if isinstance(value, float) and value - value != 0:
            raise InputError(f"The scenario holds {value} at {path[1:]}. Use a finite number, or None.")
        if value is None or isinstance(value, str | bool | int | float):
            return value
        if isinstance(value, Model):
            return describe_model(value)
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


def describe_model(model: Model) -> Description:
    options = public(model.options)
    connection: Description = {"price": model.price, "output": model.output, "object": model.chat is not None}
    if model.base_url:
        url = urlsplit(model.base_url)  # Credentials hide in the user, the query, and long parts of the path.
        path = re.sub(r"[^/]{20,}", "[hidden]", url.path)
        connection["base_url"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
    plain = {"$model": model.name, "options": options, "$connection": connection}
    described: Description = json.loads(json.dumps(plain, default=lambda value: type(value).__name__))
    return described


def _recorded_model(value: Description) -> Model:
    """A run file may come from anyone, so it never decides where the user's key is sent."""
    connection = value["$connection"]
    url = connection.get("base_url")
    local = url is None or urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
    usable = local and not connection["object"] and not value["options"]
    return Model(
        value["$model"],
        options=value["options"],
        base_url=url if usable else None,
        price=connection["price"],
        output=connection["output"],
        chat=None if usable else Unreachable(),
    )


def _code_name(code: Any) -> str:
    """Its name, with the simple values bound into it, so that policy(0.1) and policy(0.2) differ."""
    if isinstance(code, functools.partial):
        name, bound = _code_name(code.func), [*code.args, *code.keywords.values()]
    elif inspect.isfunction(code):
        name = code.__name__
        bound = _bound(code)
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


def _short(value: Any) -> str:
    if isinstance(value, dict) and "$model" in value:
        return str(value["$model"])
    text = json.dumps(value, ensure_ascii=False)
    return f"a list of {len(value)}" if isinstance(value, list) and len(text) > 60 else text[:60]
