"""A finished step, as traces and streams give it."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from careb.core.records import Record
from careb.store.format import CallRow, StepRow


class Call(Record):
    """One attempt at one question. docs/runs.md describes its keys, under `calls`."""

    attempt: int
    request: str
    model: str
    status: str
    output_mode: str
    prompt: list[list[str]]
    reply: str
    reasoning: str
    finish: str
    problem: str
    input_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None
    seconds: float | None
    inherited: int
    cached_tokens: int | None
    priced_by: str
    sent: str
    dialect: str
    served: str
    fingerprint: str


class Step(Record):
    """One step of one agent: who answered it (`mode`), what went in, what came out, and any calls to a model.

    Besides what the step was shown, `input` may hold what the agent `recalled` or `remembered`, `before` if the step
    was taken on the way to an action, and `reflecting` for a node's own question at the end of a round. Where a pass
    went through nodes of the user's, the last step that a node took has the whole `path`.
    """

    round: int
    batch: int
    agent: str
    step: str
    mode: str
    input: dict[str, Any]
    output: Any
    calls: list[Call]


def as_step(row: StepRow, calls: Iterable[CallRow], parse: Callable[[str], Any] = json.loads) -> Step:
    """The record for a stored row."""
    attempts = [
        Call(**{key: getattr(call, key) for key in Call.__annotations__} | {"prompt": parse(call.prompt)})
        for call in calls
    ]
    fields: dict[str, Any] = {"input": parse(row.input), "output": parse(row.output), "calls": attempts}
    return Step(**row._asdict() | fields)
