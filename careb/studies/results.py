"""`Results`, the public face of a study's folder."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from careb.core.errors import InputError, unknown
from careb.formatting.documents import html_document
from careb.llm.budget import LimitArguments, Limits
from careb.runs.asking.question import Questions, questionnaire
from careb.runs.asking.why import Explanation
from careb.runs.model_options import ModelOverride
from careb.runs.replay import tell_unchecked
from careb.runs.run import Run, session_with, with_code
from careb.stats.paired import pairs_needed, safe_sd
from careb.studies.findings import Findings, pooled, trajectories
from careb.studies.folder import Key
from careb.studies.interviews import StudyInterview
from careb.studies.methods import study_methods
from careb.studies.plan import StudyPlan, plan_with_code
from careb.studies.summary import ReplyRow, StudySummary
from careb.studies.tables import tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Results:
    """What a study or an audit shows. `Study.run` returns it, and `Results(folder)` opens it again.

    Only complete runs count, and each contrast uses the seeds that all its arms have. Opening a folder executes nothing
    from it. In a notebook the results show as tables.

    Args:
        path: The study's folder.

    Attributes:
        path: That folder.
        status: "paused" if any run is unfinished, else "failed" if any failed, and else "complete". A run that is stuck
            on unusable replies counts as failed if its arm can get no verdict however it goes on.

    Example:
        >>> scenario = load_scenario("dilemma", rounds=3)
        >>> study = Study(scenario, arms={"short": {"rounds": 2}}, metrics=["payoff"], seeds=2)
        >>> study.run("short-study", workers=1, progress=False).status
        'complete'
        >>> results = Results("short-study")
        >>> results.summary().contrasts[0].n
        2
        >>> results.run("short", seed=1).rounds
        2
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._findings = Findings(self.path)
        self._plan: StudyPlan | None = None
        self.status: str = self._findings.status

    @property
    def verdict(self) -> str | None:
        """An audit's verdict, or None for any other study.

        It is "robust", "scope-limited", "implementation-sensitive", "not-supported" or "inconclusive".
        """
        card = self._findings.card
        return card.verdict if card else None

    def contrasts(self, *, exploratory: bool = False, by: str | None = None) -> pd.DataFrame:
        """Give the differences between arms, paired by seed.

        Args:
            exploratory: Whether to give every other metric, in place of the primary ones.
            by: The name of a block, to give the differences within each of its levels.

        Returns:
            A row for each contrast and metric, with the `mean` difference, its 95% interval from `low` to `high`, and
            the sign-flip `p`. Only the primary contrasts over all blocks have Holm's `p_holm` and a `verdict`.
        """
        blocks = self._findings.manifest.blocks
        if by is not None and by not in blocks:
            raise unknown("block", by, blocks)
        return self._findings.contrast_table(exploratory, by)

    def propositions(self) -> pd.DataFrame:
        """Give the world's propositions in each arm, if the study tested them.

        Returns:
            A row for each test, beside its null, the published figure and the verdict on its proposition.
        """
        return self._findings.flagged(pd.DataFrame(self._findings.propositions))

    def people(self, name: str = "play") -> pd.DataFrame:
        """Give the arms beside the people of the study's `reference`.

        Args:
            name: "play" for each arm's mean beside people's, "distances" for how much further from them it lies than
                the baseline, or "moves" for its score on their next moves.
        """
        return self._findings.people_table(name)

    def arms(self) -> pd.DataFrame:
        """Give a row for each arm, with its runs, its calls and its failures.

        `calls` are those that it paid for, and `shared_calls` those that it took from other arms. With several workers,
        that split depends on which run came first. An unusable reply counts as a failure in every arm that got it.
        """
        return pd.DataFrame(self._findings.arms.values())

    def replies(self) -> pd.DataFrame:
        """Give a row for each arm, step and model, with the replies that were not used as they first came.

        Returns:
            The number of `questions`; how many were `asked_again`, `stood_in` for, `altered`, or had their prompt
            `cut`; the `rate` of those together; and which models the server says it `served`, with
            which `fingerprints`. Only earlier releases altered a reply, by clipping or rescaling it.
        """
        return pd.DataFrame(self._findings.soundness.replies, columns=list(ReplyRow.__annotations__))

    def runs(self) -> pd.DataFrame:
        """Give a row for each run, with its swept values, its status, its digest and every metric."""
        return self._findings.run_table()

    def table(self, name: str) -> pd.DataFrame:
        """Give one table of every complete run, pooled. A warning says how many other runs are left out.

        Args:
            name: Any that `Run.table` takes, such as "agent_rounds".

        Returns:
            The runs' rows, after columns for the `arm`, the `seed`, and each factor, swept value and block. A column
            of the runs' own that has one of those names becomes run_NAME.

        Raises:
            InputError: No run is complete, or a run's file is missing.

        Example:
            >>> from careb import arms
            >>> game = load_scenario("dilemma", rounds=2)
            >>> study = Study(game, arms=arms.sweep(game, memory=[2, 5]), seeds=1)
            >>> list(study.run("memory-study", workers=1, progress=False).table("agent_rounds"))[:5]
            ['arm', 'seed', 'memory', 'round', 'agent']
        """
        return pooled(self._findings, name)

    def run(self, arm: str, seed: int, **block: str) -> Run:
        """Open one of the runs.

        Args:
            arm: The arm's name.
            seed: The run's seed.
            **block: The run's level of each block. One that is not named takes its first level.

        Raises:
            InputError: The study has no such run.
        """
        return self._open(self._key(arm, seed, block), self._plan)

    def interview(
        self,
        questions: Questions,
        *,
        after: int | None = None,
        agents: str | Iterable[str] | None = None,
        model: Any = None,
        base_url: str | None = None,
        suite: str | Path | None = None,
        progress: bool = True,
        **limits: Unpack[LimitArguments],
    ) -> pd.DataFrame:
        """Put questions to the agents of every complete run, as `Run.interview` does, and pool the answers.

        A warning names what is left out: runs that ended before that round or have no model to answer, and agents
        who were not there. The answers are stored in the runs' files, and the study stays as it was registered.

        Args:
            questions: A text or a `Question`, a list of them, a dict of them by name, or the path of a questionnaire.
            after: The round. By default it is each run's last, and 0 is before the first.
            agents: Whom to ask. By default it is everyone who was then there.
            model: One of the study's models, where the files cannot say how to reach it; or another, to answer for all.
            base_url: The address of a local or compatible server.
            suite: The file that defines the study, where `replay` needs it.
            progress: Whether to show a progress bar.
            **limits: Such as `max_calls`, as for `careb.run`. They hold for all the runs together.

        Returns:
            The rows of `Run.interview`, after the columns that `table` puts first.

        Raises:
            Paused: It stopped early, as for a spent budget. The same call continues.

        Example:
            >>> study = Study(load_scenario("hamlet", rounds=1), arms={"brief": {"sub_rounds": 1}}, seeds=1)
            >>> close = careb.Question("How close are you to Bo?", scale=(1, 5), rule=lambda mind: mind.closeness("Bo"))
            >>> answers = study.run("asked-study", workers=1, progress=False).interview(close, after=0, agents="An")
            >>> answers[["arm", "seed", "answer"]].values.tolist()
            [['baseline', 1, 5], ['brief', 1, 5]]
        """
        asked, session = questionnaire(questions), session_with(limits)
        interview = StudyInterview(
            self._findings, self._code(suite), ModelOverride(model, base_url), asked, after, agents
        )
        found = interview.ask(session, dry_run=False, progress=progress)
        for text in found.left_out:
            warnings.warn(text, stacklevel=2)
        return found.table

    def why(
        self,
        agent: str,
        round: int,
        step: str | None = None,
        *,
        arm: str,
        seed: int,
        suite: str | Path | None = None,
        **more: Any,
    ) -> Explanation:
        """Measure what moved one decision in one of the runs, as `Run.why` does.

        Args:
            agent: Who decided.
            round: In which round, counted from 1.
            step: The name of an action or a module. By default it is the last action.
            arm: The arm's name.
            seed: The run's seed.
            suite: The file that defines the study, where `replay` needs it.
            **more: The run's level of each block, as for `run`; and the other arguments of `Run.why`.

        Example:
            >>> study = Study(load_scenario("hamlet", rounds=1), arms={"brief": {"sub_rounds": 1}}, seeds=1)
            >>> study.run("why-study", workers=1, progress=False).why("An", 1, arm="brief", seed=1).step
            'labour'
        """
        blocks = self._findings.manifest.blocks
        known = [*blocks, "samples", "model", "base_url", "progress", *Limits.model_fields]
        if stray := [name for name in more if name not in known]:
            raise unknown("block or argument", stray[0], known)
        block = {name: more.pop(name) for name in blocks if name in more}
        return self._open(self._key(arm, seed, block), self._code(suite)).why(agent, round, step, **more)

    def _code(self, suite: str | Path | None) -> StudyPlan | None:
        return plan_with_code(self.path, self._findings.manifest, suite, self._plan)

    def _open(self, key: Key, plan: StudyPlan | None) -> Run:
        return with_code(Run(self.path / key.file), plan.code(key) if plan else None)

    def _key(self, arm: str, seed: int, block: dict[str, str]) -> Key:
        manifest = self._findings.manifest
        if arm not in manifest.arms:
            raise unknown("arm", arm, manifest.arms)
        key = Key(arm, tuple(str(block.get(name, levels[0])) for name, levels in manifest.blocks.items()), seed)
        if key not in self._findings.outcomes or any(name not in manifest.blocks for name in block):
            raise InputError(f"The study has no run ({key}). See .runs() for those that it has.")
        return key

    def seeds_needed(self, arm: str, metric: str, effect: float) -> int:
        """Take this study as a pilot, and find how many pairs would detect an effect four times in five.

        Args:
            arm: The contrast's name, which for an arm against the baseline is the arm's.
            metric: The metric's name.
            effect: The smallest difference worth detecting, in the metric's units.

        Returns:
            The number of pairs for a new study's verdict, at Holm's strictest level. A pair is a seed, unless a block
            has draws of its own. It uses the upper 90% limit of the variance, which a pilot may understate.
        """
        findings, contrasts = self._findings, self._findings.manifest.contrasts
        if arm not in contrasts:
            raise unknown("contrast", arm, contrasts)
        if metric not in findings.values:
            raise unknown("metric", metric, findings.values)
        sd = safe_sd(findings.differences(contrasts[arm], metric), findings.scale(metric))
        if sd is None or not abs(effect) > 1e-3 * sd:
            raise InputError("That takes a pilot of two or more pairs, and an effect that is not next to nothing.")
        return pairs_needed(sd, effect, len(findings.primary))

    def trajectories(self, metric: str) -> pd.DataFrame:
        """Give a measure's mean over seeds in each arm and round, with its 95% interval and the number of seeds.

        Args:
            metric: A numeric column of the runs' `rounds` or `network` table.
        """
        return trajectories(self._findings, metric)[0]

    def plot(self, metric: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw a matplotlib figure: a sweep's response curves, or else a forest plot of the primary contrasts.

        Args:
            metric: A measure whose `trajectories` are drawn instead.
            ax: Axes of your own on which to draw those.
        """
        from careb.studies import plots

        findings = self._findings
        if metric is not None:
            figure: Figure = plots.plot_trajectories(findings, metric, ax)
            return figure
        if ax is not None:
            raise InputError("That plot has a panel for each metric, so it needs a figure of its own. Leave out ax.")
        if findings.curves:
            return plots.response_curves(findings.curves, findings.caption)
        return plots.forest(findings.primary, findings.caption)

    def analyses(self) -> dict[str, Any]:
        """Give the further tables and figures that the world makes of the study, with its `measure_study`.

        Returns:
            DataFrames and matplotlib figures by name; none, if the world makes none. A figure of your own world is the
            picture that was stored when the study ended.

        Raises:
            InputError: A run's file is missing, or your world's hook failed.
        """
        from careb.studies.export import Drawing, analyses_of

        found = analyses_of(self._findings)
        return {name: one.figure() if isinstance(one, Drawing) else one for name, one in found.items()}

    def methods(self) -> str:
        """Give what a paper must report, as Markdown: the model, its prompts and calls, the design and its results."""
        return study_methods(self._findings)

    def summary(self) -> StudySummary:
        """Give everything as plain data, as `--json` prints it.

        Returns:
            A dict, whose keys are also attributes. It says what was registered, and lists the `arms`, `replies`,
            `runs`, `contrasts`, `curves`, `strata`, `propositions`, `consistency` and `code_contrasts`. An audit also
            has its `verdict` and `card`.
        """
        return self._findings.summary()

    def export(self, folder: str | Path, *, tables: str | Iterable[str] = ()) -> list[Path]:
        """Write the tables as CSV, Markdown and LaTeX, the plots, the `analyses`, and each pooled `table` as CSV.

        If the last two cannot be made, a warning says why, and the rest is written. A pooled table must fit in memory.
        The LaTeX needs the packages `booktabs` and `graphicx`.

        Args:
            folder: Where to write. It is made if need be.
            tables: Any of "events", "steps" and "calls". They are large, so they are written only if named, as
                NAME.csv.gz.

        Returns:
            The files that were written.

        Raises:
            InputError: A file there came from another source, or has been edited. Nothing is replaced.
        """
        from careb.studies.export import export_study

        return export_study(self._findings, Path(folder), [tables] if isinstance(tables, str) else list(tables))

    def replay(self, suite: str | Path | None = None, *, progress: bool = True) -> int:
        """Re-execute every complete run from its journal, with no key, and confirm its digest and its metrics.

        It confirms the folder's tables and stored analyses too, and says on standard error what it could not check.

        Args:
            suite: The file that defines the study. It is needed only where the study uses your own code, and these
                results were opened from the folder.
            progress: Whether to show a progress bar.

        Returns:
            How many runs were confirmed.

        Raises:
            CarebError: A run, a metric or a table came out differently.
        """
        from careb.studies.replay import replay_study

        tell_unchecked(replay_study(self._findings, self._code(suite), progress))
        return len(self._findings.complete)

    def __repr__(self) -> str:
        return f"<Results in {self.path}: {self.status}; {self._findings.caption}>"

    def _repr_html_(self) -> str:
        return html_document([self._findings.caption], [*tables(self.summary()), *self._findings.code_tables()])


def findings_of(results: Results) -> Findings:
    """The data behind the results, for careb's other packages. It is no part of the public API."""
    return results._findings


def planned_results(plan: StudyPlan) -> Results:
    """Results that keep the plan which made them, and so can replay the user's code without being told its file."""
    results = Results(plan.folder)
    results._plan = plan
    return results
