from pathlib import Path

import pandas as pd
import pytest

from careb.core.errors import InputError
from careb.logs.reading import read_log


def read(text, **options):
    Path("contacts.txt").write_bytes(text.encode())
    return read_log("contacts.txt", **options)


@pytest.mark.parametrize(
    "text",
    [
        "20 1 2\n60 3 1\n40 2 3\n",
        "\ufeff# Contacts in the office\r\n\r\n  20   1 2\r\n40 2 3\r\n60 3 1",
        "20\t1\t2\tA\tB\n40\t2\t3\tB\tA\n60\t3\t1\tA\tA\n",
        "20,1,2\n40,2,3\n60,3,1\n",
        "Contacts;;\n20,0;1;2\n40,0;2;3\n60,0;3;1\n",
        "# i j t\n1 2 20\n2 3 40\n3 1 60\n",
        "Source, Target, Time\n1, 2, 20\n2, 3, 40\n3, 1, 60\n",
        "".join(f'{{"source": {n}, "target": {n % 3 + 1}, "time": {20 * n}}}\n' for n in (1, 2, 3)),
    ],
)
def test_layouts(text):
    log = read(text)
    assert log.interactions["time"].tolist() == list(pd.to_datetime([20, 40, 60], unit="s", utc=True))
    assert log.interactions[["source", "target"]].to_numpy().tolist() == [["1", "2"], ["2", "3"], ["3", "1"]]
    assert log.states[["agent", "value"]].query("agent == '1'")["value"].tolist() == [1, 2]
    assert (log.state, log.platform, log.dropped) == ("cumulative interactions", None, {})


def test_weights_kinds_and_rows_left_out():
    log = read("from;to;time;weight;type\na;b;1;0,5;mail\na;a;2;1;mail\n;b;3;1;mail\na;b;;1;mail\nb;a;4;;call\n")
    assert log.interactions[["weight", "kind"]].to_numpy().tolist() == [[0.5, "mail"], [1, "call"]]
    assert log.dropped == {
        "rows whose source is their target": 1,
        "rows with no source or no target": 1,
        "rows with no readable time": 1,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\na,b\n", "no column for time"),
        ("when,who,whom\n1,a,b\n", "no column for source"),
        ("1 2 1082040961\n3 4 1082155839\n", "times last"),
        ("source;target;time;weight\na;b;1;1.234\n", "thousands or a decimal"),
    ],
)
def test_doubtful_lists_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text", ["1\tR D\n2\tSales\n9\tGone\n", "Staff\nid;team\n1;R D\n2;Sales\n", "1 R D\n2 Sales", "R D,1\nSales,2"]
)
def test_groups(text):
    Path("teams.txt").write_text(text)
    assert read("20 1 2\n40 2 3\n", groups="teams.txt").groups == {"1": "R D", "2": "Sales"}


@pytest.mark.parametrize(("text", "message"), [("1,A\n1,B\n", "both 'A' and 'B'"), ("7,A\n", "none of the log's")])
def test_bad_groups(text, message):
    Path("teams.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read("20 1 2\n", groups="teams.txt")


def test_names_that_look_alike_are_one_agent():
    log = read("source,target,date\nZoe\u0308 Li,b,46024\nZo\u00eb\u00a0Li ,b\x00,46025\n")
    assert set(log.states["agent"]) == {"Zo\u00eb Li", "b"}
    assert log.interactions["time"][0] == pd.Timestamp("2026-01-02", tz="UTC")


def test_the_workplace_contacts(public_data):
    folder = public_data / "workplace"
    log = read_log(folder / "workplace_InVS15_tij.dat.gz", groups=folder / "workplace_InVS15_metadata.txt")
    pairs = set(map(frozenset, zip(log.interactions["source"], log.interactions["target"], strict=True)))
    assert (len(log.interactions), len(set().union(*pairs)), len(pairs), len(log.groups)) == (78249, 217, 4274, 217)
