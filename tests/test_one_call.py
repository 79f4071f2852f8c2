"""One-call reflection: modules answer together, and each can still be switched off, traced, forced and explained."""

import pytest
from pydantic import BaseModel

import careb
from careb import InputError, Module, Study
from careb.cognition import BDI, Ethics
from careb.testing import ScriptedModel

CALL = "one-call reflection"
MODULES = ["empathy", "ethics", "identity", "bdi"]


@pytest.fixture
def game():
    return careb.load_scenario("dilemma", rounds=2, modules="all", reflection="one-call")


def is_joint(answer):
    return "1" in answer


def reflection(run, agent="Robin", round=1):
    return {step.step: step for step in run.trace(agent, round=round) if step.step in (*MODULES, "echo")}


def calls(run, agent="Robin", round=1):
    """The steps under which the agent's calls of that round are journaled, apart from its action."""
    own = run.table("calls").query(f"agent == '{agent}' and round == {round} and attempt == 1")
    return sorted(step for step in own["step"] if step in MODULES or step.startswith(CALL))


def test_one_reply_gives_each_module_its_own_step_and_takes_effect(game, cli):
    def script(prompt, answer):
        if is_joint(answer):
            answer["3"]["levels"] = dict.fromkeys(answer["3"]["levels"], 1)
            answer["4"]["beliefs"] = "The well is dry."

    model = ScriptedModel(script)
    run = careb.run(game, model=model, out="a.careb")
    steps = reflection(run)
    assert calls(run) == [CALL]
    assert [(name, step.mode, len(step.calls)) for name, step in steps.items()] == [
        ("empathy", "model", 1), ("ethics", "model", 0), ("identity", "model", 0), ("bdi", "model", 0)
    ]  # fmt: skip
    assert set(run.table("ties").query("round == 1 and agent == 'Robin'")["after"]) == {1}
    assert "The well is dry." in run.trace("Robin", round=2)[0].calls[0].prompt[-1][1]

    prompt = steps["empathy"].calls[0].prompt[-1][1]
    places = [prompt.index(game.wording()[f"{name}.prompt"]) for name in MODULES]
    assert places == sorted(places)
    assert not any(f'"{name}"' in prompt for name in MODULES)  # A placebo takes such a name.

    assert CALL in set(run.table("usage")["step"])
    assert CALL in str(run.trace("Robin", round=1)).splitlines()[0]
    assert f"agents used {CALL}" in cli("methods", "a.careb").out
    assert cli("replay", "a.careb").code == 0
    assert CALL not in careb.run(game.set(reflection="per-module"), model=model).methods()


def test_off_means_off_for_all_or_for_one(game):
    agents = [agent.replace(without=["identity"]) if agent.name == "Robin" else agent for agent in game.agents]
    run = careb.run(game.replace(agents=agents).without("ethics"), model=ScriptedModel())
    steps = reflection(run, round=2)
    assert [step.mode for step in steps.values()] == ["model", "off", "off", "model"]
    prompt, words = steps["empathy"].calls[0].prompt[-1][1], game.wording()
    assert [words[f"{name}.prompt"] in prompt for name in MODULES] == [True, False, False, True]
    assert "verdict" not in prompt
    assert calls(run) == [CALL]


def test_a_paused_run_resumes_to_the_same_end(game):
    whole = careb.run(game, model=ScriptedModel())
    with pytest.raises(careb.Paused):
        careb.run(game, model=ScriptedModel(), max_calls=2, out="a.careb")
    model = ScriptedModel()
    assert careb.run(game, model=model, out="a.careb").digest == whole.digest
    assert len(model.prompts) == len(whole.table("calls")) - 2


def test_a_fallback_gives_what_the_rules_give_one_after_another():
    hamlet = careb.load_scenario("hamlet", rounds=2)
    mute = ScriptedModel(lambda prompt, answer: "Pass.")
    run = careb.run(hamlet.set(reflection="one-call"), model=mute, attempts=1, fallback="rules")
    steps, ruled = run.table("steps"), careb.run(hamlet).table("steps")
    assert set(steps["mode"]) == {"fallback"}
    assert steps["output"].tolist() == ruled["output"].tolist()


