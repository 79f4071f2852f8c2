import re
from pathlib import Path

import pandas as pd
import pytest

from careb import InputError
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
        "# src dst ts\n1 2 20\n2 3 40\n3 1 60\n# the end\n",
        '# from user to user\n20 1 2\n% "one more\n40 2 3\n// and, a, very long remark in the middle\n60 3 1\n',
        "#source,target,time\n1,2,20\n2,3,40\n3,1,60\n",
        "1 2 1970-01-01 00:00:20\n2 3 1970-01-01 00:00:40\n3 1 1970-01-01 00:01:00\n",
        '// exported\n[\n{"i": 1, "j": 2, "t": 20}, {"i": 2, "j": 3, "t": 40}, {"i": 3, "j": 1, "t": 60}]',
        "2.0e+01 1.0e+00 2.0e+00\n4.0e+01 2.0e+00 3.0e+00\n6.0e+01 3.0e+00 1.0e+00\n",
        "// exported\n" + "".join(f'{{"i": {n}, "j": {n % 3 + 1}, "t": {20 * n}}}\n' for n in (1, 2, 3)),
        "20,1,2.0\n40,2,3.0\n60,3,1.0\n",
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


def edges(log, *columns):
    return log.interactions[["source", "target", *columns]].to_numpy().tolist()


PAIRS = [["1", "2"], ["2", "1"], ["3", "1"], ["4", "2"], ["2", "3"], ["1", "4"]]
RATINGS = [5, -3, 10, 2, 7, -10]


@pytest.mark.parametrize(
    ("line", "above", "first", "weights", "said"),
    [
        ("{i},{j},{rating},{epoch}", "", "2023-11-14 22:13:20", RATINGS, "1 source, 2 target, 3 weight, 4 time"),
        ("{i} {j} {elapsed} {rating}", "", "1970-01-01 00:08:20", RATINGS, "3 time, 4 weight"),
        ("{i} {j} 1 {epoch}", "% asym positive\n% 6 4 4\n", "2023-11-14 22:13:20", [1] * 6, "KONECT"),
        ("{i} {j} {elapsed}", "", "1970-01-01 00:08:20", [1] * 6, "read as seconds from a start"),
        ("{i} {j} {epoch}", "", "2023-11-14 22:13:20", [1] * 6, "read as Unix times"),
        ("{i};{j};{rating};{epoch:,}", "Trust\n", "2023-11-14 22:13:20", RATINGS, "4 time; --column"),
        ("{i}\t{j}\t{year}", "", "1968-01-01", [1] * 6, "read as years"),
        ("{i},{j},{rating},{year}", "From,To,Rating,Year\n", "1968-01-01", RATINGS, "read as years"),
    ],
)
def test_the_order_comes_from_the_values_and_is_said(line, above, first, weights, said):
    lines = [
        line.format(
            i=i, j=j, rating=RATINGS[n], epoch=1_700_000_000 + 86_400 * n, elapsed=500 + 90_000 * n, year=1968 + n
        )
        for n, (i, j) in enumerate(PAIRS)
    ]
    log = read(above + "\n".join(lines))
    assert (edges(log), log.interactions["weight"].tolist(), log.dropped) == (PAIRS, weights, {})
    assert log.interactions["time"][0] == pd.Timestamp(first, tz="UTC")
    assert said in " ".join(log.notes)


def test_the_remedy_of_a_refusal_works(cli):
    Path("rated.txt").write_text("1 2 5\n2 3 1\n3 1 4\n1 3 9\n")
    refused = cli("analyze", "rated.txt")
    remedies = [flags.split() for flags in re.findall(r"(?:--column \w+=\d ?)+", refused.err)]
    assert refused.code == 2
    assert [cli("analyze", "rated.txt", *flags, "--nulls", 0, "--json").json["bin"] for flags in remedies] == [
        "1s",
        None,
    ]


