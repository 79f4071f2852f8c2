"""Writes an edition's stored.tar.xz and expected.json: python make_stored.py EDITION

Run it only with the release that the edition's cases.py names, and never again once that release is out.
Each case is a command, the flags with which it was first stopped, and the flags with which it later goes on.
"""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import careb

HERE = Path(__file__).resolve().parent


def command(folder, text):
    (folder / "calls.txt").write_text("")
    arguments = [sys.executable, "-m", "careb", *shlex.split(text), "--json"]
    done = subprocess.run(arguments, cwd=folder, env=os.environ | {"RECORDING": "1"}, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    shown = json.loads(done.stdout)
    found = {"status": shown["status"], "calls": len((folder / "calls.txt").read_text().split())}
    if "runs" in shown:
        means = [row["mean"] for row in shown["contrasts"]]
        return found | {"digest": [run["digest"] for run in shown["runs"]], "means": means, "hash": shown["hash"]}
    return found | {"digest": shown["digest"], "metrics": shown["metrics"]}


if __name__ == "__main__":
    target = HERE / f"edition-{sys.argv[1]}"
    told = runpy.run_path(target / "cases.py")
    assert careb.__version__ == told["RELEASE"]
    cases, expected = told["CASES"], {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file in HERE.glob("edition-*/*.py"):
            shutil.copy(file, folder)
        (folder / "replies").mkdir()
        for name, (text, stop, more) in cases.items():
            first = command(folder, f"{text} --out {name} {stop}")
            expected[name] = {"command": f"{text} --out {name} {more}".strip(), "stored": first}
        with tarfile.open(target / "stored.tar.xz", "w:xz") as archive:
            for name in cases:
                archive.add(folder / name, name, filter=lambda entry: None if "/tables" in entry.name else entry)
            for name, (_, stop, more) in cases.items():
                if stop or more:
                    expected[name]["continued"] = command(folder, expected[name]["command"])
            archive.add(folder / "replies", "replies")
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
