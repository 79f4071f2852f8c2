"""The tables of a study's runs, pooled."""

import gzip
import io
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.errors import InputError, unknown
from careb.formatting.text import count
from careb.runs.asking.polls import MeasuredFile
from careb.runs.export import to_csv
from careb.runs.run import TABLES, Run
from careb.runs.usage import usage
from careb.studies.findings import Findings, beside
from careb.studies.folder import Key, Outcome

LARGE = ("events", "steps", "calls")
"""They hold every utterance, input and prompt, so they are exported only on request, and compressed."""


def measured_run(path: Path, digest: str | None) -> Run:
    """The run in a file, if it is the one that the study measured."""
    run = Run(path) if path.is_file() else None
    if run is None or run.digest != digest:
        raise InputError(f"{path} is missing, or is not the run that the study made. Restore it from a copy.")
    return run


def pooled(findings: Findings, name: str) -> pd.DataFrame:
    check_names([name])
    return joined([part for [part] in _parts(findings, [name])])


def pooled_files(findings: Findings, large: Collection[str]) -> dict[str, bytes]:
    """Each table that has a row, as CSV. Of the `LARGE` ones, only those named."""
    names = [name for name in TABLES if name not in LARGE or name in large]
    frames: dict[str, list[pd.DataFrame]] = {name: [] for name in names if name not in LARGE}
    packed = {name: io.BytesIO() for name in names if name in LARGE}
    for parts in _parts(findings, names):
        for name, part in zip(names, parts, strict=True):
            if name in frames:
                frames[name].append(part)
            elif len(part):  # Every run gives these the same columns, and gzip files may be joined end to end.
                text = to_csv(part)
                text = text.partition(b"\n")[2] if packed[name].tell() else text
                packed[name].write(gzip.compress(text, compresslevel=6, mtime=0))
    files = {f"{name}.csv": to_csv(joined(parts)) for name, parts in frames.items() if any(map(len, parts))}
    return files | {f"{name}.csv.gz": buffer.getvalue() for name, buffer in packed.items() if buffer.tell()}


def check_names(names: Collection[str]) -> None:
    for name in names:
        if name not in TABLES:
            raise unknown("table", name, TABLES)


def complete_runs(findings: Findings) -> dict[Key, Outcome]:
    complete = {key: outcome for key, outcome in findings.outcomes.items() if outcome.status == "complete"}
    if not complete:
        raise InputError(f"No run in {findings.path} is complete. Continue it with the command that started it.")
    return complete


def labelled(findings: Findings, key: Key, table: pd.DataFrame) -> pd.DataFrame:
    """One run's table, after the columns that say which run it is."""
    factors = findings.manifest.factors
    which: dict[str, Any] = {"arm": key.arm, "seed": key.seed}
    for name in dict.fromkeys(name for levels in factors.values() for name in levels):
        # A world may have a setting named arm or seed.
        which[f"world.{name}" if name in which else name] = factors.get(key.arm, {}).get(name)
    which |= {
        name: value for name, value in findings.levels(key).items() if which.get(name) is None or value is not None
    }
    return beside(pd.DataFrame([which]).loc[[0] * len(table)], table)


def _parts(findings: Findings, names: Sequence[str]) -> Iterator[list[pd.DataFrame]]:
    """For each complete run, these tables."""
    complete = complete_runs(findings)
    if left_out := len(findings.outcomes) - len(complete):
        warnings.warn(f"The pooled tables leave out {count(left_out, 'unfinished or failed run')}.", stacklevel=4)
    for key, outcome in complete.items():
        path = findings.path / key.file
        run = measured_run(path, outcome.digest)
        yield [labelled(findings, key, _table(run, path, name)) for name in names]


def _table(run: Run, path: Path, name: str) -> pd.DataFrame:
    """Usage is there to be added up, so a call that two runs share counts in the one that made it."""
    return pd.DataFrame(usage(MeasuredFile(path), own=True)) if name == "usage" else run.table(name)


def joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that is empty in some runs takes its type from the others."""
    columns = list(dict.fromkeys(column for part in parts for column in part))
    filled = [part.dropna(axis="columns", how="all") for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True).reindex(columns=columns) if filled else pd.DataFrame(columns=columns)
