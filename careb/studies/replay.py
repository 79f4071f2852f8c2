"""Confirms a study's folder: its runs, their measures, and the tables and analyses that were made of those."""

import csv
import io
from collections import Counter as Tally
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from careb.core.errors import CarebError, InputError
from careb.core.version import __version__
from careb.engine.estimate import Counter
from careb.engine.job import Job
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.runs.asking.polls import Polls, describe_poll, rebuild_polls, take_polls
from careb.runs.jobs import job_to_replay
from careb.runs.progress import Progress
from careb.runs.replay import alike, confirm_run, in_words
from careb.runs.run import Run, catalogue_of, with_code
from careb.scenario.comparison import differences
from careb.studies.export import ANALYSES, documents, own_analyses, stored_analyses, table_files
from careb.studies.findings import Findings
from careb.studies.folder import Outcome, read_measures
from careb.studies.interviews import naming
from careb.studies.metrics import evaluate_all, outcome_of, same_value
from careb.studies.plan import StudyPlan

_AGAIN = "Run the study again to write it anew, which repeats no call."


def replay_study(findings: Findings, plan: StudyPlan | None, progress: bool) -> list[str]:
    """Raise at the first difference, and return what this folder holds that could not be checked."""
    polls, release = _polls(findings, plan), read_measures(findings.path).careb or findings.manifest.careb
    earlier = None if __version__ in (release, findings.manifest.careb) else release
    unchecked, metrics, baseline = Tally[tuple[str, str]](), set[str](), None
    with Progress("Replaying", len(findings.complete), "run", progress) as bar:
        for done, (key, outcome) in enumerate(findings.complete.items(), 1):
            with naming(key):
                code = plan.code(key) if plan else None
                result = with_code(Run(findings.path / key.file), code)
                job = job_to_replay(catalogue_of(result).tables, code)
                unchecked += confirm_run(catalogue_of(result).tables, job)
                own = evaluate_all(plan.functions if plan else {}, result) | _answers(result, job, polls, outcome)
                metrics |= _confirm_measures(outcome, result, own, findings.manifest.metrics, earlier)
            baseline = baseline or (job if key.arm == findings.manifest.baseline else None)
            bar.update(done)
    if unfinished := len(findings.outcomes) - len(findings.complete):
        unchecked["unfinished or failed run", "of the study"] = unfinished
    found = [*in_words(unchecked), *_confirm_reference(findings, plan)]
    if metrics:
        found.append(f"metrics whose code was not given with --scenario FILE: {', '.join(sorted(metrics))}")
    return [*found, *_confirm_tables(findings, earlier), *_confirm_analyses(findings, baseline, earlier)]


def _polls(findings: Findings, plan: StudyPlan | None) -> Polls:
    registered = findings.manifest.questions
    given = {name: poll for name, poll in plan.polls.items() if name in registered} if plan else {}
    for name, poll in given.items():
        memory = registered[name].get("memory", "own")  # It may rest on an arm that this plan lacks.
        given[name] = poll = poll.replace(question=poll.question.replace(memory=memory))
        if found := differences({**registered[name], "memory": memory}, describe_poll(poll)):
            raise InputError(f"The question {name!r} was registered otherwise ({found[0]}). Restore it.")
    return rebuild_polls(registered) | given


def _answers(result: Run, job: Job, polls: Polls, outcome: Outcome) -> dict[str, float | None]:
    asked, lacking = {name: poll for name, poll in polls.items() if name in outcome.metrics}, Counter()
    polled = take_polls(asked, job, catalogue_of(result).tables.file, Session(Limits()), lacking)
    if lacking.total.calls:
        raise CarebError("The file lacks answers to the study's questions. Restore it from a copy.")
    if not alike(polled.missing, {name: agents for name, agents in outcome.missing.items() if name in asked}):
        raise CarebError("Other answers are missing than the study holds. Run the study again to measure it anew.")
    return polled.values


def _confirm_measures(
    outcome: Outcome, result: Run, own: dict[str, float | None], primary: list[str], earlier: str | None
) -> set[str]:
    """Returns the metrics that could not be measured again. An earlier release may have measured less."""
    fresh = outcome_of(result)
    stored, now = (one.model_dump(exclude={"metrics", "missing"}) for one in (outcome, fresh))
    same = fresh.digest == outcome.digest and outcome.calls.items() <= fresh.calls.items() if earlier else stored == now
    if not same:
        raise CarebError("The file is not the run that the study measured.")
    for name, value in (fresh.metrics | own).items():
        is_due = not earlier and (name in fresh.metrics or name in primary)
        old = outcome.metrics.get(name, None if is_due else value)
        if not same_value(old, value):
            raise CarebError(
                f"{name} is now {value}, and the study holds {old}. Run the study again to measure it anew."
            )
    return outcome.metrics.keys() - fresh.metrics.keys() - own.keys()


