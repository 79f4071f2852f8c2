"""Made-up studies whose truth is known, with the awkward kinds of noise that fool a careless test.

Each trial takes a kind, a generator and whether the effect is planted, and says whether the verdict was given.
"""

import numpy as np
import pandas as pd

from careb.metrics import Evidence, Proposition
from careb.stats.paired import amplification
from careb.studies.folder import Manifest, Outcome
from careb.studies.inference import Inference, judge_propositions, take_looks

KINDS = ("normal", "skewed", "nearly constant", "correlated", "partly missing")
SEEDS, LEVELS, MARGIN = 20, list("wxyz"), 0.25


def differences(kind, rng, mean):
    """An arm's departures from the baseline, a row for each seed, with this mean and a spread of about 1/4."""
    shape = (SEEDS, len(LEVELS) if kind == "correlated" else 1)
    if kind == "nearly constant":  # Nearly every seed is unmoved, and a few move all the way.
        return (rng.random(shape) < abs(mean)) * np.sign(mean) * 1.0
    if kind == "skewed":
        return mean + (rng.exponential(size=shape) - 1) / 4
    drawn = mean + rng.normal(0, 0.25, (SEEDS, 1)) + (rng.normal(0, 0.05, shape) if kind == "correlated" else 0)
    if kind == "partly missing":  # The largest values go missing, as when an event never comes.
        drawn[(drawn > mean + 0.25) & (rng.random(shape) < rng.random())] = np.nan
    return drawn


def alike(kind, rng):
    """The difference between two arms that are the same but for noise."""
    if kind == "partly missing":
        return differences(kind, rng, 0)
    rare = 0.1 * (kind == "nearly constant")
    return (differences(kind, rng, rare) - differences(kind, rng, rare)) / (1 if rare else np.sqrt(2))


def study(arms, baseline=0.0, **registered):
    """The manifest and outcomes of a study whose arms have these values: by seed, and then by level."""
    arms = {name: np.reshape(values, (len(values), -1)).astype(float) for name, values in arms.items()}
    seeds, width = next(iter(arms.values())).shape
    manifest = Manifest(
        careb="",
        arms={name: {} for name in ("baseline", *arms)},
        blocks={"level": LEVELS} if width > 1 else {},
        seeds=list(range(seeds)),
        metrics=["x"],
        contrasts={name: {name: 1, "baseline": -1} for name in arms},
        propositions=False,
        max_failure_rate=0.1,
        **registered,
    )
    outcomes = {}
    for key in manifest.runs():
        level = LEVELS.index(key.block[0]) if key.block else 0
        value = baseline if key.arm == "baseline" else arms[key.arm][key.seed, level]
        outcomes[key] = Outcome(status="complete", metrics={"x": None if np.isnan(value) else value})
    return manifest, outcomes


def contrasts(arms, **registered):
    return Inference(*study(arms, **registered)).primary_contrasts()


def moved(kind, rng, planted):
    return differences(kind, rng, 0.5 if kind == "nearly constant" else MARGIN) if planted else alike(kind, rng)


def higher_or_lower(kind, rng, planted):
    [row] = contrasts({"arm": moved(kind, rng, planted)})
    return row.verdict in ("higher", "lower")


def with_looks(kind, rng, planted):
    values = moved(kind, rng, planted) + planted * MARGIN / 2  # Each look is held to a small part of the error rate.
    [row] = take_looks(*study({"arm": values}, looks=[8, 11, 14, 17, 20])).contrasts
    return row.verdict in ("higher", "lower")


def consistent(kind, rng, planted):
    values = moved(kind, rng, planted)
    if values.shape[1] == 1:
        values = np.hstack([moved(kind, rng, planted) for _ in LEVELS])
    found = Inference(*study({"arm": values}, consistency={"level": 0.75}))
    [row] = found.consistency(found.primary_contrasts())
    return row.verdict.startswith("consistently")


def equivalent(kind, rng, planted):
    values = differences(kind, rng, 0 if planted else MARGIN)
    return contrasts({"arm": values}, margins={"x": MARGIN})[0].verdict == "equivalent"


def card(arms, baseline=0.0, relevant=(), **criterion):
    """The Audit Card of a claim under one perturbation for each arm."""
    conditions = {name: {"weights": {name: 1}, "dimension": "format", "relevant": name in relevant} for name in arms}
    claim = {"text": "", "role": "", "scope": "", "treatment": None, "above": None, "below": None, "tolerance": None}
    claim |= criterion | {"conditions": {"baseline": {"weights": {"baseline": 1}}} | conditions}
    return Inference(*study(arms, baseline, claim=claim)).card


def audit(arms, **criterion):
    return card(arms, **criterion).verdict


def by_seed(kind, rng, mean):
    """An audit has no blocks."""
    return differences(kind, rng, mean)[:, :1]


def robust(kind, rng, planted):
    return audit({"arm": by_seed(kind, rng, 0 if planted else MARGIN)}, tolerance=MARGIN) == "robust"


def broken(kind, rng, planted):
    """Five perturbations each move the result just as far as the claim allows, or one moves it much further."""
    side = -1 if kind in ("skewed", "partly missing") else 1  # Where that noise misleads.
    means = [MARGIN * (3 if planted else 1), *[MARGIN] * 4]
    arms = {f"arm {place}": by_seed(kind, rng, side * mean) for place, mean in enumerate(means)}
    return audit(arms, tolerance=MARGIN) == "implementation-sensitive"


def proposition(kind, rng, mean, direction):
    found = Inference(*study({"arm": differences(kind, rng, mean)}))
    excess = found.differences({"arm": 1}, "x")
    claim = Proposition(
        "P", evidence=[Evidence("x", "x", direction=direction, margin=MARGIN / 2 if direction < 0 else MARGIN)]
    )
    incomplete = ["x"] * found.is_too_incomplete({"arm": 1}, "x")
    return judge_propositions([claim], "arm", pd.DataFrame({"x": excess}), False, incomplete)[0].verdict


def supported(kind, rng, planted):
    sign = 1 if kind == "nearly constant" else -1  # A missing or unseen tail makes a mean look lower.
    return proposition(kind, rng, sign * planted * (0.5 if sign > 0 else MARGIN), sign) == "supported"


def not_supported(kind, rng, planted):
    return proposition(kind, rng, 0 if planted else MARGIN, 1) == "not supported"


def amplified(kind, rng, planted):
    """Nothing moves against fixed partners, and hardly varies. Among the agents there is noise, or an effect."""
    found = amplification(moved(kind, rng, planted)[:, 0], rng.normal(0, 1e-3, (SEEDS, 4)))
    return found.low is not None and found.low > 0


TRIALS = {
    "`higher` or `lower`": higher_or_lower,
    "The same, with five looks": with_looks,
    "`consistently higher` or `lower`": consistent,
    "`equivalent`": equivalent,
    "`robust`": robust,
    "`implementation-sensitive`, `scope-limited`, `not-supported`": broken,
    "Amplification above 0": amplified,
    "A proposition is `supported`": supported,
    "A proposition is `not supported`": not_supported,
}


def rate(trial, kind, planted, trials):
    return np.mean([trial(kind, np.random.default_rng(seed), planted) for seed in range(trials)])
