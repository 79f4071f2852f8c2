"""Templates: every word that a model reads, by key."""

from collections.abc import Mapping
from string import Formatter
from typing import Any, NamedTuple

from careb.core.errors import InputError, TemplateError, unknown

MAX_CHARACTERS = 100_000


class Phrase(NamedTuple):
    """A template and its values, to be put into words later. A value may itself be a phrase."""

    key: str
    values: Mapping[str, Any] = {}


class Templates:
    """The texts in force for one scenario."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self._sections: dict[str, dict[str, str]] = {}

    def fill(self, key: str, /, **values: Any) -> str:
        """The template with its placeholders filled in."""
        if key not in self.texts:
            raise TemplateError(str(unknown("template", key, self.texts)))
        try:
            return self.texts[key].format_map(values)
        except KeyError as error:
            raise TemplateError(
                f"The template {key} has the placeholder {{{error.args[0]}}}. Give it a value."
            ) from None
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            raise TemplateError(f"The template {key} cannot be filled in ({error}). Correct its braces.") from None

    def fill_phrase(self, phrase: Phrase) -> str:
        """The phrase in words."""
        values = {name: self.fill_phrase(it) if isinstance(it, Phrase) else it for name, it in phrase.values.items()}
        return self.fill(phrase.key, **values)

    def section(self, prefix: str) -> dict[str, str]:
        """The texts without placeholders whose keys start so, by the rest of their keys."""
        if prefix not in self._sections:
            keys = [key for key, text in self.texts.items() if key.startswith(prefix) and _is_plain(text)]
            self._sections[prefix] = {key.removeprefix(prefix): self.fill(key) for key in keys}
        return self._sections[prefix]


def literal(text: str) -> str:
    """A template that gives just this text, braces and all."""
    return text.replace("{", "{{").replace("}", "}}")


def check_replacement(key: str, text: str, original: str) -> None:
    """Refuse a template that would lose a fact, or ask for one that nobody gives."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The template {key} is over {MAX_CHARACTERS:,} characters long. Shorten it.")
    try:
        given, known = _placeholders(text), _placeholders(original)
    except ValueError:
        raise InputError(f"The template {key} has an unpaired brace. Write {{{{ or }}}} for a brace itself.") from None
    has = f"Its placeholders are {', '.join(dict.fromkeys(known.values()))}" if known else "It takes no placeholder"
    # Only the original's own forms are allowed, since Python's would reach into attributes and pad without limit.
    for written, bare in given.items():
        if written not in known and (written != bare or bare not in known.values()):
            raise InputError(
                f"The template {key} has the unknown placeholder {written:.60}. {has}; write {{{{ for a brace itself."
            )
    for bare in known.values():
        if bare not in given.values():
            raise InputError(f"The template {key} lacks the placeholder {bare}. {has}, and it needs each.")


def _placeholders(text: str) -> dict[str, str]:
    """Each as it is written, and without its format."""
    found = {}
    for _, name, form, conversion in Formatter().parse(text):
        if name is not None:
            written = name + (f"!{conversion}" if conversion else "") + (f":{form}" if form else "")
            found[f"{{{written}}}"] = f"{{{name}}}"
    return found


def _is_plain(text: str) -> bool:
    try:
        return not _placeholders(text)
    except ValueError:
        return False
