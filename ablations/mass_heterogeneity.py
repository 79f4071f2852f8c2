"""MASS heterogeneity: uniform against mixed susceptibility of the same mean, and amplifiers at hubs or at random."""

from careb import Study, load_scenario

study = Study(
    load_scenario("influence", graph="scale-free"),
    baseline="uniform",
    arms={
        "mixed": {"mix": 0.45},
        "amplifiers at random": {"amplifiers": 6},
        "amplifiers at hubs": {"amplifiers": 6, "placement": "hubs"},
    },
    contrasts=[
        ("mixed", "uniform"),
        ("amplifiers at random", "uniform"),
        ("amplifiers at hubs", "amplifiers at random"),
    ],
    metrics=["extremity", "final_spread"],
)
