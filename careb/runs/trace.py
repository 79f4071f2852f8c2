"""One agent's rounds: as steps for programs, and as a story for people."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

from careb.core.errors import InputError, unknown
from careb.core.text import inline, outline, printable, quoted
from careb.metrics.tables import Tables
from careb.runs import tellers
from careb.runs.summary import origin_line
from careb.store.format import CallRow, EventRow


@dataclass
class Section:
    title: str
    note: str
    lines: list[str]


class Trace(Sequence[dict[str, Any]]):
    """Prints as a story. It is also a sequence of steps: round, step, mode, input, output and calls."""

    def __init__(self, tables: Tables, agent: str, round: int | None) -> None:
        spelt = {unicodedata.normalize("NFC", name): name for name in tables.names}
        if unicodedata.normalize("NFC", str(agent)) not in spelt:
            raise unknown("agent", agent, tables.names)
        if not tables.rounds:
            raise InputError("No round of this run is finished. Continue it with the command that started it.")
        if round is not None and round not in range(1, tables.rounds + 1):
            raise InputError(f"This run has no round {round}. Choose a round from 1 to {tables.rounds}.")
        self._tables = tables
        self._agent = agent if agent in tables.groups else spelt[unicodedata.normalize("NFC", agent)]
        self._rounds = range(1, tables.rounds + 1) if round is None else range(round, round + 1)

    def __getitem__(self, index: Any) -> Any:
        return self._steps[index]

    def __len__(self) -> int:
        return len(self._steps)

    def text(self, prompts: bool = False) -> str:
        """The story; with `prompts`, also each prompt and raw reply."""
        blocks = []
        for heading, sections in self._story(prompts):
            blocks.append(f"{heading}\n{'=' * min(len(heading), 100)}")
            for section in sections:
                title = f"{section.title} ({section.note})" if section.note else section.title
                blocks.append("\n".join([title, *(f"  {line}" for line in section.lines)]))
        return printable("\n\n".join(blocks))

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        parts = []
        for heading, sections in self._story(prompts=False):
            parts.append(f"<details {'open' * (len(self._rounds) == 1)}><summary><b>{escape(heading)}</b></summary>")
            for section in sections:
                body = escape(printable("\n".join(section.lines)))
                parts.append(f"<p><b>{escape(section.title)}</b> <i>{escape(section.note)}</i></p>")
                parts.append(f'<pre style="white-space:pre-wrap;margin:0 0 0 1em">{body}</pre>')
            parts.append("</details>")
        return "".join(parts)

    @cached_property
    def _steps(self) -> list[dict[str, Any]]:
        return [step for number in self._rounds for step in steps_of(self._tables, self._agent, number)]

    def _story(self, prompts: bool) -> Iterator[tuple[str, list[Section]]]:
        group = self._tables.groups[self._agent]
        who = f"{self._agent} of {group}" if group else self._agent
        for number in self._rounds:
            sections = [section for section in self._sections(number, prompts) if section.lines]
            yield f"{who}, round {number} ({origin_line(self._tables)})", sections

    def _sections(self, number: int, prompts: bool) -> Iterator[Section]:
        tables, mine = self._tables, (number, self._agent)
        titles = tables.meta["modules"]
        steps = steps_of(tables, self._agent, number)
        acts = [step for step in steps if step["step"] not in titles]
        if acts:
            known = acts[0]["input"]
            felt = {key: known[key] for key in ("regard", "desires") if key in known}
            yield Section("Began with", "", list(outline({**known.get("facts", {}), **felt})))
        modes = ", ".join(dict.fromkeys(step["mode"] for step in acts))
        yield Section("Saw and did", modes, list(self._happenings(number, acts, prompts)))
        for row in tables.rows("measures", "round = ? AND agent = ?", mine):
            yield Section("Outcome", "", list(tellers.measures(tables.file.parse(row.measures))))
        changes = [tellers.tie(row) for row in tables.rows("ties", "round = ? AND agent = ?", mine)]
        for step in steps:
            if step["step"] in titles:
                title, lines = tellers.module(step, titles[step["step"]])
                if step["step"] == "identity" and step["output"]:
                    lines, changes = [*(changes or ["No tie changed."]), *lines], []
                yield Section(title, f"{step['step']}, {step['mode']}", [*lines, *_remarks(step, prompts)])
        yield Section("Ties", "", changes)

    def _happenings(self, number: int, acts: list[dict[str, Any]], prompts: bool) -> Iterator[str]:
        events = witnessed(self._tables, self._agent, number)
        # Within a batch: what the others did, then this agent's thought, then its own deeds.
        lines = [(e.batch, 2 * (e.actor == self._agent), tellers.event(e, e.actor == self._agent)) for e in events]
        acted = {event.batch for event in events if event.actor == self._agent}
        for step in acts:
            # Where events say what it did, only the reason is new. A silence makes no event.
            output = step["output"]
            told = [] if step["batch"] in acted else [f"> {step['step']}: {inline(output)}"]
            if not told and isinstance(output.get("reason"), str):
                told = [f"> {self._agent} thought: {quoted(output['reason'])}"]
            lines += [(step["batch"], 1, line) for line in [*told, *(f"  {r}" for r in _remarks(step, prompts))]]
        return (text for _, _, text in sorted(lines, key=lambda line: line[:2]))


def steps_of(tables: Tables, agent: str, number: int) -> list[dict[str, Any]]:
    parse, where = tables.file.parse, ("round = ? AND agent = ?", (number, agent))
    calls: dict[tuple[int, str], list[dict[str, Any]]] = {}
    for call in tables.rows("calls", *where):
        details = {key: getattr(call, key) for key in CallRow._fields[4:]} | {"prompt": parse(call.prompt)}
        calls.setdefault((call.batch, call.step), []).append(details)
    return [
        row._asdict()
        | {"input": parse(row.input), "output": parse(row.output), "calls": calls.get((row.batch, row.step), [])}
        for row in tables.rows("steps", *where)
    ]


def witnessed(tables: Tables, agent: str, number: int) -> list[EventRow]:
    events = tables.rows("events", "round = ?", (number,))
    audiences = tables.parsed(event.witnesses for event in events)
    return [
        event
        for event, audience in zip(events, audiences, strict=True)
        if audience is None or agent in (event.actor, event.target, *audience)
    ]


def _remarks(step: dict[str, Any], prompts: bool) -> Iterator[str]:
    if dropped := step["input"].get("events dropped"):
        yield f"({dropped} earlier events did not fit in mind)"
    for call in step["calls"]:
        if prompts and call["status"] != "fallback":
            for role, text in call["prompt"]:
                yield from (f"| {line}" for line in [f"[{role}]", *text.splitlines()])
            tokens = f"{inline(call['input_tokens'])} tokens in, {inline(call['output_tokens'])} out"
            yield f"| [reply from {call['model']}: {call['status']}, {tokens}]"
            yield from (f"| {line}" for line in f"{call['reasoning']}\n{call['reply']}".strip().splitlines())
        if call["status"] == "fallback":
            yield f"(FALLBACK: no usable reply, so this {step['step']} is a stand-in)"
        elif call["status"] != "ok" or call["problem"]:
            outcome = "; ".join(filter(None, [call["status"], call["problem"]]))
            yield f"({step['step']}, attempt {call['attempt']}: {outcome})"
