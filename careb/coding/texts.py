"""The texts of a run, a study, a log or a table: a row for each utterance, with where it came from."""

import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.errors import InputError, unknown
from careb.formatting.text import count, printable
from careb.logs.log import warning
from careb.logs.reading import read_log
from careb.runs.run import Run, catalogue_of
from careb.scenario.shipped import run_path
from careb.stats.paired import Array
from careb.store.format import APPLICATION_ID
from careb.studies.findings import Findings, complete_runs, measured_run
from careb.studies.results import Results, findings_of
from careb.tables.cells import folded, labels, texts
from careb.tables.reading import read_table

MAX_CHARACTERS = 20_000
"""A spreadsheet's cell holds 32,767."""
_GROUPS = [name + end for name in ("run", "conversation", "dialogue", "dialog", "thread") for end in ("", "_id")]
_TABLES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet", ".sav", ".dta"}


@dataclass
class Texts:
    name: str
    rows: pd.DataFrame
    """Its last column is `text`."""
    unit: str = ""
    """What the independent groups of texts are, such as conversations. One run has none."""
    groups: Array | None = None
    """The number of each row's group."""
    notes: list[str] = field(default_factory=list)
    run: Run | None = None
    study: Findings | None = None
    runs: Array | None = None
    """In a study, the place of each row's run among the complete ones."""

    @cached_property
    def distinct(self) -> list[str]:
        return list(self.rows["text"].unique())

    @cached_property
    def numbers(self) -> Array:
        """The place of each row's text among the `distinct` ones."""
        numbers: Array = pd.factorize(self.rows["text"])[0]
        return numbers


def tidy(text: str) -> str:
    """As the coder and the person who labels it both see it: on one line, and of bounded length."""
    return printable(" ".join(unicodedata.normalize("NFC", text).split()))[:MAX_CHARACTERS].rstrip()


def opened(source: Any) -> Any:
    """A path stays a path only if it is a log's or a table's."""
    if not isinstance(source, str | PathLike):
        return source
    path = run_path(Path(source).expanduser())
    if (path / "measures.json").is_file():
        return Results(path)
    return Run(path) if _is_run(path) else path


def read_texts(source: Any, group: str | None) -> Texts:
    source = opened(source)
    if not isinstance(source, Run | Results | Path | pd.DataFrame):
        raise InputError(f"Cannot code a {type(source).__name__}. Give a run, a study, a log or a table of texts.")
    if isinstance(source, pd.DataFrame) or (isinstance(source, Path) and _TABLES & {*map(str.lower, source.suffixes)}):
        found = _table_or_log(source, group)
    elif group is not None:
        raise InputError("--group names a column of a table. A run, a study or a log has its own groups.")
    elif isinstance(source, Run):
        note = "The intervals are about this one run's texts, and say nothing of other runs."
        found = Texts(source.path.name if source.path else "the run", _speech(source), notes=[note], run=source)
    else:
        found = _study(findings_of(source)) if isinstance(source, Results) else _log(source)
    if found.rows.empty:
        raise InputError(f"There is no text in {found.name}. Give a source in which something is said or written.")
    if cut := int((found.rows["text"].str.len() >= MAX_CHARACTERS - 1).sum()):
        found.notes.append(f"Cut at {MAX_CHARACTERS:,} characters: {count(cut, 'text')}.")
    return found


def _speech(run: Run) -> pd.DataFrame:
    """What agents said or wrote. A repost is not a new text, nor is one utterance that is told to each listener."""
    rows, before = [], None
    for event in catalogue_of(run).tables.rows("events"):
        told = (event.round, event.actor, event.kind, event.quote)
        if event.actor is not None and event.kind != "repost" and told != before and (text := tidy(event.quote or "")):
            rows.append((event.round, event.actor, event.kind, text))
        before = told
    return pd.DataFrame(rows, columns=["round", "agent", "kind", "text"])


