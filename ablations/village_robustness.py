"""Do kin get more than their share of proposals, however the village is presented and arranged?"""

from careb import Audit, Claim, Perturbation, load_scenario, perturb

village = load_scenario("village")

audit = Audit(
    village,
    claim=Claim(
        "Within a community, agents make proposals to their kin more often than to others.",
        metric="p3_kin",
        above=0,
        role="the mechanism behind cooperation that decays with distance",
        scope="small villages with two families",
    ),
    perturbations=[
        *perturb.representation(village),
        *perturb.design("protocol", relevant=False, shuffle_speakers=False, simultaneous_proposals=False),
        *perturb.design("memory", relevant=False, memory=0),
        *perturb.design("agents", relevant=True, kin_floor=1),
        *perturb.design("environment", relevant=True, edge_noise=0.6),
        Perturbation("no identity", "cognition", lambda scenario: scenario.without("identity"), relevant=True),
        Perturbation("nine agents", "population", {"agents": village.agents[::2]}, relevant=True),
    ],
    seeds=range(1, 11),
)
