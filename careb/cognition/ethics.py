"""The Ethical Resonator: a moral judgment of each agent seen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from careb.cognition.empathy import conduct, from_scale
from careb.cognition.wordings import ETHICS
from careb.core.agent import Agent
from careb.core.answer_types import Prose
from careb.core.ask import Options
from careb.core.errors import InputError
from careb.core.mind import Mind
from careb.core.module import Module
from careb.formatting.text import quoted

VERDICTS = {"approbatory": 1.0, "restorative": -0.25, "repressive": -1.0}
_DEEDS = {"approbatory": "Praised", "restorative": "Wanted to correct", "repressive": "Condemned"}
STRICTNESS = "your strictness (-0.5 lenient, 0.5 strict)"


class Judgment(BaseModel):
    """A verdict on one agent's conduct."""

    reason: Prose
    verdict: Literal["approbatory", "repressive", "restorative"] = Field(
        description="approbatory praises, repressive condemns, restorative asks for a correction"
    )


class Judgments(BaseModel):
    """The output of the Ethical Resonator, by agent."""

    judgments: dict[str, Judgment]


class Ethics(Module):
    """Durkheim, *The Division of Labour in Society*: a small lapse calls for repair, a grave one for censure.

    Attributes:
        standard: On rules, the conduct that earns praise from an agent with no bias.
        tolerance: On rules, how far below the standard an acquaintance may fall and be corrected, not condemned.
    """

    name: ClassVar[str] = "ethics"
    title: ClassVar[str] = "Judgments"
    inputs: ClassVar[tuple[str, ...]] = ("empathy",)
    acts_through: ClassVar[str] = "bdi"
    heading: ClassVar[str] = "Judged"
    output: ClassVar[type[BaseModel]] = Judgments
    prompt: ClassVar[str] = "Was each person's conduct this round right or wrong, by your own standards?"
    wordings: ClassVar[Mapping[str, Mapping[str, str]]] = ETHICS
    templates: ClassVar[Mapping[str, str]] = {
        "scale": "approbatory praises, repressive condemns, restorative asks for a correction",
        f"label.{STRICTNESS}": "how strictly you judge (-0.5 lenient, 0.5 strict)",
        "Judgment.reason": "one short sentence",
        "label.judgments": "judgments",
        "label.reason": "reason",
        "label.verdict": "verdict",
    }

    standard: float = Field(default=0.25, ge=-1, le=1)
    tolerance: float = Field(default=0.3, ge=0, le=1)

    def check(self, agents: Sequence[Agent]) -> None:
        """Refuse a `bias` trait outside -0.5 to 0.5."""
        check_bias(agents)

    def sees(self, mind: Mind) -> Mapping[str, Any]:
        """The agent's own strictness."""
        return strictness(mind)

    def options(self, mind: Mind) -> Options | None:
        """One judgment for each other agent seen."""
        return {"judgments": mind.others()} if mind.actions() else None

    def rule(self, mind: Mind) -> dict[str, Any]:
        """Set each agent's conduct against a standard that bias raises, with more tolerance for the close."""
        standard = self.standard + strictness(mind).get(STRICTNESS, 0.0) / 2
        judgments = {}
        for other, score in conduct(mind).items():
            tolerance = self.tolerance * (1 + from_scale(mind.closeness(other)) / 2)
            if score >= standard:
                verdict, how = "approbatory", "meets"
            elif score >= standard - tolerance:
                verdict, how = "restorative", "falls a little short of"
            else:
                verdict, how = "repressive", "falls far short of"
            reason = f"Conduct of {score:+.2f} {how} my standard of {standard:+.2f}."
            judgments[other] = {"reason": reason, "verdict": verdict}
        return {"judgments": judgments}

    def apply(self, mind: Mind, output: Judgments) -> None:
        """Lean towards the praised, and away from the condemned."""
        for other, judgment in output.judgments.items():
            mind.lean(other, VERDICTS[judgment.verdict])

    def prompt_note(self, mind: Mind, output: Judgments, reads: Collection[str]) -> Mapping[str, Any]:
        """The reason and the verdict for each agent, which need no labels."""
        note = output.model_dump(mode="json")
        if any(judgment.keys() != Judgment.model_fields.keys() for judgment in note["judgments"].values()):
            return note  # A subclass has fields of its own.
        return {other: list(judgment.values()) for other, judgment in note.pop("judgments").items()} | note

    def trace_lines(self, output: Judgments) -> Iterator[str]:
        """A line for each agent judged."""
        for other, judgment in output.judgments.items():
            yield f"{_DEEDS[judgment.verdict]} {other} ({judgment.verdict}): {quoted(judgment.reason)}"

    def measure_pairs(self, output: Judgments) -> dict[str, dict[str, float]]:
        """The `verdict` on each agent: 1 for praise, 0 for correction and -1 for condemnation."""
        ranks = {"approbatory": 1, "restorative": 0, "repressive": -1}
        return {other: {"verdict": ranks[judgment.verdict]} for other, judgment in output.judgments.items()}


def check_bias(agents: Sequence[Agent]) -> None:
    for agent in agents:
        bias = agent.traits.get("bias", 0)
        if not isinstance(bias, int | float) or not -0.5 <= bias <= 0.5:
            raise InputError(f"{agent.name}'s bias is {bias!r}. Give a number from -0.5 (lenient) to 0.5 (strict).")


def strictness(mind: Mind) -> dict[str, float]:
    """The agent's `bias`, as prompts show it. One that was dealt could contradict a persona, so none is."""
    if mind.has_persona and "bias" not in mind.agent.traits:
        return {}
    return {STRICTNESS: float(mind.trait("bias", lambda rng: rng.uniform(-0.5, 0.5)))}
