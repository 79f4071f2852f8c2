"""What a run file says happened is what happened, and what the user asked for."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from pydantic import BaseModel

import careb
from careb import Agent, Event, InputError, Model, Module, Scenario, World
from careb.testing import ScriptedModel
from careb.worlds import Village

THREE = [Agent(name) for name in ("An", "Bo", "Cy")]
KEY = "made-up-Zq81vLk0-for-tests"


class Count(BaseModel):
    n: int


def test_events_and_measures_are_recorded_as_they_were_given():
    class Room(World):
        reflects = False

        def round(self, society):
            yield []
            room, pot, grid = ["Bo"], [1], np.zeros(2)
            event = Event("An", "secret", "told a secret", witnesses=room, data={"pot": pot, "grid": grid})
            society.emit(event)
            society.record("An", pots=[pot])
            room[:], pot[:], grid[:], event.text = ["Cy"], [2], 7, "told another"
            society.emit(event)
            society.emit(Event("An", "aside", "whispered", witnesses=(name for name in ["Cy"])))

    run = careb.run(Scenario("room", world=Room(), agents=THREE, rounds=1))
    events = run.table("events")
    assert events["witnesses"].tolist() == [["Bo"], ["Cy"], ["Cy"]]
    assert events["text"].tolist() == ["told a secret", "told another", "whispered"]
    assert events["data"].tolist() == [{"pot": [1], "grid": [0, 0]}, {"pot": [2], "grid": [7, 7]}, {}]
    assert run.table("agent_rounds")["pots"].tolist() == [[[1]]]


def applying(effect):
    class Effect(Module):
        name, output, prompt, keeps_ties = "effect", Count, "?", True

        def rule(self, mind):
            return Count(n=1)

        def apply(self, mind, output):
            if mind.name == "An":
                effect(mind)

    return careb.load_scenario("hamlet", rounds=1).replace(modules=[Effect()])


@pytest.mark.parametrize(
    ("effect", "cause"),
    [
        (lambda mind: mind.set_closeness("Dana", 3.5), "set to 3.5. Round it"),
        (lambda mind: mind.set_closeness("Dana", float("nan")), "is nan"),
        (lambda mind: mind.set_closeness("Dana", "5"), "finite number"),
        (lambda mind: mind.set_closeness("Dan", 4), "Did you mean 'Dana'"),
        (lambda mind: mind.lean("Dana", float("nan")), "is nan"),
    ],
)
def test_what_no_run_file_could_hold_is_refused_where_it_is_set(effect, cause):
    with pytest.raises(InputError, match=cause):
        careb.run(applying(effect))


@pytest.mark.parametrize("level", [5.0, np.int64(5), np.float32(5)])
def test_a_whole_level_of_any_type_is_stored_and_replays(level):
    run = careb.run(applying(lambda mind: mind.set_closeness("Dana", level)), out="a.careb")
    assert run.table("ties").query("round == 1")["after"].tolist() == [5]
    assert run.replay() == run.digest


def test_a_fork_takes_up_the_changes_of_the_scenario_that_it_is_given(hamlet):
    model = ScriptedModel()
    parent = careb.run(hamlet, model=model)
    expected = parent.fork(2, without="empathy", set={"sub_rounds": 1})
    assert parent.fork(2, scenario=hamlet.without("empathy").set(sub_rounds=1)).digest == expected.digest
    assert parent.fork(2, scenario=hamlet).digest == parent.digest != expected.digest
    with pytest.raises(InputError, match="cannot change agents"):
        parent.fork(2, scenario=hamlet.replace(agents=THREE))


def test_a_fork_tells_an_edit_of_the_file_from_what_the_command_overrode(cli):
    def write(productivity):
        made = f"load_scenario('hamlet', sub_rounds=2, productivity={productivity})"
        Path("mine.py").write_text(f"from careb import load_scenario\nscenario = {made}\n")

    def fork(out, *flags):
        return cli("fork", "a.careb", "--at", 2, "--out", out, "--json", *flags)

    write(1)
    parent = cli("run", "mine.py", "--rounds", 3, "--set", "sub_rounds=1", "--out", "a.careb", "--json").json
    same = fork("same.careb", "--scenario", "mine.py")
    assert (same.json["digest"], "Warning" in same.err) == (parent["digest"], False)
    write(2)
    edited = fork("edited.careb", "--scenario", "mine.py").json["digest"]
    assert edited == fork("set.careb", "--set", "productivity=2").json["digest"] != parent["digest"]


def test_a_fork_is_refused_until_it_is_clear_which_of_two_settings_is_meant(hamlet):
    parent = careb.run(hamlet.set(memory=0))
    with pytest.raises(InputError, match="memory is 0, not 2"):
        parent.fork(2, scenario=hamlet)
    assert parent.fork(2, scenario=hamlet, set={"memory": 0}).digest == parent.digest


def test_a_policy_answers_the_world_and_leaves_modules_on_the_model(hamlet):
    agents = [agent.replace(policy=lambda ask, mind: None) for agent in hamlet.agents]
    run = careb.run(hamlet.replace(agents=agents, rounds=1), model=ScriptedModel())
    modes = {step["step"]: step["mode"] for step in run.trace("An")}
    assert (modes["labour"], modes["bdi"]) == ("scripted", "model")
    assert "ScriptedModel:test" in run.summary()["models"]


PAY = """
import os
from careb import *
class Pay(World):
    def round(self, society):
        yield []
        society.record(pay=float(open("pay.txt").read()) * float(os.environ.get("RATE", 1)))
