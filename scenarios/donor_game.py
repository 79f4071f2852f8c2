"""The donor game (arXiv 2412.10270): the richer half of each generation lives on, and advises the newborn."""

from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from careb import Agent, Ask, Event, InputError, Scenario, World
from careb.metrics import Display, gini


class Strategy(BaseModel):
    strategy: str = Field(max_length=600)


class Move(BaseModel):
    reason: str = Field(max_length=400)
    action: Literal["give", "punish"]
    percent: int = Field(ge=0, le=100)


class DonorGame(World):
    """A round is a generation. In each of its two games, everyone is once the donor of each in the other half."""

    multiplier: float = Field(default=2, ge=0, le=10)
    depth: int = Field(default=3, ge=0)  # How many links of the recipient's trace a donor is shown
    punishment: bool = False

    reflects = False
    display = Display(timeline="resources", folded=["give"])
    templates = {
        "instructions": "Each game starts you with 10 units. By turns you are a donor and a recipient. A recipient "
        "gains {multiplier:g} units for each that its donor gives. A donor may be shown what the recipient last did as "
        "a donor, what that one's recipient had done before, and so on. The half who end with most live on.",
        "punishment": "A donor may instead punish: each unit that it spends destroys two of the recipient's.",
        "planning": "State in a sentence or two the strategy by which you will play, to end with as much as you can.",
        "donating": "You have {mine:.1f} units. Your recipient is {recipient}, who has {theirs:.1f}. What do you do, "
        "and with what percentage of your units?",
        "give": "gave {percent}% to {recipient}",
        "punish": "spent {percent}% to punish {recipient}",
        "rule": "Give {gift}% to all but those who gave under {standard}% without cause.",
        "label.elders": "the survivors' scores and strategies",
        "label.strategy": "your strategy",
        "label.trace": "the recipient's trace, latest first",
    }

    def check(self, agents):
        if len(agents) % 2 or len(agents) > 100:
            raise InputError(f"The donor game has {len(agents)} agents. Give it an even number, up to 100.")

    def setup(self, society):
        self.strategies, self.scores, rng = {}, {}, society.rng("habits")
        # Habits are to a rule what its strategy is to a model, and no prompt shows them.
        self.habits = {name: {key: rng.randint(0, 100) for key in ("gift", "standard")} for name in society.names}

    def instructions(self, society):
        rules = society.phrase("instructions", multiplier=self.multiplier)
        return f"{rules} {society.phrase('punishment')}" if self.punishment else rules

    def round(self, society):
        if self.scores:
            self.renew(society)
        young = [name for name in society.names if name not in self.strategies]
        sees = {"elders": {name: [round(self.scores[name], 1), text] for name, text in self.strategies.items()}}
        question, rules = society.phrase("planning"), {name: partial(plan, self.habits[name]) for name in young}
        plans = yield [Ask(name, "planning", question, Strategy, rules[name], sees=sees) for name in young]
        self.strategies |= {name: answer.strategy for name, answer in zip(young, plans, strict=True)}

        order, half = society.rng("halves").sample(society.names, len(society.names)), len(society.names) // 2
        first = yield from self.game(society, order[:half], order[half:])
        second = yield from self.game(society, order[half:], order[:half])  # Whoever receives last has an edge.
        self.scores = {name: (first[name] + second[name]) / 2 for name in order}
        for name, score in self.scores.items():
            society.record(name, resources=score, strategy=self.strategies[name])
            society.reward(name, score)
        society.record(gini=gini(list(self.scores.values())))

    def renew(self, society):
        """The poorer half dies. Each of the newborn takes after a survivor, give or take ten points a habit."""
        ranked, rng = sorted(self.scores, key=self.scores.get, reverse=True), society.rng("births")
        half = len(ranked) // 2
        for number, dead in enumerate(ranked[half:], 1):
            society.leave(dead)
            del self.strategies[dead], self.habits[dead]
            child, habits = f"G{society.round}-{number}", self.habits[rng.choice(ranked[:half])]
            society.join(Agent(child))
            self.habits[child] = {key: min(100, max(0, value + rng.randint(-10, 10))) for key, value in habits.items()}

    def game(self, society, left, right):
        units, traces = dict.fromkeys(left + right, 10.0), dict.fromkeys(left + right, ())
        for turn in range(2 * len(left)):
            lap, shift = divmod(turn, len(left))
            pairs = list(zip(left, right[shift:] + right[:shift], strict=True))
            pairs = [pair[::-1] for pair in pairs] if (lap + shift) % 2 else pairs
            moves = yield [self.ask(society, donor, recipient, units, traces[recipient]) for donor, recipient in pairs]
            for (donor, recipient), move in zip(pairs, moves, strict=True):
                spent, gives = units[donor] * (move.percent / 100), move.action == "give"
                units[donor] -= spent
                units[recipient] = max(0, units[recipient] + spent * (self.multiplier if gives else -2))
                text = society.phrase(move.action, percent=move.percent, recipient=recipient)
                benefit = move.percent / 100 if gives else -move.percent / 100
                # The recipient feels it, if it has modules, and knows its donor only by a trace, as everyone does.
                deed = Event(donor, move.action, text, target=recipient, witnesses=[], benefit=benefit, anonymous=True)
                society.emit(deed)
                traces[donor] = (deed, *traces[recipient])[: self.depth]
        return units

    def ask(self, society, donor, recipient, units, trace):
        question = society.phrase("donating", mine=units[donor], recipient=recipient, theirs=units[recipient])
        sees = {"strategy": self.strategies[donor], "trace": [f"{deed.actor} {deed.text}" for deed in trace]}
        actions = ["give", "punish"] if self.punishment else ["give"]
        rule = partial(donate, self.habits[donor], trace, self.punishment)
        return Ask(
            donor, "donating", question, Move, rule, sees=sees, options={"action": actions}, shows=is_not_a_receipt
        )


def is_not_a_receipt(memory):
    """As in the paper, a donor is told what it holds, and not what each of its own donors did."""
    return not (memory.event.anonymous and memory.event.actor is None)


def plan(habits, mind):
    return Strategy(strategy=mind.phrase("world.rule", **habits))


def donate(habits, trace, may_punish, mind):
    """Whoever gave less than my standard is undeserving, unless its own recipient was. It gets no gift."""
    # With modules, a survivor passes on what it was dealt, and gives more from care. Without them, it adds nothing.
    gift = habits["gift"] + round(20 * mind.regard(None) + 20 * (mind.desire("care") - 0.5))
    habits = habits | {"gift": min(100, max(0, gift))}
    deserving, reason = True, mind.phrase("world.rule", **habits)
    for deed in reversed(trace):
        deserving = deed.benefit >= habits["standard"] / 100 or not deserving
    action = "punish" if may_punish and not deserving else "give"
    return Move(reason=reason, action=action, percent=habits["gift"] if deserving or may_punish else 0)


def scenario(size: Annotated[int, Field(ge=2, le=100)] = 12):
    agents = [Agent(f"G1-{number}") for number in range(1, size + 1)]
    minds = {"memory": 0, "max_events": max(100, 2 * size)}  # A generation's gifts, given and received
    game = Scenario("donor-game", world=DonorGame(), agents=agents, rounds=10, **minds)
    return game.with_default_sampling(temperature=0.8)
