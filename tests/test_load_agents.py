import csv
import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import careb
from careb import Agent, InputError, Scenario, Study, load_agents, load_scenario
from careb.worlds import Village

CLEAN = """name,group,persona,persona.age,model,without,ties,bias,skills.A,skills.B,skills.C,leader,badge
Zoë,Li,"You farm, and say ""no"".",,rules,"empathy, ethics",NA: 4; 007: 2,0.25,4,1,1.5,true,012
NA,Li,,41,,,,-0.5,,,,false,7
007,,,,,bdi,,,1,2,3,,
"""
AGENTS = [
    Agent(
        "Zoë",
        group="Li",
        persona='You farm, and say "no".',
        model="rules",
        without=("empathy", "ethics"),
        ties={"NA": 4, "007": 2},
        traits={"bias": 0.25, "skills": {"A": 4, "B": 1, "C": 1.5}, "leader": True, "badge": "012"},
    ),
    Agent("NA", group="Li", persona={"age": 41}, traits={"bias": -0.5, "leader": False, "badge": "7"}),
    Agent("007", without=("bdi",), traits={"skills": {"A": 1, "B": 2, "C": 3}}),
]
ROWS = list(csv.reader(io.StringIO(CLEAN)))
GERMAN = {"0.25": "0,25", "-0.5": "-0,5", "1.5": "1,5", "true": "WAHR", "false": "FALSCH"}


