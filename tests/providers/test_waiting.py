"""The time-out, and servers that queue requests."""

import threading
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

import careb
from careb.llm.providers import is_local
from tests.providers.conftest import POLL, column, only
from tests.providers.server import DRIP


def test_the_timeout_holds_against_a_server_that_drips(poll, server):
    server.script = [DRIP]
    result = poll("--timeout", 0.3, "--retries", 0)
    assert (result.code, column("status")) == (3, ["error"])
    assert "no whole reply within 0.3 s" in result.err


@only("openai", "ollama")
def test_a_request_that_timed_out_is_hung_up_and_counts_against_the_cap(poll, server):
    server.script = [DRIP]
    assert "past $1" in poll("--timeout", 0.3, "--price", "0,1000", "--max-cost", 1).err
    assert server.hung_up.wait(30)


def write_village():
    """Two vote in the first round, and eighteen in the second."""
    voters = POLL.replace('["An", "Bo"]', "NAMES[: 2 if society.round == 1 else 18]")
    voters = voters.replace('[Agent("An"), Agent("Bo")]', "list(map(Agent, NAMES))")
    Path("poll.py").write_text(f"NAMES = 'ABCDEFGHIJKLMNOPQR'\n{voters}")


def test_a_village_is_asked_in_one_turn(server):
    everyone = threading.Barrier(18, timeout=30)
    answer = server.finish_request

    def together(request, address):
        if len(server.requests) >= 2:  # The first call goes alone, and its round has one more.
            everyone.wait()
        answer(request, address)

    server.finish_request = together
    write_village()
    careb.run("poll.py", model="openai:m", base_url=server.url(), retries=0)
    assert len(server.requests) == 20


@pytest.mark.parametrize("local", [True, False])
def test_time_in_a_local_servers_queue_does_not_count(server, monkeypatch, local):
    """The server takes one request at a time, and each for 20 s on a clock that it moves."""
    clock, serving, join = SimpleNamespace(now=0.0), threading.Lock(), threading.Thread.join
    monkeypatch.setattr("careb.llm.providers.is_local", lambda model: local)
    monkeypatch.setattr("careb.llm.timeouts.time", SimpleNamespace(**vars(time) | {"monotonic": lambda: clock.now}))
    monkeypatch.setattr("careb.llm.timeouts.TimedRequest.join", lambda thread, seconds: join(thread, 0.01))
    everyone, answer = threading.Barrier(18, timeout=30), server.finish_request

    def in_turn(request, address):
        if len(server.requests) >= 2:
            everyone.wait()
        with serving:
            clock.now += 20
            answer(request, address)
            time.sleep(0.02)  # The client hears of this reply before the clock moves on.

    server.finish_request, server.keeps_connections = in_turn, False
    write_village()
    with nullcontext() if local else pytest.raises(careb.Paused, match="no whole reply within 200 s"):
        careb.run("poll.py", model="openai:m", base_url=server.url(), retries=0, timeout=200)


@pytest.mark.parametrize(
    ("url", "local"),
    [("http://localhost:8000/v1", True), ("http://10.0.0.7/v1", True), ("http://gpu1/v1", True), (None, False)],
)
def test_a_server_is_local_by_its_address(url, local):
    assert is_local(careb.Model("openai:m", base_url=url)) == local
