"""Puts questions to agents as they were after some round. Nobody remembers being asked."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import pandas as pd
from pydantic import BaseModel

from careb.core.errors import InputError
from careb.core.model import Model
from careb.core.seeds import stream
from careb.core.version import NotReproduced, __version__
from careb.engine import journal
from careb.engine.orchestrator import Orchestrator
from careb.engine.thinker import at_random, drawn, within_options
from careb.metrics.tables import Tables
from careb.runs.asking.decision import CopiedMind
from careb.runs.asking.inquiry import (
    DECLINED,
    Declined,
    Inquiry,
    as_stored,
    model_named,
    reporting_errors,
    rewind,
    stored_keys,
    stored_results,
)
from careb.runs.asking.question import (
    DONT_KNOW,
    PURPOSE,
    Question,
    agent_names,
    as_ask,
    dont_know_of,
    is_free,
    with_memory,
    worded,
)
from careb.runs.asking.remembering import default_memory, keep_chronicles, recall_whole
from careb.runs.catalogue import all_answerers
from careb.runs.jobs import Code, reconnected_job
from careb.runs.lookup import agent_named, check_round, normalized
from careb.runs.model_options import ModelOverride
from careb.runs.progress import Progress, warn
from careb.scenario.answerers import thinks_with
from careb.store.format import InquiryRow, dump

COLUMNS = ["round", "agent", "question", "answer", "by"]
NOBODY = "nobody"
"""Who answers for an agent that has neither a model nor a rule for the question."""


class Unanswerable(InputError):
    """Those who are asked have neither a model nor a rule for the question."""


class InterviewItem(NamedTuple):
    """One question to one agent. `answer` is its answer, or else what its model is yet to be asked, or else None."""

    round: int
    agent: str
    question: Question
    text: str
    by: str
    answer: BaseModel | journal.ModelQuestion | None


def interview(
    tables: Tables,
    code: Code | None,
    override: ModelOverride,
    inquiry: Inquiry,
    questions: list[Question],
    after: int | None,
    agents: str | Iterable[str] | None,
    progress: bool,
) -> pd.DataFrame:
    """If `override` names a model that the run did not use, it answers in place of each agent's own."""
    after = tables.rounds if after is None else after
    check_round(tables, after, first=0)
    named = None if agents is None else [agent_named(tables, name) for name in agent_names(agents)]
    try:
        job, model = reconnected_job(tables, code, override)
    except NotReproduced:
        if not (stored := stored_interview(tables, questions, after, named, override)):
            raise
        warn(as_stored(stored[0]["careb"]))
        return answer_table(stored)
    with Progress("Rebuilding the minds", after, "round", progress) as bar:
        inquiry.session.note = bar.note
        society = rewind(job, tables.file, int(after), bar.update, prepare=keep_chronicles)
    with reporting_errors(tables.file):
        items = interview_items(society, named, questions, model)
    answers = collect_answers(items, inquiry)
    if not inquiry.dry_run and (note := declined_note(answers)):
        warn(note)
    return answers


