"""SmolLM2 behind a real Ollama. It proves the plumbing, and is too small to say anything about societies."""

import pytest

import careb

pytestmark = pytest.mark.real_model


def test_hamlet_completes_a_round_and_replays_without_the_server(cli, real_server):
    """This model cannot make a plan add up, so such answers get a marked stand-in."""
    model = ("--model", "ollama:smollm", "--base-url", real_server, "--attempts", 1, "--fallback", "rules")
    result = cli("run", "hamlet", "--rounds", 1, "--set", "sub_rounds=1", "--out", "run.careb", "--json", *model)

    assert result.code == 0, result.err
    assert (result.json["status"], result.json["rounds"]) == ("complete", 1)
    run = careb.Run("run.careb")
    steps = [step for name in run.agents for step in run.trace(name) if step.output is not None]
    assert {"speech", "empathy", "ethics", "identity"} <= {step.step for step in steps if step.mode == "model"}
    assert all((step.mode == "fallback") == (step.calls[0].status == "invalid") for step in steps)
    assert all(sum(step.output["plan"].values()) == 100 for step in steps if step.step == "labour")
    assert all(step.calls[0].input_tokens > 100 for step in steps)
    assert cli("replay", "run.careb", "--json").json["digest"] == result.json["digest"]


def test_a_model_that_the_server_lacks_is_one_line(cli, real_server):
    result = cli("run", "dilemma", "--model", "ollama:smolm", "--base-url", real_server)
    assert (result.code, "does not know this model" in result.err) == (3, True), result.err
