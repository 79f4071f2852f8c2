"""What is to be run, whether a file holds that same run, and how it is sent to another process."""

import os
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle

from careb.core.errors import InputError
from careb.core.version import __version__, release_hint
from careb.llm.secrets import Secrets
from careb.scenario.answerers import models_of
from careb.scenario.comparison import differences, fingerprint, scenario_differences
from careb.scenario.definition import Scenario, Stages
from careb.scenario.description import Walk, describe, own_world_defaults
from careb.scenario.respondents import Seat, seated
from careb.scenario.sampling import SAMPLING, chosen_defaults, chosen_memory, goes_without_defaults, own_defaults
from careb.scenario.schedule import shortened
from careb.store.format import Meta
from careb.store.reader import RunFile

UNFINISHED = "It is still running, or was cut off."


@dataclass(frozen=True)
class Job:
    """A run or a fork, before it has a file."""

    stages: Stages
    seed: int
    parent: RunFile | None = None
    forked_at: int = 0
    origin: Mapping[str, Any] | None = None
    """The scenario as it was written; see `careb.scenario.comparison.origin`."""
    lender: RunFile | None = None
    """Another run, whose replies answer the same requests in the first `lent_rounds`."""
    lent_rounds: int = 0
    lineage: dict[str, Any] | None = None
    """What a fork's file says of its parent, for a job that carries on that fork without the parent at hand."""
    release_confirmed: bool = False
    """Whether this command has already replayed what an earlier release wrote to the job's file."""

    def __post_init__(self) -> None:
        """A survey's respondents are drawn here, so that nothing later sees the others."""
        if any(isinstance(agent, Seat) for one in self.stages.values() for agent in one.agents):
            drawn = {start: one.replace(agents=seated(one.agents, self.seed)) for start, one in self.stages.items()}
            object.__setattr__(self, "stages", drawn)

    @property
    def calls_models(self) -> bool:
        return any(map(models_of, self.stages.values()))

    @property
    def has_own_code(self) -> bool:
        """The user's code may read anything, so only executing it shows what it does today."""
        return any(Walk(scenario).code for scenario in self.stages.values())

    def secrets(self) -> Secrets:
        return Secrets(*(model for scenario in self.stages.values() for model in models_of(scenario)))

    def code(self) -> str | None:
        return fingerprint(self.stages[max(self.stages)])

    def meta(self) -> Meta:
        return Meta(
            careb=__version__,
            id=uuid4().hex,
            seed=self.seed,
            stages=[_stage(start, scenario) for start, scenario in self.stages.items()],
            defaults=own_world_defaults(self.stages[1]),
            parent=self._parent(),
            origin=self.origin,
            code=self.code(),
            modules={m.name: m.title or m.name for scenario in self.stages.values() for m in scenario.modules},
            state=self.stages[max(self.stages)].world.state,
            status="paused",
            message=UNFINISHED,
        )

    def mismatch(self, stored: Meta) -> list[str]:
        """How a stored run differs from this one."""
        if [stage["from"] for stage in stored.stages] != list(self.stages):
            return ["it was not forked at the same round"]
        found = differences(
            {"seed": stored.seed, "parent": _history(stored.get("parent"))},
            {"seed": self.seed, "parent": _history(self._parent())},
        )
        for stage in stored.stages:
            scenario = self.stages[stage["from"]]
            found += scenario_differences(stage["scenario"], scenario)
            names = {*stage.get("chosen", ())}.intersection(SAMPLING) ^ {*chosen_defaults(scenario)}
            names |= {*stage.get("defaults", ())} ^ {*own_defaults(scenario)}
            if names and goes_without_defaults(scenario):
                found.append(f"only one of them sends its chat model a {min(names)}")
        return found

    def extends(self, stored: Meta) -> bool:
        """Whether the stored run is this one with fewer rounds."""
        longer = self.stages[1].rounds > stored.stages[0]["scenario"]["rounds"]
        return longer and not self.shortened_to(stored).mismatch(stored)

    def shortened_to(self, stored: Meta) -> "Job":
        """This job with no more rounds than the stored run was given."""
        before = stored.stages[0]["scenario"]

        def as_before(scenario: Scenario) -> Scenario:
            arguments = {key: value for key, value in scenario.arguments.items() if key != "rounds"}
            arguments |= {key: value for key, value in before.get("arguments", {}).items() if key == "rounds"}
            return shortened(scenario, before["rounds"]).replace(arguments=arguments)

        return replace(self, stages={start: as_before(one) for start, one in self.stages.items()})

    def has_code_of(self, stored: Meta) -> bool:
        """Whether this very version of careb and of the user's files made the stored run."""
        return stored.get("code") is not None and stored["code"] == self.code()

    def _parent(self) -> dict[str, Any] | None:
        if self.parent is None:
            return self.lineage
        return {
            "at": self.forked_at,
            "digest": self.parent.digests()[self.forked_at - 1],
            "id": self.parent.meta().get("id"),
            "name": self.parent.path and self.parent.path.name,
        }


def _history(parent: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A fork may go on from a parent that was renamed or made anew, as long as the rounds that they share are alike."""
    return {key: parent.get(key) for key in ("at", "digest")} if parent else None


def _stage(start: int, scenario: Scenario) -> dict[str, Any]:
    chosen = [*chosen_defaults(scenario), *chosen_memory(scenario)]
    unseen = {"chosen": chosen, "defaults": own_defaults(scenario)}
    return {"from": start, "scenario": describe(scenario), **{key: names for key, names in unseen.items() if names}}


def stored_run(job: Job, path: Path | None) -> Meta | None:
    """The meta of the run that the job continues; None if there is nothing to lose. Another run there is refused."""
    if path is None or not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long.)
        return None
    if job.parent and job.parent.path and path.samefile(job.parent.path):
        raise InputError(f"{path} is the run being forked, and is left as it is. Choose another --out.")
    try:
        file = RunFile(path)
    except InputError as error:
        raise InputError(f"{str(error).rpartition('. ')[0]}. It is left as it is; choose another --out.") from None
    file.refuse_newer("continue")
    stored = file.meta()
    if not (found := job.mismatch(stored)) or job.extends(stored):
        return stored
    if is_empty(file):  # As after a mistyped model name.
        return None
    fix = f"Choose another --out.{release_hint(file.release())}"
    raise InputError(f"{path} holds a different run: {'; '.join(found[:3])}. {fix}")


def is_empty(file: RunFile) -> bool:
    """It holds no reply and no round of its own. What a fork shares is still in its parent."""
    own = "SELECT 1 FROM calls WHERE status NOT IN ('error', 'rejected') AND NOT inherited LIMIT 1"
    first_own_round = (file.meta().get("parent") or {}).get("at", 1)
    return not file.query(own) and max(file.digests(), default=0) < first_own_round


def pack(work: object) -> bytes:
    """For one of the user's own processes, with their modules by value. Nothing pickled is ever stored."""
    installed = (sys.prefix, sys.base_prefix, sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
    own = [
        module
        for name, module in list(sys.modules.items())
        if isinstance(file := vars(module).get("__file__") if hasattr(module, "__dict__") else None, str)
        and module.__name__ == name
        and (name.startswith("careb_file_") or not (file.startswith(installed) or "site-packages" in file))
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        packed: bytes = cloudpickle.dumps(work)
    except Exception as error:
        raise InputError(
            f"The scenario cannot be sent to a worker ({error}). Name models as PROVIDER:NAME, or use --workers 1."
        ) from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    return packed