def answer_table(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Where any agent declined or did not know, the column `missing` says which."""
    return pd.DataFrame(rows, columns=[*COLUMNS, *["missing"] * any("missing" in row for row in rows)])


def declined_note(answers: pd.DataFrame) -> str:
    declined = (answers["missing"] == DECLINED).sum() if "missing" in answers else 0
    if not declined:
        return ""
    return f"{declined:,} of {len(answers):,} answers are missing for want of a usable reply. See inquiry_calls."


def interview_items(
    society: Orchestrator, named: list[str] | None, questions: Sequence[Question], model: Model | str | None
) -> list[InterviewItem]:
    """Every question for every interviewee. No model is called yet."""
    if not society.shared.round:
        society.thinker.begin_round(society.world.instructions(society.society))
    memory = default_memory(society.stages.values())
    questions = [with_memory(question, memory) for question in questions]
    chosen = _interviewees(society, named, questions, model)
    return [_item(society, name, who, question) for name, who in chosen.items() for question in questions]


def present(society: Orchestrator, names: list[str] | None) -> list[str]:
    """The named agents who are there now, or everyone who is."""
    there = {normalized(name): name for name in society.members}
    return [there[name] for name in dict.fromkeys(map(normalized, names or there)) if name in there]


def items_for_present(
    society: Orchestrator, named: list[str] | None, questions: Sequence[Question], model: Model | str | None = None
) -> list[InterviewItem]:
    """As `interview_items`, but agents who are not there are skipped."""
    names = present(society, named)
    return interview_items(society, names if named else None, questions, model) if names else []


def model_questions(items: Sequence[InterviewItem]) -> list[journal.ModelQuestion]:
    return [one.answer for one in items if isinstance(one.answer, journal.ModelQuestion)]


def collect_answers(items: Sequence[InterviewItem], inquiry: Inquiry) -> pd.DataFrame:
    """Call the models, store every answer, and return them all."""
    replies = iter(inquiry.answers(model_questions(items)))
    rows, kept = [], []
    for after, agent, question, text, by, answer in items:
        who = {"round": after, "agent": agent, "by": by}
        if answer is None:
            rows += [who | {"question": name, "answer": None} for name in _row_names(question)]
            continue
        form: list[Any] = [question.choices, question.scale, question.memory, question.answer is not None]
        form += filter(None, [dont_know_of(question)])
        for name, said in _rows(question, next(replies) if isinstance(answer, journal.ModelQuestion) else answer):
            rows.append(who | {"question": name, **said})
            about = {"by": by, "memory": question.memory, "careb": __version__}
            stored = dump({"question": name, "text": text, **said, **about})
            key = json.dumps(["interview", after, agent, name, text, by, *form])
            kept.append(InquiryRow(key, "interview", after, agent, stored))
    inquiry.store(kept)
    return answer_table(rows)


def _interviewees(
    society: Orchestrator, named: list[str] | None, questions: Sequence[Question], model: Model | str | None
) -> dict[str, Model | str]:
    """Who answers for each. Some must be able to, and so must all who are named."""
    if absent := [name for name in named or () if name not in society.members]:
        raise InputError(f"{absent[0]} was not there after round {society.shared.round}. Choose another round.")
    if not society.members:
        raise InputError(f"Nobody was left after round {society.shared.round}. Choose an earlier round.")
    everyone = {name: society.members[name].agent for name in named or society.members}
    who = {name: model or thinks_with(society.scenario, agent, None) for name, agent in everyone.items()}
    problems = {name: problem for name in who if (problem := cannot_answer(who[name], questions))}
    if problems and (named or len(problems) == len(who)):
        raise Unanswerable(f"{next(iter(problems.values()))} To have a model answer for the agents, add --model.")
    return who


def cannot_answer(who: Model | str, questions: Sequence[Question]) -> str:
    """The reason why one of these questions cannot be answered, or the empty string."""
    for question in () if isinstance(who, Model) else questions:
        if is_free(question):
            return f"Rules cannot answer a free question, such as {question.name!r:.80}."
        if who == "rules" and question.rule is None:
            return f"Rules cannot answer the question {question.name!r:.80}, since it has no rule of its own."
    return ""


def _text(society: Orchestrator, question: Question) -> str:
    return society.shared.templates.fill("frame.purpose") if question.text == PURPOSE else worded(question)


def _item(society: Orchestrator, agent: str, who: Model | str, question: Question) -> InterviewItem:
    """Each question gets a fresh copy of the mind, so that none can affect the next."""
    if cannot_answer(who, [question]):
        return InterviewItem(society.shared.round, agent, question, "", NOBODY, None)
    turn, thinker = society.turn(agent, 0), society.thinker
    ask = replace(as_ask(question, agent), question=_text(society, question))
    asked = turn.put_afterwards(ask)
    turn.member.moment.name = f"interview {ask.question}"
    mind = CopiedMind(turn.member, turn.mind)
    if question.memory == "whole":
        recall_whole(mind)
    made = partial(InterviewItem, society.shared.round, agent, question, ask.question)
    if who == "random":
        return made("random", at_random(ask, mind))
    if not isinstance(who, Model):
        answer = within_options(ask.rule(mind), ask, f"The rule of {question.name!r:.60}")
        return made(who, answer)
    content = thinker.content(mind.member, mind, ask, asked.inputs)
    if question.memory == "whole":  # The run's own prompts have room for no more than `max_events`.
        held = mind.member.attention.held()
        content = replace(content, history=[*mind.past, *held], dropped=mind.member.attention.witnessed - len(held))
    request = thinker.question(mind.member, mind, ask, asked.address, who, content)
    stand_in = partial(drawn, ask.answer, content.form.schema, stream(0))  # For a dry run.
    return made(who.name, replace(request, rule=stand_in, default=Declined()))


def _row_names(question: Question) -> list[str]:
    fields = list(question.answer.model_fields) if question.answer else []
    return [f"{question.name}.{field}" for field in fields] if len(fields) > 1 else [question.name]


def _rows(question: Question, reply: BaseModel) -> Iterator[tuple[str, dict[str, Any]]]:
    """By the name of each row, its answer, and the reason if that is missing."""
    if isinstance(reply, Declined):
        yield from ((name, {"answer": None, "missing": DECLINED}) for name in _row_names(question))
        return
    fields = json.loads(dump(reply))
    for field, value in fields.items():
        unknown = question.dont_know and value == dont_know_of(question)
        name = question.name if len(fields) == 1 else f"{question.name}.{field}"
        yield name, {"answer": None, "missing": DONT_KNOW} if unknown else {"answer": value}


def stored_interview(
    tables: Tables, questions: Sequence[Question], after: int, named: list[str] | None, override: ModelOverride
) -> list[dict[str, Any]]:
    """The stored answers to just this interview, or none if any is lacking."""
    by = [name] if (name := model_named(override)) else all_answerers(tables)
    stored = defaultdict(list)
    for key, one in zip(stored_keys(tables, "interview"), stored_answers(tables), strict=True):
        if one["round"] == after and one.get("by") in by:
            stored[one["agent"], one.get("question")].append(([*key[6:8], *key[10:]], one))
    gone = {name for name, row in tables.turnover.left.items() if row.round <= after}
    gone |= {name for name, row in tables.turnover.joined.items() if row.round > after}
    found = []
    for agent, question in product(named or [name for name in tables.names if name not in gone], questions):
        form = json.loads(json.dumps([question.choices, question.scale, *filter(None, [dont_know_of(question)])]))
        for name in _row_names(question):
            same = [
                one
                for asked, one in stored[agent, name]
                if asked == form
                and worded(question) in (PURPOSE, one.get("text"))
                and question.memory in (None, one.get("memory", "own"))
            ]
            if not same:
                return []
            found.append(same[-1])
    return found


def stored_answers(tables: Tables, agent: str | None = None) -> list[dict[str, Any]]:
    """The answers of earlier interviews, each with its round, agent, question, text, answer, and who it is by."""
    return stored_results(tables, "interview", agent)
