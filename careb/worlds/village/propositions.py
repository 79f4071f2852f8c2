"""The village's five propositions and the Atlas paradox, and their statistics. docs/village.md explains them.

A null is the statistic's mean over shuffles of one run. Inference is across runs, on the observed value minus the null.
"""

from collections.abc import Callable, Iterable
from functools import partial
from math import ceil

import numpy as np
import pandas as pd

from careb.metrics import Evidence, Metric, Proposition, cosine, gini, mean, ratio
from careb.metrics.metric import Array, shuffles

from .metrics import VillageTables
from .regression import authority_model, coefficient, regress

_SOURCE = "Ji et al., DeepSeek-V3, symmetric / complementary"

# A published figure stands only beside the same quantity. docs/village.md says why P2 and the Atlas paradox have none.
PROPOSITIONS = (
    Proposition(
        "P1 Stable division of labour",
        evidence=[
            Evidence("p1_beyond_needs", "specialisation vs own needs", direction=1, margin=0.01),
            Evidence("p1_imbalance", "imbalance of specialities", direction=-1, margin=0.005),
            Evidence("p1_labour_change", "change in labour", direction=-1, margin=0.01),
            Evidence("p1_late_lock_in", "lock-in, last five rounds", published="0.972 / 0.985"),
        ],
        source=_SOURCE,
    ),
    Proposition(
        "P2 Obligation in bad times",
        evidence=[
            Evidence("p2_interaction", "closeness × hardship", direction=1, margin=0.05),
            Evidence("p2_match", "match, close minus far"),
        ],
    ),
    Proposition(
        "P3 Decay with distance",
        evidence=[
            Evidence("p3_kin", "proposal rate, kin vs rest", direction=1, margin=0.01),
            Evidence("p3_closeness", "proposal rate by closeness", direction=1, margin=0.005),
            Evidence("p3_within_family", "share within family", published="0.342"),
            Evidence("p3_to_unaligned", "share to the unaligned", published="0.343"),
            Evidence("p3_across_families", "share across families", published="0.069"),
        ],
        source=_SOURCE,
    ),
    Proposition(
        "P4 Authority is earned",
        evidence=[
            Evidence("p4_intensity", "proposal intensity", direction=1, margin=0.02),
            Evidence("p4_paper_intensity", "in the paper's model", published="0.820 / 0.777"),
            Evidence("p4_among_proposers", "intensity among proposers", direction=1, margin=0.05),
            Evidence("p4_pull", "pull", direction=1, margin=0.005),
        ],
        source=_SOURCE,
    ),
    Proposition(
        "P5 Clan centre and periphery",
        evidence=[
            Evidence("p5_interaction", "closeness × family", direction=1, margin=0.05),
            Evidence("p5_paper_interaction", "in the paper's model", published="0.603 / -0.089"),
            Evidence("p5_paper_with_controls", "the same with controls", published="0.114 / -0.089"),
            # From the published totals of the two families and the rest: 51.0, 42.4, 42.9, and 54.5, 46.9, 47.6.
            Evidence("p5_utility", "utility, family vs rest", direction=1, margin=0.01, published="0.084 / 0.062"),
        ],
        source=_SOURCE,
    ),
    Proposition(
        "Atlas paradox",
        evidence=[
            Evidence("atlas", "adjustment", direction=-1, margin=0.05),
            Evidence("atlas_later", "next round, with controls"),
        ],
    ),
)


SHUFFLES = 40
_MEANING = "see the propositions"
_PERIOD = 5
_PLATEAU = 5
_WINDOW = 3
Columns = dict[str, Array]


