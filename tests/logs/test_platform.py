import json
import math
import random

import networkx as nx
import pytest

from careb import InputError
from careb.logs.reading import read_log
from careb.logs.summary import summary
from tests.logs.sample import COMMENTS, POSTS, assert_same, changed, save, save_csv, save_threads, threads


def values(log, agent):
    return log.states.query("agent == @agent")["value"].tolist()


def test_summary_worked_by_hand(clean):
    assert summary(clean.platform) == {
        "agents": 4,
        "posts": 4,
        "comments": 5,
        "communities": 2,
        "single_community_rate": 2 / 4,
        "template_title_rate": 3 / 4,
        "reciprocity": 1 / 2,
        "self_reply_rate": 2 / 5,
        "zero_interaction_rate": 2 / 4,
        "deep_thread_rate": 1 / 4,
    }
    assert clean.dropped == {}


def test_an_interaction_runs_to_the_direct_parents_author(clean):
    assert clean.interactions[["source", "target", "kind", "text"]].to_numpy().tolist() == [
        ["Bo", "Ann", "comment", "first"],
        ["Ann", "Bo", "reply", "second"],
        ["007", "Ann", "reply", "third"],
        ["007", "Ann", "comment", "last"],
    ]
    assert clean.platform.comments["depth"].tolist() == [0, 1, 2, 0, 0]


def test_rates_of_nothing_are_missing():
    found = summary(read_log(save_csv("posts.csv", changed(POSTS, drop=["submolt", "title"]))).platform)
    empty = {key for key, value in found.items() if value is None}
    assert empty == {"single_community_rate", "template_title_rate", "reciprocity", "self_reply_rate"}
    assert found["zero_interaction_rate"] == 1


def test_the_state_is_the_cumulative_score(clean):
    assert values(clean, "Ann") == pytest.approx([math.log(4), math.log(6), math.log(1206), math.log(1206)])
    assert values(clean, "Bo") == pytest.approx([-math.log(3), -math.log(2)])


def test_without_scores_the_state_is_cumulative_interactions():
    log = read_log(save(changed(POSTS, drop=["score"]), changed(COMMENTS, drop=["score"])))
    assert (log.state, values(log, "Ann")) == ("cumulative interactions", [1, 2, 3, 4])


@pytest.mark.parametrize("readings", [1, 2])
def test_karma_is_the_state_only_where_it_has_a_history(readings, clean):
    history = [{"timestamp": "2026-01-05T00:00:00Z", "karma": -9}, {"timestamp": "2026-01-03T00:00:00Z", "karma": 4}]
    ann = {"name": "Ann", "description": "Paints", "karma_history": json.dumps(history[:readings])}
    save_csv("log/agents.csv", [ann, {"name": "Quiet", "description": "Reads", "karma_history": ""}])
    log = read_log(save())
    assert ("karma" in log.state) == (readings == 2)
    assert values(log, "Ann") == pytest.approx([math.log(5), -math.log(10)] if readings == 2 else values(clean, "Ann"))
    personas = dict(log.platform.agents.to_numpy())
    assert personas == {"007": "", "Ann": "Paints", "Bo": "", "NA": "", "Quiet": "Reads"}
    assert summary(log.platform)["agents"] == 4


def test_label_columns_stay_with_their_rows():
    log = read_log(save(comments=changed(COMMENTS, Emotion=lambda row: row["content"].upper())[::-1]))
    assert log.platform.comments["emotion"].tolist() == ["FIRST", "SECOND", "THIRD", "MY OWN", "LAST"]


def test_rows_left_out_are_counted_by_reason(clean):
    good = COMMENTS[0]
    bad = [
        good | {"content": "the same id"},
        good | {"id": "x1", "agent_name": " "},
        good | {"id": "x2", "created_at": "now"},
        good | {"id": "x3", "parent_id": "gone"},
        good | {"id": "x4", "parent_id": "x3"},
        good | {"id": "x5", "post_id": "gone"},
        good | {"id": "x6", "parent_id": "x7"},
        good | {"id": "x7", "parent_id": "x6"},
        good | {"id": "x8", "parent_id": "x7"},
        good | {"id": "x9", "parent_id": "x9"},
    ]
    log = read_log(save([POSTS[0] | {"agent_name": ""}, *POSTS], COMMENTS + bad))
    assert_same(log, clean)
    assert log.dropped == {
        "posts with a duplicate id": 1,
        "comments with a duplicate id": 1,
        "comments with no author": 1,
        "comments with no readable time": 1,
        "comments whose post or parent is not in the log": 3,
        "comments in or under a cycle of parents": 4,
    }


