import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import careb
from careb.testing import ScriptedModel
from tests.conftest import ROOT

CELL = """
import asyncio, careb
from careb.testing import ScriptedModel
assert asyncio.get_running_loop()
run = careb.run(careb.load_scenario("hamlet", rounds=1), model=ScriptedModel(), out="a.careb")
print(run.replay())
run.trace("An", round=1)
"""
SOCIETY = """
from careb import Agent, Scenario
from careb.testing import ScriptedModel
from careb.worlds import Village

def script(prompt, answer):
    if "reason" in answer:
        answer["reason"] = "因为 🌾"

agents = [Agent("李明", group="李"), Agent("Даша", group="李")]
scenario = Scenario("村庄", world=Village(), agents=agents, rounds=1, model=ScriptedModel(script))
"""
# One process for all the commands, each as the bytes that a shell would pass.
COMMANDS = """
import locale, sys
from careb.cli import main
assert "utf" not in (locale.getpreferredencoding() + sys.getfilesystemencoding()).lower()
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as stopped:
        assert not stopped.code, command
"""


@pytest.mark.slow
def test_a_model_run_in_a_jupyter_kernel(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    NotebookClient(notebook, kernel_name="python3", timeout=120).execute()
    outputs = notebook.cells[0].outputs
    expected = careb.run(careb.load_scenario("hamlet", rounds=1), model=ScriptedModel(), progress=False)
    assert "".join(output.text for output in outputs if output.get("name") == "stdout").strip() == expected.digest
    assert "<details" in outputs[-1].data["text/html"]


@pytest.mark.slow
def test_the_example_notebook_runs_and_shows_its_figures(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    notebook = nbformat.read(ROOT / "docs" / "drought.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert sum("image/png" in data for data in shown) == 3 and sum("text/html" in data for data in shown) == 4


@pytest.mark.slow
def test_the_command_line_in_an_ascii_locale():
    Path("村.py").write_text(SOCIETY, encoding="utf-8")
    commands = [
        "run 村.py",
        "run 村.py",
        "show runs/村庄.careb",
        "trace runs/村庄.careb --agent 李明 --prompts",
        "export runs/村庄.careb --out 表",
        "replay runs/村庄.careb",
        "fork runs/村庄.careb --at 1 --out 叉.careb --without bdi --scenario 村.py",
    ]
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    done = subprocess.run([sys.executable, "-c", COMMANDS, *commands], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    assert list(Path("runs").iterdir()) == [Path("runs/村庄.careb")]
    assert careb.Run("runs/村庄.careb").digest == careb.run("村.py", progress=False).digest
    assert "Даша" in Path("表/agent_rounds.csv").read_text(encoding="utf-8")
    assert "李明".encode("ascii", "backslashreplace") in done.stdout
