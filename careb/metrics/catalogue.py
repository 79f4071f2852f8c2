"""Which metrics and tables a run has, by its world."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from careb.metrics import general
from careb.metrics.measure import Measure
from careb.metrics.propositions import proposition_metrics
from careb.metrics.tables import Tables
from careb.metrics.village import VillageTables, village_metrics

if TYPE_CHECKING:
    from careb.metrics.mass.network import Network

Family = Callable[[], dict[str, Measure]]


class Catalogue:
    """Computes each family of metrics once, and only when one of its members is wanted."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._computed: dict[str, dict[str, Measure]] = {}

    @cached_property
    def village(self) -> VillageTables | None:
        return VillageTables(self.tables) if self.tables.world == "Village" and self.tables.rounds else None

    @cached_property
    def network(self) -> "Network":
        from careb.metrics.mass.network import Network  # Loads SciPy, which a plain run does not need.

        return Network.of_run(self.tables)

    @property
    def agent_rounds(self) -> pd.DataFrame:
        return (self.village or self.tables).agent_rounds

    def families(self, everything: bool = False, headline: bool = False) -> Iterator[tuple[str, dict[str, Measure]]]:
        """`everything` adds those that mean something only across a study; `headline` skips those with no headline."""
        if not self.tables.rounds:
            return
        village = self.village
        families: dict[str, Family] = {
            "World": (lambda: village_metrics(village)) if village else (lambda: general.recorded(self.tables)),
        }
        if not headline:
            families["Ties"] = lambda: general.ties(self.tables)
            families["Network"] = lambda: self.network.measures()
        if everything and village:
            families["Propositions"] = lambda: proposition_metrics(village)
        for name, compute in families.items():
            if name not in self._computed:
                self._computed[name] = compute()
            yield name, self._computed[name]

    def measures(self, everything: bool = False) -> dict[str, Measure]:
        found: dict[str, Measure] = {}
        for _, family in self.families(everything):
            found |= {name: value for name, value in family.items() if name not in found}
        return found

    def timeline(self) -> pd.DataFrame:
        """By round: the mean over agents of each numeric measure, and the society's own measures."""
        table = self.agent_rounds
        means = general.numeric(table).drop(columns="community", errors="ignore").groupby(table["round"]).mean()
        return self.tables.society_rounds.merge(means.reset_index(), how="left", on="round", suffixes=("", "_mean"))
