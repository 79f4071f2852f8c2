"""Metrics that every world has: the means of what it recorded, and the ties."""

import pandas as pd

from careb.core.errors import unknown
from careb.metrics.dilemma import dilemma_metrics
from careb.metrics.echo_chamber import echo_chamber_metrics
from careb.metrics.influence import influence_metrics
from careb.metrics.measure import Measure, mean, measure, ratio
from careb.metrics.peer_feed import peer_feed_metrics
from careb.metrics.tables import Tables

_BY_WORLD = {
    "Dilemma": dilemma_metrics,
    "EchoChamber": echo_chamber_metrics,
    "Influence": influence_metrics,
    "PeerFeed": peer_feed_metrics,
}


def numeric(table: pd.DataFrame) -> pd.DataFrame:
    """The measures that are numbers, or yes and no, or missing throughout."""
    measures = table.drop(columns=["round", "agent", "group"], errors="ignore")
    kept = [name for name in measures if all(isinstance(value, int | float) for value in measures[name].dropna())]
    return measures[kept].astype(float)


def recorded(tables: Tables) -> dict[str, Measure]:
    """A built-in world's own metrics, and for any other world the mean of each measure."""
    if tables.world in _BY_WORLD:
        return _BY_WORLD[tables.world](tables)
    found = {}
    for table, whom in ((tables.agent_rounds, "agents and rounds"), (tables.society_rounds, "rounds")):
        last = table["round"] == tables.rounds
        numbers = numeric(table)
        for name in table.columns.difference([*numbers, "round", "agent", "group"], sort=False):
            if any(isinstance(value, int | float) for value in table[name].dropna()):
                found[name] = measure(None, "missing: it mixes numbers with other values; use None for a gap", True)
        for recorded_as, values in numbers.items():
            name = f"society_{recorded_as}" if recorded_as in found else recorded_as
            found[name] = measure(mean(values), f"mean over {whom}", headline=True)
            found[f"final_{name}"] = measure(mean(values[last]), "mean in the last round")
    return found


def ties(tables: Tables) -> dict[str, Measure]:
    *_, (_, levels) = tables.closeness()
    n, default = len(tables.names), tables.default_tie
    closeness = default + ratio(sum(level - default for level in levels.values()), n * (n - 1))
    changes = tables.ties[tables.ties["round"] > 0]
    return {
        "final_closeness": measure(closeness, "mean closeness of all pairs at the end, 1 to 5"),
        "ties_raised": measure((changes["after"] > changes["before"]).sum(), "times a tie grew closer"),
        "ties_lowered": measure((changes["after"] < changes["before"]).sum(), "times a tie grew more distant"),
    }


def agreement(first: pd.DataFrame, second: pd.DataFrame, name: str) -> float | None:
    """Of the agent-rounds in which both tables have this measure, the share in which it is the same."""
    for table in (first, second):
        if name not in table.columns[2:]:
            raise unknown("measure", name, table.columns[2:])
    both = pd.concat([table.set_index(["round", "agent"])[name] for table in (first, second)], axis=1).dropna()
    return mean(both.iloc[:, 0] == both.iloc[:, 1]) if len(both) else None
