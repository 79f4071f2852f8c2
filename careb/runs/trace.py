"""Traces: one agent's rounds, as a list of steps and as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, NamedTuple

from pydantic import ValidationError

from careb.core.event import sentence
from careb.core.module import Module
from careb.engine.steps import Step, as_step
from careb.formatting.text import inline, outline, printable, quoted
from careb.metrics.tables import Tables
from careb.runs.catalogue import stored
from careb.runs.lookup import agent_named, rounds_of
from careb.runs.summary import origin_line
from careb.scenario.hooks import heading_of, stored_modules
from careb.store.format import TOGETHER, CallRow, EventRow, StepRow, TieRow, step_name


class ModuleText(NamedTuple):
    """A module's step as a heading and lines of text."""

    heading: str
    keeps_ties: bool
    lines: list[str]


class ModuleFormatter:
    """Formats the modules' steps of one round. A user's module has its text in the file; a built-in one is called."""

    def __init__(self, tables: Tables, number: int) -> None:
        stage = [stage for stage in tables.meta.stages if stage["from"] <= number][-1]
        self.modules: dict[str, Module] = stored_modules(stage["scenario"]["modules"])
        self._titles = tables.meta.modules
        self._custom = stored(tables, f"trace_lines {number}", _stored_texts) or {}

    def custom(self, step: Step) -> ModuleText | None:
        """What the user's `trace_lines` gave for the step, if the module has that hook."""
        return self._custom.get((step.agent, f"{step.batch} {step.step}"))

    def format(self, step: Step) -> ModuleText:
        """The module's own text for the step, or else an outline of its output."""
        name = step_name(step.step)
        text = self.custom(step) or self._built_in(name, step.output)
        if text is None:
            text = ModuleText(self._titles.get(name, name), False, list(outline(step.output or {})))
        if step.output is None:
            reason = "Switched off." if step.mode == "off" else "Nothing to think about this round."
            return text._replace(lines=[reason])
        return text

    def _built_in(self, name: str, output: Any) -> ModuleText | None:
        if not (module := self.modules.get(name)):
            return None
        try:
            lines = [] if output is None else list(module.trace_lines(module.output.model_validate(output)))
        except ValidationError:  # A subclass may have an output of its own.
            return None
        return ModuleText(heading_of(module), module.keeps_ties, lines)


@dataclass
class _Section:
    """One headed part of a round's story."""

    title: str
    note: str
    lines: list[str]


class Trace(Sequence[Step]):
    """Prints as a story. It is also a sequence of steps: round, step, mode, input, output and calls."""

    def __init__(self, tables: Tables, agent: str, round: int | None) -> None:
        self._tables, self._agent = tables, agent_named(tables, agent)
        self._rounds = rounds_of(tables, self._agent, round)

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
    def _steps(self) -> list[Step]:
        return [step for number in self._rounds for step in steps_in(self._tables, number, self._agent)]

    def _story(self, prompts: bool) -> Iterator[tuple[str, list[_Section]]]:
        group = self._tables.groups[self._agent]
        who = f"{self._agent} of {group}" if group else self._agent
        for number in self._rounds:
            sections = [section for section in self._sections(number, prompts) if section.lines]
            yield f"{who}, round {number} ({origin_line(self._tables)})", sections

    def _sections(self, number: int, prompts: bool) -> Iterator[_Section]:
        tables, mine = self._tables, (number, self._agent)
        steps, formatter = steps_in(tables, number, self._agent), ModuleFormatter(tables, number)
        acts = [step for step in steps if not is_reflection(tables, step)]
        joined, left = (rows.get(self._agent) for rows in (tables.turnover.joined, tables.turnover.left))
        if joined and joined.round == number:
            yield _Section("Joined", "", ["It saw nothing of what came before."])
        if acts:
            known = next((step.input for step in acts if step.output is not None), {})
            felt: dict[str, Any] = {key: known[key] for key in ("regard", "desires", "remembered") if key in known}
            yield _Section("Began with", "", list(outline({**known.get("facts", {}), **felt})))
        modes = ", ".join(dict.fromkeys(step.mode for step in acts))
        yield _Section("Saw and did", modes, list(self._timeline(number, acts, formatter, prompts)))
        for row in tables.rows("measures", "round = ? AND agent = ?", mine):
            yield _Section("Outcome", "", list(_measure_lines(tables.file.parse(row.measures))))
        changes = [_tie_line(row) for row in tables.rows("ties", "round = ? AND agent = ?", mine)]
        ties_shown = False
        for step in steps:
            if not is_reflection(tables, step):
                continue
            heading, keeps_ties, lines = formatter.format(step)
            if keeps_ties and step.output is not None and not ties_shown:
                lines, ties_shown = [*(changes or ["No tie changed."]), *lines], True
            yield _Section(heading, f"{step.step}, {step.mode}", [*lines, *_remarks(step, prompts)])
        if not ties_shown:
            yield _Section("Ties", "", changes)
        if left and left.round == number:
            yield _Section("Left", "", ["It takes no further part."])

    def _timeline(self, number: int, acts: list[Step], formatter: ModuleFormatter, prompts: bool) -> Iterator[str]:
        """Within each batch: what the others did, this agent's thoughts, its own deeds, and what came of them all."""
        others, thoughts, own, nobody = range(4)
        lines, acted = [], set()
        for event in _witnessed(self._tables, self._agent, number):
            is_own = event.actor == self._agent
            whose = own if is_own else nobody if event.actor is None and event.batch else others
            lines.append((event.batch, whose, _event_line(event, is_own)))
            if is_own:
                acted.add(event.batch)
        for step in acts:
            thought = [*self._thought(step, formatter, step.batch in acted)]
            thought += [f"  {remark}" for remark in _remarks(step, prompts)]
            lines += [(step.batch, thoughts, line) for line in thought]
        return (text for _, _, text in sorted(lines, key=lambda line: line[:2]))

    def _thought(self, step: Step, formatter: ModuleFormatter, made_events: bool) -> Iterator[str]:
        if "before" in step.input:
            heading, _, lines = formatter.format(step)
            yield f"> {heading}, before its {step.input['before']}:"
            yield from (f"    {line}" for line in lines)
        elif not made_events:  # As with a silence.
            yield f"> {step.step}: {inline(step.output)}"
        elif isinstance(reason := step.output.get("reason"), str) and reason:  # The events say what it did.
            yield f"> {self._agent} thought: {quoted(reason)}"


