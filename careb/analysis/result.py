"""The `Analysis` that `analyze` returns."""

import hashlib
import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from careb.analysis.rendering import document
from careb.analysis.sources import Source
from careb.analysis.summary import AnalysisSummary, plain
from careb.analysis.text import dimensions
from careb.analysis.text.arms import by_arm, by_run
from careb.analysis.text.parts import Unsupported
from careb.core.errors import InputError, unknown
from careb.engine.estimate import Estimate, estimate
from careb.logs.graphs import to_networkx
from careb.logs.log import warning
from careb.logs.summary import summary as platform_summary
from careb.metrics.mass.binned import Binned
from careb.metrics.mass.network import Network
from careb.metrics.mass.significance import findings, tests_by_bin
from careb.runs.export import to_csv, to_graphml, write_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        method: dimensions.Method | None,
        labels: Mapping[str, str],
        beside: "Analysis | None",
    ) -> None:
        self._name, self._log, self._runs = source.name, source.log, source.runs
        self._network = Network(Binned(source.log, bin, source.rounds, source.log.agents, source.stays))
        self._nulls, self._threshold, self._method, self._beside = nulls, drift_threshold, method, beside
        self._text = dimensions.Dimensions(source.speech, method, labels) if source.speech and method else None

    def summary(self) -> AnalysisSummary:
        """Give every measure as plain data, as `careb analyze --json` prints it.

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

        Returns:
            A copy of the table.

        Raises:
            InputError: There is no such table, or the data cannot support it.
        """
        if name in self._makers:
            return self._makers[name]().copy()
        if name not in dimensions.TABLES:
            raise unknown("table", name, [*self._makers, *dimensions.TABLES])
        try:
            return dimensions.TABLES[name](self._texts(name)).reset_index(drop=True)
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
        if name not in document.FIGURES:
            raise unknown("figure", name, document.FIGURES)
        if name != "mass":
            self._texts(name)
        elif len(self._runs):
            raise InputError("A study's pooled runs are not one network. Name a figure of the texts, such as 'intent'.")
        if (figure := self._figure(name)) is None:
            raise InputError(f"There is no figure {name!r}: {next(iter(self._summary[name].values()))['reason']}.")
        return figure

    def estimate(self) -> Estimate:
        """Find what the judge would take, without calling or embedding anything.

        Returns:
            The calls, tokens and cost that are still to come, as `careb analyze --dry-run --json` prints them.
        """
        jobs = list(self._text.judging()) if self._text else []
        if self._beside and self._beside._text:
            jobs += self._beside._text.judging()
        return estimate(jobs)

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
        files |= document.report(self._summary, files)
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
        for name, table in dimensions.TABLES.items():
            with suppress(Unsupported):
                files |= {f"{name}.csv": to_csv(table(self._text))} if self._text else {}
        if self._runs.empty:
            files["interactions.graphml"] = to_graphml(self._network.graph(xml_safe=True))
        for name in document.FIGURES:
            if figure := self._figure(name):
                for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
                    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=300, metadata=metadata)
                    files[f"{name}.{kind}"] = buffer.getvalue()
        return files

    def _figure(self, name: str) -> "Figure | None":
        from careb.analysis.rendering.figure import figure
        from careb.analysis.rendering.text_figures import text_figure

        if name == "mass":
            return figure(self._network, self._summary) if self._runs.empty else None
        return text_figure(self._text, name, self._summary[name]) if self._text else None

    def _texts(self, wanted: str) -> dimensions.Dimensions:
        if self._text is None:
            why = dimensions.NO_POSTS if self._method else "it comes with analyze(..., text=True)"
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
            found.update(self._text.results if self._text else dimensions.not_run(dimensions.NO_POSTS))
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
        parts = [f"<p>{'<br>'.join(map(escape, document.opening(self._summary)))}</p>"]
        for section in document.tables(self._summary):
            table = pd.DataFrame(section.rows, columns=section.header).to_html(index=False) if section.rows else ""
            parts.append(f"<h4>{escape(section.title)}</h4>{table}<p>{escape(section.note)}</p>")
        return "".join(parts)
