"""Faults that resemble one another: an outage, an overflow, a blocked account, a filter and a refusal."""

import json
from pathlib import Path

import pytest

from tests.providers.conftest import POLL, column, only
from tests.providers.server import Fail, Raw, Say
from tests.providers.test_adapting import openai_error, thinking

FALLBACK = ("--fallback", "rules", "--attempts", 1)
ECHO = {
    "model": "m",
    "messages": [{"role": "system", "content": "Your input was flagged. Your credit balance is not supported."}],
    "temperature": 0.7,
    "seed": 1,
    "response_format": {"type": "json_schema"},
}


def raw(body):
    return Raw(json.dumps(body).encode())


def broken_choice(code, message):
    """OpenRouter's form for a provider that fails once the request has been accepted."""
    choice = {"message": {"role": "assistant", "content": ""}, "finish_reason": None}
    return raw({"choices": [choice | {"error": {"code": code, "message": message}}]})


def unfinished(text):
    return raw({"model": "m", "message": {"role": "assistant", "content": text}, "done": False})


@pytest.mark.parametrize(
    ("provider", "outage", "told"),
    [
        ("openai", Fail(503, "Too many tokens, please wait before trying again."), "Too many tokens"),
        ("openai", Fail(500, "Context size has been exceeded.", "server_error"), "Context size"),
        ("openai", Fail(500, "Worker died while handling response_format."), "Worker died"),
        ("openai", Fail(400, "The contents are not filtered", "content_filter_error"), "not filtered"),
        ("openai", Fail(403, "The moderation service is unavailable."), "moderation service"),
        ("openai", Say('{"level": 1}', "abort"), "abort"),
        ("openai", broken_choice(502, "Provider disconnected"), "Provider disconnected"),
        ("openai", raw({"error": {"message": "Too many tokens in the queue."}}), "in the queue"),
        ("ollama", unfinished('{"level": 1'), "broke off"),
        ("anthropic", raw({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}), "Busy"),
    ],
)
def test_an_outage_is_waited_out_and_changes_nothing(poll, server, outage, told):
    server.script = [Say("", "cut", thinking="Let me see."), outage]
    assert poll(*FALLBACK).code == 0
    assert column("status") == ["rejected", "error"] + ["ok"] * 4
    assert told in column("problem")[1]
    assert server.requests[2].body == server.requests[1].body


@pytest.mark.parametrize(
    ("provider", "overflow"),
    [
        (
            "openai",
            openai_error(
                "'max_tokens' or 'max_completion_tokens' is too large: 2560. This model's maximum context length is "
                "2048 tokens and your request has 602 input tokens (2560 > 2048 - 602)."
            ),
        ),
        ("openai", Fail(500, "the request exceeds the available context size", "exceed_context_size_error")),
        ("anthropic", Say('{"level', "model_context_window_exceeded")),
    ],
)
def test_an_overflow_pauses_by_name_and_takes_no_room_away(poll, server, overflow):
    server.script = [Say("", "cut", thinking="Let me see."), overflow]
    server.always = thinking(2000)
    result = poll(*FALLBACK)
    assert (result.code, "overflows the context" in result.err) == (3, True)
    assert poll(*FALLBACK).code == 0
    assert column("status") == ["rejected", "error"] + ["ok"] * 4


@only("openai")
@pytest.mark.parametrize(
    ("error", "told"),
    [
        (Fail(403, "Your account has been flagged and suspended."), "account is blocked"),
        (Fail(400, "Account deactivated: a prompt was flagged.", "content_policy_violation"), "account is blocked"),
        (Fail(403, "This key may not use models that need moderation."), "key was refused"),
        (broken_choice(402, "Insufficient credits"), "quota is spent"),
        (openai_error("bytedance/seed-1.6 is not a valid model ID"), "not a valid model"),
        (openai_error("llama3-groq-8b-tool-use is not a valid model ID"), "not a valid model"),
        (openai_error("The upstream reply had an unexpected format."), "unexpected format"),
        (openai_error("Billing is not enabled. Your temperature and seed are saved."), "Billing"),
        (openai_error(f"Invalid region for {json.dumps(ECHO)}"), "Invalid region"),
        (openai_error(f"Invalid region for {ECHO}"), "Invalid region"),
        (Fail(400, body={"error": {"message": "Unsupported region.", "request": ECHO}}), "Unsupported region"),
    ],
)
def test_what_is_neither_a_filter_nor_a_refusal_pauses_at_once(poll, server, error, told):
    server.always = lambda request: error
    result = poll(*FALLBACK)
    assert (result.code, column("status")) == (3, ["error"])
    assert told in result.err


