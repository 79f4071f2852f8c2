"""Writes exported files: CSV that is safe in a spreadsheet, GraphML, and folders of them."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from careb.core.errors import InputError
from careb.formatting.text import printable
from careb.runs.catalogue import Catalogue
from careb.runs.summary import summarise
from careb.scenario.description import identity
from careb.store.writer import write_whole

if TYPE_CHECKING:
    import networkx as nx

_ABOUT = "about.json"
# Half of a surrogate pair is the only thing that the writer turns into a five-digit reference.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(5\\d{4});")


def export_run(catalogue: Catalogue, frames: Mapping[str, pd.DataFrame], folder: Path) -> list[Path]:
    import networkx as nx  # It loads slowly, and only an export needs it.

    tables = catalogue.tables
    files = {f"{name}.csv": to_csv(frame) for name, frame in frames.items() if len(frame.columns)}
    graph = nx.DiGraph(default_closeness=tables.default_tie)
    graph.add_nodes_from((name, {"group": tables.groups[name] or ""}) for name in tables.present(tables.rounds))
    for number, levels in tables.closeness():
        if number == tables.rounds:
            last = [(a, b, level) for (a, b), level in levels.items() if a in graph and b in graph]
            graph.add_weighted_edges_from(last, weight="closeness")
    files["ties.graphml"] = to_graphml(graph)
    files["interactions.graphml"] = to_graphml(catalogue.network.graph(xml_safe=True))
    source = {"seed": tables.meta["seed"], "stages": identity(tables.meta["stages"])}
    return write_folder(folder, files, summarise(catalogue) | {"source": source})


def write_folder(folder: Path, files: Mapping[str, bytes], about: Mapping[str, Any]) -> list[Path]:
    """A file is replaced only if about.json says that it came from the same `source`, and nobody has edited it."""
    hashes = {name: sha256(content).hexdigest() for name, content in files.items()}
    files = {**files, _ABOUT: json.dumps({**about, "files": hashes}, indent=2, allow_nan=False).encode()}
    if taken := [name for name in files if (folder / name).exists()]:
        try:
            earlier = json.loads((folder / _ABOUT).read_bytes())
            same = earlier["source"] == json.loads(files[_ABOUT])["source"]
            found = {name: sha256((folder / name).read_bytes()).hexdigest() for name in taken if name != _ABOUT}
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


def write_new(path: Path, content: bytes) -> None:
    """Write one file, unless it exists with other content."""
    with _writing(path, "--out"):
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} holds something else, and is left as it is. Delete it, or choose another --out.")
    write_file(path, content)


def write_file(path: Path, content: bytes, argument: str = "--out") -> None:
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


def to_csv(frame: pd.DataFrame) -> bytes:
    texts = {name: frame[name].map(_cell) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])}
    safe = frame.copy()
    for name, column in texts.items():
        safe[name] = column
    text: str = safe.rename(columns=_cell).to_csv(index=False, lineterminator="\n")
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