def test_columns_by_position():
    assert edges(read("1 2 5\n2 3 -1\n", columns={"source": 2, "target": 1}), "weight") == [
        ["2", "1", 5],
        ["3", "2", -1],
    ]
    assert edges(read("20 1 2\n40 2 3\n", columns={"source": "j", "target": "i"})) == [["2", "1"], ["3", "2"]]
    assert edges(read("when,who,whom\n1,a,b\n", columns={"time": 1, "source": 2, "target": "whom"})) == [["a", "b"]]
    for columns, message in [
        ({"time": 4}, "from 1 to 3"),
        ({"time": 0}, "no column 0"),
        ({"time": 1, "source": 1}, "two mean"),
    ]:
        with pytest.raises(InputError, match=message):
            read("20 1 2\n40 2 3\n", columns=columns)


@pytest.mark.parametrize("names", [["i", "j", "t"], ["#a", "#b", "#c"], ["Ann B Lee", "Bo Yu", "user"]])
def test_names_are_not_taken_for_headers_or_comments(names):
    ring = [[names[n], names[(n + 1) % 3]] for n in range(3)]
    assert edges(read("".join(f"{a},{b}\n" for a, b in ring))) == ring
    assert edges(read("".join(f"{a},{b},170000000{n}\n" for n, (a, b) in enumerate(ring)))) == ring


def test_steps_as_small_as_the_ids_are_told_by_the_lack_of_loops():
    rows = [(step, a, (a + 1 + step % 7) % 9) for step in range(9) for a in range(9) for _ in range(2)]
    log = read("".join("{} {} {}\n".format(*row) for row in rows))
    assert edges(log) == [[str(a), str(b)] for _, a, b in rows]


def test_konects_two_sides_are_different_nodes():
    Path("net").mkdir()
    Path("net/meta.films").write_text("name: Films\n")
    Path("net/out.films").write_text("% bip unweighted\n1 1\n2 1\n")
    pairs = edges(read_log("net"))
    assert pairs == [["left 1", "right 1"], ["left 2", "right 1"], ["right 1", "left 1"], ["right 1", "left 2"]]


def test_lists_beside_a_timed_one_do_not_join_it():
    Path("net").mkdir()
    Path("net/tij.dat").write_text("20 1 2\n40 2 3\n")
    Path("net/copy.csv").write_text("source,target,time\n2,3,40\n1,2,20\n")
    Path("net/metadata.txt").write_text("1 sales F\n2 sales M\n3 lab F\n")
    Path("net/friends.txt").write_text("1 3\n3 2\n")
    log = read_log("net")
    assert (edges(log), log.dropped) == ([["1", "2"], ["2", "3"]], {"tables that are not part of a log": 2})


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
        ("when,who,whom\n1,a,b\n", "no column for source"),
        ("1 2 5\n2 3 1\n3 1 4\n1 3 9\n", "target=2 --column time=3; or .*target=2 --column weight=3"),
        ("1 2 1700000000 1700000600\n2 1 1700000900 1700003000\n", "time=3 --column weight=4; or"),
        ("1 7\n2 8\n", "no two of its columns hold the same agents.*--column source=1"),
        ("who,whom\nann,bo\nbo,cy\ncy,ann\n", "--column source=who --column target=whom. If not, give"),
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
        read("20 1 2\n40 2 1\n", groups="teams.txt")


def test_names_that_look_alike_are_one_agent():
    log = read("source,target,date\nZoe\u0308 Li,b,46024\nZo\u00eb\u00a0Li ,b\x00,46025\n")
    assert set(log.states["agent"]) == {"Zo\u00eb Li", "b"}
    assert log.interactions["time"][0] == pd.Timestamp("2026-01-02", tz="UTC")


def test_the_workplace_contacts(public_data):
    folder = public_data / "workplace"
    log = read_log(folder / "workplace_InVS15_tij.dat.gz", groups=folder / "workplace_InVS15_metadata.txt")
    pairs = set(map(frozenset, zip(log.interactions["source"], log.interactions["target"], strict=True)))
    assert (len(log.interactions), len(set().union(*pairs)), len(pairs), len(log.groups)) == (78249, 217, 4274, 217)
