import pytest

import careb

pytestmark = pytest.mark.real_model


def test_hamlet_completes_a_round_and_replays_without_the_server(cli, real_server):
    model = [
        "--model",
        "openai:smollm",
        "--base-url",
        real_server,
        "--concurrency",
        1,
        "--attempts",
        6,
        "--timeout",
        600,
    ]
    result = cli("run", "hamlet", "--rounds", 1, "--out", "run.careb", "--json", *model)

    assert result.code == 0, result.err
    assert (result.json["status"], result.json["rounds"], result.json["calls"]["fallback"]) == ("complete", 1, 0)
    steps = [step for step in careb.Run("run.careb").trace("An") if step["output"] is not None]
    assert {step["mode"] for step in steps} == {"model"}
    assert {"labour", "empathy", "ethics", "identity", "bdi"} <= {step["step"] for step in steps}
    assert all(step["calls"][-1]["input_tokens"] > 100 for step in steps)
    assert cli("replay", "run.careb", "--json").json["digest"] == result.json["digest"]
