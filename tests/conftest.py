import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import careb
from careb.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in its own folder, with no key or provider address from the machine."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_", "AZURE_", "LANGSMITH_", "LANGCHAIN_")) or name.endswith(
            "_API_KEY"
        ):
            monkeypatch.delenv(name)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process. An exception that would be a traceback fails the test."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    """The whole village on rules, seed 1. Do not write to it."""
    return careb.run("village", out=tmp_path_factory.mktemp("village") / "village.careb", progress=False)


@pytest.fixture
def hamlet():
    return careb.load_scenario("hamlet", rounds=3)


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("CAREB_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data is not in the repository; name its folder in CAREB_TEST_DATA")
    return folder


@pytest.fixture
def rough_figures(monkeypatch):
    """Figures are drawn once, small and without a layout, since print quality takes most of an export's time."""
    from matplotlib.figure import Figure

    def roughly(figure, file, format=None, **options):
        if format in ("png", None):
            figure.set_layout_engine("none")
            save(figure, file, format=format, dpi=30)

    save = Figure.savefig
    monkeypatch.setattr(Figure, "savefig", roughly)


@pytest.fixture
def real_server():
    if not (url := os.environ.get("CAREB_TEST_SERVER")):
        message = "no real model: start one with tests/real_model/serve.sh and set CAREB_TEST_SERVER to its URL"
        (pytest.fail if os.environ.get("CAREB_TEST_REQUIRE_ALL") else pytest.skip)(message)
    return url
