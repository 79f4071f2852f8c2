"""A validation's folder: its record, tables, figures and summary, beside the journals of any model."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from careb.core.errors import CarebError, InputError
from careb.core.model import Model
from careb.llm.secrets import Secrets
from careb.runs.export import to_csv, write_folder
from careb.runs.jobs import ScenarioSource
from careb.runs.replay import alike
from careb.scenario.description import describe_model, rebuild
from careb.scenario.shipped import shipped
from careb.store.format import ANSWERED, JOURNALS
from careb.store.reader import RunFile
from careb.validation.moves import WORKING_COLUMNS
from careb.validation.request import Request
from careb.validation.results import FILE, FRAMES, Validation, read_validation, report

_RESULTS = ("people", "without", *FRAMES)


def _about(folder: Path) -> dict[str, Any]:
    """What `write_folder` noted of the files there."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(about := json.loads((folder / "about.json").read_bytes()), dict):
            return about
    return {}


def default_path(identity: Mapping[str, Any]) -> Path:
    """Replies are paid for, so they go to disk even where no folder is named."""
    name = os.fsdecode(re.sub(r"[^\w-]+", "-", f"{identity['scenario']}-beside-{identity['people']}")[:60].encode())
    paths = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists() or _about(path).get("source") == identity)


def claim(folder: Path, identity: Mapping[str, Any]) -> None:
    """Refuse, before any work, a folder that holds something else or cannot be written."""
    if _about(folder).get("source") == identity:
        return
    if folder.is_dir() and any(folder.iterdir()):
        if not _is_unused(folder):
            raise InputError(f"{folder} holds something else, and is left as it is. Choose another --out.")
        (folder / "about.json").unlink()
    write_folder(folder, {}, {"source": identity})


def _is_unused(folder: Path) -> bool:
    """Whether a validation began there and got no result and no reply, as after a mistyped model's name."""
    if _about(folder).get("files") != {} or {path.name for path in folder.iterdir()} - {"about.json", "journal"}:
        return False
    journals = map(RunFile, folder.glob("journal/*/*.careb"))
    return not any(file.select(table, ANSWERED) for file in journals for table in JOURNALS)


def write(folder: Path, found: Validation, moves: pd.DataFrame, identity: Mapping[str, Any]) -> None:
    from careb.formatting.figures import image  # Matplotlib loads slowly.
    from careb.validation.figures import figures

    files = {FILE: json.dumps(found, indent=1, allow_nan=False).encode(), "summary.md": report(found).encode()}
    frames = {name: found.table(name) for name in FRAMES} | {"decisions": moves.drop(columns=WORKING_COLUMNS)}
    files |= {f"{name}.csv": to_csv(frame) for name, frame in frames.items() if len(frame)}
    files |= {f"{name}.png": image(draw(), "png") for name, draw in figures(found).items()}
    earlier = _about(folder).get("files", {})
    write_folder(folder, files, {"source": identity})
    for path in list(folder.iterdir()):  # What a validation of another size left would pass for part of this one.
        if path.name in earlier.keys() - files.keys() and sha256(path.read_bytes()).hexdigest() == earlier[path.name]:
            path.unlink()


def storable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON holds them, with no key among them, and objects by the name of their class."""
    hidden = {key: Secrets().hide(value, key) if isinstance(value, str) else value for key, value in settings.items()}
    plain: dict[str, Any] = json.loads(json.dumps(hidden, default=lambda value: type(value).__name__))
    return plain


def stored_request(request: Request, source: ScenarioSource, model: Model | str | None) -> dict[str, Any]:
    """With what a replay needs beside it: the name of a built-in scenario, and any model that the command chose."""
    return request.replace(changes=storable(request.changes)).model_dump(mode="json") | {
        "scenario": source if isinstance(source, str) and source in shipped("scenario") else None,
        "model": describe_model(model) if isinstance(model, Model) else model,
    }


def stored(folder: Path, scenario: ScenarioSource | None) -> tuple[Validation, Request, ScenarioSource, Any]:
    """A stored validation, with its request, its scenario and its model. A file never says what code is executed."""
    found = read_validation(folder)
    fields = json.loads(json.dumps(found.request))
    name, model = fields.pop("scenario", None), fields.pop("model", None)
    if scenario is None and name not in shipped("scenario"):
        raise InputError(f"{folder} was made with a scenario of yours. Name its file with --scenario FILE.")
    return found, Request(**fields), scenario or name, rebuild(model, None)


def confirm(stored: Validation, fresh: Validation) -> None:
    for key in _RESULTS:
        if not alike(*(json.loads(json.dumps(one[key])) for one in (stored, fresh))):
            raise CarebError(f"The stored {key} is not what the scenario, the people's tables and the journals give.")
