"""The settings that `careb fit` may estimate, and the files that hold its estimates."""

import json
from collections.abc import Mapping
from functools import lru_cache
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from careb.core.errors import InputError
from careb.core.settings import Settings
from careb.formatting.text import quoted

MAX_BYTES = 10_000_000


class Declared(NamedTuple):
    """What `fitted` was given."""

    start: float
    low: float
    high: float
    spread_of: str | None = None


def fitted(start: float, low: float, high: float, *, spread_of: str | None = None) -> Any:
    """Declare a setting of a world or a module that `careb.fit` may estimate.

    Args:
        start: Its default. A fit starts here, and stays near here where the games say little.
        low: Its least value.
        high: Its greatest value.
        spread_of: Makes it the standard deviation between agents of that other setting, which a `Formula` reads.

    Example:
        >>> class Lake(World):
        ...     greed: float = fitted(0.5, 0, 1)
        ...     greed_sd: float = fitted(0.1, 0, 0.5, spread_of="greed")
    """
    numbers = all(isinstance(one, int | float) and isfinite(one) for one in (start, low, high))
    if not (numbers and low <= start <= high and low < high):
        raise InputError(f"fitted({start!r}, {low!r}, {high!r}) needs a start, and then finite bounds around it.")
    if spread_of is not None and low < 0:
        raise InputError(f"The spread of {spread_of} is a standard deviation. Give it a least value of 0 or more.")
    return Field(default=start, ge=low, le=high, json_schema_extra={"fitted": [start, low, high, spread_of]})


@lru_cache(maxsize=1024)
def declared(kind: type[Settings]) -> dict[str, Declared]:
    """The settings of a class that may be fitted, by name."""
    found = {}
    for name, field in kind.model_fields.items():
        extra: Any = field.json_schema_extra
        if isinstance(extra, dict) and "fitted" in extra:
            found[name] = Declared(*extra["fitted"])
            if field.annotation is not float:
                raise InputError(f"{kind.__name__}.{name} is fitted, so it is a float. Write `{name}: float = ...`.")
    for name, one in found.items():
        if one.spread_of is not None and (one.spread_of not in found or found[one.spread_of].spread_of):
            raise InputError(f"{kind.__name__}.{name} is the spread of {one.spread_of!r}. Name a fitted setting there.")
    return found


def read_settings(path: Path) -> dict[str, Any]:
    """Of a file that `fit` wrote, what a run keeps: the `world`, the `settings`, and what they were fitted to.

    A file that was written by hand needs only the settings.
    """
    fix = "Give a file that `careb fit` wrote."
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, so it is no file of settings. {fix}")
        document = json.loads(path.read_bytes(), object_pairs_hook=_each_key_once)
    except OSError as error:
        raise InputError(f"Cannot read the settings in {path}: {error.strerror}. {fix}") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON, at line {error.lineno}. {fix}") from None
    except (UnicodeError, RecursionError):
        raise InputError(f"{path} is not JSON. {fix}") from None
    except ValueError as error:
        raise InputError(f"In {path}, {error}.") from None
    values = document.get("settings") if isinstance(document, dict) else None
    if not (isinstance(values, dict) and values):
        raise InputError(f'{path} holds no settings. {fix} By hand, write {{"settings": {{"NAME": 0.5}}}}.')
    for name, value in values.items():
        if type(value) not in (int, float):
            raise InputError(f"In {path}, the setting {name:.60} is {value!r:.60}. Give a number.")
    texts = {key: document.get(key, "") for key in ("world", "data", "fitted_to", "games")}
    for key, text in texts.items():
        if not isinstance(text, str):
            raise InputError(f"In {path}, {key} is {text!r:.60}. Give text.")
    return texts | {"data": texts["data"] or path.stem, "settings": values}


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key:.60} is given twice. Keep one")
        found[key] = value
    return found


def fitted_in_brief(scenario: Mapping[str, Any]) -> str:
    """For a header: what a stored scenario's rules were fitted to, if anything."""
    if not (source := scenario.get("fitted")):
        return ""
    return f"fitted to the data {quoted(source['data'])}" + " and then changed" * bool(_changed_since(scenario))


def fitted_in_words(scenario: Mapping[str, Any]) -> str:
    """The same as sentences."""
    if not (source := scenario.get("fitted")):
        return ""
    changed = _changed_since(scenario)
    since = f" These settings were changed afterwards: {', '.join(changed)}." if changed else ""
    return f"The rules were fitted to {source['fitted_to']}.{since}"


def _changed_since(scenario: Mapping[str, Any]) -> list[str]:
    """A stored module has no name, so any module's setting of that name will do."""
    changed = []
    for key, value in scenario["fitted"]["settings"].items():
        module, _, name = key.rpartition(".")
        if all(part.get(name) != value for part in (scenario["modules"] if module else [scenario["world"]])):
            changed.append(key)
    return changed
