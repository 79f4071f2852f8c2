"""A study, as its author writes it."""

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self, Unpack

from pydantic import Field, PositiveFloat, PositiveInt, StrictBool, StrictInt, field_validator, model_validator

from careb.core.agent import Name
from careb.core.errors import InputError, unknown
from careb.core.settings import Settings
from careb.llm.budget import LimitArguments, Limits
from careb.runs.asking.question import Poll, Question
from careb.runs.model_options import ModelOverride
from careb.runs.run import Run
from careb.runs.usage import MAX_FAILURE_RATE
from careb.scenario.definition import Scenario
from careb.scenario.files import nearby
from careb.studies.arms import Cell, Point
from careb.studies.history import History
from careb.studies.metrics import named_metrics
from careb.studies.plan import MAX_RUNS, BaseStudy, Invocation, Plannable, StudyPlan, StudySettings
from careb.studies.results import Results
from careb.studies.runner import run_study

# A block is a column of the results' tables, beside these.
_COLUMNS = "arm seed status digest file message metric n dropped mean low high p p_sign sd control fallbacks"


class Design(Settings, Plannable):
    """What studies and audits share.

    Attributes:
        scenario: The baseline, from which the other arms differ.
        seeds: The seeds on which every arm runs, or a count N for the seeds 1 to N. The default is 1 to 20.
        max_failure_rate: The share of a step's answers or an arm's runs that may fail, and of the pairs that may
            lack a value. Above it, no verdict is given.
    """

    scenario: Any = Field(kw_only=False)
    seeds: Sequence[int] = tuple(range(1, 21))
    max_failure_rate: float = Field(default=MAX_FAILURE_RATE, ge=0, le=1)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """`help` shows only a class's own docstring, so the shared settings are copied into it."""
        if cls.__doc__ and Design.__doc__:
            heading = "Attributes:\n"
            shared = inspect.cleandoc(Design.__doc__).partition(heading)[2]
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace(heading, f"{heading}{shared}\n", 1)
        super().__pydantic_init_subclass__(**options)

    @field_validator("seeds", mode="before")
    @classmethod
    def _seed_list(cls, seeds: Any) -> Any:
        seeds = range(1, seeds + 1) if isinstance(seeds, int) else seeds
        if hasattr(seeds, "__len__") and not 1 <= len(seeds) <= MAX_RUNS:
            raise InputError(f"A study takes from 1 to {MAX_RUNS:,} seeds. Write, say, seeds=range(20).")
        return tuple(seeds) if hasattr(seeds, "__iter__") else seeds

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: Sequence[int]) -> Sequence[int]:
        _refuse_repeats("seed", seeds)
        return seeds

    def run(
        self,
        out: str | Path,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        model: Any = None,
        base_url: str | None = None,
        progress: bool = True,
        **limits: Unpack[LimitArguments],
    ) -> Results:
        """Run whatever the folder still lacks, and give the results.

        The design is registered in the folder before the first run. The same call continues unfinished work. A run
        that fails stops no other, and one that is stuck on unusable replies pauses the study at its end.

        Args:
            out: The folder that holds the registration, the runs and the tables. It is made if need be.
            workers: How many runs go at once. By default it is one for each core, or four where a model answers.
            scheduler: The address of a Dask scheduler to send the runs to.
            model: Who answers in every arm that has not chosen for itself: PROVIDER:NAME, a `Model`, or a
                langchain-core chat model.
            base_url: The address of the server that has that model. An arm's model keeps its own address or provider.
            progress: Whether to show a progress bar.
            **limits: Limits such as `max_calls` and `max_cost`, as for `careb.run`. They hold for all the runs
                together.

        Returns:
            The `Results`, which `Results(out)` opens again later.

        Raises:
            InputError: The design cannot be run, or the folder holds a different one.
            Paused: It stopped early. The error's `partial` holds the results so far.
        """
        plan = self._plan(Invocation(Path(out), ModelOverride(model, base_url)))
        return run_study(plan, Limits(**limits), workers, scheduler, progress)


