"""The same village, where each group is skilled at a different resource."""

from careb import load_scenario

SKILLS = {"F1": (4, 1, 1), "F2": (1, 4, 1), None: (1, 1, 4)}

village = load_scenario("village")
agents = [agent.replace(traits={"skills": SKILLS[agent.group]}) for agent in village.agents]
scenario = village.replace(name="village-complementary", agents=agents)
