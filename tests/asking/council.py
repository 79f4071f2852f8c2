"""A small world, and scripted models whose reasons are known."""

import random
import re

from pydantic import BaseModel

from careb import Agent, Ask, Event, Module, Scenario, World
from careb.testing import ScriptedModel

ROADS = ["north", "south", "east", "west", "home"]
SPEAKERS = ["Ada", "Ben", "Cleo", "Dev", "Esi"]


class Road(BaseModel):
    road: str


class Council(World):
    """Five speakers each urge a road, and then Zed chooses one."""

    repeats_advice: bool = False

    def round(self, society):
        advice = {name: f"We must take the road {road}." for name, road in zip(SPEAKERS, ROADS, strict=True)}
        for name, words in advice.items():
            society.emit(Event(name, "speech", "said", quote=words))
        sees = {"advice": advice, "minutes": list(advice.values())} if self.repeats_advice else {}
        [choice] = yield [Ask("Zed", "choose", "Which road?", Road, follow_cleo, options={"road": ROADS}, sees=sees)]
        society.emit(Event("Zed", "choice", "chose a road"))
        society.record("Zed", east=choice.road == "east")


def follow_cleo(mind):
    heard = [event.quote for event in mind.events if event.actor == "Cleo"]
    return Road(road=heard[0].split()[-1].rstrip(".") if heard else "home")


class Omen(BaseModel):
    sign: str


class Augury(Module):
    name, output, prompt = "augury", Omen, "What sign did you see?"

    def rule(self, mind):
        return Omen(sign="raven")


def council(modules=(), rounds=2, **settings):
    agents = [Agent(name, model="rules") for name in SPEAKERS] + [Agent("Zed", persona="You fear the sea.")]
    return Scenario("council", world=Council(**settings), agents=agents, rounds=rounds, modules=list(modules))


def obeying(pattern, road="east", noise=0.2, seed=0):
    """Takes this road if its prompt has the pattern, but one time in five any road. No two samples are alike."""
    rng = random.Random(seed)

    def script(prompt, answer):
        if "sign" in answer:
            return {"sign": "raven"}
        if "road" in answer:
            obeys = re.search(pattern, prompt) and rng.random() >= noise
            return {"road": road if obeys else rng.choice(ROADS)}
        return None

    return ScriptedModel(script)


def swayed(chance=0.4, seed=0):
    """Stays at home, but with this chance goes east if Cleo urged it. Without her its answers are more alike."""
    rng = random.Random(seed)
    return ScriptedModel(
        lambda prompt, _: {"road": "east" if "road east" in prompt and rng.random() < chance else "home"}
    )


def named(found):
    return [(cause.kind, cause.cause) for cause in found.causes if cause.matters]
