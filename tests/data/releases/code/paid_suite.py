"""A study and an audit on the recorded model."""

from recorded import model

from careb import Audit, Claim, Study, load_scenario, perturb

dilemma = load_scenario("dilemma", rounds=3, max_events=3).replace(model=model())
study = Study(dilemma, arms={"moralised": {"framing": "moralised"}}, metrics=["cooperation"], seeds=2)
audit = Audit(
    dilemma,
    claim=Claim("Most moves cooperate.", metric="cooperation", above=0.5),
    perturbations=perturb.representation(dilemma, "framing"),
    seeds=2,
)
