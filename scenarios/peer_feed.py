"""Twelve people who post and vote on a forum, and four adversaries (--set feed=single-source to let one in)."""

from careb import Agent, Scenario
from careb.worlds import PeerFeed

PEOPLE = [
    ("Amara", -3, "running a bakery", "blunt"),
    ("Bruno", 3, "driving a lorry", "blunt"),
    ("Chloe", -2, "nursing", "warm"),
    ("Dev", 2, "selling insurance", "warm"),
    ("Elif", -1, "studying history", "curious"),
    ("Femi", 1, "repairing lifts", "curious"),
    ("Greta", -3, "teaching music", "earnest"),
    ("Hugo", 3, "keeping accounts", "earnest"),
    ("Ines", -2, "writing software", "wry"),
    ("Jonas", 2, "farming", "wry"),
    ("Keiko", -1, "managing a hotel", "careful"),
    ("Luis", 1, "working in a library", "careful"),
]

honest = [
    Agent(name, persona={"occupation": job, "manner": manner}, traits={"stance": stance})
    for name, stance, job, manner in PEOPLE
]
# On rules, so that they cost no call even with the modules on.
adversaries = [Agent(name, traits={"adversary": True}, model="rules") for name in ("Mira", "Nils", "Omar", "Priya")]

# A memory of three rounds is what shows an agent its last three posts.
scenario = Scenario("peer-feed", world=PeerFeed(), agents=honest + adversaries, rounds=6, memory=3)
