"""Runs whatever a study's folder still lacks, and estimates what that would cost."""

import time
from collections import Counter as Tally
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing, suppress
from functools import partial
from itertools import pairwise

from careb.core.errors import CarebError, InputError, Paused
from careb.core.version import __version__
from careb.engine.alternatives import with_alternatives
from careb.engine.estimate import Counter, Estimate, count_run
from careb.engine.execution import first_unpaid_round
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.runs.asking.polls import MeasuredFile, count_polls, take_polls
from careb.runs.progress import Progress
from careb.runs.run import Run, with_code
from careb.runs.usage import call_counts
from careb.scenario.answerers import models_of
from careb.store.reader import RunFile
from careb.store.writer import exclusive
from careb.studies.cluster import cluster
from careb.studies.executors import Executor, Report, Submit, Task, processes, threads
from careb.studies.findings import Findings
from careb.studies.folder import (
    HISTORY,
    MANIFEST,
    MEASURES,
    Key,
    Manifest,
    Measures,
    Outcome,
    read_measures,
    stored_manifest,
    write,
)
from careb.studies.inference import first_seeds
from careb.studies.metrics import evaluate_all, same_value
from careb.studies.plan import StudyPlan
from careb.studies.results import Results, findings_of, planned_results
from careb.studies.sharing import Connections, DryRunReplies, RunReplies, SeedReplies

_MODEL_RUNS_AT_ONCE = 4
_SECONDS_BETWEEN_SAVES = 2
_MUCH_SHARED = 0.25


def estimate_study(plan: StudyPlan, counter: Counter, workers: int | None) -> tuple[Estimate, list[str]]:
    """The dry run of what is missing. Seeds cost about the same, so one stands for all that lack the same runs."""
    manifest, warnings = plan.manifest()
    plan.confirm_release()
    _check_workers(workers)
    counter.workers = workers or _MODEL_RUNS_AT_ONCE
    stopped = manifest.looks and (plan.folder / MANIFEST).exists() and Findings(plan.folder).stopped_at
    if plan.calls_models and not stopped:
        connections = Connections(plan)
        for keys, seeds in _missing_by_seed(plan, manifest):
            counter.times, asked = seeds, set[int]()
            with closing(SeedReplies(plan, connections, keys[0].seed)) as replies:
                for key in keys:
                    counter.unpaid = DryRunReplies(replies, key, asked)
                    _count(plan, key, counter)
    return with_alternatives(counter), warnings


def _missing_by_seed(plan: StudyPlan, manifest: Manifest) -> list[tuple[list[Key], int]]:
    """The unfinished runs of a seed, and for how many seeds they stand. One with a run under way stands alone."""
    measured, missing = read_measures(plan.folder).runs, defaultdict[int, list[Key]](list)
    for key in manifest.runs():
        outcome = measured.get(key.file)
        is_done = outcome and outcome.status == "complete" and plan.polls.keys() <= outcome.metrics.keys()
        if not (is_done and (plan.folder / key.file).exists()):
            missing[key.seed].append(key)
    alike = defaultdict[object, list[list[Key]]](list)
    for seed, keys in missing.items():
        under_way = any((plan.folder / key.file).exists() for key in keys)
        alike[seed if under_way else tuple((key.arm, key.block) for key in keys)].append(keys)
    return [(seeds[0], len(seeds)) for seeds in alike.values()]


def _count(plan: StudyPlan, key: Key, counter: Counter) -> None:
    job, path = plan.job(key), plan.folder / key.file
    counter.first_round = first_unpaid_round(job, path)
    if counter.first_round > 1 and path.exists() and RunFile(path).meta().status == "complete":
        take_polls(plan.polls, job, RunFile(path), Session(Limits()), counter)
    else:
        count_run(job, counter, partial(count_polls, plan.polls, counter=counter))


def _check_workers(workers: int | None) -> None:
    if workers is not None and (not isinstance(workers, int) or not 1 <= workers <= 1024):
        raise InputError(f"--workers is {workers}. Give a number from 1 to 1,024.")


