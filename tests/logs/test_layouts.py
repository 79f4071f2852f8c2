import bz2
import gzip
import json
import lzma
import shutil
import sqlite3
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from careb import InputError
from careb.logs.reading import read_log
from careb.tables import files
from careb.tables.files import zstd
from tests.logs.sample import COMMENTS, POSTS, assert_same, changed, save, save_csv, save_threads, threads

TABLES = {"posts": POSTS, "comments": COMMENTS}
PACKERS = {"gz": gzip, "xz": lzma, "bz2": bz2, "zst": zstd}


def save_database(name):
    with closing(sqlite3.connect(name)) as database:
        database.execute("pragma journal_mode = wal")
        for table, rows in TABLES.items():
            pd.DataFrame(rows).replace("", None).to_sql(f'molt "{table}"', database, index=False)
    return name


def test_threads_beside_empty_comment_files(clean):
    documents = threads()
    documents[0]["post"]["author"]["description"] = "Paints"
    documents[2]["post"]["author"]["description"] = "Paints well"
    save_threads(documents)
    Path("crawl/comments").mkdir()
    Path("crawl/comments/p1.json").write_text('{"post_id": "p1", "comments": []}')
    Path("crawl/comments/p2.json").touch()
    Path("crawl/README.md").write_text("posts and comments")
    log = read_log("crawl")
    assert_same(log, clean)
    assert log.dropped == {}
    assert dict(log.platform.agents.to_numpy())["Ann"] == "Paints well"


def test_threads_in_one_file(clean):
    Path("all.json").write_text(json.dumps(threads(), indent=1), encoding="utf-16")
    assert_same(read_log("all.json"), clean)
    Path("all.jsonl").write_text("\n".join(map(json.dumps, threads())) + '\n{"post": {"id"')
    log = read_log("all.jsonl")
    assert_same(log, clean)
    assert log.dropped == {"lines that are not JSON": 1}


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_json_lines_with_carriage_returns(ending, clean):
    Path("all.jsonl").write_text("".join(json.dumps(thread) + ending for thread in threads()), newline="")
    log = read_log("all.jsonl")
    assert_same(log, clean)
    assert log.dropped == {}


def test_half_an_emoji_is_replaced():
    documents = threads()
    documents[0]["post"]["title"] = "🦞 \ud83e"
    assert read_log(save_threads(documents)).platform.posts["title"][0] == "🦞 \ufffd"


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "json", "parquet"])
def test_flat_formats(suffix, clean):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    Path("log").mkdir()
    for table, rows in TABLES.items():
        frame, name = pd.DataFrame(rows).replace("", None), f"log/Moltbook_{table.upper()}.{suffix}"
        if suffix == "tsv":
            frame.to_csv(name, sep="\t", index=False)
        elif suffix == "parquet":
            frame.assign(created_at=pd.to_datetime(frame["created_at"]).dt.tz_convert("Etc/GMT-9")).to_parquet(name)
        else:
            frame.to_json(name, orient="records", lines=suffix == "jsonl")
    assert_same(read_log("log"), clean)


def test_parquet_names_its_extra(monkeypatch):
    Path("posts.parquet").write_bytes(b"PAR1")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"\.\[parquet\]"):
        read_log("posts.parquet")


def test_sqlite_on_disk_and_packed(clean):
    assert_same(read_log(save_database("my #1.db")), clean)
    Path("log.gz").write_bytes(gzip.compress(Path("my #1.db").read_bytes()))
    assert_same(read_log("log.gz"), clean)


def test_nothing_in_a_database_is_computed(clean):
    """Each of these overflows if it is ever evaluated."""
    with closing(sqlite3.connect(save_database("log.db"))) as database:
        database.execute("create view more_posts as select abs(-9223372036854775807 - 1) as id")
        database.execute("pragma writable_schema = on")
        trap = ', "trap" as (abs(-9223372036854775807 - 1)))'
        database.execute("update sqlite_master set sql = rtrim(sql, ')') || ? where type = 'table'", [trap])
        database.commit()
    with closing(sqlite3.connect("log.db")) as database, pytest.raises(sqlite3.Error, match="overflow"):
        database.execute('select * from "molt ""posts"""').fetchall()
    assert_same(read_log("log.db"), clean)


def test_records_with_ever_new_fields_are_refused():
    Path("posts.jsonl").write_text("".join(f'{{"field {n}": 1}}\n' for n in range(2_001)))
    with pytest.raises(InputError, match="over 2,000 different fields"):
        read_log("posts.jsonl")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar", "bztar"])
def test_archives(kind, clean):
    save()
    Path("log/._posts.csv").write_bytes(b"\x00\x05\x16\x07")
    assert_same(read_log(shutil.make_archive("packed", kind, "log")), clean)


@pytest.mark.parametrize("suffix", PACKERS)
def test_packed_files_in_a_folder(suffix, clean):
    for file in list(Path(save()).iterdir()):
        Path(f"{file}.{suffix}").write_bytes(PACKERS[suffix].compress(file.read_bytes()))
        file.unlink()
    assert_same(read_log("log"), clean)


