"""A scenario made again from its description."""

from typing import Any
from urllib.parse import urlsplit

from careb.core.errors import InputError
from careb.core.model import Model, Unreachable
from careb.core.settings import Settings
from careb.llm.providers import PROVIDERS
from careb.llm.secrets import HIDDEN
from careb.scenario.definition import Scenario
from careb.scenario.description import BUILT_IN, Description, Walk, identity, retired

_MARKS = ("$type", "$code", "$base")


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
        unused = (*_MARKS, *retired(value))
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
        output=connection["output"],
        chat=None if usable else Unreachable(),
    )
