"""The files in a file, a folder or an archive, one at a time. Nothing is unpacked to disk.

Kinds of file are told by content, since people name files freely. A workbook counts as an archive of CSV files, one for
each sheet. fsspec would not do for archives: it unpacks a tar again for each member, and cannot open Reddit's dumps.
"""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import sys
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from careb.core.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD = 1 << 16
GB = 10**9
MAX_UNPACKED = 4 * GB
MAX_RATIO = 300
"""Text packs about tenfold. The ratio stops a runaway file long before MAX_UNPACKED would."""
RATIO_FROM = 200_000_000
MAX_LAYERS = 4
MAX_WORKBOOK_BYTES, MAX_CELLS = 500_000_000, 10_000_000
MAX_ROWS = 1_048_576
"""Excel's own limit."""
DATA_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".txt", ".dat", ".edges", ".json", ".jsonl", ".ndjson", ".parquet", ".pq"}
    | {".db", ".sqlite", ".sqlite3", ".zip", ".tar", ".tgz", ".txz", ".tbz2", ".gz", ".xz", ".bz2", ".zst"}
    | {".edgelist", ".graphml", ".gexf", ".xlsx", ".xlsm", ".sav", ".zsav", ".dta"}
)
_DATA_NAMES = re.compile(r"out\.(?!html|pickle)[\w-]{4,}|R[CS]_\d{4}-\d\d|\w+_(?:comments|submissions)")
"""KONECT's files and unpacked Reddit dumps have no suffix."""
_WIDEST_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
"""Reddit's dumps are packed with a window of 2 GB, which zstd refuses by default."""
_PACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh\d(?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda stream: zstd.open(stream, options=_WIDEST_WINDOW),
}
_DAMAGE = (
    *(OSError, EOFError, NotImplementedError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError),
)
_ENCODINGS = (
    *(f"cp{page}" for page in (*range(1250, 1259), 850, 866, 874, 932, 949)),
    *("utf-16", "gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "mac-roman"),
)
_SAVE, _CONVERT = "Save the data as CSV in UTF-8.", "Convert it to GraphML, as with networkx.write_graphml."
_FORMATS = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file", "Save each sheet as CSV, or the workbook as xlsx."),
    rb"\x80[\x02-\x05]": ("a Python pickle, which could run code if it were opened", _SAVE),
    rb"\x89HDF|MATLAB \d": ("an HDF5 or MATLAB file", _SAVE),
    rb"ARROW1\0|FEA1\0": ("an Arrow or Feather file", "Save it as Parquet or CSV."),
    rb"\x93NUMPY": ("a NumPy array", _SAVE),
    rb"RDX\d\n|X\n\0\0": ("an R data file", _SAVE),
    rb"PAR1.*\0|SQLite format 3\0": ("a Parquet or SQLite file", _SAVE),
    rb"%PDF-": ("a PDF document", _SAVE),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": ("an image", _SAVE),
    rb"7z\xbc\xaf|Rar!\x1a": ("a 7z or RAR archive", "Unpack it, and give the folder."),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the data with git lfs pull."),
    rb"%%MatrixMarket": ("a Matrix Market file", _CONVERT),
    rb"(?i)(?:%[^\n]*\n|\s)*+\*(?:vertices|network)\b": ("a Pajek network", _CONVERT),
    rb"(?:(?:Creator|Version)[^\n]*\n|\s)*+graph\s*\[": ("a GML graph", _CONVERT),
    rb"\s*(?:strict )?(?:di)?graph\b[^\n,;]*\{": ("a Graphviz graph", _CONVERT),
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


@dataclass
class File:
    """A file's name and its seekable content."""

    name: str
    stream: IO[bytes]

    def peek(self, size: int = -1) -> bytes:
        self.stream.seek(0)
        head = self.stream.read(size)
        self.stream.seek(0)
        return head

    @property
    def size(self) -> int:
        return self.stream.seek(0, io.SEEK_END)

    @cached_property
    def head(self) -> str:
        """The start of the text."""
        head = self.peek(HEAD)
        return codecs.getincrementaldecoder(encodings_of(head)[0])("replace").decode(head)

    @contextmanager
    def open(self, sample: int, errors: str = "strict", newline: str | None = None) -> Iterator[IO[str]]:
        """The text as a stream, in the encoding of its first `sample` bytes."""
        encoding, *others = encodings_of(self.peek(sample))
        if others:
            raise InputError(f"{self.name} is not UTF-8, and could be in {encoding} or {others[0]}. {_SAVE}")
        text = io.TextIOWrapper(self.stream, encoding, errors, newline)
        try:
            yield text
        finally:
            text.detach()

    def random_access(self) -> IO[bytes]:
        """A stream being unpacked starts again for each step back, so a reader that jumps about gets a copy."""
        return self.stream if isinstance(self.stream, io.BufferedReader | io.BytesIO) else io.BytesIO(self.peek())

    def check_text(self) -> None:
        """Refuses other formats, by name where possible."""
        start = self.peek(1000)
        for magic, (what, fix) in _FORMATS.items():
            if re.match(magic, start):
                raise InputError(f"{self.name} is not a text file of rows, but {what}. {fix}")
        head = self.head[:1000]
        if len(_CONTROL.findall(head)) > len(head) / 20:
            raise InputError(
                f"{self.name} is not a text file, but in a binary format that careb does not know. {_SAVE}"
            )


def encodings_of(data: bytes) -> list[str]:
    """The likeliest encoding of a file's first bytes, then any that reads them otherwise and is half as likely."""
    with suppress(UnicodeDecodeError):
        codecs.getincrementaldecoder("utf-8")().decode(data)
        return ["utf-8-sig"]
    text = data.decode(errors="replace")
    if 4 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):  # A few bytes are damaged.
        return ["utf-8-sig"]
    import chardet  # Slow, and seldom needed.

    # Plain lines say nothing, and among many of them chardet takes Núñez for Chinese.
    lines = (line for line in io.BytesIO(data) if not line.isascii())
    data = data[:HEAD] if b"\0" in data[:HEAD] else b"".join(islice(lines, 1000))
    readings: dict[str, tuple[str, float]] = {}
    for one in chardet.detect_all(data, ignore_threshold=True, include_encodings=_ENCODINGS):
        encoding = one["encoding"] or "cp1252"
        readings.setdefault(data.decode(encoding, "replace"), (encoding, one["confidence"]))
    best, western = max(confidence for _, confidence in readings.values()), data.decode("cp1252", "replace")
    # The commonest code page has the benefit of the doubt for a lone Zoë or £5, but not for Pawe³ or Ayþe.
    doubt = len({byte for byte in data if byte > 127}) < 4 or 2 * readings.get(western, ("", 0))[1] >= best
    if doubt and not re.search("\0|[a-z][³¹¿¾ýþð\ufffd]|[£¯ÝÞ][a-z]", western):
        return ["cp1252"]
    return [encoding for encoding, confidence in readings.values() if 2 * confidence >= best]


