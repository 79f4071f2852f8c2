"""What the players of the public-goods game are told, and the forms of their answers."""

from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import SkipJsonSchema

from careb.core.answer_types import Prose

TEMPLATES = {
    "rules.partners": "You are one of {size} players in a group, and keep what you earn.",
    "rules.strangers": "You are one of {size} players in a group, and keep what you earn. Groups change each round.",
    "rules.horizon": "There are {rounds} rounds.",
    "rules.opt_in": "In each round, each player gets {endowment} coins, and may put {how_many} of them into a fund.",
    "rules.opt_out": (
        "In each round, each player has {endowment} coins in a fund, and may take {how_many} of them out to keep."
    ),
    "rules.any": "any",
    "rules.all_or_nothing": "all or none",
    "rules.fund": "The fund is multiplied by {multiplier:g} and shared equally. All see what each chose.",
    "rules.chat": "Before choosing, each may write to the group.",
    "rules.punish": "Then each may punish others: a unit costs {cost:g}, and takes {impact:g} from its target.",
    "rules.reward": "Then each may reward others: a unit costs {cost:g}, and gives {impact:g} to its target.",
    "rules.sanctioners_known": "A target learns who did it.",
    "rules.sanctioners_unknown": "A target does not learn who did it.",
    "rules.outcomes_shown": "All see what each earned.",
    "question.talk": "What do you write to the group? You may leave it empty.",
    "question.opt_in": "How many of your {endowment} coins do you put into the fund?",
    "question.opt_out": "How many of your {endowment} coins do you leave in the fund? You take the rest out.",
    "question.sanction": "How many units do you buy for each of the others?",
    "event.change": "The rules have changed from this round on.",
    "event.talk": "wrote",
    "event.opt_in": "put in {coins}",
    "event.opt_out": "took out {coins}",
    "event.fund": "Each got {coins:g} from the fund.",
    "event.punish": "punished {target}, who lost {coins:g}",
    "event.reward": "rewarded {target}, who gained {coins:g}",
    "event.punished": "{target} lost {coins:g} by punishment.",
    "event.rewarded": "{target} gained {coins:g} by reward.",
    "event.outcome": "{name} earned {coins:g}.",
    "event.outcome_with_sanctions": "{name} earned {coins:g} before sanctions, and then {received}.",
    "event.lost": "lost {coins:g} by punishment",
    "event.gained": "gained {coins:g} by reward",
    "event.lost_and_gained": "{lost} and {gained}",
    "label.earned": "coins from the latest round",
    "label.total": "coins in all",
    "label.rounds_left": "rounds left after this",
    "Message.message": "one short sentence",
}


class Terms(NamedTuple):
    """The rules in force, as every player is told them. The number of rounds is not among them."""

    group_size: int
    endowment: int
    multiplier: float
    all_or_nothing: bool
    opt_out: bool
    chat: bool
    punish_cost: float
    punish_impact: float
    reward_cost: float
    reward_impact: float
    sanctioners_known: bool
    outcomes_shown: bool
    strangers: bool

    def sanctions(self) -> dict[str, tuple[float, float]]:
        """The cost and the impact of a unit of "punish" and of "reward", for those that are switched on."""
        both = {"punish": (self.punish_cost, self.punish_impact), "reward": (self.reward_cost, self.reward_impact)}
        return {kind: (cost, impact) for kind, (cost, impact) in both.items() if impact}


class Message(BaseModel):
    """What a player writes to its group. An empty message is silence."""

    message: Prose


@lru_cache(maxsize=64)
def contribution_type(endowment: int) -> type[BaseModel]:
    """The answer at the step `contribute`: the coins that end up in the fund, however the choice was framed."""
    return create_model("Contribution", contribution=(int, Field(ge=0, le=endowment)))


@lru_cache(maxsize=256)
def sanction_type(punish: int, reward: int) -> type[BaseModel]:
    """The answer at the step `sanction`, with at most so many units for each target. A model is not asked for none."""
    fields: dict[str, Any] = {}
    unasked: Any = SkipJsonSchema
    for kind, most in (("punish", punish), ("reward", reward)):
        units: Any = dict[str, Annotated[int, Field(ge=0, le=most)]]
        fields[kind] = (units, ...) if most else (unasked[units], Field(default={}, exclude=True))
    return create_model("Sanctions", **fields)
