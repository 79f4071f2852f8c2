"""Commands that make and read single runs."""

import ast
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from careb.cli import reports
from careb.cli.options import (
    Json,
    ModelOptions,
    Rounds,
    Set,
    Source,
    Without,
    forced_answers,
    quietly,
    settings,
    takes_model_options,
    typed,
)
from careb.cli.output import print_json, print_table, say, suggest
from careb.core.errors import CarebError, InputError
from careb.formatting.text import count, printable
from careb.scenario.files import recordings, shipped

if TYPE_CHECKING:
    from careb.engine.job import Job
    from careb.runs.run import Run
    from careb.studies.results import Results

AnyPath = Annotated[Path, Argument(metavar="RUN|STUDY", help="A run file or a study's folder.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A run file.")]


def list_(json: Json = False) -> None:
    """List the built-in scenarios, suites, audits and recordings."""
    kinds = {"scenarios": "scenario", "suites": "study", "audits": "audit"}
    found = {
        kind: {name: _summary(path) for name, path in shipped(variable).items()} for kind, variable in kinds.items()
    }
    found["recordings"] = {name: _recorded(path) for name, path in recordings().items()}
    if json:
        print_json(found)
        return
    for kind, entries in found.items():
        if entries:
            say(kind.capitalize(), "bold")
            print_table(entries.items())
    suggest("run", "village")


def _summary(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def _recorded(path: Path) -> str:
    from careb.store.reader import RunFile

    scenario = RunFile(path).meta().stages[0]["scenario"]
    model = scenario["model"]["$model"].partition(":")[2]
    return f"{count(scenario['rounds'], 'round')} of {scenario['name']} played by {model}, to trace, view and replay."


def new(file: Annotated[Path, Argument(metavar="FILE", help="The Python file to create.")]) -> None:
    """Write a commented scenario file to start from."""
    file = file if file.suffix == ".py" else file.with_name(file.name + ".py")
    if file.stem == "careb":
        raise InputError("A file named careb.py would hide careb itself from your scripts. Choose another name.")
    template = Path(__file__).with_name("starter.py.txt").read_text(encoding="utf-8")
    name = "".join(c for c in typed(file.stem) if c.isalnum() or c in "-_")[:80] or "society"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as handle:
            handle.write(template.replace("NAME", name).replace("FILE", f"{name}.py"))
    except OSError as error:
        raise InputError(f"Cannot create {file}: {error.strerror}. Choose another name.") from None
    say(f"Wrote {file}.")
    suggest("run", file)


@takes_model_options
def run(
    options: ModelOptions,
    scenario: Annotated[str, Argument(metavar="SCENARIO", help="A built-in name or a Python file.")],
    out: Annotated[str | None, Option(metavar="RUN", help="The run file; under runs/ if unset.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the population and every draw.")] = 1,
    rounds: Rounds = None,
    without: Without = None,
    set_: Set = None,
    json: Json = False,
) -> None:
    """Run a scenario. The same command continues an unfinished run."""
    from careb.runs.jobs import free_path, new_job

    with quietly():
        job = new_job(scenario, seed, settings(set_, rounds=rounds), without or [], **options.connection())
    _carry_out(job, out or free_path(job, continuing=True), options, json)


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
    from careb.runs.interventions import warn_of_leaks
    from careb.runs.run import Run, catalogue_of

    tables = catalogue_of(Run(path)).tables
    with quietly():
        changes = {"without": without or [], "changes": settings(set_), **options.connection()}
        changes |= {"agent": agent and typed(agent), "force": forced_answers(force), "hide": hide, "seed": seed}
        job = forked_job(tables, at, given=scenario, **changes)
    _carry_out(job, out, options, json)
    if hide is not None and not options.dry_run:
        warn_of_leaks(tables, catalogue_of(Run(out)).tables, at, hide)


def _carry_out(job: "Job", out: str | Path, options: ModelOptions, json: bool) -> None:
    from careb.engine.estimate import estimate
    from careb.engine.job import remaining
    from careb.engine.session import Session
    from careb.runs.run import finish

    limits, first = options.limits(), job.stages[1]
    if options.dry_run:
        with quietly():
            estimated = estimate([(*remaining(job, Path(out)), 1)])
        reports.dry_run(estimated, json)
        return
    try:
        with quietly():
            say(f"Running {first.name}: {count(len(first.agents), 'agent')}, {count(first.rounds, 'round')}.", "dim")
            result = finish(job, out, Session(limits), progress=True)
    except CarebError as error:
        if error.partial is not None and (json or error.exit_code != 2):
            reports.run(error.partial, json, detail="none")
        raise
    reports.run(result, json, detail="headline")


def show(path: AnyPath, json: Json = False) -> None:
    """Show a run's origin, calls and metrics, or a study's tables."""
    from careb.runs.run import Run

    opened = open_path(path)
    if isinstance(opened, Run):
        reports.run(opened, json, detail="all")
    else:
        reports.study(opened, json)


def open_path(path: Path) -> "Run | Results":
    from careb.runs.run import Run

    if not path.is_dir():
        return Run(path)
    from careb.studies.results import Results

    return Results(path)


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
    from careb.runs.run import Run

    opened = open_path(path)
    if table and isinstance(opened, Run):
        raise InputError("A run's export holds every table, so --table is for studies. Leave it out.")
    with warnings.catch_warnings(record=True) as raised:
        written = opened.export(out) if isinstance(opened, Run) else opened.export(out, tables=table or ())
    for warning in raised:
        print(printable(f"Warning: {warning.message}"), file=sys.stderr)
    reports.files(written, json)


def methods(
    path: AnyPath,
    out: Annotated[Path | None, Option(metavar="FILE.md", help="The file to write; printed if unset.")] = None,
    json: Json = False,
) -> None:
    """Write what a paper must report of a run or a study: the model, prompts, calls, design and checks."""
    from careb.runs.export import write_new

    text = open_path(path).methods()
    if out is not None:
        write_new(out, text.encode())
    if json:
        print_json({"path": out and str(out), "markdown": text})
    elif out is None:
        print(text, end="")
    else:
        say(f"Wrote {out}.")


def replay(path: AnyPath, scenario: Source = None, json: Json = False) -> None:
    """Re-execute a run or a study from its journals, with no key and no network, and confirm the digests."""
    from careb.runs.run import Run

    opened = open_path(path)
    with quietly():
        replayed = opened.replay(scenario)
    if isinstance(opened, Run):
        reports.run(opened, json, detail="none")
        confirmed = f"{count(opened.rounds, 'round')}: the digest is confirmed"
    else:
        reports.study(opened, json)
        metric = "metric" if scenario else "built-in metric"  # A user's own functions come with the file.
        confirmed = f"{count(int(replayed), 'run')}: every digest and {metric} is confirmed"
    if not json:
        say(f"Replayed {confirmed}.", "green")
