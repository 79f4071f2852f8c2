"""Service tiers, and what a call costs on each. Expected prices are worked by hand from the providers' price lists."""

import pytest

import careb
from tests.providers.conftest import column
from tests.providers.server import Fail, Say

LUNA = "openai:gpt-6-luna"
COUNTS = {"input_tokens": 10_000, "cached_tokens": 6000, "cache_written": 2000, "output_tokens": 100}
STANDARD = (2000 * 0.1 + 2000 * 0.125 + 6000 * 0.01 + 100 * 0.5) / 1e6
NO_CAPACITY = Fail(429, "Resource unavailable.", "resource_unavailable")


@pytest.fixture
def run(cli, server, hosted, monkeypatch):
    for name in ("OPENAI", "OPENROUTER", "GOOGLE", "DEEPSEEK", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", "test-key-1")
    server.always = lambda request: Say(**COUNTS, reasoning_tokens=40)
    return lambda *flags, model=LUNA: cli(
        "run", "poll.py", "--model", model, "--out", "r.careb", "--concurrency", 1, *flags
    )


@pytest.mark.parametrize(
    ("name", "tier", "factor"),
    [
        (LUNA, "flex", 0.5),
        (LUNA, "priority", 2),
        (LUNA, "standard", 1),
        ("openai:gpt-5-mini", "priority", 1.8),
        ("azure_openai:gpt-6-luna", "flex", 0.5),
        ("google_genai:gemini-3.8-flash", "priority", 1.8),
        ("openrouter:openai/gpt-6-luna", "flex", 0.5),
        ("openrouter:google/gemini-2.5-flash", "flex", 0.5),
    ],
)
def test_an_estimate_follows_the_tier(server, name, tier, factor):
    def cost(**fields):
        return careb.estimate("poll.py", model=careb.Model(name, **fields))["cost"]

    assert cost(tier=tier) == cost(options={"service_tier": tier}) == pytest.approx(factor * cost())


def test_a_given_price_holds_on_any_tier(run):
    run("--tier", "flex", "--price", "1,1")
    assert column("cost") == pytest.approx([0.0101] * 4)


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("openai:grok-4", "https://api.x.ai/v1"),
        ("openai:gpt-3.5-turbo", None),
        ("azure_openai:gpt-4.1", None),
        ("openrouter:anthropic/claude-haiku-5.5", None),
        ("openrouter:openai/gpt-oss-120b", None),
    ],
)
def test_a_dry_run_promises_no_saving_by_a_tier_that_nobody_sells(server, name, address):
    found = careb.estimate("poll.py", model=careb.Model(name, base_url=address))
    assert found.cost > 0 and found.alternatives == []


def test_an_unknown_server_that_takes_the_tiers_name_is_not_recorded_at_half_its_price(run):
    assert run("--tier", "flex", "--base-url", "https://api.x.ai/v1", model="openai:grok-4").code == 0
    assert column("cost") == [None] * 4


@pytest.mark.parametrize(
    "flags",
    [
        ("--tier", "flex"),
        ("--model-option", "service_tier=flex"),
        ("--model-option", 'extra_body={"service_tier": "flex"}'),
    ],
)
def test_flex_is_sent_and_billed_at_half(run, server, flags):
    assert run(*flags).code == 0
    assert [request.body["service_tier"] for request in server.requests] == ["flex"] * 4
    assert column("cost") == pytest.approx([STANDARD / 2] * 4)
    assert (column("cached_tokens"), column("reasoning_tokens")) == ([6000] * 4, [40] * 4)


@pytest.mark.parametrize(
    ("model", "tier"),
    [
        ("anthropic:claude-haiku-5-5", "flex"),
        ("deepseek:deepseek-flash", "flex"),
        ("openai:gpt-4.1", "flex"),
        ("azure_openai:gpt-4.1", "flex"),
        ("openrouter:anthropic/claude-haiku-5.5", "flex"),
        (LUNA, "flx"),
    ],
)
def test_a_tier_that_is_not_offered_is_refused_before_any_call(run, server, model, tier):
    for flags in ((), ("--dry-run",)):
        result = run("--tier", tier, *flags, model=model)
        assert (result.code, server.requests) == (2, [])
        assert tier in result.err


def test_a_dry_run_makes_no_client(cli, server):
    options = {"validate_model_on_init": True}  # LangChain then asks Ollama for its models.
    assert careb.estimate(
        "poll.py", model=careb.Model("ollama:m", base_url=server.url("ollama"), options=options)
    ).calls
    flags = ("--model", "ollama:m", "--base-url", server.url("ollama"), "--model-option", "validate_model_on_init=true")
    assert (cli("run", "poll.py", *flags, "--dry-run").code, server.strays) == (0, [])


def test_two_tiers_are_refused():
    with pytest.raises(careb.InputError, match="two different service tiers"):
        careb.Model(LUNA, tier="flex", options={"service_tier": "priority"})


def test_the_tier_reaches_a_modules_model_at_the_same_provider(cli):
    command = ("run", "hamlet", "--rounds", 1, "--model", LUNA, "--set", "empathy.model=openai:gpt-5-mini", "--dry-run")
    assert cli(*command, "--tier", "flex", "--json").json["cost"] == pytest.approx(
        cli(*command, "--json").json["cost"] / 2
    )


def test_a_lack_of_capacity_is_waited_out_and_is_no_failure(run, server, waits):
    server.script = [Say(**COUNTS), *[NO_CAPACITY, Fail(503)] * 5]
    result = run("--tier", "flex", "--fallback", "rules", "--json")
    assert (result.code, len(waits), result.json["calls"]["failed"], result.json["calls"]["fallback"]) == (0, 10, 0, 0)
    assert {request.body["service_tier"] for request in server.requests} == {"flex"}
    assert result.json["usage"][0]["cost"] == pytest.approx(4 * STANDARD / 2)


def test_a_run_that_found_no_capacity_goes_on_at_another_tier(run, server):
    server.script = [Say(**COUNTS), NO_CAPACITY, NO_CAPACITY]
    paused = run("--tier", "flex", "--retries", 1)
    assert (paused.code, "--tier standard" in paused.err) == (3, True)
    [usage] = run("--tier", "standard", "--json").json["usage"]
    assert [request.body["service_tier"] for request in server.requests] == ["flex"] * 3 + ["default"] * 3
    assert usage["cost"] == pytest.approx(3.5 * STANDARD)


def test_flex_has_a_longer_timeout(run, server):
    run("--tier", "flex", "--max-calls", 1)
    run("--max-calls", 1)
    run("--tier", "flex", "--timeout", 120)
    assert [float(request.headers["x-stainless-read-timeout"]) for request in server.requests] == [900, 120, 120, 120]


def test_a_provider_that_keeps_to_a_dearer_tier_is_paid_as_such_and_pauses_the_run(run, server):
    server.always = lambda request: Say(**COUNTS, tier="default")
    result = run("--tier", "flex", "--rounds", 20)
    assert (result.code, column("cost")) == (3, pytest.approx([STANDARD] * 10))


def test_openrouters_own_charge_is_the_cost_and_counts_against_the_cap(run, server):
    own_key = {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.39}}
    server.script = [Say(usage={"cost": 0.4}), Say(usage=own_key)]
    assert run("--max-cost", 1, model="openrouter:openai/gpt-6-luna").code == 3
    assert column("cost") == pytest.approx([0.4])  # The next may cost as much more than the list says.
    run("--max-calls", 1, model="openrouter:openai/gpt-6-luna")
    assert column("cost") == pytest.approx([0.4, 0.4])
