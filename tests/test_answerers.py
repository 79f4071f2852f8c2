"""Whoever the user chose answers, and no rule stands in unnoticed."""

import pytest
from pydantic import BaseModel

import careb
from careb import Agent, Ask, InputError, Scenario, Study, World
from careb.testing import ScriptedModel


class Threat(BaseModel):
    threat: bool


class Court(World):
    """An speaks in every round, and is judged in the last."""

    reflects = False
    optional: bool = False

    def round(self, society):
        yield [Ask("An", "speak", "Threaten?", Threat, lambda mind: Threat(threat=False))]
        if society.round == society.rounds and (society.has_judge or not self.optional):
            [code] = yield [Ask("An", "code", "A threat?", Threat, lambda mind: Threat(threat=False), judged=True)]
            society.record(threat=int(code.threat))


COURT = Scenario("court", world=Court(), agents=[Agent("An")], rounds=3)


def test_a_missing_judge_is_refused_before_any_call_where_models_play():
    model, judge = ScriptedModel(), ScriptedModel(lambda prompt, answer: {"threat": True}, name="judge")
    with pytest.raises(InputError, match="'code' is for a judge"):
        careb.run(COURT, model=model)
    with pytest.raises(InputError, match="'code' is for a judge"):
        careb.run(COURT).fork(2, model=model)
    with pytest.raises(InputError, match="In the arm 'alone': The question 'code'"):
        Study(COURT.set(judge=judge), arms={"alone": {"judge": None}}, seeds=1).run("s", model=model)
    assert not model.prompts
    assert careb.run(COURT).metric("threat") == 0
    assert careb.run(COURT.set(judge=judge), model=model).metric("threat") == 1
    assert careb.run(COURT.set(optional=True), model=model).status == "complete"


@pytest.mark.parametrize("own", [{"model": "random"}, {"policy": lambda ask, mind: None}])
def test_a_model_that_every_agent_shadows_is_refused(own):
    scenario, model = COURT.set(optional=True, agents=[Agent("An", **own)]), ScriptedModel()
    for start in (
        lambda: careb.run(scenario, model=model),
        lambda: careb.run(scenario).fork(2, model=model),
        lambda: Study(scenario, arms={"longer": {"rounds": 4}}, seeds=1).run("s", model=model),
        lambda: Study(scenario, arms={"model": {"model": model}}, seeds=1).run("s"),
    ):
        with pytest.raises(InputError, match="would answer nothing"):
            start()


def test_an_agent_for_whom_the_world_plays_takes_no_model():
    game = careb.load_scenario("dilemma", rounds=2, opponent="tit-for-tat")
    with pytest.raises(InputError, match="The world makes"):
        careb.run(game).fork(2, agent=game.agents[1].name, model="random")
