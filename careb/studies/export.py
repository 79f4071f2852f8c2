"""A study's tables and figures as files, with those that its world makes of it.

Import it only where it is used, since Matplotlib loads slowly.
"""

import gzip
import io
import json
import re
import warnings
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import imread
from pydantic import BaseModel, StringConstraints

from careb.core.errors import InputError, explain
from careb.engine.job import Job
from careb.formatting.documents import TextTable, latex_document, markdown_document, paragraph
from careb.formatting.figures import DPI, image
from careb.formatting.fonts import add_fallback_fonts
from careb.formatting.text import printable
from careb.runs.export import to_csv, write_folder
from careb.runs.run import TABLES, Run
from careb.scenario.hooks import is_own, stored_world
from careb.store.format import dump
from careb.store.writer import write_whole
from careb.studies.findings import PEOPLE_TABLES, Findings, check_names, joined, measured_run, run_tables
from careb.studies.folder import write
from careb.studies.plots import forest, response_curves
from careb.studies.summary import StudySummary
from careb.studies.tables import frame_tables, tables
from careb.worlds.base import World

ANALYSES = "analyses.json"
_NAME = r"^[a-z0-9][a-z0-9_-]{0,59}$"
_FORMATS = ("png", "pdf")
_Name = Annotated[str, StringConstraints(pattern=_NAME)]  # It becomes the name of a file.
LARGE = ("events", "steps", "calls")
"""They hold every utterance, input and prompt, so they are exported only on request, and compressed."""


def write_tables(findings: Findings) -> None:
    """Into the study's own folder."""
    folder = findings.path / "tables"
    folder.mkdir(exist_ok=True)
    for name, content in _files(findings).items():
        write_whole(folder / name, content)


def export_study(findings: Findings, folder: Path, large: Collection[str]) -> list[Path]:
    check_names(large)
    files = _files(findings) | _csv_files({"exploratory": findings.contrast_table(exploratory=True)})
    files |= _code_files(findings)
    try:
        files |= _analysis_files(findings)
    except InputError as error:
        warnings.warn(f"The world's own tables and figures are left out. {error}", stacklevel=3)
    try:
        files |= _pooled_files(findings, large)
    except InputError as error:
        warnings.warn(f"The runs' pooled tables are left out. {error}", stacklevel=3)
    first, outcome = next(iter(findings.outcomes.items()))
    return write_folder(folder, files, findings.summary() | {"source": [first.arm, outcome.digest]})


def _files(findings: Findings) -> dict[str, bytes]:
    summary = findings.summary()
    return table_files(findings, summary) | _figures(summary, findings.caption)


def table_files(findings: Findings, summary: StudySummary) -> dict[str, bytes]:
    frames = {
        "contrasts": findings.contrast_table(),
        "curves": findings.flagged(pd.DataFrame(summary.curves)),
        "propositions": findings.flagged(pd.DataFrame(summary.propositions)),
        "arms": pd.DataFrame(summary.arms),
        "replies": pd.DataFrame(summary.replies),
        "runs": findings.run_table(),
    }
    for number, rows in enumerate(summary.strata.values(), 1):
        frames[f"strata-{number}"] = findings.flagged(pd.DataFrame(rows))
    if summary.reference:
        frames |= {f"people-{name}": findings.people_table(name) for name in PEOPLE_TABLES}
    if summary.card:
        frames["amplification"] = pd.DataFrame(summary.card.amplification)
    return _csv_files(frames) | documents(summary, findings.caption)


def _code_files(findings: Findings) -> dict[str, bytes]:
    if not (made := findings.code_tables()):
        return {}
    rows = {"code-arms": findings.coding.arms, "code-contrasts": findings.coding.contrasts}
    frames = {name: pd.DataFrame(found) for name, found in rows.items()}
    return _csv_files(frames) | _typeset("codes", made, findings.caption)


def _analysis_files(findings: Findings) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    made: list[TextTable] = []
    for name, one in analyses_of(findings).items():
        if isinstance(one, Drawing):
            files |= {f"figure-{name}.{kind}": content for kind, content in one.images().items()}
        else:
            files |= _csv_files({f"table-{name}": one})
            made += frame_tables(name, one)
    return files | (_typeset("analyses", made, findings.caption) if made else {})


