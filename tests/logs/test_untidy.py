import csv
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pandas as pd
import pytest

from careb import InputError
from careb.logs.reading import read_log
from tests.logs.sample import COMMENTS, POSTS, assert_same, changed, save, save_csv


def both(drop=(), **columns):
    return changed(POSTS, drop, **columns), changed(COMMENTS, drop, **columns)


def timed(write):
    return both(created_at=lambda row: write(datetime.fromisoformat(row["created_at"])))


def offset(time):
    return time.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat()


TIMES = {
    "no zone": lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    "offset": offset,
    "offset and no zone": lambda time: offset(time) if time.hour % 2 else f"{time:%Y-%m-%dT%H:%M:%S}",
    "fractions": lambda time: f"{time:%Y-%m-%dT%H:%M:%S}.{'0' * (time.hour % 6 + 1)}+00:00",
    "seconds": lambda time: int(time.timestamp()),
    "milliseconds": lambda time: int(time.timestamp()) * 1000,
    "seconds and text": lambda time: time.timestamp() if time.hour % 2 else time.isoformat(),
    "day first": lambda time: f"{time:%d/%m/%Y %H:%M}",
    "month first": lambda time: f"{time.month}/{time.day}/{time:%y %I:%M %p}",
    "points": lambda time: f"{time:%d.%m.%Y %H:%M:%S}",
    "words": lambda time: f"{time:%a, %d %b %Y %H:%M:%S} GMT",
    "spreadsheet days": lambda time: f"{time.timestamp() / 86400 + 25569:.10f}".replace(".", ","),
}


@pytest.mark.parametrize("form", TIMES)
def test_times(form, clean):
    assert_same(read_log(save(*timed(TIMES[form]))), clean)


def test_fractions_of_a_second_are_kept():
    rows = [POSTS[0] | {"id": n, "created_at": f"2026-01-02T10:00:00.{'123456'[:n]}Z"} for n in range(1, 7)]
    micro = read_log(save_csv("posts.csv", rows)).platform.posts["time"].dt.microsecond
    assert micro.tolist() == [100000, 120000, 123000, 123400, 123450, 123456]


def test_day_and_month_are_never_guessed():
    posts, _ = timed(TIMES["day first"])
    with pytest.raises(InputError, match="'02/01/2026 10:00' could have the day or the month first"):
        read_log(save_csv("posts.csv", posts[:3]))
    assert [read_log("posts.csv", day_first=order).platform.posts["time"][0].month for order in (True, False)] == [1, 2]
    with pytest.raises(InputError, match="'13/01/2026 10:00' cannot have the month first"):
        read_log(save_csv("posts.csv", posts), day_first=False)
    with pytest.raises(InputError, match="Use one order"):
        read_log(save_csv("posts.csv", [*posts, posts[0] | {"created_at": "01/14/2026"}]))


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "utf-8-sig", "delimiter": ";"},
        {"encoding": "utf-16", "delimiter": "\t"},
        {"encoding": "cp1252", "lineterminator": "\n"},
        {"above": '"Moltbook export,\nJanuary",,\r\n\r\n,,\r\n'},
        {"above": "sep=;\n", "delimiter": ";", "quoting": csv.QUOTE_ALL},
        {"lineterminator": "", "after_each": ",\r\n,,,,,,\r\n\r\n", "quoting": csv.QUOTE_ALL},
    ],
    ids=str,
)
def test_spreadsheet_files(options, clean):
    log = read_log(save(**options))
    assert_same(log, clean)
    assert log.dropped == {}


@pytest.mark.parametrize("rename", [str.upper, lambda name: name.title().replace("_", " ")])
def test_letter_case_of_headers(rename, clean):
    tables = [[{rename(name): cell for name, cell in row.items()} for row in rows] for rows in both()]
    assert_same(read_log(save(*tables)), clean)


@pytest.mark.parametrize("form", ["{:.1f}", "{:,}", "{:,.2f}"])
def test_decimal_commas(form, clean):
    tables = both(score=lambda row: form.format(row["score"]).translate(str.maketrans(",.", ".,")))
    assert_same(read_log(save(*tables, delimiter=";")), clean)


