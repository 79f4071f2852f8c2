"""Which runs of a study share their first rounds, so that each of those calls is paid for once.

A run's file also holds what it borrowed, so one lender is enough: whichever has the most of what the run needs.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.engine.job import Job
from careb.scenario.answerers import agents_named, models_of
from careb.scenario.comparison import common_rounds
from careb.scenario.definition import Scenario
from careb.store.reader import RunFile
from careb.studies.folder import Key

Cell = tuple[str, tuple[str, ...]]


class Lending:
    """`cells` holds the scenario of each arm and block."""

    def __init__(self, cells: Mapping[Cell, Scenario], folder: Path) -> None:
        self._folder = folder
        self._shared: dict[Cell, dict[str, int]] = {cell: {} for cell in cells}
        earlier: dict[tuple[str, ...], list[str]] = {}
        for (arm, block), scenario in cells.items():
            if not models_of(scenario):
                continue
            for other in earlier.setdefault(block, []):
                if rounds := _shared_rounds(scenario, cells[other, block]):
                    self._shared[arm, block][other] = self._shared[other, block][arm] = rounds
            earlier[block].append(arm)

    def sharers(self, key: Key) -> dict[Key, int]:
        """The runs with which it shares first rounds, and how many."""
        return {key._replace(arm=arm): rounds for arm, rounds in self._shared.get((key.arm, key.block), {}).items()}

    def must_wait(self, key: Key, running: Iterable[Key], complete: Collection[Key]) -> bool:
        """Whether a run in progress is paying for rounds that this one needs, and that no complete run has."""
        if key in complete or not (sharers := self.sharers(key)):
            return False
        at_hand = max((rounds for other, rounds in sharers.items() if other in complete), default=0)
        return any(sharers.get(other, 0) > at_hand for other in running)

    def with_lender(self, job: Job, key: Key, running: Collection[Key], complete: Collection[Key]) -> Job:
        """A run that paused or failed lends too, as far as it got."""
        most = 0
        for other, file, rounds in self._files(key) if key not in complete else ():
            if other in running and other not in complete:
                continue
            [(calls,)] = file.query("SELECT COUNT(*) FROM calls WHERE round <= ?", [rounds])
            if calls > most:
                job, most = replace(job, lender=file, lent_rounds=rounds), calls
            if other in complete:  # The rest share no more than this one has.
                break
        return job

    def free_rounds(self, key: Key, before: Collection[Key]) -> int:
        """For how many rounds it will pay nothing, given the folder and the runs that will go `before` it."""
        coming = [rounds for other, rounds in self.sharers(key).items() if other in before]
        stored = [min(rounds, _reached(file, rounds)) for _, file, rounds in self._files(key)]
        return max([*coming, *stored], default=0)

    def _files(self, key: Key) -> Iterator[tuple[Key, RunFile, int]]:
        """Of the runs that share the most first."""
        for other, rounds in sorted(self.sharers(key).items(), key=lambda item: -item[1]):
            with suppress(InputError):  # It has not begun, or is damaged, which its own turn reports.
                yield other, RunFile(self._folder / other.file), rounds


def _shared_rounds(a: Scenario, b: Scenario) -> int:
    """Arms that are alike from first to last are replicates."""
    parted = a.schedule or b.schedule or a.rounds != b.rounds
    return common_rounds(a, b) if parted and _answerers(a) == _answerers(b) else 0


def _answerers(scenario: Scenario) -> list[Any]:
    """A request names its model, but two servers or two chat objects may go by one name."""
    own = [agent.model for agent in agents_named(scenario)] + [module.model for module in scenario.modules]
    return [scenario.model, scenario.judge, *own]


def _reached(file: RunFile, rounds: int) -> int:
    """A run that ended early leaves nothing to pay for in the rounds after that."""
    return rounds if file.meta().status == "complete" else max(file.digests(), default=0)