def test_a_forced_module_keeps_the_earlier_answers_and_moves_the_later(game):
    model = ScriptedModel()
    run = careb.run(game, model=model)
    before = reflection(run)
    judgments = {
        other: {"reason": "It broke my oar.", "verdict": "repressive"} for other in before["ethics"].output["judgments"]
    }
    fork = run.fork(1, agent="Robin", force={"ethics": {"judgments": judgments}})
    after = reflection(fork)
    assert after["empathy"].output == before["empathy"].output
    assert after["empathy"].calls[0].inherited
    assert after["ethics"].mode == "forced"
    assert "It broke my oar." in after["identity"].calls[0].prompt[-1][1]
    assert calls(fork) == [CALL, f"{CALL}#2"]


def test_why_scores_one_part_and_finds_a_planted_cause(game):
    judging = game.wording()["ethics.prompt"]

    def script(prompt, answer):
        if is_joint(answer):
            for part in (part for part in answer.values() if "levels" in part):
                part["levels"] = dict.fromkeys(part["levels"], 1 if judging in prompt else 5)

    found = careb.run(game, model=ScriptedModel(script)).why("Robin", 2, "identity")
    assert [cause.cause for cause in found.causes if cause.matters] == ["ethics"]
    assert found.noise == 0


class Pick(BaseModel):
    word: str


class Echo(Module):
    """Its one option is ethics' verdict of this round."""

    name, output, prompt = "echo", Pick, "Say it again."

    def options(self, mind):
        judged = mind.outputs.get("ethics")
        return {"word": [one.verdict for one in judged.judgments.values()] if judged else ["nothing"]}

    def rule(self, mind):
        return {"word": self.options(mind)["word"][0]}


class StrictEcho(Echo):
    def options(self, mind):
        return {"word": [one.verdict for one in mind.outputs["ethics"].judgments.values()]}


@pytest.mark.parametrize("echo", [Echo(), StrictEcho()])
def test_a_module_whose_options_depend_on_an_earlier_one_is_offered_the_real_ones(game, echo):
    run = careb.run(game.replace(modules=["empathy", "ethics", echo, "bdi"]), model=ScriptedModel())
    for round in (1, 2):
        steps = reflection(run, round=round)
        [judgment] = steps["ethics"].output["judgments"].values()
        assert steps["echo"].output == {"word": judgment["verdict"]}
        assert calls(run, round=round) == [CALL, f"{CALL}#2"]
    assert echo.prompt not in steps["empathy"].calls[0].prompt[-1][1]  # It is not paid for twice in every round.


def test_modules_are_joined_only_where_the_model_and_the_graph_allow(game):
    other = ScriptedModel(name="other")
    run = careb.run(game.replace(modules=["empathy", "ethics", "identity", BDI(model=other)]), model=ScriptedModel())
    assert calls(run) == ["bdi", CALL]
    assert len(other.prompts) == 4  # Two agents in two rounds.

    def never_judge(graph):
        graph.add_conditional_edges("empathy", lambda state: "identity", ["ethics", "identity"])

    run = careb.run(game.replace(wiring=never_judge), model=ScriptedModel())
    assert calls(run) == ["empathy", CALL]
    assert list(reflection(run)) == ["empathy", "identity", "bdi"]


def test_it_is_refused_where_it_could_have_no_effect(game):
    model = ScriptedModel()
    with pytest.raises(InputError, match="no language model answers"):
        careb.run(game)
    for scenario in (game.without("empathy", "ethics", "bdi"), game.replace(modules=[Ethics(model="rules"), "bdi"])):
        with pytest.raises(InputError, match="no agent has two modules"):
            careb.run(scenario, model=model)
    assert not model.prompts


@pytest.mark.slow
def test_an_arm_varies_it_and_its_replies_that_were_asked_again_are_counted(game, cli):
    again = game.wording()["frame.again"].partition("{")[0]
    model = ScriptedModel(lambda prompt, answer: "Hm." if is_joint(answer) and again not in prompt else None)
    arms = {"joint": {"reflection": "one-call"}}
    results = Study(game.set(reflection="per-module", model=model), arms=arms, seeds=2).run(out="study", workers=1)
    [row] = results.replies().query("asked_again > 0").to_dict("records")
    assert (row["arm"], row["step"], row["rate"]) == ("joint", CALL, 1)
    assert "modules answer together, is used in joint." in cli("methods", "study").out
