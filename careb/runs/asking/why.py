"""`why`: explains one decision, stores the explanation, and prints it."""

import json
from html import escape
from typing import Any

import pandas as pd
from rich.cells import cell_len, set_cell_size

from careb.core.errors import InputError
from careb.core.model import Model
from careb.core.records import Record
from careb.core.version import NotReproduced, __version__
from careb.engine.job import Job
from careb.formatting.text import count, inline, printable
from careb.metrics.tables import Tables
from careb.runs.asking.causes import FLAWS, Cause, Counts, exact_causes, excess, sampled_causes
from careb.runs.asking.decision import Decision, find_decision
from careb.runs.asking.inquiry import Inquiry, as_stored, model_named, stored_keys, stored_results
from careb.runs.jobs import Code, reconnected_job
from careb.runs.lookup import agent_named, steps_named
from careb.runs.model_options import ModelOverride
from careb.runs.progress import Progress
from careb.store.format import TOGETHER, InquiryRow, StepRow, dump

MAX_SAMPLES = 200
_BAR_WIDTH = 24
_MOST_ROWS = 12


class CallTotal(Record):
    """The calls behind a result, whether they were made now or earlier."""

    total: int


class Explanation(Record):
    """What moved one decision. It prints as a few sentences with a chart, and is also a dict.

    Attributes:
        agent: Who decided.
        round: In which round.
        step: The step's name.
        by: Who answered: a model's name, "rules", "random" or "scripted".
        answer: The answer that the run recorded.
        noise: The shift that comes of asking again with nothing left out.
        causes: Each ingredient's `cause`, `kind`, `shift`, `low`, `high` and `matters`, its counts as in `plain`, and
            the reason if it is `withheld`. Those that matter come first, and then the largest shifts.
        plain: With nothing left out, the number of `samples`, and how many of them were `asked_again`, had
            `cut_prompts`, or came from an `other_model`.
        notes: What could not be left out, or not decided.
        calls: Their `total`.
        careb: The release that made it.
    """

    agent: str
    round: int
    step: str
    by: str
    answer: Any
    noise: float | None
    causes: list[Cause]
    plain: Counts
    notes: list[str]
    calls: CallTotal
    careb: str

    def __repr__(self) -> str:
        parts = [[_heading(self), f"  {inline(self.answer)}"], sentences(self), _chart(self), self.notes]
        return printable("\n\n".join("\n".join(lines) for lines in parts if lines))

    def _repr_html_(self) -> str:
        return f'<pre style="white-space:pre-wrap">{escape(repr(self))}</pre>'


def explain(
    tables: Tables,
    code: Code | None,
    override: ModelOverride,
    inquiry: Inquiry,
    agent: str,
    number: int,
    step: str | None,
    samples: int | None,
    progress: bool,
) -> Explanation:
    """Find the decision, measure its causes, and store the explanation."""
    if samples is not None and (isinstance(samples, bool) or samples not in range(1, MAX_SAMPLES + 1)):
        raise InputError(f"samples is {samples!r}. Give a whole number from 1 to {MAX_SAMPLES}.")
    agent, samples = agent_named(tables, agent), samples and int(samples)
    try:
        job, other = reconnected_job(tables, code, override)
    except NotReproduced:
        stored = _stored(tables, steps_named(tables, agent, number, step), samples)
        if stored is None or model_named(override) not in (None, stored.by):
            raise
        stored.notes = [*stored.notes, as_stored(stored.careb)]
        return stored
    if other is not None:
        name = other.name if isinstance(other, Model) else other
        raise InputError(f"{name} did not make this run, so it cannot tell what moved it. Leave out --model.")
    steps = steps_named(tables, agent, number, step)
    with Progress("Rebuilding the minds", number, "round", progress) as bar:
        inquiry.session.note = bar.note
        label, row, decision = _first_decision(tables, job, steps, step, bar)
    found = measured(tables, inquiry, label, row, decision, samples)
    key = json.dumps(["why", *row[:4], samples if decision.questions else None])
    inquiry.store([InquiryRow(key, "why", row.round, agent, dump(found))])
    return found


