import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from careb import Paused, Results, Study
from careb.testing import ScriptedModel
from tests.studies.conftest import digests, go, stamps

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(autouse=True)
def ctrl_c():
    """A shell's background job ignores SIGINT, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.slow
def test_an_unguarded_script_stops_at_ctrl_c_and_the_pool_gives_the_same_digests(cli, suite):
    """Seed 2 waits while `hold` exists, so the interrupt always comes with runs finished and runs to do."""
    hold = (
        "import os, time\n"
        "def policy(ask, mind):\n"
        "    while mind._seed == 2 and os.path.exists('hold'):\n"
        "        open(f'held-{os.getpid()}', 'w').close()\n"
        "        time.sleep(0.05)\n"
        "scenario = scenario.replace(agents=[scenario.agents[0].replace(policy=policy)])"
    )
    suite('arms={"more": {"a": 1}}, metrics="score", seeds=3', hold)
    Path("script.py").write_text(Path("suite.py").read_text() + "study.run('s', workers=2)\n")
    Path("hold").touch()
    script = subprocess.Popen([sys.executable, "script.py"], stderr=subprocess.PIPE, text=True)
    try:
        while script.poll() is None and len(list(Path().glob("held-*"))) < 2:
            time.sleep(0.05)
        script.send_signal(signal.SIGINT)
        assert "Paused: Interrupted." in script.communicate(timeout=60)[1]
    finally:
        Path("hold").unlink()
        script.kill()
    assert Results("s").arms()["runs"].tolist() == [1, 1]
    assert cli("ablate", "suite.py", "--out", "s", "--workers", 1).code == 0
    cli("ablate", "suite.py", "--out", "alone", "--workers", 1)
    assert digests(Results("s")) == digests(Results("alone"))


@pytest.mark.slow
def test_a_dead_worker_loses_no_run_and_processes_give_the_same_digests(cli, suite):
    """The suite's world comes from the file beside it, which a worker cannot import."""
    shocks = "arms.sweep(lambda size: scenario.at(2, a=size), size=[1, 2])"
    suite(f'arms={{"more": {{"dies": {str(Path("died").resolve())!r}}}}} | {shocks}, metrics="score", seeds=1')
    assert cli("ablate", "suite.py", "--out", "s", "--workers", 2).code == 0 and Path("died").exists()
    cli("ablate", "suite.py", "--out", "alone", "--workers", 1)
    assert digests(Results("s")) == digests(Results("alone"))


def test_ctrl_c_keeps_the_replies_in_flight(dice):
    def interrupt(prompt, answer):
        if len(model.prompts) == 3:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)

    model = ScriptedModel(interrupt)
    study = Study(dice.replace(model=model), arms={"same": {"resample": 1}}, metrics="score", seeds=2)
    with pytest.raises(Paused, match="Interrupted") as paused:
        go(study)
    assert paused.value.partial.status == "paused" and len(stamps()) == 2
    assert go(study).status == "complete" and len(model.prompts) == 8
