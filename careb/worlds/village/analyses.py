"""The paper's tables for a whole study. Each number is computed within a run, and its interval is across runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from careb.metrics import mean
from careb.worlds.base import FinishedRun

from . import published, roles
from .figures import draw, plotted
from .intervals import across_runs
from .metrics import action_effectiveness, within_group_coordination
from .observations import Observations, observe
from .regression import AUTHORITY_MODELS, Fit, authority_model, tie_model

Estimate = tuple[tuple[str, ...], float]
"""What was estimated, and its value in one run."""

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
            points.append(plotted(seen, arm, run.seed))
            if "communication_score" in seen.agent_rounds:
                judged.add(arm)
            if run.rounds == published.ROUNDS:
                full_length.add(arm)

    def beside(name: str, arm: str) -> Mapping[Any, str]:
        comparable: dict[str, Mapping[Any, str]] = {
            "ties": published.TIES,
            "authority": published.AUTHORITY | (published.JUDGED_AUTHORITY if arm in judged else {}),
            "groups": published.GROUPS if arm in full_length else {},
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
    return table.join(roles.conduct(seen.agent_rounds, seen.suggestions))


def _groups(agent_rounds: pd.DataFrame, agents: pd.DataFrame) -> Iterator[Estimate]:
    for measure in ("total_utility", "action_effectiveness", "coordination"):
        for group, values in agents.groupby("group", sort=False)[measure]:
            yield (measure, group), mean(values)
    yield ("within_group_coordination", "all communities"), within_group_coordination(agent_rounds)


def _roles(seen: Observations, agents: pd.DataFrame) -> Iterator[Estimate]:
    lasting = roles.persistence(seen.agent_rounds, seen.suggestions)
    for role in roles.ROLES:
        holds = agents["role"] == role
        yield (role, "share of agents"), mean(holds)
        yield (role, "persistence"), lasting[role]
        yield (role, "total_utility"), mean(agents["total_utility"][holds])