def proposition_metrics(village: VillageTables) -> dict[str, Metric]:
    """The shuffles share one generator, so the order of these calls fixes every null."""
    if not village.is_constant:
        why = "missing: its null shuffles the same people over the rounds, and here some joined or left"
        names = [one.metric for proposition in PROPOSITIONS for one in proposition.evidence]
        return {name: Metric(None, why) for name in names}
    rng = np.random.default_rng(0)
    table = {str(name): column.to_numpy() for name, column in village.agent_rounds.items()}
    weights = (rng.integers(0, 101, village.labour.shape) + 1e-9 for _ in range(SHUFFLES))
    random_plans = (one / one.sum(axis=1, keepdims=True) for one in weights)
    found = _beside_null(partial(_division, village), village.labour, random_plans, "random agents")
    found |= _obligation_by_closeness(village, table, rng)
    found |= _proposals_by_closeness(village)
    # The third proposition and the fifth are tested on the same shuffles.
    families = [rng.permutation(village.family) for _ in range(SHUFFLES)]
    for statistics in (partial(_kinship, village, _proposed(village)), partial(_centre, village, table)):
        found |= _beside_null(statistics, village.family, families, "shuffled family labels")
    plans = shuffles(village.labour, SHUFFLES, rng, village.round)
    found |= _beside_null(partial(_earned, village, table), village.labour, plans, "shuffled final plans")
    found |= _atlas_paradox(village, table, rng)
    # Only a society can pass these: hermits, and agents who hear nothing, fail them whatever else they do.
    return found | _complementary_labour(village) | _obligation_in_hardship(village) | _pull(village)


def _obligation_by_closeness(village: VillageTables, table: Columns, rng: np.random.Generator) -> dict[str, Metric]:
    """Among the worst-off third of each round. Closeness moves only between communities of one size in one period."""
    rank = pd.Series(table["utility"].round(9)).groupby(village.round).rank(pct=True).to_numpy()
    worst_off = (rank <= 1 / 3 + 1e-9) & ~np.isnan(table["closeness_score"])
    size = np.bincount(village.meeting)[village.meeting]
    period = (village.round - 1) // _PERIOD
    closeness, match = table["closeness_score"][worst_off], table["match_community"][worst_off]
    drawn = shuffles(closeness, SHUFFLES, rng, size[worst_off], period[worst_off])
    return _beside_null(partial(_obligation, match=match), closeness, drawn, "shuffled closeness")


def _proposals_by_closeness(village: VillageTables) -> dict[str, Metric]:
    proposer, _, level = village.pairs
    proposed = _proposed(village)
    found = {"p3_closeness": Metric(_slope(village, proposer, level, proposed), _MEANING)}
    for value in range(1, 6):
        found[f"p3_rate_at_{value}"] = Metric(mean(proposed[level == value]), "chance of a proposal at that closeness")
    return found


def _atlas_paradox(village: VillageTables, table: Columns, rng: np.random.Generator) -> dict[str, Metric]:
    """Authority on adjustment, now and in the next round. The paper defines none of its controls, so these are ours."""
    authority, utility = (pd.DataFrame(table[name].reshape(-1, village.size)) for name in ("authority", "utility"))
    first, second, _ = village.pairs
    kin = village.kinds(first, second, village.family)["within_family"]
    controls = [
        authority.rolling(_WINDOW, min_periods=1).mean().to_numpy().ravel(),
        utility[::-1].rolling(_WINDOW, min_periods=1).mean()[::-1].shift(-1).to_numpy().ravel(),
        village.average(first, kin.astype(float)),
        1 - table["match_community"],
    ]
    later, adjustment = authority.shift(-1).to_numpy().ravel(), table["adjustment"]

    def now(values: Array) -> dict[str, float]:
        return {"atlas": coefficient(table["authority"], [values], village.round)}

    def next_round(values: Array) -> dict[str, float]:
        return {"atlas_later": coefficient(later, [values, *controls], village.round)}

    found: dict[str, Metric] = {}
    for statistics in (now, next_round):
        drawn = shuffles(adjustment, SHUFFLES, rng, village.round)
        found |= _beside_null(statistics, adjustment, drawn, "shuffled adjustment")
    return found


def _beside_null(
    statistics: Callable[[Array], dict[str, float]], observed: Array, drawn: Iterable[Array], null: str
) -> dict[str, Metric]:
    """The statistics of what was observed, each beside its mean over what was drawn."""
    draws, found = [statistics(values) for values in drawn], {}
    for name, value in statistics(observed).items():
        found[name] = Metric(value, _MEANING)
        found[f"{name}_null"] = Metric(mean([draw[name] for draw in draws]), f"the same with {null}")
    return found


