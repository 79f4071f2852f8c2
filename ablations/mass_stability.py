"""MASS stability: how far opinions drift, and whether they converge, by starting state and kind of influence."""

from careb import Study, arms, load_scenario

society = load_scenario("influence", rounds=40)

study = Study(
    society,
    baseline="uniform, DeGroot",
    arms={
        "polarised start": {"start": "polarised"},
        "moderate start": {"start": "moderate"},
        "Friedkin-Johnsen": {"update": "friedkin-johnsen"},
        "bounded confidence": {"update": "bounded-confidence"},
    }
    | arms.controls(society, "random"),
    metrics=["drift", "final_spread"],
)
