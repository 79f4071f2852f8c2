"""Sixty agents on a network who sway one another's opinions (--set size=N for more)."""

from careb import Agent, Scenario
from careb.worlds import Influence


def scenario(size: int = 60):
    agents = [Agent(f"P{number}") for number in range(1, size + 1)]
    return Scenario("influence", world=Influence(), agents=agents, rounds=30)
