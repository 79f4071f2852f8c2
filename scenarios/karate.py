"""The 34 members of Zachary's karate club, whose friendships are the starting ties."""

import networkx as nx

from careb import Agent, Scenario
from careb.worlds import Village

club = nx.karate_club_graph()
names = {member: f"M{member + 1}" for member in club}


def closeness(friendship):
    """Zachary counted the settings that two members shared; more than three makes them core partners."""
    return 5 if friendship["weight"] > 3 else 4


agents = [
    Agent(
        names[member],
        group=club.nodes[member]["club"],
        ties={names[friend]: closeness(friendship) for friend, friendship in club[member].items()},
    )
    for member in club
]
# The two factions formed later, so they are labels to measure by and the members are not told of them.
scenario = Scenario("karate", world=Village(strangers=len(club)), agents=agents, rounds=30, kinship=False)
