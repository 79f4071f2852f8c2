"""careb as its users get it: installed outside the checkout, and run from some other folder."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def source_copy():
    shutil.copytree(
        ROOT,
        "source",
        ignore=shutil.ignore_patterns(
            ".git", ".venv", ".*cache", ".hypothesis", "__pycache__", "results", "tests", "dist"
        ),
    )
    return Path("source").resolve()


def wheel():
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", "dist", source_copy()], check=True)
    return next(Path("dist").glob("*.whl"))


def git_url():
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    source = source_copy()
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_village_runs_from_any_folder(package, tmp_path):
    subprocess.run([*PIP, "install", *OFFLINE, "--target", "site", package()], check=True)
    shutil.rmtree("source")
    # -S keeps the checkout's editable install out; the dependencies come by plain path.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "site/bin/careb", "run", "village", "--rounds", "1", "--json"]
    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert len(json.loads(result.stdout)["agents"]) == 18
    assert Path("site/careb/shipped/recordings/smollm3-hamlet.careb").is_file()