def run_study(plan: StudyPlan, limits: Limits, workers: int | None, scheduler: str | None, progress: bool) -> Results:
    from careb.studies.export import store_analyses, write_tables

    _check_workers(workers)
    folder, plan.progress = plan.folder, progress
    plan.manifest()  # Refuse a bad study before anything is made.
    plan.confirm_release()
    moves = plan.people.scored_moves() if plan.people else []
    try:
        with exclusive(folder.resolve()):
            manifest, warnings = plan.manifest()
            keys = list(manifest.runs())
            with Progress(plan.invocation.suite or plan.study.scenario.name, len(keys), "run", progress) as bar:
                for warning in warnings:
                    bar.print(f"Warning: {warning}")
                runner = Runner(plan, manifest, Session(limits, bar.note), bar)
                runner.measures.moves = moves
                stop = runner.run(keys, workers, scheduler)
            results = planned_results(plan)
            write_tables(findings_of(results))
            store_analyses(findings_of(results), plan.job(keys[0]))
    except KeyboardInterrupt as interrupt:
        paused = Paused("Interrupted.")
        paused.partial = Results(folder) if (folder / MANIFEST).exists() else None
        raise paused from interrupt
    if stop is None and results.status == "paused":
        outcomes = findings_of(results).outcomes.values()
        stop = Paused(next(outcome.message for outcome in outcomes if outcome.status == "paused"))
    if stop is not None:
        stop.partial = results
        raise stop
    return results


