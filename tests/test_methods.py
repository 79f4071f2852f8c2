"""`careb methods` reports what happened, from the record alone."""

import shutil
from pathlib import Path

import pytest

import careb
from careb import Agent, Audit, Claim, Study, arms, perturb
from careb.testing import ScriptedModel
from tests.conftest import ROOT
from tests.studies.conftest import no_figures  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_figures")

CHECKS = ("Profile", "Interaction", "Memory", "Minimal control", "Unawareness", "Realism")


def row(text, start):
    return next(line for line in text.splitlines() if line.startswith(f"| {start} |"))


def test_a_model_run_is_reported_with_its_prompts_calls_and_a_command_that_works(hamlet, cli):
    model = ScriptedModel()
    result = careb.run(
        hamlet.set(rounds=2, edge_slope=1, sub_rounds=1).without("ethics"), model=model, out="my run.careb"
    )
    text = cli("methods", "my run.careb").out
    assert text == result.methods()
    assert f"There were {len(model.prompts)} calls" in text and result.digest in text
    assert [line.split()[1] for line in text.splitlines() if line.startswith("### ")] == [
        "speech:", "proposal:", "labour:", "empathy:", "identity:", "bdi:",
    ]  # fmt: skip
    assert result.trace("An", 2)[-1].calls[0].prompt[-1][1] in text
    assert "speech in 4 turns; then proposal; then labour; then empathy, identity, bdi" in text
    assert "Switched off: ethics" in text and "| Village | sub_rounds | 1 |" in text
    assert "careb replay 'my run.careb'\n" in text
    assert ["not checked" in row(text, check) for check in CHECKS] == [False] * 3 + [True] * 3


def test_a_run_on_rules_says_that_it_is_no_evidence_about_models(village):
    text = village.methods()
    assert "not evidence about language models" in text and "## Prompts" not in text


def test_text_stays_text(hamlet):
    trick = "```\n# Owned <img src=x> | [a](b)"
    agents = [Agent("An", persona=trick), Agent("<b>Bo")]
    model = ScriptedModel(lambda prompt, answer: answer | {"sentences": [trick]} if "to" in answer else None)
    text = careb.run(hamlet.set(agents=agents, rounds=1, edge_slope=1), model=model).methods()
    outside = "".join(text.split("````")[::2]).replace("\\<", "")
    assert "Owned" in outside and "<" not in outside and "\n# Owned" not in outside


def test_a_study_reports_its_design_its_changes_and_the_controls_that_it_lacks(hamlet):
    short = hamlet.set(rounds=1, sub_rounds=1, modules=[])
    made = {"alone": arms.controls(short, "hermits")["hermits"], "deaf": short.set(memory=0)}
    model = ScriptedModel()
    for seeds in (1, 2):
        results = Study(short, arms=made, metrics=["utility"], seeds=seeds).run("s", model=model, progress=False)
    text = results.methods()
    assert f"There were {len(model.prompts)} calls" in text and results.summary().hash in text
    assert "Since then the authors added 1 seed to 1" in text
    assert "world.max_community is 1, not 18" in row(text, "alone")
    assert row(text, "hermits").endswith("| run, as alone |")
    assert "| Does it need communication? | not run |" in text  # An arm's name proves nothing.
    assert "Audited here: nothing" in text and "careb replay s\n" in text


def test_an_audit_reports_what_it_varied(hamlet):
    short = hamlet.set(rounds=1, sub_rounds=0, modules=[])
    claim = Claim("They eat.", metric="utility", above=-9)
    audit = Audit(short, claim=claim, perturbations=perturb.representation(short, "framing")[1:2], seeds=10)
    text = audit.run("a", model=ScriptedModel(), progress=False).methods()
    assert "Audited here: linguistic framing." in text
    assert "wording paraphrase-1: preserved" in row(text, "Minimal control")


@pytest.mark.parametrize("name", ["hamlet.careb", "audit"])
def test_what_the_first_release_wrote_is_reported(cli, name):
    shutil.copytree(ROOT / "tests" / "data" / "format-1", "stored")
    assert "careb 0.1.0" in cli("methods", f"stored/{name}", "--json").json["markdown"]


def test_a_run_of_your_own_code_says_what_else_to_publish():
    assert "--scenario FILE" in careb.run("commons").methods()


def test_a_file_that_you_edited_is_not_replaced(cli, village):
    assert [cli("methods", village.path, "--out", "paper/methods.md").code for _ in range(2)] == [0, 0]
    Path("paper/methods.md").write_text("Mine.")
    refused = cli("methods", village.path, "--out", "paper/methods.md")
    assert (refused.code, Path("paper/methods.md").read_text()) == (2, "Mine.")
    assert [cli("methods", *words).code for words in (["nothing"], [village.path, "--out", "paper"])] == [2, 2]
