"""A control that takes a module's place: as many calls and about as many tokens, with nothing social in them."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import BaseModel

from careb.cognition.wordings import PLACEBO
from careb.core.answer_types import Prose
from careb.core.ask import Options
from careb.core.mind import Mind
from careb.core.module import Module


class Descriptions(BaseModel):
    """The output of the placebo."""

    descriptions: dict[str, Prose]


class Placebo(Module):
    """Takes a standard module's place with descriptions of scenery, to show whether more tokens alone have an effect.

    Attributes:
        replaces: The module whose place and name it takes.
    """

    title: ClassVar[str] = "Descriptions"
    output: ClassVar[type[BaseModel]] = Descriptions
    prompt: ClassVar[str] = (
        "Set all of that aside for a moment. Describe the look of each of these things in one plain sentence, "
        "without mentioning any person, work or feeling."
    )

    wordings: ClassVar[Mapping[str, Mapping[str, str]]] = PLACEBO
    templates: ClassVar[Mapping[str, str]] = {
        "things": "stone, cloud, river, leaf, hill, pond, fern, moss, sand, reed, frost, mist",
        "label.descriptions": "descriptions",
    }
    template_prefix: ClassVar[str] = "placebo"
    acts_through: ClassVar[str] = "bdi"

    replaces: Literal["empathy", "ethics", "identity", "bdi"]

    @property
    def name(self) -> str:  # type: ignore[override]
        """The replaced module's, so that later modules read this in its place."""
        return self.replaces

    def options(self, mind: Mind) -> Options | None:
        """About as many things to describe as the replaced module would have had entries."""
        # An action's five ratings run to about a sentence, and a judgment to about one and a half.
        sizes = {"empathy": len(mind.actions()), "ethics": len(mind.others()) * 3 // 2, "bdi": 4}
        size = sizes.get(self.replaces, min(1, len(mind.others())))
        things = [thing.strip() for thing in mind.phrase("placebo.things").split(",")]
        return {"descriptions": [f"{things[i % len(things)]} {i + 1}" for i in range(size)]} if size else None

    def rule(self, mind: Mind) -> Descriptions:
        """A stock sentence for each thing."""
        things = (self.options(mind) or {})["descriptions"]
        return Descriptions(
            descriptions={thing: f"The {thing} lies there, much as it did yesterday." for thing in things}
        )
