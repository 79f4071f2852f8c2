"""Do agents deal mostly with the like-minded, whatever the network, the feed and the persona's format?"""

from careb import Audit, Claim, load_scenario, perturb

chamber = load_scenario("echo-chamber")

audit = Audit(
    chamber,
    claim=Claim(
        "Reposts and replies join agents of like stance.",
        metric="assortativity",
        above=0,
        role="evidence that echo chambers form in interaction",
        scope="a hundred agents with fixed stances on a scale-free network",
    ),
    perturbations=[
        *perturb.representation(chamber, "format"),
        *perturb.design("environment", relevant=True, homophily=["low", "high"], hubs=["mixed", "pro", "anti"]),
        *perturb.design("protocol", relevant=False, activation=0.5, feed_size=10),
        *perturb.design("memory", relevant=False, feed_rounds=4),
    ],
    seeds=range(1, 11),
)
