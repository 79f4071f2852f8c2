import pytest

import careb


def test_a_run_agrees_wholly_with_itself_and_only_echo_chambers_have_agreement(hamlet):
    chamber = careb.load_scenario("echo-chamber", size=40, rounds=4)
    ruled = careb.run(chamber)
    assert ruled.agreement(ruled) == {"action": 1, "target": 1}
    assert ruled.agreement(careb.run(chamber, model="random"))["action"] < 0.8
    with pytest.raises(careb.InputError, match="two runs of the echo chamber"):
        ruled.agreement(careb.run(hamlet))
