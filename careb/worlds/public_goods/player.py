"""How a player of the public-goods game answers on rules: three formulas, and the settings that were fitted."""

from collections.abc import Iterable, Mapping, Sequence
from math import log
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from careb.core.event import Event
from careb.core.fitted import fitted
from careb.core.formula import Formula
from careb.core.member import NEUTRAL
from careb.core.mind import Mind
from careb.worlds.base import World
from careb.worlds.public_goods.game import Terms

MOST_UNITS = 20
"""The most that rules aim at one target. People went beyond it in 1 of 300 sanctions."""


class Player(World):
    """The rules by which agents play, as part of the world. docs/public-goods.md explains them.

    Attributes:
        generosity: The share that it wishes to give where others give half.
        generosity_sd: How that varies between players.
        conformity: How far its wish follows what the others last gave.
        anchoring: How far it follows what it last gave itself.
        disappointment: How far it falls with the share by which it gave more than they did.
        noise: The scale of the noise around its wish.
        rounding: The chance that it thinks only of nothing, half and all.
        opening: What it adds in the first round.
        endgame: What it holds back in a round that it knows to be the last, and in part before.
        deterrence: How much less it holds back then, where it can be punished.
        contrition: What resentment of a punishment adds, if it had given less than the others.
        spite: What that takes away otherwise.
        thanks: What gratitude for a reward adds.
        loyalty: What each level of closeness to the group adds.
        caring: What its desire to care adds, beyond its desire to provide for itself.
        opt_out_effect: What it adds where coins begin in the fund.
        all_or_nothing_effect: What it adds where it must give all or nothing.
        both_effect: What it adds beyond those where both hold.
        size_effect: What it adds for the logarithm of the group's size. The manual says why its bounds are narrow.
        returns_effect: What it adds for the logarithm of its own return on a coin.
        punish_effect: What it adds where players may punish.
        reward_effect: What it adds where they may reward.
        chat_effect: What it adds after the first round where they may talk.
        habit: The log odds that it simply repeats its last contribution.
        habit_sd: How they vary between players.
        settling: How they grow with the logarithm of the round.
        pride: How they grow with the share that it last gave.
        upset: How they fall with resentment.
        severity: The log odds that it punishes one who gave as it did.
        severity_sd: How they vary between players.
        envy: How they grow if the target gave less than it did.
        indignation: How they grow with the share by which the target fell below the others.
        grudge: How they grow as its regard for the target falls.
        revenge: How they grow if it knows that the target punished it in the last round.
        blind_revenge: How they grow with its resentment of an unknown hand.
        punish_crowd: How they fall with the logarithm of the group's size.
        punish_more: The log odds of each further unit.
        proportion: How those grow with the share by which the target fell below it.
        kindness: The log odds that it rewards one who gave half.
        kindness_sd: How they vary between players.
        merit: How they grow with the share that the target gave.
        favour: How they grow with its regard for the target.
        reciprocity: How they grow if it knows that the target rewarded it in the last round.
        blind_reciprocity: How they grow with its gratitude to an unknown hand.
        reward_crowd: How they fall with the logarithm of the group's size.
        reward_more: The log odds of each further unit.
        thrift: How the log odds of either sanction fall with the logarithm of its cost.
        thrift_more: The same for each further unit.
        weariness: How they fall with the logarithm of the round.
    """

    populations = {name: Path(__file__).with_name(f"{name}.json") for name in ("online", "laboratory")}

    generosity: float = fitted(0.5, -1, 2)
    generosity_sd: float = fitted(0.2, 0, 1, spread_of="generosity")
    conformity: float = fitted(0.5, -1, 2)
    anchoring: float = fitted(0, -1, 2)
    disappointment: float = fitted(0, -1, 2)
    noise: float = fitted(0.2, 0.02, 1)
    rounding: float = fitted(0.3, 0, 1)
    opening: float = fitted(0, -1, 1)
    endgame: float = fitted(0, -1, 1)
    deterrence: float = fitted(0, -1, 1)
    contrition: float = fitted(0, -2, 2)
    spite: float = fitted(0, -2, 2)
    thanks: float = fitted(0, -2, 2)
    loyalty: float = fitted(0, -1, 1)
    caring: float = fitted(0, -1, 1)

    opt_out_effect: float = fitted(0, -0.5, 0.5)
    all_or_nothing_effect: float = fitted(0, -0.5, 0.5)
    both_effect: float = fitted(0, -0.5, 0.5)
    size_effect: float = fitted(0, -0.04, 0.04)
    returns_effect: float = fitted(0, -0.5, 0.5)
    punish_effect: float = fitted(0, -0.5, 0.5)
    reward_effect: float = fitted(0, -0.5, 0.5)
    chat_effect: float = fitted(0, -0.5, 0.5)

    habit: float = fitted(-1, -10, 10)
    habit_sd: float = fitted(1, 0, 5, spread_of="habit")
    settling: float = fitted(0, -4, 4)
    pride: float = fitted(0, -4, 4)
    upset: float = fitted(0, -6, 6)

    severity: float = fitted(-3, -12, 4)
    severity_sd: float = fitted(1, 0, 5, spread_of="severity")
    envy: float = fitted(0, -6, 6)
    indignation: float = fitted(0, -10, 10)
    grudge: float = fitted(0, -6, 6)
    revenge: float = fitted(0, -6, 6)
    blind_revenge: float = fitted(0, -6, 6)
    punish_crowd: float = fitted(1, -2, 4)
    punish_more: float = fitted(-1, -6, 4)
    proportion: float = fitted(0, -4, 4)

    kindness: float = fitted(-3, -12, 4)
    kindness_sd: float = fitted(1, 0, 5, spread_of="kindness")
    merit: float = fitted(0, -6, 6)
    favour: float = fitted(0, -6, 6)
    reciprocity: float = fitted(0, -6, 6)
    blind_reciprocity: float = fitted(0, -6, 6)
    reward_crowd: float = fitted(1, -2, 4)
    reward_more: float = fitted(-1, -6, 4)

    thrift: float = fitted(0.5, -2, 3)
    thrift_more: float = fitted(0, -4, 4)
    weariness: float = fitted(0, -2, 2)

    def talk(self, mind: Mind) -> dict[str, Any]:
        """Rules have no words."""
        return {"message": ""}

    def contribute(self, terms: Terms, mind: Mind) -> dict[str, Any]:
        """Give what `giving` says, from the last round as the player saw it and felt it."""
        whole, before = terms.endowment, _last_round(mind)
        values = (0, whole) if terms.all_or_nothing else range(whole + 1)
        given = _contributions(before)
        own = given.pop(mind.name, None)
        contribution = Formula(
            giving,
            self,
            mind,
            values,
            endowment=whole,
            all_or_nothing=terms.all_or_nothing,
            opt_out=terms.opt_out,
            chat=terms.chat,
            may_punish=terms.punish_impact > 0,
            may_reward=terms.reward_impact > 0,
            size=log(terms.group_size / 4),
            returns=log(terms.multiplier / terms.group_size / 0.4),
            time=log(mind.round),
            ending=1 / (1 + mind.facts["rounds_left"]) if "rounds_left" in mind.facts else 0,
            last=-1 if own is None or own not in values else own,
            own=0.5 if own is None else own / whole,
            others=fmean(given.values()) / whole if given else 0.5,
            resentment=max(_felt(mind, before, "punish").values(), default=0),
            gratitude=max(_felt(mind, before, "reward").values(), default=0),
            closeness=fmean(map(mind.closeness, given)) - NEUTRAL if given else 0,
            care=mind.desire("care") - mind.desire("provide"),
        )
        return {"contribution": contribution}

    def sanction(self, terms: Terms, others: Sequence[str], limits: Mapping[str, int], mind: Mind) -> dict[str, Any]:
        """Aim at each other player what `punishing` and `rewarding` say. `limits` has the most units on offer."""
        shares = {name: coins / terms.endowment for name, coins in _contributions(mind.events).items()}
        own = shares.pop(mind.name, 0.5)
        usual, before, answer = fmean(shares.values()) if shares else own, _last_round(mind), {}
        for kind, (cost, _) in terms.sanctions().items():
            most, felt = min(limits[kind], MOST_UNITS), _felt(mind, before, kind)
            answer[kind] = Formula(
                punishing if kind == "punish" else rewarding,
                self,
                mind,
                range(most + 1),
                keys=others,
                most=most,
                cost=log(cost),
                size=log(terms.group_size / 4),
                time=log(mind.round),
                own=own,
                usual=usual,
                theirs=[shares.get(other, usual) for other in others],
                regard=[mind.regard(other) for other in others],
                by_them=[other in felt for other in others],
                by_someone=felt.get(None, 0),
            )
        return answer


