import multiprocessing
import os
import random
import resource
import signal
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest

import careb
from careb.cli import main
from careb.testing import ScriptedModel

SOCIETY = """
import hashlib, os, time
from careb import load_scenario
from careb.testing import ScriptedModel

def script(prompt, answer):
    with open("calls.txt", "a") as calls:
        calls.write(hashlib.sha256(prompt.encode()).hexdigest() + "\\n")
    if os.path.exists("hold") and set(answer) == {"reason", "plan"}:  # Everyone is asked this at once.
        with open("hold", "a") as hold:
            hold.write(".")
        while os.path.exists("hold"):
            time.sleep(0.01)

scenario = load_scenario("hamlet", rounds=2).replace(model=ScriptedModel(script))
"""
COMMAND = ("run", "society.py", "--out", "out/a.careb", "--concurrency", "3", "--json")
POLICY = """
from careb import Agent, Scenario
from careb.worlds import Village
import {helper} as helper

def policy(ask, mind):
    if ask.answer.__name__ == "Labour":
        return dict(reason="habit", plan=dict(A=helper.SHARE, B={share}, C=1))

scenario = Scenario("habit", world=Village(), agents=[Agent("An", policy=policy), Agent("Bo")], rounds=3)
"""


def calls():
    return Path("calls.txt").read_text().split() if Path("calls.txt").exists() else []


def three_are_held():
    return Path("hold").read_text() == "..."


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.fixture
def whole(cli):
    """The digest and the calls of the run when nothing interrupts it."""
    Path("society.py").write_text(SOCIETY)
    digest, made = cli("run", "society.py", "--out", "whole.careb", "--json").json["digest"], calls()
    Path("calls.txt").unlink()
    return digest, made


@pytest.fixture
def start():
    """Starts the command in a process of its own. Forking spares each one the seconds that imports take."""
    processes = []

    def command(largest_file):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.stdout, sys.stderr = Path("stdout").open("w"), Path("stderr").open("w", buffering=1)  # noqa: SIM115
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        main(list(COMMAND))

    def started(largest_file=None):
        processes.append(multiprocessing.get_context("fork").Process(target=command, args=[largest_file]))
        processes[-1].start()
        return processes[-1]

    yield started
    for process in processes:
        process.kill()
        process.join()


def ended(process):
    process.join(60)
    assert "Traceback" not in Path("stderr").read_text()
    return process.exitcode


def test_sigkill_at_random_points_repeats_only_calls_in_flight(cli, whole, start):
    digest, needed = whole
    rng, in_flight = random.Random(3), 0
    for point in sorted(rng.sample(range(1, len(needed) - 10), 6)):
        process = start()
        wait_for(lambda: len(calls()) >= point + in_flight)  # noqa: B023
        time.sleep(rng.uniform(0, 0.005))
        process.kill()
        process.join()
        lost = len(calls()) - in_flight - cli("show", "out/a.careb", "--json").json["calls"]["total"]
        assert 0 <= lost <= 3
        in_flight += lost
    assert cli(*COMMAND).json["digest"] == digest
    assert set(calls()) == set(needed)
    assert len(calls()) == len(needed) + in_flight
    assert os.listdir("out") == ["a.careb"]  # noqa: PTH208


def test_ctrl_c_saves_the_calls_in_flight(cli, whole, start):
    Path("hold").touch()
    process = start()
    wait_for(three_are_held)
    os.kill(process.pid, signal.SIGINT)
    wait_for(lambda: "Ctrl-C again" in Path("stderr").read_text())
    Path("hold").unlink()
    assert ended(process) == 3
    assert "Paused: Interrupted. Run the same command" in Path("stderr").read_text()
    assert cli("show", "out/a.careb", "--json").json["calls"]["total"] == len(calls()) < len(whole[1]) / 2
    assert cli(*COMMAND).json["digest"] == whole[0]
    assert Counter(calls()) == Counter(whole[1])


def test_a_second_ctrl_c_leaves_without_the_calls(cli, whole, start):
    Path("hold").touch()
    process = start()
    wait_for(three_are_held)
    os.kill(process.pid, signal.SIGINT)
    wait_for(lambda: "Ctrl-C again" in Path("stderr").read_text())
    os.kill(process.pid, signal.SIGINT)
    assert ended(process) == 3
    Path("hold").unlink()
    assert cli(*COMMAND).json["digest"] == whole[0]
    assert len(calls()) == len(whole[1]) + 3


@pytest.mark.parametrize("largest_file", [8_000, 70_000, 500_000])
def test_a_full_disk_pauses(cli, whole, start, largest_file):
    assert ended(start(largest_file)) == 3
    assert "Free some disk space" in Path("stderr").read_text()
    assert cli(*COMMAND).json["digest"] == whole[0]
    assert len(calls()) <= len(whole[1]) + 3
    assert [path.name for path in Path("out").iterdir()] == ["a.careb"]


def test_a_second_writer_is_refused_while_readers_work(cli, whole, start):
    Path("hold").touch()
    process = start()
    wait_for(three_are_held)
    Path("link.careb").symlink_to("out/a.careb")
    for out in ("out/a.careb", "link.careb"):
        second = cli("run", "society.py", "--out", out)
        assert (second.code, "Another process is writing" in second.err) == (2, True)
    assert cli("show", "out/a.careb", "--json").json["status"] == "paused"
    Path("hold").unlink()
    while process.is_alive():
        assert careb.Run("out/a.careb").rounds <= 2
        time.sleep(0.01)
    assert (ended(process), careb.Run("out/a.careb").digest) == (0, whole[0])
    assert [path.name for path in Path("out").iterdir()] == ["a.careb"]


