"""Prompts, rendered from data by a `Presentation` and a set of templates. Each ends with the form of its answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any, NamedTuple

from careb.core.event import Memory
from careb.core.presentation import Presentation
from careb.core.schema import Schema
from careb.core.templates import Templates
from careb.formatting.text import Words, inline, outline, quoted
from careb.llm.budget import limit_for

Messages = list[tuple[str, str]]
_EVENTS_PER_BLOCK = 4
"""A transcript grows from one question to the next, and a provider's cache matches only whole blocks."""


class Block(NamedTuple):
    """A stretch of a message, at whose end a cached prefix may end. Its text begins with what separates it."""

    role: str
    part: str
    """Which part of a prompt it is."""
    text: str


class Form(NamedTuple):
    """What an answer must be like."""

    schema: Schema
    in_words: str
    token_limit: int


@dataclass
class PromptContent:
    """The content of one prompt."""

    question: str
    form: Form
    sees: Mapping[str, Any] = field(default_factory=dict)
    instructions: str = ""
    name: str | None = None
    persona: str | Mapping[str, str] = ""
    group: str | None = None
    kin: Sequence[str] = ()
    round: int | None = None
    facts: str = ""
    """As `facts_paragraph` gives them."""
    ties: Mapping[str, int] | None = None
    default_tie: int = 3
    history: Sequence[Memory] = ()
    dropped: int = 0
    notes: Sequence[str] = ()
    """Modules' outputs, as `note` gives them."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What the keys of `sees` are called."""
    profile: Sequence[str] = ()
    """Lines for the agent's lasting traits."""


def render(content: PromptContent, presentation: Presentation, templates: Templates) -> list[Block]:
    """One prompt. What changes least comes first, so that a provider can cache the start."""
    system = [("identity", _paragraphs(*_identity(content, presentation.persona, templates)))]
    user = list(_situation(content, presentation.history, templates))
    question = [*_bearings(content, templates), content.question]
    if presentation.instructions == "last":
        question.append(content.instructions)
    else:
        (system if presentation.instructions == "system" else user).insert(
            0, ("rules", _paragraphs(content.instructions))
        )
    user.append(("question", _paragraphs(*question, content.form.in_words)))
    return [*_blocks("system", system), *_blocks("user", user)]


def messages_of(blocks: Sequence[Block]) -> Messages:
    return [(role, "".join([block.text for block in some])) for role, some in groupby(blocks, attrgetter("role"))]


def _paragraphs(*texts: str) -> str:
    return "".join([f"\n\n{text}" for text in texts if text])


def _blocks(role: str, parts: list[tuple[str, str]]) -> list[Block]:
    blocks = [Block(role, part, text) for part, text in parts if text]
    return [first._replace(text=first.text.removeprefix("\n\n")) for first in blocks[:1]] + blocks[1:]


def facts_paragraph(facts: Mapping[str, Any], templates: Templates) -> str:
    """What the world tells an agent of its own situation."""
    return _section(templates.fill("frame.facts"), facts, words_of(templates, "world"))


def note(output: Mapping[str, Any], templates: Templates, section: str, round: int) -> str:
    """A module's output of that round, for later prompts."""
    heading = templates.fill("frame.note", title=templates.fill(f"{section}.title"), round=round)
    if scale := templates.section(f"{section}.").get("scale"):
        heading = templates.fill("frame.note.scale", heading=heading, scale=scale)
    return _section(heading, output, words_of(templates, section))


def retry_messages(messages: Messages, reply: str, problem: str, templates: Templates) -> Messages:
    """The first prompt with only the latest failure, so that it does not grow with each attempt."""
    shown = reply.strip()[:1000].strip() or templates.fill("frame.again.nothing")
    return [*messages, ("assistant", shown), ("user", templates.fill("frame.again", problem=problem))]


@lru_cache(maxsize=64)
def words_of(templates: Templates, section: str) -> Words:
    """The words for plain data, with the labels of the world or of one module."""
    frame = templates.section("frame.")
    return Words(frame["none"], frame["yes"], frame["no"], templates.section(f"{section}.label."))


def _identity(content: PromptContent, layout: str, templates: Templates) -> list[str]:
    """The paragraphs that say who the agent is."""
    if content.history and layout == "prose" and not (content.persona or content.group):
        return []  # The name follows the history, which several agents' prompts may then share.
    who = [templates.fill("frame.name", name=content.name)] if content.name else []
    if content.group:
        kin = inline(list(content.kin), words_of(templates, "world"))
        who.append(templates.fill("frame.kin", family=content.group, kin=kin))
    if not content.persona and layout != "prose":  # The name and the family are all that a layout can act on.
        return [_persona("\n".join(who), layout, templates)]
    return [" ".join(who), _persona(content.persona, layout, templates)]


