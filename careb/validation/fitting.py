"""`fit`, which estimates the settings of a scenario's rules from real games, and tests them on games it did not see."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from careb.core.errors import CarebError, InputError, reported, unknown
from careb.core.fitted import read_settings
from careb.core.records import Record
from careb.core.seeds import seed_for
from careb.core.version import __version__
from careb.formatting.text import count, quoted
from careb.runs.catalogue import all_answerers
from careb.runs.jobs import ScenarioSource, checked_seed, recorded_job, source_scenario
from careb.runs.progress import Progress
from careb.runs.run import Run, catalogue_of
from careb.scenario.answerers import on_rules
from careb.scenario.definition import Scenario, place_of, value_of
from careb.scenario.description import describe, identity
from careb.scenario.fitted import fitted_settings, key_of
from careb.scenario.shipped import run_path
from careb.store.format import step_name
from careb.store.writer import write_whole
from careb.tables.cells import folded
from careb.validation.games import Decision, play_through
from careb.validation.moves import Scores, StepScore, scored_moves, step_scores
from careb.validation.play import Design, Game, Place, fingerprint, read_play
from careb.validation.request import as_names
from careb.validation.search import SAMPLES, ByReplay, OnRecords, Search, moved, record, with_values
from careb.validation.workers import agent_rounds, check_workers, in_processes, workers_for

RunSource = Run | str | Path
FOLDS = 5
MANY_DESIGNS = 10
"""From this many on, whole designs are held out."""
MAX_BY_REPLAY = 12
_PROBED_AGENT_ROUNDS = 1_000


class HeldOut(Record):
    """The error on games that a fit did not see."""

    by: str
    method: str
    moves: dict[str, StepScore]


class Fit(Record):
    """What `fit` found, as a dict with typed keys. It is what the file holds, and what `--json` prints.

    Attributes:
        scenario: The scenario's name.
        world: The name of its world's class. No other world takes these settings.
        data: The name of the folder of play, or of whoever played the runs.
        fitted_to: The same at more length, to follow "The rules were fitted to".
        games: A fingerprint of each game, by which `validate` tells whether the fit has seen it.
        without: The modules that were off.
        settings: The value of each setting that may be fitted.
        not_estimated: Those that were held, or that make no difference in these games.
        held_out: The `method`, and by step the scores of the next `moves` in games that were left out, as `validate`
            gives them. The settings themselves come from all the games.
        seed: What fixed the folds and the draws.
        careb: The release.
    """

    scenario: str
    world: str
    data: str
    fitted_to: str
    games: str
    without: list[str]
    settings: dict[str, float]
    not_estimated: list[str]
    held_out: HeldOut
    seed: int
    careb: str


def fit(
    scenario: ScenarioSource,
    people: str | Path | None = None,
    *,
    runs: RunSource | Iterable[RunSource] | None = None,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    without: str | Iterable[str] = (),
    only: str | Iterable[str] = (),
    credit: str = "",
    seed: int = 1,
    workers: int | None = None,
    progress: bool = True,
) -> Fit:
    """Estimate the settings that a scenario's world and modules declare with `fitted`. No model is called.

    Args:
        scenario: A `Scenario`, a built-in name, or a Python file.
        people: A folder of human play.
        runs: In place of people: runs, run files, or folders of them. Where a model played, only its answers count.
        out: The JSON file to write, which `scenario.set(settings=FILE)` and `--settings` load.
        set: Settings for every game, as `Scenario.set` takes them. A fitted setting that is named here is held.
        without: Modules to switch off.
        only: The settings to estimate. The others keep the values that the scenario has.
        credit: Whose games they are. Every run with these settings repeats it.
        seed: Fixes which games are held out, and what the modules draw.
        workers: Processes for going through the games. By default a large job takes every core.
        progress: Whether to show progress on standard error.

    Example:
        >>> played = [careb.run("dilemma", seed=seed, progress=False) for seed in range(10)]
        >>> found = careb.fit("dilemma", runs=played, only="after_cooperation", progress=False)
        >>> round(found.settings["after_cooperation"], 1)  # The rules that played have 0.9.
        0.9
    """
    if out is not None:
        _check_out(Path(out))
    fitter = Fitter(scenario, people, runs, set or {}, as_names(without), as_names(only), checked_seed(seed))
    try:
        found = fitter.result(fitter.search(workers, progress), credit, progress)
    except CarebError:
        raise
    except Exception as error:  # It came through the user's formula.
        raise reported(error) from error
    if out is not None:
        try:
            write_whole(Path(out), json.dumps(found, indent=2, ensure_ascii=False).encode() + b"\n")
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    return found


def _check_out(path: Path) -> None:
    """Before the work. An earlier fit is replaced, and nothing else is."""
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not read_settings(path)["fitted_to"]:
            raise InputError
    except InputError:
        raise InputError(f"{path} is no earlier fit, and is left as it is. Choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None


class Fitter:
    """Reads the games, and settles which settings are to be estimated."""

    def __init__(
        self,
        source: ScenarioSource,
        people: str | Path | None,
        runs: RunSource | Iterable[RunSource] | None,
        changes: Mapping[str, Any],
        without: Sequence[str],
        only: Sequence[str],
        seed: int,
    ) -> None:
        if (people is None) == (runs is None):
            raise InputError("Give either a folder of play, as --people DIR, or runs, as --runs PATH.")
        if people is not None:
            play = read_play(people, source, changes, without)
            self.games, self.data = [game for game in play.games if game.moves], play.name
            self.described = f"the moves of {count(len(self.games), 'game')} in the data set {quoted(play.name)}"
        elif runs is not None:
            self.games, self.data = _games_of(_open_runs(runs), source, changes, without)
            self.described = f"the moves of {self.data} in {count(len(self.games), 'run')}"
        if len(self.games) < 2:
            raise InputError(
                f"There {'is 1 game' if self.games else 'are no games'} with moves. A fit needs at least 2, so as to "
                "test on one that it did not see."
            )
        self.seed, self.scenario = seed, self.games[0].design.scenario
        self.declared = fitted_settings(self.scenario.world, self.scenario.modules)
        if not self.declared:
            raise InputError(
                f"Nothing in {self.scenario.name} may be fitted. Declare a setting of its world or of a module, as in "
                "`greed: float = careb.fitted(0.5, 0, 1)`."
            )
        held = {self._name(key) for key in changes}
        for name in only:
            if self._name(key_of(name)) not in self.declared:
                raise unknown("fitted setting", name, self.declared)
            if name in held:
                raise InputError(f"{name} is both set and to be estimated. Keep one.")
        wanted = {self._name(key_of(name)) for name in only} or self.declared.keys()
        self.free = {name: one for name, one in self.declared.items() if name in wanted and name not in held}
        self.is_partial = bool(self.declared.keys() - self.free.keys() - held)
        earlier = (self.scenario.fitted or {}) if self.is_partial else {}
        self.seen_before = {*earlier.get("games", "").split()}
        """The fingerprints of the games to which the settings that are kept were fitted."""
        # Never from an earlier fit's values, which may have seen the games that are held out here.
        self.start = {name: float(value_of(self.scenario, key_of(name))) for name in self.declared}
        self.start |= {name: float(one.start) for name, one in self.free.items()}
        for design in {id(game.design): game.design for game in self.games}.values():
            self._refuse_varied(design)
            design.scenario = with_values(on_rules(design.scenario), self.start)

    def _name(self, key: str) -> str:
        """The name that the setting with this key has in a file."""
        part, field = place_of(self.scenario, key)
        return field if part == "world" else f"{part}.{field}"

    def _refuse_varied(self, design: Design) -> None:
        keys = [*design.settings, *(key for change in design.scenario.schedule for key in change.values)]
        for name in map(self._name, keys):
            if name in self.declared or name == "templates.settings":
                raise InputError(
                    f"The designs or the schedule set {name.removeprefix('templates.')}, and a fit gives each fitted "
                    "setting one value throughout. Take it out there."
                )

    def search(self, workers: int | None, progress: bool) -> Search:
        """The quick search where the settings act through formulas alone, and otherwise the one that takes any rule."""
        check_workers(workers)
        search: Search
        if self._act_through_formulas():
            workers = workers or workers_for(game.design.scenario for game in self.games)
            tasks = [partial(record, game, game.design.scenario, self.seed) for game in self.games]
            with Progress("Going through the games", len(tasks), "game", progress) as bar:
                recorded = in_processes(tasks, workers, bar)
            search = OnRecords(recorded, self.free, self.start)
        elif len(self.free) > MAX_BY_REPLAY:
            raise InputError(
                f"Some of these settings act outside a Formula, so every game is played again at each step. That can "
                f"estimate {MAX_BY_REPLAY} settings, and there are {len(self.free)}. Choose some with --only."
            )
        else:
            search = ByReplay(self.games, self.free, self.start, self.seed)
        if not search.informed:
            raise InputError(
                "No setting that is to be estimated makes any difference to a number or a choice that was given in "
                "these games. Check that a rule reads one, and that its module is on."
            )
        return search

    def _act_through_formulas(self) -> bool:
        """Whether, in a sample of the games, other settings change no cue and no answer that is not a formula's."""
        other = {name: moved(one, self.start[name]) for name, one in self.free.items()}
        probed = 0
        for game in sorted(self.games, key=lambda game: seed_for("probe", game.name)):
            scenarios = game.design.scenario, with_values(game.design.scenario, other)
            if _beside_formulas(game, scenarios[0], self.seed) != _beside_formulas(game, scenarios[1], self.seed):
                return False
            if (probed := probed + agent_rounds(scenarios[:1])) >= _PROBED_AGENT_ROUNDS:
                break
        return True

    def _folds(self) -> tuple[str, list[list[str]]]:
        """What is held out, and the games of each fold."""
        by = "design" if len({game.design.name for game in self.games}) >= MANY_DESIGNS else "game"
        units = {game.name: game.design.name if by == "design" else game.name for game in self.games}
        order = sorted({*units.values()}, key=lambda unit: seed_for(self.seed, "fold", unit))
        fold = {unit: place % FOLDS for place, unit in enumerate(order)}
        return by, [[game for game in units if fold[units[game]] == one] for one in range(min(FOLDS, len(order)))]

    def result(self, search: Search, credit: str, progress: bool) -> Fit:
        names, (by, folds) = [game.name for game in self.games], self._folds()
        method = f"{len(folds)}-fold cross-validation over {by}s"
        if isinstance(search, ByReplay):  # Each of its searches is slow.
            folds, method = folds[:1], f"a test on the {count(len(folds[0]), 'game')} that a first fit left out"
        marks = [fingerprint(game) for game in self.games]
        if seen := sum(mark in self.seen_before for mark in marks):
            method += f", but the other settings were fitted to {seen:,} of these games"
            method += ", so this is no test on unseen games"
        scores: dict[str, Scores] = {}
        with Progress("Searching", 10 * (len(folds) + 1), "step", progress) as bar:

            def tick(number: int) -> Callable[[float], None]:
                return lambda share: bar.update(int(10 * (number + share)))

            for number, fold in enumerate(folds):
                # Where a search ends depends on where it began, and the other folds' results have seen this one.
                values = search.best({*names} - {*fold}, self.start, tick(number))
                scores |= search.scores(values, fold)
            values = search.best(names, values, tick(len(folds)))  # It holds nothing out, and so may save steps.
        return Fit(
            scenario=self.scenario.name,
            world=type(self.scenario.world).__name__,
            data=self.data + f" without {' and '.join(self.scenario.off)}" * bool(self.scenario.off),
            fitted_to=self._fitted_to(search.informed, credit),
            games=" ".join(sorted({*marks, *self.seen_before})),
            without=list(self.scenario.off),
            settings={name: self._rounded(name, value, search) for name, value in values.items()},
            not_estimated=[name for name in self.declared if name not in search.informed],
            held_out=HeldOut(by=by, method=method, moves=step_scores(scored_moves(search.moves, scores))),
            seed=self.seed,
            careb=__version__,
        )

    def _rounded(self, name: str, value: float, search: Search) -> float:
        bounds = self.declared[name]
        return float(np.clip(float(f"{value:.4g}"), bounds.low, bounds.high)) if name in search.informed else value

    def _fitted_to(self, estimated: Sequence[str], credit: str) -> str:
        words = self.described + f" ({credit.strip()})" * bool(credit.strip())
        if self.scenario.off:
            words += f", without {' and '.join(self.scenario.off)}"
        if self.is_partial:
            words += f", for {', '.join(estimated)} alone"
            if earlier := self.scenario.fitted:
                words += f", and otherwise to {earlier['fitted_to']}"
        return words


def _beside_formulas(game: Game, scenario: Scenario, seed: int) -> list[Any]:
    """All that bears on the scores of one game, apart from what formulas make of their settings."""
    found: list[Any] = []

    def note(decision: Decision) -> None:
        formulas = decision.formulas() if decision.fields else {}
        for formula in formulas.values():
            found.append(
                (formula.chance.__name__, formula.values, [np.ravel(c).tolist() for c in formula.cues.values()])
            )
        if plain := [field.name for field in decision.fields if field.name not in formulas]:
            found.append([[forecast[name] for name in plain] for forecast in decision.forecasts(SAMPLES)])

    play_through(game, note, scenario, seed)
    return found


def _open_runs(given: RunSource | Iterable[RunSource]) -> list[Run]:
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


def _games_of(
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
