"""A study's reference: real people's games, and which of its arms play the same designs."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.errors import InputError
from careb.runs.progress import Progress
from careb.scenario.answerers import models_of
from careb.scenario.definition import Scenario, place_of
from careb.scenario.description import describe, identity
from careb.stats.groups import Interval
from careb.stats.paired import ALPHA
from careb.studies.arms import arm_differences
from careb.studies.folder import Match, MoveRow, Reference
from careb.validation.moves import gains, scored_moves, step_scores
from careb.validation.play import Design, Game, read_play, reference_play, with_settings
from careb.validation.request import SAMPLES_ON_RULES, Request
from careb.validation.results import disagreement_note
from careb.validation.trials import Seen, Wanted, look_at
from careb.validation.validate import disagreements, fitted_note, people_outcomes
from careb.validation.wanted import wanted_of
from careb.validation.workers import in_processes

Cells = Mapping[tuple[str, tuple[str, ...]], Scenario]
"""By arm and block. The baseline's come first."""
_SEED = 1


class HumanPlay:
    """The people's games, read and checked. With no `folder` they are the world's own reference."""

    def __init__(self, folder: Path | None, cells: Cells, metrics: Sequence[str], progress: bool) -> None:
        self.cells, self.metrics, self.progress = cells, metrics, progress
        self.base = base = next(iter(cells.values()))
        self.play = play = read_play(folder, base) if folder else reference_play(base, {})
        designs = {game.design.name: game.design for game in play.games}
        _, stated = wanted_of(play, Request(), {name: design.scenario for name, design in designs.items()})
        self.wanted = Wanted(list(dict.fromkeys([*metrics, *stated.metrics])))
        self.matches = [
            Match(arm=arm, block=block, design=name)
            for (arm, block), cell in cells.items()
            for name, design in designs.items()
            if _plays(cell, design)
        ]
        self.seen = self._look_at(play.games, None, self.wanted, "Going through the games")

    def unmatched(self) -> InputError:
        base = describe(self.base)
        gaps = {name: arm_differences(describe(one.scenario), base) for name, one in self.play.designs.items()}
        nearest = min(gaps, key=lambda name: len(gaps[name]))
        return InputError(
            f"No arm has the settings of a design in {self.play.name}, so none can be set beside those people. "
            f"Give an arm those settings. The design {nearest!r} differs from the baseline: {'; '.join(gaps[nearest])}."
        )

    def registered(self) -> Reference:
        """All that the results need of the people, so that the study can be read without their folder."""
        play = self.play
        games = {
            design: [{name: one.metrics[name] for name in self.metrics if name in one.metrics} for one in outcomes]
            for design, outcomes in people_outcomes(play, self.seen, self.wanted).items()
        }
        if not any(values for outcomes in games.values() for values in outcomes):
            raise InputError(
                f"The reference {play.name} gives none of the primary metrics. Add one that it has"
                f"{''.join(f', such as {name}' for name in list(play.metrics)[:1])}, or remove the reference."
            )
        played = {match.design for match in self.matches}
        fitted = fitted_note(self.base, [game for game in play.games if game.design.name in played])
        notes = [play.credit, fitted, disagreement_note(disagreements(play, self.seen))]
        return Reference(name=play.name, notes=list(filter(None, notes)), games=games, matches=self.matches)

    def scored_moves(self) -> list[MoveRow]:
        """Of the arms that call no model, as `validate` scores them. A study's budget covers its runs alone."""
        moves, baseline = {name: one.moves for name, one in self.seen.items()}, next(iter(self.cells))[0]
        strict = ALPHA / max(1, sum(match.arm != baseline for match in self.matches))
        rows, controls = [], dict[Any, pd.DataFrame]()
        for match in self.matches:
            scenario, place = self.cells[match.arm, match.block], (match.block, match.design)
            games = [game for game in self.play.games if game.design.name == match.design]
            if models_of(scenario):
                continue
            try:
                seen = self._look_at(games, scenario, Wanted(), f"Scoring the moves of {match.arm}")
            except InputError as error:
                raise InputError(f"In the arm {match.arm!r}: {error}") from None
            if not seen:
                continue
            table = scored_moves(moves, {name: one.scores for name, one in seen.items()})
            control = controls.get(place)
            losses, corrected = ({} if control is None else gains(table, control, level) for level in (ALPHA, strict))
            if match.arm == baseline:
                controls[place] = table
            for step, one in step_scores(table).items():
                found = {name: one[name] for name in ("n", "score", "baselines")}
                found |= {"loss": losses.get(step, Interval(None)), "corrected": corrected.get(step, Interval(None))}
                rows.append(MoveRow(**dict(match), step=step, **found))
        return rows

    def _look_at(self, games: Sequence[Game], scenario: Scenario | None, wanted: Wanted, title: str) -> dict[str, Seen]:
        if not (games := [game for game in games if game.moves]):
            return {}
        tasks = [partial(look_at, game, scenario, wanted, SAMPLES_ON_RULES, _SEED) for game in games]
        with Progress(title, len(tasks), "game", self.progress) as bar:
            return {game.name: one for game, one in zip(games, in_processes(tasks, 1, bar), strict=True)}


def _plays(cell: Scenario, design: Design) -> bool:
    """Whether it has every setting that the design states, in every round."""
    fields = design.settings.keys() & type(cell.world).model_fields.keys()
    if any(getattr(cell.world, name) != getattr(design.scenario.world, name, None) for name in fields):
        return False  # A quick answer, since there may be hundreds of designs.
    scheduled = {place_of(cell, key) for change in cell.schedule for key in change.values}
    if any(place_of(cell, key) in scheduled for key in design.settings):
        return False
    try:
        made = with_settings(cell, design.settings)
    except InputError:  # It has another world, say, which lacks those settings.
        return False
    before, after = (identity(describe(one.replace(arguments={}))) for one in (cell, made))
    return bool(before == after)
