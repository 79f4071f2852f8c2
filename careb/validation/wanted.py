"""Matches the columns of a folder of play with the world's own metrics and measures."""

from collections.abc import Mapping

from careb.core.errors import InputError, unknown
from careb.metrics.tables import numeric
from careb.scenario.definition import Scenario
from careb.tables.cells import folded
from careb.validation.play import Play
from careb.validation.request import Request
from careb.validation.trials import Wanted, on_trial, stand_in

_FURTHER_TRIALS = 4


def wanted_of(play: Play, request: Request, scenarios: Mapping[str, Scenario]) -> tuple[list[str], Wanted]:
    """The metrics to compare, and all that must be kept of a game. Only a run shows what a world measures."""
    named = {*play.metrics, *map(folded, request.metrics)}
    metrics: dict[str, str] = {}
    measures: dict[str, str] = {}
    headline: list[str] = []
    for design in _designs_to_try(play, list(scenarios)):
        trial = on_trial(stand_in(scenarios.get(design, play.designs[design].scenario)), 1)
        for _, family in trial.families():
            headline = headline or [name for name in family if family[name].headline]
            metrics = {folded(name): name for name in family} | metrics
            if named <= metrics.keys():  # The later families are slow.
                break
        measures |= {folded(name): name for name in numeric(trial.timeline())}
        if named <= metrics.keys() and play.measures.keys() <= measures.keys():
            break
    for kind, columns, known in (("metric", play.metrics, metrics), ("measure", play.measures, measures)):
        if strange := [column for column in columns if column not in known]:
            problem = unknown(kind, strange[0], known.values())
            raise InputError(f"{columns[strange[0]]}, the header: {problem} Rename or remove the column.")
    if strange := [name for name in request.metrics if folded(name) not in metrics]:
        raise unknown("metric", strange[0], metrics.values())
    compared = [metrics[name] for name in dict.fromkeys(map(folded, request.metrics or play.metrics))] or headline
    if strange := [name for name in request.margins if name not in compared]:
        raise unknown("metric for a margin:", strange[0], compared)

    stated = play.measures or play.metrics.keys() & map(folded, compared)
    if not (stated or any(game.moves for game in play.games)):
        raise InputError(
            f"{play.name} has no moves, and no value of {' or '.join(compared)}, so there is nothing to compare. "
            "Add such a column to games.csv, or the tables of the answers."
        )
    by_round = [name for name in dict.fromkeys([*play.measures, *map(folded, compared)]) if name in measures]
    state = folded(next(iter(scenarios.values())).world.state or "")
    by_round = by_round or [name for name in [state, *measures] if name in measures][:1]
    kept = dict.fromkeys([*compared, *(metrics[name] for name in play.metrics)])
    return compared, Wanted(list(kept), [measures[name] for name in by_round])


def _designs_to_try(play: Play, chosen: list[str]) -> list[str]:
    """A metric may be there in some designs alone, so each column is looked for in a design where it has a value."""
    first: dict[str, str] = {}
    for game in play.games:
        for column in [*game.metrics, *(column for row in game.rounds.values() for column in row)]:
            first.setdefault(column, game.design.name)
    return list(dict.fromkeys([chosen[0], *first.values(), *chosen[1 : 1 + _FURTHER_TRIALS]]))
