"""The Social Identity Matrix: how close the agent now feels to each other."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from careb.cognition.empathy import conduct
from careb.cognition.ethics import VERDICTS, Ethics, Judgments
from careb.cognition.wordings import IDENTITY
from careb.core.agent import Level
from careb.core.answer_types import Prose
from careb.core.ask import Options
from careb.core.member import NEUTRAL
from careb.core.mind import Mind
from careb.core.module import Module
from careb.formatting.text import inline, quoted


class Levels(BaseModel):
    """The output of the Social Identity Matrix."""

    reason: Prose
    levels: dict[str, Level] = Field(description="1 enemy, 3 neutral, 5 core partner")


class Identity(Module):
    """Tajfel and Turner, *An Integrative Theory of Intergroup Conflict*: we draw near those whom we can value.

    Attributes:
        drift: On rules, the chance that a level moves one step when it is a step or more from the level earned.
    """

    name: ClassVar[str] = "identity"
    title: ClassVar[str] = "Sense of closeness"
    inputs: ClassVar[tuple[str, ...]] = ("empathy", "ethics")
    acts_through: ClassVar[str] = "bdi"
    heading: ClassVar[str] = "Ties"
    output: ClassVar[type[BaseModel]] = Levels
    keeps_ties: ClassVar[bool] = True
    prompt: ClassVar[str] = (
        "How close do you feel to each now? Cooperation and kept commitments bring people closer; exploitation and "
        "indifference push them away. A level may stay."
    )
    wordings: ClassVar[Mapping[str, Mapping[str, str]]] = IDENTITY
    templates: ClassVar[Mapping[str, str]] = {
        "scale": "1 enemy, 3 neutral, 5 core partner",
        "Levels.reason": "one short sentence",
        "label.reason": "reason",
        "label.levels": "levels",
    }

    drift: float = Field(default=0.3, ge=0, le=1)

    def options(self, mind: Mind) -> Options | None:
        """One level for each other agent seen."""
        return {"levels": mind.others()} if mind.actions() else None

    def rule(self, mind: Mind) -> Levels:
        """A random draw decides whether a tie moves one step towards the level that the other's conduct has earned.

        So a tie may stay put after a wrong, or fall after a good deed that earned less than the tie stood at.
        """
        judged = mind.outputs.get(Ethics.name)
        levels, moves = {}, []
        for other, score in conduct(mind).items():
            if isinstance(judged, Judgments) and other in judged.judgments:
                score = (score + VERDICTS[judged.judgments[other].verdict]) / 2
            earned = NEUTRAL + 2 * score
            levels[other] = level = mind.closeness(other)
            chance = self.drift * min(1.0, abs(earned - level))
            stays = mind.rng.random() >= chance
            odds = f"It stood at {level} and earned {earned:.2f}, so the chance of a step was {chance:.0%}."
            mind.remark(other, f"{odds} The draw {'left it' if stays else 'moved it'}.")
            if not stays:
                levels[other] += 1 if earned > level else -1
                moves.append(f"{other} stood at {level} and earned {earned:.1f}")
        reason = "; ".join(moves) or "Nobody moved me this round"
        return Levels(reason=reason + "." if len(reason) < 160 else reason[:159] + "…", levels=levels)

    def apply(self, mind: Mind, output: Levels) -> None:
        """Set the agent's ties."""
        for other, level in output.levels.items():
            mind.set_closeness(other, level)

    def prompt_note(self, mind: Mind, output: Levels, reads: Collection[str]) -> Mapping[str, Any]:
        """The levels as they now stand, since the floor for kin may have raised one, unless the ties tell them."""
        if "ties" in reads:
            return output.model_dump(mode="json", exclude={"levels"})
        return output.model_dump(mode="json") | {"levels": {other: mind.closeness(other) for other in output.levels}}

    def trace_lines(self, output: Levels) -> Iterator[str]:
        """The reason, and the levels as given, before any floor for kin."""
        yield f"Because: {quoted(output.reason)}"
        yield f"Levels given: {inline(output.levels)}"

    def measure_pairs(self, output: Levels) -> dict[str, dict[str, float]]:
        """The `level` given to each agent, before any floor for kin."""
        return {other: {"level": level} for other, level in output.levels.items()}
