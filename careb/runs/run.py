"""`run`, and the `Run` that it returns."""

import os
from collections.abc import Callable, Iterable, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from careb.core.errors import CarebError, InputError, unknown
from careb.engine.alternatives import estimate_run
from careb.engine.estimate import Counter, Estimate
from careb.engine.execution import execute
from careb.engine.job import Job
from careb.engine.session import Session
from careb.llm.budget import LimitArguments, Limits
from careb.metrics.general import agreement
from careb.metrics.tables import Tables
from careb.runs.asking.inquiry import Inquiry
from careb.runs.asking.interviews import interview, stored_answers
from careb.runs.asking.question import Questions, questionnaire
from careb.runs.asking.survey_table import survey_table
from careb.runs.asking.why import Explanation, explain, explanations_table
from careb.runs.catalogue import Catalogue, agents_table, turnover_table
from careb.runs.export import IN_PARTS, export_run, write_file
from careb.runs.forks import extended_job, forked_job
from careb.runs.jobs import ScenarioSource, free_path, job_to_replay, new_job
from careb.runs.methods import run_methods
from careb.runs.model_options import ModelOverride
from careb.runs.progress import Progress
from careb.runs.replay import replay_run, tell_unchecked
from careb.runs.summary import Summary, failures_line, origin_line, summarise
from careb.runs.trace import Trace
from careb.runs.usage import usage
from careb.scenario.definition import Scenario, Stages
from careb.scenario.shipped import run_path
from careb.store.reader import RunFile
from careb.store.writer import write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Run:
    """One stored execution, as far as it had got when opened. Opening a run executes nothing from it.

    Args:
        path: A file that `run` or `careb run` wrote, or the name of a recording that `careb list` shows.

    Attributes:
        path: Its file, or None if it lives in memory.
        status: "complete", "paused" or "failed".
        seed: The seed of its random draws.
        rounds: How many rounds are finished.
        agents: The names of all who were ever there.
        digest: A hash of all that happened. Two runs with the same digest have the same history.

    Example:
        >>> _ = careb.run("dilemma", out="game.careb")
        >>> Run("game.careb").rounds
        10
    """

    def __init__(self, path: str | Path | RunFile) -> None:
        if not isinstance(path, RunFile) and Path(path, "manifest.json").is_file():
            raise InputError(f"{path} is a study, not a run. Give one of the files in {Path(path, 'runs')}.")
        file = path if isinstance(path, RunFile) else RunFile(run_path(path))
        self._tables = tables = Tables(file)
        self._catalogue = Catalogue(tables)
        self._source: Stages | None = None
        self.path: Path | None = file.path
        self.status: str = tables.meta["status"]
        self.seed: int = tables.meta["seed"]
        self.rounds: int = tables.rounds
        self.agents: list[str] = tables.names
        self.digest: str = tables.digest

    def summary(self) -> Summary:
        """What made the run, how it ended, its calls and its metrics, as a dict with typed keys."""
        return summarise(self._catalogue)

    def methods(self) -> str:
        """What a paper must report of this run, as Markdown: the model, its prompts and calls, and its replay."""
        return run_methods(self._tables)

    def metrics(self) -> pd.DataFrame:
        """A row for each metric: its value, NaN where undefined, and its meaning."""
        rows = [(name, found.value, found.meaning) for name, found in self._catalogue.measures().items()]
        return pd.DataFrame(rows, columns=["metric", "value", "meaning"]).astype({"value": float}).set_index("metric")

    def metric(self, name: str) -> float | None:
        """One metric's value, or None where it is undefined. `metrics()` lists the names."""
        for _, family in self._catalogue.families(everything=True):
            if name in family:
                value: float | None = family[name].value
                return value
        raise unknown("metric", name, self._catalogue.measures(everything=True))

    def table(self, name: str) -> pd.DataFrame:
        """One of the run's tables.

        Args:
            name: "agent_rounds", "rounds", "agents", "turnover", "events", "ties", "pairs", "network", "steps",
                "calls" or "usage"; or, of later questions, "interviews", "survey", "explanations" or "inquiry_calls".
        """
        if name not in TABLES:
            raise unknown("table", name, TABLES)
        return TABLES[name](self._catalogue).copy()

    def trace(self, agent: str, round: int | None = None) -> Trace:
        """What one agent saw, felt, judged, intended and did.

        Args:
            agent: Its name.
            round: One round, counted from 1. Without it, all of them.

        Returns:
            A story when printed, which is also a sequence of steps.

        Example:
            >>> careb.run("dilemma").trace("Robin", round=1)[0].step
            'move'
        """
        return Trace(self._tables, agent, round)

    def plot(self, metric: str, by: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw a measure over the rounds, with any change, shock or fork marked, as a matplotlib figure.

        Args:
            metric: A numeric column of the `agent_rounds`, `rounds` or `network` table.
            by: A column of `agent_rounds` or `agents`, such as "agent" or "group". Each of its values gets a line.
            ax: Axes of your own on which to draw.

        Example:
            >>> len(careb.run("hamlet").plot("utility", by="agent").axes[0].lines)
            4
        """
        from careb.runs.plots import plot_measure  # Loads NetworkX.

        figure: Figure = plot_measure(self._catalogue, metric, by, ax)
        return figure

    def plot_network(
        self, round: int | None = None, by: str = "group", *, links: str | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the society in one round as a matplotlib figure. Each agent has the same place in every round.

        Args:
            round: By default it is the last.
            by: A column of `agent_rounds` or `agents`, by which agents are coloured.
            links: "ties" for closeness after that round, or "events" for who dealt with whom in it. By default it is
                the ties, if the run has any.
            ax: Axes of your own on which to draw.
        """
        from careb.runs.plots import plot_network

        figure: Figure = plot_network(self._catalogue, round, by, links, ax)
        return figure

    def agreement(self, other: "Run", measure: str) -> float | None:
        """How often an agent's measure, such as its action, is the same in both runs, where both have it.

        Args:
            other: The run to compare with.
            measure: A column of the `agent_rounds` table.
        """
        return agreement(self._tables.agent_rounds, other._tables.agent_rounds, measure)

    def export(self, folder: str | Path) -> list[Path]:
        """Write every table into `folder` as CSV, and the ties and interactions as GraphML, and return the files."""
        tables = {name: make(self._catalogue) for name, make in TABLES.items() if name not in IN_PARTS}
        return export_run(self._catalogue, tables | {"metrics": self.metrics().reset_index()}, Path(folder))

    def save(self, path: str | Path) -> "Run":
        """Copy the run to a new file at `path`, even while it is being written, and return the copy."""
        target = Path(path)
        if target.exists():
            raise InputError(f"{target} already exists, and is left as it is. Choose another path.")
        write_file(target, self._tables.file, "path")
        return Run(target)

    def replay(self, scenario: ScenarioSource | None = None, *, progress: bool = True) -> str:
        """Re-execute from the journal, with no key and no network, and raise at the first difference.

        It confirms the answers, explanations and derived values too, and says on standard error which it could not.

        Args:
            scenario: Your scenario or its file, if the run used code of yours. The settings come from the run.
            progress: Whether to show progress on standard error.

        Returns:
            The digest, now confirmed.
        """
        tell_unchecked(replay_run(self._tables, job_to_replay(self._tables, scenario or self._source), progress))
        return self.digest

    def fork(
        self,
        at: int,
        *,
        out: str | Path | None = None,
        without: str | Iterable[str] = (),
        set: Mapping[str, Any] | None = None,
        model: Any = None,
        base_url: str | None = None,
        scenario: ScenarioSource | None = None,
        progress: bool = True,
        agent: str | None = None,
        policy: Callable[..., Any] | None = None,
        force: Mapping[str, Any] | None = None,
        hide: int | None = None,
        seed: int | None = None,
        **limits: Unpack[LimitArguments],
    ) -> "Run":
        """A new run with the same history before some round, and from then on these changes.

        A module that is switched off is in no later prompt, but what agents did under it stays history. A fork of a
        fork keeps the changes that its parent made in later rounds. To resume an unfinished fork, repeat this call.

        Args:
            at: The first round that may differ.
            out: The new run's file. Without one, it stays in memory.
            without: Modules to switch off.
            set: Settings or templates to change, as `Scenario.set` takes them.
            model: Another model to answer.
            base_url: The address of a local or compatible server.
            scenario: Your scenario or its file, if the run used code of yours. Its edits become changes too.
            progress: Whether to show progress on standard error.
            agent: The one agent to whom `without`, `model`, `policy` and `force` apply. A newcomer is changed from
                round `at` or from its arrival, whichever is later.
            policy: `policy(ask, mind)` answers the world's questions to that agent.
            force: By the name of a step in round `at`, the answer that the agent is made to give, as a dict. Fields
                that are left out keep the values that it gave.
            hide: An event of round `at` that nobody else notices, by its row in `table("events")`.
            seed: A new seed for what follows. It begins after the forced answer or the hidden event, if there is one.
            **limits: Such as `max_calls`, as for `run`.

        Example:
            >>> parent = careb.run(careb.load_scenario("hamlet", rounds=3))
            >>> parent.fork(2).digest == parent.digest != parent.fork(2, without="empathy").digest
            True
        """
        job = forked_job(
            self._tables,
            at,
            ModelOverride(model, base_url),
            given=scenario,
            known=self._source,
            without=[without] if isinstance(without, str) else without,
            changes=set,
            agent=agent,
            policy=policy,
            force=force,
            hide=hide,
            seed=seed,
        )
        return run_job(job, out, session_with(limits), progress)

    def interview(
        self,
        questions: Questions,
        *,
        after: int | None = None,
        agents: str | Iterable[str] | None = None,
        model: Any = None,
        base_url: str | None = None,
        scenario: ScenarioSource | None = None,
        progress: bool = True,
        **limits: Unpack[LimitArguments],
    ) -> pd.DataFrame:
        """Put questions to agents as they were after some round. Nobody remembers being asked.

        The answers are stored in the run's file, so asking again makes no call. The run's history stays as it is.
        There may be 1,000 questions, of 10,000 characters each. A free answer of over 1,000 characters is asked for
        again, and the table `inquiry_calls` keeps every reply as it came.

        Args:
            questions: A text or a `Question`, a list of them, a dict of them by name, or the path of a questionnaire.
                The text "purpose" asks what the agent thinks the experiment tests.
            after: The round. By default it is the last, and 0 is before the first.
            agents: Whom to ask. By default it is everyone who was then there.
            model: The run's own model, where its file cannot say how to reach it; or another, to answer in its place.
            base_url: The address of a local or compatible server.
            scenario: Your scenario or its file, if the run used code of yours.
            progress: Whether to show progress on standard error.
            **limits: Such as `max_calls`, as for `run`.

        Returns:
            A row for each agent and question, with the columns round, agent, question, answer, and by whom it is.
            If any agent declined or did not know, its answer is empty, and a further column `missing` says which.
            An agent with no model, where the question has no rule, has an empty answer by "nobody".

        Example:
            >>> close = careb.Question("How close are you to Bo?", scale=(1, 5), rule=lambda mind: mind.closeness("Bo"))
            >>> careb.run("hamlet").interview(close, after=0, agents=["An", "Dana"])["answer"].tolist()
            [5, 3]
        """
        asked = questionnaire(questions)
        code, override = scenario or self._source, ModelOverride(model, base_url)
        with Inquiry(self._tables.file, session_with(limits)) as inquiry:
            return interview(self._tables, code, override, inquiry, asked, after, agents, progress)

    def why(
        self,
        agent: str,
        round: int,
        step: str | None = None,
        *,
        samples: int | None = None,
        model: Any = None,
        base_url: str | None = None,
        scenario: ScenarioSource | None = None,
        progress: bool = True,
        **limits: Unpack[LimitArguments],
    ) -> Explanation:
        """Measure what moved one decision, by asking for it again with one ingredient left out at a time.

        The ingredients are each module, each other agent, the earlier rounds, and the agent's persona and family. The
        replies are stored in the run's file, so asking again makes no call. The run's history stays as it is.

        Args:
            agent: Who decided.
            round: In which round, counted from 1.
            step: The name of an action or a module, or NAME#N for one of several. By default it is the last action.
            samples: How often a model is asked without each ingredient; it is asked twice as often with all. By
                default careb shares about 100 calls among them.
            model: The run's own model, where its file cannot say how to reach it.
            base_url: The address of a local or compatible server.
            scenario: Your scenario or its file, if the run used code of yours.
            progress: Whether to show progress on standard error.
            **limits: Such as `max_calls`, as for `run`.

        Returns:
            A few sentences with a chart when printed, and a dict with `answer`, `noise`, `causes` and `calls`.

        Example:
            >>> found = careb.run("hamlet").why("An", 3)
            >>> found.step, found.noise, found.causes[0].matters
            ('labour', 0.0, True)
        """
        code, override = scenario or self._source, ModelOverride(model, base_url)
        with Inquiry(self._tables.file, session_with(limits)) as inquiry:
            return explain(self._tables, code, override, inquiry, agent, round, step, samples, progress)

    def extend(
        self,
        rounds: int,
        *,
        out: str | Path | None = None,
        scenario: ScenarioSource | None = None,
        model: Any = None,
        base_url: str | None = None,
        progress: bool = True,
        **limits: Unpack[LimitArguments],
    ) -> "Run":
        """The same history and more rounds. It equals a run made at that length, and no call is paid for again.

        It is refused if the length was in a prompt or a rule, since the history would then have been another.

        Args:
            rounds: The new length in all.
            out: A new file for the longer run. Without one, the run grows in its own file, or in memory.
            scenario: Your scenario or its file, if the run used code of yours. The settings come from the run.
            model: The run's own model, where its file cannot say how to reach it.
            base_url: The address of a local or compatible server.
            progress: Whether to show progress on standard error.
            **limits: Such as `max_calls`, as for `run`.

        Example:
            >>> careb.run("hamlet").extend(7).digest == careb.run(careb.load_scenario("hamlet", rounds=7)).digest
            True
        """
        session, out = session_with(limits), out or self.path
        job = extended_job(self._tables, scenario or self._source, ModelOverride(model, base_url), rounds, out, session)
        longer = run_job(job, out, session, progress)
        if job.lender is not None:
            with Inquiry(longer._tables.file, Session(Limits())) as inquiry:
                inquiry.copy_from(job.lender)
        return longer

    def __repr__(self) -> str:
        lines = [origin_line(self._tables), f"{self.status}, {self.rounds} rounds", failures_line(self._tables.file)]
        return f"<Run {'; '.join(filter(None, lines))}>"

    def _repr_html_(self) -> str:
        table = self.metrics().to_html(float_format="{:.3f}".format, na_rep="undefined")
        return f"<p>{escape(repr(self)[5:-1])}</p>{table}"


def catalogue_of(run: Run) -> Catalogue:
    """A run's stored tables and metrics, for careb's other packages. It is no part of the public API."""
    return run._catalogue


def code_of(run: Run) -> Stages | None:
    """The user's code, if this process made the run. It is no part of the public API."""
    return run._source


def with_code(run: Run, code: Stages | None) -> Run:
    """The run, which then needs no `scenario` to be executed again. It is no part of the public API."""
    run._source = code
    return run


TABLES: dict[str, Any] = {
    "agent_rounds": lambda run: run.agent_rounds,
    "rounds": lambda run: run.timeline(),
    "agents": lambda run: agents_table(run.tables),
    "turnover": lambda run: turnover_table(run.tables),
    "events": lambda run: run.tables.events,
    "ties": lambda run: run.tables.ties,
    "pairs": lambda run: run.pairs,
    "network": lambda run: run.network.table,
    "steps": lambda run: run.tables.steps,
    "calls": lambda run: run.tables.calls,
    "interviews": lambda run: pd.DataFrame(stored_answers(run.tables)),
    "survey": lambda run: survey_table(run.tables),
    "explanations": lambda run: explanations_table(run.tables),
    "inquiry_calls": lambda run: pd.DataFrame(run.tables.file.select("inquiry_calls")),
    "usage": lambda run: pd.DataFrame(usage(run.tables.file)),
}


def run(
    scenario: ScenarioSource,
    *,
    seed: int = 1,
    out: str | Path | None = None,
    model: Any = None,
    base_url: str | None = None,
    progress: bool = True,
    **limits: Unpack[LimitArguments],
) -> Run:
    """Run a scenario. The same call continues a run that stopped early, and pays for no reply twice.

    Args:
        scenario: A `Scenario`, a built-in name such as "village", or a Python file that defines `scenario`.
        seed: Fixes every random draw.
        out: The run file. Without one, the run stays in memory.
        model: Who answers in place of the scenario's choice: "rules", "random", PROVIDER:NAME, a `Model`, or a
            langchain-core chat model.
        base_url: The address of a local or compatible server.
        progress: Whether to show progress on standard error.
        **limits: For this call alone. `max_calls` and `max_cost` (US dollars) pause the run when they are spent.
            `concurrency` and `rpm` bound the calls at once and in a minute. `attempts` is how many replies are read
            for one question, `retries` how often a server's fault is waited out, and `timeout` the seconds for one
            request. `fallback="rules"` or `"default"` goes on past an unusable reply with a marked stand-in.

    Returns:
        The finished run.

    Raises:
        Paused: It stopped early, as for a spent budget or an outage. The error's `partial` is the run so far.
        InputError: Something given cannot be used. The message names the cause and the fix.

    Example:
        >>> result = careb.run("hamlet", seed=2)
        >>> result.status, result.rounds, result.metric("utility") > 0
        ('complete', 5, True)
    """
    return run_job(new_job(scenario, seed, ModelOverride(model, base_url)), out, session_with(limits), progress)


def estimate(
    scenario: ScenarioSource,
    *,
    seed: int = 1,
    model: Any = None,
    assume: Mapping[str, Any] | None = None,
    **limits: Unpack[LimitArguments],
) -> Estimate:
    """The calls, tokens, cost and hours that `run` would take, found without calling anything.

    The hours follow the calls that must wait for one another, and `max_cost` is the cost if every first reply runs to
    its token limit. No client is made, so a setting that only the client knows to be wrong is refused by `run` alone.

    Args:
        scenario: A `Scenario`, a built-in name, or a Python file.
        seed: Fixes every random draw.
        model: The model to reckon with. Give a `Model` with a `price` to get a cost.
        assume: Any of `latency`, `tokens_per_second`, `reasoning_tokens`, `characters_per_token` and `module_model`.
        **limits: As for `run`. The hours depend on `concurrency` and `rpm`.

    Example:
        >>> careb.estimate("dilemma", model="openai:any").calls
        20
    """
    job = new_job(scenario, seed, ModelOverride(model, dry_run=True))
    return estimate_run(job, Counter(session_with(limits).limits, assume))


def session_with(limits: LimitArguments) -> Session:
    """A session with the limits that the user gave as keywords."""
    for key in limits:
        if key in Scenario.model_fields:
            raise InputError(f"{key} belongs to the scenario. Write run(scenario.set({key}=...)).")
    return Session(Limits(**limits))


def run_job(job: Job, out: str | Path | None, session: Session, progress: bool) -> Run:
    """Execute a job. If it stops early, the error's `partial` is the run so far."""
    if isinstance(out, str) and out.endswith(("/", os.sep)):
        raise InputError(f"A run is one file, and {out} names a folder. Write, say, {out}run.careb.")
    first = job.stages[1]
    try:
        with Progress(first.name, first.rounds, "round", progress) as bar:
            session.note = bar.note
            file = execute(job, None if out is None else Path(out), session, bar.update)
    except CarebError as error:
        if out is None and error.partial and error.partial.query("SELECT 1 FROM calls WHERE reply != '' LIMIT 1"):
            _save_partial(job, error)
        error.partial = with_code(Run(error.partial), job.stages) if error.partial else None
        raise
    return with_code(Run(file), job.stages)


def _save_partial(job: Job, error: CarebError) -> None:
    """Replies were paid for, so a run in memory that stops early goes to disk."""
    path = free_path(job, continuing=False)
    try:
        path.parent.mkdir(exist_ok=True)
        write_whole(path, error.partial)
    except OSError:
        error.args = (f"{error} Keep the run so far with this error's .partial.save(PATH).",)
    else:
        error.args = (f"{error} The run so far is saved; continue it with out={str(path)!r}.",)
        error.partial = RunFile(path)