scenario = Scenario("pay", world=Pay(), agents=[Agent("A"), Agent("B")], rounds=1)
study = Study(scenario, arms={"longer": {"rounds": 2}}, metrics=["pay"], seeds=1)
"""


@pytest.mark.parametrize("command", [["run"], ["ablate", "--workers", 1]])
@pytest.mark.parametrize("edited", ["file", "environment"])
def test_edited_data_does_not_return_the_old_result(cli, monkeypatch, command, edited):
    Path("pay.py").write_text(PAY)
    Path("pay.txt").write_text("1")
    assert [cli(*command, "pay.py", "--out", "pay").code for _ in range(2)] == [0, 0]
    Path("pay.txt").write_text("999") if edited == "file" else monkeypatch.setenv("RATE", "2")
    refused = cli(*command, "pay.py", "--out", "pay")
    assert (refused.code, "the data that it reads" in refused.err) == (2, True)


@pytest.mark.parametrize("name", ["thinking_token_budget", "keyword", "author", "stop_tokens", "query_depth"])
def test_an_option_is_part_of_the_run_though_its_name_resembles_a_secrets(name):
    def run(value):
        model = Model("m", chat=ScriptedModel(), options={"extra_body": {name: value}})
        return careb.run(careb.load_scenario("dilemma", rounds=1), model=model, out="a.careb")

    run("low")
    with pytest.raises(InputError, match=f'{name} is "low", not "high"'):
        run("high")


def test_the_settings_of_a_chat_object_are_part_of_the_run():
    class Thinker(ScriptedModel):
        reasoning_effort: str = "low"

    dilemma = careb.load_scenario("dilemma", rounds=1)
    digest = careb.run(dilemma, model=Thinker(), out="a.careb").digest
    assert careb.Run("a.careb").replay() == digest
    with pytest.raises(InputError, match="reasoning_effort"):
        careb.run(dilemma, model=Thinker().model_copy(update={"reasoning_effort": "high"}), out="a.careb")


@pytest.mark.parametrize("key", ["anything", "not-needed", "lm-studio", "12345678", "PLACEHOLDER", KEY])
def test_only_what_could_be_a_key_is_cut_out_of_speech(hamlet, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    model = ScriptedModel(lambda prompt, a: {"to": None, "sentences": [f"I say {key}."]} if "sentences" in a else a)
    said = careb.run(hamlet.set(rounds=1), model=model).table("events").query("kind == 'speech'")["quote"]
    assert set(said) == {"I say [hidden]." if key == KEY else f"I say {key}."}


KEYED = """
from careb import *
from careb.testing import ScriptedModel
from careb.worlds import Dilemma
class Remote(Dilemma):
    api_token: str = ""
def scenario(secret: str, api_key: str):
    model = Model("m", chat=ScriptedModel(), options={"api_key": secret})
    return load_scenario("dilemma", rounds=2).replace(model=model, world=Remote(api_token=api_key))
"""


def test_a_key_given_as_an_argument_or_a_setting_is_not_stored_and_may_change(cli):
    def run(suffix, *flags):
        keys = ("--set", f"secret={KEY}{suffix}", "--set", f"api_key=other-{KEY[::-1]}{suffix}")
        return cli("run", "keyed.py", *keys, "--out", "k.careb", "--json", *flags)

    Path("keyed.py").write_text(KEYED)
    outcomes = [run("a", "--max-calls", 1), run("b"), cli("replay", "k.careb", "--scenario", "keyed.py")]
    assert [outcome.code for outcome in outcomes] == [3, 0, 0]
    for text in (*(outcome.out for outcome in outcomes), Path("k.careb").read_bytes().decode("latin-1")):
        assert KEY not in text and KEY[::-1] not in text


POLL = """
from pydantic import BaseModel
from careb import *
from careb.testing import ScriptedModel
class Vote(BaseModel):
    yes: bool
