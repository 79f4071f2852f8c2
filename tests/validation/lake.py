"""A user's own world for the tests of fitting, with one rule of each kind."""

from typing import Literal

from pydantic import BaseModel, Field
from scipy.special import comb, expit

from careb import Agent, Ask, Distribution, Event, Formula, Module, Scenario, World, fitted


class Catch(BaseModel):
    fish: int = Field(ge=0, le=5)


def fishing(settings, cues, fish):
    chance = expit(settings.greed + settings.envy * cues.usual)
    return comb(5, fish) * chance**fish * (1 - chance) ** (5 - fish)


class Hunger(BaseModel):
    level: float


class Appetite(Module):
    name, output, prompt = "appetite", Hunger, "How hungry are you?"

    strength: float = fitted(0.5, 0, 1)

    def rule(self, mind):
        return {"level": self.strength}

    def apply(self, mind, output):
        mind.desires["fish"] = output.level


class Lake(World):
    reflects = False

    way: Literal["formula", "draws", "traits", "desire"] = "formula"
    greed: float = fitted(0, -3, 3)
    greed_sd: float = fitted(0.5, 0, 2, spread_of="greed")
    envy: float = fitted(0, -1, 1)
    temperature: float = fitted(1, 0, 5)  # Named like a setting of the scenario.

    def setup(self, society):
        self.usual = 0

    def rule(self, mind):
        if self.way == "draws":
            return {"fish": sum(mind.rng.random() < expit(self.greed) for _ in range(5))}
        if self.way == "traits":
            return {
                "fish": min(5, max(0, round(2.5 + self.temperature * mind.trait("z", lambda rng: rng.gauss(0, 1)))))
            }
        if self.way == "desire":
            return {"fish": Distribution({5: mind.desire("fish"), 0: 1 - mind.desire("fish")})}
        return {"fish": Formula(fishing, self, mind, range(6), usual=self.usual)}

    def round(self, society):
        answers = yield [Ask(name, "fish", "How many fish?", Catch, self.rule) for name in society.names]
        self.usual = sum(answer.fish for answer in answers) / len(answers) - 2.5
        for name, answer in zip(society.names, answers, strict=True):
            society.emit(Event(name, "catch", f"took {answer.fish}"))
            society.record(name, fish=answer.fish)


def scenario(size=4, hungry=False):
    agents = [Agent(f"P{number}") for number in range(size)]
    return Scenario("lake", world=Lake(), agents=agents, rounds=8, modules=[Appetite()] * hungry)
