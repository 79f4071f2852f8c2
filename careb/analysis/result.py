"""The `Analysis` that `analyze` returns."""

import hashlib
import io
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from careb.analysis import document
from careb.analysis.findings import findings, plain
from careb.analysis.timed import to_networkx
from careb.core.errors import InputError, unknown
from careb.engine.estimate import estimate
from careb.logs.log import Platform
from careb.logs.summary import summary as platform_summary
from careb.metrics.mass import paper
from careb.metrics.mass.network import Network
from careb.runs.export import to_csv, to_graphml, write_folder
from careb.text import dimensions
from careb.text.parts import Unsupported

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Analysis:
    """The measures of one run or log. Each is computed when first wanted."""

    def __init__(
        self,
        network: Network,
        name: str,
        nulls: int,
        drift_threshold: float,
        platform: Platform | None,
        method: dimensions.Method | None,
        labels: Mapping[str, str],
    ) -> None:
        self._network, self._log = network, network.binned.log
        self._name, self._nulls, self._threshold = name, nulls, drift_threshold
        self._platform, self._method = platform, method
        self._text = dimensions.Dimensions(platform, method, labels) if platform and method else None
        self._beside: Analysis | None = None

    def summary(self) -> dict[str, Any]:
        """What `--json` prints: `mass`; a platform's `summary`; `intent`, `norms`, `incentives` and `emotion`."""
        return deepcopy(self._summary)

    def table(self, name: str) -> pd.DataFrame:
        """One of `bins`, `tests`, `agents`, `interactions` and `states`.

        With `text`, also `alignment`, `clusters`, `templates`, `rewards` and `labels`.
        """
        if name in TABLES:
            return TABLES[name](self).copy()
        if name not in dimensions.TABLES:
            raise unknown("table", name, [*TABLES, *dimensions.TABLES])
        try:
            return dimensions.TABLES[name](self._texts(name)).reset_index(drop=True)
        except Unsupported as reason:
            raise InputError(f"There is no table {name!r}: {reason}.") from None

    def graph(self, *, timed: bool = False) -> nx.DiGraph:
        """A weighted edge for each ordered pair; or, if `timed`, one for each interaction, which `analyze` can read."""
        return to_networkx(self._log, self._network.binned.names) if timed else self._network.graph()

    def plot(self, name: str = "mass") -> "Figure":
        """`mass` is the network above its four priors. With `text`, also `intent`, `norms`, `incentives`, `emotion`."""
        if name not in document.FIGURES:
            raise unknown("figure", name, document.FIGURES)
        if name != "mass":
            self._texts(name)
        if (figure := self._figure(name)) is None:
            raise InputError(f"There is no figure {name!r}: {next(iter(self._summary[name].values()))['reason']}.")
        return figure

    def estimate(self) -> dict[str, Any]:
        """The calls, tokens and cost of the judge, found without calling or embedding anything."""
        return estimate(job for one in (self, self._beside) if one and one._text for job in one._text.judging())

    def export(self, folder: str | Path) -> list[Path]:
        """Write every table as CSV, the graph as GraphML, the figures and report.html, and return the files."""
        files = self._files()
        digest = hashlib.sha256(files["interactions.csv"] + files["states.csv"]).hexdigest()
        if self._beside:
            files |= {f"beside_{name}": content for name, content in self._beside._files().items()}
        files |= document.report(self._summary, files)
        return write_folder(Path(folder), files, self._summary | {"source": {"name": self._name, "digest": digest}})

    def _files(self) -> dict[str, bytes]:
        files = {f"{name}.csv": to_csv(make(self)) for name, make in TABLES.items()}
        for name, table in dimensions.TABLES.items():
            with suppress(Unsupported):
                files |= {f"{name}.csv": to_csv(table(self._text))} if self._text else {}
        files["interactions.graphml"] = to_graphml(self._network.graph(xml_safe=True))
        for name in document.FIGURES:
            if figure := self._figure(name):
                for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
                    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=300, metadata=metadata)
                    files[f"{name}.{kind}"] = buffer.getvalue()
        return files

    def _figure(self, name: str) -> "Figure | None":
        from careb.analysis.figure import figure
        from careb.analysis.text_figures import text_figure

        if name == "mass":
            return figure(self._network, self._summary)
        return text_figure(self._text, name, self._summary[name]) if self._text else None

    def _texts(self, wanted: str) -> dimensions.Dimensions:
        if self._text is None:
            why = dimensions.NO_POSTS if self._method else "it comes with analyze(..., text=True)"
            raise InputError(f"There is no {wanted!r} here: {why}.")
        return self._text

    @cached_property
    def _tests(self) -> pd.DataFrame:
        return paper.by_bin(self._network.priors)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        binned, log = self._network.binned, self._log
        found = {
            "name": self._name,
            "agents": binned.size,
            "interactions": len(log.interactions),
            "pairs": len(binned.whole),
            "bin": binned.width,
            "bins": binned.count,
            "empty_bins": sum(not len(graph) for graph in binned.graphs),
            "state": log.state,
            "dropped": log.dropped,
            "mass": findings(self._network, self._tests, self._nulls, self._threshold),
        }
        if self._platform:
            found["summary"] = platform_summary(self._platform)
        if self._method:
            found |= self._text.results if self._text else dimensions.not_run(dimensions.NO_POSTS)
        if self._beside:
            found["beside"] = self._beside._summary
        return {key: plain(value) for key, value in found.items()}

    def __repr__(self) -> str:
        binned = self._network.binned
        return f"<Analysis of {self._name}: {binned.size:,} agents, {binned.count:,} bins of {binned.width}>"

    def _repr_html_(self) -> str:
        parts = [f"<p>{'<br>'.join(map(escape, document.opening(self._summary)))}</p>"]
        for section in document.tables(self._summary):
            table = pd.DataFrame(section.rows, columns=section.header).to_html(index=False) if section.rows else ""
            parts.append(f"<h4>{escape(section.title)}</h4>{table}<p>{escape(section.note)}</p>")
        return "".join(parts)


def _bins(analysis: Analysis) -> pd.DataFrame:
    table = analysis._network.table.copy()
    over = (table["w1"] > analysis._threshold).astype("boolean").mask(table["w1"].isna())
    table.insert(len(table.columns) - 1, "over_threshold", over)
    return table


def _tests(analysis: Analysis) -> pd.DataFrame:
    return pd.DataFrame({analysis._network.clock: analysis._network.binned.starts}).join(analysis._tests)


TABLES: dict[str, Any] = {
    "bins": _bins,
    "tests": _tests,
    "agents": lambda analysis: analysis._network.agents(),
    "interactions": lambda analysis: analysis._log.interactions,
    "states": lambda analysis: analysis._log.states,
}