def _situation(content: PromptContent, layout: str, templates: Templates) -> Iterator[tuple[str, str]]:
    """The parts that say what the agent has seen and thought, which its next prompt may begin with too."""
    fill = templates.fill
    now = fill("frame.round", round=content.round) if content.round else ""
    if content.history:
        yield from _history(content, layout, templates)
        if content.name:  # The history names the agent as it does the others.
            now = f"{now} {fill('frame.name', name=content.name)}"
    dropped = "\n" + fill("frame.history.dropped", count=content.dropped) if content.history and content.dropped else ""
    yield "situation", dropped + _paragraphs(now, content.facts)
    for number, text in enumerate(content.notes, 1):
        yield f"note {number}", _paragraphs(text)


def _bearings(content: PromptContent, templates: Templates) -> Iterator[str]:
    """The paragraphs just before the question. They follow the notes, since a module may change the ties."""
    fill, words = templates.fill, words_of(templates, "world")
    if content.ties is not None:
        levels = inline(content.ties, words._replace(labels={}))
        yield f"{fill('frame.ties', default=content.default_tie)}:\n{levels}"
    if content.profile:
        yield "\n".join([fill("frame.profile") + ":", *content.profile])
    yield _section(fill("frame.sees"), content.sees, words._replace(labels=content.labels))


def _section(title: str, data: Mapping[str, Any], words: Words) -> str:
    return "\n".join([f"{title}:", *outline(data, words)]) if data else ""


def _persona(persona: str | Mapping[str, str], layout: str, templates: Templates) -> str:
    if not persona:
        return ""
    if isinstance(persona, str):
        bullets = [part for part in re.split(r"(?<=[.!?])\s+|(?<=[。！？])|\n+", persona.strip()) if part.strip()]
        rows = [(str(number), sentence) for number, sentence in enumerate(bullets, 1)]
        sentences = bullets
    else:
        rows = list(persona.items())
        sentences = [_fact(key, value, templates) for key, value in rows]
        bullets = [f"{key}: {value}" for key, value in rows]
    if layout == "table":
        header = [templates.fill(f"frame.persona.{column}_column") for column in ("key", "value")]
        return "\n".join(_table(header, rows))
    return " ".join(sentences) if layout == "prose" else "\n".join(f"- {bullet}" for bullet in bullets)


def _fact(key: str, value: str, templates: Templates) -> str:
    """A survey's question or statement would not fit into "Your ... is"."""
    is_sentence = len(key.split()) > 3 or re.search("[?.:？。：]", key)
    return templates.fill(f"frame.persona.{'answer' if is_sentence else 'fact'}", key=key, value=value.rstrip("."))


def _history(content: PromptContent, layout: str, templates: Templates) -> Iterator[tuple[str, str]]:
    """Each round's events, in blocks."""
    heading = ["", "", templates.fill("frame.history") + ":"]
    if layout == "table":
        heading += _table([templates.fill(f"frame.history.{name}_column") for name in ("round", "actor", "text")], [])
    line, stop = templates.texts["frame.history.event"], templates.fill("frame.history.full_stop")
    for round, memories in groupby(content.history, attrgetter("round")):
        events = [memory.event for memory in memories]
        if layout == "table":
            lines = [_row((round, event.actor or "", event_text(event.text, event.quote))) for event in events]
        else:
            heading.append(templates.fill("frame.history.round" if round else "frame.history.start", round=round))
            lines = [_sentence(line, stop, event.actor, event.text, event.quote) for event in events]
        for start in range(0, len(lines), _EVENTS_PER_BLOCK):
            some = lines[start : start + _EVENTS_PER_BLOCK]
            part = "memory" if round != content.round else "events" if len(some) == _EVENTS_PER_BLOCK else "last events"
            yield part, "\n".join(heading + some)
            heading = [""]


def event_text(text: str, quote: str) -> str:
    """An event's words, and after them those of its actor."""
    return f"{text}: {quoted(quote)}" if quote else text


@lru_cache(maxsize=4096)  # One event appears in every prompt of every witness.
def _sentence(line: str, stop: str, actor: str | None, text: str, quote: str) -> str:
    told = event_text(text, quote)
    if actor is None:  # The world wrote the whole sentence.
        return told
    return line.format(actor=actor, text=told) + ("" if told.endswith((stop, '"')) else stop)


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    return map(_row, (header, ["---"] * len(header), *rows))


