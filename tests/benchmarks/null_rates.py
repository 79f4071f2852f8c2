"""How often each permutation null gives p <= 0.05 on made-up societies: python -m tests.benchmarks.null_rates"""

import numpy as np

from tests.networks.societies import NOISE, p_values, society

SEEDS = 100

if __name__ == "__main__":
    for kind in (*NOISE, "shared shocks", "homophily", "p1", "p2", "p3", "p4"):
        rates = np.mean([p_values(society(kind, seed), seed) <= 0.05 for seed in range(SEEDS)], axis=0)
        print(f"{kind:24}", *(f"P{i} {rate:4.0%} " for i, rate in enumerate(rates, 1)), flush=True)
