"""A study made definite: every run's scenario, checked before anything is spent."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from math import prod
from pathlib import Path
from typing import Any

from careb.core.errors import InputError, unknown
from careb.core.model import Model, as_model
from careb.core.version import __version__, not_reproduced, release_hint
from careb.engine.job import Job, continued
from careb.engine.replay import confirm_release
from careb.formatting.text import count
from careb.llm.secrets import Secrets
from careb.runs.asking.polls import check_poll, described
from careb.runs.asking.question import Poll
from careb.runs.forks import refuse_fixed
from careb.runs.jobs import ModelOverride, checked_seed
from careb.runs.model_options import refuse_overriding_options, with_options
from careb.scenario.answerers import models_of
from careb.scenario.comparison import fingerprint
from careb.scenario.definition import Scenario, Stages
from careb.scenario.description import describe, identity
from careb.scenario.files import load, locate, shipped
from careb.scenario.hooks import is_own, propositions_of
from careb.stats.paired import alpha_spending, fewest_pairs
from careb.store.reader import RunFile
from careb.studies.arms import Cell, Point, contrast_weights, for_arm, refuse_blocks, refuse_levelled, refuse_swept
from careb.studies.folder import MANIFEST, Key, Manifest, Sweep, extended, read_manifest, read_measures
from careb.studies.history import History
from careb.studies.metrics import named_metrics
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


class StudyPlan:
    """`seeds` (a count), `rounds`, `settings` and the model's `connection` are what the command line overrides.

    A plan for `replaying` only supplies the user's code, and lacks the overrides that may have set its arms apart.
    `stored` names the arms that the folder already holds. `arguments` are what the suite's function was called with.
    """

    def __init__(
        self,
        study: StudySettings,
        seeds: int | None = None,
        rounds: int | None = None,
        suite: str | None = None,
        claim: dict[str, Any] | None = None,
        replaying: bool = False,
        stored: Collection[str] = (),
        settings: Mapping[str, Any] | None = None,
        arguments: Mapping[str, Any] | None = None,
        **connection: Any,
    ) -> None:
        self.study, self.suite, self.claim = study, suite, claim
        self.arguments = dict(arguments or {})
        self._warnings: list[str] = []
        settings = settings or {}
        refuse_blocks(settings, study.blocks)
        self._points = {name: arm for name, arm in study.arms.items() if isinstance(arm, Point)}
        refuse_swept(self._points.values(), settings, rounds, study.blocks)
        metrics = named_metrics(study.metrics)
        self.functions: dict[str, Callable[..., Any]] = {name: one for name, one in metrics if callable(one)}
        self.polls = {name: one for name, one in metrics if isinstance(one, Poll)}
        self.history = study.history
        self.seeds = _first_seeds([checked_seed(seed) for seed in study.seeds], seeds)
        self.blocks = {factor: _labelled(factor, values) for factor, values in study.blocks.items()}
        model = connection.pop("model", None)
        if model is not None and "model" in self.blocks:
            several = [name.strip() for name in model.split(",")] if isinstance(model, str) else [model]
            self.blocks["model"] = _labelled("model", [as_model(one) for one in several])
            model = several[0]

        options = connection.pop("options", None)  # Part of what a run is, so the arms must hold them.
        if options and "model" in self.blocks:
            self.blocks["model"] = {label: _with_options(one, options) for label, one in self.blocks["model"].items()}
            for one in self.blocks["model"].values():
                refuse_overriding_options(study.scenario.set({**settings, "model": one}), options, recorded=False)
            options = options if model else None

        def overridden(arm: str, scenario: Scenario) -> Scenario:
            """An arm that chose its own model keeps it."""
            applied, kept = for_arm(scenario, study.scenario, settings)
            self._warnings += [f"The arm {arm!r} keeps its own {key}." for key in kept]
            changed = scenario.set(applied) if applied else scenario
            changed = changed if rounds is None else changed.replace(rounds=rounds)
            follows = scenario.model == study.scenario.model
            return ModelOverride(model, options=options).apply(changed) if follows else changed

        self._base = overridden(study.baseline, study.scenario)
        self.arms = {study.baseline: self._base}
        self.levels = {name: arm.levels for name, arm in study.arms.items() if isinstance(arm, Cell)}
        for name, arm in study.arms.items():
            given = arm.scenario if isinstance(arm, Cell | Point) else arm
            if isinstance(given, Mapping):
                made = self._base.set(given)
                _, kept = for_arm(made, self._base, settings)
                self._warnings += [f"The arm {name!r} keeps its own {key}." for key in kept]
            else:
                made = overridden(name, given)
            self.arms[name] = made
        self._sweeps = self._lay_out_sweeps(replaying, stored)
        if not claim and not replaying:  # One condition's treated arm may rightly be another condition.
            self._refuse_twins()
        if len(self.arms) * len(self.seeds) * prod(map(len, self.blocks.values())) > MAX_RUNS:
            raise InputError(f"The study has over {MAX_RUNS:,} runs. Use fewer arms, blocks or seeds.")
        self.cells = {
            (arm, block): self._cell(arm, block) for arm in self.arms for block in product(*self.blocks.values())
        }
        for (arm, _), scenario in self.cells.items():
            if self.history and arm == study.baseline:  # The other arms were checked as they were made.
                refuse_fixed(self.history.scenario, scenario)
        self.calls_models = any(map(models_of, self.cells.values()))
        main = next(iter(self.cells.values())).model
        for cell, scenario in self.cells.items():
            if models_of(scenario) or not self.calls_models:
                self.cells[cell] = ModelOverride(**_applicable(connection, main, scenario.model)).apply(scenario)
        if not replaying:
            new = [scenario for (arm, _), scenario in self.cells.items() if arm not in stored]
            refuse_levelled(self.cells.values(), new)
        ModelOverride(**connection).warn_if_unused(self.cells.values())
        self.own_draws = [factor for factor in self.blocks if factor in study.own_draws]
        self._first_block = next(iter(self.cells))[1]
        self._rehearsal = Rehearsal([self.cells[arm, self._first_block] for arm in self.arms])

    def job(self, key: Key) -> Job:
        place = 0
        for (factor, levels), level in zip(self.blocks.items(), key.block, strict=True):
            if factor in self.own_draws:
                place = place * len(levels) + list(levels).index(level)
        # Seeds that follow one another still do, for designs that balance something over them.
        stride = _SEEDS_APART * (1 + max(map(abs, self.study.seeds)) // _SEEDS_APART) if place else 0
        scenario, seed = self.cells[key.arm, key.block], key.seed + place * stride
        return self.history.job(scenario, seed) if self.history else Job({1: scenario}, seed)

    def code(self, key: Key) -> Stages:
        """The scenarios that hold a run's code. `--model` may have given the run a block that the file lacks."""
        scenario = self.cells.get((key.arm, key.block)) or self.arms.get(key.arm, self._base)
        return self.history.stages(scenario) if self.history else {1: scenario}

    def manifest(self, folder: Path) -> tuple[Manifest, list[str]]:
        """What the folder is to register, and the warnings to give before starting."""
        stored = read_manifest(folder, continuing=True) if (folder / MANIFEST).exists() else None
        known = stored.arms if stored else {}
        passing_over = self._check_polls()
        wanted = Manifest(
            careb=__version__,
            suite=self.suite,
            arguments=self.arguments,
            arms={name: describe(scenario, like=known.get(name)) for name, scenario in self.arms.items()},
            blocks={factor: list(levels) for factor, levels in self.blocks.items()},
            seeds=self.seeds,
            metrics=self._primary_metrics(),
            questions={name: described(poll) for name, poll in self.polls.items()},
            history=self.history.start() if self.history else None,
            contrasts=contrast_weights(list(self.arms), self.study.contrasts, self.levels),
            propositions=self.study.propositions,
            own_propositions=self._own_propositions(),
            consistency=self.study.consistency,
            margins=self.study.margins,
            looks=self._looks(),
            own_draws=self.own_draws,
            sweeps=self._sweeps,
            factors=self.levels,
            max_failure_rate=self.study.max_failure_rate,
            claim=self.claim,
        )
        for name in wanted.margins:
            if name not in wanted.metrics:
                raise unknown("primary metric in the margins:", name, wanted.metrics)
        warnings: list[str] = []
        if stored:
            try:
                wanted, warnings = extended(stored, wanted, folder)
            except InputError as error:
                raise InputError(f"{error}{release_hint(stored.careb)}") from None
        elif _is_taken(folder):
            raise InputError(
                f"{folder} holds something that is not a study, and is left as it is. Choose another --out."
            )
        wanted.hash = wanted.content_hash()
        return wanted, [*self._warnings, *passing_over, *warnings, *self._weaknesses(wanted)]

    def confirm_release(self, folder: Path) -> None:
        """Refuse to go on with an earlier release's study unless this release reproduces every run of it."""
        if not (folder / MANIFEST).exists():
            return
        stored, measures = read_manifest(folder), read_measures(folder)
        if stored.careb == __version__:
            return
        for key in stored.runs():
            if (folder / key.file).exists():
                continued(self.job(key), folder / key.file)
                confirm_release(self.job(key), RunFile(folder / key.file))
            elif measures.careb != __version__ and key.file in measures.runs and measures.runs[key.file].digest:
                raise not_reproduced(folder, stored.careb, f"It lacks {key.file}, so that run cannot be checked.")

    def _check_polls(self) -> list[str]:
        warnings: list[str] = []
        for name, poll in self.polls.items():
            if self.history and poll.after is not None and poll.after < self.history.at:
                raise InputError(
                    f"The metric {name} asks after round {poll.after}, which is the same in every run. "
                    f"Choose round {self.history.at} or later."
                )
            for (arm, _), scenario in self.cells.items():
                warnings += check_poll(name, poll, arm, scenario)
            self._rehearsal.try_poll(poll)
        return list(dict.fromkeys(warnings))

    def _looks(self) -> list[int]:
        early = [seeds for seeds in self.study.looks if seeds < len(self.seeds)]
        return [*early, len(self.seeds)] if early else []

    def _cell(self, arm: str, block: tuple[str, ...]) -> Scenario:
        settings = {factor: self.blocks[factor][label] for factor, label in zip(self.blocks, block, strict=True)}
        if self.arms[arm].model != self._base.model:
            settings.pop("model", None)
        return self.arms[arm].set(settings) if settings else self.arms[arm]

    def _lay_out_sweeps(self, replaying: bool, stored: Collection[str]) -> list[Sweep]:
        """A point that is the baseline runs once, under the baseline's name."""
        sweeps: dict[tuple[str, str | None], Sweep] = {}
        for name, point in self._points.items():
            if name not in self.arms:
                continue
            (along, x), *second = point.values.items()
            by, series = second[0] if second else (None, None)
            points = sweeps.setdefault((along, by), Sweep(along=along, by=by, points={})).points
            if (x, series) in points.values():
                raise InputError(
                    f"The arm {name!r} lies where another arm does in the sweep of {along}. "
                    "For several curves, give one sweep a second keyword."
                )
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
        plain = {name: identity(describe(scenario)) | {"name": ""} for name, scenario in self.arms.items()}
        for first, second in combinations(list(self.arms), 2):
            if first not in self.arms or second not in self.arms or plain[first] != plain[second]:
                continue
            if second in self._points and (first in self._points or first == self.study.baseline):
                continue  # Two shares may round to the same number of agents, and a curve needs both.
            if self.arms[first].replace(name="_") != self.arms[second].replace(name="_"):
                continue  # They differ in code, which a description only names.
            if first == self.study.baseline and second in self.levels:  # The baseline is that cell of the grid.
                self.levels = {first if name == second else name: levels for name, levels in self.levels.items()}
                del self.arms[second]
            elif first == self.study.baseline:
                raise InputError(
                    f"The arm {second!r} is the same as the baseline, so it could show nothing. "
                    f"Change it, or remove it and name the baseline with baseline={second!r}."
                )
            else:
                raise InputError(f"The arms {first!r} and {second!r} are the same. Remove one.")

    def _own_propositions(self) -> list[dict[str, Any]]:
        world = self._base.world
        if not self.study.propositions:
            return []
        if not (declared := propositions_of(world)):
            raise InputError(f"{type(world).__name__} declares no propositions. Remove propositions=True.")
        if not is_own(world, "propositions"):
            return []
        for proposition in declared:
            for evidence in proposition.evidence:
                if not self._rehearsal.has(evidence.metric):
                    raise unknown("metric in the propositions:", evidence.metric, self._rehearsal.metrics)
        return [proposition.model_dump(mode="json") for proposition in declared]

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
        if warning := too_few_pairs(manifest):
            yield warning
        for seeds, alpha in zip(manifest.looks, alpha_spending(manifest.looks), strict=True) if manifest.looks else ():
            if seeds * per_seed < (least := fewest_pairs(tests, alpha)):
                yield f"The look after {count(seeds, 'seed')} can find no difference, which takes {least} pairs there."
        for name, arm in manifest.arms.items():
            scenario = self.cells.get((name, self._first_block))
            if scenario and not models_of(scenario) and scenario.resample != self._base.resample:
                yield f"The arm {name!r} calls no model, so it has no other samples to draw."
            if scenario and not models_of(scenario) and any(m.get("$type") == "Placebo" for m in arm["modules"]):
                yield f"The arm {name!r} calls no model, so its placebo is the same as switching the module off."


