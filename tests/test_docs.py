"""The manual stays true: its examples run, its links lead somewhere, and it covers the whole command line."""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest
import typer

from careb.cli import app
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMANDS = typer.main.get_command(app).commands


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if PYTHON.search(text(page))], ids=lambda page: page.name)
def test_python_examples_run(page, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for block in PYTHON.findall(text(page)):
        exec(compile(block, page.name, "exec"), vars(module))
    assert [name for name in vars(module) if not name.startswith("_")]


@pytest.mark.slow
def test_the_tutorial_runs_from_top_to_bottom(cli):
    blocks = re.findall(
        r'^```(sh|python title="(\w+\.py)")\n(.*?)^```', text(ROOT / "docs" / "tutorial.md"), re.M | re.S
    )
    printed = ""
    for _, file, block in blocks:
        if file:
            Path(file).write_text(block, encoding="utf-8")
        for line in [] if file else block.splitlines():
            result = cli(*shlex.split(line)[1:])
            assert result.code == 0, f"{line}: {result.err}"
            printed += result.out
    assert all(words in printed for words in ("Judged", "Audit Card", "not audited", "is confirmed", "Dry run"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text(PAGES[0])] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_documented(name):
    reference = text(ROOT / "docs" / "commands.md")
    assert f"careb {name}" in reference
    flags = [flag for parameter in COMMANDS[name].params for flag in parameter.opts if flag.startswith("--")]
    assert [flag for flag in flags if not re.search(rf"{flag}\b", reference)] == []
