import pytest

import careb
from careb.testing import ScriptedModel

SMALL = {
    "dilemma": {"rounds": 10},
    "echo-chamber": {"size": 15, "degree": 4, "rounds": 4, "activation": 0.7},
    "peer-feed": {"feed": "distributed-sources", "rounds": 3},
}


@pytest.fixture(params=SMALL)
def scenario(request):
    return careb.load_scenario(request.param, **SMALL[request.param])


def test_modules_change_behaviour_and_the_run_replays_without_code(scenario):
    plain, feeling = careb.run(scenario, seed=2), careb.run(scenario.set(modules="all"), seed=2, out="run.careb")
    assert not plain.table("agent_rounds").equals(feeling.table("agent_rounds"))
    assert careb.Run("run.careb").replay() == feeling.digest


def test_a_model_plays_and_no_group_shows_without_kinship(scenario):
    model, agents = ScriptedModel(), [agent.replace(group="Zorn") for agent in scenario.agents]
    result = careb.run(scenario.set(agents=agents, kinship=False, rounds=2), model=model)
    assert model.prompts and not any("Zorn" in prompt for prompt in model.prompts)
    assert set(result.table("steps")["mode"]) == {"model"}


@pytest.mark.parametrize(
    ("name", "metric"), [("dilemma", "cooperation"), ("echo-chamber", "assortativity"), ("peer-feed", "survival")]
)
def test_the_command_line(cli, name, metric):
    outcome = cli("run", name, "--set", "rounds=2")
    assert outcome.code == 0 and metric in outcome.out