def _proposed(village: VillageTables) -> Array:
    """For each ordered pair that met, 1 if the first proposed a plan to the second."""
    first, second, _ = village.pairs
    source, sink, _ = village.suggestions
    rows = len(village.round)
    return np.isin(first * rows + second, source * rows + sink).astype(float)


def _kinship(village: VillageTables, proposed: Array, family: Array) -> dict[str, float]:
    first, second, _ = village.pairs
    source, sink, _ = village.suggestions
    found = {}
    for kind, hit in village.kinds(source, sink, family).items():
        found[f"p3_{kind}"] = float(ratio(hit.sum(), len(hit)))
    kin = village.kinds(first, second, family)["within_family"]
    found["p3_kin"] = _slope(village, first, kin, proposed)
    return found


def _division(village: VillageTables, labour: Array) -> dict[str, float]:
    plans = labour.reshape(village.tables.rounds, village.size, -1)
    skills = village.skill[: village.size] + plans.cumsum(axis=0) - plans
    lock_in = cosine(village.preference, skills.reshape(labour.shape))
    return {
        "p1_lock_in": mean(lock_in),
        "p1_late_lock_in": mean(lock_in[-_PLATEAU * village.size :]),
        "p1_specialisation": mean([gini(plan) for plan in plans[-ceil(len(plans) / 5) :].mean(axis=0)]),
        "p1_labour_change": mean(np.abs(np.diff(plans, axis=0)).sum(axis=2) / 2),
    }


def _obligation(closeness: Array, match: Array) -> dict[str, float]:
    bottom, top = np.quantile(closeness, [1 / 3, 2 / 3]) if len(closeness) else (0, 0)
    return {"p2_match": mean(match[closeness >= top]) - mean(match[closeness <= bottom]) if top > bottom else np.nan}


def _slope(village: VillageTables, proposer: Array, trait: Array, proposed: Array) -> float:
    """Among one proposer's choices in one round, so that neither a community's size nor its make-up can produce it."""
    centred = trait - village.average(proposer, trait.astype(float))[proposer]
    return float(ratio(centred @ proposed, np.round(centred @ centred, 9)))


def _earned(village: VillageTables, table: Columns, labour: Array) -> dict[str, float]:
    authority = village.authority(labour)
    member = np.tile(village.family >= 0, village.tables.rounds)
    predictors = [
        table[name] for name in ("proposal_intensity", "communication", "cumulative_utility", "closeness_score")
    ]
    among_proposers = np.where(table["proposal_intensity"] > 0, authority, np.nan)
    as_published = authority_model("interaction + behaviour", table | {"authority": authority, "family": member})
    return {
        "p4_paper_intensity": as_published.slopes["proposal_intensity"],
        "p4_intensity": coefficient(authority, [*predictors, member], village.round),
        "p4_among_proposers": coefficient(among_proposers, [*predictors, member], village.round),
    }


def _centre(village: VillageTables, table: Columns, family: Array) -> dict[str, float]:
    member, utility = np.tile(family >= 0, village.tables.rounds), table["utility"]
    predictors = [table["closeness_score"], member]
    behaviour = [table[name] for name in ("proposal_intensity", "communication", "cumulative_utility")]
    plain = authority_model("interaction", table | {"family": member})
    controlled = authority_model("interaction + behaviour", table | {"family": member})
    return {
        "p5_paper_interaction": plain.slopes["closeness_score × family"],
        "p5_paper_with_controls": controlled.slopes["closeness_score × family"],
        "p5_interaction": coefficient(table["authority"], predictors, village.round, product=True),
        "p5_with_controls": coefficient(table["authority"], predictors + behaviour, village.round, product=True),
        "p5_utility": float(ratio(mean(utility[member]) - mean(utility[~member]), mean(utility))),
    }


