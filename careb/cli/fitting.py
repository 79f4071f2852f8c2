"""The command that fits a scenario's rules."""

from pathlib import Path
from typing import Annotated

from typer import Option

from careb.cli import reports
from careb.cli.options import Json, ScenarioName, Set, Without, quietly, settings, typed
from careb.cli.output import print_json, print_table, say, suggest


def fit(
    scenario: ScenarioName,
    out: Annotated[Path, Option(metavar="FILE.json", help="Where to write the settings.")],
    people: Annotated[Path | None, Option(metavar="DIR", help="A folder of human play.")] = None,
    runs: Annotated[
        list[Path] | None, Option(metavar="PATH", help="In place of people: a run file, or a folder of them.")
    ] = None,
    set_: Set = None,
    without: Without = None,
    only: Annotated[list[str] | None, Option(metavar="SETTING", help="Estimate this, and keep the others.")] = None,
    credit: Annotated[str, Option(metavar="TEXT", help="Whose games they are, for methods sections.")] = "",
    seed: Annotated[int, Option(metavar="N", help="Fixes the folds and every draw.")] = 1,
    workers: Annotated[int | None, Option(metavar="N", help="Processes; every core if unset.")] = None,
    json: Json = False,
) -> None:
    """Estimate the settings of a scenario's rules from people's games or a model's runs."""
    from careb.validation.fitting import fit
    from careb.validation.results import move_tables

    with quietly():
        found = fit(
            scenario,
            people,
            runs=runs or None,
            out=out,
            set=settings(set_),
            without=without or (),
            only=only or (),
            credit=typed(credit),
            seed=seed,
            workers=workers,
        )
    if json:
        print_json(found)
        return
    say(f"The rules of {found.scenario}, fitted to {found.fitted_to}", "bold")
    print_table([row for row in found.settings.items() if row[0] not in found.not_estimated], right=[1])
    if found.not_estimated:
        say(f"Not estimated, since they were held or make no difference here: {', '.join(found.not_estimated)}.")
    say(f"\nThe scores below are of games that were left out of a search, by {found.held_out.method}.")
    reports.print_tables(move_tables(found.held_out.moves))
    suggest("run", scenario, "--settings", out, *(word for name in without or () for word in ("--without", name)))
