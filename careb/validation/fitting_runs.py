"""Stored runs as games to fit to, so that rules can be brought near a model as they are brought near people."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.core.seeds import seed_for
from careb.runs.catalogue import all_answerers
from careb.runs.jobs import ScenarioSource, recorded_job, source_scenario
from careb.runs.run import Run, catalogue_of
from careb.scenario.answerers import on_rules
from careb.scenario.description import describe, identity
from careb.scenario.shipped import run_path
from careb.store.format import step_name
from careb.tables.cells import folded
from careb.validation.play import Design, Game, Place

RunSource = Run | str | Path


def open_runs(given: RunSource | Iterable[RunSource]) -> list[Run]:
    """A folder stands for every run file in it, as a study's does."""
    runs = []
    for source in [given] if isinstance(given, Run | str | Path) else given:
        if isinstance(source, Run):
            runs.append(source)
        elif not (path := run_path(source)).is_dir():
            runs.append(Run(path))
        elif files := sorted(path.rglob("*.careb")):
            runs += map(Run, files)
        else:
            raise InputError(f"{path} holds no run file. For a folder of human play, give it as the people.")
    return runs


def games_of(
    runs: Sequence[Run], source: ScenarioSource, settings: Mapping[str, Any], without: Sequence[str]
) -> tuple[list[Game], str]:
    """Each run keeps its own settings and seed, and `source` brings the code. It also gives who played, in words."""
    games, players, seen = [], dict[str, None](), set()
    for number, run in enumerate(runs, 1):
        tables, name = catalogue_of(run).tables, str(run.path or f"run {number}")
        if tables.meta.status != "complete" or len(tables.meta.stages) > 1:
            raise InputError(f"{name} is unfinished, or a fork that shares another run's rounds. Leave it out.")
        played = recorded_job(tables, source).stages[1]
        if (world := type(played.world).__name__) != type(source_scenario(tables, source).world).__name__:
            raise InputError(f"{name} is a run of another world, {world}. Leave it out, or fit its own scenario.")
        scenario = on_rules(played).replace(interventions=()).set(settings).without(*without)
        design = Design(str(seed_for(identity(describe(scenario)))), {}, scenario)
        game = Game(name, design, name, {}, seed=tables.meta.seed)

        modules = {module.name for module in played.modules}
        steps = (row for row in tables.file.select("steps") if row.output != "null")
        # Where a step came round again in one pass, the world got the last answer.
        answers = {(row.round, row.batch, row.agent, step_name(row.step)): row for row in steps}
        answers = {key: row for key, row in answers.items() if key[-1] not in modules}
        # Beside a model, a rule or a fallback only stands in.
        wanted = {"model"} & {row.mode for row in answers.values()} or {"rules", "random", "scripted", "person"}
        turns: Counter[tuple[int, str, str]] = Counter()
        for (round_, _, agent, step), row in answers.items():
            turns[key := (round_, agent, folded(step))] += 1
            game.answers[place := Place(*key, turns[key])] = tables.file.parse(row.output)
            if row.mode not in wanted:
                game.uncounted.add(place)
        if (mark := seed_for(design.name, game.seed, game.answers)) in seen:
            raise InputError(f"{name} is the same run as an earlier one, so no test would be fair. Leave it out.")
        seen.add(mark)
        games.append(game)
        players |= dict.fromkeys(all_answerers(tables))
    return games, " and ".join(players)