def _confirm_reference(findings: Findings, plan: StudyPlan | None) -> Iterator[str]:
    if not (stored := findings.manifest.reference):
        return
    try:
        games = plan.people.registered().games if plan and plan.people else None
    except InputError as error:  # People's data may not be free to publish.
        yield f"the people's games, which could not be read: {str(error).rstrip('.')}"
    else:
        if games is None:
            yield "the people's games, since the file that names their folder was not given with --scenario FILE"
        elif not alike(games, stored.games):
            raise CarebError(f"The games in {stored.name!r} are not those that the study holds. Restore their files.")
    if read_measures(findings.path).moves:
        yield "the scores of the people's moves"


def _confirm_tables(findings: Findings, earlier: str | None) -> Iterator[str]:
    folder, summary = findings.path / "tables", findings.summary()
    fresh = table_files(findings, summary)
    # A number that lies just between two that can be printed may be rounded either way.
    nearly = [documents(_nudged(summary, by), findings.caption) for by in (-1e-11, 1e-11)]
    held = {path.name: path for path in sorted(folder.glob("*")) if path.is_file()}
    differing = [
        name
        for name, path in held.items()
        if name in fresh and not _agrees(path, [one[name] for one in (fresh, *nearly) if name in one])
    ]
    if differing and not earlier:
        raise CarebError(
            f"{folder / differing[0]} is not what the study's runs give. It was edited, or is older than they are. "
            f"{_AGAIN}"
        )
    for kind, names in {
        f"tables that careb {earlier!s:.20} wrote by its own rules, and that differ from today's": differing,
        "figures and other files in tables/": [name for name in held if name not in fresh],
        "tables that the folder lacks": [name for name in fresh if name not in held],
    }.items():
        if names:
            yield f"{kind}: {', '.join(names)}"


def _agrees(path: Path, versions: list[bytes]) -> bool:
    """Whether a file says what one of these does, cell by cell or word by word."""
    try:
        stored, *fresh = (content.decode("utf-8-sig") for content in (path.read_bytes(), *versions))
        if path.suffix == ".csv":
            return stored == fresh[0] or alike(_cells(stored), _cells(fresh[0]))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except (UnicodeDecodeError, csv.Error):
        return False
    words = _words(stored)
    fitting = [one for one in map(_words, fresh) if len(one) == len(words)]
    return bool(fitting) and all(word in others for word, *others in zip(words, *fitting, strict=True))


def _words(text: str) -> list[str]:
    """Without the rule under a table's heading, whose length follows that of the cells."""
    return [word for word in text.split() if word.strip("|:-") or word in ("|", "-")]


def _cells(text: str) -> list[list[float | str]]:
    def read(cell: str) -> float | str:
        try:
            return float(cell) if "." in cell or "e-" in cell else cell
        except ValueError:
            return cell

    return [list(map(read, row)) for row in csv.reader(io.StringIO(text, newline=None))]


def _nudged(value: Any, by: float) -> Any:
    if isinstance(value, dict):
        return type(value)({key: _nudged(item, by) for key, item in value.items()})
    if isinstance(value, list):
        return [_nudged(item, by) for item in value]
    return value * (1 + by) if isinstance(value, float) else value


def _confirm_analyses(findings: Findings, baseline: Job | None, earlier: str | None) -> Iterator[str]:
    if not (findings.path / ANALYSES).exists():
        return
    stored, fresh = stored_analyses(findings), baseline and own_analyses(findings, baseline)
    tables = [one and one.model_dump(include={"digests", "tables"}) for one in (stored, fresh)]
    if baseline is None or (earlier and not alike(*tables)):
        yield f"{ANALYSES}, which this release does not make again as it is"
    elif not alike(*tables):
        raise CarebError(f"{findings.path / ANALYSES} is not what your measure_study gives now. {_AGAIN}")
    elif stored.figures:
        yield f"the figures in {ANALYSES}: {', '.join(stored.figures)}"
