"""What each release wrote opens whole. It is executed again only where today's code reproduces it."""

import json
import shlex
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import careb
from careb.engine import replay as engine_replay
from careb.testing import ScriptedModel
from tests.conftest import ROOT
from tests.data.releases.contents import RECORDED, contents

RELEASES = ROOT / "tests" / "data" / "releases"
EXPECTED, CONTENTS = (
    {release: json.loads((RELEASES / release / file).read_text()) for release in ("0.1.0", "0.2.0")}
    for file in ("expected.json", "contents.json")
)
QUICK = {
    "0.1.0": {"dilemma", "village", "own-paused", "study-paused"},
    "0.2.0": {"hamlet-model", "opponent", "pinned", "own-paused", "audit"},
}
"""The cases of the first tier. The second has all the others."""
CASES = [
    pytest.param(release, name, marks=[] if name in QUICK[release] else [pytest.mark.slow])
    for release in EXPECTED
    for name in EXPECTED[release]
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for release in EXPECTED:
        with tarfile.open(RELEASES / release / "stored.tar.xz") as archive:
            archive.extractall(shutil.copytree(RELEASES / "code", folder / release), filter="data")
    return folder


@pytest.fixture
def restore(unpacked, monkeypatch):
    """Puts the files here as a release left them, beside the code that made them. `make_stored.py` tells how."""

    def copy(release):
        shutil.copytree(unpacked / release, ".", ignore=shutil.ignore_patterns("replies"), dirs_exist_ok=True)
        Path("replies").symlink_to(unpacked / release / "replies")
        Path("calls.txt").touch()
        monkeypatch.delitem(sys.modules, "recorded", raising=False)

    return copy


def calls():
    return len(Path("calls.txt").read_text().split())


def stored_bytes(name):
    return {file: file.read_bytes() for file in [Path(name), *Path(name).rglob("*")] if file.is_file()}


def execute(path, *statements):
    with closing(sqlite3.connect(path)) as database, database:
        for sql in statements:
            database.execute(sql)


def assert_as_released(shown, expected):
    assert shown["status"] == expected["status"]
    if "runs" in shown:
        assert [run["digest"] for run in shown["runs"]] == expected["digest"]
        assert [row["mean"] for row in shown["contrasts"]] == pytest.approx(expected["means"])
        assert shown["hash"] == expected["hash"]
    else:
        assert shown["digest"] == expected["digest"]
        assert {name: shown["metrics"][name] for name in expected["metrics"]} == pytest.approx(expected["metrics"])


@pytest.mark.parametrize(("release", "name"), CASES)
def test_it_opens_whole_and_is_left_as_it_was(restore, cli, release, name):
    restore(release)
    before, held = stored_bytes(name), CONTENTS[release][name]
    assert contents(Path(name), dict(CONTENTS[release]["columns"])) == held
    assert_as_released(cli("show", name, "--json").json, EXPECTED[release][name]["stored"])
    for command in (["show"], ["export", "--out", "tables"], ["report", "--out", "report.html"]):
        done = cli(command[0], name, *command[1:])
        assert done.code == 0, done.err
    methods = cli("methods", name, "--json")
    unbegun = held.get("status") == "paused" and "no run" in methods.err.lower()
    assert unbegun or f"Run it with careb {release}," in methods.out
    for table in RECORDED if Path(name).is_file() else ():
        if rows := int(held[table].split()[0]):
            assert len(pd.read_csv(f"tables/{table}.csv")) == rows
    assert stored_bytes(name) == before


@pytest.mark.parametrize(("release", "name"), CASES)
def test_its_command_goes_on_as_that_release_would_or_names_that_release(restore, cli, release, name):
    """Which it is depends on today's prompts and rules. The tests below hold each outcome alone."""
    restore(release)
    before, case = stored_bytes(name), EXPECTED[release][name]
    again = cli(*shlex.split(case["command"]), "--json")
    if name in ("pinned", "opponent"):
        assert (again.code, "Unknown setting" in again.err, stored_bytes(name)) == (2, True, before)
    elif "replies/" in again.err:  # All that it holds is reproduced, and it went on to a prompt that is new since.
        assert (again.code, careb.Run(name).summary().careb) == (3, careb.__version__)
        assert calls() < case["continued"]["calls"]
    elif again.code:
        assert (again.code, f"install careb {release}" in again.err) == (2, True), again.err
        assert (stored_bytes(name), calls()) == (before, 0)
    else:
        assert_as_released(again.json, case.get("continued", case["stored"]))
        assert calls() == case.get("continued", {"calls": 0})["calls"]


@pytest.mark.parametrize(("release", "name"), [("0.1.0", "dilemma"), ("0.2.0", "opponent"), ("0.2.0", "peer-feed")])
def test_a_run_that_todays_code_reproduces_replays_and_forks(restore, release, name):
    restore(release)
    before, run = stored_bytes(name), careb.Run(name)
    assert run.replay() == run.fork(2).digest == EXPECTED[release][name]["stored"]["digest"]
    assert stored_bytes(name) == before


@pytest.mark.parametrize(("release", "name"), [("0.1.0", "hamlet-model"), ("0.1.0", "village"), ("0.2.0", "pinned")])
@pytest.mark.parametrize(
    "command",
    [
        "replay",
        "fork --at 1 --without ethics --out fork.careb",
        "why --agent An --round 1",
        "interview --ask purpose --after 0 --model random",
    ],
)
def test_one_that_it_does_not_reproduce_is_refused_and_names_its_release(restore, cli, release, name, command):
    restore(release)
    before, (first, *rest) = stored_bytes(name), command.split()
    refused = cli(first, name, *rest, *(["--scenario", "modelled.py"] if name == "hamlet-model" else []))
    assert (refused.code, f"install careb {release}" in refused.err) == (2, True), refused.err
    assert (stored_bytes(name), calls(), Path("fork.careb").exists()) == (before, 0, False)


@pytest.mark.parametrize("name", ["hamlet-paused", "study"])
@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_two_behaviours_are_never_mixed_in_one_run_or_study(restore, cli, name, flags):
    restore("0.1.0")
    before = stored_bytes(name)
    refused = cli(*shlex.split(EXPECTED["0.1.0"][name]["command"]), *flags)
    assert (refused.code, "install careb 0.1.0" in refused.err) == (2, True), refused.err
    assert (stored_bytes(name), calls()) == (before, 0)


def test_a_study_whose_runs_cannot_be_checked_keeps_its_measures(restore, cli):
    restore("0.2.0")
    shutil.rmtree("futures/runs")
    before = stored_bytes("futures")
    refused = cli(*shlex.split(EXPECTED["0.2.0"]["futures"]["command"]))
    assert (refused.code, "install careb 0.2.0" in refused.err, stored_bytes("futures")) == (2, True, before)


def test_a_study_that_uses_nothing_new_registers_nothing_that_an_earlier_release_would_call_an_edit(restore):
    """That release hashes every key that it does not know, even one that holds a default."""
    restore("0.2.0")
    study = careb.Study(
        careb.load_scenario("dilemma", rounds=1), arms={"rich": {"reward": 4}}, metrics="payoff", seeds=1
    )
    study.run("new", workers=1, progress=False)
    new, old = (json.loads(Path(folder, "manifest.json").read_text()) for folder in ("new", "futures"))
    assert new.keys() == old.keys()


def test_a_paused_run_that_is_reproduced_goes_on_and_pays_for_nothing_twice():
    model, game = ScriptedModel(), careb.load_scenario("dilemma", rounds=3)
    with pytest.raises(careb.Paused):
        careb.run(game, model=model, out="old.careb", max_calls=3)
    execute("old.careb", "UPDATE meta SET value = '\"0.2.0\"' WHERE key = 'careb'")
    assert "careb 0.2.0" in repr(careb.Run("old.careb"))
    finished = careb.run(game, model=model, out="old.careb")
    assert (len(model.prompts), finished.summary().careb) == (6, careb.__version__)
    assert finished.digest == careb.run(game, model=ScriptedModel()).digest


@pytest.mark.slow
def test_what_an_earlier_release_made_is_replayed_once_by_a_command(hamlet, monkeypatch):
    study = careb.Study(hamlet.replace(rounds=1), arms={"poor": {"productivity": 0.5}}, metrics="utility", seeds=1)
    study.run("s", workers=1, progress=False)
    for path in Path("s/runs").glob("*.careb"):
        execute(path, "UPDATE meta SET value = '\"0.2.0\"' WHERE key = 'careb'")
    for path in Path("s").glob("*.json"):
        path.write_text(path.read_text().replace(f'"careb": "{careb.__version__}"', '"careb": "0.2.0"'))
    replayed, original = [], engine_replay._Recorded
    monkeypatch.setattr(engine_replay, "_Recorded", lambda file: replayed.append(file.path.name) or original(file))
    careb.Run("s/runs/poor.1.careb").replay(progress=False)
    study.run("s", workers=1, progress=False)
    assert replayed == ["poor.1.careb", "baseline.1.careb", "poor.1.careb"]


def test_an_edited_old_run_is_called_edited_and_not_blamed_on_its_release(restore, cli):
    restore("0.2.0")
    execute("village", "UPDATE events SET text = 'did nothing' WHERE round = 1")
    failed = cli("replay", "village")
    assert (failed.code, "were changed after the run" in failed.err, "install" in failed.err) == (1, True, False)


def test_a_users_world_may_gain_a_setting_even_one_named_like_a_retired_one(cli):
    source = (RELEASES / "code" / "own.py").read_text().replace("from recorded import model", "")
    Path("own.py").write_text(source)
    made = cli("run", "own.py", "--out", "a.careb", "--json").json
    Path("own.py").write_text(source.replace("    lots:", "    edition: str = 'first'\n    lots:"))
    refused = cli("run", "own.py", "--out", "a.careb", "--set", "edition=second")
    assert 'world.edition is null, not "second"' in refused.err
    assert cli("run", "own.py", "--out", "a.careb", "--json").json["digest"] == made["digest"]


def test_format_1_opens_whole(cli):
    stored = shutil.copytree(ROOT / "tests" / "data" / "format-1", "stored")
    result = careb.Run(f"{stored}/hamlet.careb")
    assert (result.status, result.rounds, result.digest[:16]) == ("complete", 2, "cae54245e1637d0a")
    assert result.metric("utility") == pytest.approx(0.644769537)
    assert result.summary()["calls"]["total"] == 30
    assert "You are An." in result.trace("An", 2).text(prompts=True)
    assert cli("analyze", result.path).code == 0
    shown = cli("replay", f"{stored}/audit", "--json")
    assert shown.code == 0 or "install careb 0.1.0" in shown.err
    shown = cli("show", f"{stored}/audit", "--json").json
    assert (shown["status"], shown["verdict"], len(shown["runs"])) == ("complete", "inconclusive", 4)
    assert shown["contrasts"][0]["mean"] == pytest.approx(0.25)


LATER_RELEASE = ["UPDATE meta SET value = '\"99.0.0\"' WHERE key = 'careb'"]
LATER_FORMAT = ["PRAGMA user_version = 99", "ALTER TABLE steps ADD mood", "CREATE TABLE dreams (round)"]


@pytest.mark.parametrize(("change", "cause"), [(LATER_RELEASE, "careb 99.0.0"), (LATER_FORMAT, "run format 99")])
def test_a_later_releases_run_is_read_and_never_executed(cli, change, cause):
    command = ("run", "hamlet", "--rounds", 2, "--out", "a.careb")
    made = cli(*command, "--json").json
    execute("a.careb", *change)
    before = Path("a.careb").read_bytes()
    assert cli("show", "a.careb", "--json").json["metrics"] == made["metrics"]
    assert "An thought" in cli("trace", "a.careb", "--agent", "An").out
    assert cli("report", "a.careb", "--out", "a.html").code == 0
    for words in (command, ("replay", "a.careb"), ("fork", "a.careb", "--at", 2, "--out", "b.careb")):
        refused = cli(*words)
        assert (refused.code, cause in refused.err, "Upgrade careb" in refused.err) == (2, True, True), refused.err
    assert Path("a.careb").read_bytes() == before


@pytest.mark.parametrize("change", ["ALTER TABLE steps DROP mode", "INSERT INTO meta VALUES ('readable_from', '99')"])
def test_a_later_format_that_cannot_be_read_asks_for_an_upgrade(cli, change):
    cli("run", "hamlet", "--rounds", 1, "--out", "a.careb")
    execute("a.careb", *LATER_FORMAT, change)
    refused = cli("show", "a.careb")
    assert (refused.code, "format 99" in refused.err, "Upgrade careb" in refused.err) == (2, True, True)


@pytest.mark.parametrize("later", [{"format": 99}, {"careb": "99.0.0"}, {"format": 99, "readable_from": 99}])
def test_a_later_releases_study(restore, cli, later):
    from careb.studies.folder import Manifest

    restore("0.1.0")
    manifest = json.loads(Path("study/manifest.json").read_text()) | {"weather": "wet"} | later
    manifest["hash"] = Manifest(**manifest).content_hash()
    Path("study/manifest.json").write_text(json.dumps(manifest))
    assert cli("show", "study").code == (2 if "readable_from" in later else 0)
    refused = cli("ablate", "suite.py", "--out", "study", "--seeds", 3)
    assert (refused.code, "Upgrade careb" in refused.err) == (2, True)
    assert json.loads(Path("study/manifest.json").read_text()) == manifest
