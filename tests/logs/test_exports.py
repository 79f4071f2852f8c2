"""Networks as Gephi, R and browsers export them. The data are invented."""

import json
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import careb
from careb import InputError
from careb.logs.reading import read_log


def log_of(files, **options):
    Path("net").mkdir()
    for name, text in files.items():
        Path("net", name).write_text(text)
    return read_log("net", **options)


def pairs(log):
    return sorted(zip(log.interactions["source"], log.interactions["target"], strict=True))


def gexf(graph, labels=(), edge='source="1" target="2"'):
    nodes = "".join(f'<node id="{id_}" label="{label}"/>' for id_, label in enumerate(labels, 1))
    body = f"<nodes>{nodes}</nodes><edges><edge {edge}/></edges>"
    return f'<gexf><graph defaultedgetype="directed" {graph}>{body}</graph></gexf>'


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("Fri Jan 30 2026 09:00:00 GMT+0200 (Eastern European Standard Time)", "07:00"),
        ("2026/01/30 9:00:00 AM GMT+2", "07:00"),
        ("Fri Jan 30 09:00:00 GMT-05:00 2026", "14:00"),
        ("30/01/2026 09:00 UTC +5:30", "03:30"),
        ("2026-01-30 09:00:00 UTC−3", "12:00"),
        ("2026-01-30 09:00:00 +0200 EET", "07:00"),
        ("30-Jan-2026 09:00 GMT", "09:00"),
    ],
)
def test_an_offset_keeps_its_sign(written, utc):
    log = log_of({"edges.csv": f"source,target,time\nAnn,Bo,{written}\n"})
    assert log.interactions["time"].tolist() == [pd.Timestamp(f"2026-01-30T{utc}Z")]


@pytest.mark.parametrize(
    "text",
    [
        "Source,Target,Type,Kind\nA,B,Undirected,kin\nB,C,Directed,kin\n",
        "from,to,directed\nA,B,FALSE\nB,C,TRUE\n",
        '"from","to","type"\n"A","B","mutual"\n"B","C",NA\n"C",NA,"directed"\n',
    ],
)
def test_an_edge_table_says_which_edges_run_both_ways(text):
    assert pairs(log_of({"edges.csv": text})) == [("A", "B"), ("B", "A"), ("B", "C")]


def test_undirected_edges_are_not_set_beside_directed_chance():
    ring = nx.circulant_graph(30, [1, 2])
    nx.write_gexf(ring, "ring.gexf")
    for source, compared in (("ring.gexf", False), (ring, False), (ring.to_directed(), True)):
        graph = careb.analyze(source, nulls=2).summary()["mass"]["graph"]
        assert (graph["reciprocity"]["rewired_mean"] is not None) == compared
        assert graph["clustering"]["rewired_mean"] < 0.5


@pytest.mark.parametrize(
    ("later", "edge", "named"),
    [
        (["Ida", "Olaf", "Ida"], 'source="1" target="2"', ("1", "2")),
        (["Ida Holm", "Olaf"], 'source="1" target="2"', ("1", "2")),
        (["Olaf", "Ida"], 'source="2" target="1"', ("Ida", "Olaf")),
    ],
)
def test_a_node_has_one_name_in_all_slices(later, edge, named):
    first, second = (f'mode="slice" timestamp="{year}"' for year in (2020, 2021))
    assert pairs(log_of({"a.gexf": gexf(first, ["Ida", "Olaf"]), "b.gexf": gexf(second, later, edge)})) == [named] * 2


@pytest.mark.parametrize(
    ("zone", "own", "utc"), [("Asia/Tokyo", "", "03:00"), ("GMT-02:30", "", "14:30"), ("+09:00", "Z", "12:00")]
)
def test_a_graphs_time_zone(zone, own, utc):
    edge = f'source="a" target="b" start="2024-03-02T12:00:00{own}"'
    log = log_of({"a.gexf": gexf(f'timeformat="dateTime" timezone="{zone}"', edge=edge)})
    assert log.interactions["time"].tolist() == [pd.Timestamp(f"2024-03-02T{utc}Z")]


@pytest.mark.parametrize(
    ("heading", "sets", "years"),
    [
        ("timeset", ["<[2001.0]>", "<[2002.0, 2003.0]>"], [2001, 2002, 2003]),
        ("timeset", ["<[2001, 2002]>", "<[2003, 2004]; [2005, 2006]>"], [2001, 2003, 2005]),
        ("Interval", ["<[2001-05-04, 2002-01-01]>", "<empty>"], [2001]),
        ("timestamps", ["<[2001-05-04, 2002-01-01]>"], [2001, 2002]),
    ],
)
def test_gephis_sets_of_times(heading, sets, years):
    log = log_of({"edges.csv": f"Source,Target,{heading}\n" + "".join(f'A,B,"{one}"\n' for one in sets)})
    assert log.interactions["time"].dt.year.tolist() == years


def test_a_table_of_nodes_names_and_groups_them():
    nodes = "Id,Label,group\nn0,Ida,hill\nn1,Olaf,bay\nn2,Pia,\n"
    log = log_of({"a [Edges].csv": "Source,Target\nn0,n1\n", "a [Nodes].csv": nodes})
    assert (pairs(log), log.groups, log.agents) == ([("Ida", "Olaf")], {"Ida": "hill", "Olaf": "bay"}, ["Pia"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges.csv": 'Source,Target,timeset\nA,B,"<[2001, 2002]>"\n'}, "an interval or two moments"),
        ({"edges.csv": "from,to,type\nA,B,Undirected\nB,C,Undirectd\n"}, "'undirectd' is no direction"),
        ({"a.gexf": gexf('timeformat="date" timezone="Mars"')}, "timezone 'Mars' is unknown"),
        ({"a.gexf": gexf("", ["A", "B"]), "b.gexf": gexf("", ["B", "A", "A"])}, "Neither id nor label"),
        ({"edges.csv": "from,to\nA,B\n", "nodes.csv": "id,group\nA,NA\nB,EU\n"}, "'A' is NA, which could be a gap"),
        ({"edges.csv": "from,to\n1,2\n", "nodes.csv": "id,label\n1,A\n1,B\n"}, "Node 1"),
    ],
)
def test_what_could_be_misread_is_refused(files, message):
    with pytest.raises(InputError, match=message):
        log_of(files)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_pushshifts_decimal_parent_ids(suffix):
    common = {"subreddit_id": "t5_2qq5e", "created_utc": 1672531200}
    comment = common | {"link_id": "t3_abc", "body": "Yes."}
    post = common | {"id": "abc", "author": "An", "title": "Tea", "selftext": ""}
    comments = [
        comment | {"id": "j72b5yy", "author": "Bo", "parent_id": None},
        comment | {"id": "j72b5yz", "author": "Cy", "parent_id": int("j72b5yy", 36)},
    ]
    text = pd.DataFrame(comments).to_csv(index=False) if suffix == "csv" else "\n".join(map(json.dumps, comments))
    log = log_of({"submissions.jsonl": json.dumps(post), f"comments.{suffix}": text})
    assert pairs(log) == [("Bo", "An"), ("Cy", "Bo")]
