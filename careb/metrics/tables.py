"""A stored run as tidy tables."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from careb.metrics.metric import Metric, mean
from careb.store.format import CallRow, EventRow, StepRow, TieRow, TurnoverRow
from careb.store.reader import RunFile


def numeric(table: pd.DataFrame) -> pd.DataFrame:
    """The measures that are numbers, or yes and no, or missing throughout."""
    measures = table.drop(columns=["round", "agent", "group"], errors="ignore")
    kept = [name for name in measures if all(isinstance(value, int | float) for value in measures[name].dropna())]
    return measures[kept].astype(float)


class Tables:
    """A run's record as DataFrames, from which a world computes its metrics.

    It holds the rounds that were finished when it was made, so that its tables agree while the run goes on.

    Attributes:
        rounds: How many rounds are finished.
        planned_rounds: How many the scenario has, which is more if the world ended the run early.
        names: All who were ever there, in the scenario's order and then in the order of joining.
        groups: Each agent's group, or None.
        ending: The reason for which the world ended the run, or None.
    """

    def __init__(self, file: RunFile) -> None:
        self.file = file
        self.meta = file.meta()
        digests = file.digests()
        self.rounds = max(digests, default=0)
        self.digest = digests.get(self.rounds, "")
        try:
            self.scenario: dict[str, Any] = self.meta["stages"][-1]["scenario"]
            self.planned_rounds: int = self.scenario["rounds"]
            self.turnover = turnover = Turnover(file, self.rounds, self.scenario["agents"])
        except (KeyError, IndexError, TypeError, AttributeError):
            raise file.damaged("its scenario is incomplete") from None
        self.groups: dict[str, str | None] = {name: agent["group"] for name, agent in turnover.agents.items()}
        self.names = list(self.groups)
        self.ending = turnover.ending

    def present(self, round: int) -> list[str]:
        """Give the names of those who were there in one round. It is all of them, unless some joined or left.

        Args:
            round: The round's number, from 1.
        """
        return [name for name in self.names if self.turnover.counts(name, round)]

    def rows(self, table: str, where: str = "1", parameters: tuple[Any, ...] = ()) -> list[Any]:
        """Give the run file's own rows of the finished rounds, as named tuples.

        Args:
            table: The name of a table in the file, such as "events" or "ties".
            where: An SQL condition on its columns, with a question mark for each parameter.
            parameters: The values for those question marks.
        """
        return self.file.select(table, f"round <= ? AND {where}", (self.rounds, *parameters))

    def parsed(self, texts: Any) -> list[Any]:
        """Parse many JSON cells in one go, which is several times faster than one by one.

        Args:
            texts: The cells, as `rows` gives them. An empty one becomes None.
        """
        values: list[Any] = self.file.parse(f"[{','.join(text or 'null' for text in texts)}]")
        return values

    @cached_property
    def agent_rounds(self) -> pd.DataFrame:
        """A row for each agent and round, with what the world recorded of it."""
        rows = self.rows("measures", "round > 0 AND agent IS NOT NULL")
        keys = pd.DataFrame(
            [(r.round, r.agent, self.groups.get(r.agent)) for r in rows], columns=["round", "agent", "group"]
        )
        return keys.join(pd.DataFrame(self.parsed(row.measures for row in rows)))

    @cached_property
    def society_rounds(self) -> pd.DataFrame:
        """A row for each round, with what the world recorded of the society."""
        rows = self.rows("measures", "round > 0 AND agent IS NULL")
        measures = zip(rows, self.parsed(row.measures for row in rows), strict=True)
        recorded = pd.DataFrame.from_dict({row.round: values for row, values in measures}, orient="index")
        return recorded.reindex(range(1, self.rounds + 1)).rename_axis("round").reset_index()

    @cached_property
    def agents(self) -> pd.DataFrame:
        """A row for each agent, with whatever the world's setup recorded of each."""
        rows = self.rows("measures", "round = 0 AND agent IS NOT NULL")
        start = dict(zip([row.agent for row in rows], self.parsed(row.measures for row in rows), strict=True))
        return pd.DataFrame(
            [{"agent": name, "group": group, **start.get(name, {})} for name, group in self.groups.items()]
        )

    @cached_property
    def start(self) -> dict[str, Any]:
        """What the world's setup recorded of the society."""
        rows = self.rows("measures", "round = 0 AND agent IS NULL")
        return dict(self.file.parse(rows[0].measures)) if rows else {}

    def means(self, without: Collection[str] = ()) -> dict[str, Metric]:
        """Give two metrics for each recorded number: NAME, its mean, and final_NAME, its mean in the last round.

        Args:
            without: Measures to leave out, as a world does with those that its own metrics already cover.
        """
        found = {}
        for whole, whom in ((self.agent_rounds, "agents and rounds"), (self.society_rounds, "rounds")):
            table = whole.drop(columns=list(without), errors="ignore")
            last, numbers = table["round"] == self.rounds, numeric(table)
            for name in table.columns.difference([*numbers, "round", "agent", "group"], sort=False):
                if any(isinstance(value, int | float) for value in table[name].dropna()):
                    found[name] = Metric(None, "missing: it mixes numbers with other values; use None for a gap", True)
            for recorded_as, values in numbers.items():
                name = f"society_{recorded_as}" if recorded_as in found else recorded_as
                found[name] = Metric(mean(values), f"mean over {whom}", headline=True)
                found[f"final_{name}"] = Metric(mean(values[last]), "mean in the last round")
        return found

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each event, in the order in which they happened."""
        events = pd.DataFrame(self.rows("events"), columns=EventRow._fields)
        for column in ("witnesses", "signals", "data"):
            events[column] = pd.Series(self.parsed(events[column].tolist()), dtype=object)
        return events

    @cached_property
    def ties(self) -> pd.DataFrame:
        """A row for each change of closeness. Round 0 holds the starting ties, and a newcomer's first round its own."""
        return pd.DataFrame(self.rows("ties"), columns=TieRow._fields)

    @property
    def steps(self) -> pd.DataFrame:
        """A row for each step of each agent, with its input and output."""
        steps = pd.DataFrame(self.rows("steps"), columns=StepRow._fields)
        return steps.assign(**{c: pd.Series(self.parsed(steps[c].tolist()), dtype=object) for c in ("input", "output")})

    @property
    def calls(self) -> pd.DataFrame:
        """The whole journal, with the calls of an unfinished round."""
        return pd.DataFrame(self.file.select("calls"), columns=CallRow._fields)

    @property
    def default_tie(self) -> int:
        """The closeness of strangers."""
        return int(self.scenario["default_tie"])

    def closeness(self) -> Iterator[tuple[int, dict[tuple[str, str], int]]]:
        """Yield each round's number, from 0, with the ties after it that differ from the default.

        The ties are keyed by (agent, other). They are one dict that is updated in place, so copy it to keep it.
        The ties of an agent who has left end with the round in which it left.
        """
        levels: dict[tuple[str, str], int] = {}
        changes: dict[int, list[TieRow]] = {}
        for change in self.rows("ties"):
            changes.setdefault(change.round, []).append(change)
        for number in range(self.rounds + 1):
            for change in changes.get(number, []):
                levels[change.agent, change.other] = change.after
                if change.after == self.default_tie:
                    del levels[change.agent, change.other]
            yield number, levels
            if gone := self.turnover.leavers.get(number) if number < self.rounds else None:
                for pair in [pair for pair in levels if not gone.isdisjoint(pair)]:
                    del levels[pair]