def _study(study: Findings) -> Texts:
    manifest, parts = study.manifest, []
    for key, outcome in complete_runs(study).items():
        said = _speech(measured_run(study.path / key.file, outcome.digest))
        which = {"arm": key.arm, **dict(zip(manifest.blocks, key.block, strict=True)), "seed": key.seed}
        parts.append(said.assign(**which)[list(dict.fromkeys([*which, *said]))])
    rows = pd.concat(parts, keys=range(len(parts)))
    # The runs of one seed share their draws, so it is the seeds that are independent.
    pairs = rows.groupby(["seed", *manifest.own_draws], sort=False).ngroup().to_numpy()
    left_out = len(study.outcomes) - len(parts)
    notes = [f"Left out as not complete: {count(left_out, 'run')}."] if left_out else []
    runs = rows.index.get_level_values(0).to_numpy()
    return Texts(study.path.resolve().name, rows.reset_index(drop=True), "seed", pairs, notes, study=study, runs=runs)


def _table_or_log(source: Path | pd.DataFrame, group: str | None) -> Texts:
    try:
        table = read_table(source, ["text"], _GROUPS)
    except InputError as error:
        if isinstance(source, pd.DataFrame) or group is not None or "no column headed" not in str(error):
            raise
        try:
            return _log(source)
        except InputError:
            raise error from None
    unit = folded(group) if group is not None else next((name for name in _GROUPS if table.has(name)), "")
    if group is not None and not table.has(unit):
        raise unknown("column", group, table.headings)
    said = texts(table.column("text")).map(tidy)
    rows = table.rows.set_axis(table.headings, axis=1).loc[:, [name not in ("text", "") for name in table.names]]
    found = _without_empty(table.name, rows.assign(text=said))
    if not unit:
        found.notes.append("The texts are taken to be independent. If they come in conversations, give --group COLUMN.")
        return _grouped(found, "text", pd.Series(range(len(found.rows))))
    names = labels(table.column(unit))[(said != "").to_numpy()]
    for row in names.index[names == ""]:
        raise table.error(row, f"{unit} is empty. Fill it in, or name another column with --group.")
    return _grouped(found, unit.removesuffix("_id"), names)


def _log(path: Path) -> Texts:
    log = read_log(path)
    if log.platform:
        posts, comments = log.platform.posts, log.platform.comments
        parts = [
            posts.assign(kind="post", thread=posts["id"], text=texts(posts["title"]) + " " + texts(posts["text"])),
            comments.assign(kind="comment", thread=comments["post_id"]),
        ]
        rows, unit = pd.concat([part[["kind", "id", "thread", "agent", "time", "text"]] for part in parts]), "thread"
    else:
        rows, unit = log.interactions[["time", "source", "target", "kind", "text"]], "source"
    found = _without_empty(path.name or str(path), rows.assign(text=texts(rows["text"]).map(tidy)))
    found.notes += filter(None, [warning(log.dropped, log.used)])
    return _grouped(found, "thread" if log.platform else "sender", found.rows[unit])


def _without_empty(name: str, rows: pd.DataFrame) -> Texts:
    kept = rows[(rows["text"] != "").to_numpy()].reset_index(drop=True)
    empty = len(rows) - len(kept)
    return Texts(name, kept, notes=[f"Left out as empty: {count(empty, 'text')}."] if empty else [])


def _grouped(found: Texts, unit: str, names: pd.Series) -> Texts:
    found.unit, found.groups = unit, pd.factorize(names)[0]
    return found


def _is_run(path: Path) -> bool:
    """By content as well as by name, since a log may be an SQLite file too."""
    try:
        if path.suffix == ".careb" or not path.is_file():
            return path.suffix == ".careb"
        with path.open("rb") as file:
            header = file.read(72)
    except OSError:
        return False  # The log reader says what is wrong with it.
    return header.startswith(b"SQLite format 3") and int.from_bytes(header[68:]) == APPLICATION_ID
