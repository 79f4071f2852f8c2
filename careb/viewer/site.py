"""The data that the pages ask for, by key, and its ETags. The server answers keys, and a report embeds them."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.runs.codes import codes_path
from careb.runs.run import Run, catalogue_of
from careb.scenario.shipped import run_path
from careb.store.connections import has_log, open_to_read
from careb.store.format import dump
from careb.store.writer import is_being_written
from careb.studies.findings import Findings
from careb.studies.folder import MANIFEST, MEASURES
from careb.viewer import run_data
from careb.viewer.agent_data import agent_piece, command_words, copy_of
from careb.viewer.listing import fork_of, glance, progress
from careb.viewer.search import SearchIndex
from careb.viewer.setup_data import setup_piece
from careb.viewer.study_data import meanings, question_meanings, study_piece, study_runs
from careb.viewer.validation_data import validation_files, validation_piece

Key = tuple[str | int, ...]
DOCUMENT = "report.json"
"""The tables and figures of an analysis, in the folder that it was exported to."""
_RUNS_ASKED_FOR_MEANINGS = 3
# A run that is being written has its latest rows in SQLite's write-ahead log, so the file's size and time lag.
_PROGRESS_QUERIES = (
    "SELECT count(*) FROM rounds",
    "SELECT value FROM meta WHERE key IN ('status', 'message') ORDER BY key",
    "SELECT count(*) FROM derived",
    "SELECT count(*) FROM inquiries",
)


class Site:
    """A study, a folder of runs or validations, or some run files. Keys name runs by id, so no request names a path.

    Its caches are keyed by the ETag of the file or folder, so a change on disk invalidates them.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths = [run_path(path) for path in paths]
        self.study = paths[0] if (paths[0] / MANIFEST).is_file() else None
        if len(paths) > 1 and any(path.is_dir() for path in paths):
            raise InputError("A folder opens alone. To set runs side by side, name their files.")
        self._opened = lru_cache(maxsize=4)(lambda path, etag: Run(path))
        self._texts = lru_cache(maxsize=1)(lambda run: SearchIndex(catalogue_of(run).tables))
        self._meanings = lru_cache(maxsize=8)(lambda name, etag, metrics: meanings(self.run(name), list(metrics)))
        self._glance = lru_cache(maxsize=10_000)(lambda path, etag: glance(path))
        self._index = lru_cache(maxsize=1)(lambda etag: self._read_index())
        self._files: dict[str, Path] = {}
        index = self.index()
        if not ("document" in index or index["validations"] or self._files or self.study):
            raise InputError(
                f"{paths[0]} holds no study and no .careb file. Give what `careb run`, `ablate` or `validate` wrote."
            )
        if not self._files and (errors := [one.get("error") for one in index.get("validations", ())]) and all(errors):
            raise InputError(errors[0])
        if not paths[0].is_dir():
            for name in self._files:
                self.run(name)

    def index(self) -> dict[str, Any]:
        return self._index(self.etag())

    def run(self, name: str) -> Run:
        return self._opened(self._file(name), self.etag(name))

    def etag(self, name: str | None = None) -> str:
        """The ETag of one run, or else of the index."""
        if name is not None:
            return _run_etag(self._file(name))
        first = self.paths[0]
        if self.study:
            files = [first / MANIFEST, first / MEASURES, first / "runs", first / DOCUMENT, codes_path(first)]
            return _folder_etag(first, files)
        runs = [(str(path), _run_etag(path)) for path in self._run_files()]
        return _hash([_folder_etag(first, [first / DOCUMENT, *validation_files(first)]), runs])

    def etag_of(self, key: Key) -> str:
        """The ETag of the run or the index from which a key's data comes."""
        match key:
            case (str(), str(name), *_) if name in self._files:
                return self.etag(name)
        return self.etag()

    def get(self, key: Key) -> str | None:
        """The JSON for a key, or None if there is no such thing."""
        match key:
            case ("index",):
                return dump(self.index())
            case ("etag",) | ("etag", str()):
                return dump(self.etag_of(key))
            case (str(kind), str(name), *rest) if name in self._files:
                try:
                    piece = self._piece(name, kind, rest)
                except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
                    raise InputError(
                        f"{self._files[name]} is damaged ({error!r:.80}). Restore it from a copy."
                    ) from error
                return None if piece is None else dump(piece)
        return None

    def keys(self, name: str) -> Iterator[Key]:
        run = self.run(name)
        yield from (("run", name), ("setup", name), ("texts", name))
        yield from (("round", name, number) for number in range(1, run.rounds + 1))
        yield from (("agent", name, position) for position in range(len(run.agents)))

    def _piece(self, name: str, kind: str, rest: Sequence[Any]) -> dict[str, Any] | None:
        run, path = self.run(name), self._files[name]
        tables = catalogue_of(run).tables
        match kind, rest:
            case "run", []:
                return run_data.overview(run) | progress(tables, path) | {"command": command_words(tables, path)}
            case "setup", []:
                return setup_piece(tables)
            case "texts", []:
                return self._texts(run).whole()
            case "texts", [str(query), str(agent)]:
                return self._texts(run).matching(query, agent)
            case "round", [int(number)] if 1 <= number <= run.rounds:
                return run_data.round_piece(run, number)
            case "agent", [int(position)] if 0 <= position < len(run.agents):
                return agent_piece(run, position)
        return None

    def _run_files(self) -> list[Path]:
        return sorted(self.paths[0].glob("*.careb")) if self.paths[0].is_dir() else self.paths

    def _file(self, name: str) -> Path:
        """A recording gives way to the copy that the commands on its pages write to."""
        copy = copy_of(self._files[name])
        return copy if copy and copy.exists() else self._files[name]

    def _read_index(self) -> dict[str, Any]:
        first = self.paths[0]
        study, runs = self._read_study(self.study) if self.study else (None, self._read_runs())
        validations = [] if study else [validation_piece(path.parent) for path in validation_files(first)]
        title = first.resolve().name + (f" and {len(self.paths) - 1} more" if self.paths[1:] else "")
        index = {"title": title, "study": study, "runs": runs, "validations": validations}
        document, alone = first / DOCUMENT, not (study or runs or validations)
        if document.is_file() and not document.is_symlink():
            try:
                index["document"], title = _document(document)
            except InputError:
                if alone:
                    raise
            else:
                index |= {"documentTitle": title} | ({"title": title} if alone else {})
        return index | {"named": len(self.paths)}

    def _read_study(self, folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        findings = Findings(folder)
        runs = study_runs(findings)
        self._set_files({run["id"]: folder / run.pop("file") for run in runs})
        for run in runs:
            run["absent"] = "" if run["id"] in self._files else "file missing" if run["begun"] else "not started"
        metrics, known = findings.manifest.metrics, question_meanings(findings.manifest)
        complete = [run["id"] for run in runs if run["status"] == "complete" and not run["absent"]]
        for name in complete[:_RUNS_ASKED_FOR_MEANINGS]:  # A run in which a metric is undefined says only why.
            if len(known) < len(metrics):
                with suppress(InputError):
                    known = self._meanings(name, self.etag(name), tuple(metrics)) | known
        return study_piece(findings) | {"meanings": known}, runs

    def _read_runs(self) -> list[dict[str, Any]]:
        found = self._run_files()
        stems = [path.stem for path in found]
        files = {s if stems.count(s) == 1 else f"{s}-{i + 1}": found[i] for i, s in enumerate(stems)}
        self._set_files(files)
        seen = {id: self._glance(path, _run_etag(path)) for id, path in self._files.items()}
        return [
            {"id": id, "label": id, "absent": "", "fork": fork_of(seen[id], seen, files), **seen[id].shown}
            if id in seen
            else {"id": id, "label": id, "absent": "file missing", "status": "file missing"}
            for id in files
        ]

    def _set_files(self, files: dict[str, Path]) -> None:
        """A link inside a folder may lead anywhere, and only the opened path is served."""
        inside = self.paths[0].resolve() if self.paths[0].is_dir() else None
        self._files = {
            name: path
            for name, path in files.items()
            if inside is None or (path.is_file() and path.resolve().is_relative_to(inside))
        }


def _document(path: Path) -> tuple[list[Any], str]:
    try:
        stored = json.loads(path.read_bytes())
        return list(stored["document"]), str(stored["title"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is damaged. Write it again with `careb analyze --out`.") from None


def _run_etag(path: Path) -> str:
    """Cheap enough to poll every second. It also changes when another run takes the file's name."""
    parts: list[object] = [_stat(path), _stat(codes_path(path)), is_being_written(path)]
    if has_log(path):
        with suppress(sqlite3.Error), closing(open_to_read(path)) as connection:
            for query in _PROGRESS_QUERIES:
                parts.append(connection.execute(query).fetchall())
    return _hash(parts)


def _folder_etag(folder: Path, files: Iterable[Path]) -> str:
    """Covers whether the folder is being written, and these files. A folder among them counts by its runs' names."""
    return _hash([is_being_written(folder), *((str(path), _stat(path)) for path in files)])


def _stat(path: Path) -> object:
    try:
        if path.is_dir():
            return sorted(file.name for file in path.glob("*.careb"))
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def _hash(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
