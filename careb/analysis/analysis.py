"""`analyze`, which opens a run, a study, a log or a graph, and the `Analysis` that it returns."""

import hashlib
import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import networkx as nx
import pandas as pd

from careb.analysis import report
from careb.analysis.sources import Source, read_source
from careb.analysis.summary import AnalysisSummary, plain
from careb.analysis.text.corpus import Unsupported
from careb.analysis.text.dimensions import NO_POSTS, TABLES, Dimensions, Method, by_arm, by_run, not_run
from careb.coding.coder import coder_for
from careb.coding.embedding import Embedder, EmbedderChoice
from careb.coding.texts import opened
from careb.core.errors import InputError, unknown
from careb.engine.estimate import Counter, Estimate
from careb.formatting.documents import html_document
from careb.llm.budget import LimitArguments, Limits
from careb.logs.graphs import to_networkx
from careb.logs.log import warning
from careb.logs.summary import summary as platform_summary
from careb.metrics.mass.binned import Binned
from careb.metrics.mass.network import Network
from careb.metrics.mass.significance import findings, tests_by_bin
from careb.runs.export import to_csv, to_graphml, write_folder
from careb.runs.jobs import checked_seed
from careb.runs.run import Run
from careb.studies.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure
MAX_NULLS = 100_000
Analysable: TypeAlias = Run | Results | str | PathLike[str] | nx.Graph


