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
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
COMMANDS = typer.main.get_command(app).commands


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, *kinds):
    return [(kind, title, body) for kind, title, body in BLOCK.findall(text(page)) if kind in kinds]


def commands(body):
    """The arguments of each line that calls careb."""
    lines = [shlex.split(line, comments=True) for line in body.replace("\\\n", " ").splitlines()]
    return [words[1:] for words in lines if words[:1] == ["careb"]]


def follow(page, cli):
    """Does what a reader does, from top to bottom: saves a block with a title, and runs Python and commands."""
    printed, module = "", sys.modules["example"]
    for kind, title, body in blocks(page, "python", "sh", "text"):
        if title:
            Path(title).parent.mkdir(exist_ok=True)
            Path(title).write_text(body, encoding="utf-8")
        elif kind == "python":
            exec(compile(body, page.name, "exec"), vars(module))
        for arguments in commands(body) if kind == "sh" else ():
            result = cli(*arguments)
            assert result.code == 0, f"careb {shlex.join(arguments)}: {result.err}"
            printed += result.out
    return printed


@pytest.fixture(autouse=True)
def example_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))


@pytest.mark.slow
@pytest.mark.usefixtures("rough_figures")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "sh")], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_quotes(page, cli):
    printed = " ".join(follow(page, cli).split())
    quoted = [line for _, _, body in blocks(page, "output") for line in body.splitlines()]
    assert [line for line in quoted if " ".join(line.split()) not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_need_a_key_or_a_readers_files_have_real_flags(page):
    for name, *arguments in (line for _, _, body in blocks(page, "console") for line in commands(body)):
        known = {flag for parameter in COMMANDS[name].params for flag in parameter.opts + parameter.secondary_opts}
        assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= known | {"--help"}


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
