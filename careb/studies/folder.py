"""A study's folder: what its manifest registers, what may be added to that, and the measures of its runs."""

import hashlib
import json
import operator
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from careb.core.errors import InputError, Paused
from careb.core.model import OutputMode
from careb.core.version import is_later
from careb.formatting.text import count
from careb.llm.dialect import Dialect
from careb.metrics import Proposition
from careb.scenario.comparison import differences, scenario_differences
from careb.scenario.definition import Scenario
from careb.scenario.description import identity
from careb.scenario.hooks import stored_world
from careb.stats.groups import Interval
from careb.store.writer import write_whole
from careb.studies.arms import arm_differences

FORMAT = 1
MANIFEST, MEASURES, HISTORY = "manifest.json", "measures.json", "history.careb"
CENSORED = "_censored"
"""Where the metric NAME is a time to an event that never came, NAME_censored says how long the run was watched."""
M = TypeVar("M", bound=BaseModel)


class Key(NamedTuple):
    """Which run. `block` holds a label for each blocking factor."""

    arm: str
    block: tuple[str, ...]
    seed: int

    @property
    def file(self) -> str:
        """Made from the names, never read from the folder, so that no manifest can point outside it."""
        return f"runs/{'.'.join(map(_slug, (self.arm, *self.block)))}.{self.seed}.careb"

    def __str__(self) -> str:
        return ", ".join((self.arm, *self.block, f"seed {self.seed}"))


class Sweep(BaseModel):
    """The arms that lie `along` one number, with a curve for each value of `by`."""

    along: str
    by: str | None = None
    points: dict[str, tuple[int | float, bool | int | float | str | None]]
    """By arm, its value of each."""


class Start(BaseModel):
    """The stored run whose history all the runs share, and where they part from it."""

    seed: int
    digest: str
    """Of the last round that they share, in whole or in part."""
    at: int
    batch: int | float
    """The baseline's seeds begin at this batch of round `at`, where the first arm parts from it."""
    event: int | None = None
    """Or before it, right after the event at this place."""


class Match(BaseModel):
    """An arm, in one block, that has the settings of a design which people played."""

    arm: str
    block: tuple[str, ...]
    design: str


class Reference(BaseModel):
    """The people beside whom the arms are set."""

    name: str
    notes: list[str]
    games: dict[str, list[dict[str, float]]]
    """By design, each game's primary metrics."""
    matches: list[Match]


class MoveRow(Match):
    """How well that arm predicts those people's moves at one step."""

    step: str
    n: int
    score: float
    baselines: dict[str, float]
    loss: Interval
    """How much higher its score is than the baseline's."""
    corrected: Interval
    """The same, with the interval that allows for the number of arms."""


class Size(BaseModel):
    """What a study tested before it grew."""

    seeds: int
    """How many, or 0 if no run had begun."""
    arms: list[str]
    contrasts: list[str]
    propositions: bool


class Manifest(BaseModel):
    """Written before the first run. Later it only gains arms, contrasts and seeds, and notes each such change."""

    model_config = ConfigDict(extra="allow")  # What a later release adds is kept, since the hash covers it.

    format: int = FORMAT
    careb: str
    suite: str | None = None
    """The name of the built-in suite, if it is one."""
    arguments: dict[str, str] = {}
    """What `--set` gave the suite's function, so that a replay can give it the same."""
    arms: dict[str, dict[str, Any]]
    """The description of each arm's scenario; the first is the baseline."""
    blocks: dict[str, list[str]]
    seeds: list[int]
    metrics: list[str]
    questions: dict[str, dict[str, Any]] = {}
    """By metric, the question whose answers it is."""
    history: Start | None = None
    contrasts: dict[str, dict[str, float]]
    """By name, the weight of each arm."""
    propositions: bool
    own_propositions: list[dict[str, Any]] = []
    """Those that a user's world declares. A built-in world's are read from careb, and so may be corrected."""
    consistency: dict[str, float] = {}
    margins: dict[str, float] = {}
    looks: list[int] = []
    """The number of seeds at each registered look. The last is all of them."""
    own_draws: list[str] = []
    sweeps: list[Sweep] = []
    factors: dict[str, dict[str, str]] = {}
    """By arm of a factorial design, its levels. They only label tables, so the hash leaves them out."""
    max_failure_rate: float
    claim: dict[str, Any] | None = None
    """What an audit registers besides."""
    # A release hashes every key that it does not know, so a key that is newer than the format is written only if set.
    reference: Reference | None = Field(default=None, exclude_if=operator.not_)
    hash: str = ""
    changes: list[str] = []
    earlier: list[Size | None] = Field(default=[], exclude_if=operator.not_)
    """Its size before each addition, or None where that was not kept."""

    @property
    def baseline(self) -> str:
        return next(iter(self.arms))

    def size(self) -> Size:
        arms, contrasts = list(self.arms), list(self.contrasts)
        return Size(seeds=len(self.seeds), arms=arms, contrasts=contrasts, propositions=self.propositions)

    def earlier_sizes(self) -> list[Size | None]:
        """A folder that only lists its changes may have been looked at before each."""
        return self.earlier or [None] * len(self.changes)

    def content_hash(self) -> str:
        """Without defaults, so that a field added in a later version leaves the hash of an older study alone."""
        unregistered = {"hash", "changes", "careb", "suite", "arguments", "format", "factors"}
        content = identity(self.model_dump(exclude=unregistered, exclude_defaults=True))
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def tested_propositions(self) -> list[Proposition]:
        if not self.propositions:
            return []
        own = [Proposition(**fields) for fields in self.own_propositions]
        return own or list(stored_world(self.arms[self.baseline]["world"]).propositions)

    def runs(self) -> Iterator[Key]:
        """Seed by seed, so that a budget stop or a drifting provider hits all arms alike."""
        for seed, block, arm in product(self.seeds, product(*self.blocks.values()), self.arms):
            yield Key(arm, block, seed)


