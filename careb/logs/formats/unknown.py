"""Files that are no table of text, named so that the user knows what went wrong."""

import re
from typing import IO

from careb.core.errors import InputError
from careb.logs.archives import peek
from careb.logs.formats.delimited import head_of

_SAVE, _CONVERT = "Save the data as CSV in UTF-8.", "Convert it to GraphML, as with networkx.write_graphml."
_FORMATS = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file", "Save each sheet as CSV, or the workbook as xlsx."),
    rb"\x80[\x02-\x05]": ("a Python pickle, which could run code if it were opened", _SAVE),
    rb"\x89HDF|MATLAB \d": ("an HDF5 or MATLAB file", _SAVE),
    rb"ARROW1\0|FEA1\0": ("an Arrow or Feather file", "Save it as Parquet or CSV."),
    rb"\x93NUMPY": ("a NumPy array", _SAVE),
    rb"RDX\d\n|X\n\0\0": ("an R data file", _SAVE),
    rb"<stata_dta>|\$FL[23]@": ("a Stata or SPSS file", _SAVE),
    rb"PAR1.*\0|SQLite format 3\0": ("a Parquet or SQLite file, which is read only as a log", _SAVE),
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


def check_text(name: str, stream: IO[bytes]) -> None:
    start = peek(stream, 1000)
    for magic, (what, fix) in _FORMATS.items():
        if re.match(magic, start):
            raise InputError(f"{name} is not a text file of rows, but {what}. {fix}")
    head = head_of(stream)[:1000]
    if len(_CONTROL.findall(head)) > len(head) / 20:
        raise InputError(f"{name} is not a text file, but in a binary format that careb does not know. {_SAVE}")
