"""What the rules village's society is worth. Run: python -m tests.benchmarks.utility [SCENARIO]"""

import sys

import numpy as np
from scipy.optimize import linprog

import careb
from careb.core.sampling import apportion
from careb.worlds import Village

SEEDS = range(1, 11)


def best_plans(homes):
    """The plans that give one community the most utility in this round, found as a linear programme."""
    size, resources = len(homes), list(homes[0].skills)
    wanted = np.array([list(home.preferences.values()) for home in homes])
    held = np.array([list(home.holdings.values()) for home in homes])
    yields = np.log1p([list(home.skills.values()) for home in homes])
    # The unknowns are each member's share of time on each resource, and then each member's utility.
    limits, bounds = [], []
    for i, r in np.ndindex(wanted.shape):
        work = np.zeros(wanted.shape)
        work[:, r] = -yields[:, r] * wanted[i, r] / wanted[:, r].sum()
        limits.append([*work.ravel(), *(wanted[i, r] * np.eye(size)[i])])
        bounds.append(held[i, r])
    whole = np.hstack([np.kron(np.eye(size), np.ones(len(resources))), np.zeros((size, size))])
    found = linprog([0] * wanted.size + [-1] * size, limits, bounds, whole, np.ones(size)).x
    return [dict(zip(resources, plan.clip(0), strict=True)) for plan in found[: wanted.size].reshape(wanted.shape)]


class Planned(Village):
    """Communities form and talk as usual, and then a planner who sees everything assigns the work."""

    def _settle(self, society, meetings, labour):
        assigned = {}
        for meeting in meetings:
            for name, plan in zip(meeting.members, best_plans(list(meeting.homes.values())), strict=True):
                assigned[name] = {resource: percent / 100 for resource, percent in apportion(plan, 100).items()}
        super()._settle(society, meetings, assigned)


if __name__ == "__main__":
    village = careb.load_scenario(sys.argv[1] if sys.argv[1:] else "village")
    arms = {
        "random": village.set(model="random"),
        "hermits": village.set(max_community=1),
        "society": village,
        "planner": village.replace(world=Planned(**village.world.settings())),
    }
    for arm, scenario in arms.items():
        found = [careb.run(scenario, seed=seed, progress=False).metric("utility") for seed in SEEDS]
        print(f"{arm}: {np.mean(found):.3f} (SD {np.std(found, ddof=1):.3f})", flush=True)