def written(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def load(content):
    Path("people.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_agents("people.csv")


SAVED = {
    "clean": CLEAN,
    "BOM": CLEAN.encode("utf-8-sig"),
    "German": written([[GERMAN.get(cell, cell) for cell in row] for row in ROWS], ";").encode("cp1252"),
    "Unicode text": written(ROWS, "\t").encode("utf-16"),
    "blanks": written([[], ["", "Our village"], *(line for row in ROWS for line in (["", *row, "", ""], [""] * 16))]),
    "headings": written([[f" {h[0].upper()}{h[1:]} ".replace(".age", ". Age") for h in ROWS[0]], *ROWS[1:]]),
    "padding": written([ROWS[0], *([f"{cell}\u00a0" for cell in row] for row in ROWS[1:])]).replace("ë", "e\u0308"),
    "row numbers": written([[i - 1 if i else "", *row] for i, row in enumerate(ROWS)]),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_it_is_really_saved(how):
    assert repr(load(SAVED[how])) == repr(AGENTS)  # 4 and 4.0 are equal, but would be stored differently.


@pytest.mark.parametrize("name", ["people.xlsx", "people.parquet", "people.csv.gz"])
def test_other_formats(name):
    frame = pd.DataFrame({"Name": ["An", "007"], "age": [30, None], "skills.A": [1.5, 2]})
    if name.endswith("xlsx"):
        with pd.ExcelWriter(name) as book:
            pd.DataFrame({"notes": ["Piloted"]}).to_excel(book, sheet_name="About")
            frame.to_excel(book, sheet_name="People", startrow=2)
    elif name.endswith("parquet"):
        pytest.importorskip("pyarrow")
        frame.to_parquet(name)
    else:
        frame.to_csv(name)
    assert [(agent.name, agent.traits) for agent in load_agents(name)] == [
        ("An", {"age": 30, "skills": {"A": 1.5}}),
        ("007", {"skills": {"A": 2}}),
    ]


@pytest.mark.parametrize(
    ("encoding", "name", "persona"),
    [
        ("cp1252", "José", "You fish."),
        ("cp1252", "Peña", "You earn £5."),
        ("cp1251", "Дарья", "Она учит детей и помогает соседям."),
        ("gbk", "王芳", "她在村里教书，喜欢帮助邻居。"),
        ("cp932", "田中さくら", "あなたは村で魚をとっています。"),
    ],
)
def test_windows_code_pages(encoding, name, persona):
    assert load(f"name,persona\n{name},{persona}\n".encode(encoding)) == [Agent(name, persona=persona)]


def test_a_dataframe_keeps_its_types():
    frame = pd.DataFrame(
        {
            "Name": ["An", None, 7],
            "group": [1, None, None],
            "age": [30, None, None],
            "code": ["12", None, "NA"],
            "skills": [(4, 1, 1), None, None],
            "born": pd.to_datetime(["2001-02-03", None, None]),
            "ties.An": [None, None, 5],
            "persona": [{"job": "smith"}, None, ""],
        }
    )
    traits = {"age": 30, "code": "12", "skills": (4, 1, 1), "born": "2001-02-03T00:00:00"}
    expected = [
        Agent("An", group="1", persona={"job": "smith"}, traits=traits),
        Agent("7", traits={"code": "NA"}, ties={"An": 5}),
    ]
    assert load_agents(frame) == load_agents(frame.set_index("Name")) == expected
    with pytest.raises(InputError, match="index 2: 'An' is also at index 0"):
        load_agents(frame.assign(Name=["An", "Bo", "An"]))


@settings(max_examples=25)
@given(st.lists(st.floats(-999, 999), min_size=1, max_size=4), st.sampled_from([".,", ",;", ".\t"]))
def test_numbers_come_back_as_they_were_written(values, marks):
    cells = [f"{value:.4f}" for value in values]
    rows = [["name", "x"], *([f"p{i}", cell.replace(".", marks[0])] for i, cell in enumerate(cells))]
    assert [agent.traits["x"] for agent in load(written(rows, marks[1]))] == list(map(float, cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["7%", "n/a", "12345678901234567891"], [0.07, None, 12345678901234567891]),
        (["71", "#NULL!", "40"], [71, None, 40]),
        (["Yes", "no", ""], [True, False, None]),
        (["none", "N/A", "some"], ["none", "N/A", "some"]),
        (["1.234,5", "1.234", "2"], [1234.5, 1234, 2]),
    ],
)
def test_a_column_has_one_kind(cells, values):
    agents = load(written([["name", "Risk Taken"], *zip("abc", cells, strict=True)], ";"))
    assert [agent.traits.get("risk_taken") for agent in agents] == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("who,age\nAn,3\n", "no column headed 'name'.*who, age"),
        ("", "is empty"),
        ("name,age\n", "no agents"),
        ("name\nAn\n\nBo\nAn \n", "row 5: 'An' is also at row 2. Give each"),
        ("name,age\nAn,3\nBo,4\nTotal,7\n", "row 4: 'Total' looks like a row of totals"),
        ("name,persona.age\nAn,3\nBo,4\nTotal,7\n", "row 4: 'Total' looks like a row of totals"),
        ("name,survey_weight\nAn,3\nBo,-4\n", "row 3: the weight survey_weight is -4"),
        ("name,group\nAn,Li\nBo,li\n", "row 3: the group 'li' is 'Li'"),
        ("name,age\nAn,3\n,4\n", "row 3: the name is empty"),
        ("name,bias\nAn,1\nBo,0,5\n", "row 3: the header has 2 cells, and this row has 3. Put quotation"),
        ("name,bias,group\nAn,1,Li\nBo,0,5,\n", "row 3: the header has 3 cells, and this row has 4"),
        ("name,bias,group\nAn,Li\n", "row 2: .* Add a ','"),
        ("name,,age\nAn,x,3\n", "row 2: column 2 holds 'x' but has no heading"),
        ('name,persona\nAn,"You farm.\nBo,You fish.\n', "row 2: a cell in quotation marks"),
        ("name,Age,age \nAn,1,2\n", "two columns named 'age'"),
        ("name,group\nAn,Li\nname,group\n", "row 3: this row repeats the header"),
        ("name,age\nAn,3\nBo,#REF!\n", "row 3: age is '#REF!', in a column of numbers"),
        ("name,spy\nAn,FALSE\nBo,ture\n", "row 3: spy is 'ture'"),
        ("name;wage\nAn;1,500\n", "row 2: .*thousands or a decimal"),
        ("name,ties\nAn,Bo\n", "row 2: .*as in 'Bo: 4; Chen: 2'"),
        ("name,ties\nAn,Bo: 4.5\n", "row 2: .*levels from 1 to 5"),
        ("name,ties\nAn,Bo: 4; Bo: 2\n", "twice"),
        ("name,ties.Bo\nAn,9\n", "row 2: .*less than or equal to 5"),
        ("name,persona,persona.age\nAn,You farm.,3\n", "row 2: both persona and persona.age"),
        ('name,persona\nAn,"You farm.\nYou fish."\n\n,You bake.\n', r"row 4 \(line 5\): the name is empty"),
        ("name,persona\nAn,You farm and you\0 fish.\n", "not text in a known encoding"),
        ("name,model\nAn,gpt\n", "row 2: .*gpt"),
        (b"PK\3\4\0\0", "damaged or cut short"),
        (b"\xd0\xcf\x11\xe0", "Save each sheet as CSV"),
    ],
)
def test_mistakes_are_refused_with_the_row_and_the_fix(content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(("source", "message"), [("absent.csv", "no file"), (".", "is a folder"), ([], "a list")])
def test_what_is_no_table(source, message):
    with pytest.raises(InputError, match=message):
        load_agents(source)


def test_an_edited_file_is_another_scenario_and_one_saved_otherwise_is_not(cli):
    Path("study").mkdir()
    Path("study/own.py").write_text(
        "from careb import Scenario, load_agents\nfrom careb.worlds import Village\n"
        "people = load_agents('people.csv', keep=['leader', 'badge'])\n"
        "scenario = Scenario('own', world=Village(), agents=people, rounds=1)\n"
    )
    people, command = Path("study/people.csv"), ("run", "study/own.py", "--out", "a.careb", "--json")
    people.write_bytes(CLEAN.encode())
    digest = cli(*command).json["digest"]
    assert digest == careb.run(careb.Scenario("own", world=Village(), agents=AGENTS, rounds=1)).digest
    people.write_bytes(SAVED["German"])
    assert cli(*command).json["digest"] == digest
    people.write_bytes(CLEAN.replace("0.25", "0.3").encode())
    refused = cli(*command)
    assert refused.code == 2 and "agents.0.traits.bias is 0.25, not 0.3" in refused.err
    people.unlink()
    assert cli("replay", "a.careb", "--json").json["digest"] == digest


@pytest.mark.parametrize(
    ("heading", "traits"),
    [
        ("2. Your trade (e.g. baker)", {"2._your_trade_(e.g._baker)": "x"}),
        ("No. of boats", {"no._of_boats": "x"}),
        ("skills.Fresh fish", {"skills": {"Fresh fish": "x"}}),
    ],
)
def test_a_dot_in_a_question_is_only_punctuation(heading, traits):
    assert load(f"name,{heading}\nAn,x\n")[0].traits == traits


def test_a_gap_is_no_family_and_no_fact():
    an, bo = load("name,group,persona.age,persona.faith\nAn,n/a,NA,None\nBo,Li,40,#NULL!\n")
    assert (an.group, an.persona, bo.persona) == (None, {"faith": "None"}, {"age": "40"})


def play(agents, world=None, **settings):
    return careb.run(Scenario("cove", world=world or Village(), agents=agents, rounds=1, **settings), progress=False)


def test_a_column_that_nothing_reads_is_refused_with_the_ways_out():
    with pytest.raises(InputError, match=r"'age', which no .*'persona.age'.*keep=\['age'\].*ignore=\['age'\]"):
        play(load("name,bias,age\nAn,0.1,71\nBo,0,23\n"))
    assert play(load_agents("people.csv", keep="Age")).table("agents")["age"].tolist() == [71, 23]
    assert "age" not in play(load_agents("people.csv", ignore=["age"])).table("agents")
    with pytest.raises(InputError, match="'bias', which no"):  # Only ethics and the village read that.
        play(load_agents("people.csv", ignore=["age"]), load_scenario("commons").world, modules=())
    with pytest.raises(InputError, match="Did you mean 'age'"):
        load_agents("people.csv", keep=["ages"])


@pytest.mark.parametrize(
    ("name", "trait", "value"),
    [
        ("hamlet", "skills.A", 1),
        ("influence", "confidence", 1),
        ("echo-chamber", "stance", 1),
        ("peer-feed", "stance", 1),
        ("public-goods", "generosity", 0.5),
        ("commons", "greed", 0.1),
    ],
)
def test_a_column_that_a_world_or_a_rule_reads_is_accepted(name, trait, value):
    scenario = load_scenario(name, rounds=1)
    table = pd.DataFrame({"name": [agent.name for agent in scenario.agents], trait: value})
    if trait == "stance":
        table[trait] = [(-1) ** place for place in range(len(table))]
    if name == "hamlet":
        table = table.assign(**{"skills.B": 1, "skills.C": 1})
    if name == "peer-feed":
        table["adversary"] = [agent.traits.get("adversary") for agent in scenario.agents]
    assert careb.run(scenario.replace(agents=load_agents(table)), progress=False).status == "complete"


def test_in_a_study_one_arm_that_reads_a_column_is_enough():
    scenario = load_scenario("commons", rounds=1).replace(agents=load("name,bias\nAn,0.1\nBo,0\n"), modules=())
    with pytest.raises(InputError, match="'bias', which no"):
        Study(scenario, arms={"big": {"capacity": 200}}, seeds=1).run("a", workers=1, progress=False)
    study = Study(scenario, arms={"moral": {"modules": "ethics"}}, seeds=1)
    assert study.run("b", workers=1, progress=False).status == "complete"


@pytest.mark.parametrize(
    "group", ["control", "Treatment 2", "wait-list control", "0", "B", "Group 1", "Low", "loss frame"]
)
def test_a_condition_is_no_family_unasked(group):
    agents = load(f"name,group\nAn,{group}\nBo,{group}\nChen,Armstrong\n")
    with pytest.raises(InputError, match=f"group '{group}'.*kinship=False"):
        play(agents)


def test_kinship_settles_what_a_group_is():
    agents = load("name,group\nAn,control\nBo,control\nChen,Armstrong\nDai,Li\n")
    close = careb.Question("How close is Bo?", scale=(1, 5), rule=lambda mind: mind.closeness("Bo"))
    runs = [play(agents, kinship=False), play(agents, kinship=True)]
    assert [run.interview(close, after=0, agents="An")["answer"][0] for run in runs] == [3, 5]
    assert play(agents[2:]).status == "complete"
