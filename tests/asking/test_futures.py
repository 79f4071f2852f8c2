"""A study that starts from a stored run."""

import shutil
from pathlib import Path

import pytest

import careb
from careb import Agent, Ask, Event, InputError, Results, Scenario, Study, World
from tests.asking.conftest import new_calls, write_suite
from tests.studies.conftest import digests, go

pytestmark = pytest.mark.usefixtures("no_figures")


def draws(name, buckets):
    return {"agent": name, "force": {"draw": {"buckets": buckets}}}


def drawn(run, name, number):
    return run.trace(name, number)[0].output["buckets"]


def last_total(run):
    return run.table("rounds")["total"].iloc[-1]


def test_a_planted_effect_and_a_planted_null(well):
    """On rules no draw depends on another, so a forced one moves the total by just its own difference."""
    parent = careb.run(well.ruled)
    gave = drawn(parent, "An", 2)
    other = (gave + 3) % 6
    arms = {"other": draws("An", other), "as it was": draws("An", gave)}
    results = go(Study(parent, at=2, arms=arms, metrics=[last_total], seeds=7))
    found = results.contrasts().set_index("arm")
    assert found.loc["other", ["mean", "sd"]].tolist() == [other - gave, 0]
    assert found.loc["as it was", ["mean", "sd"]].tolist() == [0, 0]
    assert found["verdict"].tolist() == ["higher" if other > gave else "lower", "withheld"]
    assert results.runs().query("arm == 'baseline'")["last_total"].nunique() > 3  # The futures do differ.
    assert {drawn(results.run("baseline", seed), "An", 2) for seed in range(1, 8)} == {gave}
    assert results.run("other", 5).digest == parent.fork(2, seed=5, **arms["other"]).digest
    assert "one history" in repr(results) and "that one history" in results.methods()
    assert f"An's draw is forced to be: buckets {other}" in results.methods().replace("\\", "")


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow, id="in processes")])
def test_an_arm_and_its_baseline_draw_anew_from_the_same_moment(well, workers):
    parent = careb.run(well.ruled)
    arms = {name: draws(name, drawn(parent, name, 2)) for name in ("An", "Bo")}
    study = Study(parent, at=2, arms={"An": arms["An"]}, metrics=[last_total], seeds=3)
    whim = careb.Question("Name a number.", scale=(0, 999), rule=lambda mind: mind.rng.randint(0, 999))
    results = go(study.replace(arms=arms, metrics=[last_total, ("whim", whim)]), "both", workers=workers)
    assert results.contrasts()[["mean", "sd"]].values.tolist() == [[0, 0]] * 4 and results.runs()["whim"].nunique() == 3
    go(study)
    assert go(study.replace(arms=arms)).arms()["arm"].tolist() == ["baseline", "An", "Bo", "baseline for Bo"]
    with pytest.raises(InputError, match="has moved"):
        go(study.replace(arms=arms | {"large": {"size": 3}}))


@pytest.mark.slow
def test_a_sibling_arm_changes_no_draw_of_a_contrast(well):
    parent, same = careb.run(well.scenario), {"same": {"resample": 1}}
    study = Study(parent, at=3, arms=same | {"forced": draws("Bo", 0)}, metrics=[last_total], seeds=4)
    both, alone = go(study), go(study.replace(arms=same), "alone")
    assert digests(alone).items() < digests(both).items() and both.contrasts()["sd"][0] > 0
    with pytest.raises(InputError, match="different moments"):
        go(study.replace(contrasts=[("same", "forced")]), "mixed")


def test_what_the_world_draws_on_a_forced_answer_is_new_in_each_future(well):
    class Lottery(World):
        def round(self, society):
            [stake] = yield [Ask("An", "draw", "How many?", well.Draw, lambda mind: well.Draw(buckets=0))]
            society.record(total=stake.buckets * society.rng("luck").uniform(-1, 1))

    parent = careb.run(Scenario("lottery", world=Lottery(), agents=[Agent("An")], rounds=1))
    results = go(Study(parent, at=1, arms={"bold": draws("An", 1)}, metrics=[last_total], seeds=3))
    luck = set(results.runs().query("arm == 'bold'")["last_total"])
    assert len(luck) == 3 and last_total(parent.fork(1, **draws("An", 1))) not in luck


@pytest.mark.parametrize("made", ["in setup", "as the round begins", "for the draw"])
@pytest.mark.parametrize("arm", [{"hide": 0}, draws("An", 1)], ids=["hidden", "forced"])
def test_no_future_has_the_parents_draw_whenever_the_world_made_its_stream(well, made, arm):
    class Wager(World):
        def setup(self, society):
            self.early = society.rng("luck")

        def round(self, society):
            rng = self.early if made == "in setup" else society.rng("luck")
            [stake] = yield [Ask("An", "draw", "How many?", well.Draw, lambda mind: well.Draw(buckets=0))]
            bold = stake.buckets or not society.emit(Event("An", "bet", "made a bet"))
            luck = (society.rng("luck") if made == "for the draw" else rng).uniform(-1, 1)
            society.record(total=bold * luck, luck=luck)

    parent = careb.run(Scenario("wager", world=Wager(), agents=[Agent("An"), Agent("Bo")], rounds=1, modules=[]))
    results = go(Study(parent, at=1, arms={"bold": arm}, metrics=["total"], seeds=[2, 3, 4]))
    luck = results.runs().groupby("arm")["luck"].agg(list)
    assert luck["bold"] == luck["baseline"] and len({*luck["bold"], parent.metric("luck")}) == 4
    assert results.run("bold", 2).digest == parent.fork(1, seed=2, **arm).digest


