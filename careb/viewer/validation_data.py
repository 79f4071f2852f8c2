"""A validation's data for its page."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.validation.results import FILE, disagreement_note, opening, read_validation, tables


def validation_files(folder: Path) -> list[Path]:
    """The folder's own, or else those of the folders in it. A link may lead anywhere, and is not served."""
    found = [*folder.glob(FILE)] or sorted(folder.glob(f"*/{FILE}"))
    return [path for path in found if path.resolve().is_relative_to(folder.resolve())]


def validation_piece(folder: Path) -> dict[str, Any]:
    """One that is damaged says so, and leaves its neighbours readable."""
    name = folder.resolve().name
    try:
        found = read_validation(folder)
    except InputError as error:
        return {"id": name, "error": str(error)}
    warning = disagreement_note(found.disagreements)
    return {
        "id": name,
        "opening": [line for line in opening(found) if line != warning],
        "warning": warning or None,
        "tables": [asdict(table) | {"right": list(table.right)} for table in tables(found)],
        "play": found.play,
        "seeds": found.request.get("seeds"),
        "course": found.course,
        "methods": found.methods(),
    }