class Analysis:
    """The measures of one run, study, log or graph. `careb.analyze` makes it.

    Each measure is computed when it is first wanted. In a notebook it shows as tables.

    Example:
        >>> import careb
        >>> run = careb.run(careb.load_scenario("hamlet", rounds=3), progress=False)
        >>> careb.analyze(run, nulls=0).table("bins")["round"].tolist()
        [1, 2, 3]
    """

    def __init__(
        self,
        source: Source,
        bin: Any,
        nulls: int,
        drift_threshold: float,
        method: Method | None,
        labels: Mapping[str, str],
        beside: "Analysis | None",
    ) -> None:
        self._name, self._log, self._runs = source.name, source.log, source.runs
        self._network = Network(Binned(source.log, bin, source.rounds, source.log.agents, source.stays))
        self._nulls, self._threshold, self._method, self._beside = nulls, drift_threshold, method, beside
        self._text = Dimensions(source.speech, method, labels) if source.speech and method else None

    def summary(self) -> AnalysisSummary:
        """Give every measure as plain data, as `careb analyze --json` prints it.

        Each prior has the paper's `tests`. For P1 they are Kruskal-Wallis, and Mann-Whitney with Bonferroni's
        correction over the bins, whose rank-biserial r is positive if hubs are higher. For P2 they are Levene's about
        the median, and Fligner-Killeen. P3 has Wilcoxon and t on the absolute and the signed slopes. P4 has those on
        the distances, and Kolmogorov-Smirnov of the first bin against the last. Both have Spearman's trend. Where
        activity differs, P1 and P2 also have an `unmatched_null`, which exchanges agents whatever their activity.

        Returns:
            A dict, whose keys are also attributes. Beside the counts, `mass` holds the priors `p1` to `p4` and the
            metrics of the `graph`; a study has `arms` instead. Where there are posts, `summary` holds a platform's
            figures. With `text`, there are also `intent`, `norms`, `incentives` and `emotion`, and with `beside` the
            other source's summary. A missing value is None, beside a `reason`.
        """
        return deepcopy(self._summary)

    def table(self, name: str) -> pd.DataFrame:
        """Give one table.

        Args:
            name: `bins`, `tests`, `agents`, `interactions` or `states`. With `text`, also `alignment`, `clusters`,
                `templates`, `rewards` and `labels`. A study has `runs` in place of `bins`, `tests` and `agents`.
                `tests` has the paper's tests of the first two priors in each bin, and `agents` each agent's degree,
                part, community and place in the core.

        Returns:
            A copy of the table.

        Raises:
            InputError: There is no such table, or the data cannot support it.
        """
        if name in self._makers:
            return self._makers[name]().copy()
        if name not in TABLES:
            raise unknown("table", name, [*self._makers, *TABLES])
        try:
            return TABLES[name](self._texts(name)).reset_index(drop=True)
        except Unsupported as reason:
            raise InputError(f"There is no table {name!r}: {reason}.") from None

    def graph(self, *, timed: bool = False) -> nx.DiGraph:
        """Give the interactions as a networkx graph.

        Args:
            timed: Whether to give an edge for each interaction, with its time, in place of one for each ordered pair.

        Returns:
            A `DiGraph` whose weights are sums over the interactions; or, if `timed`, a `MultiDiGraph`. `analyze` can
            read either.
        """
        return to_networkx(self._log, self._network.binned.names) if timed else self._network.graph()

    def plot(self, name: str = "mass") -> "Figure":
        """Draw one figure.

        Args:
            name: `mass` is the network above its four priors. With `text`, also `intent`, `norms`, `incentives` and
                `emotion`.

        Returns:
            A matplotlib figure, which `savefig` writes to a file.

        Raises:
            InputError: There is no such figure, or the data cannot support it.
        """
        if name not in report.FIGURES:
            raise unknown("figure", name, report.FIGURES)
        if name != "mass":
            self._texts(name)
        elif len(self._runs):
            raise InputError("A study's pooled runs are not one network. Name a figure of the texts, such as 'intent'.")
        if (figure := self._figure(name)) is None:
            raise InputError(f"There is no figure {name!r}: {next(iter(self._summary[name].values()))['reason']}.")
        return figure

    def estimate(self, assume: Mapping[str, Any] | None = None) -> Estimate:
        """Find what the judge would take, without calling or embedding anything.

        Args:
            assume: What the dry run assumes, as for `careb.estimate`.

        Returns:
            The calls, tokens and cost that are still to come, as `careb analyze --dry-run --json` prints them.
        """
        judge = self._method and self._method.judge
        counter = Counter(judge.session.limits if judge else None, assume)
        for text in filter(None, (self._text, self._beside._text if self._beside else None)):
            text.count_calls(counter)
        return counter.estimate()

    def export(self, folder: str | Path) -> list[Path]:
        """Write every table as CSV, the graph as GraphML, the figures as PNG and PDF, and report.html.

        Args:
            folder: Where to write. It is made if need be.

        Returns:
            The files that were written.

        Raises:
            InputError: A file there came from another source, or has been edited. Nothing is replaced.
        """
        files = self._files()
        digest = hashlib.sha256(files["interactions.csv"] + files["states.csv"]).hexdigest()
        if self._beside:
            files |= {f"beside_{name}": content for name, content in self._beside._files().items()}
        files |= report.report_files(self._summary, files)
        return write_folder(Path(folder), files, self._summary | {"source": {"name": self._name, "digest": digest}})

    @property
    def _makers(self) -> dict[str, Callable[[], pd.DataFrame]]:
        logged = {"interactions": lambda: self._log.interactions, "states": lambda: self._log.states}
        if len(self._runs):
            return logged | ({"runs": self._by_run} if self._text else {})
        return {"bins": self._bins, "tests": self._tests_by_bin, "agents": self._network.agents, **logged}

    def _bins(self) -> pd.DataFrame:
        table = self._network.table.copy()
        over = (table["w1"] > self._threshold).astype("boolean").mask(table["w1"].isna())
        table.insert(len(table.columns) - 1, "over_threshold", over)
        return table

    def _tests_by_bin(self) -> pd.DataFrame:
        return pd.DataFrame({self._network.clock: self._network.binned.starts}).join(self._tests)

    def _by_run(self) -> pd.DataFrame:
        return by_run(self._texts("runs"), self._runs)

    def _files(self) -> dict[str, bytes]:
        files = {f"{name}.csv": to_csv(make()) for name, make in self._makers.items()}
        for name, table in TABLES.items():
            with suppress(Unsupported):
                files |= {f"{name}.csv": to_csv(table(self._text))} if self._text else {}
        if self._runs.empty:
            files["interactions.graphml"] = to_graphml(self._network.graph(xml_safe=True))
        for name in report.FIGURES:
            if figure := self._figure(name):
                for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
                    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=300, metadata=metadata)
                    files[f"{name}.{kind}"] = buffer.getvalue()
        return files

    def _figure(self, name: str) -> "Figure | None":
        from careb.analysis.figures import network_figure, text_figure  # Loads Matplotlib.

        if name == "mass":
            return network_figure(self._network, self._summary) if self._runs.empty else None
        return text_figure(self._text, name, self._summary[name]) if self._text else None

    def _texts(self, wanted: str) -> Dimensions:
        if self._text is None:
            why = NO_POSTS if self._method else "it comes with analyze(..., text=True)"
            raise InputError(f"There is no {wanted!r} here: {why}.")
        return self._text

    @cached_property
    def _tests(self) -> pd.DataFrame:
        return tests_by_bin(self._network.priors)

    @cached_property
    def _summary(self) -> AnalysisSummary:
        binned, log = self._network.binned, self._log
        found = AnalysisSummary(
            name=self._name,
            agents=binned.size,
            interactions=len(log.interactions),
            pairs=len(binned.whole),
            bin=binned.width or None,
            bins=binned.count,
            empty_bins=sum(not len(graph) for graph in binned.graphs),
            state=log.state,
            dropped=log.dropped,
            warning=warning(log.dropped, log.used),
            notes=log.notes,
        )
        if self._runs.empty:
            found["mass"] = findings(self._network, self._tests, self._nulls, self._threshold)
        else:
            found["arms"] = by_arm(self._by_run()) if self._text else []
        if log.platform:
            found["summary"] = platform_summary(log.platform)
        if self._method:
            found.update(self._text.results if self._text else not_run(NO_POSTS))
        found = AnalysisSummary(**plain(found))
        if self._beside:
            found["beside"] = self._beside._summary
        return found

    def __repr__(self) -> str:
        binned = self._network.binned
        bins = f"{binned.count:,} bins of {binned.width}" if self._log.timed else "no times"
        lost = warning(self._log.dropped, self._log.used)
        return f"<Analysis of {self._name}: {binned.size:,} agents, {bins}{f'. {lost}' if lost else ''}>"

    def _repr_html_(self) -> str:
        return html_document(report.opening(self._summary), report.tables(self._summary))


