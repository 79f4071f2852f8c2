"""Made-up studies whose runs have given values."""

import numpy as np

from careb.studies.folder import Manifest, Outcome
from careb.studies.inference import Inference

LEVELS = list("wxyz")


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


def claim(arms, relevant=(), **criterion):
    """What an audit registers, with one perturbation for each arm."""
    conditions = {name: {"weights": {name: 1}, "dimension": "format", "relevant": name in relevant} for name in arms}
    stated = {"text": "", "role": "", "scope": "", "treatment": None, "above": None, "below": None, "tolerance": None}
    return stated | criterion | {"conditions": {"baseline": {"weights": {"baseline": 1}}} | conditions}


def card(arms, baseline=0.0, relevant=(), **criterion):
    return Inference(*study(arms, baseline, claim=claim(arms, relevant, **criterion))).card


def audit(arms, **criterion):
    return card(arms, **criterion).verdict