class Study(Design, BaseStudy):
    """An experiment: arms crossed with seeds. One seed gives every arm the same people and the same draws.

    An arm is a variant of the baseline scenario, and a contrast is the difference between two arms, paired by seed.
    `careb.arms` has ready-made arms. A study may have up to 100,000 runs.

    With `at`, the study starts from a stored run, given as a `Run` or its path in the scenario's place. Every run is
    then a fork of it, the seeds draw different futures, and the verdict is about that one history.

    Attributes:
        arms: By name, each arm besides the baseline: a scenario, or a dict of settings to change in the baseline.
            From a stored run it is a dict, which may also hold the `agent`, `without`, `model`, `policy`, `force`,
            `hide` and `set` of `Run.fork`.
        metrics: The primary metrics, which are fixed before the first run: names, functions of a `Run`, or typed
            `Question`s for the agents. If empty, they are those that `careb run` prints. A function gives a number,
            None, or `math.inf` for an event that never came in the planned rounds, and is refused if it later gives
            other values. Name a lambda as `("size", lambda run: ...)`.
        baseline: The name of the baseline's arm.
        contrasts: The (treatment, control) pairs of arms to compare. If empty, every arm is set against the baseline.
        blocks: Settings that are crossed with the seeds, each with a list of values or a dict of labelled ones. The
            contrasts are also given within each value. `--model A,B` replaces the values of a block of models.
        propositions: Whether to test, in every arm, the propositions that the world declares.
        consistency: By block, the share of its values in which a contrast must have its overall sign, to be called
            consistent. A block of one value leaves that untested.
        own_draws: The blocks whose levels each get people and draws of their own, and so count as separate pairs. The
            levels of any other block share a seed's, and count as one pair, which is dropped if any is missing.
        margins: By primary metric, the largest difference that would not matter. A contrast that is shown to lie
            within it is "equivalent".
        looks: After how many seeds the study looks at its primary contrasts, and stops if all are decided. The error
            rate is divided among these looks and the last.
        reference: A folder of human play, or True for the world's own `reference`. Each arm that has the settings of
            one of its designs is set beside those people, in the primary metrics. `margins` hold for that too.
        at: The first round in which the runs may differ from the stored run that they start from.
        code: Your scenario or its file, if that stored run used code of yours.

    Example:
        >>> scenario = load_scenario("dilemma", rounds=3)
        >>> study = Study(scenario, arms={"hostile": {"opponent": "always-defect"}}, metrics=["payoff"], seeds=2)
        >>> results = study.run("hostile-study", workers=1, progress=False)
        >>> results.contrasts()[["arm", "metric", "n"]].values.tolist()
        [['hostile', 'payoff', 2]]
    """

    scenario: Scenario | Run | str | Path = Field(kw_only=False)
    arms: dict[Name, Any] = {}
    metrics: Sequence[Any] = ()
    baseline: Name = "baseline"
    contrasts: Sequence[tuple[str, str]] = ()
    blocks: dict[str, Any] = {}
    propositions: bool = False
    consistency: dict[str, Annotated[float, Field(gt=0, le=1)]] = {}
    own_draws: Sequence[str] = ()
    margins: dict[str, PositiveFloat] = {}
    looks: Sequence[PositiveInt] = ()
    reference: StrictBool | str | Path | None = None
    at: StrictInt | None = None
    code: Scenario | str | Path | None = None

    @field_validator("scenario", "code", mode="plain")
    @classmethod
    def _beside_the_file(cls, given: Any) -> Any:
        """A suite's file may name another that lies beside it, which can be found only while it is being loaded."""
        if given is not None and not isinstance(given, Scenario | Run | str | Path):
            raise ValueError("It should be a Scenario, a Run or a path")
        return nearby(Path(given)) if isinstance(given, str | Path) and nearby(Path(given)).is_file() else given

    @field_validator("reference")
    @classmethod
    def _folder_beside_the_file(cls, given: Any) -> Any:
        return nearby(Path(given), Path.is_dir) if isinstance(given, str | Path) else given

    @field_validator("metrics", mode="before")
    @classmethod
    def _metric_list(cls, metrics: Any) -> Any:
        if isinstance(metrics, Mapping):
            return tuple(metrics.items())
        return (metrics,) if isinstance(metrics, str | Question | Poll) or callable(metrics) else metrics

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _refuse_repeats("arm", [self.baseline, *self.arms])
        _refuse_repeats("metric", [name for name, _ in named_metrics(self.metrics)])
        for name in self.blocks:
            if name in _COLUMNS.split():
                raise InputError(f"The results have a column {name!r} of their own. Write the block as 'world.{name}'.")
        if isinstance(self.scenario, Scenario):
            self._check_arms(self.scenario)
        else:
            self._check_forks()
        if not (self.arms or self.propositions or self.reference):
            raise InputError(
                'A study needs an arm to compare, such as arms={"no empathy": scenario.without("empathy")}.'
            )
        for name in self.consistency:
            if name not in self.blocks:
                raise unknown("block in the consistency criterion:", name, self.blocks)
        for name in self.own_draws:
            if name not in self.blocks:
                raise unknown("block in own_draws:", name, self.blocks)
        if self.looks and (list(self.looks) != sorted(set(self.looks)) or self.looks[-1] > len(self.seeds)):
            raise InputError(
                f"The looks are {list(self.looks)}. Give rising numbers of seeds, up to the study's {len(self.seeds)}."
            )
        if self.looks and (self.propositions or self.reference or not self.arms):
            biased = "comparison with people" if self.reference else "propositions"
            raise InputError(f"Looks stop a study by its contrasts, which would bias its {biased}. Remove one.")
        for name in chain.from_iterable(self.contrasts):
            if name not in (self.baseline, *self.arms):
                raise unknown("arm in the contrasts:", name, [self.baseline, *self.arms])
        return self

    def _check_arms(self, scenario: Scenario) -> None:
        if self.at is not None or self.code is not None:
            raise InputError("at and code are for a study that starts from a stored run, as in Study(run, at=12, ...).")
        for name, arm in self.arms.items():
            if isinstance(arm, Mapping):
                scenario.set(arm)
            elif not isinstance(arm, Scenario | Cell | Point):
                raise InputError(f"The arm {name!r} is a {type(arm).__name__}. Give a Scenario or a dict of settings.")

    def _check_forks(self) -> None:
        if self.at is None or self.scenario is None:
            raise InputError(
                "A study takes a Scenario, such as load_scenario(NAME) gives; "
                "or a stored run and a round, as in Study(run, at=12, ...)."
            )
        if self.reference:
            raise InputError("The futures of one history are no independent games. Remove the reference.")
        for name, arm in self.arms.items():
            if not isinstance(arm, Mapping):
                raise InputError(
                    f"The arm {name!r} is no dict. From a stored run, an arm says what to change, "
                    'as in {"without": "empathy"}.'
                )

    def _plan(self, invocation: Invocation) -> StudyPlan:
        settings = {name: value for name, value in self.settings().items() if name not in ("at", "code")}
        if not isinstance(self.scenario, Scenario):
            assert self.at is not None
            history = History(self.scenario, self.at, self.arms, self.code, invocation.folder, self.baseline)
            settings |= {"scenario": history.scenario, "arms": history.arms, "history": history}
        return StudyPlan(StudySettings(**settings), invocation)

    def __repr__(self) -> str:
        of = repr(self.scenario.name) if isinstance(self.scenario, Scenario) else f"a stored run from round {self.at}"
        return f"<Study of {of}: {', '.join([self.baseline, *self.arms])}; {len(self.seeds)} seeds>"

    __str__ = __repr__


def _refuse_repeats(kind: str, names: Sequence[Any]) -> None:
    """Raise `InputError` if any name is given twice."""
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"The {kind} {name!r} is given {times} times. Keep one, or rename the others.")
