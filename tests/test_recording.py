"""The runs of real models that come with careb."""

from pathlib import Path

import pytest

import careb
from tests.conftest import ROOT

TODAYS, GAME, EARLIER = "smollm3-hamlet", "smollm3-public-goods", "granite-hamlet"


def shipped_bytes():
    return {path.name: path.read_bytes() for path in (ROOT / "recordings").iterdir()}


@pytest.mark.parametrize("name", [TODAYS, EARLIER])
def test_it_is_listed_and_can_be_traced_and_reported_by_name(cli, name):
    before = shipped_bytes()
    assert name.partition("-")[0] in cli("list", "--json").json["recordings"][name]
    assert "Believed" in cli("trace", name, "--agent", "An").out
    for command in (["show"], ["methods"], ["analyze"], ["report", "--out", "r.html"], ["export", "--out", "tables"]):
        assert cli(command[0], name, *command[1:]).code == 0
    assert shipped_bytes() == before


@pytest.mark.parametrize(("name", "rounds"), [(TODAYS, 1), (GAME, 10), (EARLIER, 2)])
def test_no_text_in_it_was_cut_and_no_stand_in_or_rescaled_plan_was_used(name, rounds):
    result = careb.Run(name)
    calls = result.table("calls")
    assert (result.status, result.rounds, result.summary().calls.fallback) == ("complete", rounds, 0)
    assert set(calls["finish"]) == {"stop"}
    assert not calls["problem"].str.contains("clipped|proportions").any()


def test_todays_replays_and_new_questions_need_a_copy(cli):
    """A change to the village's prompts needs a new recording. docs/small-models.md has the command."""
    assert "the digest is confirmed" in cli("replay", TODAYS).out
    refused = cli("interview", TODAYS, "--ask", "Who are you?")
    assert refused.code == 2 and "Copy it to a folder of yours" in refused.err


def test_todays_holds_an_explanation_that_names_a_cause(cli):
    before = shipped_bytes()
    found = cli("why", TODAYS, "--agent", "An", "--round", 1, "--step", "identity", "--json").json
    assert [cause["cause"] for cause in found["causes"] if cause["matters"]] == ["Chen"]
    assert found["calls"]["total"] == 96 and shipped_bytes() == before


def test_the_game_replays_and_the_manual_gives_its_contributions(cli):
    assert "the digest is confirmed" in cli("replay", GAME).out
    shares = " | ".join(f"{share:.2f}" for share in careb.Run(GAME).table("rounds")["contribution"])
    assert f"| Punishment, modules | {shares} |" in (ROOT / "docs" / "public-goods.md").read_text(encoding="utf-8")


def test_the_earlier_ones_explanation_and_interview_are_read_with_no_model(cli):
    found = cli("why", EARLIER, "--agent", "Bo", "--round", 1, "--samples", 4, "--json").json
    assert found["calls"]["total"] > 20 and {"An", "Chen", "Dana"} <= {cause["cause"] for cause in found["causes"]}
    assert len(cli("interview", EARLIER, "--after", 1, "--ask", "purpose", "--json").json["answers"]) == 4
    refused = cli("interview", EARLIER, "--ask", "Who are you?")
    assert refused.code == 2 and "install careb 0.2.0" in refused.err


def test_a_file_of_that_name_comes_first(hamlet):
    careb.run(hamlet, out=TODAYS)
    assert careb.Run(TODAYS).path.resolve() == Path(TODAYS).resolve()
