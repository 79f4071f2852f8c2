"""What the study's tables and figures read of one run."""

from typing import NamedTuple

import pandas as pd

from careb.core.errors import InputError
from careb.worlds.base import FinishedRun

UNALIGNED = "unaligned"


class Observations(NamedTuple):
    agent_rounds: pd.DataFrame
    """With `family`, which says whether the agent has one. The `group` of one who has none is "unaligned"."""
    pairs: pd.DataFrame
    """With `same_family`."""
    suggestions: pd.DataFrame
    """Each plan proposed to another, with its squared `distance` from what that agent then did."""


def observe(run: FinishedRun) -> Observations:
    table, pairs = run.table("agent_rounds"), run.table("pairs")
    if "closeness_received" not in table:
        raise InputError(
            "The runs lack the village's own columns. Have your measure_agents add its columns to "
            "super().measure_agents(tables), and run the study again, which repeats no call."
        )
    family = table.dropna(subset="group").groupby("agent")["group"].first().to_dict()
    table = table.assign(family=table["group"].notna(), group=[family.get(name, UNALIGNED) for name in table["agent"]])

    def related(agent: str, other: str) -> bool:
        return agent in family and family[agent] == family.get(other)

    pairs["same_family"] = list(map(related, pairs["agent"], pairs["other"]))

    events = run.table("events")
    worked = {(e.round, e.actor): e.data["plan"] for e in events[events["kind"] == "labour"].itertuples()}
    rows = []
    for event in events[(events["kind"] == "proposal") & (events["actor"] != events["target"])].itertuples():
        agent, other, final = event.actor, event.target, worked[event.round, event.target]
        distance = sum((share - final[resource]) ** 2 for resource, share in event.data["plan"].items())
        groups = family.get(agent, UNALIGNED), family.get(other, UNALIGNED)
        rows.append((event.round, agent, *groups, related(agent, other), distance))
    columns = {"round": int, "agent": str, "group": str, "target_group": str, "to_kin": bool, "distance": float}
    return Observations(table, pairs, pd.DataFrame(rows, columns=list(columns)).astype(columns))