class StepTally(BaseModel):
    """One model's questions in one step, and how many of them were not answered by the first reply as it came."""

    step: str
    model: str = ""
    metrics: tuple[str, ...] | None = None
    """For an interview's question, the metrics that it is. An earlier release did not say which."""
    questions: int = Field(gt=0)
    asked_again: int = 0
    stood_in: int = 0
    altered: int = 0
    cut: int = 0
    affected: int = 0
    """In any of those four ways."""
    places: dict[str, float] = {}
    """The share that were affected, in each round and for each agent where any was."""
    asked: dict[str, PositiveInt] = {}
    """How many questions each of those places had."""
    served: dict[str, PositiveInt] = {}
    """How many answers came from each model that the server named."""
    fingerprints: dict[str, PositiveInt] = {}
    """Likewise for each configuration of the server, or each host behind a router."""
    requests: str = ""
    """A digest of what was asked."""

    @property
    def rate(self) -> float:
        return self.affected / self.questions

    def bears_on(self, metrics: Collection[str]) -> bool:
        """A step of the run bears on every metric, and a question only on its own."""
        return not self.metrics or any(name in metrics for name in self.metrics)


class Outcome(BaseModel):
    status: Literal["complete", "paused", "failed"]
    message: str = ""
    digest: str | None = None
    calls: dict[str, int] = {}
    metrics: dict[str, float | None] = {}
    missing: dict[str, dict[str, float]] = {}
    """By a metric that is a question, the agents who gave no answer, each with its share of the weight of all."""
    steps: list[StepTally] | None = None
    modules: dict[str, Literal["ran", "late", "never"]] = {}
    """By name, whether each ran. It ran late if no agent acted afterwards."""
    stuck: bool = False
    """Whether it is paused because a model gave no usable answer."""

    @property
    def has_ended(self) -> bool:
        """A run that is stuck counts as one that failed, since what the model said has kept it out."""
        return self.status != "paused" or self.stuck


class Measures(BaseModel):
    """It makes a study quick to read, and holds the values of the user's own metric functions."""

    careb: str = ""
    output_modes: dict[str, str] = {}
    dialects: dict[str, Dialect] = {}
    runs: dict[str, Outcome] = {}
    """By the run's file."""
    moves: list[MoveRow] = []

    def learned(self) -> dict[str, Dialect]:
        """Of each model's server. The first release kept only the output mode."""
        modes = {model: mode for model, mode in self.output_modes.items() if mode in get_args(OutputMode)}
        return {model: Dialect.model_validate({"mode": mode}) for model, mode in modes.items()} | self.dialects


def read_manifest(folder: Path) -> Manifest:
    """A later release's study is read as far as this one understands it."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a study: it has no {MANIFEST}. Give a folder that `careb ablate` wrote.")
    manifest = _read(folder / MANIFEST, Manifest, "Restore it from a copy.")
    if manifest.hash != manifest.content_hash():
        if manifest.format > FORMAT:
            raise _too_new(folder, manifest.format)
        raise InputError(f"{folder / MANIFEST} was edited after it was written: its hash differs. Restore it.")
    return manifest


def stored_manifest(folder: Path) -> Manifest | None:
    """That of the study which is to be continued, if the folder holds one. A later release's is never continued."""
    if not (folder / MANIFEST).exists():
        return None
    manifest = read_manifest(folder)
    if manifest.format > FORMAT or is_later(manifest.careb):
        raise InputError(
            f"{folder} is from careb {manifest.careb:.20} (study format {manifest.format}), which this careb can show "
            "but not continue. Upgrade careb."
        )
    return manifest


def read_measures(folder: Path) -> Measures:
    path = folder / MEASURES
    return _read(path, Measures, "Delete it and run the study again to rebuild it.") if path.exists() else Measures()


def write(path: Path, content: BaseModel) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content.model_dump_json(indent=1).encode())
    except OSError as error:
        raise Paused(f"Cannot write {path}: {error.strerror}.") from None


