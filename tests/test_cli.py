import csv
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

import careb
from careb.testing import ScriptedModel
from tests.words import words

HEAD = "from careb import *\nfrom careb.worlds import Village\n"


def write(text, name="mine.py"):
    Path(name).write_text(HEAD + text, encoding="utf-8")
    return name


def test_a_run_ends_with_a_summary_and_a_next_command_that_works(cli):
    result = cli("run", "hamlet")
    assert "Complete: 5 of 5 rounds, 4 agents" in result.out
    assert "Running hamlet" in result.err
    story = cli(*result.out.partition("Next: careb ")[2].splitlines()[0].split()).out
    headings = [line.split(" (")[0] for line in story.splitlines() if line[:1].isalpha()]
    assert headings == [
        "An of Li, round 5",
        "Began with",
        "Saw and did",
        "Outcome",
        "Felt",
        "Judged",
        "Ties",
        "Intended",
    ]


def test_run_and_show_print_the_same_document(cli):
    made = cli("run", "hamlet", "--out", "a/b.careb", "--seed", 7, "--rounds", 2, "--without", "A-BDI", "--json").json
    assert made == cli("show", "a/b.careb", "--json").json
    assert (made["status"], made["rounds"], made["agents"]) == ("complete", 2, ["An", "Bo", "Chen", "Dana"])
    assert (made["seed"], made["models"], made["settings"]["off"], made["careb"]) == (
        7,
        ["rules"],
        ["bdi"],
        careb.__version__,
    )
    assert made["digest"] == careb.run(careb.load_scenario("hamlet", rounds=2).without("bdi"), seed=7).digest
    assert "without bdi" in cli("show", "a/b.careb").out


def test_without_out_each_different_run_gets_a_file_of_its_own(cli):
    paths = [cli("run", "hamlet", "--rounds", 1, "--seed", seed, "--json").json["path"] for seed in (1, 2, 1)]
    assert paths == ["runs/hamlet.careb", "runs/hamlet-2.careb", "runs/hamlet.careb"]


def test_trace_as_json_and_with_prompts(cli, hamlet):
    careb.run(hamlet.set(edge_slope=1).without("ethics"), model=ScriptedModel(), out="run.careb")
    steps = cli("trace", "run.careb", "--agent", "Bo", "--round", 2, "--json").json
    assert [step["step"] for step in steps] == [
        *["speech", "proposal"] * 2,
        "labour",
        "empathy",
        "ethics",
        "identity",
        "bdi",
    ]
    assert [(step["mode"], step["output"]) for step in steps if not step["calls"]] == [("off", None)]
    story = cli("trace", "run.careb", "--agent", "Bo", "--round", 2, "--prompts").out
    assert (
        f"| {words('frame.name', name='Bo')}" in story
        and steps[0]["calls"][0]["reply"] in story
        and "Switched off." in story
    )


def test_list_names_what_run_accepts(cli):
    assert {"village", "village-complementary", "hamlet", "karate"} <= set(cli("list", "--json").json["scenarios"])
    assert "Zachary" in cli("list").out


def test_a_new_file_runs_and_is_never_overwritten(cli):
    assert cli("new", "my town.py").code == 0
    assert cli("run", "my town.py", "--rounds", 2, "--json").json["rounds"] == 2
    Path("my town.py").write_text("mine")
    assert cli("new", "my town.py").code == 2
    assert Path("my town.py").read_text() == "mine"


