"""Two players, ten rounds of the Prisoner's Dilemma (--set opponent=tit-for-tat for a fixed partner)."""

from careb import Agent, Scenario
from careb.worlds import Dilemma

persona = {
    "occupation": "running a small wholesale business",
    "temperament": "calm and practical",
    "aim": "to finish with a good score",
    "habit": "to watch what others do before judging them",
}

scenario = Scenario(
    "dilemma",
    world=Dilemma(),
    agents=[Agent(name, persona=persona) for name in ("Robin", "Sasha")],
    rounds=10,
    memory=50,  # The whole game, even with --set rounds=50.
).with_default_sampling(temperature=0.3, top_p=0.95)
