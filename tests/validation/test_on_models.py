"""Validation on a model: what it is shown, and what is paid for."""

import re
from pathlib import Path

import pytest

import careb
from careb.testing import ScriptedModel
from tests.providers.server import Say, Server
from tests.validation.conftest import LOTTERY, made_up

SIZES = {"players": 1, "decisions": 2, "samples": 3, "seeds": 1, "progress": False}
pytestmark = pytest.mark.usefixtures("rough_figures")


@pytest.fixture
def scenario():
    return careb.load_scenario(LOTTERY, modules="empathy")


def test_a_model_is_sampled_and_sees_only_earlier_rounds():
    def script(prompt, answer):
        return answer | {"stake": 1}

    model, people = ScriptedModel(script), made_up(2, 3, lambda rng, game, number: number + 1)
    found = careb.validate(LOTTERY, people, model=model, only="moves", samples=2, progress=False)
    assert (found.moves["bet"].fields["stake"], found.calls.total, len(model.prompts)) == (0.5, 24, 24)
    seen = sorted({tuple(sorted(set(re.findall(r"bet (\d) on", prompt)))) for prompt in model.prompts})
    assert seen == [(), ("2",), ("2", "3")]
    assert Path("runs/lottery-beside-people/validation.json").is_file()


def test_only_the_reflection_that_a_sample_needs_is_paid_for(scenario):
    model = ScriptedModel()
    careb.validate(scenario, made_up(3, 6), model=model, only="moves", out="out", **SIZES | {"seeds": None})
    decisions = [line.split(",") for line in Path("out/decisions.csv").read_text().splitlines()[1:]]
    [journal] = Path("out/journal/games").iterdir()
    calls = careb.Run(journal).table("inquiry_calls")
    reflected = calls[calls["step"].str.startswith("empathy")]
    assert sorted(reflected["round"]) == list(range(1, max(int(row[1]) for row in decisions))) != []
    assert (set(calls["agent"]), len(calls) - len(reflected)) == ({decisions[0][2]}, 6)
    assert len(model.prompts) == len(calls)


def test_it_is_budgeted_and_resumed(scenario):
    people, whole, parted = made_up(2, 3), ScriptedModel(), ScriptedModel()
    found = careb.validate(scenario, people, model=whole, out="whole", **SIZES)
    for budget in (2, 7):
        with pytest.raises(careb.Paused, match="budget"):
            careb.validate(scenario, people, model=parted, out="parted", max_calls=budget, **SIZES)
    assert careb.validate(scenario, people, model=parted, out="parted", **SIZES) == found
    assert len(parted.prompts) == len(whole.prompts) == found.calls.total
    careb.validate(scenario, people, model=parted, out="parted", **SIZES | {"samples": 4})
    assert len(parted.prompts) == len(whole.prompts) + 2  # One more sample of each decision.


@pytest.mark.slow
def test_a_dry_run_counts_the_calls_and_a_replay_makes_none(cli):
    people, changes = made_up(2, 3), {"modules": "empathy"}
    sizes = [word for name in ("players", "decisions", "samples", "seeds") for word in (f"--{name}", SIZES[name])]
    command = ["validate", LOTTERY, "--people", people, "--set", "modules=empathy", "--without", "empathy", *sizes]
    estimate = cli(*command, "--model", "openai:any", "--price", "1,1", "--out", "dry", "--dry-run", "--json").json
    assert estimate["cost"] > 0 and not Path("dry").exists()
    model = ScriptedModel()
    found = careb.validate(LOTTERY, people, set=changes, without="empathy", model=model, out="out", **SIZES)
    assert estimate["calls"] == len(model.prompts) == found.calls.total
    assert cli("replay", "out", "--scenario", LOTTERY, "--json").json["moves"] == found.moves
    next(Path("out/journal/games").iterdir()).unlink()
    assert "does not replay" in cli("replay", "out", "--scenario", LOTTERY).err


def test_a_bad_table_or_a_stand_in_costs_no_call():
    model, people = ScriptedModel(), made_up(3, 2, lambda rng, game, number: 9 if game == 2 else 1)
    with pytest.raises(careb.InputError, match="stake is '9'"):
        careb.validate(LOTTERY, people, model=model, decisions=1, out="out")
    assert careb.validate(LOTTERY, made_up(3, 2), only="moves", out="out").models == ["rules"]  # The folder is free.
    with pytest.raises(careb.InputError, match="--fallback"):
        careb.validate(LOTTERY, made_up(3, 2), model=model, fallback="rules")
    assert model.prompts == []


@pytest.mark.slow
def test_a_served_model_is_held_to_its_cost_and_replays_with_the_server_gone(cli):
    with Server() as server:
        server.script = [Say("No idea.")]
        model = ["--model", "openai:local", "--base-url", server.url(), "--price", "100,100"]
        command = [
            "validate",
            LOTTERY,
            "--people",
            made_up(3, 3),
            "--decisions",
            5,
            "--seeds",
            2,
            "--out",
            "out",
            *model,
        ]
        assert cli(*command, "--max-cost", 0.3).code == 3
        paid = len(server.requests)
        left = cli(*command, "--dry-run", "--json").json["calls"]
        found = cli(*command, "--json").json
    # Five decisions are sampled four times, two agents play three rounds twice, and one reply was unusable.
    assert 0 < paid < len(server.requests) == found["calls"]["total"] == 20 + 12 + 1
    assert (found["calls"]["unusable"], found["models"]) == (1, ["openai:local"])
    assert 33 - paid <= left < 33
    assert cli("replay", "out", "--scenario", LOTTERY, "--json").json == found
