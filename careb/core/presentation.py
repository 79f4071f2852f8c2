"""The form of prompts, apart from their content."""

from typing import Literal

from careb.core.settings import Settings


class Presentation(Settings):
    """The form of prompts. No choice here changes the society, so none of them should change a finding.

    Attributes:
        persona: How the persona is laid out.
        history: How the events that an agent saw are laid out.
        instructions: Where the world's rules go: in the system message, or at the start or the end of the user's.
        wording: "plain"; "formal", which rewords only the headings; or one of the world's `wordings`, such as a
            paraphrase, a translation, or the village's "guided", which adds help for small models.
        option_order: The order in which an answer's choices are listed.
        people_order: "shuffled" lists people in an order drawn for each agent and round: in an answer's choices and
            keys, in kin and ties, in the lists and tables that a world shows, and in what they did at the same time.
            A tuple keeps its order, as a ranking must.
    """

    persona: Literal["prose", "bullets", "table"] = "prose"
    history: Literal["narrative", "table"] = "narrative"
    instructions: Literal["system", "first", "last"] = "system"
    wording: str = "plain"
    option_order: Literal["given", "reversed", "shuffled"] = "given"
    people_order: Literal["shuffled", "given"] = "shuffled"
