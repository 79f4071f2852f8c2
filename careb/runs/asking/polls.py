"""Metrics that are the agents' answers to a question: their checks, their calls and their values."""

import unicodedata
from collections.abc import Iterator, Mapping
from copy import copy
from statistics import fmean
from typing import Any

from careb.core.errors import InputError
from careb.engine.estimate import Counter
from careb.engine.job import Job
from careb.engine.orchestrator import Orchestrator
from careb.engine.session import Session
from careb.formatting.text import count
from careb.runs.asking.inquiry import TABLE, Inquiry, addressed
from careb.runs.asking.interviews import Put, Unanswerable, answered, for_models, put_to, why_not
from careb.runs.asking.question import Poll, Question
from careb.runs.asking.rewinding import executing, rewind
from careb.scenario.answerers import thinks_with
from careb.scenario.definition import Scenario
from careb.store.format import CallRow, InquiryRow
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
    """Each one's value in a complete run, or None where nobody was there to ask. With a `counter` it is a dry run."""
    played = max(file.digests())
    moments = {name: played if poll.after is None else poll.after for name, poll in polls.items()}
    values: dict[str, float | None] = dict.fromkeys(polls)
    strict = copy(session)  # With the same budget. A stand-in may keep a run going, but is no agent's opinion.
    strict.limits = session.limits.replace(fallback=None)
    for after in sorted({after for after in moments.values() if after <= played}):
        society = rewind(job, file, after, lambda number: None)
        with executing(file):
            put = {name: _put(poll, society) for name, poll in polls.items() if moments[name] == after}
        lent = job.lender.calls(after, TABLE) if job.lender else {}
        with Inquiry(file, strict, counter is not None, lent, counter, on_call) as inquiry:
            for name, asked in put.items():
                steps = dict.fromkeys(addressed(question).address.step for question in for_models(asked))
                inquiry.keep([InquiryRow(step, _MARK, after, "", "{}") for step in steps])  # First, in case it pauses.
                values[name] = _value(polls[name], answered(asked, inquiry)["answer"].tolist())
    return values


def count_polls(polls: Polls, society: Orchestrator, counter: Counter, free_rounds: int) -> None:
    """For a dry run, those that are due in this society now. Up to `free_rounds`, another run pays for them."""
    number = society.shared.round
    is_last = number == society.society.rounds or bool(society.population.ended)
    due = [poll for poll in polls.values() if poll.after == number or (poll.after is None and is_last)]
    if free_rounds and number <= free_rounds:  # The other run's last round may be a later one.
        due = [poll for poll in due if poll.after is None]
    questions = [question for poll in due for question in for_models(_put(poll, society))]
    for question in {addressed(question).address: question for question in questions}.values():
        counter.count(question)


def check_poll(name: str, poll: Poll, arm: str, scenario: Scenario) -> Iterator[str]:
    """Refuse a question that this arm could not answer, and warn of agents whom it would pass over."""
    if poll.after is not None and poll.after > scenario.rounds:
        raise InputError(
            f"The metric {name} asks after round {poll.after}, and the arm {arm!r} has "
            f"{count(scenario.rounds, 'round')}. Choose an earlier round."
        )
    wanted = poll.agents and set(map(spelt, poll.agents))
    asked = [agent for agent in scenario.agents if not wanted or spelt(agent.name) in wanted]
    unable = [agent for agent in asked if why_not(thinks_with(scenario, agent, None), [poll.question])]
    if unable and (wanted or len(unable) == len(asked)):
        raise InputError(
            f"In the arm {arm!r}, {unable[0].name} has no model to answer the metric {name}. "
            "Add --model, or give the question a rule."
        )
    if unable:
        yield f"In the arm {arm!r}, the metric {name} leaves out {count(len(unable), 'agent')} with no model to answer."


def described(poll: Poll) -> dict[str, Any]:
    """As it is registered. Code is not stored, so a rule is only noted."""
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
    }


def rebuilt(registered: Mapping[str, Mapping[str, Any]]) -> dict[str, Poll]:
    """Those that need none of the user's code."""
    return {
        name: Poll(
            question=Question(one["text"], name=name, choices=one["choices"], scale=one["scale"]),
            choice=one["choice"],
            after=one["after"],
            agents=one["agents"],
        )
        for name, one in registered.items()
        if not one["rule"] and not one["answer"]
    }


def present(society: Orchestrator, names: list[str] | None) -> list[str]:
    """Those of these agents, or of all, who are there now."""
    there = {spelt(name): name for name in society.members}
    return [there[name] for name in dict.fromkeys(map(spelt, names or there)) if name in there]


def spelt(name: str) -> str:
    """An accent may be typed as one character or as two."""
    return unicodedata.normalize("NFC", str(name))


def _put(poll: Poll, society: Orchestrator) -> list[Put]:
    names = present(society, poll.agents)
    try:
        return put_to(society, names if poll.agents else None, [poll.question], None) if names else []
    except Unanswerable:  # All who could answer have left.
        return []


def _value(poll: Poll, answers: list[Any]) -> float | None:
    numbers = answers if poll.choice is None else [answer == poll.choice for answer in answers]
    return fmean(numbers) if numbers else None
