"""The rules of the source tree that the linters cannot check, and the public API's documentation."""

import ast
import doctest
import importlib
import inspect
import re
import subprocess
import sys

import pytest
from pydantic import BaseModel

import careb
from careb.core.settings import Settings
from tests.conftest import ROOT

PACKAGES = ("careb", "careb.worlds", "careb.cognition", "careb.metrics", "careb.arms", "careb.perturb", "careb.testing")
SOURCES = sorted((ROOT / "careb").rglob("*.py"))
PUBLIC = {
    f"{package}.{name}": getattr(importlib.import_module(package), name)
    for package in PACKAGES
    for name in importlib.import_module(package).__all__
}
OF_THE_STANDARD_LIBRARY = {"_replace", "_asdict", "_fields", "_make", "_exit", "_llm_type"}


def test_no_package_reaches_into_anothers_private_members():
    defined, used = {}, set()
    for path in SOURCES:
        package = path.relative_to(ROOT).parts[1]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            own = isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("self", "cls")
            if isinstance(node, ast.FunctionDef) or own:
                defined.setdefault(package, set()).add(node.attr if own else node.name)
            elif isinstance(node, ast.Attribute):
                used.add((package, node.attr))
            elif isinstance(node, ast.ImportFrom):
                used.update((package, alias.name) for alias in node.names)
    private = {(package, name) for package, name in used if re.match("_[^_]", name)}
    assert {(p, name) for p, name in private if name not in defined[p] | OF_THE_STANDARD_LIBRARY} == set()


def test_nothing_outside_a_worlds_folder_finds_it_by_name():
    names = "|".join(careb.worlds.__all__)
    outside = [
        path for path in (ROOT / "careb").rglob("*") if path.suffix in (".py", ".js") and "worlds" not in path.parts
    ]
    assert [path.name for path in outside if re.search(f"[\"']({names})[\"']", path.read_text(encoding="utf-8"))] == []


def test_a_trace_loads_no_heavy_library(village):
    program = (
        "import contextlib, sys, careb.cli\n"
        f"with contextlib.suppress(SystemExit): careb.cli.main(['trace', {str(village.path)!r}, '--agent', 'An'])\n"
        "print({m for m in sys.modules if m.startswith(('langgraph', 'langchain', 'langsmith', 'scipy'))})"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert ("Judged" in printed, printed.splitlines()[-1]) == (True, "set()")


def members(thing):
    """The public thing, and those of its public members that careb defines."""
    yield thing
    for base in thing.__mro__ if inspect.isclass(thing) else ():
        for name, value in list(vars(base).items()) if base.__module__.startswith("careb") else ():
            function = getattr(value, "fget", None) or getattr(value, "func", None) or value
            if inspect.isfunction(function) and not name.startswith(("_", "model_")):
                yield function


def test_everything_public_has_a_docstring_and_every_setting_a_description():
    bare = [member.__qualname__ for thing in PUBLIC.values() for member in members(thing) if not member.__doc__]
    kinds = [thing for thing in PUBLIC.values() if inspect.isclass(thing) and issubclass(thing, Settings)]
    bare += [
        f"{kind.__name__}.{name}"
        for kind in kinds
        for name, field in kind.model_fields.items()
        if not field.description
    ]
    assert bare == []


@pytest.mark.parametrize(
    "name", [name for name, thing in PUBLIC.items() if any(">>>" in (m.__doc__ or "") for m in members(thing))]
)
def test_the_examples_in_docstrings_run(name):
    known = {path.rpartition(".")[2]: thing for path, thing in PUBLIC.items()}
    known |= {"careb": careb, "BaseModel": BaseModel, "__name__": __name__}
    runner, thing = doctest.DocTestRunner(), PUBLIC[name]
    for member in members(thing):
        runner.run(doctest.DocTestParser().get_doctest(member.__doc__ or "", dict(known), name, None, 0))
    assert (runner.failures, runner.tries > 0) == (0, True)


def test_results_are_typed_records_that_are_still_dicts(village):
    summary, step = village.summary(), village.trace("An", 1)[0]
    assert isinstance(summary, dict) and summary.calls.total == summary["calls"]["total"] == 0
    assert list(summary) == list(type(summary).__annotations__)
    assert sorted(step) == sorted(type(step).__annotations__)
    with pytest.raises(AttributeError, match="Summary has no 'digets'"):
        _ = summary.digets
