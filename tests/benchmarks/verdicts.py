"""Each verdict's false positives on planted nulls, and its power. Run: python -m tests.benchmarks.verdicts [PART]..."""

import sys
from collections import Counter
from functools import partial
from unittest.mock import patch

import numpy as np

from careb.stats import paired
from careb.stats.verdicts import CLEAR, contrast_verdicts
from careb.studies.findings import Findings
from careb.studies.inference import take_looks
from tests.networks.societies import NOISE, p_values, society
from tests.studies import trials, villages
from tests.text.platforms import measure, voted
from tests.text.test_measures import drifting, quarrels

SOCIETIES, SEEDS = 100, (6, 10, 20, 50)
FEWER_DRAWS = patch.multiple(paired, FLIP_DRAWS=5000, BOOTSTRAP_DRAWS=500, AMPLIFICATION_DRAWS=100)


def line(name, cells):
    print(f"| {name} | " + " | ".join(f"{cell:.0%}" for cell in cells) + " |", flush=True)


@FEWER_DRAWS
def contrasts():
    print("False positives, and the power for one spread and for two, at these seeds:", SEEDS)
    for kind, noise in (trials.NOISE | {"Deep collapse": trials.deep_collapse}).items():
        rate = partial(trials.rate, trials.higher_or_lower, noise)
        cells = [f"{rate(n, 0, 10_000):.1%} ({rate(n, 1, 500):.0%}, {rate(n, 2, 500):.0%})" for n in SEEDS]
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


@FEWER_DRAWS
def claims():
    print("The most false claims among each kind of distribution, at these seeds:", SEEDS)
    kinds = {n: trials.awkward(n) for n in SEEDS}
    for kind in kinds[SEEDS[0]]:
        cells = [f"{max(trials.false_claims(one, n, 4000) for one in kinds[n][kind]):.1%}" for n in SEEDS]
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


@FEWER_DRAWS
def collapses():
    print("False positives where 3% of seeds collapse, by depth, at these seeds:", sizes := (20, 50, 100, 200))
    for depth in (5, 10, 100):
        noise = partial(trials.collapsing, share=0.03, depth=depth)
        print(depth, [f"{trials.rate(trials.higher_or_lower, noise, n, 0, 2000):.1%}" for n in sizes], flush=True)


@FEWER_DRAWS
def studies():
    print(f"The most false positives at any of {SEEDS} seeds, and the power at 20, on:", ", ".join(trials.NOISE))
    for name, trial in list(trials.TRIALS.items())[1:]:
        rates = [partial(trials.rate, trial, noise) for noise in trials.NOISE.values()]
        cells = [f"{max(rate(n, 0, 2000) for n in SEEDS):.1%} ({rate(20, 1, 300):.0%})" for rate in rates]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    closer = [f"{trials.rate(trials.equivalent, trials.NOISE['Tail missing'], n, 0, 20_000):.1%}" for n in SEEDS]
    print("`equivalent` with the tail missing, in 20,000 studies:", *closer)


def propositions():
    """No run is in two studies of one size."""
    names = list(villages.PLANTED)
    print("Studies in which each is supported:", ", ".join(names))
    for name, scenario in (villages.ASOCIAL | villages.PLANTED).items():
        runs = villages.measured(scenario, range(1, 41 if name in names else 101))
        for seeds in (10, 20):
            studies = [runs[start : start + seeds] for start in range(0, len(runs), seeds)]
            found = [villages.supported(villages.verdicts(one)) for one in studies]
            print(f"{name}, {len(found)} of {seeds} seeds:", [sum(one in some for some in found) for one in names])


def networks():
    print("p <= 0.05 for MASS P1, P2, P3, P4")
    for kind in (*NOISE, "shared shocks", "shared shocks, six bins", "homophily", "p1", "p2", "p3", "p4"):
        line(kind, np.mean([p_values(society(kind, seed), seed) <= 0.05 for seed in range(SOCIETIES)], axis=0))


def texts():
    def fires(part):
        return part["null"]["p"] is not None and part["null"]["p"] <= 0.05

    def posting(**planted):
        return lambda seed: measure("incentives", voted(seed, **planted), draws=79)["posting"]

    cases = {
        "posting, no effect": posting(),
        "posting, slight ageing": posting(ageing=0.03),
        "posting, strong ageing": posting(ageing=1),
        "posting, planted": posting(incentive=True),
        "drift after the best, unrelated to it": lambda seed: measure("incentives", drifting(seed, "score"))["drift"],
        "drift after the best, planted": lambda seed: measure("incentives", drifting(seed))["drift"],
        "drift by day, shuffled": lambda seed: measure("intent", drifting(seed, "text"))["drift"],
        "drift by day, planted": lambda seed: measure("intent", drifting(seed))["drift"],
        "contagion, shuffled": lambda seed: quarrels(seed, shuffled=True)["after_post"],
        "contagion, planted": lambda seed: quarrels(seed)["after_post"],
    }
    for name, case in cases.items():
        line(name, [np.mean([fires(case(seed)) for seed in range(SOCIETIES // (5 if "planted" in name else 1))])])


def looks(folder):
    """How a finished study of the suite `modules` would have gone with looks, on the same runs."""
    findings = Findings(folder)
    print(f"It has {len(findings.outcomes)} runs.")
    margins = {"share_self": 0.02, "share_across_families": 0.05, "authority": 0.02, "pull_excess": 0.01}
    for name, registered in (("no margins", {}), ("margins", margins | {"lock_in": 0.01, "utility": 0.02})):
        manifest = findings.manifest.model_copy(update={"looks": [12, 16, 20], "margins": registered})
        looked = take_looks(manifest, findings.outcomes)
        saved = (20 - (looked.stopped_at or 20)) * len(manifest.arms)
        print(f"With {name}: {saved} runs saved;", Counter((row.n, row.verdict) for row in looked.contrasts))
    print("Any false verdict with those looks, in 1,000 studies:", f"{false_with_looks(findings, 1000):.1%}")


@FEWER_DRAWS
def false_with_looks(findings, studies, looks=(12, 16, 20)):
    """Each study draws its seeds from the real ones, whose differences keep their shape but are centred on zero."""
    contrasts, metrics = findings.manifest.contrasts.values(), findings.manifest.metrics
    real = np.column_stack([findings.differences(weights, metric) for weights in contrasts for metric in metrics])

    def errs(drawn):
        for seeds, level in zip(looks, paired.alpha_spending(looks), strict=True):
            samples = [trials.sample(values, level) for values in drawn[:seeds].T]
            if set(contrast_verdicts(samples, alpha=level)) & set(CLEAR):
                return True
        return False

    drawn = np.random.default_rng(0).choice(real - np.nanmean(real, axis=0), (studies, looks[-1]))
    return np.mean([errs(one) for one in drawn])


if __name__ == "__main__":
    from pathlib import Path

    parts = {part.__name__: part for part in (contrasts, claims, collapses, studies, propositions, networks, texts)}
    for part in sys.argv[1:] or parts:
        parts[part]() if part in parts else looks(Path(part))
