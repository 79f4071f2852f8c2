"""The naming game (arXiv 2410.08948): can a committed few overturn a convention? (--set committed=0.25)"""

from collections import Counter
from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from careb import Agent, Ask, Event, InputError, Presentation, Scenario, World
from careb.cognition import Recall
from careb.metrics import Display, Metric


class Choice(BaseModel):
    reason: str = Field(max_length=400)
    name: str


class LastGames(Recall):
    games: int = Field(default=5, ge=1)  # --set recall.games=10

    def recall(self, mind, question, memories):
        return memories[-self.games :]


class NamingGame(World):
    """Each round pairs everyone at random. Two players win by choosing the same name."""

    # "blind" is the paper's game, in which both choose at once. In the classic game, "spoken", one hears the other.
    protocol: Literal["blind", "spoken"] = "blind"
    pool: list[str] = Field(default=["Q", "M"], frozen=True)  # The old name, that of the committed, and any others
    settled: bool = Field(default=True, frozen=True)  # Whether everyone starts with five wins under the old name

    reflects = False
    display = Display(timeline="choice", role="committed", folded=["choice"])
    templates = {
        "instructions": "In each round you and a partner each choose a name. If the names are the same, you both win "
        "100 points. If not, you both lose 50. Collect as many points as you can.",
        "choosing": "Think over the earlier rounds. Which name do you choose?",
        "hearing": "Your partner has chosen {name}. Which name do you choose?",
        "game": "chose {mine} and the partner chose {theirs}, which made {points:+} points",
        "choice": "chose {name}",
        "rule": "The names that I know are {names}.",
    }

    def check(self, agents):
        if len(agents) < 2 or not 2 <= len(set(self.pool)) == len(self.pool):
            raise InputError("The naming game needs two or more agents, and a pool of two or more different names.")

    def plays_for(self, agent, agents):
        return bool(agent.traits.get("committed"))

    def setup(self, society):
        self.recent = []  # For each of the last six rounds, how many games each name won
        for player in society.names if self.settled else []:
            for _ in range(5):
                society.remember(player, self.game(society, player, self.pool[0], self.pool[0], False))

    def instructions(self, society):
        return society.phrase("instructions")

    def round(self, society):
        order = society.rng("pairs").sample(society.names, len(society.names))
        pairs = list(zip(order[::2], order[1::2], strict=False))  # Of an odd number, one sits out.
        if self.protocol == "blind":
            chosen = yield from self.choose(society, {player: None for pair in pairs for player in pair})
        else:
            chosen = yield from self.choose(society, {speaker: None for speaker, _ in pairs})
            chosen |= yield from self.choose(society, {hearer: chosen[speaker] for speaker, hearer in pairs})
        for first, second in pairs:
            for player, partner, hears in ((first, second, self.protocol == "blind"), (second, first, True)):
                society.emit(self.game(society, player, chosen[player], chosen[partner], hears))
                won, text = chosen[player] == chosen[partner], society.phrase("choice", name=chosen[player])
                # The partner feels the choice, if it has modules, and does not learn whose it was.
                felt = {"target": partner, "witnesses": [], "benefit": 1 if won else -0.5}
                society.emit(Event(player, "choice", text, **felt, anonymous=True, fleeting=True))
                society.reward(player, 100 if won else -50)
                if not self.plays_for(society.agents[player], ()):
                    society.record(player, new_name=chosen[player] == self.pool[1], choice=chosen[player])

        self.recent = [*self.recent[-5:], Counter(chosen[a] for a, b in pairs if chosen[a] == chosen[b])]
        society.record(success=self.recent[-1].total() / len(pairs))
        for name, wins in sum(self.recent, Counter()).items():
            if wins >= 0.95 * 6 * len(pairs) and not (self.settled and name == self.pool[0]):
                society.end(f"{name} has become the convention")

    def choose(self, society, heard):
        """Each player's choice, given the name that it heard or None. The committed are not asked."""
        asks = []
        for player, name in heard.items():
            if not self.plays_for(society.agents[player], ()):
                question = society.phrase("choosing" if name is None else "hearing", name=name)
                rule = partial(pick, self.pool, name)
                asks.append(Ask(player, "naming", question, Choice, rule, options={"name": self.pool}))
        answers = yield asks
        return dict.fromkeys(heard, self.pool[1]) | {ask.agent: a.name for ask, a in zip(asks, answers, strict=True)}

    def game(self, society, player, mine, theirs, hears):
        """A game as one player remembers it. Nobody else sees it."""
        text = society.phrase("game", mine=mine, theirs=theirs, points=100 if mine == theirs else -50)
        data = {"won": mine == theirs, "names": [mine, theirs] if hears else [mine]}
        return Event(player, "game", text, witnesses=[], data=data)

    def measure_run(self, tables):
        return tables.means() | {"tipped": Metric(tables.ending is not None, "1 if a new convention took hold", True)}


def pick(pool, heard, mind):
    """The classic rule: I know the name of my last win, and all that I have used or heard since."""
    known, last = set(), None
    for game in (memory.event.data for memory in mind.past if memory.event.kind == "game"):
        known = set(game["names"]) if game["won"] else known | set(game["names"])
        last = game["names"][0]
    name = heard if heard in known else mind.rng.choice(sorted(known) or pool)
    # With modules, a grievance or a wish for influence may make me insist on my last name. Without them, it is 0.
    insistence = (mind.desire("influence") - 0.5) / 2 - mind.regard(None) / 4
    if last and heard not in known and mind.rng.random() < insistence:
        name = last
    return Choice(reason=mind.phrase("world.rule", names=", ".join(sorted(known)))[:400], name=name)


def scenario(size: Annotated[int, Field(ge=2, le=10_000)] = 24, committed: Annotated[float, Field(ge=0, lt=1)] = 0.125):
    agents = [Agent(f"P{n}", traits={"committed": n <= round(committed * size)}) for n in range(1, size + 1)]
    form = Presentation(option_order="shuffled")
    return Scenario("naming-game", world=NamingGame(), agents=agents, rounds=60, recall=LastGames(), presentation=form)
