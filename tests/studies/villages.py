"""Small villages in which a proposition is planted, and villages of agents who ignore one another."""

import random

import numpy as np
import pandas as pd

import careb
from careb import Agent, Scenario
from careb.studies.inference import judge_propositions
from careb.worlds import Village

NAMES = list("abcdefghijkl")
GROUP = dict(zip(NAMES, ["F1"] * 4 + ["F2"] * 4 + [None] * 4, strict=True))
EVEN = NAMES[::2]
WARMTH = dict(zip(NAMES, [2, 3, 4, 5] * 3, strict=True))


def only(resource):
    return {r: 100 * (r == resource) for r in "ABC"}


def anything(mind):
    return {r: mind.rng.randint(0, 100) for r in "ABC"}


def society(targets=lambda others, mind: [], work=lambda ask, mind: anything(mind), plan=anything, fields=lambda n: {}):
    def policy(ask, mind):
        if ask.phase == "speech":
            return {"to": None, "sentences": []}
        if ask.phase == "labour":
            return {"reason": "", "plan": percent(work(ask, mind))}
        others = mind.rng.sample(list(ask.options["to"]), len(ask.options["to"]))
        suggestions = [{"to": other, "plan": percent(plan(mind))} for other in targets(others, mind)[:3]]
        return {"reason": "", "plan": percent(anything(mind)), "suggestions": suggestions}

    agents = [Agent(name, group=GROUP[name], policy=policy, **fields(name)) for name in NAMES]
    return Scenario("planted", world=Village(sub_rounds=1), agents=agents, modules=[], rounds=8)


def follow_the_busy(ask, mind):
    heard = [plan for name, plan in ask.sees.get("plans proposed to you", {}).items() if name in NAMES[::4]]
    return {r: round(100 * share) for r, share in heard[0].items()} if heard else anything(mind)


def mixed_ties(name):
    rng = random.Random(name)
    return {"ties": {other: rng.choice([3, 5]) for other in NAMES if other != name}}


def at_the_clans_centre(others, mind):
    return others if GROUP[mind.name] and np.mean([mind.agent.ties[other] for other in others]) > 4 else []


def percent(shares):
    """Whole numbers that sum to 100."""
    edges = np.round(100 * np.cumsum([0, *shares.values()]) / sum(shares.values()))
    return {r: int(part) for r, part in zip(shares, np.diff(edges), strict=True)}


def obliged():
    """After a bad round the warm work for what the others need, and the cool against it."""
    needs = {name: dict.fromkeys("ABC", 1) | {"ABC"[place % 3]: 4 + place} for place, name in enumerate(NAMES)}

    def work(ask, mind):
        demand = {r: sum(percent(needs[other])[r] for other in ask.options["to"]) for r in "ABC"}
        if mind.facts.get("latest utility", 1) > 0.9 or not ask.options["to"]:
            return anything(mind)
        return percent(demand) if WARMTH[mind.name] > 3 else only(min(demand, key=demand.get))

    def fields(name):
        ties = {other: WARMTH[name] for other in NAMES if other != name}
        return {"ties": ties, "traits": {"preferences": needs[name]}}

    return society(work=work, fields=fields).set(rounds=12)


PLANTED = {
    "P1": society(work=lambda ask, mind: only("ABC"[NAMES.index(mind.name) % 3])),
    "P2": obliged(),
    "P3": society(lambda others, mind: [other for other in others if GROUP[other] == GROUP[mind.name]]),
    "P4": society(lambda others, mind: others if mind.name in NAMES[::4] else others[:1], follow_the_busy),
    "P5": society(
        at_the_clans_centre, fields=lambda name: mixed_ties(name) | {"traits": {"holdings": 5 * bool(GROUP[name])}}
    ),
    # Proposers add to the skill that is already in surplus, while the silent make up what is lacking.
    "Atlas": society(
        lambda others, mind: others if mind.name in EVEN else [],
        lambda ask, mind: only("A" if mind.name in EVEN else mind.rng.choice("BC")),
        fields=lambda name: {"traits": {"skills": (6, 1, 1), "preferences": 1}},
    ),
}
MOSTLY_SILENT = society(lambda others, mind: others if mind.rng.random() < 0.3 else [])


def own_needs(ask, mind):
    return percent(mind.facts["preferences"])


def favourite(ask, mind):
    return only(max("ABC", key=mind.facts["preferences"].get))


def what_it_lacks(ask, mind):
    facts = mind.facts
    return only(min("ABC", key=lambda r: round(facts["holdings"][r] / facts["preferences"][r], 9)))


def hedging(ask, mind):
    return percent({r: share + 1 / 3 for r, share in mind.facts["preferences"].items()})


def anyone(others, mind):
    return others[: mind.rng.randint(0, 3)]


# Nobody here reads a word of another's, and nobody treats one person otherwise than the next.
ASOCIAL = {
    "silent, working their own needs": society(work=own_needs, fields=mixed_ties),
    "each making only its favourite": society(anyone, favourite, fields=mixed_ties),
    "making what they lack": society(anyone, what_it_lacks, fields=mixed_ties),
    "hedging towards an even split": society(anyone, hedging, lambda mind: dict.fromkeys("ABC", 33), mixed_ties),
    "mostly silent, at random": society(
        lambda others, mind: others if mind.rng.random() < 0.3 else [], fields=mixed_ties
    ),
}


def measured(scenario, seeds):
    runs = [careb.run(scenario, seed=seed, progress=False) for seed in seeds]
    values = [{key: found.value for key, found in run._catalogue.measures(everything=True).items()} for run in runs]
    return pd.DataFrame(values, dtype=float)


def verdicts(runs):
    return pd.DataFrame(judge_propositions(Village.propositions, "baseline", runs, withheld=False))


def supported(rows):
    return {name.split()[0] for name in rows["proposition"][rows["verdict"] == "supported"]}
