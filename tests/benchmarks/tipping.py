"""The committed share that tips half of the naming game's runs, by size. docs/worlds.md has the figures.

python -m tests.benchmarks.tipping
"""

from statistics import mean

import careb
from tests.naming_theory import mean_field_threshold

ROUNDS = 200
STAIRCASES = ((25, 1, 30), (100, 1, 24), (400, 2, 12), (1000, 4, 8))  # Agents, committed agents a step, and runs


def tips(size, committed, seed):
    game = careb.load_scenario("naming-game", size=size, committed=committed / size, protocol="spoken", rounds=ROUNDS)
    return careb.run(game, seed=seed, progress=False).metric("tipped") == 1


def staircase(size, committed, step, runs):
    """A step down after a run that tips, and up after one that does not. Runs count from the first change of way."""
    tried, seed = [], 0
    while len(tried) < runs:
        seed += 1
        tipped = tips(size, committed, seed)
        if len(tried) == 1 and tried[0][1] == tipped:
            tried.clear()
        tried.append((committed, tipped))
        committed += -step if tipped else step
    return [count / size for count, _ in tried]


if __name__ == "__main__":
    share = 0.04  # Each size starts where the one before ended, and none at the known figure.
    for size, step, runs in STAIRCASES:
        shares = staircase(size, round(share * size), step, runs)
        share = mean(shares)
        print(f"{size} agents: {share:.1%}; {runs} runs from {min(shares):.1%} to {max(shares):.1%}", flush=True)
    print(f"mean field: {mean_field_threshold(ROUNDS):.2%}, and {mean_field_threshold(20_000):.2%} in 20,000 rounds")
