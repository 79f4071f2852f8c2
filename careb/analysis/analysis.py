"""`analyze`, and the `Analysis` that it returns."""

import hashlib
import io
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from html import escape
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from careb.analysis.findings import findings, plain
from careb.analysis.timed import from_networkx, to_networkx
from careb.analysis.wording import heading, sections
from careb.core.errors import InputError, unknown
from careb.logs.reading import read_log
from careb.logs.summary import summary as platform_summary
from careb.metrics.mass import paper
from careb.metrics.mass.binned import Binned
from careb.metrics.mass.network import Network, run_log
from careb.runs.export import to_csv, to_graphml, write_folder
from careb.runs.run import Run
from careb.store.format import APPLICATION_ID

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_NULLS = 100_000


class Analysis:
    """The network measures of one run or log. Each is computed when first wanted."""

    def __init__(self, network: Network, name: str, nulls: int, drift_threshold: float) -> None:
        self._network, self._log = network, network.binned.log
        self._name, self._nulls, self._threshold = name, nulls, drift_threshold

    def summary(self) -> dict[str, Any]:
        """What `--json` prints: the priors and the graph under `mass`, and a platform's figures under `summary`."""
        return deepcopy(self._summary)

    def table(self, name: str) -> pd.DataFrame:
        """One of `bins`, `tests`, `agents`, `interactions` and `states`."""
        if name not in TABLES:
            raise unknown("table", name, TABLES)
        return TABLES[name](self).copy()

    def graph(self, *, timed: bool = False) -> nx.DiGraph:
        """A weighted edge for each ordered pair; or, if `timed`, one for each interaction, which `analyze` can read."""
        return to_networkx(self._log, self._network.binned.names) if timed else self._network.graph()

    def plot(self) -> "Figure":
        """Snapshots of the network above a panel for each prior."""
        from careb.analysis.figure import figure

        return figure(self._network, self._summary)

    def export(self, folder: str | Path) -> list[Path]:
        """Write every table as CSV, the graph as GraphML and the figure, and return the files."""
        files = {f"{name}.csv": to_csv(make(self)) for name, make in TABLES.items()}
        files["interactions.graphml"] = to_graphml(self._network.graph(xml_safe=True))
        figure = self.plot()
        for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            figure.savefig(buffer := io.BytesIO(), format=kind, dpi=300, metadata=metadata)
            files[f"mass.{kind}"] = buffer.getvalue()
        digest = hashlib.sha256(files["interactions.csv"] + files["states.csv"]).hexdigest()
        return write_folder(Path(folder), files, self._summary | {"source": {"name": self._name, "digest": digest}})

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
        if log.platform is not None:
            found["summary"] = platform_summary(log.platform)
        return {key: plain(value) for key, value in found.items()}

    def __repr__(self) -> str:
        binned = self._network.binned
        return f"<Analysis of {self._name}: {binned.size:,} agents, {binned.count:,} bins of {binned.width}>"

    def _repr_html_(self) -> str:
        parts = [f"<p>{'<br>'.join(map(escape, heading(self._summary)))}</p>"]
        for section in sections(self._summary):
            table = pd.DataFrame(section.rows, columns=section.header).to_html(index=False)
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


def analyze(
    source: Run | str | PathLike[str] | nx.Graph,
    *,
    bin: Any = None,
    nulls: int = 999,
    drift_threshold: float = 0.1,
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    groups: Mapping[Any, Any] | str | Path | None = None,
) -> Analysis:
    """Measure a run, a run file, a real log, or a networkx graph whose edges have a `time`.

    `bin` is a length of time such as "6h", or a number of rounds. `nulls` is the number of permutations; 0 skips them.
    `columns` and `day_first` say how to read a log. `groups` gives agents' groups: a dict, or for a log a file.
    """
    if not isinstance(nulls, Integral) or not 0 <= nulls <= MAX_NULLS:
        raise InputError(f"nulls is {nulls!r}. Give a whole number from 0 to {MAX_NULLS:,}.")
    if not isinstance(drift_threshold, Real) or not 0 <= drift_threshold < float("inf"):
        raise InputError(f"The drift threshold is {drift_threshold!r}. Give a number from 0 up, in the state's units.")
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        source = Run(path) if _is_run(path) else path
    rounds, agents = None, []
    if isinstance(source, Path):
        file = None if isinstance(groups, Mapping) else groups
        name, log = source.name or str(source), read_log(source, columns=columns, day_first=day_first, groups=file)
    elif not isinstance(source, Run | nx.Graph):
        raise InputError(f"Cannot analyse a {type(source).__name__}. Give a Run, a path or a networkx graph.")
    elif columns or day_first is not None or not isinstance(groups, Mapping | None):
        raise InputError("columns, day_first and a file of groups are for reading a log. Leave them out here.")
    else:
        if isinstance(source, Run):
            if not source.rounds:
                raise InputError("The run has no finished round to analyse. Run it first.")
            name, log = source._tables.scenario["name"], run_log(source._tables)
            rounds, agents = source.rounds, source.agents
        else:
            name, log = str(source.name or "graph"), from_networkx(source)
            agents = [str(node) for node in nx.isolates(source)]
    if isinstance(groups, Mapping):
        log = replace(log, groups={str(agent): str(group) for agent, group in groups.items() if group is not None})
    return Analysis(Network(Binned(log, bin, rounds, agents)), name, int(nulls), float(drift_threshold))


def _is_run(path: Path) -> bool:
    """By content as well as by name, since a log may be an SQLite file too."""
    try:
        if path.suffix == ".careb" or not path.is_file():
            return path.suffix == ".careb"
        with path.open("rb") as file:
            header = file.read(72)
    except OSError:
        return False  # The log reader says what is wrong with it.
    return header.startswith(b"SQLite format 3") and int.from_bytes(header[68:]) == APPLICATION_ID
