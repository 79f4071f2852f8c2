"""Tables as survey tools and statistics programs save them. The data are invented."""

import csv
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pyreadstat
import pytest

from careb import InputError
from careb.tables import reading
from careb.tables.reading import read_table

PEOPLE = pd.DataFrame({"name": ["Åsa", "NA", "Null"], "Party_ID": [1, 2, 9], "weight": [0.1, 1.5, None]})
LABELS = {"column_labels": {"Party_ID": "Which party?"}, "variable_value_labels": {"Party_ID": {1: "Left", 2: "Right"}}}


def columns(table):
    return {name: table.values(at) for at, name in enumerate(table.names)}


def saved(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return path


@pytest.mark.parametrize("kind", ["sav", "zsav", "dta", "old dta"])
def test_spss_and_stata_files_give_labels_and_gaps(tmp_path, kind):
    path = tmp_path / "people"
    if "sav" in kind:
        pyreadstat.write_sav(PEOPLE, path, compress=kind == "zsav", missing_ranges={"Party_ID": [9]}, **LABELS)
    elif kind == "dta":
        frame = PEOPLE.assign(Party_ID=[1, 2, "a"])
        pyreadstat.write_dta(frame, path, missing_user_values={"Party_ID": ["a"]}, **LABELS)
    else:
        frame = PEOPLE.assign(Party_ID=[1, 2, None]).astype({"weight": "float32"})
        labels = {"variable_labels": LABELS["column_labels"], "value_labels": LABELS["variable_value_labels"]}
        frame.to_stata(path, version=114, write_index=False, **labels)
    table = read_table(path, ["name"])
    assert columns(table) == {"name": ["Åsa", "NA", "Null"], "party_id": [1, 2, None], "weight": [0.1, 1.5, None]}
    assert table.labels == {"party_id": "Which party?"}
    assert table.value_labels == {"party_id": {1: "Left", 2: "Right"}}
    assert table.place(table.rows.index[1]) == "row 2"


def test_an_spss_file_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    pyreadstat.write_sav(PEOPLE, path := tmp_path / "people.sav")
    (cut := tmp_path / "cut.sav").write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"Cannot read cut\.sav"):
        read_table(cut, ["name"])
    monkeypatch.setattr(reading, "MAX_SURVEY_CELLS", 8)
    with pytest.raises(InputError, match="8 cells"):
        read_table(path, ["name"])
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r'pip install "\.\[survey\]"'):
        read_table(path, ["name"])


@pytest.mark.parametrize(
    ("name", "label"), [("a.csv", "Response ID"), ("a.xlsx", "Response ID"), ("a.xlsx", "Antwort-ID")]
)
def test_the_extra_rows_of_a_qualtrics_export_are_its_labels(tmp_path, name, label):
    ids = [['{"ImportId":"_recordId"}', '{"ImportId":"QID4"}', '{"ImportId":"QID5"}']] if name == "a.csv" else []
    rows = [
        ["ResponseId", "Q1", "Q2"],
        [label, "Your age,\nin years?", "Country"],
        *ids,
        ["R_1kQz8Yb3NfT0aXc", 71, "NA"],
        ["R_3PmV7dLw2HsE9uJ", 23, "DE"],
    ]
    table = read_table(saved(tmp_path / name, rows), [])
    assert columns(table) == {
        "responseid": ["R_1kQz8Yb3NfT0aXc", "R_3PmV7dLw2HsE9uJ"],
        "q1": [71, 23],
        "q2": ["NA", "DE"],
    }
    assert table.labels == {"responseid": label, "q1": "Your age,\nin years?", "q2": "Country"}


