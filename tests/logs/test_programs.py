"""What is particular to the files of Reddit, OASIS and ConvoKit, to graphs and to workbooks."""

import re
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest

import careb
from careb import InputError
from careb.logs import graphs
from careb.logs.reading import read_log
from careb.logs.summary import summary
from careb.tables import files
from careb.tables.files import zstd
from tests.logs import writers
from tests.logs.sample import save_threads, threads
from tests.logs.writers import Message

GREEN, BLACK = Message(1, "ana", 1_700_000_000), Message(2, "bo", 1_700_000_050)
FIRST, THIRD = Message(3, "bo", 1_700_003_600, GREEN), Message(5, "cy", 1_700_010_800, BLACK)
FORUM = [GREEN, BLACK, FIRST, Message(4, "ana", 1_700_007_200, FIRST), THIRD, Message(6, "bo", 1_700_014_400, THIRD)]
MISSING = "comments whose post or parent is not in the log"


def edges(log, *columns):
    return log.interactions[["source", "target", *columns]].to_numpy().tolist()


@pytest.mark.parametrize("write", [writers.reddit_dump, writers.praw_tables, writers.praw_one_table])
def test_reddits_texts_communities_and_scores(write, tmp_path):
    log = read_log(write(tmp_path, FORUM))
    posts = log.platform.posts[["id", "community", "title", "text", "score"]]
    assert posts.to_numpy().tolist() == [[f"x{n}", "tea", "Green?", "Which leaf?", n] for n in (1, 2)]
    assert log.platform.comments[["post_id", "depth"]].to_numpy().tolist() == [
        ["x1", 0],
        ["x1", 1],
        ["x2", 0],
        ["x2", 1],
    ]
    assert (summary(log.platform)["reciprocity"], log.dropped) == (1, {})


def test_a_dump_of_comments_alone(tmp_path):
    log = read_log(writers.reddit_dump(tmp_path, FORUM) / "RC_2023-11.zst")
    assert (edges(log), log.dropped) == ([["ana", "bo"], ["bo", "cy"]], {MISSING: 2})
    found = summary(log.platform)
    assert [found[key] for key in ("agents", "posts", "comments", "reciprocity", "self_reply_rate")] == [
        3,
        0,
        4,
        0,
        None,
    ]


def test_replies_count_though_their_thread_began_before_the_dump(tmp_path):
    answer = Message(7, "ana", 1_700_020_000, FORUM[-1])
    log = read_log(writers.reddit_dump(tmp_path, [GREEN, FIRST, FORUM[-1], answer]))
    assert (edges(log), log.dropped) == ([["bo", "ana"], ["ana", "bo"]], {MISSING: 1})
    assert log.platform.comments[["post_id", "parent_id", "depth"]].to_numpy().tolist()[1:] == [
        ["x2", "x5", 1],
        ["x2", "x6", 2],
    ]


def test_a_deleted_post_counts_against_no_rate(tmp_path):
    gone = Message(7, "[deleted]", 1_700_020_000)
    found = summary(
        read_log(writers.reddit_dump(tmp_path, [*FORUM, gone, Message(8, "di", 1_700_020_001, gone)])).platform
    )
    assert (found["agents"], found["single_community_rate"], found["self_reply_rate"]) == (4, 1, 2 / 4)


def test_praw_writes_a_deleted_author_as_none(tmp_path):
    log = read_log(writers.praw_tables(tmp_path, [*FORUM, Message(7, "None", 1_700_020_000, GREEN)]))
    assert (len(log.interactions), log.dropped) == (4, {"comments with no author": 1})


def test_a_dump_is_never_held_whole():
    record = {"link_id": "t3_p", "subreddit_id": "t5_t", "created_utc": 1_700_000_000, "body_html": "x" * 100_000}
    with zstd.open("RC.zst", "wt") as file:
        for n in range(600):
            file.write(writers.lines([record | {"id": f"c{n}", "parent_id": f"t1_c{n - 1}", "author": f"u{n % 2}"}]))
    tracemalloc.start()
    log = read_log("RC.zst")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(log.interactions) == 599
    assert peak < 20_000_000, "it unpacks to 60 MB"


def test_reddit_beside_moltbook(cli):
    Path("tea").mkdir()
    writers.reddit_dump(Path("tea"), FORUM)
    printed = cli("analyze", save_threads(threads()), "--beside", "tea", "--nulls", 0).out
    assert re.search(r"measure +crawl +tea\n +agents +4 +3\n +posts +4 +2\n", printed)
    assert re.search(r"\n +reciprocity +0\.500 +1\.000\n", printed)


def test_oasis_steps_shares_names_and_scores():
    users = [(0, 0, "ana", "Ana", "Grows tea", 0), (1, 1, None, "Bo", "", 0), (2, 2, None, "Bo", "", 0)]
    posts = [
        (1, 0, None, "Hello", None, "0", 3, 1),
        (2, 1, 1, "", None, "1", 0, 0),
        (3, 2, 1, "Hello", "So!", "2", 0, 0),
    ]
    path = writers.oasis_database("sim.db", users, posts, [(1, 3, 0, "Thanks", "3", 0, 2)])
    log = read_log(path)
    assert edges(log, "time", "kind") == [
        ["Bo (user 1)", "ana", 1, "repost"],
        ["Bo (user 2)", "ana", 2, "quote"],
        ["ana", "Bo (user 2)", 3, "comment"],
    ]
    assert log.platform.posts[["text", "score"]].to_numpy().tolist() == [["Hello", 2], ["So!", 0]]
    assert dict(log.platform.agents.to_numpy())["ana"] == "Grows tea"
    assert careb.analyze(path, bin=2, nulls=0).table("bins")["interactions"].tolist() == [1, 2]


