"""Does talk change opinions more than a briefing alone? The respondents are invented, so the answer is no finding."""

from careb import Question, Study, load_scenario


def last_position(mind):
    """Without a model, an agent answers with what it last said, or else with its answer in the survey."""
    events = [*(memory.event for memory in mind.past), *mind.events]
    said = [event.data["position"] for event in events if event.actor == mind.name]
    return said[-1] if said else mind.agent.traits.get("opinion")


support = Question(
    "Do you support or oppose the proposal?",
    labels=["strongly oppose", "oppose", "neither", "support", "strongly support"],
    dont_know=True,
    rule=last_position,
)
study = Study(
    load_scenario("deliberative-poll"),
    baseline="talk",
    arms={"briefing only": {"talk": False}},
    contrasts=[("talk", "briefing only")],
    metrics={"support": support.change(), "undecided": support.change(3)},
)
