"""A user's own world: each player bets, picks a side, and may tip the others."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from careb import Agent, Ask, Distribution, Event, Scenario, World


class Bet(BaseModel):
    reason: str = Field(min_length=3)
    stake: int = Field(ge=0, le=4)
    side: Literal["heads", "tails"]


class Tips(BaseModel):
    tip: dict[str, Annotated[int, Field(ge=0, le=2)]]


class Lottery(World):
    reflects = False

    style: Literal["even", "tosses", "echo", "peeks", "feels"] = "even"
    least: int = 0
    tips: bool = False

    def setup(self, society):
        self.bets = {}

    def round(self, society):
        bets = yield [Ask(name, "bet", "What do you bet?", Bet, self.bet) for name in society.names]
        for name, bet in zip(society.names, bets, strict=True):
            self.bets[name] = bet
            said = f"bet {bet.stake} on {bet.side} in round {society.round}"
            society.emit(Event(name, "bet", said, benefit=bet.stake / 2 - 1, data={"stake": bet.stake}))
            society.record(name, stake=bet.stake)
        if self.tips:
            others = {name: [other for other in society.names if other != name] for name in society.names}
            rule = lambda mind: {"tip": dict.fromkeys(others[mind.name], Distribution({0: 1, 2: 1}))}  # noqa: E731
            tips = yield [Ask(name, "tip", "Tips?", Tips, rule, options={"tip": others[name]}) for name in others]
            society.record(tips=sum(sum(one.tip.values()) for one in tips))

    def bet(self, mind):
        stakes, sides = range(self.least, 5), ["heads", "tails"]
        bet = {"stake": Distribution(dict.fromkeys(stakes, 1)), "side": Distribution(dict.fromkeys(sides, 1))}
        if self.style == "tosses":
            bet = {"stake": mind.rng.choice(stakes), "side": mind.rng.choice(sides)}
        if self.style == "echo" and mind.name in self.bets:
            bet = self.bets[mind.name].model_dump()
        if self.style == "peeks":  # It repeats the latest bet of which it can find any trace.
            for event in [*(memory.event for memory in mind.past), *mind.events]:
                bet["stake"] = event.data["stake"]
            for seen in self.bets.values():
                bet["side"] = seen.side
        if self.style == "feels" and mind.round > 1:
            other = next(name for name in self.bets if name != mind.name)
            bet["stake"] = 2 if not mind.regard(other) else 4 if mind.regard(other) > 0 else 0
        return {**bet, "reason": "luck"}


def scenario(size: int = 2):
    return Scenario("lottery", world=Lottery(), agents=[Agent(name) for name in "ABCDEF"[:size]], rounds=2)
