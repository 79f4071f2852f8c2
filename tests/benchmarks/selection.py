"""False verdicts where replies or runs fail for their value, and the power that remains.

Run: python -m tests.benchmarks.selection
"""

import numpy as np

from careb.studies.folder import Key, Outcome, StepTally
from careb.studies.inference import Inference
from tests.studies.samples import study

SEEDS, REPLIES, STUDIES = 20, 100, 200
EFFECT = 0.5
"""In standard deviations of one reply. It is also the margin."""
KINDS = {
    "yes or no": lambda rng, mean: (rng.random(REPLIES) < 0.5 + mean / 2) * 1.0,
    "normal": lambda rng, mean: 20 * (rng.normal(size=REPLIES) + mean),
    "skewed": lambda rng, mean: rng.exponential(size=REPLIES) + mean,
}
DEVIATIONS = {"yes or no": 0.5, "normal": 20, "skewed": 1}


def verdict(kind, rng, effect, replies=0.0, runs=0, margin=False, counted=True):
    """Of a study whose metric is a run's mean reply, and in one arm of which the highest values fail.

    That share of the `replies` is asked for again, and so many `runs` are stuck. Unless `counted`, nobody is told.
    """
    draw = KINDS[kind]
    base, told = (np.array([draw(rng, mean) for _ in range(SEEDS)]) for mean in (0, effect))
    ranks = (told + rng.random(told.shape) * 1e-9).ravel().argsort().argsort().reshape(told.shape)
    failed = ranks >= round(told.size * (1 - replies))
    told[failed] = rng.choice(told[~failed] if kind != "yes or no" else [0.0], failed.sum())
    values = told.mean(axis=1)
    manifest, outcomes = study({"arm": values}, margins={"x": EFFECT * DEVIATIONS[kind]} if margin else {})
    for seed in range(SEEDS):
        again = int(failed[seed].sum()) * counted
        outcomes[Key("baseline", (), seed)].metrics["x"] = base[seed].mean()
        outcomes[Key("arm", (), seed)].steps = [
            StepTally(step="x", questions=REPLIES, asked_again=again, affected=again)
        ]
    stuck = set(np.argsort(-values)[:runs])
    outcomes |= {Key("arm", (), seed): Outcome(status="paused", stuck=True) for seed in stuck}
    outcomes = {key: outcome for key, outcome in outcomes.items() if counted or key.seed not in stuck}
    return Inference(manifest, outcomes).primary_contrasts()[0].verdict


def rate(wanted, kind, studies, **design):
    return np.mean([verdict(kind, np.random.default_rng(seed), **design) in wanted for seed in range(studies)])


def cells(kind, **failures):
    """For a direction and for equivalence: the false verdicts, those if failures went uncounted, and the power."""
    for wanted, null, planted in ((("higher", "lower"), 0, EFFECT), (("equivalent",), EFFECT, 0)):
        design = failures | {"margin": bool(null)}
        false = rate(wanted, kind, STUDIES, effect=null, **design)
        uncounted = rate(wanted, kind, STUDIES // 4, effect=null, counted=False, **design)
        power = rate(wanted, kind, STUDIES // 4, effect=planted, **design)
        yield f"{false:.0%} | {uncounted:.0%} | {power:.0%}"


if __name__ == "__main__":
    for kind in KINDS:
        for share in (0.02, 0.05, 0.1, 0.25):
            print(f"| {share:.0%} of replies | {kind} | {' | '.join(cells(kind, replies=share))} |", flush=True)
    for stuck in (1, 2, 8):
        print(f"| {stuck} of {SEEDS} runs | normal | {' | '.join(cells('normal', runs=stuck))} |", flush=True)
