"""A user's world and module, which lean on what 0.1.0 did and later releases do not."""

from pydantic import BaseModel, Field
from recorded import model

from careb import Agent, Ask, Event, Module, Scenario, World


class Bid(BaseModel):
    coins: int = Field(ge=0, le=9, description="0 {none}, 9 all")


class Auction(World):
    lots: int = 3

    def setup(self, society):
        society.emit(Event("An", "arrival", "opened the hall"))

    def observe(self, society, agent):
        return {"lots": self.lots, "first": society.round == 1, "reserve": None}

    def round(self, society):
        def rule(mind):
            return Bid(coins=(len(mind.past) + round(4 * mind.regard("An"))) % 10)

        bids = yield [Ask(name, "bid", "Your bid, as {coins}?", Bid, rule) for name in society.names]
        room, so_far = [], []
        for name, bid in zip(society.names, bids, strict=True):
            room.append(name)
            so_far.append(bid.coins)
            society.emit(Event(name, "bid", f"bid {bid.coins}", witnesses=room, data={"bids": so_far}, benefit=0.5))
            society.emit(Event(name, "nod", "nodded", respect=bid.coins / 9))
            society.record(name, coins=bid.coins, bids=so_far)


class Tally(Module):
    name, output, prompt = "tally", Bid, 'How many so far? Say {"coins": N}.'

    def options(self, mind):
        return None if mind.round == 2 else {}

    def rule(self, mind):
        return Bid(coins=mind.notes["tally"].coins + 1 if "tally" in mind.notes else 1)

    def apply(self, mind, output):
        mind.lean("An", output.coins / 9)


def scenario(paid: bool = False):
    agents = [Agent(name) for name in ("An", "Bo", "Cy")]
    made = Scenario("auction", world=Auction(), agents=agents, rounds=4, modules=["empathy", Tally()], max_events=4)
    return made.replace(model=model()) if paid else made