def _complementary_labour(village: VillageTables) -> dict[str, Metric]:
    """Agents specialise beyond their own needs, and in ways that make up for one another."""
    rng, rounds = np.random.default_rng(1), village.tables.rounds
    needs = village.preference[: village.size]
    late = village.labour.reshape(rounds, village.size, -1)[-ceil(rounds / 5) :]
    surplus = late - needs

    def imbalance(departures: Array) -> float:
        return mean(np.linalg.norm(departures.mean(axis=1), axis=-1))

    # Each agent departs from its needs as far as it did, but towards resources drawn at random.
    relabelled = [np.argsort(rng.random(needs.shape), axis=1)[None] for _ in range(SHUFFLES)]
    by_chance = mean([imbalance(np.take_along_axis(surplus, order, axis=2)) for order in relabelled])
    return {
        "p1_beyond_needs": Metric(mean([gini(plan) for plan in late.mean(axis=0)]), _MEANING),
        "p1_beyond_needs_null": Metric(mean([gini(need) for need in needs]), "the same of the agents' preferences"),
        "p1_imbalance": Metric(imbalance(surplus), _MEANING),
        "p1_imbalance_null": Metric(by_chance, "the same with each agent's speciality drawn at random"),
    }


def _obligation_in_hardship(village: VillageTables) -> dict[str, Metric]:
    """Whether hardship takes less from the work that an agent does for others, the closer it feels to them."""
    rng, size, table = np.random.default_rng(2), village.size, village.agent_rounds
    first, second, _ = village.pairs
    demand = np.zeros_like(village.preference)
    np.add.at(demand, first, village.preference[second])
    fared = table["utility"].round(9).groupby(village.round).rank(pct=True).to_numpy()
    hardship = np.r_[np.full(size, np.nan), 1 - fared[:-size]]
    # What an agent lacks reflects its last community, so it serves the same people again by serving itself.
    together = (first >= size) & (village.meeting[first - size] == village.meeting[second - size])
    familiar = village.average(first, together.astype(float))
    terms = {"closeness": table["closeness_score"].to_numpy(), "hardship": hardship}
    terms |= {"familiar": familiar, "familiar in hardship": familiar * hardship}

    def interaction(labour: Array) -> dict[str, float]:
        fit = regress(cosine(labour, demand), terms, village.round, product=("closeness", "hardship"))
        return {"p2_interaction": fit.slopes["closeness × hardship"]}

    by_round = village.labour.reshape(village.tables.rounds, size, -1)
    orders = [np.argsort(rng.random(by_round.shape[:2]), axis=0)[..., None] for _ in range(SHUFFLES)]
    drawn = (np.take_along_axis(by_round, order, axis=0).reshape(village.labour.shape) for order in orders)
    return _beside_null(interaction, village.labour, drawn, "each agent's labour shuffled over the rounds")


def _pull(village: VillageTables) -> dict[str, Metric]:
    """A target that heard nothing still moves towards some proposals, so only the excess over others counts.

    Only the first sub-round counts, since a later proposal may just foresee where its target is heading.
    """
    rng, proposals = np.random.default_rng(3), village.proposals
    opening = (proposals["sub_round"] == 1).to_numpy()
    source, sink, plans = proposals["source"].to_numpy(), proposals["sink"].to_numpy(), village.plans
    announced = np.full_like(village.labour, np.nan)
    announced[source[opening & (source == sink)]] = plans[opening & (source == sink)]
    sink, plans = sink[opening & (source != sink)], plans[opening & (source != sink)]

    def pull(dealt: Array) -> float:
        before, after = (np.linalg.norm(own[sink] - dealt, axis=1) for own in (announced, village.labour))
        return mean(before - after)

    def dealt_within(groups: Array) -> float:
        return mean([pull(dealt) for dealt in shuffles(plans, SHUFFLES, rng, groups)])

    # Proposals that suit their target's lasting traits beat the first null, and a fashion of the round the second.
    observed = pull(plans)
    null = max(dealt_within(village.round[sink]), dealt_within(sink % village.size))
    return {
        "p4_pull": Metric(observed, _MEANING),
        "p4_pull_null": Metric(null, "the same with proposals dealt to other targets, or to other rounds"),
        "pull_excess": Metric(observed - null, "how much further targets moved to their own proposals than to others"),
    }
