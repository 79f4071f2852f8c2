"""The stored run from which a study starts. Each of the study's runs is a fork of it, with a new seed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from careb.core.errors import CarebError, InputError, Paused
from careb.engine.estimate import Counter, count_run
from careb.engine.job import Job
from careb.engine.thinker import InvalidAnswer
from careb.runs.forks import forked_job, intervened, warn_of_leaks
from careb.runs.jobs import ScenarioSource, recorded_job
from careb.runs.model_options import ModelOverride
from careb.runs.run import Run, catalogue_of, code_of
from careb.scenario.changes import Force, Hide, Reseed
from careb.scenario.definition import Scenario
from careb.store.writer import write_whole
from careb.studies.folder import HISTORY, Start

_OF_A_FORK = ("agent", "without", "model", "policy", "force", "hide", "set")


class History:
    """`scenario` is what holds from round `at` on if nothing is changed, and `arms` is what holds in each arm."""

    def __init__(
        self,
        source: Run | str | Path,
        at: int,
        arms: Mapping[str, Mapping[str, Any]],
        code: ScenarioSource | None,
        folder: Path,
    ) -> None:
        run = _opened(source, folder)
        self._tables, self.at = catalogue_of(run).tables, at
        try:
            self._code = recorded_job(self._tables, code or code_of(run)).stages
        except InputError as error:
            raise InputError(str(error).replace("--scenario FILE", "Study(..., code=FILE)")) from None
        self._past = forked_job(self._tables, at, known=self._code).stages
        if max(self._past) > at:
            raise InputError(
                f"The run is itself a fork from round {max(self._past)}. Start there or later, or from its parent."
            )
        self.scenario = self._past[at]
        self.arms = {name: self._arm(name, changes) for name, changes in arms.items()}
        self._hidden = {name: changes["hide"] for name, changes in arms.items() if changes.get("hide") is not None}
        # The arms are paired only if chance begins anew at the same moment in all, so that is after the last change.
        pinned: list[int] = []
        events = self._tables.rows("events", "round = ?", (at,))
        for scenario in (self.scenario, *self.arms.values()):
            now = [one for one in scenario.interventions if one.round == at]
            pinned += [one.batch for one in now if isinstance(one, Force)]
            pinned += [events[one.place].batch for one in now if isinstance(one, Hide)]
        self._batch = max(pinned, default=-1) + 1

    @property
    def own_seed(self) -> int:
        """The seed with which the stored run itself went on."""
        reseeds = [one.seed for one in self.scenario.interventions if isinstance(one, Reseed)]
        return int([self._tables.meta.seed, *reseeds][-1])

    def start(self) -> Start:
        digest = self._tables.file.digests()[self.at if self._batch else self.at - 1]
        return Start(seed=self._tables.meta.seed, digest=digest, at=self.at, batch=self._batch)

    def stages(self, scenario: Scenario) -> dict[int, Scenario]:
        return {**self._past, self.at: scenario}

    def job(self, scenario: Scenario, seed: int) -> Job:
        future = intervened(scenario, [Reseed(round=self.at, batch=self._batch, seed=seed)])
        return Job(self.stages(future), self._tables.meta.seed, self._tables.file, self.at)

    def store(self, folder: Path) -> None:
        """So that the study can go on without the original."""
        if not (folder / HISTORY).exists():
            try:
                write_whole(folder / HISTORY, self._tables.file.serialize())
            except OSError as error:
                raise Paused(f"Cannot write {folder / HISTORY}: {error.strerror}.") from None

    def warn_of_leaks(self, arm: str, changed: Path, unchanged: Path) -> None:
        """Given the files of one pair."""
        if arm in self._hidden:
            without, fork = (catalogue_of(Run(path)).tables for path in (unchanged, changed))
            warn_of_leaks(without, fork, self.at, self._hidden[arm])

    def _arm(self, name: str, changes: Mapping[str, Any]) -> Scenario:
        if "seed" in changes:
            raise InputError(f"The arm {name!r} has a seed, but the study gives every arm its seeds. Remove it.")
        fork = {key: value for key, value in changes.items() if key in _OF_A_FORK}
        settings = {key: value for key, value in changes.items() if key not in _OF_A_FORK} | dict(fork.pop("set", {}))
        off = fork.pop("without", ())
        off = [off] if isinstance(off, str) else off
        try:
            override = ModelOverride(fork.pop("model", None))
            job = forked_job(self._tables, self.at, override, known=self._code, without=off, changes=settings, **fork)
            if fork.get("force"):
                _try_answers(job)
            return job.stages[self.at]
        except InputError as error:
            raise InputError(f"In the arm {name!r}: {error}") from None


def _try_answers(job: Job) -> None:
    """Whether a forced answer is valid shows only as its question is asked, so that round is played with no call."""
    try:
        count_run(job, Counter(), last=job.forked_at)
    except InvalidAnswer:
        raise
    except CarebError:  # The real run meets it too, unless it came of a stand-in's answer.
        return


def _opened(source: Run | str | Path, folder: Path) -> Run:
    if isinstance(source, Run):
        return source
    if (folder / HISTORY).is_file() and not Path(source).exists():
        return Run(folder / HISTORY)
    return Run(source)
