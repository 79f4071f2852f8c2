"""The measures of the Prisoner's Dilemma. A fixed opponent counts only towards mutual cooperation."""

from careb.metrics.measure import Measure, mean, measure
from careb.metrics.tables import Tables


def dilemma_metrics(tables: Tables) -> dict[str, Measure]:
    moves = tables.agent_rounds.dropna(subset="cooperated")
    mutual = tables.society_rounds["mutual_cooperation"]
    found = {
        "cooperation": measure(mean(moves["cooperated"]), "share of moves that cooperate", True),
        "mutual_cooperation": measure(mean(mutual), "share of rounds in which both cooperate", True),
        "payoff": measure(mean(moves["payoff"]), "mean score for a move", True),
    }
    for number, share in moves.groupby("round")["cooperated"].mean().items():
        found[f"cooperation_{number}"] = measure(share, f"cooperation in round {number}")
    return found
