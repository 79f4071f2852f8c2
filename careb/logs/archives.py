"""The files in a file, a folder or an archive, one at a time. Nothing is unpacked to disk.

A workbook counts as an archive of CSV files, one for each sheet.
"""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from careb.core.errors import InputError
from careb.logs.workbooks import sheets_in

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

GB = 10**9
MAX_UNPACKED = 4 * GB
MAX_RATIO = 300
"""Text packs about tenfold. The ratio stops a runaway file long before MAX_UNPACKED would."""
RATIO_FROM = 200_000_000
MAX_LAYERS = 4
DATA_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".txt", ".dat", ".edges", ".json", ".jsonl", ".ndjson", ".parquet", ".pq"}
    | {".db", ".sqlite", ".sqlite3", ".zip", ".tar", ".tgz", ".txz", ".tbz2", ".gz", ".xz", ".bz2", ".zst"}
    | {".edgelist", ".graphml", ".gexf", ".xlsx", ".xlsm"}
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

File = tuple[str, IO[bytes]]


def files_in(path: Path) -> Iterator[File]:
    """Each file's name and seekable content, which is valid until the next one is asked for."""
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
                yield from unpacker.files(name, stream if stream.seekable() else io.BytesIO(stream.read()), 0)
        except _DAMAGE as error:
            raise InputError(f"Cannot read {file}: {error}. If it is damaged or cut short, copy it again.") from None


def peek(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


def random_access(stream: IO[bytes]) -> IO[bytes]:
    """A stream being unpacked starts again for each step back, so a reader that jumps about gets a copy."""
    return stream if isinstance(stream, io.BufferedReader | io.BytesIO) else io.BytesIO(peek(stream, -1))


def _wanted(name: str) -> bool:
    """Leaves out documents, and what editors and operating systems leave beside data."""
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "__MACOSX", "~$")) and part != ".." for part in path.parts)
    return bool(path.suffix.lower() in DATA_SUFFIXES or _DATA_NAMES.fullmatch(path.name)) and not hidden


class _Unpacker:
    """Counts what it unpacks, over all the archives of one log."""

    def __init__(self) -> None:
        self.total = 0

    def files(self, name: str, stream: IO[bytes], layer: int) -> Iterator[File]:
        if layer > MAX_LAYERS:
            raise InputError(f"{name} is packed more than {MAX_LAYERS} layers deep. Unpack it first.")
        head = peek(stream, 512)
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from self._zip(name, random_access(stream), layer)
        elif _is_tar(head):
            yield from self._tar(name, stream, layer)
        elif unpack := next((opener for magic, opener in _PACKERS.items() if re.match(magic, head)), None):
            with unpack(stream) as inner:
                tar = _is_tar(peek(inner, 512))
                metered = _Metered(name, inner, stream)
                if tar:
                    yield from self._tar(name, metered, layer)
                else:
                    self._measure(name, metered)
                    yield from self.files(re.sub(r"(?i)\.(gz|xz|bz2|zst)$", "", name), inner, layer + 1)
        else:
            yield name, stream

    def _tar(self, name: str, stream: Any, layer: int) -> Iterator[File]:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                self._count(name, member.size)
                if member.isfile() and _wanted(member.name) and (content := archive.extractfile(member)):
                    yield from self.files(member.name, io.BytesIO(content.read()), layer + 1)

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
                yield from sheets_in(name, stream, size)
                return
            for member in sorted(members, key=lambda member: member.filename):
                if member.flag_bits & 1:
                    raise InputError(f"{name} needs a password. Unpack it, and give the folder.")
                with archive.open(member) as content:
                    yield from self.files(member.filename, io.BytesIO(content.read(member.file_size)), layer + 1)

    def _measure(self, name: str, stream: "_Metered") -> None:
        """A first pass that keeps nothing, so that a file too large or damaged is refused before it is parsed."""
        while chunk := stream.read(1 << 20):
            self._count(name, len(chunk))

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
