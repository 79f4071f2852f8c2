"""Each arm of a study beside the people of its reference, worked out from the manifest and the measures."""

from collections.abc import Iterator, Sequence

import pandas as pd

from careb.formatting.text import count
from careb.stats.groups import Interval, Mean, distance_added
from careb.stats.paired import ALPHA
from careb.studies.folder import Match, MoveRow, Reference
from careb.studies.inference import Inference
from careb.studies.summary import DistanceRow, PeopleRow, Realism, ScoreRow
from careb.validation.free_play import Outcome, Sides


def realism(found: Inference, reference: Reference, moves: Sequence[MoveRow], level: float) -> Realism:
    """Verdicts share the error rate `level` among the arms, for each metric."""
    people = {design: [Outcome(values, {}) for values in games] for design, games in reference.games.items()}
    baseline, alpha = found.manifest.baseline, level / max(1, len(reference.matches))
    play, distances = [], []
    for metric in found.manifest.metrics:
        for match in reference.matches:
            values, control = _values(found, match, metric), match.model_copy(update={"arm": baseline})
            sides = Sides(metric, people, {match.design: [Outcome({metric: one}, {}) for one in values.dropna()]})
            if match.design not in sides.people:
                continue
            [row] = sides.comparisons(found.manifest.margins.get(metric), alpha)
            row.update(_doubt(found, [match.arm], metric))
            play.append(PeopleRow(arm=match.arm, block=list(match.block), **row))
            if match != control and control in reference.matches:
                pairs = pd.concat([values, _values(found, control, metric)], axis=1).dropna()
                distance = _distance(match, metric, pairs, sides.people[match.design], alpha)
                distance.update(_doubt(found, [match.arm, baseline], metric))
                distances.append(distance)
    notes = [*_left_out(found, reference), *reference.notes * bool(play)]
    return Realism(name=reference.name, notes=notes, play=play, distances=distances, moves=list(map(_score, moves)))


def _values(found: Inference, match: Match, metric: str) -> "pd.Series[float]":
    """By seed."""
    values = [
        (key.seed, outcome.metrics.get(metric))
        for key, outcome in found.outcomes.items()
        if (key.arm, key.block) == (match.arm, match.block)
    ]
    return pd.Series(dict(values), dtype=float)


def _doubt(found: Inference, arms: Sequence[str], metric: str) -> dict[str, str]:
    """What takes the place of a verdict, where the runs behind it are not sound."""
    for arm in arms:
        if reason := found.soundness.failures(arm, [metric]):
            return {"verdict": "withheld", "reason": reason}
        if found.is_too_incomplete({arm: 1}, metric):
            return {"verdict": "withheld", "reason": f"In {arm}, too many runs lack a value of {metric}."}
    return {"verdict": "unclear", "reason": ""} if found.is_unfinished(arms) else {"reason": ""}


def _distance(match: Match, metric: str, pairs: pd.DataFrame, people: Mean, alpha: float) -> DistanceRow:
    own, control = pairs.to_numpy().T
    added, low, high = distance_added(own, control, people, ALPHA)
    same = len(pairs) and (own == control).all()
    verdict = "the same" if same else _sign(distance_added(own, control, people, alpha), "further", "nearer")
    return DistanceRow(
        **match.model_dump(mode="json"), metric=metric, added=added, low=low, high=high, verdict=verdict, reason=""
    )


def _score(row: MoveRow) -> ScoreRow:
    loss, low, high = row.loss
    verdict = "" if loss is None else "the same" if loss == 0 and not high else _sign(row.corrected, "worse", "better")
    fields = row.model_dump(mode="json", exclude={"loss", "corrected", "baselines"})
    fields.update(row.baselines)
    return ScoreRow(**fields, loss=loss, low=low, high=high, verdict=verdict)


def _sign(found: Interval, above: str, below: str) -> str:
    if found.low is None or found.high is None:
        return "unclear"
    return above if found.low > 0 else below if found.high < 0 else "unclear"


def _left_out(found: Inference, reference: Reference) -> Iterator[str]:
    matched = {(match.arm, *match.block) for match in reference.matches}
    cells = dict.fromkeys((key.arm, *key.block) for key in found.outcomes)
    if others := [", ".join(cell) for cell in cells if cell not in matched]:
        named = "; ".join(others[:5]) + "; and more" * (len(others) > 5)
        yield f"People did not play the settings of {count(len(others), 'arm')}: {named}."
