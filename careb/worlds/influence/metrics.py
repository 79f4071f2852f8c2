"""The measures of the four MASS benchmarks, with the cascade of a shock. docs/worlds.md explains them."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from careb.metrics import Metric, Tables, mean
from careb.metrics.metric import Array

MOVED = 0.01
Parents = Mapping[str, str | None]
"""Whom each member had the shock from, or None for a root. A parent comes before its children."""


def influence_metrics(tables: Tables, start: int | None) -> dict[str, Metric]:
    """`start` is the round of the shock, if the settings name one. A scheduled shock shows only in the record."""
    start = start or min(tables.agent_rounds.query("shocked")["round"], default=None)
    rounds = tables.agent_rounds["opinion"].to_numpy(float).reshape(tables.rounds, -1)
    opinions = np.vstack([tables.agents["opinion"].to_numpy(float), rounds])
    # Between samples of one size, Wasserstein-1 is the mean gap between their sorted values.
    ordered, spread = np.sort(opinions, axis=1), opinions.std(axis=1)
    last = tables.society_rounds.iloc[-1]
    found = {
        "final_mean": Metric(opinions[-1].mean(), "mean opinion at the end, -1 to 1", True),
        "final_spread": Metric(spread[-1], "its standard deviation", True),
        "extremity": Metric(np.abs(opinions[-1]).mean(), "mean distance from 0 at the end", True),
        "drift": Metric(np.abs(ordered[-1] - ordered[0]).mean(), "Wasserstein-1 from the start to the end", True),
        "settling_time": Metric(
            _quiet_from(np.abs(np.diff(opinions, axis=0)).max(axis=1), MOVED / 10), "rounds until all are still"
        ),
        "half_life": Metric(_half_life(spread), "rounds for the spread to halve; less is faster diffusion", True),
        "local_agreement": Metric(last["local_agreement"], "between neighbours at the end, 0 to 1"),
        "global_agreement": Metric(last["global_agreement"], "between any two agents at the end"),
    }
    watched = {"settling_time": tables.rounds} | ({"half_life": tables.rounds} if spread[0] else {})
    if start and start <= tables.rounds:
        shocked = tables.agent_rounds["shocked"].to_numpy(bool).reshape(tables.rounds, -1)
        moves = opinions[start:] - opinions[start - 1]
        others = moves[:, ~shocked.any(axis=0)]
        shifts = others.mean(axis=1) if others.size else np.array([np.nan])
        last_shocked = max([start - 1, *np.flatnonzero(shocked.any(axis=1))])
        recovery = _quiet_from(np.abs(moves[last_shocked + 1 - start :]).max(axis=1), MOVED)
        watched["recovery_time"] = tables.rounds - last_shocked
        found |= {
            "shift": Metric(shifts[np.abs(shifts).argmax()], "largest move of the others' mean after the shock", True),
            "lasting_shift": Metric(shifts[-1], "what is left of it at the end"),
            "cascade_size": Metric(mean(np.abs(others).max(axis=0) > MOVED), "share of the others who moved", True),
            "recovery_time": Metric(recovery, "rounds from the shock's end until all are back", True),
        }
        found |= _cascade_metrics(tables, start, np.abs(moves) > MOVED, shocked[start - 1 :])
    for name, rounds in watched.items():
        if found[name].value is None:
            found[f"{name}_censored"] = Metric(rounds, f"{name} is longer than these rounds")
    covered = ("opinion", "message", "degree", "shocked", "spread", "local_agreement", "global_agreement")
    return tables.means(without=covered) | found


def _quiet_from(sizes: Array, limit: float) -> int | None:
    """How many entries pass before all that follow stay within the limit; None if the last does not."""
    loud = np.flatnonzero(sizes > limit)
    if not len(loud):
        return 0
    return None if loud[-1] == len(sizes) - 1 else int(loud[-1]) + 1


def _half_life(spread: Array) -> float | None:
    below = np.flatnonzero(spread <= spread[0] / 2)
    if not spread[0] or not len(below):
        return None
    after = below[0]
    return float(after - (spread[0] / 2 - spread[after]) / (spread[after - 1] - spread[after]))


def _cascade_metrics(tables: Tables, start: int, moved: Array, shocked: Array) -> dict[str, Metric]:
    """`moved` and `shocked` have a row for each round from `start` on, and a column for each agent."""
    parents, last = _trace(tables, start, moved, shocked)
    depths: dict[str, int] = {}
    for name, parent in parents.items():
        depths[name] = 0 if parent is None else depths[parent] + 1
    levels = Counter(depth for depth in depths.values() if depth)
    return {
        "cascade_depth": Metric(max(levels, default=0), "links in the longest chain that passed the shock on"),
        "cascade_breadth": Metric(max(levels.values(), default=0), "most agents at one depth of the cascade"),
        "cascade_virality": Metric(mean_distance(parents), "mean links between two members; a broadcast is below 2"),
        "cascade_rounds": Metric(last, "rounds from the shock's start until the last member joined"),
    }


def mean_distance(parents: Parents) -> float | None:
    """Over the pairs that share a tree. A link lies between each agent below it and each other agent of its tree."""
    roots: dict[str, str] = {}
    for name, parent in parents.items():
        roots[name] = name if parent is None else roots[parent]
    sizes, below = Counter(roots.values()), dict.fromkeys(parents, 1)
    total = 0
    for name, parent in reversed(list(parents.items())):
        if parent is not None:
            below[parent] += below[name]
            total += below[name] * (sizes[roots[name]] - below[name])
    pairs = sum(size * (size - 1) // 2 for size in sizes.values())
    return total / pairs if pairs else None


def _trace(tables: Tables, start: int, moved: Array, shocked: Array) -> tuple[Parents, int]:
    """An agent joins when it has moved and hears a member. Also gives the rounds until the last one did."""
    names = np.array(tables.names, dtype=object)
    said = tables.agent_rounds["message"].to_numpy(float).reshape(tables.rounds, -1)
    before = said[start - 2] if start > 1 else tables.agents["opinion"].to_numpy(float)
    others = ~shocked.any(axis=0)
    parents: dict[str, str | None] = {}
    last = 0
    for step in range(len(moved)):
        parents |= dict.fromkeys(names[shocked[step]])
        waiting = set(names[moved[step] & others]) - parents.keys()
        if not (waiting and parents):
            continue
        change = dict(zip(names, np.abs(said[start - 1 + step] - before), strict=True))
        messages = tables.rows("events", "round = ? AND kind = 'message'", (start + step,))
        messages = [row for row in messages if row.target in waiting and row.actor in parents]
        strongest: dict[str, float] = {}
        for row, data in zip(messages, tables.parsed(row.data for row in messages), strict=True):
            pull = (data or {}).get("weight", 1) * change[row.actor]
            if pull > strongest.get(row.target, 0):
                strongest[row.target], parents[row.target], last = pull, row.actor, step + 1
    return parents, last