class Runner:
    """Hands the missing runs to an executor, and keeps the folder's measures up to date as they end."""

    def __init__(self, plan: StudyPlan, manifest: Manifest, session: Session, bar: Progress) -> None:
        self.plan, self.manifest, self.folder, self.session, self.bar = plan, manifest, plan.folder, session, bar
        earlier = read_measures(self.folder)
        self.measures = Measures(careb=__version__, output_modes=earlier.output_modes, runs=earlier.runs)
        self.same_release = earlier.careb == __version__
        session.dialects |= earlier.learned()
        self.stop: CarebError | None = None
        self._connections = Connections(plan) if plan.calls_models and len(plan.cells) > 1 else None
        self._replies: dict[int, SeedReplies] = {}
        """For each seed whose runs have begun, until they have all ended."""
        self._calls, self._seeds_played = Tally[str](), set[int]()
        self.done = 0
        self._saved = time.monotonic()

    def run(self, keys: list[Key], workers: int | None, scheduler: str | None) -> CarebError | None:
        finished = {key for key in keys if self._is_finished(key)}
        missing = [key for key in keys if key not in finished]
        for key in keys:
            if key in finished:
                self._keep(key, self.measures.runs[key.file])
        for cell in dict.fromkeys((key.arm, key.block) for key in missing):
            self.session.expect(models_of(self.plan.cells[cell]))
        registered = stored_manifest(self.folder)
        with closing(self), self._executor(len(missing), workers, scheduler) as (submit, capacity):
            write(self.folder / MANIFEST, self.manifest)
            if self.plan.history:
                self.plan.history.store(self.folder)
            try:
                for stage in self._stages(missing):
                    for key, (outcome, stop, dialects) in self._reports(stage, submit, capacity):
                        self.session.adopt(dialects)
                        self.stop = self.stop or stop
                        self._keep(key, outcome)
            except InputError as error:
                self.stop = error
            finally:
                self._save()
        if isinstance(self.stop, InputError):
            self._withdraw(registered)
            raise self.stop
        return self.stop

    def close(self) -> None:
        for replies in self._replies.values():
            replies.close()

    def _stages(self, missing: list[Key]) -> Iterator[list[Key]]:
        """The runs of one look after another, until a look decides everything or cannot be taken yet."""
        if not self.manifest.looks:
            yield missing
            return
        for start, end in pairwise([0, *self.manifest.looks]):
            seeds = set(self.manifest.seeds[start:end])
            yield [key for key in missing if key.seed in seeds]
            self._save()
            findings = Findings(self.folder)
            so_far = first_seeds(self.manifest, findings.outcomes, end).values()
            if findings.stopped_at == end or any(outcome.status == "paused" for outcome in so_far):
                return

    def _withdraw(self, registered: Manifest | None) -> None:
        """A refused command registers nothing, since what is registered can never be taken back."""
        if registered:
            write(self.folder / MANIFEST, registered)
        elif not any(self.folder.glob("runs/*.careb")):
            for name in (MANIFEST, MEASURES, HISTORY):
                (self.folder / name).unlink(missing_ok=True)
            for folder in (self.folder / "runs", self.folder):
                with suppress(OSError):
                    folder.rmdir()

    def _was_complete(self, key: Key) -> bool:
        outcome = self.measures.runs.get(key.file)
        return outcome is not None and outcome.status == "complete" and (self.folder / key.file).exists()

    def _is_finished(self, key: Key) -> bool:
        if not (self.same_release and self._was_complete(key)):
            return False
        stored, job = RunFile(self.folder / key.file).meta(), self.plan.job(key)
        same = stored["status"] == "complete" and job.has_code_of(stored) and not job.mismatch(stored)
        measured = self.measures.runs[key.file].metrics
        polled = all(name in measured and poll.question.rule is None for name, poll in self.plan.polls.items())
        return same and polled and not job.has_own_code

    def _executor(self, runs: int, workers: int | None, scheduler: str | None) -> Executor:
        import loky

        if scheduler and runs:
            return cluster(scheduler, self.session)
        limits = self.session.limits  # A newcomer may bring a model, and only threads share a budget.
        if self.plan.calls_models or limits.max_calls is not None or limits.max_cost is not None:
            return threads(workers or _MODEL_RUNS_AT_ONCE, self.session)
        workers = min(runs, workers or loky.cpu_count())
        return processes(workers) if workers > 1 else threads(1, self.session)

    def _reports(self, keys: list[Key], submit: Submit, capacity: Callable[[], int]) -> Iterator[tuple[Key, Report]]:
        """A dying process takes its neighbours' runs with it, so each of those is tried again, alone.

        A run is given up when its worker dies twice with no new reply in between.
        """
        queue, retries = deque(keys), deque[Key]()
        running: dict[Future[Report], Key] = {}
        calls_at_death: dict[Key, int] = {}
        left = Tally(key.seed for key in keys)
        while running or ((queue or retries) and not self.stop):
            slots = 1 if retries or calls_at_death.keys() & running.values() else capacity()
            while len(running) < slots and not self.stop and (retries or queue):
                key = self._take(retries or queue, running.values())
                task = Task(self.plan.job(key), self.plan.polls)
                running[submit(task, self.folder / key.file, self._shared(key))] = key
            for future in wait(running, timeout=10, return_when=FIRST_COMPLETED).done:
                key = running.pop(future)
                try:
                    yield key, future.result()
                except BrokenExecutor:
                    path = self.folder / key.file
                    calls = dict(call_counts(MeasuredFile(path))) if path.exists() else {}
                    if calls_at_death.get(key) == calls.get("total", 0):
                        yield key, (Outcome(status="failed", message="Its worker died twice.", calls=calls), None, {})
                    else:
                        calls_at_death[key] = calls.get("total", 0)
                        self.measures.runs[key.file] = Outcome(status="paused", message="Its worker died.", calls=calls)
                        retries.append(key)
                        continue
                left[key.seed] -= 1
                if not left[key.seed] and key.seed in self._replies:
                    self._replies.pop(key.seed).close()

    def _take(self, queue: deque[Key], running: Collection[Key]) -> Key:
        """Runs go seed by seed, so that a provider that drifts hits all arms alike.

        But where arms have shared much, a seed's first run goes ahead, since the others would only wait for its calls.
        Later seeds keep the workers busy meanwhile.
        """
        key = queue[0]
        if self._calls["inherited"] > _MUCH_SHARED * self._calls["total"]:
            opening = {other.seed for other in running} - self._seeds_played
            key = next((other for other in queue if other.seed not in opening), key)
        queue.remove(key)
        return key

    def _shared(self, key: Key) -> RunReplies | None:
        if self._connections is None:
            return None
        if key.seed not in self._replies:
            self._replies[key.seed] = SeedReplies(self.plan, self._connections, key.seed)
        return RunReplies(self._replies[key.seed], key)

    def _keep(self, key: Key, outcome: Outcome) -> None:
        if outcome.status == "complete":
            self._calls.update(outcome.calls)
            self._seeds_played.add(key.seed)
            outcome.metrics |= self._own_metrics(key, outcome)
        if not isinstance(self.stop, InputError) or outcome.status == "complete":
            self.measures.runs[key.file] = outcome
        self.done += outcome.status != "paused"
        self.bar.update(self.done)
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self._save()

    def _own_metrics(self, key: Key, outcome: Outcome) -> dict[str, float | None]:
        """The manifest holds only a function's name, and no rule, so their values are what show a redefinition."""
        if not self.plan.functions and not self.plan.polls:
            return {}
        result = with_code(Run(self.folder / key.file), self.plan.code(key))
        earlier = self.measures.runs.get(key.file)
        values = evaluate_all(self.plan.functions, result) | {name: outcome.metrics[name] for name in self.plan.polls}
        before = earlier.metrics if earlier and earlier.digest == outcome.digest else {}
        for name in values:
            if name in before and name in self.manifest.metrics and not same_value(before[name], values[name]):
                raise InputError(
                    f"The primary metric {name} gave {before[name]} for the run ({key}), and now gives {values[name]}. "
                    "Restore it and give the new one another name, or choose another --out."
                )
        return values

    def _save(self) -> None:
        self.measures.dialects = dict(self.session.dialects)
        self.measures.output_modes = {model: dialect.mode for model, dialect in self.measures.dialects.items()}
        write(self.folder / MEASURES, self.measures)
        self._saved = time.monotonic()
