"""What `Run.why` found, as data and in words."""

from html import escape
from typing import Any

from rich.cells import cell_len

from careb.core.records import Record
from careb.formatting.text import count, inline, printable

_BAR = 24
_MOST_ROWS = 12


class Cause(Record):
    """How far the answer moved with one ingredient left out. `instead` is a typical answer without it.

    `shift`, `low` and `high` are None where the answer is free text alone. `decided` says whether the ingredient was
    left out often enough to tell, and `p` is before any correction.
    """

    cause: str
    kind: str
    shift: float | None
    low: float | None
    high: float | None
    matters: bool
    decided: bool
    p: float | None
    samples: int
    instead: Any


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
        causes: Each ingredient's `cause`, `kind`, `shift`, `low`, `high` and `matters`, the largest shift first.
        notes: What could not be left out, or not decided.
        calls: Their `total`.
    """

    agent: str
    round: int
    step: str
    by: str
    answer: Any
    noise: float | None
    causes: list[Cause]
    notes: list[str]
    calls: CallTotal

    def __repr__(self) -> str:
        parts = [[heading(self), f"  {inline(self.answer)}"], sentences(self), _chart(self), self.notes]
        return printable("\n\n".join("\n".join(lines) for lines in parts if lines))

    def _repr_html_(self) -> str:
        return f'<pre style="white-space:pre-wrap">{escape(repr(self))}</pre>'


def heading(found: Explanation) -> str:
    return f"Why {found.agent} gave this {found.step} in round {found.round} ({found.by})"


def sentences(found: Explanation) -> list[str]:
    """The finding, in words."""
    if found.noise is None:
        shown = [f"Without {_named(one)}: {inline(one.instead)}" for one in found.causes if one.samples]
        return ["The answer is free text, which is shown and not scored.", *shown]
    mattering = [one for one in found.causes if one.matters]
    lines = [f"Without {_named(one)}, it shifts by {one.shift:.2f}, to: {_typed(one.instead)}" for one in mattering]
    if not mattering:
        decided = "was shown to move" if found.calls.total else "moves"
        lines.append(f"No one ingredient {decided} the answer when it is left out.")
    if found.calls.total:
        lines.append(
            f"Asking again with nothing left out shifts it by {found.noise:.2f}, on a scale from 0 to 1. "
            f"This rests on {count(found.calls.total, 'call')}."
        )
    return lines


def _typed(answer: Any) -> str:
    """An answer without its sentences, which are not what shifted."""
    fields = answer.items() if isinstance(answer, dict) else ()
    return inline({key: value for key, value in fields if not (isinstance(value, str) and " " in value)} or answer)


def _named(cause: Cause) -> str:
    words = {"module": "its {} module", "agent": "what {} said and did", "memory": "the {}", "identity": "its {}"}
    return words[cause.kind].format(cause.cause)


def _chart(found: Explanation) -> list[str]:
    if found.noise is None:
        return []
    moved = [one for one in found.causes if one.shift]
    shown = [one for place, one in enumerate(moved) if one.matters or place < _MOST_ROWS]
    rows = [(f"{one.cause} ({one.kind})", one.shift or 0.0, _remark(one, found.noise)) for one in shown]
    rows += [("noise", found.noise, "")] if found.calls.total else []
    width = max((cell_len(name) for name, _, _ in rows), default=0)
    longest = max([0.25, *(shift for _, shift, _ in rows)])  # So that a tiny shift looks tiny.
    lines = [
        f"  {name}{' ' * (width - cell_len(name))}  {'#' * round(_BAR * shift / longest):<{_BAR}}  {shift:.2f}{remark}"
        for name, shift, remark in rows
    ]
    if still := [one.cause for one in found.causes if not one.shift]:
        lines.append(f"  No shift: {', '.join(still)}")
    if len(moved) > len(shown):
        lines.append(f"  {count(len(moved) - len(shown), 'smaller shift')} not shown")
    return lines


def _remark(cause: Cause, noise: float) -> str:
    interval = f" ({cause.low:.2f} to {cause.high:.2f})" if cause.samples > 1 else ""
    is_open = not cause.decided and (cause.shift or 0) > noise
    return interval + ("  matters" if cause.matters else "  undecided" if is_open else "")
