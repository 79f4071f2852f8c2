"""A study made definite: every run's scenario, checked before anything is spent."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from careb.core.errors import InputError, unknown
from careb.core.model import Model, as_model
from careb.core.version import __version__, not_reproduced, release_hint
from careb.engine.job import Job, stored_run
from careb.engine.rehearsal import (
    refuse_idle_model,
    refuse_missing_judge,
    refuse_model_settings,
    refuse_unread_settings,
)
from careb.engine.replay import confirm_release
from careb.engine.table_checks import refuse_conditions_as_kin, refuse_unread_columns
from careb.formatting.text import count
from careb.llm.secrets import Secrets
from careb.runs.asking.polls import check_lengths, check_poll, describe_poll, remembering
from careb.runs.asking.question import Poll
from careb.runs.asking.remembering import default_memory
from careb.runs.forks import refuse_fixed
from careb.runs.jobs import checked_seed
from careb.runs.model_options import NO_OVERRIDE, ModelOverride, check_models, with_options, with_varied_chosen
from careb.scenario.answerers import models_of
from careb.scenario.comparison import fingerprint, origin, settings_hash
from careb.scenario.definition import Scenario, Stages
from careb.scenario.description import describe, identity
from careb.scenario.files import load, locate
from careb.scenario.hooks import is_own
from careb.scenario.schedule import set_from
from careb.scenario.shipped import shipped
from careb.scenario.surveys import only_for_code
from careb.stats.paired import alpha_spending, fewest_pairs
from careb.store.reader import RunFile
from careb.studies.arms import (
    Cell,
    Point,
    contrast_weights,
    for_arm,
    refuse_dormant,
    refuse_overscheduled,
    refuse_overwritten,
)
from careb.studies.folder import Key, Manifest, Sweep, extended, read_measures, stored_manifest
from careb.studies.history import History
from careb.studies.metrics import named_metrics
from careb.studies.reference import HumanPlay
from careb.studies.rehearsal import Rehearsal

MAX_RUNS = 100_000
_SEEDS_APART = 1_000_000


@dataclass(kw_only=True)
class StudySettings:
    """What a plan is made from. `Study` describes each of these; an audit derives its own."""

    scenario: Scenario
    seeds: Sequence[int]
    max_failure_rate: float
    arms: Mapping[str, Any]
    metrics: Sequence[Any]
    contrasts: Sequence[tuple[str, str]]
    baseline: str
    blocks: Mapping[str, Any] = field(default_factory=dict)
    propositions: bool = False
    consistency: dict[str, float] = field(default_factory=dict)
    own_draws: Sequence[str] = ()
    margins: dict[str, float] = field(default_factory=dict)
    looks: Sequence[int] = ()
    history: History | None = None
    claim: dict[str, Any] | None = None
    reference: bool | str | Path | None = None


@dataclass(frozen=True)
class Invocation:
    """Where a study is to run, and what the command or the call overrides in it."""

    folder: Path
    model: ModelOverride = NO_OVERRIDE
    seeds: int | None = None
    """A count."""
    rounds: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    suite: str | None = None
    """The name of the built-in suite, if it is one."""
    arguments: dict[str, str] = field(default_factory=dict)
    """What the suite's function was called with."""
    replaying: bool = False
    """Whether the plan only supplies the user's code. It then lacks the overrides that may have set its arms apart."""


