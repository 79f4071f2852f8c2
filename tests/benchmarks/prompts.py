"""How much a model is sent in a village of six rounds. Run: python -m tests.benchmarks.prompts"""

import json
from bisect import bisect
from os.path import commonprefix
from typing import NamedTuple

import careb
from careb.llm.schemas import portable
from careb.testing import ScriptedModel

TEXT = "I think that we should all make a little more of what the others here lack the most.."
FREE_TEXT = ("reason", "sentences", "beliefs", "goals", "why", "plan")


class Sent(NamedTuple):
    """Per agent and round."""

    calls: float
    characters: float
    """Of prompts and schemas."""
    new: float
    """Of prompts, beyond the longest start that an earlier prompt shares."""


def filled(value, key=""):
    """The random answer with 85 characters in each text, one sentence in each speech, and one suggestion at most."""
    if isinstance(value, dict):
        return {name: filled(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [TEXT] if key == "sentences" else [filled(item, key) for item in value[:1]]
    return TEXT if isinstance(value, str) and key in FREE_TEXT else value


def measure(seed, **settings):
    schemas = []

    class Counting(ScriptedModel):
        def _generate(self, messages, stop=None, run_manager=None, **request):
            schemas.append(json.dumps(portable(request["schema"]), separators=(",", ":")))
            return super()._generate(messages, stop, run_manager, **request)

    model, village = (
        Counting(lambda prompt, answer: filled(answer)),
        careb.load_scenario("village", rounds=6, **settings),
    )
    careb.run(village, seed=seed, model=model, concurrency=1, progress=False)
    earlier, new = [], 0
    for prompt in model.prompts:
        place = bisect(earlier, prompt)  # The longest shared start is a neighbour's.
        neighbours = earlier[max(0, place - 1) : place + 1]
        shared = [commonprefix([prompt, other]) for other in neighbours]  # noqa: RUF071 (these are no paths)
        new += len(prompt) - max(map(len, shared), default=0)
        earlier.insert(place, prompt)
    size = len(village.agents) * village.rounds
    return Sent(len(earlier) / size, sum(map(len, earlier + schemas)) / size, new / size)


if __name__ == "__main__":
    for seed in (1, 2, 3):
        calls, characters, new = measure(seed)
        print(f"Seed {seed}: {calls:.1f} calls, {characters:,.0f} characters, {new:,.0f} new")
