"""A stored run as tidy tables."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from careb.store.format import CallRow, EventRow, StepRow, TieRow
from careb.store.reader import RunFile


class Tables:
    """Holds the rounds that were finished when it was made, so that its tables agree while the run goes on."""

    def __init__(self, file: RunFile) -> None:
        self.file = file
        self.meta = file.meta()
        digests = file.digests()
        self.rounds = max(digests, default=0)
        self.digest = digests.get(self.rounds, "")
        try:
            self.scenario: dict[str, Any] = self.meta["stages"][-1]["scenario"]
            self.groups: dict[str, str | None] = {agent["name"]: agent["group"] for agent in self.scenario["agents"]}
            world = self.scenario["world"]
            self.world: str | None = world.get("$type") or world.get("$base")
            """The built-in world that this one is, or extends."""
        except (KeyError, IndexError, TypeError, AttributeError):
            raise file.damaged("its scenario is incomplete") from None
        self.names = list(self.groups)

    def rows(self, table: str, where: str = "1", parameters: tuple[Any, ...] = ()) -> list[Any]:
        return self.file.select(table, f"round <= ? AND {where}", (self.rounds, *parameters))

    def parsed(self, texts: Any) -> list[Any]:
        """Many JSON cells in one go, which is several times faster."""
        values: list[Any] = self.file.parse(f"[{','.join(text or 'null' for text in texts)}]")
        return values

    @cached_property
    def agent_rounds(self) -> pd.DataFrame:
        rows = self.rows("measures", "round > 0 AND agent IS NOT NULL")
        keys = pd.DataFrame(
            [(r.round, r.agent, self.groups.get(r.agent)) for r in rows], columns=["round", "agent", "group"]
        )
        return keys.join(pd.DataFrame(self.parsed(row.measures for row in rows)))

    @cached_property
    def society_rounds(self) -> pd.DataFrame:
        rows = self.rows("measures", "round > 0 AND agent IS NULL")
        measures = zip(rows, self.parsed(row.measures for row in rows), strict=True)
        recorded = pd.DataFrame.from_dict({row.round: values for row, values in measures}, orient="index")
        return recorded.reindex(range(1, self.rounds + 1)).rename_axis("round").reset_index()

    @cached_property
    def agents(self) -> pd.DataFrame:
        """With whatever the world's setup recorded of each."""
        rows = self.rows("measures", "round = 0 AND agent IS NOT NULL")
        start = dict(zip([row.agent for row in rows], self.parsed(row.measures for row in rows), strict=True))
        return pd.DataFrame(
            [{"agent": name, "group": group, **start.get(name, {})} for name, group in self.groups.items()]
        )

    @cached_property
    def events(self) -> pd.DataFrame:
        events = pd.DataFrame(self.rows("events"), columns=EventRow._fields)
        for column in ("witnesses", "signals", "data"):
            events[column] = pd.Series(self.parsed(events[column].tolist()), dtype=object)
        return events

    @cached_property
    def ties(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows("ties"), columns=TieRow._fields)

    @property
    def steps(self) -> pd.DataFrame:
        steps = pd.DataFrame(self.rows("steps"), columns=StepRow._fields)
        return steps.assign(**{c: pd.Series(self.parsed(steps[c].tolist()), dtype=object) for c in ("input", "output")})

    @property
    def calls(self) -> pd.DataFrame:
        """The whole journal, with the calls of an unfinished round."""
        return pd.DataFrame(self.file.select("calls"), columns=CallRow._fields)

    @property
    def default_tie(self) -> int:
        return int(self.scenario["default_tie"])

    def closeness(self) -> Iterator[tuple[int, dict[tuple[str, str], int]]]:
        """For each round from 0, the ties after it that differ from the default. One dict, updated in place."""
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