def test_a_table_in_parts(clean):
    save_csv("log/posts/part-0.csv", POSTS[:2])
    save_csv("log/posts/part-1.csv", POSTS[2:])
    save_csv("log/post_comments.csv", COMMENTS)
    save_csv("log/submolts.csv", [{"name": "art", "description": "pictures"}])
    log = read_log("log")
    assert_same(log, clean)
    assert log.dropped == {"tables that are not part of a log": 1}


def test_an_archive_that_states_too_great_a_size_is_refused_unread():
    member = tarfile.TarInfo("posts.csv")
    member.size = 5 * files.GB
    Path("big.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(20_000)))
    with pytest.raises(InputError, match="more than 4 GB"):
        read_log("big.tar.gz")


@pytest.mark.parametrize("name", ["posts.csv.gz", "posts.csv.zst", "log.zip"])
@pytest.mark.parametrize(("limit", "message"), [("MAX_UNPACKED", "0.001 GB"), ("RATIO_FROM", "300 times its size")])
def test_unpacking_stops_at_the_limits(name, limit, message, monkeypatch):
    monkeypatch.setattr(files, limit, 10**6)
    Path("posts.csv.gz").write_bytes(gzip.compress(bytes(5 * 10**6)))
    Path("posts.csv.zst").write_bytes(zstd.compress(bytes(5 * 10**6)))
    with zipfile.ZipFile("log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("posts.csv", bytes(5 * 10**6))
    with pytest.raises(InputError, match=message):
        read_log(name)


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_cut_short(kind):
    archive = Path(shutil.make_archive("packed", kind, save()))
    archive.write_bytes(archive.read_bytes()[:-150])
    with pytest.raises(InputError, match="cut short"):
        read_log(archive)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", b"", "holds no posts and no interactions"),
        ("posts.csv", b"id,author,time\n", "holds no posts"),
        ("posts.csv", b"id,title,time\n1,a,2026-01-01\n", "no column for agent.*'id', 'title', 'time'"),
        ("posts.csv", b'id,author,time\n1,"a,2026-01-01\n', "never closed"),
        ("posts.csv", b"id,author,time\n1,,2026-01-01\n", "posts with no author: 1"),
        ("posts.csv", b"id,author,time,Time\n1,a,2026-01-01,3\n", "Two columns"),
        ("posts.csv", b"id,author,time,score\n1,a,2026-01-01,many\n", "column score, row 1: 'many' is not a number"),
        ("posts.csv", b"id,author,time,votes_history\n1,a,2026-01-01,[3]\n", "not a JSON list"),
        ("posts.csv", b"id,author,time\n1,a,noon\n", "'noon' is not a time"),
        ("posts.csv", b"id,author,time\n1,a,1.77E+09\n", "rounded the times"),
        ("comments.csv", b"id,author,time\n1,a,2026-01-01\n", "no column for post_id"),
        ("thread.json", b'{"post": {"id": ', "not valid JSON"),
        ("photo.png", b"\x89PNG\r\n\x1a\n\x00\x00", "but an image"),
        ("log.pkl", b"\x80\x04\x95", "a Python pickle"),
        ("log.bin", bytes(range(1, 256)), "binary format that careb does not know"),
        ("notes.txt", b"Dear Ann\nthanks\nfor all of the fish\nand so long\n", "text in a format that careb does not"),
        ("karate.gml", b'Creator "someone"\ngraph\n[\n node [ id 1 ]', "a GML graph"),
        ("karate.net", b"*Vertices 2\n*Edges\n1 2\n", "a Pajek network"),
        ("karate.mtx", b"%%MatrixMarket matrix\n3 3 2\n1 2 1\n2 3 1\n", "Matrix Market"),
        ("posts.csv", b"version https://git-lfs.github.com/spec/v1\nsize 3\n", "git lfs pull"),
        ("Posts.xml", b'<?xml version="1.0"?><posts><row/></posts>', "not GraphML or GEXF"),
        ("log.zst", zstd.compress(b"source,target\n" * 99)[:-3], "cut short"),
        ("log.db", b"SQLite format 3\x00" + b"x" * 200, "Cannot read the database"),
        ("log.xls", b"\xd0\xcf\x11\xe0", "Save each sheet as CSV"),
    ],
)
def test_bad_files_name_the_cause(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_log(name)


def test_other_names_can_be_mapped(clean):
    save(*(changed(rows, drop=["agent_name"], Who=lambda row: row["agent_name"]) for rows in TABLES.values()))
    assert_same(read_log("log", columns={"agent": "who"}), clean)
    assert_same(read_log("log", columns={"posts.agent": "Who", "comments.agent": "WHO"}), clean)
    for columns, message in [
        ({}, "no column for agent"),
        ({"agnet": "who"}, "Did you mean 'agent'"),
        ({"agent": "whom"}, "Did you mean 'who'"),
        ({"agent": "who", "score": "scor"}, "Did you mean 'score'"),
    ]:
        with pytest.raises(InputError, match=message):
            read_log("log", columns=columns)