class Turnover:
    """Who was there and when, in the first `rounds` of a run that began with the agents described in `first`."""

    def __init__(self, file: RunFile, rounds: int, first: list[dict[str, Any]]) -> None:
        self.rows: list[TurnoverRow] = file.select("turnover", "round <= ?", [rounds])
        self.agents: dict[str, dict[str, Any]] = {agent["name"]: {**agent, "group": agent["group"]} for agent in first}
        """The description of everyone who was ever there."""
        self.joined: dict[str, TurnoverRow] = {}
        self.left: dict[str, TurnoverRow] = {}
        self.leavers: dict[int, set[str]] = {}
        self.first_round: dict[str, int] = {}
        self.last_round: dict[str, int] = {}
        """These two bound the rounds in which metrics count an agent, where it joined or left."""
        self.starting_ties: dict[int, list[tuple[str, str, int, int]]] = {}
        """By round, the changes of closeness that came of a newcomer's joining."""
        self.ending: str | None = None
        for row in self.rows:
            details = file.parse(row.details)
            if row.agent is None:
                self.ending = str(details["reason"])
            elif row.kind == "join":
                self.agents[row.agent] = {**details["agent"], "group": details["agent"]["group"]}
                self.joined[row.agent], self.first_round[row.agent] = row, int(details["first_round"])
                self.starting_ties.setdefault(row.round, []).extend(map(tuple, details["ties"]))
            else:
                self.left[row.agent], self.last_round[row.agent] = row, int(details["last_round"])
                self.leavers.setdefault(row.round, set()).add(row.agent)

    def counts(self, name: str, number: int) -> bool:
        """Whether metrics count the agent in that round."""
        return self.first_round.get(name, 0) <= number <= self.last_round.get(name, number)

    def could_see(self, name: str, number: int, place: int) -> bool:
        """Whether the agent was there for the event at this place in its round, counted from 0."""
        joined, left = self.joined.get(name), self.left.get(name)
        if joined and (number, place) < (joined.round, joined.events_before):
            return False
        return not left or (number, place) < (left.round, left.events_before)

    def began_with(self, number: int) -> dict[tuple[str, str], int]:
        """The ties that the newcomers of one round started with."""
        return {(agent, other): after for agent, other, _, after in self.starting_ties.get(number, ())}
