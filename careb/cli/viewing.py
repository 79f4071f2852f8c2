"""Commands that open runs and studies in a browser."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from careb.cli.options import Json
from careb.cli.output import print_json, say
from careb.formatting.text import count

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="A study, a folder of runs, or run files.")]


def view(
    paths: Paths, port: Annotated[int | None, Option(metavar="N", help="8765, or any free one, if unset.")] = None
) -> None:
    """Serve runs or a study to your browser. It follows work in progress."""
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
