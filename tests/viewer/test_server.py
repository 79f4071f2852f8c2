import http.client
import json
import socket
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

import careb
from careb import Agent
from careb.store.reader import RunFile
from careb.testing import ScriptedModel
from careb.viewer.page import page
from careb.viewer.server import Viewer
from careb.viewer.site import Site


def fetch(url, path="/", method="GET", host=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request(method, path, headers={"Host": host} if host else {})
    with connection.getresponse() as response:
        return response.status, response.read()


def data(*key):
    return f"/data?{urlencode({'key': json.dumps(key)})}"


def test_it_binds_to_loopback_checks_the_host_and_is_read_only(serve, village):
    with Viewer(Site([village.path]), 0) as viewer:
        assert viewer.socket.getsockname()[0] == "127.0.0.1"
    before = village.path.read_bytes()
    with serve(village.path) as url:
        hosts = {"localhost:1": 200, "evil.example": 403, "127.0.0.1.evil.example": 403}
        assert {host: fetch(url, host=host)[0] for host in hosts} == hosts
        assert {fetch(url, data("index"), method)[0] for method in ("POST", "PUT", "DELETE")} == {501}
        assert json.loads(fetch(url, data("run", "village"))[1])["rounds"] == 30
    assert village.path.read_bytes() == before


def test_it_serves_nothing_but_the_opened_path(serve, hamlet):
    careb.run(hamlet, out="shown/a.careb").save("private.careb")
    Path("shown/link.careb").symlink_to("../private.careb")
    refused = ["/a.careb", "/../private.careb", "/data", "/data?key=7", data("run", "../private"), data("run", "link")]
    refused += [data("round", "a", 4), data("agent", "a", -1), data("agent", "a", "x"), data(["run"], {})]
    with serve("shown") as url:
        assert fetch(url, data("round", "a", 3))[0] == 200
        assert [path for path in refused if fetch(url, path)[0] != 404] == []


def test_a_shock_is_described_to_the_page(serve):
    careb.run(careb.load_scenario("influence", rounds=4, biased=2, shock_round=3, shock_rounds=2), out="a.careb")
    with serve("a.careb") as url:
        [mark] = json.loads(fetch(url, data("run", "a"))[1])["marks"]
    assert (mark["round"], mark["until"], mark["kind"]) == (3, 4, "shock")


def test_a_run_opens_without_reading_its_traces(serve, hamlet, monkeypatch):
    careb.run(hamlet.set(agents=[Agent(f"p{i}") for i in range(12)], rounds=1), out="large.careb")
    steps_read, select = [], RunFile.select

    def spy(self, table, *where):
        rows = select(self, table, *where)
        steps_read.extend(rows if table in ("steps", "calls") else [])
        return rows

    monkeypatch.setattr(RunFile, "select", spy)
    with serve("large.careb") as url:
        assert len(json.loads(fetch(url, data("run", "large"))[1])["positions"]) == 12
        assert steps_read == []
        fetch(url, data("agent", "large", 7))
    assert {step.agent for step in steps_read} == {"p7"}


@pytest.mark.slow
def test_a_villages_report_is_small(cli, village):
    assert cli("report", village.path, "--out", "rules.html", "--json").json["bytes"] < 1.5e6
    # With every prompt and reply. Memory is full by round 3, so size grows in step with rounds from there.
    careb.run(careb.load_scenario("village", rounds=5), model=ScriptedModel(), out="model.careb")
    size, scripts = cli("report", "model.careb", "--out", "model.html", "--json").json["bytes"], len(page(""))
    assert scripts + 6 * (size - scripts) < 5e6


def test_a_report_past_its_size_says_what_it_left_out(cli, hamlet):
    for seed in range(4):
        careb.run(hamlet.set(rounds=1), seed=seed, out=f"runs/{seed}.careb")
    assert "2 runs are left out" in cli("report", "runs", "--out", "report.html", "--max-mb", 0).out
    assert cli("report", "runs", "--out", "report.html", "--json").json["runs_left_out"] == 0


@pytest.mark.parametrize("command", [["view"], ["report", "--out", "report.html"]])
def test_what_cannot_be_shown_exits_2(cli, village, command):
    Path("empty").mkdir()
    Path("cut.careb").write_bytes(village.path.read_bytes()[:50_000])
    for path, message in {"empty": "holds no study", "cut.careb": "is damaged", "nowhere": "There is no file"}.items():
        result = cli(*command, path)
        assert result.code == 2 and message in result.err
    assert not Path("report.html").exists()


def test_a_busy_port_and_someone_elses_file_are_refused(cli, village):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in cli("view", village.path, "--port", taken.getsockname()[1]).err
    Path("thesis.html").write_text("<html>mine")
    assert cli("report", village.path, "--out", "thesis.html").code == 2
    assert Path("thesis.html").read_text() == "<html>mine"