def test_set_fills_a_scenario_function_and_then_the_settings(cli):
    file = write(
        "from careb.testing import ScriptedModel\n"
        "def scenario(size=2, label: str | None = None):\n"
        "    print('chatter')\n"
        "    agents = [Agent(f'p{i}') for i in range(size)]\n"
        "    return Scenario(label, world=Village(), agents=agents, model=ScriptedModel())"
    )
    sets = [
        "size=3",
        "label=42",
        "resources=rice, tea",
        "skills=1,2",
        "ER.tolerance=0.1",
        "top_p=none",
        "persona=table",
    ]
    made = cli("run", file, "--rounds", 1, "--json", *(part for pair in sets for part in ("--set", pair))).json
    settings = made["settings"]
    assert (made["scenario"], len(made["agents"]), settings["top_p"]) == ("42", 3, None)
    assert (settings["world"]["resources"], settings["world"]["skills"]) == (["rice", "tea"], [1, 2])
    assert (settings["modules"][1]["tolerance"], settings["presentation"]["persona"]) == (0.1, "table")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scenario_saved_on_windows(cli, encoding):
    text = HEAD + "scenario = Scenario('x', world=Village(), agents=[Agent('李')], rounds=1)\n"
    Path("mine.py").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert cli("run", "mine.py", "--json").json["agents"] == ["李"]


def test_export_is_tidy_and_exact(cli, village):
    assert cli("export", village.path, "--out", "out").code == 0
    with Path("out/agent_rounds.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 18 * 30
    assert {"round", "agent", "group", "community", "utility", "preference_A", "skill_B", "labour_C"} <= set(rows[0])
    assert [float(row["utility"]) for row in rows] == village.table("agent_rounds")["utility"].tolist()
    final = village.table("ties").groupby(["agent", "other"])["after"].last()
    assert nx.get_edge_attributes(nx.read_graphml("out/ties.graphml"), "closeness") == final[final != 3].to_dict()


def test_export_replaces_its_own_files_and_no_others(cli, hamlet):
    careb.run(hamlet.set(rounds=1), out="a.careb")
    careb.run(hamlet.set(rounds=1), out="b.careb", seed=2)
    assert [cli("export", "a.careb", "--out", "out").code for _ in range(2)] == [0, 0]
    before = Path("out/events.csv").read_bytes()
    assert cli("export", "b.careb", "--out", "out").code == 2
    assert Path("out/events.csv").read_bytes() == before
    Path("out/events.csv").write_text("my notes")
    assert "was changed after it was written" in cli("export", "a.careb", "--out", "out").err
    assert Path("out/events.csv").read_text() == "my notes"


def test_hostile_text_stays_text(cli, hamlet):
    speech = {"to": None, "sentences": ["=1+1 [red]x[/red] <script>\x1b]0;t\x07"]}
    agents = [careb.Agent("=cmd()'; DROP TABLE steps; --"), careb.Agent("[/b]<i>")]
    model = ScriptedModel(lambda prompt, answer: speech if "sentences" in answer else None)
    result = careb.run(hamlet.set(agents=agents, edge_slope=1), model=model, out="run.careb")
    story = cli("trace", "run.careb", "--agent", "[/b]<i>", "--prompts").out
    assert "[red]x[/red]" in story and "\x1b" not in story
    assert "<script>" not in result.trace("[/b]<i>")._repr_html_() and "<i> " not in result._repr_html_()
    for path in result.export("out"):
        if path.suffix == ".csv":
            with path.open(encoding="utf-8") as file:
                assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vilage"], "Did you mean 'village'?"),
        (["modules"], "Run it with `careb ablate`"),
        (["hamlet", "--set", "seed=2"], "Use --seed"),
        (["hamlet", "--set", "rounds=2", "--rounds", "1"], "Keep one"),
        (["nowhere.py"], "There is no file nowhere.py"),
        (["hamlet", "--without", "emphaty"], "Did you mean 'empathy'?"),
        (["hamlet", "--set", "subrounds=1"], "Did you mean 'sub_rounds'?"),
        (["hamlet", "--set", "sub_rounds=-1"], "greater than or equal to 0"),
        (["hamlet", "--set", "sub_rounds"], "KEY=VALUE"),
        (["hamlet", "--set", "skills=-2"], "greater than or equal to 0"),
        (["hamlet", "--set", "persona=poem"], "'prose', 'bullets' or 'table'"),
        (["hamlet", "--rounds", "0"], "greater than or equal to 1"),
        (["hamlet", "--model", "gpt-4o"], "PROVIDER:NAME"),
        (["hamlet", "--model", "opnai:gpt-4o"], "Did you mean 'openai'?"),
        (["hamlet", "--model", "openai:gpt-4o"], "Set OPENAI_API_KEY"),
        (["hamlet", "--base-url", "http://127.0.0.1:1"], "Add --model"),
        (["hamlet", "--concurrency", "0"], "greater than or equal to 1"),
    ],
)
def test_bad_arguments_exit_2_with_a_fix_and_leave_no_file(cli, arguments, message):
    result = cli("run", *arguments, "--out", "run.careb")
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenario = Scenario('x', world=Village(), agents=[Agent('An'), Agent('An')])", "2 agents are named 'An'"),
        ("scenario = Scenario('x', world=Village(), agents=[Agent('An', traits={'skills': -1})])", "not negative"),
        ("scenario = Scenario('x', world=Village(), agents=[Agent('An', ties={'Ann': 4})])", "Did you mean 'An'?"),
        ("scenario = Scenario('x', world=Village, agents=[Agent('An')])", "world=Village()"),
        ("scenario = Scenario('x', world=Village(), agents=[])", "at least 1 item"),
        ("scenario = Scenario('x', agents=[Agent('An')])", "needs world="),
        ("Agent('An', grup='Li')", "Did you mean 'group'?"),
        ("Agent('An\\n')", "one line of text"),
        ("class Mine(World):\n    rate = 2", "rate = 2 needs a type"),
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py, line 3)"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def scenario():\n    return {}['x']", "KeyError: 'x' (mine.py, line 4)"),
        ("scenario = (", "at line 3"),
        ("scenario = 3", "Make it a Scenario"),
        ("town = load_scenario('hamlet')", "Rename 'town' to 'scenario'"),
    ],
)
def test_a_bad_scenario_file_exits_2_with_the_cause(cli, text, message):
    result = cli("run", write(text))
    assert result.code == 2
    assert message in result.err and len(result.err.splitlines()) == 1
    assert not Path("runs").exists()


