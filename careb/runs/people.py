"""Who was in a run, when, and who answered for them."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from careb.metrics.tables import Tables
from careb.scenario.description import Description


def agents_table(tables: Tables) -> pd.DataFrame:
    """What the world's setup recorded of each agent, and then what the scenario said of it."""
    turnover, rows, players = tables.turnover, [], _players(tables)
    for name, agent in turnover.agents.items():
        row = {"persona": agent.get("persona"), "model": ", then ".join(players[name])}
        if turnover.joined or turnover.left:
            row["first_round"] = turnover.first_round.get(name, 1)
            row["last_round"] = turnover.last_round.get(name, tables.rounds)
        row["traits"] = traits = agent.get("traits", {})
        rows.append(row | {key: value for key, value in _flat(traits, "") if key not in row})
    described = pd.DataFrame(rows)
    return tables.agents.join(described.drop(columns=tables.agents.columns, errors="ignore"))


def turnover_table(tables: Tables) -> pd.DataFrame:
    """A row for each agent who joined or left, and one if the world ended the run."""
    rows = [(row.round, row.kind, row.agent, None if row.agent else tables.ending) for row in tables.turnover.rows]
    return pd.DataFrame(rows, columns=["round", "kind", "agent", "reason"])


def answerers(scenario: Description) -> list[str]:
    """Whoever answers any step: rules, random, scripted, or models by name."""
    agents = scenario["agents"] + _alterations(scenario)
    choices = [agent["model"] for agent in agents] + ["scripted" for agent in agents if agent["policy"]]
    unassigned = [agent for agent in agents if not agent["model"]]
    asked = any(not agent["policy"] for agent in unassigned)
    # In 0.1.0, which had no wiring, an agent with a policy also reflected on rules. 0.2.0 stored that as edition 1.
    as_in_first_release = "wiring" not in scenario or scenario.get("edition") == 1
    thinks = (scenario["modules"] or scenario.get("wiring")) and not as_in_first_release
    if asked or (unassigned and thinks):
        choices = [scenario["model"], *choices, *(module["model"] for module in scenario["modules"])]
    return list(dict.fromkeys(_name(choice) for choice in [*choices, scenario["judge"]] if choice))


def answerers_by_stage(tables: Tables) -> dict[int, list[str]]:
    """By the first round of the run and of each fork in its past."""
    return {start: answerers(scenario) for start, scenario in _casts(tables).items()}


def all_answerers(tables: Tables) -> list[str]:
    return list(dict.fromkeys(name for names in answerers_by_stage(tables).values() for name in names))


def _players(tables: Tables) -> dict[str, list[str]]:
    """By agent, who answered the world's questions to it. There are several, in turn, where a fork changed that."""
    found: dict[str, list[str]] = {}
    for scenario in _casts(tables).values():
        for agent in scenario["agents"]:
            player = "scripted" if agent["policy"] else _name(agent["model"] or scenario["model"])
            earlier = found.setdefault(agent["name"], [])
            if earlier[-1:] != [player]:
                earlier.append(player)
    return found


def _casts(tables: Tables) -> dict[int, Description]:
    """Each stage's scenario by its first round. Its agents are all who were there in it, as forks had left them."""
    turnover, stages, found = tables.turnover, tables.meta.stages, {}
    for stage, end in zip(stages, [*(later["from"] for later in stages[1:]), None], strict=True):
        start, scenario = stage["from"], stage["scenario"]
        agents = {agent["name"]: agent for agent in scenario["agents"]}
        agents |= {name: turnover.agents[name] for name, row in turnover.joined.items() if not end or row.round < end}
        for change in _alterations(scenario):
            if change["name"] in agents and change["model"]:
                agents[change["name"]] = agents[change["name"]] | {"model": change["model"], "policy": None}
            if change["name"] in agents and change["policy"]:
                agents[change["name"]] = agents[change["name"]] | {"policy": change["policy"]}
        gone = {name for name, row in turnover.left.items() if max(1, row.round) < start}
        found[start] = scenario | {"agents": [agents[name] for name in agents if name not in gone], "interventions": []}
    return found


def _alterations(scenario: Description) -> list[Description]:
    return [one["agent"] for one in scenario.get("interventions", ()) if one["$type"] == "Alter"]


def _name(choice: Description | str) -> str:
    return choice if isinstance(choice, str) else str(choice["$model"])


def _flat(traits: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in traits.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
