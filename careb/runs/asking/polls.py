"""Polls, which are metrics made of the agents' answers to a question: their checks, calls and values."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from statistics import fmean
from typing import Any

import pandas as pd

from careb.core.errors import CarebError, InputError
from careb.engine.estimate import Counter, count_run
from careb.engine.job import Job
from careb.engine.orchestrator import Orchestrator
from careb.engine.session import Session
from careb.formatting.text import count
from careb.runs.asking.inquiry import TABLE, Inquiry, reporting_errors, rewind, with_request_hash
from careb.runs.asking.interviews import (
    InterviewItem,
    Unanswerable,
    cannot_answer,
    collect_answers,
    items_for_present,
    model_questions,
)
from careb.runs.asking.question import Poll, Question, with_memory
from careb.runs.asking.remembering import MOST_EVENTS, TooLong, keep_chronicles
from careb.runs.lookup import normalized
from careb.scenario.answerers import thinks_with
from careb.scenario.definition import Scenario
from careb.store.format import CallRow, InquiryRow, dump
from careb.store.reader import RunFile
from careb.store.writer import OnCall

Polls = Mapping[str, Poll]
_MARK = "metric"


class MeasuredFile(RunFile):
    """A study's run, whose calls include those that its metrics made, and no other interview's."""

    def calls_table(self) -> str:
        own = super().calls_table()
        if not self.has_table(TABLE):
            return own
        columns = ", ".join(CallRow._fields)
        asked = ", ".join("'interview'" if name == "step" else name for name in CallRow._fields)
        marked = f"SELECT key FROM inquiries WHERE kind = '{_MARK}'"
        return (
            f"(SELECT rowid AS rowid, {columns} FROM {own} "
            f"UNION ALL SELECT rowid, {asked} FROM {TABLE} WHERE step IN ({marked}))"
        )


def take_polls(
    polls: Polls,
    job: Job,
    file: RunFile,
    session: Session,
    counter: Counter | None = None,
    on_call: OnCall | None = None,
) -> dict[str, float | None]:
    """Each poll's value in a complete run, or None where nobody was there. With a `counter` it is a dry run."""
    played = max(file.digests())
    moments = {name: played if poll.after is None else poll.after for name, poll in polls.items()}
    values: dict[str, float | None] = dict.fromkeys(polls)
    strict = copy(session)  # With the same budget. A stand-in may keep a run going, but is no agent's opinion.
    strict.limits = session.limits.replace(fallback=None)
    for after in sorted({after for after in moments.values() if after <= played}):
        society = rewind(job, file, after, prepare=keep_chronicles)
        with reporting_errors(file):
            items = {name: _items(poll, society) for name, poll in polls.items() if moments[name] == after}
        cache = job.lender.calls(after, TABLE) if job.lender else {}
        with Inquiry(file, strict, counter is not None, cache, counter, on_call) as inquiry:
            inquiry.store(_marks(items, after))  # First, in case it pauses.
            for name, asked in items.items():
                values[name] = _value(polls[name], collect_answers(asked, inquiry)["answer"].tolist())
    return values


def polled_metrics(file: RunFile) -> dict[str, tuple[str, ...]]:
    """By the step under which the journal holds a poll's question, the metrics that are made of its answers."""
    marks = {row.key: file.parse(row.value) for row in file.select("inquiries", "kind = ?", [_MARK])}
    return {step: tuple(mark) if isinstance(mark, list) else () for step, mark in marks.items()}


def count_polls(polls: Polls, society: Orchestrator, counter: Counter, free_rounds: int) -> None:
    """For a dry run, count the calls of the polls that are due now. Up to `free_rounds`, another run pays."""
    keep_chronicles(society)
    number = society.shared.round
    is_last = number == society.society.rounds or bool(society.population.ended)
    due = [poll for poll in polls.values() if poll.after == number or (poll.after is None and is_last)]
    if free_rounds and number <= free_rounds:  # The other run's last round may be a later one.
        due = [poll for poll in due if poll.after is None]
    questions = [question for poll in due for question in model_questions(_items(poll, society))]
    for question in {with_request_hash(question).address: question for question in questions}.values():
        counter.count(question)


