"""What may change in a folder's registration when its study is run again."""

from collections.abc import Iterator
from pathlib import Path

from careb.core.errors import InputError
from careb.formatting.text import count
from careb.scenario.comparison import differences
from careb.scenario.description import identity
from careb.studies.arms import told_apart
from careb.studies.folder import Manifest, Sweep


def extended(stored: Manifest, wanted: Manifest, folder: Path) -> tuple[Manifest, list[str]]:
    """The manifest from now on, and warnings of what was asked for and is not taken up.

    A study may gain arms, contrasts and seeds. Nothing registered is dropped, or it could be dropped for its result.
    """
    if stored.claim or wanted.claim:
        _refuse_another_audit(stored, wanted, folder)
        return stored, []
    _refuse_another_study(stored, wanted, folder)
    grown = {
        "arms": wanted.arms,
        "seeds": list(dict.fromkeys(stored.seeds + wanted.seeds)),
        "questions": wanted.questions,
        "contrasts": wanted.contrasts | stored.contrasts,
        "propositions": stored.propositions or wanted.propositions,
        "own_propositions": stored.own_propositions or wanted.own_propositions,
        "sweeps": _sweeps(stored, wanted, folder),
        "factors": stored.factors | wanted.factors,
        "changes": [*stored.changes, *_additions(stored, wanted)],
    }
    return stored.model_copy(update=grown), list(_ignored(stored, wanted, folder))


def _refuse_another_audit(stored: Manifest, wanted: Manifest, folder: Path) -> None:
    if not (stored.claim and wanted.claim):
        raise InputError(f"{folder} holds {'an audit' if stored.claim else 'a study'}. Choose another --out.")
    unregistered = {"careb", "suite", "arguments", "hash", "changes"}
    if found := differences(stored.model_dump(exclude=unregistered), wanted.model_dump(exclude=unregistered)):
        raise InputError(
            f"{folder} was registered otherwise ({found[0]}). "
            "A changed registration is a new audit: choose another --out."
        )


def _refuse_another_study(stored: Manifest, wanted: Manifest, folder: Path) -> None:
    before, after = (
        {"baseline": next(iter(m.arms)), "blocks": m.blocks, "own_draws": m.own_draws} for m in (stored, wanted)
    )
    found = differences(before, after)
    if stored.history != wanted.history:
        found.append(_other_history(stored, wanted))
    for name, asked in stored.questions.items():
        if name in wanted.questions:
            found += [f"in the question {name!r}, {line}" for line in differences(asked, wanted.questions[name])]
        else:
            found.append(f"it asks the question {name!r}, and questions cannot be removed")
    if stored.looks and (set(wanted.seeds) - set(stored.seeds) or wanted.contrasts.keys() - stored.contrasts.keys()):
        found.append("it registered looks, which spend its whole error rate, so it can gain no seed, arm or contrast")
    for name, described in stored.arms.items():
        if name in wanted.arms:
            found += [
                f"in the arm {name!r}, {line}" for line in told_apart(identity(described), identity(wanted.arms[name]))
            ]
        else:
            found.append(f"it has the arm {name!r}, and arms cannot be removed")
    if found:
        raise InputError(f"{folder} holds a different study: {'; '.join(found[:2])}. Choose another --out.")


def _other_history(stored: Manifest, wanted: Manifest) -> str:
    before, after = stored.history, wanted.history
    if before is None:
        return "it starts from no stored run"
    if after is None or before.at != after.at:
        return f"it starts from round {before.at} of a stored run"
    if before.batch != after.batch:
        return "its seeds begin after the last answer that its arms force or event that they hide, and that has moved"
    return "it starts from another run"


def _sweeps(stored: Manifest, wanted: Manifest, folder: Path) -> list[Sweep]:
    """A curve keeps every point that it had, the baseline's included."""
    sweeps = {(sweep.along, sweep.by): sweep.model_copy(deep=True) for sweep in stored.sweeps}
    for sweep in wanted.sweeps:
        points = sweeps.setdefault((sweep.along, sweep.by), sweep).points
        for arm, point in sweep.points.items():
            if points.setdefault(arm, point) != point:
                raise InputError(f"{folder} has the arm {arm!r} elsewhere in its sweep. Choose another --out.")
    return list(sweeps.values())


def _additions(stored: Manifest, wanted: Manifest) -> Iterator[str]:
    if seeds := set(wanted.seeds) - set(stored.seeds):
        yield f"added {count(len(seeds), 'seed')} to {len(stored.seeds)}"
    for arm in wanted.arms:
        if arm not in stored.arms:
            yield f"added the arm {arm}"
    for name, weights in wanted.contrasts.items():
        # A new arm's contrasts go without saying. One among old arms was chosen with its result in sight.
        if name not in stored.contrasts and weights.keys() <= stored.arms.keys():
            yield f"added the contrast {name}"
    for name in wanted.questions:
        if name not in stored.questions:
            yield f"added the question {name}"
    if wanted.propositions and not stored.propositions:
        yield "added the propositions"


def _ignored(stored: Manifest, wanted: Manifest, folder: Path) -> Iterator[str]:
    if set(stored.seeds) - set(wanted.seeds):
        yield f"{folder} already has {count(len(stored.seeds), 'seed')}, and keeps them all."
    if late := [name for name in wanted.metrics if name not in stored.metrics]:
        yield f"The primary metrics were fixed before the first run, so these are exploratory: {', '.join(late)}."
    if stored.own_propositions and wanted.own_propositions not in ([], stored.own_propositions):
        yield "The propositions were fixed before the first run, and stay as they were registered."
    for setting in ("max_failure_rate", "consistency", "margins", "looks"):
        if (registered := getattr(stored, setting)) != getattr(wanted, setting):
            yield f"{setting} was fixed before the first run, and stays {registered}."