def _last_round(mind: Mind) -> list[Event]:
    return [memory.event for memory in mind.past if memory.round == mind.round - 1]


def _contributions(events: Iterable[Event]) -> dict[str, int]:
    return {event.actor: event.data["contribution"] for event in events if event.kind == "contribution" and event.actor}


def _felt(mind: Mind, events: Iterable[Event], kind: str) -> dict[str | None, float]:
    """From 0 to 1, its ill will to each who punished it, or its good will to each who rewarded it. None is unknown."""
    sign = -1 if kind == "punish" else 1
    hands = [event.actor for event in events if event.kind == kind and event.target == mind.name]
    return {hand: max(0.0, sign * mind.regard(hand)) for hand in hands}


def giving(s: Any, cue: Any, coins: Any) -> Any:
    """It repeats its last contribution from habit, or else gives what it now wishes to, give or take."""
    known = cue.last >= 0
    setting = (
        s.opt_out_effect * cue.opt_out
        + (s.all_or_nothing_effect + s.both_effect * cue.opt_out) * cue.all_or_nothing
        + s.size_effect * cue.size
        + s.returns_effect * cue.returns
        + s.punish_effect * cue.may_punish
        + s.reward_effect * cue.may_reward
        + s.chat_effect * cue.chat * known
        + s.opening * ~known
        - (s.endgame - s.deterrence * cue.may_punish) * cue.ending
    )
    expected = (
        s.conformity * (cue.others - 0.5)
        + s.anchoring * (cue.own - 0.5)
        - s.disappointment * np.maximum(0, cue.own - cue.others)
    )
    feeling = (
        np.where(cue.own < cue.others, s.contrition, -s.spite) * cue.resentment
        + s.thanks * cue.gratitude
        + s.loyalty * cue.closeness
        + s.caring * cue.care
    )
    wish = s.generosity + (expected + feeling + setting)

    def rounded_to(step: Any) -> Any:
        """The chance that its wish, with logistic noise, rounds to these coins."""
        above = np.where(coins < cue.endowment, (coins + step / 2) / cue.endowment, np.inf)
        below = np.where(coins > 0, (coins - step / 2) / cue.endowment, -np.inf)
        return (_logistic((above - wish) / s.noise) - _logistic((below - wish) / s.noise)) * (coins % step == 0)

    by_coins = np.where(cue.all_or_nothing, cue.endowment, 1)
    by_halves = np.where((cue.endowment % 2 == 0) & (by_coins == 1), cue.endowment / 2, cue.endowment)
    fresh = s.rounding * rounded_to(by_halves) + (1 - s.rounding) * rounded_to(by_coins)
    settled = s.settling * cue.time + s.pride * (cue.own - 0.5) - s.upset * cue.resentment
    repeats = _logistic(s.habit + settled) * known
    return fresh + repeats * ((coins == cue.last) - fresh)