def files_in(path: Path) -> Iterator[File]:
    """Each file can be read only until the next one is asked for."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    found = [path]
    if path.is_dir():
        found = sorted(
            file for file in path.rglob("*") if _wanted(file.relative_to(path).as_posix()) and file.is_file()
        )
    unpacker = _Unpacker()
    for file in found:
        name = file.relative_to(path).as_posix() if path.is_dir() else file.name
        try:
            with file.open("rb") as stream:
                yield from unpacker.files(File(name, stream if stream.seekable() else io.BytesIO(stream.read())))
        except _DAMAGE as error:
            raise InputError(f"Cannot read {file}: {error}. If it is damaged or cut short, copy it again.") from None


def _wanted(name: str) -> bool:
    """Leaves out documents, and what editors and operating systems leave beside data."""
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "__MACOSX", "~$")) and part != ".." for part in path.parts)
    return bool(path.suffix.lower() in DATA_SUFFIXES or _DATA_NAMES.fullmatch(path.name)) and not hidden


class _Unpacker:
    """Counts what it unpacks, over all the archives under one path."""

    def __init__(self) -> None:
        self.total = 0

    def files(self, file: File, layer: int = 0) -> Iterator[File]:
        name, head = file.name, file.peek(512)
        if layer > MAX_LAYERS:
            raise InputError(f"{name} is packed more than {MAX_LAYERS} layers deep. Unpack it first.")
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from self._zip(name, file.random_access(), layer)
        elif _is_tar(head):
            yield from self._tar(name, file.stream, layer)
        elif unpack := next((opener for magic, opener in _PACKERS.items() if re.match(magic, head)), None):
            with unpack(file.stream) as stream:
                inner = File(re.sub(r"(?i)\.(gz|xz|bz2|zst)$", "", name), stream)
                metered = _Metered(name, stream, file.stream)
                if _is_tar(inner.peek(512)):
                    yield from self._tar(name, metered, layer)
                    return
                # A first pass keeps nothing, so that a file too large or damaged is refused before it is parsed.
                while chunk := metered.read(1 << 20):
                    self._count(name, len(chunk))
                yield from self.files(inner, layer + 1)
        else:
            yield file

    def _tar(self, name: str, stream: Any, layer: int) -> Iterator[File]:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                self._count(name, member.size)
                if member.isfile() and _wanted(member.name) and (content := archive.extractfile(member)):
                    yield from self.files(File(member.name, io.BytesIO(content.read())), layer + 1)

    def _zip(self, name: str, stream: IO[bytes], layer: int) -> Iterator[File]:
        with zipfile.ZipFile(stream) as archive:
            names = set(archive.namelist())
            workbook = "xl/workbook.xml" in names
            if not workbook and names & {"[Content_Types].xml", "content.xml"}:
                raise InputError(f"{name} is an office document, but not xlsx. Save its tables as xlsx or CSV.")
            members = [one for one in archive.infolist() if not one.is_dir() and (workbook or _wanted(one.filename))]
            size = sum(member.file_size for member in members)
            self._count(name, size)
            _check(name, size, sum(member.compress_size for member in members))
            if workbook:
                yield from _sheets(name, stream, size)
                return
            for member in sorted(members, key=lambda member: member.filename):
                if member.flag_bits & 1:
                    raise InputError(f"{name} needs a password. Unpack it, and give the folder.")
                with archive.open(member) as content:
                    yield from self.files(File(member.filename, io.BytesIO(content.read(member.file_size))), layer + 1)

    def _count(self, name: str, size: int) -> None:
        self.total += size
        _check(name, self.total, self.total)


class _Metered:
    """A stream being unpacked, which states no size beforehand and so is checked as it goes."""

    def __init__(self, name: str, unpacked: IO[bytes], packed: IO[bytes]) -> None:
        self.name, self.unpacked, self.packed, self.size = name, unpacked, packed, 0

    def read(self, size: int) -> bytes:
        chunk = self.unpacked.read(size)
        self.size += len(chunk)
        _check(self.name, self.size, self.packed.tell())
        return chunk


def _check(name: str, unpacked: int, packed: int) -> None:
    if unpacked > MAX_UNPACKED:
        excess = f"{MAX_UNPACKED / GB:g} GB"
    elif unpacked > max(RATIO_FROM, MAX_RATIO * packed):
        excess = f"{MAX_RATIO} times its size"
    else:
        return
    raise InputError(
        f"{name} unpacks to more than {excess}, the limit for an archive. Unpack it yourself and give the folder."
    )


def _is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\x00", b"ustar ")


def _sheets(name: str, stream: IO[bytes], unpacked: int) -> list[File]:
    """The visible sheets. A formula gives the value that was saved with it, and is never run.

    pandas' read_excel would turn an error such as #DIV/0! into a gap.
    """
    import openpyxl  # Slow to import, and seldom needed.

    limits = f"{MAX_WORKBOOK_BYTES // 10**6} MB unpacked, {MAX_CELLS:,} cells or {MAX_ROWS:,} rows"
    too_large = InputError(f"{name} holds over {limits}, the limit for a workbook. Save its sheets as CSV.")
    if unpacked > MAX_WORKBOOK_BYTES:
        raise too_large
    files, cells = [], 0
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # Some programs state the size wrongly, which would cut the sheet short.
                rows: list[list[str]] = []
                for row in sheet.iter_rows(values_only=True):
                    cells += len(row)
                    if cells > MAX_CELLS or len(rows) == MAX_ROWS:
                        raise too_large
                    rows.append([_cell_text(cell) for cell in row])
                    while rows[-1] and not rows[-1][-1]:
                        rows[-1].pop()
                width, text = max(map(len, rows), default=0), io.StringIO()
                if width * len(rows) > MAX_CELLS:
                    raise too_large
                csv.writer(text).writerows(row + [""] * (width - len(row)) for row in rows)
                files.append(File(f"{name}/{sheet.title}", io.BytesIO(text.getvalue().encode(errors="replace"))))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise InputError(f"Cannot read the workbook {name}: {error!r:.200}. Save it again, or as CSV.") from None
    return files


def _cell_text(cell: object) -> str:
    if isinstance(cell, date):
        return cell.isoformat()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)
