"""`validate`, which sets a scenario's agents beside people, and `import_game`, which makes a run of a real game."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import fsum
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, Unpack

import pandas as pd

from careb.core.errors import InputError, Paused
from careb.core.fitted import fitted_in_words
from careb.core.version import __version__
from careb.engine.estimate import Counter, Estimate
from careb.engine.session import Session
from careb.formatting.text import count, quoted
from careb.llm.budget import LimitArguments, Limits
from careb.runs.asking.inquiry import refuse_fallback
from careb.runs.catalogue import answerers
from careb.runs.jobs import ScenarioSource, new_job
from careb.runs.model_options import NO_OVERRIDE, ModelOverride
from careb.runs.progress import Progress
from careb.runs.run import Run, run_job, session_with
from careb.scenario.answerers import models_of
from careb.scenario.definition import Scenario
from careb.scenario.description import describe
from careb.tables.cells import folded
from careb.validation import folder, trials
from careb.validation.free_play import Outcome, Outcomes, Sides, courses, error_saved
from careb.validation.moves import Scores, gains, scored_moves, step_scores
from careb.validation.play import Game, Place, Play, fingerprint, label, read_play, reference_play
from careb.validation.request import Request, as_names
from careb.validation.results import Added, Calls, Disagreement, People, Validation
from careb.validation.trials import Journals, Seen, Wanted
from careb.validation.wanted import wanted_of
from careb.validation.workers import check_workers, in_processes, in_threads, workers_for

T = TypeVar("T")


def validate(
    scenario: ScenarioSource,
    people: str | Path | None = None,
    *,
    out: str | Path | None = None,
    settings: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    without: str | Iterable[str] = (),
    only: Literal["moves", "play"] | None = None,
    designs: int | Sequence[str] | None = None,
    games: int | None = None,
    players: int | None = None,
    decisions: int | None = None,
    steps: str | Sequence[str] = (),
    samples: int | None = None,
    seeds: int | None = None,
    metrics: str | Sequence[str] = (),
    margins: Mapping[str, float] | None = None,
    seed: int = 1,
    model: Any = None,
    base_url: str | None = None,
    workers: int | None = None,
    progress: bool = True,
    **limits: Unpack[LimitArguments],
) -> Validation:
    """Score a scenario's agents on real people's next moves, and compare their free play with the people's.

    On a model, the same call continues a validation that stopped early, and pays for no reply twice.

    Args:
        scenario: A `Scenario`, a built-in name, or a Python file.
        people: A folder of human play. Without one, the world's own `reference` is used.
        out: A folder for the tables, the figures, the summary and any journals.
        settings: A file that `fit` wrote, or the name of one of the world's populations.
        set: Settings for every design, as `Scenario.set` takes them.
        without: Modules to switch off. The tests are then also made with them, to say what they add.
        only: "moves" or "play", to make one of the two tests.
        designs: The names of the designs to use, or how many to draw. A model plays at most 4 by default.
        games: How many games to draw, for scoring moves.
        players: How many people to draw from those games. A model reflects for those who are scored, and no others.
        decisions: How many of their decisions to draw. On a model it is 100, unless one of these three is given.
        steps: The steps whose moves are scored. By default it is all.
        samples: How often each decision is asked: by default 4 times of a model, and 10 of a rule that draws.
        seeds: How often agents play each design: by default 3 times on a model, and from 2 to 30 on rules.
        metrics: Those to compare. By default they are the columns of games.csv, or else the world's headline metrics.
        margins: By metric, the largest difference that counts as none. Without it no result is "equivalent".
        seed: Fixes the samples and every other draw.
        model: Who answers in place of the scenario's choice, as for `run`.
        base_url: The address of a local or compatible server.
        workers: Processes for work on rules. By default a large job takes every core.
        progress: Whether to show progress on standard error.
        **limits: Such as `max_cost`, as for `run`.

    Example:
        >>> found = careb.validate("public-goods", seeds=2, progress=False)
        >>> [(row.design, round(row.people, 2)) for row in found.play]
        [('plain', 0.43), ('punish', 0.64)]
    """
    request = Request(
        people=None if people is None else str(people),
        changes=dict(set or {}) | ({} if settings is None else {"settings": str(settings)}),
        without=as_names(without),
        only=only,
        designs=as_names(designs) if isinstance(designs, Sequence) else designs,
        games=games,
        players=players,
        decisions=decisions,
        steps=as_names(steps),
        samples=samples,
        seeds=seeds,
        metrics=as_names(metrics),
        margins=dict(margins or {}),
        seed=seed,
    )
    validator = Validator(scenario, request, ModelOverride(model, base_url), session_with(limits), out)
    return validator.run(workers, progress)


def import_game(
    scenario: ScenarioSource,
    people: str | Path,
    game: str | int,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 1,
    progress: bool = True,
) -> Run:
    """One real game as an ordinary run, in which people give every answer and the modules reflect on rules.

    Args:
        scenario: A `Scenario`, a built-in name, or a Python file.
        people: A folder of human play.
        game: Its name in games.csv.
        out: The run file. Without one, the run stays in memory.
        set: Further settings, as `Scenario.set` takes them.
        seed: Fixes what the world and the modules draw, as it does for `validate`.
        progress: Whether to show progress on standard error.
    """
    return run_job(trials.game_job(scenario, people, label(game), set, seed), out, Session(Limits()), progress)


class _Tested(NamedTuple):
    """What both tests gave for one mind."""

    moves: pd.DataFrame
    play: Outcomes


class Validator:
    """Everything is read and checked as it is made, so that a fault in the tables costs no call."""

    def __init__(
        self,
        source: ScenarioSource,
        request: Request,
        override: ModelOverride,
        session: Session,
        out: str | Path | None,
    ) -> None:
        self.source, self.override, self.session = source, override, session
        self.play = play = (
            reference_play(source, request.changes)
            if request.people is None
            else read_play(request.people, source, request.changes)
        )
        chosen = request.chosen_designs(play)
        self.first = new_job(play.designs[chosen[0]].scenario, request.seed, override).stages[1]
        self.whole = {name: override.apply(play.designs[name].scenario) for name in chosen}
        self.tested = {name: one.without(*request.without) for name, one in self.whole.items()}
        self.without = [name for name in self.tested[chosen[0]].off if name not in self.first.off]
        if request.without and not self.without:
            raise InputError(f"{request.without[0]} is off in the scenario already. Leave it out of without.")
        self.on_model = any(map(models_of, self.whole.values()))
        self.to_play = request.designs_to_play(chosen, self.on_model)
        self.scores_moves = request.only != "play" and any(g.moves and g.design.name in self.whole for g in play.games)
        if not self.scores_moves and request.only != "play":
            request.refuse_idle("moves", "none of those games has its moves")
            if request.only:
                raise InputError(f"No game of {play.name} in those designs has its moves. Validate free play instead.")
        self.request = request.with_defaults([self.whole[name] for name in chosen], self.on_model, self.scores_moves)
        if self.on_model:
            refuse_fallback(session.limits)
        self.compared, self.wanted = wanted_of(play, self.request, self.whole)
        self.out = folder.default_path(self._identity()) if out is None and self.on_model else out and Path(out)
        self._workers: int | None = None
        self._progress = False
        self._journals: Journals | None = None

    def run(self, workers: int | None = None, progress: bool = True) -> Validation:
        """Make the tests, and write the results if there is a folder for them."""
        if self.out:
            folder.claim(self.out, self._identity())
        found, moves = self.results(workers, progress)
        if self.out:
            folder.write(self.out, found, moves, self._identity())
        return found

    def results(self, workers: int | None = None, progress: bool = True) -> tuple[Validation, pd.DataFrame]:
        """The record, and a row for each scored move."""
        try:
            seen, minds = self._test(workers, progress, None)
        except KeyboardInterrupt as interrupt:
            raise Paused("Interrupted.") from interrupt
        return self._record(seen, *minds), minds[0].moves

    def estimate(self, counter: Counter, workers: int | None = None, progress: bool = True) -> Estimate:
        """The calls that are not in the journals yet."""
        counter.workers = self.session.limits.concurrency  # So many games go on at once.
        if self.on_model:
            self._test(workers, progress, counter)
        return counter.estimate()

    def _identity(self) -> dict[str, Any]:
        """Results of other sizes may replace these, and any others need a folder of their own."""
        return {
            "scenario": self.first.name,
            "people": self.play.name,
            "models": answerers(describe(self.first)),
            "set": folder.storable(self.request.changes),
            "without": self.without,
        }

    def _test(
        self, workers: int | None, progress: bool, counter: Counter | None
    ) -> tuple[dict[str, Seen], list[_Tested]]:
        check_workers(workers)
        request, self._workers, self._progress = self.request, workers, progress
        if self.on_model and self.out:
            self._journals = Journals(self.out / "journal", self.session, counter)
        # Where every move is scored on rules, the pass that checks a game does that too.
        sampled = request.games or request.players or request.decisions or request.steps
        at_once = self.tested if self.scores_moves and not (sampled or self.on_model) else {}
        games = [game for game in self.play.games if game.moves]
        look = partial(trials.look_at, wanted=self.wanted, samples=request.samples or 0, seed=request.seed)
        tasks = [partial(look, game, at_once.get(game.design.name)) for game in games]
        looked = self._on_rules("Going through the games", tasks, [game.design.scenario for game in games])
        seen = {game.name: one for game, one in zip(games, looked, strict=True)}

        moves = {name: one.moves for name, one in seen.items()}
        eligible = {game.name: moves[game.name] for game in games if game.design.name in self.whole}
        places = request.chosen_decisions(eligible) if self.scores_moves else {}
        minds = []
        for mind in [self.tested, self.whole] if self.without else [self.tested]:
            scores = {name: one.scores for name, one in seen.items()} if mind is at_once else self._score(mind, places)
            minds.append(_Tested(scored_moves(moves, scores), self._free_play(mind)))
        return seen, minds

    def _score(self, mind: Mapping[str, Scenario], places: Mapping[str, set[Place]]) -> dict[str, Scores]:
        games = [game for game in self.play.games if game.name in places]
        score = self._journals.score if self._journals else trials.score_on_rules
        samples, seed = self.request.samples or 0, self.request.seed
        tasks = [partial(score, game, mind[game.design.name], places[game.name], samples, seed) for game in games]
        done = self._work("Scoring moves", tasks, [game.design.scenario for game in games])
        return {game.name: scores for game, scores in zip(games, done, strict=True)}

    def _free_play(self, mind: Mapping[str, Scenario]) -> dict[str, list[Outcome]]:
        runs = [(name, number) for number in range(self.request.seeds or 0) for name in self.to_play]
        play = self._journals.play if self._journals else trials.play_on_rules
        tasks = [partial(play, name, mind[name], (self.request.seed, number), self.wanted) for name, number in runs]
        found: dict[str, list[Outcome]] = {name: [] for name in self.to_play}
        for (name, _), outcome in zip(runs, self._work("Free play", tasks, [mind[n] for n, _ in runs]), strict=True):
            found[name].append(outcome)
        return found

    def _work(self, title: str, tasks: Sequence[Callable[[], T]], sizes: Sequence[Scenario]) -> list[T]:
        if self._journals is None:
            return self._on_rules(title, tasks, sizes)
        with Progress(title, len(tasks), "game", self._progress) as bar:
            self.session.note = bar.note
            return in_processes(tasks, 1, bar) if self._journals.counter else in_threads(tasks, self.session, bar)

    def _on_rules(self, title: str, tasks: Sequence[Callable[[], T]], sizes: Sequence[Scenario]) -> list[T]:
        with Progress(title, len(tasks), "game", self._progress) as bar:
            return in_processes(tasks, self._workers or workers_for(sizes), bar)

    def _record(self, seen: Mapping[str, Seen], tested: _Tested, whole: _Tested | None = None) -> Validation:
        play, request = self.play, self.request
        people = people_outcomes(play, seen, self.wanted)
        sides = [Sides(metric, people, tested.play) for metric in self.compared]
        columns = dict.fromkeys(key for design in play.designs.values() for key in design.settings)
        settings = {name: {key: design.level(key) for key in columns} for name, design in play.designs.items()}
        moves = step_scores(tested.moves)
        calls = [call for call in self._journals.calls.values() if call.status != "error"] if self._journals else []
        costs = [call.cost for call in calls if call.cost is not None]
        return Validation(
            scenario=self.first.name,
            people=People(
                name=play.name,
                credit=play.credit,
                designs=len({game.design.name for game in play.games}),
                games=len(play.games),
                games_with_moves=len(seen),
            ),
            models=self._identity()["models"],
            without=self.without,
            fitted=fitted_note(self.first, [game for game in play.games if game.design.name in self.whole]),
            moves=moves,
            play=[row for one in sides for row in one.comparisons(request.margins.get(one.metric))],
            errors=[one.error() for one in sides if one.shared],
            effects=[effect for one in sides for effect in one.effects(settings)],
            course=list(courses(self.wanted.measures, people, tested.play)),
            added=[] if whole is None else _added(tested, whole, sides, people),
            disagreements=disagreements(play, seen),
            notes=self._notes(seen, people, bool(moves)),
            calls=Calls(
                total=len(calls),
                unusable=sum(call.status == "invalid" for call in calls),
                cost=fsum(costs) if len(costs) == len(calls) else None,
            ),
            request=folder.stored_request(
                request, self.source, None if self.override == NO_OVERRIDE else self.first.model
            ),
            careb=__version__,
        )

    def _notes(self, seen: Mapping[str, Seen], people: Outcomes, scored: bool) -> list[str]:
        notes = []
        if idle := [name for name, games in people.items() if not games]:
            which = f"{len(idle):,} designs, such as {quoted(idle[0])}" if idle[1:] else f"the design {quoted(idle[0])}"
            notes.append(f"Nobody played {which}, so nothing is compared there.")
        if self.to_play and len(self.to_play) < len(self.whole):
            notes.append(f"The model played {len(self.to_play)} of the {len(self.whole):,} designs, drawn at random.")
        if self.scores_moves and not scored:
            notes.append("No answer is a number or a choice, so no move was scored.")
        elif unscored := sorted({name for one in seen.values() for name in one.unscored} if scored else ()):
            notes.append(f"These are neither numbers nor choices, and were not scored: {', '.join(unscored)}.")
        return notes


def people_outcomes(play: Play, seen: Mapping[str, Seen], wanted: Wanted) -> Outcomes:
    """What the tables state of a game comes before what its moves give."""
    found: dict[str, list[Outcome]] = {name: [] for name in play.designs}
    for game in play.games:
        metrics, course = seen[game.name].outcome if game.name in seen else Outcome({}, {})
        stated = {name: game.metrics[folded(name)] for name in wanted.metrics if folded(name) in game.metrics}
        for name in wanted.measures:
            if by_round := {number: row[folded(name)] for number, row in game.rounds.items() if folded(name) in row}:
                course = course | {name: by_round}
        found[game.design.name].append(Outcome(metrics | stated, course))
    return found


def fitted_note(scenario: Scenario, games: Iterable[Game]) -> str:
    """To what its rules were fitted, and how many of these games the fit has seen."""
    described, games = describe(scenario), [game for game in games if game.moves]
    words = fitted_in_words(described) if "rules" in answerers(described) else ""
    if not (words and games and (known := set(described["fitted"].get("games", "").split()))):
        return words
    if seen := sum(fingerprint(game) in known for game in games):
        share = f"{seen:,} of the {count(len(games), 'game')} with moves here"
        return f"{words} The fit saw {share}, so this is no test on unseen games."
    return f"{words} None of the games here has the moves of one that the fit saw."


def _added(tested: _Tested, whole: _Tested, sides: Sequence[Sides], people: Outcomes) -> list[Added]:
    without, with_them = step_scores(tested.moves), step_scores(whole.moves)
    rows = [
        ("moves", s, with_them[s].score, without[s].score, *gain)
        for s, gain in gains(tested.moves, whole.moves).items()
    ]
    for one in sides:
        if one.shared and (other := Sides(one.metric, people, whole.play)).shared:
            rows.append(("play", one.metric, other.error().rmse, one.error().rmse, *error_saved(one, other)))
    return [Added(**dict(zip(Added.__annotations__, row, strict=True))) for row in rows]  # type: ignore[arg-type]


def disagreements(play: Play, seen: Mapping[str, Seen]) -> list[Disagreement]:
    """Beyond the column's own rounding, a thousandth of its largest value, and whatever the world allows for."""
    found = []
    for column in play.metrics:
        values = [game.metrics[column] for game in play.games if column in game.metrics]
        decimals = next((n for n in range(9) if all(round(value, n) == value for value in values)), 9)
        slack = 0.5 * 10**-decimals + max(map(abs, values), default=0) / 1000
        for game in (game for game in play.games if game.name in seen and column in game.metrics):
            stated, rounding = game.metrics[column], game.design.scenario.world.measure_rounding()
            for metric, computed in seen[game.name].outcome.metrics.items():
                if folded(metric) == column and abs(computed - stated) > slack + rounding.get(metric, 0):
                    found.append(Disagreement(game=game.name, metric=metric, stated=stated, computed=computed))
    return found


def replay_validation(path: Path, scenario: ScenarioSource | None, progress: bool = True) -> Validation:
    """Make a stored validation again from its journals, with no call, and raise if any result differs."""
    stored, request, source, model = folder.stored(path, scenario)
    validator = Validator(source, request, ModelOverride(model), Session(Limits(max_calls=0)), path)
    if lacking := validator.estimate(Counter(), progress=progress).calls:
        raise InputError(
            f"{path} does not replay, since its journals lack {count(lacking, 'answer')}. "
            "Restore them, the scenario and the people's tables as they were."
        )
    folder.confirm(stored, validator.results(progress=progress)[0])
    return stored
