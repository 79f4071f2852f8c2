"""Does the economy matter? Symmetric skills against complementary ones."""

from careb import Study, load_scenario

study = Study(
    load_scenario("village"),
    baseline="symmetric",
    arms={"complementary": load_scenario("village-complementary")},
    metrics=["lock_in", "specialisation", "share_across_families", "closeness_gap", "authority", "utility"],
    seeds=range(1, 21),
)
