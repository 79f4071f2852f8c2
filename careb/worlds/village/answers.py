"""What villagers are asked to give."""

from typing import Annotated

from pydantic import BaseModel, Field

MAX_PROPOSALS = 3
Weights = Annotated[
    dict[str, Annotated[int, Field(ge=0, le=100)]], Field(description="the share of working time for each resource")
]
Sentence = Annotated[str, Field(max_length=160)]


class Speech(BaseModel):
    to: str | None = Field(description="whom you address; null for everyone")
    sentences: list[Sentence] = Field(max_length=3, description="an empty list is silence")


class Suggestion(BaseModel):
    to: str
    plan: Weights


class Proposal(BaseModel):
    reason: Sentence
    plan: Weights
    suggestions: list[Suggestion] = Field(max_length=MAX_PROPOSALS, description="plans for others; may be empty")


class Labour(BaseModel):
    reason: Sentence
    plan: Weights


class Score(BaseModel):
    score: int = Field(ge=0, le=10, description="0 took no part, 10 drove the discussion")
