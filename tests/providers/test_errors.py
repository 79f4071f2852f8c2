"""Servers that fail, and replies that cannot be used."""

import json
import socket
import time
from email.utils import formatdate

import pytest

import careb
from tests.providers.conftest import column, only, words
from tests.providers.server import DROP, HANG, Fail, Raw, Say

PASSING = {
    "429": Fail(429, "Rate limit reached: too many tokens.", "rate_limit_error"),
    "a quota per minute": Fail(429, "You exceeded your current quota: RequestsPerMinute.", "RESOURCE_EXHAUSTED"),
    "500": Fail(500),
    "529": Fail(529, "Overloaded", "overloaded_error"),
    "dropped": DROP,
    "half a body": Raw(b'{"id": ', length=500),
    "not JSON": Raw(b'{"id": '),
    "a proxy's page": Raw(b"<html>Bad gateway</html>", "text/html"),
    "no bytes": Raw(b""),
    "an empty object": Raw(b"{}"),
    "an error sent as a success": Raw(b'{"error": {"message": "upstream failed", "code": 502}}'),
}
LASTING = {
    "the quota is spent": Fail(429, "Your credit balance is too low.", "insufficient_quota"),
    "the key was refused": Fail(401, "Incorrect API key provided.", "authentication_error"),
    "does not know this model": Fail(404, "model 'm' not found", "not_found_error"),
    "overflows the context": Fail(400, "the request exceeds the available context size", "invalid_request_error"),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_by_one_layer(poll, server, fault):
    server.script = [PASSING[fault]] * 2
    result = poll()
    assert result.code == 0, result.err
    assert column("status") == ["error"] * 2 + ["ok"] * 4
    assert len(server.requests) == 6
    assert "Waiting" in result.err


IN_FLIGHT = {"code": 402, "message": "Budget exhausted.", "metadata": {"limit_source": "openrouter_in_flight_budget"}}
FILTERED = {
    "azure": Fail(
        400,
        "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
        "content_filter",
    ),
    "openrouter": Fail(
        403,
        body={
            "error": {
                "code": 403,
                "message": 'm requires moderation on OpenRouter. Your input was flagged for "harassment".',
                "metadata": {"reasons": ["harassment"], "flagged_input": "the temperature of my credit balance"},
            }
        },
    ),
    "groq": Fail(400, "Failed to call a function. Please adjust your prompt.", "tool_use_failed"),
}


@only("openai")
def test_an_outage_in_a_200_and_a_budget_in_flight_never_become_behaviour(poll, server):
    outages = [Say('{"level": 1}', "error"), Say("", "insufficient_system_resource")]
    server.script = [*outages, Fail(402, body={"error": IN_FLIGHT}), Fail(402, headers={"Retry-After": "0"})]
    assert poll("--fallback", "rules", "--attempts", 1).code == 0
    assert column("status") == ["error"] * 4 + ["ok"] * 4
    assert len({request.seed for request in server.requests[:5]}) == 1
    server.script = [Fail(402, "Insufficient Balance")]
    assert "quota is spent" in poll(out="spent.careb").err


@only("openai")
@pytest.mark.parametrize("source", FILTERED)
def test_a_filtered_prompt_or_a_failed_generation_is_that_questions_unusable_reply(poll, cli, server, source):
    server.script = [FILTERED[source]] * 6
    assert "--fallback rules" in poll().err
    assert poll("--fallback", "rules").code == 0
    assert column("status") == ["invalid"] * 6 + ["fallback"] + ["ok"] * 3
    assert cli("replay", "r.careb", "--scenario", "poll.py").code == 0


def test_a_time_out_is_retried(poll, server):
    server.script = [HANG]
    assert poll("--timeout", 0.4).code == 0
    assert column("status")[0] == "error"


def test_an_outage_pauses_even_with_a_fallback_and_leaves_no_mark_on_the_result(poll, server):
    clean = poll("--json", out="clean.careb").json
    server.requests.clear()
    server.script = [Say(), *[Fail(503)] * 3]
    paused = poll("--retries", 2, "--fallback", "rules")
    assert (paused.code, len(server.requests)) == (3, 4)
    assert column("output", "steps") == []
    assert poll("--json").json["digest"] == clean["digest"]
    assert len(server.requests) == 7


@only("openai")
def test_waits_double_with_jitter_up_to_a_minute(poll, server, waits, monkeypatch):
    monkeypatch.setattr("careb.llm.client.FIRST_WAIT", 1.0)
    server.script = [Fail(500)] * 8
    assert poll("--retries", 8).code == 0
    shares = [wait / most for wait, most in zip(waits, [1, 2, 4, 8, 16, 32, 60, 60], strict=True)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len(set(shares)) == 8


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_retry_after_is_honoured(poll, server, waits, form):
    headers = {
        "seconds": {"Retry-After": "300"},
        "milliseconds": {"retry-after-ms": "300000"},
        "date": {"Retry-After": formatdate(time.time() + 300, usegmt=True)},
    }
    server.script = [Fail(429, headers=headers[form])]
    assert poll().code == 0
    assert 270 < waits[0] <= 330
    assert len(waits) == 5 and min(waits) > 270  # It holds for every later call too.


@only("openai")
def test_a_wait_of_hours_pauses_instead(poll, server):
    server.script = [Fail(429, headers={"Retry-After": "7200"})]
    result = poll()
    assert result.code == 3
    assert "7200 s" in result.err


@pytest.mark.parametrize("cause", LASTING)
def test_a_lasting_fault_is_one_line_at_once_and_resumable(poll, server, cause):
    server.always = lambda request: LASTING[cause]
    result = poll("--concurrency", 8, "--fallback", "rules")
    assert (result.code, len(server.requests)) == (3, 1)
    [line] = [line for line in result.err.splitlines() if not line.startswith("Running")]
    assert line.startswith("Paused") and cause in line and LASTING[cause].message in line
    server.always = lambda request: None
    assert poll().code == 0


def test_a_server_that_is_down_is_one_line_at_once(poll):
    with socket.socket() as ours:  # Bound, so that the port is nobody else's, but not listening.
        ours.bind(("127.0.0.1", 0))
        result = poll("--base-url", f"http://127.0.0.1:{ours.getsockname()[1]}")
    assert (result.code, column("status")) == (3, ["error"])
    assert "cannot be reached" in result.err
    assert poll().code == 0


@only("openai", "anthropic")
def test_a_client_of_the_users_that_retries_is_not_retried_again(server, provider):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    make = {"openai": ChatOpenAI, "anthropic": ChatAnthropic}[provider]
    server.always = lambda request: Fail(500, headers={"retry-after-ms": "1"})
    with pytest.raises(careb.Paused):
        careb.run("poll.py", model=make(model="m", base_url=server.url(provider), api_key="none"), concurrency=1)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("say", "problem"),
    [
        (Say('{"level": 12', "cut"), "cut_off"),
        (Say('{"level": 12}', "cut"), "cut_off"),
        (Say("I will not.", "refused"), ""),
        (Say(""), ""),
        (Say('{"level": 5000}'), "level"),
    ],
)
def test_an_unusable_reply_is_kept_raw_and_asked_again_with_the_reason(poll, server, say, problem):
    server.script = [say, Say('{"level": 3}')]
    assert poll().code == 0
    assert (column("status")[:2], column("reply")[0]) == (["invalid", "ok"], say.text)
    assert (words("frame.problem.cut_off") if problem == "cut_off" else problem) in column("problem")[0]
    assert column("problem")[0] in server.requests[1].prompt
    assert json.loads(column("output", "steps")[0]) == {"level": 3}


@only("openai")
def test_broken_tool_arguments_are_not_completed(poll, server):
    server.script = [Say('{"level": 12')]
    assert poll("--output-mode", "tools").code == 0
    assert (column("status")[0], column("reply")[0]) == ("invalid", '{"level": 12')


def test_reasoning_is_kept_beside_the_answer(poll, server):
    server.script = [Say('```json\n{"level": "4"}\n```', thinking="The river is low.")]
    assert poll().code == 0
    assert (column("status")[0], column("reasoning")[0]) == ("repaired", "The river is low.")


def test_replies_that_stay_invalid_pause_and_name_the_place(poll, server):
    server.script = [Say()] * 3 + [Say("no")] * 3
    result = poll()
    assert (result.code, len(server.requests)) == (3, 6)
    assert "Bo's vote in round 2 in 3 attempts" in result.err
    assert column("round", "steps") == [1, 1]
    assert (poll().code, len(server.requests)) == (0, 7)


@only("openai")
@pytest.mark.parametrize(("fallback", "level"), [("rules", 7), ("default", 0)])
def test_a_fallback_is_marked_and_counted_everywhere_and_replays(poll, cli, server, fallback, level):
    server.script = [Say("no")] * 3
    assert "1 answer by fallback" in poll("--fallback", fallback).out
    assert column("mode", "steps") == ["fallback", "model", "model", "model"]
    assert json.loads(column("output", "steps")[0]) == {"level": level}
    assert "1 answer by fallback" in cli("show", "r.careb").out
    assert "1 answer by fallback" in repr(careb.Run("r.careb"))
    assert cli("show", "r.careb", "--json").json["calls"]["fallback"] == 1
    assert "fallback" in cli("trace", "r.careb", "--agent", "An", "--round", 1).out
    assert "1 answer by fallback" in cli("replay", "r.careb", "--scenario", "poll.py").out
    assert (poll().code, len(server.requests)) == (0, 6)


def test_a_prompt_cut_in_silence_is_warned_of_and_counted(poll, server):
    assert "cut" not in poll(out="whole.careb").err
    server.script = [Say(input_tokens=100)] * 2
    result = poll()
    assert result.err.count("may have been cut") == 1
    assert "2 prompts perhaps cut" in result.out
