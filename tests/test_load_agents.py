import csv
import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import careb
from careb import Agent, InputError, load_agents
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
        (["none", "NA", "some"], ["none", "NA", "some"]),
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
        "scenario = Scenario('own', world=Village(), agents=load_agents('people.csv'), rounds=1)\n"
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
