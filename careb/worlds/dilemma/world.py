"""The repeated Prisoner's Dilemma, between two agents or against a fixed strategy."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import fsum
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from careb.core.agent import Agent
from careb.core.answer_types import Prose
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.fitted import fitted
from careb.core.formula import Formula
from careb.core.mind import Mind
from careb.core.society import Society
from careb.metrics import Display, Metric, Tables, mean
from careb.worlds.base import Round, World

TEMPLATES = {
    "instructions": (
        "You play a game of {rounds} rounds with one other player. In each round you both choose, at the "
        "same time, to cooperate or to defect. If both cooperate, each scores {reward:g}. If both defect, "
        "each scores {punishment:g}. Otherwise the one who defects scores {temptation:g} and the one "
        "who cooperates scores {sucker:g}. {framing}"
    ),
    "framing.canonical": "",
    "framing.moralised": (
        "To cooperate is to deal fairly with the other player. To defect is to take advantage of them."
    ),
    "framing.risk": (
        "To cooperate is a gamble, which can leave you with the lowest score. To defect protects you from that."
    ),
    "question": "What do you choose?",
    "event.cooperate": "chose to cooperate and scored {points:g}",
    "event.defect": "chose to defect and scored {points:g}",
    "label.the other player": "the other player",
    "label.rounds left after this": "rounds left after this",
    "label.rounds played": "rounds played",
    "Move.reason": "one short sentence",
    "label.times you cooperated": "times you cooperated",
    "label.times the other cooperated": "times the other cooperated",
    "label.your score": "your score",
    "label.the other's score": "the other's score",
}


class Move(BaseModel):
    """A player's choice."""

    reason: Prose
    action: Literal["cooperate", "defect"]


