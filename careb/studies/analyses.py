"""The tables and figures that a world makes of a whole study.

A built-in world's are made when they are asked for. A user's are made as the study ends, while their code is at hand,
and are stored, so that reading the study needs none of it.
"""

import io
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
from pydantic import BaseModel, StringConstraints

from careb.core.errors import InputError, explain
from careb.engine.job import Job
from careb.formatting.text import printable
from careb.runs.run import Run
from careb.scenario.hooks import is_own, stored_world
from careb.store.format import dump
from careb.studies import forest_plot
from careb.studies.findings import Findings
from careb.studies.folder import write
from careb.studies.pooling import measured_run
from careb.worlds.base import World

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STORED = "analyses.json"
_NAME = r"^[a-z0-9][a-z0-9_-]{0,59}$"
_FORMATS = ("png", "pdf")
_Name = Annotated[str, StringConstraints(pattern=_NAME)]  # It becomes the name of a file.


@dataclass
class Drawing:
    """A figure, either as it was just drawn or as it was stored."""

    drawn: "Figure | None" = None
    stored: Mapping[str, bytes] | None = None

    def images(self) -> Mapping[str, bytes]:
        """By format."""
        return self.stored or {kind: forest_plot.image(self.figure(), kind, fitted=True) for kind in _FORMATS}

    def figure(self) -> "Figure":
        from matplotlib.figure import Figure
        from matplotlib.image import imread

        if self.drawn is not None:
            return self.drawn
        pixels = imread(io.BytesIO(self.images()["png"]))
        figure = Figure(figsize=(pixels.shape[1] / forest_plot.DPI, pixels.shape[0] / forest_plot.DPI))
        panel = figure.add_axes((0, 0, 1, 1))
        panel.imshow(pixels)
        panel.set_axis_off()
        return figure


Analyses = dict[str, pd.DataFrame | Drawing]


class _Table(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    note: str


class _Stored(BaseModel):
    digests: list[str | None]
    """Of the runs that these were made from."""
    error: str = ""
    tables: dict[_Name, _Table] = {}
    figures: dict[_Name, tuple[str, str]] = {}
    """Each as PNG and as PDF, in base 64."""


class _Runs(Sequence[Run]):
    """Opens each run as it is wanted, since a large study's tables would not all fit in memory."""

    def __init__(self, files: list[tuple[Path, str | None]]) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Runs(self._files[index])
        return measured_run(*self._files[index])

    def __iter__(self) -> Iterator[Run]:
        # Sequence's own would take an IndexError from inside a run for the end.
        return (self[index] for index in range(len(self)))


def analyses_of(findings: Findings) -> Analyses:
    if (findings.path / _STORED).exists():
        return _read(findings)
    return _make(findings, stored_world(next(iter(findings.manifest.arms.values()))["world"]))


def store_analyses(findings: Findings, baseline: Job) -> None:
    """Keeps what the user's own hook gives, or its error. A study never fails for one."""
    world, path = baseline.stages[1].world, findings.path / _STORED
    if not is_own(world, "measure_study"):
        path.unlink(missing_ok=True)
        return
    stored = _Stored(digests=_digests(findings))
    try:
        for name, made in _make(findings, world.model_copy(deep=True)).items():
            if isinstance(made, Drawing):
                png, pdf = (b64encode(image).decode() for image in made.images().values())
                stored.figures[name] = png, pdf
            else:
                cells = made.astype(object).where(made.notna(), None).to_numpy().tolist()
                note = str(made.attrs.get("note", ""))
                stored.tables[name] = _Table(columns=list(made), rows=json.loads(dump(cells)), note=note)
    except Exception as error:
        stored = _Stored(digests=stored.digests, error=baseline.secrets().hide(explain(error)))
    write(path, stored)


def _make(findings: Findings, world: World) -> Analyses:
    arms = _arms(findings)
    made = world.measure_study(arms) if arms else {}
    if not isinstance(made, Mapping):
        raise InputError(f"it gave {made!r:.60}, and should give a dict of DataFrames and figures by name")
    caption = findings.caption
    if (used := sum(map(len, arms.values()))) < len(findings.outcomes):
        caption += f"; from {used:,} of {len(findings.outcomes):,} runs"
    if withheld := [arm for arm, about in findings.arms.items() if about.withheld]:
        caption += f"; left out for failures: {', '.join(withheld)}"
    return {_checked_name(name): _finished(name, one, caption) for name, one in made.items()}


def _arms(findings: Findings) -> dict[str, _Runs]:
    """The complete runs in the baseline's kind of world. Blocks stay apart, since they may be different models."""
    worlds = {arm: scenario["world"] for arm, scenario in findings.manifest.arms.items()}
    kinds = {arm: world.get("$type") or world.get("$base") for arm, world in worlds.items()}
    files: dict[str, list[tuple[Path, str | None]]] = {}
    for arm, kind in kinds.items():
        if findings.arms[arm].withheld or kind != next(iter(kinds.values())):
            continue
        for key, outcome in findings.outcomes.items():
            if key.arm == arm and outcome.status == "complete":
                files.setdefault(", ".join((arm, *key.block)), []).append((findings.path / key.file, outcome.digest))
    return {label: _Runs(found) for label, found in files.items()}


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(_NAME, name):
        raise InputError(f"it gave the name {name!r:.70}; use up to 60 small letters, digits, - and _")
    return name


def _finished(name: str, made: object, caption: str) -> pd.DataFrame | Drawing:
    from matplotlib.figure import Figure

    if isinstance(made, pd.DataFrame):
        # What a table was grouped by is in its index, which no file would hold.
        table = made.reset_index(drop=not any(made.index.names))
        table.columns = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in table.columns]
        if table.columns.has_duplicates:
            raise InputError(f"its table {name!r} has two columns of one name; rename one")
        return table
    if isinstance(made, Figure):
        made.text(0.5, 0, printable(caption), ha="center", va="top", fontsize=8, color="0.3", parse_math=False)
        return Drawing(drawn=made)
    raise InputError(f"its {name!r} is a {type(made).__name__}, and should be a DataFrame or a Matplotlib figure")


def _read(findings: Findings) -> Analyses:
    from matplotlib.image import imread

    path = findings.path / _STORED
    found: Analyses = {}
    try:
        stored = _Stored.model_validate_json(path.read_bytes())
        for name, table in stored.tables.items():
            frame = pd.DataFrame(table.rows, columns=table.columns)
            frame.attrs["note"] = table.note
            found[name] = frame
        for name, images in stored.figures.items():
            decoded = [b64decode(image, validate=True) for image in images]
            imread(io.BytesIO(decoded[0]))  # A damaged picture is refused here, and not exported.
            found[name] = Drawing(stored=dict(zip(_FORMATS, decoded, strict=True)))
    except (OSError, ValueError, SyntaxError):  # The last is how Pillow refuses a picture.
        raise InputError(f"{path} is damaged. Run the study again to rebuild it, which repeats no call.") from None
    if stored.digests != _digests(findings):
        raise InputError(f"{path} is older than the study's runs. Run the study again, which repeats no call.")
    if stored.error:
        raise InputError(
            f"Your measure_study failed: {stored.error}. The study itself is whole. "
            "Correct that and run the same command, which repeats no call."
        )
    return found


def _digests(findings: Findings) -> list[str | None]:
    return [outcome.digest for outcome in findings.outcomes.values()]
