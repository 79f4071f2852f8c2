import itertools
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import careb
from careb.testing import ScriptedModel
from tests.words import words

SERIAL = itertools.count()


def fickle(prompt, answer):
    """Never gives the same reason twice."""
    if "reason" in answer:
        answer["reason"] = f"whim {next(SERIAL)}"


@pytest.fixture(scope="module")
def model():
    return ScriptedModel(fickle)


@pytest.fixture(scope="module")
def parent(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("fork") / "parent.careb"
    run = careb.run(careb.load_scenario("hamlet", rounds=3), model=model, out=out, progress=False)
    before = out.read_bytes()
    yield run
    assert out.read_bytes() == before
    assert list(out.parent.iterdir()) == [out]


def digests(run):
    with closing(sqlite3.connect(f"file:{run.path}?mode=ro", uri=True)) as file:
        return dict(file.execute("SELECT round, digest FROM rounds"))


def same_rounds(one, other):
    ours, theirs = digests(one), digests(other)
    return [number for number in ours if number and ours[number] == theirs.get(number)]


@pytest.mark.parametrize("at", [1, 3])
def test_an_unchanged_fork_equals_its_parent_with_no_call(cli, parent, model, at):
    paid = len(model.prompts)
    fork = cli("fork", parent.path, "--at", at, "--out", "fork.careb", "--json").json
    assert fork["digest"] == parent.fork(at, progress=False).digest == parent.digest
    assert fork["calls"]["inherited"] == fork["calls"]["total"] == len(parent.table("calls"))
    assert len(model.prompts) == paid


@pytest.mark.parametrize("change", [{"without": "empathy"}, {"set": {"sub_rounds": 1}}, {"model": "rules"}], ids=str)
def test_a_changed_fork_shares_exactly_the_earlier_rounds(cli, parent, change):
    fork = parent.fork(2, out="fork.careb", progress=False, **change)
    assert same_rounds(fork, parent) == [1]
    assert fork.table("steps").query("round < 2").equals(parent.table("steps").query("round < 2"))
    assert fork.table("calls").query("round < 2").inherited.all()
    assert cli("replay", "fork.careb", "--json").json["digest"] == fork.digest


@pytest.mark.parametrize("module", ["empathy", "ethics", "identity", "bdi"])
def test_a_module_switched_off_leaves_nothing_in_later_prompts(parent, module):
    notes = parent.table("steps").query("round == 2 and step == @module").output
    calls = parent.fork(3, without=module, progress=False).table("calls").query("round == 3")
    marks = [text for note in notes for text in texts(note) if len(text) > 18]
    assert has_note(module, parent.table("calls").query("round == 3").prompt) and not has_note(module, calls.prompt)
    assert not [mark for mark in marks if mark in "".join(calls.prompt)]
    assert len(calls) and module not in set(calls.step)


def has_note(module, prompts):
    headings = [words("frame.note", title=words(f"{module}.title"), round=number) for number in (1, 2, 3)]
    return any(heading in prompt for heading in headings for prompt in prompts)


def texts(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in texts(item)]
    return [value] if isinstance(value, str) else []


def test_a_fork_of_a_fork(cli, parent):
    child = parent.fork(2, without="ethics", out="child.careb", progress=False)
    assert child.fork(1, progress=False).digest == child.digest
    grandchild = child.fork(3, without="bdi", out="grandchild.careb", progress=False)
    assert (same_rounds(grandchild, parent), same_rounds(grandchild, child)) == ([1], [1, 2])
    off = grandchild.table("steps").query("mode == 'off'")
    assert set(zip(off["round"], off.step, strict=True)) == {(2, "ethics"), (3, "ethics"), (3, "bdi")}
    Path("child.careb").unlink()
    assert cli("replay", "grandchild.careb", "--json").json["digest"] == grandchild.digest


def test_another_model_answers_from_the_fork_on(parent):
    other = ScriptedModel(name="other")
    calls = careb.Run(parent.path).fork(3, model=other, progress=False).table("calls")
    assert (calls.model.str.endswith("other") == (calls["round"] == 3)).all()
    assert len(other.prompts) == (calls["round"] == 3).sum()


def test_a_paused_fork_goes_on(parent):
    def fork(model, **options):
        return parent.fork(2, model=model, progress=False, **options)

    steady, stopped = ScriptedModel(name="other"), ScriptedModel(name="other")
    with pytest.raises(careb.Paused):
        fork(stopped, out="fork.careb", max_calls=7)
    with pytest.raises(careb.InputError, match="different run"):
        fork(stopped, out="fork.careb", without="bdi")
    assert fork(stopped, out="fork.careb").digest == fork(steady).digest
    assert sorted(stopped.prompts) == sorted(steady.prompts)


def test_a_fork_that_never_began_does_not_block_its_out(parent):
    with pytest.raises(careb.Paused):
        parent.fork(2, model=ScriptedModel(name="mistyped"), out="fork.careb", max_calls=0, progress=False)
    assert parent.fork(2, model="rules", out="fork.careb", progress=False).status == "complete"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--at", 2, "--set", "rounds=9"], "cannot change rounds"),
        (["--at", 2, "--set", "kinship=false"], "cannot change kinship"),
        (["--at", 2, "--set", "resources=x,y,z"], "cannot change resources"),
        (["--at", 2, "--without", "empathie"], "Did you mean 'empathy'"),
        (["--at", 0], "from 1 to 3"),
        (["--at", 4], "from 1 to 3"),
    ],
)
def test_impossible_forks_are_refused(cli, parent, arguments, cause):
    outcome = cli("fork", parent.path, "--out", "fork.careb", *arguments)
    assert (outcome.code, cause in outcome.err, list(Path().iterdir())) == (2, True, []), outcome.err


def test_the_parent_is_never_the_out(cli, parent):
    Path("link.careb").symlink_to(parent.path)
    for out in (parent.path, "link.careb"):
        outcome = cli("fork", parent.path, "--at", 2, "--out", out)
        assert (outcome.code, "is the run being forked" in outcome.err) == (2, True)


def test_a_module_replaced_by_its_placebo_leaves_nothing_behind(hamlet):
    model = ScriptedModel()
    scenario = hamlet.set(rounds=2, edge_slope=1, model=model)
    parent = careb.run(scenario)
    assert has_note("empathy", [prompt for prompt in model.prompts if words("frame.round", round=2) in prompt])
    model.prompts.clear()
    parent.fork(2, set={"modules": careb.arms.placebo(scenario, "empathy")["placebo empathy"].modules})
    assert model.prompts and not has_note("empathy", model.prompts)


def test_a_fork_names_whoever_answered_before_it_too(parent):
    fork = parent.fork(3, model="rules")
    assert fork.summary().models == ["ScriptedModel:test", "rules"] and "ScriptedModel:test + rules" in repr(fork)
    assert set(fork.table("agents")["model"]) == {"ScriptedModel:test, then rules"}
    assert "Steps are answered by ScriptedModel:test, and from round 3 by rules." in fork.methods()
