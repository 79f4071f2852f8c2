"""Polls, which are metrics made of the agents' answers to a question: their checks, calls and values."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from math import inf
from statistics import fmean
from typing import Any

import pandas as pd

from careb.core.agent import Agent
from careb.core.errors import CarebError, InputError
from careb.engine.estimate import Counter, count_run
from careb.engine.job import Job
from careb.engine.orchestrator import Orchestrator
from careb.engine.session import Session
from careb.formatting.text import count
from careb.runs.asking.inquiry import TABLE, Inquiry, reporting_errors, rewind, with_request_hash
from careb.runs.asking.interviews import (
    NOBODY,
    InterviewItem,
    Unanswerable,
    cannot_answer,
    collect_answers,
    items_for_present,
    model_questions,
)
from careb.runs.asking.question import Poll, Question, dont_know_of, with_memory
from careb.runs.asking.remembering import MOST_EVENTS, TooLong, keep_chronicles
from careb.runs.lookup import normalized
from careb.scenario.answerers import thinks_with
from careb.scenario.definition import Scenario
from careb.scenario.respondents import WEIGHT
from careb.store.format import CallRow, InquiryRow, dump
from careb.store.reader import RunFile
from careb.store.writer import OnCall

Polls = Mapping[str, Poll]
_MARK = "metric"
Answers = dict[str, float | None]
"""By agent, what its answer adds to a mean, or None where it is missing."""


@dataclass
class Polled:
    """What a run's polls gave."""

    values: dict[str, float | None] = field(default_factory=dict)
    missing: dict[str, dict[str, float]] = field(default_factory=dict)
    """By metric, the agents who were asked and gave no answer, each with its share of the weight of all."""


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
) -> Polled:
    """Each poll's value in a complete run, or None where nobody answered. With a `counter` it is a dry run."""
    played = max(file.digests())
    moments = {name: _moments(poll, played) for name, poll in polls.items()}
    answers: dict[tuple[str, int], Answers | None] = {}
    agents: dict[str, Agent] = {}
    strict = copy(session)  # With the same budget. A stand-in may keep a run going, but is no agent's opinion.
    strict.limits = session.limits.replace(fallback=None)
    for after in sorted({after for rounds in moments.values() for after in rounds if after <= played}):
        society = rewind(job, file, after, prepare=keep_chronicles)
        agents |= {name: member.agent for name, member in society.members.items()}
        with reporting_errors(file):
            items = {name: _items(poll, society) for name, poll in polls.items() if after in moments[name]}
        with Inquiry(file, strict, counter is not None, counter=counter, on_call=on_call) as inquiry:
            inquiry.store(_marks(items, after))  # First, in case it pauses.
            table = collect_answers([item for asked in items.values() for item in asked], inquiry)
        for name, asked in items.items():
            answers[name, after], table = _numbers(polls[name], table[: len(asked)]), table[len(asked) :]
    polled = Polled()
    for name, poll in polls.items():
        waves = [answers.get((name, after)) for after in moments[name]]
        values, missing = _means(name, waves, agents)
        if missing:
            polled.missing[name] = missing
        if poll.question.dont_know or poll.before is not None or job.calls_models:
            values[f"{name}_missing"] = sum(missing.values()) if waves[0] else None
        # Another poll may have the name of one of this one's further values.
        polled.values |= {key: value for key, value in values.items() if key == name or key not in polls}
    return polled


def polled_metrics(file: RunFile) -> dict[str, tuple[str, ...]]:
    """By the step under which the journal holds a poll's question, the metrics that are made of its answers."""
    marks = {row.key: file.parse(row.value) for row in file.select("inquiries", "kind = ?", [_MARK])}
    return {step: tuple(mark) if isinstance(mark, list) else () for step, mark in marks.items()}


def count_polls(polls: Polls, society: Orchestrator, counter: Counter) -> None:
    """For a dry run, count the calls of the polls that are due now."""
    keep_chronicles(society)
    number = society.shared.round
    is_last = number == society.society.rounds or bool(society.population.ended)
    due = [poll for poll in polls.values() if number in (poll.before, poll.after) or (poll.after is None and is_last)]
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
    if poll.before is not None and poll.before >= scenario.rounds:
        raise InputError(f"The metric {name} begins after round {poll.before}, when {arm!r} is over. Begin earlier.")
    wanted = poll.agents and set(map(normalized, poll.agents))
    asked = [agent for agent in scenario.agents if not wanted or normalized(agent.name) in wanted]
    _weights(name, asked)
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
            count_run(job, Counter(), partial(count_polls, whole, counter=Counter()))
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
    labels = (
        {str(point): label for point, label in question.labels.items()} if isinstance(question.labels, dict) else {}
    )
    optional = {"labels": labels or None, "dont_know": dont_know_of(question), "before": poll.before}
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
        **{key: value for key, value in optional.items() if value is not None},
    }


def rebuild_polls(registered: Mapping[str, Mapping[str, Any]]) -> dict[str, Poll]:
    """The registered polls that need none of the user's code."""
    return {
        name: Poll(
            question=Question(
                one["text"],
                name=name,
                choices=one["choices"],
                scale=one["scale"],
                labels=one.get("labels"),
                dont_know=one.get("dont_know", False),
                memory=one.get("memory", "own"),
            ),
            choice=one["choice"],
            before=one.get("before"),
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


def _moments(poll: Poll, played: int) -> list[int]:
    after = played if poll.after is None else poll.after
    return [after] if poll.before is None else [poll.before, after]


def _numbers(poll: Poll, table: pd.DataFrame) -> Answers | None:
    if (table["by"] == NOBODY).any():  # A newcomer cannot answer.
        return None
    return {
        agent: None if pd.isna(answer) else float(answer if poll.choice is None else answer == poll.choice)
        for agent, answer in zip(table["agent"], table["answer"], strict=True)
    }


def _means(
    name: str, waves: list[Answers | None], agents: Mapping[str, Agent]
) -> tuple[dict[str, float | None], dict[str, float]]:
    """The values among those who answered every time, and the shares of those who did not. Leaving is not answering."""
    names = [name] if len(waves) == 1 else [name, f"{name}_before", f"{name}_after"]
    taken = [wave for wave in waves if wave is not None]
    if len(taken) < len(waves):
        return dict.fromkeys(names), {}
    weights = _weights(name, [agents[agent] for agent in taken[0]])
    answered = {agent: weight for agent, weight in weights.items() if all(one.get(agent) is not None for one in taken)}
    total = sum(weights.values())
    missing = {agent: weight / total for agent, weight in weights.items() if agent not in answered}
    if not answered:
        return dict.fromkeys(names), missing
    means = [fmean([wave[agent] or 0 for agent in answered], list(answered.values())) for wave in taken]
    return dict(zip(names, means if len(means) == 1 else [means[1] - means[0], *means], strict=True)), missing


def _weights(metric: str, asked: list[Agent]) -> dict[str, float]:
    """Of those who count."""
    if not any(WEIGHT in agent.traits for agent in asked):
        return {agent.name: 1 for agent in asked}
    for agent in asked:
        if not isinstance(weight := agent.traits.get(WEIGHT), int | float) or not 0 <= weight < inf:
            raise InputError(
                f"The metric {metric} is weighted, and the {WEIGHT} of {agent.name} is {weight!r:.40}. "
                "Give it that trait as a number, which may be 0; or name whom to ask, as in .mean(agents=[...])."
            )
    return {agent.name: agent.traits[WEIGHT] for agent in asked if agent.traits[WEIGHT]}