def measured(
    tables: Tables, inquiry: Inquiry, label: str, row: StepRow, decision: Decision, samples: int | None
) -> Explanation:
    recorded = tables.file.parse(row.output)
    if decision.questions:
        step = tables.file.parse(row.input).get(TOGETHER, {}).get("call", row.step)
        calls = tables.file.select("calls", "round = ? AND batch = ? AND agent = ? AND step = ?", (*row[:3], step))
        noise, causes, plain = sampled_causes(decision, inquiry, recorded, calls[-1].served, samples)
    else:
        noise, causes, plain = exact_causes(decision)
    notes = list(decision.notes)
    if undecided := sum(map(_is_open, causes)):
        some = count(undecided, "other cause" if any(one.matters for one in causes) else "cause")
        notes.append(f"{some} had too few samples to tell. Take more with --samples.")
    return Explanation(
        agent=row.agent,
        round=row.round,
        step=label,
        by=decision.who,
        answer=recorded,
        noise=noise,
        causes=sorted(causes, key=lambda cause: (not cause.matters, -(cause.shift or 0))),
        plain=plain,
        notes=notes,
        calls=CallTotal(total=inquiry.calls),
        careb=__version__,
    )


def _stored(tables: Tables, steps: list[tuple[str, StepRow]], samples: int | None) -> Explanation | None:
    """The stored explanation of the first of these steps."""
    _, row = steps[0]
    wanted = ["why", *row[:4], samples if row.mode == "model" else None]
    pairs = zip(stored_keys(tables, "why"), stored_explanations(tables), strict=True)
    return next((found for key, found in pairs if key == wanted), None)


def _first_decision(
    tables: Tables, job: Job, steps: list[tuple[str, StepRow]], named: str | None, bar: Progress
) -> tuple[str, StepRow, Decision]:
    """The first of these steps that the agent itself was asked for."""
    for label, row in steps:
        if whose := {"forced": "the fork's", "fallback": "a stand-in", "person": "a real person's"}.get(row.mode):
            raise InputError(f"{row.agent}'s {label} in round {row.round} was {whose}, and no decision of its own.")
        decision = find_decision(job, tables.file, row, bar.update)
        if decision is not None and not decision.judged:
            return label, row, decision
    raise InputError(
        f"{row.agent}'s {named or 'action'} in round {row.round} came from a judge or from a node of its graph, "
        "and no question was put to the agent. Name another step."
    )


def stored_explanations(tables: Tables, agent: str | None = None) -> list[Explanation]:
    found, uncounted = [], dict.fromkeys(FLAWS)
    for stored in stored_results(tables, "why", agent):
        try:
            parts: dict[str, Any] = {
                "causes": [Cause(**uncounted | {"withheld": ""} | one) for one in stored["causes"]],
                "plain": Counts(**{"samples": None} | uncounted | stored.get("plain", {})),
                "calls": CallTotal(**stored["calls"]),
            }
        except (KeyError, TypeError):
            raise tables.file.damaged("a stored explanation is incomplete") from None
        found.append(Explanation(**stored | parts))
    return found


def explanations_table(tables: Tables) -> pd.DataFrame:
    """A row for each cause of each stored explanation."""
    keys = ("round", "agent", "step", "by", "noise")
    return pd.DataFrame(
        {key: one[key] for key in keys} | cause | {"careb": one.careb}
        for one in stored_explanations(tables)
        for cause in one.causes
    )


def _heading(found: Explanation) -> str:
    return f"Why {found.agent} gave this {found.step} in round {found.round} ({found.by})"


