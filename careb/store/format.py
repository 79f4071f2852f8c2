"""The tables of a run file, their version, and the digest of a round."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlite_utils import Database

from careb.core.records import Record

APPLICATION_ID = int.from_bytes(b"CARB")
ANSWERED = "status IN ('ok', 'repaired', 'invalid', 'received')"
ONE_CALL = "one-call reflection"
"""The step under which a call that answers several modules is journaled."""
TOGETHER = "answered together"
"""In the input of each of those modules' steps: that `call`, and its `modules`."""
INSTRUCTIONS = "instructions "
"""With a round's number, the key in `meta` of the world's instructions from that round on."""


class Meta(Record):
    """The `meta` table. docs/runs.md explains each key; those of later releases may be missing from an older file."""

    careb: str
    id: str
    """Drawn when the file is begun, and kept when it is copied or extended. A fork's `parent` holds its parent's."""
    seed: int
    stages: list[dict[str, Any]]
    defaults: dict[str, Any]
    """Those of the settings of a user's world, whose class is not at hand when the run is read."""
    parent: dict[str, Any] | None
    origin: Mapping[str, Any] | None
    code: str | None
    modules: dict[str, str]
    state: str | None
    status: str
    message: str


class StepRow(NamedTuple):
    round: int
    batch: int
    agent: str
    step: str
    mode: str
    input: str
    output: str


class EventRow(NamedTuple):
    round: int
    batch: int
    actor: str | None
    kind: str
    target: str | None
    text: str
    quote: str
    witnesses: str
    signals: str
    data: str


class MeasureRow(NamedTuple):
    round: int
    agent: str | None
    measures: str


class TieRow(NamedTuple):
    round: int
    agent: str
    other: str
    before: int
    after: int


class TurnoverRow(NamedTuple):
    """An agent joined or left, or the world ended the run."""

    round: int
    batch: int
    events_before: int
    kind: str
    agent: str | None
    details: str


class InquiryRow(NamedTuple):
    """One answer of an interview, or one explanation."""

    key: str
    kind: str
    round: int
    agent: str
    value: str


class Address(NamedTuple):
    """Where a question stands in a run."""

    round: int
    batch: int
    agent: str
    step: str

    def __str__(self) -> str:
        return f"{self.agent}'s {self.step} in round {self.round}"


class CallRow(NamedTuple):
    round: int
    batch: int
    agent: str
    step: str
    attempt: int
    request: str
    model: str
    status: str
    output_mode: str = ""
    prompt: str = "[]"
    reply: str = ""
    reasoning: str = ""
    finish: str = ""
    problem: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    inherited: int = 0
    cached_tokens: int | None = None
    priced_by: str = ""
    sent: str = "{}"
    dialect: str = ""
    served: str = ""
    fingerprint: str = ""


ADDED_TO_CALLS = {
    "cached_tokens": ("INTEGER", "NULL"),
    "priced_by": ("TEXT", "''"),
    "sent": ("TEXT", "'{}'"),
    "dialect": ("TEXT", "''"),
    "served": ("TEXT", "''"),
    "fingerprint": ("TEXT", "''"),
}
"""The columns that format 1 lacks, each with its type and, in SQL, its value in such a file."""


@dataclass
class RoundRows:
    """All that one round adds. Round 0 holds the starting ties and whatever the world's setup recorded."""

    number: int
    steps: list[StepRow] = field(default_factory=list)
    events: list[EventRow] = field(default_factory=list)
    measures: list[MeasureRow] = field(default_factory=list)
    ties: list[TieRow] = field(default_factory=list)
    turnover: list[TurnoverRow] = field(default_factory=list)

    def digest(self, previous: str) -> str:
        """Of this round's events, measures, ties and turnover, and through `previous` of all earlier ones."""
        plain: list[Any] = [
            [row[2:-3] for row in self.events],
            [row[1] for row in self.measures],
            [row[1:] for row in self.ties],
        ]
        if self.turnover:
            plain.append([row[2:5] for row in self.turnover])
        nested = [text for row in self.events for text in row[-3:]] + [row.measures for row in self.measures]
        values = rounded(f"[{','.join(nested)}]")
        return hashlib.sha256(json.dumps([previous, self.number, plain, values]).encode()).hexdigest()


ROWS: dict[str, Any] = {
    "steps": StepRow,
    "events": EventRow,
    "measures": MeasureRow,
    "ties": TieRow,
    "turnover": TurnoverRow,
}
JOURNALS = ("calls", "inquiry_calls")
"""The replies that made the run, and those to what it was asked afterwards."""
ADDED_TABLES = ("derived", "turnover", "inquiry_calls", "inquiries")
"""Those that format 1 lacks. Reading never migrates a file, so there they read as empty."""


def step_name(step: str) -> str:
    """A step that comes round again within one batch is stored as NAME#2, NAME#3 and so on. This gives NAME."""
    name, mark, number = step.rpartition("#")
    return name if mark and number.isdigit() else step


def rounded(text: str) -> Any:
    """JSON to nine decimals, so that the last bit of a logarithm on another machine does not count as a difference."""
    return json.loads(text, parse_float=_billionths)


def _billionths(text: str) -> float:
    number = float(text)
    return round(number * 1e9) if abs(number) < 1e299 else number


def dump(value: Any) -> str:
    """Strict JSON: what is not a number becomes null."""
    return to_json(value, inf_nan_mode="null", fallback=_plain).decode()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "keys"):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored; use numbers, text, lists and dicts")


def _version_1(db: Database) -> None:
    def table(name: str, integers: str, texts: str, reals: str = "", **options: Any) -> None:
        kinds = ((integers, int), (texts, str), (reals, float))
        db.table(name).create({column: kind for names, kind in kinds for column in names.split()}, **options)

    table("meta", "", "key value", pk="key")
    table("rounds", "round", "digest", pk="round")
    table("steps", "round batch", "agent step mode input output")
    table("events", "round batch", "actor kind target text quote witnesses signals data")
    table("measures", "round", "agent measures")
    table("ties", "round before after", "agent other")
    table(
        "calls",
        "round batch attempt input_tokens output_tokens reasoning_tokens inherited",
        "agent step request model status output_mode prompt reply reasoning finish problem",
        "cost seconds",
        pk=("round", "batch", "agent", "step", "attempt"),
    )
    db.table("steps").create_index(["round", "agent"])
    for name in ("events", "measures", "ties"):
        db.table(name).create_index(["round"])


def _version_2(db: Database) -> None:
    db.table("derived").create({"name": str, "value": str}, pk="name")
    for column, (kind, default) in ADDED_TO_CALLS.items():
        db.execute(f"ALTER TABLE calls ADD COLUMN {column} {kind} DEFAULT {default}")


def _version_3(db: Database) -> None:
    db.table("turnover").create(
        {"round": int, "batch": int, "events_before": int, "kind": str, "agent": str, "details": str}
    )
    db.table("turnover").create_index(["round"])
    db.table("inquiry_calls").create(db.table("calls").columns_dict, pk=CallRow._fields[:5])
    db.table("inquiries").create({"key": str, "kind": str, "round": int, "agent": str, "value": str}, pk="key")


# Append only. A file's user_version is the number of these that it has had.
MIGRATIONS: Sequence[Callable[[Database], None]] = (_version_1, _version_2, _version_3)
FORMAT = len(MIGRATIONS)


def migrate(db: Database) -> None:
    done = db.execute("PRAGMA user_version").fetchone()[0]
    for version, migration in enumerate(MIGRATIONS[done:], done + 1):
        with db.atomic():
            migration(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {version}")
