"""A real scheduler and two worker processes, in a folder that holds none of the user's files."""

import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from careb import Results
from tests.studies import loopback
from tests.studies.conftest import digests

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_figures")]

# The first worker to reach seed 3 names itself and is killed, in the middle of that run.
FATAL = """
import os, signal
def policy(ask, mind):
    if os.environ.get("ON_WORKER") and mind._seed == 3 and mind.round == 2:
        try:
            with open("killed", "x") as note:
                note.write(str(os.getpid()))
        except FileExistsError:
            return None
        os.kill(os.getpid(), signal.SIGKILL)
scenario = scenario.replace(agents=[scenario.agents[0].replace(policy=policy)])
"""


@pytest.fixture(autouse=True)
def confined(monkeypatch, tmp_path):
    loopback.confine(monkeypatch.setattr, tmp_path / "strayed")
    yield
    assert not (tmp_path / "strayed").exists()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, nodes = tmp_path_factory.mktemp("cluster"), []

    def start(*arguments):
        command, environment = [sys.executable, loopback.__file__, *arguments], os.environ | {"ON_WORKER": "1"}
        nodes.append(subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True))
        return nodes[-1]

    try:
        address = start().stdout.readline().strip()
        assert address.startswith("tcp://127.0.0.1:")
        workers = [start(address), start(address)]
        assert all(worker.stdout.readline().startswith("tcp://127.0.0.1:") for worker in workers)
        yield address, workers, folder, lambda: start(address)
    finally:
        for node in nodes:
            node.kill()
            node.communicate()
    assert not (folder / "strayed").exists()


def test_one_budget_holds_across_workers(cli, suite, cluster):
    suite(above="from careb.testing import ScriptedModel\nscenario = scenario.replace(model=ScriptedModel())")
    command = ("ablate", "suite.py", "--scheduler", cluster[0], "--out", "s", "--max-calls")
    assert cli(*command, 3).code == 3 and Results("s").arms()["calls"].sum() == 3
    assert cli(*command, 1).code == 0
    cli("ablate", "suite.py", "--out", "local")
    assert digests(Results("s")) == digests(Results("local"))


COUNTED = """
from careb.testing import ScriptedModel
def script(prompt, answer):
    with open("counted", "a") as counted:
        counted.write(".")
scenario = scenario.replace(model=ScriptedModel(script), rounds=6, memory=6)
"""


def test_arms_share_replies_across_workers_and_a_pause(cli, suite, cluster):
    made = '{"early": scenario.at(3, announce="Rain."), "late": scenario.at(5, announce="Snow."), "unseen": {"a": 1}}'
    suite(f'arms={made}, metrics="score", seeds=1', COUNTED)
    command = ("ablate", "suite.py", "--scheduler", cluster[0], "--out", "s")
    assert (cli(*command, "--max-calls", 3).code, cli(*command).code) == (3, 0)
    assert len((cluster[2] / "counted").read_text()) == Results("s").arms()["calls"].sum() == 6 + 4 + 2


def test_futures_of_a_stored_run_and_their_answers_share_one_budget(cli, dice, cluster, monkeypatch):
    monkeypatch.setattr("careb.studies.cluster.PIECE_BYTES", 1000)  # The parent then takes several requests for more.
    Path("modelled.py").write_text(f"from dice import scenario\n{COUNTED}")
    cli("run", "modelled.py", "--out", "parent.careb")
    Path("suite.py").write_text(
        "from careb import Question, Study\nluck = Question('How lucky are you?', scale=(1, 9))\n"
        "study = Study('parent.careb', at=6, code='modelled.py', arms={'more': {'a': 1}}, "
        "metrics={'luck': luck}, seeds=[2])"
    )
    command = ("ablate", "suite.py", "--scheduler", cluster[0], "--out", "s", "--max-calls")
    assert cli(*command, 1).code == 3 and Results("s").arms()["calls"].sum() == 1
    assert cli(*command, 1).code == 0 and Results("s").arms()["calls"].sum() == 2
    assert cli("replay", "s", "--scenario", "suite.py").code == 0


def test_a_killed_worker_loses_nothing_and_the_digests_are_the_local_ones(cli, suite, cluster):
    address, workers, folder, _ = cluster
    suite('arms={"more": {"a": 1}}, metrics="score", seeds=4', FATAL)
    assert cli("ablate", "suite.py", "--scheduler", address, "--out", "s").code == 0
    [dead] = [worker for worker in workers if worker.poll() is not None]
    assert (folder / "killed").read_text() == str(dead.pid)
    cli("ablate", "suite.py", "--out", "local", "--workers", 1)
    assert digests(Results("s")) == digests(Results("local")) and len(set(digests(Results("s")).values())) == 8
    assert cli("replay", "s", "--scenario", "suite.py").code == 0


# Whichever worker makes the 3rd, the 6th or the 9th call is killed with that call in flight.
DYING = """
import hashlib, os, signal
from careb.testing import ScriptedModel
def script(prompt, answer):
    if os.environ.get("ON_WORKER"):
        with open("paid", "a") as paid:
            paid.write(hashlib.sha256(prompt.encode()).hexdigest() + "\\n")
        if len(open("paid").readlines()) in (3, 6, 9):
            os.kill(os.getpid(), signal.SIGKILL)
scenario = scenario.replace(model=ScriptedModel(script), rounds=8)
"""


def test_a_worker_that_keeps_dying_repeats_only_the_calls_in_flight(cli, suite, cluster):
    address, workers, folder, start_worker = cluster
    suite('arms={"rules": {"model": "rules"}}, metrics="eyes", seeds=1', DYING)
    alive = [worker for worker in workers if worker.poll() is None]
    workers += [start_worker() for _ in range(4 - len(alive))]
    alive = [worker for worker in workers if worker.poll() is None]
    assert cli("ablate", "suite.py", "--scheduler", address, "--out", "s").code == 0
    paid = Counter((folder / "paid").read_text().split())
    assert (sorted(paid.values()), [worker.poll() for worker in alive].count(None)) == ([1] * 5 + [2] * 3, 1)
    assert Results("s").arms()["calls"].tolist() == [8, 0]
    cli("ablate", "suite.py", "--out", "local")
    assert digests(Results("s")) == digests(Results("local"))


def test_a_worker_that_dies_does_not_hold_up_one_that_waits_for_its_reply(cli, suite, cluster):
    address, workers, folder, start_worker = cluster
    slow = DYING.replace('"paid"', '"claimed"').replace("in (3, 6, 9):", "== 2 and not __import__('time').sleep(1):")
    suite('arms={"more": {"a": 1}}, metrics="score", seeds=1', slow.replace("rounds=8", "rounds=3"))
    alive = [worker for worker in workers if worker.poll() is None]
    for worker in [start_worker() for _ in range(2 - len(alive))]:
        assert worker.stdout.readline().startswith("tcp://127.0.0.1:")
    assert cli("ablate", "suite.py", "--scheduler", address, "--out", "s").code == 0
    assert sorted(Counter((folder / "claimed").read_text().split()).values()) == [1, 1, 2]


def test_no_scheduler_is_a_clear_error(cli, suite, monkeypatch):
    monkeypatch.setattr("careb.studies.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused = cli("ablate", suite(), "--out", "s", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert refused.code == 2 and "No Dask scheduler answers" in refused.err and not Path("s").exists()