def check_poll(name: str, poll: Poll, arm: str, scenario: Scenario) -> None:
    """Refuse a question that some agent of this arm could not answer, since arms could then differ in who is asked."""
    if poll.after is not None and poll.after > scenario.rounds:
        raise InputError(
            f"The metric {name} asks after round {poll.after}, and the arm {arm!r} has "
            f"{count(scenario.rounds, 'round')}. Choose an earlier round."
        )
    wanted = poll.agents and set(map(normalized, poll.agents))
    asked = [agent for agent in scenario.agents if not wanted or normalized(agent.name) in wanted]
    unable = [agent for agent in asked if cannot_answer(thinks_with(scenario, agent, None), [poll.question])]
    if unable:
        fix = "Add --model" if len(unable) == len(asked) else "Name those who have one, as in .mean(agents=[...])"
        raise InputError(
            f"In the arm {arm!r}, {unable[0].name} has no model to answer the metric {name}. "
            f"{fix}, or give the question a rule."
        )


def check_lengths(polls: Polls, arm: str, job: Job) -> None:
    """Play a long run with no call, so that one that is too long to remember is refused before it is paid for."""
    last = job.stages[max(job.stages)]
    whole = {name: poll for name, poll in polls.items() if poll.question.memory == "whole"}
    if whole and job.calls_models and last.rounds * last.max_events > MOST_EVENTS:
        try:
            count_run(job, Counter(), partial(count_polls, whole, counter=Counter(), free_rounds=0))
        except TooLong as error:
            raise InputError(f"In the arm {arm!r}: {error}") from None
        except CarebError:  # The real run meets it too, unless it came of a stand-in's answer.
            return


def remembering(polls: Polls, memory: str) -> dict[str, Poll]:
    """With this memory in each question that names none."""
    return {name: poll.replace(question=with_memory(poll.question, memory)) for name, poll in polls.items()}


def describe_poll(poll: Poll) -> dict[str, Any]:
    """The poll as a study's manifest holds it. Code is not stored, so a rule is only noted."""
    question = poll.question
    return {
        "text": question.text,
        "choices": question.choices and list(question.choices),
        "scale": question.scale and list(question.scale),
        "answer": question.answer and question.answer.model_json_schema(),
        "rule": question.rule is not None,
        "choice": poll.choice,
        "after": poll.after,
        "agents": poll.agents,
        "memory": question.memory,
    }


def rebuild_polls(registered: Mapping[str, Mapping[str, Any]]) -> dict[str, Poll]:
    """The registered polls that need none of the user's code."""
    return {
        name: Poll(
            question=Question(
                one["text"], name=name, choices=one["choices"], scale=one["scale"], memory=one.get("memory", "own")
            ),
            choice=one["choice"],
            after=one["after"],
            agents=one["agents"],
        )
        for name, one in registered.items()
        if not one["rule"] and not one["answer"]
    }


def _items(poll: Poll, society: Orchestrator) -> list[InterviewItem]:
    try:
        return items_for_present(society, poll.agents, [poll.question])
    except Unanswerable:  # All who could answer have left.
        return []


def _marks(items: Mapping[str, list[InterviewItem]], after: int) -> list[InquiryRow]:
    metrics: dict[str, list[str]] = {}
    for name, asked in items.items():
        for step in dict.fromkeys(with_request_hash(question).address.step for question in model_questions(asked)):
            metrics.setdefault(step, []).append(name)
    return [InquiryRow(step, _MARK, after, "", dump(sorted(names))) for step, names in metrics.items()]


def _value(poll: Poll, answers: list[Any]) -> float | None:
    if any(pd.isna(answer) for answer in answers):  # A newcomer cannot answer.
        return None
    numbers = answers if poll.choice is None else [answer == poll.choice for answer in answers]
    return fmean(numbers) if numbers else None