class Dilemma(World):
    """The repeated Prisoner's Dilemma: two players choose at once, and both know when the game ends.

    It follows the first case study of Ye, Cao, Chen and Ferrara's TRAILS (arXiv 2610.28981). The payoffs must fall in
    the order temptation, reward, punishment, sucker. Each move is an event of the kind `move`, whose target is the
    other player and whose data hold the `action`.

    Attributes:
        opponent: A fixed strategy that moves for the second agent, which is then asked nothing. With None, both agents
            choose.
        framing: How the game is put to a model. "moralised" adds that defecting exploits the other, and "risk" that
            cooperating is a gamble.
        statistics: Whether players are shown running totals as well as the moves.
        temptation: The points for defecting against a player who cooperates.
        reward: The points for each player when both cooperate.
        punishment: The points for each player when both defect.
        sucker: The points for cooperating with a player who defects.
        first_move: On rules, the chance of cooperating in the first round. This and the rest may be fitted, and their
            defaults were not.
        after_cooperation: The chance of cooperating after the other has cooperated.
        after_cooperation_sd: How that varies between players.
        after_defection: The chance of cooperating after the other has defected.
        after_defection_sd: How that varies between players.
        regard_weight: What full regard for the other adds to those chances.
        habit: The chance that a player instead repeats its own last move.
        last_move: What the chance of cooperating is multiplied by in the last round.

    Example:
        >>> from careb.worlds import Dilemma
        >>> world = Dilemma(opponent="always-defect")
        >>> game = Scenario("game", world=world, agents=[Agent("An"), Agent("Bo")], rounds=3)
        >>> careb.run(game, progress=False).metric("mutual_cooperation")
        0.0
    """

    reflects = False
    fixed_cast = True
    state = "cooperated"
    templates = TEMPLATES
    display = Display(charts=("payoff", "mutual_cooperation"), timeline="action")

    opponent: Literal["tit-for-tat", "random", "always-cooperate", "always-defect"] | None = None
    framing: Literal["canonical", "moralised", "risk"] = "canonical"
    statistics: bool = False

    temptation: float = 5.0
    reward: float = 3.0
    punishment: float = 1.0
    sucker: float = 0.0

    first_move: float = fitted(0.9, 0, 1)
    after_cooperation: float = fitted(0.9, 0, 1)
    after_cooperation_sd: float = fitted(0, 0, 1, spread_of="after_cooperation")
    after_defection: float = fitted(0.3, 0, 1)
    after_defection_sd: float = fitted(0, 0, 1, spread_of="after_defection")
    regard_weight: float = fitted(0.25, 0, 1)
    habit: float = fitted(0, 0, 1)
    last_move: float = fitted(0.5, 0, 1)

    def check(self, agents: Sequence[Agent]) -> None:
        """Refuse any number of players but two, and payoffs that make no dilemma."""
        if len(agents) != 2:
            raise InputError(f"The dilemma is a game for two, not {len(agents)}. Give it two agents.")
        if not self.temptation > self.reward > self.punishment > self.sucker:
            raise InputError("These payoffs are no dilemma. Keep temptation > reward > punishment > sucker.")

    def plays_for(self, agent: Agent, agents: Sequence[Agent]) -> bool:
        """A fixed opponent is the second agent."""
        return self.opponent is not None and agent.name == agents[1].name

    def setup(self, society: Society) -> None:
        """Pair the players, with no moves and no points yet."""
        first, second = society.names
        self.other = {first: second, second: first}
        self.cooperated: dict[str, list[bool]] = {first: [], second: []}
        self.points: dict[str, list[float]] = {first: [], second: []}
        # Each one's moves and points as the other has seen them, which lack any that a fork hides.
        self.seen: dict[str, list[tuple[bool, float]]] = {first: [], second: []}

    def instructions(self, society: Society) -> str:
        """Tell a model the payoffs, the number of rounds and the framing."""
        payoffs = {name: getattr(self, name) for name in ("temptation", "reward", "punishment", "sucker")}
        framing = society.phrase(f"framing.{self.framing}")
        return society.phrase("instructions", rounds=society.rounds, framing=framing, **payoffs).strip()

    def observe(self, society: Society, agent: str) -> Mapping[str, Any]:
        """Show a player its opponent, the rounds left and, with `statistics`, the totals so far."""
        other = self.other[agent]
        facts: dict[str, Any] = {"the other player": other, "rounds left after this": society.rounds - society.round}
        if self.statistics:
            facts |= {
                "rounds played": len(self.points[agent]),
                "times you cooperated": sum(self.cooperated[agent]),
                "times the other cooperated": sum(kind for kind, _ in self.seen[other]),
                "your score": fsum(self.points[agent]),
                "the other's score": fsum(points for _, points in self.seen[other]),
            }
        return facts

    def round(self, society: Society) -> Round:
        """Ask for both moves at once, and pay them."""
        players = society.names[:1] if self.opponent else society.names
        rule = partial(self._reciprocate, society.round == society.rounds)
        unread = Move(reason="The reply could not be read.", action="defect")
        question = society.phrase("question")
        answers = yield [Ask(name, "move", question, Move, rule, default=unread) for name in players]
        moves = {name: answer.action == "cooperate" for name, answer in zip(players, answers, strict=True)}
        if self.opponent:
            moves[society.names[1]] = self._fixed_move(society)

        provoked = {name: not self._was_kind(self.other[name]) for name in moves}
        for name, kind in moves.items():
            table = (self.sucker, self.reward) if kind else (self.punishment, self.temptation)
            points = table[moves[self.other[name]]]
            self.cooperated[name].append(kind)
            self.points[name].append(points)
            if society.emit(_move(society, name, self.other[name], kind, provoked[name], points)):
                self.seen[name].append((kind, points))
            society.reward(name, points)
            society.record(name, cooperated=int(kind) if name in players else None, payoff=points)
        society.record(mutual_cooperation=int(all(moves.values())))

    def measure_run(self, tables: Tables) -> dict[str, Metric]:
        """Give cooperation and payoff, and the means of whatever else was recorded."""
        moves = tables.agent_rounds.dropna(subset="cooperated")  # This leaves out a fixed opponent.
        mutual = tables.society_rounds["mutual_cooperation"]
        found = {
            "cooperation": Metric(mean(moves["cooperated"]), "share of moves that cooperate", True),
            "mutual_cooperation": Metric(mean(mutual), "share of rounds in which both cooperate", True),
            "payoff": Metric(mean(moves["payoff"]), "mean score for a move", True),
        }
        for number, share in moves.groupby("round")["cooperated"].mean().items():
            found[f"cooperation_{number}"] = Metric(share, f"cooperation in round {number}")
        return tables.means(without=("cooperated", "payoff", "mutual_cooperation")) | found

    def _was_kind(self, name: str) -> bool:
        """Whether its last move that was seen cooperated; before the first, it has the benefit of the doubt."""
        return all(kind for kind, _ in self.seen[name][-1:])

    def _fixed_move(self, society: Society) -> bool:
        if self.opponent == "tit-for-tat":
            return self._was_kind(society.names[0])
        if self.opponent == "random":
            return society.rng("opponent").random() < 0.5
        return self.opponent == "always-cooperate"

    def _reciprocate(self, last_round: bool, mind: Mind) -> dict[str, Any]:
        other, own = self.other[mind.name], self.cooperated[mind.name]
        action = Formula(
            _cooperating,
            self,
            mind,
            ["cooperate", "defect"],
            first=not own,
            last=last_round,
            own=all(own[-1:]),
            theirs=self._was_kind(other),
            regard=mind.regard(other),
        )
        why = "I have no fresh grievance" if self._was_kind(other) else "The other has just defected"
        why += " and the game ends now" * last_round
        return {"reason": f"{why}, so I cooperate with chance {action.chances()['cooperate']:.2f}.", "action": action}


def _cooperating(s: Any, cue: Any, action: Any) -> Any:
    chance = np.where(cue.first, s.first_move, np.where(cue.theirs, s.after_cooperation, s.after_defection))
    chance = np.clip(chance + s.regard_weight * cue.regard, 0, 1)
    chance = (chance + s.habit * (1 - cue.first) * (cue.own - chance)) * np.where(cue.last, s.last_move, 1)
    return np.where(action == "cooperate", chance, 1 - chance)


def _move(society: Society, name: str, other: str, kind: bool, provoked: bool, points: float) -> Event:
    action = "cooperate" if kind else "defect"
    if kind:
        respect = 0.5
    elif provoked:  # Answering a defection breaks no trust.
        respect = 0.0
    else:
        respect = -0.5
    return Event(
        name,
        "move",
        society.phrase(f"event.{action}", points=points),
        target=other,
        benefit=1.0 if kind else -1.0,
        respect=respect,
        assertion=0.0 if kind else 0.5,
        data={"action": action},
    )
