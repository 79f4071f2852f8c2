"""What villagers are asked to give. The descriptions of the fields are in `wording`."""

from typing import Annotated

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from careb.core.answer_types import Prose

MAX_PROPOSALS = 3
Percentages = dict[str, Annotated[int, Field(ge=0, le=100)]]
Plan = Annotated[Percentages, Field(json_schema_extra={"total": 100})]
PlanOrNone = Annotated[Percentages, Field(json_schema_extra={"total": 100, "may_be_empty": True})]
# Only a model names it. That steers the numbers which follow, and shows when they are not what it meant.
Most = Annotated[
    str | SkipJsonSchema[None],
    Field(exclude_if=lambda most: most is None, json_schema_extra={"largest_in": "plan"}),
]


class Speech(BaseModel):
    to: str | None
    sentences: list[Prose] = Field(max_length=3)


class Suggestion(BaseModel):
    to: str
    plan: PlanOrNone


class Proposal(BaseModel):
    reason: Prose
    most: Most = None
    plan: PlanOrNone
    suggestions: list[Suggestion] = Field(max_length=MAX_PROPOSALS)


class Labour(BaseModel):
    reason: Prose
    most: Most = None
    plan: Plan


class Score(BaseModel):
    score: int = Field(ge=0, le=10)
