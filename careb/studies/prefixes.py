"""Runs that have the same first rounds take those replies from one another's files, and so pay for them once."""

from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from careb.core.errors import InputError
from careb.engine.job import Job
from careb.scenario.answerers import agents_named, models_of
from careb.scenario.comparison import periods
from careb.scenario.definition import Scenario
from careb.store.reader import RunFile
from careb.studies.folder import Key, stored_manifest
from careb.studies.plan import StudyPlan

Period = tuple[str, int]
"""Its hash, and which of the sets of models with that description answers in it."""


class PrefixCache:
    """A file also holds the replies that it took, so one source is enough: whichever has the most of what a run needs.

    Runs are found by the hashes of their periods, since a sweep has too many arms to compare in pairs.
    """

    def __init__(self, plan: StudyPlan) -> None:
        self._folder, self._cells = plan.folder, plan.cells
        self._periods: dict[tuple[str, tuple[str, ...]], dict[Period, int]] = defaultdict(dict)
        self._begun: dict[tuple[Period, tuple[str, ...], int], list[tuple[int, Key]]] = defaultdict(list)
        """By period, block and seed, the runs that have begun, with those that stay in it longest first."""
        self._listed: set[Key] = set()
        namesakes: dict[str, list[list[Any]]] = defaultdict(list)
        for cell, scenario in plan.cells.items():
            if plan.history or not models_of(scenario):  # Forks take their replies from the run that they start from.
                continue
            found, answerers = periods(scenario), _answerers(scenario)
            if answerers not in (known := namesakes[next(iter(found))]):
                known.append(answerers)
            self._periods[cell] = {(past, known.index(answerers)): last for past, last in found.items()}
        stored = stored_manifest(self._folder) if self._periods else None
        for key in stored.runs() if stored else ():
            if (self._folder / key.file).exists():
                self._begin(key)

    def must_wait(self, key: Key, running: Collection[Key], complete: Collection[Key]) -> bool:
        """Whether a run in progress is paying for rounds that this one needs, and that no complete run has."""
        coming = max((self._shared(key, other) for other in running), default=0)
        if key in complete or not coming:
            return False
        as_good = takewhile(lambda found: found[1] >= coming, self._sharing(key))
        return not any(other in complete for other, _ in as_good)

    def with_cached_replies(self, job: Job, key: Key, running: Collection[Key], complete: Collection[Key]) -> Job:
        """The job of a run that now begins. A run that paused or failed is a source too, as far as it got."""
        most = 0
        for other, rounds in self._sharing(key) if key not in complete else ():
            if (other in running and other not in complete) or (file := self._file(other)) is None:
                continue
            [(calls,)] = file.query("SELECT COUNT(*) FROM calls WHERE round <= ?", [rounds])
            if calls > most:
                job, most = replace(job, lender=file, lent_rounds=rounds), calls
            if other in complete:  # The rest share no more than this one has.
                break
        self._begin(key)
        return job

    def free_rounds(self, key: Key, before: Collection[Key]) -> int:
        """For how many rounds it will pay nothing, given the folder and the runs that will go `before` it."""
        free = 0
        for other, rounds in self._sharing(key):
            if rounds <= free:
                break
            if other in before:
                free = rounds
            elif file := self._file(other):
                free = max(free, min(rounds, _reached(file, rounds)))
        self._begin(key)
        return free

    def _begin(self, key: Key) -> None:
        if key not in self._listed:
            self._listed.add(key)
            for period, last in self._periods[key.arm, key.block].items():
                insort(self._begun[period, key.block, key.seed], (last, key), key=lambda entry: -entry[0])

    def _shared(self, key: Key, other: Key) -> int:
        """How many first rounds two runs share."""
        if (key.block, key.seed) != (other.block, other.seed) or self._are_replicates(key, other):
            return 0
        ours, theirs = self._periods[key.arm, key.block], self._periods[other.arm, other.block]
        return max((min(last, theirs[period]) for period, last in ours.items() if period in theirs), default=0)

    def _sharing(self, key: Key) -> Iterator[tuple[Key, int]]:
        """The runs that have begun and share first rounds with it, and how many, with those that share most first."""
        seen = {key}
        for period, last in reversed(self._periods[key.arm, key.block].items()):
            for others_last, other in self._begun[period, key.block, key.seed]:
                if other not in seen and not self._are_replicates(key, other):
                    seen.add(other)
                    yield other, min(last, others_last)

    def _are_replicates(self, key: Key, other: Key) -> bool:
        """Arms that are alike from first to last each draw their own samples."""
        a, b = self._cells[key.arm, key.block], self._cells[other.arm, other.block]
        return not a.schedule and not b.schedule and a.rounds == b.rounds

    def _file(self, key: Key) -> RunFile | None:
        with suppress(InputError):  # It has written nothing, or is damaged, which its own turn reports.
            return RunFile(self._folder / key.file)
        return None


def _answerers(scenario: Scenario) -> list[Any]:
    """A request names its model, but two servers or two chat objects may go by one name."""
    own = [agent.model for agent in agents_named(scenario)] + [module.model for module in scenario.modules]
    return [scenario.model, scenario.judge, *own]


def _reached(file: RunFile, rounds: int) -> int:
    """A run that ended early leaves nothing to pay for in the rounds after that."""
    return rounds if file.meta().status == "complete" else max(file.digests(), default=0)
