"""Made-up differences whose truth is known, put through the rules of each verdict.

A trial takes a function that draws differences with a given mean, and whether the effect is planted. It says whether
the verdict was given. Every tail points up, so a sample tends to look too low, and each null lies where that misleads.
"""

from functools import partial

import numpy as np
from scipy.stats import norm

from careb.stats import verdicts
from careb.stats.paired import (
    ALPHA,
    Paired,
    added_level,
    alpha_spending,
    amplification,
    bounds,
    interval,
    sign_flip,
)
from careb.stats.verdicts import CLEAR, Criterion, Sample

SPREAD = 0.25
_LOG_MEAN, _LOG_SD = np.exp(0.5), np.sqrt(np.e * (np.e - 1))


def collapsing(rng, n, share, depth):
    """Noise, and a few seeds that lie `depth` times its spread away."""
    noise = rng.normal(size=n) + depth * ((rng.random(n) < share) - share)
    return noise / np.sqrt(1 + depth**2 * share * (1 - share))


def deep_collapse(rng, n):
    """As rare as a verdict on one contrast claims to cover."""
    return collapsing(rng, n, verdicts.set_aside(n), 100)


def without_the_worst(values, seeds, dropped=0):
    """The mean that `lower` claims is below zero, where these values are all the possible seeds. NaN is the worst."""
    kept = len(values) - int(len(values) * verdicts.set_aside(seeds - dropped, dropped))
    return np.nan_to_num(np.sort(values)[:kept], nan=np.inf).mean()


