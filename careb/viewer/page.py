"""The viewer's one HTML page, with its style and scripts inline, and reports, which also hold its data."""

import base64
import gzip
import hashlib
import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import jinja2

from careb.core.errors import InputError
from careb.runs.export import write_file
from careb.store.format import dump
from careb.viewer.site import Key, Site

_STATIC = Path(__file__).with_name("static")
_SCRIPTS = (
    "dom", "colours", "data", "charts", "people", "labels", "network", "ties", "timeline", "posts", "graph", "asking",
    "society", "round", "steps", "agent", "pair", "search", "verdicts", "metric", "curves", "audit", "study",
    "contrast", "runs", "document", "validation", "compare", "place", "app",
)  # fmt: skip
_GENERATOR = '<meta name="generator" content="careb">'


def page(title: str, pieces: Mapping[Any, str] | None = None) -> bytes:
    """With `pieces`, packed and by key, it is a report; without, it asks its server for them."""
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:"
    html: str = jinja2.Template(_read("page.html"), autoescape=True).render(
        title=title,
        mark=_GENERATOR,
        policy=policy if pieces is not None else f"{policy}; connect-src 'self'",
        style=_read("style.css") + _read("run.css"),
        script=script,
        pieces={json.dumps(key): packed for key, packed in (pieces or {}).items()},
    )
    return html.encode(errors="replace")


def pack(text: str) -> str:
    """Base64 also keeps whatever a model wrote from ever being parsed as HTML."""
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def write_report(site: Site, out: Path, megabytes: float, on_run: Callable[[int], None]) -> int:
    """Write the page with its data embedded, and return how many runs were left out.

    Runs go in seed by seed until the file reaches its size. The first two always do.
    """
    _refuse_other_file(out)
    index, size, left_out = deepcopy(site.index()), 0, 0
    pieces: dict[Key, str] = {}
    for done, run in enumerate(run for run in index["runs"] if not run["absent"]):
        if done >= 2 and size * (done + 1) / done > megabytes * 1e6:
            run["absent"], left_out = "not in this report", left_out + 1
            continue
        try:
            packed = {key: pack(site.get(key) or "null") for key in site.keys(run["id"])}
        except InputError:
            if not site.paths[0].is_dir():
                raise
            run["absent"], left_out = "damaged", left_out + 1
            continue
        pieces |= packed
        size += sum(map(len, packed.values()))
        on_run(done + 1)
    write_file(out, page(index["title"], {("index",): pack(dump(index)), **pieces}))
    return left_out


def _refuse_other_file(out: Path) -> None:
    """An earlier report may be replaced, since it can be made again. Nothing else may."""
    try:
        with out.open("rb") as file:
            is_report = _GENERATOR.encode() in file.read(300)
    except FileNotFoundError:
        return
    except OSError:
        is_report = False
    if not is_report:
        raise InputError(f"{out} exists and is not a careb report. It is left as it is; choose another --out.")
