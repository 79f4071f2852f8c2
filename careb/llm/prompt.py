"""Prompts, rendered from data by a `Presentation` and a set of templates. Each ends with the form of its answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from careb.core.event import Memory
from careb.core.presentation import Presentation
from careb.core.schema import Schema
from careb.core.templates import Templates
from careb.formatting.text import Words, inline, outline, quoted
from careb.llm.budget import limit_for

Messages = list[tuple[str, str]]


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


def render(content: PromptContent, presentation: Presentation, templates: Templates) -> Messages:
    """The messages of one prompt. What changes least comes first, so that a provider can cache the start."""
    system = _identity(content, presentation.persona, templates)
    user = [*_situation(content, presentation.history, templates), content.question]
    if presentation.instructions == "system":
        system.insert(0, content.instructions)
    else:
        user.insert(0 if presentation.instructions == "first" else len(user), content.instructions)
    user.append(content.form.in_words)
    messages = [("system", "\n\n".join(filter(None, system))), ("user", "\n\n".join(filter(None, user)))]
    return [message for message in messages if message[1]]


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
    who = [templates.fill("frame.name", name=content.name)] if content.name else []
    if content.group:
        kin = inline(list(content.kin), words_of(templates, "world"))
        who.append(templates.fill("frame.kin", family=content.group, kin=kin))
    if not content.persona and layout != "prose":  # The name and the family are all that a layout can act on.
        return [_persona("\n".join(who), layout, templates)]
    return [" ".join(who), _persona(content.persona, layout, templates)]


def _situation(content: PromptContent, layout: str, templates: Templates) -> Iterator[str]:
    """The paragraphs that say what the agent knows. Some may be empty."""
    fill, words = templates.fill, words_of(templates, "world")
    now = fill("frame.round", round=content.round) if content.round else ""
    if content.history:
        dropped = [fill("frame.history.dropped", count=content.dropped)] if content.dropped else []
        yield "\n".join([fill("frame.history") + ":", *_history(content.history, layout, templates), *dropped])
        if content.name:  # The history names the agent as it does the others.
            now = f"{now} {fill('frame.name', name=content.name)}"
    yield now
    yield content.facts
    yield from content.notes  # In reflection each module adds a note, and one of them changes the ties.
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
        sentences = [templates.fill("frame.persona.fact", key=key, value=value.rstrip(".")) for key, value in rows]
        bullets = [f"{key}: {value}" for key, value in rows]
    if layout == "table":
        header = [templates.fill(f"frame.persona.{column}_column") for column in ("key", "value")]
        return "\n".join(_table(header, rows))
    return " ".join(sentences) if layout == "prose" else "\n".join(f"- {bullet}" for bullet in bullets)


def _history(history: Sequence[Memory], layout: str, templates: Templates) -> list[str]:
    if layout == "table":
        header = [templates.fill(f"frame.history.{column}_column") for column in ("round", "actor", "text")]
        rows = [
            (memory.round, memory.event.actor or "", event_text(memory.event.text, memory.event.quote))
            for memory in history
        ]
        return list(_table(header, rows))
    line, stop = templates.texts["frame.history.event"], templates.fill("frame.history.full_stop")
    lines, current = [], None
    for memory in history:
        if memory.round != current:
            current = memory.round
            lines.append(templates.fill("frame.history.round" if current else "frame.history.start", round=current))
        lines.append(_sentence(line, stop, memory.event.actor, memory.event.text, memory.event.quote))
    return lines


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
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(str(cell).replace("|", "\\|").replace("\n", " ") for cell in row) + " |"


def form_of(schema: Schema, templates: Templates) -> Form:
    lines = _FormWriter(templates).keys(schema, "")
    return Form(schema, "\n".join([templates.fill("frame.answer"), *lines]), limit_for(schema))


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
            description = f" ({value['description']})" if "description" in value else ""
            yield f"{indent}- {quoted(key)}{description}: {form}"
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
        if len(values) > 1 and all(value is values[0] for value in values):
            keys = ", ".join(map(quoted, schema["properties"]))
            if "total" in schema:  # A small model keeps to an equation far better than to a sentence.
                return self.fill(
                    "frame.form.total", keys=keys, sum=" + ".join(schema["properties"]), total=schema["total"]
                )
            return self.fill("frame.form.map", keys=keys, form=self._form(values[0], objects, numbered))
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
