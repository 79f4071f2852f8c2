"""Four players fill a common fund for ten rounds, and may punish one another (--set punish_impact=0 for none)."""

from careb import Agent, Scenario
from careb.worlds import PublicGoods

scenario = Scenario(
    "public-goods",
    world=PublicGoods(),
    agents=[Agent(f"P{number}") for number in range(1, 5)],  # Setting group_size or groups makes more of them.
    rounds=10,
    max_events=500,  # Three rounds of a group of 20, so that nobody overlooks a move.
)
