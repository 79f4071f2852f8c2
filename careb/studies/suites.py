"""Suite and audit files, by built-in name or path."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.llm.secrets import Secrets
from careb.scenario.files import load, locate, shipped
from careb.studies.folder import Manifest
from careb.studies.plan import Plan


class Plannable(ABC):
    """What such a file defines. `Study` and `Audit` return `Results`, which load these files, and so lie above this."""

    @abstractmethod
    def _plan(self, folder: Path | None = None, **overrides: Any) -> Plan:
        """`folder` is the study's own, which holds a copy of any run that it starts from."""


class StudyKind(Plannable):
    """The base by which a `Study` is known."""


class AuditKind(Plannable):
    """The base by which an `Audit` is known."""


def load_plan(
    source: str | Path, audit: bool = False, settings: Mapping[str, Any] | None = None, **overrides: Any
) -> Plan:
    """The settings fill the arguments of a `study` or `audit` function first, and the rest change its scenarios."""
    variable = "audit" if audit else "study"
    kind: type[Plannable] = AuditKind if audit else StudyKind
    design, rest = load(source, variable, kind, settings or {})
    _refuse_repeated_keys(locate(source, variable))
    arguments = {key: Secrets().hide(str(value), key) for key, value in (settings or {}).items() if key not in rest}
    suite = str(source) if source in shipped(variable) else None
    return design._plan(suite=suite, settings=rest, arguments=arguments, **overrides)


def plan_with_code(folder: Path, manifest: Manifest, suite: str | Path | None, plan: Plan | None) -> Plan | None:
    """The user's code comes from `suite`, or else from the plan that ran the study, or else from its built-in suite."""
    suite = suite or (None if plan else manifest.suite)
    if not suite:
        return plan
    return load_plan(suite, audit=bool(manifest.claim), settings=manifest.arguments, replaying=True, folder=folder)


def _refuse_repeated_keys(path: Path) -> None:
    """Python keeps only the last of two equal keys in a dict, which would drop an arm without a word."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # UTF-16, which the loader has already read.
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Dict):
            continue
        keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"In line {node.lineno} of {path.name}, {repeated[0]!r} is given twice. Rename one.")