def sentences(found: Explanation) -> list[str]:
    """The finding, in words."""
    if found.noise is None:
        shown = [
            f"Without {_cause_in_words(one)}: {inline(one.instead)}"
            for one in found.causes
            if one.samples and not one.withheld
        ]
        return ["The answer is free text, which is shown and not scored.", *_withheld(found), *shown, *_flaws(found)]
    mattering = [one for one in found.causes if one.matters]
    lines = [
        f"Without {_cause_in_words(one)}, it shifts by {one.shift:.2f}, to: {_without_prose(one.instead)}"
        for one in mattering
    ]
    if not mattering and not any(one.withheld for one in found.causes):
        decided = "was shown to move" if found.calls.total else "moves"
        lines.append(f"No one ingredient {decided} the answer when it is left out.")
    if found.calls.total:
        lines.append(
            f"Asking again with nothing left out shifts it by {found.noise:.2f}, on a scale from 0 to 1. "
            f"This rests on {count(found.calls.total, 'call')}."
        )
    return _withheld(found) + lines + _flaws(found)


def _withheld(found: Explanation) -> list[str]:
    if reason := found.plain.samples and excess(found.plain, "with nothing left out"):
        return [f"The finding is withheld: {reason}."]
    return [
        f"The finding on {_cause_in_words(one)} is withheld: {one.withheld}." for one in found.causes if one.withheld
    ]


def _flaws(found: Explanation) -> list[str]:
    """Each count that is not 0, by condition."""
    if not found.calls.total:
        return []
    if found.plain.asked_again is None:
        return ["The release that made this did not count samples that were asked for again, which can hide a cause."]
    conditions = {"with nothing left out": found.plain} | {
        f"without {_cause_in_words(one)}": one for one in found.causes
    }
    lines = []
    for flaw, words in FLAWS.items():
        if some := [f"{one[flaw]} of {one.samples} {name}" for name, one in conditions.items() if one[flaw]]:
            lines.append(f"Samples {words}: {'; '.join(some)}.")
    return lines or ["No sample was asked for again, or came from a cut prompt or from another model."]


def _without_prose(answer: Any) -> str:
    """An answer on one line, without its free text, which is not scored."""
    fields = answer.items() if isinstance(answer, dict) else ()
    return inline({key: value for key, value in fields if not (isinstance(value, str) and " " in value)} or answer)


def _cause_in_words(cause: Cause) -> str:
    words = {"module": "its {} module", "agent": "what {} said and did", "memory": "the {}", "identity": "its {}"}
    return words[cause.kind].format(cause.cause)


def _chart(found: Explanation) -> list[str]:
    if found.noise is None:
        return []
    moved = [one for one in found.causes if one.shift or one.withheld]
    shown = [one for place, one in enumerate(moved) if one.matters or place < _MOST_ROWS]
    rows = [(f"{one.cause} ({one.kind})", one.shift or 0.0, _remark(one)) for one in shown]
    rows += [("noise", found.noise, "")] if found.calls.total else []
    width = max((cell_len(name) for name, _, _ in rows), default=0)
    longest = max([0.25, *(shift for _, shift, _ in rows)])  # So that a tiny shift looks tiny.
    lines = []
    for name, shift, remark in rows:
        bar = "#" * round(_BAR_WIDTH * shift / longest)
        lines.append(f"  {set_cell_size(name, width)}  {bar:<{_BAR_WIDTH}}  {shift:.2f}{remark}")
    if still := [one.cause for one in found.causes if not (one.shift or one.withheld)]:
        lines.append(f"  No shift: {', '.join(still)}")
    if len(moved) > len(shown):
        lines.append(f"  {count(len(moved) - len(shown), 'smaller shift')} not shown")
    return lines


def _remark(cause: Cause) -> str:
    interval = f" ({cause.low:.2f} to {cause.high:.2f})" if cause.samples > 1 else ""
    marks = {"  matters": cause.matters, "  withheld": cause.withheld, "  undecided": _is_open(cause)}
    return interval + "".join(mark for mark, applies in marks.items() if applies)


def _is_open(cause: Cause) -> bool:
    return bool(cause.shift) and not (cause.decided or cause.withheld)
