"""Commands that execute runs: run, fork, replay, interview and why."""

import json as json_module
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from careb.cli import reports, validation
from careb.cli.options import (
    AnyPath,
    Json,
    ModelOptions,
    Rounds,
    RunPath,
    ScenarioName,
    Set,
    SettingsFile,
    Source,
    Without,
    forced_answers,
    quietly,
    settings,
    takes_model_options,
    typed,
)
from careb.cli.output import print_json, say
from careb.cli.reading import open_any, open_path
from careb.core.errors import CarebError, InputError
from careb.core.records import Record
from careb.formatting.text import count, inline

if TYPE_CHECKING:
    import pandas as pd

    from careb.engine.job import Job

Copy = Annotated[
    Path | None, Option(metavar="RUN", help="Ask this copy of a run, such as a recording. It is made if need be.")
]


@takes_model_options
def run(
    options: ModelOptions,
    scenario: ScenarioName,
    out: Annotated[str | None, Option(metavar="RUN", help="The run file; under runs/ if unset.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the population and every draw.")] = 1,
    rounds: Rounds = None,
    without: Without = None,
    set_: Set = None,
    settings_file: SettingsFile = None,
    json: Json = False,
) -> None:
    """Run a scenario. The same command continues an unfinished run."""
    from careb.runs.jobs import free_path, new_job

    changes = settings(set_, rounds=rounds, settings=settings_file)
    with quietly():
        job = new_job(scenario, seed, options.override(), changes, without or [])
    _execute(job, out or free_path(job, continuing=True), options, json)


