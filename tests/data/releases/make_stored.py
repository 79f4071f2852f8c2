"""Writes a release's stored.tar.xz, expected.json and contents.json: python make_stored.py RELEASE

Run it only with that release installed, and never again once the release is out. Each case in the release's cases.py
is a command, the flags with which it was first stopped, and the flags with which it later goes on.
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

from contents import contents

import careb

HERE = Path(__file__).resolve().parent


def careb_json(folder, text):
    (folder / "calls.txt").write_text("")
    arguments = [sys.executable, "-m", "careb", *shlex.split(text), "--json"]
    done = subprocess.run(arguments, cwd=folder, env=os.environ | {"RECORDING": "1"}, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout)


def outcome(folder, text):
    shown = careb_json(folder, text)
    found = {"status": shown["status"], "calls": len((folder / "calls.txt").read_text().split())}
    if "runs" in shown:
        means = [row["mean"] for row in shown["contrasts"]]
        return found | {"digest": [run["digest"] for run in shown["runs"]], "means": means, "hash": shown["hash"]}
    return found | {"digest": shown["digest"], "metrics": shown["metrics"]}


def write_lines(path, entries):
    path.write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(entries[key])}" for key in entries) + "\n}\n")


def write_contents(target, folder, names):
    columns = {}
    found = {name: contents(folder / name, columns) for name in names}
    write_lines(target / "contents.json", {"columns": columns} | found)


if __name__ == "__main__":
    target = HERE / sys.argv[1]
    assert careb.__version__ == target.name
    told = runpy.run_path(target / "cases.py")
    cases, expected = told["CASES"], {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(HERE / "code", scratch, dirs_exist_ok=True))
        (folder / "replies").mkdir()
        for name, (text, stop, more) in cases.items():
            first = outcome(folder, f"{text} --out {name} {stop}")
            expected[name] = {"command": f"{text} --out {name} {more}".strip(), "stored": first}
        for text in told.get("ASKED", ()):
            careb_json(folder, text)
        write_contents(target, folder, cases)
        with tarfile.open(target / "stored.tar.xz", "w:xz") as archive:
            for name in cases:
                archive.add(folder / name, name, filter=lambda entry: None if "/tables" in entry.name else entry)
            for name, (_, stop, more) in cases.items():
                if stop or more:
                    expected[name]["continued"] = outcome(folder, expected[name]["command"])
            archive.add(folder / "replies", "replies")
    write_lines(target / "expected.json", expected)
