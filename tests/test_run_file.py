import json
import multiprocessing
import os
import pickle
import sqlite3
import tempfile
import tracemalloc
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pytest

import careb
from careb.store.format import MeasureRow, RoundRows, TieRow
from careb.testing import ScriptedModel

READERS = [
    ["show"],
    ["trace", "--agent", "An"],
    ["export", "--out", "tables"],
    ["replay"],
    ["fork", "--at", 2, "--out", "fork.careb"],
]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    out = tmp_path_factory.mktemp("file") / "a.careb"
    return careb.run(careb.load_scenario("hamlet", rounds=2), out=out, progress=False)


def execute(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


def refused(cli, cause, fix, readers=READERS):
    for command, *options in readers:
        outcome = cli(command, "bad.careb", *options)
        assert (outcome.code, outcome.out) == (2, ""), command
        assert all(part in outcome.err for part in ("bad.careb", cause, fix)), outcome.err
    assert not Path("fork.careb").exists()


@pytest.mark.parametrize(
    ("spoil", "cause", "fix"),
    [
        (lambda data: b"", "not a careb run", "careb run"),
        (lambda data: b"round,agent\n1,An\n" * 99, "not a careb run", "careb run"),
        (lambda data: data[:100], "damaged", "Restore"),
        (lambda data: data[: len(data) // 2], "damaged", "Restore"),
        (lambda data: data[:-4096], "damaged", "Restore"),
        (lambda data: data[:-1000], "damaged", "Restore"),
        (lambda data: data[:-8192] + b"\xff" * 4096 + data[-4096:], "damaged", "Restore"),
    ],
)
def test_spoilt_bytes(cli, sound, spoil, cause, fix):
    Path("bad.careb").write_bytes(spoil(sound.path.read_bytes()))
    refused(cli, cause, fix)


@pytest.mark.parametrize(
    ("sql", "cause", "fix"),
    [
        ("PRAGMA application_id = 0", "not a careb run", "careb run"),
        ("DROP TABLE events", "lacks the table events", "Restore"),
        ("CREATE TRIGGER t AFTER INSERT ON rounds BEGIN DELETE FROM calls; END", "trigger", "Restore"),
        ("DELETE FROM meta WHERE key = 'seed'", "lacks its seed", "Restore"),
        ("DELETE FROM rounds WHERE round = 1", "rounds are missing", "Restore"),
        ("UPDATE meta SET value = '{' WHERE key = 'stages'", "broken JSON", "Restore"),
        ("UPDATE meta SET value = '[1]' WHERE key = 'stages'", "incomplete", "Restore"),
        ("UPDATE meta SET value = json_remove(value, '$[0].scenario.name') WHERE key = 'stages'", "incomp", "Restore"),
    ],
)
def test_spoilt_tables(cli, sound, sql, cause, fix):
    execute(sound.save("bad.careb").path, sql)
    refused(cli, cause, fix)


def test_a_cell_of_the_wrong_type_is_reported_by_whatever_reads_it(cli, sound):
    execute(sound.save("bad.careb").path, "UPDATE events SET data = x'00'")
    refused(cli, "events.data", "Restore", READERS[1:4])


def test_a_missing_file(cli):
    refused(cli, "no file", "Check the path")


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_finished_run_is_one_file_and_opens_from_a_read_only_folder(sound, journal):
    assert list(sound.path.parent.iterdir()) == [sound.path]
    assert execute(sound.path, "PRAGMA journal_mode") == [("delete",)]
    scenario = careb.load_scenario("hamlet", rounds=2)
    utility = list(sound.table("agent_rounds").utility)

    def read(path):
        if os.getuid() == 0:  # Permissions do not bind root.
            os.setuid(65534)
        assert not os.access(path.parent, os.W_OK)
        assert list(careb.Run(path).table("agent_rounds").utility) == utility
        assert careb.run(scenario, out=path, progress=False).digest == sound.digest

    with tempfile.TemporaryDirectory() as folder:
        path = sound.save(Path(folder, "a #1?.careb")).path
        execute(path, f"PRAGMA journal_mode = {journal}")
        path.chmod(0o444)
        path.parent.chmod(0o555)
        process = multiprocessing.get_context("fork").Process(target=read, args=[path])
        process.start()
        process.join()
        assert process.exitcode == 0


def test_the_digest_of_a_hand_worked_round():
    def rows(value):
        return RoundRows(
            1, measures=[MeasureRow(1, "An", json.dumps({"u": value}))], ties=[TieRow(1, "An", "Bo", 3, 4)]
        )

    expected = sha256(b'["ab", 1, [[], ["An"], [["An", "Bo", 3, 4]]], [{"u": 250000000}]]').hexdigest()
    assert rows(0.25).digest("ab") == rows(0.25 + 1e-13).digest("ab") == expected
    assert len({rows(value).digest("ab") for value in (0.25, 0.250000002, 1e305, 2e305)}) == 4


def test_the_manual_names_every_column(sound):
    manual = (Path(__file__).parents[1] / "docs/runs.md").read_text(encoding="utf-8")
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    names = {name for row in execute(sound.path, columns + " UNION SELECT 'meta', key FROM meta") for name in row}
    assert not {name for name in names if f"`{name}`" not in manual}


def test_copying_and_exporting_hold_no_run_in_memory_whole(monkeypatch):
    """SQLite would refuse to, past 2 GiB. Here the prompts of 20 calls are blown up to 20 MB."""
    monkeypatch.setattr("careb.runs.export._ROWS_AT_ONCE", 2)
    small = careb.run("dilemma", model=ScriptedModel(), out="big.careb")
    small.export("small")
    for name in ("steps", "calls"):
        assert pd.read_csv(f"small/{name}.csv")["round"].tolist() == small.table(name)["round"].tolist()
    execute("big.careb", "UPDATE calls SET prompt = hex(zeroblob(500000))")
    tracemalloc.start()
    try:
        copy = careb.Run("big.careb").save("copy.careb")
        saving = tracemalloc.get_traced_memory()[1]
        copy.export("large")
        exporting = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 2e6 and exporting < Path("large/calls.csv").stat().st_size > 2e7
    assert [path.name for path in Path().glob("copy*")] == ["copy.careb"] and copy.digest == small.digest


def test_a_run_in_memory_can_be_pickled():
    run = careb.run("dilemma")
    assert pickle.loads(pickle.dumps(run)).table("events").equals(run.table("events"))
