import json
import shutil
from pathlib import Path

import pytest
from pytest import approx

import careb
from careb import InputError, Model, Paused, Results, Study, arms
from careb.cli import main
from careb.testing import ScriptedModel
from tests.studies.conftest import DICE, digests, go, stamps

pytestmark = pytest.mark.usefixtures("no_figures")
MORE = {"more": {"a": 1}}


def ablate(cli, *flags):
    return cli("ablate", "suite.py", "--out", "s", "--workers", 1, *flags)


def edit(path, change):
    content = json.loads(Path(path).read_text())
    change(content)
    Path(path).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('arms={"x": {"a": 1}}, metrics=["scor"]', "Did you mean 'score'"),
        ('arms={"x": {"a": 1}, "x": {"a": 2}}', "'x' is given twice"),
        ('arms={"x": {"a": 1}, "y": scenario.set(a=1)}', "'x' and 'y' are the same"),
        ('arms={"x": {"a": 0}}', "same as the baseline"),
        ('arms={"baseline": {"a": 1}}', "given 2 times"),
        ('arms={"x": {"colour": 1}}', "colour"),
        ('arms={"x": 3}', "Give a Scenario"),
        ("arms={}", "needs an arm"),
        ('arms={"x": {"a": 1}}, seeds=[1, 1]', "given 2 times"),
        ('arms={"x": {"a": 1}}, seeds=0', "from 1 to"),
        ('arms={"x": {"a": 1}}, seeds=60_000', "over 100,000 runs"),
        ('arms={"x": {"a": 1}}, contrasts=[("x", "z")]', "'z'"),
        ('arms={"x": {"a": 1}}, contrasts=[("x", "x")]', "with itself"),
        ('arms={"x": {"a": 1}}, blocks={"b": [1, 1]}', "different values"),
        ('arms={"x": {"a": 1}}, propositions=True', "declares no propositions"),
        ('arms={"x": {"a": 1}}, metrics={"m": lambda run: 1 / 0}', "ZeroDivisionError"),
        ('arms={"x": {"a": 1}}, metrics={"score": lambda run: 1}', "already a metric"),
        ("arms=arms.factorial(scenario, a=[1])", "two or more"),
        ('arms=arms.controls(scenario, "randm")', "Did you mean 'random'"),
    ],
)
def test_a_bad_suite_is_refused_before_any_run(cli, suite, arguments, message):
    suite(arguments)
    refused = ablate(cli)
    assert refused.code == 2 and message in refused.err and not Path("s").exists()


def test_too_few_seeds_are_warned_of_before_any_call(cli, suite):
    suite(
        'arms={"x": {"a": 1}}, metrics="score", seeds=5',
        "from careb.testing import *\nscenario = scenario.replace(model=ScriptedModel())",
    )
    paused = ablate(cli, "--max-calls", 0)
    assert paused.code == 3 and "5 pairs cannot give a sign-flip p below 0.0625" in paused.err
    assert "Warning" not in ablate(cli, "--max-calls", 0, "--seeds", 6).err


def test_a_folder_of_something_else_is_left_alone(cli, suite):
    suite()
    Path("s").mkdir()
    Path("s/thesis.tex").write_text("mine")
    assert ablate(cli).code == 2 and [path.name for path in Path("s").iterdir()] == ["thesis.tex"]


def test_pairing_removes_the_luck_and_a_run_is_the_plain_run(dice):
    results = go(Study(dice, arms=MORE, metrics=["score", "eyes"], seeds=7))
    score, eyes = results.contrasts().to_dict("records")
    assert (score["mean"], score["sd"], score["p"], score["p_holm"]) == approx((1, 0, 2 / 128, 4 / 128), abs=1e-9)
    assert (score["verdict"], eyes["verdict"], eyes["mean"]) == ("higher", "unclear", 0)
    assert results.run("more", 3).digest == careb.run(dice.set(a=1), seed=3, progress=False).digest
    assert list(digests(results))[:3] == [("baseline", 1), ("more", 1), ("baseline", 2)]
    assert results.seeds_needed("more", "score", 0.5) > 20  # Seven equal differences do not show that all are equal.


def test_extending_runs_only_what_is_missing(dice):
    go(Study(dice, arms=MORE, metrics="score", seeds=1))
    before = stamps()
    larger = Study(dice, arms=MORE | {"most": {"a": 2}}, metrics=["score", "eyes"], seeds=2)
    results = go(larger)
    assert len(stamps()) == 6 and before.items() <= stamps().items()
    assert results.summary()["changes"] == ["added 1 seed to 1", "added the arm most"]
    assert set(results.contrasts()["metric"]) == {"score"}
    assert "eyes" in set(results.contrasts(exploratory=True)["metric"])
    assert digests(results) == digests(go(larger, "fresh"))
    assert go(larger.replace(seeds=1)).summary()["seeds"] == [1, 2]


