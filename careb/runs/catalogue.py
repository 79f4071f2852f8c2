"""A stored run's metrics and tables: its world's own, those that every run has, and who answered for its agents."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from careb.core.errors import InputError
from careb.metrics import Display, Metric, general
from careb.metrics.general import Reading, pair_table, readings
from careb.metrics.tables import Tables, numeric
from careb.scenario.description import Description
from careb.scenario.hooks import stored_modules, stored_world

if TYPE_CHECKING:
    from careb.metrics.mass.network import Network

T = TypeVar("T")
PEOPLE = "people"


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
        return stored(self.tables, "display", lambda fields: Display(**fields)) or self._world.display

    @cached_property
    def meanings(self) -> Mapping[str, str]:
        """What the world says that its measures mean."""
        return stored(self.tables, "measure_meanings", dict) or self._world.measure_meanings()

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
    """The stored result of a user's hook. None if there is none, or if the run has gone on since it was called."""
    entry = tables.file.derived(name)
    try:
        if entry is None or entry["rounds"] not in (None, tables.rounds):
            return None
        if "error" not in entry:
            return read(entry["value"])
    except (KeyError, TypeError, ValueError, AttributeError):
        raise tables.file.damaged(f"its stored {name} is incomplete") from None
    raise InputError(
        f"Your {name.partition(' ')[0]} failed: {entry['error']}. The run itself is whole. "
        "Correct that and run the same command, which repeats no call."
    )


def agents_table(tables: Tables) -> pd.DataFrame:
    """What the world's setup recorded of each agent, and then what the scenario said of it."""
    turnover, rows, by_agent = tables.turnover, [], _answerers_by_agent(tables)
    for name, agent in turnover.agents.items():
        row = {"persona": agent.get("persona"), "model": ", then ".join(by_agent[name])}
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
    """Who answered, by the first round of the run and of each fork in its past."""
    found = {}
    for start, scenario in _stages_with_agents(tables).items():
        people, agents = _who_acts(tables, start)
        thinks = len(scenario["modules"]) > len(scenario["off"])
        found[start] = [PEOPLE] * people + (answerers(scenario) if agents or thinks else [])
    return found


def played_in(scenario: Description) -> Description | None:
    """The real game whose answers a stored scenario holds."""
    return next((one for one in scenario.get("interventions", ()) if one["$type"] == "Played"), None)


def _who_acts(tables: Tables, start: int) -> tuple[bool, bool]:
    """Whether people answer the world in the stage that begins there, and whether agents do."""
    played = played_in(tables.scenario)
    last = played["answers"][-1][0] if played else 0
    end = min([stage["from"] - 1 for stage in tables.meta.stages if stage["from"] > start], default=tables.rounds)
    return start <= last, start > last or end > last


def all_answerers(tables: Tables) -> list[str]:
    return list(dict.fromkeys(name for names in answerers_by_stage(tables).values() for name in names))


def _answerers_by_agent(tables: Tables) -> dict[str, list[str]]:
    """By agent, who answered the world's questions to it. There are several, in turn, where a fork changed that."""
    found: dict[str, list[str]] = {}
    for start, scenario in _stages_with_agents(tables).items():
        people, agents = _who_acts(tables, start)
        for agent in scenario["agents"]:
            own = "scripted" if agent["policy"] else _name(agent["model"] or scenario["model"])
            earlier = found.setdefault(agent["name"], [])
            earlier += [one for one in ["person"] * people + [own] * agents if earlier[-1:] != [one]]
    return found


def _stages_with_agents(tables: Tables) -> dict[int, Description]:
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