def _row(cells: Sequence[Any]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|").replace("\n", " ") for cell in cells) + " |"


def form_of(schema: Schema, templates: Templates) -> Form:
    lines = _FormWriter(templates).keys(schema, "")
    return Form(schema, "\n".join([templates.fill("frame.answer"), *lines]), limit_for(schema))


def _described(key: str, schema: Schema) -> str:
    return quoted(key) + (f" ({schema['description']})" if "description" in schema else "")


class _FormWriter:
    """The form of an answer in words, so that a prompt is complete whether or not a server enforces the schema."""

    def __init__(self, templates: Templates) -> None:
        self.fill = templates.fill

    def keys(self, schema: Schema, indent: str) -> Iterator[str]:
        """A line for each key of an object, and indented lines for the keys of objects within it."""
        for key, value in schema["properties"].items():
            objects: list[Schema] = []
            form = self._form(value, objects, numbered=False)
            if len(objects) > 1:
                form = self._form(value, [], numbered=True)
            else:
                objects = objects[:1]
            if "prose" in value and "description" in value:  # It asks for a sentence, which can only be text.
                yield f"{indent}- {quoted(key)}: {value['description']}"
            else:
                yield f"{indent}- {_described(key, value)}: {form}"
            for number, inner in enumerate(objects, 1):
                if len(objects) > 1:
                    yield f"{indent}  {self.fill('frame.form.variant_keys', number=number)}"
                yield from self.keys(inner, indent + "  ")

    def _form(self, schema: Schema, objects: list[Schema], numbered: bool) -> str:
        """A value's form. The objects whose keys should be listed under it are added to `objects`."""
        if "anyOf" in schema:
            words = ""
            for branch in schema["anyOf"]:
                form = self._form(branch, objects, numbered)
                words = self.fill("frame.form.either", first=words, second=form) if words else form
            return words
        if "enum" in schema:
            choices = (quoted(choice) if isinstance(choice, str) else str(choice) for choice in schema["enum"])
            return self.fill("frame.form.choice", choices=", ".join(choices))
        match schema["type"]:
            case "object":
                return self._object(schema, objects, numbered)
            case "array" if schema["items"] == {"type": "null"} and schema.get("maxItems") == 0:
                return self.fill("frame.form.empty")
            case "array":
                item = self._form(schema["items"], objects, numbered)
                form = self._bounded("list", schema.get("minItems"), schema.get("maxItems"), form=item)
                return self.fill("frame.form.distinct", form=form) if "uniqueItems" in schema else form
            case "string" if "format" in schema:
                form = self.fill(f"frame.form.{schema['format']}")
                span = self._span(schema.get("formatMinimum"), schema.get("formatMaximum"))
                return self.fill("frame.form.limited", form=form, span=span) if span else form
            case "string" if "prose" in schema:
                return self.fill("frame.form.text")
            case "string":
                form = self._bounded("text", schema.get("minLength"), schema.get("maxLength"))
                pattern = schema.get("pattern")
                return self.fill("frame.form.pattern", form=form, pattern=pattern) if pattern else form
            case "integer" | "number":
                form = self._bounded(schema["type"], schema.get("minimum"), schema.get("maximum"))
                step = schema.get("multipleOf")
                return self.fill("frame.form.multiple", form=form, step=step) if step else form
            case "boolean":
                return self.fill("frame.form.boolean")
        return self.fill("frame.form.null")

    def _object(self, schema: Schema, objects: list[Schema], numbered: bool) -> str:
        values = list(schema["properties"].values())
        keys = ", ".join(map(quoted, schema["properties"]))
        if len(values) > 1 and all(value is values[0] for value in values):
            if "total" in schema:  # A small model keeps to an equation far better than to a sentence.
                return self.fill(
                    "frame.form.total", keys=keys, sum=" + ".join(schema["properties"]), total=schema["total"]
                )
            return self.fill("frame.form.map", keys=keys, form=self._form(values[0], objects, numbered))
        are_numbers = len(values) > 1 and all(value.get("type") in ("integer", "number") for value in values)
        if are_numbers and len(forms := {self._form(value, [], numbered) for value in values}) == 1:
            keys = ", ".join(starmap(_described, schema["properties"].items()))
            if "row" in schema:
                return self.fill("frame.form.row", count=len(values), form=forms.pop(), keys=keys)
            return self.fill("frame.form.map", keys=keys, form=forms.pop())
        objects.append(schema)
        return self.fill("frame.form.variant", number=len(objects)) if numbered else self.fill("frame.form.object")

    def _bounded(self, kind: str, low: float | None, high: float | None, **values: str) -> str:
        if span := self._span(low, high):
            return self.fill(f"frame.form.bounded_{kind}", span=span, **values)
        return self.fill(f"frame.form.{kind}", **values)

    def _span(self, low: object, high: object) -> str:
        if low is None and high is None:
            return ""
        bounds = "at_most" if low is None else "at_least" if high is None else "between"
        return self.fill(f"frame.form.{bounds}", low=low, high=high)