def is_reflection(tables: Tables, step: Step) -> bool:
    """Whether the step was taken at the end of the round, and not in answer to the world."""
    if step_name(step.step) in tables.meta.modules:
        return "before" not in step.input
    return "reflecting" in step.input


def steps_in(tables: Tables, number: int, agent: str | None = None) -> list[Step]:
    """The steps of one round: one agent's, or everyone's."""
    where = ("round = ?", (number,)) if agent is None else ("round = ? AND agent = ?", (number, agent))
    calls: dict[tuple[object, ...], list[CallRow]] = {}
    for call in tables.rows("calls", *where):
        calls.setdefault(call[:4], []).append(call)
    # A call that answered several modules goes with the first of them.
    return [
        as_step(row, calls.pop((*row[:3], _call_of(row, tables)), []), tables.file.parse)
        for row in tables.rows("steps", *where)
    ]


def _call_of(row: StepRow, tables: Tables) -> str:
    """The step under which its calls are journaled."""
    together = tables.file.parse(row.input).get(TOGETHER) if TOGETHER in row.input else None
    return str(together["call"]) if together else row.step


def _witnessed(tables: Tables, agent: str, number: int) -> list[EventRow]:
    """The events of one round that reached an agent, as it knew them."""
    events = tables.rows("events", "round = ?", (number,))
    audiences = tables.parsed(event.witnesses for event in events)
    seen = [
        event
        for place, (event, audience) in enumerate(zip(events, audiences, strict=True))
        if audience is None or agent in (event.actor, *audience) or (agent == event.target and is_heard(tables, event))
        if agent == event.actor or tables.turnover.could_see(agent, number, place)
    ]
    known, unknown = [], []
    for event in seen:
        if event.actor != agent and is_anonymous(tables, event):
            unknown.append(event._replace(actor=None, text=f"Someone {event.text}"))
        else:
            known.append(event)
    return known + sorted(unknown, key=lambda event: event.text)  # Their own order could tell who acted.


def is_anonymous(tables: Tables, event: EventRow) -> bool:
    """Whether it has an actor whom its witnesses did not learn."""
    return event.actor is not None and "anonymous" in tables.file.parse(event.signals)


def is_heard(tables: Tables, event: EventRow) -> bool:
    """Whether it reached its target."""
    return event.witnesses != "[]" or not tables.file.parse(event.signals).get("unheard")


def _event_line(row: EventRow, own: bool) -> str:
    words = f": {quoted(row.quote)}" if row.quote else ""
    return f"{'>' if own else ' '} {sentence(row.actor, row.text)}{words}"


def _tie_line(row: TieRow) -> str:
    direction = "Drew closer to" if row.after > row.before else "Drew away from"
    return f"{direction} {row.other}: {row.before} -> {row.after}"


def _measure_lines(values: dict[str, Any]) -> Iterator[str]:
    """Measures that share a prefix, such as labour_A and labour_B, share a line."""
    prefixes = [name.partition("_")[0] for name in values]
    grouped: dict[str, Any] = {}
    for (name, value), prefix in zip(values.items(), prefixes, strict=True):
        if prefixes.count(prefix) > 1 and prefix not in values:
            grouped.setdefault(prefix, {})[name.partition("_")[2]] = value
        else:
            grouped[name] = value
    return outline(grouped)


def _remarks(step: Step, prompts: bool) -> Iterator[str]:
    """Notes on a step: dropped events, recalled memories, failed attempts and, with `prompts`, every call."""
    if step.mode == "forced":
        yield f"(FORCED: the fork gave this {step.step}, and the agent was not asked)"
    if step.calls and (together := step.input.get(TOGETHER)):
        yield f"(one call answered {', '.join(together['modules'])})"
    if dropped := step.input.get("events dropped"):
        yield f"({dropped} other events did not fit in mind)"
    for number, text in step.input.get("recalled", ()):
        yield f"(recalled from {f'round {number}' if number else 'before the first round'}: {text})"
    for call in step.calls:
        if prompts and call.status != "fallback":
            for role, text in call.prompt:
                yield from (f"| {line}" for line in [f"[{role}]", *text.splitlines()])
            tokens = f"{inline(call.input_tokens)} tokens in, {inline(call.output_tokens)} out"
            yield f"| [reply from {call.model}: {call.status}, {tokens}]"
            yield from (f"| {line}" for line in f"{call.reasoning}\n{call.reply}".strip().splitlines())
        if call.status == "fallback":
            yield f"(FALLBACK: no usable reply, so this {step.step} is a stand-in)"
        elif call.status != "ok" or call.problem:
            outcome = "; ".join(filter(None, [call.status, call.problem]))
            yield f"({step.step}, attempt {call.attempt}: {outcome})"


def _stored_texts(by_agent: dict[str, dict[str, Any]]) -> dict[tuple[str, str], ModuleText]:
    return {
        (agent, step): ModuleText(str(heading), bool(keeps_ties), list(map(str, lines)))
        for agent, steps in by_agent.items()
        for step, (heading, keeps_ties, lines) in steps.items()
    }