@pytest.mark.parametrize(("changed", "message"), [({"more": {"a": 2}}, "in the arm"), ({"x": {"a": 2}}, "removed")])
def test_another_study_is_refused_the_folder(dice, changed, message):
    go(Study(dice, arms=MORE, seeds=1))
    manifest = Path("s/manifest.json").read_bytes()
    with pytest.raises(InputError, match=message):
        go(Study(dice, arms=changed, seeds=1))
    assert Path("s/manifest.json").read_bytes() == manifest


def test_own_metrics_are_stored_and_undefined_ones_are_missing(cli, suite):
    function = "def doubled(run):\n    print('noise')\n    return None if run.seed == 2 else 2 * run.metric('score')"
    suite('arms={"more": {"a": 1}}, metrics=[doubled], seeds=3', function)
    first = ablate(cli, "--json").json
    Path("suite.py").unlink()
    Path("dice.py").unlink()
    assert cli("show", "s", "--json").json == first
    [row] = first["contrasts"]
    assert (row["metric"], row["mean"], row["n"], row["dropped"]) == ("doubled", approx(2), 2, 1)


def test_a_failed_run_stops_no_other_and_withholds_its_arms_verdict(cli, suite):
    suite('arms={"broken": {"breaks": True}, "more": {"a": 1}}, metrics="score", seeds=2')
    failed = ablate(cli)
    assert failed.code == 1 and "the die rolled away" in failed.out and "2 failed runs" in failed.err
    assert Results("s").contrasts()[["n", "verdict"]].values.tolist() == [[0, "withheld"], [2, "unclear"]]


def test_a_baseline_that_fails_in_its_first_round_is_named_before_any_run(cli, suite):
    suite('arms={"more": {"a": 1}}, seeds=2', above="scenario = scenario.set(breaks=True)")
    failed = ablate(cli)
    assert failed.code == 1 and "the die rolled away" in failed.err and not Path("s").exists()


def test_fallbacks_are_counted_and_withhold_the_verdict(dice):
    mute = {"mute": {"a": 1, "model": ScriptedModel(lambda *_: "no", name="mute")}}
    study = Study(dice.replace(model=ScriptedModel()), arms=mute | MORE, metrics="score", seeds=2)
    rows = go(study, fallback="rules", attempts=1).contrasts()
    assert rows[["fallbacks", "failed_calls", "verdict"]].values.tolist() == [[4, 4, "withheld"], [0, 0, "unclear"]]


def test_one_budget_pauses_the_whole_study_and_no_call_is_paid_twice(dice):
    model = ScriptedModel()
    study = Study(dice.replace(model=model), arms={"same": {"resample": 1}}, metrics="eyes", seeds=3)
    with pytest.raises(Paused, match="budget of 7 calls") as paused:
        go(study, workers=3, max_calls=7)
    assert len(model.prompts) == 7 and paused.value.partial.status == "paused"
    resumed = go(study, workers=3, max_calls=5)
    assert len(model.prompts) == 12 and digests(resumed) == digests(go(study, "fresh"))


def test_a_dry_run_counts_what_is_missing_and_writes_nothing(cli, suite):
    suite(above="from careb.testing import ScriptedModel\nscenario = scenario.replace(model=ScriptedModel())")
    assert ablate(cli, "--dry-run", "--json").json["calls"] == 4 and not Path("s").exists()
    ablate(cli, "--max-calls", 3)
    assert ablate(cli, "--dry-run", "--json").json["calls"] == 1


def test_factorial_effects_by_hand(dice):
    """The cells score 0, 10, 1 and 111, and the first is the baseline."""
    results = go(Study(dice, arms=arms.factorial(dice, a=[0, 1], b=[0, 1]), metrics="score", seeds=1))
    cells = {"a 0, b 1": 10, "a 1, b 0": 1, "a 1, b 1": 111}
    effects = {"a: 1 vs 0": 51, "b: 1 vs 0": 60, "a × b": 100}
    assert results.contrasts().set_index("arm")["mean"].to_dict() == approx(cells | effects)


def test_a_contrast_may_name_the_cell_that_is_the_baseline(dice):
    grid = arms.factorial(dice, a=[0, 0.001, 0.002])
    study = Study(dice, arms=grid, contrasts=[("a 0.002", "a 0"), ("a 0.002", "a 0.001")], metrics="score", seeds=1)
    assert go(study).contrasts()["mean"].tolist() == approx([0.002, 0.001])


def test_blocks_pair_runs_and_give_strata(dice):
    blocks = {"b": {"low": 0, "high": 1}}
    results = go(Study(dice, arms=MORE, blocks=blocks, consistency={"b": 1}, metrics="score", seeds=2))
    assert [(row.blocks, row.verdict) for row in results.summary().consistency] == [
        ({"b": {"agree": 2, "of": 2}}, "no clear effect")
    ]
    assert results.contrasts()[["n", "mean"]].values.tolist() == [[2, approx(51)]]
    assert results.contrasts(by="b").set_index("b")["mean"].to_dict() == approx({"low": 1, "high": 101})
    assert results.run("more", 1, b="high").metric("score") > 111


def test_models_as_blocks(dice):
    models = [Model(name, chat=ScriptedModel()) for name in ("one", "two")]
    results = go(Study(dice, arms=MORE, blocks={"model": models}, metrics="score", seeds=1))
    assert results.summary()["models"] == ["one", "two"] and results.arms()["calls"].tolist() == [4, 0]