def test_a_spent_budget_goes_on_and_pays_nothing_twice(cli, whole):
    for sitting in range(1, 10):
        outcome = cli(*COMMAND, "--max-calls", 25)
        if outcome.code != 3:
            break
        assert (outcome.json["status"], len(calls())) == ("paused", 25 * sitting)
    assert sitting > 1
    assert outcome.json["digest"] == cli(*COMMAND).json["digest"] == whole[0]
    assert Counter(calls()) == Counter(whole[1])


def test_an_outage_is_not_behaviour(hamlet):
    answered, lock = [], threading.Lock()

    def failing(prompt, answer):
        with lock:
            if len(answered) >= 50:
                raise ConnectionError("the server is down")
            answered.append(prompt)

    steady, recovered = ScriptedModel(), ScriptedModel()
    expected = careb.run(hamlet, model=steady, progress=False)
    with pytest.raises(careb.Paused, match="the server is down"):
        careb.run(hamlet, model=ScriptedModel(failing), out="a.careb", retries=0, progress=False)
    resumed = careb.run(hamlet, model=recovered, out="a.careb", progress=False)
    assert resumed.digest == expected.digest
    assert Counter(answered + recovered.prompts) == Counter(steady.prompts)
    assert resumed.replay(progress=False) == expected.digest


def test_a_run_in_memory_that_pauses_is_saved(hamlet):
    model, steady = ScriptedModel(), ScriptedModel()
    for name in ("hamlet", "hamlet-2"):
        with pytest.raises(careb.Paused, match=f"out='runs/{name}.careb'"):
            careb.run(hamlet, model=ScriptedModel(), max_calls=9, progress=False)
    resumed = careb.run(hamlet, model=model, out="runs/hamlet.careb", progress=False)
    assert resumed.digest == careb.run(hamlet, model=steady, progress=False).digest
    assert len(model.prompts) == len(steady.prompts) - 9


def contents():
    return {path: path.is_file() and sha256(path.read_bytes()).hexdigest() for path in Path().rglob("*")}


def test_an_out_that_holds_something_else_is_untouched(cli):
    cli("run", "hamlet", "--rounds", 1, "--seed", 2, "--out", "other.careb")
    Path("Dr. Li.txt").write_text("my notes\n" * 100)
    Path("empty").touch()
    Path("folder").mkdir()
    Path("cut.careb").write_bytes(Path("other.careb").read_bytes()[:9000])
    with closing(sqlite3.connect("data.db")) as database:
        database.execute("CREATE TABLE mine (x)")
    before = contents()
    causes = dict.fromkeys(["Dr. Li.txt", "empty", "folder", ".", "data.db"], "is not a careb run")
    causes |= {"other.careb": "seed is 2, not 1", "cut.careb": "is damaged"}
    causes |= dict.fromkeys(["empty/a.careb", "x" * 300], "Cannot write")
    for out, cause in causes.items():
        outcome = cli("run", "hamlet", "--rounds", 1, "--out", out)
        assert outcome.code == 2
        assert all(part in outcome.err for part in (out, cause, "another --out")), outcome.err
        assert contents() == before


def test_a_paused_run_survives_a_harmless_edit_and_refuses_another(cli, whole):
    world = """
class Town(type(scenario.world)):
    def instructions(self, society):
        return super().instructions(society) + {!r}

scenario = scenario.replace(world=Town(**scenario.world.settings()))
"""
    Path("society.py").write_text(SOCIETY + world.format(""))
    assert cli(*COMMAND, "--max-calls", 45).code == 3
    Path("society.py").write_text(SOCIETY + world.format("Be rude."))
    refused = cli(*COMMAND)
    assert (refused.code, "behaves differently" in refused.err, len(calls())) == (2, True, 45)
    Path("society.py").write_text("# A remark.\n" + SOCIETY + world.format(""))
    assert cli(*COMMAND).json["digest"] == whole[0]
    assert Counter(calls()) == Counter(whole[1])


@pytest.mark.parametrize("edited", ["file", "helper"])
def test_a_finished_run_is_not_passed_off_as_that_of_edited_code(cli, edited, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def sitting(own, helpers, remark=""):
        Path("habit.py").write_text(remark + POLICY.format(helper="habit_helper", share=own))
        Path("habit_helper.py").write_text(f"SHARE = {helpers}")
        sys.modules.pop("habit_helper", None)
        return cli("run", "habit.py", "--out", "a.careb", "--json")

    digest = sitting(1, 1).json["digest"]
    refused = sitting(50, 1) if edited == "file" else sitting(1, 50)
    assert refused.code == 2
    assert "behaves differently. An's" in refused.err
    assert sitting(1, 1, "# A remark.").json["digest"] == digest


def test_data_bound_into_a_policy_counts_and_is_not_stored(hamlet):
    def scenario(plan, key="sk-0123456789abcdefghij"):
        def policy(ask, mind):
            return {"reason": key[:2], "plan": plan} if ask.answer.__name__ == "Labour" else None

        return hamlet.replace(agents=[careb.Agent("An", policy=policy), careb.Agent("Bo")])

    careb.run(scenario({"A": 9, "B": 1, "C": 1}), out="a.careb", progress=False)
    assert b"0123456789abcdefghij" not in Path("a.careb").read_bytes()
    with pytest.raises(careb.InputError, match="behaves differently"):
        careb.run(scenario({"A": 1, "B": 9, "C": 1}), out="a.careb", progress=False)
