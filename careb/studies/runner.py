"""Runs whatever a study's folder still lacks, and estimates what that would cost."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from functools import partial
from itertools import pairwise

from careb.core.errors import CarebError, InputError, Paused
from careb.core.version import __version__
from careb.engine.estimate import Counter, Estimate, count_run
from careb.engine.execution import first_unpaid_round
from careb.engine.job import Job
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.runs.asking.polls import MeasuredFile, count_polls, take_polls
from careb.runs.progress import Progress
from careb.runs.run import Run, with_code
from careb.runs.usage import call_counts
from careb.store.reader import RunFile
from careb.store.writer import exclusive
from careb.studies.executors import Executor, Report, Submit, Task, cluster, processes, threads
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
from careb.studies.prefixes import PrefixCache
from careb.studies.results import Results, findings_of, planned_results

_MODEL_RUNS_AT_ONCE = 4
_SECONDS_BETWEEN_SAVES = 2


def estimate_study(plan: StudyPlan) -> tuple[Estimate, list[str]]:
    """The dry run of what is missing. Seeds cost about the same, so one of each arm stands for the rest."""
    manifest, warnings = plan.manifest()
    plan.confirm_release()
    folder = plan.folder
    alike: dict[tuple[str, tuple[str, ...], int, int], list[Job]] = {}
    stopped = manifest.looks and (folder / MANIFEST).exists() and Findings(folder).stopped_at
    cache, coming, counter = PrefixCache(plan), set[Key](), Counter()
    for key in manifest.runs() if plan.calls_models and not stopped else ():
        path = folder / key.file
        job = plan.job(key)
        first = first_unpaid_round(job, path)
        if first > 1 and path.exists() and RunFile(path).meta().status == "complete":  # It may have ended early.
            take_polls(plan.polls, job, RunFile(path), Session(Limits()), counter)
            continue
        free = cache.free_rounds(key, coming)
        first = max(first, free + 1)
        coming.add(key)
        if first <= job.stages[1].rounds or plan.polls:
            alike.setdefault((key.arm, key.block, first, free), []).append(job)
    for (_, _, first, free), jobs in alike.items():
        counter.first_round, counter.times = first, len(jobs)
        count_run(jobs[0], counter, partial(count_polls, plan.polls, counter=counter, free_rounds=free))
    return counter.estimate(), warnings


def run_study(plan: StudyPlan, limits: Limits, workers: int | None, scheduler: str | None, progress: bool) -> Results:
    from careb.studies.export import store_analyses, write_tables

    if workers is not None and (not isinstance(workers, int) or not 1 <= workers <= 1024):
        raise InputError(f"--workers is {workers}. Give a number from 1 to 1,024.")
    folder = plan.folder
    plan.manifest()  # Refuse a bad study before anything is made.
    plan.confirm_release()
    try:
        with exclusive(folder.resolve()):
            manifest, warnings = plan.manifest()
            keys = list(manifest.runs())
            with Progress(plan.invocation.suite or plan.study.scenario.name, len(keys), "run", progress) as bar:
                for warning in warnings:
                    bar.print(f"Warning: {warning}")
                runner = Runner(plan, manifest, Session(limits, bar.note), bar)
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
        self.cache = PrefixCache(plan)
        self.complete: set[Key] = set()
        self.done = 0
        self._saved = time.monotonic()

    def run(self, keys: list[Key], workers: int | None, scheduler: str | None) -> CarebError | None:
        finished = {key for key in keys if self._is_finished(key)}
        missing = [key for key in keys if key not in finished]
        self.complete = {key for key in keys if self._was_complete(key)}
        for key in keys:
            if key in finished:
                self._keep(key, self.measures.runs[key.file])
        registered = stored_manifest(self.folder)
        with self._executor(len(missing), workers, scheduler) as (submit, capacity):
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
        while running or ((queue or retries) and not self.stop):
            slots = 1 if retries or calls_at_death.keys() & running.values() else capacity()
            while len(running) < slots and not self.stop and (key := self._take(retries or queue, running.values())):
                job = self.cache.with_cached_replies(self.plan.job(key), key, running.values(), self.complete)
                running[submit(Task(job, self.plan.polls), self.folder / key.file)] = key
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

    def _take(self, queue: deque[Key], running: Collection[Key]) -> Key | None:
        """The first run that need not wait for another's calls. Later seeds keep the workers busy meanwhile."""
        key = next((key for key in queue if not self.cache.must_wait(key, running, self.complete)), None)
        if key:
            queue.remove(key)
        return key

    def _keep(self, key: Key, outcome: Outcome) -> None:
        if outcome.status == "complete":
            self.complete.add(key)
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