@pytest.mark.parametrize("blank", [False, True])
def test_comments_with_no_id_and_no_parent_answer_their_post(blank):
    comments = changed(COMMENTS, ["id", "parent_id"], **({"id": lambda _: ""} if blank else {}))
    save_csv("log/comment_likes.csv", changed(COMMENTS, ["parent_id", "content"], agent_name=lambda _: "Fan"))
    log = read_log(save(comments=comments))
    assert log.interactions[["source", "target"]].to_numpy().tolist() == [["Bo", "Ann"], ["007", "Ann"], ["007", "Ann"]]
    assert log.dropped == {"tables that are not part of a log": 1}
    assert "no column for parent_id" in log.notes[0]


def test_nested_comments_need_no_ids(clean):
    def nameless(comment):
        replies = [nameless(reply) for reply in comment["replies"]]
        return {key: cell for key, cell in comment.items() if key not in ("id", "parent_id")} | {"replies": replies}

    documents = [thread | {"comments": [nameless(one) for one in thread["comments"]]} for thread in threads()]
    assert read_log(save_threads(documents)).interactions.equals(clean.interactions)


def test_deleted_is_nobody():
    gone = {"c1": "[deleted]", "c5": "[deleted]"}
    comments = [
        row | {"agent_name": gone.get(row["id"], row["agent_name"]), "content": "[removed]"} for row in COMMENTS
    ]
    log = read_log(save(comments=comments))
    assert log.interactions[["source", "target", "text"]].to_numpy().tolist() == [["007", "Ann", ""]]
    assert log.dropped == {"comments with no author": 2}


def test_replies_outlive_a_deleted_author():
    documents = threads()
    documents[0]["comments"][0]["author"] = None
    log = read_log(save_threads(documents))
    assert log.dropped == {"comments with no author": 1}
    assert log.platform.comments["depth"].tolist() == [1, 2, 0, 0]
    assert log.interactions["text"].tolist() == ["third", "last"]
    assert summary(log.platform)["reciprocity"] == 0


def test_a_flat_chain_5000_deep():
    chain = [COMMENTS[0] | {"id": f"c{n}", "parent_id": f"c{n - 1}" if n else ""} for n in range(5001)]
    assert read_log(save(comments=chain)).platform.comments["depth"].tolist() == list(range(5001))


@pytest.mark.parametrize("depth", [300, 301, 5000])
def test_nested_json_has_a_stated_limit(depth, tmp_path):
    opening = '{"id": "c%d", "author": {"name": "Bo"}, "created_at": "2026-01-02", "replies": ['
    chain = "".join(opening % n for n in range(depth + 1)) + "]}" * (depth + 1)
    (tmp_path / "deep.json").write_text(f'{{"post": {json.dumps(threads()[0]["post"])}, "comments": [{chain}]}}')
    if depth == 300:
        assert read_log("deep.json").platform.comments["depth"].max() == 300
    else:
        with pytest.raises(InputError, match=r"deep\.json nests more than 300 levels.*flat table"):
            read_log("deep.json")


@pytest.mark.parametrize("seed", range(5))
def test_random_threads_agree_with_networkx(seed):
    draw, rows, replies = random.Random(seed), [], nx.DiGraph()
    tree = nx.DiGraph([("root", post["id"]) for post in POSTS])
    for number in range(60):
        parent = draw.choice(POSTS + rows)
        row = COMMENTS[0] | {"id": f"c{number}", "agent_name": draw.choice(["Ann", "Bo", *"CDEFG"])}
        nested = "post_id" in parent
        rows.append(row | {"post_id": parent["post_id" if nested else "id"], "parent_id": parent["id"] * nested})
        tree.add_edge(parent["id"], row["id"])
        if row["agent_name"] != parent["agent_name"]:
            replies.add_edge(row["agent_name"], parent["agent_name"])
    draw.shuffle(rows)
    platform = read_log(save(comments=rows)).platform
    depths = nx.shortest_path_length(tree, "root")
    assert platform.comments["depth"].tolist() == [depths[name] - 2 for name in platform.comments["id"]]
    mutual, connected = (replies.to_undirected(reciprocal=both).number_of_edges() for both in (True, False))
    assert summary(platform)["reciprocity"] == mutual / connected
