"""What is measured in every world: a run's length, its ties, and what modules make of each pair of agents."""

from collections.abc import Iterable, Mapping
from math import isfinite
from numbers import Real

import pandas as pd
from pydantic import ValidationError

from careb.core.errors import InputError, unknown
from careb.core.module import Module
from careb.metrics.metric import Metric, mean, ratio
from careb.metrics.tables import Tables
from careb.store.format import step_name

Reading = tuple[int, str, str, str, float]
"""A round, an agent, the other agent, the name of a measure, and its value."""
_PAIR = ["round", "agent", "other"]
_TIES = ["closeness_before", "closeness_after"]


def length(tables: Tables) -> dict[str, Metric]:
    """It is a headline only where the world ended the run."""
    ended = tables.ending is not None
    return {"rounds_played": Metric(tables.rounds, "how many rounds the society lasted", headline=ended)}


def ties(tables: Tables) -> dict[str, Metric]:
    """Where the ties ended, and how often they moved."""
    levels, here = dict(tables.closeness())[tables.rounds], set(tables.present(tables.rounds))
    n, default = len(here), tables.default_tie
    excess = sum(level - default for pair, level in levels.items() if here.issuperset(pair))
    changes = tables.ties[tables.ties["round"] > 0]
    starting = [tie for number, some in tables.turnover.starting_ties.items() if number for tie in some]
    raised = (changes["after"] > changes["before"]).sum() - sum(after > before for *_, before, after in starting)
    lowered = (changes["after"] < changes["before"]).sum() - sum(after < before for *_, before, after in starting)
    return {
        "final_closeness": Metric(
            default + ratio(excess, n * (n - 1)), "mean closeness of all pairs at the end, 1 to 5"
        ),
        "ties_raised": Metric(raised, "times a tie grew closer"),
        "ties_lowered": Metric(lowered, "times a tie grew more distant"),
    }


def agreement(first: pd.DataFrame, second: pd.DataFrame, name: str) -> float | None:
    """Of the agent-rounds in which both tables have this measure, the share in which it is the same."""
    for table in (first, second):
        if name not in table.columns[2:]:
            raise unknown("measure", name, table.columns[2:])
    both = pd.concat([table.set_index(["round", "agent"])[name] for table in (first, second)], axis=1).dropna()
    return mean(both.iloc[:, 0] == both.iloc[:, 1]) if len(both) else None


def readings(tables: Tables, stages: Mapping[int, Mapping[str, Module]]) -> list[Reading]:
    """What the modules' `measure_pairs` make of their stored outputs. `stages` has them from each first round on."""
    found: list[Reading] = []
    # A fallback is no behaviour, so it gives no number.
    for step in tables.rows("steps", "round > 0 AND output != 'null' AND mode != 'fallback'"):
        modules = stages[max(start for start in stages if start <= step.round)]
        module = modules.get(step_name(step.step))
        if module is None:
            continue
        try:
            output = module.output.model_validate(tables.file.parse(step.output))
        except ValidationError:  # A subclass of a built-in module may have an output of its own.
            continue
        for other, name, value in _checked(module.measure_pairs(output)):
            if other in tables.groups and tables.turnover.counts(other, step.round):
                found.append((step.round, step.agent, other, name, value))
    return found


def pair_table(tables: Tables, found: Iterable[Reading]) -> pd.DataFrame:
    """A row for each pair and round that has a reading, with the tie as that round began and as it ended."""
    measures: dict[int, dict[tuple[str, str], dict[str, float]]] = {}
    for number, agent, other, name, value in found:
        measures.setdefault(number, {}).setdefault((agent, other), {})[name] = value
    rows, default = [], tables.default_tie
    before: dict[tuple[str, str], int] = {}
    for number, levels in tables.closeness():
        for pair, values in measures.get(number, {}).items():
            known = [number, *pair, before[pair], levels.get(pair, default)]
            rows.append(dict(zip(_PAIR + _TIES, known, strict=True)) | values)
        before = {pair: levels.get(pair, default) for pair in measures.get(number + 1, {})}
        before |= tables.turnover.began_with(number + 1)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=_PAIR + _TIES)


def _checked(given: object) -> list[tuple[str, str, float]]:
    if not isinstance(given, Mapping) or not all(isinstance(values, Mapping) for values in given.values()):
        raise InputError(f'it gave {given!r:.60}, and should give numbers by agent, as in {{"Bo": {{"trust": 4}}}}')
    numbers = []
    for other, values in given.items():
        for name, value in values.items():
            if name in _PAIR + _TIES:
                raise InputError(f"it gave the measure {name!r}, which the table has already; give it another name")
            if value is not None and not isinstance(value, Real):
                raise InputError(f"its measure {name!r} is {value!r:.60}, and should be a number or None")
            if value is not None and isfinite(value):
                numbers.append((other, str(name), float(value)))
    return numbers
