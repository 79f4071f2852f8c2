"""The commands that set agents beside people."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from careb.cli import reports
from careb.cli.options import (
    Json,
    ModelOptions,
    ScenarioName,
    Set,
    SettingsFile,
    Without,
    key_values,
    quietly,
    settings,
    takes_model_options,
    typed,
)
from careb.cli.output import print_json, say
from careb.core.errors import InputError

if TYPE_CHECKING:
    from careb.validation.results import Validation


@takes_model_options
def validate(
    options: ModelOptions,
    scenario: ScenarioName,
    people: Annotated[Path | None, Option(metavar="DIR", help="Human play; the world's reference if unset.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the tables, figures and summary here.")] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="How often agents play each design.")] = None,
    set_: Set = None,
    settings_file: SettingsFile = None,
    without: Without = None,
    only: Annotated[str | None, Option(metavar="moves|play", help="Make one of the two tests.")] = None,
    design: Annotated[list[str] | None, Option(metavar="NAME", help="A design to use; all if unset.")] = None,
    designs: Annotated[int | None, Option(metavar="N", help="Draw this many designs.")] = None,
    games: Annotated[int | None, Option(metavar="N", help="Score moves in this many games.")] = None,
    players: Annotated[int | None, Option(metavar="N", help="Score the moves of this many people.")] = None,
    decisions: Annotated[int | None, Option(metavar="N", help="Score this many; on a model 100 if unset.")] = None,
    step: Annotated[list[str] | None, Option(metavar="NAME", help="A step to score; all if unset.")] = None,
    samples: Annotated[int | None, Option(metavar="N", help="Answers to each decision; of a model 4 if unset.")] = None,
    metric: Annotated[list[str] | None, Option(metavar="NAME", help="Compare this, and not games.csv's.")] = None,
    margin: Annotated[list[str] | None, Option(metavar="METRIC=SIZE", help="A difference that counts as none.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the samples and every draw.")] = 1,
    workers: Annotated[int | None, Option(metavar="N", help="Processes on rules; every core if unset.")] = None,
    json: Json = False,
) -> None:
    """Score agents on real people's next moves, and compare their free play with the people's."""
    from careb.engine.session import Session
    from careb.validation.request import Request
    from careb.validation.validate import Validator

    if design and designs is not None:
        raise InputError("Both --design and --designs are given. Keep one.")
    request = Request(
        people=None if people is None else str(people),
        changes=settings(set_, settings=settings_file),
        without=tuple(without or ()),
        only=only,  # type: ignore[arg-type]
        designs=tuple(map(typed, design)) if design else designs,
        games=games,
        players=players,
        decisions=decisions,
        steps=tuple(map(typed, step or ())),
        samples=samples,
        seeds=seeds,
        metrics=tuple(map(typed, metric or ())),
        margins=dict(key_values(margin, "--margin")),  # type: ignore[arg-type]
        seed=seed,
    )
    with quietly():
        validator = Validator(scenario, request, options.override(), Session(options.limits()), out)
    if options.dry_run:
        with quietly():
            estimated = validator.estimate(options.counter(), workers)
        reports.dry_run(estimated, json)
        return
    with quietly():
        found = validator.run(workers)
    show(found, json)
    if not json:
        written = f"The tables, the figures and summary.md, with a methods paragraph, are in {validator.out}."
        say(f"\n{written if validator.out else 'Add --out DIR for the tables, the figures and a methods paragraph.'}")


def show(found: "Validation", json: bool) -> None:
    from careb.validation.results import opening, tables

    if json:
        print_json(found)
        return
    for number, line in enumerate(opening(found)):
        say(line, "" if number else "bold")
    reports.print_tables(tables(found))


def replay(path: Path, scenario: str | None, json: bool) -> None:
    from careb.validation.validate import replay_validation

    with quietly():
        found = replay_validation(path, scenario)
    show(found, json)
    if not json:
        say("\nReplayed: the scenario, the people's tables and the journals give every result.", "green")


def import_game(
    scenario: ScenarioName,
    people: Annotated[Path, Option(metavar="DIR", help="A folder of human play.")],
    game: Annotated[str, Option(metavar="NAME", help="The game, as games.csv names it.")],
    out: Annotated[str | None, Option(metavar="RUN", help="The run file; under runs/ if unset.")] = None,
    set_: Set = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes what the world and the modules draw.")] = 1,
    json: Json = False,
) -> None:
    """Make an ordinary run of one real game, with the people's answers in place of the agents'."""
    from careb.engine.session import Session
    from careb.llm.budget import Limits
    from careb.runs.jobs import free_path
    from careb.runs.run import run_job
    from careb.validation.trials import game_job

    with quietly():
        job = game_job(scenario, people, typed(game), settings(set_), seed)
        result = run_job(job, out or free_path(job, continuing=True), Session(Limits()), progress=True)
    reports.run(result, json, detail="headline")
