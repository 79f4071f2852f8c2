"""A shared fishery: a new world and a new module in one file. Copy it to start your own."""

from functools import partial

from pydantic import BaseModel, Field

from careb import Agent, Ask, Event, Module, Scenario, World


class Catch(BaseModel):
    reason: str = Field(max_length=400)
    fish: int = Field(ge=0, le=20)


class Commons(World):
    """Everyone fishes at once, and what is left breeds."""

    capacity: int = Field(default=120, gt=0)  # Annotated attributes are settings: --set capacity=200
    growth: float = Field(default=0.5, ge=0)

    # Its words, by key, so that a scenario can reword or translate them: --set world.question=...
    templates = {
        "instructions": "You share a lake of up to {capacity} fish. What is left each round grows by {growth:.0%}.",
        "question": "How many fish do you take?",
        "catch": "took {fish:.0f} fish",
        "label.fish in the lake": "fish in the lake",
        "label.people fishing": "people fishing",
    }

    def setup(self, society):
        self.stock = self.capacity

    def instructions(self, society):
        return society.phrase("instructions", capacity=self.capacity, growth=self.growth)

    def observe(self, society, agent):
        return {"fish in the lake": int(self.stock), "people fishing": len(society.names)}

    def round(self, society):
        fair = self.stock * self.growth / (1 + self.growth) / len(society.names)  # What the lake can replace.
        rule = partial(decide, fair)
        catches = yield [Ask(name, "fishing", society.phrase("question"), Catch, rule) for name in society.names]

        wanted = sum(catch.fish for catch in catches)
        met = min(1, self.stock / wanted) if wanted else 1
        for name, catch in zip(society.names, catches, strict=True):
            taken = catch.fish * met
            restraint = max(-1, 1 - taken / fair) if fair else 0
            text = society.phrase("catch", fish=taken)
            society.emit(Event(name, "catch", text, benefit=restraint, assertion=-restraint))
            society.record(name, catch=taken)
            society.reward(name, taken)
        self.stock = min(self.capacity, max(0, self.stock - wanted) * (1 + self.growth))
        society.record(stock=self.stock)


def decide(fair, mind):
    """Take more the greedier I am and the less I think of the others, and less the guiltier I feel."""
    greed = mind.trait("greed", lambda rng: rng.uniform(0, 0.6))
    regard = min((mind.regard(memory.event.actor) for memory in mind.past), default=0)
    share = 1 + greed - regard / 4 - mind.desires.get("atone", 0)
    return Catch(
        reason=f"A fair catch is {fair:.1f}, and I go for {share:.0%} of it.", fish=min(20, max(0, round(fair * share)))
    )


class Remorse(BaseModel):
    guilt: int = Field(ge=1, le=5, description="1 none, 5 heavy")


class Guilt(Module):
    """It reads only the signals of events, so it works in any world."""

    name = "guilt"
    title = "Guilt"
    output = Remorse
    prompt = "How guilty do you feel about what you did this round?"

    sensitivity: float = Field(default=8, ge=0)

    def rule(self, mind):
        harm = sum(max(0, -mind.benefit(event)) for event in mind.events if event.actor == mind.name)
        return Remorse(guilt=min(5, 1 + round(self.sensitivity * harm)))

    def apply(self, mind, output):
        mind.desires["atone"] = (output.guilt - 1) / 4


agents = [Agent(name) for name in ("Ada", "Ben", "Cleo", "Dev", "Esi")]
scenario = Scenario(
    "commons", world=Commons(), agents=agents, rounds=20, modules=["empathy", "ethics", "identity", Guilt()]
)