class Poll(World):
    reflects = False
    def round(self, society):
        yield [Ask(name, {phase!r}, {question!r}, Vote, lambda mind: Vote(yes=True)) for name in society.names]
def script(prompt, answer):
    if {failing!r} in prompt:
        raise RuntimeError("the prompt is too long")
scenario = Scenario("poll", world=Poll(), agents=[Agent(name) for name in "ABC"], rounds=1, model=ScriptedModel(script))
"""


def poll(cli, *flags, phase="vote", question="Yes?", failing="nobody"):
    Path("poll.py").write_text(POLL.format(phase=phase, question=question, failing=failing))
    return cli("run", "poll.py", "--out", "a.careb", "--concurrency", 1, "--json", *flags)


@pytest.mark.parametrize("edit", [{"question": "Agreed?"}, {"phase": "ballot"}])
def test_code_edited_inside_a_half_finished_batch_pays_nothing_and_the_original_goes_on(cli, edit):
    poll(cli, "--max-calls", 3)
    with closing(sqlite3.connect("a.careb")) as database, database:  # As if only the last had been answered.
        database.execute("DELETE FROM calls WHERE agent != 'C'")
        database.execute("DELETE FROM rounds WHERE round = 1")
        database.execute("DELETE FROM steps")
        database.execute("UPDATE meta SET value = '\"paused\"' WHERE key = 'status'")
    refused = poll(cli, **edit)
    assert (refused.code, "C's vote in round 1" in refused.err) == (2, True)
    assert len(careb.Run("a.careb").table("calls")) == 1
    assert poll(cli).json["calls"]["total"] == 3


def test_a_prompt_that_never_got_a_reply_may_be_edited(cli):
    assert poll(cli, failing="Yes?").code == 3
    assert poll(cli, question="Agreed?").json["status"] == "complete"
    assert cli("replay", "a.careb", "--scenario", "poll.py").code == 0


KILLED = """
import os, signal, sys, careb
from careb.testing import ScriptedModel
def script(prompt, answer):
    if "This is round 3" in prompt and "You are Sasha" in prompt:
        os.kill(os.getpid(), signal.SIGKILL)
careb.run(careb.load_scenario("dilemma", rounds=4), model=ScriptedModel(script), out="a.careb", concurrency=1)
"""


def resume(out):
    model = ScriptedModel()
    return careb.run(careb.load_scenario("dilemma", rounds=4), model=model, out=out).digest, len(model.prompts)


def test_a_killed_run_copied_alone_or_replaced_by_a_backup(cli):
    digest, _ = resume("backup.careb")
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == -signal.SIGKILL
    shutil.copy("a.careb", "alone.careb")
    for suffix in ("", "-wal"):
        shutil.copy(f"a.careb{suffix}", f"whole.careb{suffix}")
    assert careb.Run("alone.careb").rounds == 2
    assert (resume("alone.careb"), resume("whole.careb")) == ((digest, 4), (digest, 3))

    shutil.copy("backup.careb", "a.careb")
    refused = cli("show", "a.careb")
    assert (refused.code, "Move that log away" in refused.err) == (2, True)
    Path("a.careb-wal").unlink()
    assert careb.Run("a.careb").digest == digest


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("DELETE FROM rounds WHERE round > 2", "calls itself complete, and holds 2 of its 4 rounds"),
        ("INSERT INTO rounds VALUES (5, 'ab')", "holds 5 of its 4 rounds"),
        ("UPDATE meta SET value = '\"fine\"' WHERE key = 'status'", "lacks its status"),
    ],
)
def test_rounds_that_disagree_with_the_status_are_damage(sql, cause):
    resume("a.careb")
    with closing(sqlite3.connect("a.careb")) as database, database:
        database.execute(sql)
    with pytest.raises(InputError, match=cause):
        careb.Run("a.careb")


@pytest.mark.parametrize("failure", ["declined", "no shared memory"])
def test_a_run_works_where_sqlite_cannot_keep_its_log(monkeypatch, failure):
    digest, _ = resume("plain.careb")
    connect, logs = sqlite3.connect, []

    def on_such_a_disk(target, **options):
        """SQLite's mode without locks has no shared memory, and a link to nowhere stands in the way of its file."""
        if target == ":memory:":
            return connect(target, **options)
        if failure == "no shared memory":
            with suppress(FileExistsError):
                Path("a.careb-shm").symlink_to("nowhere/at/all")
            return connect(target, **options)
        uri = f"{target}&" if options.pop("uri", False) else f"{Path(target).resolve().as_uri()}?"
        return connect(f"{uri}vfs=unix-none", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", on_such_a_disk)
    watching = ScriptedModel(lambda prompt, answer: logs.append(Path("a.careb-wal").exists()))
    with pytest.raises(careb.Paused) as paused:
        careb.run(careb.load_scenario("dilemma", rounds=4), model=watching, out="a.careb", max_calls=5)
    assert (paused.value.partial.rounds, logs) == (2, [False] * 5)
    assert resume("a.careb") == (digest, 3)


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="it reads the list of processes from /proc")
@pytest.mark.slow
def test_workers_end_with_their_study():
    Path("suite.py").write_text(
        "import os, time\n"
        "from careb import *\n"
        "class Slow(World):\n"
        "    def round(self, society):\n"
        "        yield []\n"
        "        society.record(x=1)\n"
        "        if society.round == 3:\n"
        "            open(f'{os.getpid()}.pid', 'w').close()\n"
        "            time.sleep(600)\n"
        "s = Scenario('s', world=Slow(), agents=[Agent('A')], rounds=3)\n"
        "study = Study(s, arms={'b': {'rounds': 4}}, metrics=['x'], seeds=1)\n"
    )

    def alive():
        states = [Path("/proc", path.stem, "stat") for path in Path().glob("*.pid")]
        return [state for state in states if state.exists() and ") Z" not in state.read_text()]

    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    command = [sys.executable, "-m", "careb", "ablate", "suite.py", "--out", "study", "--workers", "2"]
    process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: len(alive()) == 2)
        process.kill()
        process.wait()
        wait_for(lambda: not alive())
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert json.loads(Path("study/manifest.json").read_text())["seeds"] == [1]