def extended(
    stored: Manifest, wanted: Manifest, arms: Mapping[str, Scenario], folder: Path
) -> tuple[Manifest, list[str]]:
    """The manifest from now on, and warnings of what was asked for and is not taken up. `arms` are those wanted.

    A study may gain arms, contrasts and seeds. Nothing registered is dropped, or it could be dropped for its result.
    """
    if stored.claim or wanted.claim:
        _refuse_another_audit(stored, wanted, folder)
        return stored, []
    _refuse_another_study(stored, wanted, arms, folder)
    grown = {
        "arms": wanted.arms,
        "seeds": list(dict.fromkeys(stored.seeds + wanted.seeds)),
        "questions": wanted.questions,
        "contrasts": wanted.contrasts | stored.contrasts,
        "propositions": stored.propositions or wanted.propositions,
        "own_propositions": stored.own_propositions or wanted.own_propositions,
        "sweeps": _sweeps(stored, wanted, folder),
        "factors": stored.factors | wanted.factors,
        "reference": wanted.reference,
        "changes": [*stored.changes, *_additions(stored, wanted)],
    }
    manifest = stored.model_copy(update=grown)
    if manifest.changes != stored.changes:
        seen = len(stored.seeds) if any(folder.glob("runs/*.careb")) else 0
        manifest.earlier = [*stored.earlier_sizes(), stored.size().model_copy(update={"seeds": seen})]
    return manifest, list(_ignored(stored, wanted, folder))


def _refuse_another_audit(stored: Manifest, wanted: Manifest, folder: Path) -> None:
    if not (stored.claim and wanted.claim):
        raise InputError(f"{folder} holds {'an audit' if stored.claim else 'a study'}. Choose another --out.")
    unregistered = {"careb", "suite", "arguments", "hash", "changes"}
    if found := differences(stored.model_dump(exclude=unregistered), wanted.model_dump(exclude=unregistered)):
        raise InputError(
            f"{folder} was registered otherwise ({found[0]}). "
            "A changed registration is a new audit: choose another --out."
        )


def _refuse_another_study(stored: Manifest, wanted: Manifest, arms: Mapping[str, Scenario], folder: Path) -> None:
    before, after = ({"baseline": m.baseline, "blocks": m.blocks, "own_draws": m.own_draws} for m in (stored, wanted))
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
    if stored.own_propositions and wanted.own_propositions not in ([], stored.own_propositions):
        found.append("it registered other propositions")
    if stored.reference and stored.reference.games != (wanted.reference and wanted.reference.games):
        found.append(f"it registered the games of {stored.reference.name} as its reference, and they cannot change")
    for setting in ("max_failure_rate", "consistency", "margins", "looks"):
        if (registered := getattr(stored, setting)) != getattr(wanted, setting):
            found.append(f"its {setting} was fixed before the first run, at {registered}")
    for name, described in stored.arms.items():
        if name not in arms:
            found.append(f"it has the arm {name!r}, and arms cannot be removed")
        elif lines := scenario_differences(described, arms[name]):
            in_words = arm_differences(identity(described), identity(wanted.arms[name]))
            found += [f"in the arm {name!r}, {line}" for line in in_words or lines]
    if found:
        raise InputError(f"{folder} holds a different study: {'; '.join(found[:2])}. Choose another --out.")


def _other_history(stored: Manifest, wanted: Manifest) -> str:
    before, after = stored.history, wanted.history
    if before is None:
        return "it starts from no stored run"
    if after is None or before.at != after.at:
        return f"it starts from round {before.at} of a stored run"
    if (before.batch, before.event) != (after.batch, after.event):
        return "its baseline's seeds begin where the first of its arms parts from the stored run, and that has moved"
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
    if wanted.reference and not stored.reference:
        yield f"added the reference {wanted.reference.name!r}"


def _ignored(stored: Manifest, wanted: Manifest, folder: Path) -> Iterator[str]:
    if set(stored.seeds) - set(wanted.seeds):
        yield f"{folder} already has {count(len(stored.seeds), 'seed')}, and keeps them all."
    if late := [name for name in wanted.metrics if name not in stored.metrics]:
        yield f"The primary metrics were fixed before the first run, so these are exploratory: {', '.join(late)}."


def _read(path: Path, kind: type[M], fix: str) -> M:
    damaged = InputError(f"{path} is damaged, or is not careb's. {fix}")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        raise damaged from None
    version = content.get("format") if isinstance(content, Mapping) else None
    newer = isinstance(version, int) and version > FORMAT
    if newer and content.get("readable_from", 1) not in range(1, FORMAT + 1):
        raise _too_new(path.parent, content["format"])
    try:
        return kind.model_validate(content)
    except ValidationError:
        raise (_too_new(path.parent, content["format"]) if newer else damaged) from None


def _too_new(folder: Path, version: int) -> InputError:
    return InputError(f"{folder} is in study format {version}; this careb reads up to {FORMAT}. Upgrade careb.")


def _slug(name: str) -> str:
    """Safe on every file system. Where that loses anything, a hash keeps different names apart."""
    slug = re.sub("[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    plain = slug.replace("-", " ") == name or ("-" not in name and slug == name)
    return slug if plain else f"{slug}~{hashlib.sha256(name.encode()).hexdigest()[:6]}"
