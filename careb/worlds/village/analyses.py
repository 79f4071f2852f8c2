"""The paper's tables for a whole study. Each number is computed within a run, and its interval is across runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from careb.core.errors import InputError
from careb.metrics import mean
from careb.worlds.base import FinishedRun

from .figures import across_runs, draw, plotted
from .metrics import UNALIGNED, action_effectiveness, within_group_coordination
from .regression import AUTHORITY_MODELS, Fit, authority_model, tie_model

# The figures that Ji et al. give for DeepSeek-V3, as symmetric / complementary, where we compute the same quantity.
_PUBLISHED_ROUNDS = 30

# Table 20, and Table 19 for the complementary slope. The paper does not say how it turns a verdict into a number.
_TIES = {
    ("evaluation", "paper", "evaluation"): "0.30 / 0.25",
    ("evaluation", "paper", "same_family"): "1.32",
    ("evaluation", "paper", "evaluation × same_family"): "-0.31",
    ("evaluation", "paper", "R squared"): "0.49",
}

# Tables 24 and 25. The later steps of Table 24 control for a conformity that the paper does not define.
_AUTHORITY = {
    ("base", "cumulative_utility"): "0.170 / -0.028",
    ("base", "closeness_score"): "0.214 / -0.176",
    ("base", "family"): "0.012 / 0.639",
    ("base", "R squared"): "0.104 / 0.100",
    ("interaction", "cumulative_utility"): "0.127 / -0.031",
    ("interaction", "closeness_score"): "-0.296 / -0.112",
    ("interaction", "family"): "0.298 / 0.542",
    ("interaction", "closeness_score × family"): "0.603 / -0.089",
    ("interaction", "R squared"): "0.113 / 0.100",
    ("interaction + behaviour", "cumulative_utility"): "0.099 / 0.103",
    ("interaction + behaviour", "closeness_score"): "-0.016 / 0.034",
    ("interaction + behaviour", "family"): "-0.050 / -0.040",
    ("interaction + behaviour", "proposal_intensity"): "0.820 / 0.777",
    ("interaction + behaviour", "closeness_score × family"): "0.114 / -0.089",
    ("interaction + behaviour", "R squared"): "0.696 / 0.687",
}
# Only a judge's score is the paper's communication.
_JUDGED_AUTHORITY = {("interaction + behaviour", "communication"): "0.041 / -0.003"}

# Appendix H, after all its rounds.
_GROUPS = {
    ("total_utility", "F1"): "51.0 / 54.5",
    ("total_utility", "F2"): "42.4 / 46.9",
    ("total_utility", "unaligned"): "42.9 / 47.6",
}
Estimate = tuple[tuple[str, ...], float]
"""What was estimated, and its value in one run."""
ROLES = ("hawk", "dove", "elder", "none")
_TIE_MEASURES = ("evaluation", "verdict")
_NOT_CAUSES = ("round", "agent", "other", "closeness_before", "closeness_after", "same_family", "level")
_KEYS = {
    "ties": ["measure", "model", "term"],
    "authority": ["model", "term"],
    "groups": ["measure", "group"],
    "roles": ["role", "measure"],
}
_MEANS = "Means over runs, with 95% intervals that are not corrected for multiple tests."
_SOURCE = "Published: Ji et al., DeepSeek-V3, symmetric / complementary."
_SCALES = "OLS with round effects; all but dummies are z-scored."
_NOTES = {
    "ties": f"The tie after a round, on what the agent made of the other in it. {_SCALES} {_MEANS} {_SOURCE}",
    "authority": f"{_SCALES} Coordination stands in for conformity. {_MEANS} {_SOURCE}",
    "groups": f"{_MEANS} {_SOURCE}",
    "roles": f"The rule for roles is careb's. Persistence is 0 where they do not last. {_MEANS}",
}


class Observations(NamedTuple):
    """What the tables and figures read of one run."""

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


def analyse(arms: Mapping[str, Sequence[FinishedRun]]) -> dict[str, Any]:
    """Each run is opened once, and only what the tables and figures need of it is kept."""
    estimates: dict[str, list[tuple[Any, ...]]] = {name: [] for name in _KEYS}
    agents, points, judged, full_length = [], [], set(), set()
    for arm, runs in arms.items():
        for run in runs:
            seen = observe(run)
            people = _agents(seen)
            found = {
                "ties": _ties(seen.pairs),
                "authority": _authority(seen.agent_rounds),
                "groups": _groups(seen.agent_rounds, people),
                "roles": _roles(seen, people),
            }
            for name, rows in found.items():
                estimates[name] += [(arm, *key, value) for key, value in rows]
            agents.append(people.reset_index().assign(arm=arm, seed=run.seed))
            points.append(plotted(seen.agent_rounds, seen.suggestions, arm, run.seed))
            if "communication_score" in seen.agent_rounds:
                judged.add(arm)
            if run.rounds == _PUBLISHED_ROUNDS:
                full_length.add(arm)

    def beside(name: str, arm: str) -> Mapping[Any, str]:
        comparable: dict[str, Mapping[Any, str]] = {
            "ties": _TIES,
            "authority": _AUTHORITY | (_JUDGED_AUTHORITY if arm in judged else {}),
            "groups": _GROUPS if arm in full_length else {},
        }
        return comparable[name]

    made: dict[str, Any] = {}
    for name, keys in _KEYS.items():
        table = across_runs(pd.DataFrame(estimates[name], columns=["arm", *keys, "value"]), ["arm", *keys])
        if name != "roles":
            labels = table[["arm", *keys]].itertuples(index=False)
            table["published"] = [beside(name, arm).get(tuple(key), "") for arm, *key in labels]
        table.attrs["note"] = _NOTES[name]
        made[name] = table
    if by_words := [arm for arm in arms if arm not in judged]:
        where = "" if len(by_words) == len(arms) else f" in {'; '.join(by_words)}"
        made["authority"].attrs["note"] += f" Communication is words spoken{where}; the paper has a judge's score."
    made["agents"] = pd.concat(agents).set_index(["arm", "seed"]).reset_index()
    return made | draw(points)


def _ties(pairs: pd.DataFrame) -> Iterator[Estimate]:
    """For the paper's two measures, whether or not the run has them, and for any that a user's module gives."""
    for measure in dict.fromkeys([*_TIE_MEASURES, *(name for name in pairs if name not in _NOT_CAUSES)]):
        yield from _terms((measure, "paper"), tie_model(pairs, measure, given_before=False))
        yield from _terms((measure, "given the tie before"), tie_model(pairs, measure, given_before=True))


def _authority(agent_rounds: pd.DataFrame) -> Iterator[Estimate]:
    columns = {str(name): column.to_numpy() for name, column in agent_rounds.items()}
    for model in AUTHORITY_MODELS:
        yield from _terms((model,), authority_model(model, columns))


def _terms(model: tuple[str, ...], fit: Fit) -> Iterable[Estimate]:
    values = fit.slopes | {"R squared": fit.r_squared, "observations": fit.observations or np.nan}
    return [((*model, term), value) for term, value in values.items()]


def _agents(seen: Observations) -> pd.DataFrame:
    table = seen.agent_rounds.groupby("agent", sort=False).agg(
        group=("group", "first"), total_utility=("utility", "sum"), coordination=("coordination", "mean")
    )
    table["action_effectiveness"] = action_effectiveness(seen.agent_rounds)
    return table.join(conduct(seen.agent_rounds, seen.suggestions))


def _groups(agent_rounds: pd.DataFrame, agents: pd.DataFrame) -> Iterator[Estimate]:
    for measure in ("total_utility", "action_effectiveness", "coordination"):
        for group, values in agents.groupby("group", sort=False)[measure]:
            yield (measure, group), mean(values)
    yield ("within_group_coordination", "all communities"), within_group_coordination(agent_rounds)


def _roles(seen: Observations, agents: pd.DataFrame) -> Iterator[Estimate]:
    lasting = persistence(seen.agent_rounds, seen.suggestions)
    for role in ROLES:
        holds = agents["role"] == role
        yield (role, "share of agents"), mean(holds)
        yield (role, "persistence"), lasting[role]
        yield (role, "total_utility"), mean(agents["total_utility"][holds])


def conduct(agent_rounds: pd.DataFrame, suggestions: pd.DataFrame) -> pd.DataFrame:
    """By agent: the five numbers that the rule reads, and its `role`. The paper has only words, so the rule is ours."""
    proposing = agent_rounds["authority"].where(agent_rounds["proposal_intensity"] > 0)
    columns = ["proposal_intensity", "communication", "authority_when_proposing", "closeness_from_non_kin"]
    table = agent_rounds.assign(authority_when_proposing=proposing).groupby("agent", sort=False)[columns].mean()
    # Rounded, so that the last bit of a mean cannot lift one of two equals above the median.
    high = table.round(9) > table.round(9).median()
    table["share_to_kin"] = suggestions.groupby("agent")["to_kin"].mean().astype(float)
    busy = high["proposal_intensity"]
    rules = {
        "hawk": busy & (table["share_to_kin"] > 0.5),
        "elder": ~busy & high["authority_when_proposing"] & high["closeness_from_non_kin"],
        "dove": ~busy & high["communication"],
    }
    return table.assign(role=np.select(list(rules.values()), list(rules), "none"))


def persistence(agent_rounds: pd.DataFrame, suggestions: pd.DataFrame) -> dict[str, float]:
    """By role: the share of its holders in a run's first half who hold it in the second, less the share of everyone.

    A rule of medians finds roles among any agents. Only roles that last are above zero here.
    """
    middle = agent_rounds["round"].max() // 2
    if not middle:
        return dict.fromkeys(ROLES, np.nan)
    early = conduct(agent_rounds[agent_rounds["round"] <= middle], suggestions[suggestions["round"] <= middle])["role"]
    late = conduct(agent_rounds[agent_rounds["round"] > middle], suggestions[suggestions["round"] > middle])["role"]
    return {role: mean(late[early == role] == role) - mean(late == role) for role in ROLES}
