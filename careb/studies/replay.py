"""Re-executes a study's runs, and confirms what its folder says of them."""

from pathlib import Path

from careb.core.errors import CarebError, InputError
from careb.engine.estimate import Counter
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.runs.asking.polls import Polls, described, rebuilt, take_polls
from careb.runs.jobs import recorded_job
from careb.runs.progress import Progress
from careb.runs.run import Run, catalogue_of, code_of, with_code
from careb.scenario.comparison import differences
from careb.studies.executors.task import outcome_of
from careb.studies.findings import Findings
from careb.studies.folder import Outcome
from careb.studies.metrics import evaluate_all, same_value
from careb.studies.plan import Plan
from careb.studies.suites import plan_with_code


def replay_study(findings: Findings, suite: str | Path | None, plan: Plan | None, progress: bool) -> int:
    plan = plan_with_code(findings.path, findings.manifest, suite, plan)
    polls = _polls(findings, plan)
    complete = {key: outcome for key, outcome in findings.outcomes.items() if outcome.status == "complete"}
    with Progress("Replaying", len(complete), "run", progress) as bar:
        for done, (key, outcome) in enumerate(complete.items(), 1):
            try:
                result = with_code(Run(findings.path / key.file), plan.code(key) if plan else None)
                result.replay(progress=False)
                _confirm(outcome, result, plan, {name: poll for name, poll in polls.items() if name in outcome.metrics})
            except CarebError as error:
                raise type(error)(f"In the run ({key}): {error}") from None
            bar.update(done)
    return len(complete)


def _polls(findings: Findings, plan: Plan | None) -> Polls:
    registered = findings.manifest.questions
    given = {name: poll for name, poll in plan.polls.items() if name in registered} if plan else {}
    for name, poll in given.items():
        if found := differences(registered[name], described(poll)):
            raise InputError(f"The question {name!r} was registered otherwise ({found[0]}). Restore it.")
    return rebuilt(registered) | given


def _answers(result: Run, polls: Polls) -> dict[str, float | None]:
    if not polls:
        return {}
    tables, lacking = catalogue_of(result).tables, Counter()
    values = take_polls(polls, recorded_job(tables, code_of(result)), tables.file, Session(Limits()), lacking)
    if lacking.total.calls:
        raise CarebError("The file lacks answers to the study's questions. Restore it from a copy.")
    return values


def _confirm(outcome: Outcome, result: Run, plan: Plan | None, polls: Polls) -> None:
    fresh = outcome_of(result)
    if fresh.digest != outcome.digest or not outcome.calls.items() <= fresh.calls.items():
        raise CarebError("The file is not the run that the study measured.")
    functions = plan.functions if plan else {}
    own = evaluate_all(functions, result) | _answers(result, polls)
    for name, value in (fresh.metrics | own).items():
        old = outcome.metrics.get(name, value)
        if not same_value(old, value):
            raise CarebError(
                f"{name} is now {value}, and the study holds {old}. Run the study again to measure it anew."
            )