class StudyPlan:
    """`arms` holds each arm's scenario, the baseline first, and `cells` that of each arm in each block."""

    def __init__(self, study: StudySettings, invocation: Invocation) -> None:
        self.study, self.invocation, self.folder, self.history = study, invocation, invocation.folder, study.history
        self._origin, self._release_confirmed = origin(study.scenario, from_file=False), False
        self.progress = False
        self._points = {name: arm for name, arm in study.arms.items() if isinstance(arm, Point)}
        self._levels = {name: arm.levels for name, arm in study.arms.items() if isinstance(arm, Cell)}
        refuse_overwritten(study.arms.values(), study.blocks, [*invocation.settings, *self._flags()])
        metrics = named_metrics(study.metrics)
        self.functions: dict[str, Callable[..., Any]] = {name: one for name, one in metrics if callable(one)}
        self.polls = {name: one for name, one in metrics if isinstance(one, Poll)}
        self.seeds = first_seeds([checked_seed(seed) for seed in study.seeds], invocation.seeds)
        self.blocks = {factor: _labelled(factor, values) for factor, values in study.blocks.items()}
        self._own_draws = [factor for factor in self.blocks if factor in study.own_draws]
        self._model = self._choose_models()

        self._base = self._overridden(study.baseline, study.scenario)
        self.arms = {study.baseline: self._base} | {
            name: self._overridden(name, arm) for name, arm in study.arms.items()
        }
        stored = None if invocation.replaying else stored_manifest(self.folder)
        stored_arms = stored.arms if stored else {}
        self._sweeps = self._lay_out_sweeps(stored_arms)
        if not study.claim and not invocation.replaying:  # One condition's treated arm may be another condition.
            self._refuse_twins()
        if len(self.arms) * len(self.seeds) * prod(map(len, self.blocks.values())) > MAX_RUNS:
            raise InputError(f"The study has over {MAX_RUNS:,} runs. Use fewer arms, blocks or seeds.")

        blocks = list(product(*self.blocks.values()))
        self.cells = {(arm, block): self._cell(arm, block) for arm in self.arms for block in blocks}
        self.polls = remembering(self.polls, default_memory(self._all_stages())) if self.polls else {}
        self.calls_models = any(map(models_of, self.cells.values()))
        self._connect_models()
        self.cells = with_varied_chosen(self.cells) if self.calls_models else self.cells
        if not invocation.replaying:
            check_models(self.cells.values(), invocation.model.dry_run)
            self._refuse_idle_settings(stored_arms)
            refuse_conditions_as_kin(self._base)
            if not self.functions and not any(poll.question.rule for poll in self.polls.values()):  # They may read any.
                refuse_unread_columns(self.cells.values())
        self._rehearsal = Rehearsal([self.cells[arm, blocks[0]] for arm in self.arms])

    def job(self, key: Key) -> Job:
        place = 0
        for (factor, levels), level in zip(self.blocks.items(), key.block, strict=True):
            if factor in self._own_draws:
                place = place * len(levels) + list(levels).index(level)
        # Seeds that follow one another still do, for designs that balance something over them.
        stride = _SEEDS_APART * (1 + max(map(abs, self.study.seeds)) // _SEEDS_APART) if place else 0
        scenario, seed = self.cells[key.arm, key.block], key.seed + place * stride
        if self.history:
            job = self.history.job(key.arm, scenario, seed)
        else:
            job = Job({1: scenario}, seed, origin=self._origin)
        return replace(job, release_confirmed=self._release_confirmed)

    def code(self, key: Key) -> Stages:
        """The scenarios that hold a run's code. `--model` may have given the run a block that the file lacks."""
        scenario = self.cells.get((key.arm, key.block)) or self.arms.get(key.arm, self._base)
        return self.history.stages(scenario) if self.history else {1: scenario}

    def manifest(self) -> tuple[Manifest, list[str]]:
        """What the folder is to register, and the warnings to give before starting."""
        stored = stored_manifest(self.folder)
        known = stored.arms if stored else {}
        looks = [seeds for seeds in self.study.looks if seeds < len(self.seeds)]
        wanted = Manifest(
            careb=__version__,
            suite=self.invocation.suite,
            arguments=self.invocation.arguments,
            arms={name: describe(scenario, like=known.get(name)) for name, scenario in self.arms.items()},
            blocks={factor: list(levels) for factor, levels in self.blocks.items()},
            seeds=self.seeds,
            metrics=self._primary_metrics,
            questions=self._questions,
            history=self.history.start() if self.history else None,
            contrasts=self._contrasts(),
            propositions=self.study.propositions,
            own_propositions=self._own_propositions,
            consistency=self.study.consistency,
            margins=self.study.margins,
            looks=[*looks, len(self.seeds)] if looks else [],
            own_draws=self._own_draws,
            sweeps=self._sweeps,
            factors=self._levels,
            max_failure_rate=self.study.max_failure_rate,
            claim=self.study.claim,
            reference=self.people.registered() if self.people else None,
        )
        for name in wanted.margins:
            if name not in wanted.metrics:
                raise unknown("primary metric in the margins:", name, wanted.metrics)
        warnings: list[str] = []
        if stored:
            try:
                wanted, warnings = extended(stored, wanted, self.arms, self.folder)
            except InputError as error:
                raise InputError(f"{error}{release_hint(stored.careb)}") from None
        elif _is_taken(self.folder):
            raise InputError(
                f"{self.folder} holds something that is not a study, and is left as it is. Choose another --out."
            )
        wanted.hash = wanted.content_hash()
        return wanted, [*warnings, *self._weaknesses(wanted)]

    @cached_property
    def people(self) -> HumanPlay | None:
        """Those of the study's reference. Where a command changes the settings, its arms may match no design."""
        if not (reference := self.study.reference):
            return None
        stored, invocation = stored_manifest(self.folder), self.invocation
        primary = stored.metrics if stored else self._primary_metrics
        metrics = [name for name in primary if name not in self.functions and name not in self.polls]
        people = HumanPlay(None if reference is True else Path(reference), self.cells, metrics, self.progress)
        if not (people.matches or invocation.settings or invocation.rounds):
            raise people.unmatched()
        return people

    def _contrasts(self) -> dict[str, dict[str, float]]:
        found = contrast_weights(self._given_arms(), self.study.contrasts, self._levels)
        return {name: self.history.paired(name, weights) for name, weights in found.items()} if self.history else found

    def _given_arms(self) -> list[str]:
        return [arm for arm in self.arms if not (self.history and arm in self.history.controls)]

    def confirm_release(self) -> None:
        """Refuse to go on with an earlier release's study unless this release reproduces every run of it."""
        folder, stored = self.folder, stored_manifest(self.folder)
        if stored is None or stored.careb == __version__:
            return
        measures = read_measures(folder)
        for key in stored.runs():
            if (folder / key.file).exists():
                stored_run(self.job(key), folder / key.file)
                confirm_release(self.job(key), RunFile(folder / key.file))
            elif measures.careb != __version__ and key.file in measures.runs and measures.runs[key.file].digest:
                raise not_reproduced(folder, stored.careb, f"It lacks {key.file}, so that run cannot be checked.")
        self._release_confirmed = True

    @cached_property
    def _questions(self) -> dict[str, dict[str, Any]]:
        """As they are registered. One that could not be answered is refused."""
        for name, poll in self.polls.items():
            if self.history and poll.after is not None and poll.after < self.history.at:
                raise InputError(
                    f"The metric {name} asks after round {poll.after}, which is the same in every run. "
                    f"Choose round {self.history.at} or later."
                )
            for (arm, _), scenario in self.cells.items():
                check_poll(name, poll, arm, scenario)
            self._rehearsal.try_poll(poll)
        for arm, block in self.cells if self.polls else ():
            check_lengths(self.polls, arm, self.job(Key(arm, block, self.seeds[0])))
        return {name: describe_poll(poll) for name, poll in self.polls.items()}

    def _all_stages(self) -> list[Scenario]:
        return [stage for arm, block in self.cells for stage in self.code(Key(arm, block, 0)).values()]

    def _choose_models(self) -> ModelOverride:
        """The model and its options, which the arms register. A block of models may be given several."""
        model, options = self.invocation.model.model, self.invocation.model.options
        if "model" not in self.blocks:
            return ModelOverride(model, options=options)
        if model is not None:
            several = [name.strip() for name in model.split(",")] if isinstance(model, str) else [model]
            self.blocks["model"], model = _labelled("model", [as_model(one) for one in several]), several[0]
        for label, choice in self.blocks["model"].items() if options else ():
            one = as_model(choice)
            self.blocks["model"][label] = with_options(one, options or {}) if isinstance(one, Model) else one
        return ModelOverride(model, options=options if model else None)

    def _flags(self) -> list[str]:
        """The settings that have flags of their own, where those were given."""
        given = {"rounds": self.invocation.rounds, "model": self.invocation.model.model}
        return [key for key, value in given.items() if value is not None]

    def _overridden(self, name: str, arm: Scenario | Cell | Point | Mapping[str, Any]) -> Scenario:
        """An arm keeps a model of its own, since that is what makes it differ."""
        rounds, written = self.invocation.rounds, self.study.scenario
        settings = {**self.invocation.settings, **({} if rounds is None else {"rounds": rounds})}
        if isinstance(arm, Mapping):
            scenario = self._base.set(arm)
            for_arm(name, scenario, self._base, settings)
            return scenario
        scenario = arm if isinstance(arm, Scenario) else arm.scenario
        chose = "model" in scenario.model_fields_set
        if not (chose or scenario.model == written.model or "model" in self._flags() or self.invocation.replaying):
            raise InputError(
                f"The arm {name!r} names no model, so rules would play it, unlike the baseline. "
                'Make it from the baseline, or give it model="rules" if you mean that.'
            )
        follows = not chose or scenario.model == written.model
        scenario = self._set(scenario, for_arm(name, scenario, written, settings))
        return self._model.apply(scenario) if follows else scenario

    def _set(self, scenario: Scenario, settings: Mapping[str, Any]) -> Scenario:
        if not settings:
            return scenario
        return set_from(scenario, settings, self.history.at) if self.history else scenario.set(settings)

    def _refuse_idle_settings(self, stored: Collection[str]) -> None:
        """Refuse what sets a new arm or a block apart, if it could not take effect."""
        baseline, first = self.study.baseline, self.history.at if self.history else 1
        ordinary = self.cells[baseline, next(iter(self.cells))[1]]
        awake = {module.name for cell in self.cells.values() for module in cell.modules if module.name not in cell.off}
        for (arm, block), cell in self.cells.items():
            if arm in stored:
                continue
            control = self.cells[baseline, block]
            try:
                refuse_overscheduled(cell, control, first)
                refuse_missing_judge(job := self.job(Key(arm=arm, block=block, seed=self.seeds[0])))
                # Another arm may have scripted its agents on purpose.
                if cell.model != self.study.scenario.model and (arm == baseline or cell.model != control.model):
                    refuse_idle_model(cell)
                if not self.study.claim:  # An audit reports such a condition as not applicable.
                    refuse_model_settings(cell, control if self.calls_models else ordinary)
                    refuse_dormant(cell, ordinary, awake)
                    if models_of(cell):  # On rules such arms cost nothing, and their equal runs get no verdict.
                        refuse_unread_settings(job, first, ordinary)
            except InputError as error:
                raise InputError(f"In the arm {arm!r}: {error}") from None

    def _cell(self, arm: str, block: tuple[str, ...]) -> Scenario:
        settings = {factor: self.blocks[factor][label] for factor, label in zip(self.blocks, block, strict=True)}
        if self.arms[arm].model != self._base.model:
            settings.pop("model", None)
        for_arm(arm, self.arms[arm], self._base, settings)
        scenario = self._set(self.arms[arm], settings)
        if self.history and arm == self.study.baseline:  # The other arms were checked as they were made.
            refuse_fixed(self.history.scenario, scenario)
        return scenario

    def _connect_models(self) -> None:
        """The connection given describes the main model. It must not send another's prompts and key to that address."""
        connection = replace(self.invocation.model, model=None, options=None)
        main = next(iter(self.cells.values())).model
        for cell, scenario in self.cells.items():
            if (models_of(scenario) or not self.calls_models) and not _is_elsewhere(scenario.model, main):
                self.cells[cell] = connection.apply(scenario)
        connection.refuse_unused(self.cells.values())

    def _lay_out_sweeps(self, stored: Collection[str]) -> list[Sweep]:
        """A point that is the baseline runs once, under the baseline's name."""
        sweeps: dict[tuple[str, str | None], Sweep] = {}
        replaying, taken = self.invocation.replaying, set()
        for name, point in self._points.items():
            (along, x), *second = point.values.items()
            by, series = second[0] if second else (None, None)
            points = sweeps.setdefault((along, by), Sweep(along=along, by=by, points={})).points
            if (along, by, x, series) in taken:
                raise InputError(
                    f"The arm {name!r} lies where another arm does in the sweep of {along}. "
                    "For several curves, give one sweep a second keyword."
                )
            taken.add((along, by, x, series))
            may_merge = not replaying and name not in stored and self.study.baseline not in points
            if may_merge and _same_but_for_arguments(self.arms[name], self._base):
                del self.arms[name]
            points[name if name in self.arms else self.study.baseline] = (x, series)
        for sweep in sweeps.values():
            first, *others = (self.arms[name] for name in sweep.points)
            if others and not replaying and all(_same_but_for_arguments(first, other) for other in others):
                raise InputError(f"Every value of {sweep.along} gives the same scenario. Sweep something that it uses.")
        return list(sweeps.values())

    def _refuse_twins(self) -> None:
        alike: dict[str, dict[str, Scenario]] = {}
        for second in self._given_arms():
            scenario = self.arms[second]
            earlier, unnamed = alike.setdefault(settings_hash(scenario, ["name"]), {}), scenario.replace(name="_")
            # They may still differ in code, which a description only names.
            first = next((name for name, other in earlier.items() if other == unnamed), None)
            if first is None:
                earlier[second] = unnamed
                continue
            if second in self._points and (first in self._points or first == self.study.baseline):
                continue  # Two shares may round to the same number of agents, and a curve needs both.
            if first == self.study.baseline and second in self._levels:  # The baseline is that cell of the grid.
                self._levels = {first if name == second else name: levels for name, levels in self._levels.items()}
                del self.arms[second]
            elif first == self.study.baseline:
                raise InputError(
                    f"The arm {second!r} is the same as the baseline, so it could show nothing. "
                    f"Change it, or remove it and name the baseline with baseline={second!r}."
                )
            else:
                raise InputError(f"The arms {first!r} and {second!r} are the same. Remove one.")

    @cached_property
    def _own_propositions(self) -> list[dict[str, Any]]:
        world = self._base.world
        if not self.study.propositions:
            return []
        if not (declared := world.propositions):
            raise InputError(f"{type(world).__name__} declares no propositions. Remove propositions=True.")
        if not is_own(world, "propositions"):
            return []
        for proposition in declared:
            for evidence in proposition.evidence:
                if not self._rehearsal.has(evidence.metric):
                    raise unknown("metric in the propositions:", evidence.metric, self._rehearsal.metrics)
        return [proposition.model_dump(mode="json") for proposition in declared]

    @cached_property
    def _primary_metrics(self) -> list[str]:
        known = self._rehearsal.metrics
        names = [name for name, _ in named_metrics(self.study.metrics)]
        for name in names:
            if name not in self.functions and name not in self.polls:
                if not self._rehearsal.has(name):
                    raise unknown("metric", name, known)
            elif name in known:
                raise InputError(f"There is already a metric named {name!r}. Give yours another name.")
            # With a model, a function may read its calls, which a run on rules lacks.
            elif name in self.functions and not self.calls_models:
                self._rehearsal.try_function(name, self.functions[name])
        names = names or [name for name, found in known.items() if found.headline]
        if not names:
            raise InputError(
                "This world records no measure. Call society.record(...) in it, or give the study metrics."
            )
        return names

    def _weaknesses(self, manifest: Manifest) -> Iterator[str]:
        per_seed, tests = _pairs_per_seed(manifest), _tests(manifest)
        if self.people and not self.people.matches:
            yield str(self.people.unmatched())
        if warning := too_few_pairs(manifest):
            yield warning
        for seeds, alpha in zip(manifest.looks, alpha_spending(manifest.looks), strict=True) if manifest.looks else ():
            if seeds * per_seed < (least := fewest_pairs(tests, alpha)):
                yield f"The look after {count(seeds, 'seed')} can find no difference, which takes {least} pairs there."


def too_few_pairs(manifest: Manifest) -> str:
    """A warning, if the study is too small for any of its tests to be significant."""
    pairs, tests = len(manifest.seeds) * _pairs_per_seed(manifest), _tests(manifest)
    if pairs >= fewest_pairs(tests) or manifest.claim:
        return ""
    return (
        f"{count(pairs, 'pair')} cannot give a sign-flip p below {min(1, 2 / 2**pairs):.4g}. With "
        f"{count(tests, 'primary test')}, nothing can be significant below {fewest_pairs(tests)} pairs."
    )


class Plannable(ABC):
    """What a suite defines. `Study` and `Audit` return `Results`, which load suites, and so lie above this."""

    @abstractmethod
    def _plan(self, invocation: Invocation) -> StudyPlan: ...


class BaseStudy(Plannable):
    """The class by which a file's `Study` is recognised."""


class BaseAudit(Plannable):
    """The class by which a file's `Audit` is recognised."""


def load_plan(source: str | Path, invocation: Invocation, audit: bool = False) -> StudyPlan:
    """The settings fill the arguments of a `study` or `audit` function first, and the rest change its scenarios."""
    variable, settings = "audit" if audit else "study", invocation.settings
    kind: type[Plannable] = BaseAudit if audit else BaseStudy
    design, rest = load(source, variable, kind, settings)
    _refuse_repeated_keys(locate(source, variable))
    arguments = {key: Secrets().hide(str(value), key) for key, value in settings.items() if key not in rest}
    suite = str(source) if source in shipped(variable) else None
    return design._plan(replace(invocation, settings=rest, suite=suite, arguments=arguments))


@only_for_code()
def plan_with_code(
    folder: Path, manifest: Manifest, suite: str | Path | None, plan: StudyPlan | None
) -> StudyPlan | None:
    """The user's code comes from `suite`, or else from the plan that ran the study, or else from its built-in suite."""
    suite = suite or (None if plan else manifest.suite)
    if not suite:
        return plan
    return load_plan(suite, Invocation(folder, settings=manifest.arguments, replaying=True), bool(manifest.claim))


def _same_but_for_arguments(a: Scenario, b: Scenario) -> bool:
    """Each loading of a file makes its classes anew, so they are compared by their code."""
    a, b = (scenario.replace(name="_", arguments={}) for scenario in (a, b))
    if identity(describe(a)) != identity(describe(b)):
        return False
    return a == b or (fingerprint(a) is not None and fingerprint(a) == fingerprint(b))


def _is_elsewhere(model: Model | str, main: Model | str) -> bool:
    if not isinstance(main, Model) or not isinstance(model, Model) or model == main:
        return False
    return bool(model.base_url) or model.name.partition(":")[0] != main.name.partition(":")[0]


def _is_taken(folder: Path) -> bool:
    if not folder.is_dir():
        return folder.exists()
    return any(not path.name.startswith(".") for path in folder.iterdir())


def first_seeds(seeds: list[int], wanted: int | None) -> list[int]:
    if wanted is None:
        return seeds
    if not 1 <= wanted <= MAX_RUNS:
        raise InputError(f"--seeds is {wanted}. Give a count from 1 to {MAX_RUNS:,}.")
    return [*seeds, *range(max(seeds) + 1, max(seeds) + 1 + wanted)][:wanted]


def _labelled(factor: str, values: Any) -> dict[str, Any]:
    if isinstance(values, Mapping) and values:
        return {str(label): value for label, value in values.items()}
    listed = list(values) if isinstance(values, list | tuple | range) else []
    labelled = {value.name if isinstance(value, Model) else str(value)[:80]: value for value in listed}
    if not listed or len(labelled) < len(listed):
        raise InputError(f"The block {factor!r} needs a list of different values, or a dict of them by label.")
    return labelled


def _pairs_per_seed(manifest: Manifest) -> int:
    return prod(len(manifest.blocks[factor]) for factor in manifest.own_draws)


def _tests(manifest: Manifest) -> int:
    return max(1, len(manifest.metrics) * len(manifest.contrasts), len(manifest.tested_propositions()))


def _refuse_repeated_keys(path: Path) -> None:
    """Python keeps only the last of two equal keys in a dict, which would drop an arm without a word."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # UTF-16, which the loader has already read.
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Dict):
            continue
        keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"In line {node.lineno} of {path.name}, {repeated[0]!r} is given twice. Rename one.")