def _same_but_for_arguments(a: Scenario, b: Scenario) -> bool:
    """Each loading of a file makes its classes anew, so they are compared by their code."""
    a, b = (scenario.replace(name="_", arguments={}) for scenario in (a, b))
    if identity(describe(a)) != identity(describe(b)):
        return False
    return a == b or (fingerprint(a) is not None and fingerprint(a) == fingerprint(b))


def _with_options(choice: Any, options: dict[str, Any]) -> Any:
    model = as_model(choice)
    return with_options(model, options) if isinstance(model, Model) else model


def _applicable(connection: dict[str, Any], main: Model | str, model: Model | str) -> dict[str, Any]:
    """The connection given describes the main model. It must not send another's prompts and key to that address."""
    if not isinstance(main, Model) or not isinstance(model, Model) or model == main:
        return connection
    if model.base_url or model.name.partition(":")[0] != main.name.partition(":")[0]:
        return {}
    return connection


def _is_taken(folder: Path) -> bool:
    if not folder.is_dir():
        return folder.exists()
    return any(not path.name.startswith(".") for path in folder.iterdir())


def _first_seeds(seeds: list[int], wanted: int | None) -> list[int]:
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


def too_few_pairs(manifest: Manifest) -> str:
    """A warning, if the study is too small for any of its tests to be significant."""
    pairs, tests = len(manifest.seeds) * _pairs_per_seed(manifest), _tests(manifest)
    if pairs >= fewest_pairs(tests) or manifest.claim:
        return ""
    return (
        f"{count(pairs, 'pair')} cannot give a sign-flip p below {min(1, 2 / 2**pairs):.4g}. With "
        f"{count(tests, 'primary test')}, nothing can be significant below {fewest_pairs(tests)} pairs."
    )


