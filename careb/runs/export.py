"""Writes exported files: CSV that is safe in a spreadsheet, GraphML, and folders of them."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd

from careb.core.errors import InputError
from careb.formatting.text import printable
from careb.metrics.tables import Tables
from careb.runs.catalogue import Catalogue
from careb.runs.summary import summarise
from careb.scenario.description import identity
from careb.store.format import CallRow, StepRow
from careb.store.reader import RunFile
from careb.store.writer import write_whole

if TYPE_CHECKING:
    import networkx as nx

IN_PARTS = ("steps", "calls", "inquiry_calls")
"""The tables that hold inputs and prompts. They may not fit in memory, and are exported some rounds at a time."""
_ROWS_AT_ONCE = 5_000
_ABOUT = "about.json"
# Half of a surrogate pair is the only thing that the writer turns into a five-digit reference.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(5\\d{4});")


def export_run(catalogue: Catalogue, frames: Mapping[str, pd.DataFrame], folder: Path) -> list[Path]:
    import networkx as nx  # It loads slowly, and only an export needs it.

    tables = catalogue.tables
    files: dict[str, bytes | Path] = {f"{name}.csv": to_csv(one) for name, one in frames.items() if len(one.columns)}
    graph = nx.DiGraph(default_closeness=tables.default_tie)
    graph.add_nodes_from((name, {"group": tables.groups[name] or ""}) for name in tables.present(tables.rounds))
    for number, levels in tables.closeness():
        if number == tables.rounds:
            last = [(a, b, level) for (a, b), level in levels.items() if a in graph and b in graph]
            graph.add_weighted_edges_from(last, weight="closeness")
    files["ties.graphml"] = to_graphml(graph)
    files["interactions.graphml"] = to_graphml(catalogue.network.graph(xml_safe=True))
    source = {"seed": tables.meta["seed"], "stages": identity(tables.meta["stages"])}
    with TemporaryDirectory() as scratch:
        for name in IN_PARTS:
            with _writing(scratch, "TMPDIR"), (path := Path(scratch, name)).open("wb") as file:
                for part in _parts(tables, name):
                    file.write(to_csv(part, header=not file.tell()))
            if path.stat().st_size:
                files[f"{name}.csv"] = path
        return write_folder(folder, files, summarise(catalogue) | {"source": source})


def _parts(tables: Tables, name: str) -> Iterator[pd.DataFrame]:
    if name == "inquiry_calls" and not tables.file.has_table(name):
        return
    kind, ranges, held = StepRow if name == "steps" else CallRow, [[0, 0]], 0
    for number, rows in tables.file.query(f"SELECT round, COUNT(*) FROM {name} GROUP BY round ORDER BY round"):
        if held >= _ROWS_AT_ONCE:
            ranges, held = [*ranges, [number, number]], 0
        ranges[-1][1], held = number, held + rows
    for first, last in ranges if held or name != "inquiry_calls" else ():
        select = tables.rows if name == "steps" else tables.file.select  # Calls include those of an unfinished round.
        part = pd.DataFrame(select(name, "round BETWEEN ? AND ?", (first, last)), columns=kind._fields)
        for column in part.columns.intersection(["input", "output"]):
            part[column] = pd.Series(tables.parsed(part[column].tolist()), dtype=object)
        yield part


def write_folder(folder: Path, files: Mapping[str, bytes | Path], about: Mapping[str, Any]) -> list[Path]:
    """A file is replaced only if about.json says that it came from the same `source`, and nobody has edited it."""
    hashes = {name: _hash(content) for name, content in files.items()}
    described = json.dumps({**about, "files": hashes}, indent=2, allow_nan=False).encode()
    files = {**files, _ABOUT: described}
    if taken := [name for name in files if (folder / name).exists()]:
        try:
            earlier = json.loads((folder / _ABOUT).read_bytes())
            same = earlier["source"] == json.loads(described)["source"]
            found = {name: _hash(folder / name) for name in taken if name != _ABOUT}
            edited = [name for name in found if found[name] not in (earlier["files"].get(name), hashes[name])]
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            same, edited = False, []
        if not same:
            raise InputError(f"{folder / taken[0]} exists and came from something else. Choose another --out.")
        if edited:
            raise InputError(
                f"{folder / edited[0]} was changed after it was written. Move it, or choose another --out."
            )
    with _writing(f"to {folder}", "--out"):
        folder.mkdir(parents=True, exist_ok=True)
        for name in reversed(files):  # about.json first, so that a cut-off export can be repeated.
            write_whole(folder / name, files[name])
    return [folder / name for name in files]


def _hash(content: bytes | Path) -> str:
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        return file_digest(file, "sha256").hexdigest()


def write_new(path: Path, content: bytes) -> None:
    """Write one file, unless it exists with other content."""
    with _writing(path, "--out"):
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} holds something else, and is left as it is. Delete it, or choose another --out.")
    write_file(path, content)


def write_file(path: Path, content: bytes | RunFile, argument: str = "--out") -> None:
    """Write one file atomically, and make its folder. An error tells the user to change `argument`."""
    with _writing(path, argument):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)


@contextmanager
def _writing(target: Path | str, argument: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Choose another {argument}.") from None


def to_csv(frame: pd.DataFrame, header: bool = True) -> bytes:
    texts = {name: frame[name].map(_cell) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])}
    safe = frame.copy()
    for name, column in texts.items():
        safe[name] = column
    text: str = safe.rename(columns=_cell).to_csv(index=False, header=header, lineterminator="\n")
    return text.encode()


def to_graphml(graph: "nx.Graph") -> bytes:
    """Characters that XML cannot hold, even escaped, are spelt out."""
    import networkx as nx

    buffer = io.BytesIO()
    nx.write_graphml_xml(graph, buffer)
    return _NOT_IN_XML.sub(_spelt_out, buffer.getvalue().decode()).encode()


def _spelt_out(character: re.Match[str]) -> str:
    return f"\\u{int(character[1] or ord(character[0])):04x}"


def _cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t") else text