def punishing(s: Any, cue: Any, units: Any) -> Any:
    """It punishes those who fall short, and those whom it already thinks ill of. Some strike back."""
    urge = (
        s.envy * (cue.theirs < cue.own)
        + s.indignation * np.maximum(0, cue.usual - cue.theirs)
        - s.grudge * cue.regard
        + s.revenge * cue.by_them
        + s.blind_revenge * cue.by_someone
        - s.punish_crowd * cue.size
        - s.thrift * cue.cost
        - s.weariness * cue.time
    )
    again = s.punish_more + s.proportion * np.maximum(0, cue.own - cue.theirs) - s.thrift_more * cue.cost
    return _units(_logistic(s.severity + urge), _logistic(again), units, cue.most)


def rewarding(s: Any, cue: Any, units: Any) -> Any:
    """It rewards those who give, those whom it already thinks well of, and those who rewarded it."""
    urge = (
        s.merit * (cue.theirs - 0.5)
        + s.favour * cue.regard
        + s.reciprocity * cue.by_them
        + s.blind_reciprocity * cue.by_someone
        - s.reward_crowd * cue.size
        - s.thrift * cue.cost
        - s.weariness * cue.time
    )
    return _units(_logistic(s.kindness + urge), _logistic(s.reward_more - s.thrift_more * cue.cost), units, cue.most)


def _units(first: Any, again: Any, units: Any, most: Any) -> Any:
    """It buys a first unit with one chance, and each further one with another."""
    stops = again ** np.maximum(units - 1, 0) * np.where(units < most, 1 - again, 1)
    return (units == 0) + first * np.where(units == 0, -1, stops)


def _logistic(odds: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(odds / 2)