def _pairs_per_seed(manifest: Manifest) -> int:
    return prod(len(manifest.blocks[factor]) for factor in manifest.own_draws)


def _tests(manifest: Manifest) -> int:
    return max(1, len(manifest.metrics) * len(manifest.contrasts), len(manifest.tested_propositions()))


class Plannable(ABC):
    """What such a file defines. `Study` and `Audit` return `Results`, which load these files, and so lie above this."""

    @abstractmethod
    def _plan(self, folder: Path | None = None, **overrides: Any) -> StudyPlan:
        """`folder` is the study's own, which holds a copy of any run that it starts from."""


class StudyKind(Plannable):
    """The base by which a `Study` is known."""


class AuditKind(Plannable):
    """The base by which an `Audit` is known."""


def load_plan(
    source: str | Path, audit: bool = False, settings: Mapping[str, Any] | None = None, **overrides: Any
) -> StudyPlan:
    """The settings fill the arguments of a `study` or `audit` function first, and the rest change its scenarios."""
    variable = "audit" if audit else "study"
    kind: type[Plannable] = AuditKind if audit else StudyKind
    design, rest = load(source, variable, kind, settings or {})
    _refuse_repeated_keys(locate(source, variable))
    arguments = {key: Secrets().hide(str(value), key) for key, value in (settings or {}).items() if key not in rest}
    suite = str(source) if source in shipped(variable) else None
    return design._plan(suite=suite, settings=rest, arguments=arguments, **overrides)


def plan_with_code(
    folder: Path, manifest: Manifest, suite: str | Path | None, plan: StudyPlan | None
) -> StudyPlan | None:
    """The user's code comes from `suite`, or else from the plan that ran the study, or else from its built-in suite."""
    suite = suite or (None if plan else manifest.suite)
    if not suite:
        return plan
    return load_plan(suite, audit=bool(manifest.claim), settings=manifest.arguments, replaying=True, folder=folder)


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
