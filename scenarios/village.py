"""The CAREB village: two families and six unaligned agents, all equally skilled."""

from careb import Agent, Scenario
from careb.worlds import Village

GROUPS = {
    "F1": ("An", "Bo", "Chen", "Dara", "Eli", "Fay"),
    "F2": ("Gil", "Hana", "Ivo", "Jun", "Kai", "Lena"),
    None: ("Mira", "Noor", "Omar", "Pia", "Quin", "Rui"),
}

agents = [Agent(name, group=group) for group, names in GROUPS.items() for name in names]
scenario = Scenario("village", world=Village(skills=(2, 2, 2)), agents=agents, rounds=30)
