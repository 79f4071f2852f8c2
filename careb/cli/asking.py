"""Commands that ask a finished run."""

import json as json_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from careb.cli import reports
from careb.cli.options import Json, ModelOptions, Source, quietly, takes_model_options, typed
from careb.cli.output import print_json, say
from careb.cli.runs import AnyPath, RunPath, open_path
from careb.core.errors import InputError
from careb.formatting.text import count, inline

if TYPE_CHECKING:
    import pandas as pd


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
    questions: Annotated[Path | None, Option(metavar="FILE", help="A questionnaire: .txt, .csv or .py.")] = None,
    agent: Annotated[list[str] | None, Option(metavar="NAME", help="Whom to ask; everyone if unset.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the answers there.")] = None,
    scenario: Source = None,
    json: Json = False,
) -> None:
    """Put questions to agents as they were after a round. Nobody remembers being asked."""
    from careb.engine.session import Session
    from careb.runs.asking import interviews
    from careb.runs.asking.inquiries import reconnected
    from careb.runs.asking.inquiry import Inquiry
    from careb.runs.asking.questionnaires import questionnaire
    from careb.runs.progress import warn
    from careb.runs.run import Run, catalogue_of
    from careb.studies.interviews import StudyInterview
    from careb.studies.results import findings_of
    from careb.studies.suites import plan_with_code

    if (ask is None) == (questions is None):
        raise InputError("Give either --ask TEXT or --questions FILE.")
    if out is not None and (out.is_dir() or out.suffix.lower() != ".csv"):
        raise InputError(f"The answers are written as CSV, and {out} is no such file. Write, say, --out answers.csv.")
    opened, session = open_path(path), Session(options.limits())
    names = None if agent is None else list(map(typed, agent))
    with quietly():
        asked = questionnaire(questions or [typed(text) for text in ask or ()])
        if isinstance(opened, Run):
            tables = catalogue_of(opened).tables
            job, other = reconnected(tables, scenario, **options.connection())
            with Inquiry(tables.file, session, options.dry_run) as inquiry:
                table = interviews.interview(tables, job, inquiry, asked, after, names, other, progress=True)
            calls, estimate = inquiry.calls, inquiry.estimate()
        else:
            findings = findings_of(opened)
            plan = plan_with_code(path, findings.manifest, scenario, None)
            study = StudyInterview(findings, plan, asked, after, names, **options.connection())
            found = study.ask(session, options.dry_run, progress=True)
            table, calls, estimate = found.table, found.calls, found.estimate
            for text in found.left_out:
                warn(text)
    if options.dry_run:
        reports.dry_run(estimate, json)
    else:
        _report(table, calls, out, json)


def _report(table: "pd.DataFrame", calls: int, out: Path | None, json: bool) -> None:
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
            say(f"  {', '.join([*which, row['agent']])}: {inline(row['answer'])}")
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
    scenario: Source = None,
    json: Json = False,
) -> None:
    """Measure what moved one decision, by asking for it again with one ingredient left out at a time."""
    from careb.engine.session import Session
    from careb.runs.asking.inquiries import job_for_why
    from careb.runs.asking.inquiry import Inquiry
    from careb.runs.asking.why import explain
    from careb.runs.run import Run, catalogue_of

    tables = catalogue_of(Run(path)).tables
    with quietly(), Inquiry(tables.file, Session(options.limits()), options.dry_run) as inquiry:
        job = job_for_why(tables, scenario, **options.connection())
        found = explain(tables, job, inquiry, typed(agent), round, step and typed(step), samples, progress=True)
    if options.dry_run:
        reports.dry_run(inquiry.estimate(), json)
    elif json:
        print_json(found)
    else:
        say(repr(found), highlights={r"\A.*": "bold", r"(?m)^  .* matters$": "cyan"})
