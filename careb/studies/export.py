"""A study's tables and figure as files: CSV, Markdown, LaTeX, PNG and PDF."""

import warnings
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from careb.core.errors import InputError
from careb.formatting.documents import TextTable, latex_document, markdown_document, paragraph
from careb.runs.export import to_csv, write_folder
from careb.store.writer import write_whole
from careb.studies import curve_plot, forest_plot
from careb.studies.findings import Findings
from careb.studies.summary import StudySummary
from careb.studies.tables import frame_tables, tables


def write_tables(findings: Findings) -> None:
    """Into the study's own folder."""
    folder = findings.path / "tables"
    folder.mkdir(exist_ok=True)
    for name, content in _files(findings).items():
        write_whole(folder / name, content)


def export_study(findings: Findings, folder: Path, large: Collection[str]) -> list[Path]:
    from careb.studies import pooling  # Opens runs, which reading a study does not.

    pooling.check_names(large)
    files = _files(findings) | _csv_files({"exploratory": findings.contrast_table(exploratory=True)})
    try:
        files |= _analysis_files(findings)
    except InputError as error:
        warnings.warn(f"The world's own tables and figures are left out. {error}", stacklevel=3)
    try:
        files |= pooling.pooled_files(findings, large)
    except InputError as error:
        warnings.warn(f"The runs' pooled tables are left out. {error}", stacklevel=3)
    first, outcome = next(iter(findings.outcomes.items()))
    return write_folder(folder, files, findings.summary() | {"source": [first.arm, outcome.digest]})


def _files(findings: Findings) -> dict[str, bytes]:
    summary = findings.summary()
    frames = {
        "contrasts": findings.contrast_table(),
        "curves": findings.flagged(pd.DataFrame(summary.curves)),
        "propositions": findings.flagged(pd.DataFrame(summary.propositions)),
        "arms": pd.DataFrame(summary.arms),
        "runs": findings.run_table(),
    }
    for number, rows in enumerate(summary.strata.values(), 1):
        frames[f"strata-{number}"] = findings.flagged(pd.DataFrame(rows))
    if summary.card:
        frames["amplification"] = pd.DataFrame(summary.card.amplification)
    return _csv_files(frames) | _documents(summary, findings.caption)


def _analysis_files(findings: Findings) -> dict[str, bytes]:
    from careb.studies.analyses import Drawing, analyses_of  # Opens runs, which reading a study does not.

    files: dict[str, bytes] = {}
    made: list[TextTable] = []
    for name, one in analyses_of(findings).items():
        if isinstance(one, Drawing):
            files |= {f"figure-{name}.{kind}": image for kind, image in one.images().items()}
        else:
            files |= _csv_files({f"table-{name}": one})
            made += frame_tables(name, one)
    return files | (_typeset("analyses", made, findings.caption) if made else {})


def _typeset(name: str, made: list[TextTable], caption: str) -> dict[str, bytes]:
    markdown, latex = markdown_document([paragraph(caption), *made]), latex_document(caption, made)
    return {f"{name}.md": markdown.encode(), f"{name}.tex": latex.encode()}


def _csv_files(frames: dict[str, pd.DataFrame]) -> dict[str, bytes]:
    return {f"{name}.csv": to_csv(frame) for name, frame in frames.items() if len(frame)}


def _documents(summary: StudySummary, caption: str) -> dict[str, bytes]:
    files = _typeset("tables", list(tables(summary)), caption)
    if summary.card:
        files["audit-card.md"] = files.pop("tables.md")
    if summary.contrasts:
        figure = forest_plot.forest(summary.contrasts, caption)
        files |= {f"forest.{kind}": forest_plot.image(figure, kind) for kind in ("png", "pdf")}
    if summary.curves:
        figure = curve_plot.response_curves(summary.curves, caption)
        files |= {f"curves.{kind}": forest_plot.image(figure, kind) for kind in ("png", "pdf")}
    return files
