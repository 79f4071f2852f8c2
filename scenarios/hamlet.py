"""Four agents for five rounds: a cheap first try with a language model."""

from careb import Agent, Scenario
from careb.worlds import Village

agents = [Agent(name, group="Li") for name in ("An", "Bo", "Chen")] + [Agent("Dana")]
# At the village's odds of meeting, so few would often sit alone, with nothing to say.
scenario = Scenario("hamlet", world=Village(edge_slope=0.4), agents=agents, rounds=5)
