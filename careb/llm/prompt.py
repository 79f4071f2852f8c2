"""Prompts, rendered from data by a `Presentation` and a set of templates."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from careb.core.memory import Memory
from careb.core.presentation import Presentation
from careb.core.templates import Templates
from careb.formatting.text import Words, inline, outline, quoted
from careb.llm.forms import Form

Messages = list[tuple[str, str]]


@dataclass
class Brief:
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
    facts: Mapping[str, Any] = field(default_factory=dict)
    ties: Mapping[str, int] | None = None
    default_tie: int = 3
    history: Sequence[Memory] = ()
    dropped: int = 0
    notes: Sequence[str] = ()
    """Modules' outputs, as `note` gives them."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What the keys of `sees` are called."""
    profile: Sequence[str] = ()
    """Lines for the traits that modules give the agent."""


def render(brief: Brief, form: Presentation, templates: Templates) -> Messages:
    """The messages of one prompt."""
    fill, words = templates.fill, words_of(templates, "world")
    who = [fill("frame.name", name=brief.name)] if brief.name else []
    if brief.group:
        who.append(fill("frame.kin", family=brief.group, kin=inline(list(brief.kin), words)))
    system = [" ".join(who), _persona(brief.persona, form.persona, templates)]
    if not brief.persona and form.persona != "prose":  # The name and the family are all that a format can act on.
        system = [_persona("\n".join(who), form.persona, templates)]

    now = fill("frame.round", round=brief.round) if brief.round else ""
    seen = ""
    if brief.history:
        dropped = [fill("frame.history.dropped", count=brief.dropped)] if brief.dropped else []
        lines = _history(brief.history, form.history, templates)
        seen = "\n".join([fill("frame.history") + ":", *lines, *dropped])
    if seen and brief.name:  # The history names the agent as it does the others.
        now = f"{now} {fill('frame.name', name=brief.name)}"
    user = [seen, now]
    user.append(_section(fill("frame.facts"), brief.facts, words))
    ties = ""
    if brief.ties is not None:
        levels = inline(dict(sorted(brief.ties.items())), words._replace(labels={}))
        ties = f"{fill('frame.ties', default=brief.default_tie)}:\n{levels}"
    # In reflection each module adds a note, and one of them changes the ties.
    user += [*brief.notes, ties]
    if brief.profile:
        user.append("\n".join([fill("frame.profile") + ":", *brief.profile]))
    user += [_section(fill("frame.sees"), brief.sees, words._replace(labels=brief.labels)), brief.question]

    if form.instructions == "system":
        system.insert(0, brief.instructions)
    else:
        user.insert(0 if form.instructions == "first" else len(user), brief.instructions)
    user.append(brief.form.in_words)
    messages = [("system", "\n\n".join(filter(None, system))), ("user", "\n\n".join(filter(None, user)))]
    return [message for message in messages if message[1]]


def note(section: str, output: Mapping[str, Any], round: int, templates: Templates) -> str:
    """A module's output of that round, for later prompts."""
    heading = templates.fill("frame.note", title=templates.fill(f"{section}.title"), round=round)
    if scale := templates.section(f"{section}.").get("scale"):
        heading = templates.fill("frame.note.scale", heading=heading, scale=scale)
    return _section(heading, output, words_of(templates, section))


def asking_again(messages: Messages, reply: str, problem: str, templates: Templates) -> Messages:
    """The first prompt with only the latest failure, so that it does not grow with each attempt."""
    shown = reply.strip()[:1000].strip() or templates.fill("frame.again.nothing")
    return [*messages, ("assistant", shown), ("user", templates.fill("frame.again", problem=problem))]


@lru_cache(maxsize=64)
def words_of(templates: Templates, section: str) -> Words:
    """The words for plain data, with the labels of the world or of one module."""
    frame = templates.section("frame.")
    return Words(frame["none"], frame["yes"], frame["no"], templates.section(f"{section}.label."))


def _section(title: str, data: Mapping[str, Any], words: Words) -> str:
    return "\n".join([f"{title}:", *outline(data, words)]) if data else ""


def _persona(persona: str | Mapping[str, str], form: str, templates: Templates) -> str:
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
    if form == "table":
        header = [templates.fill(f"frame.persona.{column}_column") for column in ("key", "value")]
        return "\n".join(_table(header, rows))
    return " ".join(sentences) if form == "prose" else "\n".join(f"- {bullet}" for bullet in bullets)


def _history(history: Sequence[Memory], form: str, templates: Templates) -> list[str]:
    if form == "table":
        header = [templates.fill(f"frame.history.{column}_column") for column in ("round", "actor", "text")]
        rows = [
            (memory.round, memory.event.actor or "", deed(memory.event.text, memory.event.quote)) for memory in history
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


def deed(text: str, quote: str) -> str:
    """An event's words, and after them those of its actor."""
    return f"{text}: {quoted(quote)}" if quote else text


@lru_cache(maxsize=4096)  # One event appears in every prompt of every witness.
def _sentence(line: str, stop: str, actor: str | None, text: str, quote: str) -> str:
    told = deed(text, quote)
    if actor is None:  # The world wrote the whole sentence.
        return told
    return line.format(actor=actor, text=told) + ("" if told.endswith((stop, '"')) else stop)


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(str(cell).replace("|", "\\|").replace("\n", " ") for cell in row) + " |"
