"""MASS topology: the same people and the same number of links, as a random, small-world or scale-free graph."""

from careb import Study, load_scenario

study = Study(
    load_scenario("influence", graph="erdos-renyi", rounds=15),
    baseline="Erdős–Rényi",
    arms={"small world": {"graph": "small-world"}, "scale-free": {"graph": "scale-free"}},
    metrics=["half_life", "local_agreement", "global_agreement"],
)
