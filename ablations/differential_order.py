"""The five propositions and the Atlas paradox, each against its null, with random and no-kin controls."""

from careb import Study, arms, load_scenario

village = load_scenario("village")

study = Study(
    village,
    baseline="symmetric",
    arms={"complementary": load_scenario("village-complementary")} | arms.controls(village, "random", "no-kin"),
    metrics=["specialisation", "share_within_family", "pull"],
    propositions=True,
    seeds=range(1, 21),
)
