"""The command line. Commands are thin, and import what they need when they run."""

import io
import os
import sys
from typing import Annotated

import typer

from careb.cli import analysis, coding, fitting, models, reading, runs, scenarios, studies, validation
from careb.core.errors import CarebError
from careb.core.version import __version__
from careb.formatting.text import printable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("list")(scenarios.list_)
for command in (
    scenarios.new, runs.run, reading.show, reading.trace, reading.export, reading.methods, runs.replay, runs.fork,
    runs.interview, runs.why, scenarios.graph, scenarios.templates, models.check_model, studies.ablate, studies.audit,
    studies.compare, validation.validate, validation.import_game, fitting.fit, analysis.analyze, reading.view,
    reading.report, coding.code,
):  # fmt: skip
    app.command()(command)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"careb {__version__}")
        raise typer.Exit


@app.callback()
def _careb(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Societies of cognitive agents, with results that survive review. Start with: careb run village"""


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="careb")
    except CarebError as error:
        if os.environ.get("CAREB_TRACEBACK"):
            raise
        label = {2: "Error", 3: "Paused"}.get(error.exit_code, "Failed")
        more = " Run the same command to continue." if error.exit_code == 3 else ""
        print(printable(f"{label}: {error}{more}"), file=sys.stderr, flush=True)
        cause = error.__cause__
        if isinstance(cause, KeyboardInterrupt) and isinstance(cause.__context__, KeyboardInterrupt):
            os._exit(error.exit_code)  # A second Ctrl-C: Python would otherwise wait for the abandoned calls.
        sys.exit(error.exit_code)
