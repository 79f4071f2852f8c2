"""MASS perturbation: biased agents, or one nudged hub, enter a settled society in round 15."""

from careb import Study, load_scenario

# Anchored opinions have settled by then, and have somewhere to return to.
society = load_scenario("influence", graph="scale-free", update="friedkin-johnsen", susceptibility=0.7, shock_round=15)

study = Study(
    society,
    baseline="no shock",
    arms={
        "three biased agents": {"biased": 3, "shock_rounds": 5},
        "one hub nudged": {"nudge": 0.5},
    },
    metrics=["shift", "cascade_size", "recovery_time"],
)
