"""OpenAI's Responses API. Its fields are those of `openai.types.responses`."""

import json

import pytest

import careb
from tests.providers.conftest import column
from tests.providers.server import Fail, Raw
from tests.providers.test_options import option, own_chat

ANSWER = '{"level": 5}'
FIELDS = {
    "model", "input", "stream", "store", "text", "tools", "tool_choice", "temperature", "top_p", "max_output_tokens",
    "reasoning", "service_tier", "prompt_cache_key", "prompt_cache_options",
}  # fmt: skip
RESPONSES = option("use_responses_api=true")


def message(text=ANSWER, kind="output_text", **more):
    part = {"type": kind, "refusal" if kind == "refusal" else "text": text, "annotations": []}
    return {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part], **more}


def response(*output, reason=None, **more):
    usage = {"input_tokens": 2000, "output_tokens": 50, "total_tokens": 2050}
    usage |= {"input_tokens_details": {"cached_tokens": 1500}, "output_tokens_details": {"reasoning_tokens": 40}}
    ending = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {"status": "completed"}
    body = {"id": "r", "object": "response", "created_at": 0, "model": "m-1", "output": output, "usage": usage}
    return Raw(json.dumps(body | ending | more).encode())


def answer(request):
    if request.provider != "responses":
        return Fail(404, "This model is only supported in v1/responses and not in v1/chat/completions.")
    if strays := request.body.keys() - FIELDS:
        return Fail(400, f"Unknown parameter: '{min(strays)}'.", "unknown_parameter")
    if request.body.get("tools"):
        return response({"type": "function_call", "call_id": "1", "name": "answer", "arguments": ANSWER})
    return response(message())


@pytest.fixture
def provider(server):
    server.always = answer
    return "openai"


def test_a_schema_and_a_limit_are_sent_by_its_names_and_its_usage_is_read(poll, server):
    thought = {"type": "reasoning", "id": "t", "summary": [{"type": "summary_text", "text": "Five, I think."}]}
    server.script = [response(thought, message("Or 6?", phase="commentary"), message(), service_tier="flex")]
    assert poll(*RESPONSES, *option("verbosity=low"), "--output-mode", "schema", "--tier", "flex").code == 0
    body = server.requests[0].body
    assert (body["text"]["format"]["type"], body["text"]["verbosity"]) == ("json_schema", "low")
    assert body["text"]["format"]["schema"]["properties"]["level"]["maximum"] == 1000
    assert (body["max_output_tokens"], body["temperature"], body["store"]) == (512, 0.7, False)
    read = [column(name)[0] for name in ("reply", "reasoning", "cached_tokens", "reasoning_tokens", "served")]
    assert (column("status"), read) == (["ok"] * 4, [ANSWER, "Five, I think.\nOr 6?", 1500, 40, "m-1"])


def test_a_tool_is_sent_in_its_form(poll, server):
    assert poll(*RESPONSES, "--output-mode", "tools").code == 0
    body = server.requests[0].body
    assert (body["tools"][0]["name"], body["tool_choice"]) == ("answer", {"type": "function", "name": "answer"})


def test_a_model_that_only_it_serves_is_known_or_found_out(poll, server):
    assert poll("--model", "openai:gpt-5.5-pro", out="known.careb").code == 0
    assert column("status", path="known.careb") == ["ok"] * 4
    assert [poll("--max-calls", 3).code, poll().code] == [3, 0]
    assert column("status") == ["rejected"] * 2 + ["ok"] * 4  # The second is for the seed.


def test_a_users_own_chat_model_is_sent_what_was_chosen(server, provider):
    chat = own_chat(server, "openai", reasoning={"effort": "low"}).model_copy(update={"model_name": "gpt-5.5"})
    careb.run(careb.load_scenario("poll.py", temperature=0.2, max_tokens=99), model=chat)
    assert {(request.body["temperature"], request.body["max_output_tokens"]) for request in server.requests} == {
        (0.2, 99)
    }


@pytest.mark.parametrize(
    ("reply", "status", "finish"),
    [
        (response(reason="max_output_tokens"), "rejected", "length"),
        (response(message(), reason="content_filter"), "invalid", "content_filter"),
        (response(message(ANSWER, "refusal")), "invalid", "refusal"),
        (response(message(), reason="reasoning_deadline_exceeded"), "error", "incomplete"),
        (response(message(), status="cancelled"), "error", "cancelled"),
        (response(status="failed", error={"code": "server_error", "message": "It broke."}), "error", ""),
        (response(status="failed", error={"code": "bio_policy", "message": "No."}), "invalid", "content_filter"),
    ],
)
def test_a_reply_that_is_not_complete_is_never_used(poll, server, reply, status, finish):
    server.script = [reply]
    assert poll(*RESPONSES).code == 0
    assert (column("status"), column("finish")[0]) == ([status] + ["ok"] * 4, finish)
    assert server.requests[1].body["max_output_tokens"] == (2560 if finish == "length" else 512)


@pytest.mark.parametrize("pair", ["seed=1", 'stop=["END"]'])
def test_an_option_that_it_lacks_is_refused(poll, server, pair):
    assert (poll(*RESPONSES, *option(pair)).code, server.requests) == (2, [])
