"""Commands that read runs and studies, and execute nothing."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from careb.cli import reports, validation
from careb.cli.options import AnyPath, Json, RunPath, typed
from careb.cli.output import print_json, say
from careb.core.errors import InputError
from careb.core.records import Record
from careb.formatting.text import count

if TYPE_CHECKING:
    from careb.runs.run import Run
    from careb.studies.results import Results
    from careb.validation.results import Validation

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="A study, a validation, or runs or their folder.")]


def open_any(path: Path) -> "Run | Results | Validation":
    """Each kind loads only its own code. A validation is the one that is a `Record`."""
    from careb.runs.run import Run

    if not path.is_dir():
        return Run(path)
    if (path / "validation.json").is_file():
        from careb.validation.results import read_validation

        return read_validation(path)
    from careb.studies.results import Results

    return Results(path)


def open_path(path: Path) -> "Run | Results":
    if isinstance(opened := open_any(path), Record):
        raise InputError(f"{path} is a validation, whose tables and figures lie in it already. Give a run or a study.")
    return opened


def show(path: AnyPath, json: Json = False) -> None:
    """Show a run's origin, calls and metrics, or a study's tables."""
    from careb.runs.run import Run

    opened = open_any(path)
    if isinstance(opened, Run):
        reports.run(opened, json, detail="all")
    elif isinstance(opened, Record):
        validation.show(opened, json)
    else:
        reports.study(opened, json)


def trace(
    path: RunPath,
    agent: Annotated[str, Option(metavar="NAME", help="Whose story to tell.")],
    round: Annotated[int | None, Option(metavar="N", help="One round; all if unset.")] = None,
    prompts: Annotated[bool, Option("--prompts", help="Also print each prompt and raw reply.")] = False,
    json: Json = False,
) -> None:
    """Tell what an agent saw, felt, judged, intended and did."""
    from careb.runs.run import Run

    story = Run(path).trace(typed(agent), round)
    if json:
        print_json(list(story))
    else:
        reports.story(story.text(prompts))


def export(
    path: AnyPath,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    table: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also pool a study's events, steps or calls.")
    ] = None,
    json: Json = False,
) -> None:
    """Write a run's tables and networks, or a study's tables and figures."""
    from careb.runs.progress import warn
    from careb.runs.run import Run

    opened = open_path(path)
    if table and isinstance(opened, Run):
        raise InputError("A run's export holds every table, so --table is for studies. Leave it out.")
    with warnings.catch_warnings(record=True) as raised:
        written = opened.export(out) if isinstance(opened, Run) else opened.export(out, tables=table or ())
    for warning in raised:
        warn(str(warning.message))
    reports.files(written, json)


def methods(
    path: AnyPath,
    out: Annotated[Path | None, Option(metavar="FILE.md", help="The file to write; printed if unset.")] = None,
    json: Json = False,
) -> None:
    """Write what a paper must report of a run or a study: the model, prompts, calls, design and checks."""
    from careb.runs.export import write_new

    text = open_any(path).methods().rstrip("\n") + "\n"
    if out is not None:
        write_new(out, text.encode())
    if json:
        print_json({"path": out and str(out), "markdown": text})
    elif out is None:
        print(text, end="")
    else:
        say(f"Wrote {out}.")


def view(
    paths: Paths, port: Annotated[int | None, Option(metavar="N", help="8765, or any free one, if unset.")] = None
) -> None:
    """Serve runs, a study or a validation to your browser. It follows work in progress."""
    from careb.viewer.server import Viewer
    from careb.viewer.site import Site

    with Viewer(Site(paths), port) as viewer, suppress(KeyboardInterrupt):
        print(f"Open {viewer.url} in your browser. Press Ctrl-C to stop.", flush=True)
        viewer.serve_forever()


def report(
    paths: Paths,
    out: Annotated[Path, Option(metavar="FILE.html", help="The file to write.")],
    max_mb: Annotated[
        float, Option(metavar="N", min=0, help="Leave out the runs that would take it past this size.")
    ] = 20,
    json: Json = False,
) -> None:
    """Write the viewer's pages as one HTML file to send to a colleague."""
    from careb.runs.progress import Progress
    from careb.viewer.page import write_report
    from careb.viewer.site import Site

    site = Site(paths)
    with Progress("Writing the report", len(site.index()["runs"]), "run", True) as bar:
        left_out = write_report(site, out, max_mb, bar.update)
    if json:
        print_json({"path": str(out), "bytes": out.stat().st_size, "runs_left_out": left_out})
        return
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB). It opens in any browser, with no network.")
    if left_out:
        say(f"The tables cover all runs, but the pages of {count(left_out, 'run')} are left out. See --max-mb.")
