"""Prints Concordia's seconds per model call: 18 basic entities observe and act, on a model that answers at once.

`speed.py calls --concordia PYTHON` runs it, with the Python of an environment that has gdm-concordia 2.4.
"""

import time

import numpy as np
from concordia.associative_memory.basic_associative_memory import AssociativeMemoryBank
from concordia.language_model.no_language_model import NoLanguageModel
from concordia.prefabs.entity.basic import Entity

AGENTS, ROUNDS = 18, 10
calls = []


class Instant(NoLanguageModel):
    def sample_text(self, prompt, **options):
        calls.append(None)
        return "works in the field."


def embed(text):
    return np.ones(3)


entities = [
    Entity(params={"name": f"Agent {number}"}).build(Instant(), AssociativeMemoryBank(embed))
    for number in range(AGENTS)
]
started = time.perf_counter()
for number in range(ROUNDS):
    for entity in entities:
        entity.observe(f"Round {number} begins, and the village meets.")
        entity.act()
print((time.perf_counter() - started) / len(calls))