@takes_model_options
def fork(
    options: ModelOptions,
    path: RunPath,
    at: Annotated[int, Option(metavar="ROUND", help="The first round that may differ.")],
    out: Annotated[str, Option(metavar="RUN", help="The new run file.")],
    without: Without = None,
    set_: Set = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="The one agent to whom --without, --model and --force apply.")
    ] = None,
    force: Annotated[
        list[str] | None, Option(metavar="STEP=JSON", help="The answer that the agent is made to give in that round.")
    ] = None,
    hide: Annotated[int | None, Option(metavar="ROW", help="An event that nobody notices, by its row from 0.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="A new seed for what follows.")] = None,
    scenario: Source = None,
    json: Json = False,
) -> None:
    """Keep a run's history before a round, and go on with another setting, model, answer or seed."""
    from careb.runs.forks import forked_job
    from careb.runs.run import Run, catalogue_of

    tables = catalogue_of(Run(path)).tables
    with quietly():
        job = forked_job(
            tables,
            at,
            options.override(),
            given=scenario,
            without=without or [],
            changes=settings(set_),
            agent=agent and typed(agent),
            force=forced_answers(force),
            hide=hide,
            seed=seed,
        )
    _execute(job, out, options, json)


def _execute(job: "Job", out: str | Path, options: ModelOptions, json: bool) -> None:
    from careb.engine.alternatives import estimate_run
    from careb.engine.execution import first_unpaid_round
    from careb.engine.session import Session
    from careb.runs.run import run_job

    limits, first = options.limits(), job.stages[1]
    if options.dry_run:
        with quietly():
            estimated = estimate_run(job, options.counter(), first_unpaid_round(job, Path(out)))
        reports.dry_run(estimated, json)
        return
    try:
        with quietly():
            say(f"Running {first.name}: {count(len(first.agents), 'agent')}, {count(first.rounds, 'round')}.", "dim")
            result = run_job(job, out, Session(limits), progress=True)
    except CarebError as error:
        if error.partial is not None and (json or error.exit_code != 2):
            reports.run(error.partial, json, detail="none")
        raise
    reports.run(result, json, detail="headline")


def replay(path: AnyPath, scenario: Source = None, json: Json = False) -> None:
    """Re-execute a run or a study from its journals, with no key and no network, and confirm what it holds."""
    from careb.runs.jobs import job_to_replay
    from careb.runs.replay import NEVER_CHECKED, replay_run
    from careb.runs.run import Run, catalogue_of

    if isinstance(opened := open_any(path), Record):
        validation.replay(path, scenario, json)
        return
    with quietly():
        if isinstance(opened, Run):
            tables = catalogue_of(opened).tables
            unchecked = replay_run(tables, job_to_replay(tables, scenario), progress=True)
        else:
            from careb.studies.plan import plan_with_code
            from careb.studies.replay import replay_study
            from careb.studies.results import findings_of

            findings = findings_of(opened)
            unchecked = replay_study(findings, plan_with_code(path, findings.manifest, scenario, None), progress=True)
    unchecked.append(NEVER_CHECKED)
    if json:
        print_json({**opened.summary(), "not_checked": unchecked})
        return
    if isinstance(opened, Run):
        reports.run(opened, json, detail="none")
        confirmed = f"{count(opened.rounds, 'round')}: the digest is confirmed, and so are any stored results"
    else:
        reports.study(opened, json)
        confirmed = f"{count(len(findings.complete), 'run')}: every digest, measure and table is confirmed"
    say(f"Replayed {confirmed}.", "green")
    for text in unchecked:
        say(f"Not checked: {text}.")


@takes_model_options
def interview(
    options: ModelOptions,
    path: AnyPath,
    after: Annotated[
        int | None, Option(metavar="ROUND", help="The last round if unset; 0 is before the first.")
    ] = None,
    ask: Annotated[
        list[str] | None, Option(metavar="TEXT", help='A free question. "purpose" asks what the experiment tests.')
    ] = None,
    questions: Annotated[Path | None, Option(metavar="FILE", help="A questionnaire: txt, csv, xlsx or py.")] = None,
    agent: Annotated[list[str] | None, Option(metavar="NAME", help="Whom to ask; everyone if unset.")] = None,
    memory: Annotated[
        str | None, Option(metavar="whole|own", help="What agents remember: the whole run, or as much as in it.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the answers there.")] = None,
    copy: Copy = None,
    scenario: Source = None,
    json: Json = False,
) -> None:
    """Put questions to agents as they were after a round. Nobody remembers being asked."""
    from careb.engine.session import Session
    from careb.runs.asking import interviews
    from careb.runs.asking.inquiry import Inquiry
    from careb.runs.asking.question import questionnaire, with_memory
    from careb.runs.progress import warn
    from careb.runs.run import Run, catalogue_of
    from careb.studies.interviews import StudyInterview
    from careb.studies.plan import plan_with_code
    from careb.studies.results import findings_of

    if (ask is None) == (questions is None):
        raise InputError("Give either --ask TEXT or --questions FILE.")
    if out is not None and (out.is_dir() or out.suffix.lower() != ".csv"):
        raise InputError(f"The answers are written as CSV, and {out} is no such file. Write, say, --out answers.csv.")
    opened, session = open_path(_run_to_ask(path, copy, options.dry_run)), Session(options.limits())
    names = None if agent is None else list(map(typed, agent))
    with quietly():
        asked = questionnaire(questions or [typed(text) for text in ask or ()])
        asked = [with_memory(question, memory) for question in asked]
        if isinstance(opened, Run):
            tables = catalogue_of(opened).tables
            with Inquiry(tables.file, session, options.dry_run, counter=options.counter()) as inquiry:
                table = interviews.interview(
                    tables, scenario, options.override(), inquiry, asked, after, names, progress=True
                )
            calls, estimate = inquiry.calls, inquiry.estimate()
        else:
            findings = findings_of(opened)
            plan = plan_with_code(path, findings.manifest, scenario, None)
            study = StudyInterview(findings, plan, options.override(), asked, after, names)
            found = study.ask(session, options.dry_run, progress=True, counter=options.counter())
            table, calls, estimate = found.table, found.calls, found.estimate
            for text in found.left_out:
                warn(text)
    if options.dry_run:
        reports.dry_run(estimate, json)
    else:
        _print_answers(table, calls, out, json)


def _run_to_ask(path: Path, copy: Path | None, dry_run: bool) -> Path:
    """The run itself or else its copy, which the first question makes and the later ones add to."""
    from careb.runs.asking.inquiry import is_copy
    from careb.runs.run import Run, catalogue_of

    if copy is None:
        return path
    run = Run(path)
    if not os.path.lexists(copy):
        if dry_run:
            return path
        run.save(copy)
    elif not is_copy(copy, catalogue_of(run).tables.file):
        raise InputError(f"{copy} is no copy of {path}, and is left as it is. Choose another --copy.")
    return copy


def _print_answers(table: "pd.DataFrame", calls: int, out: Path | None, json: bool) -> None:
    import pandas as pd

    from careb.runs.export import to_csv, write_new

    if out is not None:
        try:
            write_new(out, to_csv(table))
        except InputError as error:
            raise InputError(f"{error} The answers are stored, so asking again makes no call.") from None
    if json:
        print_json({"answers": json_module.loads(table.to_json(orient="records")), "calls": {"total": calls}})
        return
    labels = list(table.columns[: table.columns.get_loc("round")])
    for question, rows in table.groupby("question", sort=False):
        say(str(question), "bold")
        for row in rows.to_dict("records"):
            which = [f"{name} {row[name]}" for name in labels if pd.notna(row[name])]
            answer = f"missing ({row['missing']})" if pd.notna(row.get("missing")) else inline(row["answer"])
            say(f"  {', '.join([*which, row['agent']])}: {answer}")
    by = " and ".join(table["by"].unique())
    say(
        f"\n{count(len(table), 'answer')} by {by}, from {count(calls, 'call')}." + (f" Wrote {out}." if out else ""),
        "dim",
    )


@takes_model_options
def why(
    options: ModelOptions,
    path: RunPath,
    agent: Annotated[str, Option(metavar="NAME", help="Who decided.")],
    round: Annotated[int, Option(metavar="N", help="In which round.")],
    step: Annotated[str | None, Option(metavar="NAME", help="An action or a module; the last action if unset.")] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="Calls for each ingredient; about 100 in all if unset.")
    ] = None,
    copy: Copy = None,
    scenario: Source = None,
    json: Json = False,
) -> None:
    """Measure what moved one decision, by asking for it again with one ingredient left out at a time."""
    from careb.engine.session import Session
    from careb.runs.asking.inquiry import Inquiry
    from careb.runs.asking.why import explain
    from careb.runs.run import Run, catalogue_of

    tables = catalogue_of(Run(_run_to_ask(path, copy, options.dry_run))).tables
    inquiry = Inquiry(tables.file, Session(options.limits()), options.dry_run, counter=options.counter())
    with quietly(), inquiry:
        agent, step = typed(agent), step and typed(step)
        found = explain(tables, scenario, options.override(), inquiry, agent, round, step, samples, progress=True)
    if options.dry_run:
        reports.dry_run(inquiry.estimate(), json)
    elif json:
        print_json(found)
    else:
        say(repr(found), highlights={r"\A.*": "bold", r"(?m)^  .* matters$": "cyan"})
