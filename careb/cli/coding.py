"""The command that applies a codebook."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from careb.cli import reports
from careb.cli.options import Json, ModelOptions, takes_model_options
from careb.cli.output import print_json, say, suggest
from careb.core.errors import InputError


@takes_model_options
def code(
    options: ModelOptions,
    source: Annotated[Path, Argument(metavar="SOURCE", help="A run, a study, a log, or a table with a column text.")],
    codebook: Annotated[Path, Option(metavar="FILE", help="A table of code and definition.")],
    labels: Annotated[Path | None, Option(metavar="FILE", help="A table of text, and 0 or 1 for each code.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write every text with its codes.")] = None,
    sheet: Annotated[Path | None, Option(metavar="FILE", help="Only draw texts to label, as .xlsx or .csv.")] = None,
    size: Annotated[int | None, Option(metavar="N", help="Texts in the sheet; 400 if unset.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Fixes the draw of the sheet; 1 if unset.")] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="Which of a table's texts belong together.")] = None,
    embedder: Annotated[Path | None, Option(metavar="FOLDER", help="An ONNX model, in place of the hub's.")] = None,
    journal: Annotated[Path, Option(metavar="DIR", help="Where the model's replies are kept.")] = Path("runs"),
    json: Json = False,
) -> None:
    """Apply a codebook to what was said. --model is the coder; without one, a classifier learns from --labels."""
    from careb.coding import coding, report
    from careb.runs.export import to_csv, write_new

    draw = {name: value for name, value in (("size", size), ("seed", seed)) if value is not None}
    if draw and not sheet:
        raise InputError("--size and --seed are for drawing a sheet. Add --sheet FILE, or leave them out.")
    if sheet and (options.model or out or options.dry_run):
        raise InputError("--sheet only draws the texts to label. Give --model, --out or --dry-run in another command.")
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"--out writes a CSV file, and is {out}. End its name with .csv.")
    result = coding.code(
        source,
        codebook,
        labels=labels,
        model=options.override().standalone(),
        group=group,
        embedder=embedder,
        journal=journal,
        **options.limits().model_dump(),
    )
    if sheet:
        drawn = result.sheet(sheet, **draw)
        if json:
            print_json({"files": [str(sheet)], "texts": drawn})
            return
        say(f"Wrote {drawn:,} texts to {sheet}. Give each a 0 or a 1 for every code, from the top down.")
        suggest("code", source, "--codebook", codebook, "--labels", sheet, *(["--group", group] if group else []))
        return
    if options.dry_run:
        reports.dry_run(result.estimate(options.assumed()), json)
        return
    summary = result.summary()
    if out:
        write_new(out, to_csv(result.table()))
    if json:
        print_json(summary | ({"files": [str(out)]} if out else {}))
        return
    for number, line in enumerate(report.opening(summary)):
        say(line, "" if number else "bold")
    reports.print_tables(report.tables(summary))
    if out:
        say(f"\nWrote {out}.")
    if not labels:
        suggest("code", source, "--codebook", codebook, "--sheet", "labels.xlsx", lead="\nTo check the coder:")
