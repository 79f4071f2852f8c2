"""The command that measures the network of a run or a real log."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from careb.cli import reports
from careb.cli.options import Json, typed
from careb.cli.output import print_json, print_table, say
from careb.core.errors import InputError


def analyze(
    path: Annotated[Path, Argument(metavar="RUN|LOG", help="A run file, or a log: a file, a folder or an archive.")],
    bin: Annotated[str | None, Option(metavar="WIDTH", help="Such as 6h or 1d, or a number of rounds.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the figure, CSV and GraphML here.")] = None,
    nulls: Annotated[int, Option(metavar="N", help="Permutations for each null; 0 skips them.")] = 999,
    drift_threshold: Annotated[float, Option(metavar="W1", help="Count the bins that drift by more.")] = 0.1,
    column: Annotated[list[str] | None, Option(metavar="OURS=YOURS", help="Map a column, as in source=from.")] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read a date such as 03/04/2026.")
    ] = None,
    groups: Annotated[Path | None, Option(metavar="FILE", help="Each agent's group, in two columns.")] = None,
    json: Json = False,
) -> None:
    """Measure the network of a run or a real log: four structural priors, their nulls, and the graph."""
    from careb.analysis import analysis, wording

    columns = {}
    for pair in column or []:
        ours, _, yours = typed(pair).partition("=")
        if not ours or not yours:
            raise InputError(f"--column is {pair!r}. Give our name and yours, as in --column source=from.")
        columns[ours] = yours
    result = analysis.analyze(
        path,
        bin=bin,
        nulls=nulls,
        drift_threshold=drift_threshold,
        columns=columns or None,
        day_first=day_first,
        groups=groups,
    )
    summary = result.summary()
    files = result.export(out) if out else []
    if json:
        print_json(summary | ({"files": [str(file) for file in files]} if files else {}))
        return
    for number, line in enumerate(wording.heading(summary)):
        say(line, "" if number else "bold")
    for section in wording.sections(summary):
        say(f"\n{section.title}", "bold")
        print_table(section.rows, section.header, section.right)
        if section.note:
            say(f"  {section.note}", "dim")
    say()
    if files:
        reports.files(files, json=False)
    else:
        say("Add --out DIR for the figure, CSV and GraphML.")
