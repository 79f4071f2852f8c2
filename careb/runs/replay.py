"""Confirms a stored run: its history, and all that was worked out from it or asked of it afterwards."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from math import isclose
from typing import Any

from pydantic import ValidationError

from careb.core.errors import CarebError
from careb.core.schema import schema_of
from careb.core.version import __version__
from careb.engine.derived import derive
from careb.engine.job import Job
from careb.engine.replay import replay, replay_earlier_release
from careb.engine.session import Session
from careb.formatting.text import count
from careb.llm.budget import Limits
from careb.llm.parsing import Unreadable, parse_reply
from careb.metrics.tables import Tables
from careb.runs.asking.decision import find_decision
from careb.runs.asking.inquiry import DECLINED, TABLE, Inquiry, stored_keys
from careb.runs.asking.interviews import stored_answers
from careb.runs.asking.question import Question, as_ask
from careb.runs.asking.why import measured, stored_explanations
from careb.runs.lookup import steps_named
from careb.runs.progress import Progress, warn
from careb.runs.summary import NO_MODEL
from careb.store.format import CallRow, dump

NEVER_CHECKED = (
    "each step's stored input, and each call's stored prompt, reasoning, tokens, cost, time and served model"
)


def replay_run(tables: Tables, job: Job, progress: bool) -> list[str]:
    """Raise at the first difference, and return what this run holds that could not be checked."""
    with Progress(f"Replaying {job.stages[1].name}", tables.rounds, "round", progress) as bar:
        return in_words(confirm_run(tables, job, bar))


def confirm_run(tables: Tables, job: Job, bar: Progress | None = None) -> Counter[tuple[str, str]]:
    """The count of what could not be checked, by its kind and the reason."""
    execute = replay if tables.file.release() == __version__ else replay_earlier_release
    execute(job, tables.file, bar.update if bar else lambda number: None)
    return Counter([*_derived(tables, job), *_explanations(tables, job), *_answers(tables)])


def in_words(unchecked: Counter[tuple[str, str]]) -> list[str]:
    return [f"{count(number, kind)} {reason}" for (kind, reason), number in unchecked.items()]


def tell_unchecked(unchecked: list[str]) -> None:
    if unchecked:
        warn(f"The replay did not check {'; '.join(unchecked)}.")


def alike(first: Any, second: Any) -> bool:
    """Whether two pieces of plain data are the same, but for another machine's rounding."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(alike(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(alike, first, second))
    if isinstance(first, int | float) and isinstance(second, int | float):
        return isclose(first, second, rel_tol=1e-6, abs_tol=1e-9)
    return bool(first == second)


def _derived(tables: Tables, job: Job) -> Iterator[tuple[str, str]]:
    file, fresh = tables.file, derive(job, tables.file)
    for name in file.all_derived() | fresh:
        stored, now = file.derived(name), json.loads(fresh.get(name, "null"))
        if alike(stored, now) or all(isinstance(one, dict) and "error" in one for one in (stored, now)):
            continue
        if file.release() != __version__:
            yield "derived value", "that an earlier release worked out otherwise"
        elif tables.meta.status != "complete" and not (
            isinstance(stored, dict) and stored.get("rounds") == tables.rounds
        ):
            yield "derived value", "that an unfinished run has yet to update"
        else:
            raise CarebError(
                f"What the run holds of your {name} is not what that gives now. "
                "If you have changed it, run the same command again, which repeats no call."
            )


def _explanations(tables: Tables, job: Job) -> Iterator[tuple[str, str]]:
    for key, stored in zip(stored_keys(tables, "why"), stored_explanations(tables), strict=True):
        if stored.careb != __version__:
            yield "explanation", f"that careb {stored.careb:.20} made by its own rules"
            continue
        label, row = steps_named(tables, stored.agent, stored.round, stored.get("step"))[0]
        decision = find_decision(job, tables.file, row, lambda number: None)
        with Inquiry(tables.file, Session(Limits()), dry_run=True) as inquiry:
            fresh = decision and measured(tables, inquiry, label, row, decision, key[5])
        if not fresh or inquiry.estimate().calls or not alike(_by_cause(stored), _by_cause(json.loads(dump(fresh)))):
            raise CarebError(
                f"The stored explanation of {row.agent}'s {label} in round {row.round} is not what its samples give."
            )


def _by_cause(explanation: dict[str, Any]) -> dict[str, Any]:
    """Rounding may order two equal shifts either way."""
    return explanation | {
        "causes": sorted(explanation["causes"], key=lambda one: (str(one["kind"]), str(one["cause"])))
    }


def _answers(tables: Tables) -> Iterator[tuple[str, str]]:
    """Each must be what a stored reply to that question gives. No request is rebuilt: any model may have answered."""
    replies: dict[tuple[int, str, str], list[CallRow]] = {}
    for call in tables.file.select(TABLE, "step LIKE 'interview %' AND status NOT IN ('invalid', 'error', 'rejected')"):
        replies.setdefault((call.round, call.agent, call.model), []).append(call)
    for key, stored in zip(stored_keys(tables, "interview"), stored_answers(tables), strict=True):
        number, agent, name, text, by, choices, scale = key[1:8]
        as_asked = [stored.get(field) for field in ("round", "agent", "question", "text", "by")] == key[1:6]
        if stored["careb"] != __version__:
            yield "answer", f"that careb {stored['careb']:.20} stored"
        elif as_asked and (by in NO_MODEL or key[9:10] == [True]):
            yield "answer", "that no model gave, or whose type is your own"
        elif not as_asked or not _was_replied(
            stored,
            Question(text, choices=choices, scale=scale, dont_know=key[10] if key[10:] else False),
            replies.get((number, agent, by), []),
        ):
            raise CarebError(f"{agent}'s stored answer to {name!r:.60} after round {number} is not what was replied.")


def _was_replied(stored: dict[str, Any], question: Question, calls: list[CallRow]) -> bool:
    given, answer = list(_given(question, stored["agent"], calls)), stored.get("answer")
    if "missing" not in stored:
        return answer in given
    return answer is None and (not given if stored["missing"] == DECLINED else question.dont_know in given)


def _given(question: Question, agent: str, calls: list[CallRow]) -> Iterator[Any]:
    ask = as_ask(question, agent)
    paragraph, schema = dump(f"\n\n{question.text}\n\n")[1:-1], schema_of(ask.answer, ask.options)
    for call in calls:
        if paragraph in call.prompt or dump(f"{question.text}\n\n")[:-1] in call.prompt:
            with suppress(Unreadable, ValidationError):
                yield json.loads(dump(parse_reply(call.reply, call.finish, ask.answer, schema)[0]))["answer"]
