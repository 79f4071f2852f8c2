"""`Scenario.set`: finds what each key means, and reads each value as its setting can take it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from careb.core.errors import InputError, unknown
from careb.core.settings import Settings, readings
from careb.core.templates import check_replacement

if TYPE_CHECKING:
    from careb.scenario.definition import Scenario

S = TypeVar("S", bound=Settings)
C = TypeVar("C", bound="Scenario")
ALIASES = {"ec": "empathy", "er": "ethics", "sim": "identity", "a-bdi": "bdi"}
_OWN = "the scenario"
_PARTS = ("world", "presentation", "recall")
# A world's own setting of one of these names keeps the name, and the scenario's is then scenario.NAME.
_YIELDING = (
    "templates",
    "wiring",
    "recall",
    "exact_totals",
    "resample",
    "schedule",
    "interventions",
    "newcomer_models",
)


def changed(scenario: C, changes: Mapping[str, Any]) -> C:
    """A copy of the scenario with these settings and templates."""
    modules, parts = [module.name for module in scenario.modules], _parts(scenario)
    places = _places(scenario, parts)
    own: dict[str, Any] = {}
    of_parts: dict[str, dict[str, Any]] = {}
    not_own: dict[str, Any] = {}
    unplaced: dict[str, Any] = {}
    for key, value in changes.items():
        place = _place(places, key)
        if place and place[0] == _OWN:
            own[place[1]] = value
            continue
        not_own[key] = value
        if place:
            of_parts.setdefault(place[0], {})[place[1]] = value
        else:
            unplaced[key] = value

    if not_own and own.keys() & {*_PARTS, "modules"}:  # The other keys mean the new world, or the new modules.
        return changed(_with(scenario, own), not_own)
    for part, fields in of_parts.items():
        parts[part] = _with(parts[part], fields)
        own |= {"modules": [parts[name] for name in modules]} if part in modules else {part: parts[part]}
    copy = _with(scenario, own)
    if not unplaced:
        return copy
    short = [key for key in places if not key.startswith(("scenario.", "world.", "presentation."))]
    return _reworded(copy, unplaced, short)


def value_of(scenario: "Scenario", key: str) -> Any:
    """What a key of `Scenario.set` stands at. Raises `KeyError` if this scenario has no such setting or template."""
    parts = _parts(scenario)
    if place := _place(_places(scenario, parts), key):
        return getattr(scenario if place[0] == _OWN else parts[place[0]], place[1])
    return scenario.wording()[key]


def place_of(scenario: "Scenario", key: str) -> tuple[str, str]:
    """The part and the field that a key means, however it is spelt. Any other key is taken for a template's."""
    part, field = _place(_places(scenario, _parts(scenario)), key) or ("templates", key)
    return "scenario" if part == _OWN else part, field


def _parts(scenario: "Scenario") -> dict[str, Settings]:
    return {part: getattr(scenario, part) for part in _PARTS} | {module.name: module for module in scenario.modules}


def _place(places: Mapping[str, tuple[str, str]], key: str) -> tuple[str, str] | None:
    head, dot, tail = key.partition(".")
    return places.get(key) or (places.get(f"{ALIASES.get(head.lower(), head.lower())}.{tail}") if dot else None)


def _places(scenario: "Scenario", parts: Mapping[str, Settings]) -> dict[str, tuple[str, str]]:
    """For each key that names a setting, the part and the field that it means."""
    places: dict[str, tuple[str, str]] = {}
    for part in ("world", "presentation"):
        for field in type(parts[part]).model_fields:
            places.setdefault(field, (part, field))
    for field in type(scenario).model_fields:
        places[f"scenario.{field}"] = (_OWN, field)
        if field not in places or field not in _YIELDING:
            places[field] = (_OWN, field)
    for part, settings in parts.items():
        places |= {f"{part}.{field}": (part, field) for field in type(settings).model_fields}
    return places


def _reworded(scenario: C, texts: Mapping[str, Any], settings: list[str]) -> C:
    """A copy with these templates. A key that is no template's was most likely meant as one of `settings`."""
    known = scenario.wording()
    for key, text in texts.items():
        if key == "seed":
            raise InputError(
                "The seed belongs to a run, not to its scenario. Use --seed N or run(..., seed=N) for one run, "
                "and --seeds COUNT or seeds=[...] for a study or an audit."
            )
        if key not in known:
            section = key.partition(".")[0] + "."
            raise unknown("setting", key, [*(name for name in known if name.startswith(section)), *settings])
        if not isinstance(text, str):
            raise InputError(f"The template {key} is {text!r:.60}. Give text.")
        check_replacement(key, text, known[key])
    return scenario.replace(templates={**scenario.templates, **texts})


def _with(target: S, changes: Mapping[str, Any]) -> S:
    """Apply the changes together, reading each piece of text as its field can take it."""
    return target.replace(**{key: _read(target, key, value) for key, value in changes.items()})


def _read(target: Settings, key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    errors = []
    for reading in readings(value):
        try:
            target.replace(**{key: reading})
        except InputError as error:
            errors.append((reading, error))
        else:
            return reading
    raise next((error for reading, error in errors if isinstance(reading, int | float)), errors[0][1])
