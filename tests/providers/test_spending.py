"""Tokens, cost, budgets and dry runs."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import careb
from careb.core.model import EXAMPLE
from careb.llm import budget
from tests.providers.conftest import POLL, column, only
from tests.providers.server import Raw, Say

PAIR = '[Agent("An"), Agent("Bo")]'


def completion(**more):
    choice = {"index": 0, "message": {"role": "assistant", "content": '{"level": 1}'}, "finish_reason": "stop"}
    return Raw(json.dumps({"choices": [choice], **more}).encode())


def test_reasoning_tokens_are_counted_and_billed_once(poll, server, provider):
    server.always = lambda request: Say(input_tokens=1000, output_tokens=300, reasoning_tokens=280)
    [usage] = poll("--price", "2,10", "--json").json["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (4000, 1200)
    assert usage["reasoning_tokens"] == (None if provider == "ollama" else 1120)
    assert usage["cost"] == pytest.approx(4 * (0.002 + 0.003))


@only("openai")
def test_reasoning_that_shows_only_in_the_total_is_billed(poll, server):
    server.script = [completion(usage={"prompt_tokens": 500, "completion_tokens": 10, "total_tokens": 910})]
    poll("--price", "0,1")
    assert (column("output_tokens")[0], column("reasoning_tokens")[0], column("cost")[0]) == (410, 400, 410e-6)


@only("openai")
def test_an_unknown_price_is_unknown(poll, cli):
    assert poll("--dry-run", "--json").json["cost"] is None
    assert poll("--max-cost", 1).code == 2
    assert poll("--json").json["usage"][0]["cost"] is None
    assert "unknown" in cli("show", "r.careb").out


@only("openai")
@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}])
def test_unreported_tokens_are_not_free(poll, server, usage):
    server.always = lambda request: completion(usage=usage)
    result = poll("--price", "0,1000", "--max-cost", 1.1, "--json")  # Each call may then have cost $0.512.
    assert (result.code, len(server.requests), result.json["usage"][0]["cost"]) == (3, 2, None)


@only("openai")
@pytest.mark.parametrize("finish", ["length", "error"])
def test_a_reply_that_is_sent_for_again_is_not_free_for_want_of_a_count(poll, server, finish):
    choice = {"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": finish}
    server.always = lambda request: Raw(json.dumps({"choices": [choice]}).encode())
    result = poll("--price", "0,1000", "--max-cost", {"length": 3, "error": 1}[finish])
    assert (result.code, len(server.requests)) == (3, 1)  # $0.512 is gone, and the next may cost $2.56 or $0.512.


def test_max_calls_holds_for_each_command_and_nothing_is_paid_twice(poll, server):
    assert (poll("--max-calls", 3, "--concurrency", 8).code, len(server.requests)) == (3, 3)
    assert (poll("--max-calls", 3).code, len(server.requests)) == (0, 4)


def test_calls_waiting_their_turn_are_made_though_the_budget_is_then_spent(cli, server):
    model = ("--model", "openai:m", "--base-url", server.url())
    Path("six.py").write_text(
        POLL.replace('["An", "Bo"]', 'list("ABCDEF")').replace(PAIR, 'list(map(Agent, "ABCDEF"))')
    )
    assert cli("run", "six.py", *model, "--max-calls", 5, "--rpm", 600).code == 3
    assert len(server.requests) == 5


@only("openai")
def test_max_cost_is_not_passed(poll, server):
    server.always = lambda request: Say(output_tokens=400)
    assert poll("--price", "0,1000", "--max-cost", 1).code == 3
    assert column("cost") == [0.4, 0.4]


@only("openai")
def test_a_call_that_does_not_fit_the_cap_waits_for_those_in_flight(poll, server):
    server.delay = 0.05
    assert poll("--concurrency", 8, "--price", "0,1000", "--max-cost", 0.6).code == 0  # Each is booked at $0.512.


@pytest.mark.parametrize(("provider", "written"), [("openai", 0), ("anthropic", 2000)])
def test_cached_tokens_are_counted_and_priced_by_the_table(cli, server, hosted, monkeypatch, provider, written):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "test-key-1")
    server.always = lambda _: Say(input_tokens=10_000, output_tokens=100, cached_tokens=6000, cache_written=written)
    name = {"openai": "openai:gpt-5-mini", "anthropic": "anthropic:claude-haiku-4-5"}[provider]
    [usage] = cli("run", "poll.py", "--model", name, "--out", "r.careb", "--json").json["usage"]
    listed = {"openai": 4000 * 0.25 + 6000 * 0.025 + 100 * 2, "anthropic": 2000 + 2000 * 1.25 + 6000 * 0.1 + 100 * 5}
    assert (usage["input_tokens"], usage["cached_tokens"]) == (40_000, 24_000)
    assert usage["cost"] == pytest.approx(4 * listed[provider] / 1e6)
    assert "Prices are from genai-prices" in cli("show", "r.careb").out


def test_the_table_yields_to_a_price_and_knows_nothing_of_other_servers(server, monkeypatch):
    def estimate(**fields):
        return careb.estimate("poll.py", model=careb.Model(EXAMPLE, **fields))

    assert estimate()["priced_by"][EXAMPLE].startswith("genai-prices")
    assert (estimate(price=(0, 0))["cost"], estimate(price=(0, 0))["priced_by"]) == (0, {EXAMPLE: "given"})
    assert estimate(base_url=server.url())["cost"] is estimate(base_url="https://llm.example.org/v1")["cost"] is None
    monkeypatch.setenv("OPENAI_BASE_URL", server.url())
    assert estimate()["cost"] is None


@only("openai")
def test_rpm_spaces_calls_evenly_and_saves_up_no_burst(poll, server, waits, monkeypatch):
    monkeypatch.setattr(budget, "time", SimpleNamespace(time=lambda: 100 if len(server.requests) < 3 else 1100))
    assert poll("--rpm", 30, "--rounds", 3).code == 0
    assert waits == [2, 4, 2, 4]


def test_a_dry_run_is_close_to_the_real_one_and_touches_nothing(cli, server):
    command = ("run", "hamlet", "--rounds", 2, "--model", "openai:m", "--base-url", server.url(), "--price", "1,0")
    dry = cli(*command, "--dry-run", "--json").json
    assert (server.requests, list(Path().rglob("*.careb*"))) == ([], [])
    assert dry["cost"] == pytest.approx(dry["input_tokens"] / 1e6)
    assert cli(*command).code == 0
    assert dry["calls"] == pytest.approx(len(server.requests), rel=0.1)
    sent = sum(len(request.prompt + json.dumps(request.schema)) / 3 for request in server.requests)
    assert dry["input_tokens"] == pytest.approx(sent, rel=0.15)
    assert cli(*command, "--dry-run", "--json").json["calls"] == 0


def test_the_token_limit_rises_with_the_longest_valid_answer():
    text = {"type": "string", "maxLength": 100}
    assert budget.limit_for({"type": "array", "items": text, "maxItems": 2}) == 512
    assert budget.limit_for({"type": "array", "items": text, "maxItems": 40}) >= 40 * 100 / 2