def test_convokits_titles_communities_and_scores(tmp_path):
    log = read_log(writers.convokit(tmp_path, FORUM))
    assert log.platform.posts[["community", "title", "score"]].to_numpy().tolist() == [
        ["tea", "Green?", n] for n in (1, 2)
    ]
    assert (log.platform.comments["depth"].tolist(), log.dropped) == ([0, 1, 0, 1], {})


def test_a_corpus_with_no_times_is_a_graph(tmp_path):
    log = read_log(writers.convokit(tmp_path, [one._replace(time=None) for one in FORUM]))
    assert (edges(log), log.timed) == ([["bo", "ana"], ["ana", "bo"], ["cy", "bo"], ["bo", "cy"]], False)


def gexf(edge):
    Path("net.gexf").write_text(
        '<gexf xmlns="http://gexf.net/1.3"><graph mode="dynamic" defaultedgetype="directed">'
        '<attributes class="edge" mode="dynamic"><attribute id="weight" title="Weight" type="double"/></attributes>'
        '<nodes><node id="0" label="ana"/><node id="1" label="bo"/></nodes>'
        f'<edges><edge source="0" target="1" {edge}</edge></edges></graph></gexf>'
    )
    return read_log("net.gexf")


@pytest.mark.parametrize(
    "edge",
    [
        'weight="-2"><spells><spell start="2009-03-01" end="2009-03-02"/><spell start="2009-03-05"/></spells>',
        'weight="-2"><spells><spell timestamp="2009-03-01"/><spell timestamp="2009-03-05"/></spells>',
        'weight="-2" timestamps="&lt;[2009-03-01, 2009-03-05]&gt;">',
        'weight="-2" intervals="&lt;[2009-03-01, 2009-03-02]; [2009-03-05, 2009-03-09]&gt;">',
        '><attvalues><attvalue for="weight" value="-2" start="2009-03-01"/>'
        '<attvalue for="weight" value="-2" start="2009-03-05"/></attvalues>',
    ],
)
def test_each_way_that_gexf_writes_time(edge):
    log = gexf(edge)
    assert (edges(log, "weight"), log.interactions["time"].dt.day.tolist()) == ([["ana", "bo", -2]] * 2, [1, 5])


def test_graphml_with_names_defaults_mixed_directions_and_a_nested_graph():
    Path("net.graphml").write_text(
        '<graphml><key id="n" for="node" attr.name="name"/><key id="w" for="edge" attr.name="Weight">'
        '<default>3</default></key><graph edgedefault="directed"><node id="n0"><data key="n">ana</data></node>'
        '<node id="n1"><data key="n">bo</data><graph edgedefault="undirected"><node id="n2"><data key="n">cy</data>'
        '</node><edge source="n2" target="n1"/></graph></node>'
        '<edge source="n0" target="n1"><data key="w">0.5</data></edge></graph></graphml>'
    )
    assert edges(read_log("net.graphml"), "weight") == [["ana", "bo", 0.5], ["cy", "bo", 3], ["bo", "cy", 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE graphml [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><graphml>&b;</graphml>', "DOCTYPE"),
        ("<graphml>" + "<graph><node>" * 51, "over 100 levels"),
        ("<graphml><graph><edge ", "not valid XML"),
        ("<graphml><graph/><graph/></graphml>", "holds 2 graphs"),
        ("<graphml><graph><hyperedge/></graph></graphml>", "hyperedges"),
        ("<gexf><graph/></gexf>", "no edges"),
        ("<gexf>" + " " * 2_000, "the limit for XML"),
    ],
    ids=range(7),
)
def test_bad_graphs(text, message, monkeypatch):
    monkeypatch.setattr(graphs, "MAX_BYTES", 1_000)
    Path("net.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_log("net.xml")


def save_book(name, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("old").append([1, "Hidden"])
    book["old"].sheet_state = "hidden"
    book.save(name)
    return name


def test_edges_and_groups_from_workbooks():
    contacts = save_book("contacts.xlsx", ["Contacts"], [], [1, 2, 1_700_000_000.0], [2, "007", 1_700_000_020])
    log = read_log(
        contacts, groups=save_book("teams.xlsx", [None, "id", "team"], [None, 1, "R, D"], [None, "007", "Sales"])
    )
    assert (edges(log), log.groups) == ([["1", "2"], ["2", "007"]], {"1": "R, D", "007": "Sales"})


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_ROWS", "MAX_WORKBOOK_BYTES"])
def test_a_workbook_has_limits(limit, monkeypatch):
    monkeypatch.setattr(files, limit, 2)
    with pytest.raises(InputError, match="the limit for a workbook"):
        read_log(save_book("big.xlsx", [1, 2], [2, 3], [3, 1]))


def test_a_sheets_last_column_needs_no_name():
    assert edges(read_log(save_book("notes.xlsx", ["from", "to"], ["a", "b", "check this"]))) == [["a", "b"]]


def test_a_workbook_whose_xml_expands_is_refused():
    with zipfile.ZipFile(save_book("good.xlsx", [1, 2])) as good, zipfile.ZipFile("bad.xlsx", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, b'<!DOCTYPE a [<!ENTITY a "aa">]>' * name.endswith("sheet1.xml") + good.read(name))
    with pytest.raises(InputError, match="Cannot read the workbook"):
        read_log("bad.xlsx")