def test_scores_from_votes_and_from_the_latest_of_their_history(clean):
    def history(row):
        last = {"timestamp": "2026-02-02T00:00:00Z", "upvotes": row["score"] + 4, "downvotes": 4}
        return json.dumps([last, {"timestamp": "2026-02-01T00:00:00Z", "upvotes": 99, "downvotes": 0}])

    assert_same(read_log(save(*both(["score"], upvotes=lambda row: row["score"] + 4, downvotes=lambda _: 4))), clean)
    assert_same(read_log(save(*both(["score"], votes_history=history))), clean)


def test_author_ids_take_their_names_from_the_agents_table(clean):
    save_csv("log/agents.csv", [{"id": f"u{name}", "name": name} for name in ("Ann", "Bo", "NA", "007")])
    assert_same(read_log(save(*both(["agent_name"], author_id=lambda row: f"u{row['agent_name']}"))), clean)


@pytest.mark.parametrize("mark", ["NULL", "None", r"\N", "0", "post_id"])
def test_marks_of_the_top_level(mark, clean):
    comments = changed(COMMENTS, parent_id=lambda row: row["parent_id"] or row.get(mark, mark))
    assert_same(read_log(save(comments=comments)), clean)


def test_numeric_ids_that_pandas_wrote_as_floats(clean):
    def number(name):
        return lambda row: int(row[name][1:]) if row[name] else None

    save_csv("log/posts.csv", changed(POSTS, id=number("id")))
    comments = changed(COMMENTS, **{name: number(name) for name in ("id", "post_id", "parent_id")})
    pd.DataFrame(comments).to_csv("log/comments.csv")
    pd.testing.assert_frame_equal(read_log("log").interactions, clean.interactions)


def test_a_very_long_cell_and_a_late_legacy_character():
    posts = [POSTS[1] | {"content": "line, one\n" * 100_000}, POSTS[0]]
    found = read_log(save_csv("posts.csv", posts, encoding="cp1252")).platform.posts["text"]
    assert found.tolist() == [posts[1]["content"], posts[0]["content"]]


def test_rows_with_too_many_cells_are_counted():
    Path("posts.csv").write_text("id,author,time\n1,a,b,c,d,2026-01-01\n2,a,2026-01-01\n3,a,b,c\n4,a,b,c,d,e,f\n")
    log = read_log("posts.csv")
    assert (log.platform.posts["id"].tolist(), log.dropped) == (["2"], {"rows with more cells than the header": 3})


def test_digits_stay_text_far_down_a_long_file():
    """pandas reads a long file in pieces, and would guess the types of each."""
    Path("edges.csv").write_text("source,target,time\n" + "007,1.50,1\n" * 140_000)
    assert set(read_log("edges.csv").states["agent"]) == {"007", "1.50"}


def test_tsv_without_quoting():
    Path("posts.tsv").write_text('id\tauthor\ttime\ttitle\n1\ta\t2026-01-01\t"open\n2\tb\t2026-01-02\tshut"\n')
    assert read_log("posts.tsv").platform.posts["title"].tolist() == ['"open', 'shut"']


@pytest.mark.parametrize("bad", ["a,b,soon", "a,b,2026-01-30,x,y"])
def test_a_log_is_refused_where_over_a_tenth_of_its_rows_cannot_be_read(bad):
    def read(good):
        Path("log.csv").write_text("\n".join(["source,target,time", *["b,c,2026-01-30"] * good, *[bad] * 10]))
        return read_log("log.csv")

    assert len(read(90).interactions) == 90
    with pytest.raises(InputError, match="10 of 99 rows cannot be read"):
        read(89)


def test_a_column_of_parents_is_not_passed_over_for_its_name():
    Path("forum").mkdir()
    Path("forum/posts.csv").write_text("id,author,created_at\np,Ann,2026-01-30\n")
    rows = ["id,post_id,author,created_at,stars,under", "1,p,Bo,2026-01-31,1,", "2,p,Cy,2026-01-31,5,1"]
    Path("forum/comments.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match="--column parent_id=under"):
        read_log("forum")
    assert read_log("forum", columns={"parent_id": "under"}).interactions["target"].tolist() == ["Ann", "Bo"]
