import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import careb
from tests.providers.server import Server

POLL = """
from pydantic import BaseModel, Field
from careb import Agent, Ask, Event, Scenario, World

class Vote(BaseModel):
    level: int = Field(ge=0, le=1000)

class Poll(World):
    reflects = False

    def instructions(self, society):
        return "The village votes on the level of the dam. " * 40

    def round(self, society):
        names = ["An", "Bo"]
        votes = yield [Ask(n, "vote", "Level?", Vote, lambda mind: Vote(level=7), default=Vote(level=0)) for n in names]
        for name, vote in zip(names, votes):
            society.emit(Event(name, "vote", f"voted {vote.level}"))

scenario = Scenario("poll", world=Poll(), agents=[Agent("An"), Agent("Bo")], rounds=2)
"""
VOTE = {"type": "object", "properties": {"level": {"type": "integer", "minimum": 0, "maximum": 1000}}}


@pytest.fixture
def server(monkeypatch):
    """With it comes poll.py: two agents vote in each of two rounds, which makes four calls."""
    monkeypatch.setattr("careb.llm.client.FIRST_WAIT", 0.001)
    # Plain HTTP needs no certificates, and loading them is most of the cost of a client.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(Path.cwd()))
    Path("poll.py").write_text(POLL)
    with Server(schema=VOTE) as running:
        yield running


@pytest.fixture
def waits(monkeypatch):
    """The waits asked for, none of which is sat through."""
    asked = []
    monkeypatch.setattr("careb.engine.journal.Journal._wait", lambda _, seconds: seconds > 0 and asked.append(seconds))
    return asked


@pytest.fixture(params=["openai", "anthropic", "ollama"])
def provider(request):
    return request.param


@pytest.fixture
def poll(cli, server, provider):
    """Runs the poll through the provider's real client, one call at a time unless told otherwise."""

    def run(*flags, out="r.careb"):
        model = ("--model", f"{provider}:m", "--base-url", server.url(provider))
        return cli("run", "poll.py", *model, "--out", out, "--concurrency", 1, *flags)

    return run


def column(name, table="calls", path="r.careb"):
    with closing(sqlite3.connect(path)) as file:
        return [value for (value,) in file.execute(f"SELECT {name} FROM {table} ORDER BY rowid")]


def words(key, scenario="poll.py"):
    return careb.load_scenario(scenario).wording()[key]


def only(*providers):
    return pytest.mark.parametrize("provider", providers)


@pytest.fixture
def hosted(server, monkeypatch):
    """Sends to the test server whatever is addressed to a provider, and lists those addresses."""
    import httpx2

    addresses, send = [], httpx2.HTTPTransport.handle_request

    def redirected(transport, request):
        addresses.append(str(request.url))
        path = "/v1/messages" if request.url.path.endswith("/messages") else "/v1/chat/completions"
        request.url = httpx2.URL(server.url("anthropic") + path)
        return send(transport, request)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", redirected)
    return addresses
