"""The data that the pages ask for, by key, and its ETags. The server answers keys, and a report embeds them."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from careb.core.errors import InputError
from careb.runs.codes import codes_path
from careb.runs.run import Run, catalogue_of
from careb.scenario.description import identity
from careb.scenario.shipped import run_path
from careb.store.connections import has_log, open_to_read
from careb.store.format import dump
from careb.store.reader import RunFile
from careb.store.writer import is_being_written
from careb.studies.findings import Findings
from careb.studies.folder import MANIFEST, MEASURES
from careb.viewer import run_data
from careb.viewer.agent_data import agent_piece
from careb.viewer.search import SearchIndex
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
        return self._opened(self._files[name], self.etag(name))

    def etag(self, name: str | None = None) -> str:
        """The ETag of one run, or else of the index."""
        if name is not None:
            return _run_etag(self._files[name])
        first = self.paths[0]
        if self.study:
            return _folder_etag(first, [first / MANIFEST, first / MEASURES, first / "runs", codes_path(first)])
        return _folder_etag(first, [first / DOCUMENT, *self._run_files(), *validation_files(first)])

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
        run = self.run(name)
        match kind, rest:
            case "run", []:
                return run_data.overview(run) | {"running": is_being_written(self._files[name])}
            case "setup", []:
                return run_data.setup_piece(catalogue_of(run).tables)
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

    def _read_index(self) -> dict[str, Any]:
        document = self.paths[0] / DOCUMENT
        if not self.study and document.is_file() and not document.is_symlink():
            return _document(document)
        study, runs = self._read_study(self.study) if self.study else (None, self._read_runs())
        validations = [] if study else [validation_piece(path.parent) for path in validation_files(self.paths[0])]
        title = self.paths[0].resolve().name
        return {"title": title, "study": study, "runs": runs, "validations": validations, "named": len(self.paths)}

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
        forked = _parents(self._files) if len(files) > 1 else {}
        return [
            {"id": id, "label": id, "parent": forked.get(id), "absent": "" if id in self._files else "file missing"}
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


def _document(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
        return {"title": str(stored["title"]), "study": None, "runs": [], "document": list(stored["document"])}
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


class _Lineage(NamedTuple):
    parent: dict[str, Any] | None
    digests: dict[int, str]
    stages: list[Any]
    """Without their length, since a run may be extended after it is forked."""


def _parents(files: Mapping[str, Path]) -> dict[str, str]:
    """By fork, the name of its parent, where that is among the files."""
    known = {name: lineage for name, path in files.items() if (lineage := _lineage(path))}
    found = {}
    for name, fork in known.items():
        if not fork.parent:
            continue
        at = fork.parent["at"]
        # Other forks of the parent share its first rounds too. The parent is the one with the least added to them.
        kin = [
            (_up_to(other.stages, at) != _up_to(fork.stages, at), len(other.stages), bool(other.parent), other_name)
            for other_name, other in known.items()
            if other.digests.get(at - 1) == fork.parent["digest"] and other.parent != fork.parent
        ]
        if kin:
            found[name] = min(kin)[-1]
    return found


def _up_to(stages: list[Any], round: int) -> list[Any]:
    return [stage for stage in stages if stage[0] < max(round, 2)]


def _lineage(path: Path) -> _Lineage | None:
    """Read without checking the whole file, which is too slow for a folder of many runs. Damage shows on opening."""
    try:
        with closing(open_to_read(path)) as connection:
            file = RunFile(connection)
            meta = file.meta()
            parent = meta.get("parent") and {"at": int(meta["parent"]["at"]), "digest": meta["parent"]["digest"]}
            stages = [(int(one["from"]), meta.seed, identity(one["scenario"]) | {"rounds": 0}) for one in meta.stages]
            return _Lineage(parent, file.digests(), stages)
    except (sqlite3.Error, InputError, KeyError, TypeError, ValueError, AttributeError):
        return None