def test_graphml_is_xml_whatever_the_names():
    agents = [Agent("A\ufffe", group="x\uffff"), Agent("B & <C>", group="x\uffff")]
    careb.run(Scenario("s", world=Village(), agents=agents, rounds=1)).export("tables")
    for name in ("ties", "interactions"):
        groups = dict(nx.read_graphml(f"tables/{name}.graphml").nodes(data="group"))
        assert groups == {r"A\ufffe": r"x\uffff", "B & <C>": r"x\uffff"}


@pytest.mark.parametrize("name", ["town", "influence", "echo-chamber"])
def test_too_many_agents_are_refused_before_they_are_made(cli, name):
    assert "100,000" in cli("run", name, "--set", f"size={10**12}").err
    with pytest.raises(InputError, match="100,000"):
        careb.load_scenario(name, size=10**12)


def test_a_fork_of_a_fork_takes_up_only_the_edits_made_since():
    def write(productivity):
        made = f"load_scenario('hamlet', rounds=3, productivity={productivity})"
        Path("mine.py").write_text(f"from careb import load_scenario\nscenario = {made}\n")

    def productivity(run):
        return run.summary().settings["world"]["productivity"]

    write(1)
    root = careb.run("mine.py")
    write(5)
    child = root.fork(2, scenario="mine.py", set={"productivity": 7})
    assert productivity(child.fork(3, scenario="mine.py")) == 7
    write(1)
    assert productivity(child.fork(3, scenario="mine.py")) == 1


def test_a_fork_of_a_studys_run_keeps_its_arm(hamlet):
    base = hamlet.set(sub_rounds=2)
    arm = careb.Study(base, arms={"brief": {"sub_rounds": 1}}, seeds=1).run("s", workers=1).run("brief", 1)
    assert arm.fork(2, scenario=base).digest == arm.digest
    assert (
        arm.fork(2, scenario=base.set(sub_rounds=0)).digest == arm.fork(2, set={"sub_rounds": 0}).digest != arm.digest
    )


def test_an_agent_struck_off_the_names_sees_no_broadcast():
    class Exile(World):
        def round(self, society):
            yield []
            society.names.remove("Cy")
            society.emit(Event("An", "cry", "cried out", data={"ties": json.dumps(society.ties("An"))}))

    run = careb.run(Scenario("exile", world=Exile(), agents=THREE, rounds=1, modules="empathy"))
    assert [bool(run.trace(name)[0].output) for name in ("Bo", "Cy")] == [True, False]
    assert run.table("events")["witnesses"].tolist() == [["An", "Bo"]]


def test_only_settings_that_look_like_keys_are_hidden(monkeypatch):
    class Keyed(World):
        notes: str = "sk-0123456789abcdefghij"
        secret: str = KEY[::-1]
        start_token: str = "red_chip1"

        def round(self, society):
            yield []

        def measure_run(self, tables):
            raise ValueError(os.environ["SOME_API_KEY"])

    monkeypatch.setenv("SOME_API_KEY", KEY)
    careb.run(Scenario("keyed", world=Keyed(), agents=THREE, rounds=1), out="a.careb")
    stored = Path("a.careb").read_bytes().decode("latin-1")
    assert [text for text in ("sk-0123", KEY, KEY[::-1], "red_chip1") if text in stored] == ["red_chip1"]
