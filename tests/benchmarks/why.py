"""How often `why` is right, and how long it takes on rules. Run: python -m tests.benchmarks.why [TRIALS]"""

import sys
import time
from functools import partial

import careb
from tests.asking.council import council, named, obeying, swayed


def findings(model, trials, samples=None):
    runs = (careb.run(council(), model=model(seed=seed), progress=False) for seed in range(trials))
    return [named(run.why("Zed", 2, samples=samples, concurrency=1, progress=False)) for run in runs]


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 100
    for label, model, samples in [
        ("Obeys one speaker, noise 0.2", partial(obeying, "take the road east", noise=0.2), None),
        ("Obeys one speaker, noise 0.4", partial(obeying, "take the road east", noise=0.4), None),
        ("Acts two times in five, and never without one speaker", swayed, None),
        ("The same with 24 samples", swayed, 24),
    ]:
        found = findings(model, trials, samples)
        right, others = (
            sum(("agent", "Cleo") in one for one in found),
            sum(bool(set(one) - {("agent", "Cleo")}) for one in found),
        )
        print(f"{label}: named in {right} of {trials}, and another in {others}")
    false = sum(map(bool, findings(partial(obeying, "never"), 2 * trials)))
    print(f"Ignores its prompt: a cause is named in {false} of {2 * trials}")
    village = careb.run("village", progress=False)
    replay = seconds(lambda: village.replay(progress=False))  # First, or it would confirm the explanation too.
    why = seconds(lambda: village.why("An", village.rounds, progress=False))
    print(f"On rules, why takes {why / replay:.2f} of a replay's time")
