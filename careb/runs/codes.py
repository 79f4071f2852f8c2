"""What `careb code` last found, kept beside a run or in a study's folder for all that shows their results."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from careb.formatting.documents import TextTable, fenced, paragraph

BY_ARM = "codes by arm"
"""The `name` of the tables that stand among a study's own."""


class StoredCodes(BaseModel):
    digest: str
    """Of the run, or of the study's runs, when they were coded."""
    paragraphs: list[str] = []
    tables: list[TextTable] = []
    prompt: str = ""
    arms: list[dict[str, Any]] = []
    contrasts: list[dict[str, Any]] = []
    """A study's, at full precision, as are its `arms`."""
    codes: dict[str, list[str]] = {}
    """Those of each quote that has any."""


def codes_path(path: Path) -> Path:
    return path / "codes.json" if path.is_dir() else path.with_name(f"{path.name}.codes.json")


def stored_codes(path: Path | None) -> StoredCodes | None:
    """None if there are none that can be read. A link is not followed, since it may lead anywhere."""
    try:
        if path is None or codes_path(path).is_symlink():
            return None
        return StoredCodes.model_validate_json(codes_path(path).read_bytes())
    except (OSError, ValidationError):
        return None


def coding_methods(path: Path | None, digest: str) -> Iterator[str | TextTable]:
    if (stored := stored_codes(path)) is None or not stored.paragraphs:
        return
    yield "## Coding"
    if stored.digest != digest:
        yield "The speech was coded before the record last changed. Run `careb code` again to report it here."
        return
    yield from map(paragraph, stored.paragraphs)
    yield from stored.tables
    if stored.prompt:
        yield "The coder's prompt was this, with each text in turn."
        yield fenced(stored.prompt)
