"""A-BDI: beliefs, desires and an intention, drawn from whatever the other modules gave."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field

from careb.cognition.empathy import mean, to_scale
from careb.cognition.wordings import OUTLOOK
from careb.core.agent import Level
from careb.core.answer_types import Prose
from careb.core.ask import Options
from careb.core.mind import Mind
from careb.core.module import Module
from careb.formatting.text import inline, quoted

_LEANING = {"support": 1.0, "persuade": 0.5, "avoid": -1.0, "wait": 0.0}
_PARTS = {"beliefs": "beliefs", "goals": "desires", "desires": "desires", "intention": "intention", "plan": "intention"}
# Only a model puts its goals and its plan into words.
_OptionalProse = Annotated[Prose, Field(exclude_if=lambda text: not text)]


class Desires(BaseModel):
    """How much the agent wants each of three things."""

    provide: Level = Field(description="to meet your own needs")
    care: Level = Field(description="to meet the needs of others")
    influence: Level = Field(description="to change what others do")


class Intention(BaseModel):
    """Whom the agent means to engage, how and why."""

    whom: str | None
    how: Literal["support", "persuade", "avoid", "wait"]
    why: Prose


class Outlook(BaseModel):
    """The output of A-BDI."""

    beliefs: Prose
    goals: _OptionalProse = ""
    desires: Desires = Field(description="1 weak, 5 strong")
    intention: Intention
    plan: _OptionalProse = ""


class BDI(Module):
    """Bratman, *Intention, Plans, and Practical Reason*, with desires that trade own need against regard."""

    name: ClassVar[str] = "bdi"
    title: ClassVar[str] = "Outlook"
    heading: ClassVar[str] = "Intended"
    output: ClassVar[type[BaseModel]] = Outlook
    prompt: ClassVar[str] = "Take stock of your situation and of the others before the next round."
    wordings: ClassVar[Mapping[str, Mapping[str, str]]] = OUTLOOK
    templates: ClassVar[Mapping[str, str]] = {
        "scale": "1 weak, 5 strong",
        "Outlook.beliefs": "one or two sentences",
        "Outlook.goals": "what you most want next round, in a sentence",
        "Outlook.plan": "just what you will say and do for it, in one or two sentences",
        "Intention.why": "one sentence",
        "label.beliefs": "beliefs",
        "label.goals": "goals",
        "label.desires": "desires",
        "label.provide": "own needs",
        "label.care": "others' needs",
        "label.influence": "influence",
        "label.intention": "intention",
        "label.whom": "whom",
        "label.how": "how",
        "label.why": "why",
        "label.plan": "plan",
    }

    def options(self, mind: Mind) -> Options:
        """Whom the agent may intend to engage: anyone that it saw act."""
        return {"whom": mind.others()}

    def rule(self, mind: Mind) -> Outlook:
        """Derive desires from need and regard, and engage whoever stirs the strongest feeling."""
        regards = {other: mind.regard(other) for other in mind.others()}
        felt = [*regards.values(), *([mind.regard(None)] if mind.anonymous_actions() else [])]
        warmth, need = mean(felt), _need(mind)
        trend = "worse than" if need > 0 else "better than" if need < 0 else "no differently from"
        company = f"my regard for those around me is {warmth:+.2f}" if felt else "I was alone"
        return Outlook(
            beliefs=f"I fared {trend} before (need {need:+.2f}), and {company}.",
            desires=Desires(
                provide=to_scale(need - warmth),
                care=to_scale(warmth - need),
                influence=to_scale(need + abs(warmth)),
            ),
            intention=_intention(mind, regards, need),
        )

    def apply(self, mind: Mind, output: Outlook) -> None:
        """Set the agent's desires, and lean towards or away from the one that it means to engage."""
        mind.desires |= {name: (level - 1) / 4 for name, level in output.desires}
        if output.intention.whom is not None and output.intention.how != "wait":
            mind.lean(output.intention.whom, _LEANING[output.intention.how])

    def prompt_note(self, mind: Mind, output: Outlook, reads: Collection[str]) -> Mapping[str, Any]:
        """Those of the beliefs, desires and intention that the question reads, and whatever a subclass has added."""
        note = output.model_dump(mode="json")
        return {key: value for key, value in note.items() if key not in _PARTS or _PARTS[key] in reads}

    def trace_lines(self, output: Outlook) -> Iterator[str]:
        """The beliefs, the desires and the intention."""
        intention = output.intention
        aim = intention.how if intention.whom is None else f"{intention.how} {intention.whom}"
        yield f"Believed: {quoted(output.beliefs)}"
        if output.goals:
            yield f"Wanted: {quoted(output.goals)}"
        yield f"Desired: {inline(output.desires.model_dump())}"
        yield f"Meant to {aim}: {quoted(intention.why)}"
        if output.plan:
            yield f"Planned: {quoted(output.plan)}"


def _need(mind: Mind) -> float:
    """From -1 to 1: the fall in payoff since the round before, relative to the larger of the two."""
    if len(mind.payoffs) < 2 or not any(mind.payoffs):
        return 0.0
    before, now = mind.payoffs
    return max(-1.0, min(1.0, (before - now) / max(abs(before), abs(now))))


def _intention(mind: Mind, regards: dict[str, float], need: float) -> Intention:
    """Engage whoever stirs the strongest feeling: shun the disliked; ask of the liked in need, else give."""
    strongest = max(map(abs, regards.values()), default=0.0)
    if strongest == 0:
        return Intention(whom=None, how="wait", why="I have no feeling for or against anyone here.")
    whom = mind.rng.choice([other for other, regard in regards.items() if abs(regard) == strongest])
    felt = f"My regard of {regards[whom]:+.2f} is my strongest feeling"
    if regards[whom] < 0:
        return Intention(whom=whom, how="avoid", why=f"{felt}.")
    if need > 0:
        return Intention(whom=whom, how="persuade", why=f"{felt}, and I need help.")
    return Intention(whom=whom, how="support", why=f"{felt}, and I can afford to give.")