def false_claims(possible, seeds, studies):
    """How often `lower` is claimed falsely, with the `possible` values moved until the claim just fails.

    Where values go missing, it is the claim of a study that lacks none; others are judged by their own claims.
    """
    seen = possible[np.isfinite(possible)]
    edge = without_the_worst(possible, seeds)
    possible = possible - (edge if np.isfinite(edge) else seen.mean() + 5 * seen.std()) + 1e-12
    fails = [without_the_worst(possible, seeds, dropped) >= 0 for dropped in range(1 + seeds // 10)]
    drawn = np.random.default_rng([2026, seeds]).choice(possible, (studies, seeds))

    def is_false(values):
        return verdicts.contrast_verdicts([sample(values)]) == ["lower"] and fails[np.isnan(values).sum()]

    return np.mean([is_false(values) for values in drawn])


def awkward(seeds, size=20_000):
    """By kind, distributions that are built against a study of so many seeds, each as its `size` quantiles."""
    places = (np.arange(size) + 0.5) / size
    noise, rare = np.random.default_rng(0).permutation(norm.ppf(places)), verdicts.set_aside(seeds)
    shares = (rare * 1.01, rare * 1.2, rare * 2)

    def top(share):
        return places > 1 - share

    return {
        "A collapse in 3% of seeds": [noise + depth * top(0.03) for depth in (5, 10, 100)],
        "A collapse just too common to set aside": [noise + depth * top(p) for p in shares for depth in (5, 10**4)],
        "Collapses of two depths": [noise + 10**4 * top(rare * 1.01) + depth * top(rare * 2) for depth in (5, 500)],
        "Pareto tails, with or without a mean": [(1 - places) ** (-1 / shape) for shape in (0.3, 1, 2)],
        "Collapsed runs that give no value": [np.where(top(share), np.nan, noise) for share in shares],
    }


def without_the_top(values, limit):
    return np.where(values > limit, np.nan, values)


# Each has a mean of 0 and a spread of 1, counting what goes missing.
NOISE = {
    "Normal": lambda rng, n: rng.normal(size=n),
    "Exponential": lambda rng, n: rng.exponential(size=n) - 1,
    "Log-normal": lambda rng, n: (rng.lognormal(size=n) - _LOG_MEAN) / _LOG_SD,
    "Rare collapse": lambda rng, n: collapsing(rng, n, 0.03, 5),
    "Top missing": lambda rng, n: without_the_top(rng.normal(size=n), 1.645),
    "Tail missing": lambda rng, n: (without_the_top(rng.lognormal(size=n), np.exp(1.645)) - _LOG_MEAN) / _LOG_SD,
}


def sample(values, level=ALPHA, **more):
    """To save time, its p is worked out only where the cautious interval leaves that something to decide."""
    seen = values[np.isfinite(values)]
    shown, found = Paired(len(seen), len(values) - len(seen)), level and bounds(seen, alpha=level)
    if found and (found.low > 0 or found.high < 0):
        shown = Paired(shown.n, shown.dropped, seen.mean(), *interval(seen), sign_flip(seen))
    return Sample(values, shown, **more)


def is_clear(values, level=ALPHA):
    return verdicts.contrast_verdicts([sample(values, level)], alpha=level)[0] in CLEAR


def higher_or_lower(draw, planted):
    return is_clear(draw(planted * SPREAD))


def among_ten(draw, planted):
    """Any of ten contrasts, or the one that has the effect."""
    found = verdicts.contrast_verdicts([sample(draw(planted * SPREAD * (place == 0))) for place in range(10)])
    return any(verdict in CLEAR for verdict in found[: 1 if planted else None])


def with_looks(draw, planted):
    values = draw(planted * SPREAD)
    looks = [round(len(values) * share) for share in (0.6, 0.8, 1)]
    return any(is_clear(values[:seeds], level) for seeds, level in zip(looks, alpha_spending(looks), strict=True))


def with_additions(draw, planted):
    """The user doubles the seeds, and goes on adding as many, up to four times, until there is a verdict."""
    values = np.empty(0)
    for level in (ALPHA, *map(added_level, range(1, 5))):
        if is_clear(values := np.append(values, draw(planted * SPREAD)), level):
            return True
    return False


def consistent(draw, planted):
    levels = np.array([draw(planted * SPREAD)] * 4) + [draw(0) / 4 for _ in range(4)]
    [overall] = verdicts.contrast_verdicts([sample(levels.mean(axis=0))])
    agree = (np.nansum(levels, axis=1) * np.nansum(levels) > 0).sum()
    return verdicts.consistency_verdict(overall, {"level": (agree, 4)}, {"level": 0.75}).startswith("consistently")


def equivalent(draw, planted):
    return verdicts.contrast_verdicts([sample(draw(0 if planted else SPREAD), 0, margin=SPREAD)]) == ["equivalent"]


def status(values, conditions):
    criterion = Criterion(above=-SPREAD, below=SPREAD)
    return verdicts.condition_status(criterion, sample(values, 0), None, conditions=conditions, max_missing=0.1)


def robust(draw, planted):
    return status(draw(0 if planted else SPREAD), 2) == "preserved"


def broken(draw, planted):
    """Five conditions lie right at the claim's limit, or one lies two spreads beyond it."""
    return any(status(draw(-SPREAD * times), 5) == "broken" for times in ([3] if planted else [1] * 5))


def amplified(draw, planted):
    """The effect is as large against a fixed partner, with whom it hardly varies; or it is a spread smaller there."""
    together = -draw(-1 - planted * SPREAD)
    found = amplification(together, np.ones((len(together), 1)))
    return found.low is not None and found.low > 0


def proposition(values, level, margin):
    tests = [sample(values, level, margin=margin, withheld=verdicts.too_many_missing(values, 0.1))]
    return verdicts.proposition_verdicts([tests])[0]


def supported(draw, planted):
    return proposition(-draw(-planted * SPREAD), ALPHA, 0) == "supported"


def not_supported(draw, planted):
    return proposition(draw(0 if planted else SPREAD), 0, SPREAD) == "not supported"


TRIALS = {
    "`higher` or `lower`": higher_or_lower,
    "Any of ten contrasts": among_ten,
    "With three registered looks": with_looks,
    "With seeds added four times": with_additions,
    "`consistently higher` or `lower`": consistent,
    "`equivalent`": equivalent,
    "`robust`": robust,
    "A claim is broken": broken,
    "Amplification above 0": amplified,
    "`supported`": supported,
    "`not supported`": not_supported,
}


def rate(trial, noise, seeds, planted, studies):
    """`planted` is the size of the effect in spreads, for a trial that looks for a difference."""
    unit = partial(noise, np.random.default_rng([2026, seeds]), seeds)
    return np.mean([trial(lambda mean: mean + SPREAD * unit(), planted) for _ in range(studies)])