@only("openai")
@pytest.mark.parametrize(
    ("refusal", "gone"),
    [
        (Fail(422, body={"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]}), "seed"),
        (openai_error(f"`top_p` is not supported, in {json.dumps(ECHO)}"), "top_p"),
        (openai_error("Unknown field temperature. Supported are top_p and seed."), "temperature"),
        (openai_error("`temperature` may only be set to 1 when thinking is enabled."), "temperature"),
        (openai_error("This response_format type is unavailable now"), "response_format"),
        (openai_error("'response_format.type' must be 'text' or 'json_object'"), "response_format"),
    ],
)
def test_only_the_part_that_is_refused_is_given_up(poll, server, refusal, gone):
    server.script = [refusal]
    assert poll().code == 0
    assert server.requests[0].body.keys() - server.requests[1].body.keys() == {gone}


@only("ollama")
@pytest.mark.parametrize(
    "stopped",
    [
        unfinished('{"level": ' + "1" * 31),
        unfinished('{"level":' + "\n " * 31),
        Fail(500, "prediction aborted, token repeat limit reached"),
    ],
)
def test_a_model_that_ollama_stops_for_repeating_itself_is_asked_with_another_seed(poll, server, stopped):
    server.script = [stopped]
    assert poll().code == 0
    assert column("status") == ["invalid"] + ["ok"] * 4
    assert server.requests[0].seed != server.requests[1].seed


def gemini_quota(quota, delay):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    return Fail(429, body=[{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}])


@only("openai")
def test_geminis_quota_for_a_minute_is_waited_out_and_that_for_a_day_pauses(poll, server, waits):
    server.script = [gemini_quota(f"GenerateRequestsPer{span}PerProjectPerModel", "41s") for span in ("Minute", "Day")]
    result = poll()
    assert (result.code, "quota for today" in result.err, result.err.count("Waiting")) == (3, True, 1)
    assert 42 <= waits[0] <= 47


def without_message(finish):
    return raw(
        {"choices": [{"index": 0, "finish_reason": finish}], "usage": {"prompt_tokens": 400, "total_tokens": 400}}
    )


@pytest.mark.parametrize(
    ("provider", "reply", "status", "finish"),
    [
        ("openai", without_message("content_filter: PROHIBITED_CONTENT"), "invalid", "content_filter"),
        ("openai", Say('{"level": 1}', "content_filter: RECITATION"), "invalid", "content_filter"),
        ("openai", without_message("length"), "rejected", "length"),
        ("anthropic", Say('{"level": 1}', "schema_enforcement_failed"), "invalid", "failed_generation"),
        ("anthropic", Say('{"level": 1}', "pause_turn"), "error", "pause_turn"),
    ],
)
def test_a_reply_that_the_server_disowns_is_not_used(poll, server, reply, status, finish):
    server.script = [reply]
    assert poll().code == 0
    assert (column("status"), column("finish")[0]) == ([status] + ["ok"] * 4, finish)


@only("openai")
@pytest.mark.parametrize(
    "error",
    [
        {"message": "Could not finish the message because max_tokens or model output limit was reached."},
        {"code": "json_validate_failed", "failed_generation": "max completion tokens reached before generating it"},
    ],
)
def test_an_error_for_a_limit_that_thinking_used_up_is_a_reply_that_was_cut_off(poll, server, error):
    server.always = lambda request: request.body["max_tokens"] < 1000 and Fail(400, body={"error": error})
    assert (poll().code, column("status")) == (0, ["rejected"] + ["ok"] * 4)
    assert "--set max_tokens=N" in poll("--set", "max_tokens=600", out="chosen.careb").err


@only("openai")
def test_a_schema_with_too_many_choices_is_left_out_and_smaller_ones_are_still_sent(poll, server):
    choices = 'Ask(n, "vote", "Level?", Vote, lambda mind: Vote(level=7), options={"level": LEVELS[society.round]})'
    source = POLL.replace('Ask(n, "vote", "Level?", Vote, lambda mind: Vote(level=7), default=Vote(level=0))', choices)
    Path("poll.py").write_text(f"LEVELS = {{1: [7, 8], 2: list(range(600)), 3: [7, 8]}}\n{source}")
    too_many = openai_error("Invalid schema for response_format 'answer': Expected at most 500 enum values in total.")
    server.always = lambda request: too_many if "599" in str(request.schema) else Say('{"level": 7}')
    assert poll("--rounds", 3).code == 0
    assert column("output_mode") == ["schema"] * 3 + ["json"] * 2 + ["schema"] * 2
