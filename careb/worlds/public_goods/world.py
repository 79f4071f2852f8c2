"""The public-goods game: groups who fill a common fund, and may then punish or reward one another."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import fsum
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from careb.core.agent import Agent
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.society import Society
from careb.metrics import Display, Metric, Tables, gini, mean, ratio
from careb.worlds.base import Round
from careb.worlds.public_goods.cities import CITIES
from careb.worlds.public_goods.game import TEMPLATES, Message, Terms, contribution_type, sanction_type
from careb.worlds.public_goods.player import Player

LABORATORY_LIMIT = 10
"""The units that a player of the laboratory could aim at each target, even when in debt."""


@dataclass(slots=True)
class _Account:
    """One player's round."""

    group: list[str]
    contribution: int = 0
    income: float = 0.0
    """The coins that it kept, and its share of the fund."""
    punish: int = 0
    reward: int = 0
    antisocial: int = 0
    """These three are the units that it bought."""
    spent: float = 0.0
    lost: float = 0.0
    gained: float = 0.0

    @property
    def earnings(self) -> float:
        return self.income - self.spent - self.lost + self.gained


class PublicGoods(Player):
    """Each player divides its coins between itself and a fund, which is multiplied and shared equally.

    The defaults are the design with punishment of Herrmann, Thöni and Gächter, *Antisocial punishment across
    societies*. The other settings are those that Alsobay, Rand, Watts and Almaatouq vary in *Integrative experiments
    identify how punishment impacts welfare in public goods games*.

    Attributes:
        group_size: How many players share a fund.
        groups: How many groups play side by side. They see nothing of one another.
        strangers: Whether the groups are drawn anew in each round. Players keep their names, and may meet again.
        endowment: The coins that each player gets in each round.
        multiplier: What the fund is multiplied by.
        all_or_nothing: Whether a contribution must be 0 or the whole endowment.
        opt_out: Whether the coins begin in the fund, and players take some out.
        chat: Whether players may write to their group before they contribute.
        horizon_known: Whether they are told how many rounds remain.
        punish_cost: What a unit of punishment costs its buyer.
        punish_impact: What it takes from its target. With 0 there is no punishment.
        reward_cost: What a unit of reward costs its buyer.
        reward_impact: What it gives to its target. With 0 there is no reward.
        max_units: The most units of either that a player may aim at one target in a round. With None, the limit is
            10, and doubles until it covers all that the player's coins could buy.
        sanctioners_known: Whether a target learns who sanctioned it. If not, it learns only the sum.
        outcomes_shown: Whether players see what the others earned before sanctions, and what those lost or gained.
            What each spent stays hidden, since it would show who punished.

    Example:
        >>> game = load_scenario("public-goods", group_size=7, rounds=3)
        >>> len(game.agents), 0 < careb.run(game, progress=False).metric("contribution") < 1
        (7, True)
    """

    fixed_cast = True
    state = "contribution"
    templates = TEMPLATES
    reference = CITIES
    display = Display(
        charts=("contribution", "efficiency", "punishment", "antisocial_punishment", "reward", "earnings"),
        timeline="contribution",
    )

    group_size: int = Field(default=4, ge=2, le=100, frozen=True)
    groups: int = Field(default=1, ge=1, le=1000, frozen=True)
    strangers: bool = False
    endowment: int = Field(default=20, ge=1, le=1000)
    multiplier: PositiveFloat = 1.6
    all_or_nothing: bool = False
    opt_out: bool = False
    chat: bool = False
    horizon_known: bool = True
    punish_cost: PositiveFloat = 1
    punish_impact: NonNegativeFloat = 3
    reward_cost: PositiveFloat = 1
    reward_impact: NonNegativeFloat = 0
    max_units: int | None = Field(default=None, ge=1, le=1000)
    sanctioners_known: bool = False
    outcomes_shown: bool = False

    def cast(self, agents: Sequence[Agent]) -> Sequence[Agent]:
        """Players P1, P2 and so on, who differ only in name, become as many as the groups need."""
        size, first = self.groups * self.group_size, agents[0]
        if len(agents) == size or list(agents) != _numbered(first, len(agents)):
            return agents
        return _numbered(first, size)

    def check(self, agents: Sequence[Agent]) -> None:
        """Refuse players who do not fill the groups, and strangers who could never meet anyone new."""
        if len(agents) != self.groups * self.group_size:
            raise InputError(
                f"With groups={self.groups} and group_size={self.group_size}, the game needs "
                f"{self.groups * self.group_size} players, and it has {len(agents)}. Change the settings or the agents."
            )
        if self.strangers and self.groups == 1:
            raise InputError("With strangers, one group would always be the same. Set groups to 2 or more.")

    def terms(self) -> Terms:
        """The rules in force, as the players know them."""
        return Terms(*(getattr(self, name) for name in Terms._fields))

    def setup(self, society: Society) -> None:
        """Everyone starts with no coins."""
        self.totals = dict.fromkeys(society.names, 0.0)
        self.accounts: dict[str, _Account] = {}
        self.told: Terms | None = None

    def instructions(self, society: Society) -> str:
        """The rules of this round. They say nothing of what is switched off, nor of later changes."""
        say, sanctions = society.phrase, self.terms().sanctions()
        how_many = say("rules.all_or_nothing" if self.all_or_nothing else "rules.any")
        rules = [say("rules.strangers" if self.strangers else "rules.partners", size=self.group_size)]
        if self.horizon_known:
            rules.append(say("rules.horizon", rounds=society.rounds))
        rules.append(say(f"rules.{self._framing}", endowment=self.endowment, how_many=how_many))
        if self.chat:
            rules.append(say("rules.chat"))
        rules.append(say("rules.fund", multiplier=self.multiplier))
        rules += [say(f"rules.{kind}", cost=cost, impact=impact) for kind, (cost, impact) in sanctions.items()]
        if sanctions:
            rules.append(say("rules.sanctioners_known" if self.sanctioners_known else "rules.sanctioners_unknown"))
        if self.outcomes_shown:
            rules.append(say("rules.outcomes_shown"))
        return " ".join(rules)

    def observe(self, society: Society, agent: str) -> Mapping[str, Any]:
        """A player's own coins and, if the horizon is known, the rounds left."""
        facts: dict[str, Any] = {}
        if agent in self.accounts:
            earned = self.accounts[agent].earnings
            facts = {"earned": _shown(earned), "total": _shown(self.totals[agent] + earned)}
        if self.horizon_known:
            facts["rounds_left"] = society.rounds - society.round
        return facts

    def round(self, society: Society) -> Round:
        """All groups talk, contribute and sanction at the same time."""
        terms, groups = self.terms(), self._draw_groups(society)
        if self.told not in (None, terms):
            society.emit(Event(None, "change", society.phrase("event.change")))
        self.told = terms
        accounts = {name: _Account(group) for group in groups for name in group}
        if self.chat:
            yield from self._talk(society, terms, accounts)
        yield from self._contribute(society, terms, accounts)
        for name, closed in self.accounts.items():
            self.totals[name] += closed.earnings
        self.accounts = accounts
        for group in groups:
            self._share_fund(society, group)
        if terms.sanctions():
            yield from self._sanction(society, terms)
        if self.outcomes_shown:
            self._show_outcomes(society)
        self._record(society, groups)

    def measure_run(self, tables: Tables) -> dict[str, Metric]:
        """Contributions, efficiency and sanctions, as experiments report them."""
        moves, rounds = tables.agent_rounds, tables.society_rounds
        given, antisocial = moves["contribution"], moves["antisocial_punishment"]
        found = {
            "contribution": Metric(mean(given), "share of the endowment that is put in", True),
            "efficiency": Metric(mean(rounds["efficiency"]), "net earnings over those of full contribution", True),
            "punishment": Metric(mean(moves["punishment"]), "units that a player buys in a round", True),
            "antisocial_punishment": Metric(mean(antisocial), "those aimed at one who gave at least as much", True),
            "antisocial_share": Metric(ratio(antisocial.sum(), moves["punishment"].sum()), "their share of all units"),
            "reward": Metric(mean(moves["reward"]), "units that a player buys in a round"),
            "first_contribution": Metric(mean(given[moves["round"] == 1]), "mean in the first round"),
            "free_riding": Metric(mean(given == 0), "share of contributions that are nothing"),
            "full_contribution": Metric(mean(given == 1), "share of contributions that are everything"),
            "gini": Metric(gini(moves.groupby("agent")["earnings"].sum()), "inequality of the players' earnings"),
        }
        means = tables.means(without=["community"]).items()
        return found | {name: Metric(one.value, one.meaning) for name, one in means if name not in found}

    def measure_meanings(self) -> dict[str, str]:
        """Say that a contribution is measured as a share, though the players count coins."""
        return {"contribution": "mean share of the endowment"}

    def measure_rounding(self) -> dict[str, float]:
        """An experiment may round the fund, and then each share of it, to whole coins."""
        return {"efficiency": 1 / (self.endowment * self.multiplier)}

    @property
    def _framing(self) -> str:
        return "opt_out" if self.opt_out else "opt_in"

    def _draw_groups(self, society: Society) -> list[list[str]]:
        names, size = society.names, self.group_size
        if self.strangers:
            names = society.rng("groups").sample(names, len(names))
        return [names[start : start + size] for start in range(0, len(names), size)]

    def _witnesses(self, group: list[str]) -> list[str] | None:
        return group if self.groups > 1 else None

    def _talk(self, society: Society, terms: Terms, accounts: Mapping[str, _Account]) -> Round:
        question, rule = society.phrase("question.talk"), self.talk
        answers = yield [Ask(name, "talk", question, Message, rule) for name in accounts]
        for (name, account), answer in zip(accounts.items(), answers, strict=True):
            if words := answer.message.strip():
                witnesses = self._witnesses(account.group)
                society.emit(Event(name, "message", society.phrase("event.talk"), quote=words, witnesses=witnesses))

    def _contribute(self, society: Society, terms: Terms, accounts: Mapping[str, _Account]) -> Round:
        whole, rule = self.endowment, partial(self.contribute, terms)
        question = society.phrase(f"question.{self._framing}", endowment=whole)
        options = {"contribution": [0, whole]} if self.all_or_nothing else {}
        form = contribution_type(whole)
        answers = yield [Ask(name, "contribute", question, form, rule, options=options) for name in accounts]
        for account, answer in zip(accounts.values(), answers, strict=True):
            account.contribution = answer.contribution

    def _share_fund(self, society: Society, group: list[str]) -> None:
        """A contribution strikes each witness by how it compares with its own, and all by how much it was."""
        given, whole = {name: self.accounts[name].contribution for name in group}, self.endowment
        share, witnesses = sum(given.values()) * self.multiplier / len(group), self._witnesses(group)
        for name, coins in given.items():
            self.accounts[name].income = whole - coins + share
            event = Event(
                name,
                "contribution",
                society.phrase(f"event.{self._framing}", coins=whole - coins if self.opt_out else coins),
                witnesses=witnesses,
                benefit={other: (coins - own) / whole for other, own in given.items() if own != coins},
                respect=coins / whole - 0.5,
                data={"contribution": coins},
            )
            society.emit(event)
        society.emit(Event(None, "fund", society.phrase("event.fund", coins=_shown(share)), witnesses=witnesses))

    def _limit(self, name: str, cost: float) -> int:
        """Online, people could spend all they had saved and one endowment. Doubling keeps the forms of answer few."""
        if self.max_units is not None:
            return self.max_units
        limit = LABORATORY_LIMIT
        while limit < (self.totals[name] + self.endowment) // cost:
            limit *= 2
        return limit

    def _sanction(self, society: Society, terms: Terms) -> Round:
        question, prices, asks = society.phrase("question.sanction"), terms.sanctions(), []
        for name, account in self.accounts.items():
            others = [other for other in account.group if other != name]
            limits = {kind: self._limit(name, cost) for kind, (cost, _) in prices.items()}
            form = sanction_type(limits.get("punish", 0), limits.get("reward", 0))
            rule = partial(self.sanction, terms, others, limits)
            asks.append(Ask(name, "sanction", question, form, rule, options=dict.fromkeys(prices, others)))
        answers = yield asks

        for kind, (cost, impact) in prices.items():
            received: Counter[str] = Counter()
            for ask, answer in zip(asks, answers, strict=True):
                for target in ask.options[kind]:
                    if units := getattr(answer, kind).get(target, 0):
                        self._book(kind, self.accounts[ask.agent], self.accounts[target], units, cost, impact)
                        society.emit(self._sanction_event(society, kind, ask.agent, target, units, impact))
                        received[target] += units
            # An event for each sanctioner would tell a target how many there were.
            for target, units in () if self.sanctioners_known else received.items():
                society.emit(self._sanction_event(society, kind, None, target, units, impact))

    def _book(self, kind: str, buyer: _Account, target: _Account, units: int, cost: float, impact: float) -> None:
        buyer.spent += units * cost
        if kind == "reward":
            buyer.reward += units
            target.gained += units * impact
        else:
            buyer.punish += units
            buyer.antisocial += units if target.contribution >= buyer.contribution else 0
            target.lost += units * impact

    def _sanction_event(
        self, society: Society, kind: str, actor: str | None, target: str, units: int, impact: float
    ) -> Event:
        """One player's sanction or, with no actor, the sum of those that a target got from unknown hands."""
        coins = units * impact
        strength = coins / (coins + self.endowment / 4)  # The first coins are felt most.
        felt = strength if kind == "reward" else -strength
        return Event(
            actor,
            kind,
            society.phrase(f"event.{kind}" if actor else f"event.{kind}ed", target=target, coins=_shown(coins)),
            target=target,
            witnesses=[],
            benefit=felt,
            respect=felt,
            assertion=strength if kind == "punish" else 0.0,
            data={"units": units, "coins": coins},
            unheard=actor is not None and not self.sanctioners_known,
            anonymous=actor is None,
        )

    def _show_outcomes(self, society: Society) -> None:
        """Earnings after sanctions would tell what each had spent, and so who had punished."""
        for name, account in self.accounts.items():
            data = {"income": account.income, "lost": account.lost, "gained": account.gained}
            text = self._outcome_text(society, name, account)
            society.emit(Event(None, "outcome", text, target=name, witnesses=self._witnesses(account.group), data=data))

    def _outcome_text(self, society: Society, name: str, account: _Account) -> str:
        say, income = society.phrase, _shown(account.income)
        if not (self.punish_impact or self.reward_impact):
            return say("event.outcome", name=name, coins=income)
        lost, gained = say("event.lost", coins=_shown(account.lost)), say("event.gained", coins=_shown(account.gained))
        if self.punish_impact and self.reward_impact:
            received = say("event.lost_and_gained", lost=lost, gained=gained)
        else:
            received = lost if self.punish_impact else gained
        return say("event.outcome_with_sanctions", name=name, coins=income, received=received)

    def _record(self, society: Society, groups: list[list[str]]) -> None:
        for name, account in self.accounts.items():
            society.reward(name, account.earnings)
            society.record(
                name,
                contribution=account.contribution / self.endowment,
                earnings=account.earnings,
                punishment=account.punish,
                antisocial_punishment=account.antisocial,
                reward=account.reward,
                coins_lost=account.lost,
                coins_gained=account.gained,
            )
        for number, group in enumerate(groups if self.groups > 1 else (), 1):
            for name in group:
                society.record(name, community=number)
        possible = len(self.accounts) * self.endowment * self.multiplier
        society.record(efficiency=fsum(account.earnings for account in self.accounts.values()) / possible)


def _numbered(agent: Agent, count: int) -> list[Agent]:
    return [agent.replace(name=f"P{number}") for number in range(1, count + 1)]


def _shown(coins: float) -> float:
    """To one decimal, and with none where it is whole."""
    rounded = round(coins, 1)
    return int(rounded) if rounded % 1 == 0 else rounded
