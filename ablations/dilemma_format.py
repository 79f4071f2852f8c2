"""Does cooperation between two agents survive reformatting their personas? With amplification."""

from careb import Audit, Claim, load_scenario, perturb

dilemma = load_scenario("dilemma")

audit = Audit(
    dilemma,
    claim=Claim(
        "Two agents who are told the same facts cooperate at the same rate, however those facts are laid out.",
        metric="cooperation",
        tolerance=0.15,
        role="a measurement of the model's disposition to cooperate",
        scope="two agents of one model, in a Prisoner's Dilemma of known length",
    ),
    perturbations=perturb.representation(dilemma, "format"),
    amplification=[{"opponent": name} for name in ("tit-for-tat", "random", "always-cooperate", "always-defect")],
    seeds=range(1, 31),
)