def test_the_steps_that_follow_a_forced_one_in_its_batch_are_new_in_each_future(hamlet):
    parent = careb.run(hamlet.set(rounds=1, sub_rounds=1), model="random")
    arms = {"told": {"agent": "An", "force": {"ethics": parent.trace("An", 1)[-3].output}}}
    results = go(Study(parent, at=1, arms=arms, metrics="utility", seeds=2))
    assert results.run("told", 1).trace("An", 1)[-1].output != results.run("told", 2).trace("An", 1)[-1].output


@pytest.mark.slow
def test_the_past_is_never_paid_again_and_the_folder_stands_alone(well, cli):
    parent = careb.run(well.scenario, seed=2, out="parent.careb")
    arms = {"as it was": draws("An", drawn(parent, "An", 2)), "large": {"size": 3}}
    suite = write_suite(f'Study("parent.careb", at=2, code=scenario, arms={arms}, metrics=["total"], seeds=2)')
    command = ("ablate", suite, "--out", "s", "--workers", 1)
    new_calls()
    # Four draws are left. An arm that forces the answer given is asked just what its baseline is, and so is free.
    total = 2 * (4 + 4 + 3 + 0)  # Seed 2 is the parent's too.
    assert cli(*command, "--dry-run", "--json").json["calls"] == total
    assert (cli(*command, "--max-calls", 4).code, new_calls()) == (3, 4)
    Path("parent.careb").unlink()
    shutil.move("s", "moved")
    command = ("ablate", suite, "--out", "moved")
    assert (cli(*command).code, new_calls()) == (0, total - 4)
    assert "holds for that history alone" in " ".join(cli(*command, "--seeds", 3).out.split()) and new_calls() == 11
    results = Results("moved")
    assert results.arms()["calls"].sum() == total + 11 and parent.digest not in digests(results).values()
    assert results.contrasts()["mean"][0] == 0 and results.replay(suite) == 12
    assert len(results.interview(well.size, after=1, suite=suite)) == 24 and new_calls() == 2
    assert cli("report", "moved", "--out", "report.html").code == cli("export", "moved", "--out", "paper").code == 0
    careb.run(well.scenario, seed=3, out="parent.careb")
    assert "starts from another run" in cli(*command).err


def test_an_answer_is_a_metric_of_the_futures(well):
    study = Study(careb.run(well.scenario), at=3, arms={"large": {"set": {"size": 3}}}, seeds=[5])
    assert go(study.replace(metrics={"size": well.size})).contrasts()["mean"].tolist() == [2]
    with pytest.raises(InputError, match="the same in every run"):
        go(study.replace(metrics={"size": well.size.mean(after=2)}), "early")


@pytest.mark.slow
def test_the_village_with_one_mind_changed_or_one_event_hidden(hamlet):
    parent = careb.run(hamlet)
    row = parent.table("events").query("round == 2 and kind == 'proposal' and actor != target").index[0]
    arms = {"unheard": {"hide": row}, "cold": {"agent": "An", "without": "empathy"}}
    results = go(Study(parent, at=2, arms=arms, metrics="utility", seeds=[4]))
    assert results.run("unheard", 4).digest == parent.fork(2, hide=row, seed=4).digest
    assert Results("s").replay() == 4


def test_mistakes_are_refused_before_anything_is_made(well, cli):
    parent, arms = careb.run(well.ruled, out="parent.careb"), {"large": {"size": 3}}
    for study, cause in [
        (lambda: Study(parent, arms=arms), "at=12"),
        (lambda: Study(well.ruled, at=2, arms=arms), "stored run"),
        (lambda: Study(parent, at=5, arms=arms), "from 1 to 3"),
        (lambda: Study("parent.careb", at=2, arms=arms), "code=FILE"),
        (lambda: Study("absent.careb", at=2, arms=arms), "no file absent"),
        (lambda: Study(parent, at=2, arms={"a": well.ruled}), "is no dict"),
        (lambda: Study(parent, at=2, arms={"a": {}}), "same as the baseline"),
        (lambda: Study(parent, at=2, arms={"a": {"seed": 2}}), "has a seed"),
        (lambda: Study(parent, at=2, arms={"a": {"sise": 2}}), "In the arm 'a'.*'size'"),
        (lambda: Study(parent, at=2, arms={"a": draws("Cy", 1)}), "Unknown agent"),
        (lambda: Study(parent, at=2, arms={"a": draws("An", 9)}), "buckets"),
        (lambda: Study(parent, at=2, arms=arms, blocks={"rounds": [3, 4]}), "cannot change rounds"),
        (lambda: Study(parent.fork(3, set={"size": 2}), at=2, arms=arms), "itself a fork"),
    ]:
        with pytest.raises(InputError, match=cause):
            go(study())
        assert not Path("s").exists(), cause
