"""What studies and audits share: a baseline, seeds, and the way to run them."""

import inspect
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from pydantic import Field, field_validator

from careb.core.errors import InputError
from careb.core.settings import Settings
from careb.llm.budget import LimitArguments, Limits
from careb.studies.folder import stored_arms
from careb.studies.plan import MAX_RUNS
from careb.studies.results import Results
from careb.studies.runner import run_study
from careb.studies.suites import Plannable


class Design(Settings, Plannable):
    """What studies and audits share.

    Attributes:
        scenario: The baseline, from which the other arms differ.
        seeds: The seeds on which every arm runs, or a count N for the seeds 1 to N. The default is 1 to 20.
        max_failure_rate: The share of an arm's replies or runs that may fail, and of a contrast's pairs that may
            lack a value. Above it, no verdict is given.
    """

    scenario: Any = Field(kw_only=False)
    seeds: Sequence[int] = tuple(range(1, 21))
    max_failure_rate: float = Field(default=0.1, ge=0, le=1)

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
        refuse_repeats("seed", seeds)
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

        The design is registered in the folder before the first run. The same call continues unfinished work.

        Args:
            out: The folder that holds the registration, the runs and the tables. It is made if need be.
            workers: How many runs go at once. By default it is one for each core, or four where a model answers.
            scheduler: The address of a Dask scheduler to send the runs to.
            model: Who answers in every arm that has not chosen for itself: PROVIDER:NAME, a `Model`, or a
                langchain-core chat model.
            base_url: The address of the server that has that model.
            progress: Whether to show a progress bar.
            **limits: Limits such as `max_calls` and `max_cost`, as for `careb.run`. They hold for all the runs
                together.

        Returns:
            The `Results`, which `Results(out)` opens again later.

        Raises:
            InputError: The design cannot be run, or the folder holds a different one.
            Paused: It stopped early. The error's `partial` holds the results so far.
        """
        plan = self._plan(Path(out), model=model, base_url=base_url, stored=stored_arms(Path(out)))
        return run_study(plan, Path(out), Limits(**limits), workers, scheduler, progress)


def refuse_repeats(kind: str, names: Sequence[Any]) -> None:
    """Raise `InputError` if any name is given twice."""
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"The {kind} {name!r} is given {times} times. Keep one, or rename the others.")
