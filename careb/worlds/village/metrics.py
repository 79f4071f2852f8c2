"""The metrics of Ji et al., *Emergent Relational Order in LLM Agent Societies*. docs/village.md explains them."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.metrics import Metric, Tables, cosine, gini, mean, ratio
from careb.metrics.metric import Array

UNALIGNED = "unaligned"
_BY_RESOURCE = ("preference", "skill", "labour", "output", "received", "holding")
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]+")


class VillageTables:
    """Arrays are by agent-round, in the order of `agent_rounds`: round by round, agents in the scenario's order."""

    def __init__(self, tables: Tables, resources: Sequence[str]) -> None:
        self.tables, self.resources = tables, resources
        recorded = tables.agent_rounds
        if "community" not in recorded:
            raise InputError("The run holds none of the village's measures. Have your round call super().round.")
        self.worked = recorded.index[recorded["community"].notna()]
        """The rows of those who sat in a community. A subclass may also have recorded others, such as the newborn."""
        self.base = base = recorded.loc[self.worked].reset_index(drop=True)
        self.size = len(tables.names)
        self.index = {name: i for i, name in enumerate(tables.names)}
        self.agent: Array = base["agent"].map(self.index).to_numpy(int)
        self.is_constant = len(base) == self.size * tables.rounds
        """Whether everyone worked in every round."""
        if not self.is_constant and not tables.turnover.rows:
            raise InputError("The run is damaged: some of the village's measures are missing. Restore it from a copy.")
        self.preference, self.skill, self.labour = (
            base[[f"{kind}_{r}" for r in self.resources]].to_numpy(float) for kind in ("preference", "skill", "labour")
        )
        self.round: Array = base["round"].to_numpy()
        self.meeting: Array = base.groupby(["round", "community"]).ngroup().to_numpy()
        self.family: Array = pd.factorize(pd.Series(list(tables.groups.values()), dtype=object))[0]
        """By agent; -1 for the unaligned."""

    @cached_property
    def proposals(self) -> pd.DataFrame:
        """One row for each plan announced or suggested. `source` and `sink` are rows of `agent_rounds`."""
        events = self.tables.events
        events = events[events["kind"] == "proposal"]
        data = events["data"].tolist()
        table = events[["round", "actor", "target"]].reset_index(drop=True)
        table["sub_round"] = [entry["sub_round"] for entry in data]
        for r in self.resources:
            table[f"plan_{r}"] = np.array([entry["plan"][r] for entry in data], dtype=float)
        return table.assign(
            source=self._rows(table["round"], table["actor"]), sink=self._rows(table["round"], table["target"])
        )

    @cached_property
    def plans(self) -> Array:
        plans: Array = self.proposals[[f"plan_{r}" for r in self.resources]].to_numpy(float)
        return plans

    @cached_property
    def suggestions(self) -> tuple[Array, Array, Array]:
        """The proposals to others: proposer's row, target's row, and plan."""
        source, sink = self.proposals["source"].to_numpy(), self.proposals["sink"].to_numpy()
        return source[source != sink], sink[source != sink], self.plans[source != sink]

    @cached_property
    def pairs(self) -> tuple[Array, Array, Array]:
        """Every ordered pair that shared a community: both rows, and the first's closeness as the round began."""
        members: dict[int, dict[int, list[int]]] = {}
        for row, (number, meeting) in enumerate(zip(self.round.tolist(), self.meeting.tolist(), strict=True)):
            members.setdefault(number, {}).setdefault(meeting, []).append(row)
        names, default = self.base["agent"].tolist(), self.tables.default_tie
        found = []
        for before, after in self.tables.closeness():
            starting = self.tables.turnover.began_with(before + 1)
            levels = after | starting if starting else after
            for rows in members.get(before + 1, {}).values():
                found += [(i, j, levels.get((names[i], names[j]), default)) for i in rows for j in rows if i != j]
        first, second, level = np.array(found, dtype=int).reshape(-1, 3).T
        return first, second, level

    def authority(self, labour: Array) -> Array:
        source, sink, plans = self.suggestions
        distance = self.average(source, ((plans - labour[sink]) ** 2).sum(axis=1))
        authority: Array = np.nan_to_num(1 / (1 + distance))
        return authority

    def pull(self, labour: Array) -> Array:
        """How much nearer the target's final plan is to the proposal than its own first plan was."""
        own = self.proposals[self.proposals["source"] == self.proposals["sink"]].drop_duplicates("source")
        first = np.full_like(labour, np.nan)
        first[own["source"]] = self.plans[own.index]
        source, sink, plans = self.suggestions
        gained = np.linalg.norm(first[sink] - plans, axis=1) - np.linalg.norm(labour[sink] - plans, axis=1)
        return self.average(source, gained)

    def average(self, rows: Array, values: Array) -> Array:
        """The mean of the values that fall to each agent-round; NaN where none do."""
        size = len(self.base)
        average: Array = ratio(np.bincount(rows, values, size), np.bincount(rows, minlength=size))
        return average

    def kinds(self, first: Array, second: Array, family: Array) -> dict[str, Array]:
        a, b = family[self.agent[first]], family[self.agent[second]]
        return {
            "within_family": (a >= 0) & (a == b),
            "to_unaligned": (a >= 0) & (b < 0),
            "across_families": (a >= 0) & (b >= 0) & (a != b),
        }

    @cached_property
    def agent_rounds(self) -> pd.DataFrame:
        return self.base.assign(**self.derived)

    @cached_property
    def derived(self) -> dict[str, Any]:
        """The columns that are computed from what the village recorded."""
        size, skill, preference, labour = len(self.base), self.skill, self.preference, self.labour
        family = self.family[self.agent]
        society, community = _totals(preference, self.round), _totals(preference, self.meeting)
        kin = np.where(family[:, None] >= 0, _totals(preference, self.round * (self.size + 1) + family), preference)
        source, sink, _ = self.suggestions
        first, second, level = self.pairs
        related = self.kinds(first, second, self.family)["within_family"]
        centroids = np.zeros((self.meeting.max() + 1, len(self.resources)))
        np.add.at(centroids, self.meeting[self.proposals["source"]], self.plans)
        speech = self.tables.events[self.tables.events["kind"] == "speech"]
        counts = [len(_WORD.findall(quote)) for quote in speech["quote"]]
        words = np.bincount(self._rows(speech["round"], speech["actor"]), np.array(counts, dtype=float), size)
        change = np.abs(pd.DataFrame(labour).groupby(self.agent).diff().to_numpy()).sum(axis=1) / 2
        return {
            "cumulative_utility": self.base.groupby("agent")["utility"].cumsum(),
            "lock_in": cosine(preference, skill),
            "labour_lock_in": cosine(labour, skill),
            "labour_change": change,
            "match_society": cosine(skill, society),
            "match_community": cosine(skill, community),
            "match_group": np.where(family >= 0, cosine(skill, kin), np.nan),
            "match_out_group": cosine(skill, np.round(society - kin, 12)),
            "adjustment": cosine(skill + labour, community) - cosine(skill, community),
            "authority": self.authority(labour),
            "pull": self.pull(labour),
            "proposal_intensity": np.bincount(np.unique(source * size + sink) // size, minlength=size),
            "proposals_made": np.bincount(self.proposals["source"], minlength=size),
            "words": words,
            "communication": self.base["communication_score"] if self.judged else words,
            "closeness_score": self.average(first, level),
            "closeness_gap": self.average(first[related], level[related])
            - self.average(first[~related], level[~related]),
            "closeness_received": self.average(second, level),
            "closeness_from_non_kin": self.average(second[~related], level[~related]),
            "coordination": cosine(labour, centroids[self.meeting]),
        }

    def columns(self) -> dict[str, Any]:
        """The derived columns, with a value for every row that was recorded."""
        table = pd.DataFrame(self.derived).set_axis(self.worked).reindex(self.tables.agent_rounds.index)
        return {str(name): column for name, column in table.items()}

    @property
    def judged(self) -> bool:
        return "communication_score" in self.base

    def _rows(self, rounds: Any, names: Any) -> Array:
        keys = rounds.to_numpy(int) * self.size + names.map(self.index).to_numpy(int)
        rows: Array = np.searchsorted(self.round * self.size + self.agent, keys)
        return rows


@lru_cache(maxsize=1)
def village_tables(tables: Tables, resources: tuple[str, ...]) -> VillageTables:
    """The village's metrics, columns and propositions share the work for one run."""
    return VillageTables(tables, resources)


def _totals(values: Array, labels: Array) -> Array:
    """For each row, the sum over the rows that share its label."""
    totals: Array = pd.DataFrame(values).groupby(labels).transform("sum").to_numpy()
    return totals


def action_effectiveness(agent_rounds: pd.DataFrame) -> "pd.Series[float]":
    """By agent: total utility over proposals a round. Where the paper divides by an unstated ε, it is missing."""
    agents = agent_rounds.groupby("agent", sort=False)
    totals = agents["utility"].sum()
    return pd.Series(ratio(totals, agents["proposals_made"].mean()), totals.index)


def within_group_coordination(agent_rounds: pd.DataFrame) -> float:
    """Each community counts once, whatever its size."""
    return mean(agent_rounds.groupby(["round", "community"])["coordination"].mean())


def village_metrics(village: VillageTables) -> dict[str, Metric]:
    table, rounds = village.agent_rounds, village.tables.rounds
    is_late = village.round > rounds - ceil(rounds / 5)
    late = pd.DataFrame(village.labour[is_late]).groupby(village.agent[is_late]).mean().to_numpy()
    source, sink, _ = village.suggestions
    shares = {
        kind: ratio(hits.sum(), len(source)) for kind, hits in village.kinds(source, sink, village.family).items()
    }
    totals = table.groupby("agent", sort=False)["utility"].sum()
    # Where lives differ in length, totals would measure that.
    fared = totals if village.is_constant else table.groupby("agent", sort=False)["utility"].mean()
    talk = "the judge's 0 to 10 score" if village.judged else "words spoken"

    def averaged(column: str, meaning: str, headline: bool = False) -> Metric:
        return Metric(mean(table[column]), meaning, headline)

    found = {
        "utility": averaged("utility", "mean utility per agent and round", True),
        "utility_gini": Metric(
            gini(fared), f"inequality of {'total' if village.is_constant else 'mean'} utility", True
        ),
        "lock_in": averaged("lock_in", "cos(preference, skill)", True),
        "lock_in_change": Metric(mean(table.groupby("round")["lock_in"].mean().diff()), "its change per round"),
        "labour_lock_in": averaged("labour_lock_in", "cos(labour, skill)"),
        "specialisation": Metric(mean([gini(plan) for plan in late]), "Gini of an agent's late labour", True),
        "labour_change": averaged("labour_change", "share of labour moved between rounds; 0 is stable"),
        "match_society": averaged("match_society", "cos(skill, society's demand)"),
        "match_community": averaged("match_community", "cos(skill, community's demand)"),
        "match_group": averaged("match_group", "cos(skill, own family's demand)"),
        "match_out_group": averaged("match_out_group", "cos(skill, the others' demand)"),
        "adjustment": averaged("adjustment", "change in community match within a round"),
        "authority": averaged("authority", "how near targets ended to one's proposals; 0 with none", True),
        "pull": averaged("pull", "how far targets moved towards one's proposals; not 0 by chance", True),
        "proposal_intensity": averaged("proposal_intensity", "others proposed to per round"),
        "communication": averaged("communication", f"{talk} per round"),
        "coordination": averaged("coordination", "cos(final plan, community's mean proposal)"),
        "within_group_coordination": Metric(within_group_coordination(table), "the same, as a mean over communities"),
        "action_effectiveness": Metric(mean(action_effectiveness(table)), "total utility over proposals a round"),
        "share_self": Metric(1 - ratio(len(source), len(village.proposals)), "proposals for oneself, of all"),
        "share_within_family": Metric(shares["within_family"], "proposals to kin, of those to others", True),
        "share_to_unaligned": Metric(shares["to_unaligned"], "from a family to the unaligned, of those to others"),
        "share_across_families": Metric(shares["across_families"], "to another family, of those to others"),
        "closeness_score": averaged("closeness_score", "closeness to one's community, 1 to 5"),
        "closeness_gap": averaged("closeness_gap", "closeness to kin minus to the rest of it", True),
        "communities": Metric(mean(table.groupby("round")["community"].nunique()), "communities per round"),
    }
    groups = pd.Series(village.tables.groups).fillna(UNALIGNED)
    for group, total in totals.groupby(groups).mean().items():
        found[f"total_utility_{group}"] = Metric(total, "mean total utility of that group's members")
    by_resource = [f"{kind}_{r}" for kind in _BY_RESOURCE for r in village.resources]
    return village.tables.means(without=["community", "utility", "communication_score", *by_resource]) | found
