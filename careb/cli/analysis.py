"""The command that measures a run or a real log."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from careb.cli import reports
from careb.cli.options import Json, ModelOptions, takes_model_options, typed
from careb.cli.output import print_json, say
from careb.core.errors import InputError


@takes_model_options
def analyze(
    options: ModelOptions,
    path: Annotated[Path, Argument(metavar="RUN|LOG", help="A run, a log's file or folder, or a study.")],
    bin: Annotated[str | None, Option(metavar="WIDTH", help="Such as 6h, 1d or 1y, or a number of rounds.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the report, figures and tables here.")] = None,
    nulls: Annotated[int, Option(metavar="N", help="Permutations for each null; 0 skips them.")] = 999,
    drift_threshold: Annotated[float, Option(metavar="W1", help="Count the bins that drift by more.")] = 0.1,
    column: Annotated[list[str] | None, Option(metavar="OURS=YOURS", help="As in source=from, or time=3.")] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read a date such as 03/04/2026.")
    ] = None,
    groups: Annotated[Path | None, Option(metavar="FILE", help="Each agent's group, in two columns.")] = None,
    beside: Annotated[Path | None, Option(metavar="RUN|LOG", help="Set this beside it, on the same measures.")] = None,
    text: Annotated[bool, Option("--text", help="Add intent, norms, incentives and emotion.")] = False,
    sample: Annotated[float, Option(metavar="SHARE", help="Embed and judge this share of agents and threads.")] = 1,
    seed: Annotated[int, Option(metavar="N", help="Fixes the sample, the clusters and the texts' nulls.")] = 1,
    days: Annotated[int, Option(metavar="N", help="Follow agents who wrote on this many days in a row.")] = 5,
    min_posts: Annotated[int, Option(metavar="N", help="Cluster communities with this many distinct posts.")] = 30,
    embedder: Annotated[Path | None, Option(metavar="FOLDER", help="An ONNX model, in place of the hub's.")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="OURS=YOURS", help="Your column for conflict, sentiment or emotion.")
    ] = None,
    journal: Annotated[Path, Option(metavar="DIR", help="Where the judge's replies are kept.")] = Path("runs"),
    json: Json = False,
) -> None:
    """Measure a run or a real log: its network and, with --text, what its agents wrote. --model is the judge."""
    from careb.analysis import analysis
    from careb.analysis.report import opening, tables

    result = analysis.analyze(
        path,
        bin=bin,
        nulls=nulls,
        drift_threshold=drift_threshold,
        columns=_pairs(column, "--column", "source=from"),
        day_first=day_first,
        groups=groups,
        beside=beside,
        text=text,
        sample=sample,
        seed=seed,
        days=days,
        min_posts=min_posts,
        embedder=embedder,
        labels=_pairs(label, "--label", "conflict=is_toxic"),
        model=options.override().standalone(),
        journal=journal,
        **options.limits().model_dump(),
    )
    if options.dry_run:
        reports.dry_run(result.estimate(options.assumed()), json)
        return
    summary = result.summary()
    files = result.export(out) if out else []
    if json:
        print_json(summary | ({"files": [str(file) for file in files]} if files else {}))
        return
    for number, line in enumerate(opening(summary)):
        say(line, "" if number else "bold")
    reports.print_tables(tables(summary))
    say()
    if files:
        reports.files(files, json=False)
    else:
        say("Add --out DIR for the report, figures, CSV and GraphML.")


def _pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str] | None:
    pairs = {}
    for pair in given or []:
        ours, _, yours = typed(pair).partition("=")
        if not ours or not yours:
            raise InputError(f"{flag} is {pair!r}. Give our name and yours, as in {flag} {example}.")
        pairs[ours] = yours
    return pairs or None
