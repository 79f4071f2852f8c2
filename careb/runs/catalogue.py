"""A run's metrics and tables: its world's own, and those that every run has."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from careb.core.errors import InputError
from careb.metrics import Display, Metric, Tables, general
from careb.metrics.general import Reading, pair_table, readings
from careb.metrics.tables import numeric
from careb.scenario.hooks import display_of, stored_modules, stored_world

if TYPE_CHECKING:
    from careb.metrics.mass.network import Network

T = TypeVar("T")


class Catalogue:
    """Computes each family of metrics once, and only when one of its members is wanted.

    A built-in world's hooks are called as the run is read. What a user's own hooks gave comes from the file.
    """

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._world = stored_world(tables.scenario["world"])
        self._computed: dict[str, Mapping[str, Metric]] = {}

    @cached_property
    def network(self) -> "Network":
        from careb.metrics.mass.network import Network  # Loads SciPy, which a plain run does not need.

        return Network.of_run(self.tables)

    @cached_property
    def display(self) -> Display:
        return stored(self.tables, "display", lambda fields: Display(**fields)) or display_of(self._world)

    @cached_property
    def agent_rounds(self) -> pd.DataFrame:
        """What the world recorded of each agent, and what it derives from that."""
        recorded = self.tables.agent_rounds
        if not self.tables.rounds:
            return recorded
        table = stored(self.tables, "measure_agents", lambda columns: recorded.assign(**columns))
        return recorded.assign(**self._world.measure_agents(self.tables)) if table is None else table

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """What the modules made of each other agent, round by round."""
        replaced, own = stored(self.tables, "measure_pairs", _as_readings) or ({}, [])
        stages = {}
        for stage in self.tables.meta.stages:
            modules, skipped = stored_modules(stage["scenario"]["modules"]), replaced.get(stage["from"], [])
            stages[stage["from"]] = {name: module for name, module in modules.items() if name not in skipped}
        return pair_table(self.tables, [*readings(self.tables, stages), *own])

    def families(self, everything: bool = False, headline: bool = False) -> Iterator[tuple[str, Mapping[str, Metric]]]:
        """`everything` adds those that mean something only across a study; `headline` skips those with no headline."""
        if not self.tables.rounds:
            return
        families: dict[str, Callable[[], Mapping[str, Metric]]] = {"World": self._world_metrics}
        if not headline:
            families["Ties"] = lambda: general.ties(self.tables)
            families["Network"] = lambda: self.network.measures()
        if everything:
            families["Propositions"] = lambda: self._of_world("measure_propositions")
        for name, compute in families.items():
            if name not in self._computed:
                self._computed[name] = compute()
            yield name, self._computed[name]

    def measures(self, everything: bool = False) -> dict[str, Metric]:
        found: dict[str, Metric] = {}
        for _, family in self.families(everything):
            found |= {name: value for name, value in family.items() if name not in found}
        return found

    def timeline(self) -> pd.DataFrame:
        """By round: the mean over agents of each numeric measure, and the society's own measures."""
        table = self.agent_rounds
        means = numeric(table).drop(columns=self.display.community, errors="ignore").groupby(table["round"]).mean()
        return self.tables.society_rounds.merge(means.reset_index(), how="left", on="round", suffixes=("", "_mean"))

    def _world_metrics(self) -> Mapping[str, Metric]:
        own = self._of_world("measure_run")
        return {**own, **{name: found for name, found in general.length(self.tables).items() if name not in own}}

    def _of_world(self, hook: str) -> Mapping[str, Metric]:
        own = stored(self.tables, hook, lambda rows: {name: Metric(*row) for name, row in rows.items()})
        found: Mapping[str, Metric] = getattr(self._world, hook)(self.tables) if own is None else own
        return found


def _as_readings(entry: dict[str, Any]) -> tuple[dict[int, list[str]], list[Reading]]:
    rows = [(int(number), str(a), str(b), str(name), float(value)) for number, a, b, name, value in entry["readings"]]
    return {int(start): list(names) for start, names in entry["modules"]}, rows


def stored(tables: Tables, name: str, read: Callable[[Any], T]) -> T | None:
    """What a hook of the user's gave. None if there is none, or if the run has gone on since it was called."""
    entry = tables.file.derived(name)
    try:
        if entry is None or entry["rounds"] != tables.rounds:
            return None
        if "error" not in entry:
            return read(entry["value"])
    except (KeyError, TypeError, ValueError, AttributeError):
        raise tables.file.damaged(f"its stored {name} is incomplete") from None
    raise InputError(
        f"Your {name.partition(' ')[0]} failed: {entry['error']}. The run itself is whole. "
        "Correct that and run the same command, which repeats no call."
    )
