"""The scenario, suite, audit and run files that come with careb. Listing them imports nothing heavy."""

import os
import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def shipped(variable: str) -> dict[str, Path]:
    """By name, the files that define `scenario`, `study` or `audit`."""
    folder = _ROOT / ("scenarios" if variable == "scenario" else "ablations")
    defines = re.compile(rf"^(def {variable}\(|{variable} =)", re.MULTILINE)
    files = [path for path in sorted(folder.glob("*.py")) if defines.search(path.read_text(encoding="utf-8"))]
    return {path.stem.replace("_", "-"): path for path in files}


def recordings() -> dict[str, Path]:
    """By name, the runs of a real model that come with careb."""
    return {path.stem: path for path in sorted((_ROOT / "recordings").glob("*.careb"))}


def is_recording(path: Path) -> bool:
    """Those belong to careb's installation, and are never written to."""
    return path.resolve().parent == (_ROOT / "recordings").resolve()


def survey_path(given: Path) -> Path:
    """The path itself or, where nothing lies there, the example survey of that name."""
    example = _ROOT / "scenarios" / given
    return example if not os.path.lexists(given) and len(given.parts) == 1 and os.path.lexists(example) else given


def run_path(given: str | Path) -> Path:
    """The path itself or, where nothing lies there, the recording of that name."""
    path = Path(given)
    return path if os.path.lexists(path) else recordings().get(str(path), path)
