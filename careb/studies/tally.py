"""Reads from a run's file what bears on its soundness: how its replies were come by, and which modules took part."""

import hashlib
from collections import Counter
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.runs.asking.inquiry import TABLE
from careb.runs.asking.polls import polled_metrics
from careb.runs.usage import CUT
from careb.store.format import ANSWERED, step_name
from careb.store.reader import RunFile
from careb.studies.folder import Outcome, StepTally

# Whatever else is noted of a reply that was used says how it was altered, which earlier releases did.
_ALTERED = f"status IN ('ok', 'repaired') AND problem != '' AND (NOT {CUT} OR problem LIKE '%; %')"
_QUESTIONS = f"""
    SELECT step, model, round, agent, MAX(request) FILTER (WHERE attempt = 1),
        MAX(served) FILTER (WHERE status IN ('ok', 'repaired')),
        MAX(fingerprint) FILTER (WHERE status IN ('ok', 'repaired')),
        MAX(status = 'invalid'), MAX(status = 'fallback'), MAX({_ALTERED}), MAX({CUT})
    FROM {{}} GROUP BY round, batch, agent, step HAVING MAX({ANSWERED}) ORDER BY round, batch, agent, step
"""
"""A row for each question that got a reply. A fault of the server that a retry cured selects nothing."""


def tallied(outcome: Outcome, file: RunFile) -> Outcome:
    """With its modules, and with the steps of the run itself and the questions that are a study's metrics."""
    steps: dict[tuple[str, str, tuple[str, ...] | None], list[Any]] = {}
    for step, model, *question in file.query(_QUESTIONS.format(file.calls_table())):
        steps.setdefault((step_name(step), model, None), []).append(question)
    if polled := polled_metrics(file):
        for step, model, *question in file.query(_QUESTIONS.format(TABLE)):
            if (metrics := polled.get(step)) is not None:
                steps.setdefault((f"interview {', '.join(metrics)}".strip(), model, metrics), []).append(question)
    tallies = [_step(*which, questions) for which, questions in steps.items()]
    return outcome.model_copy(update={"steps": tallies, "modules": _modules(file)})


def with_tally(outcome: Outcome, path: Path) -> Outcome:
    """A study of an earlier release stored only a run's totals, so the rest is taken from its file if that is there."""
    if outcome.steps is not None or not (outcome.digest or outcome.calls):
        return outcome
    calls = Counter(outcome.calls)
    stuck = outcome.status == "paused" and "gave no usable answer" in outcome.message
    outcome = outcome.model_copy(update={"stuck": stuck})
    with suppress(InputError):
        file = RunFile(path)
        if outcome.digest is None or outcome.digest in file.digests().values():
            return tallied(outcome, file)
    replies, invalid, cut = calls["total"] - calls["failed"] + calls["invalid"], calls["invalid"], calls["cut_prompts"]
    whole = StepTally(
        step="all steps",
        questions=replies,
        asked_again=invalid,
        cut=cut,
        affected=min(replies, invalid + cut),
        requests=path.name,  # They are unknown, so they count as differing from any other run's.
    )
    return outcome.model_copy(update={"steps": [whole] if replies else []})


def _step(step: str, model: str, metrics: tuple[str, ...] | None, questions: list[Any]) -> StepTally:
    rounds, agents, requests, served, fingerprints, invalid, stood_in, altered, cut = zip(*questions, strict=True)
    affected = list(map(any, zip(invalid, stood_in, altered, cut, strict=True)))
    places, sizes = dict[str, float](), dict[str, int]()
    for words, column in (("in round", rounds), ("by", agents)):
        asked, failed = Counter(column), Counter(compress(column, affected))
        places |= {f"{words} {place}": number / asked[place] for place, number in failed.items()}
        sizes |= {f"{words} {place}": asked[place] for place in failed}
    return StepTally(
        step=step,
        model=model,
        metrics=metrics,
        questions=len(questions),
        asked_again=sum(bad and not replaced for bad, replaced in zip(invalid, stood_in, strict=True)),
        stood_in=sum(stood_in),
        altered=sum(altered),
        cut=sum(cut),
        affected=sum(affected),
        places=places,
        asked=sizes,
        served=Counter(filter(None, served)),
        fingerprints=Counter(filter(None, fingerprints)),
        requests=hashlib.sha256(repr((rounds, agents, requests)).encode()).hexdigest()[:16],
    )


def _modules(file: RunFile) -> dict[str, str]:
    if not (names := file.meta().get("modules")):
        return {}
    taken = file.query("SELECT step, MIN(rowid), MAX(rowid) FROM steps WHERE output != 'null' GROUP BY step")
    last_action = max((last for step, _, last in taken if step_name(step) not in names), default=0)
    began = {step: first for step, first, _ in taken}
    return {name: "never" if name not in began else "late" if began[name] > last_action else "ran" for name in names}