def test_leave_one_out_and_a_grid_of_modules(hamlet):
    assert list(arms.leave_one_out(hamlet.without("bdi"))) == ["no empathy", "no ethics", "no identity"]
    assert arms.leave_one_out(hamlet, "ethics") == {"no ethics": hamlet.without("ethics")}
    grid = arms.factorial(hamlet, empathy=[True, False], ethics=[True, False])
    assert [set(cell.scenario.off) for cell in grid.values()] == [set(), {"ethics"}, {"empathy"}, {"empathy", "ethics"}]


def test_the_controls_remove_what_they_say(hamlet):
    model = ScriptedModel()
    controls = arms.controls(hamlet.replace(model=model, rounds=1))
    chance = careb.run(controls["random"], progress=False)
    assert not model.prompts and "random" in set(chance.table("steps")["mode"])
    labelled = careb.run(controls["no-kin"], progress=False)
    assert labelled.metric("closeness_gap") == 0 and labelled.metric("share_within_family") is not None
    assert model.prompts and not any(" Li" in prompt for prompt in model.prompts)


@pytest.mark.parametrize("module", ["empathy", "ethics", "identity", "bdi"])
def test_a_placebo_is_of_like_length_and_carries_nothing_social(hamlet, module):
    real = hamlet.replace(model=ScriptedModel(), rounds=2)
    [placebo] = arms.placebo(real, module).values()
    before, after = (careb.estimate(scenario)["steps"][module] for scenario in (real, placebo))
    assert after["calls"] == before["calls"]
    assert after["input_tokens"] == approx(before["input_tokens"], rel=0.3)
    assert 2 / 3 < after["output_tokens"] / before["output_tokens"] < 3 / 2
    steps = careb.run(placebo.replace(model="rules"), progress=False).trace("An")
    outputs = " ".join(str(step["output"]) for step in steps if step["step"] == module)
    assert "stone 1" in outputs and not any(agent.name in outputs for agent in hamlet.agents)


def test_a_placebo_without_a_model_is_refused(cli):
    Path("suite.py").write_text(
        "from careb import *\nfrom careb import arms\nh = load_scenario('hamlet')\n"
        "study = Study(h, arms=arms.placebo(h, 'ethics'))"
    )
    refused = ablate(cli, "--dry-run")
    assert refused.code == 2 and "calls no model, so a placebo" in refused.err


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    (folder / "suite.py").write_text(
        f"{DICE}from careb import Study\nfrom careb.testing import ScriptedModel\n"
        'study = Study(scenario.replace(model=ScriptedModel()), arms={"more": {"a": 1}}, metrics=["score"], seeds=2)'
    )
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["ablate", str(folder / "suite.py"), "--out", str(folder / "s"), "--workers", "1"])
    return folder


@pytest.fixture
def finished(original):
    shutil.copytree(original, ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("finished")
class TestAFinishedStudy:
    def replay(self, cli):
        return cli("replay", "s", "--scenario", "suite.py")

    def test_replays(self, cli):
        assert self.replay(cli).code == 0 and Results("s").replay("suite.py", progress=False) == 4

    def test_an_edited_measure_is_caught(self, cli):
        edit("s/measures.json", lambda content: content["runs"]["runs/more.2.careb"]["metrics"].update(score=9))
        caught = self.replay(cli)
        assert caught.code == 1 and "(more, seed 2)" in caught.err and "holds 9" in caught.err

    def test_a_swapped_run_is_caught(self, cli):
        shutil.copy("s/runs/more.1.careb", "s/runs/more.2.careb")
        assert "not the run that the study measured" in self.replay(cli).err

    def test_changed_code_is_caught(self, cli):
        Path("suite.py").write_text(Path("suite.py").read_text().replace("+ luck", "- luck"))
        assert self.replay(cli).code != 0

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"seeds": [1]}, "was edited"),
            ({"format": 2, "readable_from": 2}, "Upgrade careb"),
            ({"arms": 3}, "damaged"),
        ],
    )
    def test_a_changed_manifest_is_refused(self, cli, change, message):
        edit("s/manifest.json", lambda content: content.update(change))
        for refused in (cli("show", "s"), ablate(cli)):
            assert refused.code == 2 and message in refused.err

    def test_lost_measures_and_runs_are_rebuilt(self, cli):
        before = cli("show", "s", "--json").json
        Path("s/measures.json").write_text("{")
        assert "Delete it" in cli("show", "s").err
        Path("s/measures.json").unlink()
        assert ablate(cli, "--max-calls", 0, "--json").json == before
        Path("s/runs/more.1.careb").unlink()
        assert ablate(cli, "--max-calls", 2, "--json").json == before

    def test_a_damaged_run_is_named_and_kept(self, cli):
        Path("s/runs/more.1.careb").write_text("oops")
        refused = ablate(cli)
        assert refused.code == 2 and "more.1.careb" in refused.err
        assert Path("s/runs/more.1.careb").read_text() == "oops"