def analyze(
    source: Analysable,
    *,
    bin: Any = None,
    nulls: int = 999,
    drift_threshold: float = 0.1,
    columns: Mapping[str, str | int] | None = None,
    day_first: bool | None = None,
    groups: Mapping[Any, Any] | str | Path | None = None,
    beside: Analysable | Analysis | None = None,
    text: bool = False,
    sample: float = 1,
    seed: int = 1,
    days: int = 5,
    min_posts: int = 30,
    embedder: EmbedderChoice = None,
    labels: Mapping[str, str] | None = None,
    model: Any = None,
    journal: str | Path = "runs",
    progress: bool = True,
    **limits: Unpack[LimitArguments],
) -> Analysis:
    """Measure the network of a run, a real log or a graph and, with `text`, what its agents wrote.

    The source is read at once. Each measure is computed when it is first wanted.

    Args:
        source: A `Run` or its file; a log, as a file, a folder or an archive; or a networkx graph. With `text`, also a
            study's `Results` or folder. A graph's edges may have a `time`, `weight`, `kind` and `text`, and its nodes
            a `group` and `states`, a dict from time to value. With no times, a node may have one `state`, and the
            graph gets only the metrics of the whole.
        bin: The width of a bin of time, such as "6h" or "1y", or a number of rounds. By default a run has a bin for
            each round, and a log up to about 60 bins. Years are calendar years, and other bins of dates count from
            midnight UTC on 1 January 1970.
        nulls: How many permutations to draw for each null. 0 skips them, and the rewired graphs.
        drift_threshold: Bins whose states move by a larger Wasserstein-1 distance are counted. It is in their units.
        columns: For a log, our column names to the file's, or to positions counted from 1, as in
            `{"source": "who", "time": 3}`.
        day_first: For a log, whether a date such as 01/02/2026 has the day first.
        groups: Each agent's group, as a dict or, for a log, a CSV or xlsx file of two columns.
        beside: A second source to measure in the same way, in its own default bins; or an `Analysis` of one.
        text: Whether to add intent, norms, incentives and emotion. It needs the `text` extra.
        sample: The share of agents to embed, and of threads to judge. A community of up to 1,000 distinct posts stays
            whole, and what needs neither embeddings nor a judge uses all the data.
        seed: Fixes the sample, the clusters and the nulls of the texts.
        days: Drift follows the agents who wrote on this many days, or rounds, in a row.
        min_posts: Communities with this many distinct posts are clustered.
        embedder: The folder of an ONNX model, or a function from a list of texts to vectors, in place of MiniLM.
        labels: The log's own columns for "sentiment", "emotion" or "conflict", as in `{"conflict": "is_toxic"}`.
            Conflict is true or false, and a sentiment is positive, neutral or negative. An emotion is joy, trust,
            anticipation, surprise, neutral, sadness, fear, disgust or anger. An empty cell is a missing label.
        model: The judge that labels texts: PROVIDER:NAME, a `Model`, or a langchain-core chat model.
        journal: The folder in which the judge's replies are kept, so that none is paid for twice.
        progress: Whether to show progress bars.
        **limits: Limits on the judge, such as `max_calls` and `max_cost`, as for `careb.run`.

    Returns:
        The `Analysis`, which gives a summary, tables, figures and a report.

    Raises:
        InputError: The source cannot be read, or an option does not fit it.

    Example:
        >>> import networkx as nx
        >>> analysis = analyze(nx.karate_club_graph(), nulls=0)
        >>> round(analysis.summary()["mass"]["graph"]["density"]["value"], 3)
        0.139
    """
    if not isinstance(nulls, Integral) or not 0 <= nulls <= MAX_NULLS:
        raise InputError(f"nulls is {nulls!r}. Give a whole number from 0 to {MAX_NULLS:,}.")
    if not isinstance(drift_threshold, Real) or not 0 <= drift_threshold < float("inf"):
        raise InputError(f"The drift threshold is {drift_threshold!r}. Give a number from 0 up, in the state's units.")
    if not isinstance(labels, Mapping | None):
        raise InputError("Give labels as a dict from ours to your column, such as {'conflict': 'is_toxic'}.")
    judge, method = coder_for(model, journal, Limits(**limits), progress), None
    if text:
        method = Method(Embedder(embedder, progress), judge, sample, checked_seed(seed), days, min_posts, int(nulls))
    elif judge or labels or embedder or (sample, days, min_posts) != (1, 5, 30):
        raise InputError("A judge, labels, an embedder, a sample, days and min_posts are for texts. Add --text.")

    def measured(source: Any, bin: Any, groups: Any, other: Analysis | None) -> Analysis:
        if isinstance(source, Results) and text and bin is not None:
            raise InputError("Bins are for measuring a network, which a study's pooled runs are not. Leave out --bin.")
        named = labels if isinstance(source, Path) and labels else {}
        found = read_source(source, groups, columns, day_first, text)
        # A study's runs share their seeds, so its pooled texts repeat one another, and any p would be too small.
        its_method = method and (replace(method, draws=0) if len(found.runs) else method)
        return Analysis(found, bin, int(nulls), float(drift_threshold), its_method, named, other)

    source, beside = opened(source), opened(beside)
    if (columns or labels or day_first is not None) and not any(isinstance(one, Path) for one in (source, beside)):
        raise InputError("columns, labels and day_first are for reading a log. Leave them out here.")
    other = beside if isinstance(beside, Analysis | None) else measured(beside, None, None, None)
    return measured(source, bin, groups, other)