def _typeset(name: str, made: list[TextTable], caption: str) -> dict[str, bytes]:
    markdown, latex = markdown_document([paragraph(caption), *made]), latex_document(caption, made)
    return {f"{name}.md": markdown.encode(), f"{name}.tex": latex.encode()}


def _csv_files(frames: dict[str, pd.DataFrame]) -> dict[str, bytes]:
    return {f"{name}.csv": to_csv(frame) for name, frame in frames.items() if len(frame)}


def documents(summary: StudySummary, caption: str) -> dict[str, bytes]:
    files = _typeset("tables", list(tables(summary)), caption)
    if summary.card:
        files["audit-card.md"] = files.pop("tables.md")
    return files


def _figures(summary: StudySummary, caption: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    if summary.contrasts:
        figure = forest(summary.contrasts, caption)
        files |= {f"forest.{kind}": image(figure, kind) for kind in _FORMATS}
    if summary.curves:
        figure = response_curves(summary.curves, caption)
        files |= {f"curves.{kind}": image(figure, kind) for kind in _FORMATS}
    return files


@dataclass
class Drawing:
    """A figure, either as it was just drawn or as it was stored."""

    drawn: Figure | None = None
    stored: Mapping[str, bytes] | None = None

    def images(self) -> Mapping[str, bytes]:
        """By format."""
        return self.stored or {kind: image(self.figure(), kind, fitted=True) for kind in _FORMATS}

    def figure(self) -> Figure:
        if self.drawn is not None:
            return self.drawn
        pixels = imread(io.BytesIO(self.images()["png"]))
        figure = Figure(figsize=(pixels.shape[1] / DPI, pixels.shape[0] / DPI))
        panel = figure.add_axes((0, 0, 1, 1))
        panel.imshow(pixels)
        panel.set_axis_off()
        return figure


Analyses = dict[str, pd.DataFrame | Drawing]


class _StoredTable(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    note: str


class StoredAnalyses(BaseModel):
    digests: list[str | None]
    """Of the runs that these were made from."""
    error: str = ""
    tables: dict[_Name, _StoredTable] = {}
    figures: dict[_Name, tuple[str, str]] = {}
    """Each as PNG and as PDF, in base 64."""


class _LazyRuns(Sequence[Run]):
    """Opens each run as it is wanted, since a large study's tables would not all fit in memory."""

    def __init__(self, files: list[tuple[Path, str | None]]) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _LazyRuns(self._files[index])
        return measured_run(*self._files[index])

    def __iter__(self) -> Iterator[Run]:
        # Sequence's own would take an IndexError from inside a run for the end.
        return (self[index] for index in range(len(self)))


def analyses_of(findings: Findings) -> Analyses:
    """What the world's `measure_study` makes of the study.

    A built-in world's are made when they are asked for. A user's are made as the study ends, while their code is at
    hand, and are stored, so that reading the study needs none of it.
    """
    if (findings.path / ANALYSES).exists():
        return _read_analyses(findings)
    return _analyse(findings, stored_world(findings.manifest.arms[findings.manifest.baseline]["world"]))


def store_analyses(findings: Findings, baseline: Job) -> None:
    """Keeps what the user's own hook gives, or its error. A study never fails for one."""
    if stored := own_analyses(findings, baseline):
        write(findings.path / ANALYSES, stored)
    else:
        (findings.path / ANALYSES).unlink(missing_ok=True)


def own_analyses(findings: Findings, baseline: Job) -> StoredAnalyses | None:
    world = baseline.stages[1].world
    if not is_own(world, "measure_study"):
        return None
    stored = StoredAnalyses(digests=_digests(findings))
    try:
        for name, made in _analyse(findings, world.model_copy(deep=True)).items():
            if isinstance(made, Drawing):
                png, pdf = (b64encode(content).decode() for content in made.images().values())
                stored.figures[name] = png, pdf
            else:
                cells = made.astype(object).where(made.notna(), None).to_numpy().tolist()
                note = str(made.attrs.get("note", ""))
                stored.tables[name] = _StoredTable(columns=list(made), rows=json.loads(dump(cells)), note=note)
    except Exception as error:
        stored = StoredAnalyses(digests=stored.digests, error=baseline.secrets().hide(explain(error)))
    return stored


def _analyse(findings: Findings, world: World) -> Analyses:
    arms = _arms(findings)
    made = world.measure_study(arms) if arms else {}
    if not isinstance(made, Mapping):
        raise InputError(f"it gave {made!r:.60}, and should give a dict of DataFrames and figures by name")
    caption = findings.caption
    if (used := sum(map(len, arms.values()))) < len(findings.outcomes):
        caption += f"; from {used:,} of {len(findings.outcomes):,} runs"
    if withheld := [arm for arm in findings.arms if findings.soundness.failures(arm)]:
        caption += f"; left out for failures: {', '.join(withheld)}"
    return {_checked_name(name): _finished(name, one, caption) for name, one in made.items()}


def _arms(findings: Findings) -> dict[str, _LazyRuns]:
    """The complete runs in the baseline's kind of world. Blocks stay apart, since they may be different models."""
    worlds = {arm: scenario["world"] for arm, scenario in findings.manifest.arms.items()}
    kinds = {arm: world.get("$type") or world.get("$base") for arm, world in worlds.items()}
    files: dict[str, list[tuple[Path, str | None]]] = {}
    for arm, kind in kinds.items():
        if findings.soundness.failures(arm) or kind != kinds[findings.manifest.baseline]:
            continue
        for key, outcome in findings.complete.items():
            if key.arm == arm:
                files.setdefault(", ".join((arm, *key.block)), []).append((findings.path / key.file, outcome.digest))
    return {label: _LazyRuns(found) for label, found in files.items()}


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(_NAME, name):
        raise InputError(f"it gave the name {name!r:.70}; use up to 60 small letters, digits, - and _")
    return name


def _finished(name: str, made: object, caption: str) -> pd.DataFrame | Drawing:
    if isinstance(made, pd.DataFrame):
        # What a table was grouped by is in its index, which no file would hold.
        table = made.reset_index(drop=not any(made.index.names))
        table.columns = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in table.columns]
        if table.columns.has_duplicates:
            raise InputError(f"its table {name!r} has two columns of one name; rename one")
        return table
    if isinstance(made, Figure):
        made.text(0.5, 0, printable(caption), ha="center", va="top", fontsize=8, color="0.3", parse_math=False)
        add_fallback_fonts(made)  # A user's world makes a plain Matplotlib figure.
        return Drawing(drawn=made)
    raise InputError(f"its {name!r} is a {type(made).__name__}, and should be a DataFrame or a Matplotlib figure")


def stored_analyses(findings: Findings) -> StoredAnalyses:
    try:
        return StoredAnalyses.model_validate_json((findings.path / ANALYSES).read_bytes())
    except (OSError, ValueError):
        raise _damaged(findings.path / ANALYSES) from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Run the study again to rebuild it, which repeats no call.")


def _read_analyses(findings: Findings) -> Analyses:
    path, stored = findings.path / ANALYSES, stored_analyses(findings)
    found: Analyses = {}
    try:
        for name, table in stored.tables.items():
            frame = pd.DataFrame(table.rows, columns=table.columns)
            frame.attrs["note"] = table.note
            found[name] = frame
        for name, images in stored.figures.items():
            decoded = [b64decode(text, validate=True) for text in images]
            imread(io.BytesIO(decoded[0]))  # A damaged picture is refused here, and not exported.
            found[name] = Drawing(stored=dict(zip(_FORMATS, decoded, strict=True)))
    except (OSError, ValueError, SyntaxError):  # The last is how Pillow refuses a picture.
        raise _damaged(path) from None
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


def _pooled_files(findings: Findings, large: Collection[str]) -> dict[str, bytes]:
    """Each table that has a row, as CSV. Of the `LARGE` ones, only those named."""
    names = [name for name in TABLES if name not in LARGE or name in large]
    frames: dict[str, list[pd.DataFrame]] = {name: [] for name in names if name not in LARGE}
    packed = {name: io.BytesIO() for name in names if name in LARGE}
    for parts in run_tables(findings, names):
        for name, part in zip(names, parts, strict=True):
            if name in frames:
                frames[name].append(part)
            elif len(part):  # Every run gives these the same columns, and gzip files may be joined end to end.
                text = to_csv(part, header=not packed[name].tell())
                packed[name].write(gzip.compress(text, compresslevel=6, mtime=0))
    files = {f"{name}.csv": to_csv(joined(parts)) for name, parts in frames.items() if any(map(len, parts))}
    return files | {f"{name}.csv.gz": buffer.getvalue() for name, buffer in packed.items() if buffer.tell()}