def test_a_world_that_raises_fails_with_its_line_and_keeps_earlier_rounds(cli):
    file = write(
        "class Brittle(World):\n"
        "    def round(self, society):\n"
        "        society.record(level=1 / (3 - society.round))\n"
        "        yield []\n"
        "scenario = Scenario('x', world=Brittle(), agents=[Agent('An')])"
    )
    result = cli("run", file, "--json")
    assert (result.code, result.json["status"], result.json["rounds"]) == (1, "failed", 2)
    assert result.json["metrics"]["level"] == 0.75
    assert "(mine.py, line 5)" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--agent", "Chan"], "Did you mean 'Chen'?"), (["--agent", "An", "--round", 31], "from 1 to 30")],
)
def test_tracing_what_is_not_there(cli, village, arguments, message):
    result = cli("trace", village.path, *arguments)
    assert result.code == 2 and message in result.err


def test_help_imports_no_heavy_library():
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "careb", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in trace.stderr.splitlines()}
    assert "typer" in imported and "trace" in trace.stdout
    assert not imported & {
        "numpy",
        "pandas",
        "scipy",
        "langgraph",
        "langchain_core",
        "pydantic",
        "networkx",
        "matplotlib",
    }


def test_a_replay_repeats_the_arguments_of_the_scenario_function(cli):
    file = write(
        "def scenario(share=10):\n"
        "    def policy(ask, mind):\n"
        "        return {'reason': '', 'plan': {'A': share, 'B': 1, 'C': 1}}\n"
        "    return Scenario('x', world=Village(), agents=[Agent('An', policy=policy)], rounds=2)"
    )
    made = cli("run", file, "--set", "share=70", "--out", "run.careb", "--json").json
    assert cli("replay", "run.careb", "--scenario", file, "--json").json["digest"] == made["digest"]


def test_a_file_finds_the_scenario_beside_it_from_any_folder(cli):
    cli("new", "project/valley.py")
    write("scenario = load_scenario('valley.py', rounds=1)", "project/short.py")
    assert cli("run", "project/short.py", "--json").json["scenario"] == "valley"