def read(text, encoding="utf-8"):
    Path("a.csv").write_bytes(text.encode(encoding))
    return read_table(Path("a.csv"), ["name"])


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('"","name","x"\n"1","Ida",NA\n"2","Olaf","NA"\n"3","Pia","a,NA,b"\n', [None, "NA", "a,NA,b"]),  # write.csv
        ('"name";"x"\r\n"Ida";NA\r\n"Olaf";"say ""NA"";NA;"\r\n', [None, 'say "NA";NA;']),
        ('"name","x"\n"Ida",NULL\n"Olaf","Null"\n', [None, "Null"]),
        ('name,x\nIda,NA\nOlaf,"NA"\nPia,DE\n', [None, "NA", "DE"]),  # readr
        ("name,x\nIda,71\nOlaf,NA\nPia,.\n", ["71", None, None]),
        ("name,x\nIda,yes\nOlaf,NA\n", ["yes", None]),
        ("name,x\nIda,#NULL!\nOlaf,#N/A\nPia,Hill\n", [None, None, "Hill"]),
        ("name,x\nIda,Null\nOlaf,None\nPia,N/A\nNA,Nan\n", ["Null", "None", "N/A", "Nan"]),
        ("x,name\n1,NA\n2,NULL\n", ["NA", "NULL"]),
    ],
)
def test_gaps_are_told_from_words(text, cells):
    assert read(text).cells(1) == cells


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('name,x\nIda,2\nOlaf,"1, 3"\nPia,4\n', ["2", "1, 3", "4"]),
        ('name,x\nIda,2\nOlaf,"1,3,4"\nPia,"1,10"\n', ["2", "1,3,4", "1,10"]),
        ("name,x\nIda,2\nOlaf,1 3\n", ["2", "1 3"]),
        ("name,x\nIda,2\nOlaf,1 300\n", [2, 1300]),
        ('name,x\nIda,"0,25"\nOlaf,"1,5"\n', [0.25, 1.5]),
        ("name,x\nIda,1\nOlaf,2\nPia,3\n", [1, 2, 3]),
        ("name,x\nTotal,5\nIda,1\nOlaf,2\n", [5, 1, 2]),
    ],
)
def test_lists_are_told_from_numbers(text, values):
    assert read(text).values(1) == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x\nIda,DE\nOlaf,NA\n", "row 3: x is NA, which could be a gap or a word"),
        ('"name","x"\nIda,DE\nOlaf,NA\n', "could be a gap or a word"),
        ("name,x\nIda,2\nOlaf,None\nPia,1\n", "row 3: x is 'None', in a column of numbers"),
        ('name,x\nIda,2\nOlaf,"1,3"\n', "row 3: .*ticked boxes"),
        ("name;x\nIda;2\nOlaf;1,10\n", "row 3: .*ticked boxes"),
        ("name,x,y\nIda,71,a\nOlaf,23,b\nMean,47,\n", "row 4: 'Mean' looks like a row of totals"),
        ("name,x,y\nIda,71,a\nOlaf,23,b\nTotal,94,all\n", "row 4: 'Total' looks like a row of totals"),
        ("name,x\nIda,a\nTotal:,\n", "row 3: 'Total:' looks like a row of totals"),
        ("name,x\nTOTAL,94\nIda,71\nOlaf,23\n", "row 2: 'TOTAL' looks like a row of totals"),
        ("name,x\nA,7\nB,2\nC,5\nD,1\nYhteensä,15\n", "row 6: 'Yhteensä' looks like a row of totals"),
    ],
)
def test_what_could_be_misread_is_refused(text, message):
    Path("a.csv").write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        read_table(Path("a.csv"), ["x"]).values(1)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Łukasz uczy dzieci i pomaga sąsiadom w każdą środę."),
        ("cp1253", "Διδάσκει παιδιά και βοηθά τους γείτονες."),
        ("cp1254", "Çocuklara öğretiyor ve komşularına yardım ediyor."),
        ("cp1255", "היא מלמדת ילדים ועוזרת לשכנים."),
        ("cp1256", "تعلم الأطفال وتساعد الجيران."),
        ("cp1252", "Ég á heima á Íslandi og það er gott."),
        ("cp1252", "Núñez"),
    ],
)
def test_code_pages(encoding, text):
    assert read("name\n" + "Ann\n" * 300 + text, encoding).cells(0)[-1] == text


def test_text_in_no_one_encoding_is_refused():
    with pytest.raises(InputError, match="is not UTF-8, and could be in"):
        read("name,age\nAyşe,3\nDoğan,3\nGökhan,3\nÖztürk,3\n", "cp1254")
    Path("a.csv").write_bytes("name\nДарья\nФёдор".encode() + b"\xe9\n")
    with pytest.raises(InputError, match="not text in a known encoding"):
        read_table(Path("a.csv"), ["name"])


def test_surveymonkeys_second_header_is_no_respondent():
    table = read("Respondent ID,name,Do you vote?\n,Open-Ended Response,Response\n101,Ida,Often\n")
    assert (table.cells(1), table.labels) == (["Ida"], {})
