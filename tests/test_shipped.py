"""Every scenario, suite and audit that ships runs, at a small size."""

import pytest

from careb.scenario.shipped import shipped

# The rounds in which their shocks come
ROUNDS = {"mass-perturbation": 15, "mass-cascades": 15, "govsim": 4, "public-goods": 6}


@pytest.mark.parametrize("name", shipped("scenario"))
def test_scenario(cli, name):
    made = cli("run", name, "--rounds", 2, "--out", "run.careb", "--json").json
    assert made["status"] == "complete" and any(made["metrics"].values())
    assert cli("replay", "run.careb", "--json").json["digest"] == made["digest"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name"),
    [*(("ablate", name) for name in shipped("study")), *(("audit", name) for name in shipped("audit"))],
)
def test_suite_or_audit(cli, command, name):
    result = cli(command, name, "--out", "out", "--seeds", 1, "--rounds", ROUNDS.get(name, 2), "--workers", 1, "--json")
    assert result.code == 0, result.err
    assert {run["status"] for run in result.json["runs"]} == {"complete"}
    assert ("verdict" in result.json) == (command == "audit")
    assert name == "dilemma-format" or any(row["mean"] for row in result.json["contrasts"])
