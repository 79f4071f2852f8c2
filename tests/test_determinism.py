import os
import random
import subprocess
import sys
import threading
import time

import careb
from careb.testing import ScriptedModel

PROGRAM = """
import careb
from careb.testing import ScriptedModel
village = careb.load_scenario("village", rounds=3)
bounded = village.set(strangers=4, max_ties=6, max_community=4)
scripted = village.set(rounds=1, model=ScriptedModel())
print(*(careb.run(scenario).digest for scenario in (village, bounded, scripted)))
"""


def test_the_digest_does_not_depend_on_the_hash_seed():
    children = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM], env=os.environ | {"PYTHONHASHSEED": seed}, stdout=subprocess.PIPE
        )
        for seed in ("0", "12345")
    ]
    first, second = (child.communicate()[0].split() for child in children)
    assert first == second and len(set(first)) == 3


def test_the_digest_does_not_depend_on_which_call_finishes_first(hamlet):
    def digest(concurrency):
        slow = ScriptedModel(lambda prompt, answer: time.sleep(random.uniform(0.002, 0.005)))
        return careb.run(hamlet, model=slow, concurrency=concurrency).digest

    assert digest(1) == digest(3) == digest(32)


def test_seeds_differ_and_a_file_equals_memory(hamlet):
    digests = [careb.run(hamlet, seed=seed).digest for seed in (1, 2, 3)]
    assert len(set(digests)) == 3
    assert careb.run(hamlet, seed=2, out="run.careb").digest == digests[1]


def test_a_run_leaves_its_scenario_unchanged(hamlet):
    assert careb.run(hamlet).digest == careb.run(hamlet).digest
    assert not hasattr(hamlet.world, "homes")


def test_calls_that_wait_go_side_by_side_even_after_many_that_did_not(hamlet):
    everyone, late = threading.Barrier(4, timeout=60), hamlet.wording()["frame.round"].format(round=3)

    def script(prompt, answer):
        if late in prompt and set(answer) == {"reason", "plan"}:
            everyone.wait()

    assert careb.run(hamlet, model=ScriptedModel(script), retries=0).status == "complete"
