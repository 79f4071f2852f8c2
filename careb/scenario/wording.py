"""Gathers a scenario's templates from the frame, the world and the modules."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from pydantic import BaseModel

from careb.core.answer_types import descriptions
from careb.core.errors import InputError, unknown
from careb.core.module import Module
from careb.core.templates import check_replacement, literal
from careb.llm.wordings import PLAIN, WORDINGS
from careb.worlds.base import World

OWN = "graph."
"""Keys that start so are the scenario's own, for the nodes of its graph."""


def built_in_wording(name: str, world: World, modules: Iterable[Module]) -> dict[str, str]:
    """Every template in the wording of that name, before the scenario replaces any."""
    frame = PLAIN | WORDINGS.get(name, {})
    sections = [("frame", frame), ("world", _worded(world, name))]
    sections += [(prefix_of(module), _worded(module, name)) for module in modules]
    return {f"{prefix}.{key}": text for prefix, texts in sections for key, text in texts.items()}


def wordings_of(world: World) -> list[str]:
    """The names that `Presentation.wording` can take."""
    own = [name for base in reversed(type(world).__mro__) for name in _own_wordings(base)]
    return list(dict.fromkeys(["plain", "formal", *own]))


def check_replacements(replacements: Mapping[str, str], known: Mapping[str, str]) -> None:
    """Refuse an unknown key, and a text whose placeholders are not those of the text that it replaces."""
    for key, text in replacements.items():
        if key not in known and not key.startswith(OWN):
            raise unknown("template", key, known)
        check_replacement(key, text, known.get(key, text))


def check_subclass(part: World | Module) -> None:
    """Refuse malformed templates or wordings, and a rewording of a built-in text that changes its placeholders."""
    prefix = "world" if isinstance(part, World) else prefix_of(part)
    if hasattr(part, "prompt_profile"):
        raise InputError(
            f"{type(part).__name__}.prompt_profile would change who an agent is whenever the module is switched off. "
            "Move it to the world's profile, or into the agent's persona."
        )
    inherited: dict[str, str] = {}
    for base in reversed(type(part).__mro__):
        _own_wordings(base)
        for key, text in _own_templates(base).items():
            if base.__module__.startswith("careb."):
                inherited[key] = text
            elif key in inherited:
                check_replacement(f"{prefix}.{key}", text, inherited[key])


def prefix_of(module: Module) -> str:
    """How the keys of a module's templates begin."""
    prefix: str = module.template_prefix or module.name
    return prefix


def _worded(part: World | Module, name: str) -> dict[str, str]:
    """A class's wording takes the place of that class's texts, but not of what a subclass says instead."""
    plain = _declared(type(part), part)
    texts = dict(plain)
    for base in reversed(type(part).__mro__):
        if reworded := _own_wordings(base).get(name):
            declared = _declared(base, base)
            for key, text in reworded.items():
                if key not in declared:
                    raise unknown(f"template in the wording {name!r} of {base.__name__}:", key, declared)
                check_replacement(f"{key} of the wording {name!r}", text, declared[key])
                if plain.get(key) == declared[key]:
                    texts[key] = text
    return texts


def _declared(kind: type, part: object) -> dict[str, str]:
    texts: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        texts |= _own_templates(base)
    if not issubclass(kind, Module):
        return texts
    title = getattr(part, "title", "") or getattr(part, "name", "")
    named = {"prompt": literal(str(getattr(part, "prompt", ""))), "title": literal(str(title).lower())}
    return _described(getattr(part, "output", None)) | texts | named


def _own_templates(kind: type) -> Mapping[str, str]:
    own: Mapping[str, str] = vars(kind).get("templates", {})
    if not _is_texts(own):
        raise InputError(f"{kind.__name__}.templates is {own!r:.60}. Give a dict of texts by key.")
    return own


def _own_wordings(kind: type) -> Mapping[str, Mapping[str, str]]:
    own: Mapping[str, Mapping[str, str]] = vars(kind).get("wordings", {})
    if not isinstance(own, Mapping) or not all(map(_is_texts, own.values())):
        raise InputError(
            f"{kind.__name__}.wordings is {own!r:.60}. Give a dict of texts for each wording, "
            'as in {"german": {"question": "Was tust du?"}}.'
        )
    return own


def _is_texts(given: object) -> bool:
    return isinstance(given, Mapping) and all(isinstance(text, str) for pair in given.items() for text in pair)


@lru_cache(maxsize=256)
def _described(output: type[BaseModel] | None) -> dict[str, str]:
    return {key: literal(text) for key, text in descriptions(output).items()} if output else {}
