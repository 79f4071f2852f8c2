"""A deliberative poll, after Fishkin: a sample of the public reads a briefing and talks it over in small groups.

The respondents in invented_respondents.csv are invented. They stand for no real population, and the rules for no real
person, so nothing that comes of them is a finding. Bring your own with `.replace(agents=load_survey(...))`.
"""

from statistics import fmean

from pydantic import BaseModel, Field

from careb import Ask, Event, Scenario, World, load_survey


class Statement(BaseModel):
    words: str = Field(max_length=400, description="what you say to your group")
    position: int = Field(ge=1, le=5, description="1 strongly against, 3 neither, 5 strongly for")


class Forum(World):
    """In each round everyone speaks once, and hears the rest of a small group."""

    reflects = False  # --set modules=all adds the four modules.

    proposal: str = "building a nuclear power station in the region"
    briefing: str = (
        "Those in favour say that it gives steady power with little carbon, and skilled jobs. "
        "Those against say that it is slow and costly to build, and that its waste must be kept safe for ages."
    )
    group_size: int = Field(default=6, ge=2, frozen=True)
    talk: bool = True  # Without it, everyone reads the briefing and thinks aloud alone.

    templates = {
        "instructions": "You are at a public forum on {proposal}.\nThe briefing says: {briefing}",
        "question": "What do you think of the proposal, and why?",
        "spoke": "spoke on the proposal",
    }

    def setup(self, society):
        order = society.rng("groups").sample(society.names, len(society.names))
        count = max(1, round(len(order) / self.group_size))
        self.groups = {name: order[place % count :: count] for place, name in enumerate(order)}

    def instructions(self, society):
        return society.phrase("instructions", proposal=self.proposal, briefing=self.briefing)

    def round(self, society):
        question = society.phrase("question")
        said = yield [Ask(name, "speaking", question, Statement, speak) for name in society.names]
        for name, statement in zip(society.names, said, strict=True):
            heard = {"witnesses": self.groups[name], "unheard": not self.talk}
            data = {"position": statement.position}
            society.emit(Event(name, "speech", society.phrase("spoke"), quote=statement.words, data=data, **heard))
            society.record(name, position=statement.position)


def speak(mind):
    """Weigh my first opinion, the trait `opinion` from 1 to 5, equally with the mean of what I recall others saying."""
    first = mind.trait("opinion", lambda rng: rng.randint(1, 5))
    others = [one.event for one in mind.past if one.event.kind == "speech" and one.event.actor != mind.name]
    position = round((first + fmean(event.data["position"] for event in others)) / 2) if others else first
    stand = ("strongly against", "against", "undecided about", "for", "strongly for")[position - 1]
    return Statement(words=f"I am {stand} it.", position=position)


def scenario(size: int = 12):
    people = load_survey(
        "invented_respondents.csv",
        facts={"age": None, "area": None, "party": None, "nuclear": "Do you support nuclear power?"},
        traits={"nuclear": "opinion"},
        labels={"nuclear": dict(enumerate(["strongly oppose", "oppose", "neither", "support", "strongly support"], 1))},
        weight="weight",
        id="id",
        draw=size,
    )
    return Scenario("deliberative-poll", world=Forum(), agents=people, rounds=3)
