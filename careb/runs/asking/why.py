"""Finds the decision that a user asks about, measures its causes, and stores the explanation."""

import json

from careb.core.errors import InputError
from careb.core.model import Model
from careb.engine.job import Job
from careb.formatting.text import count
from careb.metrics.tables import Tables
from careb.runs.asking.causes import exact, sampled
from careb.runs.asking.decision import Decision, find_decision
from careb.runs.asking.explanation import CallTotal, Explanation
from careb.runs.asking.inquiry import Inquiry
from careb.runs.jobs import Code, ModelOverride, reconnected_job
from careb.runs.lookup import agent_named, steps_named
from careb.runs.progress import Progress
from careb.store.format import InquiryRow, StepRow, dump

MAX_SAMPLES = 200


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
    job, other = reconnected_job(tables, code, override)
    if other is not None:
        name = other.name if isinstance(other, Model) else other
        raise InputError(f"{name} did not make this run, so it cannot tell what moved it. Leave out --model.")
    if samples is not None and (isinstance(samples, bool) or samples not in range(1, MAX_SAMPLES + 1)):
        raise InputError(f"samples is {samples!r}. Give a whole number from 1 to {MAX_SAMPLES}.")
    agent = agent_named(tables, agent)
    with Progress("Rebuilding the minds", number, "round", progress) as bar:
        inquiry.session.note = bar.note
        label, row, decision = _decision(tables, job, steps_named(tables, agent, number, step), step, bar)
    recorded = tables.file.parse(row.output)
    if decision.questions:
        noise, causes = sampled(decision, inquiry, recorded, samples and int(samples))
    else:
        noise, causes = exact(decision)
    notes = list(decision.notes)
    if noise is not None and (undecided := sum(not one.decided and (one.shift or 0) > noise for one in causes)):
        some = count(undecided, "other cause" if any(one.matters for one in causes) else "cause")
        notes.append(f"{some} shifted more than the noise, with too few samples to tell. Take more with --samples.")
    found = Explanation(
        agent=agent,
        round=row.round,
        step=label,
        by=decision.who,
        answer=recorded,
        noise=noise,
        causes=sorted(causes, key=lambda cause: -(cause.shift or 0)),
        notes=notes,
        calls=CallTotal(total=inquiry.calls),
    )
    key = json.dumps(["why", *row[:4], samples if decision.questions else None])
    inquiry.keep([InquiryRow(key, "why", row.round, agent, dump(found))])
    return found


def _decision(
    tables: Tables, job: Job, steps: list[tuple[str, StepRow]], named: str | None, bar: Progress
) -> tuple[str, StepRow, Decision]:
    """The first of these steps that the agent itself was asked for."""
    for label, row in steps:
        if row.mode in ("forced", "fallback"):
            whose = "the fork's" if row.mode == "forced" else "a stand-in"
            raise InputError(f"{row.agent}'s {label} in round {row.round} was {whose}, and no decision of its own.")
        decision = find_decision(job, tables.file, row, bar.update)
        if decision is not None and not decision.judged:
            return label, row, decision
    raise InputError(
        f"{row.agent}'s {named or 'action'} in round {row.round} came from a judge or from a node of its graph, "
        "and no question was put to the agent. Name another step."
    )
