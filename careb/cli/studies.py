"""Commands that run studies and compare tables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from careb.cli import reports
from careb.cli.options import (
    Json,
    ModelOptions,
    Rounds,
    Set,
    SettingsFile,
    quietly,
    settings,
    takes_model_options,
    typed,
)
from careb.cli.output import print_json, say
from careb.core.errors import CarebError
from careb.formatting.text import count

Out = Annotated[Path, Option(metavar="DIR", help="The study's folder.")]
Seeds = Annotated[int | None, Option(metavar="COUNT", help="How many seeds, in place of the file's.")]
Workers = Annotated[int | None, Option(metavar="N", help="Runs at once; one per core, or 4 with a model.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to send the runs to.")]


@takes_model_options
def ablate(
    options: ModelOptions,
    suite: Annotated[str, Argument(metavar="SUITE", help="A built-in name or a Python file.")],
    out: Out,
    seeds: Seeds = None,
    rounds: Rounds = None,
    set_: Set = None,
    settings_file: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Run an ablation suite and test its contrasts. The same command continues or extends it."""
    _carry_out(suite, out, options, seeds, rounds, set_, settings_file, workers, scheduler, json, audit=False)


@takes_model_options
def audit(
    options: ModelOptions,
    source: Annotated[str, Argument(metavar="AUDIT", help="A built-in name or a Python file.")],
    out: Out,
    seeds: Seeds = None,
    rounds: Rounds = None,
    set_: Set = None,
    settings_file: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Register a claim, perturb its scenario, and give the Audit Card."""
    _carry_out(source, out, options, seeds, rounds, set_, settings_file, workers, scheduler, json, audit=True)


def _carry_out(
    source: str,
    out: Path,
    options: ModelOptions,
    seeds: int | None,
    rounds: int | None,
    pairs: list[str] | None,
    settings_file: str | None,
    workers: int | None,
    scheduler: str | None,
    json: bool,
    audit: bool,
) -> None:
    from careb.studies.plan import Invocation, load_plan
    from careb.studies.results import findings_of
    from careb.studies.runner import estimate_study, run_study

    settings(pairs, rounds=rounds, model=options.model)  # Refuses a setting that its own flag gives too.
    changes = settings(pairs, settings=settings_file)
    with quietly():
        plan = load_plan(source, Invocation(out, options.override(), seeds, rounds, changes), audit)
    limits = options.limits()
    if options.dry_run:
        with quietly():
            estimated, warnings = estimate_study(plan, options.counter(), workers)
            for warning in warnings:
                say(f"Warning: {warning}", "yellow")
        reports.dry_run(estimated, json)
        return
    try:
        with quietly():
            results = run_study(plan, limits, workers, scheduler, progress=True)
    except CarebError as error:
        if error.partial is not None and error.exit_code != 2:
            reports.study(error.partial, json)
        raise
    reports.study(results, json)
    if failed := sum(arm.failed_runs + arm.stuck_runs for arm in findings_of(results).arms.values()):
        raise CarebError(f"The tables leave out {count(failed, 'failed run')}. The same command tries again.")


def compare(
    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV or xlsx file with a row for each pair.")],
    baseline: Annotated[str, Option(metavar="COLUMN", help="The values without the change.")],
    treatment: Annotated[str, Option(metavar="COLUMN", help="The values with it.")],
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, where 1,234 could be either.")
    ] = None,
    json: Json = False,
) -> None:
    """Paired inference on two columns of your own table."""
    from careb.analysis.compare import compare
    from careb.stats.paired import ALPHA
    from careb.stats.verdicts import CLEAR, claim_note

    found = compare(table, typed(baseline), typed(treatment), decimal=decimal)
    if json:
        print_json(found)
        return
    say(f"{treatment} minus {baseline}, over {count(found.n, 'pair')}", "bold")
    say(f"  mean {found.mean:+.6g}, 95% interval [{found.low:+.4g}, {found.high:+.4g}]")
    say(f"  sign-flip p = {found.p:.4g}, sign test p = {found.p_sign:.4g}")
    say(f"  verdict: {found.verdict}")
    if found.verdict in CLEAR:
        say(f"  {claim_note([found.set_aside])}")
    elif found.p < ALPHA:
        say("  A small p is not enough: a verdict must also allow for skew and for incomplete pairs.")
    if found.dropped or found.summary_rows:
        incomplete, totals = count(found.dropped, "incomplete pair"), count(found.summary_rows, "row")
        say(f"  Left out: {incomplete}, {totals} of totals or means.")
    if found.labelled_rows:
        say(
            f"  Kept as data: {count(found.labelled_rows, 'row')} labelled like a total or mean, but not one.",
            "yellow",
        )
    if found.n < 6:
        say(f"  So few pairs cannot give a p below {2 / 2**found.n:.4g}.", "yellow")
