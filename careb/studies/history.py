"""The stored run from which a study starts. Each of the study's runs is a fork of it, with a new seed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from careb.core.errors import CarebError, InputError, Paused
from careb.core.seeds import seed_for
from careb.engine.estimate import Counter, count_run
from careb.engine.job import Job
from careb.engine.thinker import InvalidAnswer
from careb.runs.forks import forked_job, intervened
from careb.runs.jobs import ScenarioSource, recorded_job
from careb.runs.model_options import ModelOverride
from careb.runs.run import Run, catalogue_of, code_of
from careb.scenario.changes import Force, Hide, Moment, Reseed
from careb.scenario.definition import Scenario
from careb.store.reader import RunFile
from careb.store.writer import write_whole
from careb.studies.folder import HISTORY, Start

_OF_A_FORK = ("agent", "without", "model", "policy", "force", "hide", "set")


class History:
    """`scenario` is what holds from round `at` on if nothing is changed, and `arms` is what holds in each arm.

    A contrast's seeds must begin just where its arms part. Any later, and one draw of what differs between them is
    copied to every seed. Any earlier, and the answer to force or the event to hide is no longer the stored run's. So
    arms that part later than the first have `controls`, which are the baseline again with seeds that begin there.
    """

    def __init__(
        self,
        source: Run | str | Path,
        at: int,
        arms: Mapping[str, Mapping[str, Any]],
        code: ScenarioSource | None,
        folder: Path,
        baseline: str,
    ) -> None:
        run = _opened(source, folder)
        self._tables, self.at = catalogue_of(run).tables, at
        self._parent = self._tables.file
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
        self._baseline, self._moments = baseline, {name: self._parting(name, arms[name]) for name in arms}
        self._first = self._moments[baseline] = min(self._moments.values(), default=Moment(), key=Moment.order)
        self._control_at = {self._first: baseline}
        for name, moment in self._moments.items():
            self._control_at.setdefault(moment, f"{baseline} for {name}")
        self.controls = [name for name in self._control_at.values() if name != baseline]
        if taken := [name for name in self.controls if name in arms]:
            raise InputError(f"The study needs the name {taken[0]!r} for an arm of its own. Rename yours.")
        self.arms |= dict.fromkeys(self.controls, self.scenario)
        self._moments |= {name: moment for moment, name in self._control_at.items()}

    def paired(self, contrast: str, weights: Mapping[str, float]) -> dict[str, float]:
        """The contrast, against the baseline whose seeds begin when its other arm's do."""
        moment, *others = {self._moments[arm] for arm in weights if arm != self._baseline}
        if others:
            raise InputError(
                f"The arms of {contrast!r} part from the stored run at different moments of round {self.at}, so one "
                "draw of what lies between would be copied to every seed. Compare each with the baseline."
            )
        return {self._control_at[moment] if arm == self._baseline else arm: one for arm, one in weights.items()}

    def start(self) -> Start:
        digest = self._tables.file.digests()[self.at if self._first.batch else self.at - 1]
        return Start(seed=self._tables.meta.seed, digest=digest, at=self.at, **self._first._asdict())

    def stages(self, scenario: Scenario) -> dict[int, Scenario]:
        return {**self._past, self.at: scenario}

    def job(self, arm: str, scenario: Scenario, seed: int) -> Job:
        """No future is the stored run's own, since the moment may have been chosen for what followed."""
        used = [self._tables.meta.seed, *(one.seed for one in self.scenario.interventions if isinstance(one, Reseed))]
        while seed in used:
            seed = seed_for("another future", seed)
        future = intervened(scenario, [Reseed(round=self.at, seed=seed, **self._moments[arm]._asdict())])
        return Job(self.stages(future), self._tables.meta.seed, self._parent, self.at)

    def store(self, folder: Path) -> None:
        """So that the study can go on without the original."""
        if not (folder / HISTORY).exists():
            try:
                write_whole(folder / HISTORY, self._parent)
            except OSError as error:
                raise Paused(f"Cannot write {folder / HISTORY}: {error.strerror}.") from None
        if self._parent.path is None:  # Workers are sent a file.
            self._parent = RunFile(folder / HISTORY)

    def _parting(self, name: str, changes: Mapping[str, Any]) -> Moment:
        """The moment of round `at` from which an arm's draws may differ from the baseline's."""
        if changes.keys() - {"agent", "force", "hide"}:
            return Moment()
        moments = []
        for one in self.arms[name].interventions[len(self.scenario.interventions) :]:
            if isinstance(one, Hide):
                event = self._tables.rows("events", "round = ?", (self.at,))[one.place]
                moments.append(Moment(event.batch + 1, one.place))
            elif isinstance(one, Force):  # The agent's later steps in that batch already rest on the forced one.
                steps = self._tables.rows(
                    "steps", "round = ? AND batch = ? AND agent = ?", (self.at, one.batch, one.agent)
                )
                moments.append(Moment(one.batch + 0.5 if steps[-1].step == one.step else one.batch))
        return min(moments, default=Moment(), key=Moment.order)

    def _arm(self, name: str, changes: Mapping[str, Any]) -> Scenario:
        if "seed" in changes:
            raise InputError(f"The arm {name!r} has a seed, but the study gives every arm its seeds. Remove it.")
        fork = {key: value for key, value in changes.items() if key in _OF_A_FORK}
        settings = {key: value for key, value in changes.items() if key not in _OF_A_FORK} | dict(fork.pop("set", {}))
        off = fork.pop("without", ())
        off = [off] if isinstance(off, str) else off
        try:
            override = ModelOverride(fork.pop("model", None))
            job = forked_job(
                self._tables,
                self.at,
                override,
                known=self._code,
                without=off,
                changes=settings,
                model_to_come=True,
                **fork,
            )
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
